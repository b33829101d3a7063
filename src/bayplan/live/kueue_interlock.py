"""Keeps bayplan from admitting while Kueue does."""

import asyncio
import logging
import time
from collections.abc import Callable, Coroutine
from contextlib import suppress
from typing import Any

from bayplan.frontends.kueue.lease import ANSWER, LEASE, ROLL_CALL, Lease, Tenure
from bayplan.kube.client import Client
from bayplan.kube.errors import ApiError, backoff
from bayplan.kube.informer import Informer
from bayplan.kube.reflector import list_items, named
from bayplan.objects.meta import Meta, decode

_log = logging.getLogger(__name__)


async def unless_kueue_leads(client: Client, work: Callable[[], Coroutine[Any, Any, None]], lease_name: str) -> None:
    """Runs `work` once Kueue's lease, in any namespace, is free or ours. Raises SystemExit if Kueue takes it later.

    What was decided before Kueue returned is out of date, and only a new process is sure to have forgotten it.
    """
    await _Interlock(client, lease_name).run(work)


class _Interlock:
    def __init__(self, client: Client, lease_name: str) -> None:
        self._client = client
        self._selector = named(lease_name)
        self._tenures: dict[str, Tenure] = {}
        self._news = asyncio.Event()
        self._leases = Informer(client, LEASE, lambda data: decode(data, Lease), self._selector)
        self._leases.on_change.append(lambda change: self._observe(change.key, change.new))
        self._leases.on_ready.append(self._forget_deleted)

    async def run(self, work: Callable[[], Coroutine[Any, Any, None]]) -> None:
        if not await self._look():
            _log.warning("may not read Kueue's lease, so cannot tell whether Kueue runs; make sure that it does not")
            await work()
            return
        async with asyncio.TaskGroup() as tasks:
            watching = tasks.create_task(self._leases.run())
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
            patch = {"metadata": {"annotations": {ANSWER: call}}}
            try:
                await self._client.patch(LEASE, meta.namespace, meta.name, patch)
            except ApiError as error:
                _log.warning("cannot tell bayplan migrate that this process admits", extra={"error": str(error)})

    def _rival(self) -> Tenure | None:
        """A lease that Kueue holds, and that has not expired."""
        now = time.monotonic()
        theirs = (each for each in self._tenures.values() if each.lease and not each.lease.ours)
        return next((each for each in theirs if each.left(now)), None)

    async def _look(self) -> bool:
        """Lists the leases, past the informer. False if that is forbidden."""
        failures = 0
        while True:
            try:
                for item in await list_items(self._client, LEASE, self._selector):
                    lease = decode(item, Lease)
                    self._observe(lease.metadata.key, lease)
                return True
            except ApiError as error:
                if error.status == 403:
                    return False
                failures += 1
                _log.warning("cannot list; trying again", extra={"kind": LEASE.name, "error": str(error)})
                await asyncio.sleep(backoff(failures, error.retry_after))

    def _observe(self, key: str, lease: Lease | None) -> None:
        if lease:
            self._tenures.setdefault(key, Tenure()).observe(lease, steady=time.monotonic(), wall=time.time())
        else:
            self._tenures.pop(key, None)
        self._news.set()

    def _forget_deleted(self) -> None:
        """`_look` may have seen a lease that the informer never did."""
        if self._leases.synced.is_set():
            self._tenures = {key: tenure for key, tenure in self._tenures.items() if key in self._leases.items}
            self._news.set()
