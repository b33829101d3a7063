"""The nodes' load together with their rows in `bayplan nodes`, and what those say is out of use."""

from typing import NamedTuple

from msgspec import Struct

from bayplan.controllers.explain.row_types import ModelRow, NodeReason, NodeRow, by_model
from bayplan.controllers.explain.steps import Steps, batches
from bayplan.scheduler.view import View
from bayplan.web.closures import CLOSURES
from bayplan.web.cluster_load import ClusterLoad, gather_load
from bayplan.web.dashboard.bookings import BookingRow, booking_rows
from bayplan.web.node_rows import rows_of

MOST_NAMES = 8  # of nodes, in one outage
MOST_OUTAGES = 20

_STILL_IN_USE = ("RoomHeld", "ReservedLater")
_SET_APART = ("NoFlavor", "Taint")  # as control planes and system pools are, on purpose


class Outage(Struct):
    """The nodes that one cause keeps out of use, wholly or in part."""

    code: str
    message: str | None  # None where it differs from node to node
    nodes: int
    gpus: float  # that are free, and that no job can have
    names: list[str]


class Fleet(NamedTuple):
    load: ClusterLoad
    rows: dict[str, NodeRow]
    models: list[ModelRow]
    outages: list[Outage]  # those that cost most come first
    bookings: list[BookingRow]


def gather_fleet(view: View) -> Steps[Fleet]:
    load = yield from gather_load(view)
    rows = yield from rows_of(view, load)
    models, outages = by_model(rows), dict[tuple[str, str | None], Outage]()
    for batch in batches(rows):
        for row in batch:
            if (cause := cause_of(row)) and (row.gpus or not models or cause.code not in _SET_APART):
                key = cause.code, cause.message if cause.code in CLOSURES else None
                outage = outages.setdefault(key, Outage(*key, 0, 0, []))
                outage.nodes += 1
                outage.gpus += unusable_gpus(row)
                outage.names += [row.name][: MOST_NAMES - len(outage.names)]
        yield
    worst = sorted(outages.values(), key=lambda each: (-each.gpus, -each.nodes))[:MOST_OUTAGES]
    return Fleet(load, {row.name: row for row in rows}, models, worst, booking_rows(view.bookings))


def cause_of(row: NodeRow) -> NodeReason | None:
    """The first reason for which the node, or some of its GPUs, is out of use."""
    return next((each for each in row.reasons if each.code not in _STILL_IN_USE), None)


def unusable_gpus(row: NodeRow) -> float:
    return round(row.free_gpus - row.available_gpus - row.reserved_gpus, 3)
