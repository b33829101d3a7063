"""The least that a cluster needs before `bayplan run` can schedule it: CRDs, accounts and their rights."""

from collections.abc import Iterable

from bayplan.controllers.autoscaling import autoscalers
from bayplan.controllers.explain.report_types import NODE_REPORT, QUEUE_REPORT
from bayplan.controllers.frontends.interface import FrontEnd
from bayplan.controllers.frontends.registry import enabled_front_ends
from bayplan.controllers.scopes import scopes
from bayplan.frontends.kueue.lease import LEASE
from bayplan.frontends.volcano import keys as volcano
from bayplan.install.autoscaling import admission_policies
from bayplan.install.card_records import card_record_policy
from bayplan.install.crds import custom_resource_definitions
from bayplan.install.parts import AGENT_NAME, NAME
from bayplan.jobs.kinds import JOB_KINDS
from bayplan.jobs.unsupported import OF_OTHER_PLUGINS, UNSUPPORTED
from bayplan.model.settings import Election, Settings
from bayplan.objects import kinds, run_times
from bayplan.objects.bodies import manifest
from bayplan.objects.hami import device_config
from bayplan.objects.kinds import ACCOUNT, CLUSTER_ROLE, CLUSTER_ROLE_BINDING, ROLE, ROLE_BINDING
from bayplan.objects.meta import Json, Kind, Right
from bayplan.objects.reviews import ACCESS_REVIEW, TOKEN_REVIEW
from bayplan.plugins.registry import PLUGINS

FOLLOW = ("list", "watch")

_WRITES: tuple[Right, ...] = (
    *(right for plugin in PLUGINS for right in plugin.writes),
    (kinds.POD, "", ("patch", "delete")),
    (kinds.POD, "binding", ("create",)),
    (kinds.POD, "status", ("patch",)),
    (kinds.EVENT, "", ("create",)),
    (kinds.NODE_TOPOLOGY, "", ("delete",)),
    (TOKEN_REVIEW, "", ("create",)),
    (ACCESS_REVIEW, "", ("create",)),
    *((kind, "", ("patch",)) for kind in JOB_KINDS),
    (kinds.JOB, "status", ("patch",)),
    (kinds.WORKLOAD, "", ("create", "patch", "delete")),
    (kinds.WORKLOAD, "status", ("update", "patch")),
    (kinds.CLUSTER_QUEUE, "status", ("update", "patch")),
    (kinds.LOCAL_QUEUE, "status", ("update", "patch")),
    (kinds.COHORT, "status", ("update", "patch")),
    (kinds.RESERVATION, "status", ("update", "patch")),
    *((kind, "", ("list", "create", "patch", "delete")) for kind in (QUEUE_REPORT, NODE_REPORT)),
)


_SENT_TO_WORKERS = [kind for kind, how in JOB_KINDS.items() if how.managed_by]
_FOR_CHECKS: tuple[Right, ...] = (
    *((kind, "status", ("patch",)) for kind in (kinds.ADMISSION_CHECK, kinds.MULTIKUEUE_CLUSTER, *_SENT_TO_WORKERS)),
    *((kind, "", ("get",)) for kind in _SENT_TO_WORKERS),
    (kinds.PROVISIONING_REQUEST, "", (*FOLLOW, "create", "delete")),
    (kinds.POD_TEMPLATE, "", (*FOLLOW, "create", "patch", "delete")),
)
FOR_AGENT: tuple[Right, ...] = (
    (kinds.NODE, "", FOLLOW),
    (kinds.POD, "", FOLLOW),
    (kinds.NODE_TOPOLOGY, "", (*FOLLOW, "create", "patch", "delete")),
)


def installation(settings: Settings | None = None) -> list[Json]:
    """The objects, in the order to apply them."""
    settings = settings or Settings()
    namespace = settings.namespace
    return [
        *custom_resource_definitions(),
        manifest(kinds.NAMESPACE, namespace),
        *service_account(NAME, _rules(settings) + _standby_rules(settings.election or Election()), namespace),
        *grant(f"{NAME}-election", _election_rules(settings.election or Election()), namespace),
        *grant(f"{NAME}-checks", rules_for(_FOR_CHECKS), namespace),
        *grant(f"{NAME}-checks", rules_for([(kinds.SECRET, "", FOLLOW)]), namespace, cluster_wide=False),
        *service_account(AGENT_NAME, rules_for(FOR_AGENT), namespace),
        *grant(f"{NAME}-run-times", [stored_run_times("create", "patch")], namespace, cluster_wide=False),
        *_autoscaling_rights(settings),
        *card_record_policy(labelled=True),
        *(body for each in enabled_front_ends(settings) for body in _front_end_rights(each, settings)),
    ]


def grant(
    role: str, rules: list[Json], namespace: str, account: str = NAME, *, cluster_wide: bool = True
) -> list[Json]:
    """A role, and its binding to a ServiceAccount in that namespace."""
    kind, binder = (CLUSTER_ROLE, CLUSTER_ROLE_BINDING) if cluster_wide else (ROLE, ROLE_BINDING)
    return [
        manifest(kind, role, namespace, rules=rules),
        manifest(binder, role, namespace, **binding(kind, role, namespace, account)),
    ]


