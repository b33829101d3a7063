"""What every listener shares: binding, limits and refusals."""

import asyncio
import ipaddress
import logging
import ssl
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import asynccontextmanager
from http import HTTPStatus
from typing import NamedTuple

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


def metrics_response(body: bytes) -> web.Response:
    return web.Response(body=body, headers={"Content-Type": "text/plain; version=0.0.4; charset=utf-8"})


def _status_object(status: HTTPStatus, message: str) -> object:
    reason = status.phrase.replace(" ", "")
    body = {"apiVersion": "v1", "kind": "Status", "status": "Failure", "reason": reason, "code": status.value}
    return body | {"message": message}


class Manners(NamedTuple):
    """Where listeners differ."""

    refusal: Callable[[HTTPStatus, str], object] = _status_object
    posted: tuple[str, ...] = ()  # the paths that take a POST and no GET

    def refuse(self, status: HTTPStatus, message: str) -> web.Response:
        response = json_response(self.refusal(status, message), status)
        if status in (HTTPStatus.TOO_MANY_REQUESTS, HTTPStatus.SERVICE_UNAVAILABLE):
            response.headers["Retry-After"] = "1"
            response.force_close()  # so that the next try can reach another replica
        return response


AS_KUBERNETES = Manners()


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
    what: str, address: Address, handler: Handler, tls: ssl.SSLContext | None = None, manners: Manners = AS_KUBERNETES
) -> AsyncIterator[None]:
    """Raises InputError if the address cannot be had. No fault in a request reaches the scheduler."""
    in_flight = asyncio.Semaphore(MOST_REQUESTS)

    async def answer(request: web.BaseRequest) -> web.Response:
        if request.method != (method := "POST" if request.path in manners.posted else "GET"):
            return manners.refuse(HTTPStatus.METHOD_NOT_ALLOWED, f"this path takes only {method}")
        if in_flight.locked():
            return manners.refuse(HTTPStatus.TOO_MANY_REQUESTS, f"more than {MOST_REQUESTS} requests are in flight")
        try:
            async with in_flight:
                return await handler(request)
        except Refused as refusal:
            return manners.refuse(refusal.status, str(refusal))
        except web.HTTPRequestEntityTooLarge:
            return manners.refuse(HTTPStatus.REQUEST_ENTITY_TOO_LARGE, "the body is larger than the limit of 1 MiB")
        except ApiError as error:
            _log.warning("cannot review a caller", extra={"status": error.status, "reason": error.reason})
            return manners.refuse(HTTPStatus.SERVICE_UNAVAILABLE, "the API server could not be asked about the caller")
        except Exception:
            _log.exception("a request failed", extra={"listener": what})
            return manners.refuse(HTTPStatus.INTERNAL_SERVER_ERROR, "see bayplan's log")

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
