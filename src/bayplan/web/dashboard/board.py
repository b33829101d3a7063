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
from bayplan.model.quantity import CPU
from bayplan.objects.times import spell_time
from bayplan.web.access import Sight
from bayplan.web.dashboard.fleet import Fleet, gather_fleet
from bayplan.web.dashboard.job import job_page
from bayplan.web.dashboard.nodes import node_detail, node_page
from bayplan.web.dashboard.plan import gather_plan, plan_page
from bayplan.web.dashboard.query import Accepts, Query
from bayplan.web.dashboard.queues import queue_page
from bayplan.web.dashboard.spans import Span, gather_spans
from bayplan.web.dashboard.summary import summary_of
from bayplan.web.dashboard.timeline import timeline_page
from bayplan.web.dashboard.usage import UsageReader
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
    "timeline": Accepts(("queue", "job", "seconds", *_PAGED), 25, 200),
    "plan": Accepts(("resource", "seconds", "domain", "job", "rows", *_PAGED), 32, 200),
    "job": Accepts(("job", "kind", "offset", "limit"), 50, 200),
    "usage": Accepts(("by", "period", "offset", "limit"), 25, 200),
}

_Work: TypeAlias = Callable[[], Steps[Struct]]


class Board:
    """With no `clock`, the controller holds a dump or a simulation that has stopped."""

    def __init__(self, controller: Controller, clock: Callable[[], Millis] | None, history: str | None = None) -> None:
        self._controller = controller
        self._clock = clock
        self._pacer = Pacer(still=clock is None)
        self._usage = UsageReader(history)

    def close(self) -> None:
        self._usage.close()
        self._pacer.close()

    async def answer(self, view: str, query: Query, sight: Sight) -> bytes:
        viewer = await Viewer.of(self._controller, sight)
        if self._clock:  # an idle scheduler has not looked at the time
            self._controller.advance(self._clock())
        if view == "usage":
            return self._encode(await self._usage.page(query, viewer, PATIENCE))
        outlook = await self._outlook() if view in ("waiting", "timeline", "job") else None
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
            case "job":
                return partial(job_page, controller, await self._spans(), await self._waiters(), outlook, viewer, query)
            case "plan":
                cluster = (await self._fleet()).load
                resource = query.resource or next(iter(cluster.resources), CPU)
                plan = await self._pacer.result(("plan", resource), partial(gather_plan, scheduler, resource))
                return partial(plan_page, plan, cluster, scheduler.bookings, viewer, query)
            case _:
                page = node_page if view == "nodes" else node_detail
                return partial(page, scheduler, await self._fleet(), viewer, query)

    def _encoded(self, work: _Work) -> Steps[bytes]:
        return self._encode((yield from work()))

    def _encode(self, page: Struct) -> bytes:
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
