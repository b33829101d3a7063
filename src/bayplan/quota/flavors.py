"""Which flavors a pod may use, and what taking them does to it."""

from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache
from itertools import pairwise

from msgspec.structs import replace

from bayplan.model.hami import GPU
from bayplan.model.node import blocking_taint
from bayplan.model.pod import NodeTerm, Pod, Shape
from bayplan.model.pod_admission import AssumedToleration
from bayplan.model.queues import Flavor, Queue
from bayplan.model.racks import Rule, TopologyConstraint
from bayplan.model.refusals import Code, Refusal
from bayplan.model.selectors import Operator, Requirement, labels_of, matches


@lru_cache(maxsize=8192)
def mismatch(flavor: Flavor, shape: Shape) -> Refusal | None:
    """Why a pod may not use a flavor, if so. Selectors are checked only on the labels that the flavor sets."""
    written = tuple(each for each in shape.tolerations if not isinstance(each, AssumedToleration))
    if taint := blocking_taint(flavor.taints, written + flavor.tolerations):
        return Refusal(Code.FLAVOR_TAINT, str(taint), flavor=flavor.name)
    labels = dict(flavor.node_labels)
    selected = all(labels.get(key, value) == value for key, value in shape.node_selector)
    if selected and shape.node_terms:
        selected = any(matches(tuple(r for r in term.labels if r.key in labels), labels) for term in shape.node_terms)
    if selected:
        return None
    return Refusal(Code.FLAVOR_SELECTOR, ",".join(f"{k}={v}" for k, v in flavor.node_labels), flavor=flavor.name)


def topology_mismatch(
    flavor: Flavor, pod: Pod, resources: Iterable[str], queue: Queue, known: Mapping[str, Flavor]
) -> Refusal | None:
    """A pod set that asks for no topology takes a flavor with one only where its queue has no other sort."""

    def refusal(rule: Rule, subject: str = "", where: str = flavor.topology) -> Refusal:
        return Refusal(Code.FLAVOR_TOPOLOGY, subject, where=where, flavor=flavor.name, cause=rule.value)

    if not (asked := pod.topology_constraint):
        others = (known.get(name, flavor) for group in queue.groups for name in group.flavors)
        return refusal(Rule.ONLY_ON_REQUEST) if flavor.topology and not all(each.topology for each in others) else None
    if not flavor.topology:
        asked_of_nodes = {*dict(pod.shape.requests), *([GPU] if pod.shape.vgpus else [])}
        only_quota = queue.bounds or asked_of_nodes.isdisjoint(resources)
        return None if only_quota else refusal(Rule.NO_TOPOLOGY)
    if unknown := [level for level in asked.named if level not in flavor.levels]:
        return refusal(Rule.NO_LEVEL, unknown[0])
    for outer, inner in pairwise(asked.named):
        if flavor.levels.index(inner) < flavor.levels.index(outer):
            return refusal(Rule.LEVEL_ORDER, inner, outer)
    return None


def conflict(flavor: Flavor, taken: Sequence[Flavor]) -> Refusal | None:
    """No node can be of two flavors that give one label different values, or be placed by two topologies."""
    for other in taken:
        if flavor.topology and other.topology not in ("", flavor.topology):
            return Refusal(Code.FLAVOR_TOPOLOGY, where=other.name, flavor=flavor.name, cause=Rule.TWO_TOPOLOGIES.value)
        labels = dict(other.node_labels)
        for key, value in flavor.node_labels:
            if labels.get(key, value) != value:
                return Refusal(Code.FLAVOR_CONFLICT, key, where=other.name, flavor=flavor.name)
    return None


def flavored(pod: Pod, flavors: tuple[Flavor, ...]) -> Pod:
    """The pod as it will be created once its job carries the flavors' labels and tolerations."""
    shape = _flavored(pod.shape, flavors)
    for flavor in flavors:
        if flavor.levels:
            return replace(
                pod,
                shape=shape,
                topology_constraint=replace(pod.topology_constraint or TopologyConstraint(), topology=flavor.levels),
            )
    return pod if shape is pod.shape else replace(pod, shape=shape)


@lru_cache(maxsize=8192)
def _flavored(shape: Shape, flavors: tuple[Flavor, ...]) -> Shape:
    selector = dict(shape.node_selector)
    tolerations = dict.fromkeys(shape.tolerations)
    for flavor in flavors:
        selector.update(flavor.node_labels)
        tolerations.update(dict.fromkeys(flavor.tolerations))
    result = replace(shape, node_selector=labels_of(selector), tolerations=tuple(tolerations))
    if labelled := tuple(Requirement(level, Operator.EXISTS) for flavor in flavors for level in flavor.levels):
        terms = (NodeTerm(),) if shape.node_terms is None else [t for t in shape.node_terms if t.labels or t.names]
        result = replace(result, node_terms=tuple(replace(term, labels=term.labels + labelled) for term in terms))
    return shape if result == shape else result
