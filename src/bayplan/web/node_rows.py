"""Each node's free GPUs and what keeps them out of use, for `bayplan nodes` and the NodeReports. It names no job."""

from collections.abc import Mapping, Sequence

from bayplan.controllers.explain.row_types import NodeReason, NodeRow
from bayplan.controllers.explain.steps import Steps, batches
from bayplan.model.clock import Millis
from bayplan.model.node import Node
from bayplan.model.quantity import CPU, MEMORY, PODS, is_gpu, spell
from bayplan.model.queues import Flavor
from bayplan.objects.words import amount_of
from bayplan.scheduler.view import View
from bayplan.web.closures import to_the_second
from bayplan.web.cluster_load import ClusterLoad, NodeLoad, gather_load

_MODEL_LABELS = (
    "nvidia.com/gpu.product",
    "amd.com/gpu.product-name",
    "cloud.google.com/gke-accelerator",
    "k8s.amazonaws.com/accelerator",
    "karpenter.k8s.aws/instance-gpu-name",
)
_LEAST_PER_GPU = {CPU: 1000, MEMORY: 2**30}  # a free GPU with less than this beside it is stranded


def node_rows(view: View) -> Steps[list[NodeRow]]:
    return (yield from rows_of(view, (yield from gather_load(view))))


def rows_of(view: View, cluster: ClusterLoad) -> Steps[list[NodeRow]]:
    reserved_from: dict[str, Millis] = {}
    for reservation in sorted(cluster.reservations, key=lambda each: -each.start):
        reserved_from |= dict.fromkeys(reservation.pods, reservation.start)
    rows: list[NodeRow] = []
    for loads in batches(cluster.nodes.values(), 50):
        rows += (_row(view, load, reserved_from) for load in loads)
        yield
    return rows


def _row(view: View, load: NodeLoad, reserved_from: Mapping[str, Millis]) -> NodeRow:
    node, flavors = load.node, load.flavors
    left = {name: max(0, size - load.used.get(name, 0)) for name, size in load.size.items()}
    gpus = [name for name, size in load.size.items() if is_gpu(name) and size]
    free = sum(left[name] for name in gpus)
    reasons = list(load.closures)
    available = 0 if reasons else free
    if reserved := min(available, sum(map(load.idle_reserved, gpus))):
        start = to_the_second(reserved_from[node.name])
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
            message = f"Reservation {booking.name} starts at {to_the_second(booking.start)}"
            reasons.append(NodeReason("ReservedLater", message))
    return NodeRow(
        name=node.name,
        model=_model(node, flavors, gpus[0]) if gpus else "",
        flavors=tuple(each.name for each in flavors),
        gpus=sum(load.size[name] for name in gpus),
        free_gpus=free,
        available_gpus=available,
        reserved_gpus=reserved,
        free_cpu=spell(CPU, left.get(CPU, 0)),
        free_memory=spell(MEMORY, left.get(MEMORY, 0)),
        reasons=tuple(reasons),
    )


def _model(node: Node, flavors: Sequence[Flavor], resource: str) -> str:
    labelled = (node.labels[key] for key in _MODEL_LABELS if node.labels.get(key))
    return next(labelled, None) or next((each.name for each in flavors if each.node_labels), resource)


def _gpus(count: int) -> str:
    return "1 GPU is" if count == 1 else f"{count:,} GPUs are"
