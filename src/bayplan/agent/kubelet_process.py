"""Finds the running kubelet, and reads the configuration that its command line names."""

import os
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path, PurePosixPath

from msgspec import Struct

from bayplan.objects.documents import printable, using_file
from bayplan.objects.errors import FieldError, InputError
from bayplan.objects.meta import Json
from bayplan.plugins.numa.objects.config import only_admission, read_config
from bayplan.plugins.numa.objects.facts import UnknownConfigError
from bayplan.plugins.numa.objects.layers import K3S_DATA_DIR, Flags, flags_of, parse_layer, with_drop_ins, with_flags

USUAL_ROOT_DIR = PurePosixPath("/var/lib/kubelet")
LARGEST = 2**20

_K3S_TITLE = re.compile(r"(\S*/)?k3s\S* (server|agent)\b")
_K3S_FLAGS = {"config-dir": [f"{K3S_DATA_DIR}/agent/etc/kubelet.conf.d"]}
# Any pod can run a program called kubelet, but not as root in the node's own PID namespace.
_ROOT_OF_THE_NODE = re.compile(rb"^Uid:\t0\t.*^NSpid:\t\d+$", re.MULTILINE | re.DOTALL)


class Host(Struct, frozen=True):
    """How this process sees the node."""

    procfs: Path = Path("/proc")
    mounts: Mapping[PurePosixPath, Path] = {}  # where the node's folders are; with none, all of them can be reached

    def kubelet(self, pid: int) -> "KubeletProcess | None":
        """None if that process is no kubelet."""
        folder = self.procfs / str(pid)
        with suppress(OSError):
            program, *arguments = os.fsdecode((folder / "cmdline").read_bytes()).split("\0")
            if PurePosixPath(program).name == "kubelet":
                return KubeletProcess(self, folder, flags_of(arguments))
            if _K3S_TITLE.match(" ".join([program, *arguments])):
                return KubeletProcess(self, folder, _K3S_FLAGS, k3s=True)
        return None

    def only_kubelet(self) -> "KubeletProcess | None":
        found = []
        for folder in self.procfs.glob("[0-9]*"):
            with suppress(OSError):
                kubelet = self.kubelet(int(folder.name))
                if kubelet and _ROOT_OF_THE_NODE.search((folder / "status").read_bytes()):
                    found.append(kubelet)
        # A wrapper, or a child between fork and exec, has the same command line.
        return found[0] if found and all(each.flags == found[0].flags for each in found) else None


class KubeletProcess(Struct, frozen=True):
    """A running kubelet, and its flags. Its methods raise UnknownConfigError."""

    host: Host
    folder: Path  # under /proc
    flags: Flags
    k3s: bool = False

    @property
    def root_dir(self) -> PurePosixPath:
        return self._path("root-dir") or USUAL_ROOT_DIR

    @property
    def reachable(self) -> bool:
        """Whether its files can be read. /proc shows them only to a process that could trace it."""
        return bool(self.host.mounts) or os.access(self.folder / "root", os.X_OK)

    def locate(self, path: PurePosixPath) -> Path:
        """Where one of the kubelet's paths is for this process."""
        mounts = self.host.mounts or {PurePosixPath("/"): self.folder / "root"}
        for folder in (path, *path.parents):
            if folder in mounts:
                return mounts[folder] / path.relative_to(folder)
        advice = "name it in the install's --kubelet-dir or --kubelet-config"
        raise UnknownConfigError(printable(f"{path}: the kubelet uses it, but it is not mounted here; {advice}"))

    def config(self, started_ns: int) -> Json:
        """A file that has changed since the kubelet started no longer tells what is in force."""
        main, folder = self._path("config"), self._path("config-dir")
        layer = _layer(self.locate(main), started_ns) if main else None
        drop_ins = _drop_ins(self.locate(folder), started_ns) if folder else ()
        with using_file("the kubelet's command line", UnknownConfigError):
            return with_flags(with_drop_ins(layer, drop_ins), self.flags)

    def _path(self, flag: str) -> PurePosixPath | None:
        if not (path := self.flags.get(flag, [""])[-1]):
            return None
        with using_file(f"--{flag}={path} is relative to {self.folder}/cwd", UnknownConfigError):
            start = Path("/") if path.startswith("/") else (self.folder / "cwd").readlink()
        return PurePosixPath(os.path.normpath(start / path))


def given_config(file: Path) -> Json:
    """The KubeletConfiguration that `--kubelet-config` names. Raises UnknownConfigError."""
    try:
        return only_admission(read_config(file).body)
    except InputError as error:
        raise UnknownConfigError(str(error)) from None


def _drop_ins(folder: Path, started_ns: int) -> Iterator[Json]:
    """The drop-in files, in the order of Go's WalkDir: by name, depth first, and following no link to a folder."""
    with using_file(folder, UnknownConfigError):
        _check_age(folder, started_ns)
        for path in sorted(folder.iterdir(), key=os.fsencode):
            if path.is_dir() and not path.is_symlink():
                yield from _drop_ins(path, started_ns)
            elif path.name.endswith(".conf"):
                yield _layer(path, started_ns)


def _layer(file: Path, started_ns: int) -> Json:
    with using_file(file, UnknownConfigError):
        if file.stat().st_size > LARGEST:
            raise FieldError("", f"is larger than the limit of {LARGEST >> 20} MiB")
        data = file.read_bytes()
        _check_age(file, started_ns)
        return parse_layer(data)


def _check_age(path: Path, started_ns: int) -> None:
    if path.stat().st_mtime_ns > started_ns:
        raise FieldError("", "has changed since the kubelet started; restart the kubelet")
