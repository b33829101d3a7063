"""Deciding again about each object that has changed, and carrying the decision out."""

import asyncio
import logging
from collections import Counter
from collections.abc import Awaitable, Callable, Iterable
from time import time

from bayplan.checks.objects import Plan, Write
from bayplan.kube.errors import ApiError, backoff
from bayplan.kube.informer import Informer
from bayplan.model.clock import SECOND, Millis
from bayplan.objects.bodies import name_of, place
from bayplan.objects.meta import Json

_AT_ONCE = 16

_log = logging.getLogger(__name__)


class Loop:
    """One key is never worked on twice at once, and a failure with one holds up no other."""

    def __init__(
        self,
        decide: Callable[[str, Millis], Awaitable[Plan]],
        informer_for: Callable[[Write], Informer[Json]],
    ) -> None:
        self.refusals: dict[str, str] = {}  # by key: what the API server said to its last writes
        self._decide = decide
        self._informer_for = informer_for
        self._queue: asyncio.Queue[str] = asyncio.Queue()
        self._due: set[str] = set()
        self._busy: set[str] = set()
        self._timers: dict[str, asyncio.TimerHandle] = {}
        self._failures: Counter[str] = Counter()

    def enqueue(self, key: str) -> None:
        if key not in self._due:
            self._due.add(key)
            if key not in self._busy:
                self._queue.put_nowait(key)

    def enqueue_all(self, keys: Iterable[str]) -> None:
        for key in keys:
            self.enqueue(key)

    async def run(self) -> None:
        await asyncio.gather(*(self._work() for _ in range(_AT_ONCE)))

    async def _work(self) -> None:
        while True:
            key = await self._queue.get()
            self._due.remove(key)
            self._busy.add(key)
            if timer := self._timers.pop(key, None):
                timer.cancel()
            if (delay := await self._turn(key)) is not None:
                self._timers[key] = asyncio.get_running_loop().call_later(delay, self.enqueue, key)
            self._busy.remove(key)
            if key in self._due:
                self._queue.put_nowait(key)
            await asyncio.sleep(0)  # a long run of turns with nothing to write must not hold up the scheduler

    async def _turn(self, key: str) -> float | None:
        """Seconds until the next one, if nothing changes."""
        try:
            plan = await self._decide(key, int(time() * SECOND))
            failures = list(filter(None, await asyncio.gather(*map(self._write, plan.writes))))
        except ApiError as error:
            _log.warning("a check cannot read; trying again", extra={"object": key, "error": str(error)})
        except Exception:
            if not self._failures[key]:  # one traceback, however often it is tried again
                _log.exception("a check cannot make sense of an object", extra={"object": key})
        else:
            if not failures:
                del self._failures[key]
                self.refusals.pop(key, None)
                return None if plan.again_at is None else max(0, plan.again_at / SECOND - time())
            self._note(key, [failure for failure in failures if isinstance(failure, str)])
        self._failures[key] += 1
        return backoff(self._failures[key])

    def _note(self, key: str, refusals: list[str]) -> None:
        if refusals and self.refusals.get(key) != (text := "; ".join(refusals)):
            _log.warning("a check cannot write; trying again", extra={"object": key, "error": text})
            self.refusals[key] = text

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
