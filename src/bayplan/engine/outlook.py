"""A quick bound on whether a waiting workload could fit, as running ones are taken away one by one."""

from collections.abc import Iterable

from bayplan.engine.offers import idle_choices, wants_of
from bayplan.engine.planning import here
from bayplan.engine.world import World
from bayplan.model.pod import Pod, Shape
from bayplan.model.workload import Workload
from bayplan.placement.cluster import Cluster
from bayplan.placement.room import needs_of
from bayplan.quota.accounts import Leaf


class _Places:
    """At most how many copies of one pod the nodes have room for."""

    def __init__(self, cluster: Cluster, pod: Pod) -> None:
        self._cluster = cluster
        self._shape = pod.shape
        self._needs = needs_of(pod.shape.requests).items()
        self._counted: dict[str, int] = {}
        self.most = cluster.room_for(pod) if cluster.nodes else 0

    def vacated(self, node: str) -> None:
        """What the node had room for at first is counted twice, which only loosens the bound."""
        free = self._cluster.free(node)
        copies = min(free.get(resource, 0) // amount for resource, amount in self._needs)
        if copies > (before := self._counted.get(node, 0)) and self._cluster.suits(self._shape, node):
            self._counted[node] = copies
            self.most += copies - before


class Outlook:
    """Where this says no, so would a `Search`, at a hundred times the cost."""

    def __init__(self, world: World, workload: Workload, leaf: Leaf | None) -> None:
        self._workload = workload
        self._leaf = leaf
        self._places: dict[Shape, _Places] = {}
        counts = [pod_set.minimum for pod_set in workload.pod_sets]
        self._ways = []
        for choice in idle_choices(world, workload, leaf, counts):
            wants = () if world.room.boundless else here(wants_of(world, workload, leaf, choice, counts))
            needs = [(self._places_for(world.room.cluster, want.pod), want.pods) for want in wants if want.pods]
            self._ways.append((choice.usage, needs))

    def vacated(self, nodes: Iterable[str]) -> None:
        for node in nodes:
            for places in self._places.values():
                places.vacated(node)

    @property
    def promising(self) -> bool:
        return any(
            all(places.most >= pods for places, pods in needs)
            and (not self._leaf or self._leaf.admits(self._workload, usage))
            for usage, needs in self._ways
        )

    def _places_for(self, cluster: Cluster, pod: Pod) -> _Places:
        if pod.shape not in self._places:
            self._places[pod.shape] = _Places(cluster, pod)
        return self._places[pod.shape]
