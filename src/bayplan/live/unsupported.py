"""Records a warning Event on an object that names a queue in vain, or is of another kind that is not honoured."""

import asyncio
import logging
from contextlib import suppress

from bayplan.controllers.events import NOT_HONOURED, Events
from bayplan.frontends.kueue import labels
from bayplan.frontends.podgroups.coscheduling import SCHEDULER_NAME
from bayplan.jobs.unsupported import OF_OTHER_PLUGINS, UNSUPPORTED, Unsupported, not_honoured
from bayplan.kube.client import Client
from bayplan.kube.errors import ApiError
from bayplan.kube.informer import Change, Informer
from bayplan.live.clock import now
from bayplan.model.settings import Settings
from bayplan.objects import kinds
from bayplan.objects.meta import Kind, Meta, Object, decode

DISCOVERY_SECONDS = 60.0
_EVENT_PAUSE = 0.2  # seconds, so that many such objects do not compete with scheduling

_log = logging.getLogger(__name__)


async def report_unsupported(client: Client, settings: Settings) -> None:
    """Until cancelled. A kind is watched from when it is first found to be served."""
    events, news = Events(), asyncio.Event()
    external = {(version.rpartition("/")[0], name) for version, name in settings.external_kinds}
    unwatched = [each for each in UNSUPPORTED if (each.group, each.name) not in external]
    unwatched += OF_OTHER_PLUGINS if SCHEDULER_NAME in settings.scheduler_names else ()
    async with asyncio.TaskGroup() as tasks:
        tasks.create_task(_write(client, events, news))
        while unwatched:
            with suppress(ApiError):  # the watches of the scheduler say when the API server is in trouble
                groups = await client.discovery.versions()
                for each in [each for each in unwatched if each.group in groups]:
                    try:
                        if not (kind := await _served(client, each, groups[each.group])):
                            continue
                        tasks.create_task(_warn_about(client, kind, each, events, news))
                    except ApiError as error:
                        if error.status != 403:
                            continue
                        _log.warning("may not look for queue labels on this kind", extra={"kind": each.name})
                    unwatched.remove(each)
            await asyncio.sleep(DISCOVERY_SECONDS)


async def _served(client: Client, wanted: Unsupported, versions: list[str]) -> Kind | None:
    for version in versions:
        kind = Kind(wanted.name, version, wanted.plural, namespaced=True)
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
                await client.create(kinds.EVENT, write.body)
            await asyncio.sleep(_EVENT_PAUSE)


async def _warn_about(client: Client, kind: Kind, how: Unsupported, events: Events, news: asyncio.Event) -> None:
    """Records one Event for each object of this kind, and logs the first. A job must have a queue label."""
    message = f"bayplan does not queue the kind {kind.name} of {kind.group}, so its queue label has no effect"
    reason, message, selector = "UnsupportedKind", message + how.advice, {"labelSelector": labels.QUEUE}
    if how in OF_OTHER_PLUGINS:
        reason, message, selector = NOT_HONOURED, not_honoured(how), {}
    logged = False

    def warn(change: Change[Meta]) -> None:
        nonlocal logged
        if not change.new or (change.old and change.old.uid == change.new.uid):
            return
        if not logged:
            logged = True
            _log.warning(message, extra={"example": change.key})
        events.record(kind, change.new, reason, message, now(), warning=True)
        news.set()

    informer = Informer(client, kind, lambda data: decode(data, Object).metadata, selector)
    informer.on_change.append(warn)
    await informer.run()
