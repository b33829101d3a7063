"""`bayplan record`: watches a cluster, and writes what it sees to a history. It sends the cluster nothing but GET."""

import asyncio
import logging
import signal
import time
import uuid
from collections.abc import Iterator
from contextlib import closing, suppress
from functools import partial
from pathlib import Path
from typing import Any, TypeAlias

from msgspec.structs import replace

from bayplan.frontends.volcano import keys as volcano
from bayplan.history import store
from bayplan.history.database import Database, UnavailableError
from bayplan.history.records import Sighting
from bayplan.history.shares import Shares, with_pod_sharer, with_workload_sharers
from bayplan.history.sightings import (
    Setting,
    Submitter,
    WirePod,
    pod_sighting,
    read_setting,
    read_submitter,
    read_volcano_group,
    read_workload,
    submitter_of,
)
from bayplan.history.store import Batch, Listing, Seen, Span
from bayplan.history.watches import Watch
from bayplan.history.yunikorn import Hierarchy, Task, is_task, task_of
from bayplan.install.recorder import CLUSTER_KINDS, CONFIG_MAPS, DEVICE_KINDS, RECORDER
from bayplan.jobs.kinds import JOB_KINDS
from bayplan.kube.client import Client, connect
from bayplan.kube.informer import Change
from bayplan.kube.reflector import GRACE_SECONDS, WATCH_SECONDS, named
from bayplan.model.clock import SECOND, Millis
from bayplan.objects import kinds
from bayplan.objects.bodies import at
from bayplan.objects.errors import FieldError, InputError
from bayplan.objects.meta import Encoded, Json, Kind, decode
from bayplan.objects.nodes import NodeObject, node_of
from bayplan.plugins.dra.objects import catalog

_Watched: TypeAlias = Sighting | Task | Setting | Submitter

HEARTBEAT_SECONDS = 5.0
GATHER_SECONDS = 0.25  # changes that come within this time share a transaction
MOST_UNWRITTEN = 100_000  # changes that are kept while the database is away, beyond one for each object
_PATIENCE_SECONDS = 60
_SILENCE_SECONDS = 2 * WATCH_SECONDS + GRACE_SECONDS  # within this, a watch finds that its connection is dead
_NOT_DEFAULT = {"fieldSelector": "spec.schedulerName!=default-scheduler"}
_ANY_VERSION = 2**62
_GRANT = f"apply `bayplan manifests --recorder`, and bind the ClusterRole {RECORDER} to this account"

_log = logging.getLogger(__name__)


def record(location: str, kubeconfig: Path | None, context: str | None, yunikorn_namespace: str) -> None:
    """Until SIGTERM or SIGINT. Raises InputError."""

    async def run(database: Database) -> None:
        async with connect(kubeconfig, context=context) as client:
            database.upgrade()
            recorder = Recorder(client, database, yunikorn_namespace)
            for number in (signal.SIGTERM, signal.SIGINT):
                asyncio.get_running_loop().add_signal_handler(number, recorder.stop)
            await recorder.run()

    with closing(Database(location, create=True)) as database:
        asyncio.run(run(database))


def _now() -> Millis:
    return int(time.time() * SECOND)


def _read_pod(_: Kind, data: Encoded) -> _Watched | None:
    pod = decode(data, WirePod)
    if pod.has_workload:
        return submitter_of(pod.metadata)
    if (owner := pod.metadata.controller) and owner.kind in (kinds.DAEMON_SET.name, kinds.NODE.name):
        return None
    if is_task(pod):
        task = task_of(pod)
        return task and replace(task, sighting=with_pod_sharer(task.sighting, data))
    return with_pod_sharer(pod_sighting(pod), data)


def _read_device(kind: Kind, data: Encoded) -> Any:
    return catalog.READERS[kind](data)


def _bare(watched: _Watched) -> Sighting | Setting | Submitter:
    return watched.sighting if isinstance(watched, Task) else watched


