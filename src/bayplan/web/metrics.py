"""The /metrics route."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from http import HTTPStatus
from itertools import chain

from aiohttp import web

from bayplan.controllers.controller import Controller
from bayplan.frontends.kueue.workloads import StoredWorkload
from bayplan.kube.callers import Refused
from bayplan.kube.client import Connector
from bayplan.model.clock import Millis
from bayplan.model.settings import Address
from bayplan.objects.errors import FieldError
from bayplan.objects.pod_facts import PodFacts
from bayplan.web.access import serve_guarded, sight_of
from bayplan.web.counters import Counters
from bayplan.web.exposition import exposition
from bayplan.web.frontends import front_end_metrics
from bayplan.web.gauges import Gauges
from bayplan.web.own_metrics import OwnCounters, own_gauges
from bayplan.web.pacing import paced
from bayplan.web.serving import metrics_response

PATH = "/metrics"


class Metrics:
    def __init__(self, controller: Controller, now: Callable[[], Millis]) -> None:
        self._controller = controller
        self._now = now
        self._role = "leader" if controller.context.settings.election else "standalone"
        self._working = asyncio.Lock()
        self.counters = Counters(controller, self._role)
        self.own = OwnCounters(controller, now)
        controller.statuses.listener = self._changed
        controller.registry.pod_listener = self._pod_changed

    async def serve(self, address: Address, connect: Connector) -> None:
        await serve_guarded("metrics", address, self._answer, self._controller.context.settings, connect)

    def _changed(self, old: StoredWorkload | None, new: StoredWorkload | None) -> None:
        # A Workload that cannot be read whole goes uncounted.
        with self._controller.engine.faults.guard("a Workload's metrics"), suppress(FieldError):
            self.counters.changed(old, new, self._now())

    def _pod_changed(self, old: PodFacts | None, new: PodFacts | None) -> None:
        with self._controller.engine.faults.guard("a pod's metrics"):
            self.own.pod_changed(old, new)

    async def _answer(self, request: web.BaseRequest) -> web.Response:
        if request.path != PATH:
            raise Refused(HTTPStatus.NOT_FOUND, f"metrics are at {PATH}")
        async with self._working:
            gauges = await paced(Gauges(self._controller, self._role).read())
            front_ends = await paced(front_end_metrics(self._controller))
            own = await paced(own_gauges(self._controller, self._now()))
            self.counters.prune()
        parts = chain(gauges, self.counters.collect(), front_ends, self.own.collect(), own)
        return metrics_response(await exposition(parts, self._controller, sight_of(request)))
