"""The /metrics route."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from http import HTTPStatus

from aiohttp import web
from prometheus_client import generate_latest

from bayplan.formats.errors import FieldError
from bayplan.formats.kueue.workloads import StoredWorkload
from bayplan.kube.client import Connector
from bayplan.lifecycle.controller import Controller
from bayplan.model.clock import Millis
from bayplan.model.settings import Address
from bayplan.web.access import Guard
from bayplan.web.counters import Counters
from bayplan.web.gauges import Gauges
from bayplan.web.serving import Refused, is_loopback, listening, paced
from bayplan.web.tls import Tls

PATH = "/metrics"


class Metrics:
    def __init__(self, controller: Controller, now: Callable[[], Millis]) -> None:
        self._controller = controller
        self._now = now
        self._role = "leader" if controller.context.settings.election else "standalone"
        self._working = asyncio.Lock()
        self.counters = Counters(controller, self._role)
        controller.statuses.listener = self._changed

    async def serve(self, address: Address, connect: Connector) -> None:
        if is_loopback(address[0]):
            await self._listen(address, None, None)
        else:
            tls = Tls(self._controller.context.settings.certificates)
            async with connect() as client:
                await self._listen(address, Guard(client), tls)

    async def _listen(self, address: Address, guard: Guard | None, tls: Tls | None) -> None:
        async with listening("metrics", address, partial(self._answer, guard), tls.context if tls else None):
            await asyncio.Future()

    def _changed(self, old: StoredWorkload | None, new: StoredWorkload | None) -> None:
        with suppress(FieldError):  # a Workload that cannot be read whole goes uncounted
            self.counters.changed(old, new, self._now())

    async def _answer(self, guard: Guard | None, request: web.BaseRequest) -> web.Response:
        if guard:
            await guard.allow_path(await guard.identify(request), PATH)
        if request.path != PATH:
            raise Refused(HTTPStatus.NOT_FOUND, f"metrics are at {PATH}")
        async with self._working:
            gauges = Gauges(self._controller, self._role)
            await paced(gauges.steps())
            self.counters.prune()
            body = await asyncio.to_thread(lambda: generate_latest(gauges) + generate_latest(self.counters))
        return web.Response(body=body, headers={"Content-Type": "text/plain; version=0.0.4; charset=utf-8"})
