"""Where the API server is and who bayplan is to it, from a kubeconfig or the pod's service account."""

import logging
import math
import os
import re
import ssl
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from yarl import URL

from bayplan.kube.proxies import proxy_for
from bayplan.objects.errors import InputError

SERVICE_ACCOUNT = Path("/var/run/secrets/kubernetes.io/serviceaccount")
TOKEN_REREAD_SECONDS = 60.0  # the kubelet replaces a token at least two minutes before it ends

# The loader's messages quote whole entries, secrets included.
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
    namespace: str = "default"  # where kubectl would look without -n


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
            namespace=own.read_text().strip() if (own := SERVICE_ACCOUNT / "namespace").exists() else "default",
        )


def _from_kubeconfig(paths: list[Path], context: str | None) -> Access:
    joined = os.pathsep.join(map(str, paths))
    with blaming(f"kubeconfig {joined}"):
        if not any(path.exists() for path in paths):
            raise InputError("no such file")
        # A quarter of a second and 20 MiB, which a pod on its service account never pays.
        from kubernetes.config import kube_config

        library: Any = kube_config  # it has no annotations
        merged = library.KubeConfigMerger(joined)
        # For kubectl the first file that names a context wins; the library would take the last.
        named = (file.get("current-context") for file in merged.config_files.values())
        context = context or next(filter(None, named), None)
        if not context:
            raise InputError("current-context is not set")
        loader = library.KubeConfigLoader(merged.config, active_context=context, config_base_path=None)
        found = _run_loader(loader)
        server = URL(found.host)
        if server.scheme not in ("http", "https") or not server.host or server.user:
            raise InputError("the cluster's server must be an address like https://host:6443")
        # As in kubectl, credentials are never sent in the clear.
        authorization = next(iter(found.api_key.values()), "") if server.scheme == "https" else ""
        return Access(
            server=str(server).rstrip("/"),
            tls=tls_context(found.ssl_ca_cert, found.cert_file, found.key_file, found.verify_ssl),
            authorization=authorization_header(authorization),
            reload=partial(_from_kubeconfig, paths, context),
            stale_at=loader.expiry.timestamp() if hasattr(loader, "expiry") else math.inf,
            tls_server_name=found.tls_server_name or None,
            proxy=proxy_for(server, found.proxy),
            namespace=str(loader.current_context["context"].get("namespace") or "default"),
        )


def _run_loader(loader: Any) -> SimpleNamespace:
    if loader._user and loader._user.safe_get("as"):
        raise InputError("impersonation (the user's `as` field) is not supported")
    unset = dict.fromkeys(("ssl_ca_cert", "cert_file", "key_file", "tls_server_name", "proxy"))
    found = SimpleNamespace(host="", api_key={}, verify_ssl=True, **unset)

    # When an exec plugin fails, the loader only logs that, and carries on as nobody.
    complaints: list[str] = []

    def intercept(record: logging.LogRecord) -> bool:
        if record.module == "kube_config":
            complaints.append(record.getMessage())
        return record.module != "kube_config"

    logging.root.addFilter(intercept)
    try:
        loader.load_and_set(found)
    finally:
        logging.root.removeFilter(intercept)
    if complaints and not found.api_key and not found.cert_file:
        raise InputError(f"the exec plugin failed: {complaints[0]}")
    return found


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
        elif mark := getattr(error, "problem_mark", None):
            problem = f"line {mark.line + 1} is not valid YAML"
        else:
            problem = f"its content does not have the expected form ({type(error).__name__})"
        raise InputError(f"{source}: {problem}") from None
