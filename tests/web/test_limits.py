"""Callers that ask too much or go wrong, at a `bayplan run` that logs all it can and has little memory and time."""

import json
import re
import shutil
import socket
import ssl
import subprocess
import sys
from collections import Counter
from contextlib import ExitStack, closing, suppress
from types import SimpleNamespace

import pytest

from bayplan.objects.limits import MIB
from bayplan.web import serving
from bayplan.webhooks import server
from tests.support import jobs
from tests.support.capped import CAPPED
from tests.support.controlplane import free_port, wait_until
from tests.support.proxy import Proxy, Reply
from tests.support.web import get

# The allowances' clock stands still, so what they let through does not depend on the machine's speed.
PROGRAM = """
import types
from bayplan.kube import callers
from bayplan.cli.main import main

callers.time = types.SimpleNamespace(monotonic=lambda: 0.0)
main()
"""
LISTENERS = ("health", "metrics", "visibility", "rest", "dashboard", "webhooks")
LEASES = "/apis/coordination.k8s.io/v1/namespaces/default/leases"
TOKEN = "a-callers-secret-0123456789"


@pytest.fixture(scope="module")
def run(control_plane, tmp_path_factory):
    """A standby, which serves every listener and leaves the shared cluster alone."""
    folder, ports = tmp_path_factory.mktemp("capped"), {}
    while len(set(ports.values())) < len(LISTENERS):
        ports = {name: free_port() for name in LISTENERS}
    for made, name in zip(control_plane.serving, ("tls.crt", "tls.key"), strict=True):
        shutil.copy(made, folder / name)
    lease = {"metadata": {"name": "taken"}, "spec": {"holderIdentity": "another", "leaseDurationSeconds": 86400}}
    control_plane.api("POST", LEASES, lease)
    settings = jobs.settings(
        schedulerNames=["bayplan", "yunikorn"],
        yunikornAddress=f"0.0.0.0:{ports['rest']}",
        dashboardAddress=f"0.0.0.0:{ports['dashboard']}",
    )
    kueue = jobs.kueue_configuration(
        leaderElection={"leaderElect": True, "resourceName": "taken", "resourceNamespace": "default"},
        health={"healthProbeBindAddress": f"127.0.0.1:{ports['health']}"},
        metrics={"bindAddress": f"0.0.0.0:{ports['metrics']}"},
        visibilityServer={"bindAddress": "127.0.0.1", "bindPort": ports["visibility"]},
        webhook={"host": "127.0.0.1", "port": ports["webhooks"], "certDir": str(folder)},
        internalCertManagement={"enable": False},
    )
    (config := folder / "config.yaml").write_text(f"{json.dumps(settings)}\n---\n{json.dumps(kueue)}")
    with Proxy(control_plane) as proxy, (log := folder / "log").open("w") as stream:
        options = "--kubeconfig", proxy.kubeconfig, "--config", config, "--log-level", "debug"
        with subprocess.Popen([sys.executable, "-c", CAPPED + PROGRAM, "run", *options], stderr=stream) as process:
            try:
                wait_until(
                    lambda: process.poll() or log.read_text().count('"serving ') == len(LISTENERS), log.read_text
                )
                assert process.poll() is None, log.read_text()
                yield SimpleNamespace(ports=ports, proxy=proxy, log=log)
                assert process.poll() is None, log.read_text()
            finally:
                process.kill()
    control_plane.api("DELETE", f"{LEASES}/taken")


def connect(run, listener, source):
    """Each test calls from a loopback address of its own, and so has its own allowance."""
    link = socket.create_connection(("127.0.0.1", run.ports[listener]), 60, (f"127.0.0.{source}", 0))
    if listener == "health":
        return link
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    return context.wrap_socket(link)


def head(*headers, method="POST"):
    return "\r\n".join([f"{method} /mutate HTTP/1.1", "Host: localhost", *headers, "", ""]).encode()


