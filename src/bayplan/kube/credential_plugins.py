"""Credentials from a kubeconfig user's `exec` or `auth-provider`, through the `kubernetes` package.

That package takes most of a second and 20 MiB to import, so this module is imported only for such a user.
"""

import logging
import math
from types import SimpleNamespace
from typing import Any, NamedTuple

import msgspec
from kubernetes.config import kube_config

from bayplan.kube.kubeconfig import Selected
from bayplan.objects.errors import InputError


class Issued(NamedTuple):
    authorization: str
    certificate: str | None  # this and the key are paths
    key: str | None
    expires_at: float  # Unix time


def run_plugin(selected: Selected) -> Issued:
    """Blocks while the plugin runs."""
    cluster, user = (
        {name: value for name, value in msgspec.to_builtins(entry).items() if value is not None}
        for entry in (selected.cluster, selected.user)
    )
    for name, fields, folder in (
        ("certificate-authority", cluster, selected.cluster_folder),
        *((name, user, selected.user_folder) for name in ("client-certificate", "client-key", "tokenFile")),
    ):
        if fields.get(name):
            fields[name] = str(folder / fields[name])
    config = {
        "contexts": [{"name": "only", "context": {"cluster": "only", "user": "only"}}],
        "clusters": [{"name": "only", "cluster": cluster}],
        "users": [{"name": "only", "user": user}],
    }
    library: Any = kube_config  # it has no annotations
    loader = library.KubeConfigLoader(config, active_context="only", config_base_path=str(selected.user_folder))
    found = SimpleNamespace(api_key={}, cert_file=None, key_file=None)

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
    expires_at = loader.expiry.timestamp() if hasattr(loader, "expiry") else math.inf
    return Issued(next(iter(found.api_key.values()), ""), found.cert_file, found.key_file, expires_at)
