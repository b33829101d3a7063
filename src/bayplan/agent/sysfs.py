"""A machine, as Linux describes it under /sys."""

import re
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import TypeVar

from bayplan.model.numa import MAX_ZONES, CpuSet, Machine, Zone
from bayplan.model.quantity import MEMORY, amounts, spell
from bayplan.objects.documents import printable
from bayplan.objects.errors import InputError
from bayplan.plugins.numa.bitsets import members, parse_list, spell_list, union

T = TypeVar("T")


def read_machine(sysfs: Path) -> Machine:
    """The online CPUs and the memory. Only the kubelet knows the devices. Raises InputError."""
    cpu_folder = sysfs / "devices/system/cpu"
    online = _read(cpu_folder / "online", parse_list)
    folders = {cpu: cpu_folder / f"cpu{cpu}" for cpu in members(online)}
    sockets = {cpu: _read(folder / "topology/physical_package_id", int) for cpu, folder in folders.items()}
    nodes = _numbered(sysfs / "devices/system/node", r"node(\d+)")
    # A kernel built without NUMA has no such folders.
    zones = [_zone(number, folder, online, len(nodes)) for number, folder in nodes] or [Zone(0, online)]
    homes = {cpu: zone.id for zone in zones for cpu in members(zone.cpus)}
    if not online or len(zones) > MAX_ZONES:
        raise InputError(printable(f"{sysfs}: expected an online CPU, and at most {MAX_ZONES} NUMA nodes"))
    if sum(zone.cpus for zone in zones) != online or union(zone.cpus for zone in zones) != online:
        raise InputError(printable(f"{sysfs}: the online CPUs {spell_list(online)} are not each in one NUMA node"))
    # A core's id is unique only within its socket, and on some machines only within its NUMA node.
    cores = _grouped(
        (cpu, (homes[cpu], sockets[cpu], _read(folder / "topology/core_id", int))) for cpu, folder in folders.items()
    )
    caches = [(cpu, _level_3(folder)) for cpu, folder in folders.items()]
    return Machine(
        tuple(zones),
        _grouped((cpu, (socket,)) for cpu, socket in sockets.items()),
        tuple(sorted(cores, key=lambda core: core & -core)),
        _grouped(caches) if all(cache for _, cache in caches) else (),
    )


def _zone(number: int, folder: Path, online: CpuSet, count: int) -> Zone:
    memory = {MEMORY: _read(folder / "meminfo", _total_memory)}
    for kibibytes, pages in _numbered(folder / "hugepages", r"hugepages-(\d+)kB"):
        if size := _read(pages / "nr_hugepages", int) * kibibytes * 1024:
            memory[f"hugepages-{spell(MEMORY, kibibytes * 1024)}"] = size
    file = folder / "distance"
    distances = _read(file, lambda text: tuple(map(int, text.split()))) if file.exists() else ()
    cpus = _read(folder / "cpulist", parse_list) & online
    return Zone(number, cpus, amounts(memory), distances if len(distances) == count else ())


def _total_memory(meminfo: str) -> int:
    if found := re.search(r"MemTotal:\s*(\d+) kB", meminfo):
        return int(found[1]) * 1024
    raise ValueError("has no MemTotal")


def _level_3(cpu: Path) -> tuple[int, ...]:
    """The cache's id, or nothing where the machine does not tell."""
    for _, cache in reversed(_numbered(cpu / "cache", r"index(\d+)")):
        if (cache / "id").exists() and _read(cache / "level", int) == 3:
            return (_read(cache / "id", int),)
    return ()


def _grouped(keys: Iterable[tuple[int, tuple[int, ...]]]) -> tuple[CpuSet, ...]:
    groups: dict[tuple[int, ...], CpuSet] = {}
    for cpu, key in keys:
        groups[key] = groups.get(key, 0) | 1 << cpu
    return tuple(groups[key] for key in sorted(groups))


def _numbered(folder: Path, pattern: str) -> list[tuple[int, Path]]:
    return sorted((int(found[1]), path) for path in folder.glob("*") if (found := re.fullmatch(pattern, path.name)))


def _read(file: Path, parse: Callable[[str], T]) -> T:
    try:
        return parse(file.read_text())
    except OSError as error:
        raise InputError(printable(f"{file}: {error.strerror}")) from None
    except ValueError as error:
        raise InputError(printable(f"{file}: {error}")) from None