def statuses(link, count=1):
    """Fewer if the connection ends, as it does after a 429."""
    said = b""
    while len(found := re.findall(rb"HTTP/1\.[01] (\d{3}) ", said)) < count and (more := link.recv(2**16)):
        said += more
    return list(map(int, found))


def status(run, listener, source, request):
    with closing(connect(run, listener, source)) as link:
        link.sendall(request)
        return statuses(link)[0]


def allowance(listener):
    return server.ALLOWANCE if listener == "webhooks" else serving.ALLOWANCE


@pytest.mark.parametrize("listener", LISTENERS)
def test_a_large_request_is_refused_unread(run, listener):
    assert status(run, listener, 2, head(f"Content-Length: {allowance(listener).body + 1}")) == 413
    assert status(run, listener, 2, head(f"Cookie: {'x' * 8191}")) == 400
    assert status(run, listener, 2, head(*(f"X-{n}: 1" for n in range(129)))) == 400


def test_a_body_that_does_not_say_its_size_is_cut_off(run):
    chunk = b"%x\r\n%s\r\n" % (MIB + 1, b" " * (MIB + 1))
    assert status(run, "rest", 3, head("Transfer-Encoding: chunked") + chunk) == 413


@pytest.mark.parametrize(
    ("body", "expected"),
    [(b"[" + b"{}," * 10**7 + b"{}]", 413), (b"[" * 10**6 + b"]" * 10**6, 400)],
    ids=["too many values", "too deep"],
)
def test_a_review_that_would_be_costly_to_decode(run, body, expected):
    assert status(run, "webhooks", 4, head(f"Content-Length: {len(body)}") + body) == expected


@pytest.mark.parametrize("listener", LISTENERS)
def test_a_flood_shuts_out_only_its_sender(run, listener):
    request, seen = head(method="DELETE"), Counter()
    with closing(connect(run, listener, 5)) as link:
        for _ in range(allowance(listener).burst // 100 - 1):
            link.sendall(request * 100)
            seen.update(statuses(link, 100))
        while not seen[429]:
            link.sendall(request)
            (code,) = statuses(link)
            seen[code] += 1
    assert seen[405] == pytest.approx(allowance(listener).burst, abs=1)
    assert status(run, listener, 6, request) == 405


@pytest.mark.parametrize(("listener", "size", "count"), [("health", 1, 64), ("webhooks", 32 * MIB, 4)])
def test_requests_that_never_end_are_bounded_in_number_and_size(run, listener, size, count):
    with ExitStack() as links:
        for _ in range(count):
            links.enter_context(connect(run, listener, 7)).sendall(head(f"Content-Length: {size}"))
        wait_until(lambda: status(run, listener, 7, head("Content-Length: 1") + b"{") == 429, interval=0.2)


def test_connections_past_the_limit_are_closed(run):
    with ExitStack() as links:
        for _ in range(serving.ALLOWANCE.connections):
            link = links.enter_context(connect(run, "health", 8))
            link.sendall(head())
            assert statuses(link) == [405]
        with closing(connect(run, "health", 8)) as extra, suppress(ConnectionResetError):
            assert extra.recv(1) == b""


def test_no_token_reaches_the_log(run, control_plane):
    answers = iter((429, 500))

    def quote(request):
        """As a proxy's error page might."""
        if request.path.endswith("/tokenreviews") and (code := next(answers, None)):
            return Reply(code, b"%s Authorization: %s" % (request.body, request.headers["Authorization"].encode()))
        return None

    run.proxy.before.append(quote)
    assert get(run.ports["metrics"], "/metrics", token=TOKEN).status == 503
    for listener in LISTENERS:
        assert status(run, listener, 9, head(f"Authorization: Bearer {TOKEN}\x00")) == 400
    for listener in ("metrics", "visibility", "rest", "dashboard"):
        assert get(run.ports[listener], f"/api/v1/none?token={TOKEN}", token=TOKEN).status == 401
    assert get(run.ports["metrics"], "/metrics", token=control_plane.token).status == 200
    log = run.log.read_text()
    assert "retrying a request" in log and "(token)" in log
    assert TOKEN not in log and control_plane.token not in log
