"""The compressed objects that a standby replica caches, so that it need not list a large cluster to take over.

It keeps the objects, not a scheduler's state: that follows from them at the takeover, just as it does after a restart.
"""

import asyncio
import logging
import zlib

from msgspec import Raw

from bayplan.kube.client import Client
from bayplan.kube.informer import Informer
from bayplan.kube.reflector import Store
from bayplan.objects.meta import Encoded, Kind

FEW = 200
"""So few objects of a kind are listed again sooner than a watch can be shown to have caught up."""

_BATCH = 500  # objects between turns of the event loop
_log = logging.getLogger(__name__)


def _compressed(item: Encoded) -> bytes:
    return zlib.compress(memoryview(item), 1)


class Standby:
    def __init__(self, client: Client, scopes: dict[Kind, str]) -> None:
        self.warm = False  # every kind has been listed
        self._informers = {kind: Informer(client, kind, _compressed, namespace=scope) for kind, scope in scopes.items()}
        self._tasks: list[asyncio.Task[None]] = []
        self._over = False

    async def run(self) -> None:
        """Until cancelled, or until `stop`."""
        async with asyncio.TaskGroup() as tasks:
            if not self._over:
                self._tasks = [tasks.create_task(each.run()) for each in self._informers.values()]
                self._tasks.append(tasks.create_task(self._announce()))

    async def _announce(self) -> None:
        for informer in self._informers.values():
            await informer.synced.wait()
        self.warm = True
        _log.info("standing by", extra={"objects": sum(len(each.items) for each in self._informers.values())})

    def stop(self) -> None:
        self._over = True
        for task in self._tasks:
            task.cancel()

    async def hand_over(self, kind: Kind, store: Store) -> str:
        """After `stop`. Begins the store's list. Returns the version to watch from, or nothing if a list is due."""
        informer = self._informers.pop(kind)
        items, version = informer.items, informer.reflector.version
        if not version or len(items) <= FEW:
            return ""
        store.listing()
        for count, key in enumerate(sorted(items), 1):
            store.changed(Raw(zlib.decompress(items.pop(key))))
            if not count % _BATCH:
                await asyncio.sleep(0)
        return version
