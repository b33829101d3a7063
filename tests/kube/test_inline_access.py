import asyncio

import pytest

from bayplan.kube.client import connect_with
from bayplan.kube.inline_access import inline_access
from bayplan.objects.errors import InputError
from tests.support.checks import encoded, inline_cluster, kubeconfig

TOKEN = "s3cret-token"


@pytest.mark.parametrize(
    ("part", "field"),
    [
        ("user", "exec"),
        ("user", "auth-provider"),
        ("user", "tokenFile"),
        ("user", "client-certificate"),
        ("user", "client-key"),
        ("user", "as"),
        ("cluster", "certificate-authority"),
        ("cluster", "insecure-skip-tls-verify"),
    ],
)
def test_what_would_run_a_program_or_read_a_file_is_refused_by_name(tmp_path, part, field):
    parts = {"cluster": {"server": "https://worker.invalid"}, "user": {"token": TOKEN}}
    parts[part][field] = {} if field in ("exec", "auth-provider") else str(tmp_path / "file")
    with pytest.raises(InputError, match=f"^kubeconfig: {field} is not allowed: "):
        inline_access(kubeconfig(**parts))


BROKEN = {
    "an empty one": (b"", "empty"),
    "a bare token": (TOKEN.encode(), "expected form"),
    "bad YAML": (f"users: [*{TOKEN}".encode(), "kubeconfig"),
    "no context": (b"kind: Config", "current-context"),
    "plain HTTP": (kubeconfig({"server": "http://worker.invalid"}, {"token": TOKEN}), "https://"),
    "a password in the address": (kubeconfig({"server": f"https://:{TOKEN}@worker.invalid"}, {}), "https://"),
    "a token of two lines": (kubeconfig({"server": "https://worker.invalid"}, {"token": f"{TOKEN}\nx"}), "line break"),
}


@pytest.mark.parametrize(("data", "message"), BROKEN.values(), ids=BROKEN)
def test_a_broken_one_is_refused_without_being_quoted(data, message):
    with pytest.raises(InputError, match=message) as refused:
        inline_access(data)
    assert TOKEN not in str(refused.value)


def test_a_client_certificate_works(control_plane):
    certificate, key = control_plane.authority.issue("manager", ["system:masters"])
    user = {"client-certificate-data": encoded(certificate.read_bytes()), "client-key-data": encoded(key.read_bytes())}

    async def read():
        async with connect_with(inline_access(kubeconfig(inline_cluster(control_plane), user))) as client:
            return await client.send("GET", "/api/v1/namespaces/default")

    assert b'"name":"default"' in asyncio.run(read())
