"""A quick proof that a victim is needed, where it is NUMA alignment or devices that the preemptor lacks."""

from collections.abc import Sequence

from bayplan.model.pod import Role
from bayplan.scheduler.fit.gang_bins import room_on
from bayplan.scheduler.fit.planning import Want, unrelated
from bayplan.scheduler.node_cache import NodeCache
from bayplan.scheduler.runs import Run

FEWEST_PODS = 8
"""In a pod set, for counting to be cheaper than planning it again."""


class PluginRoom:
    """At most how many pods of the gang's largest set each node takes, counted again only where a victim returns."""

    def __init__(self, node_cache: NodeCache, wants: Sequence[Want]) -> None:
        self._node_cache = node_cache
        self._pod, self._pods, *_ = max(unrelated(wants), key=lambda want: want.pods)
        self._room: dict[str, int] = {}
        self._recounted: dict[str, int] = {}
        self._total = 0
        pod = self._pod
        # An init container can tie a pod to the wrong NUMA node when it is alone, and to the right one beside others.
        sways = len(wants) > 1 and any(each.role is Role.INIT for each in pod.shape.containers)
        self._counts = self._pods >= FEWEST_PODS and not (
            node_cache.plain(pod) or pod.volumes or pod.exclusive or sways
        )
        for node in node_cache.cluster.feasible(pod) if self._counts else ():
            self._room[node] = self._count(node)
            self._total += self._room[node]
            if self._total > 4 * self._pods:  # something else is short
                self._counts = False
                break

    def suffices_beside(self, run: Run) -> bool:
        """False if the gang certainly does not fit now that the run is back."""
        if not self._counts:
            return True
        nodes = {alloc.node for alloc in run.allocs(self._node_cache)}
        self._recounted = {node: self._count(node) for node in sorted(nodes) if node in self._room}
        return self._total + self._change() >= self._pods

    def reprieved(self) -> None:
        """The run that was last asked about stays."""
        self._total += self._change()
        self._room.update(self._recounted)

    def _change(self) -> int:
        return sum(room - self._room[node] for node, room in self._recounted.items())

    def _count(self, node: str) -> int:
        return room_on(self._node_cache, self._pod, node, self._pods, optimistic=True)
