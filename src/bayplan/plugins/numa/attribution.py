"""Which pods are behind the amounts in a report that does not name them."""

from collections import Counter

from bayplan.model.numa import Holding, Usage, ZoneMemory, ZoneSet
from bayplan.model.pod import Shape
from bayplan.model.quantity import CPU, amounts
from bayplan.plugins.numa.bitsets import members, union
from bayplan.plugins.numa.kubelet import Admitted, Kubelet, release


def totals(kubelet: Kubelet, usage: Usage) -> Counter[str]:
    found = Counter({CPU: usage.cpus.bit_count()})
    for pool, count in zip(kubelet.machine.devices, usage.devices, strict=True):
        found[pool.resource] += count
    for zone in usage.memory:
        found.update(dict(zone.used))
    return found


def ungrouped(used: list[dict[str, int]]) -> tuple[ZoneMemory, ...]:
    """Memory of which only the amounts are known: each zone in use is taken to be in use alone."""
    sizes = (amounts({resource: size for resource, size in zone.items() if size > 0}) for zone in used)
    return tuple(ZoneMemory(zone, 1, 1 << index) if zone else ZoneMemory() for index, zone in enumerate(sizes))


def attribute(kubelet: Kubelet, unnamed: Usage, shape: Shape, likely: ZoneSet) -> tuple[Holding, Usage] | None:
    """A part of the unnamed usage that this pod could be holding, from the likely zones if possible; and the rest."""
    for zones in (likely, (1 << len(kubelet.machine.zones)) - 1):
        outcome = kubelet.admit(_all_but(kubelet, unnamed, zones), shape.containers, shape.pinnable)
        if isinstance(outcome, Admitted):
            rest = release(unnamed, outcome.holding)
            return outcome.holding, Usage(rest.cpus, rest.devices, ungrouped([dict(z.used) for z in rest.memory]))
    return None


def _all_but(kubelet: Kubelet, usage: Usage, zones: ZoneSet) -> Usage:
    """The inverse of `usage` in these zones: what it has taken there is free, and all else is taken."""
    machine = kubelet.machine
    cpus = usage.cpus & union(machine.zones[index].cpus for index in members(zones))
    devices = (
        pool.count - count if pool.zones & zones or not pool.zones else pool.count
        for pool, count in zip(machine.devices, usage.devices, strict=True)
    )
    memory = []
    for index, (limits, zone) in enumerate(zip(kubelet.policies.pinnable_memory, usage.memory, strict=True)):
        used = dict(zone.used) if zones >> index & 1 else {}
        memory.append(ZoneMemory(tuple((resource, size - used.get(resource, 0)) for resource, size in limits)))
    return Usage(machine.cpus & ~cpus, tuple(devices), tuple(memory))
