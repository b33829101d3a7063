"""A kubelet's checkpoints and devices, put together as a Report."""

from collections import Counter
from collections.abc import Mapping

from msgspec import Struct
from msgspec.structs import replace

from bayplan.model.numa import Block, DevicePool, Holder, Holding, Machine, Policies, Report, Usage, ZoneMemory, ZoneSet
from bayplan.model.quantity import amounts
from bayplan.objects.errors import FieldError
from bayplan.plugins.numa.bitsets import bitset, union
from bayplan.plugins.numa.cpu_manager import CpuState
from bayplan.plugins.numa.devices import pools_of
from bayplan.plugins.numa.memory import unpin
from bayplan.plugins.numa.objects.checkpoints import CPU_FILE, MEMORY_FILE, DeviceCheckpoint, MemoryCheckpoint


class KubeletState(Struct, frozen=True):
    """The kubelet's checkpoints. They list pods that have ended or were rejected, until it next admits one."""

    cpus: CpuState
    memory: MemoryCheckpoint
    devices: DeviceCheckpoint

    @property
    def pods(self) -> set[str]:
        return {*self.cpus.assigned, *self.memory.entries, *(e.pod for e in self.devices.pod_device_entries or ())}


class Allocatable(Struct, frozen=True):
    """What the running kubelet says that it can give."""

    cpus: int
    devices: dict[str, dict[str, frozenset[int]]]  # the NUMA nodes of each healthy one, by resource and id


def report_of(
    node: str,
    machine: Machine,
    policies: Policies,
    state: KubeletState,
    allocatable: Allocatable,
    live: Mapping[str, str],
) -> Report:
    """`live` has the name of each pod that counts, by uid. Raises FieldError, whose field is a checkpoint's name."""
    _check(machine, policies, state)
    places = {zone.id: index for index, zone in enumerate(machine.zones)}

    def zones(ids: frozenset[int] | tuple[int, ...]) -> ZoneSet:
        return bitset(places[number] for number in ids if number in places)

    homes = {
        (resource, device): (resource, zones(ids))
        for resource, devices in allocatable.devices.items()
        for device, ids in devices.items()
    }
    pools = pools_of(homes.values())
    # A resource with no healthy device is still the Device Manager's to refuse.
    absent = state.devices.registered_devices.keys() - {pool.resource for pool in pools}
    pools = tuple(sorted([*pools, *(DevicePool(resource, 0, 0) for resource in absent)]))
    taken: dict[str, set[tuple[str, str]]] = {}
    for entry in state.devices.pod_device_entries or ():
        taken.setdefault(entry.pod, set()).update((entry.resource_name, i) for ids in entry.ids.values() for i in ids)

    def holding(uid: str) -> Holding:
        counts = Counter(homes[device] for device in taken.get(uid, ()) if device in homes)
        containers = state.memory.entries.get(uid, {})
        return Holding(
            state.cpus.held_by(uid),
            tuple(counts[pool.resource, pool.zones] for pool in pools) if counts else (),
            tuple(Block(b.type, b.size, zones(b.numa_affinity)) for blocks in containers.values() for b in blocks),
        )

    stored = [state.memory.machine_state[zone.id] for zone in machine.zones] if policies.pinnable_memory else []
    memory = tuple(
        ZoneMemory(
            amounts({name: table.reserved for name, table in zone.memory_map.items() if table.reserved}),
            zone.number_of_assignments,
            zones(zone.cells) if zone.number_of_assignments else 0,
        )
        for zone in stored
    )
    holders = tuple(Holder(uid, holding(uid), live[uid]) for uid in sorted(state.pods & live.keys()))
    usage = Usage(
        union(holder.holding.cpus for holder in holders),
        tuple(sum(h.holding.devices[i] for h in holders if h.holding.devices) for i in range(len(pools))),
        unpin(memory, (block for uid in sorted(state.pods - live.keys()) for block in holding(uid).memory)),
    )
    # What the kubelet says outranks what was worked out from its configuration.
    policies = replace(
        policies,
        reserved_cpus=machine.cpus & ~allocatable.cpus if policies.static_cpus else 0,
        pinnable_memory=tuple(
            amounts({name: table.allocatable for name, table in zone.memory_map.items() if table.allocatable})
            for zone in stored
        ),
    )
    return Report(node, replace(machine, devices=pools), policies, usage, holders)


def _check(machine: Machine, policies: Policies, state: KubeletState) -> None:
    for file, stored, configured in (
        (CPU_FILE, state.cpus.policy, "static" if policies.static_cpus else "none"),
        (MEMORY_FILE, state.memory.policy_name, "Static" if policies.pinnable_memory else "None"),
    ):
        if stored != configured:
            raise FieldError(file, f"is of the policy {stored}, but the kubelet's configuration has {configured}")
    if (state.cpus.shared | union(map(state.cpus.held_by, state.cpus.assigned))) & ~machine.cpus:
        raise FieldError(CPU_FILE, "has CPUs that the machine does not")
    if policies.pinnable_memory and state.memory.machine_state.keys() != {zone.id for zone in machine.zones}:
        raise FieldError(MEMORY_FILE, "has other NUMA nodes than the machine")
