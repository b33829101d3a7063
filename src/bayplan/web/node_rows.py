"""Each node's free GPUs and what keeps them out of use, for `bayplan nodes` and the NodeReports. It names no job."""

from collections.abc import Iterator, Mapping, Sequence

from bayplan.controllers.explain.row_types import NodeReason, NodeRow
from bayplan.controllers.explain.steps import Steps, batches
from bayplan.model.clock import SECOND, Millis
from bayplan.model.node import Effect, Node, Taint
from bayplan.model.quantity import CPU, MEMORY, PODS, is_gpu, spell
from bayplan.model.queues import Flavor
from bayplan.objects.times import spell_time
from bayplan.objects.words import amount_of, listed
from bayplan.scheduler.view import View
from bayplan.web.cluster_load import NodeLoad, gather_load

_MODEL_LABELS = (
    "nvidia.com/gpu.product",
    "amd.com/gpu.product-name",
    "cloud.google.com/gke-accelerator",
    "k8s.amazonaws.com/accelerator",
    "karpenter.k8s.aws/instance-gpu-name",
)
_NOT_READY = ("node.kubernetes.io/not-ready", "node.kubernetes.io/unreachable")
_CORDON = "node.kubernetes.io/unschedulable"
_LEAST_PER_GPU = {CPU: 1000, MEMORY: 2**30}  # a free GPU with less than this beside it is stranded


def node_rows(view: View) -> Steps[list[NodeRow]]:
    cluster, layout = (yield from gather_load(view)), view.layout
    used = {name for queue in layout.queues.values() for group in queue.groups for name in group.flavors}
    flavors = [flavor for name, flavor in sorted(layout.flavors.items()) if name in used]
    reserved_from: dict[str, Millis] = {}
    for reservation in sorted(cluster.reservations, key=lambda each: -each.start):
        reserved_from |= dict.fromkeys(reservation.pods, reservation.start)
    rows: list[NodeRow] = []
    for loads in batches(cluster.nodes.values(), 50):
        rows += (_row(view, load, flavors, reserved_from) for load in loads)
        yield
    return rows


def _row(view: View, load: NodeLoad, known: Sequence[Flavor], reserved_from: Mapping[str, Millis]) -> NodeRow:
    node = load.node
    flavors = [each for each in known if all(node.labels.get(key) == value for key, value in each.node_labels)]
    left = {name: max(0, size - load.used.get(name, 0)) for name, size in load.size.items()}
    gpus = [name for name, size in load.size.items() if is_gpu(name) and size]
    free = sum(left[name] for name in gpus)
    # Bounded queues, and a cluster with no queues, reach nodes without a flavor.
    reasons = list(_closures(view, node, flavors, needs_flavor=bool(known and not view.layout.bounded)))
    available = 0 if reasons else free
    if reserved := min(available, sum(map(load.idle_reserved, gpus))):
        start = _time(reserved_from[node.name])
        message = f"{_gpus(reserved)} reserved for a waiting job; only work that ends by {start} can start there"
        reasons.append(NodeReason("RoomHeld", message))
        available -= reserved
    for resource, least in (*_LEAST_PER_GPU.items(), (PODS, 1)):
        # One pod can take all of a node's GPUs.
        fed = available if resource not in left or (resource == PODS and left[PODS]) else left[resource] // least
        if fed < available:
            spare = amount_of(resource, left[resource])
            reasons.append(NodeReason("Stranded", f"{_gpus(available - fed)} stranded, with {spare} free"))
            available = fed
    for booking in view.bookings:
        if node.name in booking.nodes and view.now < booking.start:
            message = f"Reservation {booking.name} starts at {_time(booking.start)}"
            reasons.append(NodeReason("ReservedLater", message))
    return NodeRow(
        name=node.name,
        model=_model(node, flavors, gpus[0]) if gpus else "",
        flavors=tuple(each.name for each in flavors),
        gpus=sum(load.size[name] for name in gpus),
        free_gpus=free,
        available_gpus=available,
        free_cpu=spell(CPU, left.get(CPU, 0)),
        free_memory=spell(MEMORY, left.get(MEMORY, 0)),
        reasons=tuple(reasons),
    )


def _closures(view: View, node: Node, flavors: Sequence[Flavor], *, needs_flavor: bool) -> Iterator[NodeReason]:
    """What keeps the whole node from an ordinary queued job."""
    taints = [taint for taint in node.taints if taint.effect is not Effect.PREFER_NO_SCHEDULE]
    if any(taint.key in _NOT_READY for taint in taints):
        yield NodeReason("NotReady", "it is not ready")
    if node.cordoned:
        yield NodeReason("Cordoned", "it is cordoned")
    if needs_flavor and not flavors:
        yield NodeReason("NoFlavor", "no queue has a flavor that matches its labels")
    # The API server, where it has ExtendedResourceToleration, tolerates a GPU's taint for the pods that ask for one.
    others = [each for each in taints if each.key not in (*_NOT_READY, _CORDON) and not is_gpu(each.key)]
    barring = min(
        ([each for each in others if not _allows(flavor, each)] for flavor in flavors), key=len, default=others
    )
    if barring:
        yield NodeReason("Taint", f"no flavor tolerates {listed(list(map(str, barring)), 2)}")
    for booking in view.bookings:
        if node.name in booking.nodes and booking.start <= view.now < booking.end:
            purpose = f"queue {listed(booking.queues, 3)}" if booking.queues else "maintenance"
            message = f"Reservation {booking.name} has it for {purpose} until {_time(booking.end)}"
            yield NodeReason("NodesReserved", message)


def _allows(flavor: Flavor, taint: Taint) -> bool:
    """A taint that the flavor declares is one that its jobs tolerate themselves."""
    return taint in flavor.taints or any(each.tolerates(taint) for each in flavor.tolerations)


def _model(node: Node, flavors: Sequence[Flavor], resource: str) -> str:
    labelled = (node.labels[key] for key in _MODEL_LABELS if node.labels.get(key))
    return next(labelled, None) or next((each.name for each in flavors if each.node_labels), resource)


def _gpus(count: int) -> str:
    return "1 GPU is" if count == 1 else f"{count:,} GPUs are"


def _time(moment: Millis) -> str:
    return spell_time(moment // SECOND * SECOND)
