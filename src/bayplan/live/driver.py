"""Runs the controller against a real API server: watch events in, then scheduling cycles, then writes out.

A chore is a write that no pod waits for, such as a queue's status or an Event. Chores give way to urgent writes.
"""

import asyncio
import logging
import re
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import TypeAlias

import msgspec

from bayplan.controllers.autoscaling.autoscalers import ANSWER
from bayplan.controllers.controller import Controller, Errand
from bayplan.controllers.scopes import scopes
from bayplan.controllers.writes import Failure, Verb, Write
from bayplan.jobs.kinds import IN_PLACE_OF
from bayplan.kube.client import APPLY_PATCH, MERGE_PATCH, Client
from bayplan.kube.errors import ApiError
from bayplan.kube.reflector import Reflector
from bayplan.live.batching import Batcher
from bayplan.live.clock import now
from bayplan.live.refresher import Refresher
from bayplan.live.standby import Standby
from bayplan.model.clock import SECOND
from bayplan.objects.meta import Kind
from bayplan.scheduler.decisions import Admit, Decision

WRITERS = 32
CHORE_WRITERS = 4
CALM = 0.2  # seconds without an urgent write, after which chores run at full speed
TRICKLE = 0.2  # seconds between chores until then
STATUS_INTERVAL = 1.0
SLICE = 0.01  # seconds of deciding between turns of the event loop
HEAD_START = 0.05  # seconds, at most, for which writes have the event loop to themselves after a slice
FEW = 8  # decisions in a slice; after more, the next slice must follow to keep the writers busy
CHORE_SLICE = 0.003  # seconds of looking for chores between them
DRAIN = 5.0  # seconds given to writes in flight, on the way out

_REQUESTS = {
    Verb.CREATE: ("POST", "application/json"),
    Verb.REPLACE: ("PUT", "application/json"),
    Verb.APPLY: ("PATCH", APPLY_PATCH),
    Verb.MERGE: ("PATCH", MERGE_PATCH),
    Verb.MERGE_CONDITIONS: ("PATCH", "application/strategic-merge-patch+json"),
    Verb.EDIT: ("PATCH", "application/json-patch+json"),
    Verb.DELETE: ("DELETE", "application/json"),
}
# By default the API server parses an apply a second time, only to warn of repeated fields.
_APPLYING = {"force": "true", "fieldValidation": "Ignore"}
_NOT_YAML = re.compile("[\x7f-\x9f\u2028\u2029\ufeff\ufffe\uffff]")
_log = logging.getLogger(__name__)

CycleObserver: TypeAlias = Callable[[Sequence[Decision], float], None]
"""Is called after each scheduling cycle, with its decisions and the seconds that it took."""


class _Feed:
    """The store of one kind's reflector, which passes everything on to the controller."""

    def __init__(self, controller: Controller, kind: Kind, news: asyncio.Event) -> None:
        self._intake, self._kind, self._news = controller.intake, kind, news
        self._advance = controller.advance  # a fault in reading is dated, and the loop may have slept for long
        self.loaded = asyncio.Event()
        self.absent = asyncio.Event()  # its kind has been found not to be served

    def listing(self) -> None:
        self._intake.listing(self._kind)

    def changed(self, item: msgspec.Raw, /) -> None:
        self._advance(now())
        self._intake.changed(self._kind, item)
        self._news.set()

    def deleted(self, item: msgspec.Raw, /) -> None:
        self._advance(now())
        self._intake.deleted(self._kind, item)
        self._news.set()

    def listed(self, version: str, /) -> None:
        self._intake.listed(self._kind, version)
        self.loaded.set()
        self._news.set()

    def unserved(self) -> None:
        self.listing()
        self.listed("")
        self.absent.set()


