"""Documents, checked and made into the objects that a cluster would hold."""

import re
from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

import msgspec

from bayplan.formats import kinds
from bayplan.formats.catalog import READERS
from bayplan.formats.defaulting import Defaults, MissingReference
from bayplan.formats.documents import Document, printable
from bayplan.formats.errors import FieldError, InputError
from bayplan.formats.jobs.batch import BatchJob
from bayplan.formats.kueue import labels
from bayplan.formats.kueue.v1beta1 import upgrade
from bayplan.formats.kueue.workloads import MOST_PODS, PodSetSpec
from bayplan.formats.meta import Json, Kind, Object, decode
from bayplan.formats.times import Timing, parse_time, timing_of
from bayplan.model.clock import Millis
from bayplan.model.queues import Cohort
from bayplan.quota.tree import flaw
from bayplan.sim.admission import admit_job, admit_pod
from bayplan.sim.spelling import check_spelling, check_unread_kind
from bayplan.sim.store import key_of, merged, uid_for
from bayplan.sim.vetting import PRINTED_AT, vet

__all__ = ["PRINTED_AT", "TIMED", "Arrival", "Scenario", "kind_of"]

_START = parse_time("2026-01-01T00:00:00Z")  # where the input has no timestamp
_KINDS = {(kind.group, kind.name): kind for kind in READERS}
_NAME = re.compile(r"[a-z0-9]([-a-z0-9.]{0,251}[a-z0-9])?")
TIMED = (kinds.JOB, kinds.WORKLOAD, kinds.POD)
_AT_ONCE = Timing()
_MOST_NAMES = 5


def kind_of(body: Json) -> Kind | None:
    return _KINDS.get((body["apiVersion"].rpartition("/")[0], body["kind"]))


