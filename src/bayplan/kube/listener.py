"""An HTTP listener that holds each caller to an allowance. The webhooks and the read-only routes share it."""

import asyncio
import logging
import ssl
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from functools import partial
from http import HTTPStatus
from typing import Any

from aiohttp import web

from bayplan.kube.callers import Allowance, Caller, Callers, Refused, too_large
from bayplan.model.settings import Address
from bayplan.objects.errors import InputError

IDLE_SECONDS = 90.0
BODY_SECONDS = 30.0

Handler = Callable[[web.BaseRequest], Awaitable[web.Response]]
Refuse = Callable[[HTTPStatus, str], web.Response]

_log = logging.getLogger(__name__)
_QUIET = logging.Logger(__name__, logging.CRITICAL)  # aiohttp would log a malformed request, token and all


class _Server(web.Server):
    def __init__(self, what: str, handler: Handler, refuse: Refuse, allowance: Allowance) -> None:
        requests = partial(web.BaseRequest, loop=asyncio.get_running_loop(), client_max_size=allowance.body)
        super().__init__(
            self._answer,
            request_factory=requests,
            access_log=None,
            logger=_QUIET,
            keepalive_timeout=IDLE_SECONDS,
            auto_decompress=False,  # a body is as large as it says
        )
        self._what, self._handler, self._refuse, self._allowance = what, handler, refuse, allowance
        self._callers = Callers(allowance)
        self._connected: dict[web.RequestHandler, Caller] = {}

    def connection_made(self, handler: web.RequestHandler, transport: asyncio.Transport) -> None:
        super().connection_made(handler, transport)
        peer: Any = transport.get_extra_info("peername") or ("",)
        caller = self._connected[handler] = self._callers.at(peer[0])
        caller.connections += 1
        if caller.connections > self._allowance.connections:
            transport.abort()

    def connection_lost(self, handler: web.RequestHandler, exc: BaseException | None = None) -> None:
        super().connection_lost(handler, exc)
        self._connected.pop(handler).connections -= 1

    async def _answer(self, request: web.BaseRequest) -> web.Response:
        size = (request.content_length or self._allowance.body) if request.body_exists else 0
        try:
            with self._callers.at(request.remote or "").asking(size):
                await self._receive(request)
                return await self._handler(request)
        except Refused as refusal:
            return self._refuse(refusal.status, str(refusal))
        except Exception:
            _log.exception("a request failed", extra={"listener": self._what})
            return self._refuse(HTTPStatus.INTERNAL_SERVER_ERROR, "see bayplan's log")

    async def _receive(self, request: web.BaseRequest) -> None:
        try:
            async with asyncio.timeout(BODY_SECONDS):
                await request.read()
        except web.HTTPRequestEntityTooLarge:
            raise too_large(self._allowance) from None
        except TimeoutError:
            raise Refused(HTTPStatus.REQUEST_TIMEOUT, f"the body took more than {BODY_SECONDS:g} seconds") from None
        except Exception:  # the parser's error would quote what was sent
            raise Refused(HTTPStatus.BAD_REQUEST, "the body is malformed or cut short") from None


@asynccontextmanager
async def listener(
    what: str, address: Address, handler: Handler, tls: ssl.SSLContext | None, refuse: Refuse, allowance: Allowance
) -> AsyncIterator[None]:
    """Raises InputError if the address cannot be had. No fault in a request reaches the scheduler."""
    host, port = address
    runner = web.ServerRunner(_Server(what, handler, refuse, allowance), shutdown_timeout=2)
    await runner.setup()
    try:
        try:
            await web.TCPSite(runner, host or None, port, ssl_context=tls).start()
        except OSError as error:
            raise InputError(f"cannot serve {what} on {host}:{port}: {error.strerror or error}") from None
        _log.info(f"serving {what}", extra={"address": f"{host}:{port}", "tls": tls is not None})
        yield
    finally:
        await runner.cleanup()
