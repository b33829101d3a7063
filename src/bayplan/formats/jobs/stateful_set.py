"""The apps/v1 StatefulSet: all of its pods are one group."""

from msgspec import Raw

from bayplan.formats import kinds
from bayplan.formats.jobs.pod import MAIN
from bayplan.formats.jobs.replicas import Parent, declared_set
from bayplan.formats.kueue.workloads import Count
from bayplan.formats.meta import Encoded, Object, Wire, decode


class _Spec(Wire, frozen=True):
    template: Raw
    replicas: Count = 1


class _StatefulSet(Object, frozen=True, kw_only=True):
    spec: _Spec


def read_stateful_set(data: Encoded) -> Parent:
    found = decode(data, _StatefulSet)
    pods = declared_set(MAIN, found.spec.replicas, found.spec.template)
    return Parent(kinds.STATEFUL_SET, found.metadata, min(1, pods.count), (pods,))
