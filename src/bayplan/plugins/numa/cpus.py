"""The CPU Manager's static policy."""

from collections.abc import Mapping

from bayplan.model.numa import CpuOption, CpuSet, Machine, Policies, ZoneSet
from bayplan.model.pod import Role
from bayplan.model.quantity import CPU
from bayplan.plugins.numa.bitsets import bitset, members, subset_sums, union
from bayplan.plugins.numa.errors import Need, SMTAlignmentError, UnexpectedAdmissionError
from bayplan.plugins.numa.picking import Picker
from bayplan.plugins.numa.topology import Affinity, Hints, offer


class CpuPolicy:
    """The static policy on one machine: the part that stays the same from one pod to the next."""

    def __init__(self, machine: Machine, policies: Policies) -> None:
        self.options = policies.cpu_options
        self.picker = Picker(machine, policies.cpu_options)
        self.zones = [zone.cpus for zone in machine.zones]
        self.sockets = machine.sockets
        self.allocatable = machine.cpus & ~policies.reserved_cpus
        self.unreserved_cores = union(core for core in machine.cores if not core & policies.reserved_cpus)
        self.populated = bitset(index for index, cpus in enumerate(self.zones) if cpus)

    def cpus_in(self, zones: ZoneSet) -> CpuSet:
        return union(self.zones[index] for index in members(zones))

    def sockets_of(self, zones: ZoneSet) -> list[CpuSet]:
        cpus = self.cpus_in(zones)
        return [socket for socket in self.sockets if socket & cpus]

    def width(self, count: int) -> int:
        """The fewest zones that have so many CPUs, reserved ones included."""
        sizes = sorted((cpus.bit_count() for cpus in self.zones if cpus), reverse=True)
        return next((width for width in range(1, len(sizes)) if sum(sizes[:width]) >= count), len(sizes))


class CpuProvider:
    def __init__(self, policy: CpuPolicy, used: CpuSet) -> None:
        self._policy = policy
        self._free = policy.allocatable & ~used
        self._reusable: CpuSet = 0  # given to init containers, and to nothing that outlives them
        self.held: CpuSet = 0
        self.granted: list[CpuSet] = []  # to each container

    def hints(self, needs: Mapping[str, int]) -> list[Hints]:
        if CPU not in needs:
            return []
        policy, need = self._policy, self._need(needs[CPU])
        tied = bitset(index for index, cpus in enumerate(policy.zones) if cpus & self._reusable)
        possible = [
            zones
            for zones, free in enumerate(subset_sums(need.free))
            if free >= need.amount and zones & tied == tied and not zones & ~policy.populated
        ]
        hints = offer(need, possible, policy.width(need.amount // 1000))
        if CpuOption.BY_SOCKET in policy.options:
            sockets = -(-hints.width // (policy.populated.bit_count() // len(policy.sockets)))
            also = {zones for zones in possible if len(policy.sockets_of(zones)) == sockets}
            return [Hints(need, possible, hints.preferred | also, hints.width)]
        return [hints]

    def allocate(self, needs: Mapping[str, int], role: Role, affinity: Affinity) -> None:
        cpus = self._take(needs[CPU] // 1000, affinity.zones) if CPU in needs else 0
        self._free &= ~cpus
        self._reusable = self._reusable | cpus if role is Role.INIT else self._reusable & ~cpus
        self.held |= cpus
        self.granted.append(cpus)

    def _take(self, count: int, zones: ZoneSet) -> CpuSet:
        policy, picker = self._policy, self._policy.picker
        if CpuOption.FULL_CORES in policy.options:
            # The kubelet forgets here that the init containers' CPUs can be used again.
            available = (self._free & policy.unreserved_cores).bit_count()
            if count % picker.threads_per_core or count > available:
                raise SMTAlignmentError(count, picker.threads_per_core, available)
        usable = self._free | self._reusable
        by_socket = CpuOption.BY_SOCKET in policy.options
        near = usable & (sum(policy.sockets_of(zones)) if by_socket else policy.cpus_in(zones))
        aligned = min(count, near.bit_count())
        cpus = picker.pick(near, aligned)
        cpus |= picker.pick(usable & ~cpus, count - aligned)
        if cpus.bit_count() != count:
            raise UnexpectedAdmissionError((self._need(count * 1000),))
        return cpus

    def _need(self, amount: int) -> Need:
        usable = self._free | self._reusable
        return Need(CPU, amount, tuple((cpus & usable).bit_count() * 1000 for cpus in self._policy.zones))
