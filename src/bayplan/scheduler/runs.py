"""An admitted workload, as the cache holds it."""

from collections.abc import Sequence

from bayplan.model.clock import Millis
from bayplan.model.pod import Pod
from bayplan.model.run_times import Basis, RunTimes, submitter
from bayplan.model.workload import Admission, Cause, Usage, Workload
from bayplan.quota.accounts import QueueAccount
from bayplan.scheduler.decisions import Phase
from bayplan.scheduler.node_cache import Allocation, NodeCache


def is_estimated(workload: Workload) -> bool:
    """Whether run times are learned from such work and estimated for it.

    Other schedulers' pods, a node's own pods and placeholders are not jobs that end by themselves.
    """
    return not (workload.foreign or workload.resident or (workload.local_queue is None and workload.pod_priority < 0))


class Run:
    __slots__ = ("absent", "admission", "counts", "leaf", "phase", "pods", "since", "usage", "workload")

    def __init__(self, workload: Workload, admission: Admission, pods: tuple[Pod, ...], phase: Phase) -> None:
        self.workload = workload
        self.admission = admission
        self.pods = pods  # what an allocation is held for, by pod set
        self.phase = phase
        self.since: Millis = admission.at
        self.counts = tuple(grant.count for grant in admission.grants)  # pods still needed
        self.usage: Usage = admission.usage()
        self.leaf: QueueAccount | None = None  # None for a lone pod, and while the queue is missing
        self.absent = False  # taken out by a transaction that is under way

    def allocs(self, node_cache: NodeCache) -> Sequence[Allocation]:
        return node_cache.of(self.workload.key)

    @property
    def sizes(self) -> tuple[int, ...]:
        """By pod set, how many pods need an allocation."""
        return tuple(each.on_nodes(count) for each, count in zip(self.workload.pod_sets, self.counts, strict=True))

    @property
    def deadline(self) -> Millis | None:
        """When its quota and nodes are free at the latest."""
        if self.phase is Phase.LEAVING:
            return 0
        limit = self.workload.time_limit
        return None if limit is None else self.since + limit

    @property
    def estimable(self) -> bool:
        """Whether its end is estimated, for want of a time limit."""
        return self.deadline is None and is_estimated(self.workload)

    def estimated_end(self, run_times: RunTimes, basis: Basis, now: Millis) -> Millis | None:
        """None if it has a time limit, or may never end."""
        estimate = run_times.estimate(submitter(self.workload), self.admission.queue or "") if self.estimable else None
        length = estimate.length(basis, now - self.since) if estimate else None
        return None if length is None else self.since + length


class Part(Run):
    """The pods that an elastic victim gives up, with their quota."""

    __slots__ = ("chosen", "kept", "lost", "whole")
    chosen: tuple[Workload, Cause] | None  # for whom, and by what rule; None if that was before a restart
    whole: str  # the job's key
    kept: tuple[int, ...]  # by pod set, the pods that run on
    lost: Sequence[Allocation]  # its allocations, for as long as they are still the job's

    def allocs(self, node_cache: NodeCache) -> Sequence[Allocation]:
        return self.lost or super().allocs(node_cache)
