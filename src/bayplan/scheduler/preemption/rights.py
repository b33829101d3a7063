"""Whom a waiting workload may evict from nodes, and in what order."""

from collections import Counter
from collections.abc import Iterable, Iterator
from operator import itemgetter
from typing import Protocol, TypeAlias, cast

from bayplan.model.queues import FlavorResource
from bayplan.model.selectors import matches
from bayplan.model.workload import Cause, Usage, Workload
from bayplan.quota.accounts import Account
from bayplan.quota.eviction import QuotaPreemptor
from bayplan.scheduler.cache import Cache
from bayplan.scheduler.decisions import Phase
from bayplan.scheduler.preemption.unqueued import goes_by_pod_priority, is_placeholder, outranks
from bayplan.scheduler.runs import Run

Worth: TypeAlias = tuple[float, ...]
"""The lowest is evicted first. The first three items say how much it matters; the rest only break ties."""


class Rights(Protocol):
    def ranked(self, runs: Iterable[Run]) -> list[tuple[Worth, Run]]:
        """The candidates for eviction, least worth first. It must be quick: it is called for every node."""

    def cause(self, run: Run) -> Cause | None:
        """The rule by which the run may be evicted, given the victims so far. None if it may not."""


class QueueRights:
    """Eviction by the ClusterQueue's preemption policies."""

    def __init__(self, cache: Cache, quota_preemptor: QuotaPreemptor, usage: Usage, *, borrowing: bool) -> None:
        self._cache = cache
        self._quota_preemptor = quota_preemptor
        self._usage = usage
        self._borrowing = borrowing
        home = quota_preemptor.leaf
        self._leaves = {leaf for leaf in home.root.leaves() if leaf is home or leaf.borrows_any(leaf.used)}

    def ranked(self, runs: Iterable[Run]) -> list[tuple[Worth, Run]]:
        quota_preemptor, exposed = self._quota_preemptor, self._cache.evictable
        found: list[tuple[Worth, Run]] = [
            (quota_preemptor.order(run, leaf), run)
            for run in runs
            if (leaf := run.leaf)
            and leaf in self._leaves
            and quota_preemptor.outranks(run, leaf)
            and exposed(run, quota_preemptor.workload)
        ]
        return sorted(found, key=itemgetter(0))

    def cause(self, run: Run) -> Cause | None:
        return self._quota_preemptor.cause(run, run.leaf, self._usage, self._borrowing) if run.leaf else None


class PodRights:
    """Eviction by pod priority, which breaks a disruption budget only where nothing else helps."""

    def __init__(self, cache: Cache, workload: Workload) -> None:
        self._cache = cache
        self._workload = workload
        self._borrowers: dict[Account, set[Run]] = {}

    def ranked(self, runs: Iterable[Run]) -> list[tuple[Worth, Run]]:
        def worth(run: Run) -> Worth:
            return 0, run.workload.pod_priority, -run.since, -run.workload.queued_at, -run.workload.arrival

        spent: Counter[str] = Counter()
        lower = sorted(filter(self.cause, runs), key=lambda run: (worth(run), run.workload.key))
        found: list[tuple[Worth, Run]] = [((self._breaks_budget(run, spent), *worth(run)), run) for run in lower]
        return sorted(found, key=itemgetter(0))

    def cause(self, run: Run) -> Cause | None:
        theirs = run.workload
        lower = outranks(self._workload, theirs) and goes_by_pod_priority(theirs, self._cache.settings)
        if not lower or (self._workload.untrusted and theirs.local_queue is not None and not self._borrows(run)):
            return None
        return Cause.POD_PRIORITY if self._cache.evictable(run, self._workload) else None

    def _borrows(self, run: Run) -> bool:
        if not (leaf := run.leaf):
            return False
        account: Account = leaf
        if leaf.queue.bounds:  # a queue with no guarantee shares the nearest one above it
            account = next((each for each in (leaf, *leaf.ancestors()) if each.pool), leaf)
        if account not in self._borrowers:
            self._borrowers[account] = set(_beyond_nominal_quota(account))
        return run in self._borrowers[account]

    def _breaks_budget(self, run: Run, spent: Counter[str]) -> bool:
        broken = False
        for name, pdb in self._cache.pdbs.items():
            for alloc in self._cache.node_cache.of(run.workload.key):
                if alloc.uid and alloc.pod.namespace == pdb.namespace and matches(pdb.selector, alloc.pod.labels):
                    spent[name] += 1
                    broken |= spent[name] > pdb.allowed
        return broken


def _beyond_nominal_quota(account: Account) -> Iterator[Run]:
    """The runs that borrow. Nominal quota goes to the highest priority, and then to the earliest start."""
    runs = (cast(Run, admitted) for leaf in account.leaves() for admitted in leaf.workloads.values())
    staying = (run for run in runs if run.phase is not Phase.LEAVING)
    used: Counter[FlavorResource] = Counter()
    for run in sorted(staying, key=lambda run: (-run.workload.priority, run.since, run.workload.rank)):
        limited = (fr for fr, amount in run.usage.items() if amount and fr in account.pool)
        if not account.pool or any(used[fr] + run.usage[fr] > account.pool[fr] for fr in limited):
            yield run
        else:
            used.update(run.usage)


class JobRights:
    """Placeholders go first, then whom its queue may evict, and last other pods with no queue and a lower priority."""

    def __init__(self, queue: QueueRights, pods: PodRights) -> None:
        self._queue = queue
        self._pods = pods

    def ranked(self, runs: Iterable[Run]) -> list[tuple[Worth, Run]]:
        runs = list(runs)
        # A queue's own worths start with 0 or 1.
        pods = [
            ((-1 if is_placeholder(run.workload) and not breaks else 2, breaks, *rest), run)
            for (breaks, _, *rest), run in self._pods.ranked(runs)
        ]
        return sorted([*pods, *self._queue.ranked(runs)], key=itemgetter(0))

    def cause(self, run: Run) -> Cause | None:
        return (self._pods if run.workload.local_queue is None else self._queue).cause(run)
