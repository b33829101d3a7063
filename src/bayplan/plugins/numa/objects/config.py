"""A KubeletConfiguration, worked out for one machine. What a kubelet would refuse to start with is refused."""

import math
from array import array
from collections import Counter
from collections.abc import Mapping
from enum import StrEnum
from pathlib import Path
from typing import TypeVar

import msgspec
from msgspec import Struct, field

from bayplan.model.numa import MAX_ALIGNED_ZONES, CpuOption, CpuSet, Machine, Policies, Scope, TopologyPolicy, Zone
from bayplan.model.quantity import CPU, MEMORY, PODS, Amounts, amounts, spell
from bayplan.objects import go
from bayplan.objects.documents import Document, printable, read_documents
from bayplan.objects.errors import FieldError, InputError
from bayplan.objects.fields import one_of, parsing
from bayplan.objects.meta import Json, Wire, decode
from bayplan.objects.resources import ResourceList, amounts_of
from bayplan.plugins.numa.bitsets import parse_list, spell_list
from bayplan.plugins.numa.memory import is_memory
from bayplan.plugins.numa.picking import Picker

Choice = TypeVar("Choice", bound=StrEnum)

DEFAULT_EVICTION = {"memory.available": "100Mi"}

_CLOSEST, _MOST_ZONES = "prefer-closest-numa-nodes", "max-allowable-numa-nodes"
_DEFAULT_MOST_ZONES = 8

_GATES = {
    CpuOption.BY_SOCKET: "CPUManagerPolicyAlphaOptions",
    CpuOption.ACROSS_CORES: "CPUManagerPolicyAlphaOptions",
    CpuOption.ACROSS_NUMA: "CPUManagerPolicyBetaOptions",
    CpuOption.STRICT_RESERVATION: "CPUManagerPolicyBetaOptions",
    CpuOption.BY_CACHE: "CPUManagerPolicyBetaOptions",
}
_CLASHES = (
    (CpuOption.ACROSS_CORES, CpuOption.FULL_CORES),
    (CpuOption.ACROSS_CORES, CpuOption.ACROSS_NUMA),
    (CpuOption.ACROSS_CORES, CpuOption.BY_CACHE),
    (CpuOption.BY_CACHE, CpuOption.ACROSS_NUMA),
)


class _Reservation(Wire, frozen=True):
    numa_node: int = 0
    limits: ResourceList = {}


class _Config(Wire, frozen=True):
    topology_manager_policy: str = ""
    topology_manager_scope: str = ""
    topology_manager_policy_options: dict[str, str] = {}
    cpu_manager_policy: str = ""
    cpu_manager_policy_options: dict[str, str] = {}
    memory_manager_policy: str = ""
    reserved_memory: tuple[_Reservation, ...] = ()
    reserved_system_cpus: str = field(default="", name="reservedSystemCPUs")
    kube_reserved: ResourceList = {}
    system_reserved: ResourceList = {}
    kube_reserved_cgroup: str = ""
    system_reserved_cgroup: str = ""
    eviction_hard: dict[str, str] | None = None
    merge_default_eviction_settings: bool = False
    max_pods: int = 0
    pods_per_core: int = 0
    feature_gates: dict[str, bool] = {}


class Setup(Struct, frozen=True):
    policies: Policies
    allocatable: Amounts  # as the Node would show it


def read_config(path: Path) -> Document:
    """Raises InputError."""
    found = [one for one in read_documents([path]) if one.body["kind"] == "KubeletConfiguration"]
    if len(found) != 1:
        raise InputError(printable(f"{path}: expected one KubeletConfiguration, but found {len(found)}"))
    return found[0]


def read_setup(path: Path, machine: Machine) -> Setup:
    """Raises InputError."""
    document = read_config(path)
    with document.blamed():
        return setup_of(document.body, machine)


def only_admission(body: Json) -> Json:
    """Keeps only the fields that bear on admission. Others can hold credentials, as `staticPodURLHeader` does."""
    return {name: value for name, value in body.items() if name in _Config.__struct_encode_fields__}


