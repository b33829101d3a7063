"""Which node labels matter to the pending workloads, so that a change to any other has none of them tried again."""

from collections.abc import Iterator, Set

from bayplan.model.pod import Pod
from bayplan.scheduler.cache import Cache
from bayplan.scheduler.queue.manager import QueueManager


class LabelsInUse:
    def __init__(self, cache: Cache, queues: QueueManager) -> None:
        self._cache = cache
        self._queues = queues
        self._version: int | None = None  # of the queues, when the next two were worked out
        self._keys: set[str] = set()
        self._claims = False  # volumes and devices select nodes too, by any label

    def any_of(self, keys: Set[str]) -> bool:
        if self._version != self._queues.version:
            self._version = self._queues.version
            classes = (each for queue in self._queues.by_leaf.values() for each in queue.eq_classes.values())
            pods = [pod_set.pod for each in classes for pod_set in each.first.pod_sets]
            self._claims = any(map(self._cache.node_cache.claims_matter, pods))
            self._keys = {key for pod in pods for key in _keys_of(pod)}
            for plugin in self._cache.node_cache.plugins.all:
                self._keys.update(plugin.node_labels)
            for flavor in self._cache.layout.flavors.values():
                self._keys.update(dict(flavor.node_labels), flavor.levels)
        present = self._cache.node_cache.cluster.topology_keys()
        return self._claims or not (keys.isdisjoint(self._keys) and keys.isdisjoint(present))


def _keys_of(pod: Pod) -> Iterator[str]:
    shape = pod.shape
    yield from dict(shape.node_selector)
    for term in (*(shape.node_terms or ()), *(term for _, term in shape.preferred_node_terms)):
        yield from (requirement.key for requirement in term.labels)
    for pod_term in (*shape.affinity, *shape.anti_affinity, *(term for _, term in shape.preferred_pod_terms)):
        yield pod_term.topology_key
    yield from (spread.topology_key for spread in shape.spread)
    if pod.topology_constraint:
        yield from pod.topology_constraint.levels
    if pod.exclusive:
        yield pod.exclusive.level
