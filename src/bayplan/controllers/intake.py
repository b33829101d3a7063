"""Observed objects, handed to whoever keeps their kind. Old news is dropped, and a bad object harms only itself."""

from collections.abc import Iterable
from contextlib import suppress
from functools import partial
from typing import Any

from bayplan.controllers.autoscaling.autoscaling import Autoscaling
from bayplan.controllers.bookings.bookings import Bookings
from bayplan.controllers.catalog import READERS
from bayplan.controllers.containment import read_later
from bayplan.controllers.context import Context
from bayplan.controllers.explain import wording
from bayplan.controllers.frontends.controller import FrontEndController
from bayplan.controllers.frontends.registry import FRONT_END_OF
from bayplan.controllers.namespace_quotas import QuotaUsage
from bayplan.controllers.queues import Declared, Queues
from bayplan.controllers.registry import Registry
from bayplan.controllers.run_times import StoredRunTimes
from bayplan.controllers.statuses import Statuses
from bayplan.frontends.bookings import read_invalid_reservation
from bayplan.frontends.kueue.unreadable_workloads import read_workload_leniently
from bayplan.frontends.kueue.workloads import WithStatus
from bayplan.frontends.podgroups import coscheduling
from bayplan.jobs.kinds import JOB_KINDS, RELATED_KINDS, is_related
from bayplan.jobs.pod_marks import PARENT_KINDS
from bayplan.model.faults import Stage, refusal_for
from bayplan.objects import kinds
from bayplan.objects.errors import FieldError
from bayplan.objects.meta import Encoded, Kind, Meta, Object, Wire, decode
from bayplan.objects.pod_facts import PodFacts, read_pod_leniently
from bayplan.objects.run_times import RUN_TIMES
from bayplan.plugins.dra.objects.catalog import DEVICE_CLASS


class _Identity(Wire, frozen=True):
    name: str = ""
    namespace: str = ""
    uid: str = ""
    resource_version: str = ""

    @property
    def key(self) -> str:
        return f"{self.namespace}/{self.name}" if self.namespace else self.name


class _Header(Wire, frozen=True):
    metadata: _Identity


