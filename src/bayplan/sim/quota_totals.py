"""What an input's nodes and quotas add up to, for telling a what-if that new nodes alone admit nothing more."""

from collections import Counter
from collections.abc import Iterable
from contextlib import suppress

from bayplan.model.quantity import spell
from bayplan.objects import kinds
from bayplan.objects.bodies import at, maps_at
from bayplan.objects.errors import FieldError
from bayplan.objects.meta import Json
from bayplan.objects.resources import amounts_of
from bayplan.sim.scenario import Scenario

_SIZED = (kinds.NODE, kinds.CLUSTER_QUEUE, kinds.COHORT)


def sized_objects(scenario: Scenario) -> list[Json]:
    """Its nodes, ClusterQueues and Cohorts."""
    return [each.body for each in scenario.arrivals if each.kind in _SIZED]


def quota_in(queues: Iterable[Json]) -> Counter[str]:
    """The nominal quota of ClusterQueues and Cohorts, by resource."""
    entries = maps_at(list(queues), "spec.resourceGroups.flavors.resources")
    return _total({str(each.get("name")): each.get("nominalQuota", 0)} for each in entries)


def nodes_without_quota(before: Iterable[Json], after: Iterable[Json]) -> list[str]:
    """A note, if the nodes have more of a resource after a change and its quota, being no higher, falls short of them.

    Of two objects with one kind and name, the later counts.
    """
    had, old_quota = _capacity_and_quota(before)
    if not had:  # quota alone decided, and nodes can only take away
        return []
    has, quota = _capacity_and_quota(after)
    grown = [
        name for name in sorted(quota) if has[name] > max(had[name], quota[name]) and quota[name] <= old_quota[name]
    ]
    if not grown:
        return []
    figures = "; ".join(
        f"{name}: nodes from {spell(name, had[name])} to {spell(name, has[name])}, quota {spell(name, quota[name])}"
        for name in grown
    )
    advice = "Queues admit no more than their quota, so raise a nominalQuota too"
    return [f"this what-if adds nodes and no quota ({figures}). {advice}"]


def _capacity_and_quota(bodies: Iterable[Json]) -> tuple[Counter[str], Counter[str]]:
    names = {kind.name for kind in _SIZED}
    latest = {(each["kind"], str(at(each, "metadata", "name"))): each for each in bodies if each["kind"] in names}
    sizes = (at(each, "status", "allocatable") or at(each, "status", "capacity") for each in latest.values())
    return _total(each for each in sizes if isinstance(each, dict)), quota_in(latest.values())


def _total(quantities: Iterable[Json]) -> Counter[str]:
    total: Counter[str] = Counter()
    for each in quantities:
        with suppress(FieldError, TypeError):  # a bad object has its own note
            total.update(amounts_of(each, ""))
    return total
