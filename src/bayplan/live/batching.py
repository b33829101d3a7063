"""Batches watch events during a burst, so that a gang is synced once, and not once for each of its pods."""

import asyncio
import math
import time

PERIOD = 0.02
"""The least number of seconds between two steps, in a burst."""

BURST = 50
"""Urgent writes in about a second."""


class Batcher:
    def __init__(self) -> None:
        self._recent = 0.0  # a count of writes, which decays exponentially by the second
        self._stepped_at = -math.inf

    def wrote(self) -> None:
        self._recent += 1

    async def gather(self, *, hurry: bool) -> None:
        """In a burst, waits for more events. Call it after an event has come, before the driver's next step."""
        moment = time.monotonic()
        self._recent *= math.exp(self._stepped_at - moment)
        if not hurry and self._recent >= BURST and (rest := self._stepped_at + PERIOD - moment) > 0:
            time.sleep(rest)  # noqa: ASYNC251 (or the event loop would go on waking for each packet)
            for _ in range(3):  # the sockets are read, their readers run, and the writes that have ended are noted
                await asyncio.sleep(0)
        self._stepped_at = time.monotonic()
