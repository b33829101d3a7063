"""Volcano's Queue."""

from collections.abc import Iterator
from typing import Annotated

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from bayplan.frontends.volcano.keys import ROOT_QUEUE
from bayplan.frontends.volcano.unhonoured import Unhonoured, in_annotations
from bayplan.model.quantity import CPU, MEMORY
from bayplan.objects.errors import FieldError
from bayplan.objects.meta import Encoded, Json, Meta, Object, Wire, decode, decode_at
from bayplan.objects.resources import ResourceList, amounts_of
from bayplan.objects.strict import Int32

_DEVICE_CLASS = "deviceclass/"


class VolcanoQueue(Struct, frozen=True):
    metadata: Meta
    parent: str = ROOT_QUEUE
    weight: int = 1
    priority: int = 0
    reclaimable: bool = True
    capability: dict[str, int] = {}
    deserved: dict[str, int] = {}
    guarantee: dict[str, int] = {}
    state: str = ""  # Closed, Closing or Unknown; empty while it is open
    allocated: ResourceList = {}  # as its status has it
    unhonoured: tuple[Unhonoured, ...] = ()
    problem: str = ""

    @property
    def meaning(self) -> "VolcanoQueue":
        """Without what a write of its usage changes."""
        return replace(self, metadata=Meta(), allocated={})


class _Guarantee(Wire, frozen=True):
    resource: ResourceList = {}


class _Spec(Wire, frozen=True):
    parent: str = ""
    weight: Annotated[int, msgspec.Meta(ge=0, le=65535)] = 1
    priority: Int32 = 0
    reclaimable: bool = True
    capability: ResourceList = {}
    deserved: ResourceList = {}
    guarantee: _Guarantee = _Guarantee()
    affinity: dict[str, dict[str, list[str]]] = {}
    extend_clusters: tuple[Json, ...] = ()
    dequeue_strategy: str = ""


class _Status(Wire, frozen=True):
    state: str = ""
    allocated: ResourceList | None = None


def read_queue(data: Encoded) -> VolcanoQueue:
    """An invalid one has a `problem`, and admits nothing."""
    meta, status = decode(data, Object).metadata, decode_at(data, "status", _Status, _Status())
    try:
        spec = decode_at(data, "spec", _Spec, _Spec())
        capability = _amounts(spec.capability, "spec.capability")
        return VolcanoQueue(
            meta,
            spec.parent or ROOT_QUEUE,
            spec.weight or 1,
            spec.priority,
            spec.reclaimable,
            {name: most for name, most in capability.items() if most or name not in (CPU, MEMORY)},  # 0 is no limit
            _amounts(spec.deserved, "spec.deserved"),
            _amounts(spec.guarantee.resource, "spec.guarantee.resource"),
            "" if status.state == "Open" else status.state,
            status.allocated or {},
            (*in_annotations(meta.annotations), *_unhonoured(spec)),
        )
    except FieldError as error:
        return VolcanoQueue(meta, allocated=status.allocated or {}, problem=str(error))


def _amounts(given: ResourceList, field: str) -> dict[str, int]:
    return {name: amount for name, amount in amounts_of(given, field).items() if _DEVICE_CLASS not in name}


def _unhonoured(spec: _Spec) -> Iterator[Unhonoured]:
    for name, terms in spec.affinity.items():
        if any(terms.values()):
            required = any(groups for when, groups in terms.items() if when.startswith("required"))
            yield Unhonoured(f"spec.affinity.{name}", "a node group", required)
    if spec.extend_clusters:
        yield Unhonoured("spec.extendClusters", "forwarding to other clusters", required=True)
    if spec.dequeue_strategy == "fifo":
        yield Unhonoured("spec.dequeueStrategy", "strict FIFO")
    lists = {"capability": spec.capability, "deserved": spec.deserved, "guarantee.resource": spec.guarantee.resource}
    for field, given in lists.items():
        for name in (name for name in given if _DEVICE_CLASS in name):
            yield Unhonoured(f"spec.{field}[{name}]", "quota by device class")
