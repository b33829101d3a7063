"""Access from a kubeconfig that someone else wrote, which may neither read a file nor run a program."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

import msgspec
from msgspec import Struct
from yarl import URL

from bayplan.kube.access import Access, authorization_header, blaming, tls_context
from bayplan.kube.proxies import proxy_for
from bayplan.objects.errors import InputError
from bayplan.objects.meta import Json
from bayplan.objects.yaml_values import yaml_to_json

_REFUSED = {
    "exec": "it would run a program",
    "auth-provider": "it would run a plugin",
    "tokenFile": "it would read a local file; use token",
    "client-certificate": "it would read a local file; use client-certificate-data",
    "client-key": "it would read a local file; use client-key-data",
    "certificate-authority": "it would read a local file; use certificate-authority-data",
    "insecure-skip-tls-verify": "it would send credentials to an unverified server",
    **dict.fromkeys(("username", "password"), "use a token or a client certificate"),
    **dict.fromkeys(("as", "as-uid", "as-groups", "as-user-extra"), "impersonation is not supported"),
}


class _Entry(Struct):
    name: str = ""
    cluster: Json | None = None
    user: Json | None = None
    context: Json | None = None


class _Config(Struct, rename="kebab"):
    current_context: str | None = None
    clusters: list[_Entry] | None = None
    users: list[_Entry] | None = None
    contexts: list[_Entry] | None = None


class _Cluster(Struct, rename="kebab"):
    server: str = ""
    certificate_authority_data: bytes | None = None
    tls_server_name: str | None = None
    proxy_url: str | None = None


class _User(Struct, rename="kebab"):
    token: str | None = None
    client_certificate_data: bytes | None = None
    client_key_data: bytes | None = None


def inline_access(kubeconfig: bytes) -> Access:
    """Raises InputError, which quotes none of the content."""
    with blaming("kubeconfig"):
        document = next(yaml_to_json(kubeconfig), None)
        if not document:
            raise InputError("it is empty")
        config = msgspec.json.decode(document.json, type=_Config)
        for entry in (*(config.clusters or ()), *(config.users or ())):
            for field, value in (*(entry.cluster or {}).items(), *(entry.user or {}).items()):
                if field in _REFUSED and value not in (None, False, ""):
                    raise InputError(f"{field} is not allowed: {_REFUSED[field]}")
        context = _named(config.contexts, config.current_context, "current-context").context or {}
        cluster = _named(config.clusters, context.get("cluster"), "the context's cluster").cluster
        user = _named(config.users, context.get("user"), "the context's user").user
        return _access(msgspec.convert(cluster or {}, _Cluster), msgspec.convert(user or {}, _User))


def _named(entries: list[_Entry] | None, name: str | None, what: str) -> _Entry:
    for entry in entries or ():
        if entry.name == name:
            return entry
    raise InputError(f"{what} is not set, or names no entry")


def _access(cluster: _Cluster, user: _User) -> Access:
    server = URL(cluster.server)
    if server.scheme != "https" or not server.host or server.user or server.password or server.query_string:
        raise InputError("the cluster's server must be an address like https://host:6443")
    with (
        _as_file(cluster.certificate_authority_data) as authority,
        _as_file(user.client_certificate_data) as certificate,
        _as_file(user.client_key_data) as key,
    ):
        tls = tls_context(authority, certificate, key)
    access: Access = Access(
        server=str(server).rstrip("/"),
        tls=tls,
        authorization=authorization_header(f"Bearer {user.token}" if user.token else ""),
        reload=lambda: access,
        tls_server_name=cluster.tls_server_name or None,
        proxy=proxy_for(server, cluster.proxy_url),
    )
    return access


@contextmanager
def _as_file(data: bytes | None) -> Iterator[str | None]:
    """`ssl` takes a key only from a path. This one is in memory."""
    if not data:
        yield None
        return
    with os.fdopen(os.memfd_create("kubeconfig"), "wb") as file:
        file.write(data)
        file.flush()
        yield f"/proc/self/fd/{file.fileno()}"
