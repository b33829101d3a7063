import asyncio
import base64
import json
import os
import shutil
import sys
import traceback

import pytest

from bayplan.kube import access
from bayplan.kube.client import connect
from bayplan.kube.errors import ApiError
from bayplan.objects.errors import InputError
from tests.support.controlplane import Authority, write_kubeconfig

SECRET = "s3cret-token"
REVIEW = b'{"apiVersion": "authentication.k8s.io/v1", "kind": "SelfSubjectReview"}'


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    """No test finds the cluster of whoever runs it."""
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.delenv("KUBECONFIG", raising=False)
    monkeypatch.delenv("KUBERNETES_SERVICE_HOST", raising=False)


@pytest.fixture
def account_token(control_plane, namespace):
    control_plane.kubectl("-n", namespace, "create", "serviceaccount", "scheduler")
    yield control_plane.kubectl("-n", namespace, "create", "token", "scheduler").strip()
    control_plane.kubectl("-n", namespace, "delete", "serviceaccount", "scheduler")


async def ask_name(client):
    answer = await client.send("POST", "/apis/authentication.k8s.io/v1/selfsubjectreviews", REVIEW)
    return json.loads(answer)["status"]["userInfo"]["username"].rpartition(":")[2]


def names(kubeconfig, *steps, **options):
    """Who the server takes the client for: at first, and after each step."""

    async def scenario():
        async with connect(kubeconfig, **options) as client:
            found = [await ask_name(client)]
            for step in steps:
                step()
                found.append(await ask_name(client))
            return found

    return asyncio.run(scenario())


def plugin(script):
    return {
        "exec": {"apiVersion": "client.authentication.k8s.io/v1", "command": sys.executable, "args": ["-c", script]}
    }


def issue(folder, **status):
    """Sets what the plugin that is returned prints."""
    credential = {"apiVersion": "client.authentication.k8s.io/v1", "kind": "ExecCredential", "status": status}
    (folder / "credential").write_text(json.dumps(credential))
    return plugin("print(open('credential').read()); open('runs', 'a').write('.')")


def encoded(path):
    return base64.b64encode(path.read_bytes()).decode()


def test_client_certificate_in_files_beside_the_kubeconfig(control_plane, tmp_path):
    for file in control_plane.authority.issue("ada"):
        shutil.copy(file, tmp_path)
    user = {"client-certificate": "ada.crt", "client-key": "ada.key"}
    assert names(write_kubeconfig(tmp_path / "config", control_plane.cluster, user)) == ["ada"]


def test_certificates_inside_the_kubeconfig(control_plane, tmp_path):
    certificate, key = control_plane.authority.issue("ada")
    cluster = {"server": control_plane.url + "/", "certificate-authority-data": encoded(control_plane.ca)}
    user = {"client-certificate-data": encoded(certificate), "client-key-data": encoded(key)}
    assert names(write_kubeconfig(tmp_path / "config", cluster, user)) == ["ada"]


def test_a_token_file_is_read_again_when_its_token_is_refused(control_plane, tmp_path):
    (tmp_path / "token").write_text("revoked\n")
    kubeconfig = write_kubeconfig(tmp_path / "config", control_plane.cluster, {"tokenFile": "token"})

    async def scenario():
        async with connect(kubeconfig) as client:
            (tmp_path / "token").write_text(f"{control_plane.token}\r\n")
            return await ask_name(client)

    assert asyncio.run(scenario()) == "admin"


def test_an_exec_plugin_runs_once_for_all_the_requests_that_were_refused(control_plane, tmp_path):
    kubeconfig = write_kubeconfig(tmp_path / "config", control_plane.cluster, issue(tmp_path, token="revoked"))

    async def scenario():
        async with connect(kubeconfig) as client:
            issue(tmp_path, token=control_plane.token)
            return await asyncio.gather(*(ask_name(client) for _ in range(10)))

    assert asyncio.run(scenario()) == ["admin"] * 10
    assert (tmp_path / "runs").read_text() == ".."


def test_an_exec_plugin_runs_again_when_its_credential_expires(control_plane, tmp_path):
    user = issue(tmp_path, token=control_plane.token, expirationTimestamp="2020-01-01T00:00:00Z")
    certificate, key = (file.read_text() for file in control_plane.authority.issue("ada"))

    def renew():
        issue(tmp_path, clientCertificateData=certificate, clientKeyData=key)

    assert names(write_kubeconfig(tmp_path / "config", control_plane.cluster, user), renew) == ["admin", "ada"]


def test_credentials_for_another_server_are_not_taken_on_reload(control_plane, proxy, tmp_path, caplog):
    user = issue(tmp_path, token=control_plane.token, expirationTimestamp="2020-01-01T00:00:00Z")
    kubeconfig = write_kubeconfig(tmp_path / "config", control_plane.cluster, user)
    assert names(kubeconfig, lambda: write_kubeconfig(kubeconfig, proxy.cluster, {"token": SECRET})) == ["admin"] * 2
    assert "cannot reload credentials" in caplog.messages


def test_in_a_pod_the_service_account_is_used_and_its_token_rotates(
    control_plane, account_token, tmp_path, monkeypatch
):
    monkeypatch.setattr(access, "SERVICE_ACCOUNT", tmp_path)
    monkeypatch.setattr(access, "TOKEN_REREAD_SECONDS", 0)
    monkeypatch.setenv("KUBERNETES_SERVICE_HOST", "127.0.0.1")
    monkeypatch.setenv("KUBERNETES_SERVICE_PORT", str(control_plane.port))
    shutil.copy(control_plane.ca, tmp_path / "ca.crt")
    (tmp_path / "token").write_text(account_token)
    assert names(None, lambda: (tmp_path / "token").write_text(control_plane.token)) == ["scheduler", "admin"]