def setup_of(body: Json, machine: Machine) -> Setup:
    """Raises FieldError."""
    config = decode(msgspec.json.encode(body), _Config)
    topology = choice("topologyManagerPolicy", config.topology_manager_policy or "none", TopologyPolicy)
    scope = choice("topologyManagerScope", config.topology_manager_scope or "container", Scope)
    static_cpus = one_of("cpuManagerPolicy", config.cpu_manager_policy or "none", ("none", "static")) == "static"
    static_memory = one_of("memoryManagerPolicy", config.memory_manager_policy or "None", ("None", "Static")) != "None"
    options = _cpu_options(config, static_cpus)
    listed = _listed_cpus(config, machine)
    capacity = Counter({CPU: machine.cpus.bit_count() * 1000})
    for zone in machine.zones:
        capacity.update(dict(zone.memory))
    reserved = _reserved(config, listed, capacity[MEMORY])
    policies = Policies(
        topology,
        scope,
        _prefers_closest(config, machine, topology),
        static_cpus,
        options,
        (listed or _picked_cpus(machine, options, reserved[CPU])) if static_cpus else 0,
        _pinnable_memory(config, machine, reserved) if static_memory else (),
    )
    check_policies(machine, policies)

    allocatable = {resource: max(size, 0) for resource, size in _less(capacity, reserved).items()}
    for pool in machine.devices:
        allocatable[pool.resource] = allocatable.get(pool.resource, 0) + pool.count
    allocatable[PODS] = config.max_pods or 110
    if config.pods_per_core:
        allocatable[PODS] = min(allocatable[PODS], config.pods_per_core * machine.cpus.bit_count())
    return Setup(policies, amounts(allocatable))


def check_policies(machine: Machine, policies: Policies) -> None:
    """Raises FieldError on what cannot go together."""
    options, where = policies.cpu_options, "cpuManagerPolicyOptions"
    for one, other in _CLASHES:
        if one in options and other in options:
            raise FieldError(where, f"{one} cannot be used with {other}")
    if CpuOption.BY_SOCKET in options:
        if policies.topology is TopologyPolicy.SINGLE_NUMA_NODE:
            raise FieldError(where, f"{CpuOption.BY_SOCKET} cannot be used with the policy {policies.topology}")
        if len(machine.sockets) > sum(1 for zone in machine.zones if zone.cpus):
            raise FieldError(where, f"{CpuOption.BY_SOCKET} cannot be used with more sockets than NUMA nodes")
    searches = policies.topology is not TopologyPolicy.NONE or policies.pinnable_memory
    if (searches or CpuOption.ACROSS_NUMA in options) and len(machine.zones) > MAX_ALIGNED_ZONES:
        raise FieldError("", f"{len(machine.zones)} NUMA nodes are past bayplan's limit of {MAX_ALIGNED_ZONES}")


def choice(where: str, value: str, among: type[Choice]) -> Choice:
    return among(one_of(where, value, list(among)))


def is_on(where: str, value: str) -> bool:
    if (on := go.boolean(value)) is None:
        raise FieldError(where, f"must be true or false, not {value!r}")
    return on


def _require_gate(config: _Config, where: str, gate: str) -> None:
    gates = config.feature_gates
    if not gates.get(gate, gates.get("AllAlpha", False) if "Alpha" in gate else gates.get("AllBeta", True)):
        raise FieldError(where, f"needs the feature gate {gate}")


def _cpu_options(config: _Config, static: bool) -> frozenset[CpuOption]:
    chosen = set()
    for name, value in config.cpu_manager_policy_options.items():
        option, where = choice("cpuManagerPolicyOptions", name, CpuOption), f"cpuManagerPolicyOptions[{name}]"
        if not static:
            raise FieldError(where, "needs cpuManagerPolicy: static")
        if option in _GATES:
            _require_gate(config, where, _GATES[option])
        if is_on(where, value):
            chosen.add(option)
    return frozenset(chosen)


def _prefers_closest(config: _Config, machine: Machine, topology: TopologyPolicy) -> bool:
    options, where = config.topology_manager_policy_options, "topologyManagerPolicyOptions"
    for name in options:
        one_of(where, name, (_CLOSEST, _MOST_ZONES))
    if topology is TopologyPolicy.NONE:
        return False
    if _MOST_ZONES in options:
        _require_gate(config, f"{where}[{_MOST_ZONES}]", "TopologyManagerPolicyBetaOptions")
    most = options.get(_MOST_ZONES, str(_DEFAULT_MOST_ZONES))
    if not (most.isdecimal() and len(most) < 19 and int(most) >= _DEFAULT_MOST_ZONES):
        raise FieldError(f"{where}[{_MOST_ZONES}]", f"must be a number from {_DEFAULT_MOST_ZONES} up, not {most!r}")
    if len(machine.zones) > int(most):
        raise FieldError(f"{where}[{_MOST_ZONES}]", f"is {most}, but the machine has {len(machine.zones)} NUMA nodes")
    closest = is_on(f"{where}[{_CLOSEST}]", options.get(_CLOSEST, "false"))
    if closest and not all(zone.distances for zone in machine.zones):
        raise FieldError(f"{where}[{_CLOSEST}]", "the machine does not tell its NUMA distances")
    return closest


