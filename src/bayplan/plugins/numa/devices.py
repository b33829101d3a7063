"""The Device Manager: devices that plugins advertise, each near some zones or none."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence

from bayplan.model.numa import DevicePool, Machine, ZoneSet
from bayplan.model.pod import Role
from bayplan.plugins.numa.errors import Need, UnexpectedAdmissionError
from bayplan.plugins.numa.topology import Affinity, Hints, offer


def pools_of(devices: Iterable[tuple[str, ZoneSet]]) -> tuple[DevicePool, ...]:
    """Count devices, given as their resource and zones."""
    return tuple(sorted(DevicePool(*device, count) for device, count in Counter(devices).items()))


class DeviceProvider:
    """All counts are lists with an entry for each of the machine's pools."""

    def __init__(self, machine: Machine, used: Sequence[int]) -> None:
        self._pools = machine.devices
        self._zone_count = len(machine.zones)
        self._free = [max(pool.count - taken, 0) for pool, taken in zip(self._pools, used, strict=True)]
        self._reusable = [0] * len(used)
        self.held = [0] * len(used)
        self.granted: list[tuple[int, ...]] = []  # to each container
        self.guessed = False  # the kubelet, or the plugin, could as well have taken them from other zones

    def hints(self, needs: Mapping[str, int]) -> list[Hints]:
        offers = []
        for resource, count in needs.items():
            if near := [(i, self._pools[i].zones) for i in self._indexes(resource) if self._pools[i].zones]:
                possible, width = [], self._zone_count
                for zones in range(1, 1 << self._zone_count):
                    present = usable = 0
                    stranded = False
                    for index, home in near:
                        if home & zones:
                            present += self._pools[index].count
                            usable += self._free[index] + self._reusable[index]
                        elif self._reusable[index]:
                            stranded = True
                    if present >= count:
                        width = min(width, zones.bit_count())
                    if usable >= count and not stranded:
                        possible.append(zones)
                offers.append(offer(self._need(resource, count), possible, width))
        return offers

    def allocate(self, needs: Mapping[str, int], role: Role, affinity: Affinity) -> None:
        reused, fresh = [0] * len(self._pools), [0] * len(self._pools)
        for resource, count in needs.items():
            if indexes := self._indexes(resource):
                missing = self._draw(count, indexes, self._reusable, reused)
                for tier in self._tiers(indexes, affinity.zones):
                    missing = self._draw(missing, tier, self._free, fresh)
                if missing:
                    raise UnexpectedAdmissionError((self._need(resource, count),))
        for index, (again, new) in enumerate(zip(reused, fresh, strict=True)):
            self._free[index] -= new
            self.held[index] += new
            self._reusable[index] += new if role is Role.INIT else -again
        self.granted.append(tuple(map(sum, zip(reused, fresh, strict=True))))

    def _tiers(self, indexes: list[int], zones: ZoneSet) -> list[list[int]]:
        """Aligned devices, then those elsewhere, then those with no affinity."""
        if not zones:
            return [indexes]
        homes = [(index, self._pools[index].zones) for index in indexes]
        return [
            [index for index, home in homes if home & zones],
            [index for index, home in homes if home and not home & zones],
            [index for index, home in homes if not home],
        ]

    def _draw(self, count: int, indexes: list[int], free: list[int], drawn: list[int]) -> int:
        """Returns how many are still missing."""
        nonempty = [index for index in indexes if free[index]]
        self.guessed |= len(nonempty) > 1 and 0 < count < sum(free[index] for index in nonempty)
        for index in nonempty:
            drawn[index] = min(count, free[index])
            count -= drawn[index]
        return count

    def _indexes(self, resource: str) -> list[int]:
        return [index for index, pool in enumerate(self._pools) if pool.resource == resource]

    def _need(self, resource: str, count: int) -> Need:
        usable = [(self._pools[i].zones, self._free[i] + self._reusable[i]) for i in self._indexes(resource)]
        free = (sum(n for home, n in usable if home >> zone & 1 or not home) for zone in range(self._zone_count))
        return Need(resource, count, tuple(free))
