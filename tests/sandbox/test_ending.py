"""However it ends, nothing is left. Scripts that never get ready stand in for the control plane."""

import os
import signal
import socket
import sys

import pytest

from bayplan.sandbox.binaries import installed
from bayplan.sandbox.errors import SandboxError
from tests.sandbox.command import Command

WAITS = "exec sleep 600"


def programs(folder, etcd, apiserver):
    for name, script in (("etcd", etcd), ("kube-apiserver", apiserver)):
        if script:
            (folder / name).write_text(f"#!/bin/sh\n{script}\n")
            (folder / name).chmod(0o755)
    return folder


@pytest.mark.parametrize(
    ("number", "status"),
    [(signal.SIGINT, 0), (signal.SIGTERM, 0), (signal.SIGHUP, 0), (signal.SIGKILL, -signal.SIGKILL)],
    ids=["Ctrl-C", "kill", "a closed terminal", "kill -9"],
)
def test_a_signal_leaves_nothing(tmp_path, number, status):
    with Command(tmp_path, programs=programs(tmp_path, WAITS, WAITS)) as command:
        command.until(lambda: sum(each.startswith("sleep") for each in command.children().values()) == 2)
        children = command.children()
        os.killpg(command.process.pid, number)
        assert command.until_nothing_is_left(children) == status
        assert "Traceback" not in command.output


@pytest.mark.parametrize(
    ("apiserver", "said"),
    [
        (r"printf 'no \033[2Jway\n'; exit 3", "apiserver ended with status 3. Its last output:\n  no \\x1b[2Jway\n"),
        (None, "No such file or directory"),
    ],
    ids=["a program fails", "a program is missing"],
)
def test_a_failed_start_says_why_and_leaves_nothing(tmp_path, apiserver, said):
    with Command(tmp_path, programs=programs(tmp_path, WAITS, apiserver)) as command:
        assert command.until_nothing_is_left(()) == 1
        assert said in command.output.partition("error: ")[2]


def test_a_port_that_is_taken_is_refused_at_once(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as rival:
        port = rival.getsockname()[1]
        with Command(tmp_path, f"--port={port}", programs=tmp_path) as command:
            assert command.until_nothing_is_left(()) == 2
            assert f"--port: cannot listen on 127.0.0.1:{port}" in command.output


def test_without_the_extra_it_says_what_to_install(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.setitem(sys.modules, "rattler", None)
    with pytest.raises(SandboxError, match=r"pip install '\.\[sandbox\]'"):
        installed("etcd", ["etcd"])
    assert not list(tmp_path.iterdir())