def binding(kind: Kind, role: str, namespace: str, account: str = NAME) -> Json:
    """The fields that bind a role of this kind to a ServiceAccount."""
    subject = {"kind": ACCOUNT.name, "name": account, "namespace": namespace}
    return {"roleRef": {"apiGroup": kind.group, "kind": kind.name, "name": role}, "subjects": [subject]}


def service_account(name: str, rules: list[Json], namespace: str) -> list[Json]:
    return [manifest(ACCOUNT, name, namespace), *grant(name, rules, namespace, name)]


def _autoscaling_rights(settings: Settings) -> list[Json]:
    """The policies come first, so that the rights never exist without them."""
    name, namespace = f"{NAME}-autoscaling", settings.namespace
    marks: list[Right] = [(kind, "", ("patch",)) for kind in (kinds.NODE, kinds.RESOURCE_FLAVOR)]
    return [
        *admission_policies(settings),
        *grant(name, [autoscaler_status(), *rules_for([(autoscalers.ANSWER, "", FOLLOW), *marks])], namespace),
        *grant(name, rules_for([(kinds.POD, "", ("create",))]), namespace, cluster_wide=False),
    ]


def _front_end_rights(front_end: FrontEnd, settings: Settings) -> list[Json]:
    """A Role, if it reads in one namespace only. What is read everywhere is in the ClusterRole."""
    if not (namespace := front_end.namespace(settings)):
        return []
    rules = rules_for((kind, "", FOLLOW) for kind in front_end.readers)
    granted = grant(f"{NAME}-{front_end.name}", rules, settings.namespace, cluster_wide=False)
    for body in granted:
        body["metadata"]["namespace"] = namespace
    return granted if namespace == settings.namespace else [manifest(kinds.NAMESPACE, namespace), *granted]


def _standby_rules(election: Election) -> list[Json]:
    """To stand by while Kueue runs, and to report queue labels and objects that have no effect."""
    unsupported = (
        {"apiGroups": [each.group], "resources": [each.plural], "verbs": list(FOLLOW)}
        for each in (*UNSUPPORTED, *OF_OTHER_PLUGINS)
    )
    return [rule_for_names(LEASE, [election.name], *FOLLOW, "patch"), *unsupported]


def _election_rules(election: Election) -> list[Json]:
    """Not a Role, since the lease's namespace may not exist yet, or may go when Kueue is uninstalled."""
    return [
        rule_for_names(LEASE, [election.name], "get", *FOLLOW, "create", "update", "patch"),
        rule_for_names(kinds.NAMESPACE, [election.namespace], "create", "patch"),
    ]


def _rules(settings: Settings) -> list[Json]:
    expiring = [(kind, "", ("delete",)) for kind in JOB_KINDS if settings.keep_deactivated is not None]
    front_ends = (right for each in enabled_front_ends(settings) for right in each.writes)
    read = ((kind, "", FOLLOW) for kind in read_everywhere(settings))
    return [*rules_for([*read, *_WRITES, *front_ends, *expiring]), hami_config(), *volcano_conf(settings)]


def read_everywhere(settings: Settings) -> list[Kind]:
    by_name = volcano.CONF, device_config.DEVICE_CONFIG
    scheduled = (kind for kind, namespace in scopes(settings).items() if not (namespace or kind in by_name))
    for_checks = (kinds.PROVISIONING_CONFIG, kinds.MULTIKUEUE_CONFIG, kinds.MULTIKUEUE_CLUSTER)
    return list(dict.fromkeys((*scheduled, *for_checks)))


def rules_for(rights: Iterable[Right]) -> list[Json]:
    resources: dict[tuple[str, tuple[str, ...]], list[str]] = {}
    for kind, subresource, verbs in rights:
        names, name = resources.setdefault((kind.group, verbs), []), f"{kind.plural}/{subresource}".rstrip("/")
        if name not in names:  # a kind may be read in two versions
            names.append(name)
    return [
        {"apiGroups": [group], "resources": names, "verbs": list(verbs)} for (group, verbs), names in resources.items()
    ]


def rule_for_names(kind: Kind, names: list[str], *verbs: str) -> Json:
    return {"apiGroups": [kind.group], "resources": [kind.plural], "resourceNames": names, "verbs": list(verbs)}


def stored_run_times(*writes: str) -> Json:
    """An apply that creates an object names it, so even `create` can be held to the one name."""
    return rule_for_names(run_times.RUN_TIMES, [run_times.NAME], *FOLLOW, *writes)


def volcano_conf(settings: Settings) -> list[Json]:
    return [rule_for_names(volcano.CONF, [volcano.CONF_NAME], *FOLLOW)] if volcano.CONF in scopes(settings) else []


def hami_config() -> Json:
    return rule_for_names(device_config.DEVICE_CONFIG, [device_config.NAME], *FOLLOW)


def autoscaler_status() -> Json:
    return rule_for_names(autoscalers.STATUS, [autoscalers.STATUS_NAME], *FOLLOW)
