"""One copy in memory of the metadata that the pods of one owner have in common."""

from functools import lru_cache
from typing import TypeAlias

from msgspec.structs import replace

from bayplan.objects.meta import Meta, Owner

_REMEMBERED = 1024
_MOST_LABELS = 64  # the cache outlives the pods, so it keeps nothing large

_Common: TypeAlias = tuple[str, tuple[tuple[str, str], ...], tuple[Owner, ...], tuple[str, ...]]


def shared_with_siblings(meta: Meta) -> Meta:
    """An equal value. Its namespace, labels, owners and finalizers are the very objects that a recent sibling has."""
    if len(meta.labels) > _MOST_LABELS:
        return meta
    first = _first_of((meta.namespace, tuple(meta.labels.items()), meta.owner_references, meta.finalizers))
    return replace(
        meta,
        namespace=first.namespace,
        labels=first.labels,
        annotations=meta.annotations or first.annotations,
        owner_references=first.owner_references,
        finalizers=first.finalizers,
    )


@lru_cache(_REMEMBERED)
def _first_of(common: _Common) -> Meta:
    namespace, labels, owners, finalizers = common
    return Meta(namespace=namespace, labels=dict(labels), owner_references=owners, finalizers=finalizers)
