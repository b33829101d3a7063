"""One job's history."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import TypeAlias

from bayplan.controllers.job.workload_builder import BuiltWorkload
from bayplan.controllers.pod.state import TrackedPod
from bayplan.model.clock import SECOND, Millis
from bayplan.model.pod import Pod
from bayplan.model.quantity import Amount
from bayplan.model.queues import FlavorResource
from bayplan.objects.meta import Kind
from bayplan.sim.trace_job import TraceJob

Held: TypeAlias = Mapping[FlavorResource, Amount]


@dataclass(slots=True, eq=False)
class JobRun:
    """One run of a job, from its admission to its end or eviction."""

    start: Millis
    end: Millis | None = None
    evicted: bool = False


@dataclass(slots=True, eq=False)
class JobHistory:
    """The history of a queued job, a PodGroup, or a pod with no queue."""

    kind: Kind
    name: str  # namespace/name
    submitted: Millis
    local_queue: str | None
    queue: str | None = None  # the ClusterQueue that last admitted it, or its application's queue
    pod: TrackedPod | None = None
    priority: int = 0
    was_running: bool = False  # in the input, so its wait is not the simulation's doing
    runs: list[JobRun] = field(default_factory=list)
    usage: list[tuple[Millis, Held]] = field(default_factory=list)  # each holds until the next
    ended: Millis | None = None
    user: str = ""  # empty where none was recorded
    pods: int = 0
    requests: dict[str, int] = field(default_factory=dict)  # over all its pods
    pod_sets: list[tuple[int, Pod]] = field(default_factory=list)  # a count and a pod each
    gpus: Amount | None = None  # if it shares cards: what it was last given, since that depends on their size
    limit: Millis | None = None
    traced: TraceJob | None = None  # what a trace said of it

    def twin(self, name: str, submitted: Millis) -> "JobHistory":
        """The history of a new job that asks for the same."""
        twin = JobHistory(self.kind, name, submitted, self.local_queue, priority=self.priority, requests=self.requests)
        twin.user, twin.pods, twin.limit, twin.pod_sets = self.user, self.pods, self.limit, self.pod_sets
        return twin

    def ask_for(self, pod_sets: Iterable[tuple[int, Pod]]) -> None:
        self.pods, self.requests, self.pod_sets = 0, {}, []
        for count, pod in pod_sets:
            self.ask_also(count, pod)

    def ask_also(self, count: int, pod: Pod) -> None:
        self.pod_sets.append((count, pod))
        self.pods += count
        for resource, size in pod.shape.requests:
            self.requests[resource] = self.requests.get(resource, 0) + count * size

    def ask_as(self, built: BuiltWorkload) -> None:
        """For a job that has no Workload object. A template that cannot be read has no containers."""
        sets = zip(built.spec.pod_sets, built.templates, strict=True)
        self.ask_for((each.count, pod) for each, pod in sets if pod.shape.containers)
        self.limit_to(built.spec.maximum_execution_time_seconds)
        self.priority = built.workload.priority

    def limit_to(self, seconds: int | None) -> None:
        if seconds:
            self.limit = min(self.limit or seconds * SECOND, seconds * SECOND)

    @property
    def running(self) -> bool:
        return bool(self.runs) and self.runs[-1].end is None
