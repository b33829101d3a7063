import socket

from bayplan.sandbox import controlplane
from bayplan.sandbox.processes import free_port


def test_a_start_that_loses_its_port_tries_again(monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as rival:
        taken = [rival.getsockname()[1]]
        monkeypatch.setattr(controlplane, "free_port", lambda: taken.pop() if taken else free_port())
        with controlplane.ControlPlane() as plane:
            assert not taken
            assert plane.api("GET", "/readyz") == "ok"
