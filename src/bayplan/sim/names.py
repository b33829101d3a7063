"""Kinds and objects as kubectl lets one spell them."""

from collections.abc import Iterable, Sequence

from bayplan.controllers.catalog import READERS
from bayplan.jobs.kinds import JOB_KINDS
from bayplan.objects import kinds
from bayplan.objects.documents import Document, printable
from bayplan.objects.errors import InputError
from bayplan.objects.meta import Kind
from bayplan.sim.scenario import TIMED, kind_of

_SHORT = {
    "po": kinds.POD,
    "deploy": kinds.DEPLOYMENT,
    "sts": kinds.STATEFUL_SET,
    "lws": kinds.LEADER_WORKER_SET,
    **{each.short_name: kind for kind, each in JOB_KINDS.items() if each.short_name},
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
_QUEUES = (kinds.COHORT, kinds.CLUSTER_QUEUE, kinds.LOCAL_QUEUE)


def kind_named(word: str) -> Kind | None:
    """Such as Job, jobs, job.batch or jobs.v1.batch."""
    head, _, rest = word.lower().partition(".")
    kind = _SHORT.get(head) or next((kind for kind in READERS if head in (kind.name.lower(), kind.plural)), None)
    if not kind or not rest:
        return kind
    version, _, group = rest.partition(".")
    return kind if kind.group.startswith(rest) or (version.startswith(("v1", "v2")) and group == kind.group) else None


def subject_named(text: str) -> tuple[Kind, str]:
    """Raises InputError."""
    word, _, name = text.partition("/")
    kind = kind_named(word)
    if kind not in TIMED or not name or "/" in name:
        raise InputError(printable(f"{text!r}: give job/NAME, pod/NAME or workload/NAME, and the namespace with -n"))
    assert kind
    return kind, name


def without(sources: Sequence[list[Document]], unwanted: Iterable[str]) -> list[list[Document]]:
    """Each of `unwanted` is KIND, KIND/NAME or `queues`. Raises InputError where one matches nothing."""
    kept = list(sources)
    for text in unwanted:
        word, _, name = text.partition("/")
        chosen = _QUEUES if word.lower() == "queues" else (kind_named(word),)
        if chosen == (None,):
            raise InputError(printable(f"cannot leave out {text!r}: give nodes, queues, or a KIND or KIND/NAME"))
        if not any(_matches(document, chosen, name) for source in sources for document in source):
            raise InputError(printable(f"cannot leave out {text!r}: the input has no such object"))
        kept = [[document for document in source if not _matches(document, chosen, name)] for source in kept]
    return kept


def _matches(document: Document, chosen: Sequence[Kind | None], name: str) -> bool:
    return kind_of(document.body) in chosen and name in ("", document.body.get("metadata", {}).get("name"))
