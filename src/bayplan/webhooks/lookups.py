"""What the webhooks need to know of the cluster. They ask the API server, never the engine, which a standby lacks."""

import asyncio
import time
from collections.abc import Mapping
from typing import Any

from bayplan.controllers.routing.lookups import Lookups, QueueFacts, queue_facts, target_of
from bayplan.frontends.kueue import labels
from bayplan.frontends.kueue.checks import read_check
from bayplan.frontends.yunikorn.config_maps import NAMES, ConfigMap, read_config_map
from bayplan.kube.client import Client
from bayplan.kube.errors import ApiError
from bayplan.kube.informer import Informer, as_json
from bayplan.kube.reflector import named
from bayplan.model.settings import Settings
from bayplan.objects import kinds
from bayplan.objects.conditions import holding
from bayplan.objects.meta import Condition, Kind, Meta, Object, Wire, decode

_REMEMBER_SECONDS = 1.0  # long enough for the pods that one owner creates together


class _Status(Wire, frozen=True):
    conditions: tuple[Condition, ...] = ()


class _Item(Object, frozen=True):
    status: _Status | None = None


class _List(Wire, frozen=True):
    items: tuple[_Item, ...] | None = None


class ClusterLookups(Lookups):
    """Methods that ask the API server raise ApiError."""

    def __init__(self, client: Client, settings: Settings) -> None:
        super().__init__(settings)
        self._client = client
        self._local_queues = Informer(client, kinds.LOCAL_QUEUE, lambda data: target_of(as_json(data)))
        self._cluster_queues = Informer(client, kinds.CLUSTER_QUEUE, lambda data: queue_facts(as_json(data)))
        self._config_maps = Informer(client, kinds.CONFIG_MAP, read_config_map, namespace=settings.yunikorn_namespace)
        self._controllers = Informer(client, kinds.ADMISSION_CHECK, lambda data: read_check(data).controller)
        self._informers: list[Informer[Any]] = [self._local_queues, self._cluster_queues, self._controllers]
        if settings.as_yunikorn:
            self._informers.append(self._config_maps)
        self._recent: dict[tuple[Kind, str, str], Meta] = {}
        self._forget_at = 0.0

    async def run(self) -> None:
        await asyncio.gather(*(informer.run() for informer in self._informers))

    async def loaded(self) -> None:
        for informer in self._informers:
            await informer.synced.wait()

    @property
    def local_queues(self) -> Mapping[str, str]:
        return self._local_queues.items

    @property
    def cluster_queues(self) -> Mapping[str, QueueFacts]:
        return self._cluster_queues.items

    @property
    def controllers(self) -> Mapping[str, str]:
        return self._controllers.items

    @property
    def yunikorn_maps(self) -> dict[str, ConfigMap]:
        found = ((name, self._config_maps.items.get(f"{self.settings.yunikorn_namespace}/{name}")) for name in NAMES)
        return {name: each for name, each in found if each}

    async def is_admitted(self, namespace: str, workload: str, job_uid: str) -> bool:
        """A job's Workload may have another name, such as one that was made for it beforehand."""
        for params in (named(workload), {"labelSelector": f"{labels.JOB_UID}={job_uid}"}):
            for item in await self._list(kinds.WORKLOAD, namespace, params):
                conditions = item.status.conditions if item.status else ()
                if holding(conditions, "Admitted") and not holding(conditions, "Finished"):
                    return True
        return False

    async def _metadata(self, kind: Kind, namespace: str, name: str, uid: str = "") -> Meta | None:
        if (now := time.monotonic()) >= self._forget_at:
            self._recent, self._forget_at = {}, now + _REMEMBER_SECONDS
        found = self._recent.get((kind, namespace, name))
        if not found or uid not in ("", found.uid):
            if not (items := await self._list(kind, namespace, named(name))):
                return None
            found = self._recent[kind, namespace, name] = items[0].metadata
        return found if uid in ("", found.uid) else None

    async def _list(self, kind: Kind, namespace: str, params: Mapping[str, str]) -> tuple[_Item, ...]:
        """A list by name costs what a get does, and needs no more rights than the scheduler's watches."""
        try:
            return decode(await self._client.send("GET", kind.path(namespace), params=params), _List).items or ()
        except ApiError as error:
            if error.status in (400, 404):
                return ()
            raise
