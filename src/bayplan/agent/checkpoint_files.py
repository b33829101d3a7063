"""Checkpoints on disk. One that is corrupt is an InputError, and is left as it is."""

import fcntl
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TypeVar

from msgspec.structs import replace

from bayplan.objects.documents import using_file
from bayplan.objects.errors import FieldError
from bayplan.plugins.numa.cpu_manager import CpuState
from bayplan.plugins.numa.objects import checkpoints
from bayplan.plugins.numa.objects.kubelet_state import KubeletState

LARGEST = 16 * 2**20

T = TypeVar("T")


def read_state(kubelet_dir: Path, devices_dir: Path) -> KubeletState:
    file = devices_dir / checkpoints.DEVICE_FILE  # written when the first plugin registers
    devices = _read(file, checkpoints.decode_devices) if file.exists() else checkpoints.DeviceCheckpoint(None, {})
    # A plugin's answer has the environment that it gave a container, which may hold a secret.
    entries = tuple(replace(entry, alloc_resp=None) for entry in devices.pod_device_entries or ())
    return KubeletState(
        _read(kubelet_dir / checkpoints.CPU_FILE, checkpoints.decode_cpus),
        _read(kubelet_dir / checkpoints.MEMORY_FILE, checkpoints.decode_memory),
        replace(devices, pod_device_entries=entries),
    )


class FileStore:
    """A CPU Manager's state, in a folder and in the kubelet's format."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._file = folder / checkpoints.CPU_FILE

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Wait until no other process is using the store."""
        with using_file(self._folder):
            self._folder.mkdir(parents=True, exist_ok=True)
            lock = (self._folder / "lock").open("a")
        with lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            yield

    def load(self) -> CpuState | None:
        with using_file(self._file):
            return _read(self._file, checkpoints.decode_cpus) if self._file.exists() else None

    def save(self, state: CpuState) -> None:
        if self.load() == state:  # this also refuses to write over a corrupt file
            return
        draft = self._file.with_suffix(".new")
        with using_file(draft):
            with draft.open("wb") as stream:
                stream.write(checkpoints.encode_cpus(state))
                stream.flush()
                os.fsync(stream.fileno())
            draft.replace(self._file)


def _read(file: Path, decode: Callable[[bytes], T]) -> T:
    with using_file(file):
        if file.stat().st_size > LARGEST:
            raise FieldError("", f"is larger than the limit of {LARGEST >> 20} MiB")
        return decode(file.read_bytes())
