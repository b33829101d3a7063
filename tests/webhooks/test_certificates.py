import ssl
from contextlib import suppress
from datetime import UTC, datetime, timedelta

import pytest

from bayplan.kube.identity import Identity
from bayplan.objects.errors import InputError
from bayplan.webhooks.certificates import renewed

NOW, HOSTS = datetime.now(UTC), ["hooks.example.svc"]


def made(days_ago=0):
    return renewed({}, HOSTS, NOW - timedelta(days=days_ago))


def presented(identity, authorities):
    """The certificate that a client which trusts these sees, over a connection in memory."""
    up, down = ssl.MemoryBIO(), ssl.MemoryBIO()
    trust = ssl.create_default_context(cadata=authorities.decode())
    client = trust.wrap_bio(down, up, server_hostname=HOSTS[0])
    server = identity.context.wrap_bio(up, down, server_side=True)
    for side in (client, server) * 3:
        with suppress(ssl.SSLWantReadError):
            side.do_handshake()
    return ssl.DER_cert_to_PEM_cert(client.getpeercert(binary_form=True)).encode()


def is_trusted(files, authorities):
    identity = Identity(only_tls13=False)
    identity.use(files["tls.crt"], files["tls.key"])
    return presented(identity, authorities) == files["tls.crt"]


SERVING, EVERYTHING = {"tls.crt", "tls.key"}, {"tls.crt", "tls.key", "ca.crt", "ca.key"}
REPLACED = {
    "seven months old": (made(210), set()),
    "nine months old": (made(270), SERVING),
    "expired": (made(400), SERVING),
    "all expired": (made(4000), EVERYTHING),
    "made for another host": (renewed({}, ["127.0.0.1"], NOW), SERVING),
    "a key that does not match": (made() | {"tls.key": made()["tls.key"]}, SERVING),
    "from another authority": (made() | {name: data for name, data in made().items() if name in SERVING}, SERVING),
    "garbage": (dict.fromkeys(EVERYTHING, b"?"), EVERYTHING),
}


@pytest.mark.parametrize(("stored", "replaced"), REPLACED.values(), ids=REPLACED)
def test_only_what_is_due_or_broken_is_replaced(stored, replaced):
    files = renewed(stored, HOSTS, NOW)
    assert {name for name in files if files[name] != stored[name]} == replaced
    assert is_trusted(files, files["ca.crt"])
    assert renewed(files, HOSTS, NOW) == files


def test_a_new_authority_is_trusted_before_it_signs():
    old = renewed(made(2500), HOSTS, NOW - timedelta(days=300))
    both = renewed(old, HOSTS, NOW - timedelta(hours=2))
    assert (both["tls.crt"], both["ca.key"] != old["ca.key"]) == (old["tls.crt"], True)
    new = renewed(both, HOSTS, NOW)
    assert new["tls.crt"] != old["tls.crt"]
    assert is_trusted(old, both["ca.crt"])
    assert is_trusted(new, both["ca.crt"])


def test_a_mounted_certificate_is_reloaded_once_both_files_have_changed(tmp_path):
    first, second, identity = made(), made(1), Identity(only_tls13=True)
    with pytest.raises(InputError, match=r"webhook\.certDir"):
        identity.follow(tmp_path)
    for name in SERVING:
        (tmp_path / name).write_bytes(first[name])
    identity.follow(tmp_path)
    (tmp_path / "tls.crt").write_bytes(second["tls.crt"])
    assert presented(identity, first["ca.crt"]) == first["tls.crt"]
    (tmp_path / "tls.key").write_bytes(second["tls.key"])
    assert presented(identity, second["ca.crt"]) == second["tls.crt"]
