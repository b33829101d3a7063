"""Plays HAMi's device plugin, which a kubelet calls for each container that asks for `nvidia.com/gpu`.

The call does not say for which pod it is. Like the real plugin, this one goes by the node lock and fails if the pod
that it finds has no matching entry. So a scheduler that breaks the protocol has its pods rejected here too.
"""

from collections.abc import Iterable
from typing import NamedTuple

import msgspec

from bayplan.model.hami import Vgpu
from bayplan.objects import kinds
from bayplan.objects.bodies import annotation, key_of
from bayplan.objects.hami import allocations as keys
from bayplan.objects.hami.registration import REGISTER
from bayplan.objects.hami.requests import vgpus_of
from bayplan.objects.meta import Json, decode
from bayplan.objects.nodes import NodeObject, node_of
from bayplan.objects.pod_facts import FINISHED_PHASES, PodFacts, read_pod
from bayplan.plugins.hami.fit import Loads, Search, added, loads_of
from bayplan.plugins.hami.needs import need_of
from bayplan.sim.store import Store

REJECTION = "UnexpectedAdmissionError"


class Answer(NamedTuple):
    """What the device plugin writes while the kubelet admits one pod."""

    rejection: str | None = None
    pod: Json | None = None  # that it took the call to be for
    annotations: dict[str, str] = {}  # for that pod
    unlocks: bool = False


def serves(node: Json | None) -> bool:
    if not (node and annotation(node, REGISTER)):
        return False
    registration = node_of(decode(msgspec.json.encode(node), NodeObject)).hami
    return bool(registration and registration.cards)


def allocate(node: Json, admitted: Json, pods: Iterable[Json]) -> Answer:
    """`pods` must have the one that the lock names, and those on the node."""
    if not (calls := _calls(admitted)):
        return Answer()
    lock = annotation(node, keys.LOCK)
    since, named = keys.read_lock(lock) if lock else (0, "")
    found = (pod for pod in pods if (key_of(pod) == named if named else _is_binding(pod, node["metadata"]["name"])))
    if since is None or not (pod := next(found, None)):
        return Answer(REJECTION)
    entries = list(keys.read_entries(annotation(pod, keys.TO_ALLOCATE) or "") or ())
    for call in calls:
        index = next((n for n, entry in enumerate(entries) if entry), None)
        if index is None or len(entries[index]) != call.count:
            return Answer(REJECTION, pod, {keys.PHASE: keys.FAILED}, bool(lock))
        entries[index] = ()
    left = {keys.TO_ALLOCATE: keys.spell_slices(entries)}
    return Answer(None, pod, left) if any(entries) else Answer(None, pod, left | {keys.PHASE: keys.SUCCESS}, bool(lock))


def _facts(pod: Json) -> PodFacts:
    return read_pod(msgspec.json.encode(pod))


def _calls(pod: Json) -> list[Vgpu]:
    return [each for each in vgpus_of(_facts(pod).pod.shape.containers) if each.count]


def _is_binding(pod: Json, node: str) -> bool:
    here = pod["spec"].get("nodeName") == annotation(pod, keys.NODE) == node and pod["status"]["phase"] == "Pending"
    phase = annotation(pod, keys.BOUND_AT) and annotation(pod, keys.PHASE)
    return here and phase in (keys.ALLOCATING, keys.SUCCESS)


class DevicePlugins:
    """The device plugins of a simulation's nodes."""

    def __init__(self, store: Store) -> None:
        self._store = store

    def serves(self, pod: Json) -> bool:
        return serves(self._store.objects[kinds.NODE].get(pod["spec"].get("nodeName")))

    def admit(self, pod: Json) -> str | None:
        """The kubelet's reason, if it rejects the pod."""
        if not self.serves(pod) or annotation(pod, keys.PHASE) == keys.SUCCESS:  # as in a dump
            return None
        store, name = self._store, pod["spec"]["nodeName"]
        node, pods = store.objects[kinds.NODE][name], store.objects[kinds.POD]
        if not annotation(pod, keys.ALLOCATED):
            self.make_up_cards(key_of(pod))
            return None
        holder = pods.get(keys.read_lock(annotation(node, keys.LOCK) or "").pod)
        answer = allocate(node, pod, (holder or pod, pod))
        if answer.pod:
            store.patch(kinds.POD, key_of(answer.pod), {"metadata": {"annotations": answer.annotations}})
        if answer.unlocks:
            store.patch(kinds.NODE, name, {"metadata": {"annotations": {keys.LOCK: None}}})
        return answer.rejection

    def make_up_cards(self, key: str) -> None:
        """A pod that is written by hand as being on a node need not say which cards it has."""
        store = self._store
        if not (pod := store.objects[kinds.POD].get(key)) or not self.serves(pod) or annotation(pod, keys.ALLOCATED):
            return
        name, shape = pod["spec"]["nodeName"], _facts(pod).pod.shape
        registration = node_of(decode(msgspec.json.encode(store.objects[kinds.NODE][name]), NodeObject)).hami
        if not (registration and (need := need_of(shape))):
            return
        loads: Loads = {}
        for other in store.objects[kinds.POD].values():
            if other["spec"].get("nodeName") == name and other["status"]["phase"] not in FINISHED_PHASES:
                theirs = _facts(other).pod
                loads = added(loads, loads_of(keys.read_slices(theirs.hami_cards), vgpus_of(theirs.shape.containers)))
        if slices := Search(need, registration.cards or (), loads).run():
            notes = {keys.NODE: name, keys.ALLOCATED: keys.spell_slices(slices), keys.PHASE: keys.SUCCESS}
            store.patch(kinds.POD, key, {"metadata": {"annotations": notes}})
