"""Finding an object's owners in the store. A file may name them without a uid."""

from collections.abc import Iterator
from itertools import chain

from bayplan.controllers.catalog import READERS
from bayplan.jobs.kinds import JOB_KINDS, Index
from bayplan.objects import kinds
from bayplan.objects.meta import Json, Kind
from bayplan.sim.store import Store

_KINDS = Index(READERS)
_BY_NAME = {kind.name: kind for kind in reversed(READERS)}
_NAME_LABELS = {each.name_label: kind for kind, each in JOB_KINDS.items() if each.name_label}
_DEEPEST = 4


def named_owners(body: Json) -> Iterator[tuple[Kind, str]]:
    """The kind and key of each owner whose kind bayplan reads."""
    meta = body["metadata"]
    for owner in meta.get("ownerReferences", ()):
        name = owner.get("kind")
        if kind := _KINDS.get(owner["apiVersion"], name) if "apiVersion" in owner else _BY_NAME.get(name):
            yield kind, f"{meta.get('namespace')}/{owner.get('name')}"


def _labelled_jobs(body: Json) -> Iterator[tuple[Kind, str]]:
    """The jobs that a pod's labels name, such as the AppWrapper above its Deployment."""
    meta = body["metadata"]
    if body["kind"] == kinds.POD.name and meta.get("ownerReferences"):
        for label, kind in _NAME_LABELS.items():
            if name := meta.get("labels", {}).get(label):
                yield kind, f"{meta['namespace']}/{name}"


def top_job(store: Store, body: Json) -> tuple[Kind, str] | None:
    """The highest job above the object, such as the TrainJob above a JobSet's pod."""
    top = None
    for _ in range(_DEEPEST):
        above = chain(named_owners(body), _labelled_jobs(body))
        jobs = ((kind, key) for kind, key in above if kind in JOB_KINDS and key in store.objects[kind])
        if not (found := next(jobs, None)):
            break
        top, body = found, store.objects[found[0]][found[1]]
    return top
