"""A machine's sockets, cores, memory and devices, how its kubelet hands them out, and who holds them."""

from enum import StrEnum
from typing import TypeAlias

from msgspec import Struct

from bayplan.model.quantity import Amounts

CpuSet: TypeAlias = int
"""Bit n stands for the CPU with id n."""

ZoneSet: TypeAlias = int
"""Bit n stands for `Machine.zones[n]`. That is NUMA node n, unless the machine's numbering has gaps."""

MAX_CPUS = 8192  # Linux's own ceiling
MAX_ZONES = 64  # the kubelet's
MAX_ALIGNED_ZONES = 16  # aligning weighs every set of zones


class Zone(Struct, frozen=True, gc=False):
    """A NUMA node."""

    id: int
    cpus: CpuSet
    memory: Amounts = ()  # capacity; as in a Node's status, "memory" includes the hugepages
    distances: tuple[int, ...] = ()  # to each of the machine's zones; empty where unknown


class DevicePool(Struct, frozen=True, gc=False, order=True):
    """Healthy devices that the kubelet cannot tell apart. It picks among them at random, so they are only counted."""

    resource: str
    zones: ZoneSet  # 0: no affinity
    count: int


class Machine(Struct, frozen=True, gc=False, cache_hash=True):
    zones: tuple[Zone, ...]  # by id, as are the sockets and caches
    sockets: tuple[CpuSet, ...]
    cores: tuple[CpuSet, ...]  # by their lowest CPU
    caches: tuple[CpuSet, ...] = ()  # level 3
    devices: tuple[DevicePool, ...] = ()  # sorted

    @property
    def cpus(self) -> CpuSet:
        return sum(zone.cpus for zone in self.zones)


class TopologyPolicy(StrEnum):
    NONE = "none"
    BEST_EFFORT = "best-effort"
    RESTRICTED = "restricted"
    SINGLE_NUMA_NODE = "single-numa-node"


class Scope(StrEnum):
    CONTAINER = "container"
    POD = "pod"


class CpuOption(StrEnum):
    FULL_CORES = "full-pcpus-only"
    ACROSS_NUMA = "distribute-cpus-across-numa"
    ACROSS_CORES = "distribute-cpus-across-cores"
    BY_SOCKET = "align-by-socket"
    STRICT_RESERVATION = "strict-cpu-reservation"
    BY_CACHE = "prefer-align-cpus-by-uncorecache"


class Policies(Struct, frozen=True, gc=False, cache_hash=True):
    """A kubelet's configuration, worked out for its machine."""

    topology: TopologyPolicy = TopologyPolicy.NONE
    scope: Scope = Scope.CONTAINER
    prefer_closest: bool = False
    static_cpus: bool = False
    cpu_options: frozenset[CpuOption] = frozenset()
    reserved_cpus: CpuSet = 0
    pinnable_memory: tuple[Amounts, ...] = ()  # what each zone can give; empty unless the memory policy is Static


class Block(Struct, frozen=True, gc=False):
    """Memory or hugepages that one container has pinned."""

    resource: str
    size: int
    zones: ZoneSet


class Holding(Struct, frozen=True, gc=False):
    """The exclusive CPUs, devices and pinned memory of one pod."""

    cpus: CpuSet = 0
    devices: tuple[int, ...] = ()  # a count for each of the machine's pools
    memory: tuple[Block, ...] = ()


class ZoneMemory(Struct, frozen=True, gc=False):
    used: Amounts = ()  # without zeros
    blocks: int = 0  # how many reach into this zone
    group: ZoneSet = 0  # the zones of the latest block; 0 exactly when there are no blocks


class Usage(Struct, frozen=True, gc=False, cache_hash=True):
    """What all pods hold together: all that the kubelet's next decision depends on."""

    cpus: CpuSet
    devices: tuple[int, ...]  # for each pool
    memory: tuple[ZoneMemory, ...]  # for each entry of `Policies.pinnable_memory`


class Holder(Struct, frozen=True, gc=False):
    uid: str
    holding: Holding
    name: str = ""  # for people to read


class Report(Struct, frozen=True, gc=False):
    """A node's NUMA state at one moment."""

    node: str
    machine: Machine
    policies: Policies
    usage: Usage
    holders: tuple[Holder, ...] | None  # the pods counted in `usage`; None where the exporter does not say
