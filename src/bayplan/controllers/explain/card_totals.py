"""A node's GPUs counted by the card. Charges will not do for that: those of one card's pods can add up to more."""

from collections.abc import Sequence
from typing import NamedTuple

from bayplan.model.cards import WHOLE, Card
from bayplan.model.dra import CLASS_RESOURCE
from bayplan.model.node import Node
from bayplan.model.quantity import Amount, from_thousandths, is_gpu
from bayplan.scheduler.view import View


class GpuTotal(NamedTuple):
    resource: str
    size: int
    used: Amount


def card_total(view: View, node: Node, cards: Sequence[Card]) -> GpuTotal:
    """Under the name that the node, or else the quota, has for them."""
    used = from_thousandths(sum(WHOLE - card.free for card in cards))
    offered = (name for name, n in node.allocatable if n and is_gpu(name) and not name.startswith(CLASS_RESOURCE))
    if gpu := next(offered, None):
        # A device plugin may hand out the same cards, and which ones it has given is not known.
        allocs = view.allocations_on(node.name)
        if asked := {alloc.id: n for alloc in allocs for name, n in alloc.pod.shape.requests if name == gpu}:
            holders = {holder.allocation for card in view.cards(node.name) for holder in card.holders}
            used += sum(n for key, n in asked.items() if key not in holders)
    else:
        mapped, own = list(filter(is_gpu, view.settings.device_resources.values())), cards[0].resource
        gpu = own if own in mapped or not mapped else mapped[0]
    return GpuTotal(gpu, len(cards), min(used, len(cards)))
