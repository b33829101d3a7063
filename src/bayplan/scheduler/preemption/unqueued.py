"""Pods with no queue, as victims. A placeholder is one whose priority is negative."""

from collections import Counter
from collections.abc import Iterable

from bayplan.model.clock import MINUTE, Millis
from bayplan.model.settings import Settings
from bayplan.model.workload import Protection, Workload
from bayplan.scheduler.runs import Run

MOST_RETAKES = 3
"""How often in a row another scheduler may refill a node that was cleared, before its placeholders are left alone."""

_PAUSE = 10 * MINUTE  # doubles with each further time
_MOST_DOUBLINGS = 7


def is_placeholder(workload: Workload) -> bool:
    return workload.local_queue is None and workload.pod_priority < 0


def goes_by_pod_priority(workload: Workload, settings: Settings) -> bool:
    """Whether a pod of higher priority may evict the workload."""
    if settings.beside_kueue or (workload.local_queue is None and workload.protection is Protection.NEVER):
        return False
    return not workload.foreign or settings.evict_foreign_pods or is_placeholder(workload)


def outranks(preemptor: Workload, victim: Workload) -> bool:
    """Whether pod priority lets one evict the other. Between two that have queues, the queues' rules decide instead."""
    if preemptor.local_queue is not None and victim.local_queue is not None:
        return False
    if preemptor.application and not is_placeholder(victim):  # an application evicts no pod outside its queue tree
        return False
    return preemptor.may_preempt and victim.pod_priority < preemptor.pod_priority


class Unqueued:
    """The pods with no queue that pod priority can evict, so that a cluster with none skips the search."""

    def __init__(self) -> None:
        self.placeholders: dict[str, Run] = {}
        self._priorities: Counter[int] = Counter()
        self._cleared: set[str] = set()  # nodes where another scheduler's placeholder was evicted, and none came since
        self._retaken: dict[str, tuple[int, Millis]] = {}  # by node: how many times in a row, and when last

    def count(self, run: Run, sign: int) -> None:
        priority = run.workload.pod_priority
        self._priorities[priority] += sign
        if not self._priorities[priority]:
            del self._priorities[priority]
        if priority < 0 and sign > 0:
            self.placeholders[run.workload.key] = run
        elif priority < 0:
            del self.placeholders[run.workload.key]

    def any_below(self, workload: Workload) -> bool:
        bar = min(0, workload.pod_priority) if workload.application else workload.pod_priority
        return workload.may_preempt and min(self._priorities, default=bar) < bar

    def cleared(self, nodes: Iterable[str]) -> None:
        for node in set(nodes):
            if node in self._cleared:  # the last time went well
                self._retaken.pop(node, None)
            self._cleared.add(node)

    def retaken(self, node: str, now: Millis) -> None:
        """Another scheduler cannot see what is allocated to a preemptor, and has put a placeholder there."""
        if node in self._cleared:
            self._cleared.remove(node)
            self._retaken[node] = self._retaken.get(node, (0, 0))[0] + 1, now

    def spared_until(self, node: str) -> Millis:
        times, last = self._retaken.get(node, (0, 0))
        return last + (_PAUSE << min(times - MOST_RETAKES, _MOST_DOUBLINGS)) if times >= MOST_RETAKES else 0

    def forget(self, node: str) -> None:
        self._cleared.discard(node)
        self._retaken.pop(node, None)

    def for_forecast(self) -> "Unqueued":
        """A copy with no runs yet."""
        twin = Unqueued()
        twin._retaken = dict(self._retaken)
        return twin
