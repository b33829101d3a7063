"""Leader election on a Lease, by client-go's rules, so that Kueue's controller can be a candidate too."""

import asyncio
import logging
import math
import os
import random
import socket
import time
import uuid
from collections.abc import Callable, Coroutine
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any

import msgspec

from bayplan.formats import kinds
from bayplan.formats.kueue.lease import LEASE
from bayplan.formats.meta import Json
from bayplan.kube.client import Client, Connector
from bayplan.kube.errors import ApiError
from bayplan.live.threads import on_own_thread
from bayplan.model.clock import SECOND
from bayplan.model.settings import Election

_JITTER = 1.2
_RELEASE_SECONDS = 5.0
_log = logging.getLogger(__name__)


async def once_elected(connect: Connector, election: Election, work: Callable[[], Coroutine[Any, Any, None]]) -> None:
    """Waits for the lease, runs `work`, and gives the lease up after it. If the lease is lost, the process ends."""
    won, loop = asyncio.Event(), asyncio.get_running_loop()

    async def campaign() -> None:
        async with connect() as client:
            await _Candidate(client, election).run(lambda: loop.call_soon_threadsafe(won.set))

    # Outside any task group, which would cancel it while `work` still has writes in flight.
    holding = asyncio.create_task(on_own_thread("election", campaign))
    holding.add_done_callback(lambda _: won.set())
    try:
        await won.wait()
        if holding.done():
            holding.result()
        await work()
    finally:
        holding.cancel()
        await asyncio.wait([holding])


class _Candidate:
    def __init__(self, client: Client, election: Election) -> None:
        self._client = client
        self._election = election
        self._path = LEASE.path(election.namespace, election.name)
        self._identity = f"bayplan_{socket.gethostname()}_{uuid.uuid4()}"
        self._retry, self._deadline = election.retry_period / SECOND, election.renew_deadline / SECOND
        self._lease: Json = {}
        self._seen_at = 0.0  # clocks differ, so a lease is timed from when its last change was seen here
        self._renewed_at = -math.inf  # when the last write that worked was sent

    @property
    def _spec(self) -> Json:
        return self._lease.get("spec") or {}

    @property
    def _holder(self) -> str:
        return str(self._spec.get("holderIdentity") or "")

    async def run(self, announce: Callable[[], object]) -> None:
        facts = {"lease": f"{self._election.namespace}/{self._election.name}", "identity": self._identity}
        _log.info("waiting for the lease", extra=facts)
        try:
            while not await self._attempt(self._deadline):  # noqa: ASYNC110
                await asyncio.sleep(self._retry * random.uniform(1, 1 + _JITTER))
            _log.info("leading", extra=facts)
            announce()
            try:
                await self._keep()
            except Exception:
                _log.exception("cannot renew the lease")
            _log.error("lost the lease; exiting", extra=facts | {"holder": self._holder})
            os._exit(1)  # the main loop may be deep in a decision, and must not get to write it
        finally:
            await self._release()

    async def _keep(self) -> None:
        def left() -> float:
            return self._renewed_at + self._deadline - time.monotonic()

        while left() > 0 and self._holder == self._identity:
            await asyncio.sleep(min(self._retry, left() / 2) + 0.01)
            if left() > 0:
                await self._attempt(min(left(), self._deadline / 2))

    async def _attempt(self, seconds: float) -> bool:
        try:
            async with asyncio.timeout(seconds):
                if self._holder == self._identity:
                    with suppress(ApiError):
                        await self._claim()
                        return True
                await self._read()
                held_for = self._spec.get("leaseDurationSeconds", 0)
                if self._holder not in ("", self._identity) and time.monotonic() < self._seen_at + held_for:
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
            self._seen_at = time.monotonic()

    async def _claim(self) -> None:
        sent_at, now, spec = time.monotonic(), _timestamp(), self._spec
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
        self._renewed_at = sent_at

    async def _write(self, spec: Json) -> None:
        """A PUT with no resource version creates a Lease, and never replaces one."""
        metadata = self._lease.get("metadata") or {"name": self._election.name}
        body = {"apiVersion": LEASE.api_version, "kind": LEASE.name, "metadata": metadata, "spec": spec}
        self._observe(await self._client.send("PUT", self._path, msgspec.json.encode(body)))

    async def _make_namespace(self) -> None:
        """The default is Kueue's, which a cluster without Kueue lacks. Unlike a POST, this can be allowed by name."""
        name = self._election.namespace
        await self._client.send(
            "PATCH",
            kinds.NAMESPACE.path(name=name),
            msgspec.json.encode({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}}),
            content_type="application/apply-patch+yaml",
            params={"fieldManager": "bayplan"},
        )

    async def _release(self) -> None:
        with suppress(ApiError, TimeoutError):
            async with asyncio.timeout(_RELEASE_SECONDS):
                if self._holder == self._identity:
                    await self._read()  # a renewal may have been cut short
                if self._holder == self._identity:
                    await self._write(self._spec | {"holderIdentity": "", "leaseDurationSeconds": 1})


def _timestamp() -> str:
    return datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ")
