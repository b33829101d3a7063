"""`bayplan dashboard`, as a user runs it."""

import json
import socket
import subprocess
from contextlib import contextmanager

from tests.support.controlplane import free_port
from tests.support.proxy import Proxy
from tests.support.scenes import flavor, job, node, pod, queue
from tests.support.scheduler import BAYPLAN, bayplan
from tests.support.web import get


@contextmanager
def dashboard(*flags):
    """Gives a reader of its API, once it has said where it is."""
    port = free_port()
    command = [BAYPLAN, "dashboard", f"--port={port}", *flags]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            assert f"http://127.0.0.1:{port}/" in process.stdout.readline()
            yield lambda view: json.loads(get(port, f"/dashboard/v1/{view}", tls=False).text)
        finally:
            process.kill()


def test_a_cluster_is_copied_once_and_only_read(fresh_control_plane):
    plane = fresh_control_plane
    plane.install_crds(bayplan("manifests", "--crds"))
    objects = [node("n1"), flavor(), *queue(), job("vast", 9), pod("old", 6, nodeName="n1")]
    plane.kubectl("create", "-f", "-", stdin=json.dumps({"apiVersion": "v1", "kind": "List", "items": objects}))
    with Proxy(plane) as proxy, dashboard(f"--kubeconfig={proxy.kubeconfig}") as view:
        plane.api("DELETE", "/api/v1/nodes/n1")
        summary, waiting = view("summary"), view("waiting")["items"]
        assert proxy.writes == []
    assert (summary["live"], summary["nodes"], summary["resources"]["nvidia.com/gpu"]["used"]) == (False, 1, 6)
    assert [(item["name"], item["verdict"]) for item in waiting] == [("vast", "never")]


def test_a_port_that_is_taken_is_named_and_no_address_is_given():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        done = subprocess.run([BAYPLAN, "dashboard", "--example", f"--port={port}"], capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (2, "")
    assert f"cannot serve the dashboard on 127.0.0.1:{port}" in done.stderr
