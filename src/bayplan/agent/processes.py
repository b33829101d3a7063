"""A runtime service whose containers are processes of this machine."""

import os
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

from bayplan.model.numa import CpuSet
from bayplan.model.pod import Container, Role, Shape
from bayplan.model.quantity import CPU
from bayplan.plugins.numa.bitsets import members
from bayplan.plugins.numa.cpu_manager import Manager, Store

CONTAINER = "main"


def identity(pid: int) -> str | None:
    """A name that no other process gets, even with the same pid or after a reboot. None once it has ended."""
    try:
        state, *rest = Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].split()
    except (FileNotFoundError, ProcessLookupError):
        return None
    threads, started = int(rest[16]), int(rest[18])
    boot = Path("/proc/sys/kernel/random/boot_id").read_text()[:8]
    return None if state in (b"Z", b"X") and threads <= 1 else f"{pid}-{started}-{boot}"


def claim(manager: Manager, count: int) -> CpuSet:
    """Exclusive CPUs for this process, and for what it goes on to execute. Raises AdmissionError."""
    requests = ((CPU, count * 1000),)
    shape = Shape(requests, containers=(Container(CONTAINER, Role.MAIN, requests),), pinnable=True)
    return manager.start(identity(os.getpid()) or "", shape)[CONTAINER]


class Processes:
    """This process, and those that the store knows of. Each is a pod with one container."""

    def __init__(self, store: Store) -> None:
        self._store = store

    def containers(self) -> Collection[tuple[str, str]]:
        state = self._store.load()
        pods = {*(state.assigned if state else ()), identity(os.getpid()) or ""}
        return [(pod, CONTAINER) for pod in sorted(pods) if identity(pid_of(pod)) == pod]

    def set_cpus(self, pod: str, container: str, cpus: CpuSet) -> None:
        allowed = set(members(cpus))
        # Another process may end at any moment, or be another user's.
        tolerated = () if pid_of(pod) == os.getpid() else (ProcessLookupError, PermissionError)
        with suppress(FileNotFoundError, *tolerated):
            for thread in Path(f"/proc/{pid_of(pod)}/task").iterdir():
                with suppress(*tolerated):
                    # A thread that has narrowed itself further, as OpenMP's do, is left alone.
                    if not os.sched_getaffinity(int(thread.name)) <= allowed:
                        os.sched_setaffinity(int(thread.name), allowed)


def pid_of(pod: str) -> int:
    """0, which no process has, for a name that `identity` did not make."""
    number = pod.partition("-")[0]
    return int(number) if number.isdecimal() and len(number) < 10 else 0
