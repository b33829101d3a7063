"""What every listener shares: binding, limits, and refusals as Kubernetes spells them."""

import asyncio
import ipaddress
import logging
import ssl
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import asynccontextmanager
from http import HTTPStatus

import msgspec
from aiohttp import web

from bayplan.formats.errors import InputError
from bayplan.kube.errors import ApiError
from bayplan.model.settings import Address

MOST_REQUESTS = 64  # in flight at one listener
IDLE_SECONDS = 90.0

Handler = Callable[[web.BaseRequest], Awaitable[web.Response]]

_log = logging.getLogger(__name__)
_QUIET = logging.Logger(__name__, logging.CRITICAL)  # aiohttp would log a malformed request, token and all


class Refused(Exception):
    def __init__(self, status: HTTPStatus, message: str) -> None:
        super().__init__(message)
        self.status = status


def json_response(body: object, status: int = 200) -> web.Response:
    return web.Response(body=msgspec.json.encode(body), status=status, content_type="application/json")


def _failure(status: HTTPStatus, message: str) -> web.Response:
    reason = status.phrase.replace(" ", "")
    body = {"apiVersion": "v1", "kind": "Status", "status": "Failure", "reason": reason, "code": status.value}
    response = json_response(body | {"message": message}, status)
    if status in (HTTPStatus.TOO_MANY_REQUESTS, HTTPStatus.SERVICE_UNAVAILABLE):
        response.headers["Retry-After"] = "1"
        response.force_close()  # so that the next try can reach another replica
    return response


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


async def paced(steps: Iterator[None]) -> None:
    """Lets the scheduler run between the steps."""
    for _ in steps:
        await asyncio.sleep(0)


@asynccontextmanager
async def listening(
    what: str, address: Address, handler: Handler, tls: ssl.SSLContext | None = None
) -> AsyncIterator[None]:
    """Raises InputError if the address cannot be had. No fault in a request reaches the scheduler."""
    in_flight = asyncio.Semaphore(MOST_REQUESTS)

    async def answer(request: web.BaseRequest) -> web.Response:
        if request.method != "GET":
            return _failure(HTTPStatus.METHOD_NOT_ALLOWED, "this server only reads")
        if in_flight.locked():
            return _failure(HTTPStatus.TOO_MANY_REQUESTS, f"more than {MOST_REQUESTS} requests are in flight")
        try:
            async with in_flight:
                return await handler(request)
        except Refused as refusal:
            return _failure(refusal.status, str(refusal))
        except ApiError as error:
            _log.warning("cannot review a caller", extra={"status": error.status, "reason": error.reason})
            return _failure(HTTPStatus.SERVICE_UNAVAILABLE, "the API server could not be asked about the caller")
        except Exception:
            _log.exception("a request failed", extra={"listener": what})
            return _failure(HTTPStatus.INTERNAL_SERVER_ERROR, "see bayplan's log")

    host, port = address
    server = web.Server(answer, access_log=None, logger=_QUIET, keepalive_timeout=IDLE_SECONDS)
    runner = web.ServerRunner(server, shutdown_timeout=1)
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
