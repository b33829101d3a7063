"""The watch cache that every component but the scheduler reads: client-go's informer.

The scheduler has a cache of its own, which a `Reflector` feeds directly.
"""

import asyncio
import logging
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Generic, TypeVar

from msgspec import Raw

from bayplan.kube.client import Client
from bayplan.kube.errors import ApiError
from bayplan.kube.reflector import Reflector
from bayplan.objects.errors import FieldError
from bayplan.objects.meta import Encoded, Json, Kind, Wire, decode

T = TypeVar("T")

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Change(Generic[T]):
    """An object was added (no `old`), deleted (no `new`) or updated. A new list reports every object as updated."""

    key: str
    old: T | None
    new: T | None
    latest: T  # `new`, or the last state of a deleted object


class _Identity(Wire, frozen=True):
    name: str = ""
    namespace: str = ""
    resource_version: str = ""


class _Identified(Wire, frozen=True):
    metadata: _Identity


def as_json(data: Encoded) -> Json:
    """The transform that keeps whole objects."""
    return decode(data, Json)


def containing(*marks: bytes) -> Callable[[Encoded], Json | None]:
    """A transform that keeps only the objects whose JSON contains a mark, so that the rest are never decoded."""

    def transform(item: Encoded) -> Json | None:
        data = bytes(item)
        return as_json(data) if any(mark in data for mark in marks) else None

    return transform


class Informer(Generic[T]):
    """The objects of one kind, kept up to date while `run` runs.

    `transform` turns an object's JSON into what is cached. If it returns None or raises, the object is left out.
    """

    def __init__(
        self,
        client: Client,
        kind: Kind,
        transform: Callable[[Encoded], T | None],
        selectors: Mapping[str, str] | None = None,
        namespace: str = "",
    ) -> None:
        self.client, self.kind = client, kind
        self.items: dict[str, T] = {}  # by namespace/name; a new list replaces them one by one
        self.synced = asyncio.Event()  # the kind has been listed, or is not served and so has no objects
        self.problem = ""  # why it cannot be listed: it is not served, or the first list was forbidden
        self.on_change: list[Callable[[Change[T]], object]] = []  # what one of these raises is logged
        self.on_ready: list[Callable[[], object]] = []  # after each list, and when `problem` is set
        self.on_error: list[Callable[[ApiError], object]] = []  # the watch is behind, and tries again
        self.reflector = Reflector(client, kind, self, selectors, namespace=namespace, failed=self._failed)
        self._transform = transform
        self._listed: dict[str, str] | None = None  # resource versions by key, while a list comes in
        self._version = "0"  # the watch has delivered everything up to here
        self._assumed: dict[str, int] = {}  # resource versions by key, of the objects that are ahead of the watch

    async def run(self) -> None:
        """Until cancelled."""
        await self.reflector.run()

    def notify(self, event: asyncio.Event) -> None:
        """Sets the event after every change and every list."""
        self.on_change.append(lambda _: event.set())
        self.on_ready.append(event.set)

    @property
    def ready(self) -> bool:
        """It has been listed, or `problem` says why it cannot be."""
        return self.synced.is_set() or bool(self.problem)

    @property
    def current(self) -> bool:
        """It has been listed, and no new list is under way."""
        return self.synced.is_set() and not self.problem and self._listed is None

    def assume(self, reply: bytes) -> None:
        """Caches the reply to a write until the watch catches up, so that a controller reads its own writes.

        The resource versions of one kind on one cluster are etcd's revisions, which only grow.
        """
        key, version = _identify(reply)
        if int(version) > max(int(self._version), int((self._listed or {}).get(key, 0)), self._assumed.get(key, 0)):
            self._assumed[key] = int(version)
            self._put(key, self._read(key, reply))

    # The reflector's `Store`

    def listing(self) -> None:
        self._listed = {}

    def changed(self, item: Raw, /) -> None:
        key, version = _identify(item)
        if self._listed is None:
            self._version = version
        else:
            self._listed[key] = version
        if self._caught_up(key, version):
            self._put(key, self._read(key, item))

    def deleted(self, item: Raw, /) -> None:
        key, self._version = _identify(item)
        if self._caught_up(key, self._version):
            self._put(key, None)

    def listed(self, version: str, /) -> None:
        gone = self.items.keys() - (self._listed or {}).keys()
        self._version, self._listed = version, None
        for key in gone:
            if self._caught_up(key, version):
                self._put(key, None)
        self.synced.set()
        self._announce("")

    def unserved(self) -> None:
        self._listed, self._assumed = None, {}
        for key in list(self.items):
            self._put(key, None)
        self.synced.set()
        self._announce(f"the API server does not serve {self.kind.name} in {self.kind.api_version}")

    def _failed(self, error: ApiError) -> None:
        if error.status == 403 and not self.ready:
            self._announce(str(error))
        for handler in self.on_error:
            handler(error)

    def _announce(self, problem: str) -> None:
        self.problem = problem
        for handler in self.on_ready:
            handler()

    def _caught_up(self, key: str, version: str) -> bool:
        """False while the cache holds a later version of the object, from `assume`."""
        if key in self._assumed and int(version) < self._assumed[key]:
            return False
        self._assumed.pop(key, None)
        return True

    def _read(self, key: str, item: Encoded) -> T | None:
        try:
            return self._transform(item)
        except FieldError:
            return None
        except Exception:
            _log.exception("cannot make sense of an object", extra={"kind": self.kind.name, "object": key})
            return None

    def _put(self, key: str, new: T | None) -> None:
        old = self.items.get(key)
        if new is not None:
            self.items[key] = latest = new
        elif old is not None:
            latest = self.items.pop(key)
        else:
            return
        for handler in self.on_change:
            try:
                handler(Change(key, old, new, latest))
            except Exception:
                _log.exception("cannot make sense of an object", extra={"kind": self.kind.name, "object": key})


def _identify(item: Encoded) -> tuple[str, str]:
    """An object's key and resource version."""
    meta = decode(item, _Identified).metadata
    return f"{meta.namespace}/{meta.name}" if meta.namespace else meta.name, meta.resource_version