class Driver:
    def __init__(self, client: Client, controller: Controller, observers: Sequence[CycleObserver] = ()) -> None:
        self._client = client
        self._observers = observers
        self._controller = controller
        self._news = asyncio.Event()
        self.loaded = asyncio.Event()
        self._autoscaled = asyncio.Event()
        self._refresher = Refresher(controller)
        self._batcher = Batcher()
        self._writes: set[asyncio.Task[None]] = set()
        self._chores: set[asyncio.Task[None]] = set()
        self._calm_at = self._next_slice_at = self._next_chore_at = self._next_flush_at = 0.0
        self._dropped_events = 0
        self._crash: BaseException | None = None  # a fault of ours in a write's task, which must not pass unseen

    async def run(self, standby: Standby | None = None) -> None:
        """Until cancelled. Everything decided is either stored by then or decided again by the next process."""
        try:
            async with asyncio.TaskGroup() as tasks:
                feeds: dict[Kind, _Feed] = {}
                for kind, namespace in scopes(self._controller.context.settings).items():
                    feeds[kind] = _Feed(self._controller, kind, self._news)
                    tasks.create_task(self._follow(kind, namespace, feeds, standby))
                for feed in feeds.values():
                    await feed.loaded.wait()
                nodes, registry = self._controller.engine.view.nodes, self._controller.registry
                counts = {"nodes": len(nodes), "pods": len(registry.pods), "jobs": len(registry.jobs)}
                _log.info("loaded the cluster; scheduling", extra=counts)
                self.loaded.set()
                tasks.create_task(self._follow_answers())
                await self._loop()
        finally:
            if unfinished := self._writes | self._chores:
                await asyncio.wait(unfinished, timeout=DRAIN)
                for task in unfinished:
                    task.cancel()

    async def _follow(self, kind: Kind, namespace: str, feeds: dict[Kind, _Feed], standby: Standby | None) -> None:
        feed = feeds[kind]
        if other := IN_PLACE_OF.get(kind):  # a CRD that serves both versions would show each object twice
            usual = feeds[other]
            await usual.loaded.wait()
            if not usual.absent.is_set():
                feed.unserved()
                await usual.absent.wait()
        since = await standby.hand_over(kind, feed) if standby else ""
        await Reflector(self._client, kind, feed, namespace=namespace, since=since).run()

    async def _follow_answers(self) -> None:
        """The API server decodes every Event for this watch, so a cluster with no autoscaler goes without it."""
        await self._autoscaled.wait()
        await Reflector(self._client, ANSWER, _Feed(self._controller, ANSWER, self._news)).run()

    async def _loop(self) -> None:
        loop = asyncio.get_running_loop()
        while True:
            self._news.clear()
            if self._crash:
                raise self._crash
            pause = self._step()
            if pause == 0:
                await asyncio.sleep(0)
                continue
            short_of_writers = len(self._writes) == WRITERS
            timer = loop.call_later(pause, self._news.set) if pause else None
            await self._news.wait()
            if timer:
                timer.cancel()
            await self._batcher.gather(hurry=short_of_writers)

    def _step(self) -> float | None:
        """Schedules and starts writes. Returns the seconds until the next step, or None to wait for an event."""
        controller, began = self._controller, time.monotonic()
        controller.advance(now())
        if began < self._next_slice_at:
            self._write(routine=False)  # a new Workload waits for its first try, so that its plan costs no write
        if began >= self._next_slice_at or not self._writes:
            self._slice()
            self._write(routine=True)
        if controller.engine.busy or self._writes:
            self._calm_at = began + CALM
        if controller.autoscaling.active:
            self._autoscaled.set()
        moments = [moment for moment in self._run_chores(began) if moment is not None]
        self._report()
        if (alarm := controller.next_alarm()) is not None:
            moments.append(began + (alarm - controller.context.now) / SECOND)
        if self._writes and began < self._next_slice_at:
            moments.append(self._next_slice_at)
        elif controller.engine.busy or controller.context.dirty:
            return 0
        return max(0, min(moments) - time.monotonic()) if moments else None

    def _write(self, *, routine: bool) -> None:
        while len(self._writes) < WRITERS and (errand := self._controller.next_write(routine=routine)):
            self._send(errand, self._writes)
            self._batcher.wrote()

    def _slice(self) -> None:
        """Runs cycles for SLICE seconds at most. A write takes several turns of the event loop, so it gets a pause."""
        until, decided = time.monotonic() + SLICE, 0
        while (decisions := self._decide()) is not None:
            decided += len(decisions)
            if (moment := time.monotonic()) >= until:
                self._next_slice_at = moment + (HEAD_START if decided <= FEW else 0)
                return

    def _decide(self) -> list[Decision] | None:
        """One scheduling cycle. None if no workload was due for one."""
        decisions: list[Decision] = []
        began = time.monotonic()
        if not self._controller.decide(decisions.append, rounds=1):
            return None
        with self._controller.engine.faults.guard("a round's metrics and log"):
            for observer in self._observers:
                observer(decisions, time.monotonic() - began)
            for decision in decisions:
                _log_decision(decision)
        return decisions

    def _run_chores(self, moment: float) -> tuple[float | None, ...]:
        """Starts chores: at full speed in a lull, and slowly otherwise. Returns the times at which more are due."""
        statuses = self._controller.statuses
        calm = moment >= self._calm_at
        refresh_at = self._refresher.step(moment, calm=calm)
        if statuses.stale and moment >= self._next_flush_at:
            statuses.flush()
            self._next_flush_at = moment + STATUS_INTERVAL
        if (calm or moment >= self._next_chore_at) and self._may_do_chore:
            self._do_chores(calm=calm)
            self._next_chore_at = moment + TRICKLE
        return (
            min(self._calm_at, self._next_chore_at) if self._may_do_chore else None,
            self._next_flush_at if statuses.stale else None,
            refresh_at,
        )

    @property
    def _may_do_chore(self) -> bool:
        return len(self._chores) < CHORE_WRITERS and self._controller.has_chores

    def _do_chores(self, *, calm: bool) -> None:
        until = time.monotonic() + CHORE_SLICE
        while self._may_do_chore and time.monotonic() < until:
            if errand := self._controller.next_chore():
                self._send(errand, self._chores)
                if not calm:
                    return

    def _report(self) -> None:
        context = self._controller.context
        for warning in context.warnings:
            _log.warning(warning)
        context.warnings.clear()
        while firsts := context.engine.faults.firsts:
            stage, what, error = firsts.pop(0)
            _log.error("a fault in bayplan was contained", exc_info=error, extra={"stage": stage, "in": what})
        if not context.events and context.events.dropped > self._dropped_events:
            _log.warning("dropped Events in a burst", extra={"count": context.events.dropped - self._dropped_events})
            self._dropped_events = context.events.dropped

    def _send(self, errand: Errand, pool: set[asyncio.Task[None]]) -> None:
        task = asyncio.create_task(self._carry_out(errand))
        pool.add(task)
        task.add_done_callback(pool.discard)
        task.add_done_callback(self._ended)

    def _ended(self, task: asyncio.Task[None]) -> None:
        with suppress(asyncio.CancelledError):
            self._crash = self._crash or task.exception()
        self._news.set()

    async def _carry_out(self, errand: Errand) -> None:
        try:
            await self._request(errand)
        except Exception as error:
            self._controller.faulted(errand, error)

    async def _request(self, errand: Errand) -> None:
        write = errand.write
        method, content_type = _REQUESTS[write.verb]
        path = write.kind.path(write.namespace, write.name, write.subresource)
        try:
            params = {"fieldManager": write.manager} | _APPLYING if write.manager else None
            reply = await self._client.send(method, path, _encoded(write), content_type=content_type, params=params)
        except ApiError as error:
            level = logging.DEBUG if error.status in (404, 409) else logging.WARNING
            _log.log(level, "a write failed", extra={"method": method, "path": path, "error": str(error)})
            self._controller.advance(now())
            self._controller.failed(errand, Failure(error.status, error.message))
        else:
            self._controller.done(errand, reply)


def _encoded(write: Write) -> bytes:
    """An apply is parsed as YAML, which refuses or folds some characters that JSON may leave unescaped."""
    data = msgspec.json.encode(write.body["operations"] if write.verb is Verb.EDIT else write.body)
    if write.verb is not Verb.APPLY:
        return data
    return _NOT_YAML.sub(lambda found: f"\\u{ord(found[0]):04x}", data.decode()).encode()


def _log_decision(decision: Decision) -> None:
    workload, admission = decision.workload, decision.admission
    if not isinstance(decision, Admit):
        victims = [victim.name for victim, _ in decision.victims]
        _log.info("preempting", extra={"for": workload.name, "victims": victims})
    elif admission.queue and not workload.single:
        pods = sum(grant.count for grant in admission.grants)
        _log.info("admitted", extra={"job": workload.name, "queue": admission.queue, "pods": pods})
    else:
        _log.debug("placed", extra={"pod": workload.name, "node": admission.grants[0].nodes[0]})
