"""Documents, checked and made into the objects that a cluster would hold."""

import re
from collections.abc import Iterable
from contextlib import suppress
from typing import Any, NamedTuple

import msgspec
from msgspec.structs import replace

from bayplan.formats import kinds
from bayplan.formats.bodies import found_at, key_of
from bayplan.formats.catalog import READERS
from bayplan.formats.defaulting import Defaults, MissingReference
from bayplan.formats.documents import Document
from bayplan.formats.errors import FieldError, InputError
from bayplan.formats.jobs.base import Job
from bayplan.formats.jobs.batch import BatchJob
from bayplan.formats.jobs.custom import CustomJob
from bayplan.formats.jobs.kinds import JOB_KINDS, RELATED_KINDS
from bayplan.formats.jobs.pod_marks import PARENT_KINDS, mark_pod
from bayplan.formats.kueue import labels
from bayplan.formats.kueue.v1beta1 import upgrade
from bayplan.formats.kueue.workloads import MOST_PODS, PodSetSpec
from bayplan.formats.merging import merged
from bayplan.formats.meta import Json, Kind, Object, decode
from bayplan.formats.racks.requests import closeness_of, request_in
from bayplan.formats.templates import Templates
from bayplan.formats.times import Timing, parse_time, timing_of
from bayplan.formats.yunikorn.config_maps import NAMES, queues_source, service_of
from bayplan.model.clock import Millis
from bayplan.model.queues import Cohort
from bayplan.model.settings import OWN_NAMESPACE, YUNIKORN, Settings
from bayplan.quota.tree import flaw
from bayplan.sim.admission import admit_job, default_pod
from bayplan.sim.cron import is_cron_job, one_firing
from bayplan.sim.owners import named_owners
from bayplan.sim.parents import declared, parent_of
from bayplan.sim.skipped import Skipped
from bayplan.sim.spelling import check_spelling, check_unread_kind, spell_path
from bayplan.sim.store import uid_for
from bayplan.sim.vetting import vet

_START = parse_time("2026-01-01T00:00:00Z")  # where the input has no timestamp
_KINDS = {(version, kind.name): kind for kind in READERS for version in (kind.group, kind.api_version)}
_NAME = re.compile(r"[a-z0-9]([-a-z0-9.]{0,251}[a-z0-9])?")
TIMED = (*JOB_KINDS, *PARENT_KINDS, kinds.WORKLOAD, kinds.POD)
_AT_ONCE = Timing()
_DEFAULT_QUEUE = "default"
_ACTIVE = {"conditions": [{"type": "Active", "status": "True", "reason": "Simulated", "message": ""}]}


def kind_of(body: Json) -> Kind | None:
    version, name = body["apiVersion"], body["kind"]
    return _KINDS.get((version, name)) or _KINDS.get((version.rpartition("/")[0], name))


def _has_job(body: Json) -> bool:
    return any(kind in JOB_KINDS for kind, _ in named_owners(body))


class Arrival(NamedTuple):
    kind: Kind
    data: bytes  # as JSON it takes a tenth of the memory, and a month of jobs waits here
    at: Millis  # from time 0

    @property
    def body(self) -> Json:
        return decode(self.data, Json)


