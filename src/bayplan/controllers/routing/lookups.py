"""What routing needs to know of the cluster, wherever that is kept."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from typing import Any

from msgspec import Struct

from bayplan.frontends.kueue import labels
from bayplan.frontends.kueue.checks import read_check
from bayplan.frontends.kueue.own_check import CHECK_NAME
from bayplan.frontends.kueue.queues import LIMITS
from bayplan.jobs.base import MULTIKUEUE
from bayplan.jobs.kinds import JOB_KINDS, Index, owner_of
from bayplan.jobs.pod_marks import PARENT_KINDS, POD_FRAMEWORK
from bayplan.model.selectors import matches
from bayplan.model.settings import NAMESPACE_NAME, Settings
from bayplan.objects import kinds
from bayplan.objects.bodies import found_at, maps_at
from bayplan.objects.meta import Encoded, Json, Kind, Meta, Owner, T, decode

DEFAULT_QUEUE = DEFAULT_CLASS = "default"
_DEEPEST = 10  # owners of owners


class Ancestor(Struct, frozen=True):
    kind: Kind | None  # None: one that an outside integration queues
    metadata: Meta


def queued_kinds(settings: Settings) -> frozenset[Kind]:
    """The kinds that the settings have bayplan queue."""
    names = {kind: entry.framework for kind, entry in JOB_KINDS.items()} | PARENT_KINDS | {kinds.POD: POD_FRAMEWORK}
    return frozenset(kind for kind, name in names.items() if settings.frameworks is None or name in settings.frameworks)


def asks_to_queue(meta: Meta) -> bool:
    return bool(meta.labels.get(labels.QUEUE) or labels.prebuilt_name(meta))


class _QueueFacts(Struct, frozen=True):
    checks: tuple[str, ...] = ()
    has_limits: bool = False


def _queue_facts(data: Encoded) -> _QueueFacts:
    body = decode(data, Json)
    rules = maps_at(body, "spec.admissionChecksStrategy.admissionChecks")
    has_limits = any(LIMITS in annotations for annotations in maps_at(body, "metadata.annotations"))
    return _QueueFacts(tuple(str(rule.get("name")) for rule in rules), has_limits)


CACHED: dict[Kind, Callable[[Encoded], Any]] = {
    kinds.LOCAL_QUEUE: lambda data: str(found_at(decode(data, Json), ("spec", "clusterQueue"))),
    kinds.CLUSTER_QUEUE: _queue_facts,
    kinds.ADMISSION_CHECK: lambda data: read_check(data).controller,
    kinds.WORKLOAD_PRIORITY_CLASS: lambda _: True,
}
"""The kinds that routing keeps a copy of, beside the front ends' own, and what it keeps of each object."""


class Lookups(ABC):
    """What is too plentiful to keep is fetched through `_metadata`, so the methods that use it are coroutines."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.queued_kinds = queued_kinds(settings)
        self._owner_kinds = Index(self.queued_kinds - {kinds.POD})

    @abstractmethod
    def cached(self, kind: Kind) -> Mapping[str, Any]:
        """By key, what the reader made of each object that it could read."""

    @abstractmethod
    async def _metadata(self, kind: Kind, namespace: str, name: str, uid: str = "") -> Meta | None: ...

    async def compute(self, work: Callable[[], T]) -> T:
        """Run slow work. A server does so on another thread."""
        return work()

    async def namespace_annotations(self, name: str) -> dict[str, str]:
        return found.annotations if (found := await self._metadata(kinds.NAMESPACE, "", name)) else {}

    def has_default_queue(self, namespace: str) -> bool:
        return f"{namespace}/{DEFAULT_QUEUE}" in self.cached(kinds.LOCAL_QUEUE)

    def has_default_class(self) -> bool:
        return self.settings.default_class and DEFAULT_CLASS in self.cached(kinds.WORKLOAD_PRIORITY_CLASS)

    def dispatches(self, namespace: str, queue: str) -> bool:
        """Whether the queue's jobs go to other clusters."""
        return MULTIKUEUE in map(self.cached(kinds.ADMISSION_CHECK).get, self._cluster_queue(namespace, queue).checks)

    def is_checked(self, namespace: str, queue: str) -> bool:
        """Whether the queue lists bayplan's own admission check."""
        return CHECK_NAME in self._cluster_queue(namespace, queue).checks

    def limits_users(self, namespace: str, queue: str) -> bool:
        return self._cluster_queue(namespace, queue).has_limits

    def _cluster_queue(self, namespace: str, local_queue: str) -> _QueueFacts:
        name = self.cached(kinds.LOCAL_QUEUE).get(f"{namespace}/{local_queue}", "")
        return self.cached(kinds.CLUSTER_QUEUE).get(name) or _QueueFacts()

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
            kind = self._owner_kinds.get(owner.api_version, owner.kind)
            found = await self._metadata(kind, namespace, owner.name, owner.uid) if kind else None
            if not found:
                break
            if asks_to_queue(found) or (self.settings.manage_unlabelled and kind in JOB_KINDS):
                return Ancestor(kind, found)
            meta = found
        return None


def _controller(meta: Meta) -> Owner | None:
    """A ReplicaSet is named after its Deployment and the hash that its pods carry, so it need not be read."""
    owner, suffix = owner_of(meta), f"-{meta.labels.get('pod-template-hash')}"
    if owner and (owner.api_version, owner.kind) == ("apps/v1", "ReplicaSet") and owner.name.endswith(suffix):
        return Owner("apps/v1", "Deployment", owner.name.removesuffix(suffix))
    return owner
