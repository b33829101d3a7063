"""Keeping an allocation for every pod that an admitted gang needs, and handing those to its real pods."""

from collections import Counter
from collections.abc import Hashable, Iterable, Sequence

from msgspec.structs import replace

from bayplan.model.pod import Pod
from bayplan.scheduler.events import Arrival
from bayplan.scheduler.fit.planning import Plan, Want, plan
from bayplan.scheduler.fit.racks import domain_of
from bayplan.scheduler.gangs.arrivals import Vacant, corrected, steered
from bayplan.scheduler.gangs.held_allocations import HeldAllocations
from bayplan.scheduler.node_cache import Allocation
from bayplan.scheduler.transaction import Transaction

MOST_REPLANS = 8
"""Failed replans in one call. Each plans all held allocations anew, for one pod that fits none of them."""


class Gang(HeldAllocations):
    """One run's allocations. In each pod set, held allocations and real pods add up to the count that it needs."""

    def place_all(self, arrivals: Sequence[Arrival]) -> list[str] | None:
        """As `place_each`, but all or none."""
        if not self._correct(arrivals):
            return None
        before = self._node_cache.of(self._key)
        if len(nodes := self._allocate(arrivals)) == len(arrivals):
            return [nodes[arrival.uid] for arrival in arrivals]
        self._restore(before)
        return None

    def place_each(self, arrivals: Sequence[Arrival]) -> list[str | None]:
        """A node for each pod that can have one. The pods come in the order of their ranks.

        No pod gets one if they are larger than their template, and the gang as a whole then does not fit.
        """
        nodes = self._allocate(arrivals) if self._correct(arrivals) else {}
        return [nodes.get(arrival.uid) for arrival in arrivals]

    def _correct(self, arrivals: Sequence[Arrival]) -> bool:
        """Enlarge the allocations where the pods are larger than their template. Returns whether they fit."""
        pods = list(self._run.pods)
        for index, own in _by_set(arrivals).items():
            seen = [arrival.pod for arrival in own]
            if corrected(pods[index], seen) is not pods[index]:
                seen += [alloc.pod for alloc in self._allocs() if alloc.uid and alloc.pod_set == index]
                pods[index] = corrected(pods[index], seen)
        return all(new is old for new, old in zip(pods, self._run.pods, strict=True)) or self._reshape(pods)

    def _allocate(self, arrivals: Sequence[Arrival]) -> dict[str, str]:
        """The node of each pod that finds an allocation, by uid."""
        before = self._node_cache.of(self._key)
        nodes: dict[str, str] = {}
        self._adopt_runs([(arrival.pod_set, arrival.pod) for arrival in arrivals])
        if odd := self._take_allocations(arrivals, nodes):
            self._restore(before)
            nodes.clear()
            if not self._move_sets(arrivals, odd):
                return {}
            self._adopt_runs([(arrival.pod_set, arrival.pod) for arrival in arrivals])
            # Those that are easy to place may have taken the only allocations that would do for the others.
            picky = {arrival.pod.shape for arrival in odd}
            odd = self._take_allocations(sorted(arrivals, key=lambda arrival: arrival.pod.shape not in picky), nodes)
            self._make_room(odd, nodes)
        return nodes

    def _take_allocations(self, arrivals: Sequence[Arrival], nodes: dict[str, str]) -> list[Arrival]:
        """Place the pods that fit a held allocation on its node. Returns those that fit none that is left."""
        odd = []
        for index, own in _by_set(arrivals).items():
            # Other stages' allocations seldom stand in the way of a pod that cares for its own node only.
            if not self._stages or all(self._node_cache.solitary(arrival.pod) for arrival in own):
                own = self._pair(index, own, (), nodes)
            if own and self._stages:
                own = self._pair(index, own, self.held(), nodes)
            odd += own
        return odd

    def _pair(
        self, index: int, own: Sequence[Arrival], staged: Sequence[Allocation], nodes: dict[str, str]
    ) -> list[Arrival]:
        node_cache, pairs, odd = self._node_cache, [], []
        vacant = self._vacant(index, own)
        refused: dict[Hashable, set[str]] = {}
        with Transaction(node_cache) as txn:
            stand_ins = self._stages.during(txn, index, staged)
            for arrival in sorted(own, key=lambda arrival: not vacant.has_volumes_of(arrival)):
                pod = self._steered(arrival)
                tried = refused.setdefault(pod.shape, set()) if node_cache.solitary(pod) else set()
                for alloc in vacant.meant_for(arrival):
                    if alloc.node in tried or not node_cache.cluster.suits(arrival.pod.shape, alloc.node):
                        continue
                    mark = txn.mark()
                    txn.lift(stand_ins.get(alloc, alloc))
                    if node_cache.fits(pod, alloc.node):
                        txn.place(arrival.pod, alloc.node)
                        vacant.take(alloc)
                        pairs.append((arrival, alloc))
                        break
                    txn.rollback(mark)
                    tried.add(alloc.node)
                else:
                    odd.append(arrival)
        self._hand_over([(arrival, alloc, alloc.node) for arrival, alloc in pairs], nodes)
        return odd[: len(vacant)]

    def _move_sets(self, arrivals: Sequence[Arrival], odd: Sequence[Arrival]) -> bool:
        """Where a set's first pods are all alike, move its allocations to nodes where such pods fit.

        False if the gang has not begun, and cannot be whole with such pods.
        """
        real = self.placed()
        like = {}
        for index in {arrival.pod_set for arrival in odd} - {alloc.pod_set for alloc in real}:
            own, planned = [each for each in arrivals if each.pod_set == index], self._run.pods[index]
            if len(own) > 1 and len({each.pod.shape for each in own}) == 1 and not planned.exclusive:
                pod = self._steered(own[0])
                like[index] = replace(planned, shape=pod.shape, labels=pod.labels)
        if any(self._node_cache.claims_matter(each.pod) for each in odd if each.pod_set in like):
            return True
        return not like or self._replan(like) or bool(real)

    def _make_room(self, odd: Sequence[Arrival], nodes: dict[str, str]) -> None:
        """For each pod that fits no held allocation, move one to another node, or else plan them all anew."""
        left = [arrival for index, own in _by_set(odd).items() for arrival in self._move_allocations(index, own, nodes)]
        failed: list[Pod] = []
        while left and len(failed) < MOST_REPLANS:
            arrival, *left = left
            if arrival.pod in failed:
                continue
            if self._replan_for(arrival, nodes):
                left = self._take_allocations(left, nodes)
            else:
                failed.append(arrival.pod)

    def _move_allocations(self, index: int, own: Sequence[Arrival], nodes: dict[str, str]) -> list[Arrival]:
        node_cache, moves, left = self._node_cache, [], []
        vacant = self._vacant(index, own)
        with Transaction(node_cache) as txn:
            stand_ins = self._stages.during(txn, index, self.held())
            # Those with the fewest nodes to choose from go first.
            for arrival in sorted(own, key=lambda arrival: len(node_cache.feasible(self._steered(arrival)))):
                pod, alloc, mark = self._steered(arrival), next(vacant.meant_for(arrival)), txn.mark()
                txn.lift(stand_ins.get(alloc, alloc))
                suitable = (
                    node for node in node_cache.ranked(pod) if node_cache.cluster.suits(arrival.pod.shape, node)
                )
                if node := next((node for node in suitable if self._as_close(alloc, node)), None):
                    txn.place(arrival.pod, node)
                    vacant.take(alloc)
                    moves.append((arrival, alloc, node))
                else:
                    txn.rollback(mark)
                    left.append(arrival)
        self._hand_over(moves, nodes)
        self.moved |= bool(moves)
        return left

    def _replan_for(self, arrival: Arrival, nodes: dict[str, str]) -> bool:
        """Place the pod as if nothing were held, provided that the rest of the gang then fits around it."""
        node_cache, index, held = self._node_cache, arrival.pod_set, self.held()
        before, pod = node_cache.of(self._key), self._steered(arrival)
        self.release(held)
        rules = self._wanted(index, 1, self._allocs()).pod
        found: Plan | None = plan(node_cache, [Want(replace(pod, topology_constraint=rules.topology_constraint), 1)])
        if found and node_cache.cluster.suits(arrival.pod.shape, found[0][0]):
            node_cache.add(Allocation(arrival.pod, found[0][0], self._key, index, arrival.uid))
            counts = Counter(alloc.pod_set for alloc in held) - Counter([index])
            if self._add([counts[each] for each in range(len(self._run.pods))]):
                nodes[arrival.uid] = found[0][0]
                return True
        self._restore(before)
        return False

    def _hand_over(self, moves: Sequence[tuple[Arrival, Allocation, str]], nodes: dict[str, str]) -> None:
        for arrival, alloc, node in moves:
            self._node_cache.remove(alloc)
            self._node_cache.add(Allocation(arrival.pod, node, self._key, arrival.pod_set, arrival.uid))
            nodes[arrival.uid] = node
        if self._stages:
            self._share({each for _, alloc, node in moves for each in (alloc.node, node)})

    def _vacant(self, index: int, own: Sequence[Arrival]) -> Vacant:
        planned = self._run.pods[index]
        allocs = self._allocs() if planned.topology_constraint else self.held()
        return Vacant(self._node_cache, planned, [alloc for alloc in allocs if alloc.pod_set == index], own)

    def _steered(self, arrival: Arrival) -> Pod:
        run, index = self._run, arrival.pod_set
        return steered(arrival.pod, run.workload.pod_sets[index].pod, run.pods[index])

    def _as_close(self, alloc: Allocation, node: str) -> bool:
        asked = self._run.pods[alloc.pod_set].topology_constraint
        if not asked or not asked.binding:
            return True
        return len({domain_of(self._node_cache, asked, each, asked.named[-1]) for each in (alloc.node, node)}) == 1


def _by_set(arrivals: Iterable[Arrival]) -> dict[int, list[Arrival]]:
    found: dict[int, list[Arrival]] = {}
    for arrival in arrivals:
        found.setdefault(arrival.pod_set, []).append(arrival)
    return found
