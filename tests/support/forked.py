"""`bayplan` as a process forked from one that has done its imports. Those cost more than most live tests do."""

import contextlib
import multiprocessing
import os
import signal
import subprocess
import threading
from multiprocessing.connection import wait

_context = multiprocessing.get_context("forkserver")
_context.set_forkserver_preload(["bayplan.cli.main", "bayplan.live.service", "kubernetes.config"])
_status = threading.Lock()  # an exit status can be read only once, and starting a process reads the others'


def _main(arguments, log, environment):
    from bayplan.cli.main import main

    output = os.open(log, os.O_WRONLY | os.O_APPEND)
    os.dup2(output, 1)
    os.dup2(output, 2)
    os.environ.clear()
    os.environ.update(environment)
    main(arguments, "bayplan")


class Forked:
    """With the methods of `subprocess.Popen` that tests use. Its output is appended to `log`."""

    def __init__(self, arguments, log):
        self.args = [str(each) for each in arguments]
        self._process = _context.Process(target=_main, args=(self.args, log, dict(os.environ)), daemon=True)
        with _status:
            self._process.start()
        self.pid = self._process.pid

    def poll(self):
        with _status:
            return self._process.exitcode

    def wait(self, timeout=None):
        if self.poll() is None and not wait([self._process.sentinel], timeout):
            raise subprocess.TimeoutExpired(self.args, timeout)
        return self.poll()

    def send_signal(self, number):
        with _status:
            if self._process.exitcode is None:
                with contextlib.suppress(ProcessLookupError):
                    os.kill(self.pid, number)

    def terminate(self):
        self.send_signal(signal.SIGTERM)

    def kill(self):
        self.send_signal(signal.SIGKILL)
