"""JobSet: one pod set for each replicated Job."""

from collections.abc import Iterator, Mapping, Sequence
from typing import ClassVar

from bayplan.frontends.kueue.workloads import PodSetSpec
from bayplan.jobs.base import MANAGED_BY, Expected, JobKind, Path, Related
from bayplan.jobs.custom import CustomJob, Role, Tally, outcome_of, templates_at
from bayplan.jobs.replicated_jobs import JobCounts, JobSetSpec, ReplicatedJobs
from bayplan.model.racks import Exclusive
from bayplan.model.refusals import Refusal
from bayplan.objects.meta import Condition, Encoded, Json, Kind, Wire, decode

JOB_SET = Kind("JobSet", "jobset.x-k8s.io/v1alpha2", "jobsets", namespaced=True)


class _Status(Wire, frozen=True):
    conditions: tuple[Condition, ...] = ()
    replicated_jobs_status: tuple[JobCounts, ...] = ()
    restarts: int = 0
    restarts_count_towards_max: int = 0


class _JobSet(Wire, frozen=True):
    spec: JobSetSpec
    status: _Status = _Status()


class RunByJobSet(CustomJob):
    """A job whose pods the JobSet controller makes."""

    counted_in: ClassVar[str]  # the field of its status that counts its Jobs

    def replicated(self, related: Related) -> ReplicatedJobs:
        raise NotImplementedError

    def _read_status(self, conditions: Sequence[Condition], counts: Sequence[JobCounts]) -> None:
        self.outcome = outcome_of(conditions, self.success)
        self.active = any(each.active for each in counts)
        self.has_ended_pods = any(each.succeeded or each.failed for each in counts)

    def expected(self, asked: Sequence[PodSetSpec], related: Related) -> Sequence[Expected]:
        return self.replicated(related).expected(asked, related)

    def pod_labels(self, pod_set: PodSetSpec, rank: int, related: Related) -> dict[str, str]:
        return self.replicated(related).pod_labels(pod_set.name, rank)

    def priority_labels(self, pod_set: PodSetSpec, related: Related, priority: int) -> dict[str, str]:
        return self.replicated(related).priority_labels(pod_set.name, priority)

    def completed(self, pod_set: PodSetSpec, template: Json, related: Related) -> Json:
        return self.replicated(related).steered(pod_set.name, template)

    def exclusive(self, pod_set: PodSetSpec, related: Related, priority: int = 0) -> Exclusive | None:
        return self.replicated(related).exclusive(pod_set.name, priority)

    def running_status(self, old: Json, sets: Mapping[str, Tally]) -> Json:
        counts = {each["name"]: {"succeeded": each.get("succeeded", 0)} for each in old.get(self.counted_in, ())}
        for name, each in sets.items():
            active = each.jobs if each.pods else 0
            counts[name] = {"active": active, "ready": active if each.ready else 0, "succeeded": each.succeeded}
        return {self.counted_in: [{"name": name, "active": 0} | each for name, each in counts.items()]}


class JobSet(RunByJobSet):
    success, counted_in = "Completed", "replicatedJobsStatus"

    def __init__(self, data: Encoded) -> None:
        super().__init__(JOB_SET, data)
        found = decode(data, _JobSet)
        spec, status = found.spec, found.status
        self.managed_by = spec.managed_by
        self._read_status(status.conditions, status.replicated_jobs_status)
        restarts = status.restarts, status.restarts_count_towards_max
        self._jobs = ReplicatedJobs(self.metadata, spec, status.replicated_jobs_status, *restarts)

    def replicated(self, related: Related) -> ReplicatedJobs:
        return self._jobs

    def roles(self) -> Sequence[Role]:
        return roles_of(self._jobs.spec)

    @property
    def healthy(self) -> bool:
        return not self.suspended and self._jobs.healthy

    def pods_left(self, asked: Sequence[PodSetSpec]) -> Sequence[int] | None:
        return self._jobs.pods_left(asked)


def roles_of(spec: JobSetSpec) -> list[Role]:
    roles = []
    for index, job in enumerate(spec.replicated_jobs):
        path = ("spec", "replicatedJobs", index, "template", "spec", "template")
        roles.append(Role(job.name.lower(), job.replicas * job.pods_each, path, job.template.spec.template))
    return roles


def templates(manifest: Json) -> Iterator[Path]:
    return templates_at(manifest, "spec.replicatedJobs.*.template.spec.template")


def _advice(gang: Refusal) -> str:
    which = f"replicated Job {gang.where}" if gang.where else "each replicated Job"
    return f"keep the completions of {which}, and lower its parallelism times replicas to {gang.count:,} or less"


KINDS = [
    JobKind(
        JOB_SET,
        JobSet,
        templates,
        managed_by=MANAGED_BY,
        controller="jobset.sigs.k8s.io/jobset-controller",
        short_name="js",
        reads_children=True,  # it needs as many pods as its Jobs have left
        advice=_advice,
    )
]
