"""What the JobSet controller makes of a spec: which Jobs, in which order, and with which labels on their pods."""

from collections.abc import Mapping, Sequence
from functools import cached_property, partial

from bayplan.frontends.kueue.workloads import MOST_PODS, Count, PodSetSpec
from bayplan.jobs import made
from bayplan.jobs.base import Expected, Marks, Related
from bayplan.jobs.batch import BatchJob
from bayplan.model.racks import Exclusive
from bayplan.objects import kinds
from bayplan.objects.bodies import found_at
from bayplan.objects.merging import merged, nested
from bayplan.objects.meta import Json, Meta, Wire
from bayplan.objects.pods import REQUIRED

PREFIX = "jobset.sigs.k8s.io/"
_JOB_KEY = f"{PREFIX}job-key"
_EXCLUSIVE = f"alpha.{PREFIX}exclusive-topology"
_BY_SELECTOR = f"alpha.{PREFIX}node-selector"  # the admin has labelled and tainted nodes for each Job
_NODES_JOB = f"alpha.{PREFIX}namespaced-job"
_NODES_TAINT = {"key": f"alpha.{PREFIX}no-schedule", "operator": "Exists", "effect": "NoSchedule"}
_NODE_TERMS = ("spec", "affinity", "nodeAffinity", REQUIRED, "nodeSelectorTerms")


class _JobSpec(Wire, frozen=True):
    template: Json
    parallelism: Count = 1
    completions: Count | None = None
    completion_mode: str = "Indexed"  # JobSet's default, not the Job's


class _JobTemplate(Wire, frozen=True):
    spec: _JobSpec
    metadata: Marks = Marks()


class _Dependency(Wire, frozen=True):
    name: str
    status: str  # Ready or Complete


class ReplicatedJob(Wire, frozen=True):
    name: str
    template: _JobTemplate
    replicas: Count = 1
    group_name: str = "default"
    depends_on: tuple[_Dependency, ...] = ()

    @property
    def pods_each(self) -> int:
        spec = self.template.spec
        return spec.parallelism if spec.completions is None else min(spec.parallelism, spec.completions)


class JobCounts(Wire, frozen=True):
    name: str
    active: Count = 0
    ready: Count = 0  # of the unfinished ones, those whose pods are all ready or have succeeded
    succeeded: Count = 0
    failed: Count = 0
    suspended: Count = 0


class _Startup(Wire, frozen=True):
    startup_policy_order: str = ""


class _Success(Wire, frozen=True):
    operator: str = "All"
    target_replicated_jobs: tuple[str, ...] = ()


class _Rule(Wire, frozen=True):
    action: str = ""
    on_job_failure_reasons: tuple[str, ...] = ()
    on_job_failure_message_patterns: tuple[str, ...] = ()
    target_replicated_jobs: tuple[str, ...] = ()


class _Failure(Wire, frozen=True):
    max_restarts: int = 0
    rules: tuple[_Rule, ...] = ()

    def may_restart_all(self, restarts: int) -> bool:
        for rule in self.rules:
            if rule.action == "RestartJobSetAndIgnoreMaxRestarts":
                return True
            if rule.action == "RestartJobSet" and restarts < self.max_restarts:
                return True
            if rule == _Rule(rule.action):  # it takes every failure that is left
                return False
        return restarts < self.max_restarts


class JobSetSpec(Wire, frozen=True):
    replicated_jobs: tuple[ReplicatedJob, ...] = ()
    startup_policy: _Startup = _Startup()
    success_policy: _Success = _Success()
    failure_policy: _Failure | None = None
    suspend: bool = False
    managed_by: str = ""


