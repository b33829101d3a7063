"""Quota ahead of nodes, on flavors that an autoscaler may grow."""

from collections.abc import Iterable, Sequence

from bayplan.model.clock import Millis
from bayplan.model.growth import demand_key, growable
from bayplan.model.queues import Flavor
from bayplan.model.workload import Workload
from bayplan.quota.choices import Choice
from bayplan.scheduler.fit.planning import Want
from bayplan.scheduler.node_cache import NodeCache


def fixed_until(flavor: Flavor, workload: Workload) -> Millis:
    """0 unless the flavor could grow, but was asked in vain."""
    if not (growth := flavor.growth):
        return 0
    own = demand_key(workload) if growth.barred else ""
    return max([growth.fixed_until, *(until for key, until in growth.barred if key == own)])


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
