"""What the admission check controllers may do, beyond what the scheduler may."""

from bayplan.formats import kinds
from bayplan.formats.jobs.kinds import JOB_KINDS
from bayplan.formats.kueue.check_kinds import POD_TEMPLATE, PROVISIONING_REQUEST, SECRET
from bayplan.formats.meta import Json, Kind


def _rule(kind: Kind, subresource: str, *verbs: str) -> Json:
    return {"apiGroups": [kind.group], "resources": [kind.plural + subresource], "verbs": list(verbs)}


_SENT_TO_WORKERS = [kind for kind, how in JOB_KINDS.items() if how.managed_by]

CLUSTER_RULES = [
    _rule(kinds.ADMISSION_CHECK, "/status", "patch"),
    _rule(kinds.MULTIKUEUE_CLUSTER, "/status", "patch"),
    _rule(PROVISIONING_REQUEST, "", "list", "watch", "create", "delete"),
    _rule(POD_TEMPLATE, "", "list", "watch", "create", "patch", "delete"),
    *(_rule(kind, "", "get") for kind in _SENT_TO_WORKERS),
    *(_rule(kind, "/status", "patch") for kind in _SENT_TO_WORKERS),
]
OWN_NAMESPACE_RULES = [_rule(SECRET, "", "list", "watch")]