class ReplicatedJobs:
    """A JobSet, or the one that a TrainJob stands for."""

    def __init__(
        self, meta: Meta, spec: JobSetSpec, counts: Sequence[JobCounts], restarts: int = 0, counted_restarts: int = 0
    ) -> None:
        self._meta, self.spec, self._restarts = meta, spec, restarts
        self.jobs = {job.name.lower(): job for job in spec.replicated_jobs}  # by pod set
        self.counts = {name: JobCounts(name) for name in self.jobs} | {each.name.lower(): each for each in counts}
        # The status that announces a restart still counts the Jobs of the attempt that failed.
        policy, failed = spec.failure_policy, any(each.failed for each in counts)
        self._may_restart = bool(policy and (failed or policy.may_restart_all(counted_restarts)))

    @cached_property
    def _waits_for(self) -> Mapping[str, Sequence[tuple[str, bool]]]:
        """By pod set: the sets that must be ready first, each with whether it must also have completed."""
        names = list(self.jobs)
        if self.spec.startup_policy.startup_policy_order == "InOrder":
            return {name: [(other, False) for other in names[:index]] for index, name in enumerate(names)}
        return {
            name: [(on.name.lower(), on.status == "Complete") for on in job.depends_on if on.name.lower() in self.jobs]
            for name, job in self.jobs.items()
        }

    @cached_property
    def after(self) -> Mapping[str, frozenset[str]]:
        """By pod set: the sets that have completed by the time it starts. Each depends only on earlier ones."""
        after: dict[str, frozenset[str]] = {}
        for name in self.jobs:
            # One with no replicas counts as complete from the start, whatever it depends on itself.
            waits = [(on, ended) for on, ended in self._waits_for[name] if on in after and self.jobs[on].replicas]
            after[name] = frozenset(on for on, ended in waits if ended).union(*(after[on] for on, _ in waits))
        return after

    def _reached(self, name: str, *, complete: bool) -> bool:
        counts = self.counts[name]
        return counts.succeeded + (0 if complete else counts.ready + counts.failed) >= self.jobs[name].replicas

    def is_due(self, name: str) -> bool:
        waits = self._waits_for[name]
        return bool(self.counts[name].active) or all(self._reached(on, complete=ended) for on, ended in waits)

    @property
    def completed(self) -> frozenset[str]:
        return frozenset(name for name in self.jobs if self._reached(name, complete=True))

    def succeeds_with(self, completed: frozenset[str]) -> bool:
        """Whether the success policy is met once these pod sets have completed."""
        policy = self.spec.success_policy
        targets = [name.lower() for name in policy.target_replicated_jobs] or list(self.jobs)
        met = [name in completed for name in targets if name in self.jobs and self.jobs[name].replicas]
        return any(met) and (policy.operator == "Any" or all(met))

    def _unfinished(self, pod_set: PodSetSpec) -> int:
        if not (job := self.jobs.get(pod_set.name)):
            return pod_set.count
        return max(0, pod_set.count - self.counts[pod_set.name].succeeded * job.pods_each)

    def pods_left(self, asked: Sequence[PodSetSpec]) -> Sequence[int] | None:
        """A restart runs the Jobs that have succeeded again, so their quota stays while one can come."""
        if self._may_restart or not any(each.succeeded for each in self.counts.values()):
            return None
        return [self._unfinished(each) for each in asked]

    def expected(self, asked: Sequence[PodSetSpec], related: Related) -> Sequence[Expected]:
        return [self._expected(each, related) if each.name in self.jobs else Expected(each.count, 0) for each in asked]

    def _expected(self, pod_set: PodSetSpec, related: Related) -> Expected:
        name, unfinished = pod_set.name, self._unfinished(pod_set)
        if self.succeeds_with(self.after[name]):
            return Expected(0, 0)
        job = self.jobs[name]
        left = unfinished
        if left and job.replicas <= MOST_PODS:
            left = min(left, sum(self._needed_by(job, index, related) for index in range(job.replicas)))
        # Any failure policy may start an unfinished Job afresh.
        most = pod_set.count if self._may_restart else unfinished if self.spec.failure_policy else left
        apart = self.after[name].union(other for other, ended in self.after.items() if name in ended)
        return Expected(most, left if self.is_due(name) else 0, apart)

    def _needed_by(self, job: ReplicatedJob, index: int, related: Related) -> int:
        """Only the Job itself tells how many of its pods have succeeded, or have failed for good."""
        child = related.get((kinds.JOB, f"{self._meta.namespace}/{self._job_name(job, index)}"))
        if not isinstance(child, BatchJob):
            return job.pods_each
        meta, attempt = child.metadata, child.metadata.labels.get(f"{PREFIX}restart-attempt", "")
        namesake = (meta.creation_timestamp or "") < (self._meta.creation_timestamp or "")
        if namesake or meta.deletion_timestamp or (attempt.isdecimal() and int(attempt) < self._restarts):
            return job.pods_each
        return 0 if child.outcome else child.needed if child.makes_pods else child.status.active

    @property
    def healthy(self) -> bool:
        """`ready` alone is not enough: it stays so for a Job that has worked through one wave of its pods."""
        due = [(job, self.counts[name]) for name, job in self.jobs.items() if job.pods_each and self.is_due(name)]
        return bool(due) and all(min(s.ready, s.active) + s.succeeded >= job.replicas for job, s in due)

    def _job_name(self, job: ReplicatedJob, index: int) -> str:
        return f"{self._meta.name}-{job.name}-{index}"

    def _job_key(self, job: ReplicatedJob, index: int) -> str:
        return made.digest(f"{self._meta.namespace}/{self._job_name(job, index)}")

    def pod_labels(self, name: str, rank: int) -> dict[str, str]:
        if not (job := self.jobs.get(name)):
            return {}
        index, completion = divmod(rank, max(1, job.pods_each))
        jobs = list(self.jobs.values())
        earlier = jobs[: list(self.jobs).index(name)]
        own = {
            "jobset-name": self._meta.name,
            "jobset-uid": self._meta.uid,
            "restart-attempt": self._restarts,
            "replicatedjob-name": job.name,
            "replicatedjob-replicas": job.replicas,
            "job-index": index,
            "job-key": self._job_key(job, index),
            "global-replicas": sum(each.replicas for each in jobs),
            "job-global-index": index + sum(each.replicas for each in earlier),
            "group-name": job.group_name,
            "group-replicas": sum(each.replicas for each in jobs if each.group_name == job.group_name),
            "job-group-index": index + sum(each.replicas for each in earlier if each.group_name == job.group_name),
        }
        labels = {f"{PREFIX}{key}": str(value) for key, value in own.items()}
        if job.template.spec.completion_mode == "Indexed":
            labels[made.COMPLETION_INDEX] = str(completion)
        return labels | made.job_labels(self._meta.namespace, self._job_name(job, index))

    def _placement(self, job: ReplicatedJob) -> tuple[str, bool]:
        """The level at which each Job has a domain to itself, and whether it is given that by a node selector."""
        sources = [each for each in (job.template.metadata.annotations, self._meta.annotations) if _EXCLUSIVE in each]
        if sources:
            return sources[0][_EXCLUSIVE], any(_BY_SELECTOR in each for each in sources)
        level = found_at(job.template.spec.template, ("metadata", "annotations", _EXCLUSIVE))
        return level if isinstance(level, str) else "", False

    def priority_labels(self, name: str, priority: int) -> dict[str, str]:
        """An exclusive Job repels the pods of every JobSet that have its own priority, and no others."""
        job = self.jobs.get(name)
        return {f"{PREFIX}priority": str(priority)} if job and not self._placement(job)[1] else {}

    def exclusive(self, name: str, priority: int) -> Exclusive | None:
        job = self.jobs.get(name)
        if not job or not 0 < job.replicas * job.pods_each <= MOST_PODS:
            return None
        level, by_selector = self._placement(job)
        if not level:
            labels_of = partial(self.pod_labels, name)
            return made.exclusive_by_rules(job.template.spec.template, job.pods_each, job.replicas, labels_of)
        keys = tuple(self._job_key(job, index) for index in range(job.replicas))
        if by_selector:
            return Exclusive(_NODES_JOB, job.pods_each, _JOB_KEY, keys)
        peers = tuple(self.priority_labels(name, priority).items())
        return Exclusive(level, job.pods_each, _JOB_KEY, keys, everywhere=True, peers=peers)

    def steered(self, name: str, template: Json) -> Json:
        """The template, kept to the nodes that are labelled for its Jobs where the JobSet asks for that."""
        job = self.jobs.get(name)
        if not job or not self._placement(job)[1] or not 0 < job.replicas <= MOST_PODS:
            return template
        names = [f"{self._meta.namespace}_{self._job_name(job, index)}" for index in range(job.replicas)]
        own = {"key": _NODES_JOB, "operator": "In", "values": names}
        terms = [made.appended(term, ("matchExpressions",), own) for term in made.listed(template, _NODE_TERMS) or [{}]]
        return made.appended(merged(template, nested(_NODE_TERMS, terms)), ("spec", "tolerations"), _NODES_TAINT)
