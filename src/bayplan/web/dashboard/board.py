"""The dashboard API's pages, built from cached parts that all callers share."""

from collections.abc import Callable
from functools import partial
from typing import TypeAlias

import msgspec
from msgspec import Struct

from bayplan.controllers.controller import Controller
from bayplan.controllers.explain.queue_rows import queue_rows
from bayplan.controllers.explain.steps import Steps
from bayplan.controllers.explain.unqueued import unqueued_rows
from bayplan.model.clock import Millis
from bayplan.objects.times import spell_time
from bayplan.web.access import Sight
from bayplan.web.dashboard.fleet import Fleet, gather_fleet
from bayplan.web.dashboard.nodes import node_detail, node_page
from bayplan.web.dashboard.query import Accepts, Query
from bayplan.web.dashboard.queues import queue_page
from bayplan.web.dashboard.summary import summary_of
from bayplan.web.dashboard.timeline import Span, gather_spans, timeline_page
from bayplan.web.dashboard.waiting import Outlook, Waiter, gather_waiters, look_ahead, waiting_page
from bayplan.web.pacing import Pacer
from bayplan.web.viewer import Viewer

PATIENCE = 0.5  # seconds that an answer waits for slow work

_PAGED = ("search", "offset", "limit")
VIEWS = {
    "summary": Accepts(),
    "queues": Accepts(_PAGED, 200, 1000),
    "waiting": Accepts(("queue", "localQueue", "job", "order", *_PAGED), 50, 200),
    "nodes": Accepts(("resource", "domain", "job", "reservation", "model", "reason", *_PAGED), 5000, 10_000),
    "node": Accepts(("name",)),
    "timeline": Accepts(("queue", "seconds", *_PAGED), 25, 200),
}

_Work: TypeAlias = Callable[[], Steps[Struct]]


class Board:
    """With no `clock`, the controller holds a dump or a simulation that has stopped."""

    def __init__(self, controller: Controller, clock: Callable[[], Millis] | None) -> None:
        self._controller = controller
        self._clock = clock
        self._pacer = Pacer(still=clock is None)

    def close(self) -> None:
        self._pacer.close()

    async def answer(self, view: str, query: Query, sight: Sight) -> bytes:
        viewer = await Viewer.of(self._controller, sight)
        if self._clock:  # an idle scheduler has not looked at the time
            self._controller.advance(self._clock())
        outlook = await self._outlook() if view in ("waiting", "timeline") else None
        work = await self._work(view, query, viewer, outlook)
        return await self._pacer.result((view, query, viewer, outlook and outlook.made), partial(self._encoded, work))

    async def _work(self, view: str, query: Query, viewer: Viewer, outlook: Outlook | None) -> _Work:
        controller, scheduler = self._controller, self._controller.engine.view
        match view:
            case "summary":
                parts = await self._fleet(), await self._spans(), await self._waiters()
                return partial(summary_of, *parts, scheduler.now, viewer)
            case "queues":
                rows = await self._pacer.result("trees", partial(queue_rows, controller))
                unqueued = await self._pacer.result("unqueued", partial(unqueued_rows, controller))
                return partial(queue_page, rows, unqueued, viewer, query)
            case "waiting":
                return partial(waiting_page, controller, await self._waiters(), outlook, viewer, query)
            case "timeline":
                spans, waiters = await self._spans(), await self._waiters()
                return partial(timeline_page, spans, waiters, outlook, scheduler.bookings, scheduler.now, viewer, query)
            case _:
                page = node_page if view == "nodes" else node_detail
                return partial(page, scheduler, await self._fleet(), viewer, query)

    def _encoded(self, work: _Work) -> Steps[bytes]:
        page = yield from work()
        fields = {each.encode_name: getattr(page, each.name) for each in msgspec.structs.fields(page)}
        header = {"now": spell_time(self._controller.context.now), "live": bool(self._clock)}
        return msgspec.json.encode(header | fields)

    async def _fleet(self) -> Fleet:
        """The nodes' load. Every page needs it, so an older result is used if a new one is slow to come."""
        work = partial(gather_fleet, self._controller.engine.view)
        return await self._pacer.latest("cluster", work, PATIENCE) or await self._pacer.result("cluster", work)

    async def _spans(self) -> list[Span]:
        return await self._pacer.result("spans", partial(gather_spans, self._controller))

    async def _waiters(self) -> list[Waiter]:
        return await self._pacer.result("waiters", partial(gather_waiters, self._controller))

    async def _outlook(self) -> Outlook | None:
        work = partial(look_ahead, self._controller, await self._waiters())
        return await self._pacer.latest("outlook", work, PATIENCE)
