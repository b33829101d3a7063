"""Quota ahead of nodes, on flavors that an autoscaler may grow."""

import hashlib
from collections.abc import Iterable, Sequence
from functools import lru_cache

import msgspec

from bayplan.model.clock import Millis
from bayplan.model.pod import Shape
from bayplan.model.queues import Flavor
from bayplan.model.workload import Workload
from bayplan.quota.choices import Choice
from bayplan.scheduler.fit.planning import Want
from bayplan.scheduler.node_cache import NodeCache


def demand_key(workload: Workload) -> str:
    """The same for jobs that ask an autoscaler for the same nodes, in every process."""
    return _digest(tuple((each.count, each.pod.shape) for each in workload.pod_sets))


@lru_cache(maxsize=1024)
def _digest(sets: tuple[tuple[int, Shape], ...]) -> str:
    asked = [(count, shape.requests, shape.node_selector, shape.node_terms) for count, shape in sets]
    return hashlib.sha256(msgspec.json.encode(asked)).hexdigest()[:12]


def fixed_until(flavor: Flavor, workload: Workload) -> Millis:
    """0 unless the flavor could grow, but was asked in vain."""
    if not (growth := flavor.growth):
        return 0
    own = demand_key(workload) if growth.barred else ""
    return max([growth.fixed_until, *(until for key, until in growth.barred if key == own)])


def growable(flavors: Sequence[Flavor]) -> bool:
    """Whether a node may be made that is of all these flavors at once."""
    if any(flavor.autoscaled for flavor in flavors):
        return all(flavor.autoscaled is not False for flavor in flavors)
    return bool(flavors) and all(flavor.growth for flavor in flavors)


def on_new_nodes(workload: Workload, choice: Choice, wants: Sequence[Want], *, guess: bool) -> list[Want] | None:
    """The wants, with those deferred whose flavors may grow now. None if there are none.

    Without `guess`, only flavors that are known to be autoscaled count.
    """
    guess &= workload.flavors is None  # what a running job grows by must not put the rest of it at risk
    grown = [
        want._replace(deferred=True) if _may_grow(workload, choice.flavors(index), guess=guess) else want
        for index, want in enumerate(wants)
    ]
    return grown if any(new.deferred != old.deferred for new, old in zip(grown, wants, strict=True)) else None


def _may_grow(workload: Workload, flavors: Sequence[Flavor], *, guess: bool) -> bool:
    if not growable(flavors) or any(fixed_until(flavor, workload) for flavor in flavors):
        return False
    growths = [flavor.growth for flavor in flavors if flavor.growth]
    if any(flavor.autoscaled for flavor in flavors) or all(growth.known for growth in growths):
        return True
    floors = (growth.lowest_priority for growth in growths)
    return guess and all(floor is None or workload.pod_priority >= floor for floor in floors)


def covets(node_cache: NodeCache, wants: Sequence[Want], nodes: Iterable[str]) -> bool:
    """Whether a gang that waits for new nodes could take one of these instead, as it would once that is free."""
    shapes = [want.pod.shape for want in wants if want.deferred and want.pods]
    return any(node_cache.cluster.suits(shape, node) for node in nodes for shape in shapes)