def _listed_cpus(config: _Config, machine: Machine) -> CpuSet:
    with parsing("reservedSystemCPUs"):
        cpus = parse_list(config.reserved_system_cpus)
    if missing := cpus & ~machine.cpus:
        raise FieldError("reservedSystemCPUs", f"the machine has no online CPU {spell_list(missing)}")
    if cpus and (config.kube_reserved_cgroup or config.system_reserved_cgroup):
        raise FieldError("reservedSystemCPUs", "cannot be used with kubeReservedCgroup or systemReservedCgroup")
    return cpus


def _picked_cpus(machine: Machine, options: frozenset[CpuOption], millicores: int) -> CpuSet:
    count = math.ceil(millicores / 1000)
    if not count:
        raise FieldError("cpuManagerPolicy", "static needs CPUs in reservedSystemCPUs, kubeReserved or systemReserved")
    cpus = Picker(machine, options).pick(machine.cpus, count)
    if cpus.bit_count() != count:
        raise FieldError("kubeReserved", f"with systemReserved, takes {count} of {machine.cpus.bit_count()} CPUs")
    return cpus


def _reserved(config: _Config, listed: CpuSet, memory: int) -> Counter[str]:
    """All that is kept from pods, with the hard eviction threshold."""
    reserved = Counter(amounts_of(config.kube_reserved, "kubeReserved"))
    reserved.update(amounts_of(config.system_reserved, "systemReserved"))
    if listed:
        reserved[CPU] = listed.bit_count() * 1000
    signal = "memory.available"
    defaulted = config.eviction_hard is None or config.merge_default_eviction_settings
    threshold = (config.eviction_hard or {}).get(signal, DEFAULT_EVICTION[signal] if defaulted else "0")
    size = amounts_of({signal: threshold.removesuffix("%")}, "evictionHard")[signal]
    if threshold.endswith("%"):
        size = 0 if threshold == "100%" else _share(memory, threshold)
    reserved[MEMORY] += size
    return reserved


def _share(total: int, percentage: str) -> int:
    """The kubelet keeps a percentage in 32 bits, and reservedMemory must match the result to the byte."""
    try:
        percent = float(percentage.removesuffix("%"))
    except ValueError:
        percent = math.inf
    if percent > 100:
        raise FieldError("evictionHard[memory.available]", f"{percentage!r} is not a percentage")
    return int(total * array("f", [array("f", [percent])[0] / 100])[0])


def _less(capacity: Mapping[str, int], reserved: Mapping[str, int]) -> dict[str, int]:
    """The machine's resources less what is reserved. Hugepages come out of ordinary memory too."""
    left = {resource: size - reserved.get(resource, 0) for resource, size in capacity.items()}
    pages = sum(size for resource, size in capacity.items() if is_memory(resource) and resource != MEMORY)
    return left | {MEMORY: left.get(MEMORY, 0) - pages}


def _pinnable_memory(config: _Config, machine: Machine, reserved: Counter[str]) -> tuple[Amounts, ...]:
    by_zone: dict[int, Counter[str]] = {zone.id: Counter() for zone in machine.zones}
    for index, entry in enumerate(config.reserved_memory):
        where = f"reservedMemory[{index}]"
        if entry.numa_node not in by_zone:
            raise FieldError(f"{where}.numaNode", f"the machine has no NUMA node {entry.numa_node}")
        for resource, size in amounts_of(entry.limits, f"{where}.limits").items():
            if not is_memory(resource) or not size or resource in by_zone[entry.numa_node]:
                problem = "must be memory or hugepages, above zero, and given once for each NUMA node"
                raise FieldError(f"{where}.limits[{resource}]", problem)
            by_zone[entry.numa_node][resource] = size
    total = sum(by_zone.values(), Counter[str]())
    if not total[MEMORY]:
        raise FieldError("reservedMemory", "must reserve some memory, since memoryManagerPolicy is Static")
    for resource in sorted(filter(is_memory, {*total, *reserved})):
        if total[resource] != reserved[resource]:
            raise FieldError(
                "reservedMemory",
                f"reserves {spell(resource, total[resource])} of {resource}, but must equal kubeReserved, "
                f"systemReserved and evictionHard together: {spell(resource, reserved[resource])}",
            )

    def pinnable(zone: Zone) -> Amounts:
        return amounts({name: size for name, size in _less(dict(zone.memory), by_zone[zone.id]).items() if size > 0})

    return tuple(map(pinnable, machine.zones))
