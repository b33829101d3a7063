"""Kinds and jobs as kubectl lets one spell them."""

from collections.abc import Collection

from bayplan.frontends.podgroups import coscheduling, kubernetes
from bayplan.frontends.volcano import keys as volcano
from bayplan.jobs.kinds import JOB_KINDS, versions_of
from bayplan.jobs.pod_marks import PARENT_KINDS
from bayplan.objects import kinds
from bayplan.objects.documents import printable
from bayplan.objects.errors import InputError
from bayplan.objects.meta import Kind

WORK_KINDS = (*JOB_KINDS, volcano.JOB, *PARENT_KINDS, kinds.WORKLOAD, kinds.POD)
"""The kinds that a command can name as a job."""

ANY_POD_GROUP = Kind("PodGroup", "", "podgroups", namespaced=True)
"""The word podgroup with no API group stands for whichever API has the name."""

_POD_GROUPS = (coscheduling.POD_GROUP, *kubernetes.POD_GROUPS, volcano.POD_GROUP)
POD_GROUP_KINDS = (ANY_POD_GROUP, *_POD_GROUPS)
"""`explain`, `hold` and `release` also take these."""

_SHORT = {
    "po": kinds.POD,
    "deploy": kinds.DEPLOYMENT,
    "sts": kinds.STATEFUL_SET,
    "lws": kinds.LEADER_WORKER_SET,
    **{each.short_name: kind for kind, each in JOB_KINDS.items() if each.short_name},
    "vcjob": volcano.JOB,
    "vj": volcano.JOB,
    "no": kinds.NODE,
    "wl": kinds.WORKLOAD,
    "kwl": kinds.WORKLOAD,
    "kueueworkload": kinds.WORKLOAD,
    "kueueworkloads": kinds.WORKLOAD,
    "cq": kinds.CLUSTER_QUEUE,
    "lq": kinds.LOCAL_QUEUE,
    "rf": kinds.RESOURCE_FLAVOR,
    "flavor": kinds.RESOURCE_FLAVOR,
    "flavors": kinds.RESOURCE_FLAVOR,
}


def kind_named(word: str, known: Collection[Kind] = WORK_KINDS) -> Kind | None:
    """Such as Job, jobs, job.batch or jobs.v1.batch."""
    head, _, rest = word.lower().partition(".")
    head = "podgroup" if head == "pg" else head  # short for more than one kind
    version, _, group = rest.partition(".")
    for kind in [_SHORT[head]] if head in _SHORT else (k for k in known if head in (k.name.lower(), k.plural)):
        in_group = kind.group.startswith(rest) or (version.startswith(("v1", "v2")) and group == kind.group)
        if in_group and kind in known:
            return kind
    return None


def stored_as(kind: Kind) -> tuple[Kind, ...]:
    """The API versions that hold the objects of a kind that `kind_named` gave."""
    if kind not in POD_GROUP_KINDS:
        return tuple(versions_of(kind))
    return tuple(each for each in _POD_GROUPS if kind is ANY_POD_GROUP or each.group == kind.group)


def meant_by(kind: Kind) -> tuple[Kind, ...]:
    """Where to look, in order, for one object by its name. Listings call Volcano's a Job too."""
    return (kind, volcano.JOB) if kind is kinds.JOB else stored_as(kind)


def subject_named(text: str, *, groups: bool = False) -> tuple[Kind, str]:
    """Raises InputError."""
    word, _, name = text.partition("/")
    kind = kind_named(word, (*WORK_KINDS, *POD_GROUP_KINDS) if groups else WORK_KINDS)
    if not kind or not name or "/" in name:
        raise InputError(printable(f"{text!r}: give job/NAME, pod/NAME or workload/NAME, and the namespace with -n"))
    return kind, name
