"""Liveness and readiness."""

import asyncio
import time
from collections.abc import Callable
from http import HTTPStatus

from aiohttp import web

from bayplan.kube.callers import Refused
from bayplan.model.settings import Address
from bayplan.web.serving import listening

STUCK_SECONDS = 60.0


class Pulse:
    """Each look asks the scheduler's event loop for a turn, so nothing has to tick while nobody looks."""

    def __init__(self, stuck_seconds: float = STUCK_SECONDS) -> None:
        self._scheduler = asyncio.get_running_loop()
        self._stuck_seconds = stuck_seconds
        self._asked_at: float | None = None  # of the turn that has yet to come

    def stuck_for(self) -> float:
        """Seconds; 0 unless it counts as stuck. For other threads than the one that made it."""
        now = time.monotonic()
        if (asked_at := self._asked_at) is None:
            self._asked_at = asked_at = now
            self._scheduler.call_soon_threadsafe(self._turn)
        return now - asked_at if now - asked_at >= self._stuck_seconds else 0

    def _turn(self) -> None:
        self._asked_at = None


async def serve_probes(address: Address, ready: Callable[[], bool], pulse: Pulse) -> None:
    """To be run on a thread of its own, so that a scheduler that is busy can still answer."""

    async def answer(request: web.BaseRequest) -> web.Response:
        path = request.path.rstrip("/")
        if path not in ("/healthz", "/readyz"):
            raise Refused(HTTPStatus.NOT_FOUND, "the probes are /healthz and /readyz")
        if seconds := pulse.stuck_for():
            return web.Response(status=500, text=f"the scheduler has been stuck for {seconds:.0f} seconds\n")
        if path == "/readyz" and not ready():
            return web.Response(status=503, text="loading the cluster\n")
        return web.Response(text="ok\n")

    async with listening("health probes", address, answer):
        await asyncio.Future()
