"""NodeResourceTopology objects, to and from a Report."""

import re

from msgspec import Struct
from msgspec.structs import asdict

from bayplan.model.numa import (
    MAX_CPUS,
    MAX_ZONES,
    DevicePool,
    Machine,
    Policies,
    Report,
    Scope,
    TopologyPolicy,
    Usage,
    Zone,
)
from bayplan.model.quantity import CPU, Quantity, amounts, spell
from bayplan.objects.bodies import manifest
from bayplan.objects.errors import FieldError
from bayplan.objects.fields import inside
from bayplan.objects.kinds import NODE_TOPOLOGY
from bayplan.objects.meta import Encoded, Json, Object, Wire, decode
from bayplan.objects.resources import amounts_of
from bayplan.plugins.numa.attribution import ungrouped
from bayplan.plugins.numa.bitsets import members
from bayplan.plugins.numa.memory import free_memory, is_memory
from bayplan.plugins.numa.objects.config import check_policies, choice
from bayplan.plugins.numa.objects.exact import ATTRIBUTE, decode_state, encode_state

_POLICY, _SCOPE = "topologyManagerPolicy", "topologyManagerScope"
_ZONE_NAME = re.compile(r"node-(\d{1,4})", re.ASCII)
_OLD_SPELLINGS = {
    f"{name}{level}": (policy, scope)
    for name, policy in (
        ("None", TopologyPolicy.NONE),
        ("BestEffort", TopologyPolicy.BEST_EFFORT),
        ("Restricted", TopologyPolicy.RESTRICTED),
        ("SingleNUMANode", TopologyPolicy.SINGLE_NUMA_NODE),
    )
    for level, scope in (("", Scope.CONTAINER), ("ContainerLevel", Scope.CONTAINER), ("PodLevel", Scope.POD))
}


class _Attribute(Wire, frozen=True):
    name: str
    value: str


class _Cost(Wire, frozen=True):
    name: str
    value: int


class _Resource(Wire, frozen=True):
    name: str
    capacity: Quantity
    allocatable: Quantity
    available: Quantity


class _Zone(Wire, frozen=True):
    name: str
    type: str
    costs: tuple[_Cost, ...] = ()
    resources: tuple[_Resource, ...] = ()


class _Topology(Object, frozen=True):
    zones: tuple[_Zone, ...] = ()
    attributes: tuple[_Attribute, ...] = ()
    topology_policies: tuple[str, ...] = ()


class ZoneResource(Struct, frozen=True):
    """One resource in one zone."""

    capacity: int
    allocatable: int
    available: int


def read_report(data: Encoded) -> Report:
    """Raises FieldError."""
    given = decode(data, _Topology)
    if not given.metadata.name:
        raise FieldError("metadata.name", "is required")
    attributes = {attribute.name: attribute.value for attribute in given.attributes}
    topology, scope = TopologyPolicy.NONE, Scope.CONTAINER
    if _POLICY not in attributes and given.topology_policies:
        if given.topology_policies[0] not in _OLD_SPELLINGS:
            raise FieldError("topologyPolicies[0]", f"{given.topology_policies[0]!r} is not a known policy")
        topology, scope = _OLD_SPELLINGS[given.topology_policies[0]]
    topology = choice(f"attributes[{_POLICY}]", attributes.get(_POLICY) or topology, TopologyPolicy)
    scope = choice(f"attributes[{_SCOPE}]", attributes.get(_SCOPE) or scope, Scope)
    if ATTRIBUTE not in attributes:
        return _from_amounts(given, topology, scope)
    with inside(f"attributes[{ATTRIBUTE}]"):
        return decode_state(attributes[ATTRIBUTE], given.metadata.name, topology, scope)


def write_report(report: Report) -> Json:
    """A NodeResourceTopology that any reader can use, and that `read_report` turns into an equal report."""
    names = [f"node-{zone.id}" for zone in report.machine.zones]
    policies = report.policies
    attributes = {_POLICY: policies.topology.value, _SCOPE: policies.scope.value, ATTRIBUTE: encode_state(report)}
    zones = []
    for index, zone in enumerate(report.machine.zones):
        costs = [{"name": name, "value": cost} for name, cost in zip(names, zone.distances, strict=False)]
        resources = [
            {"name": name} | {part: spell(name, size) for part, size in asdict(sizes).items()}
            for name, sizes in zone_resources(report, index).items()
        ]
        zones.append({"name": names[index], "type": "Node", "costs": costs, "resources": resources})
    listed = [{"name": name, "value": value} for name, value in attributes.items()]
    return manifest(NODE_TOPOLOGY, report.node, attributes=listed, zones=zones)


def is_own(body: Json) -> bool:
    """Whether bayplan's agent wrote this report, and not another exporter."""
    return any(attribute["name"] == ATTRIBUTE for attribute in body.get("attributes") or ())


