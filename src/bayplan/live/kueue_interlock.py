"""Keeps bayplan from admitting while Kueue does."""

import asyncio
import logging
import time
from collections.abc import Callable, Coroutine
from contextlib import suppress
from typing import Any

import msgspec

from bayplan.frontends.kueue.lease import ANSWER, LEASE, ROLL_CALL, Lease, Tenure
from bayplan.kube.client import Client
from bayplan.kube.errors import ApiError, backoff
from bayplan.kube.watching import follow, list_all
from bayplan.objects.meta import Meta, Object, decode

_log = logging.getLogger(__name__)


async def unless_kueue_leads(client: Client, work: Callable[[], Coroutine[Any, Any, None]], lease_name: str) -> None:
    """Runs `work` once Kueue's lease, in any namespace, is free or ours. Raises SystemExit if Kueue takes it later.

    What was decided before Kueue returned is out of date, and only a new process is sure to have forgotten it.
    """
    await _Guard(client, lease_name).run(work)


class _Guard:
    def __init__(self, client: Client, lease_name: str) -> None:
        self._client = client
        self._selector = {"fieldSelector": f"metadata.name={lease_name}"}
        self._tenures: dict[str, Tenure] = {}
        self._listed: set[str] = set()
        self._news = asyncio.Event()

    async def run(self, work: Callable[[], Coroutine[Any, Any, None]]) -> None:
        if not await self._look():
            _log.warning("may not read Kueue's lease, so cannot tell whether Kueue runs; make sure that it does not")
            await work()
            return
        async with asyncio.TaskGroup() as tasks:
            watching = tasks.create_task(follow(self._client, LEASE, self, self._selector))
            await self._stand_by()
            working = tasks.create_task(work())
            working.add_done_callback(lambda _: self._news.set())
            await self._keep_watch(working, tasks)
            watching.cancel()
            interrupted = working.cancel()
        if interrupted:
            _log.error("Kueue has taken its lease back; stopping, and a restart will stand by")
            raise SystemExit(1)

    async def _stand_by(self) -> None:
        if not (rival := self._rival()):
            return
        assert rival.lease
        facts = {"lease": rival.lease.metadata.key, "holder": rival.lease.spec.holder_identity}
        _log.warning("Kueue holds its lease; deciding nothing until it stops (see bayplan migrate)", extra=facts)
        while rival := self._rival():
            self._news.clear()
            with suppress(TimeoutError):
                await asyncio.wait_for(self._news.wait(), rival.left(time.monotonic()))
            if not self._rival():
                await self._look()  # a watch that has gone silent looks just like a lease that has lapsed
        _log.info("Kueue's lease is free")

    async def _keep_watch(self, working: asyncio.Task[None], tasks: asyncio.TaskGroup) -> None:
        answered: set[str] = set()
        while not working.done() and not self._rival():
            self._news.clear()
            for tenure in self._tenures.values():
                if tenure.lease and (call := tenure.lease.metadata.annotations.get(ROLL_CALL)) and call not in answered:
                    answered.add(call)
                    tasks.create_task(self._answer(tenure.lease.metadata, call))
            await self._news.wait()

    async def _answer(self, meta: Meta, call: str) -> None:
        if meta.annotations.get(ANSWER) != call:
            body = msgspec.json.encode({"metadata": {"annotations": {ANSWER: call}}})
            path = LEASE.path(meta.namespace, meta.name)
            try:
                await self._client.send("PATCH", path, body, content_type="application/merge-patch+json")
            except ApiError as error:
                _log.warning("cannot tell bayplan migrate that this process admits", extra={"error": str(error)})

    def _rival(self) -> Tenure | None:
        now = time.monotonic()
        return next(
            (each for each in self._tenures.values() if each.lease and not each.lease.ours and each.left(now)), None
        )

    async def _look(self) -> bool:
        """False if it is forbidden."""
        failures = 0
        while True:
            try:
                async for items, _ in list_all(self._client, LEASE, self._selector):
                    for item in items:
                        self.changed(item)
                return True
            except ApiError as error:
                if error.status == 403:
                    return False
                failures += 1
                _log.warning("cannot list; trying again", extra={"kind": LEASE.name, "error": str(error)})
                await asyncio.sleep(backoff(failures, error.retry_after))

    # The watch

    def listing(self) -> None:
        self._listed.clear()

    def changed(self, item: msgspec.Raw, /) -> None:
        lease = decode(item, Lease)
        self._listed.add(key := lease.metadata.key)
        self._tenures.setdefault(key, Tenure()).observe(lease, steady=time.monotonic(), wall=time.time())
        self._news.set()

    def listed(self, version: str, /) -> None:
        self._tenures = {key: tenure for key, tenure in self._tenures.items() if key in self._listed}
        self._news.set()

    def deleted(self, item: msgspec.Raw, /) -> None:
        self._tenures.pop(decode(item, Object).metadata.key, None)
        self._news.set()

    def unserved(self) -> None:
        self._tenures.clear()
