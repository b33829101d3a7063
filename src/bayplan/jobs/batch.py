"""The batch/v1 Job: what it asks for, and how it is started and stopped."""

import re
from collections.abc import Sequence

from msgspec import Raw, field
from msgspec.structs import force_setattr

from bayplan.frontends.kueue import labels
from bayplan.frontends.kueue.workloads import Count, PodSetSpec
from bayplan.jobs.base import MANAGED_BY, Job, JobKind, Outcome, Related, Steering, Step, limit_of, template_changes
from bayplan.model.clock import Millis
from bayplan.model.refusals import Refusal
from bayplan.objects import kinds
from bayplan.objects.conditions import PAST_DEADLINE, holding, moment
from bayplan.objects.errors import FieldError
from bayplan.objects.meta import Condition, Encoded, Json, Object, Wire, decode

TRACKING = "batch.kubernetes.io/job-tracking"  # the end of a pod with this finalizer is counted in its Job
MIN_PARALLELISM = "kueue.x-k8s.io/job-min-parallelism"
COMPLETIONS_FOLLOW = "kueue.x-k8s.io/job-completions-equal-parallelism"


class JobSpec(Wire, frozen=True):
    template: Raw
    parallelism: Count = 1
    completions: Count | None = None
    suspend: bool = False
    active_deadline_seconds: Count | None = None
    managed_by: str = ""

    def __post_init__(self) -> None:
        force_setattr(self, "template", self.template.copy())


class JobStatus(Wire, frozen=True):
    conditions: tuple[Condition, ...] = ()
    start_time: str | None = None
    active: int = 0
    succeeded: int = 0
    failed: int = 0
    failed_indexes: str = ""


class BatchJob(Object, Job, frozen=True, kw_only=True):
    spec: JobSpec
    status: JobStatus = field(default_factory=JobStatus)

    kind = kinds.JOB

    @property
    def request(self) -> object:
        return self.spec

    @property
    def suspended(self) -> bool:
        return self.spec.suspend

    @property
    def active(self) -> bool:
        return bool(self.status.active)

    @property
    def managed_by(self) -> str:
        return self.spec.managed_by

    @property
    def run_limit(self) -> Millis | None:
        return limit_of(self.spec.active_deadline_seconds)

    @property
    def elastic(self) -> bool:
        return labels.is_elastic(self.metadata)

    def fewest(self, pod_set: PodSetSpec) -> int:
        return 1

    @property
    def has_ended_pods(self) -> bool:
        return bool(self.status.succeeded or self.status.failed)

    @property
    def size(self) -> int:
        spec = self.spec
        return spec.parallelism if spec.completions is None else min(spec.parallelism, spec.completions)

    @property
    def needed(self) -> int:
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
                reason = "Succeeded" if condition.type == "Complete" else "Failed"
                return Outcome(reason, condition.message, condition.reason == PAST_DEADLINE)
        return None

    def pod_sets(self, related: Related) -> tuple[PodSetSpec, ...]:
        least = labels.positive_integer(self.metadata.annotations, MIN_PARALLELISM, "metadata.annotations")
        if least and least > self.spec.parallelism:
            field = f"metadata.annotations[{MIN_PARALLELISM}]"
            raise FieldError(field, f"is above the parallelism, {self.spec.parallelism}")
        return (PodSetSpec("main", self.size, self.spec.template, (least and min(least, self.size)) or None),)

    def pods_left(self, asked: Sequence[PodSetSpec]) -> Sequence[int] | None:
        return None if self.needed == self.size else [self.needed]

    def resized(self, asked: Sequence[PodSetSpec], granted: Sequence[int], related: Related) -> bool:
        as_asked = self.size == asked[0].count and (self.spec.suspend or self.needed <= granted[0])
        return self.size != granted[0] and not as_asked

    def start(self, asked: Sequence[PodSetSpec], steerings: Sequence[Steering]) -> Step | None:
        if not self.spec.suspend:
            return None
        pod_set, steering = asked[0], steerings[0]
        shrunk = pod_set.min_count is not None and steering.count < min(pod_set.count, self.needed)
        resize = self._resize(steering.count) if shrunk else {}
        template = template_changes(self.spec.template, pod_set.template, steering)
        if not (resize or self.status.start_time) and _only_adds_labels(template):
            # No guard, or it would often conflict with the job controller's first write to a new Job.
            template = {"metadata": {"labels": steering.labels}}
            return Step(kinds.JOB, self.metadata, {"spec": {"suspend": False, "template": template}}, guarded=False)
        return self._step({"suspend": False} | resize, template)

    def stop(self, asked: Sequence[PodSetSpec] = (), granted: Sequence[int] = ()) -> Step | None:
        if not self.spec.suspend:
            return self._step({"suspend": True}, {})
        if not asked:
            return None
        pod_set = asked[0]
        shrunk = pod_set.min_count is not None and self.spec.parallelism == granted[0] < pod_set.count
        resize = self._resize(pod_set.count) if shrunk else {}
        return self._step(resize, template_changes(self.spec.template, pod_set.template, None))

    def _resize(self, parallelism: int) -> Json:
        follow = self.metadata.annotations.get(COMPLETIONS_FOLLOW, "").lower() in ("1", "t", "true")
        return {"parallelism": parallelism} | ({"completions": parallelism} if follow else {})

    def _step(self, spec: Json, template: Json) -> Step | None:
        """The API server lets a Job's template change only while it is suspended and has no start time."""
        if template and self.status.start_time:
            return Step(kinds.JOB, self.metadata, {"status": {"startTime": None}}, "status")
        spec = spec | {"template": template} if template else spec
        return Step(kinds.JOB, self.metadata, {"spec": spec}, guarded=set(spec) != {"suspend"}) if spec else None


def _only_adds_labels(changes: Json) -> bool:
    given = changes.get("metadata", {}).get("labels", {})
    return changes == {"metadata": {"labels": given}} and None not in given.values()


def read_job(data: Encoded) -> BatchJob:
    job = decode(data, BatchJob)
    moment(job.metadata.creation_timestamp, "metadata.creationTimestamp")
    moment(job.status.start_time, "status.startTime")
    return job


def _advice(gang: Refusal) -> str:
    most, shrink = f"{gang.count:,}", f'annotate it with {MIN_PARALLELISM}: "{gang.count}"'
    return f"run {most} at a time: {shrink}, or set its parallelism to {most} and keep its completions"


_CONTROLLER = "kubernetes.io/job-controller"
KINDS = [JobKind(kinds.JOB, read_job, managed_by=MANAGED_BY, controller=_CONTROLLER, elastic=True, advice=_advice)]
