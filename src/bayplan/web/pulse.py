"""Whether the scheduler's event loop is stuck, for the liveness probe and the leader election."""

import asyncio
import time

STUCK_SECONDS = 60.0


class Pulse:
    """Each look asks the scheduler's event loop for a turn, so nothing has to tick while nobody looks."""

    def __init__(self, stuck_seconds: float = STUCK_SECONDS) -> None:
        self._scheduler = asyncio.get_running_loop()
        self._stuck_seconds = stuck_seconds
        self._asked_at: float | None = None  # of the turn that has yet to come

    def stuck_for(self) -> float:
        """Seconds; 0 unless it counts as stuck. For other threads than the one that made it."""
        now = time.monotonic()
        if (asked_at := self._asked_at) is None:
            self._asked_at = asked_at = now
            self._scheduler.call_soon_threadsafe(self._turn)
        return now - asked_at if now - asked_at >= self._stuck_seconds else 0

    def _turn(self) -> None:
        self._asked_at = None
