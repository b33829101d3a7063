"""The names and labels of an install's parts, and the order in which they are removed."""

from bayplan.formats import kinds

NAME = "bayplan"
AGENT_NAME = "bayplan-agent"

APP = "app.kubernetes.io/name"
INSTALLED = "bayplan.dev/installed"
"""Marks what `bayplan uninstall` deletes."""


PROCESSES = (kinds.DEPLOYMENT, kinds.DAEMON_SET)
CALLERS = (kinds.MUTATING, kinds.VALIDATING, kinds.API_SERVICE)
"""These make the API server call bayplan."""
FITTINGS = (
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
