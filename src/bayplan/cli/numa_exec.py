"""`bayplan numa exec`. The command takes this process's place, so its signals and exit status are its own."""

import os
import signal
from pathlib import Path
from typing import NoReturn

from bayplan.agent.checkpoint_files import FileStore
from bayplan.agent.processes import Processes, claim
from bayplan.agent.sysfs import read_machine
from bayplan.cli.terminal import fail, plain
from bayplan.model.numa import CpuOption, Policies, TopologyPolicy
from bayplan.objects.errors import FieldError, InputError
from bayplan.plugins.numa.bitsets import bitset, parse_list
from bayplan.plugins.numa.cpu_manager import CpuManager
from bayplan.plugins.numa.errors import AdmissionError
from bayplan.plugins.numa.kubelet import Kubelet
from bayplan.plugins.numa.objects.checkpoints import MEMORY_FILE
from bayplan.plugins.numa.objects.config import check_policies

REFUSED, NOT_EXECUTABLE, NOT_FOUND = 125, 126, 127  # as env and timeout exit


def store_in(folder: Path | None) -> FileStore:
    folder = folder or Path(os.environ.get("XDG_RUNTIME_DIR") or "/run") / "bayplan"
    if os.path.lexists(folder / MEMORY_FILE):
        raise InputError(plain(f"--state-dir: {folder} is a kubelet's folder; choose another"))
    return FileStore(folder)


def run_pinned(
    command: list[str],
    count: int,
    topology: TopologyPolicy,
    options: frozenset[CpuOption],
    reserved: str,
    sysfs: Path,
    state_dir: Path | None,
) -> NoReturn:
    machine = read_machine(sysfs)
    try:
        # What this process may not use, as in a container or under taskset, is as good as reserved.
        withheld = machine.cpus & (parse_list(reserved) | ~bitset(os.sched_getaffinity(0)))
        policies = Policies(topology, static_cpus=True, cpu_options=options, reserved_cpus=withheld)
        check_policies(machine, policies)
    except ValueError as error:
        raise InputError(f"--reserved-cpus: {error}") from None
    except FieldError as error:
        raise InputError(error.problem) from None
    store = store_in(state_dir)
    with store.locked():
        try:
            claim(CpuManager(Kubelet(machine, policies), store, Processes(store)), count)
        except AdmissionError as error:
            fail(REFUSED, f"{error.reason}: {error}")
    for number in (signal.SIGPIPE, signal.SIGXFSZ):  # Python ignores them, and that would be inherited
        signal.signal(number, signal.SIG_DFL)
    try:
        os.execvp(command[0], command)
    except (FileNotFoundError, ValueError):
        fail(NOT_FOUND, f"{command[0]}: command not found")
    except OSError as error:
        fail(NOT_EXECUTABLE, f"{command[0]}: {error.strerror}")
