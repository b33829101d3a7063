"""What a NodeResourceTopology's standard fields cannot say, as the JSON value of one attribute.

This is a stored format. Fields may be added; any other change needs a new attribute name.
CPUs and zones are lists such as `0-3,8`, where a zone is its place in `zones`. Amounts are whole bytes or devices.
"""

from collections.abc import Sequence
from typing import Annotated

import msgspec
from msgspec import Meta, Struct

from bayplan.model.numa import (
    MAX_ZONES,
    Block,
    CpuOption,
    DevicePool,
    Holder,
    Holding,
    Machine,
    Policies,
    Report,
    Scope,
    TopologyPolicy,
    Usage,
    Zone,
    ZoneMemory,
)
from bayplan.model.quantity import amounts
from bayplan.objects.errors import FieldError
from bayplan.objects.meta import decode
from bayplan.plugins.numa.bitsets import parse_list, spell_list, union
from bayplan.plugins.numa.objects.config import check_policies

ATTRIBUTE = "bayplan.dev/state.v1"

_Count = Annotated[int, Meta(ge=0)]


class _Stored(Struct, frozen=True, rename="camel", omit_defaults=True):
    pass


class _Zone(_Stored, frozen=True):
    id: _Count
    cpus: str = ""
    memory: dict[str, _Count] = {}
    distances: tuple[_Count, ...] = ()


class _Pinned(_Stored, frozen=True):
    allocatable: dict[str, _Count] = {}
    used: dict[str, _Count] = {}
    blocks: _Count = 0
    group: str = ""


class _Pool(_Stored, frozen=True):
    resource: str
    zones: str
    count: _Count
    used: _Count = 0


class _Block(_Stored, frozen=True):
    resource: str
    size: _Count
    zones: str


class _Pod(_Stored, frozen=True):
    uid: str
    name: str = ""
    cpus: str = ""
    devices: tuple[_Count, ...] = ()
    memory: tuple[_Block, ...] = ()


class _State(_Stored, frozen=True):
    zones: Annotated[tuple[_Zone, ...], Meta(min_length=1, max_length=MAX_ZONES)]
    sockets: tuple[str, ...]
    cores: tuple[str, ...]
    caches: tuple[str, ...] = ()
    devices: tuple[_Pool, ...] = ()
    prefer_closest: bool = False
    static_cpus: bool = False
    cpu_options: tuple[CpuOption, ...] = ()
    reserved_cpus: str = ""
    used_cpus: str = ""
    memory: tuple[_Pinned, ...] = ()
    pods: tuple[_Pod, ...] | None = None


def encode_state(report: Report) -> str:
    machine, policies, usage = report.machine, report.policies, report.usage
    state = _State(
        tuple(_Zone(zone.id, spell_list(zone.cpus), dict(zone.memory), zone.distances) for zone in machine.zones),
        tuple(map(spell_list, machine.sockets)),
        tuple(map(spell_list, machine.cores)),
        tuple(map(spell_list, machine.caches)),
        tuple(
            _Pool(pool.resource, spell_list(pool.zones), pool.count, used)
            for pool, used in zip(machine.devices, usage.devices, strict=True)
        ),
        policies.prefer_closest,
        policies.static_cpus,
        tuple(sorted(policies.cpu_options)),
        spell_list(policies.reserved_cpus),
        spell_list(usage.cpus),
        tuple(
            _Pinned(dict(limits), dict(zone.used), zone.blocks, spell_list(zone.group))
            for limits, zone in zip(policies.pinnable_memory, usage.memory, strict=True)
        ),
        None if report.holders is None else tuple(map(_pod, report.holders)),
    )
    return msgspec.json.encode(state).decode()


def _pod(holder: Holder) -> _Pod:
    held = holder.holding
    blocks = tuple(_Block(block.resource, block.size, spell_list(block.zones)) for block in held.memory)
    return _Pod(holder.uid, holder.name, spell_list(held.cpus), held.devices, blocks)


def decode_state(text: str, node: str, topology: TopologyPolicy, scope: Scope) -> Report:
    """Raises FieldError."""
    try:
        report = _report(decode(text.encode(), _State), node, topology, scope)
    except (ValueError, RecursionError) as error:
        raise FieldError("", str(error)) from None
    _check(report)
    check_policies(report.machine, report.policies)
    return report


def _report(state: _State, node: str, topology: TopologyPolicy, scope: Scope) -> Report:
    machine = Machine(
        tuple(Zone(zone.id, parse_list(zone.cpus), amounts(zone.memory), zone.distances) for zone in state.zones),
        tuple(map(parse_list, state.sockets)),
        tuple(map(parse_list, state.cores)),
        tuple(map(parse_list, state.caches)),
        tuple(DevicePool(pool.resource, parse_list(pool.zones), pool.count) for pool in state.devices),
    )
    policies = Policies(
        topology,
        scope,
        state.prefer_closest,
        state.static_cpus,
        frozenset(state.cpu_options),
        parse_list(state.reserved_cpus),
        tuple(amounts(zone.allocatable) for zone in state.memory),
    )
    usage = Usage(
        parse_list(state.used_cpus),
        tuple(pool.used for pool in state.devices),
        tuple(ZoneMemory(amounts(zone.used), zone.blocks, parse_list(zone.group)) for zone in state.memory),
    )
    return Report(node, machine, policies, usage, None if state.pods is None else tuple(map(_holder, state.pods)))


def _holder(pod: _Pod) -> Holder:
    blocks = tuple(Block(block.resource, block.size, parse_list(block.zones)) for block in pod.memory)
    return Holder(pod.uid, Holding(parse_list(pod.cpus), pod.devices, blocks), pod.name)


def _check(report: Report) -> None:
    """Refuses a state on which the replay of the kubelet could fail."""
    machine, usage = report.machine, report.usage
    count, cpus = len(machine.zones), union(zone.cpus for zone in machine.zones)
    holdings = [holder.holding for holder in report.holders or ()]

    def divide(groups: Sequence[int]) -> bool:
        return all(groups) and union(groups) == cpus and sum(map(int.bit_count, groups)) == cpus.bit_count()

    rules = {
        "zones": cpus
        and divide([zone.cpus for zone in machine.zones if zone.cpus])
        and all(len(zone.distances) in (0, count) for zone in machine.zones),
        "sockets": divide(machine.sockets),
        "cores": divide(machine.cores),
        "caches": not machine.caches or divide(machine.caches),
        "devices": not any(pool.zones >> count for pool in machine.devices),
        "usedCpus": not usage.cpus & ~cpus,
        "memory": len(usage.memory) in (0, count) and not any(zone.group >> count for zone in usage.memory),
        "pods": all(
            not held.cpus & ~usage.cpus
            and len(held.devices) in (0, len(machine.devices))
            and not any(block.zones >> len(usage.memory) for block in held.memory)
            for held in holdings
        )
        and all(sum(h.devices[i] for h in holdings if h.devices) <= used for i, used in enumerate(usage.devices)),
    }
    for where, holds in rules.items():
        if not holds:
            raise FieldError(where, "does not agree with the rest of the report")