def test_the_home_folders_kubeconfig_is_the_default(control_plane, tmp_path):
    (tmp_path / ".kube").mkdir()
    (tmp_path / ".kube" / "config").write_text("\ufeff" + control_plane.kubeconfig.read_text() + "\r\n")
    assert names(None) == ["admin"]


def test_listed_kubeconfigs_merge_and_the_first_current_context_wins(control_plane, tmp_path, monkeypatch):
    certificate, key = control_plane.authority.issue("ada")
    second = {
        "current-context": "ada",
        "users": [{"name": "ada", "user": {"client-certificate": str(certificate), "client-key": str(key)}}],
        "contexts": [{"name": "ada", "context": {"cluster": "test", "user": "ada"}}],
    }
    (tmp_path / "second").write_text(json.dumps(second))
    files = [tmp_path / "absent", control_plane.kubeconfig, tmp_path / "second"]
    monkeypatch.setenv("KUBECONFIG", os.pathsep.join(map(str, files)))
    assert names(None) == ["admin"]
    assert names(None, context="ada") == ["ada"]


@pytest.mark.parametrize(
    ("stranger", "settings", "accepted"),
    [
        pytest.param(True, {}, False, id="another authority"),
        pytest.param(True, {"insecure-skip-tls-verify": True}, True, id="verification off"),
        pytest.param(False, {"tls-server-name": "localhost"}, True, id="a name in the certificate"),
        pytest.param(False, {"tls-server-name": "other.invalid"}, False, id="a name not in the certificate"),
    ],
)
def test_the_servers_certificate_is_checked(control_plane, tmp_path, stranger, settings, accepted):
    authority = Authority(tmp_path).certificate if stranger else control_plane.ca
    cluster = control_plane.cluster | {"certificate-authority": str(authority)} | settings
    kubeconfig = write_kubeconfig(tmp_path / "config", cluster, {"token": control_plane.token})
    if accepted:
        assert names(kubeconfig) == ["admin"]
    else:
        with pytest.raises(ApiError, match="certificate verify failed"):
            names(kubeconfig)


def test_a_refused_token_reaches_no_message_or_log(control_plane, tmp_path, caplog):
    caplog.set_level("DEBUG")
    with pytest.raises(ApiError, match="401 Unauthorized") as caught:
        names(write_kubeconfig(tmp_path / "config", control_plane.cluster, {"token": SECRET}))
    assert SECRET not in f"{traceback.format_exception(caught.value)} {[vars(r) for r in caplog.records]}"


def test_no_token_is_sent_without_tls(control_plane, tmp_path):
    cluster = {"server": f"http://127.0.0.1:{control_plane.port}"}
    assert not access.load_access(write_kubeconfig(tmp_path / "config", cluster, {"token": SECRET})).authorization


def entries(cluster=None, user=None):
    return lambda path, usual: write_kubeconfig(path, usual | (cluster or {}), user or {"token": SECRET})


def text(content):
    return lambda path, _: path.write_text(content)


BROKEN = {
    "missing": (lambda *_: None, "no such file"),
    "a folder": (lambda path, _: path.mkdir(), "Is a directory"),
    "empty": (text(""), "file is empty"),
    "not YAML": (text(f"users:\n- user: {{token: *{SECRET}"), "line 2 is not valid YAML"),
    "a token file by mistake": (text(SECRET), "does not have the expected form"),
    "no current context": (text("clusters: []"), "current-context is not set"),
    "unknown context": (text("current-context: prod"), "name prod"),
    "token indented too little": (
        text(
            "current-context: c\ncontexts: [{name: c, context: {cluster: c, user: u}}]\n"
            f"users: [{{name: u, token: {SECRET}}}]"
        ),
        "Expected key user",
    ),
    "server with no scheme": (entries({"server": "127.0.0.1"}), "server must be an address"),
    "authority missing": (entries({"certificate-authority": "gone.crt"}), "gone.crt"),
    "authority garbled": (entries({"certificate-authority-data": "bm90IHBlbQ=="}), "certificate or key cannot be used"),
    "SOCKS proxy": (entries({"proxy-url": f"socks5://me:{SECRET}@127.0.0.1"}), "proxy-url must begin"),
    "token file missing": (entries(user={"tokenFile": "gone"}), "gone"),
    "token wrapped over two lines": (entries(user={"token": f"{SECRET}\nmore"}), "line break"),
    "plugin fails": (entries(user=plugin("exit('please log in')")), "exec plugin failed.*please log in"),
    "plugin prints a bare token": (entries(user=plugin(f"print('{SECRET}')")), "exec plugin failed"),
    "impersonation": (entries(user={"token": SECRET, "as": "ada"}), "impersonation"),
}


@pytest.mark.parametrize(("write", "problem"), BROKEN.values(), ids=BROKEN)
def test_a_broken_kubeconfig_is_named_and_not_quoted(control_plane, tmp_path, caplog, write, problem):
    write(tmp_path / "config", control_plane.cluster)
    with pytest.raises(InputError, match=problem) as caught:
        names(tmp_path / "config")
    assert str(caught.value).startswith(f"kubeconfig {tmp_path / 'config'}: ")
    assert SECRET not in "".join(traceback.format_exception(caught.value)) + caplog.text


def test_with_no_cluster_anywhere_the_message_says_where_to_name_one():
    with pytest.raises(InputError, match=r"--kubeconfig.*KUBECONFIG.*\.kube/config"):
        names(None)
