"""Work that must go on while the engine keeps the main event loop busy."""

import asyncio
import concurrent.futures
import threading
from collections.abc import Callable, Coroutine
from typing import Any

import uvloop

_PATIENCE = 10.0  # seconds for a cancelled thread to tidy up


async def on_own_thread(name: str, work: Callable[[], Coroutine[Any, Any, None]]) -> None:
    """Runs `work` on a new thread and event loop. Its exception comes back, and cancelling this cancels it."""
    ended: concurrent.futures.Future[None] = concurrent.futures.Future()
    ended.set_running_or_notify_cancel()
    stop: concurrent.futures.Future[None] = concurrent.futures.Future()

    async def until_stopped() -> None:
        task = asyncio.create_task(work())
        asyncio.wrap_future(stop).add_done_callback(lambda _: task.cancel())
        await task

    def run() -> None:
        try:
            uvloop.run(until_stopped())
        except asyncio.CancelledError:
            pass
        except Exception as error:
            ended.set_exception(error)
            return
        ended.set_result(None)

    threading.Thread(target=run, name=name, daemon=True).start()
    outcome = asyncio.wrap_future(ended)
    try:
        await asyncio.shield(outcome)
    except asyncio.CancelledError:
        stop.set_result(None)
        await asyncio.wait([outcome], timeout=_PATIENCE)
        raise
