"""A quick bound on whether a waiting workload could fit, as running ones end on paper."""

from collections.abc import Iterable, Mapping

from bayplan.model.pod import Pod, Shape
from bayplan.model.quantity import PODS
from bayplan.model.workload import Workload
from bayplan.placement.cluster import Cluster
from bayplan.placement.free_resources import needs_of
from bayplan.quota.accounts import QueueAccount
from bayplan.scheduler.cache import Cache
from bayplan.scheduler.fit.offers import idle_choices, wants_of
from bayplan.scheduler.fit.planning import here
from bayplan.scheduler.node_cache import Allocation


def copies_in(free: Mapping[str, int], needs: Mapping[str, int]) -> int:
    return max(0, min([free.get(resource, 0) // amount for resource, amount in needs.items()]))


class _Places:
    """An upper bound on how many copies of one pod fit on the nodes."""

    def __init__(self, cluster: Cluster, pod: Pod) -> None:
        self._cluster = cluster
        self._shape = pod.shape
        self._needs = needs_of(pod.shape.requests)
        self._counted: dict[str, int] = {}
        self.most = cluster.room_for(pod) if cluster.nodes else 0

    def recount(self, node: str, before: Mapping[str, int], free: Mapping[str, int]) -> bool:
        """Whether the pod may fit there, now that the node has `free` in place of what it had `before` any ending."""
        if not (copies := copies_in(free, self._needs)) or not self._cluster.suits(self._shape, node):
            return False
        if (counted := self._counted.get(node)) is None:
            # A port that is in use kept the node out of the first count.
            counted = 0 if self._shape.ports else copies_in(before, self._needs)
        self._counted[node] = copies
        self.most += copies - counted
        return True


class FitBound:
    """Where this says no, so would a `Search`, at a hundred times the cost."""

    def __init__(self, cache: Cache, workload: Workload, leaf: QueueAccount | None) -> None:
        self._cluster = cache.node_cache.cluster
        self._workload = workload
        self._leaf = leaf
        self._places: dict[Shape, _Places] = {}
        self._free: dict[str, tuple[dict[str, int], dict[str, int]]] = {}  # by node: at first, and now
        self.nodes: dict[str, None] = {}  # the vacated ones that one of its pods may fit
        counts = [pod_set.minimum for pod_set in workload.pod_sets]
        self._ways = []
        for choice in idle_choices(cache, workload, leaf, counts):
            wants = () if cache.node_cache.boundless else here(wants_of(cache, workload, leaf, choice, counts))
            self._ways.append((choice.usage, [(self._places_for(pod), pods) for pod, pods, *_ in wants]))

    def vacated(self, allocs: Iterable[Allocation]) -> None:
        for alloc in allocs:
            node = alloc.node
            if node not in self._free:
                before = self._cluster.free(node)
                self._free[node] = before, dict(before)
            before, free = self._free[node]
            for resource, amount in (*alloc.pod.shape.requests, (PODS, 1)):
                if resource in free:
                    free[resource] += amount
            for places in self._places.values():
                if places.recount(node, before, free):
                    self.nodes[node] = None

    @property
    def has_room(self) -> bool:
        return any(_met(needs) for _, needs in self._ways)

    @property
    def has_room_and_quota(self) -> bool:
        """Quota is as the accounts have it now."""
        leaf = self._leaf
        return any(_met(needs) and (not leaf or leaf.admits(self._workload, usage)) for usage, needs in self._ways)

    def _places_for(self, pod: Pod) -> _Places:
        if pod.shape not in self._places:
            self._places[pod.shape] = _Places(self._cluster, pod)
        return self._places[pod.shape]


def _met(needs: Iterable[tuple[_Places, int]]) -> bool:
    return all(places.most >= pods for places, pods in needs)
