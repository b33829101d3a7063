"""Requests to the API server: credentials, timeouts, the rate limit, and retries where they are safe."""

import asyncio
import concurrent.futures
import logging
import math
import threading
import time
from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Callable, Mapping
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from pathlib import Path
from typing import TypeAlias, TypeVar
from urllib.parse import quote, urlencode, urlsplit

import aiohttp
import msgspec
from yarl import URL

from bayplan.kube.access import Access, load_access
from bayplan.kube.discovery import Discovery
from bayplan.kube.errors import ApiError, backoff, refusal
from bayplan.kube.fence import FENCE, FencedBody
from bayplan.objects.bodies import place
from bayplan.objects.errors import InputError
from bayplan.objects.meta import Json, Kind
from bayplan.objects.nesting import shallowed

T = TypeVar("T")
Connector: TypeAlias = Callable[[], AbstractAsyncContextManager["Client"]]
"""A client belongs to one event loop, so another thread is given the means to make its own."""

ATTEMPTS = 6
CONNECTIONS = 64  # for requests; each watch has one of its own
CONNECT_SECONDS = 10.0
SERVER_SECONDS = 60.0  # then the API server gives up
REQUEST_SECONDS = SERVER_SECONDS + 5  # its own answer says more than a timeout here
MERGE_PATCH = "application/merge-patch+json"
APPLY_PATCH = "application/apply-patch+yaml"
RELOAD_PAUSE_SECONDS = 1.0  # so that credentials that stay bad do not run an exec plugin for every request

_log = logging.getLogger(__name__)
_BROKEN = (aiohttp.ClientError, OSError)  # TimeoutError is an OSError


@asynccontextmanager
async def connect(
    kubeconfig: Path | None, *, context: str | None = None, requests_per_second: float | None = None, burst: int = 1
) -> AsyncIterator["Client"]:
    """Opens a client: by `kubeconfig`, $KUBECONFIG, ~/.kube/config or the pod's service account. Raises InputError."""
    access = await _in_background(lambda: load_access(kubeconfig, context))
    async with connect_with(access, requests_per_second, burst) as client:
        yield client


@asynccontextmanager
async def connect_with(
    access: Access, requests_per_second: float | None = None, burst: int = 1
) -> AsyncIterator["Client"]:
    limit = _RateLimit(requests_per_second, burst) if requests_per_second and requests_per_second > 0 else None
    async with _session(CONNECTIONS) as requests, _session(0) as watches:
        yield Client(access, requests, watches, limit)


def on_cluster(kubeconfig: Path | None, context: str | None, work: Callable[["Client"], Awaitable[T]]) -> T:
    """Runs `work` with a client, on an event loop of its own. Raises InputError."""

    async def run() -> T:
        async with connect(kubeconfig, context=context) as client:
            return await work(client)

    return asyncio.run(run())


def _session(connections: int) -> aiohttp.ClientSession:
    session = aiohttp.ClientSession(
        connector=aiohttp.TCPConnector(limit=connections), cookie_jar=aiohttp.DummyCookieJar(), read_bufsize=2**18
    )
    # aiohttp would resend a PUT or DELETE whose reply was lost, and its 409 or 404 would hide that the first worked.
    session._retry_connection = False
    return session


async def _in_background(load: Callable[[], Access]) -> Access:
    """Loads credentials in a daemon thread: an exec plugin that hangs must not keep the process from ending."""
    result: concurrent.futures.Future[Access] = concurrent.futures.Future()
    result.set_running_or_notify_cancel()

    def run() -> None:
        try:
            result.set_result(load())
        except Exception as error:
            result.set_exception(error)

    threading.Thread(target=run, name="credentials", daemon=True).start()
    return await asyncio.wrap_future(result)


