"""A TLS proxy on loopback in front of a control plane, to see what a client does and to make it go wrong.

    with Proxy(plane) as proxy:
        proxy.answer(429, when=lambda request: request.is_write, times=2, retry_after=1)
        proxy.drop_reply(when=lambda request: request.path.endswith("/binding"))
        proxy.on_reply(lambda request: process.kill(), when=lambda request: request.method == "PUT", drop=True)
        ...  # run the client on proxy.kubeconfig, then read proxy.writes

Those are shorthands for two lists of hooks, which run in the proxy's thread. A hook in `before` sees a request that
has not been forwarded; one in `after` sees it answered, before the client does. Each returns None to let it pass, a
`Reply` to send instead, or `DROP` to close the connection.
"""

import asyncio
import contextlib
import json
import math
import re
import ssl
import threading
import time
from dataclasses import dataclass, field
from http import HTTPStatus

import aiohttp
from aiohttp import web
from yarl import URL

from tests.support.controlplane import ControlPlane, write_kubeconfig

DROP = object()
_REASONS = {409: "Conflict", 410: "Expired", 500: "InternalError", 504: "Timeout"}
_FORWARDED = ("Authorization", "Accept", "Content-Type", "User-Agent")
_GAP = 15  # seconds after which a list or a watch that has ended is taken to have no next watch
_VERSION = re.compile(rb'"resourceVersion":"(\d+)"')


@dataclass
class Request:
    method: str
    path: str
    query: dict[str, str]
    body: bytes
    headers: dict[str, str] = field(repr=False)
    at: float = field(default_factory=time.monotonic)
    status: int | None = None  # the API server's own answer: None if the request never reached it
    over: bool = False  # the proxy and its hooks have done with it
    silenced: bool = False
    version: int = 0  # of a watch: the client has been sent every change up to this resource version
    deletions: bytes = field(default=b"", repr=False)  # and these DELETED events

    @property
    def is_write(self) -> bool:
        return self.method != "GET"

    @property
    def is_watch(self) -> bool:
        return self.query.get("watch") in ("1", "true")

    @property
    def succeeded(self) -> bool:
        return self.status is not None and self.status < 300

    @property
    def json(self):
        return json.loads(self.body or "{}")  # a DELETE may have none

    def note_sent(self, events: bytes) -> None:
        self.version = max([self.version, *map(int, _VERSION.findall(events))])
        self.deletions += b"".join(line for line in events.split(b"\n") if line.startswith(b'{"type":"DELETED"'))


@dataclass
class Reply:
    status: int
    body: bytes
    headers: dict[str, str] = field(default_factory=dict)


def failure(status: int, reason: str = "", message: str = "injected by the proxy", **details) -> dict:
    """The Status object with which an API server refuses."""
    reason = reason or _REASONS.get(status) or HTTPStatus(status).phrase.replace(" ", "")
    head = {"kind": "Status", "apiVersion": "v1", "metadata": {}, "status": "Failure"}
    return head | {"code": status, "reason": reason, "message": message, "details": details}


class Rule:
    """A hook that acts on the first `times` requests that match (None: on all), and counts them in `hits`."""

    def __init__(self, act, when, times: int | None) -> None:
        self.hits = 0
        self._act, self._when, self._times = act, when, math.inf if times is None else times

    def __call__(self, request: Request):
        if self.hits >= self._times or (self._when and not self._when(request)):
            return None
        verdict = self._act(request)
        self.hits += 1
        return verdict


