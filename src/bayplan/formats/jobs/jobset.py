"""JobSet: one pod set for each replicated Job."""

from collections.abc import Iterator, Sequence

from bayplan.formats import kinds
from bayplan.formats.jobs.base import Outcome
from bayplan.formats.jobs.custom import CustomJob, Path, Role, outcome_of, templates_at
from bayplan.formats.kueue.workloads import Count, PodSetSpec
from bayplan.formats.meta import Condition, Encoded, Json, Wire, decode


class _JobSpec(Wire, frozen=True):
    template: Json
    parallelism: Count = 1
    completions: Count | None = None


class _Marks(Wire, frozen=True):
    labels: dict[str, str] = {}


class _JobTemplate(Wire, frozen=True):
    spec: _JobSpec
    metadata: _Marks = _Marks()


class _Dependency(Wire, frozen=True):
    name: str
    status: str  # Ready or Complete


class ReplicatedJob(Wire, frozen=True):
    name: str
    template: _JobTemplate
    replicas: Count = 1
    depends_on: tuple[_Dependency, ...] = ()

    @property
    def pods_each(self) -> int:
        spec = self.template.spec
        return spec.parallelism if spec.completions is None else min(spec.parallelism, spec.completions)


class JobCounts(Wire, frozen=True):
    name: str
    active: Count = 0
    ready: Count = 0  # of the active ones, those whose pods are all ready or have succeeded
    succeeded: Count = 0
    failed: Count = 0
    suspended: Count = 0


class _Startup(Wire, frozen=True):
    startup_policy_order: str = ""


class JobSetSpec(Wire, frozen=True):
    replicated_jobs: tuple[ReplicatedJob, ...] = ()
    startup_policy: _Startup = _Startup()
    suspend: bool = False
    managed_by: str = ""


class _Status(Wire, frozen=True):
    conditions: tuple[Condition, ...] = ()
    replicated_jobs_status: tuple[JobCounts, ...] = ()


class _JobSet(Wire, frozen=True):
    spec: JobSetSpec
    status: _Status = _Status()


class JobSet(CustomJob):
    __slots__ = ("spec", "status")

    def __init__(self, data: Encoded) -> None:
        super().__init__(kinds.JOB_SET, data)
        found = decode(data, _JobSet)
        self.spec, self.status = found.spec, found.status

    def roles(self) -> Sequence[Role]:
        return [
            Role(
                job.name.lower(),
                job.replicas * job.pods_each,
                ("spec", "replicatedJobs", index, "template", "spec", "template"),
                job.template.spec.template,
            )
            for index, job in enumerate(self.spec.replicated_jobs)
        ]

    @property
    def active(self) -> bool:
        return any(each.active for each in self.status.replicated_jobs_status)

    @property
    def outcome(self) -> Outcome | None:
        return outcome_of(self.status.conditions, "Completed")

    @property
    def managed_by(self) -> str:
        return self.spec.managed_by

    @property
    def staged(self) -> bool:
        in_order = self.spec.startup_policy.startup_policy_order == "InOrder"
        return in_order or any(job.depends_on for job in self.spec.replicated_jobs)

    @property
    def makes_pods(self) -> bool:
        """Not while every Job that is due has its pods, however long the later ones must wait for it to complete."""
        jobs, counts = self.spec.replicated_jobs, self.status.replicated_jobs_status
        replicas = {job.name: job.replicas for job in jobs}
        reached = {(s.name, "Ready") for s in counts if s.ready + s.succeeded >= replicas.get(s.name, 0)}
        reached |= {(s.name, "Complete") for s in counts if s.succeeded >= replicas.get(s.name, 0)}
        return any(
            (job.name, "Ready") not in reached and all((on.name, on.status) in reached for on in job.depends_on)
            for job in jobs
        )

    @property
    def has_ended_pods(self) -> bool:
        return any(each.succeeded or each.failed for each in self.status.replicated_jobs_status)

    def pods_left(self, asked: Sequence[PodSetSpec]) -> Sequence[int] | None:
        succeeded = {each.name: each.succeeded for each in self.status.replicated_jobs_status}
        done = {job.name.lower(): succeeded.get(job.name, 0) * job.pods_each for job in self.spec.replicated_jobs}
        return [max(0, each.count - done.get(each.name, 0)) for each in asked] if any(done.values()) else None


def templates(manifest: Json) -> Iterator[Path]:
    return templates_at(manifest, "spec.replicatedJobs.*.template.spec.template")
