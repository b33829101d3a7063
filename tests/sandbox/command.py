"""`bayplan sandbox` as a process, with a temporary folder and a home of its own."""

import contextlib
import os
import subprocess
from pathlib import Path

from tests.support.controlplane import binaries, wait_until
from tests.support.scheduler import BAYPLAN


def _stat(pid):
    """The fields after the name; none once it is gone."""
    with contextlib.suppress(OSError):
        return Path(f"/proc/{pid}/stat").read_text().rsplit(")", 1)[1].split()
    return []


def is_running(pid):
    return _stat(pid)[:1] not in ([], ["Z"], ["X"])


class Command:
    def __init__(self, folder, *flags, programs=None, command=BAYPLAN):
        self.places, self._output = folder / "places", folder / "output"
        self.places.mkdir()
        self.env = {"PATH": os.defpath, "HOME": str(self.places), "TMPDIR": str(self.places)}
        with self._output.open("w") as output:
            self.process = subprocess.Popen(
                # As from a terminal, whatever signals this test run was told to ignore.
                ["env", "--default-signal", command, "sandbox", *flags],
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                cwd=self.places,
                env=self.env | {"K8S_BIN": str(programs or binaries())},
                process_group=0,
            )

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait()

    @property
    def output(self):
        return self._output.read_text()

    def until(self, predicate):
        def attempt():
            assert self.process.poll() is None, self.output
            return predicate()

        return wait_until(attempt, lambda: f"{predicate}\n{self.output}", timeout=240, interval=0.1)

    def children(self):
        """Their command lines, by id."""
        found = {}
        for entry in Path("/proc").glob("[0-9]*"):
            if _stat(entry.name)[1:2] == [str(self.process.pid)]:
                with contextlib.suppress(OSError):
                    found[int(entry.name)] = (entry / "cmdline").read_text()
        return found

    def until_nothing_is_left(self, children):
        """Gives its exit status."""
        status = self.process.wait(120)

        def left():
            return [*filter(is_running, children), *self.places.iterdir()]

        wait_until(lambda: not left(), lambda: f"these to go: {left()}")
        return status
