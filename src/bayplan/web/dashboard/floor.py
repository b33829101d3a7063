"""A snapshot of every node's load, reservations and topology domain, for the dashboard and the metrics."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from bayplan.controllers.explain.steps import Steps, batches
from bayplan.model.node import Node
from bayplan.model.pod import Pod
from bayplan.model.quantity import CPU, MEMORY, PODS
from bayplan.model.queues import Flavor
from bayplan.model.racks import HOSTNAME, Path
from bayplan.scheduler.view import ReservationView, View

_ZONE = "topology.kubernetes.io/zone"


class Spot(NamedTuple):
    """One node and its load."""

    node: Node
    domain: Path
    size: dict[str, int]
    used: dict[str, int]  # by pods, and by the allocations of admitted jobs whose pods are still to come
    promised: dict[str, int]  # to reservations, whether or not it is free yet

    def held(self, resource: str) -> int:
        """How much of the resource is free but reserved."""
        return max(0, min(self.promised.get(resource, 0), self.size.get(resource, 0) - self.used.get(resource, 0)))


class Floor(NamedTuple):
    """All nodes, and their totals."""

    spots: dict[str, Spot]  # by domain, then by name
    reservations: Sequence[ReservationView]
    size: Counter[str]
    used: Counter[str]
    held: Counter[str]

    @property
    def resources(self) -> list[str]:
        """The resources that nodes offer, with those that are usually scarce first."""
        found = (resource for resource, amount in self.size.items() if amount)
        return sorted(found, key=lambda r: (not r.endswith("/gpu"), r != CPU, r != MEMORY, "/" not in r, r))


def gather_floor(view: View) -> Steps[Floor]:
    reservations, promises = view.reservations(), defaultdict[str, list[Pod]](list)
    for reservation in reservations:
        for name, pods in reservation.pods.items():
            promises[name] += pods
        yield
    domain_of, spots = _grouping(view.layout.flavors.values()), list[tuple[list[str], Spot]]()
    floor = Floor({}, reservations, Counter(), Counter(), Counter())
    for nodes in batches(view.nodes.values(), 50):
        for node in nodes:
            used = load_of(alloc.pod for alloc in view.allocations_on(node.name))
            spot = Spot(node, domain_of(node), dict(node.allocatable), used, load_of(promises.get(node.name, ())))
            spots.append(([_natural_key(name) for name in (*spot.domain, "", node.name)], spot))
            floor.size.update(spot.size)
            floor.used.update(used)
            floor.held.update({resource: spot.held(resource) for resource in spot.promised})
        yield
    floor.spots.update((spot.node.name, spot) for _, spot in sorted(spots, key=lambda pair: pair[0]))
    return floor


def load_of(pods: Iterable[Pod]) -> dict[str, int]:
    total: dict[str, int] = {}
    for pod in pods:
        total[PODS] = total.get(PODS, 0) + 1
        for resource, amount in pod.shape.requests:
            total[resource] = total.get(resource, 0) + amount
    return total


def _natural_key(name: str) -> str:
    """A sort key by which rack-9 comes before rack-10."""
    stem = name.rstrip("0123456789")
    return stem + name[len(stem) :].zfill(12) if name else ""


def _grouping(flavors: Iterable[Flavor]) -> Callable[[Node], Path]:
    """Groups nodes by the deepest Topology whose labels they have, or else by zone and flavor."""
    known = sorted(flavors, key=lambda flavor: flavor.name)
    topologies = dict.fromkeys(tuple(level for level in flavor.levels if level != HOSTNAME) for flavor in known)
    deepest_first = sorted(filter(None, topologies), key=len, reverse=True)

    def domain_of(node: Node) -> Path:
        labels = node.labels
        for levels in deepest_first:
            if all(level in labels for level in levels):
                return tuple(labels[level] for level in levels)
        fitting = (f.name for f in known if f.node_labels and all(labels.get(k) == v for k, v in f.node_labels))
        return tuple(filter(None, (labels.get(_ZONE), next(fitting, None))))

    return domain_of
