"""A snapshot of every node's load, reservations and topology domain, for the dashboard and the metrics."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from bayplan.controllers.explain.card_totals import card_total
from bayplan.controllers.explain.row_types import NodeReason
from bayplan.controllers.explain.steps import Steps, batches
from bayplan.model.cards import Card, gpus_in
from bayplan.model.dra import CLASS_RESOURCE
from bayplan.model.node import Node
from bayplan.model.pod import Pod
from bayplan.model.quantity import CPU, MEMORY, PODS, Amount, Sums, is_gpu
from bayplan.model.queues import Flavor
from bayplan.model.racks import HOSTNAME, Path
from bayplan.plugins.shares import on_node
from bayplan.scheduler.view import ReservationView, View
from bayplan.web.closures import Closures

_ZONE = "topology.kubernetes.io/zone"


class NodeLoad(NamedTuple):
    node: Node
    domain: Path
    size: dict[str, Amount]  # where the node has `cards`, GPUs are counted in cards and their fractions
    used: dict[str, Amount]  # by pods, and by the allocations of admitted jobs whose pods are still to come
    reserved: dict[str, Amount]  # whether or not it is free yet
    flavors: Sequence[Flavor]
    closures: tuple[NodeReason, ...]  # what keeps the whole node out of use
    cards: Sequence[Card] = ()

    def idle_reserved(self, resource: str) -> Amount:
        """How much of the resource is free but reserved."""
        return max(0, min(self.reserved.get(resource, 0), self.size.get(resource, 0) - self.used.get(resource, 0)))

    def unusable(self, resource: str) -> Amount:
        """How much of the resource is neither used nor reserved, on a node that is out of use."""
        free = self.size.get(resource, 0) - self.used.get(resource, 0)
        return max(0, free) - self.idle_reserved(resource) if self.closures else 0


class ClusterLoad(NamedTuple):
    """All nodes, and their totals."""

    nodes: dict[str, NodeLoad]  # by domain, then by name
    reservations: Sequence[ReservationView]
    size: Sums[str]
    used: Sums[str]
    idle_reserved: Sums[str]
    unusable: Sums[str]

    @property
    def resources(self) -> list[str]:
        """The resources that nodes offer, with those that are usually scarce first."""
        found = (resource for resource, amount in self.size.items() if amount)
        return sorted(found, key=lambda r: (not r.endswith("/gpu"), r != CPU, r != MEMORY, "/" not in r, r))


def gather_load(view: View) -> Steps[ClusterLoad]:
    reservations, reserved_pods = view.reservations(), defaultdict[str, list[Pod]](list)
    for reservation in reservations:
        for name, pods in reservation.pods.items():
            reserved_pods[name] += pods
        yield
    domain_of, loads = _grouping(view.layout.flavors.values()), list[tuple[list[str], NodeLoad]]()
    cluster, closures = ClusterLoad({}, reservations, Sums(), Sums(), Sums(), Sums()), Closures(view)
    for nodes in batches(view.nodes.values(), 50):
        for node in nodes:
            used = total_requests(alloc.pod for alloc in view.allocations_on(node.name))
            reserved = total_requests(reserved_pods.get(node.name, ()))
            flavors = closures.flavors(node)
            closed = tuple(closures.reasons(node, flavors))
            # A DeviceClass's own resource is only a bound: claims take the same devices, and do not count in it.
            size: dict[str, Amount] = {name: n for name, n in node.allocatable if not name.startswith(CLASS_RESOURCE)}
            load = NodeLoad(node, domain_of(node), size, used, reserved, flavors, closed)
            if cards := view.cards(node.name):
                load = _in_cards(view, load, cards, reserved_pods.get(node.name, ()))
            loads.append(([natural_key(name) for name in (*load.domain, "", node.name)], load))
            cluster.size.add(load.size)
            cluster.used.add(load.used)
            cluster.idle_reserved.add({resource: load.idle_reserved(resource) for resource in load.reserved})
            if closed:
                cluster.unusable.add({resource: load.unusable(resource) for resource in load.size})
        yield
    cluster.nodes.update((load.node.name, load) for _, load in sorted(loads, key=lambda pair: pair[0]))
    return cluster


def _in_cards(view: View, load: NodeLoad, cards: Sequence[Card], reserved: Iterable[Pod]) -> NodeLoad:
    """The load with its GPUs counted by the card."""
    gpu, _, used = card_total(view, load.node, cards)
    held = gpus_of_pods(view, load.node.name, reserved)

    def with_gpus(amounts: dict[str, Amount], gpus: Amount) -> dict[str, Amount]:
        return {resource: n for resource, n in amounts.items() if not is_gpu(resource)} | {gpu: gpus}

    size = with_gpus(load.size, len(cards))
    reserved_now = with_gpus(load.reserved, held) if load.reserved else {}
    return load._replace(size=size, used=with_gpus(load.used, used), reserved=reserved_now, cards=cards)


def gpus_of_pods(view: View, node: str, pods: Iterable[Pod]) -> Amount:
    """What the pods take of the node's cards, or would."""
    return sum(gpus_in(view.requests_with_shares(on_node(pod, node))) for pod in pods)


def total_requests(pods: Iterable[Pod]) -> dict[str, Amount]:
    total: dict[str, Amount] = {}
    for pod in pods:
        total[PODS] = total.get(PODS, 0) + 1
        for resource, amount in pod.shape.requests:
            total[resource] = total.get(resource, 0) + amount
    return total


def natural_key(name: str) -> str:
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
