"""A transaction in which runs end when expected, for the questions that sums cannot answer."""

from bisect import bisect_right
from collections.abc import Container
from operator import itemgetter

from bayplan.model.clock import Millis
from bayplan.model.workload import Usage
from bayplan.quota.accounts import QueueAccount
from bayplan.scheduler.node_cache import Allocation
from bayplan.scheduler.reservations.profile import AvailabilityProfile
from bayplan.scheduler.transaction import Transaction


class Future:
    """Moves a transaction forward in time.

    Hundreds of runs may end before a big job fits. So unless `whole`, quota is freed in sums, and allocations only
    on the nodes that are asked about. That gives the same answers to a workload that `is_solitary`.
    """

    def __init__(self, txn: Transaction, profile: AvailabilityProfile, *, whole: bool) -> None:
        self._txn = txn
        self._cache = profile.cache
        self._endings = profile.endings
        self._whole = whole
        self._passed = 0  # of the endings
        self._ended: dict[str, list[Allocation]] = {}  # by node: not lifted yet

    def advance(self, moment: Millis, nodes: Container[str]) -> None:
        cache, txn = self._cache, self._txn
        before, self._passed = self._passed, bisect_right(self._endings, moment, key=itemgetter(0))
        freed: dict[QueueAccount, Usage] = {}
        for _, key in self._endings[before : self._passed]:
            run = cache.runs[key]
            if self._whole:
                txn.remove(run)
                continue
            if run.leaf:
                total = freed.setdefault(run.leaf, {})
                for fr, amount in run.usage.items():
                    total[fr] = total.get(fr, 0) + amount
            for alloc in cache.node_cache.of(key):
                self._ended.setdefault(alloc.node, []).append(alloc)
        for leaf, usage in freed.items():
            txn.charge(leaf, usage, -1)
        for node in [node for node in self._ended if node in nodes]:
            for alloc in self._ended.pop(node):
                txn.lift(alloc)
