"""What routing needs to know of the cluster, wherever that is kept."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from contextlib import suppress

from msgspec import Struct

from bayplan.frontends.kueue import labels
from bayplan.frontends.kueue.queues import LIMITS
from bayplan.frontends.yunikorn.config_maps import Admission, ConfigMap, admission_of
from bayplan.jobs.base import MULTIKUEUE
from bayplan.jobs.kinds import JOB_KINDS
from bayplan.jobs.pod_marks import PARENT_KINDS, POD_FRAMEWORK
from bayplan.model.selectors import matches
from bayplan.model.settings import NAMESPACE_NAME, Settings
from bayplan.objects import kinds
from bayplan.objects.bodies import maps_at
from bayplan.objects.errors import FieldError
from bayplan.objects.meta import Json, Kind, Meta, Owner

DEFAULT_QUEUE = "default"
_DEEPEST = 10  # owners of owners


class Ancestor(Struct, frozen=True):
    kind: Kind | None  # None: one that an outside integration queues
    metadata: Meta


def queued_kinds(settings: Settings) -> frozenset[Kind]:
    """The kinds that the settings have bayplan queue."""
    names = {kind: entry.framework for kind, entry in JOB_KINDS.items()} | PARENT_KINDS | {kinds.POD: POD_FRAMEWORK}
    return frozenset(kind for kind, name in names.items() if settings.frameworks is None or name in settings.frameworks)


def prebuilt_name(meta: Meta) -> str:
    return meta.annotations.get(labels.PREBUILT) or meta.labels.get(labels.PREBUILT, "")


def asks_to_queue(meta: Meta) -> bool:
    return bool(meta.labels.get(labels.QUEUE) or prebuilt_name(meta))


def target_of(local_queue: Json) -> str:
    return next((str(spec.get("clusterQueue")) for spec in maps_at(local_queue, "spec")), "")


class QueueFacts(Struct, frozen=True):
    checks: tuple[str, ...] = ()
    has_limits: bool = False


def queue_facts(body: Json) -> QueueFacts:
    rules = maps_at(body, "spec.admissionChecksStrategy.admissionChecks")
    has_limits = any(LIMITS in notes for notes in maps_at(body, "metadata.annotations"))
    return QueueFacts(tuple(str(rule.get("name")) for rule in rules), has_limits)


class Lookups(ABC):
    """What is too plentiful to keep is fetched through `_metadata`, so the methods that use it are coroutines."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.queued_kinds = queued_kinds(settings)
        self._owner_kinds = kinds.Index(self.queued_kinds - {kinds.POD})
        self._rules: tuple[dict[str, ConfigMap], Admission] = ({}, admission_of({}))

    @property
    @abstractmethod
    def local_queues(self) -> Mapping[str, str]:
        """The ClusterQueue of each, by namespace/name."""

    @property
    @abstractmethod
    def cluster_queues(self) -> Mapping[str, QueueFacts]: ...

    @property
    @abstractmethod
    def controllers(self) -> Mapping[str, str]:
        """Of each AdmissionCheck."""

    @property
    @abstractmethod
    def yunikorn_maps(self) -> dict[str, ConfigMap]: ...

    @abstractmethod
    async def _metadata(self, kind: Kind, namespace: str, name: str, uid: str = "") -> Meta | None: ...

    @property
    def yunikorn_rules(self) -> Admission:
        if (maps := self.yunikorn_maps) != self._rules[0]:
            with suppress(FieldError):  # the last that could be read stay in force
                self._rules = maps, admission_of(maps)
        return self._rules[1]

    async def namespace_annotations(self, name: str) -> dict[str, str]:
        return found.annotations if (found := await self._metadata(kinds.NAMESPACE, "", name)) else {}

    def has_default_queue(self, namespace: str) -> bool:
        return f"{namespace}/{DEFAULT_QUEUE}" in self.local_queues

    def dispatches(self, namespace: str, queue: str) -> bool:
        """Whether the queue's jobs go to other clusters."""
        return any(self.controllers.get(name) == MULTIKUEUE for name in self._behind(namespace, queue).checks)

    def limits_users(self, namespace: str, queue: str) -> bool:
        return self._behind(namespace, queue).has_limits

    def _behind(self, namespace: str, queue: str) -> QueueFacts:
        return self.cluster_queues.get(self.local_queues.get(f"{namespace}/{queue}", ""), QueueFacts())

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
    owner, suffix = meta.controller, f"-{meta.labels.get('pod-template-hash')}"
    if owner and (owner.api_version, owner.kind) == ("apps/v1", "ReplicaSet") and owner.name.endswith(suffix):
        return Owner("apps/v1", "Deployment", owner.name.removesuffix(suffix))
    return owner
