"""How an install's parts are named and found again, and the order in which they are removed."""

from collections.abc import Iterator

from bayplan.objects import kinds
from bayplan.objects.bodies import at, key_of, manifest
from bayplan.objects.documents import Document, parse_documents
from bayplan.objects.meta import Json

NAME = "bayplan"
AGENT_NAME = "bayplan-agent"
CONFIG_FILE = "config.yaml"

APP = "app.kubernetes.io/name"
INSTALLED = "bayplan.dev/installed"
"""Marks what `bayplan uninstall` deletes."""

PROCESSES = (kinds.DEPLOYMENT, kinds.DAEMON_SET)
API_EXTENSIONS = (kinds.MUTATING, kinds.VALIDATING, kinds.API_SERVICE)
"""The kinds that make the API server call bayplan."""
SUPPORTING_KINDS = (
    kinds.SERVICE,
    kinds.DISRUPTION_BUDGET,
    kinds.RESOURCE_QUOTA,
    kinds.ROLE_BINDING,
    kinds.ROLE,
    kinds.CLUSTER_ROLE_BINDING,
    kinds.CLUSTER_ROLE,
    kinds.ACCOUNT,
    kinds.POLICY_BINDING,
    kinds.POLICY,
    kinds.CONFIG_MAP,
)
"""In the order to delete them: rights before what limits them, and the configuration last."""


def configuration_map(namespace: str, text: str) -> Json:
    return manifest(kinds.CONFIG_MAP, NAME, namespace, data={CONFIG_FILE: text})


def stored_configuration(config_map: Json) -> Iterator[Document]:
    """Raises InputError."""
    text = at(config_map, "data", CONFIG_FILE) or ""
    return parse_documents(text.encode(), f"{kinds.CONFIG_MAP.name} {key_of(config_map)}")
