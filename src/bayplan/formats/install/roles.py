"""Roles for people and for Prometheus, and the limit on the agent's."""

from bayplan.formats import kinds
from bayplan.formats.bodies import manifest
from bayplan.formats.install.parts import AGENT_NAME, NAME
from bayplan.formats.install.rights import autoscaler_status, read_everywhere, rule_for_names, rules_for
from bayplan.formats.jobs.kinds import JOB_KINDS
from bayplan.formats.kinds import CLUSTER_ROLE, POLICY, POLICY_BINDING
from bayplan.formats.kueue import visibility
from bayplan.formats.meta import Json, Kind, Right
from bayplan.model.settings import Settings

_READ = ("get", "list", "watch")
_EDIT = (*_READ, "create", "update", "patch", "delete", "deletecollection")
_NODE_OF_CALLER = "authentication.kubernetes.io/node-name"

_OF_QUEUES = (
    kinds.RESOURCE_FLAVOR,
    kinds.TOPOLOGY,
    kinds.COHORT,
    kinds.CLUSTER_QUEUE,
    kinds.LOCAL_QUEUE,
    kinds.WORKLOAD_PRIORITY_CLASS,
    kinds.ADMISSION_CHECK,
    kinds.PROVISIONING_CONFIG,
    kinds.MULTIKUEUE_CONFIG,
    kinds.MULTIKUEUE_CLUSTER,
)


def roles(settings: Settings) -> list[Json]:
    """None is bound to anyone."""
    user: list[Right] = [
        *((kind, "", _EDIT) for kind in JOB_KINDS),
        *((kind, "", _READ) for kind in (kinds.LOCAL_QUEUE, kinds.WORKLOAD, kinds.POD, kinds.EVENT)),
        (kinds.POD, "log", ("get",)),
        _pending(kinds.LOCAL_QUEUE),
    ]
    admin: list[Right] = [
        *((kind, "", _EDIT) for kind in _OF_QUEUES),
        (kinds.WORKLOAD, "", ("update", "patch", "delete")),
        # `bayplan explain` reads what the scheduler reads.
        *((kind, "", _READ) for kind in (*read_everywhere(settings), kinds.EVENT) if kind not in _OF_QUEUES),
        _pending(kinds.LOCAL_QUEUE),
        _pending(kinds.CLUSTER_QUEUE),
    ]
    # So that those commands find the install's settings.
    installed = [rule_for_names(kind, [NAME], "get") for kind in (kinds.CLUSTER_ROLE_BINDING, kinds.CONFIG_MAP)]
    scrape = {"nonResourceURLs": ["/metrics"], "verbs": ["get"]}
    return [
        manifest(CLUSTER_ROLE, f"{NAME}-user", rules=rules_for(user)),
        manifest(CLUSTER_ROLE, f"{NAME}-queue-admin", rules=[*rules_for(admin), *installed, autoscaler_status()]),
        manifest(CLUSTER_ROLE, f"{NAME}-metrics-reader", rules=[scrape]),
        # The listeners show a caller the namespaces whose pods they may list.
        manifest(CLUSTER_ROLE, f"{NAME}-dashboard-viewer", rules=rules_for([(kinds.POD, "", ("list",))])),
    ]


def _pending(queue: Kind) -> Right:
    served = Kind(queue.name, f"{visibility.GROUP}/{visibility.VERSIONS[0]}", queue.plural, queue.namespaced)
    return served, visibility.SUBRESOURCE, ("get",)


def own_node_only(namespace: str) -> list[Json]:
    """RBAC cannot say this. The token of a pod names the pod's node, and the API server vouches for that."""
    kind = kinds.NODE_TOPOLOGY
    rule = {"apiGroups": [kind.group], "apiVersions": ["*"], "resources": [kind.plural]}
    is_agent = f"request.userInfo.username == 'system:serviceaccount:{namespace}:{AGENT_NAME}'"
    policy = {
        "failurePolicy": "Fail",
        "matchConstraints": {"resourceRules": [rule | {"operations": ["CREATE", "UPDATE"]}]},
        "matchConditions": [{"name": "agent", "expression": is_agent}],
        "validations": [
            {
                "expression": f"request.userInfo.?extra[?'{_NODE_OF_CALLER}'].orValue([]) == [object.metadata.name]",
                "message": "an agent may write only the report of the node that its token is bound to",
                "reason": "Forbidden",
            }
        ],
    }
    binding = {"policyName": AGENT_NAME, "validationActions": ["Deny"]}
    return [manifest(POLICY, AGENT_NAME, spec=policy), manifest(POLICY_BINDING, AGENT_NAME, spec=binding)]
