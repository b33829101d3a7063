"""Runs the HTTP servers' long work in short pieces, so that the scheduler keeps most of the event loop."""

import asyncio
import time
from collections.abc import Callable, Hashable, Iterator
from typing import Any, TypeVar, cast

from bayplan.controllers.explain.steps import Steps

T = TypeVar("T")

PIECE = 0.005  # seconds of work between turns of the event loop
REST = 3  # times as long as a piece took, so that all viewers together get a quarter of the loop at most
FRESH = 1.0  # seconds that a result is used for at least
THRIFT = 10  # it is also used for this many times as long as it took
LINGER = 30.0  # seconds after that until it is dropped
MOST_KEPT = 128


def within(seconds: float, steps: Iterator[None]) -> Steps[bool]:
    """Take as many steps as this much CPU time pays for. Returns whether that was all of them."""
    began = time.thread_time()
    for _ in steps:
        if (seconds := seconds - (time.thread_time() - began)) <= 0:
            return False
        yield
        began = time.thread_time()
    return True


def _do_a_piece(steps: Iterator[None]) -> None:
    """Raises StopIteration at the end of the work."""
    until = time.monotonic() + PIECE
    next(steps)
    while time.monotonic() < until:
        next(steps)


async def paced(steps: Steps[T]) -> T:
    """Lets the scheduler run after each piece. Gives what the steps return."""
    while True:
        try:
            _do_a_piece(steps)
        except StopIteration as end:
            return cast(T, end.value)
        await asyncio.sleep(0)


class _Memo:
    task: "asyncio.Task[Any]"

    def __init__(self, earlier: "_Memo | None") -> None:
        self.stale = False
        self.began = time.monotonic()
        self.earlier = earlier.task if earlier else None


class Pacer:
    """Shares one result among all callers. With `still` the state never changes, so nothing expires or is throttled."""

    def __init__(self, *, still: bool) -> None:
        self._still = still
        self._turn = asyncio.Lock()
        self._running = 0
        self._memos: dict[Hashable, _Memo] = {}  # the one that was used longest ago is first

    async def result(self, key: Hashable, work: Callable[[], Steps[T]]) -> T:
        return cast(T, await asyncio.shield(self._memo(key, work).task))

    async def latest(self, key: Hashable, work: Callable[[], Steps[T]], patience: float) -> T | None:
        """For slow work: the last result, if any, once the next has taken `patience` seconds."""
        memo = self._memo(key, work)
        if (left := memo.began + patience - time.monotonic()) > 0:
            await asyncio.wait([memo.task], timeout=left)
        task = memo.task if memo.task.done() else memo.earlier
        return task.result() if task else None

    def close(self) -> None:
        for memo in self._memos.values():
            memo.task.cancel()

    def _memo(self, key: Hashable, work: Callable[[], Steps[T]]) -> _Memo:
        memo = self._memos.pop(key, None)
        if not memo or memo.stale:
            memo = _Memo(memo)
            memo.task = asyncio.create_task(self._run(key, memo, work()))
        self._memos[key] = memo
        if len(self._memos) > MOST_KEPT:
            del self._memos[next(iter(self._memos))]
        return memo

    async def _run(self, key: Hashable, memo: _Memo, steps: Steps[T]) -> T:
        cost, rest = 0.0, 0 if self._still else REST
        self._running += 1
        try:
            while True:
                await self._turn.acquire()
                began = time.monotonic()
                try:
                    _do_a_piece(steps)
                except StopIteration as end:
                    self._age(key, memo, cost + time.monotonic() - began)
                    return cast(T, end.value)
                finally:
                    cost += (spent := time.monotonic() - began)
                    asyncio.get_running_loop().call_later(rest * spent, self._turn.release)
                if spent > 2 * PIECE and self._running > 1:  # it overran, so the others get as much before its next
                    await asyncio.sleep((2 * rest + 1) * spent)
        except Exception:
            self._drop(key, memo)
            raise
        finally:
            self._running -= 1

    def _age(self, key: Hashable, memo: _Memo, cost: float) -> None:
        memo.earlier = None
        if not self._still:
            loop, fresh = asyncio.get_running_loop(), max(FRESH, THRIFT * cost)
            loop.call_later(fresh, setattr, memo, "stale", True)
            loop.call_later(fresh + LINGER, self._expire, key, id(memo))

    def _expire(self, key: Hashable, identity: int) -> None:
        """By identity, so that the timer does not keep a replaced result in memory."""
        if (memo := self._memos.get(key)) and id(memo) == identity and memo.stale:
            del self._memos[key]

    def _drop(self, key: Hashable, memo: _Memo) -> None:
        if self._memos.get(key) is memo:
            del self._memos[key]
