"""What a cluster needs before `bayplan run` can schedule it."""

from collections.abc import Iterable

from bayplan.formats import kinds
from bayplan.formats.crds import custom_resource_definitions
from bayplan.formats.devices import catalog as devices
from bayplan.formats.install_kinds import ACCOUNT, CLUSTER_ROLE, CLUSTER_ROLE_BINDING, ROLE, ROLE_BINDING, manifest
from bayplan.formats.jobs.kinds import JOB_KINDS
from bayplan.formats.jobs.unsupported import UNSUPPORTED
from bayplan.formats.kueue import check_rights
from bayplan.formats.kueue.lease import LEASE
from bayplan.formats.meta import Json, Kind, Right
from bayplan.formats.reviews import ACCESS_REVIEW, TOKEN_REVIEW
from bayplan.formats.scopes import scopes
from bayplan.formats.volumes import catalog as volumes
from bayplan.model.settings import OWN_NAMESPACE, Election, Settings

NAME = "bayplan"
AGENT_NAME = "bayplan-agent"
NAMESPACE = OWN_NAMESPACE

_WRITES: tuple[Right, ...] = (
    *volumes.WRITES,
    *devices.WRITES,
    (kinds.POD, "", ("patch", "delete")),
    (kinds.POD, "binding", ("create",)),
    (kinds.POD, "status", ("patch",)),
    (kinds.EVENT, "", ("create",)),
    (TOKEN_REVIEW, "", ("create",)),
    (ACCESS_REVIEW, "", ("create",)),
    *((kind, "", ("patch",)) for kind in JOB_KINDS),
    (kinds.JOB, "status", ("patch",)),
    (kinds.WORKLOAD, "", ("create", "patch", "delete")),
    (kinds.WORKLOAD, "status", ("update", "patch")),
    (kinds.CLUSTER_QUEUE, "status", ("update", "patch")),
    (kinds.LOCAL_QUEUE, "status", ("update", "patch")),
    (kinds.COHORT, "status", ("update", "patch")),
)

_AGENT_RULES: list[Json] = [
    {"apiGroups": [kinds.POD.group], "resources": [kinds.POD.plural], "verbs": ["list", "watch"]},
    {
        "apiGroups": [kinds.NODE_TOPOLOGY.group],
        "resources": [kinds.NODE_TOPOLOGY.plural],
        "verbs": ["list", "watch", "create", "patch"],
    },
]


def installation(settings: Settings | None = None) -> list[Json]:
    """In the order to apply them."""
    settings = settings or Settings()
    namespace = settings.namespace
    return [
        *custom_resource_definitions(),
        manifest(kinds.NAMESPACE, namespace),
        *_account(NAME, _rules(settings) + _lookout_rules(settings.election or Election()), namespace),
        *grant(f"{NAME}-election", _election_rules(settings.election or Election()), namespace),
        *grant(f"{NAME}-checks", check_rights.CLUSTER_RULES, namespace),
        *grant(f"{NAME}-checks", check_rights.OWN_NAMESPACE_RULES, namespace, cluster_wide=False),
        *_account(AGENT_NAME, _AGENT_RULES, namespace),
        *(_yunikorn_rights(settings) if settings.as_yunikorn else []),
    ]


def grant(
    role: str, rules: list[Json], namespace: str, account: str = NAME, *, cluster_wide: bool = True
) -> list[Json]:
    """A role, and its binding to a ServiceAccount in that namespace."""
    kind, binding = (CLUSTER_ROLE, CLUSTER_ROLE_BINDING) if cluster_wide else (ROLE, ROLE_BINDING)
    reference = {"apiGroup": kind.group, "kind": kind.name, "name": role}
    subject = {"kind": ACCOUNT.name, "name": account, "namespace": namespace}
    return [
        manifest(kind, role, namespace, rules=rules),
        manifest(binding, role, namespace, roleRef=reference, subjects=[subject]),
    ]


def _account(name: str, rules: list[Json], namespace: str) -> list[Json]:
    return [manifest(ACCOUNT, name, namespace), *grant(name, rules, namespace, name)]


def _yunikorn_rights(settings: Settings) -> list[Json]:
    rule = {"apiGroups": [""], "resources": [kinds.CONFIG_MAP.plural], "verbs": ["list", "watch"]}
    role, binding = grant(f"{NAME}-yunikorn", [rule], settings.namespace, cluster_wide=False)
    metadata = {"metadata": role["metadata"] | {"namespace": settings.yunikorn_namespace}}
    namespace = manifest(kinds.NAMESPACE, settings.yunikorn_namespace)
    return [
        *([namespace] if settings.yunikorn_namespace != settings.namespace else []),
        role | metadata,
        binding | metadata,
    ]


def _lookout_rules(election: Election) -> list[Json]:
    """To stand by while Kueue runs, and to report queue labels that have no effect."""
    lease = {"apiGroups": [LEASE.group], "resources": [LEASE.plural], "resourceNames": [election.name]}
    return [
        lease | {"verbs": ["list", "watch", "patch"]},
        *({"apiGroups": [each.group], "resources": [each.plural], "verbs": ["list", "watch"]} for each in UNSUPPORTED),
    ]


def _election_rules(election: Election) -> list[Json]:
    """Not a Role, since the lease's namespace may not exist yet, or may go when Kueue is uninstalled."""
    return [
        {"apiGroups": [kind.group], "resources": [kind.plural], "resourceNames": [name], "verbs": verbs}
        for kind, name, verbs in (
            (LEASE, election.name, ["get", "list", "watch", "create", "update", "patch"]),
            (kinds.NAMESPACE, election.namespace, ["create", "patch"]),
        )
    ]


def _rules(settings: Settings) -> list[Json]:
    expiring = [(kind, "", ("delete",)) for kind in JOB_KINDS if settings.keep_deactivated is not None]
    return rules_for([*((kind, "", ("list", "watch")) for kind in read_everywhere(settings)), *_WRITES, *expiring])


def read_everywhere(settings: Settings) -> list[Kind]:
    scheduled = (kind for kind, namespace in scopes(settings).items() if not namespace)
    for_checks = (kinds.PROVISIONING_CONFIG, kinds.MULTIKUEUE_CONFIG, kinds.MULTIKUEUE_CLUSTER)
    return list(dict.fromkeys((*scheduled, *for_checks)))


def rules_for(rights: Iterable[Right]) -> list[Json]:
    resources: dict[tuple[str, tuple[str, ...]], list[str]] = {}
    for kind, subresource, verbs in rights:
        resources.setdefault((kind.group, verbs), []).append(f"{kind.plural}/{subresource}".rstrip("/"))
    return [
        {"apiGroups": [group], "resources": names, "verbs": list(verbs)} for (group, verbs), names in resources.items()
    ]
