"""Leaving objects out of a what-if, by kind or by name."""

from collections.abc import Iterable, Sequence

from bayplan.controllers.catalog import READERS
from bayplan.jobs.names import ANY_POD_GROUP, kind_named, stored_as
from bayplan.objects import kinds
from bayplan.objects.documents import Document, printable
from bayplan.objects.errors import InputError
from bayplan.objects.meta import Kind
from bayplan.sim.scenario import kind_of

_QUEUES = (kinds.COHORT, kinds.CLUSTER_QUEUE, kinds.LOCAL_QUEUE)


def without(sources: Sequence[list[Document]], unwanted: Iterable[str]) -> list[list[Document]]:
    """Each of `unwanted` is KIND, KIND/NAME or `queues`. Raises InputError where one matches nothing."""
    kept = list(sources)
    for text in unwanted:
        word, _, name = text.partition("/")
        if word.lower() == "queues":
            chosen: Sequence[Kind] = _QUEUES
        elif kind := kind_named(word, (ANY_POD_GROUP, *READERS)):
            chosen = stored_as(kind)
        else:
            raise InputError(printable(f"cannot leave out {text!r}: give nodes, queues, or a KIND or KIND/NAME"))
        if not any(_matches(document, chosen, name) for source in sources for document in source):
            raise InputError(printable(f"cannot leave out {text!r}: the input has no such object"))
        kept = [[document for document in source if not _matches(document, chosen, name)] for source in kept]
    return kept


def _matches(document: Document, chosen: Sequence[Kind], name: str) -> bool:
    return kind_of(document.body) in chosen and name in ("", document.body.get("metadata", {}).get("name"))
