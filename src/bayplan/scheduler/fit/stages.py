"""Pod sets that never have pods at the same time, and so share their allocations."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache

from msgspec.structs import replace

from bayplan.model.pod import Pod, Shape
from bayplan.model.quantity import PODS
from bayplan.scheduler.node_cache import Allocation
from bayplan.scheduler.transaction import Transaction

MOST_PHASES = 64
"""Beyond this many, the remaining pod sets are taken to overlap, which only keeps more room."""


class Stages:
    """False for a gang whose pod sets may all have pods at once."""

    def __init__(self, phases: Sequence[frozenset[int]]) -> None:
        self.phases = phases  # each largest choice of pod sets that may have pods at once

    def __bool__(self) -> bool:
        return len(self.phases) > 1

    def beside(self, index: int) -> frozenset[int]:
        """The pod sets that may have pods while this one has, itself included."""
        return frozenset[int]().union(*(phase for phase in self.phases if index in phase))

    def shares(self, allocs: Iterable[Allocation]) -> Iterator[tuple[Allocation, Pod]]:
        """Each held allocation with what it must take, so that on each node they add up to the largest phase."""
        for alloc, extra in self._extras(sorted(allocs, key=lambda alloc: (not alloc.uid, alloc.pod_set))):
            if not alloc.uid:
                shape = alloc.full.shape
                requests = tuple((resource, extra[resource]) for resource, _ in shape.requests)
                same = requests == shape.requests
                yield alloc, alloc.full if same else replace(alloc.full, shape=replace(shape, requests=requests))

    def flattened(self, allocs: Iterable[Allocation]) -> Iterator[tuple[Pod, str]]:
        """Pods that can all be placed at once: those of one phase as they are, and bare room for the others."""
        whole: set[int] = set()
        for alloc, extra in self._extras(allocs):
            shape = alloc.full.shape
            if alloc.pod_set in whole or any(whole | {alloc.pod_set} <= phase for phase in self.phases):
                whole.add(alloc.pod_set)
                yield alloc.full, alloc.node
            elif any(extra.values()):
                requests = tuple((resource, extra[resource]) for resource, _ in shape.requests)
                bare = Shape(requests, shape.node_selector, shape.node_terms, tolerations=shape.tolerations)
                yield Pod(bare, alloc.full.namespace), alloc.node

    def during(self, txn: Transaction, index: int, allocs: Sequence[Allocation]) -> dict[Allocation, Allocation]:
        """Make the nodes as they are while one pod set runs. Returns what now stands in for some of `allocs`."""
        if not self:
            return {}
        present, stand_ins = self.beside(index), {}
        for alloc in allocs:
            if alloc.pod_set not in present:
                txn.lift(alloc)
        for alloc, pod in self.shares(alloc for alloc in allocs if alloc.pod_set in present):
            if pod != alloc.pod:
                txn.lift(alloc)
                stand_ins[alloc] = txn.place(pod, alloc.node)
        return stand_ins

    def reusable(self, index: int, pod: Pod, allocs: Sequence[Allocation]) -> Iterator[str]:
        """A node for each such pod that could use, at least in part, what another stage holds anyway."""
        present, needs = self.beside(index), {resource: amount for resource, amount in pod.shape.requests if amount}
        spare: dict[str, Counter[str]] = {}
        for alloc in allocs:
            if alloc.pod_set not in present:
                spare.setdefault(alloc.node, Counter()).update(dict(alloc.full.shape.requests))
        for alloc in allocs:
            if alloc.pod_set == index and alloc.node in spare:
                spare[alloc.node].subtract(needs)
        for node, left in spare.items():
            copies = (-(-left[resource] // amount) for resource, amount in needs.items() if resource in left)
            for _ in range(min(copies, default=0)):
                yield node

    def _extras(self, allocs: Iterable[Allocation]) -> Iterator[tuple[Allocation, dict[str, int]]]:
        """By how much each allocation raises the most that any phase needs on its node."""
        totals: dict[tuple[str, str], list[int]] = {}
        for alloc in allocs:
            extra = {}
            for resource, amount in (*alloc.full.shape.requests, (PODS, 1)):
                before = totals.get((alloc.node, resource)) or [0] * len(self.phases)
                after = [n + amount * (alloc.pod_set in phase) for n, phase in zip(before, self.phases, strict=True)]
                totals[alloc.node, resource], extra[resource] = after, max(after) - max(before)
            yield alloc, extra


@lru_cache(maxsize=1024)
def stages(apart: tuple[frozenset[int], ...]) -> Stages:
    """`apart` has the pod sets that each pod set never overlaps. It is enough that one of a pair says so."""
    phases = {frozenset(range(len(apart)))}
    for index, others in enumerate(apart):
        split = {part for phase in phases for part in (phase - {index}, phase - (others - {index}))}
        largest = {phase for phase in split if not any(phase < other for other in split)}
        if len(largest) > MOST_PHASES:
            break
        phases = largest
    return Stages(sorted(phases, key=sorted))


def misfits(
    txn: Transaction, staged: Stages, doubted: Sequence[Allocation], allocs: Sequence[Allocation]
) -> list[Allocation]:
    """The `doubted` allocations that must go for the rest of a gang's `allocs` to fit, the last ones first."""
    found: list[Allocation] = []
    for index in dict.fromkeys(alloc.pod_set for alloc in reversed(doubted)):
        start, gone = txn.mark(), set(found)
        for alloc in found:
            txn.lift(alloc)
        stand_ins = staged.during(txn, index, [alloc for alloc in allocs if alloc not in gone])
        sound = set()  # where one fits, so do its twins
        for alloc in (alloc for alloc in reversed(doubted) if alloc.pod_set == index):
            if (twins := (id(alloc.full), alloc.node)) in sound:
                continue
            mark = txn.mark()
            txn.lift(stand_ins.get(alloc, alloc))
            if txn.node_cache.fits(alloc.full, alloc.node):
                txn.rollback(mark)
                if txn.node_cache.plain(alloc.full):
                    sound.add(twins)
            else:
                found.append(alloc)
        txn.rollback(start)
    return found
