"""The search for the fewest moves after which a waiting workload fits, and every job that moves has a new place."""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import chain, combinations, islice
from typing import NamedTuple

from bayplan.model.pod import Pod, Shape
from bayplan.model.quantity import PODS, amounts
from bayplan.model.steps import Budget, allowance
from bayplan.model.workload import Cause, Workload
from bayplan.placement.free_resources import needs_of
from bayplan.quota.accounts import QueueAccount
from bayplan.quota.choices import Choice
from bayplan.scheduler.cache import Cache
from bayplan.scheduler.fit.offers import Assignments, Offer, Search, wants_of, with_access
from bayplan.scheduler.fit.planning import Want, phases_of, plan, stands
from bayplan.scheduler.moves.movers import MoveRights, Movers, as_restarted, size_of
from bayplan.scheduler.node_cache import Allocation
from bayplan.scheduler.preemption.node_victims import NodeVictims
from bayplan.scheduler.reservations.node_timeline import copies_in
from bayplan.scheduler.runs import Run
from bayplan.scheduler.transaction import Transaction

MOST_CHOICES = 4
"""Of flavors, for the waiting workload."""

MOST_SETS = 2000
"""Of two or more jobs, that are judged by sums."""

MOST_TRIALS = 16
"""Sets of jobs for which new places are sought, in each of the searches by size."""

MOST_ROUNDS = 4
"""Of the greedy search. Each leaves out the jobs that the last one found no place for."""


class Moves(NamedTuple):
    offer: Offer  # for the waiting workload. Its victims are the jobs that move
    places: dict[str, Offer]  # by the key of each of those


class MoveSearch:
    """Single jobs are tried first, then a greedy choice, then every smaller set. It leaves the cache as it was."""

    def __init__(self, cache: Cache, workload: Workload, leaf: QueueAccount | None, movers: Movers) -> None:
        self._cache, self._node_cache = cache, cache.node_cache
        self._workload = workload
        self._leaf = leaf
        self._movers = movers

    def run(self, avoided: Collection[str] = (), *, may_borrow: bool = True) -> Moves | None:
        """Nothing moves from or to the `avoided` nodes. None too if it will fit once those that are leaving have."""
        node_cache, pod_sets = self._node_cache, self._workload.pod_sets
        with Budget(node_cache.steps, allowance(self._workload, 1)), Transaction(node_cache) as txn:
            for run in self._cache.leaving.values():
                txn.remove(run)
            for node in avoided:
                free = {name: n for name, n in node_cache.cluster.free(node).items() if n > 0 and name != PODS}
                txn.place(Pod(Shape(requests=amounts(free))), node)
            for counts in dict.fromkeys((tuple(s.count for s in pod_sets), tuple(s.minimum for s in pod_sets))):
                ways = [way for way in self._ways(counts) if may_borrow or not way[0].borrow]
                if any(plan(node_cache, wants) for _, wants in ways):
                    return None
                found = filter(None, (self._fewest(choice, wants, avoided) for choice, wants in ways))
                if best := min(found, key=lambda moves: len(moves.places), default=None):
                    return best
        return None

    def _ways(self, counts: Sequence[int]) -> Iterator[tuple[Choice, list[Want]]]:
        """The flavors for which it has quota and the nodes have enough in all. A move frees neither."""
        cache, workload, leaf = self._cache, self._workload, self._leaf
        if cache.namespace_quotas.refusals(workload, counts):
            return
        rules = cache.quota_preemptor(workload, leaf) if leaf else None
        choices = Assignments(cache, workload, leaf, counts).present(rules, evicting=False)
        for choice in islice((choice for choice in choices if not choice.short), MOST_CHOICES):
            wants = with_access(cache, workload, leaf, wants_of(cache, workload, leaf, choice, counts))
            if not any(want.deferred for want in wants) and all(map(self._enough_in_all, phases_of(wants))):
                yield choice, wants

    def _enough_in_all(self, wants: Sequence[Want]) -> bool:
        total: Counter[str] = Counter()
        for pod, count, *_ in wants:
            total.update({name: amount * count for name, amount in needs_of(pod.shape.requests).items()})
        _, _, free = self._node_cache.cluster.columns([wants[0].pod], list(total))
        sums = free.clip(0).sum(axis=0, dtype=float)
        return all(needed <= has for needed, has in zip(total.values(), sums, strict=True))

    def _fewest(self, choice: Choice, wants: list[Want], avoided: Collection[str]) -> Moves | None:
        cache = self._cache
        sums = _Sums(cache, wants, avoided)
        runs = [run for run in self._movers.runs if sums.frees(run) and cache.evictable(run, self._workload)]
        if not runs or not sums.allow(runs):
            return None

        def first(sets: Iterable[Sequence[Run]]) -> Moves | None:
            hopeful = (each for each in sets if sums.allow(each) and self._movers.within_budgets(each))
            trials = (self._trial(each, choice, wants) for each in islice(hopeful, MOST_TRIALS))
            return next((each for each in trials if isinstance(each, Moves)), None)

        if single := first([run] for run in runs):
            return single
        greedy = self._greedy(runs, choice, wants)
        sizes = range(2, len(greedy.places) if greedy else len(runs) + 1)
        return first(islice(chain.from_iterable(combinations(runs, size) for size in sizes), MOST_SETS)) or greedy

    def _greedy(self, runs: list[Run], choice: Choice, wants: list[Want]) -> Moves | None:
        for _ in range(MOST_ROUNDS):
            with Transaction(self._node_cache) as txn:
                clearing = NodeVictims(self._cache, txn, MoveRights(runs))
                if not clearing.clear(wants):
                    return None
            if not isinstance(found := self._trial(list(clearing.victims), choice, wants), Run):
                return found
            shapes = [pod.shape for pod in found.pods]
            runs = [run for run in runs if run.counts != found.counts or [pod.shape for pod in run.pods] != shapes]
        return None

    def _trial(self, runs: Sequence[Run], choice: Choice, wants: list[Want]) -> Moves | Run | None:
        """The moves, or else the job that cannot move. Any job that the workload can do without stays."""
        cache, node_cache = self._cache, self._node_cache
        with Transaction(node_cache) as txn:
            for run in runs:
                txn.remove(run)
            runs = [run for run in reversed(runs) if not self._spare(txn, run, wants)]
            if not runs or not (nodes := plan(node_cache, wants)):
                return None
            if not self._movers.within_budgets(runs):
                return runs[0]
            for run in runs:  # each keeps its quota until it has a new place
                txn.charge_workload(run.leaf, run.workload, run.usage)
            offer = Offer(choice, wants, nodes, dict.fromkeys(runs, Cause.MOVE), list(cache.leaving.values()))
            taken, places = [(offer, _take(txn, self._leaf, self._workload, offer))], {}
            for run in sorted(runs, key=size_of, reverse=True):
                txn.charge_workload(run.leaf, run.workload, run.usage, -1)
                if not (place := self._new_place(run)):
                    return run
                places[run.workload.key] = place
                taken.append((place, _take(txn, run.leaf, run.workload, place)))
            return Moves(offer, places) if all(_still_stands(txn, *each) for each in taken) else None

    def _spare(self, txn: Transaction, run: Run, wants: Sequence[Want]) -> bool:
        mark = txn.mark()
        txn.restore(run)
        if not (spared := bool(plan(self._node_cache, wants))):
            txn.rollback(mark)
        return spared

    def _new_place(self, run: Run) -> Offer | None:
        """Never on quota that it would newly borrow, since the lender could then evict it."""

        def allows(choice: Choice) -> bool:
            return not choice.borrow or choice.usage == run.usage

        found = Search(self._cache, as_restarted(run), run.leaf, preempt=False, allows=allows).run()
        return found if isinstance(found, Offer) and not any(want.deferred for want in found.wants) else None


