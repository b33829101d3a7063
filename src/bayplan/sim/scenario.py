"""Documents, checked and made into the objects that a cluster would hold."""

import re
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from functools import partial
from itertools import count
from typing import Any, NamedTuple

import msgspec
from msgspec.structs import replace

from bayplan.controllers.autoscaling.autoscalers import kind_in_file
from bayplan.controllers.catalog import READERS
from bayplan.controllers.frontends.interface import FrontEnd
from bayplan.controllers.frontends.registry import FRONT_END_OF, FRONT_ENDS
from bayplan.frontends.kueue import labels
from bayplan.frontends.kueue.racks.requests import closeness_of, request_in
from bayplan.frontends.kueue.v1beta1 import upgrade
from bayplan.frontends.kueue.workloads import MOST_PODS, PodSetSpec
from bayplan.frontends.volcano import keys as volcano
from bayplan.jobs.base import Job
from bayplan.jobs.batch import BatchJob
from bayplan.jobs.custom import CustomJob
from bayplan.jobs.kinds import JOB_KINDS, RELATED_KINDS, SAME_SCHEMA, Index, versions_of
from bayplan.jobs.names import POD_GROUP_KINDS, WORK_KINDS
from bayplan.jobs.pod_marks import PARENT_KINDS
from bayplan.model.clock import Millis
from bayplan.model.queues import Cohort
from bayplan.model.settings import Settings
from bayplan.objects import kinds
from bayplan.objects.bodies import found_at, key_of
from bayplan.objects.defaulting import Defaults, MissingReference
from bayplan.objects.documents import Document, printable
from bayplan.objects.errors import FieldError, InputError
from bayplan.objects.fields import inside
from bayplan.objects.hami import device_config
from bayplan.objects.merging import merged
from bayplan.objects.meta import Json, Kind, Object, decode
from bayplan.objects.pod_admission.validation import check_as_written, check_limits_set
from bayplan.objects.pods import PodObject
from bayplan.objects.run_times import RUN_TIMES, is_run_times
from bayplan.objects.templates import Templates
from bayplan.objects.times import Timing, parse_time, timing_of
from bayplan.plugins.volumes.objects.catalog import CLAIM
from bayplan.quota.tree import flaw
from bayplan.sim.admission import admit_pod, default_job, default_pod
from bayplan.sim.cron_jobs import CRON_JOB, CronJob, cron_kind, read_cron_job
from bayplan.sim.owners import named_owners
from bayplan.sim.parents import declared, parent_of
from bayplan.sim.pod_groups import is_bare_replica_set, with_pod_group
from bayplan.sim.skipped import Skipped
from bayplan.sim.spelling import check_spelling, check_unread_kind, spell_path
from bayplan.sim.store import uid_for
from bayplan.sim.trace_job import Traced, TraceJob, job_names
from bayplan.sim.vetting import vet
from bayplan.sim.volcano.policies import check_policies
from bayplan.sim.webhooks import LOOKED_UP, Webhooks
from bayplan.sim.workflow_pods import NotSimulated
from bayplan.sim.workflows import WORKFLOW, Workflow, is_workflow, read_workflow

_START = parse_time("2026-01-01T00:00:00Z")  # where the input has no timestamp
_KINDS = Index(READERS)
_NAMED_MAPS = {volcano.CONF_NAME: volcano.CONF, device_config.NAME: device_config.DEVICE_CONFIG}
_NAME = re.compile(r"[a-z0-9]([-a-z0-9.]{0,251}[a-z0-9])?")
SUBMITTED = (*WORK_KINDS, *POD_GROUP_KINDS, kinds.RESERVATION)
"""The kinds that may be created after time 0."""

_AT_ONCE = Timing()
_ACTIVE = {"conditions": [{"type": "Active", "status": "True", "reason": "Simulated", "message": ""}]}


def kind_of(body: Json) -> Kind | None:
    return _KINDS.get(body["apiVersion"], body["kind"])


