"""A watched copy of a few objects."""

import asyncio
import logging
from collections.abc import Callable
from typing import Generic, TypeVar

from msgspec import Raw

from bayplan.kube.client import Client
from bayplan.kube.watching import follow
from bayplan.objects.errors import FieldError
from bayplan.objects.meta import Encoded, Kind, Object, decode

T = TypeVar("T")

_log = logging.getLogger(__name__)


class Mirror(Generic[T]):
    """`items` is by `metadata.key`, and leaves out what cannot be read."""

    def __init__(self, kind: Kind, read: Callable[[Encoded], T], news: asyncio.Event | None = None) -> None:
        self.kind = kind
        self.items: dict[str, T] = {}
        self.loaded = asyncio.Event()
        self._read = read
        self._news = news or asyncio.Event()
        self._target = self.items  # while a list comes in, `items` stays whole

    async def run(self, client: Client, name: str = "", namespace: str = "") -> None:
        params = {"fieldSelector": f"metadata.name={name}"} if name else None
        await follow(client, self.kind, self, params, namespace=namespace)

    def listing(self) -> None:
        self._target = {}

    def changed(self, item: Raw, /) -> None:
        key = decode(item, Object).metadata.key
        try:
            self._target[key] = self._read(item)
        except Exception as error:
            self._target.pop(key, None)
            if not isinstance(error, FieldError):
                _log.exception("the webhooks cannot make sense of an object", extra={"object": key})
        self._news.set()

    def deleted(self, item: Raw, /) -> None:
        self._target.pop(decode(item, Object).metadata.key, None)
        self._news.set()

    def listed(self, version: str, /) -> None:
        self.items = self._target
        self.loaded.set()
        self._news.set()

    def unserved(self) -> None:
        self.listing()
        self.listed("")
