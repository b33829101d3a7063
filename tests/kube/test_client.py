import asyncio
import json
import socket
import threading
import time

import pytest

from bayplan.kube import client as client_module
from bayplan.kube.client import ATTEMPTS, CONNECTIONS, connect
from bayplan.kube.errors import ApiError, backoff
from tests.support.controlplane import write_kubeconfig
from tests.support.proxy import Reply

SETTINGS = json.dumps({"metadata": {"name": "settings"}}).encode()


@pytest.fixture
def maps(namespace):
    return f"/api/v1/namespaces/{namespace}/configmaps"


def send(kubeconfig, *arguments, **options):
    async def once():
        async with connect(kubeconfig) as client:
            return json.loads(await client.send(*arguments, **options))

    return asyncio.run(once())


def failure(kubeconfig, *arguments):
    with pytest.raises(ApiError) as caught:
        send(kubeconfig, *arguments)
    return caught.value


def test_create_patch_and_list_with_a_selector(proxy, maps):
    send(proxy.kubeconfig, "POST", maps, SETTINGS)
    patch = b'{"metadata": {"labels": {"team": "ml"}}}'
    send(proxy.kubeconfig, "PATCH", f"{maps}/settings", patch, content_type="application/merge-patch+json")
    assert len(send(proxy.kubeconfig, "GET", maps, params={"labelSelector": "team in (ml, web)"})["items"]) == 1
    assert not send(proxy.kubeconfig, "GET", maps, params={"labelSelector": "team!=ml"})["items"]


def test_a_refusal_carries_the_servers_reason(proxy, maps):
    send(proxy.kubeconfig, "POST", maps, SETTINGS)
    error = failure(proxy.kubeconfig, "POST", maps, SETTINGS)
    assert (error.status, error.reason, error.outcome_unknown) == (409, "AlreadyExists", False)
    assert error.message == 'configmaps "settings" already exists'


def test_a_name_stays_a_name_in_the_path(proxy, maps):
    assert failure(proxy.kubeconfig, "GET", f"{maps}/a b?watch=1").message == 'configmaps "a b?watch=1" not found'


@pytest.mark.parametrize(
    ("method", "status", "tries", "outcome_unknown"),
    [
        pytest.param("POST", 429, ATTEMPTS, False, id="throttled write"),
        pytest.param("POST", 401, ATTEMPTS, False, id="write with stale credentials"),
        pytest.param("POST", 500, 1, True, id="write that the server failed on"),
        pytest.param("PUT", 504, 1, True, id="write that timed out in the server"),
        pytest.param("PUT", 409, 1, False, id="conflict"),
        pytest.param("GET", 503, ATTEMPTS, True, id="read while the server starts"),
        pytest.param("GET", 403, 1, False, id="forbidden read"),
        pytest.param("GET", 302, 1, False, id="redirect"),
    ],
)
def test_only_safe_requests_are_retried_and_not_for_ever(proxy, maps, method, status, tries, outcome_unknown):
    proxy.answer(status, times=None)
    error = failure(proxy.kubeconfig, method, maps)
    assert (error.status, len(proxy.requests), error.outcome_unknown) == (status, tries, outcome_unknown)


def test_a_throttled_write_waits_as_long_as_it_is_told(proxy, maps):
    proxy.answer(429, retry_after=1)
    send(proxy.kubeconfig, "POST", maps, SETTINGS)
    first, second = proxy.writes
    assert second.status == 201
    assert second.at - first.at >= 1


@pytest.mark.parametrize(
    ("method", "path", "body"),
    [
        ("POST", "", b'{"metadata": {"name": "more"}}'),
        ("PUT", "/settings", SETTINGS),
        ("DELETE", "/settings", None),
    ],
)
def test_a_write_whose_reply_is_lost_is_not_sent_again(proxy, maps, method, path, body):
    async def scenario():
        async with connect(proxy.kubeconfig) as client:
            await client.send("POST", maps, SETTINGS)  # leaves a connection to reuse
            proxy.drop_reply()
            await client.send(method, maps + path, body)

    with pytest.raises(ApiError) as caught:
        asyncio.run(scenario())
    assert (caught.value.status, caught.value.outcome_unknown) == (0, True)
    assert [write.succeeded for write in proxy.writes] == [True, True]


def test_a_read_whose_reply_is_lost_is_sent_again(proxy, maps):
    proxy.drop_reply(times=2)
    assert send(proxy.kubeconfig, "GET", maps)["kind"] == "ConfigMapList"
    assert len(proxy.requests) == 3


def test_a_write_that_gets_no_answer_times_out(proxy, maps, monkeypatch):
    monkeypatch.setattr(client_module, "REQUEST_SECONDS", 1)
    given_up = threading.Event()
    proxy.on_reply(lambda _: given_up.wait())
    try:
        error = failure(proxy.kubeconfig, "POST", maps, SETTINGS)
    finally:
        given_up.set()
    assert (error.status, error.reason, error.outcome_unknown) == (0, "Timeout", True)


def test_a_load_balancers_plain_answer_is_reported(proxy, maps):
    proxy.before.append(lambda _: Reply(502, b"no healthy upstream\n", {"Retry-After": "Fri, 25 Dec 2026 20:00:00"}))
    assert str(failure(proxy.kubeconfig, "POST", maps, SETTINGS)) == "502 Bad Gateway: no healthy upstream"


def test_a_write_is_retried_while_nothing_listens(control_plane, tmp_path, caplog):
    caplog.set_level("DEBUG", "bayplan.kube")
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        server = f"https://127.0.0.1:{closed.getsockname()[1]}"
        kubeconfig = write_kubeconfig(tmp_path / "config", control_plane.cluster | {"server": server}, {})
        error = failure(kubeconfig, "POST", "/api/v1/nodes", b"{}")
    assert error.status == 0
    assert server in error.message
    assert caplog.messages.count("retrying a request") == ATTEMPTS - 1


def test_a_configured_rate_limit_spaces_requests_after_the_burst(proxy):
    async def scenario():
        async with connect(proxy.kubeconfig, requests_per_second=20, burst=5) as client:
            began = time.monotonic()
            await asyncio.gather(*(client.send("GET", "/version") for _ in range(15)))
            return began

    began = asyncio.run(scenario())
    assert proxy.requests[-1].at - began >= 0.49


def test_watches_leave_connections_for_writes(control_plane, maps):
    version = control_plane.api("GET", maps)["metadata"]["resourceVersion"]

    async def scenario():
        async with connect(control_plane.kubeconfig) as client:
            await client.send("POST", maps, SETTINGS)
            params = {"watch": "true", "resourceVersion": version}
            watches = [client.stream(maps, params, 120) for _ in range(CONNECTIONS + 1)]
            await asyncio.gather(*map(anext, watches))
            answer = await client.send("DELETE", f"{maps}/settings")
            await asyncio.gather(*(watch.aclose() for watch in watches))
            return json.loads(answer)

    assert asyncio.run(scenario())["status"] == "Success"


@pytest.mark.parametrize(("failures", "least", "most"), [(1, 0.1, 0.2), (3, 0.4, 0.8), (100_000, 5, 10)])
def test_backoff_grows_to_a_cap_and_is_spread_out(failures, least, most):
    waits = {backoff(failures) for _ in range(50)}
    assert least <= min(waits) < max(waits) <= most
