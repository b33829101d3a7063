"""Named child processes and their private folder, none of which outlives this process."""

import os
import random
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Mapping
from pathlib import Path

from bayplan.sandbox import janitor
from bayplan.sandbox.errors import SandboxError

PORT_TAKEN = "address already in use"
_PORTS = range(11_000, 32_000)  # below those that the kernel hands out, so no connection takes one during a restart
_PATIENCE = 180  # seconds


def is_free(port: int) -> bool:
    with socket.socket() as probe:
        probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)  # as servers do, to ignore closed connections
        try:
            probe.bind(("127.0.0.1", port))
        except OSError:
            return False
        return True


def free_port() -> int:
    """A port on loopback. Another process can still take it before it is used."""
    for port in random.SystemRandom().sample(_PORTS, 100):
        if is_free(port):
            return port
    raise SandboxError("no port on 127.0.0.1 is free")


class EndedError(SandboxError):
    def __init__(self, name: str, status: int, output: str) -> None:
        how = f"was killed by signal {-status}" if status < 0 else f"ended with status {status}"
        super().__init__(f"{name} {how}. Its last output:\n{output}")
        self.lost_its_port = PORT_TAKEN in output.lower()


class Processes:
    def __init__(self, parent: Path | None = None) -> None:
        self.dir = Path(tempfile.mkdtemp(prefix="bayplan-sandbox-", dir=parent))  # closed to other users
        self.processes: dict[str, subprocess.Popen[bytes]] = {}
        # In a group apart, a terminal's Ctrl-C reaches this process alone, which then ends the others in order.
        command = [sys.executable, "-I", "-S", janitor.__file__, str(self.dir)]
        self._janitor = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL, process_group=0)

    def close(self) -> None:
        self.stop_all()
        shutil.rmtree(self.dir, ignore_errors=True)
        with self._janitor:
            os.killpg(self._janitor.pid, signal.SIGKILL)  # with any child whose start was interrupted

    def run(self, *argv: object, stdin: str | None = None) -> subprocess.CompletedProcess[str]:
        words = [str(argument) for argument in argv]
        return subprocess.run(words, input=stdin or "", capture_output=True, text=True, process_group=self._janitor.pid)

    def spawn(self, name: str, *argv: object, env: Mapping[str, str] | None = None) -> subprocess.Popen[bytes]:
        """Start a process in the folder, in place of any other of that name. Its output goes to `log(name)`."""
        if name in self.processes:
            self.stop(name)
        with (self.dir / f"{name}.log").open("ab") as log:
            self.processes[name] = subprocess.Popen(
                [str(argument) for argument in argv],
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                cwd=self.dir,
                env={**os.environ, **(env or {})},
                process_group=self._janitor.pid,
            )
        return self.processes[name]

    def stop(self, name: str) -> None:
        process = self.processes.pop(name)
        process.kill()
        process.wait()

    def stop_all(self) -> None:
        for name in reversed(list(self.processes)):
            self.stop(name)

    def log(self, name: str) -> str:
        return (self.dir / f"{name}.log").read_text(errors="replace")

    def check(self, *names: str) -> None:
        """Raise if one of these has ended; with no names, if any has."""
        for name in names or self.processes:
            if (status := self.processes[name].poll()) is not None:
                raise EndedError(name, status, self._log_tail(name))

    def wait_for(self, ready: Callable[[], object], name: str, *needed: str) -> None:
        """Wait until a process is ready, for as long as it runs, and those that it needs."""
        deadline = time.monotonic() + _PATIENCE
        while not ready():
            self.check(*needed, name)
            if time.monotonic() > deadline:
                raise SandboxError(f"{name} was not ready in {_PATIENCE} s. Its last output:\n{self._log_tail(name)}")
            time.sleep(0.1)

    def _log_tail(self, name: str) -> str:
        return "\n".join(f"  {line[:400]}" for line in self.log(name).splitlines()[-8:])
