"""Keeps a leader from writing once another may have taken its place."""

from collections.abc import Callable
from contextvars import ContextVar

import aiohttp
from aiohttp.abc import AbstractStreamWriter

FENCE: ContextVar[Callable[[], float] | None] = ContextVar("fence", default=None)
"""Covers every write of the task that sets it, and of the tasks that it starts.

It gives the seconds within which a write must be stored. When it is too late to send one, it does not return.
"""


class FencedBody(aiohttp.BytesPayload):
    """Checks the fence just before it is sent: a request may have waited long for a connection, or for a CPU."""

    def __init__(self, body: bytes, fence: Callable[[], float]) -> None:
        super().__init__(body)
        self._fence = fence

    async def write(self, writer: AbstractStreamWriter) -> None:
        self._fence()
        await super().write(writer)

    async def write_with_length(self, writer: AbstractStreamWriter, content_length: int | None) -> None:
        await self.write(writer)