class _RateLimit:
    """A token bucket, kept as the time at which it is full again."""

    def __init__(self, per_second: float, burst: int) -> None:
        self._interval = 1 / per_second
        self._allowance = max(burst, 1) / per_second
        self._full_at = -math.inf

    async def wait(self) -> None:
        now = time.monotonic()
        self._full_at = max(self._full_at, now) + self._interval
        if (delay := self._full_at - self._allowance - now) > 0:
            await asyncio.sleep(delay)


class Client:
    def __init__(
        self, access: Access, requests: aiohttp.ClientSession, watches: aiohttp.ClientSession, limit: _RateLimit | None
    ) -> None:
        self.server = access.server
        self.namespace = access.namespace
        self.discovery = Discovery(lambda path: self.send("GET", path))
        self._scheme, self._host, self._root, _, _ = urlsplit(access.server)
        self._access = access
        self._requests = requests
        self._watches = watches
        self._limit = limit
        self._timeout = aiohttp.ClientTimeout(total=REQUEST_SECONDS, sock_connect=CONNECT_SECONDS)
        self._reloading = asyncio.Lock()
        self._reloaded_at = -math.inf
        # On one machine, compressing a list costs both sides more than sending it.
        nearby = URL(self.server).host in ("127.0.0.1", "::1", "localhost")
        self._headers = {
            "Accept": "application/json",
            "Accept-Encoding": "identity" if nearby else "gzip",
            "User-Agent": "bayplan",  # also the field manager of what is written
        }

    async def send(
        self,
        method: str,
        path: str,
        body: bytes | None = None,
        *,
        content_type: str = "application/json",
        params: Mapping[str, str] | None = None,
        accept: str = "",
    ) -> bytes:
        """The answer's body. Raises ApiError. A write is sent again only if it is certain not to have been applied."""
        attempt = 0
        while True:
            attempt += 1
            if self._limit:
                await self._limit.wait()
            try:
                response = await self._open(
                    self._requests, method, path, params, self._timeout, body, content_type, accept
                )
                return shallowed(await response.read())
            except ApiError as refused:
                error = refused
                safe = error.status in (401, 429) or (method == "GET" and error.status >= 500)
            except _BROKEN as broken:
                error = self._no_answer(broken)
                never_sent = isinstance(broken, aiohttp.ClientConnectorError | aiohttp.ConnectionTimeoutError)
                safe = (never_sent or method == "GET") and not isinstance(broken, aiohttp.ClientSSLError)
            if not safe or attempt >= ATTEMPTS:
                raise error
            _log.debug("retrying a request", extra={"method": method, "path": path, "error": str(error)})
            await asyncio.sleep(backoff(attempt, error.retry_after))

    # Whole objects, as JSON. Each raises ApiError, and a write returns the stored object.

    async def get(self, kind: Kind, namespace: str, name: str) -> Json | None:
        """None if there is no such object."""
        try:
            return msgspec.json.decode(await self.send("GET", kind.path(namespace, name)), type=dict)
        except ApiError as error:
            if error.status != 404:
                raise
            return None

    async def create(self, kind: Kind, body: Json) -> bytes:
        return await self.send("POST", kind.path(body["metadata"].get("namespace", "")), msgspec.json.encode(body))

    async def update(self, kind: Kind, body: Json, subresource: str = "") -> bytes:
        return await self.send("PUT", kind.path(*place(body), subresource), msgspec.json.encode(body))

    async def patch(self, kind: Kind, namespace: str, name: str, patch: Json, subresource: str = "") -> bytes:
        path = kind.path(namespace, name, subresource)
        return await self.send("PATCH", path, msgspec.json.encode(patch), content_type=MERGE_PATCH)

    async def patch_unchanged(self, kind: Kind, body: Json, patch: Json, subresource: str = "") -> bytes:
        """Fails with a conflict if the object has changed since `body` was read."""
        meta = patch.get("metadata", {}) | {"resourceVersion": body["metadata"]["resourceVersion"]}
        return await self.patch(kind, *place(body), patch | {"metadata": meta}, subresource)

    async def apply(self, kind: Kind, body: Json, manager: str, *, force: bool = False) -> bytes:
        path, params = kind.path(*place(body)), {"fieldManager": manager} | ({"force": "true"} if force else {})
        return await self.send("PATCH", path, msgspec.json.encode(body), content_type=APPLY_PATCH, params=params)

    async def delete(self, kind: Kind, namespace: str, name: str, options: Json | None = None) -> bool:
        """False if there was no such object."""
        try:
            await self.send("DELETE", kind.path(namespace, name), msgspec.json.encode(options) if options else None)
        except ApiError as error:
            if error.status != 404:
                raise
            return False
        return True

    async def stream(self, path: str, params: Mapping[str, str], silence: float) -> AsyncGenerator[bytes, None]:
        """A long GET's body as it arrives, tried once. Raises ApiError, also after `silence` seconds with no data."""
        timeout = aiohttp.ClientTimeout(connect=CONNECT_SECONDS, sock_read=silence)
        try:
            async with await self._open(self._watches, "GET", path, params, timeout) as response:
                while chunk := await response.content.readany():
                    yield chunk
        except _BROKEN as broken:
            raise self._no_answer(broken) from None

    async def _open(
        self,
        session: aiohttp.ClientSession,
        method: str,
        path: str,
        params: Mapping[str, str] | None,
        patience: aiohttp.ClientTimeout,
        body: bytes | None = None,
        content_type: str = "",
        accept: str = "",
    ) -> aiohttp.ClientResponse:
        if time.time() >= self._access.stale_at:
            await self._reload(self._access)
        access, headers = self._access, self._headers.copy()
        if access.authorization:
            headers["Authorization"] = access.authorization
        if accept:
            headers["Accept"] = accept
        if content_type:
            headers["Content-Type"] = content_type
        query = urlencode(params) if params else ""
        data: bytes | FencedBody | None = body
        if method != "GET" and (fence := FENCE.get()):
            # The API server drops a request that it has not carried out within its timeout.
            query += f"{query and '&'}timeout={min(fence(), SERVER_SECONDS):.1f}s"
            data = FencedBody(body, fence) if body else body
        response = await session.request(
            method,
            URL.build(
                scheme=self._scheme,
                authority=self._host,
                path=self._root + quote(path),
                query_string=query,
                encoded=True,
            ),
            data=data,
            headers=headers,
            timeout=patience,
            allow_redirects=False,
            ssl=access.tls,
            server_hostname=access.tls_server_name,
            proxy=access.proxy,
        )
        if response.status < 300:
            return response
        answer = await response.read()
        if token := access.authorization.partition(" ")[2]:  # a proxy's error page may quote the request
            answer = answer.replace(token.encode(), b"(token)")
        if response.status == 401:
            await self._reload(access)
        raise refusal(answer, response.status, response.reason or "", response.headers.get("Retry-After", ""))

    async def _reload(self, used: Access) -> None:
        """Reads the credentials again, once for all the requests that found the same ones stale or refused."""
        async with self._reloading:
            if self._access is not used or time.monotonic() < self._reloaded_at + RELOAD_PAUSE_SECONDS:
                return
            try:
                fresh = await asyncio.wait_for(_in_background(used.reload), REQUEST_SECONDS)
                if fresh.server != self.server:
                    raise InputError(f"the kubeconfig now names another server, {fresh.server}")
                self._access = fresh
            except (InputError, TimeoutError) as error:
                _log.warning("cannot reload credentials", extra={"error": str(error) or "timed out"})
            self._reloaded_at = time.monotonic()

    def _no_answer(self, error: Exception) -> ApiError:
        if isinstance(error, TimeoutError):
            return ApiError(0, "Timeout", f"no answer from {self.server}: timed out")
        # A response error would also print the address that it came from, and a proxy's can hold a password.
        problem = error.message if isinstance(error, aiohttp.ClientResponseError) else str(error)
        return ApiError(0, "NoAnswer", f"no answer from {self.server}: {problem or type(error).__name__}")
