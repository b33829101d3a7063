"""What keeps a whole node from an ordinary queued job. `bayplan nodes`, the dashboard and the metrics all ask here."""

from collections.abc import Iterator, Sequence

from bayplan.controllers.explain.row_types import NodeReason
from bayplan.model.clock import SECOND, Millis
from bayplan.model.node import Effect, Node, Taint
from bayplan.model.quantity import is_gpu
from bayplan.model.queues import Flavor
from bayplan.model.workload import Workload
from bayplan.objects.times import spell_time
from bayplan.objects.words import listed
from bayplan.scheduler.view import View

CLOSURES = ("NotReady", "Cordoned", "NoFlavor", "Taint", "NodesReserved")
"""The codes of the reasons, in the order in which a node lists them."""

_NOT_READY = ("node.kubernetes.io/not-ready", "node.kubernetes.io/unreachable")
_CORDON = "node.kubernetes.io/unschedulable"

_Pool = tuple[bool, tuple[str, ...]]  # whether the nodes have GPUs, and their flavors


class Closures:
    def __init__(self, view: View) -> None:
        self._view, layout = view, view.layout
        used = {name for queue in layout.queues.values() for group in queue.groups for name in group.flavors}
        self._flavors = [flavor for name, flavor in sorted(layout.flavors.items()) if name in used]
        # Bounded queues, and a cluster with no queues, reach nodes without a flavor.
        self._needs_flavor = bool(self._flavors and not layout.bounded)
        self._pool_marks: dict[tuple[_Pool, Taint], bool] = {}

    def flavors(self, node: Node) -> list[Flavor]:
        """The flavors that match the node, of those that some queue has."""
        return [each for each in self._flavors if all(node.labels.get(key) == value for key, value in each.node_labels)]

    def reasons(self, node: Node, flavors: Sequence[Flavor]) -> Iterator[NodeReason]:
        taints = [taint for taint in node.taints if taint.effect is not Effect.PREFER_NO_SCHEDULE]
        if any(taint.key in _NOT_READY for taint in taints):
            yield NodeReason("NotReady", "it is not ready")
        if node.cordoned:
            yield NodeReason("Cordoned", "it is cordoned")
        if self._needs_flavor and not flavors:
            yield NodeReason("NoFlavor", "no queue has a flavor that matches its labels")
        others = [each for each in taints if each.key not in (*_NOT_READY, _CORDON) and not _is_for_gpus(each)]
        by_flavor = ([each for each in others if not _allows(flavor, each)] for flavor in flavors)
        if barring := [each for each in min(by_flavor, key=len, default=others) if not self._marks_pool(node, each)]:
            names = listed(list(map(str, barring)), 2)
            yield NodeReason("Taint", f"no flavor tolerates {names}" if flavors else f"it is tainted {names}")
        for booking in self._view.bookings:
            if node.name in booking.nodes and booking.start <= self._view.now < booking.end:
                purpose = f"queue {listed(booking.queues, 3)}" if booking.queues else "maintenance"
                message = f"Reservation {booking.name} has it for {purpose} until {to_the_second(booking.end)}"
                yield NodeReason("NodesReserved", message)

    def _marks_pool(self, node: Node, taint: Taint) -> bool:
        """Whether the taint, such as sku=gpu, only keeps other pods off: the whole pool has it, and a job names it."""
        view, pool = self._view, self._pool(node)

        def names_it(workload: Workload) -> bool:
            tolerations = (each for pod_set in workload.pod_sets for each in pod_set.pod.shape.tolerations)
            return not workload.foreign and any(each.key and each.tolerates(taint) for each in tolerations)

        if (pool, taint) not in self._pool_marks:
            shared = all(taint in each.taints or self._pool(each) != pool for each in view.nodes.values())
            running = (run.workload for run in view.runs.values())
            self._pool_marks[pool, taint] = shared and (any(map(names_it, running)) or view.any_pending(names_it))
        return self._pool_marks[pool, taint]

    def _pool(self, node: Node) -> _Pool:
        has_gpus = any(amount and is_gpu(resource) for resource, amount in node.allocatable)
        return has_gpus or bool(self._view.cards(node.name)), tuple(each.name for each in self.flavors(node))


def _is_for_gpus(taint: Taint) -> bool:
    """The API server's ExtendedResourceToleration tolerates such a taint for each pod that asks for the resource."""
    return is_gpu(taint.key) and taint.effect is Effect.NO_SCHEDULE


def _allows(flavor: Flavor, taint: Taint) -> bool:
    """A taint that the flavor declares is one that its jobs tolerate themselves."""
    return taint in flavor.taints or any(each.tolerates(taint) for each in flavor.tolerations)


def to_the_second(moment: Millis) -> str:
    return spell_time(moment // SECOND * SECOND)
