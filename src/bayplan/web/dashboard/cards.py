"""A node's GPU cards, and whose shares fill them."""

from collections import Counter

from msgspec import Struct

from bayplan.model.cards import WHOLE
from bayplan.scheduler.view import AllocationView, View
from bayplan.web.viewer import Viewer


class Holder(Struct):
    job: str | None  # None: pods that the caller may not see, or that belong to no job
    share: float


class CardRow(Struct):
    name: str
    model: str
    numa: int | None
    used: float  # from 0 to 1
    usable: bool
    holders: list[Holder]


def owner_of(view: View, alloc: AllocationView, viewer: Viewer) -> str:
    """The name of the allocation's job, or else empty. A pod can outlive its admission."""
    run = view.runs.get(alloc.owner)
    return run.workload.name if run and viewer.sees(run.workload.name) else ""


def card_rows(view: View, node: str, viewer: Viewer) -> tuple[CardRow, ...]:
    cards, rows = view.cards(node), []
    owners = {alloc.id: owner_of(view, alloc, viewer) for alloc in view.allocations_on(node)} if cards else {}
    for card in cards:
        shares = Counter[str]()
        for holder in card.holders:
            shares[owners.get(holder.allocation, "")] += holder.share
        holders = [Holder(job or None, share / WHOLE) for job, share in sorted(shares.items())]
        rows.append(CardRow(card.name, card.model, card.numa, (WHOLE - card.free) / WHOLE, card.usable, holders))
    return tuple(rows)
