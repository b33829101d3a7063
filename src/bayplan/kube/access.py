"""Where the API server is and who bayplan is to it, from a kubeconfig or the pod's service account."""

import base64
import math
import os
import re
import ssl
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from yarl import URL

from bayplan.kube.kubeconfig import User, select
from bayplan.kube.proxies import proxy_for
from bayplan.objects.errors import InputError

SERVICE_ACCOUNT = Path("/var/run/secrets/kubernetes.io/serviceaccount")
TOKEN_REREAD_SECONDS = 60.0  # the kubelet replaces a token at least two minutes before it ends

# The `kubernetes` package's messages quote whole entries, secrets included.
_QUOTED_ENTRY = re.compile(r"/\{.*\}", re.DOTALL)


@dataclass(frozen=True)
class Access:
    server: str
    tls: ssl.SSLContext
    authorization: str = field(repr=False)
    reload: Callable[[], "Access"] = field(repr=False)  # the same source, read again; blocks
    stale_at: float = math.inf  # Unix time
    tls_server_name: str | None = None
    proxy: str | None = field(default=None, repr=False)


def load_access(kubeconfig: Path | None, context: str | None = None) -> Access:
    """Looks where kubectl does. Blocks while an exec plugin runs. Raises InputError."""
    if kubeconfig:
        paths = [kubeconfig]
    elif listed := os.environ.get("KUBECONFIG"):
        paths = [Path(path).expanduser() for path in listed.split(os.pathsep) if path]
    else:
        paths = [Path.home() / ".kube" / "config"]
        if not paths[0].exists() and not context:
            if host := os.environ.get("KUBERNETES_SERVICE_HOST"):
                return _from_service_account(host, os.environ.get("KUBERNETES_SERVICE_PORT", "443"))
            raise InputError(f"no cluster to connect to: give --kubeconfig, set KUBECONFIG, or create {paths[0]}")
    return _from_kubeconfig(paths, context)


def _from_service_account(host: str, port: str) -> Access:
    with blaming(f"service account {SERVICE_ACCOUNT}"):
        server = URL.build(scheme="https", host=host, port=int(port))
        return Access(
            server=str(server),
            authorization=authorization_header(f"Bearer {(SERVICE_ACCOUNT / 'token').read_text()}"),
            tls=tls_context(str(SERVICE_ACCOUNT / "ca.crt")),
            reload=partial(_from_service_account, host, port),
            stale_at=time.time() + TOKEN_REREAD_SECONDS,
            proxy=proxy_for(server),
        )


def _from_kubeconfig(paths: list[Path], context: str | None) -> Access:
    with blaming(f"kubeconfig {os.pathsep.join(map(str, paths))}"), ExitStack() as files:
        selected = select(paths, context)
        cluster, user, folder = selected.cluster, selected.user, selected.user_folder
        server = URL(cluster.server)
        if server.scheme not in ("http", "https") or not server.host or server.user:
            raise InputError("the cluster's server must be an address like https://host:6443")
        if user.impersonated:
            raise InputError("impersonation (the user's `as` field) is not supported")
        authority = certificate = key = None
        authorization, stale_at = "", math.inf
        if server.scheme == "https":  # as in kubectl, credentials are never sent in the clear
            inline, path = cluster.certificate_authority_data, cluster.certificate_authority
            authority = _pem_file(inline, path, selected.cluster_folder, files)
            if user.exec or user.auth_provider:
                from bayplan.kube.credential_plugins import run_plugin

                authorization, certificate, key, stale_at = run_plugin(selected)
            else:
                authorization = _authorization_of(user, folder)
                certificate = _pem_file(user.client_certificate_data, user.client_certificate, folder, files)
                key = _pem_file(user.client_key_data, user.client_key, folder, files)
        return Access(
            server=str(server).rstrip("/"),
            tls=tls_context(authority, certificate, key, not cluster.insecure_skip_tls_verify),
            authorization=authorization_header(authorization),
            reload=partial(_from_kubeconfig, paths, context),
            stale_at=stale_at,
            tls_server_name=cluster.tls_server_name or None,
            proxy=proxy_for(server, cluster.proxy_url),
        )


def _authorization_of(user: User, folder: Path) -> str:
    if token := user.token or (user.token_file and (folder / user.token_file).read_text()):
        return f"Bearer {token}"
    if user.username and user.password:
        return "Basic " + base64.b64encode(f"{user.username}:{user.password}".encode()).decode()
    return ""


def _pem_file(inline: bytes | None, path: str | None, folder: Path, files: ExitStack) -> str | None:
    """`ssl` takes a key only from a path, so inline data lies in a private folder until `files` is closed."""
    if inline:
        file = Path(files.enter_context(TemporaryDirectory())) / "pem"
        file.write_bytes(inline)
        return str(file)
    if path and not (folder / path).is_file():
        raise InputError(f"there is no file {folder / path}")
    return str(folder / path) if path else None


def tls_context(
    authority: str | None, certificate: str | None = None, key: str | None = None, verify: bool = True
) -> ssl.SSLContext:
    context = ssl.create_default_context(cafile=authority)
    # Accept what kubectl does, on every Python: an intermediate as the authority, and no optional extensions.
    context.verify_flags = context.verify_flags & ~ssl.VERIFY_X509_STRICT | ssl.VERIFY_X509_PARTIAL_CHAIN
    if not verify:
        context.check_hostname = False
        context.verify_mode = ssl.CERT_NONE
    if certificate:
        context.load_cert_chain(certificate, key, password="")
    return context


def authorization_header(authorization: str) -> str:
    authorization = authorization.strip()
    if not (authorization.isascii() and authorization.isprintable()):
        raise InputError("the token has a line break or another character that cannot be sent")
    return authorization


@contextmanager
def blaming(source: str) -> Iterator[None]:
    """Turns any failure into an InputError that names the source and quotes none of its content."""
    try:
        yield
    except Exception as error:
        if isinstance(error, ssl.SSLError):
            problem = f"a certificate or key cannot be used: {error}"
        elif isinstance(error, InputError | OSError) or type(error).__name__ == "ConfigException":
            problem = _QUOTED_ENTRY.sub("", str(error)).removeprefix("Invalid kube-config file. ")
        else:
            problem = f"its content does not have the expected form ({type(error).__name__})"
        raise InputError(f"{source}: {problem}") from None