class Scenario:
    """Raises InputError. With `lenient`, for what came from a cluster, a bad object gets a note and the rest go on.

    `documents` replace what `lenient` has under the same name, and `changes` replace both.
    """

    def __init__(
        self,
        documents: Iterable[Document],
        *,
        now: Millis | None = None,
        lenient: Iterable[Document] = (),
        changes: Iterable[Document] = (),
    ) -> None:
        self.notes: list[str] = []
        self.arrivals: list[Arrival] = []
        self.submitted: set[str] = set()  # the uids of the jobs and pods that are not from the cluster
        self.jobs = 0  # with the pods and Workloads that nothing owns
        self.defaults = Defaults()
        self.serial = 0  # above every resource version in the input
        self._templates = Templates(self.defaults)  # classes and ranges are all admitted before any job
        self._latest = 0
        self._for_yunikorn = False
        self._documents: dict[Kind, dict[str, tuple[Document, bool]]] = {kind: {} for kind in READERS}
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
        if not any(self._documents.values()) and not self._skipped:
            raise InputError("the input has no objects")
        self._with_workloads = {
            owner for document, _ in self._documents[kinds.WORKLOAD].values() for owner in named_owners(document.body)
        }
        self.has_nodes = bool(self._documents[kinds.NODE])
        for kind, known in self._documents.items():
            for document, forgiven in known.values():
                self._admit(kind, document, forgiven)
        self._check_cohorts()
        self._check_queues_yaml()
        self.epoch: Millis = now or self._latest or _START
        del self._documents

    def _drop_leftovers(self) -> None:
        """A job in a file stands for a new one, so what the cluster holds for its namesake goes."""
        known = self._documents
        gone = {
            (k, key) for k in (*JOB_KINDS, *PARENT_KINDS) for key, (_, forgiven) in known[k].items() if not forgiven
        }
        while gone:
            gone = {
                (kind, key)
                for kind in TIMED
                for key, (document, forgiven) in known[kind].items()
                if forgiven
                and not gone.isdisjoint((*named_owners(document.body), kind is kinds.POD and parent_of(document.body)))
            }
            for kind, key in gone:
                del known[kind][key]

    def _collect(self, document: Document, forgiven: bool, *, expected: bool) -> None:
        body = document.body
        try:
            if is_cron_job(body):
                if not (firing := one_firing(body)):
                    return
                self.notes.append(document.describe("its schedule is not simulated: it makes one Job"))
                body = firing
            kind = kind_of(body)
            if kind is kinds.CONFIG_MAP and found_at(body, ("metadata", "name")) not in NAMES:
                kind = None
            if not kind:
                check_unread_kind(body)
                self._skipped.add(body)
                return
            if not forgiven:
                check_spelling(kind, body)
            body = upgrade(body)
            if body["apiVersion"] != kind.api_version:
                raise FieldError("apiVersion", f"must be {kind.api_version}")
            body = self._identified(kind, body)
        except FieldError as error:
            self._refuse(document, error, forgiven)
            return
        known, key = self._documents[kind], key_of(body)
        if key in known and not expected:
            other, on_cluster = known[key]
            if not on_cluster:
                self.notes.append(document.describe(f"replaces the one at {other.source}"))
            elif kind in TIMED:
                self.notes.append(document.describe("takes the place of the one that the cluster already has"))
        known[key] = (Document(document.source, body), forgiven)

    def _identified(self, kind: Kind, body: Json) -> Json:
        meta = decode(msgspec.json.encode({"metadata": body.get("metadata", {})}), Object).metadata
        prefix = body.get("metadata", {}).get("generateName")
        name = meta.name or (f"{prefix}{len(self._documents[kind]):05}" if isinstance(prefix, str) else "")
        namespace = (meta.namespace or "default") if kind.namespaced else None
        if kind is kinds.CONFIG_MAP:  # a file need not say where YuniKorn is installed
            namespace = YUNIKORN
        for field, value in (("name", name), ("namespace", namespace)):
            if value is not None and not _NAME.fullmatch(value):
                problem = "may have only lower-case letters, digits, '-' and '.'" if value else "is required"
                raise FieldError(f"metadata.{field}", problem)
        if meta.resource_version.isdecimal() and len(meta.resource_version) < 14:
            self.serial = max(self.serial, int(meta.resource_version))
        identified: Json = merged(body, {"metadata": {"name": name, "namespace": namespace, "managedFields": None}})
        return identified

    def _admit(self, kind: Kind, document: Document, forgiven: bool) -> None:
        body = document.body
        try:
            self._latest = max(self._latest, vet(kind, data := msgspec.json.encode(body)))
            self._for_yunikorn |= kind is kinds.CONFIG_MAP or (not forgiven and b'"schedulerName":"yunikorn"' in data)
            if not forgiven:
                body = self._as_submitted(kind, body)
            if kind is kinds.POD:
                body = default_pod(body, self.defaults)
            self._check(kind, body)
            timing = timing_of(body["metadata"].get("annotations", {})) if kind in TIMED else _AT_ONCE
        except FieldError as error:
            self._refuse(document, error, forgiven)
            if kind.group != kinds.KUEUE_GROUP or kind in TIMED:
                return
            timing = _AT_ONCE  # an invalid queue is there, and says why it is inactive
        body = self._linked(kind, body)
        self.jobs += kind in TIMED and not body["metadata"].get("ownerReferences")
        if kind in TIMED and not forgiven:
            self.submitted.add(body["metadata"]["uid"])
        if kind in JOB_KINDS:
            body = admit_job(kind, body, new=(kind, key_of(body)) not in self._with_workloads and not _has_job(body))
        if timing.submit_at:
            body = merged(body, {"metadata": {"creationTimestamp": None}})
        self.arrivals.append(Arrival(kind, msgspec.json.encode(body), timing.submit_at))

    def _as_submitted(self, kind: Kind, body: Json) -> Json:
        """What the webhook, or a check's controller, would have done by now."""
        meta = body["metadata"]
        if kind is kinds.ADMISSION_CHECK and not body.get("status"):
            return body | {"status": _ACTIVE}
        if (
            kind not in TIMED
            or kind is kinds.WORKLOAD
            or "uid" in meta
            or meta.get("ownerReferences")
            or body.get("status")
        ):
            return body
        if kind is kinds.POD and found_at(body, ("spec", "nodeName")):
            return body
        has_default = f"{meta['namespace']}/{_DEFAULT_QUEUE}" in self._documents[kinds.LOCAL_QUEUE]
        if (
            has_default
            and meta["namespace"] not in ("kube-system", OWN_NAMESPACE)
            and not meta.get("labels", {}).get(labels.QUEUE)
        ):
            body = merged(body, {"metadata": {"labels": {labels.QUEUE: _DEFAULT_QUEUE}}})
        return mark_pod(body) if kind is kinds.POD and labels.QUEUE in body["metadata"].get("labels", ()) else body

    def _check(self, kind: Kind, body: Json) -> None:
        value, key = READERS[kind](msgspec.json.encode(body)), key_of(body)
        namespace = body["metadata"].get("namespace", "")
        if kind in JOB_KINDS:
            self._check_job(value)
        elif kind in PARENT_KINDS:
            for field, template, pods in declared(kind, body):
                self._check_pod_set(
                    PodSetSpec("", pods, msgspec.Raw(msgspec.json.encode(template))), namespace, "", field
                )
        elif kind in RELATED_KINDS:
            self._related[kind, key] = value
        elif kind is kinds.WORKLOAD:
            for index, pod_set in enumerate(value.spec.pod_sets):
                self._check_pod_set(
                    pod_set, namespace, f"spec.podSets[{index}].count", f"spec.podSets[{index}].template"
                )
        elif kind is kinds.COHORT:
            self._cohorts[key] = value.value
        elif kind is kinds.PRIORITY_CLASS:
            self.defaults.priority_classes[key] = value
        elif kind is kinds.RUNTIME_CLASS:
            self.defaults.runtime_classes[key] = value
        elif kind is kinds.LIMIT_RANGE:
            self.defaults.limit_ranges[key] = value

    def _check_job(self, job: Job) -> None:
        namespace = job.metadata.namespace
        if job.queue:
            labels.positive_integer(job.metadata.labels, labels.TIME_LIMIT, "metadata.labels")
        if isinstance(job, BatchJob):
            self._check_pod_set(job.pod_sets({})[0], namespace, "spec.parallelism", "spec.template")
            return
        assert isinstance(job, CustomJob)
        pod_sets: tuple[PodSetSpec, ...] = ()
        # What only a queued job must be is no fault in another, and a missing runtime is a reason for waiting.
        with suppress(MissingReference, *(() if job.queue and not job.exempt else (FieldError,))):
            pod_sets = job.pod_sets(self._related)
        fields = {role.name: spell_path(role.path) for role in job.roles()}
        for pod_set in pod_sets:
            field = fields.get(pod_set.name, f"spec.runtimeRef: the template of {pod_set.name}")
            self._check_pod_set(pod_set, namespace, field.removesuffix(".template"), field)

    def _check_pod_set(self, pod_set: PodSetSpec, namespace: str, count_field: str, template_field: str) -> None:
        if pod_set.count > MOST_PODS:
            raise FieldError(count_field, f"is above the limit of {MOST_PODS:,} pods")
        try:
            timing_of(annotations := decode(pod_set.template, Object).metadata.annotations)
            closeness_of(request_in(annotations))
            if not self._templates.read(bytes(pod_set.template), namespace)[1].containers:
                raise FieldError("spec.containers", "is required")
        except FieldError as error:
            raise error.under(template_field) from None
        except MissingReference:
            pass  # a reason for waiting

    def _linked(self, kind: Kind, body: Json) -> Json:
        """With a uid, and tied to its job even where the file gives only the name."""
        meta = body["metadata"]
        self.serial += 1
        changes: Json = {"uid": meta.get("uid") or uid_for(self.serial)}
        if kind in JOB_KINDS or kind is kinds.POD:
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

    def _check_queues_yaml(self) -> None:
        documents = {key.partition("/")[2]: pair for key, pair in self._documents[kinds.CONFIG_MAP].items()}
        maps = {
            name: READERS[kinds.CONFIG_MAP](msgspec.json.encode(each.body)) for name, (each, _) in documents.items()
        }
        try:
            service_of(maps)
        except FieldError as error:
            with suppress(FieldError):
                documents = {name: pair for name, pair in documents.items() if name == queues_source(maps)} or documents
            document, forgiven = next(iter(documents.values()))
            if not forgiven:
                raise document.error(error) from None

    def adapted(self, settings: Settings) -> Settings:
        """Input that is written for YuniKorn needs no setting to say so."""
        if not self._for_yunikorn:
            return settings
        names = tuple(dict.fromkeys((*settings.scheduler_names, YUNIKORN)))
        return replace(settings, scheduler_names=names, yunikorn_namespace=YUNIKORN)

    def _refuse(self, document: Document, error: FieldError, forgiven: bool) -> None:
        if not forgiven:
            raise document.error(error) from None
        self.notes.append(document.describe(str(error)))
