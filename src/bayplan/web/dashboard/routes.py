"""The dashboard's listener: the page's files, which hold no data, and the API."""

from collections.abc import Callable
from contextlib import AsyncExitStack
from functools import partial
from http import HTTPStatus
from pathlib import Path

import msgspec
from aiohttp import web

from bayplan.controllers.controller import Controller
from bayplan.kube.callers import Refused
from bayplan.kube.client import Connector
from bayplan.model.clock import Millis
from bayplan.model.settings import Address
from bayplan.objects.times import spell_time
from bayplan.web.access import serve_guarded, sight_of
from bayplan.web.dashboard.board import VIEWS, Board
from bayplan.web.dashboard.contact import Contact
from bayplan.web.dashboard.query import Accepts
from bayplan.web.serving import require_leader

API = "/dashboard/v1/"  # not under /api, which RBAC lets every identity get

_PATHS = {"status": Accepts(), **VIEWS}
_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}
_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; base-uri 'none'; "
    "form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'"
)
_HEADERS = {
    "Content-Security-Policy": _POLICY,
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
    "Cache-Control": "no-store",
}


class Dashboard:
    """With no `clock`, the controller holds a dump or a simulation that has stopped."""

    def __init__(self, controller: Controller, clock: Callable[[], Millis] | None, history: str | None = None) -> None:
        """`history` is where `bayplan record` writes, if anywhere."""
        self._controller = controller
        self._clock = clock
        self._board = Board(controller, clock, history)
        self._contact: Contact | None = None
        files = (path for path in Path(__file__).with_name("static").iterdir() if path.suffix in _TYPES)
        self._files = {f"/{path.name}": (path.read_bytes(), _TYPES[path.suffix]) for path in files}
        self._files["/"] = self._files.pop("/index.html")

    async def serve(self, address: Address, connect: Connector, announce: Callable[[], object] = lambda: None) -> None:
        serve = partial(serve_guarded, public=self._files, tenants=True, announce=announce)
        async with AsyncExitStack() as stack:
            stack.callback(self._board.close)
            if self._clock:
                self._contact = Contact(await stack.enter_async_context(connect()), self._clock)
                stack.callback(self._contact.close)
            await serve("the dashboard", address, self._answer, self._controller.context.settings, connect)

    async def _answer(self, request: web.BaseRequest) -> web.Response:
        if file := self._files.get(request.path):
            return web.Response(body=file[0], content_type=file[1], charset="utf-8", headers=_HEADERS)
        if (view := request.path.removeprefix(API)) not in _PATHS:
            raise Refused(HTTPStatus.NOT_FOUND, f"the page is at /, and under {API} are {', '.join(_PATHS)}")
        query = _PATHS[view].read(request.query)
        require_leader(self._controller)
        body = await (self._status() if view == "status" else self._board.answer(view, query, sight_of(request)))
        return web.Response(body=body, content_type="application/json", headers=_HEADERS)

    async def _status(self) -> bytes:
        """It waits for no other work, so that the page can tell a slow view from a stopped scheduler."""
        now = self._clock() if self._clock else self._controller.context.now
        silent = await self._contact.silent_since() if self._contact else None
        status = {"now": spell_time(now), "live": bool(self._clock), "silentSince": silent and spell_time(silent)}
        return msgspec.json.encode(status)