class Arrival(NamedTuple):
    kind: Kind
    body: Json
    at: Millis  # from time 0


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
        self.defaults = Defaults()
        self.serial = 0  # above every resource version in the input
        self._latest = 0
        self._documents: dict[Kind, dict[str, tuple[Document, bool]]] = {kind: {} for kind in READERS}
        self._skipped: Counter[str] = Counter()
        self._skipped_queued: list[str] = []
        self._cohorts: dict[str, Cohort] = {}
        self._job_uids: dict[str, str] = {}
        for source, forgiven in ((lenient, True), (documents, False), (changes, False)):
            for document in source:
                self._collect(document, forgiven, expected=source is changes)
        self._drop_leftovers()
        if self._skipped:
            self.notes.append(self._skipped_note())
        if not any(self._documents.values()) and not self._skipped:
            raise InputError("the input has no objects")
        self._with_workloads = {
            f"{document.body['metadata']['namespace']}/{owner.get('name')}"
            for document, _ in self._documents[kinds.WORKLOAD].values()
            for owner in document.body["metadata"].get("ownerReferences", ())
        }
        self.has_nodes = bool(self._documents[kinds.NODE])
        for kind, known in self._documents.items():
            for document, forgiven in known.values():
                self._admit(kind, document, forgiven)
        self._check_cohorts()
        self.epoch: Millis = now or self._latest or _START
        del self._documents

    def _skip(self, body: Json) -> None:
        name = body["kind"]
        if known := next((kind for kind in READERS if kind.name.lower() == name.lower()), None):
            name = f"{name} of {body['apiVersion']} (it reads {known.name} of {known.api_version})"
        self._skipped[name] += 1
        match body:
            case {"metadata": {"labels": {labels.QUEUE: _}} as meta}:
                self._skipped_queued.append(f"{body['kind']} {meta.get('name') or meta.get('generateName', '')}")

    def _skipped_note(self) -> str:
        listed = ", ".join(f"{count} {kind}" for kind, count in sorted(self._skipped.items()))
        note = f"skipped objects of kinds that bayplan does not read: {listed}"
        if queued := self._skipped_queued:
            more = f" and {len(queued) - _MOST_NAMES} more" if len(queued) > _MOST_NAMES else ""
            note += f"; left out although they name a queue: {', '.join(queued[:_MOST_NAMES])}{more}"
        return printable(note)

    def _drop_leftovers(self) -> None:
        """A Job in a file stands for a new one, so what the cluster holds for its namesake goes."""
        own = {key for key, (_, forgiven) in self._documents[kinds.JOB].items() if not forgiven}
        for kind in (kinds.WORKLOAD, kinds.POD):
            known = self._documents[kind]
            for key in [key for key, (_, forgiven) in known.items() if forgiven]:
                meta = known[key][0].body["metadata"]
                owners = (owner for owner in meta.get("ownerReferences", ()) if owner.get("kind") == "Job")
                if any(f"{meta['namespace']}/{owner.get('name')}" in own for owner in owners):
                    del known[key]

    def _collect(self, document: Document, forgiven: bool, *, expected: bool) -> None:
        body = document.body
        try:
            if not (kind := kind_of(body)):
                check_unread_kind(body)
                self._skip(body)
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
            self._latest = max(self._latest, vet(kind, msgspec.json.encode(body)))
            if kind is kinds.POD:
                body = admit_pod(body, self.defaults)
            self._check(kind, body)
            timing = timing_of(body["metadata"].get("annotations", {})) if kind in TIMED else _AT_ONCE
        except FieldError as error:
            self._refuse(document, error, forgiven)
            if kind.group != kinds.KUEUE_GROUP or kind in TIMED:
                return
            timing = _AT_ONCE  # an invalid queue is there, and says why it is inactive
        body = self._linked(kind, body)
        if kind in TIMED and not forgiven:
            self.submitted.add(body["metadata"]["uid"])
        if kind is kinds.JOB:
            body = admit_job(body, has_workload=key_of(body) in self._with_workloads)
        if timing.submit_at:
            body = merged(body, {"metadata": {"creationTimestamp": None}})
        self.arrivals.append(Arrival(kind, body, timing.submit_at))

    def _check(self, kind: Kind, body: Json) -> None:
        value, key = READERS[kind](msgspec.json.encode(body)), key_of(body)
        namespace = body["metadata"].get("namespace", "")
        if kind is kinds.JOB:
            self._check_job(value)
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

    def _check_job(self, job: BatchJob) -> None:
        self._check_pod_set(job.pod_sets({})[0], job.metadata.namespace, "spec.parallelism", "spec.template")
        if job.queue:
            labels.positive_integer(job.metadata.labels, labels.TIME_LIMIT, "metadata.labels")

    def _check_pod_set(self, pod_set: PodSetSpec, namespace: str, count_field: str, template_field: str) -> None:
        if pod_set.count > MOST_PODS:
            raise FieldError(count_field, f"is above the limit of {MOST_PODS:,} pods")
        try:
            timing_of(decode(pod_set.template, Object).metadata.annotations)
            if not self.defaults.template(pod_set.template, namespace)[1].containers:
                raise FieldError("spec.containers", "is required")
        except FieldError as error:
            raise error.under(template_field) from None
        except MissingReference:
            pass  # a reason for waiting

    def _linked(self, kind: Kind, body: Json) -> Json:
        """With a uid, and tied to its Job even where the file gives only the name."""
        meta = body["metadata"]
        self.serial += 1
        changes: Json = {"uid": meta.get("uid") or uid_for(self.serial)}
        if kind is kinds.JOB:
            self._job_uids[key_of(body)] = changes["uid"]
        elif owners := meta.get("ownerReferences"):
            uids = [
                o.get("kind") == "Job" and self._job_uids.get(f"{meta.get('namespace')}/{o.get('name')}")
                for o in owners
            ]
            changes["ownerReferences"] = [o | {"uid": uid} if uid else o for o, uid in zip(owners, uids, strict=True)]
        return body | {"metadata": meta | changes}

    def _check_cohorts(self) -> None:
        for name in self._cohorts:
            if problem := flaw(name, self._cohorts):
                document, forgiven = self._documents[kinds.COHORT][name]
                self._refuse(document, FieldError("spec.parentName", problem), forgiven)

    def _refuse(self, document: Document, error: FieldError, forgiven: bool) -> None:
        if not forgiven:
            raise document.error(error) from None
        self.notes.append(document.describe(str(error)))