class _Sums:
    """Whether some jobs leaving could make room for the wants, by requests alone."""

    def __init__(self, cache: Cache, wants: Sequence[Want], avoided: Collection[str]) -> None:
        self._node_cache, cluster = cache.node_cache, cache.node_cache.cluster
        self._wants = [
            (needs_of(pod.shape.requests), set(cluster.suitable(pod.shape)), count - cluster.room_for(pod))
            for pod, count, *_ in wants
            if count
        ]
        self._avoided = avoided

    def frees(self, run: Run) -> bool:
        """Whether the run has a pod on a node that could be of use."""
        nodes = {alloc.node for alloc in run.allocs(self._node_cache)}
        return nodes.isdisjoint(self._avoided) and any(nodes & suitable for _, suitable, _ in self._wants)

    def allow(self, runs: Iterable[Run]) -> bool:
        before: dict[str, dict[str, int]] = {}
        after: dict[str, dict[str, int]] = {}
        for alloc in (alloc for run in runs for alloc in run.allocs(self._node_cache)):
            if alloc.node not in self._node_cache.cluster.nodes:
                continue
            if alloc.node not in before:
                before[alloc.node] = dict(self._node_cache.cluster.free(alloc.node))
                after[alloc.node] = dict(before[alloc.node])
            free = after[alloc.node]
            for name, amount in needs_of(alloc.pod.shape.requests).items():
                free[name] = free.get(name, 0) + amount
        return all(
            sum(copies_in(after[node], needs) - copies_in(before[node], needs) for node in after if node in suitable)
            >= missing
            for needs, suitable, missing in self._wants
        )


def _take(txn: Transaction, leaf: QueueAccount | None, workload: Workload, offer: Offer) -> list[Allocation]:
    txn.charge_workload(leaf, workload, offer.choice.usage)
    return [txn.place(pod, node) for pod, node in offer.allocs()]


def _still_stands(txn: Transaction, offer: Offer, allocs: Sequence[Allocation]) -> bool:
    """Pods that were placed later can upset an offer's affinity or spread."""
    if not any(want.pod.shape.affinity or want.pod.shape.spread for want in offer.wants):
        return True
    mark = txn.mark()
    for alloc in allocs:
        txn.lift(alloc)
    holds = stands(txn.node_cache, offer.wants, offer.plan)
    txn.rollback(mark)
    return holds
