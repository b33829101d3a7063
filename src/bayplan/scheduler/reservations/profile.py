"""What the runs with a time limit give back as they end, first on paper and then in a transaction."""

from collections.abc import Iterable

from bayplan.model.workload import Usage
from bayplan.quota.accounts import QueueAccount
from bayplan.scheduler.node_cache import Allocation, NodeCache
from bayplan.scheduler.runs import Run
from bayplan.scheduler.transaction import Transaction


class AvailabilityProfile:
    """The runs that have ended by some moment. All profiles of one state add them in one order."""

    def __init__(self, node_cache: NodeCache) -> None:
        self._node_cache = node_cache
        self.runs: list[Run] = []
        self.placeholders: dict[str, Run] = {}  # with no time limit, which the reserving workload will evict
        self.usage: dict[QueueAccount, Usage] = {}
        self.allocs: dict[str, list[Allocation]] = {}  # by node

    def add(self, run: Run) -> list[Allocation]:
        self.runs.append(run)
        if run.leaf:
            total = self.usage.setdefault(run.leaf, {})
            for fr, amount in run.usage.items():
                total[fr] = total.get(fr, 0) + amount
        allocs = self._node_cache.of(run.workload.key)
        for alloc in allocs:
            self.allocs.setdefault(alloc.node, []).append(alloc)
        return allocs

    def add_placeholder(self, run: Run) -> list[Allocation]:
        self.placeholders[run.workload.key] = run
        return self._node_cache.of(run.workload.key)

    def leaving(self, node: str) -> list[Allocation]:
        going = (alloc for alloc in self._node_cache.on(node) if alloc.owner in self.placeholders)
        return [*self.allocs.get(node, ()), *going]


class Future:
    """Moves a transaction forward through ever later profiles.

    Hundreds of runs may end before a big job fits. So unless `whole`, quota is freed in sums, and allocations only
    on the nodes that are asked about. That gives the same answers to a workload that `is_solitary`.
    """

    def __init__(self, txn: Transaction, *, whole: bool) -> None:
        self._txn = txn
        self._whole = whole
        self._passed = 0
        self._last: AvailabilityProfile | None = None
        self._freed: dict[QueueAccount, Usage] = {}
        self._lifted: dict[str, int] = {}

    def free_quota(self, profile: AvailabilityProfile) -> None:
        if self._whole:
            self._remove_runs(profile)
            return
        newer, self._passed = profile.runs[self._passed :], len(profile.runs)
        for leaf in profile.usage if len(newer) > len(profile.usage) else {run.leaf for run in newer if run.leaf}:
            usage, freed = profile.usage[leaf], self._freed.get(leaf, {})
            self._txn.charge(leaf, {fr: total - freed.get(fr, 0) for fr, total in usage.items()}, -1)
            self._freed[leaf] = dict(usage)

    def free_nodes(self, profile: AvailabilityProfile, nodes: Iterable[str]) -> None:
        if profile is not self._last:
            self._last = profile
            for run in profile.placeholders.values():
                self._txn.remove(run)
        if self._whole:
            self._remove_runs(profile)
            return
        for node in nodes:
            allocs = profile.allocs.get(node, [])
            for alloc in allocs[self._lifted.get(node, 0) :]:
                self._txn.lift(alloc)
            self._lifted[node] = len(allocs)

    def _remove_runs(self, profile: AvailabilityProfile) -> None:
        for run in profile.runs[self._passed :]:
            self._txn.remove(run)
        self._passed = len(profile.runs)
