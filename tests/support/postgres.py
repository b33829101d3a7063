"""A real PostgreSQL server on loopback, from the programs on PATH or where Debian puts them."""

import os
import shutil
from contextlib import closing, contextmanager, suppress
from pathlib import Path

import psycopg
import pytest

from bayplan.sandbox.processes import Processes, free_port
from tests.support.controlplane import wait_until

PASSWORD = "s3cret-word"


def _programs():
    found = [*filter(None, [shutil.which("postgres")]), *Path("/usr/lib/postgresql").glob("*/bin/postgres")]
    if not found:
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)("the tests of histories need PostgreSQL")
    return Path(found[0]).resolve().parent


class Postgres:
    def __init__(self, processes):
        self._processes, self._port, folder = processes, free_port(), processes.dir
        self.url = f"postgresql://test:{PASSWORD}@127.0.0.1:{self._port}/postgres"
        (folder / "password").write_text(PASSWORD)
        self._as_user = []
        if os.getuid() == 0:  # it refuses to run as root
            self._as_user = ["setpriv", "--reuid=65534", "--regid=65534", "--clear-groups"]
            for path in (folder, folder / "password"):
                os.chown(path, 65534, 65534)
        options = "--no-sync", "--no-locale", "--encoding=UTF8", "--username=test", "--auth=md5", "--pwfile=password"
        made = processes.spawn("initdb", *self._as_user, _programs() / "initdb", *options, "data")
        assert made.wait() == 0, (folder / "initdb.log").read_text()
        self.start()

    def start(self):
        options = "-D", "data", "-F", "-h", "127.0.0.1", "-p", self._port, "-k", ""
        server = self._processes.spawn("postgres", *self._as_user, _programs() / "postgres", *options)

        def answers():
            assert server.poll() is None, (self._processes.dir / "postgres.log").read_text()
            with suppress(psycopg.OperationalError), psycopg.connect(self.url):
                return True

        wait_until(answers, "PostgreSQL to start")

    def stop(self):
        server = self._processes.processes["postgres"]
        server.send_signal(2)  # a fast shutdown, which ends every session
        server.wait()


@contextmanager
def postgres():
    with closing(Processes()) as processes:
        server = Postgres(processes)
        try:
            yield server
        finally:
            server.stop()