def zone_resources(report: Report, index: int) -> dict[str, ZoneResource]:
    """What a zone has of each resource that the kubelet aligns."""
    zone, policies, usage = report.machine.zones[index], report.policies, report.usage
    found = {}
    if policies.static_cpus and zone.cpus:
        usable = zone.cpus & ~policies.reserved_cpus
        found[CPU] = ZoneResource(*(cpus.bit_count() * 1000 for cpus in (zone.cpus, usable, usable & ~usage.cpus)))
    for resource, size in policies.pinnable_memory[index] if policies.pinnable_memory else ():
        free = free_memory(policies.pinnable_memory, usage.memory, resource)[index]
        found[resource] = ZoneResource(dict(zone.memory).get(resource, size), size, free)
    for pool, used in zip(report.machine.devices, usage.devices, strict=True):
        # A device near several zones is listed in the first, so that the zones add up.
        if members(pool.zones)[:1] == [index]:
            was = found.get(pool.resource, ZoneResource(0, 0, 0))
            count = was.capacity + pool.count
            found[pool.resource] = ZoneResource(count, count, was.available + max(pool.count - used, 0))
    return found


def _from_amounts(given: _Topology, topology: TopologyPolicy, scope: Scope) -> Report:
    """Another exporter's report. Its CPUs get made-up ids, one to a core, and each zone is taken for a socket."""
    listed = _numa_zones(given)
    zones: list[Zone] = []
    devices: list[tuple[DevicePool, int]] = []
    pinnable, pinned = [], []
    first = reserved = used = 0
    for index, (number, (zone, sizes)) in enumerate(listed.items()):
        cpu = sizes.get(CPU, ZoneResource(1000, 0, 0))  # a machine has CPUs, even if they are not told
        size, usable, free = cpu.capacity // 1000, cpu.allocatable // 1000, cpu.available // 1000
        if first + size > MAX_CPUS:
            raise FieldError("zones", f"has more than the limit of {MAX_CPUS} CPUs")
        reserved |= _run(first, size - usable)
        used |= _run(first + size - usable, usable - free)
        memory = {name: one for name, one in sizes.items() if is_memory(name) and one.capacity}
        costs = {cost.name: max(cost.value, 0) for cost in zone.costs}
        distances = tuple(costs[other.name] for other, _ in listed.values() if other.name in costs)
        capacity = amounts({name: one.capacity for name, one in memory.items()})
        zones.append(Zone(number, _run(first, size), capacity, distances if len(distances) == len(listed) else ()))
        pinnable.append(amounts({name: one.allocatable for name, one in memory.items() if one.allocatable}))
        pinned.append({name: one.allocatable - one.available for name, one in memory.items()})
        devices += [
            (DevicePool(name, 1 << index, one.allocatable), one.allocatable - one.available)
            for name, one in sizes.items()
            if "/" in name
        ]
        first += size
    if not first:
        raise FieldError("zones", "none has a CPU")
    devices.sort()
    sockets = tuple(zone.cpus for zone in zones if zone.cpus)
    cores = tuple(1 << cpu for cpu in range(first))
    machine = Machine(tuple(zones), sockets, cores, (), tuple(pool for pool, _ in devices))
    # Exporters learn of CPUs and memory from the managers, which tell of none unless their policy is static.
    static_cpus, static_memory = reserved != machine.cpus, any(pinnable)
    policies = Policies(
        topology,
        scope,
        static_cpus=static_cpus,
        reserved_cpus=reserved if static_cpus else 0,
        pinnable_memory=tuple(pinnable) if static_memory else (),
    )
    check_policies(machine, policies)
    usage = Usage(used, tuple(count for _, count in devices), ungrouped(pinned) if static_memory else ())
    return Report(given.metadata.name, machine, policies, usage, holders=None)


def _numa_zones(given: _Topology) -> dict[int, tuple[_Zone, dict[str, ZoneResource]]]:
    found = {}
    for index, zone in enumerate(given.zones):
        if zone.type == "Node":
            name = _ZONE_NAME.fullmatch(zone.name)
            if not name or int(name[1]) in found:
                raise FieldError(f"zones[{index}].name", f"must be unique and like node-0, but is {zone.name!r}")
            found[int(name[1])] = zone, {r.name: _zone_resource(r, f"zones[{index}].resources") for r in zone.resources}
    if not 0 < len(found) <= MAX_ZONES:
        raise FieldError("zones", f"must have 1 to {MAX_ZONES} of type Node, but has {len(found)}")
    return dict(sorted(found.items()))


def _zone_resource(resource: _Resource, where: str) -> ZoneResource:
    capacity, allocatable, available = (
        amounts_of({resource.name: quantity}, where)[resource.name]
        for quantity in (resource.capacity, resource.allocatable, resource.available)
    )
    return ZoneResource(max(capacity, allocatable), allocatable, min(available, allocatable))


def _run(first: int, count: int) -> int:
    return (1 << count) - 1 << first
