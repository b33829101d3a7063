"""Deletes the reports that an earlier release's agent left for nodes that are gone. Those have no owner reference."""

import asyncio
import logging

import msgspec

from bayplan.kube.client import Client
from bayplan.kube.errors import ApiError
from bayplan.kube.watching import list_all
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
        async for items, _ in list_all(client, NODE_TOPOLOGY)
        for item in items
        if not (meta := decode(item, Object).metadata).owner_references and is_own(decode(item, Json))
    ]


async def _delete_if_orphaned(client: Client, report: Meta) -> None:
    if any([items async for items, _ in list_all(client, NODE, {"fieldSelector": f"metadata.name={report.name}"})]):
        return
    unchanged = msgspec.json.encode({"preconditions": {"resourceVersion": report.resource_version}})
    try:
        await client.send("DELETE", NODE_TOPOLOGY.path(name=report.name), unchanged)
    except ApiError as error:
        if error.status not in (404, 409):
            raise
