"""Why nodes refuse a pod."""

from collections import Counter
from collections.abc import Iterable, Iterator

import numpy as np
from msgspec.structs import replace

from bayplan.model.node import blocking_taint
from bayplan.model.pod import NodeTerm, Shape
from bayplan.model.refusals import Code, Refusal
from bayplan.model.selectors import Operator, Requirement
from bayplan.placement.free_resources import FreeResources, needs_of
from bayplan.placement.inter_pod import InterPodRules
from bayplan.placement.table import EVERY_ROW, Filter, Mask, NodeTable, tolerates_cordon

_MOST_OF_A_KIND = 4
_MOST_LISTED = 4

# The nodes that passed the most filters say the most about what would have to change.
_MOST_TELLING_FIRST = (
    Code.POD_ANTI_AFFINITY,
    Code.POD_AFFINITY,
    Code.SPREAD,
    Code.RESOURCES,
    Code.HOST_PORT,
    Code.NODE_SIZE,
    Code.NODE_SELECTOR,
    Code.TAINT,
    Code.CORDONED,
)


def node_refusals(shape: Shape, resources: FreeResources, inter_pod: InterPodRules) -> list[Refusal]:
    """The filters run in kube-scheduler's order, and each strikes the nodes that it refuses from `left`."""
    table = resources.table
    left = np.ones(len(table), np.bool_)
    found: list[Refusal] = []
    if not tolerates_cordon(shape):
        found += _strike(left, [(table.cordoned.__getitem__, Refusal(Code.CORDONED))])
    found += _strike_tainted(left, shape, table)
    found += _strike(
        left, [(lambda rows: ~table.selected(shape)[rows], Refusal(Code.NODE_SELECTOR, _asked_of_nodes(shape)))]
    )
    found += _strike(left, inter_pod.port_filters())
    found += _strike_short(left, shape, resources)
    found += _strike(left, inter_pod.topology_filters())
    found.sort(key=lambda refusal: (-refusal.preemptible, -refusal.count, refusal.subject))
    return [
        refusal
        for code in _MOST_TELLING_FIRST
        for refusal in [refusal for refusal in found if refusal.code is code][:_MOST_OF_A_KIND]
    ]


def _strike(left: Mask, filters: Iterable[tuple[Filter, Refusal]]) -> list[Refusal]:
    counts: Counter[Refusal] = Counter()
    for rejects, refusal in filters:
        rejected = rejects(EVERY_ROW)
        counts[refusal] += int(np.count_nonzero(left & rejected))
        left &= ~rejected
    return [replace(refusal, count=count) for refusal, count in counts.items() if count]


def _strike_tainted(left: Mask, shape: Shape, table: NodeTable) -> list[Refusal]:
    tolerated = table.tolerated(shape.tolerations)
    codes, sizes = np.unique(table.taint_codes[left & ~tolerated], return_counts=True)
    counts: Counter[str] = Counter()
    for code, size in zip(codes.tolist(), sizes.tolist(), strict=True):
        counts[str(blocking_taint(table.taint_sets[code], shape.tolerations))] += size
    left &= tolerated
    return [Refusal(Code.TAINT, taint, count=count) for taint, count in counts.items()]


def _strike_short(left: Mask, shape: Shape, resources: FreeResources) -> list[Refusal]:
    needs = needs_of(shape.requests)
    sizes = {resource: resources.table.size(resource) for resource in needs}
    large_enough = np.all([sizes[resource] >= needed for resource, needed in needs.items()], axis=0)
    judged = left.copy()
    found = []
    for resource, needed in needs.items():
        size, free = sizes[resource], resources.free(resource)
        short = judged & (free < needed)
        left &= ~short
        for code, nodes, amounts in (
            (Code.RESOURCES, short & (size >= needed), free),
            (Code.NODE_SIZE, short & (size < needed), size),
        ):
            if count := int(np.count_nonzero(nodes)):
                row = int(np.where(nodes, amounts, -1).argmax())
                curable = bool((nodes & large_enough).any())
                where = resources.table.names[row]
                found.append(Refusal(code, resource, needed, amounts.item(row), count, where, preemptible=curable))
    return found


def _asked_of_nodes(shape: Shape) -> str:
    """The shape's node selector and affinity, in the syntax of `kubectl get nodes -l` as far as that goes."""
    parts = [f"{key}={value}" for key, value in shape.node_selector]
    if shape.node_terms is not None:
        alternatives = _listed([_spell_term(term) for term in shape.node_terms or (NodeTerm(),)], " or ")
        parts.append(f"({alternatives})" if parts and len(shape.node_terms) > 1 else alternatives)
    return ",".join(parts)


def _spell_term(term: NodeTerm) -> str:
    return ",".join(_spell_requirements((*term.labels, *term.names))) or "an empty or invalid term"


def _spell_requirements(requirements: Iterable[Requirement]) -> Iterator[str]:
    for requirement in requirements:
        key, values = requirement.key, _listed(requirement.values, ",")
        single = len(requirement.values) == 1
        yield {
            Operator.IN: f"{key}={values}" if single else f"{key} in ({values})",
            Operator.NOT_IN: f"{key}!={values}" if single else f"{key} notin ({values})",
            Operator.EXISTS: key,
            Operator.DOES_NOT_EXIST: f"!{key}",
            Operator.GREATER: f"{key}>{values}",
            Operator.LESS: f"{key}<{values}",
        }[requirement.operator]


def _listed(items: Iterable[str], separator: str) -> str:
    listed = list(items)
    if len(listed) > _MOST_LISTED + 1:
        listed[_MOST_LISTED:] = [f"{len(listed) - _MOST_LISTED} more"]
    return separator.join(listed)
