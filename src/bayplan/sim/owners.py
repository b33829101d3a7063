"""Finding an object's owners in the store. A file may name them without a uid."""

from collections.abc import Iterator

from bayplan.controllers.catalog import READERS
from bayplan.jobs.kinds import JOB_KINDS, Index
from bayplan.objects.meta import Json, Kind
from bayplan.sim.store import Store

_KINDS = Index(READERS)
_BY_NAME = {kind.name: kind for kind in reversed(READERS)}
_DEEPEST = 4


def named_owners(body: Json) -> Iterator[tuple[Kind, str]]:
    """The kind and key of each owner whose kind bayplan reads."""
    meta = body["metadata"]
    for owner in meta.get("ownerReferences", ()):
        name = owner.get("kind")
        if kind := _KINDS.get(owner["apiVersion"], name) if "apiVersion" in owner else _BY_NAME.get(name):
            yield kind, f"{meta.get('namespace')}/{owner.get('name')}"


def top_job(store: Store, body: Json) -> tuple[Kind, str] | None:
    """The highest job above the object, such as the TrainJob above a JobSet's pod."""
    top = None
    for _ in range(_DEEPEST):
        jobs = ((kind, key) for kind, key in named_owners(body) if kind in JOB_KINDS and key in store.objects[kind])
        if not (found := next(jobs, None)):
            break
        top, body = found, store.objects[found[0]][found[1]]
    return top
