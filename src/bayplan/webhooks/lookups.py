"""What the webhooks need to know of the cluster. They ask the API server, never the engine, which a standby lacks."""

import asyncio
import time
from collections.abc import Mapping
from contextlib import suppress

from msgspec import Struct

from bayplan.formats import kinds
from bayplan.formats.bodies import maps_at
from bayplan.formats.conditions import holding
from bayplan.formats.errors import FieldError
from bayplan.formats.install.webhook_rules import queued_kinds
from bayplan.formats.jobs.base import MULTIKUEUE
from bayplan.formats.jobs.kinds import JOB_KINDS
from bayplan.formats.kueue import labels
from bayplan.formats.kueue.checks import read_check
from bayplan.formats.kueue.queues import LIMITS
from bayplan.formats.meta import Condition, Encoded, Json, Kind, Meta, Object, Owner, Wire, decode
from bayplan.formats.yunikorn.config_maps import NAMES, Admission, ConfigMap, admission_of, read_config_map
from bayplan.kube.client import Client
from bayplan.kube.errors import ApiError
from bayplan.model.selectors import matches
from bayplan.model.settings import NAMESPACE_NAME, Settings
from bayplan.webhooks.mirror import Mirror

DEFAULT_QUEUE = "default"
_DEEPEST = 10  # owners of owners
_REMEMBER_SECONDS = 1.0  # long enough for the pods that one owner creates together


class Ancestor(Struct, frozen=True):
    kind: Kind | None  # None: one that an outside integration queues
    metadata: Meta


class _Status(Wire, frozen=True):
    conditions: tuple[Condition, ...] = ()


class _Item(Object, frozen=True):
    status: _Status | None = None


class _List(Wire, frozen=True):
    items: tuple[_Item, ...] | None = None


def prebuilt_name(meta: Meta) -> str:
    return meta.annotations.get(labels.PREBUILT) or meta.labels.get(labels.PREBUILT, "")


def asks_to_queue(meta: Meta) -> bool:
    return bool(meta.labels.get(labels.QUEUE) or prebuilt_name(meta))


def _target(data: Encoded) -> str:
    return next((str(spec.get("clusterQueue")) for spec in maps_at(decode(data, Json), "spec")), "")


class _QueueFacts(Struct, frozen=True):
    checks: tuple[str, ...] = ()
    has_limits: bool = False


def _queue_facts(data: Encoded) -> _QueueFacts:
    body = decode(data, Json)
    rules = maps_at(body, "spec.admissionChecksStrategy.admissionChecks")
    has_limits = any(LIMITS in notes for notes in maps_at(body, "metadata.annotations"))
    return _QueueFacts(tuple(str(rule.get("name")) for rule in rules), has_limits)


class Lookups:
    """Methods that ask the API server raise ApiError."""

    def __init__(self, client: Client, settings: Settings) -> None:
        self.settings = settings
        self.queued_kinds = queued_kinds(settings)
        self._client = client
        self._owner_kinds = {(kind.group, kind.name): kind for kind in self.queued_kinds - {kinds.POD}}
        self._local_queues = Mirror(kinds.LOCAL_QUEUE, _target)
        self._cluster_queues = Mirror(kinds.CLUSTER_QUEUE, _queue_facts)
        self._config_maps = Mirror(kinds.CONFIG_MAP, read_config_map)
        self._rules: tuple[dict[str, ConfigMap], Admission] = ({}, admission_of({}))
        self._controllers = Mirror(kinds.ADMISSION_CHECK, lambda data: read_check(data).controller)
        self._mirrors = (self._local_queues, self._cluster_queues, self._controllers)
        self._recent: dict[tuple[Kind, str, str], Meta] = {}
        self._forget_at = 0.0

    async def run(self) -> None:
        watches = [mirror.run(self._client) for mirror in self._mirrors]
        if self.settings.as_yunikorn:
            watches.append(self._config_maps.run(self._client, namespace=self.settings.yunikorn_namespace))
        await asyncio.gather(*watches)

    async def loaded(self) -> None:
        for mirror in (*self._mirrors, self._config_maps) if self.settings.as_yunikorn else self._mirrors:
            await mirror.loaded.wait()

    @property
    def yunikorn_maps(self) -> dict[str, ConfigMap]:
        found = ((name, self._config_maps.items.get(f"{self.settings.yunikorn_namespace}/{name}")) for name in NAMES)
        return {name: each for name, each in found if each}

    @property
    def yunikorn_rules(self) -> Admission:
        if (maps := self.yunikorn_maps) != self._rules[0]:
            with suppress(FieldError):  # the last that could be read stay in force
                self._rules = maps, admission_of(maps)
        return self._rules[1]

    async def namespace_annotations(self, name: str) -> dict[str, str]:
        return found.annotations if (found := await self._metadata(kinds.NAMESPACE, "", name)) else {}

    def has_default_queue(self, namespace: str) -> bool:
        return f"{namespace}/{DEFAULT_QUEUE}" in self._local_queues.items

    def dispatches(self, namespace: str, queue: str) -> bool:
        """Whether the queue's jobs go to other clusters."""
        return any(self._controllers.items.get(name) == MULTIKUEUE for name in self._behind(namespace, queue).checks)

    def limits_users(self, namespace: str, queue: str) -> bool:
        return self._behind(namespace, queue).has_limits

    def _behind(self, namespace: str, queue: str) -> _QueueFacts:
        return self._cluster_queues.items.get(self._local_queues.items.get(f"{namespace}/{queue}", ""), _QueueFacts())

    async def manages(self, namespace: str) -> bool:
        selector, marks = self.settings.managed_namespaces, {NAMESPACE_NAME: namespace}
        if any(each.key != NAMESPACE_NAME for each in selector):
            found = await self._metadata(kinds.NAMESPACE, "", namespace)
            marks = found.labels if found else marks
        return matches(selector, marks)

    async def queued_ancestor(self, namespace: str, meta: Meta) -> Ancestor | None:
        """The nearest owner that is queued, whose admission covers this object."""
        for _ in range(_DEEPEST):
            if not (owner := _controller(meta)):
                break
            if (owner.api_version, owner.kind) in self.settings.external_kinds:
                return Ancestor(None, Meta(name=owner.name))
            kind = self._owner_kinds.get((owner.api_version.rpartition("/")[0], owner.kind))
            found = await self._metadata(kind, namespace, owner.name, owner.uid) if kind else None
            if not found:
                break
            if asks_to_queue(found) or (self.settings.manage_unlabelled and kind in JOB_KINDS):
                return Ancestor(kind, found)
            meta = found
        return None

    async def is_admitted(self, namespace: str, workload: str, job_uid: str) -> bool:
        """A job's Workload may have another name, such as one that was made for it beforehand."""
        for params in (_named(workload), {"labelSelector": f"{labels.JOB_UID}={job_uid}"}):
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
            if not (items := await self._list(kind, namespace, _named(name))):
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


def _named(name: str) -> dict[str, str]:
    return {"fieldSelector": f"metadata.name={name}"}


def _controller(meta: Meta) -> Owner | None:
    """A ReplicaSet is named after its Deployment and the hash that its pods carry, so it need not be read."""
    owner, suffix = meta.controller, f"-{meta.labels.get('pod-template-hash')}"
    if owner and (owner.api_version, owner.kind) == ("apps/v1", "ReplicaSet") and owner.name.endswith(suffix):
        return Owner("apps/v1", "Deployment", owner.name.removesuffix(suffix))
    return owner