def _has_job(body: Json) -> bool:
    return any(kind in JOB_KINDS for kind, _ in named_owners(body))


def _named_in(data: bytes) -> Iterable[FrontEnd]:
    fields = ("schedulerName", "batchScheduler")
    return (each for each in FRONT_ENDS if any(f'"{field}":"{each.name}"'.encode() in data for field in fields))


def _is_new(kind: Kind, body: Json) -> bool:
    """Whether it is work that is being submitted, and not part of a picture of what a cluster holds."""
    meta = body["metadata"]
    stored = "uid" in meta or meta.get("ownerReferences") or body.get("status")
    return kind in WORK_KINDS and kind is not kinds.WORKLOAD and not (stored or found_at(body, ("spec", "nodeName")))


class Arrival(NamedTuple):
    kind: Kind
    data: bytes  # as JSON it takes a tenth of the memory, and a month of jobs waits here
    at: Millis  # from time 0
    new: bool = False  # a pod that the API server has yet to accept

    @property
    def body(self) -> Json:
        body = decode(self.data, Json)
        return default_job(body) if self.kind is kinds.JOB else body


class Scenario:
    """Raises InputError. With `lenient`, for what came from a cluster, a bad object gets a note and the rest go on.

    `documents` replace what `lenient` has under the same name, and `changes` replace both. The jobs of `trace` are
    submitted beside them; those of one moment come last, in the order given.
    """

    def __init__(
        self,
        documents: Iterable[Document],
        *,
        settings: Settings | None = None,
        now: Millis | None = None,
        lenient: Iterable[Document] = (),
        changes: Iterable[Document] = (),
        trace: Sequence[TraceJob] = (),
    ) -> None:
        self.notes: list[str] = []
        self.arrivals: list[Arrival] = []
        self.cron_jobs: list[CronJob] = []
        self.workflows: list[Workflow] = []
        self.submitted: set[str] = set()  # the uids of the jobs and pods that are not from the cluster
        self.jobs = 0  # with the pods and Workloads that nothing owns
        self.defaults = Defaults()
        self.serial = 0  # above every resource version in the input
        self._templates = Templates(self.defaults)  # classes and ranges are all admitted before any job
        self._latest = 0
        self._front_ends: set[FrontEnd] = set()  # that the input is written for
        self._documents: dict[Kind, dict[str, tuple[Document, bool]]] = {kind: {} for kind in READERS}
        self._makers: dict[tuple[Kind, str], tuple[Document, bool]] = {}  # what makes jobs or pods, and is not stored
        self._skipped = Skipped()
        self._related: dict[tuple[Kind, str], Any] = {}
        self._cohorts: dict[str, Cohort] = {}
        self._owner_uids: dict[tuple[Kind, str], str] = {}
        for source, forgiven in ((lenient, True), (documents, False), (changes, False)):
            for document in source:
                self._collect(document, forgiven, expected=source is changes)
        self._drop_leftovers()
        if self._skipped:
            self.notes.append(self._skipped.note())
        if checks := len(self._documents[kinds.ADMISSION_CHECK]):
            self.notes.append(f"no admission check's controller runs offline: {checks} read, and each passes at once")
        if not any(self._documents.values()) and not self._makers and not self._skipped:
            raise InputError("the input has no objects")
        self._with_workloads = {
            owner for document, _ in self._documents[kinds.WORKLOAD].values() for owner in named_owners(document.body)
        }
        self.has_nodes = bool(self._documents[kinds.NODE])
        bodies = {kind: {key: each.body for key, (each, _) in self._documents[kind].items()} for kind in LOOKED_UP}
        self._webhooks = Webhooks(settings or Settings(), bodies)
        for kind, known in self._documents.items():
            for document, forgiven in known.values():
                self._admit(kind, document, forgiven)
        for (kind, _), (document, forgiven) in self._makers.items():
            self._admit_maker(kind, document, forgiven)
        self._check_cohorts()
        self._check_front_ends()
        self.epoch: Millis = now or self._latest or _START
        self._add_trace(trace)
        del self._documents, self._webhooks

    def _add_trace(self, jobs: Sequence[TraceJob]) -> None:
        keys = [key.partition("/") for key in self._documents[kinds.JOB]]
        names = job_names(jobs, taken=(name for _, _, name in keys))
        uids = map(uid_for, count(self.serial + 1))
        self.trace = [Traced(job, next(names), next(uids), job.submitted) for job in jobs]
        self.job_namespaces = {namespace for namespace, _, _ in keys} | {job.namespace for job in jobs}
        self.serial += len(jobs)
        self.jobs += len(jobs)

    def _drop_leftovers(self) -> None:
        """A job in a file stands for a new one, so what the cluster holds for its namesake goes."""
        known = self._documents
        gone = {
            (k, key)
            for k in (*JOB_KINDS, volcano.JOB, *PARENT_KINDS)
            for key, (_, forgiven) in known[k].items()
            if not forgiven
        }
        while gone:
            gone = {
                (kind, key)
                for kind in WORK_KINDS
                for key, (document, forgiven) in known[kind].items()
                if forgiven
                and not gone.isdisjoint((*named_owners(document.body), kind is kinds.POD and parent_of(document.body)))
            }
            for kind, key in gone:
                del known[kind][key]

    def _collect(self, document: Document, forgiven: bool, *, expected: bool) -> None:
        body = document.body
        try:
            if maker := WORKFLOW if is_workflow(body) else cron_kind(body):
                body = self._identified(maker, body)
                self._makers[maker, key_of(body)] = (Document(document.source, body), forgiven)
                return
            if is_bare_replica_set(body):
                self.notes.append(document.describe("is played as a Deployment"))
                body = body | {"kind": kinds.DEPLOYMENT.name}
            kind = RUN_TIMES if is_run_times(body) else kind_in_file(body, kind_of(body))
            if kind is kinds.CONFIG_MAP:
                kind = _NAMED_MAPS.get(str(found_at(body, ("metadata", "name"))), kind)
            if kind in FRONT_END_OF and not FRONT_END_OF[kind].reads(body):
                kind = None
            if not kind:
                check_unread_kind(body)
                self._skipped.add(body)
                return
            if not forgiven:
                check_spelling(kind, body)
            body = upgrade(body)
            if same := SAME_SCHEMA.get(body["apiVersion"]):
                body = body | {"apiVersion": same}
            if body["apiVersion"] != kind.api_version:
                raise FieldError("apiVersion", f"must be {' or '.join(k.api_version for k in versions_of(kind))}")
            body = self._identified(kind, body)
        except FieldError as error:
            self._refuse(document, error, forgiven)
            return
        if kind is kinds.JOB and (made := with_pod_group(body)):
            body = made[0]
            self._collect(Document(document.source, made[1]), forgiven, expected=True)
        known, key = self._documents[kind], key_of(body)
        if key in known and not expected:
            other, on_cluster = known[key]
            if not on_cluster:
                self.notes.append(document.describe(f"replaces the one at {other.source}"))
            elif kind in WORK_KINDS:
                self.notes.append(document.describe("takes the place of the one that the cluster already has"))
        known[key] = (Document(document.source, body), forgiven)

    def _identified(self, kind: Kind, body: Json) -> Json:
        meta = decode(msgspec.json.encode({"metadata": body.get("metadata", {})}), Object).metadata
        prefix = body.get("metadata", {}).get("generateName")
        number = len(self._documents.get(kind, self._makers))
        name = meta.name or (f"{prefix}{number:05}" if isinstance(prefix, str) else "")
        namespace = (meta.namespace or "default") if kind.namespaced else None
        if kind in FRONT_END_OF:  # a file need not say where the front end's scheduler is installed
            namespace = FRONT_END_OF[kind].namespace(Settings()) or namespace
        if kind is volcano.CONF:
            namespace = meta.namespace or volcano.CONF_NAMESPACE
        for field, value in (("name", name), ("namespace", namespace)):
            if value is not None and not _NAME.fullmatch(value):
                problem = "may have only lower-case letters, digits, '-' and '.'" if value else "is required"
                raise FieldError(f"metadata.{field}", problem)
        if meta.resource_version.isdecimal() and len(meta.resource_version) < 14:
            self.serial = max(self.serial, int(meta.resource_version))
        identified: Json = merged(body, {"metadata": {"name": name, "namespace": namespace, "managedFields": None}})
        return identified

    def _admit(self, kind: Kind, document: Document, forgiven: bool) -> None:
        body, new = document.body, False
        try:
            self._latest = max(self._latest, vet(kind, data := msgspec.json.encode(body)))
            if kind in FRONT_END_OF:
                self._front_ends.add(FRONT_END_OF[kind])
            if not forgiven:
                self._front_ends.update(_named_in(data))
            if kind is kinds.ADMISSION_CHECK and not forgiven and not body.get("status"):
                body = body | {"status": _ACTIVE}  # as its controller would have said by now
            new = not forgiven and _is_new(kind, body)
            if kind is kinds.POD:
                given, body = body, default_pod(body, self.defaults)
                if new:
                    written, made = (decode(msgspec.json.encode(each), PodObject).spec for each in (given, body))
                    check_as_written(written, made)
                    check_limits_set(made)
            value = self._check(kind, body, strict=not forgiven)
            if isinstance(value, CustomJob) and not (forgiven or value.queue):
                self._front_ends.update(each for each in FRONT_ENDS if each.name == value.gang_scheduler)
            body = self._routed(kind, body, value, new=new)
            timing = timing_of(body["metadata"].get("annotations", {})) if kind in SUBMITTED else _AT_ONCE
        except FieldError as error:
            self._refuse(document, error, forgiven)
            if kind.group != kinds.KUEUE_GROUP or kind in WORK_KINDS:
                return
            timing = _AT_ONCE  # an invalid queue is there, and says why it is inactive
        body = self._linked(kind, body)
        self.jobs += kind in WORK_KINDS and not body["metadata"].get("ownerReferences")
        if kind in WORK_KINDS and not forgiven:
            self.submitted.add(body["metadata"]["uid"])
        if timing.submit_at and "creationTimestamp" in body["metadata"]:
            body = merged(body, {"metadata": {"creationTimestamp": None}})
        self.arrivals.append(Arrival(kind, msgspec.json.encode(body), timing.submit_at, new and kind is kinds.POD))

    def _routed(self, kind: Kind, body: Json, value: Any, *, new: bool) -> Json:
        """The object after the webhooks. A queued job that has not started is held even if it was on a cluster."""
        if kind in JOB_KINDS:
            started = found_at(body, ("status", "startTime")) if kind is kinds.JOB else value.active
            held = value.queue and not (started or value.suspended or _has_job(body))
            new = (kind, key_of(body)) not in self._with_workloads and (new or held)
        if new:
            return self._webhooks.mutated(kind, body)
        return self._webhooks.as_if_routed(body) if kind is kinds.POD and "uid" not in body["metadata"] else body

    def _admit_maker(self, kind: Kind, document: Document, forgiven: bool) -> None:
        try:
            self._latest = max(self._latest, vet(kind, msgspec.json.encode(document.body)))
            if kind is WORKFLOW:
                self._admit_workflow(read_workflow(document.body))
            else:
                self._admit_cron_job(read_cron_job(kind, document.body), strict=not forgiven)
        except NotSimulated as reason:
            self.notes.append(document.describe(f"is left out: {reason}"))
        except FieldError as error:
            self._refuse(document, error, forgiven)

    def _admit_cron_job(self, cron: CronJob, *, strict: bool) -> None:
        kind = cron.job_kind
        try:
            check_spelling(kind, cron.job)
            vet(kind, data := msgspec.json.encode(cron.job))
            self._front_ends.update(_named_in(data))
            self._check(kind, cron.job, strict=strict)
            timing_of(cron.job["metadata"].get("annotations", {}))
            job = self._webhooks.mutated(kind, cron.job)
        except FieldError as error:
            if cron.kind is CRON_JOB:
                raise error.under("spec.jobTemplate") from None
            raise FieldError(re.sub("^spec", "spec.template", error.field), error.problem) from None
        self.cron_jobs.append(replace(cron, body=self._linked(cron.kind, cron.body), job=job))

    def _admit_workflow(self, workflow: Workflow) -> None:
        for claim in workflow.claims:
            with inside("spec.volumeClaimTemplates"):
                READERS[CLAIM](msgspec.json.encode(claim))
        tasks = [replace(task, pod=self._new_pod(task.pod)) if task.pod else task for task in workflow.tasks]
        self.jobs += sum(bool(task.pod) for task in tasks)
        self.workflows.append(replace(workflow, body=self._linked(WORKFLOW, workflow.body), tasks=tuple(tasks)))

    def _new_pod(self, pod: Json) -> Json:
        with inside(f"its pod {pod['metadata']['name']}"):
            check_spelling(kinds.POD, pod)
            vet(kinds.POD, data := msgspec.json.encode(pod))
            self._front_ends.update(_named_in(data))
            self._check(kinds.POD, pod := admit_pod(pod, self.defaults), strict=True)
            timing_of(pod["metadata"].get("annotations", {}))
            return self._webhooks.mutated(kinds.POD, pod)

    def _check(self, kind: Kind, body: Json, *, strict: bool) -> Any:
        """The object as its reader gives it. `strict`: its templates' resources are checked as a new object's are."""
        value, key = READERS[kind](msgspec.json.encode(body)), key_of(body)
        check = partial(self._check_pod_set, written_in=kind if strict and kind is not kinds.WORKLOAD else None)
        namespace = body["metadata"].get("namespace", "")
        if kind in JOB_KINDS:
            self._check_job(value, check)
        elif kind in PARENT_KINDS:
            for field, template, pods in declared(kind, body):
                check(PodSetSpec("", pods, msgspec.Raw(msgspec.json.encode(template))), namespace, "", field)
        elif kind is volcano.JOB:
            if strict:
                check_policies(value.spec)
            for index, task in enumerate(value.spec.tasks):
                made = msgspec.Raw(msgspec.json.encode(value.pod_template(task)))
                check(PodSetSpec("", task.replicas, made), namespace, "", f"spec.tasks[{index}].template")
        elif kind in RELATED_KINDS:
            self._related[kind, key] = value
        elif kind is kinds.WORKLOAD:
            for index, pod_set in enumerate(value.spec.pod_sets):
                check(pod_set, namespace, f"spec.podSets[{index}].count", f"spec.podSets[{index}].template")
        elif kind is kinds.COHORT:
            self._cohorts[key] = value.value
        elif kind is kinds.PRIORITY_CLASS:
            self.defaults.priority_classes[key] = value
        elif kind is kinds.RUNTIME_CLASS:
            self.defaults.runtime_classes[key] = value
        elif kind is kinds.LIMIT_RANGE:
            self.defaults.limit_ranges[key] = value
        return value

    def _check_job(self, job: Job, check: Callable[[PodSetSpec, str, str, str], None]) -> None:
        namespace = job.metadata.namespace
        if job.queue:
            labels.positive_integer(job.metadata.labels, labels.TIME_LIMIT, "metadata.labels")
        if isinstance(job, BatchJob):
            check(job.pod_sets({})[0], namespace, "spec.parallelism", "spec.template")
            return
        assert isinstance(job, CustomJob)
        pod_sets: tuple[PodSetSpec, ...] = ()
        # What only a queued job must be is no fault in another, and a missing runtime is a reason for waiting.
        try:
            with suppress(MissingReference):
                pod_sets = () if job.exempt else job.pod_sets(self._related)
        except FieldError as error:
            if job.queue:
                raise
            self.notes.append(printable(f"{job.kind.name} {job.metadata.key}: no pods are made for it: {error}"))
        fields = {role.name: spell_path(role.path) for role in job.roles()}
        for pod_set in pod_sets:
            field = fields.get(pod_set.name, f"spec.runtimeRef: the template of {pod_set.name}")
            with inside(field):
                whole = msgspec.json.encode(job.completed(pod_set, decode(pod_set.template, Json), self._related))
            check(replace(pod_set, template=msgspec.Raw(whole)), namespace, field.removesuffix(".template"), field)

    def _check_pod_set(
        self, pod_set: PodSetSpec, namespace: str, count_field: str, template_field: str, *, written_in: Kind | None
    ) -> None:
        if pod_set.count > MOST_PODS:
            raise FieldError(count_field, f"is above the limit of {MOST_PODS:,} pods")
        try:
            timing_of(annotations := decode(pod_set.template, Object).metadata.annotations)
            closeness_of(request_in(annotations))
            pod, spec = self._templates.read(bytes(pod_set.template), namespace)
            if not spec.containers:
                raise FieldError("spec.containers", "is required")
            if written_in:
                if pod.footprint and pod.footprint.refusal:  # a LimitRange's is a reason for waiting
                    check_as_written(decode(pod_set.template, PodObject).spec, spec)
                if "." not in written_in.group:  # a custom resource is stored all the same, and its pods are refused
                    check_limits_set(spec)
        except FieldError as error:
            raise error.under(template_field) from None
        except MissingReference:
            pass  # a reason for waiting

    def _linked(self, kind: Kind, body: Json) -> Json:
        """The object with a uid, and with its owners' uids even where the file gives only their names."""
        meta = body["metadata"]
        self.serial += 1
        changes: Json = {"uid": meta.get("uid") or uid_for(self.serial)}
        if kind in JOB_KINDS or kind is kinds.POD or kind is volcano.JOB:
            self._owner_uids[kind, key_of(body)] = changes["uid"]
        if owners := meta.get("ownerReferences"):
            changes["ownerReferences"] = [self._linked_owner(meta.get("namespace"), owner) for owner in owners]
        return body | {"metadata": meta | changes}

    def _linked_owner(self, namespace: str | None, owner: Json) -> Json:
        named = next(named_owners({"metadata": {"namespace": namespace, "ownerReferences": [owner]}}), None)
        return owner | {"uid": self._owner_uids[named]} if named and named in self._owner_uids else owner

    def _check_cohorts(self) -> None:
        for name in self._cohorts:
            if problem := flaw(name, self._cohorts):
                document, forgiven = self._documents[kinds.COHORT][name]
                self._refuse(document, FieldError("spec.parentName", problem), forgiven)

    def _check_front_ends(self) -> None:
        for kind, front_end in FRONT_END_OF.items():
            documents = self._documents[kind]
            objects = {key: READERS[kind](msgspec.json.encode(each.body)) for key, (each, _) in documents.items()}
            if problem := front_end.problem_in(objects):
                document, forgiven = documents[problem[0]]
                if not forgiven:
                    raise document.error(problem[1])

    def adapted(self, settings: Settings) -> Settings:
        """Input that is written for a front end needs no setting to say so."""
        for each in filter(self._front_ends.__contains__, FRONT_ENDS):
            settings = each.turned_on(settings)
        return settings

    def _refuse(self, document: Document, error: FieldError, forgiven: bool) -> None:
        if not forgiven:
            raise document.error(error) from None
        self.notes.append(document.describe(str(error)))
