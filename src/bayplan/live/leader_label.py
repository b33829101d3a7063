"""The label on the leader's pod, by which a Service reaches the one replica that knows the queues."""

import asyncio
import logging
from itertools import count

from bayplan.install.pods import LEADER
from bayplan.kube.client import Client
from bayplan.kube.errors import ApiError, backoff
from bayplan.kube.reflector import list_items
from bayplan.objects import kinds
from bayplan.objects.meta import Object, decode

_log = logging.getLogger(__name__)


async def label_leader(client: Client, namespace: str, pod: str) -> None:
    """Moves the label to this pod. A leader that has died could not take it off its own."""
    for failures in count(1):
        try:
            labelled = await list_items(client, kinds.POD, {"labelSelector": LEADER}, namespace)
            others = {decode(item, Object).metadata.name for item in labelled} - {pod}
            for name, value in (dict.fromkeys(others) | {pod: "true"}).items():
                await client.patch(kinds.POD, namespace, name, {"metadata": {"labels": {LEADER: value}}})
            return
        except ApiError as error:
            _log.warning("cannot label the leader's pod; trying again", extra={"error": str(error)})
            await asyncio.sleep(backoff(failures, error.retry_after))
