"""Which CPUs the static policy takes from a free set, exact to the id."""

import math
from collections.abc import Iterable, Iterator, Sequence
from itertools import combinations

from bayplan.model.numa import CpuOption, CpuSet, Machine
from bayplan.plugins.numa.bitsets import members


def _fullest_first(groups: Iterable[CpuSet], free: CpuSet) -> list[CpuSet]:
    """The groups that have a free CPU, those with the fewest first. Ties stay in order of id."""
    return sorted((group for group in groups if group & free), key=lambda group: (group & free).bit_count())


def _whole(groups: Iterable[CpuSet], free: CpuSet, count: int) -> CpuSet:
    """As many entirely free groups as fit in `count`."""
    taken = 0
    for group in groups:
        if group & free & ~taken == group and (taken | group).bit_count() <= count:
            taken |= group
    return taken


class Picker:
    def __init__(self, machine: Machine, options: frozenset[CpuOption]) -> None:
        self._options = options
        self._zones = tuple(zone.cpus for zone in machine.zones if zone.cpus)
        self._sockets = machine.sockets
        self._zones_hold_sockets = len(self._sockets) >= len(self._zones)
        self._outer = self._zones if self._zones_hold_sockets else self._sockets
        self._inner = self._sockets if self._zones_hold_sockets else self._zones
        # A cache the size of a zone is not one to the kubelet, which then takes the socket for it.
        split = any(cache not in self._zones for cache in machine.caches)
        self._caches = machine.caches if split else machine.sockets
        self._cores = {
            group: [core for core in machine.cores if core & group] for group in (*self._inner, *self._caches)
        }
        self._size = machine.cpus.bit_count()
        self.threads_per_core = self._size // len(machine.cores)

    def pick(self, free: CpuSet, count: int) -> CpuSet:
        """`count` of the free CPUs. Fewer means that the kubelet fails."""
        if not 0 < count <= free.bit_count():
            return 0
        if CpuOption.ACROSS_NUMA in self._options:
            return self._distributed(free, count)
        return self._packed(free, count)

    def _packed(self, free: CpuSet, count: int) -> CpuSet:
        """The largest whole units first, each from the fullest part of the machine."""
        if count > free.bit_count():
            return 0
        taken = _whole(self._outer_order(free), free, count)
        steps = [self._whole_inner]
        if CpuOption.BY_CACHE in self._options:
            steps.append(self._within_caches)
        steps += [self._by_id] if CpuOption.ACROSS_CORES in self._options else [self._whole_cores, self._by_core]
        for step in steps:
            if missing := count - taken.bit_count():
                taken |= step(free & ~taken, missing)
        return taken

    def _outer_order(self, free: CpuSet) -> list[CpuSet]:
        return _fullest_first(self._outer, free)

    def _inner_order(self, free: CpuSet) -> list[CpuSet]:
        return self._nested(self._outer_order(free), self._inner, free)

    @staticmethod
    def _nested(parents: list[CpuSet], groups: Sequence[CpuSet], free: CpuSet) -> list[CpuSet]:
        return [g for parent in parents for g in _fullest_first((g for g in groups if g & parent & free), free)]

    def _zone_order(self, free: CpuSet) -> list[CpuSet]:
        return self._outer_order(free) if self._zones_hold_sockets else self._inner_order(free)

    def _core_order(self, free: CpuSet) -> Iterator[CpuSet]:
        return (core for group in self._inner_order(free) for core in _fullest_first(self._cores[group], free))

    def _whole_inner(self, free: CpuSet, count: int) -> CpuSet:
        return _whole(self._inner_order(free), free, count)

    def _whole_cores(self, free: CpuSet, count: int) -> CpuSet:
        return _whole(self._core_order(free), free, count)

    def _by_core(self, free: CpuSet, count: int) -> CpuSet:
        return _first(self._core_order(free), free, count)

    def _by_id(self, free: CpuSet, count: int) -> CpuSet:
        return _first(self._inner_order(free) if self._zones_hold_sockets else self._outer_order(free), free, count)

    def _within_caches(self, free: CpuSet, count: int) -> CpuSet:
        """Whole caches, and then the rest only if one cache's lowest cores give exactly that."""

        def order(free: CpuSet) -> list[CpuSet]:
            return self._nested(self._zone_order(free), self._caches, free)

        taken = 0
        for cache in order(free):
            if count - taken.bit_count() >= self._size // len(self._caches):
                taken |= _whole(order(free & ~taken), free & ~taken, count - taken.bit_count())
            missing, left = count - taken.bit_count(), free & ~taken
            cores = [core & left for core in self._cores[cache] if core & left]
            rest = sum(cores[: -(-missing // self.threads_per_core)])
            if missing % 2 and self.threads_per_core > 1 and rest.bit_count() > missing:
                rest ^= 1 << rest.bit_length() - 1
            if rest.bit_count() == missing:
                return taken | rest
        return taken

    def _distributed(self, free: CpuSet, count: int) -> CpuSet:
        """Equal shares from as few zones as can give them, leaving the zones as level as possible."""
        unit = self.threads_per_core if CpuOption.FULL_CORES in self._options else 1
        if count % unit:
            return self._packed(free, count)
        zones = self._zone_order(free)
        room = [(zone & free).bit_count() for zone in zones]
        units_per_zone = math.ceil(math.ceil(self._size / unit) / len(self._zones))
        for width in range(math.ceil(count // unit / units_per_zone), min(count // unit, len(zones)) + 1):
            share = count // width // unit * unit
            if plan := _most_level(room, width, share, count - share * width, unit):
                chosen, extras = plan
                taken = 0
                for index in chosen:
                    taken |= self._packed(zones[index] & free & ~taken, share)
                left = [(zone & free & ~taken).bit_count() for zone in zones]
                for index in _deal(left, extras, count - share * width, unit) or ():
                    taken |= self._packed(zones[index] & free & ~taken, unit)
                return taken
        return self._packed(free, count)


def _first(groups: Iterable[CpuSet], free: CpuSet, count: int) -> CpuSet:
    taken = 0
    for group in groups:
        for cpu in members(group & free):
            taken |= 1 << cpu
            if taken.bit_count() == count:
                return taken
    return taken


def _most_level(
    room: list[int], width: int, share: int, remainder: int, unit: int
) -> tuple[Sequence[int], Sequence[int]] | None:
    """The zones that give a share each, and those of them that give the remainder. The first of equals wins."""
    best, plan = math.inf, None
    everyone = range(len(room))
    for chosen in combinations([index for index in everyone if room[index] >= share], width):
        left = [amount - share * (index in chosen) for index, amount in enumerate(room)]
        able = [index for index in chosen if left[index] >= unit]
        if (remainder and not able) or _deviation(_levelled(left, able, remainder, unit)) >= best:
            continue
        sizes = range(len(able), 0, -1) if remainder else [0]
        for extras in (extras for size in sizes for extras in combinations(able, size)):
            if (turns := _deal(left, extras, remainder, unit)) is None:
                continue
            unevenness = _deviation([amount - unit * turns.count(index) for index, amount in enumerate(left)])
            if unevenness < best:
                best = unevenness
                plan = _as_kept(chosen, everyone, stopped=best == 0), _as_kept(extras, able, stopped=False)
    return plan


def _levelled(room: list[int], zones: Sequence[int], count: int, unit: int) -> list[int]:
    """Each zone's free CPUs after the most even way of taking `count` from these zones."""
    left = room.copy()
    for _ in range(count // unit):
        left[max(zones, key=left.__getitem__)] -= unit
    return left


def _as_kept(choice: tuple[int, ...], among: Sequence[int], *, stopped: bool) -> Sequence[int]:
    """What the kubelet ends up with, having chosen this combination.

    It keeps its best combination in a Go slice whose tail the search goes on writing to. Slices double as they grow,
    so all after the 3rd, 5th or 9th member is overwritten: by the last candidates, or by the next if the search stops.
    """
    safe = (1 << (len(choice) - 1).bit_length() - 1) + 1 if len(choice) > 2 else len(choice)
    if safe == len(choice):
        return choice
    tails = list(combinations([index for index in among if index > choice[safe - 1]], len(choice) - safe))
    following = min(tails.index(choice[safe:]) + 1, len(tails) - 1)
    return choice[:safe] + tails[following if stopped else -1]


def _deal(room: list[int], zones: Sequence[int], count: int, unit: int) -> list[int] | None:
    """Whose turn it is for each unit of `count`, going round the zones. None if they have too little."""
    turns = [index for lap in range(1, count // unit + 1) for index in zones if room[index] >= lap * unit]
    return turns[: count // unit] if len(turns) >= count // unit else None


def _deviation(values: list[int]) -> float:
    """The standard deviation, with the kubelet's rounding, which decides what counts as a tie."""
    mean = math.floor(sum(values) / len(values) * 1000 + 0.5) / 1000
    return math.floor(math.sqrt(sum((value - mean) ** 2 for value in values) / len(values)) * 1000 + 0.5) / 1000
