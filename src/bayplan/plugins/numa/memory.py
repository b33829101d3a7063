"""The Memory Manager's Static policy. Zones that have served one block together form a group until all of it ends."""

from collections.abc import Iterable, Mapping, Sequence

from bayplan.model.numa import Block, ZoneMemory, ZoneSet
from bayplan.model.pod import Role
from bayplan.model.quantity import MEMORY, Amounts, amounts
from bayplan.plugins.numa.bitsets import members, subset_sums
from bayplan.plugins.numa.errors import Need, UnexpectedAdmissionError
from bayplan.plugins.numa.topology import Affinity, Hints, offer

_GROUPED = "memory cannot span a NUMA node that is in use alone or in another group"


def is_memory(resource: str) -> bool:
    return resource == MEMORY or resource.startswith("hugepages-")


def free_memory(pinnable: Sequence[Amounts], state: Sequence[ZoneMemory], resource: str) -> list[int]:
    return [
        max(dict(limits).get(resource, 0) - dict(zone.used).get(resource, 0), 0)
        for limits, zone in zip(pinnable, state, strict=True)
    ]


def pin(pinnable: Sequence[Amounts], state: Sequence[ZoneMemory], blocks: Iterable[Block]) -> tuple[ZoneMemory, ...]:
    """A block fills its zones from the lowest up."""
    after = list(state)
    for block in blocks:
        free, left = free_memory(pinnable, after, block.resource), block.size
        for index in members(block.zones):
            size, zone = min(left, free[index]), after[index]
            after[index] = ZoneMemory(_changed(zone.used, block.resource, size), zone.blocks + 1, block.zones)
            left -= size
    return tuple(after)


def unpin(state: Sequence[ZoneMemory], blocks: Iterable[Block]) -> tuple[ZoneMemory, ...]:
    """A block is given back from the lowest zone up too, wherever it was taken."""
    after = list(state)
    for block in blocks:
        left = block.size
        for index in members(block.zones):
            zone = after[index]
            size, count = min(left, dict(zone.used).get(block.resource, 0)), max(zone.blocks - 1, 0)
            after[index] = ZoneMemory(_changed(zone.used, block.resource, -size), count, zone.group if count else 0)
            left -= size
    return tuple(after)


def _changed(used: Amounts, resource: str, by: int) -> Amounts:
    sizes = dict(used)
    sizes[resource] = sizes.get(resource, 0) + by
    return amounts({name: size for name, size in sizes.items() if size})


class MemoryProvider:
    def __init__(self, pinnable: Sequence[Amounts], state: tuple[ZoneMemory, ...]) -> None:
        self._pinnable = pinnable
        self.state = state
        self.held: list[Block] = []
        self.passing: list[Block] = []  # of init containers, less what later ones reuse; freed once they have run
        self.granted: list[ZoneSet] = []  # to each container

    def hints(self, needs: Mapping[str, int]) -> list[Hints]:
        wanted = self._wanted(needs)
        possible, width = self._possible(wanted) if wanted else ([], 0)
        # With nothing to offer the kubelet's manager stays silent, so the pod fails later and for another reason.
        return [offer(need, possible, width) for need in wanted] if possible else []

    def allocate(self, needs: Mapping[str, int], role: Role, affinity: Affinity) -> None:
        wanted = self._wanted(needs)
        zones = self._settle(wanted, affinity) if wanted else 0
        for need in wanted:
            reused = self._reuse(need, zones)
            self.state = pin(self._pinnable, self.state, [Block(need.resource, need.amount - reused, zones)])
            (self.passing if role is Role.INIT else self.held).append(Block(need.resource, need.amount, zones))
        self.granted.append(zones)

    def _wanted(self, needs: Mapping[str, int]) -> tuple[Need, ...]:
        return tuple(
            Need(resource, size, tuple(free_memory(self._pinnable, self.state, resource)))
            for resource, size in needs.items()
            if is_memory(resource)
        )

    def _possible(self, wanted: Sequence[Need]) -> tuple[list[ZoneSet], int]:
        """The sets of zones that can serve all kinds of memory at once, and the narrowest on an empty machine."""
        roomy: Sequence[ZoneSet] = range(1, 1 << len(self.state))
        for need in wanted:
            sizes = subset_sums([dict(limits).get(need.resource, 0) for limits in self._pinnable])
            roomy = [zones for zones in roomy if sizes[zones] >= need.amount]
        possible = [zones for zones in roomy if self._respects_groups(zones)]
        for need in wanted:
            free = subset_sums(need.free)
            for block in self.passing:
                free[block.zones] += block.size if block.resource == need.resource else 0
            possible = [zones for zones in possible if free[zones] >= need.amount]
        return possible, min((zones.bit_count() for zones in roomy), default=len(self.state))

    def _respects_groups(self, zones: ZoneSet) -> bool:
        return all(self.state[index].group in (0, zones) for index in members(zones))

    def _settle(self, wanted: tuple[Need, ...], affinity: Affinity) -> ZoneSet:
        """The affinity if it has the room, else the narrowest set around it that has."""
        zones = affinity.zones
        if not zones or any(sum(need.free[index] for index in members(zones)) < need.amount for need in wanted):
            possible, width = self._possible(wanted)
            around = [wider for wider in possible if wider & zones == zones]
            if not around:
                enough = all(sum(need.free) >= need.amount for need in wanted)
                raise UnexpectedAdmissionError(wanted, _GROUPED if enough else "")
            zones = min(around, key=lambda wider: (wider.bit_count(), wider))
            if affinity.preferred and zones.bit_count() != width:
                raise UnexpectedAdmissionError(wanted, "that would take more NUMA nodes than the policy allows")
        # One zone that the Topology Manager chose passes even if it is in a group.
        if zones.bit_count() > 1 and not self._respects_groups(zones):
            raise UnexpectedAdmissionError(wanted, _GROUPED)
        return zones

    def _reuse(self, need: Need, zones: ZoneSet) -> int:
        reused = 0
        for index, block in enumerate(self.passing):
            if (block.resource, block.zones) == (need.resource, zones):
                size = min(block.size, need.amount - reused)
                self.passing[index] = Block(block.resource, block.size - size, zones)
                reused += size
        return reused
