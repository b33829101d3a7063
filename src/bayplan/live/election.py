"""Leader election on a Lease, by client-go's rules, so that Kueue's controller can be a candidate too."""

import asyncio
import logging
import math
import os
import signal
import socket
import time
import uuid
from collections.abc import Callable, Coroutine
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any, NoReturn

import msgspec

from bayplan.frontends.kueue.lease import LEASE, OUR_HOLDERS
from bayplan.kube.client import Client, Connector
from bayplan.kube.errors import ApiError
from bayplan.kube.fence import FENCE
from bayplan.kube.informer import Informer
from bayplan.kube.reflector import named
from bayplan.live.threads import on_own_thread
from bayplan.model.clock import SECOND
from bayplan.model.settings import Election
from bayplan.objects import kinds
from bayplan.objects.bodies import manifest
from bayplan.objects.meta import Json
from bayplan.web.pulse import Pulse

_RELEASE_SECONDS = 5.0
_CLOCK = getattr(time, "CLOCK_BOOTTIME", time.CLOCK_MONOTONIC)  # the first also counts while the machine is suspended
_log = logging.getLogger(__name__)


async def once_elected(
    connect: Connector, election: Election, pulse: Pulse, work: Callable[[], Coroutine[Any, Any, None]]
) -> None:
    """Waits for the lease, runs `work`, and gives the lease up after it. If the lease is lost, the process ends."""
    won, loop, term = asyncio.Event(), asyncio.get_running_loop(), _Term(election)

    async def campaign() -> None:
        async with connect() as client:
            await _Candidate(client, election, term, pulse).run(lambda: loop.call_soon_threadsafe(won.set))

    # Outside any task group, which would cancel it while `work` still has writes in flight.
    holding = asyncio.create_task(on_own_thread("election", campaign))
    holding.add_done_callback(lambda _: won.set())
    try:
        await won.wait()
        if holding.done():
            holding.result()
        FENCE.set(term.fence)
        # After SIGSTOP this runs before all else, so that what was about to be sent is not.
        signal.signal(signal.SIGCONT, lambda *_: term.fence())
        await work()
    finally:
        FENCE.set(None)
        signal.signal(signal.SIGCONT, signal.SIG_DFL)
        holding.cancel()
        await asyncio.wait([holding])


def _now() -> float:
    return time.clock_gettime(_CLOCK)


class _Term:
    """How long this process may go on leading. The main and election threads both check, since either can stall."""

    def __init__(self, election: Election) -> None:
        self.identity = f"{OUR_HOLDERS}{socket.gethostname()}_{uuid.uuid4()}"
        self.facts = {"lease": f"{election.namespace}/{election.name}", "identity": self.identity}
        self.renewed_at = -math.inf  # when the last write that worked was sent
        self._deadline = election.renew_deadline / SECOND
        self._margin = (election.lease_duration - election.renew_deadline) / SECOND

    def left(self) -> float:
        return self.renewed_at + self._deadline - _now()

    def fence(self) -> float:
        """Seconds until another replica could lead. Ends the process if the lease was not renewed in time."""
        if (left := self.left()) <= 0:
            self.end("it was not renewed in time")
        return left + self._margin

    def end(self, why: str) -> NoReturn:
        self.renewed_at = -math.inf  # the other thread runs while this one logs
        try:
            _log.error("lost the lease; exiting", extra=self.facts | {"reason": why})
        finally:
            os._exit(1)  # the main loop may be deep in a decision, and must not get to write it


