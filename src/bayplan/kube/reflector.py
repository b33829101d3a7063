"""List and watch: client-go's reflector, which feeds one kind's objects and their changes to a store."""

import asyncio
import logging
import random
import time
from collections.abc import AsyncGenerator, Callable, Mapping
from contextlib import aclosing, suppress
from typing import Protocol, TypeVar

import msgspec
from msgspec import Raw, Struct

from bayplan.kube.client import Client
from bayplan.kube.errors import ApiError, backoff, refusal
from bayplan.objects.meta import Kind
from bayplan.objects.nesting import shallowed

PAGE_SIZE = 1000
# The server ends each watch after one to two times this. So a longer silence means a dead connection, which
# bookmarks cannot tell: they are not promised.
WATCH_SECONDS = 25
GRACE_SECONDS = 10.0
_BOOKMARK_SECONDS = 3  # the server sends a bookmark some two seconds before a watch's end

_log = logging.getLogger(__name__)
T = TypeVar("T")


class Store(Protocol):
    """Takes what a `Reflector` sees. An item points into a larger buffer: decode it and let it go."""

    def listing(self) -> None:
        """A full list begins, perhaps before the last one ended."""

    def changed(self, item: Raw, /) -> None:
        """An object was listed, added or modified. Listed objects of built-in kinds have no `kind` field."""

    def listed(self, version: str, /) -> None:
        """The list is complete as of this resource version: whatever was not seen since `listing` is gone."""

    def deleted(self, item: Raw, /) -> None:
        """An object was deleted, or no longer matches the selectors."""

    def unserved(self) -> None:
        """The API server does not know this kind, so no such object exists. `listing` follows if that changes."""


class _Position(Struct, gc=False, rename={"version": "resourceVersion", "next_page": "continue"}):
    version: str
    next_page: str = ""


class _Page(Struct, gc=False):
    metadata: _Position
    items: list[Raw] | None = None


class _Versioned(Struct, gc=False):
    metadata: _Position


class _Event(Struct, gc=False):
    type: str
    object: Raw


_decode_page = msgspec.json.Decoder(_Page).decode
_decode_versioned = msgspec.json.Decoder(_Versioned).decode
_decode_events = msgspec.json.Decoder(_Event).decode_lines


def _parsed(decode: Callable[[bytes | Raw], T], data: bytes | Raw) -> T:
    try:
        return decode(data)
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise ApiError(0, "Malformed", f"the answer is not what a Kubernetes API server sends: {error}") from None


def _selecting(kind: Kind) -> dict[str, str]:
    return {"fieldSelector": kind.selector} if kind.selector else {}


async def list_pages(
    client: Client, kind: Kind, params: Mapping[str, str] | None = None, namespace: str = ""
) -> AsyncGenerator[tuple[list[Raw], str], None]:
    """At least one page of items, each with the resource version of its snapshot. Raises ApiError.

    If the snapshot expires midway, the list starts again: when the version changes, forget the earlier pages.
    """
    path, paged = kind.path(namespace), {"limit": str(PAGE_SIZE), **_selecting(kind), **(params or {})}
    if "metadata.namespace=" in paged.get("fieldSelector", ""):
        paged["limit"] = "0"  # with this selector, the second page from 1.34 starts at the wrong place
    data = await client.send("GET", path, params=paged)
    while (page := _parsed(_decode_page, data)).metadata.next_page:
        # The server prepares the next page while the caller works on this one.
        ahead = asyncio.create_task(client.send("GET", path, params=paged | {"continue": page.metadata.next_page}))
        try:
            await asyncio.sleep(0)
            yield page.items or [], page.metadata.version
            data = await ahead
        except ApiError as error:
            if error.status != 410:
                raise
            # In one piece, so that it cannot expire again.
            data = await client.send("GET", path, params=paged | {"limit": "0"})
        finally:
            if not ahead.cancel() and not ahead.cancelled():
                ahead.exception()  # a caller that stopped early does not care how the next page failed
    yield page.items or [], page.metadata.version


async def list_items(
    client: Client, kind: Kind, params: Mapping[str, str] | None = None, namespace: str = ""
) -> list[Raw]:
    """All the pages of one snapshot. Raises ApiError."""
    pages = [page async for page in list_pages(client, kind, params, namespace)]
    return [item for items, version in pages if version == pages[-1][1] for item in items]


def named(name: str) -> dict[str, str]:
    """The parameters of a list or watch of the objects with this name."""
    return {"fieldSelector": f"metadata.name={name}"}


