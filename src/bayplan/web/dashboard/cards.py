"""A node's GPU cards and other claimed devices, and whose shares fill them."""

from collections import Counter
from collections.abc import Sequence

from msgspec import Struct

from bayplan.model.cards import WHOLE, Card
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


class DriverRow(Struct):
    driver: str
    size: int
    used: float
    unusable: float  # free, but tainted
    claimed: tuple[CardRow, ...]


def owner_of(view: View, alloc: AllocationView, viewer: Viewer) -> str:
    """The name of the allocation's job, or else empty. A pod can outlive its admission."""
    run = view.runs.get(alloc.owner)
    return run.workload.name if run and viewer.sees(run.workload.name) else ""


def card_rows(view: View, node: str, viewer: Viewer) -> tuple[CardRow, ...]:
    return _rows(view, node, view.cards(node), viewer)


def driver_rows(view: View, node: str, viewer: Viewer, *, listed: bool) -> tuple[DriverRow, ...]:
    """A driver can publish hundreds of devices, so they are counted, and only those in use are ever `listed`."""
    return tuple(
        DriverRow(
            driver,
            len(devices),
            sum(WHOLE - each.free for each in devices) / WHOLE,
            sum(each.free for each in devices if not each.usable) / WHOLE,
            _rows(view, node, [each for each in devices if listed and each.used], viewer),
        )
        for driver, devices in view.other_devices(node)
    )


def _rows(view: View, node: str, cards: Sequence[Card], viewer: Viewer) -> tuple[CardRow, ...]:
    rows = []
    owners = {alloc.id: owner_of(view, alloc, viewer) for alloc in view.allocations_on(node)} if cards else {}
    for card in cards:
        shares = Counter[str]()
        for holder in card.holders:
            shares[owners.get(holder.allocation, "")] += holder.share
        holders = [Holder(job or None, share / WHOLE) for job, share in sorted(shares.items())]
        rows.append(CardRow(card.name, card.model, card.numa, (WHOLE - card.free) / WHOLE, card.usable, holders))
    return tuple(rows)
