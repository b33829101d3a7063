"""An admitted workload."""

from enum import Enum

from bayplan.model.clock import Millis
from bayplan.model.pod import Pod
from bayplan.model.workload import Admission, Usage, Workload
from bayplan.quota.accounts import Leaf


class Phase(Enum):
    CLAIMING = "has its quota and seats, overlapping with victims that have not gone yet"
    RUNNING = "running"
    LEAVING = "evicted or deleted, and still holding what it had"


class Run:
    __slots__ = ("absent", "admission", "counts", "leaf", "phase", "pods", "since", "usage", "workload")

    def __init__(self, workload: Workload, admission: Admission, pods: tuple[Pod, ...], phase: Phase) -> None:
        self.workload = workload
        self.admission = admission
        self.pods = pods  # what a seat is held for, by pod set
        self.phase = phase
        self.since: Millis = admission.at
        self.counts = tuple(grant.count for grant in admission.grants)  # pods still needed
        self.usage: Usage = admission.usage()
        self.leaf: Leaf | None = None  # None for a lone pod, and while the queue is missing
        self.absent = False  # taken out by a trial

    @property
    def sizes(self) -> tuple[int, ...]:
        """By pod set, how many pods need a seat."""
        return tuple(each.on_nodes(count) for each, count in zip(self.workload.pod_sets, self.counts, strict=True))

    @property
    def deadline(self) -> Millis | None:
        """When its room is free at the latest."""
        if self.phase is Phase.LEAVING:
            return 0
        limit = self.workload.time_limit
        return None if limit is None else self.since + limit
