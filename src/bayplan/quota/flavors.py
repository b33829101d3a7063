"""Which flavors a pod may use, and what taking them does to it."""

from collections.abc import Sequence
from functools import lru_cache

from msgspec.structs import replace

from bayplan.model.node import blocking_taint
from bayplan.model.pod import Pod, Shape
from bayplan.model.queues import Flavor
from bayplan.model.refusals import Code, Refusal
from bayplan.model.selectors import labels_of, matches


@lru_cache(maxsize=8192)
def mismatch(flavor: Flavor, shape: Shape) -> Refusal | None:
    """A pod's selectors are judged only on the labels that the flavor sets: its nodes may have any others."""
    if taint := blocking_taint(flavor.taints, shape.tolerations + flavor.tolerations):
        return Refusal(Code.FLAVOR_TAINT, str(taint), flavor=flavor.name)
    labels = dict(flavor.node_labels)
    selected = all(labels.get(key, value) == value for key, value in shape.node_selector)
    if selected and shape.node_terms:
        selected = any(matches(tuple(r for r in term.labels if r.key in labels), labels) for term in shape.node_terms)
    if selected:
        return None
    return Refusal(Code.FLAVOR_SELECTOR, ",".join(f"{k}={v}" for k, v in flavor.node_labels), flavor=flavor.name)


def conflict(flavor: Flavor, taken: Sequence[Flavor]) -> Refusal | None:
    """No node can be of two flavors that give one label different values."""
    for other in taken:
        labels = dict(other.node_labels)
        for key, value in flavor.node_labels:
            if labels.get(key, value) != value:
                return Refusal(Code.FLAVOR_CONFLICT, key, where=other.name, flavor=flavor.name)
    return None


def flavored(pod: Pod, flavors: tuple[Flavor, ...]) -> Pod:
    """The pod as it will be created once its job carries the flavors' labels and tolerations."""
    shape = _flavored(pod.shape, flavors)
    return pod if shape is pod.shape else replace(pod, shape=shape)


@lru_cache(maxsize=8192)
def _flavored(shape: Shape, flavors: tuple[Flavor, ...]) -> Shape:
    selector = dict(shape.node_selector)
    tolerations = dict.fromkeys(shape.tolerations)
    for flavor in flavors:
        selector.update(flavor.node_labels)
        tolerations.update(dict.fromkeys(flavor.tolerations))
    result = replace(shape, node_selector=labels_of(selector), tolerations=tuple(tolerations))
    return shape if result == shape else result
