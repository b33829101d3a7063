"""The classes that are due a try in a queue whose order goes by usage, and so changes while they wait."""

from typing import TYPE_CHECKING

from bayplan.model.heap import Heap, Rank
from bayplan.quota.accounts import QueueAccount
from bayplan.scheduler.cache import Cache
from bayplan.scheduler.queue.order import turn_in

if TYPE_CHECKING:
    from bayplan.scheduler.queue.manager import EquivalenceClass


class UsageHeap(Heap["EquivalenceClass"]):
    """Also keeps a heap for each LocalQueue or application, within which rank alone decides."""

    def __init__(self, leaf: QueueAccount) -> None:
        super().__init__()
        self._leaf = leaf
        self._groups: dict[str, Heap[EquivalenceClass]] = {}
        self._group_of: dict[EquivalenceClass, str] = {}
        self._applications: Heap[str] = Heap()  # by the turn of each one's first class
        self._stale: set[str] = set()  # the applications whose turn may have changed

    def put(self, item: "EquivalenceClass", rank: Rank) -> None:
        self.discard(item)
        super().put(item, rank)
        workload = item.first
        group = self._group_of[item] = (
            workload.application_key if self._leaf.queue.bounds else str(workload.local_queue)
        )
        self._groups.setdefault(group, Heap()).put(item, rank)
        self._outdate(group)

    def discard(self, item: "EquivalenceClass") -> None:
        super().discard(item)
        if (group := self._group_of.pop(item, None)) is not None:
            self._groups[group].discard(item)
            self._outdate(group)
            if not self._groups[group]:
                del self._groups[group]
                self._stale.discard(group)

    def least_used(self, cache: Cache) -> "EquivalenceClass | None":
        turn = turn_in(self._leaf, cache)
        if not self._leaf.queue.bounds:  # past usage decays, so each LocalQueue's is read afresh
            firsts = filter(None, (group.first() for group in self._groups.values()))
            return min(firsts, key=lambda eq_class: turn(eq_class.first), default=None)
        while self._stale:
            application = self._stale.pop()
            if first := self._groups[application].first():
                self._applications.put(application, turn(first.first))
            if application in self._leaf.root.caps.applications:  # the others are classed anew when they start
                self._leaf.root.caps.watchers.setdefault(application, set()).add(self._outdate)
        return None if (name := self._applications.first()) is None else self._groups[name].first()

    def _outdate(self, group: str) -> None:
        if self._leaf.queue.bounds and group in self._groups:
            self._applications.discard(group)
            self._stale.add(group)
