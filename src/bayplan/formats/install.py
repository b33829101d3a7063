"""What a cluster needs before `bayplan run` can schedule it."""

from bayplan.formats import kinds
from bayplan.formats.crds import custom_resource_definitions
from bayplan.formats.jobs.unsupported import UNSUPPORTED
from bayplan.formats.kueue.lease import KUEUE_LEASE, LEASE
from bayplan.formats.meta import Json, Kind

NAME = "bayplan"
AGENT_NAME = "bayplan-agent"
NAMESPACE = "bayplan-system"

_RBAC = "rbac.authorization.k8s.io"

# A kind, its subresource if any, and the verbs.
_WRITES: tuple[tuple[Kind, str, tuple[str, ...]], ...] = (
    (kinds.POD, "", ("delete",)),
    (kinds.POD, "binding", ("create",)),
    (kinds.POD, "status", ("patch",)),
    (kinds.EVENT, "", ("create",)),
    (kinds.JOB, "", ("patch",)),
    (kinds.JOB, "status", ("patch",)),
    (kinds.WORKLOAD, "", ("create", "patch", "delete")),
    (kinds.WORKLOAD, "status", ("update", "patch")),
    (kinds.CLUSTER_QUEUE, "status", ("update", "patch")),
    (kinds.LOCAL_QUEUE, "status", ("update", "patch")),
    (kinds.COHORT, "status", ("update", "patch")),
)

# To stand by while Kueue runs, and to report queue labels that have no effect.
_LOOKOUT_RULES: list[Json] = [
    {
        "apiGroups": [LEASE.group],
        "resources": [LEASE.plural],
        "resourceNames": [KUEUE_LEASE],
        "verbs": ["list", "watch", "patch"],
    },
    *({"apiGroups": [each.group], "resources": [each.plural], "verbs": ["list", "watch"]} for each in UNSUPPORTED),
]

_AGENT_RULES: list[Json] = [
    {"apiGroups": [kinds.POD.group], "resources": [kinds.POD.plural], "verbs": ["list", "watch"]},
    {
        "apiGroups": [kinds.NODE_TOPOLOGY.group],
        "resources": [kinds.NODE_TOPOLOGY.plural],
        "verbs": ["list", "watch", "create", "patch"],
    },
]


def installation() -> list[Json]:
    """In the order to apply them."""
    return [
        *custom_resource_definitions(),
        {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": NAMESPACE}},
        *_account(NAME, _rules() + _LOOKOUT_RULES),
        *_account(AGENT_NAME, _AGENT_RULES),
    ]


def _account(name: str, rules: list[Json]) -> list[Json]:
    account = {"name": name, "namespace": NAMESPACE}
    return [
        {"apiVersion": "v1", "kind": "ServiceAccount", "metadata": account},
        {"apiVersion": f"{_RBAC}/v1", "kind": "ClusterRole", "metadata": {"name": name}, "rules": rules},
        {
            "apiVersion": f"{_RBAC}/v1",
            "kind": "ClusterRoleBinding",
            "metadata": {"name": name},
            "roleRef": {"apiGroup": _RBAC, "kind": "ClusterRole", "name": name},
            "subjects": [{"kind": "ServiceAccount", **account}],
        },
    ]


def _rules() -> list[Json]:
    watched = (kind for kind in vars(kinds).values() if isinstance(kind, Kind) and kind != kinds.EVENT)
    resources: dict[tuple[str, tuple[str, ...]], list[str]] = {}
    for kind, subresource, verbs in (*((kind, "", ("list", "watch")) for kind in watched), *_WRITES):
        resources.setdefault((kind.group, verbs), []).append(f"{kind.plural}/{subresource}".rstrip("/"))
    return [
        {"apiGroups": [group], "resources": names, "verbs": list(verbs)} for (group, verbs), names in resources.items()
    ]
