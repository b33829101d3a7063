"""Reads a node's topology, and its kubelet's configuration and checkpoints. It never writes there."""

import time
from pathlib import Path
from typing import TypeAlias

from bayplan.agent.checkpoint_files import read_state
from bayplan.agent.facts_file import RESYNC_SECONDS
from bayplan.agent.kubelet_process import USUAL_ROOT_DIR, Host, given_config
from bayplan.agent.pod_resources import SOCKET, read_allocatable, server_pid
from bayplan.agent.sysfs import read_machine
from bayplan.objects.documents import printable
from bayplan.objects.errors import InputError
from bayplan.objects.meta import Json
from bayplan.plugins.numa.objects.checkpoints import CPU_FILE, DEVICE_FILE, MEMORY_FILE
from bayplan.plugins.numa.objects.facts import Facts, UnknownConfigError
from bayplan.plugins.numa.objects.kubelet_state import Allocatable

Stamp: TypeAlias = tuple[int, int, int] | None


class Observer:
    """Reads this node, or raises InputError. `kubelet_config` is read only if the kubelet's command line cannot be."""

    def __init__(self, sysfs: Path, kubelet_dir: Path, kubelet_config: Path | None, host: Host) -> None:
        self._sysfs = sysfs
        self._given_folder = self._folder = self._devices_folder = kubelet_dir
        self._given_config = kubelet_config
        self._host = host
        self._machine = read_machine(sysfs)
        self._config: Json = {}
        self._k3s = False
        self._started: Stamp = None
        self._allocatable: Allocatable | None = None
        self._asked_about: tuple[Stamp, Stamp] | None = None
        self._asked_at = 0.0

    def stamps(self) -> list[Stamp]:
        """File stamps, which change whenever the kubelet writes a checkpoint or starts again."""
        files = (self._folder / name for name in (CPU_FILE, MEMORY_FILE, SOCKET))
        return [*map(_stamp, files), _stamp(self._devices_folder / DEVICE_FILE)]

    def facts(self) -> Facts:
        if self._started is None or _stamp(self._folder / SOCKET) != self._started:
            self._configure()
        # The device checkpoint is written again whenever a device's health changes.
        about = self._started, _stamp(self._devices_folder / DEVICE_FILE)
        if not self._allocatable or about != self._asked_about or time.monotonic() > self._asked_at + RESYNC_SECONDS:
            self._allocatable = read_allocatable(self._folder)
            self._asked_about, self._asked_at = about, time.monotonic()
        state = read_state(self._folder, self._devices_folder)
        if self._allocatable.devices.keys() - state.devices.registered_devices.keys():  # they would all seem free
            raise InputError(printable(f"{self._devices_folder / DEVICE_FILE}: lacks devices that the kubelet has"))
        kept = tuple(uid for uid in sorted(state.pods) if (self._folder / "pods" / uid).is_dir())
        return Facts(self._machine, self._config, self._k3s, state, self._allocatable, kept)

    def _configure(self) -> None:
        """Reads the kubelet's configuration. An edit takes effect only at its next start, which makes a new socket."""
        self._started, self._folder = None, self._given_folder
        if not _stamp(self._folder / SOCKET) and (kubelet := self._host.only_kubelet()):
            self._folder = kubelet.locate(kubelet.root_dir)
        started = _stamp(self._folder / SOCKET)
        pid = server_pid(self._folder)
        kubelet = self._host.kubelet(pid) if pid and self._host.procfs == Host().procfs else self._host.only_kubelet()
        self._devices_folder, self._k3s = self._folder, False
        # --root-dir does not move the Device Manager's files.
        if kubelet and kubelet.reachable and (kubelet.k3s or kubelet.root_dir != USUAL_ROOT_DIR):
            self._devices_folder = kubelet.locate(USUAL_ROOT_DIR)
        if kubelet and started and not (self._given_config and (kubelet.k3s or not kubelet.reachable)):
            self._config, self._k3s = kubelet.config(started[1]), kubelet.k3s
        elif self._given_config:
            self._config = given_config(self._given_config)
        else:
            raise UnknownConfigError(
                printable(f"{self._host.procfs} does not show one kubelet, and no --kubelet-config was given")
            )
        self._machine, self._started = read_machine(self._sysfs), started


def _stamp(file: Path) -> Stamp:
    try:
        status = file.stat()
    except OSError:
        return None
    return status.st_ino, status.st_mtime_ns, status.st_size