class Recorder:
    """It holds a small entry for each object that the cluster has, and the changes that are not yet written."""

    def __init__(self, client: Client, database: Database, yunikorn_namespace: str) -> None:
        self._client, self._database = client, database
        self._unwritten: list[tuple[Sighting | Task | Setting, Millis, bool]] = []
        self._users: dict[str, str] = {}  # by the uid of a job that exists
        self._new_users: dict[str, str] = {}
        self._relisted: set[Watch[Any]] = set()
        self._span: Span | None = None
        self._hierarchy: Hierarchy | None = None
        self._shares = Shares()
        self._said: set[str] = set()
        self._wake = asyncio.Event()
        self._stopping = False
        self._begin_by = 0.0

        def watch(kind: Kind, read: Any, selectors: Json | None = None, namespace: str = "") -> Watch[Any]:
            return Watch(client, kind, read, self._changed, self._listed, selectors, namespace)

        self._jobs = [
            watch(kinds.WORKLOAD, lambda _, data: with_workload_sharers(read_workload(data), data)),
            watch(kinds.POD, _read_pod, _NOT_DEFAULT),
        ]
        self._settings = {kind: watch(kind, self._read_setting) for kind in CLUSTER_KINDS}
        self._maps = [watch(kinds.CONFIG_MAP, read_setting, named(name), yunikorn_namespace) for name in CONFIG_MAPS]
        self._owners = [watch(kind, lambda _, data: read_submitter(data)) for kind in JOB_KINDS]
        self._devices = [
            Watch(client, kind, _read_device, partial(self._device_changed, kind), self._listed)
            for kind in DEVICE_KINDS
        ]
        self._groups = Watch(client, volcano.POD_GROUP, read_volcano_group, lambda *_: None, self._listed)
        self._kept = [*self._jobs, *self._settings.values(), *self._maps]
        self._needed = [*self._kept, *self._devices, self._groups]  # to describe a job

    def stop(self) -> None:
        self._stopping = True
        self._wake.set()

    async def run(self) -> None:
        """Until `stop`. Raises InputError."""
        watches = [asyncio.create_task(each.run()) for each in (*self._needed, *self._owners)]
        try:
            while not self._stopping:
                with suppress(TimeoutError):
                    await asyncio.wait_for(self._wake.wait(), HEARTBEAT_SECONDS)
                await asyncio.sleep(GATHER_SECONDS)
                self._wake.clear()
                for ended in filter(asyncio.Task.done, watches):
                    ended.result()
                if self._can_begin():
                    self._report_problems()
                    await self._write()
                self._bound_memory()
            if self._wake.is_set() and self._span:  # it was stopped in the middle of a write
                await self._write()
        finally:
            for task in watches:
                task.cancel()
            await asyncio.gather(*watches, return_exceptions=True)

    def _can_begin(self) -> bool:
        """The other kinds name a job's queue and cluster, so they are waited for, but not for ever."""
        if not all(each.informer.ready for each in self._jobs):
            return False
        self._begin_by = self._begin_by or time.monotonic() + _PATIENCE_SECONDS
        return time.monotonic() > self._begin_by or all(each.informer.ready for each in self._needed)

    # What the watches say

    def _read_setting(self, kind: Kind, data: Encoded) -> Setting:
        setting = read_setting(kind, data)
        if kind is kinds.NODE:
            with suppress(FieldError):
                self._shares.set_node(setting.key, node_of(decode(data, NodeObject)))
        return setting

    def _device_changed(self, kind: Kind, change: Change[Any], _: bool) -> None:
        self._shares.put(kind, change.key, change.new)

    def _changed(self, change: Change[_Watched], watched: bool) -> None:
        old, new, now = change.old, change.new, _now()
        if isinstance(old, Setting) and old.kind == kinds.NODE.name and new is None:
            self._shares.set_node(old.key, None)
        if isinstance(old, Submitter):
            self._users.pop(old.uid, None)
        if isinstance(new, Submitter):
            self._users[new.uid] = new.user
            if new != old:
                self._new_users[new.uid] = new.user
        elif new is not None and not (old and _same(old, new)):
            self._unwritten.append((new, now, False))
        elif new is not None:
            return
        # What a new list lacks was deleted at some unknown time, and the `Listing` closes it.
        if watched and old and not isinstance(old, Submitter) and (new is None or isinstance(new, Submitter)):
            self._unwritten.append((old, now, True))
        if isinstance(change.latest, Setting) and change.latest.kind == kinds.CONFIG_MAP.name:
            self._hierarchy = None
        self._wake.set()

    def _listed(self, watch: Watch[Any]) -> None:
        if watch in self._kept:
            self._relisted.add(watch)
        if watch in self._jobs:
            self._span = None
        self._wake.set()

    def _report_problems(self) -> None:
        workloads, pods = self._jobs
        if pods.forbidden and (workloads.forbidden or workloads.unserved):
            raise InputError(f"may not list Workloads or pods on {self._client.server}: {_GRANT}")
        problems = []
        if workloads.unserved:
            problems.append("the cluster has no Workloads of Kueue v1beta1 or v1beta2, so only pods are recorded")
        if unread := self._unread(*self._needed, *self._owners):
            problems.append(f"may not list {unread}, and records without them: {_GRANT}")
        for problem in set(problems) - self._said:
            _log.warning(problem)
        self._said = set(problems)

    def _unread(self, *watches: Watch[Any]) -> str:
        return ", ".join(dict.fromkeys(each.kind.plural for each in watches if each.forbidden))

    # Writing

    async def _write(self) -> None:
        unwritten, users, relisted, now = self._unwritten, self._new_users, self._relisted, _now()
        self._unwritten, self._new_users, self._relisted = [], {}, set()
        system = self._setting(kinds.NAMESPACE, "kube-system")
        cluster, begins = system.uid if system else "", self._span is None
        if self._span and now - self._span.until > _SILENCE_SECONDS * SECOND:  # the machine slept, or was frozen
            for each in self._jobs:
                each.doubt(_SILENCE_SECONDS)
        if any(each.behind for each in self._jobs):
            self._span = None
        else:
            span = self._span or Span(uuid.uuid4().hex, cluster, self._unread(*self._kept), now, now)
            self._span = replace(span, until=now)
        self._relisted = {each for each in relisted if each.behind and not each.informer.reflector.version}
        listings = list(self._listings(relisted - self._relisted))
        seen = [Seen(self._placed(what), moment, gone) for what, moment, gone in unwritten]
        self._shares.forget(what.uid for what, _, gone in seen if gone)
        if listings:
            self._shares.keep_only({_bare(item).uid for each in self._jobs for item in each.informer.items.values()})
        batch = Batch(seen, users, listings, self._span, cluster)
        try:
            await asyncio.to_thread(store.write, self._database, batch)
        except UnavailableError as error:
            _log.warning("cannot write; trying again", extra={"error": str(error)})
            self._unwritten[:0] = unwritten
            self._new_users |= users
            self._relisted |= relisted
            await asyncio.sleep(1)
            self._wake.set()
            return
        if begins and batch.span:
            _log.info("recording", extra={"cluster": self._client.server, "database": self._database.name})

    def _listings(self, relisted: set[Watch[Any]]) -> Iterator[Listing]:
        for kind in {each.kind for each in relisted}:
            watches = [each for each in self._kept if each.kind is kind]
            versions = [
                _ANY_VERSION if each.unserved else int(each.informer.reflector.version or 0) for each in watches
            ]
            uids = frozenset(_bare(item).uid for each in watches for item in each.informer.items.values())
            yield Listing(kind.name, uids, min(versions))  # at version 0, where it is forbidden, nothing is closed

    def _setting(self, kind: Kind, key: str) -> Setting | None:
        return self._settings[kind].informer.items.get(key)

    def _placed(self, what: Sighting | Task | Setting) -> Sighting | Setting:
        """With the queue and user that other objects give it."""
        if isinstance(what, Setting):
            return what
        seen = what.sighting if isinstance(what, Task) else what
        seen = self._shares.sized(seen) if seen.sharers else seen
        known, queue = seen.description, seen.description.queue
        if isinstance(what, Task):
            if not self._hierarchy:
                self._hierarchy = Hierarchy(item.body for each in self._maps for item in each.informer.items.values())
            namespace = self._setting(kinds.NAMESPACE, known.namespace)
            queue = self._hierarchy.queue_of(known, what.user, namespace.body if namespace else None)
        elif group := self._groups.informer.items.get(f"{known.namespace}/{seen.volcano_group}"):
            known, queue = group.described(known), group.queue
        elif not queue and (local := self._setting(kinds.LOCAL_QUEUE, f"{known.namespace}/{known.asked_queue}")):
            queue = at(decode(local.body.encode(), Json), "spec", "clusterQueue") or ""
        return replace(seen, description=replace(known, queue=queue, user=self._users.get(known.owner, known.user)))

    def _bound_memory(self) -> None:
        """After a long time with no database, only the present state is kept, as after a restart."""
        if len(self._unwritten) <= MOST_UNWRITTEN + sum(len(each.informer.items) for each in self._kept):
            return
        _log.warning("too many changes wait for the database; the history will have a gap")
        items = (item for each in self._kept for item in each.informer.items.values())
        self._unwritten = [(item, _now(), False) for item in items if not isinstance(item, Submitter)]
        self._new_users, self._relisted, self._span = dict(self._users), set(self._kept), None


def _same(old: _Watched, new: Sighting | Task | Setting) -> bool:
    """Whether only the resource version differs."""
    before, after = _bare(old), _bare(new)
    return not isinstance(before, Submitter) and replace(before, version=0) == replace(after, version=0)
