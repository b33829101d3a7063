"""Whether the API server still answers. A watch on one that hangs looks the same as a watch on an idle cluster."""

import asyncio
import time
from collections.abc import Callable

from bayplan.kube.client import Client
from bayplan.kube.errors import ApiError
from bayplan.model.clock import Millis
from bayplan.objects import kinds

PATIENCE = 3.0  # seconds that a probe may take
PAUSE = 1.5  # seconds from one probe's end to the next one's start, at least
WAIT = 0.5  # seconds that a viewer waits for a probe, so that an outage that is over is not reported


class Contact:
    """It probes only when a viewer asks, and one probe serves all viewers."""

    def __init__(self, client: Client, clock: Callable[[], Millis]) -> None:
        self._client = client
        self._clock = clock
        self._probe: asyncio.Task[None] | None = None
        self._due = 0.0
        self._silent_since: Millis | None = None

    async def silent_since(self) -> Millis | None:
        """When the first of the probes that have failed was sent. None if the last one worked."""
        if not self._probe or (self._probe.done() and time.monotonic() >= self._due):
            self._probe = asyncio.create_task(self._ask())
        await asyncio.wait([self._probe], timeout=WAIT)
        return self._silent_since

    def close(self) -> None:
        if self._probe:
            self._probe.cancel()

    async def _ask(self) -> None:
        sent = self._clock()
        try:
            async with asyncio.timeout(PATIENCE):  # a list needs etcd too, which /version does not
                await self._client.send("GET", kinds.NAMESPACE.path(), params={"limit": "1"})
        except (ApiError, TimeoutError):
            self._silent_since = self._silent_since or sent
        else:
            self._silent_since = None
        self._due = time.monotonic() + PAUSE
