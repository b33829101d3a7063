"""The cluster's totals, which name no workload."""

from collections import Counter

from msgspec import Struct

from bayplan.controllers.explain.steps import Steps, batches
from bayplan.model.clock import SECOND, Millis
from bayplan.model.quantity import units
from bayplan.web.dashboard.floor import Floor
from bayplan.web.dashboard.nodes import Stock
from bayplan.web.dashboard.timeline import Stay
from bayplan.web.dashboard.waiting import Waiter
from bayplan.web.view import Viewer


class Summary(Struct, rename="camel"):
    namespaces: list[str] | None  # that the caller is shown; None: all
    nodes: int
    cordoned: int
    running: int  # this and the next two count only what the caller is shown
    waiting: int
    longest_wait_seconds: float
    holds: int
    resources: dict[str, Stock]


def summary_of(floor: Floor, stays: list[Stay], waiters: list[Waiter], now: Millis, viewer: Viewer) -> Steps[Summary]:
    counts, oldest = Counter[str](), now
    for some in batches(stays):
        counts["running"] += sum(stay.state == "running" and viewer.sees(stay.name) for stay in some)
        yield
    for batch in batches(waiters):
        seen = [waiter.workload.queued_at for waiter in batch if viewer.sees(waiter.workload.name)]
        counts["waiting"] += len(seen)
        oldest = min([oldest, *seen])
        yield
    return Summary(
        None if viewer.namespaces is None else sorted(viewer.namespaces),
        len(floor.spots),
        sum(spot.node.cordoned for spot in floor.spots.values()),
        counts["running"],
        counts["waiting"],
        (now - oldest) / SECOND,
        len(floor.reservations),
        {
            resource: Stock(*(units(resource, part[resource]) for part in (floor.size, floor.used, floor.held)))
            for resource in floor.resources
        },
    )
