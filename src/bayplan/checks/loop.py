"""The reconcile loop of a controller that reads informers: it plans for each changed key, and sends the writes."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Iterable
from time import time

from bayplan.checks.objects import Plan, Write
from bayplan.controllers.workqueue import Item, WorkQueue
from bayplan.kube.errors import ApiError
from bayplan.kube.informer import Informer
from bayplan.model.clock import SECOND, Millis
from bayplan.objects.bodies import name_of, place
from bayplan.objects.meta import Json

_WORKERS = 16

_log = logging.getLogger(__name__)


class _Key(Item):
    def __init__(self, name: str) -> None:
        super().__init__()
        self.name = name
        self.dirty = False  # it was enqueued after its last reconcile began
        self.timer: asyncio.TimerHandle | None = None
        self.refusal = ""  # what the API server said to its last writes


class Loop:
    """One key is never reconciled twice at once, and a failure with one holds up no other."""

    def __init__(
        self, decide: Callable[[str, Millis], Awaitable[Plan]], informer_for: Callable[[Write], Informer[Json]]
    ) -> None:
        self._decide = decide
        self._informer_for = informer_for
        self._keys: dict[str, _Key] = {}  # those that are queued, busy or waiting for a timer
        self._queue: WorkQueue[_Key] = WorkQueue()
        self._news = asyncio.Event()

    def enqueue(self, name: str) -> None:
        """A change cuts a backoff short."""
        key = self._keys.setdefault(name, _Key(name))
        key.dirty = True
        self._queue.add(key)
        self._news.set()

    def enqueue_all(self, names: Iterable[str]) -> None:
        for name in names:
            self.enqueue(name)

    def refusal(self, name: str) -> str:
        """For `decide`: why the API server refused this key's last writes, if it did."""
        return self._keys[name].refusal

    async def run(self) -> None:
        await asyncio.gather(*(self._work() for _ in range(_WORKERS)))

    async def _work(self) -> None:
        while await self._news.wait():
            if not self._queue:
                self._news.clear()
            elif not (key := self._queue.pop()).busy:
                key.busy, key.dirty = True, False
                if key.timer:
                    key.timer.cancel()
                again_at = await self._reconcile(key)
                if key.dirty:
                    self.enqueue(key.name)
                elif again_at is None:
                    del self._keys[key.name]
                else:
                    delay = max(0, again_at / SECOND - time())
                    key.timer = asyncio.get_running_loop().call_later(delay, self.enqueue, key.name)
                await asyncio.sleep(0)  # a long run of keys with nothing to write must not hold up the scheduler

    async def _reconcile(self, key: _Key) -> Millis | None:
        """Returns when to reconcile it again, if nothing changes."""
        conflict = False
        try:
            plan = await self._decide(key.name, int(time() * SECOND))
            failures = list(filter(None, await asyncio.gather(*map(self._write, plan.writes))))
        except ApiError as error:
            _log.warning("a check cannot read; trying again", extra={"object": key.name, "error": str(error)})
        except Exception:
            if not key.failures:  # one traceback, however often it is tried again
                _log.exception("a check cannot make sense of an object", extra={"object": key.name})
        else:
            if not failures:
                key.succeeded()
                key.refusal = ""
                return plan.again_at
            refusal = "; ".join(failure for failure in failures if isinstance(failure, str))
            if refusal and refusal != key.refusal:
                _log.warning("a check cannot write; trying again", extra={"object": key.name, "error": refusal})
                key.refusal = refusal
            conflict = not refusal
        key.back_off(int(time() * SECOND), conflict=conflict)
        return key.not_before

    async def _write(self, write: Write) -> str | bool:
        """False if it worked, True if it only lost a race, or what went wrong."""
        try:
            return not await _send(write, self._informer_for(write))
        except ApiError as error:
            if write.verb != "create" and error.status in (404, 409):
                return True
            where = f" on {write.worker}" if write.worker else ""
            return f"cannot {write.verb} {write.kind.name} {name_of(write.target)}{where}: {error}"


async def _send(write: Write, informer: Informer[Json]) -> bool:
    """The informer shows the result at once. False if there was nothing to delete. Raises ApiError."""
    client, kind, target = informer.client, write.kind, write.target
    match write.verb:
        case "create":
            informer.assume(await client.create(kind, target))
        case "update":
            informer.assume(await client.update(kind, target, write.subresource))
        case "patch":
            informer.assume(await client.patch_unchanged(kind, target, write.fields, write.subresource))
        case "delete":
            same = {"preconditions": {"uid": target["metadata"]["uid"]}}
            return await client.delete(kind, *place(target), write.fields | same)
    return True
