"""Choosing the cheapest victims whose nodes hold a gang."""

import heapq
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import TypeAlias

from bayplan.model.pod import Pod
from bayplan.model.quantity import PODS
from bayplan.model.racks import Path, Slice
from bayplan.model.workload import Cause
from bayplan.scheduler.cache import Cache
from bayplan.scheduler.fit.exclusive import runs_of
from bayplan.scheduler.fit.planning import Want, group_of, hardest_first, here, phases_of, plan
from bayplan.scheduler.fit.racks import domain_of, home_of
from bayplan.scheduler.node_cache import Allocation
from bayplan.scheduler.preemption.card_victims import card_victims
from bayplan.scheduler.preemption.rights import Rights, Worth
from bayplan.scheduler.runs import Run
from bayplan.scheduler.transaction import Transaction

_Cost: TypeAlias = tuple[Worth, int, Worth]
_Ranked: TypeAlias = list[tuple[Worth, Run]]
_NOTHING: Worth = ()  # it sorts below every victim


class NodeVictims:
    """Pod by pod: take a free node if there is one, or else evict from the node where that costs least."""

    def __init__(self, cache: Cache, txn: Transaction, rights: Rights) -> None:
        self._cache = cache
        self._node_cache = cache.node_cache
        self._txn = txn
        self._rights = rights
        self._barred: set[Run] = set()
        self._placed: list[Allocation] = []
        self.victims: dict[Run, Cause] = {}

    def clear(self, wants: Sequence[Want]) -> bool:
        """Whether victims were found. The transaction is then left with them out, and the gang not placed."""
        return all(map(self._clear_phase, phases_of(here(wants))))

    def clear_all(self, wants: Sequence[Want]) -> bool:
        """As `clear`, for pods of several shapes that fit only if they are packed together, not one after another."""
        node_cache, txn = self._node_cache, self._txn
        nodes = {node for want in here(wants) if want.pods for node in node_cache.cluster.suitable(want.pod.shape)}
        owners = dict.fromkeys(alloc.owner for node in sorted(nodes) for alloc in node_cache.on(node))
        ranked = [run for _, run in self._rights.ranked(filter(None, map(self._cache.runs.get, owners)))]
        causes = {}
        for run in ranked:
            if cause := self._rights.cause(run):
                txn.remove(run)
                causes[run] = cause
        if not causes or not (found := plan(node_cache, wants)):
            return False
        taken = {node for each in found for node in each}
        for run, cause in causes.items():
            if any(alloc.node in taken for alloc in run.allocs(node_cache)):
                self.victims[run] = cause
            else:
                txn.restore(run)
        return bool(plan(node_cache, wants))

    def _clear_phase(self, wants: Sequence[Want]) -> bool:
        done: set[int] = set()
        for index in hardest_first(wants):
            members = [member for member in group_of(wants, index) if member not in done]
            done.update(members)
            if members and not all(map(self._place_group, _groups([wants[member] for member in members]))):
                return False
        while self._placed:
            self._txn.lift(self._placed.pop())
        return True

    def _place_group(self, wants: Sequence[Want]) -> bool:
        pod, count, *_ = wants[0]
        if not (asked := pod.topology_constraint) or not asked.binding:
            return all(self._allocate(want.pod, want.pods, None) for want in wants)

        def fill(nodes: list[str]) -> bool:
            if pod.exclusive and not self._evict(self._rivals(pod, nodes)):
                return False
            return all(self._place_slices(want.pod, want.pods, asked.slices, nodes) for want in wants)

        nodes = self._node_cache.cluster.racks(asked.levels).nodes_in(home_of(self._node_cache, asked) or ())
        return self._in_domains(pod, Slice(asked.level, count), 1, nodes, fill) if asked.required else fill(nodes)

    def _place_slices(self, pod: Pod, count: int, slices: Sequence[Slice], nodes: list[str]) -> bool:
        if not slices:
            return self._allocate(pod, count, nodes)
        fill = partial(self._place_slices, pod, slices[0].size, slices[1:])
        return self._in_domains(pod, slices[0], -(-count // slices[0].size), nodes, fill)

    def _in_domains(
        self, pod: Pod, part: Slice, parts: int, nodes: list[str], fill: Callable[[list[str]], bool]
    ) -> bool:
        """Each part goes whole to the domain that seems the cheapest to clear for it."""
        assert pod.topology_constraint
        domains: dict[Path | None, list[str]] = {}
        for node in nodes:
            domains.setdefault(domain_of(self._node_cache, pod.topology_constraint, node, part.level), []).append(node)
        members = list(domains.values())
        heap = sorted((cost, n) for n, each in enumerate(members) if (cost := self._domain_cost(pod, part.size, each)))
        while parts and heap:
            number = heapq.heappop(heap)[1]
            mark, placed, victims = self._txn.mark(), len(self._placed), dict(self.victims)
            if fill(members[number]):
                parts -= 1
                if parts and (cost := self._domain_cost(pod, part.size, members[number])):
                    heapq.heappush(heap, (cost, number))
            else:
                self._txn.rollback(mark)
                del self._placed[placed:]
                self.victims = victims
        return not parts

    def _domain_cost(self, pod: Pod, count: int, nodes: list[str]) -> _Cost | None:
        """The cost of clearing a domain, by resources alone. None if the allowed victims would not do."""
        cluster = self._node_cache.cluster
        steps = sorted(
            step for node in nodes if cluster.suits(pod.shape, node) for step in self._steps(pod, node, count)
        )
        if len(steps) < count:
            return None
        worths, lost = [worth for _, _, worth in steps[:count]], sum(lost for _, lost, _ in steps[:count])
        if pod.exclusive:
            if len(ranked := self._rights.ranked(rivals := self._rivals(pod, nodes))) < len(rivals):
                return None
            worths += (worth for worth, _ in ranked)
            lost = max(lost, sum(sum(run.counts) for run in rivals))
        return max(worths)[:3], lost, max(worths)

    def _rivals(self, pod: Pod, nodes: list[str]) -> list[Run]:
        """The runs whose pods keep an exclusive run out of the whole domain."""
        selects, term = self._node_cache.cluster.selects, pod.shape.anti_affinity[-1]
        owners = dict.fromkeys(
            alloc.owner for node in nodes for alloc in self._node_cache.on(node) if selects(term, alloc.pod)
        )
        return [run for run in map(self._cache.runs.get, owners) if run and not run.absent]

    def _steps(self, pod: Pod, node: str, most: int) -> Iterator[_Cost]:
        """What each further pod on the node costs."""
        ranked, allocs = self._occupants(node)
        free, wanted = Counter(self._node_cache.cluster.free(node)), +Counter(dict((*pod.shape.requests, (PODS, 1))))
        victims, worth = iter(ranked), _NOTHING
        for _ in range(most):
            lost = 0
            while any(free[name] < amount for name, amount in wanted.items()):
                if not (victim := next(victims, None)):
                    return
                worth, run = victim
                lost += len(allocs[run])
                for alloc in allocs[run]:
                    free.update(dict((*alloc.pod.shape.requests, (PODS, 1))))
            free.subtract(wanted)
            yield worth[:3], lost, worth

    def _allocate(self, pod: Pod, count: int, among: list[str] | None) -> bool:
        node_cache = self._node_cache
        nodes: list[tuple[_Cost, str]] | None = None
        for _ in range(count):
            while not (
                node := node_cache.best(pod)
                if among is None
                else next((n for n in among if node_cache.fits(pod, n)), None)
            ):
                if nodes is None:
                    suitable = node_cache.cluster.suitable(pod.shape) if among is None else among
                    nodes = sorted((cost, name) for name in suitable if (cost := self._estimate(pod, name)))
                if not nodes:
                    return False
                self._try_cheapest(pod, nodes)
            self._placed.append(self._txn.place(pod, node))
        return True

    def _try_cheapest(self, pod: Pod, nodes: list[tuple[_Cost, str]]) -> None:
        estimate, node = heapq.heappop(nodes)
        if not (cost := self._estimate(pod, node)):
            return
        # An estimate goes stale as the gang moves in, so the node goes back to be priced again on its next turn.
        if cost > estimate or self._evict_from(pod, node):
            heapq.heappush(nodes, (cost, node))

    def _occupants(self, node: str) -> tuple[_Ranked, dict[Run, list[Allocation]]]:
        allocs: dict[Run, list[Allocation]] = {}
        runs = self._cache.runs
        for alloc in self._node_cache.on(node):
            if (run := runs.get(alloc.owner)) and run not in self._barred:
                allocs.setdefault(run, []).append(alloc)
        return self._rights.ranked(allocs), allocs

    def _estimate(self, pod: Pod, node: str) -> _Cost | None:
        """A node's cost by resources and cards: the most valued victim, then the pods lost, then the run time lost."""
        ranked, allocs = self._occupants(node)
        if not ranked:
            return None
        free = self._node_cache.cluster.free(node)
        wanted = (*pod.shape.requests, (PODS, 1))
        short = {name: amount - free.get(name, 0) for name, amount in wanted if amount > max(0, free.get(name, 0))}
        on_cards = self._on_cards(pod, node, ranked, allocs)
        lost, top = 0, _NOTHING
        for turn, (worth, run) in enumerate(_first(on_cards, ranked), 1):
            before, top = dict(short), max(top, worth)
            for alloc in allocs[run]:
                for name, amount in (*alloc.pod.shape.requests, (PODS, 1)):
                    if short.get(name, 0) > 0:
                        short[name] -= amount
            if short != before or not short or turn <= len(on_cards):
                lost += sum(run.counts)
            if turn >= len(on_cards) and max(short.values(), default=0) <= 0:
                return top[:3], lost, top
        return None

    def _on_cards(self, pod: Pod, node: str, ranked: _Ranked, allocs: dict[Run, list[Allocation]]) -> list[Run]:
        node_cache = self._node_cache
        return [] if node_cache.plain(pod) else card_victims(node_cache, pod, node, ranked, allocs)

    def _evict_from(self, pod: Pod, node: str) -> bool:
        """Evict what the pod needs gone. Returns whether the node is worth another try."""
        needed = self._needed(pod, node)
        return bool(needed) if self._evict(needed) else True

    def _evict(self, runs: list[Run]) -> bool:
        """Take all of these out as victims, or none."""
        mark, causes = self._txn.mark(), {}
        for run in runs:
            # Each eviction can bring a queue back within its quota, and so shield the rest of its work.
            if not (cause := self._rights.cause(run)):
                self._txn.rollback(mark)
                self._barred.add(run)
                return False
            self._txn.remove(run)
            causes[run] = cause
        self.victims.update(causes)
        return True

    def _needed(self, pod: Pod, node: str) -> list[Run]:
        """As kube-scheduler does: take all candidates off, then reprieve the most valued that still fit."""
        ranked, allocs = self._occupants(node)
        ranked, needed = _first(self._on_cards(pod, node, ranked, allocs), ranked), []
        with Transaction(self._node_cache) as txn:
            for _, run in ranked:
                for alloc in allocs[run]:
                    txn.lift(alloc)
            if not self._node_cache.fits(pod, node):
                return []
            for _, run in reversed(ranked):
                mark = txn.mark()
                for alloc in allocs[run]:
                    txn.put(alloc)
                if not self._node_cache.fits(pod, node):
                    txn.rollback(mark)
                    needed.append(run)
        return needed[::-1]


def _first(chosen: Sequence[Run], ranked: _Ranked) -> _Ranked:
    """The same candidates, with the chosen ones the first to be evicted."""
    return sorted(ranked, key=lambda pair: pair[1] not in chosen) if chosen else ranked


def _groups(wants: list[Want]) -> list[list[Want]]:
    """Under exclusive topology each run needs a domain of its own."""
    if not wants[0].pod.exclusive:
        return [wants]
    return [[Want(*member) for member in run.values()] for run in runs_of([(want.pod, want.pods) for want in wants])]
