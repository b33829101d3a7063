"""Stands in for the API server: it holds objects, applies writes, and tells listeners. It also keeps the clock."""

from collections.abc import Callable, Hashable
from typing import TypeAlias

import msgspec

from bayplan.controllers.catalog import READERS
from bayplan.controllers.writes import Verb, Write
from bayplan.frontends.kueue.ownership import RECLAIM_MANAGER, RECLAIMABLE
from bayplan.model.clock import Millis
from bayplan.model.node import NOWHERE
from bayplan.objects import kinds
from bayplan.objects.bodies import key_of
from bayplan.objects.merging import merged
from bayplan.objects.meta import Json, Kind
from bayplan.objects.times import spell_time
from bayplan.sim.agenda import Agenda

Listener: TypeAlias = Callable[[Kind, Json | None, Json | None], None]
"""Takes the object as it was and as it is. Neither may be changed."""

PodAdmission: TypeAlias = Callable[[Json, Callable[[], object] | None], Json | None]
"""Takes the arguments of `Store.submit_pod`, and gives the pod to store, or None."""


def uid_for(serial: int) -> str:
    """Uids rise, so that where a tie is broken by uid the input's order wins."""
    return f"00000000-0000-4000-8000-{serial:012x}"


class Store:
    def __init__(self, now: Millis, serial: int) -> None:
        self.now = self.epoch = now  # the epoch is time 0
        self.agenda = Agenda()
        self.objects: dict[Kind, dict[str, Json]] = {kind: {} for kind in READERS}
        self._listeners: dict[Kind, list[Listener]] = {kind: [] for kind in READERS}
        self._serial = serial
        self.admission: PodAdmission = lambda pod, _: pod

    def listen(self, listener: Listener, *only: Kind) -> None:
        """Calls the listener at each change to these kinds; with none, to any kind."""
        for kind in only or READERS:
            self._listeners[kind].append(listener)

    def soon(self, step: Callable[..., object], *arguments: Hashable) -> None:
        """Calls `step` at this same time, once however often it is asked for. A listener must not write at once."""
        self.agenda.set((step, *arguments), self.now, step, *arguments)

    def next_serial(self) -> int:
        self._serial += 1
        return self._serial

    def create(self, kind: Kind, body: Json) -> Json:
        born = {"uid": uid_for(self.next_serial()), "creationTimestamp": spell_time(self.now), "generation": 1}
        return self._save(kind, None, body | {"metadata": born | body["metadata"]})

    def submit_pod(self, pod: Json, retry: Callable[[], object] | None = None) -> bool:
        """Create a stand-in's pod, unless admission refuses it. Then `retry` is called when it is worth another try."""
        if admitted := self.admission(pod, retry):
            self.create(kinds.POD, admitted)
        return bool(admitted)

    def patch(self, kind: Kind, key: str, patch: Json) -> Json:
        old = self.objects[kind][key]
        new = merged(old, patch)
        if "spec" in patch and kind is not kinds.POD:
            new["metadata"] = new["metadata"] | {"generation": old["metadata"]["generation"] + 1}
        return self._save(kind, old, new)

    def delete(self, kind: Kind, key: str) -> Json:
        old = self.objects[kind].pop(key)
        for listener in self._listeners[kind]:
            listener(kind, old, None)
        return old

    def apply(self, write: Write) -> Json:
        """Nothing else writes between a write being made and applied, so its preconditions always hold."""
        kind, key = write.kind, f"{write.namespace}/{write.name}" if write.namespace else write.name
        if write.subresource == "binding":
            scheduled = {"type": "PodScheduled", "status": "True", "lastTransitionTime": spell_time(self.now)}
            status, node = {"conditions": [scheduled], "nominatedNodeName": None}, write.body["target"]["name"]
            patch: Json = {"spec": {"nodeName": node}, "status": status}
            if node == NOWHERE:
                patch = {"status": status | {"phase": "Running", "startTime": spell_time(self.now)}}
            notes = write.body["metadata"].get("annotations")
            return self.patch(kind, key, patch | {"metadata": {"annotations": notes}} if notes else patch)
        body: Json = msgspec.json.decode(msgspec.json.encode(write.body))
        if write.verb is Verb.CREATE:
            return self.create(kind, body)
        if write.verb is Verb.DELETE:
            return self.delete(kind, key)
        if write.verb is Verb.APPLY and not write.subresource:
            return self.patch(kind, key, body) if key in self.objects[kind] else self.create(kind, body)
        old = self.objects[kind][key]
        if write.verb is Verb.REPLACE:
            return self._save(kind, old, old | {"status": body["status"]})
        if write.verb is Verb.APPLY:  # of a Workload's status, which here has two owners only
            reclaiming = write.manager == RECLAIM_MANAGER
            kept = {key: value for key, value in old.get("status", {}).items() if (key == RECLAIMABLE) != reclaiming}
            return self._save(kind, old, old | {"status": kept | body["status"]})
        if write.verb is Verb.MERGE_CONDITIONS:
            conditions = (*old.get("status", {}).get("conditions", ()), *body["status"].get("conditions", ()))
            body["status"]["conditions"] = list({each.get("type"): each for each in conditions}.values())
        return self.patch(kind, key, body)

    def _save(self, kind: Kind, old: Json | None, new: Json) -> Json:
        new["metadata"] = new["metadata"] | {"resourceVersion": str(self.next_serial())}
        self.objects[kind][key_of(new)] = new
        for listener in self._listeners[kind]:
            listener(kind, old, new)
        return new