class Proxy:
    def __init__(self, plane: ControlPlane) -> None:
        self.before: list = []
        self.after: list = []
        self.reroute = lambda path: path
        self.rewrite = lambda data: data  # applied to every answer and to whole events, as for a newer server's fields
        self.requests: list[Request] = []
        self._plane = plane
        self._watches: dict[asyncio.Task, Request] = {}
        self._last_words: dict[asyncio.Task, bytes] = {}
        self._failures: list[Exception] = []
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, name="proxy", daemon=True)

    def __enter__(self) -> "Proxy":
        self._thread.start()
        self.port = self._call(self._start())
        self.cluster = self._plane.cluster | {"server": f"https://127.0.0.1:{self.port}"}
        path = self._plane.dir / f"kubeconfig-{self.port}"
        self.kubeconfig = write_kubeconfig(path, self.cluster, {"token": self._plane.token})
        return self

    def __exit__(self, *_: object) -> None:
        self._call(self._stop())
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()
        if self._failures:
            raise self._failures[0]

    @property
    def writes(self) -> list[Request]:
        return [request for request in self.requests if request.is_write]

    @property
    def open_watches(self) -> int:
        return len(self._watches)

    def is_behind(self, collections, stored: dict, *, since: float, written: float) -> bool:
        """Whether a client that began at `since` follows one of these paths, and has yet to be sent a change.

        `stored` is the API server's answer to a write that had ended by `written`.
        """
        reads = [
            each
            for each in self.requests
            if each.path in collections and not each.is_write and each.at > since
            if not each.query.keys() & {"labelSelector", "fieldSelector"}
        ]

        def carried(read):
            if not read.is_watch:
                return read.at > written
            if stored["kind"] == "Status":
                return stored["details"]["uid"].encode() in read.deletions
            return read.version >= int(stored["metadata"]["resourceVersion"])

        following = [each for each in reads if not each.over]
        if not following and time.monotonic() < written + _GAP:
            following = [each for each in reads[-1:] if each.succeeded]
        return any(not each.silenced for each in following) and not any(map(carried, reads))

    def answer(self, status: int, *, when=None, times: int | None = 1, retry_after=None, **fields) -> Rule:
        """Refuse requests without forwarding them. `fields` go to `failure`."""
        headers = {} if retry_after is None else {"Retry-After": str(retry_after)}
        reply = Reply(status, json.dumps(failure(status, **fields)).encode(), headers)
        self.before.append(rule := Rule(lambda _: reply, when, times))
        return rule

    def on_reply(self, callback, *, when=None, times: int | None = 1, drop: bool = False) -> Rule:
        """Call back with a request that succeeded, before the client hears of it; with `drop` it never does."""

        def act(request):
            callback(request)
            return DROP if drop else None

        self.after.append(rule := Rule(act, lambda request: request.succeeded and (not when or when(request)), times))
        return rule

    def drop_reply(self, *, when=None, times: int | None = 1) -> Rule:
        return self.on_reply(lambda _: None, when=when, times=times, drop=True)

    def cut_watches(self) -> None:
        """Break the connection of each open watch."""
        self._call(self._cut())

    def expire_watches(self, when=None) -> int:
        """End open watches as an API server ends those that have fallen too far behind. Gives their number."""
        event = {"type": "ERROR", "object": failure(410, message="too old resource version")}
        return self._call(self._cut(when, json.dumps(event).encode() + b"\n"))

    def silence_watches(self, when=None) -> None:
        """Leave open watches connected, and deliver nothing more on them."""
        self._call(self._silence(when))

    def _call(self, coroutine):
        return asyncio.run_coroutine_threadsafe(coroutine, self._loop).result()

    def _matching(self, when) -> list[asyncio.Task]:
        return [task for task, request in self._watches.items() if not when or when(request)]

    async def _cut(self, when=None, last_words: bytes = b"") -> int:
        for task in (tasks := self._matching(when)):
            self._last_words[task] = last_words
            task.cancel()
        return len(tasks)

    async def _silence(self, when) -> None:
        for task in self._matching(when):
            self._watches[task].silenced = True

    async def _start(self) -> int:
        upstream = aiohttp.TCPConnector(ssl=ssl.create_default_context(cafile=self._plane.ca), limit=0)
        self._session = aiohttp.ClientSession(connector=upstream, timeout=aiohttp.ClientTimeout())
        tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        tls.load_cert_chain(*self._plane.serving)
        server = web.Server(self._handle, handler_cancellation=True, access_log=None)
        self._runner = web.ServerRunner(server, shutdown_timeout=0.1)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", 0, ssl_context=tls).start()
        return self._runner.addresses[0][1]

    async def _stop(self) -> None:
        await self._cut()
        await self._runner.cleanup()
        await self._session.close()

    def _verdict(self, hooks: list, request: Request):
        try:
            return next((verdict for hook in list(hooks) if (verdict := hook(request)) is not None), None)
        except Exception as error:
            self._failures.append(error)
            return DROP

    async def _handle(self, incoming: web.BaseRequest) -> web.StreamResponse:
        headers = {name: incoming.headers[name] for name in _FORWARDED if name in incoming.headers}
        request = Request(incoming.method, incoming.path, dict(incoming.query), await incoming.content.read(), headers)
        request.version = int(request.query.get("resourceVersion") or 0)
        self.requests.append(request)
        try:
            return await self._respond(incoming, request)
        finally:
            request.over = True

    async def _respond(self, incoming: web.BaseRequest, request: Request) -> web.StreamResponse:
        verdict = self._verdict(self.before, request)
        if verdict is None:
            try:
                if request.is_watch:
                    verdict = await self._forward(incoming, request)
                else:  # a write goes through even if its client dies meanwhile
                    verdict = await asyncio.shield(self._forward(incoming, request))
            except (aiohttp.ClientError, ConnectionError):
                verdict = DROP
        if isinstance(verdict, Reply):
            headers = {"Content-Type": "application/json"} | verdict.headers
            return web.Response(status=verdict.status, body=verdict.body, headers=headers)
        if verdict is DROP:
            if incoming.transport:
                incoming.transport.abort()
            return web.Response()
        return verdict

    async def _forward(self, incoming: web.BaseRequest, request: Request):
        url = URL(self._plane.url + self.reroute(incoming.raw_path), encoded=True)
        body = request.body or None
        async with self._session.request(request.method, url, data=body, headers=request.headers) as answer:
            headers = {name: answer.headers[name] for name in ("Content-Type", "Retry-After") if name in answer.headers}
            if not request.is_watch or answer.status != 200:
                reply = Reply(answer.status, self.rewrite(await answer.read()), headers)
                request.status = answer.status
                return self._verdict(self.after, request) or reply
            request.status = answer.status
            return self._verdict(self.after, request) or await self._stream(incoming, request, answer, headers)

    async def _stream(self, incoming: web.BaseRequest, request: Request, answer: aiohttp.ClientResponse, headers: dict):
        task, stream, unfinished = asyncio.current_task(), web.StreamResponse(headers=headers), b""
        self._watches[task] = request
        try:
            with contextlib.suppress(asyncio.CancelledError):
                await stream.prepare(incoming)
                async for chunk in answer.content.iter_any():
                    events, newline, unfinished = (unfinished + chunk).rpartition(b"\n")
                    if events and not request.silenced:
                        await stream.write(self.rewrite(events) + newline)
                        request.note_sent(events)
                if not request.silenced:
                    return stream
                await asyncio.Event().wait()
            if last_words := self._last_words.get(task):
                await stream.write(last_words)
                return stream
            return DROP
        finally:
            del self._watches[task]
            self._last_words.pop(task, None)
