"""The cluster's totals, which name no workload."""

from collections import Counter

from msgspec import Struct

from bayplan.controllers.explain.row_types import ModelRow, State
from bayplan.controllers.explain.steps import Steps, batches
from bayplan.model.clock import SECOND, Millis
from bayplan.model.quantity import units
from bayplan.web.dashboard.bookings import BookingRow
from bayplan.web.dashboard.fleet import Fleet, Outage
from bayplan.web.dashboard.nodes import Stock
from bayplan.web.dashboard.spans import Span
from bayplan.web.dashboard.waiting import Waiter
from bayplan.web.viewer import Viewer


class Summary(Struct, rename="camel"):
    namespaces: list[str] | None  # that the caller is shown; None: all
    nodes: int
    cordoned: int
    running: int  # this and the next two count only what the caller is shown
    waiting: int
    longest_wait_seconds: float
    holds: int
    resources: dict[str, Stock]
    models: list[ModelRow]
    out_of_use: list[Outage]
    reservations: list[BookingRow]


def summary_of(fleet: Fleet, spans: list[Span], waiters: list[Waiter], now: Millis, viewer: Viewer) -> Steps[Summary]:
    counts, oldest = Counter[str](), now
    for some in batches(spans):
        counts["running"] += sum(span.state == "running" and viewer.sees(span.name) for span in some)
        yield
    for batch in batches(waiters):
        seen = [waiter for waiter in batch if viewer.sees(waiter.workload.name)]
        states = [(waiter.state, waiter.since) for waiter in seen]
        counts["waiting"] += sum(state is not State.INACTIVE for state, _ in states)
        oldest = min([oldest, *(since for state, since in states if state is State.PENDING)])
        yield
    cluster = fleet.load
    parts = cluster.size, cluster.used, cluster.idle_reserved, cluster.unusable
    return Summary(
        None if viewer.namespaces is None else sorted(viewer.namespaces),
        len(cluster.nodes),
        sum(load.node.cordoned for load in cluster.nodes.values()),
        counts["running"],
        counts["waiting"],
        (now - oldest) / SECOND,
        len(cluster.reservations),
        {resource: Stock(*(units(resource, part[resource]) for part in parts)) for resource in cluster.resources},
        fleet.models,
        fleet.outages,
        fleet.bookings,
    )
