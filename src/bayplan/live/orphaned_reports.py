"""Deletes the reports that an earlier release's agent left for nodes that are gone. Those have no owner reference."""

import asyncio
import logging

from bayplan.kube.client import Client
from bayplan.kube.errors import ApiError
from bayplan.kube.reflector import list_items, named
from bayplan.objects.kinds import NODE, NODE_TOPOLOGY
from bayplan.objects.meta import Json, Meta, Object, decode
from bayplan.plugins.numa.objects.reports import is_own

PAUSE_SECONDS = 0.1  # between reports, so that scheduling keeps the connection
ROUND_SECONDS = 600.0

_log = logging.getLogger(__name__)


async def delete_orphaned_reports(client: Client) -> None:
    """Ends once every report of bayplan's has an owner, which its agent gives it."""
    while True:
        try:
            if not (unowned := await _unowned(client)):
                return
            for report in unowned:
                await asyncio.sleep(PAUSE_SECONDS)
                await _delete_if_orphaned(client, report)
        except ApiError as error:
            if error.status == 404:  # the kind is not installed
                return
            _log.warning("cannot delete the reports of nodes that are gone; trying again", extra={"error": str(error)})
        await asyncio.sleep(ROUND_SECONDS)


async def _unowned(client: Client) -> list[Meta]:
    return [
        meta
        for item in await list_items(client, NODE_TOPOLOGY)
        if not (meta := decode(item, Object).metadata).owner_references and is_own(decode(item, Json))
    ]


async def _delete_if_orphaned(client: Client, report: Meta) -> None:
    if await list_items(client, NODE, named(report.name)):
        return
    unchanged = {"preconditions": {"resourceVersion": report.resource_version}}
    try:
        await client.delete(NODE_TOPOLOGY, "", report.name, unchanged)
    except ApiError as error:
        if error.status != 409:
            raise
