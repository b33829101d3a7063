"""What the webhooks need to know of the cluster. They ask the API server, never the engine, which a standby lacks."""

import asyncio
import time
from collections.abc import Callable, Mapping
from typing import Any

from msgspec import Raw

from bayplan.controllers.frontends.registry import named_front_ends
from bayplan.controllers.routing.lookups import CACHED, Lookups
from bayplan.frontends.kueue import labels
from bayplan.kube.client import Client
from bayplan.kube.errors import ApiError
from bayplan.kube.informer import Informer, as_json
from bayplan.kube.reflector import list_items, named
from bayplan.model.settings import Settings
from bayplan.objects import kinds
from bayplan.objects.bodies import holds
from bayplan.objects.meta import Kind, Meta, Object, T, decode

_REMEMBER_SECONDS = 1.0  # long enough for the pods that one owner creates together


class ClusterLookups(Lookups):
    """Methods that ask the API server raise ApiError."""

    def __init__(self, client: Client, settings: Settings) -> None:
        super().__init__(settings)
        self._client = client
        self._informers = {kind: Informer(client, kind, read) for kind, read in CACHED.items()}
        for front_end in named_front_ends(settings):
            for kind, read in front_end.readers.items():
                self._informers[kind] = Informer(client, kind, read, namespace=front_end.namespace(settings))
        self._recent: dict[tuple[Kind, str, str], Meta] = {}
        self._forget_at = 0.0

    async def run(self) -> None:
        await asyncio.gather(*(informer.run() for informer in self._informers.values()))

    async def loaded(self) -> None:
        for informer in self._informers.values():
            await informer.synced.wait()

    def cached(self, kind: Kind) -> Mapping[str, Any]:
        return self._informers[kind].items if kind in self._informers else {}

    async def compute(self, work: Callable[[], T]) -> T:
        return await asyncio.to_thread(work)

    async def is_admitted(self, namespace: str, workload: str, job_uid: str) -> bool:
        """A job's Workload may have another name, such as one that was made for it beforehand."""
        for params in (named(workload), {"labelSelector": f"{labels.JOB_UID}={job_uid}"}):
            for item in await self._list(kinds.WORKLOAD, namespace, params):
                if holds(body := as_json(item), "Admitted") and not holds(body, "Finished"):
                    return True
        return False

    async def _metadata(self, kind: Kind, namespace: str, name: str, uid: str = "") -> Meta | None:
        if (now := time.monotonic()) >= self._forget_at:
            self._recent, self._forget_at = {}, now + _REMEMBER_SECONDS
        found = self._recent.get((kind, namespace, name))
        if not found or uid not in ("", found.uid):
            if not (items := await self._list(kind, namespace, named(name))):
                return None
            found = self._recent[kind, namespace, name] = decode(items[0], Object).metadata
        return found if uid in ("", found.uid) else None

    async def _list(self, kind: Kind, namespace: str, params: Mapping[str, str]) -> list[Raw]:
        """A list by name costs what a get does, and needs no more rights than the scheduler's watches."""
        try:
            return await list_items(self._client, kind, {**params, "limit": "0"}, namespace)
        except ApiError as error:
            if error.status in (400, 404):
                return []
            raise
