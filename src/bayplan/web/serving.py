"""What the read-only listeners share: methods, answers and refusals."""

import ipaddress
import logging
import ssl
from collections.abc import Callable
from contextlib import AbstractAsyncContextManager
from http import HTTPStatus
from typing import NamedTuple

import msgspec
from aiohttp import web

from bayplan.controllers.controller import Controller
from bayplan.kube.callers import Allowance, Refused
from bayplan.kube.errors import ApiError
from bayplan.kube.listener import Handler, listener
from bayplan.model.settings import Address

ALLOWANCE = Allowance()

_log = logging.getLogger(__name__)


def json_response(body: object, status: int = 200) -> web.Response:
    return web.Response(body=msgspec.json.encode(body), status=status, content_type="application/json")


def metrics_response(body: bytes) -> web.Response:
    return web.Response(body=body, headers={"Content-Type": "text/plain; version=0.0.4; charset=utf-8"})


def _status_object(status: HTTPStatus, message: str) -> object:
    reason = status.phrase.replace(" ", "")
    body = {"apiVersion": "v1", "kind": "Status", "status": "Failure", "reason": reason, "code": status.value}
    return body | {"message": message}


class Conventions(NamedTuple):
    """How one listener words its errors, and which of its paths take POST."""

    refusal: Callable[[HTTPStatus, str], object] = _status_object
    posted: tuple[str, ...] = ()  # the paths that take a POST and no GET

    def refuse(self, status: HTTPStatus, message: str) -> web.Response:
        response = json_response(self.refusal(status, message), status)
        if status in (HTTPStatus.TOO_MANY_REQUESTS, HTTPStatus.SERVICE_UNAVAILABLE):
            response.headers["Retry-After"] = "1"
            response.force_close()  # so that the next try can reach another replica
        return response


AS_KUBERNETES = Conventions()


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def require_leader(controller: Controller) -> None:
    if not controller.context.started:
        raise Refused(HTTPStatus.SERVICE_UNAVAILABLE, "this replica is a standby, or is still loading the cluster")


def listening(
    what: str,
    address: Address,
    handler: Handler,
    tls: ssl.SSLContext | None = None,
    conventions: Conventions = AS_KUBERNETES,
) -> AbstractAsyncContextManager[None]:
    """Raises InputError if the address cannot be had."""

    async def answer(request: web.BaseRequest) -> web.Response:
        if request.method != (method := "POST" if request.path in conventions.posted else "GET"):
            raise Refused(HTTPStatus.METHOD_NOT_ALLOWED, f"this path takes only {method}")
        try:
            return await handler(request)
        except ApiError as error:
            _log.warning("cannot review a caller", extra={"status": error.status, "reason": error.reason})
            message = "the API server could not be asked about the caller"
            raise Refused(HTTPStatus.SERVICE_UNAVAILABLE, message) from None

    return listener(what, address, answer, tls, conventions.refuse, ALLOWANCE)
