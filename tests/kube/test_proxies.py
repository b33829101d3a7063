import asyncio
import json
from base64 import b64encode
from contextlib import suppress

import pytest
from yarl import URL

from bayplan.kube import access
from bayplan.kube.client import connect_with
from bayplan.kube.inline_access import inline_access
from bayplan.kube.proxies import proxy_for
from bayplan.objects.errors import InputError
from tests.support.controlplane import write_kubeconfig

PROXY = "http://proxy.test:3128"


@pytest.fixture(autouse=True)
def environment(monkeypatch):
    for name in ("HTTPS_PROXY", "HTTP_PROXY", "NO_PROXY"):
        monkeypatch.delenv(name, raising=False)
        monkeypatch.delenv(name.lower(), raising=False)


@pytest.mark.parametrize(
    ("host", "no_proxy", "direct"),
    [
        ("api.corp.test", "", False),
        ("localhost:6443", "", True),
        ("127.8.0.1", "", True),
        ("[::1]:6443", "", True),
        ("api.corp.test", "a.test, *", True),
        ("api.corp.test", "CORP.test", True),
        ("corp.test", "corp.test", True),
        ("mycorp.test", "corp.test", False),
        ("api.corp.test", ".corp.test", True),
        ("api.corp.test", "*.corp.test", True),
        ("corp.test", ".corp.test,*.corp.test", False),
        ("corp.test", "corp.test:443", True),
        ("corp.test:6443", "corp.test:443", False),
        ("192.0.2.7:6443", "a.test, 192.0.2.9/24", True),
        ("192.0.2.7", "192.0.2.128/25,2001:db8::/32,2.7", False),
        ("192.0.2.7:6443", "192.0.2.7:6443", True),
        ("192.0.2.7", "192.0.2.7:6443", False),
        ("[2001:db8::1]", "2001:db8::/32", True),
        ("[2001:db8::1]", "2001:db8:0::1", True),
        ("[2001:db8::1]:6443", "[2001:db8::1]:6443", True),
        ("corp.test", ",:443,192.0.2.0/99,[", False),
    ],
)
def test_no_proxy_is_read_as_kubectl_reads_it(monkeypatch, host, no_proxy, direct):
    monkeypatch.setenv("HTTPS_PROXY", PROXY)
    monkeypatch.setenv("no_proxy", no_proxy)
    assert proxy_for(URL(f"https://{host}")) == (None if direct else PROXY)


def test_which_setting_wins(monkeypatch):
    server = URL("https://corp.test")
    monkeypatch.setenv("HTTP_PROXY", "plain.test")
    assert (proxy_for(server), proxy_for(server.with_scheme("http"))) == (None, "http://plain.test")
    monkeypatch.setenv("https_proxy", "lower.test:80")
    assert proxy_for(server) == "http://lower.test:80"
    monkeypatch.setenv("HTTPS_PROXY", PROXY)
    assert proxy_for(server) == PROXY
    monkeypatch.setenv("NO_PROXY", "*")
    assert proxy_for(server, "https://own.test") == "https://own.test"


def test_a_proxy_that_cannot_be_used_is_named_and_not_quoted(monkeypatch):
    monkeypatch.setenv("HTTPS_PROXY", "socks5://me:s3cret@proxy.test")
    with pytest.raises(InputError, match=r"^HTTPS_PROXY must begin with http:// or https://, followed by a host$"):
        proxy_for(URL("https://corp.test"))


def test_a_pod_on_its_service_account_follows_the_environment(control_plane, tmp_path, monkeypatch):
    (tmp_path / "ca.crt").write_bytes(control_plane.ca.read_bytes())
    (tmp_path / "token").write_text("token")
    monkeypatch.setattr(access, "SERVICE_ACCOUNT", tmp_path)
    monkeypatch.delenv("KUBECONFIG", raising=False)
    for name, value in {"HOME": str(tmp_path), "KUBERNETES_SERVICE_HOST": "192.0.2.1", "HTTPS_PROXY": PROXY}.items():
        monkeypatch.setenv(name, value)
    assert access.load_access(None).proxy == PROXY
    monkeypatch.setenv("NO_PROXY", "192.0.2.0/24")
    assert access.load_access(None).proxy is None


@pytest.mark.parametrize(
    "load", [access.load_access, lambda path: inline_access(path.read_bytes())], ids=["own", "worker"]
)
def test_a_server_that_only_the_proxy_knows_is_reached(control_plane, tmp_path, monkeypatch, load):
    cluster = {
        "server": "https://cluster.test:6443",
        "tls-server-name": "127.0.0.1",
        "certificate-authority-data": b64encode(control_plane.ca.read_bytes()).decode(),
    }
    kubeconfig = write_kubeconfig(tmp_path / "config", cluster, {"token": control_plane.token})
    asked = []

    async def copy(reader, writer):
        with suppress(OSError):
            while data := await reader.read(2**16):
                writer.write(data)
        writer.close()

    async def tunnel(reader, writer):
        asked.append(await reader.readuntil(b"\r\n\r\n"))
        answers, requests = await asyncio.open_connection("127.0.0.1", control_plane.port)
        writer.write(b"HTTP/1.1 200 OK\r\n\r\n")
        await asyncio.gather(copy(reader, requests), copy(answers, writer))

    async def fetch():
        async with await asyncio.start_server(tunnel, "127.0.0.1") as proxy:
            monkeypatch.setenv("HTTPS_PROXY", f"me:word@127.0.0.1:{proxy.sockets[0].getsockname()[1]}")
            found = load(kubeconfig)
            assert found.proxy  # or the name would be looked up
            async with connect_with(found) as client:
                return await client.send("GET", "/api/v1/namespaces/kube-system")

    assert json.loads(asyncio.run(fetch()))["kind"] == "Namespace"
    (request,) = asked
    assert request.startswith(b"CONNECT cluster.test:6443 ")
    assert b"Proxy-Authorization: Basic bWU6d29yZA==" in request
    assert control_plane.token.encode() not in request
