"""Each node's free GPUs and what keeps them out of use, for `bayplan nodes` and the NodeReports. It names no job."""

from collections.abc import Mapping, Sequence

from bayplan.controllers.explain.row_types import FreeShares, NodeReason, NodeRow
from bayplan.controllers.explain.steps import Steps, batches
from bayplan.model.cards import WHOLE, Card, gpus_in
from bayplan.model.clock import Millis
from bayplan.model.quantity import CPU, MEMORY, PODS, Amount, as_number, from_thousandths, per_pod, spell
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
    gpus = [name for name, size in load.size.items() if size and gpus_in([(name, 1)])]
    free, reasons = gpus_in(left.items()), list(load.closures)
    if reserved := min(free, gpus_in((name, load.idle_reserved(name)) for name in gpus)):
        start = to_the_second(reserved_from[node.name])
        message = f"{_gpus(reserved)} reserved for a waiting job; only work that ends by {start} can start there"
        reasons.append(NodeReason("RoomHeld", message))
    available = 0 if load.closures else free - reserved
    if broken := min(available, from_thousandths(sum(card.free for card in load.cards if not card.usable))):
        reasons.append(NodeReason("BadCards", f"{_gpus(broken)} on cards that are tainted, cordoned or unhealthy"))
        available -= broken
    for resource, least in (*_LEAST_PER_GPU.items(), (PODS, 1)):
        # One pod can take all of a node's GPUs.
        if resource in left and not (resource == PODS and left[PODS]):
            fed = per_pod(left[resource], least) if available % 1 else left[resource] // least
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
        model=_model(load, gpus[0]) if gpus else "",
        flavors=tuple(each.name for each in flavors),
        gpus=as_number(gpus_in(load.size.items())),
        free_gpus=as_number(free),
        available_gpus=as_number(available),
        reserved_gpus=as_number(reserved),
        shares=_free_shares(load.cards, available),
        free_cpu=spell(CPU, left.get(CPU, 0)),
        free_memory=spell(MEMORY, left.get(MEMORY, 0)),
        reasons=tuple(reasons),
    )


def _free_shares(cards: Sequence[Card], available: Amount) -> FreeShares | None:
    if not any(card.divisible for card in cards):
        return None
    free = [card.free for card in cards if card.usable]
    largest = min(available, from_thousandths(max(free, default=0)))
    return FreeShares(min(int(available), free.count(WHOLE)), as_number(largest))


def _model(load: NodeLoad, resource: str) -> str:
    named = (*map(load.node.labels.get, _MODEL_LABELS), *(card.model for card in load.cards))
    return next(filter(None, named), None) or next((each.name for each in load.flavors if each.node_labels), resource)


def _gpus(count: Amount) -> str:
    return "1 GPU is" if count == 1 else f"{as_number(count):,} GPUs are"
