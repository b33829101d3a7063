"""What `bayplan run` needs beside a running Kueue. Nothing here is Kueue's, and the rights reach no job or queue."""

from bayplan.controllers.frontends.registry import FRONT_ENDS
from bayplan.controllers.scopes import scopes
from bayplan.frontends.kueue import labels
from bayplan.frontends.kueue.lease import LEASE
from bayplan.frontends.kueue.own_check import CHECK_NAME, CONTROLLER, ROUTED
from bayplan.install.autoscaling import node_policy
from bayplan.install.card_records import card_record_policy
from bayplan.install.crds import custom_resource_definitions
from bayplan.install.parts import AGENT_NAME, NAME
from bayplan.install.rights import (
    FOLLOW,
    FOR_AGENT,
    autoscaler_status,
    grant,
    hami_config,
    rule_for_names,
    rules_for,
    service_account,
)
from bayplan.install.roles import own_node_only, roles
from bayplan.install.webhook_rules import MUTATE, client_config
from bayplan.install.webhooks import certificate_rights, webhook_service, with_ca_injection
from bayplan.model.selectors import Operator, Requirement
from bayplan.model.settings import BESIDE_KUEUE_LEASE, Settings
from bayplan.objects import kinds
from bayplan.objects.bodies import manifest
from bayplan.objects.hami.device_config import DEVICE_CONFIG
from bayplan.objects.meta import Json, Right
from bayplan.objects.reviews import ACCESS_REVIEW, TOKEN_REVIEW
from bayplan.objects.webhook_entries import hook, outside_system
from bayplan.plugins.registry import PLUGINS

_WRITES: tuple[Right, ...] = (
    *(right for plugin in PLUGINS for right in plugin.writes),
    (kinds.POD, "binding", ("create",)),
    (kinds.POD, "status", ("patch",)),
    (kinds.EVENT, "", ("create",)),
    (TOKEN_REVIEW, "", ("create",)),
    (ACCESS_REVIEW, "", ("create",)),
    (kinds.WORKLOAD, "", ("patch",)),
    (kinds.WORKLOAD, "status", ("patch",)),
)


def own_definitions() -> list[Json]:
    return [each for each in custom_resource_definitions() if each["spec"]["names"]["kind"] == kinds.NODE_TOPOLOGY.name]


def installation_beside_kueue(settings: Settings, url: str | None) -> list[Json]:
    """In the order to apply them. With a URL, the API server calls that and not a Service. Raises InputError."""
    namespace = settings.namespace
    reads = ((kind, "", FOLLOW) for kind, only_in in scopes(settings).items() if not (only_in or kind is DEVICE_CONFIG))
    activate = rule_for_names(kinds.ADMISSION_CHECK, [CHECK_NAME], "patch")
    activate["resources"] = [f"{kinds.ADMISSION_CHECK.plural}/status"]
    lease = rule_for_names(LEASE, [BESIDE_KUEUE_LEASE], "get", *FOLLOW, "create", "update", "patch")
    label_leader = rules_for([(kinds.POD, "", ("patch",))])
    statuses = (right for each in FRONT_ENDS if each.on_demand for right in each.writes)
    by_name = autoscaler_status(), hami_config(), activate
    return [
        *own_definitions(),
        manifest(kinds.NAMESPACE, namespace),
        *service_account(NAME, [*rules_for([*reads, *_WRITES, *statuses]), *by_name], namespace),
        *grant(BESIDE_KUEUE_LEASE, [lease, *label_leader], namespace, cluster_wide=False),
        *(_node_lock_rights(settings) if settings.hami else []),
        *service_account(AGENT_NAME, rules_for(FOR_AGENT), namespace),
        *own_node_only(namespace),
        *roles(settings),
        manifest(kinds.ADMISSION_CHECK, CHECK_NAME, spec={"controllerName": CONTROLLER}),
        *(_routing(settings, url) if url is not None or settings.webhook else []),
    ]


def _node_lock_rights(settings: Settings) -> list[Json]:
    """The policy comes first, so that the right never exists without it."""
    return [
        *node_policy(settings),
        *card_record_policy(labelled=False),  # here bayplan may label no pod
        *grant(f"{NAME}-hami", rules_for([(kinds.NODE, "", ("patch",))]), settings.namespace),
    ]


def _routing(settings: Settings, url: str | None) -> list[Json]:
    """It fails open: while bayplan is down, new pods go to kube-scheduler."""
    marked = (Requirement(ROUTED, Operator.EXISTS),)
    alone = (Requirement(labels.QUEUE, Operator.EXISTS), Requirement(labels.POD_SET, Operator.DOES_NOT_EXIST))
    hooks = [
        hook(name, [kinds.POD], "CREATE", outside_system(settings), selector, closed=False)
        | {"clientConfig": client_config(settings, url, MUTATE)}
        for name, selector in (("checked-pods", marked), ("queued-pods", alone))
    ]
    return [
        *([] if settings.certificates.folder else certificate_rights(settings)),
        *([webhook_service(settings, settings.webhook[1])] if settings.webhook and not url else []),
        with_ca_injection(manifest(kinds.MUTATING, NAME, webhooks=hooks), settings),
    ]