class _Candidate:
    def __init__(self, client: Client, election: Election, term: _Term, pulse: Pulse) -> None:
        self._term = term
        self._pulse = pulse
        self._client = client
        self._election = election
        self._path = LEASE.path(election.namespace, election.name)
        self._identity = term.identity
        self._retry, self._deadline = election.retry_period / SECOND, election.renew_deadline / SECOND
        self._lease: Json = {}
        self._seen_at = 0.0  # clocks differ, so a lease is timed from when its last change was seen here

    @property
    def _spec(self) -> Json:
        return self._lease.get("spec") or {}

    @property
    def _holder(self) -> str:
        return str(self._spec.get("holderIdentity") or "")

    def _until_lapse(self) -> float:
        return float(self._seen_at + self._spec.get("leaseDurationSeconds", 0) - _now())

    async def run(self, announce: Callable[[], object]) -> None:
        _log.info("waiting for the lease", extra=self._term.facts)
        try:
            await self._win()
            _log.info("leading", extra=self._term.facts)
            announce()
            try:
                await self._keep()
            except Exception:
                _log.exception("cannot renew the lease")
                self._term.end("a fault in bayplan")
        finally:
            await self._release()

    async def _win(self) -> None:
        """Polls for the lease. The watch only adds an attempt at once after each renewal or release."""
        news, election = asyncio.Event(), self._election
        informer = Informer(self._client, LEASE, bytes, named(election.name), election.namespace)
        informer.notify(news)
        watching = asyncio.create_task(informer.run())
        try:
            while not await self._attempt(self._deadline):
                lapse = self._until_lapse()
                with suppress(TimeoutError):
                    await asyncio.wait_for(news.wait(), lapse + 0.01 if 0 < lapse < self._retry else self._retry)
                news.clear()
        finally:
            watching.cancel()

    async def _keep(self) -> NoReturn:
        term = self._term
        while self._holder == self._identity:
            await asyncio.sleep(min(self._retry, term.left() / 2) + 0.01)
            term.fence()
            if seconds := self._pulse.stuck_for():
                term.end(f"the scheduler has been stuck for {seconds:.0f} seconds")
            await self._attempt(min(term.left(), self._deadline / 2))
        term.end(f"it is held by {self._holder or 'nobody'}")

    async def _attempt(self, seconds: float) -> bool:
        try:
            async with asyncio.timeout(seconds):
                if self._holder == self._identity:
                    with suppress(ApiError):
                        await self._claim()
                        return True
                await self._read()
                if self._holder not in ("", self._identity) and self._until_lapse() > 0:
                    return False
                await self._claim()
                return True
        except (ApiError, TimeoutError) as error:
            if not (isinstance(error, ApiError) and error.status == 409):
                _log.warning("cannot take or renew the lease", extra={"error": str(error) or "timed out"})
            return False

    async def _read(self) -> None:
        try:
            self._observe(await self._client.send("GET", self._path))
        except ApiError as error:
            if error.status != 404:
                raise
            # Whoever held a lease that was deleted may not know yet, so what was last seen of it still counts.
            self._lease.pop("metadata", None)

    def _observe(self, answer: bytes) -> None:
        before, self._lease = self._spec, msgspec.json.decode(answer)
        if self._spec != before:
            self._seen_at = _now()

    async def _claim(self) -> None:
        sent_at, now, spec = _now(), _timestamp(), self._spec
        if self._holder != self._identity:
            spec = spec | {"acquireTime": now, "leaseTransitions": spec.get("leaseTransitions", 0) + bool(spec)}
        seconds = math.ceil(self._election.lease_duration / SECOND)
        try:
            await self._write(
                spec | {"holderIdentity": self._identity, "leaseDurationSeconds": seconds, "renewTime": now}
            )
        except ApiError as error:
            if error.status == 404:
                await self._make_namespace()
            raise
        self._term.renewed_at = sent_at

    async def _write(self, spec: Json) -> None:
        """A PUT with no resource version creates a Lease, and never replaces one."""
        metadata = self._lease.get("metadata") or {"name": self._election.name}
        body = {"apiVersion": LEASE.api_version, "kind": LEASE.name, "metadata": metadata, "spec": spec}
        self._observe(await self._client.send("PUT", self._path, msgspec.json.encode(body)))

    async def _make_namespace(self) -> None:
        """The default is Kueue's, which a cluster without Kueue lacks. Unlike a POST, this can be allowed by name."""
        await self._client.apply(kinds.NAMESPACE, manifest(kinds.NAMESPACE, self._election.namespace), "bayplan")

    async def _release(self) -> None:
        with suppress(ApiError, TimeoutError):
            async with asyncio.timeout(_RELEASE_SECONDS):
                if self._holder == self._identity:
                    await self._read()  # a renewal may have been cut short
                if self._holder == self._identity:
                    await self._write(self._spec | {"holderIdentity": "", "leaseDurationSeconds": 1})


def _timestamp() -> str:
    return datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ")
