"""The files in which the kubelet's CPU, Memory and Device Managers keep their state.

Each has a checksum: 32-bit FNV-1a of the way that Go prints the value. Decoding raises FieldError.
"""

from collections.abc import Callable, Iterable, Mapping
from typing import Any, TypeVar

import msgspec
from msgspec import Struct, field

from bayplan.objects.errors import FieldError
from bayplan.objects.fields import parsing
from bayplan.objects.meta import Wire, decode
from bayplan.plugins.numa.bitsets import parse_list, spell_list
from bayplan.plugins.numa.cpu_manager import CpuState

CPU_FILE = "cpu_manager_state"
MEMORY_FILE = "memory_manager_state"
DEVICE_FILE = "device-plugins/kubelet_internal_checkpoint"

T = TypeVar("T")


class _CpuCheckpoint(Wire, frozen=True, omit_defaults=True, kw_only=True):
    policy_name: str
    default_cpu_set: str
    entries: dict[str, dict[str, str]] = {}
    checksum: int


class MemoryTable(Wire, frozen=True):
    total: int
    system_reserved: int
    allocatable: int
    reserved: int  # by pods
    free: int


class MemoryZone(Wire, frozen=True):
    number_of_assignments: int
    memory_map: dict[str, MemoryTable]
    cells: tuple[int, ...]


class MemoryBlock(Wire, frozen=True):
    numa_affinity: tuple[int, ...]
    type: str
    size: int


class MemoryCheckpoint(Wire, frozen=True):
    policy_name: str
    machine_state: dict[int, MemoryZone]
    checksum: int
    entries: dict[str, dict[str, tuple[MemoryBlock, ...]]] = {}  # by pod uid, then container


class DeviceEntry(Struct, frozen=True, rename="pascal"):
    pod: str = field(name="PodUID")
    container_name: str
    resource_name: str
    ids: dict[int, tuple[str, ...]] = field(name="DeviceIDs")  # by NUMA node
    alloc_resp: bytes | None


class DeviceCheckpoint(Struct, frozen=True, rename="pascal"):
    pod_device_entries: tuple[DeviceEntry, ...] | None
    registered_devices: dict[str, tuple[str, ...]]


class _DeviceCheckpoint(Struct, frozen=True, rename="pascal"):
    data: DeviceCheckpoint
    checksum: int


def decode_cpus(data: bytes) -> CpuState:
    stored = _decode(data, _CpuCheckpoint)
    _verify(stored.checksum, _cpu_text(stored.policy_name, stored.default_cpu_set, stored.entries))
    with parsing(""):
        assigned = {pod: {c: parse_list(cpus) for c, cpus in held.items()} for pod, held in stored.entries.items()}
        return CpuState(stored.policy_name, parse_list(stored.default_cpu_set), assigned)


def encode_cpus(state: CpuState) -> bytes:
    shared = spell_list(state.shared)
    entries = {pod: {c: spell_list(held[c]) for c in sorted(held)} for pod, held in sorted(state.assigned.items())}
    checksum = _fnv(_cpu_text(state.policy, shared, entries))
    stored = _CpuCheckpoint(policy_name=state.policy, default_cpu_set=shared, entries=entries, checksum=checksum)
    return msgspec.json.encode(stored)


def decode_memory(data: bytes) -> MemoryCheckpoint:
    def table(t: MemoryTable) -> str:
        return (
            f"<*>{{TotalMemSize:(uint64){t.total} SystemReserved:(uint64){t.system_reserved} "
            f"Allocatable:(uint64){t.allocatable} Reserved:(uint64){t.reserved} Free:(uint64){t.free}}}"
        )

    def zone(z: MemoryZone) -> str:
        return (
            f"<*>{{NumberOfAssignments:(int){z.number_of_assignments} "
            f"MemoryMap:(map[v1.ResourceName]*state.MemoryTable){_map(z.memory_map, table)} "
            f"Cells:([]int){_list(z.cells)}}}"
        )

    def blocks(held: Iterable[MemoryBlock]) -> str:
        return _list(
            f"{{NUMAAffinity:([]int){_list(b.numa_affinity)} Type:(v1.ResourceName){b.type} Size:(uint64){b.size}}}"
            for b in held
        )

    stored = _decode(data, MemoryCheckpoint)
    _verify(
        stored.checksum,
        f"(*state.MemoryManagerCheckpoint){{PolicyName:(string){stored.policy_name} "
        f"MachineState:(state.NUMANodeMap){_map(stored.machine_state, zone)} "
        f"Entries:(state.ContainerMemoryAssignments){_map(stored.entries, lambda pod: _map(pod, blocks))} "
        "Checksum:(checksum.Checksum)0}",
    )
    return stored


def decode_devices(data: bytes) -> DeviceCheckpoint:
    def entry(e: DeviceEntry) -> str:
        return (
            f"{{PodUID:(string){e.pod} ContainerName:(string){e.container_name} ResourceName:(string){e.resource_name} "
            f"DeviceIDs:(checkpoint.DevicesPerNUMA){_map(e.ids, _list)} AllocResp:([]uint8){_list(e.alloc_resp)}}}"
        )

    stored = _decode(data, _DeviceCheckpoint)
    entries = stored.data.pod_device_entries
    _verify(
        stored.checksum,
        "(checkpoint.checkpointData){PodDeviceEntries:([]checkpoint.PodDevicesEntry)"
        f"{_list(None if entries is None else map(entry, entries))} "
        f"RegisteredDevices:(map[string][]string){_map(stored.data.registered_devices, _list)}}}",
    )
    return stored.data


def _cpu_text(policy: str, shared: str, entries: Mapping[str, Mapping[str, str]]) -> str:
    return (
        f"(*state.CPUManagerCheckpoint){{PolicyName:(string){policy} DefaultCPUSet:(string){shared} "
        f"Entries:(map[string]map[string]string){_map(entries, lambda pod: _map(pod, str))} "
        "Checksum:(checksum.Checksum)0}"
    )


def _map(values: Mapping[Any, T], text: Callable[[T], str]) -> str:
    return "map" + _list(f"{key}:{text(values[key])}" for key in sorted(values))


def _list(values: Iterable[object] | None) -> str:
    return "<nil>" if values is None else f"[{' '.join(map(str, values))}]"


def _fnv(text: str) -> int:
    value = 0x811C9DC5
    for byte in text.encode():
        value = (value ^ byte) * 0x01000193 & 0xFFFFFFFF
    return value


def _decode(data: bytes, into: type[T]) -> T:
    try:
        return decode(data, into)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise FieldError("", f"is corrupt or half written: {error}") from None


def _verify(checksum: int, text: str) -> None:
    if checksum != _fnv(text):
        raise FieldError("checksum", "does not match the contents, so the file is corrupt")
