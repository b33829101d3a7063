"""A kubelet's admission of one pod, as a pure function of what is in use."""

from collections.abc import Mapping, Sequence
from operator import add, sub

from msgspec import Struct

from bayplan.model.numa import CpuSet, Holding, Machine, Policies, Scope, TopologyPolicy, Usage, ZoneMemory, ZoneSet
from bayplan.model.pod import Container, Role, Shape
from bayplan.model.quantity import CPU
from bayplan.plugins.numa.bitsets import bitset, members, union
from bayplan.plugins.numa.cpus import CpuPolicy, CpuProvider
from bayplan.plugins.numa.devices import DeviceProvider
from bayplan.plugins.numa.errors import AdmissionError
from bayplan.plugins.numa.memory import MemoryProvider, free_memory, is_memory, pin, unpin
from bayplan.plugins.numa.topology import ANYWHERE, Affinity, HintProvider, decide


class Grant(Struct, frozen=True, gc=False):
    """What one container runs on. An init container's share is used again by those after it."""

    container: str
    cpus: CpuSet
    devices: tuple[int, ...]  # for each of the machine's pools
    memory: ZoneSet


class Admitted(Struct, frozen=True):
    usage: Usage  # once the init containers have run
    holding: Holding
    grants: tuple[Grant, ...]
    aligned: bool  # on as few NUMA nodes as it could be
    certain: bool  # False if devices could have come from other zones, or memory is held until an init container ends


class Rejected(Struct, frozen=True):
    usage: Usage  # what was taken before the failure is given back, but can leave memory grouped differently
    error: AdmissionError


def idle(machine: Machine, policies: Policies) -> Usage:
    return Usage(0, (0,) * len(machine.devices), (ZoneMemory(),) * len(policies.pinnable_memory))


def release(usage: Usage, holding: Holding) -> Usage:
    return Usage(
        usage.cpus & ~holding.cpus,
        tuple(map(sub, usage.devices, holding.devices)) if holding.devices else usage.devices,
        unpin(usage.memory, holding.memory),
    )


class Kubelet:
    def __init__(self, machine: Machine, policies: Policies) -> None:
        self.machine = machine
        self.policies = policies
        self.idle = idle(machine, policies)
        self._cpu_policy = CpuPolicy(machine, policies)
        self._device_resources = {pool.resource for pool in machine.devices}

    def needs(self, container: Container, pinnable: bool) -> dict[str, int]:
        """The requests that one of the managers serves."""
        return {
            resource: amount
            for resource, amount in container.requests
            if resource in self._device_resources
            or (pinnable and resource == CPU and self.policies.static_cpus and amount and amount % 1000 == 0)
            or (pinnable and self.policies.pinnable_memory and is_memory(resource))
        }

    def serves(self, shape: Shape) -> bool:
        return any(self.needs(container, shape.pinnable) for container in shape.containers)

    def admit(self, usage: Usage, containers: Sequence[Container], pinnable: bool) -> Admitted | Rejected:
        devices = DeviceProvider(self.machine, usage.devices)
        cpus = CpuProvider(self._cpu_policy, usage.cpus)
        memory = MemoryProvider(self.policies.pinnable_memory, usage.memory)
        steps = [(container.role, self.needs(container, pinnable)) for container in containers]
        try:
            preferred = self._allocate((devices, cpus, memory), steps)
        except AdmissionError as error:
            left = unpin(memory.state, [*memory.passing, *memory.held])
            return Rejected(Usage(usage.cpus, usage.devices, left), error.with_traceback(None))
        holding = Holding(cpus.held, tuple(devices.held) if any(devices.held) else (), tuple(memory.held))
        used = tuple(map(add, usage.devices, devices.held))
        lingers = any(b.size or all(b.zones != kept.zones for kept in memory.held) for b in memory.passing)
        return Admitted(
            Usage(usage.cpus | cpus.held, used, unpin(memory.state, memory.passing)),
            holding,
            tuple(map(Grant, (c.name for c in containers), cpus.granted, devices.granted, memory.granted)),
            aligned=preferred or self.zones_of(holding).bit_count() <= 1,
            certain=not (devices.guessed or lingers),
        )

    def hold(self, usage: Usage, holding: Holding) -> Usage:
        """Put back what `release` took away."""
        return Usage(
            usage.cpus | holding.cpus,
            tuple(map(add, usage.devices, holding.devices)) if holding.devices else usage.devices,
            pin(self.policies.pinnable_memory, usage.memory, holding.memory),
        )

    def has_room(self, usage: Usage, holding: Holding) -> bool:
        """Whether these very CPUs, devices and memory are free."""
        devices = zip(self.machine.devices, usage.devices, holding.devices, strict=False)
        if usage.cpus & holding.cpus or any(count and used + count > pool.count for pool, used, count in devices):
            return False
        memory = usage.memory
        for block in holding.memory:
            free, zones = free_memory(self.policies.pinnable_memory, memory, block.resource), members(block.zones)
            clashes = len(zones) > 1 and any(memory[index].group not in (0, block.zones) for index in zones)
            if clashes or sum(free[index] for index in zones) < block.size:
                return False
            memory = pin(self.policies.pinnable_memory, memory, [block])
        return True

    def zones_of(self, holding: Holding) -> ZoneSet:
        return (
            bitset(index for index, zone in enumerate(self.machine.zones) if zone.cpus & holding.cpus)
            | union(pool.zones for pool, count in zip(self.machine.devices, holding.devices, strict=False) if count)
            | union(block.zones for block in holding.memory)
        )

    def _allocate(self, providers: Sequence[HintProvider], steps: Sequence[tuple[Role, Mapping[str, int]]]) -> bool:
        """Returns whether every container got a preferred affinity."""

        def align(needs: Mapping[str, int]) -> Affinity:
            if self.policies.topology is TopologyPolicy.NONE:
                return Affinity(ANYWHERE, preferred=False)
            offers = [hints for provider in providers for hints in provider.hints(needs)]
            return decide(self.machine, self.policies, offers)

        shared = align(pod_needs(steps)) if self.policies.scope is Scope.POD else None
        preferred = True
        for role, needs in steps:
            affinity = shared or align(needs)
            preferred &= affinity.preferred
            for provider in providers:
                provider.allocate(needs, role, affinity)
        return preferred


def pod_needs(steps: Sequence[tuple[Role, Mapping[str, int]]]) -> dict[str, int]:
    """The most that is needed at one time. The kubelet overlooks hugepages that no main container asks for."""
    lasting: dict[str, int] = {}
    peak: dict[str, int] = {}
    for role, needs in steps:
        for resource, amount in needs.items():
            total = lasting.get(resource, 0) + amount
            peak[resource] = max(peak.get(resource, 0), total)
            if role is not Role.INIT:
                lasting[resource] = total
    main = {resource for role, needs in steps if role is Role.MAIN for resource in needs}
    return {resource: amount for resource, amount in peak.items() if resource in main or not is_memory(resource)}
