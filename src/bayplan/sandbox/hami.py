"""HAMi's device plugin on the sandbox's nodes. `sim/hami_device_plugin.py` has its rules."""

import asyncio
from collections import defaultdict

from bayplan.kube.client import Client
from bayplan.objects import kinds
from bayplan.objects.bodies import annotation, place
from bayplan.objects.hami.allocations import ALLOCATING, FAILED, LOCK, PHASE, read_lock
from bayplan.objects.meta import Json
from bayplan.sim.hami_device_plugin import REJECTION, allocate


class DevicePlugins:
    def __init__(self, client: Client) -> None:
        self._client = client
        self._calls: defaultdict[str, asyncio.Lock] = defaultdict(asyncio.Lock)  # a kubelet admits one pod at a time

    async def admit(self, pod: Json) -> str | None:
        """The kubelet's reason, if it rejects the pod. Like the real plugin, it reads the API server and no cache."""
        client, name = self._client, pod["spec"]["nodeName"]
        async with self._calls[name]:
            node, pod = await client.get(kinds.NODE, "", name) or {}, await client.get(kinds.POD, *place(pod)) or {}
            if not node or annotation(pod, PHASE) != ALLOCATING:  # it has been here before, or comes from a dump
                return REJECTION if annotation(pod, PHASE) == FAILED else None
            namespace, _, named = read_lock(annotation(node, LOCK)).pod.partition("/")
            holder = await client.get(kinds.POD, namespace, named) if named else None
            answer = allocate(node, pod, (holder or pod, pod))
            if answer.pod:
                await client.patch(kinds.POD, *place(answer.pod), {"metadata": {"annotations": answer.annotations}})
            if answer.unlocks:
                await client.patch(kinds.NODE, "", name, {"metadata": {"annotations": {LOCK: None}}})
            return answer.rejection
