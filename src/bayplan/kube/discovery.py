"""Which API groups and versions the server has, from its discovery document `/apis`."""

import asyncio
from collections.abc import Awaitable, Callable

from bayplan.kube.errors import ApiError
from bayplan.objects.errors import FieldError
from bayplan.objects.meta import Kind, Wire, decode

POLL_SECONDS = 5.0


class _Version(Wire, frozen=True):
    group_version: str


class _Group(Wire, frozen=True):
    name: str
    versions: tuple[_Version, ...] = ()


class _Groups(Wire, frozen=True):
    groups: tuple[_Group, ...] = ()


class Discovery:
    """One for each client, so that all the kinds that are not installed share one request every POLL_SECONDS."""

    def __init__(self, get: Callable[[str], Awaitable[bytes]]) -> None:
        self._get = get
        self._polling = asyncio.Lock()
        self._polls = 0
        self._served: dict[str, list[str]] | None = None  # None if the last poll failed

    async def versions(self) -> dict[str, list[str]]:
        """By group, its API versions, the preferred one first. Raises ApiError."""
        try:
            groups = decode(await self._get("/apis"), _Groups).groups
        except FieldError as error:
            raise ApiError(0, "Malformed", f"the list of API groups cannot be read: {error}") from None
        return {group.name: [each.group_version for each in group.versions] for group in groups}

    async def wait_for(self, kind: Kind) -> None:
        """Returns after the first poll that finds its API version, or that fails. The kind may still be absent."""
        while True:
            polls = self._polls
            async with self._polling:
                if self._polls == polls:  # no other caller has polled meanwhile
                    await self._poll()
            if self._served is None or not kind.group or kind.api_version in self._served.get(kind.group, ()):
                return

    async def _poll(self) -> None:
        await asyncio.sleep(POLL_SECONDS)
        try:
            self._served = await self.versions()
        except ApiError:
            self._served = None
        self._polls += 1
