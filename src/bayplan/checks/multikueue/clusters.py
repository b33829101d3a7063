"""Where a worker's kubeconfig is, and whether a check has workers to use. No I/O."""

import base64
from collections.abc import Mapping
from pathlib import Path

from bayplan.checks.objects import spec_of
from bayplan.frontends.kueue.check_types import WorkerSpec, WorkersSpec
from bayplan.frontends.kueue.statuses import Health
from bayplan.objects.bodies import at, holds
from bayplan.objects.errors import FieldError
from bayplan.objects.meta import Json


def kubeconfig_of(cluster: Json, secrets: Mapping[str, Json], namespace: str, problem: str) -> bytes | Path | Health:
    """`problem` says why the Secrets cannot be read, if so."""
    try:
        source = spec_of(cluster, WorkerSpec).cluster_source.kube_config
    except FieldError as error:
        return Health(False, "BadKubeConfig", str(error))
    if not source:
        return Health(False, "BadClusterProfile", "clusterProfileRef is not supported; use kubeConfig")
    if source.location_type == "Path":
        return Path(source.location)
    key = f"{namespace}/{source.location}"
    if data := at(secrets.get(key), "data", "kubeconfig"):
        return base64.b64decode(data)
    return Health(False, "BadKubeConfig", problem or f"Secret {key} does not exist, or has no key named kubeconfig")


def check_health(config: WorkersSpec | str, clusters: Mapping[str, Json]) -> Health:
    if isinstance(config, str):
        return Health(False, "BadConfig", config)
    missing = [name for name in config.clusters if name not in clusters]
    inactive = [name for name in config.clusters if name in clusters and not holds(clusters[name], "Active")]
    unusable = {"Missing": missing, "Inactive": inactive}
    notes = [f"{what} clusters: {', '.join(names)}" for what, names in unusable.items() if names]
    if len(missing) + len(inactive) == len(config.clusters):
        return Health(False, "NoUsableClusters", "; ".join(notes))
    reason, notes = ("SomeActiveClusters", notes) if notes else ("Active", ["The admission check is active"])
    if config.quota_management == "Automated":
        notes.append("quotaManagement: Automated is not honoured, so each ClusterQueue's quota stays as it is written")
    return Health(True, reason, "; ".join(notes))
