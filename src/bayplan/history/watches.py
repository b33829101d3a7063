"""One kind of object for the recorder, in whichever version the cluster serves."""

import asyncio
import logging
import time
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Generic, TypeVar

from msgspec.structs import replace

from bayplan.frontends.kueue.v1beta1 import OLD_VERSION
from bayplan.kube.client import Client
from bayplan.kube.errors import ApiError
from bayplan.kube.informer import Change, Informer
from bayplan.objects.errors import FieldError
from bayplan.objects.kinds import KUEUE_GROUP
from bayplan.objects.meta import Encoded, Kind, decode_at

T = TypeVar("T")

# A watch that stays broken fails again sooner than this: after a pause and a connection's timeout, 10 s each.
_QUIET_SECONDS = 25
_log = logging.getLogger(__name__)


class Watch(Generic[T]):
    """`changed` is told of each change, and whether it came from the watch and not from a list.

    `listed` is called after each list, and when none can be had.
    """

    def __init__(
        self,
        client: Client,
        kind: Kind,
        read: Callable[[Kind, Encoded], T | None],
        changed: Callable[[Change[T], bool], object],
        listed: Callable[["Watch[T]"], object],
        selectors: Mapping[str, str] | None = None,
        namespace: str = "",
    ) -> None:
        self.kind = kind
        self._read, self._changed, self._listed = read, changed, listed
        versions = [kind, replace(kind, api_version=OLD_VERSION)] if kind.group == KUEUE_GROUP else [kind]
        self._informers: Sequence[Informer[T]] = [
            Informer(client, each, partial(self._transform, each), selectors, namespace) for each in versions
        ]
        self._announced = asyncio.Event()
        self._failure: tuple[float, str] | None = None  # until when it is in doubt, unless it passes this version
        for informer in self._informers:
            informer.on_change.append(partial(self._on_change, informer))
            informer.on_ready.append(self._on_ready)
            informer.on_error.append(self._on_error)

    @property
    def informer(self) -> Informer[T]:
        first = self._informers[0]
        return self._informers[-1] if first.problem and first.synced.is_set() else first

    @property
    def forbidden(self) -> bool:
        return bool(self.informer.problem) and not self.informer.synced.is_set()

    @property
    def unserved(self) -> bool:
        return bool(self.informer.problem) and self.informer.synced.is_set()

    @property
    def behind(self) -> bool:
        """It has failed or is listing again, so changes may be missed."""
        informer = self.informer
        if self._failure:
            deadline, version = self._failure
            if informer.reflector.version != version or time.monotonic() > deadline:
                self._failure = None
        return not informer.problem and bool(self._failure or not informer.current or not informer.reflector.version)

    def doubt(self, seconds: float) -> None:
        """It counts as behind until it delivers something, or this time passes with no failure."""
        self._failure = time.monotonic() + seconds, self.informer.reflector.version

    async def run(self) -> None:
        """Until cancelled. The older version is read only while the newer one is not served."""
        first, older = self._informers[0], None
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(first.run())
            while True:
                await self._announced.wait()
                self._announced.clear()
                if self.informer is not first and not older:
                    older = tasks.create_task(self.informer.run())
                elif self.informer is first and older:
                    older.cancel()
                    older = None
                    self._informers[-1].items.clear()

    def _transform(self, kind: Kind, data: Encoded) -> T | None:
        try:
            return self._read(kind, data)
        except FieldError as error:
            facts = {"kind": kind.name, "object": decode_at(data, "metadata.name", str, ""), "error": str(error)}
            _log.warning("cannot record an object", extra=facts)
            return None

    def _on_change(self, informer: Informer[T], change: Change[T]) -> None:
        self._changed(change, bool(informer.reflector.version))

    def _on_ready(self) -> None:
        self._announced.set()
        if self.informer.ready:
            self._listed(self)

    def _on_error(self, _: ApiError) -> None:
        self.doubt(_QUIET_SECONDS)
