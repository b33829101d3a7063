"""Pod sets that never have pods at the same time, and so share their room."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache

from msgspec.structs import replace

from bayplan.model.pod import Pod, Shape
from bayplan.model.quantity import PODS
from bayplan.scheduler.node_cache import Seat
from bayplan.scheduler.transaction import Trial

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

    def shares(self, seats: Iterable[Seat]) -> Iterator[tuple[Seat, Pod]]:
        """Each held seat with what it must take, so that on each node they add up to the largest phase."""
        for seat, extra in self._extras(sorted(seats, key=lambda seat: (not seat.uid, seat.pod_set))):
            if not seat.uid:
                shape = seat.full.shape
                requests = tuple((resource, extra[resource]) for resource, _ in shape.requests)
                same = requests == shape.requests
                yield seat, seat.full if same else replace(seat.full, shape=replace(shape, requests=requests))

    def flattened(self, seats: Iterable[Seat]) -> Iterator[tuple[Pod, str]]:
        """Pods that can all be placed at once: those of one phase as they are, and bare room for the others."""
        whole: set[int] = set()
        for seat, extra in self._extras(seats):
            shape = seat.full.shape
            if seat.pod_set in whole or any(whole | {seat.pod_set} <= phase for phase in self.phases):
                whole.add(seat.pod_set)
                yield seat.full, seat.node
            elif any(extra.values()):
                requests = tuple((resource, extra[resource]) for resource, _ in shape.requests)
                bare = Shape(requests, shape.node_selector, shape.node_terms, tolerations=shape.tolerations)
                yield Pod(bare, seat.full.namespace), seat.node

    def during(self, trial: Trial, index: int, seats: Sequence[Seat]) -> dict[Seat, Seat]:
        """Have the room as it is while one pod set runs. Returns the seats that now stand in for some of `seats`."""
        if not self:
            return {}
        present, stand_ins = self.beside(index), {}
        for seat in seats:
            if seat.pod_set not in present:
                trial.lift(seat)
        for seat, pod in self.shares(seat for seat in seats if seat.pod_set in present):
            if pod != seat.pod:
                trial.lift(seat)
                stand_ins[seat] = trial.place(pod, seat.node)
        return stand_ins

    def reusable(self, index: int, pod: Pod, seats: Sequence[Seat]) -> Iterator[str]:
        """A node for each such pod that would sit, at least in part, in room that another stage has anyway."""
        present, needs = self.beside(index), {resource: amount for resource, amount in pod.shape.requests if amount}
        spare: dict[str, Counter[str]] = {}
        for seat in seats:
            if seat.pod_set not in present:
                spare.setdefault(seat.node, Counter()).update(dict(seat.full.shape.requests))
        for seat in seats:
            if seat.pod_set == index and seat.node in spare:
                spare[seat.node].subtract(needs)
        for node, left in spare.items():
            copies = (-(-left[resource] // amount) for resource, amount in needs.items() if resource in left)
            for _ in range(min(copies, default=0)):
                yield node

    def _extras(self, seats: Iterable[Seat]) -> Iterator[tuple[Seat, dict[str, int]]]:
        """By how much each raises the most that any phase needs on its node."""
        totals: dict[tuple[str, str], list[int]] = {}
        for seat in seats:
            extra = {}
            for resource, amount in (*seat.full.shape.requests, (PODS, 1)):
                before = totals.get((seat.node, resource)) or [0] * len(self.phases)
                after = [n + amount * (seat.pod_set in phase) for n, phase in zip(before, self.phases, strict=True)]
                totals[seat.node, resource], extra[resource] = after, max(after) - max(before)
            yield seat, extra


@lru_cache(maxsize=1024)
def stages(apart: tuple[frozenset[int], ...]) -> Stages:
    """From the pod sets that each pod set never overlaps. It is enough that one of a pair says so."""
    phases = {frozenset(range(len(apart)))}
    for index, others in enumerate(apart):
        split = {part for phase in phases for part in (phase - {index}, phase - (others - {index}))}
        largest = {phase for phase in split if not any(phase < other for other in split)}
        if len(largest) > MOST_PHASES:
            break
        phases = largest
    return Stages(sorted(phases, key=sorted))


def misfits(trial: Trial, staged: Stages, doubted: Sequence[Seat], seats: Sequence[Seat]) -> list[Seat]:
    """Those of a gang's `seats` that are `doubted` and must go for the others to fit, the last ones first."""
    found: list[Seat] = []
    for index in dict.fromkeys(seat.pod_set for seat in reversed(doubted)):
        start, gone = trial.mark(), set(found)
        for seat in found:
            trial.lift(seat)
        stand_ins = staged.during(trial, index, [seat for seat in seats if seat not in gone])
        sound = set()  # where one fits, so do its twins
        for seat in (seat for seat in reversed(doubted) if seat.pod_set == index):
            if (twins := (id(seat.full), seat.node)) in sound:
                continue
            mark = trial.mark()
            trial.lift(stand_ins.get(seat, seat))
            if trial.room.fits(seat.full, seat.node):
                trial.rollback(mark)
                if trial.room.plain(seat.full):
                    sound.add(twins)
            else:
                found.append(seat)
        trial.rollback(start)
    return found
