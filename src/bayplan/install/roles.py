"""Roles for people and for Prometheus, and the policy that keeps each agent to its own node."""

from bayplan.controllers.explain.report_types import NODE_REPORT, NODE_VIEWER, QUEUE_REPORT
from bayplan.frontends.kueue import visibility
from bayplan.frontends.volcano import keys as volcano
from bayplan.install.parts import AGENT_NAME, NAME
from bayplan.install.policies import is_account, matching, policy
from bayplan.install.rights import (
    autoscaler_status,
    hami_config,
    read_everywhere,
    rule_for_names,
    rules_for,
    stored_run_times,
    volcano_conf,
)
from bayplan.jobs.kinds import JOB_KINDS
from bayplan.model.settings import Settings
from bayplan.objects import kinds
from bayplan.objects.bodies import manifest
from bayplan.objects.kinds import CLUSTER_ROLE
from bayplan.objects.meta import Json, Kind, Right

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
    kinds.RESERVATION,
)


def roles(settings: Settings) -> list[Json]:
    """ClusterRoles for an admin to bind."""
    user: list[Right] = [
        *((kind, "", _EDIT) for kind in JOB_KINDS),
        *((kind, "", _READ) for kind in (kinds.LOCAL_QUEUE, kinds.WORKLOAD, kinds.POD, kinds.EVENT, QUEUE_REPORT)),
        *((kind, "", _READ) for kind in (volcano.JOB, volcano.POD_GROUP) if kind in read_everywhere(settings)),
        (kinds.POD, "log", ("get",)),
        _pending(kinds.LOCAL_QUEUE),
    ]
    admin: list[Right] = [
        *((kind, "", _EDIT) for kind in _OF_QUEUES),
        (kinds.WORKLOAD, "", ("update", "patch", "delete")),
        *((kind, "", _READ) for kind in (QUEUE_REPORT, NODE_REPORT)),
        # `bayplan explain` reads what the scheduler reads.
        *((kind, "", _READ) for kind in (*read_everywhere(settings), kinds.EVENT) if kind not in _OF_QUEUES),
        _pending(kinds.LOCAL_QUEUE),
        _pending(kinds.CLUSTER_QUEUE),
    ]
    # So that `bayplan explain` and the like find the install's settings.
    installed = [rule_for_names(kind, [NAME], "get") for kind in (kinds.CLUSTER_ROLE_BINDING, kinds.CONFIG_MAP)]
    by_name = [autoscaler_status(), stored_run_times(), hami_config(), *volcano_conf(settings)]
    scrape = {"nonResourceURLs": ["/metrics"], "verbs": ["get"]}
    return [
        manifest(CLUSTER_ROLE, f"{NAME}-user", rules=rules_for(user)),
        manifest(CLUSTER_ROLE, NODE_VIEWER, rules=rules_for([(NODE_REPORT, "", _READ)])),
        manifest(CLUSTER_ROLE, f"{NAME}-queue-admin", rules=[*rules_for(admin), *installed, *by_name]),
        manifest(CLUSTER_ROLE, f"{NAME}-metrics-reader", rules=[scrape]),
        # The listeners show a caller the namespaces whose pods they may list.
        manifest(CLUSTER_ROLE, f"{NAME}-dashboard-viewer", rules=rules_for([(kinds.POD, "", ("list",))])),
    ]


def kueue_roles() -> list[Json]:
    """Kueue's two roles are aggregated, so they are given exactly as Kueue gives them, and hold no rules to fight over.

    Roles of bayplan's own fill them, with no right that Kueue's lack: they may be bound to people already.
    """
    manage = (*_READ, "create", "update", "patch", "delete")
    seen = (kinds.LOCAL_QUEUE, kinds.WORKLOAD)
    managed = (*seen, kinds.CLUSTER_QUEUE, kinds.COHORT, kinds.RESOURCE_FLAVOR, kinds.TOPOLOGY)
    jobs = (*JOB_KINDS, kinds.LEADER_WORKER_SET)
    user: list[Right] = [
        *((kind, "", manage) for kind in jobs),
        *((kind, "", _READ) for kind in seen),
        *((kind, "status", ("get",)) for kind in (*jobs, *seen)),
        _pending(kinds.LOCAL_QUEUE),
    ]
    admin: list[Right] = [
        *user,
        *((kind, "", manage) for kind in managed),
        (kinds.CLUSTER_QUEUE, "status", ("get",)),
        _pending(kinds.CLUSTER_QUEUE),
    ]
    made = []
    for audience, rights in (("batch-user", user), ("batch-admin", admin)):
        label = {f"rbac.kueue.x-k8s.io/{audience}": "true"}
        source = manifest(CLUSTER_ROLE, f"{NAME}-{audience}", rules=rules_for(rights))
        source["metadata"]["labels"] = label
        gathering = {"clusterRoleSelectors": [{"matchLabels": dict(label)}]}
        made += [source, manifest(CLUSTER_ROLE, f"kueue-{audience}-role", aggregationRule=gathering)]
    return made


def _pending(queue: Kind) -> Right:
    served = Kind(queue.name, f"{visibility.GROUP}/{visibility.VERSIONS[0]}", queue.plural, queue.namespaced)
    return served, visibility.SUBRESOURCE, ("get",)


def own_node_only(namespace: str) -> list[Json]:
    """A policy that lets an agent write only the report of the node in its token, which RBAC cannot express."""
    report = "(object == null ? oldObject : object)"
    is_own = f"request.userInfo.?extra[?'{_NODE_OF_CALLER}'].orValue([]) == [{report}.metadata.name]"
    message = "an agent may write only the report of the node that its token is bound to"
    match = matching(kinds.NODE_TOPOLOGY, "CREATE", "UPDATE", "DELETE")
    return policy(AGENT_NAME, match, {"agent": is_account(namespace, AGENT_NAME)}, [(message, is_own)])
