"""How much of a card each recorded pod has. That depends on its claims and on the cards, and no pod says it."""

from collections.abc import Container, Iterable
from contextlib import suppress
from typing import Any

import msgspec
from msgspec.structs import replace

from bayplan.history.records import Sharer, Sighting, Size, gpus_of
from bayplan.model.cards import gpus_in
from bayplan.model.node import Node
from bayplan.model.pod import Pod
from bayplan.model.quantity import as_number
from bayplan.model.settings import Settings
from bayplan.objects.defaulting import Defaults, MissingReference
from bayplan.objects.errors import FieldError
from bayplan.objects.meta import Encoded, Json, Kind, decode
from bayplan.objects.pod_facts import read_pod
from bayplan.plugins.dra.objects import catalog
from bayplan.plugins.registry import Plugins
from bayplan.plugins.shares import on_node, requests_with_shares

_MARKS = (b'"resourceClaims"', b"/gpumem", b"/gpucores")  # of a pod that may share cards


def with_pod_sharer(seen: Sighting, data: Encoded) -> Sighting:
    if not _may_share(data):
        return seen
    with suppress(FieldError):
        facts = read_pod(data)
        return replace(seen, sharers=(Sharer(0, on_node(facts.pod, facts.node) if facts.node else facts.pod, 1, 1),))
    return seen


def with_workload_sharers(seen: Sighting, data: Encoded) -> Sighting:
    if not _may_share(data):
        return seen
    pod_sets, namespace = decode(data, Json)["spec"]["podSets"], seen.description.namespace
    pods = (_pod_of(each["template"], namespace) for each in pod_sets)
    sharers = (Sharer(index, pod, *seen.counts[index]) for index, pod in enumerate(pods) if pod)
    return replace(seen, sharers=tuple(sharers))


def _may_share(data: Encoded) -> bool:
    text = bytes(data)
    return any(mark in text for mark in _MARKS)


def _pod_of(template: Json, namespace: str) -> Pod | None:
    spec = {name: value for name, value in (template.get("spec") or {}).items() if not name.endswith("ClassName")}
    with suppress(FieldError, MissingReference):
        return Defaults().template(msgspec.json.encode(template | {"spec": spec}), namespace)[0]
    return None


class Shares:
    """The cluster's cards and claims, in the scheduler's own plugins."""

    def __init__(self) -> None:
        self._plugins, self._settings = Plugins(), Settings()
        self._started: dict[str, tuple[int, list[float]]] = {}  # by uid: a run's start, and each sharer's GPUs then

    def set_node(self, name: str, node: Node | None) -> None:
        for plugin in self._plugins.all:
            plugin.set_node(name, node)

    def put(self, kind: Kind, key: str, value: Any) -> None:
        inventory = self._plugins.devices.inventory
        if kind is catalog.CLAIM:
            inventory.set_claim(key, value and value.claim)
        elif kind is catalog.SLICE:
            inventory.set_slice(key, value)
        elif kind is catalog.DEVICE_CLASS:
            inventory.set_class(key, value)
        else:
            inventory.set_template(key, value)

    def forget(self, uids: Iterable[str]) -> None:
        for uid in uids:
            self._started.pop(uid, None)

    def keep_only(self, uids: Container[str]) -> None:
        self._started = {uid: known for uid, known in self._started.items() if uid in uids}

    def sized(self, seen: Sighting) -> Sighting:
        """With its claimed GPUs and shares counted. A run keeps what it began with, since its claims go before it."""
        state, shape = seen.state, list(seen.description.shape)
        started, sizes = self._started.get(seen.uid, (None, []))
        if started != state.started or len(sizes) != len(seen.sharers) or not any(sizes):
            sizes = [self._gpus(each.pod) for each in seen.sharers]
            self._started[seen.uid] = state.started or -1, sizes
        granted, held = state.granted, state.held
        for sharer, gpus in zip(seen.sharers, sizes, strict=True):
            pod_set = shape[sharer.pod_set]
            counted = gpus_of(pod_set)
            # What bayplan charged is exact for the flavor. Kueue, and a pod's own requests, count a share as a card.
            if gpus and pod_set.gpus is None and (gpus < counted or not counted):
                shape[sharer.pod_set] = replace(pod_set, gpus=gpus)
                granted = _with_more(granted, (gpus - counted) * sharer.granted)
                held = _with_more(held, (gpus - counted) * sharer.held)
        description = replace(seen.description, shape=tuple(shape))
        return replace(seen, description=description, state=replace(state, granted=granted, held=held))

    def _gpus(self, pod: Pod) -> float:
        return as_number(gpus_in(requests_with_shares(pod, self._plugins, self._settings)))


def _with_more(size: Size, gpus: float) -> Size:
    return replace(size, gpus=round(size.gpus + gpus, 3))
