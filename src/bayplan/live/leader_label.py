"""The label on the leader's pod, by which a Service reaches the one replica that knows the queues."""

import asyncio
import logging
from itertools import count

import msgspec

from bayplan.install.pods import LEADER
from bayplan.kube.client import Client
from bayplan.kube.errors import ApiError, backoff
from bayplan.kube.watching import list_all
from bayplan.objects import kinds
from bayplan.objects.meta import Object, decode

_log = logging.getLogger(__name__)


async def label_leader(client: Client, namespace: str, pod: str) -> None:
    """Moves the label to this pod. A leader that has died could not take it off its own."""
    for failures in count(1):
        try:
            async for items, _ in list_all(client, kinds.POD, {"labelSelector": LEADER}, namespace):
                for name in {decode(item, Object).metadata.name for item in items} - {pod}:
                    await _label(client, namespace, name, None)
            await _label(client, namespace, pod, "true")
            return
        except ApiError as error:
            _log.warning("cannot label the leader's pod; trying again", extra={"error": str(error)})
            await asyncio.sleep(backoff(failures, error.retry_after))


async def _label(client: Client, namespace: str, name: str, value: str | None) -> None:
    patch = msgspec.json.encode({"metadata": {"labels": {LEADER: value}}})
    await client.send("PATCH", kinds.POD.path(namespace, name), patch, content_type="application/merge-patch+json")
