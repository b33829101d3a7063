"""Nodes, taints and tolerations."""

from msgspec import field

from bayplan.model.hami import GPU
from bayplan.model.node import Effect, Node, Taint, Toleration
from bayplan.model.quantity import amounts
from bayplan.objects.errors import FieldError
from bayplan.objects.fields import each, one_of
from bayplan.objects.hami.registration import registration_of
from bayplan.objects.meta import Object, Wire
from bayplan.objects.resources import ResourceList, amounts_of


class WireTaint(Wire, frozen=True, forbid_unknown_fields=True):
    key: str = ""
    value: str = ""
    effect: str = ""
    time_added: str | None = None


class WireToleration(Wire, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    key: str = ""
    operator: str = ""
    value: str = ""
    effect: str = ""
    toleration_seconds: int | None = None


class NodeSpec(Wire, frozen=True):
    taints: tuple[WireTaint, ...] = ()
    unschedulable: bool = False


class NodeStatus(Wire, frozen=True):
    capacity: ResourceList = {}
    allocatable: ResourceList = {}


class NodeObject(Object, frozen=True):
    spec: NodeSpec = field(default_factory=NodeSpec)
    status: NodeStatus = field(default_factory=NodeStatus)


def taint_of(taint: WireTaint) -> Taint:
    if not taint.key:
        raise FieldError("key", "is required")
    return Taint(taint.key, taint.value, _effect(taint.effect))


def toleration_of(toleration: WireToleration) -> Toleration:
    if toleration.operator not in ("", "Equal", "Exists"):
        raise FieldError("operator", f"must be Equal or Exists, not {toleration.operator!r}")
    any_value = toleration.operator == "Exists"
    if any_value and toleration.value:
        raise FieldError("value", "must be empty when the operator is Exists")
    if not any_value and not toleration.key:
        raise FieldError("operator", "must be Exists when the key is empty")
    effect = _effect(toleration.effect) if toleration.effect else None
    return Toleration(toleration.key, None if any_value else toleration.value, effect)


def node_of(node: NodeObject) -> Node:
    taints = each("spec.taints", taint_of, node.spec.taints)
    if node.status.allocatable:
        size = amounts_of(node.status.allocatable, "status.allocatable")
    else:
        size = amounts_of(node.status.capacity, "status.capacity")
    meta, slices = node.metadata, size.get(GPU, 0)
    hami = registration_of(meta.annotations, slices, node.status.capacity.get(GPU, slices))
    if hami and hami.cards:
        size[GPU] = min(slices, sum(card.healthy for card in hami.cards))
    return Node(meta.name, amounts(size), meta.labels, taints, node.spec.unschedulable, hami)


def _effect(text: str) -> Effect:
    return Effect(one_of("effect", text, tuple(Effect)))
