"""Cluster Autoscaler's status ConfigMap, Karpenter's NodePools, and the Events with which both answer a pod."""

import re
from collections.abc import Callable
from contextlib import suppress
from enum import IntEnum
from typing import Any, NamedTuple

import msgspec
from msgspec import Struct, field

from bayplan.model.clock import Millis
from bayplan.model.selectors import Labels, Operator, Requirement, Selector
from bayplan.objects.bodies import found_at
from bayplan.objects.conditions import moment
from bayplan.objects.errors import FieldError
from bayplan.objects.meta import Encoded, Json, Kind, Object, Wire, decode, decode_at

STATUS_NAMESPACE, STATUS_NAME = "kube-system", "cluster-autoscaler-status"
STATUS = Kind("ConfigMap", "v1", "configmaps", True, f"metadata.name={STATUS_NAME}")
NODE_POOL = Kind("NodePool", "karpenter.sh/v1", "nodepools", namespaced=False)
ANSWER = Kind(
    "Event", "v1", "events", True, "involvedObject.kind=Pod,reason!=Scheduled,source!=bayplan,source!=kubelet"
)

EXPENDABLE_BELOW = -10
"""Cluster Autoscaler's default: it adds no node for a pod of a lower priority, and does not say so."""

_LONGEST_MESSAGE = 300
_GROWING = re.compile(r"scaleUp:\s+(?:status:\s+)?InProgress", re.IGNORECASE)  # as YAML since 1.30, and as text before
# Karpenter gives a node these whatever its pool says. Any other label comes from the pool alone.
_WELL_KNOWN = re.compile(
    r"(beta\.)?kubernetes\.io/(arch|os|instance-type)|node\.kubernetes\.io/(instance-type|windows-build)"
    r"|(topology|failure-domain)\.[^/]+/.+|karpenter\.[^/]+/.+|kubernetes\.azure\.com/(sku-.+|scalesetpriority)"
    r"|eks\.amazonaws\.com/(instance-.+|compute-type)"
)


class Status(Struct, frozen=True):
    growing: bool  # it has asked its cloud for nodes that have yet to come


class NodePool(Struct, frozen=True):
    rules: Selector  # what holds for the labels of each node that it makes
    grows: bool

    def could_make(self, labels: Labels) -> bool:
        return self.grows and all(self._could_have(key, value) for key, value in labels)

    def _could_have(self, key: str, value: str) -> bool:
        rules = [rule for rule in self.rules if rule.key == key]
        return all(rule.accepts(value) for rule in rules) if rules else bool(_WELL_KNOWN.fullmatch(key))


class Autoscaler(IntEnum):
    CLUSTER_AUTOSCALER = 0
    KARPENTER = 1


class Answer(NamedTuple):
    pod: str  # the Event's namespace and the pod's uid, so that no tenant can answer for another's pods
    by: Autoscaler
    at: Millis
    accepted: bool
    message: str


class _Rule(Wire, frozen=True):
    key: str
    operator: str
    values: tuple[str, ...] = ()


class _NodeSpec(Wire, frozen=True):
    requirements: tuple[_Rule, ...] = ()


class _Template(Object, frozen=True):
    spec: _NodeSpec = _NodeSpec()


class _PoolSpec(Wire, frozen=True):
    template: _Template = field(default_factory=_Template)
    replicas: int | None = None  # a static pool, which pods do not grow


class _Pool(Object, frozen=True):
    spec: _PoolSpec = field(default_factory=_PoolSpec)


class _Party(Wire, frozen=True):
    uid: str = ""
    component: str = ""


class _Event(Object, frozen=True):
    involved_object: _Party = _Party()
    source: _Party = _Party()
    reporting_component: str = ""
    reason: str = ""
    message: str = ""
    last_timestamp: str | None = None


def kind_in_file(body: Json, kind: Kind | None) -> Kind | None:
    """The kind to read an object in a file as. Only one ConfigMap is the status, and few Events are answers."""
    if kind and kind.plural == STATUS.plural and found_at(body, ("metadata", "name")) == STATUS_NAME:
        return STATUS
    if kind is ANSWER:
        with suppress(FieldError):
            return ANSWER if read_answer(msgspec.json.encode(body)) else None
        return None
    return kind


def read_status(data: Encoded) -> Status:
    return Status(bool(_GROWING.search(decode_at(data, "data.status", str, ""))))


def read_node_pool(data: Encoded) -> NodePool:
    pool = decode(data, _Pool)
    meta, template = pool.metadata, pool.spec.template
    given = template.metadata.labels | {"karpenter.sh/nodepool": meta.name}
    rules = [Requirement(key, Operator.IN, (value,)) for key, value in given.items()]
    rules += map(_requirement, template.spec.requirements)
    return NodePool(tuple(rules), pool.spec.replicas is None and not meta.deletion_timestamp)


def _requirement(rule: _Rule) -> Requirement:
    if rule.operator in ("Gte", "Lte") and len(rule.values) == 1 and re.fullmatch("[0-9]{1,18}", rule.values[0]):
        operator, step = (Operator.GREATER, -1) if rule.operator == "Gte" else (Operator.LESS, 1)
        return Requirement(rule.key, operator, (str(int(rule.values[0]) + step),))
    if rule.operator not in tuple(Operator):
        raise FieldError("spec.template.spec.requirements", f"cannot read the operator {rule.operator!r} on {rule.key}")
    return Requirement(rule.key, Operator(rule.operator), rule.values)


def read_answer(data: Encoded) -> Answer | None:
    """None for any other Event."""
    event = decode(data, _Event)
    by_karpenter = "karpenter" in (event.source.component or event.reporting_component)
    yes, no = ("Nominated", "FailedScheduling") if by_karpenter else ("TriggeredScaleUp", "NotTriggerScaleUp")
    if event.reason not in (yes, no):
        return None
    at = moment(event.last_timestamp or event.metadata.creation_timestamp, "lastTimestamp")
    by = Autoscaler.KARPENTER if by_karpenter else Autoscaler.CLUSTER_AUTOSCALER
    pod = f"{event.metadata.namespace}/{event.involved_object.uid}"
    return Answer(pod, by, at, event.reason == yes, event.message[:_LONGEST_MESSAGE])


READERS: dict[Kind, Callable[[Encoded], Any]] = {STATUS: read_status, NODE_POOL: read_node_pool, ANSWER: read_answer}