class Reflector:
    """Keeps a store up to date. `failed` is called with each error that leaves the store behind.

    With `since`, the store has begun a list that was complete at that resource version. `listed` is then called only
    once it has all that was stored before `run` began, however far behind it was.
    """

    def __init__(
        self,
        client: Client,
        kind: Kind,
        store: Store,
        params: Mapping[str, str] | None = None,
        *,
        namespace: str = "",
        failed: Callable[[ApiError], None] = lambda _: None,
        since: str = "",
    ) -> None:
        self._namespace = namespace
        self._failed = failed
        self._client = client
        self._kind = kind
        self._store = store
        self._params = _selecting(kind) | dict(params or {})
        self.version = since  # the store has everything up to here; empty when a list is due
        self._served = True
        self._failures = 0  # tries since a watch last worked

    async def run(self) -> None:
        """Until cancelled. No failure of the API ends it; an exception from the store does."""
        if self.version:
            await self._catch_up()
        while True:
            retry_after = 0.0
            self._failures += 1
            try:
                if not self.version:
                    await self._list()
                await self._watch(random.randint(WATCH_SECONDS, 2 * WATCH_SECONDS))
            except ApiError as error:
                if error.status == 404 or (error.status == 403 and await self._group_is_missing()):
                    await self._wait_to_be_served()
                    continue
                self._note(error)
                retry_after = error.retry_after
            if self._failures or retry_after:
                await asyncio.sleep(backoff(self._failures, retry_after))

    async def _catch_up(self) -> None:
        """Watches until an event or a bookmark proves that the store is current. Without one, a list is due."""
        with suppress(ApiError):
            present, before = await self._version_of_list({}), ""
            # A bookmark has the version of the server's cache, which an old etcd moves only with events of this kind.
            cached = await self._version_of_list({"resourceVersion": "1", "resourceVersionMatch": "NotOlderThan"})
            while int(self.version) < present and self.version != before:
                before = self.version
                await self._watch(_BOOKMARK_SECONDS if cached >= present else 1, until=present)
            if int(self.version) >= present:
                self._store.listed(self.version)
                return
        _log.info("cannot catch up with a watch; listing again", extra={"kind": self._kind.name})
        self.version = ""

    async def _version_of_list(self, params: Mapping[str, str]) -> int:
        page = await self._client.send("GET", self._kind.path(self._namespace), params={"limit": "1", **params})
        return int(_parsed(_decode_page, page).metadata.version)

    def _note(self, error: ApiError) -> None:
        facts = {"kind": self._kind.name, "status": error.status, "error": error.message}
        if error.status == 410 or "too large resource version" in error.message.lower():
            _log.info("cannot resume a watch; listing again", extra=facts)
            self.version = ""
        else:
            _log.warning("cannot %s; trying again", "watch" if self.version else "list", extra=facts)
            self._failed(error)

    async def _group_is_missing(self) -> bool:
        """Rights are checked first, so a role that is as old as the CRDs gets a 403 for a kind that does not exist."""
        try:
            await self._client.send("GET", f"/apis/{self._kind.api_version}" if self._kind.group else "/api/v1")
        except ApiError as error:
            return error.status == 404
        return False

    async def _wait_to_be_served(self) -> None:
        self.version, self._failures = "", 0
        if self._served:
            self._served = False
            _log.info("a kind is not installed", extra={"kind": self._kind.name, "version": self._kind.api_version})
            self._store.unserved()
        await self._client.discovery.wait_for(self._kind)

    async def _list(self) -> None:
        snapshot = None
        async with aclosing(list_pages(self._client, self._kind, self._params, self._namespace)) as pages:
            async for items, version in pages:
                if version != snapshot:
                    snapshot, self._served = version, True
                    self._store.listing()
                for item in items:
                    self._store.changed(item)
        self._store.listed(version)
        self.version = version

    async def _watch(self, seconds: int, until: int | None = None) -> None:
        params = self._params | {
            "watch": "true",
            "resourceVersion": self.version,
            "allowWatchBookmarks": "true",
            "timeoutSeconds": str(seconds),
        }
        began = time.monotonic()
        unfinished: list[bytes] = []
        path = self._kind.path(self._namespace)
        async with aclosing(self._client.stream(path, params, seconds + GRACE_SECONDS)) as chunks:
            async for chunk in chunks:
                if end := chunk.rfind(b"\n") + 1:
                    self._deliver(b"".join([*unfinished, chunk[:end]]))
                    unfinished.clear()
                    if until is not None and int(self.version) >= until:
                        return
                if end < len(chunk):
                    unfinished.append(chunk[end:])
        if time.monotonic() - began >= 1:  # a watch that ends at once with nothing must not be reopened in a tight loop
            self._failures = 0

    def _deliver(self, lines: bytes) -> None:
        last = failure = None
        for event in _parsed(_decode_events, shallowed(lines)):
            if event.type in ("MODIFIED", "ADDED"):
                self._store.changed(event.object)
            elif event.type == "DELETED":
                self._store.deleted(event.object)
            elif event.type == "ERROR":
                failure = refusal(bytes(event.object))
                break
            last = event
        if last is not None:  # only the last version is needed to resume, so no other is decoded
            self.version = _parsed(_decode_versioned, last.object).metadata.version
            self._failures = 0
        if failure:
            raise failure
