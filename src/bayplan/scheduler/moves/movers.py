"""Which running jobs may be moved."""

from collections import Counter
from collections.abc import Iterable
from functools import cached_property
from operator import itemgetter

from msgspec.structs import replace

from bayplan.model.clock import HOUR
from bayplan.model.selectors import matches
from bayplan.model.workload import Cause, Workload
from bayplan.scheduler.cache import Cache
from bayplan.scheduler.decisions import Phase
from bayplan.scheduler.preemption.rights import Worth
from bayplan.scheduler.runs import Run

MOST_MOVES = 3
"""Of one job, in its life. A run that is moved is not charged, so with no bound a job might never end."""

REST = HOUR
"""How long a job that has been moved runs before it is moved again."""

MOST_PODS = 64
"""Of a job that is moved. Their new nodes must fit in a condition's message."""


class Movers:
    """The jobs that may move in one state of the cache. Without `consent`, also those that are not marked movable."""

    def __init__(self, cache: Cache, *, consent: bool = True) -> None:
        self._cache = cache
        self._runs = cache.movable.values() if consent else cache.runs.values()

    @cached_property
    def runs(self) -> list[Run]:
        """The cheapest to move first: the fewest pods, and then the least work lost."""
        found = filter(self._may_move, self._runs)
        return sorted(found, key=lambda run: (sum(run.counts), -run.since, run.workload.rank))

    def within_budgets(self, runs: Iterable[Run]) -> bool:
        """Pods that are leaving count too, since a budget's status may not show them yet."""
        if not self._cache.pdbs:
            return True
        spent = self._disruptions(runs)
        return all(pods + self._leaving[name] <= self._cache.pdbs[name].allowed for name, pods in spent.items())

    @cached_property
    def _leaving(self) -> Counter[str]:
        return self._disruptions(self._cache.leaving.values())

    def _disruptions(self, runs: Iterable[Run]) -> Counter[str]:
        """By PodDisruptionBudget, how many of its pods these runs have."""
        pods = [alloc.pod for run in runs for alloc in run.allocs(self._cache.node_cache)]
        return Counter(
            name
            for name, pdb in self._cache.pdbs.items()
            for pod in pods
            if pod.namespace == pdb.namespace and matches(pdb.selector, pod.labels)
        )

    def _may_move(self, run: Run) -> bool:
        cache, workload = self._cache, run.workload
        if workload.movable is None or run.phase is not Phase.RUNNING or workload.moves >= MOST_MOVES:
            return False
        if not run.leaf or run.leaf.queue.checks or not 0 < sum(run.counts) <= MOST_PODS:  # a check could refuse it
            return False
        if workload.moves and run.since + REST > cache.now:
            cache.retry_later(run.since + REST)
            return False
        pods = (*run.pods, *(each.pod for each in workload.pod_sets))
        has_room = any(map(cache.node_cache.cluster.room_for, pods))
        return has_room and cache.destination(workload) is run.leaf and self.within_budgets([run])


class MoveRights:
    """`Rights` for `NodeVictims`. On each node the largest go first, so that few do."""

    def __init__(self, runs: Iterable[Run]) -> None:
        self._worths: dict[Run, Worth] = {run: (0, 0, 0, -size_of(run), order) for order, run in enumerate(runs)}

    def ranked(self, runs: Iterable[Run]) -> list[tuple[Worth, Run]]:
        found = ((self._worths[run], run) for run in runs if run in self._worths and not run.absent)
        return sorted(found, key=itemgetter(0))

    def cause(self, run: Run) -> Cause | None:
        return Cause.MOVE if run in self._worths else None


def size_of(run: Run) -> float:
    """Of its largest pod: devices, and then cores."""
    requests = (pod.shape.requests for pod in run.pods)
    return max(sum(n if "/" in name else n * 1e-9 * (name == "cpu") for name, n in each) for each in requests)


def as_restarted(run: Run) -> Workload:
    """The job as it will ask to start again: with all the pods that it still needs."""
    pairs = zip(run.workload.pod_sets, run.counts, strict=True)
    return replace(run.workload, pod_sets=tuple(replace(each, count=count, minimum=count) for each, count in pairs))
