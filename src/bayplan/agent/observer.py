"""Reads a node. It never writes there."""

import time
from collections.abc import Mapping
from pathlib import Path
from typing import TypeAlias

from bayplan.agent.checkpoint_files import read_books
from bayplan.agent.pod_resources import SOCKET, read_allocatable
from bayplan.agent.sysfs import read_machine
from bayplan.formats.documents import printable
from bayplan.formats.errors import FieldError, InputError
from bayplan.formats.kubelet.books import Allocatable, report_of
from bayplan.formats.kubelet.checkpoints import CPU_FILE, DEVICE_FILE, MEMORY_FILE
from bayplan.formats.kubelet.config import read_setup
from bayplan.model.numa import Report

RESYNC_SECONDS = 30.0

Stamp: TypeAlias = tuple[int, int, int] | None


class Observer:
    """Its methods raise InputError."""

    def __init__(self, node: str, sysfs: Path, kubelet_dir: Path, kubelet_config: Path) -> None:
        self.node = node
        self._sysfs = sysfs
        self._folder = kubelet_dir
        self._config = kubelet_config
        self._allocatable: Allocatable | None = None
        self._asked_about: tuple[Stamp, Stamp] | None = None
        self._asked_at = 0.0
        self._configure()

    def stamps(self) -> list[Stamp]:
        """They change whenever the kubelet writes a checkpoint or starts again."""
        return [self._stamp(name) for name in (CPU_FILE, MEMORY_FILE, DEVICE_FILE, SOCKET)]

    def report(self, admitted: Mapping[str, str] | None) -> Report:
        """`admitted` names the live pods by uid. With None, they are those that the kubelet keeps a folder for."""
        if self._stamp(SOCKET) not in (self._started, None):
            self._configure()
        # The device checkpoint is written again whenever a device's health changes.
        about = self._stamp(SOCKET), self._stamp(DEVICE_FILE)
        if not self._allocatable or about != self._asked_about or time.monotonic() > self._asked_at + RESYNC_SECONDS:
            self._allocatable = read_allocatable(self._folder)
            self._asked_about, self._asked_at = about, time.monotonic()
        books = read_books(self._folder)
        # A static pod's uid is a hash, with no dashes. The API server may never hear of it.
        local = [uid for uid in books.pods if admitted is None or "-" not in uid]
        live = {uid: "" for uid in local if (self._folder / "pods" / uid).is_dir()} | dict(admitted or {})
        try:
            return report_of(self.node, self._machine, self._policies, books, self._allocatable, live)
        except FieldError as error:
            raise InputError(printable(f"{self._folder}/{error}")) from None

    def _configure(self) -> None:
        """Only when the kubelet starts: an edit takes effect no sooner."""
        started = self._stamp(SOCKET)
        machine = read_machine(self._sysfs)
        self._policies = read_setup(self._config, machine).policies
        self._machine, self._started = machine, started

    def _stamp(self, name: str) -> Stamp:
        try:
            status = (self._folder / name).stat()
        except OSError:
            return None
        return status.st_ino, status.st_mtime_ns, status.st_size
