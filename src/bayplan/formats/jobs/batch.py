"""The batch/v1 Job: what it asks for, and how it is started and stopped."""

import re
from collections.abc import Sequence
from typing import NamedTuple

import msgspec
from msgspec import Raw, field
from msgspec.structs import force_setattr

from bayplan.formats.conditions import holding, moment
from bayplan.formats.errors import FieldError
from bayplan.formats.kueue import labels
from bayplan.formats.kueue.workloads import Count, PodSetSpec
from bayplan.formats.meta import Condition, Encoded, Json, Object, Wire, decode
from bayplan.formats.nodes import WireToleration, toleration_of
from bayplan.model.queues import Flavor

MIN_PARALLELISM = "kueue.x-k8s.io/job-min-parallelism"
COMPLETIONS_FOLLOW = "kueue.x-k8s.io/job-completions-equal-parallelism"


class Outcome(NamedTuple):
    reason: str  # Succeeded or Failed
    message: str


class JobSpec(Wire, frozen=True):
    template: Raw
    parallelism: Count = 1
    completions: Count | None = None
    suspend: bool = False
    active_deadline_seconds: Count | None = None

    def __post_init__(self) -> None:
        force_setattr(self, "template", self.template.copy())


class JobStatus(Wire, frozen=True):
    conditions: tuple[Condition, ...] = ()
    start_time: str | None = None
    active: int = 0
    succeeded: int = 0
    failed: int = 0
    failed_indexes: str = ""


class _Steering(Wire, frozen=True):
    node_selector: dict[str, str] = {}
    tolerations: tuple[WireToleration, ...] = ()


class _Template(Wire, frozen=True):
    spec: _Steering | None = None


class BatchJob(Object, frozen=True, kw_only=True):
    spec: JobSpec
    status: JobStatus = field(default_factory=JobStatus)

    @property
    def queue(self) -> str:
        return self.metadata.labels.get(labels.QUEUE, "")

    @property
    def size(self) -> int:
        spec = self.spec
        return spec.parallelism if spec.completions is None else min(spec.parallelism, spec.completions)

    @property
    def pods_left(self) -> int:
        """How many pods it still needs at once."""
        spec = self.spec
        failed = re.findall(r"(\d+)(?:-(\d+))?", self.status.failed_indexes) if self.status.failed_indexes else ()
        done = self.status.succeeded + sum(int(last or first) - int(first) + 1 for first, last in failed)
        return max(0, min(self.size, (spec.parallelism if spec.completions is None else spec.completions) - done))

    @property
    def makes_pods(self) -> bool:
        """A work queue makes no more after its first success, and nor does a Job that is about to end."""
        if self.spec.completions is None and self.status.succeeded:
            return False
        return not any(holding(self.status.conditions, kind) for kind in ("FailureTarget", "SuccessCriteriaMet"))

    @property
    def outcome(self) -> Outcome | None:
        for condition in self.status.conditions:
            if condition.type in ("Complete", "Failed") and condition.status == "True":
                return Outcome("Succeeded" if condition.type == "Complete" else "Failed", condition.message)
        return None

    def minimum(self) -> int | None:
        """Raises FieldError."""
        least = labels.positive_integer(self.metadata.annotations, MIN_PARALLELISM, "metadata.annotations")
        if least and least > self.spec.parallelism:
            raise FieldError(
                f"metadata.annotations[{MIN_PARALLELISM}]", f"is above the parallelism, {self.spec.parallelism}"
            )
        return least and min(least, self.size)

    def pod_sets(self, minimum: int | None = None) -> tuple[PodSetSpec, ...]:
        return (PodSetSpec("main", self.size, self.spec.template, minimum or None),)

    def start_fields(self, asked: PodSetSpec, granted: int, flavors: Sequence[Flavor]) -> Json:
        """The merge patch of `spec` that runs it on these flavors at this size."""
        original = self._steering(asked.template)
        selector, tolerations = dict(original.node_selector), list(original.tolerations)
        for flavor in flavors:
            selector.update(flavor.node_labels)
            for new in flavor.tolerations:
                if new not in map(toleration_of, tolerations):
                    operator = "Exists" if new.value is None else "Equal"
                    tolerations.append(WireToleration(new.key, operator, new.value or "", new.effect or ""))
        shrunk = asked.min_count is not None and granted < min(asked.count, self.pods_left)
        steering = self._steer(_Steering(selector, tuple(tolerations)))
        return {"suspend": False} | steering | (self._resize(granted) if shrunk else {})

    def restore_fields(self, asked: PodSetSpec, granted: int) -> Json:
        """The merge patch of `spec` that undoes `start_fields`. Empty if nothing is left to undo."""
        shrunk = asked.min_count is not None and self.spec.parallelism == granted < asked.count
        return self._steer(self._steering(asked.template)) | (self._resize(asked.count) if shrunk else {})

    def _resize(self, parallelism: int) -> Json:
        follow = self.metadata.annotations.get(COMPLETIONS_FOLLOW, "").lower() in ("1", "t", "true")
        return {"parallelism": parallelism} | ({"completions": parallelism} if follow else {})

    def _steering(self, template: Raw) -> _Steering:
        """A Workload that has lost its template says nothing about the Job's."""
        return decode(template, _Template).spec or decode(self.spec.template, _Template).spec or _Steering()

    def _steer(self, wanted: _Steering) -> Json:
        present = self._steering(self.spec.template)
        changes: Json = {}
        if present.node_selector != wanted.node_selector:
            changes["nodeSelector"] = dict.fromkeys(present.node_selector) | wanted.node_selector
        if present.tolerations != wanted.tolerations:
            changes["tolerations"] = msgspec.to_builtins(wanted.tolerations) or None
        return {"template": {"spec": changes}} if changes else {}


def read_job(data: Encoded) -> BatchJob:
    job = decode(data, BatchJob)
    moment(job.metadata.creation_timestamp, "metadata.creationTimestamp")
    moment(job.status.start_time, "status.startTime")
    return job