class Intake:
    def __init__(
        self, context: Context, registry: Registry, queues: Queues, statuses: Statuses, autoscaling: Autoscaling
    ) -> None:
        self._autoscaling = autoscaling
        self._context = context
        self._registry = registry
        self._queues = queues
        self._statuses = statuses
        context.find_pod = self._find_pod
        self.bookings = Bookings(context, registry)
        self.run_times = StoredRunTimes(context)
        self.quota_usage = QuotaUsage(context, registry)
        self._known: dict[Kind, dict[str, tuple[str, int]]] = {kind: {} for kind in READERS}  # uid and version, by key
        self._listed: dict[Kind, set[str]] = {}  # what a list that is under way has shown
        self._ahead: dict[Kind, set[str]] = {kind: set() for kind in READERS}  # known from a reply, not yet watched
        self._awaited: dict[tuple[Kind, str], tuple[int, bool]] = {}  # being written: its version, and if it is gone
        self.classes_changed = self.claims_changed = False
        self.changed_namespaces: set[str] = set()

    def changed(self, kind: Kind, data: Encoded) -> None:
        """From a list or a watch."""
        identity = decode(data, _Header).metadata
        key = identity.key
        if kind in self._listed:
            self._listed[kind].add(key)
        if key in self._ahead[kind]:
            if int(identity.resource_version) < self._version(kind, key):
                return
            self._ahead[kind].remove(key)
        self._take(kind, identity, data)

    def writing(self, kind: Kind, key: str) -> None:
        self._awaited[kind, key] = (self._version(kind, key), False)

    def replied(self, kind: Kind, key: str, data: Encoded | None) -> bool:
        """A write has ended, with the object if it gave one. Whether the object is newer than before the write.

        Resource versions of one kind are integers that only rise, which tells a reply from a slower watch.
        """
        before, gone = self._awaited.pop((kind, key), (0, True))
        if data is None or gone:
            return gone
        identity = decode(data, _Header).metadata
        version = int(identity.resource_version)
        if version > self._version(kind, key):
            self._ahead[kind].add(key)
            self._take(kind, identity, data)
        return version > before

    def _find_pod(self, key: str) -> PodFacts | None:
        pod = self._registry.pods.get(self._known[kinds.POD].get(key, ("",))[0])
        return pod.facts if pod else None

    def _version(self, kind: Kind, key: str) -> int:
        return self._known[kind].get(key, ("", 0))[1]

    def _take(self, kind: Kind, identity: _Identity, data: Encoded) -> None:
        key, version, known = identity.key, int(identity.resource_version), self._known[kind]
        if old := known.get(key):
            if old[1] == version:
                return
            if old[0] != identity.uid:
                self._forget(kind, key)
        known[key] = (identity.uid, version)
        self._read(kind, identity, data)

    def _read(self, kind: Kind, identity: _Identity, data: Encoded) -> None:
        """After a fault in bayplan the object counts as one that cannot be read, and is read again later."""
        if self._version(kind, identity.key) != int(identity.resource_version):
            return
        meta = Meta(identity.name, identity.namespace, identity.uid)
        try:
            try:
                value = READERS[kind](data)
            except FieldError as error:
                self._context.warn(kind, meta, str(error))
                self._take_unreadable(kind, identity, data, error)
            else:
                self._hand_on(kind, identity, data, value)
        except Exception as error:
            read_later(self._context, kind, meta, error, partial(self._read, kind, identity, bytes(data)))
            with self._context.engine.faults.guard(f"{kind.name} {meta.key}", Stage.READING):
                problem = wording.sentence(refusal_for(Stage.READING, error))
                self._take_unreadable(kind, identity, data, FieldError("", problem))

    def _hand_on(self, kind: Kind, identity: _Identity, data: Encoded, value: Any) -> None:
        key = identity.key
        if self._autoscaling.observe(kind, key, value, data):
            return
        if kind is kinds.NODE:
            self.claims_changed |= self._registry.preparations.put_node(key, value, data)
        if kind in self._queues.by_kind:
            self._declare(kind, key, Declared(decode(data, WithStatus), value))
        elif kind is kinds.POD:
            self._registry.put_pod(identity.uid, value, data)
            self.quota_usage.put_pod(identity.namespace, identity.uid, value)
        else:
            self._put(kind, key, identity.uid, value)

    def _take_unreadable(self, kind: Kind, identity: _Identity, data: Encoded, error: FieldError) -> None:
        """Where nothing can be saved, what was last understood of the object stays in force."""
        with suppress(FieldError):
            if kind in self._queues.by_kind:
                self._hand_on(kind, identity, data, error)
            elif kind is kinds.WORKLOAD:
                self._registry.put_workload(identity.key, read_workload_leniently(data, error))
            elif kind is kinds.POD:
                self._registry.put_pod(identity.uid, read_pod_leniently(data), data, str(error))
            elif kind is kinds.RESERVATION:
                self.bookings.put(identity.key, read_invalid_reservation(data, error))
            elif kind in FRONT_END_OF:
                for front_end in self._front_ends_for(kind):
                    front_end.observe_invalid(kind, decode(data, Object).metadata, error)
            elif kind in JOB_KINDS:
                self._registry.put_unreadable(kind, decode(data, Object).metadata)

    def deleted(self, kind: Kind, data: Encoded) -> None:
        identity = decode(data, _Header).metadata
        if (kind, identity.key) in self._awaited:
            self._awaited[kind, identity.key] = (0, True)
        if self._known[kind].get(identity.key, ("",))[0] == identity.uid:
            self._forget(kind, identity.key)

    def listing(self, kind: Kind) -> None:
        self._listed[kind] = set()

    def listed(self, kind: Kind, version: str) -> None:
        """What the list lacks is gone, unless it was written after the list was taken."""
        if kind in JOB_KINDS:
            self._registry.set_served(kind, served=bool(version))
        for key in self._known[kind].keys() - self._listed.pop(kind):
            if key not in self._ahead[kind] or not version or self._version(kind, key) <= int(version):
                self._forget(kind, key)

    def _forget(self, kind: Kind, key: str) -> None:
        uid, _ = self._known[kind].pop(key)
        self._ahead[kind].discard(key)
        self._remove(kind, key, uid)

    def _remove(self, kind: Kind, key: str, uid: str) -> None:
        try:
            if self._autoscaling.observe(kind, key, None):
                return
            if kind is kinds.NODE:
                self.claims_changed |= self._registry.preparations.put_node(key, None, b"")
            if kind in self._queues.by_kind:
                self._queues.put(kind, key, None)
            else:
                self._put(kind, key, uid, None)
        except Exception as error:
            namespace, _, name = key.rpartition("/")
            again = partial(self._remove_again, kind, key, uid)
            read_later(self._context, kind, Meta(name, namespace, uid), error, again)

    def _remove_again(self, kind: Kind, key: str, uid: str) -> None:
        """Pods and jobs are kept by uid. Anything else may have given its place to a new object of its name."""
        if kind is kinds.POD or kind in JOB_KINDS or key not in self._known[kind]:
            self._remove(kind, key, uid)

    def _declare(self, kind: Kind, key: str, declared: Declared[Any]) -> None:
        self._statuses.stale[kind, key] = None
        if self._queues.put(kind, key, declared):
            for warning in declared.warnings:
                self._context.warn(kind, declared.stored.metadata, warning)

    def _put(self, kind: Kind, key: str, uid: str, value: Any) -> None:
        """A value of None removes the object."""
        context, engine = self._context, self._context.engine
        if kind is kinds.POD:
            self._registry.put_pod(uid, None)
            self.quota_usage.put_pod(key.partition("/")[0], uid, None)
        elif kind is kinds.RESOURCE_QUOTA:
            self.quota_usage.put_quota(key, uid, value)
        elif kind in PARENT_KINDS:
            self._registry.groups.put_parent(kind, key, value)
        elif kind in JOB_KINDS:
            self._registry.put_job(key.partition("/")[0], uid, value)
            if value and is_related(kind, value.metadata):
                context.related[kind, key] = value
                self._registry.touch_above(value.metadata)
            elif gone := context.related.pop((kind, key), None):
                self._registry.touch_above(gone.metadata)
        elif kind is kinds.WORKLOAD:
            self._registry.put_workload(key, value)
        elif kind is kinds.NODE:
            before = context.view.nodes.get(key)
            engine.remove_node(key) if value is None else engine.set_node(value)
            if (after := context.view.nodes.get(key)) != before:
                self.bookings.cluster_changed()
                if not (before and after and before.labels == after.labels):
                    self.claims_changed |= bool(context.view.cards(key))  # a flavor may have gained a smaller card
        elif kind is kinds.RESERVATION:
            self.bookings.put(key, value)
        elif kind is RUN_TIMES:
            self.run_times.put(key, value)
        elif kind is kinds.NODE_TOPOLOGY:
            engine.set_report(key, value)
            self._registry.numa_bind_gate.wake(key)
        elif preparer := self._registry.preparations.by_kind.get(kind):
            self.claims_changed |= preparer.put(kind, key, value)
            self.classes_changed |= kind is DEVICE_CLASS
        elif kind is kinds.NAMESPACE:
            engine.set_namespace(key, value.labels if value else None)
            self._tell_front_ends(kind, key, value)
            self.changed_namespaces.add(key)
        elif kind in FRONT_END_OF:
            self._tell_front_ends(kind, key, value)
        elif kind is kinds.ADMISSION_CHECK:
            self._queues.changed |= context.checks.get(key) != value
            _assign(context.checks, key, value)
        elif kind in RELATED_KINDS:
            _assign(context.related, (kind, key), value)
            self.classes_changed = True
        elif kind is kinds.DISRUPTION_BUDGET:
            engine.set_disruption_budget(key, value)
        else:
            tables: dict[Kind, dict[str, Any]] = {
                kinds.PRIORITY_CLASS: context.defaults.priority_classes,
                kinds.RUNTIME_CLASS: context.defaults.runtime_classes,
                kinds.LIMIT_RANGE: context.defaults.limit_ranges,
                kinds.WORKLOAD_PRIORITY_CLASS: context.workload_priorities,
            }
            if kind is kinds.PRIORITY_CLASS and value and context.ours(coscheduling.SCHEDULER_NAME):
                for sentence in coscheduling.ignored_on_priority_class(value.metadata):
                    context.not_honoured(kind, value.metadata, sentence)
            _assign(tables[kind], key, value.value if value and kind is kinds.WORKLOAD_PRIORITY_CLASS else value)
            self.classes_changed = True

    def _tell_front_ends(self, kind: Kind, key: str, value: Any) -> None:
        for front_end in self._front_ends_for(kind):
            front_end.observe(kind, key, value)

    def _front_ends_for(self, kind: Kind) -> Iterable[FrontEndController]:
        if kind in FRONT_END_OF and FRONT_END_OF[kind].on_demand:
            self._registry.wake_front_ends()
        return self._registry.front_ends.values()


def _assign(table: dict[Any, Any], key: object, value: Any) -> None:
    if value is None:
        table.pop(key, None)
    else:
        table[key] = value
