"""Liveness and readiness."""

import asyncio
from collections.abc import Callable
from http import HTTPStatus

from aiohttp import web

from bayplan.kube.callers import Refused
from bayplan.model.settings import Address
from bayplan.web.pulse import Pulse
from bayplan.web.serving import listening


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
