"""What a replica keeps while another leads, so that it need not list a large cluster when its turn comes.

It keeps the objects, not a scheduler's state: that follows from them at the takeover, just as it does after a restart.
"""

import asyncio
import logging
import zlib

from msgspec import Raw

from bayplan.kube.client import Client
from bayplan.kube.watching import Follower, Sink
from bayplan.objects.meta import Kind, Wire, decode

FEW = 200
"""So few objects of a kind are listed again sooner than a watch can be shown to have caught up."""

_BATCH = 500  # objects between turns of the event loop
_log = logging.getLogger(__name__)


class _Name(Wire, frozen=True):
    name: str = ""
    namespace: str = ""


class _Named(Wire, frozen=True):
    metadata: _Name


def _key(item: Raw) -> str:
    meta = decode(item, _Named).metadata
    return f"{meta.namespace}/{meta.name}"


class _Shelf:
    """One kind's objects, compressed."""

    def __init__(self) -> None:
        self.items: dict[str, bytes] = {}
        self.loaded = asyncio.Event()

    def listing(self) -> None:
        self.items = {}

    def changed(self, item: Raw, /) -> None:
        self.items[_key(item)] = zlib.compress(memoryview(item), 1)

    def deleted(self, item: Raw, /) -> None:
        self.items.pop(_key(item), None)

    def listed(self, version: str, /) -> None:
        self.loaded.set()

    def unserved(self) -> None:
        self.listing()
        self.loaded.set()


class Standby:
    def __init__(self, client: Client, scopes: dict[Kind, str]) -> None:
        self.warm = False
        self._shelves = {kind: _Shelf() for kind in scopes}
        self._followers = {
            kind: Follower(client, kind, self._shelves[kind], namespace=namespace) for kind, namespace in scopes.items()
        }
        self._tasks: list[asyncio.Task[None]] = []
        self._over = False

    async def run(self) -> None:
        """Until cancelled, or until `stop`."""
        async with asyncio.TaskGroup() as tasks:
            if not self._over:
                self._tasks = [tasks.create_task(each.run()) for each in self._followers.values()]
                self._tasks.append(tasks.create_task(self._announce()))

    async def _announce(self) -> None:
        for shelf in self._shelves.values():
            await shelf.loaded.wait()
        self.warm = True
        _log.info("standing by", extra={"objects": sum(len(shelf.items) for shelf in self._shelves.values())})

    def stop(self) -> None:
        self._over = True
        for task in self._tasks:
            task.cancel()

    async def hand_over(self, kind: Kind, sink: Sink) -> str:
        """After `stop`. Begins the sink's list, and gives the version to follow on from; empty if it must be listed."""
        items, version = self._shelves.pop(kind).items, self._followers.pop(kind).version
        if not version or len(items) <= FEW:
            return ""
        sink.listing()
        for count, key in enumerate(sorted(items), 1):
            sink.changed(Raw(zlib.decompress(items.pop(key))))
            if not count % _BATCH:
                await asyncio.sleep(0)
        return version
