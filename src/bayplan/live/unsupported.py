"""Says so when an object names a queue and is of a kind that bayplan does not queue."""

import asyncio
import logging
from contextlib import suppress

import msgspec

from bayplan.controllers.events import Events
from bayplan.frontends.kueue import labels
from bayplan.jobs.unsupported import UNSUPPORTED, Unsupported
from bayplan.kube.client import Client
from bayplan.kube.errors import ApiError
from bayplan.kube.watching import follow
from bayplan.live.clock import now
from bayplan.model.settings import Settings
from bayplan.objects import kinds
from bayplan.objects.meta import Kind, Object, Wire, decode

DISCOVERY_SECONDS = 60.0
_EVENT_PAUSE = 0.2  # seconds, so that many such objects do not compete with scheduling

_log = logging.getLogger(__name__)


class _Version(Wire, frozen=True):
    group_version: str


class _Group(Wire, frozen=True):
    name: str
    versions: tuple[_Version, ...] = ()  # the preferred one first


class _Groups(Wire, frozen=True):
    groups: tuple[_Group, ...] = ()


async def report_unsupported(client: Client, settings: Settings) -> None:
    """Until cancelled. A kind is watched from when it is first found to be served."""
    events, news = Events(), asyncio.Event()
    external = {(version.rpartition("/")[0], name) for version, name in settings.external_kinds}
    unwatched = [each for each in UNSUPPORTED if (each.group, each.name) not in external]
    async with asyncio.TaskGroup() as tasks:
        tasks.create_task(_write(client, events, news))
        while unwatched:
            with suppress(ApiError):  # the watches of the scheduler say when the API server is in trouble
                groups = {group.name: group for group in decode(await client.send("GET", "/apis"), _Groups).groups}
                for each in [each for each in unwatched if each.group in groups]:
                    try:
                        if not (kind := await _served(client, each, groups[each.group])):
                            continue
                        sink = _Sightings(kind, events, news)
                        tasks.create_task(follow(client, kind, sink, {"labelSelector": labels.QUEUE}))
                    except ApiError as error:
                        if error.status != 403:
                            continue
                        _log.warning("may not look for queue labels on this kind", extra={"kind": each.name})
                    unwatched.remove(each)
            await asyncio.sleep(DISCOVERY_SECONDS)


async def _served(client: Client, wanted: Unsupported, group: _Group) -> Kind | None:
    for version in group.versions:
        kind = Kind(wanted.name, version.group_version, wanted.plural, namespaced=True)
        try:
            await client.send("GET", kind.path(), params={"limit": "1"})
        except ApiError as error:
            if error.status != 404:
                raise
        else:
            return kind
    return None


async def _write(client: Client, events: Events, news: asyncio.Event) -> None:
    while await news.wait():
        news.clear()
        while write := events.take():
            with suppress(ApiError):
                await client.send("POST", kinds.EVENT.path(write.namespace), msgspec.json.encode(write.body))
            await asyncio.sleep(_EVENT_PAUSE)


class _Sightings:
    def __init__(self, kind: Kind, events: Events, news: asyncio.Event) -> None:
        self._kind, self._events, self._news = kind, events, news
        self._logged = False
        self._told: set[str] = set()
        self._listed: set[str] = set()

    def changed(self, item: msgspec.Raw, /) -> None:
        meta, kind = decode(item, Object).metadata, self._kind
        self._listed.add(meta.uid)
        if meta.uid in self._told:
            return
        self._told.add(meta.uid)
        message = f"bayplan does not queue the kind {kind.name} of {kind.group}, so its queue label has no effect"
        if not self._logged:
            self._logged = True
            _log.warning(message, extra={"example": meta.key})
        self._events.record(kind, meta, "UnsupportedKind", message, now(), warning=True)
        self._news.set()

    def deleted(self, item: msgspec.Raw, /) -> None:
        uid = decode(item, Object).metadata.uid
        self._told.discard(uid)
        self._listed.discard(uid)

    def listing(self) -> None:
        self._listed.clear()

    def listed(self, version: str, /) -> None:
        self._told &= self._listed

    def unserved(self) -> None:
        self._told.clear()
