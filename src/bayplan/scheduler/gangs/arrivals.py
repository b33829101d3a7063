"""A gang's real pods: how they differ from their template, and which held allocations are meant for them."""

from bisect import bisect_left
from collections.abc import Iterator, Sequence
from heapq import merge

from msgspec.structs import replace

from bayplan.model.pod import Pod
from bayplan.model.pod_admission import AssumedToleration
from bayplan.model.selectors import labels_of, matches
from bayplan.scheduler.bookings import Access
from bayplan.scheduler.events import Arrival
from bayplan.scheduler.fit.exclusive import in_run, run_of
from bayplan.scheduler.fit.racks import rack_position
from bayplan.scheduler.node_cache import Allocation, NodeCache


def steered(real: Pod, template: Pod, planned: Pod) -> Pod:
    """The real pod, kept to the nodes of its flavors even if it lacks their labels. Its spread counts only those.

    Under exclusive topology it is also kept to its run's domain, and keeps other runs out of it.
    """
    if (rule := planned.exclusive) and rule.label in real.labels:
        real = replace(in_run(replace(real, exclusive=rule), real.labels[rule.label]), exclusive=None)
    real = Access(planned.shape.closed_nodes, planned.shape.own_nodes).given(real)
    shape = real.shape
    selector = labels_of(dict(shape.node_selector) | dict(planned.shape.node_selector))
    terms = planned.shape.node_terms if shape.node_terms == template.shape.node_terms else shape.node_terms
    if (selector, terms) == (shape.node_selector, shape.node_terms):
        return real
    return replace(real, shape=replace(shape, node_selector=selector, node_terms=terms))


def corrected(planned: Pod, seen: Sequence[Pod]) -> Pod:
    """What to hold a set's allocations for, given its real pods so far: `planned` itself unless they all need more.

    What only makes a pod smaller, or ties it to some nodes, may be that pod's alone and is not taken over.
    """
    shape, real = planned.shape, seen[0]
    sizes = [dict(requests) for requests in {pod.shape.requests for pod in seen}]
    least = {resource: min(size.get(resource, 0) for size in sizes) for resource in dict(real.shape.requests)}
    if any(least.get(resource, 0) < amount for resource, amount in shape.requests):
        return planned
    known = dict(shape.requests)
    if any(amount > known.get(resource, 0) for resource, amount in least.items()):
        real = min(seen, key=lambda pod: dict(pod.shape.requests) != least)
        shape = replace(
            shape,
            requests=tuple(least.items()),
            containers=real.shape.containers,
            pinnable=real.shape.pinnable,
            tolerations=real.shape.tolerations,
        )
    given = {each.key for each in real.shape.tolerations}
    kept = tuple(each for each in shape.tolerations if not isinstance(each, AssumedToleration) or each.key in given)
    ports = [port for port in real.shape.ports if port not in shape.ports and all(port in p.shape.ports for p in seen)]
    shape = replace(shape, tolerations=kept, ports=(*shape.ports, *ports))
    labels = planned.labels | _telling_labels(planned, seen)
    return (
        planned if (shape, labels) == (planned.shape, planned.labels) else replace(planned, shape=shape, labels=labels)
    )


def _telling_labels(planned: Pod, seen: Sequence[Pod]) -> dict[str, str]:
    """The labels that no template showed, and by which the set's own rules select its pods."""
    shape, real = planned.shape, seen[0]
    selectors = [
        *(term.selector for term in (*shape.affinity, *shape.anti_affinity)),
        *(s.selector for s in shape.spread),
    ]
    return {
        requirement.key: real.labels[requirement.key]
        for selector in selectors
        if not matches(selector, planned.labels) and all(matches(selector, pod.labels) for pod in seen)
        for requirement in selector
        if requirement.key in real.labels
    }


class Vacant:
    """One pod set's held allocations, as its arrivals take them."""

    def __init__(
        self, node_cache: NodeCache, planned: Pod, allocs: Sequence[Allocation], arrivals: Sequence[Arrival]
    ) -> None:
        """`allocs` has the real pods' too, since a rank is a position among them all."""
        if planned.topology_constraint:
            position = rack_position(node_cache, planned)
            allocs = sorted(allocs, key=lambda alloc: position(alloc.node))
        self._rule = planned.exclusive
        self._places = {alloc: place for place, alloc in enumerate(allocs) if not alloc.uid}
        self._allocs = allocs
        self._free = list(self._places.values())
        self._by_rank = bool(planned.topology_constraint) and len(arrivals) < len(self._free)
        self._by_run: dict[str | None, list[Allocation]] = {}
        for alloc in self._places if self._rule else ():
            assert self._rule
            self._by_run.setdefault(run_of(alloc, self._rule), []).append(alloc)
        by_id = {alloc.id: alloc for alloc in self._places} if planned.volumes else {}
        self._kept = {
            arrival.uid: kept
            for arrival in (arrivals if by_id else ())
            if (kept := [by_id[each] for each in node_cache.plugins.volumes.kept_for(arrival.pod) if each in by_id])
        }

    def __len__(self) -> int:
        return len(self._free)

    def has_volumes_of(self, arrival: Arrival) -> bool:
        return arrival.uid in self._kept

    def meant_for(self, arrival: Arrival) -> Iterator[Allocation]:
        """Best first: the allocation that has its volumes, those of its run, and then those nearest to its rank."""
        own = self._by_run.get(arrival.pod.labels.get(self._rule.label), ()) if self._rule else ()
        yield from (alloc for alloc in (*self._kept.get(arrival.uid, ()), *own) if alloc in self._places)
        free, rank = self._free, (arrival.rank or 0) if self._by_rank else 0
        middle = bisect_left(free, rank)
        below, above = range(middle - 1, -1, -1), range(middle, len(free))
        for at in merge(below, above, key=lambda at: abs(free[at] - rank)):
            yield self._allocs[free[at]]

    def take(self, alloc: Allocation) -> None:
        del self._free[bisect_left(self._free, self._places.pop(alloc))]
