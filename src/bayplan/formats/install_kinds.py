"""The kinds of object that an install is made of, and the labels on them."""

from bayplan.formats import kinds
from bayplan.formats.meta import Json, Kind
from bayplan.formats.webhook_rules import MUTATING, VALIDATING

APP = "app.kubernetes.io/name"
INSTALLED = "bayplan.dev/installed"
"""Marks what `bayplan uninstall` deletes."""

_RBAC = "rbac.authorization.k8s.io/v1"
_ADMISSION = MUTATING.api_version

ACCOUNT = Kind("ServiceAccount", "v1", "serviceaccounts", namespaced=True)
SERVICE = Kind("Service", "v1", "services", namespaced=True)
RESOURCE_QUOTA = Kind("ResourceQuota", "v1", "resourcequotas", namespaced=True)
ROLE = Kind("Role", _RBAC, "roles", namespaced=True)
ROLE_BINDING = Kind("RoleBinding", _RBAC, "rolebindings", namespaced=True)
CLUSTER_ROLE = Kind("ClusterRole", _RBAC, "clusterroles", namespaced=False)
CLUSTER_ROLE_BINDING = Kind("ClusterRoleBinding", _RBAC, "clusterrolebindings", namespaced=False)
API_SERVICE = Kind("APIService", "apiregistration.k8s.io/v1", "apiservices", namespaced=False)
POLICY = Kind("ValidatingAdmissionPolicy", _ADMISSION, "validatingadmissionpolicies", namespaced=False)
POLICY_BINDING = Kind("ValidatingAdmissionPolicyBinding", _ADMISSION, "validatingadmissionpolicybindings", False)

PROCESSES = (kinds.DEPLOYMENT, kinds.DAEMON_SET)
CALLERS = (MUTATING, VALIDATING, API_SERVICE)
"""These make the API server call bayplan."""
FITTINGS = (
    SERVICE,
    kinds.DISRUPTION_BUDGET,
    RESOURCE_QUOTA,
    ROLE_BINDING,
    ROLE,
    CLUSTER_ROLE_BINDING,
    CLUSTER_ROLE,
    ACCOUNT,
    POLICY_BINDING,
    POLICY,
    kinds.CONFIG_MAP,
)
"""In the order to delete them: rights before what limits them, and the configuration last."""


def manifest(kind: Kind, name: str, namespace: str = "", /, **fields: object) -> Json:
    metadata = {"name": name} | ({"namespace": namespace} if kind.namespaced else {})
    return {"apiVersion": kind.api_version, "kind": kind.name, "metadata": metadata, **fields}
