"""The nodes as columns, and the filters that do not depend on other pods."""

from collections import Counter
from collections.abc import Callable, Hashable, Mapping
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from bayplan.model.node import Effect, Node, Taint, Toleration, blocking_taint, relabelled
from bayplan.model.pod import NodeTerm, Shape, Spread
from bayplan.model.selectors import Operator, Requirement, matches
from bayplan.placement.lru import LruCache

Mask: TypeAlias = NDArray[np.bool_]
Integers: TypeAlias = NDArray[np.int64]
Floats: TypeAlias = NDArray[np.float64]

Filter: TypeAlias = Callable[[slice], Mask]
"""Given a slice of rows, says which of those nodes it rejects."""

EVERY_ROW = slice(None)

_CORDON = Taint("node.kubernetes.io/unschedulable", "", Effect.NO_SCHEDULE)


def tolerates_cordon(shape: Shape) -> bool:
    return blocking_taint((_CORDON,), shape.tolerations) is None


def suitability(shape: Shape) -> Hashable:
    """Equal for shapes that the same nodes suit."""
    return shape.tolerations, shape.node_selector, shape.node_terms, shape.closed_nodes


def suits(shape: Shape, node: Node) -> bool:
    """What `NodeTable.suitable` says, for one node."""
    if (node.cordoned and not tolerates_cordon(shape)) or node.name in shape.closed_nodes:
        return False
    if node.taints and blocking_taint(node.taints, shape.tolerations):
        return False
    for key, value in shape.node_selector:
        if node.labels.get(key) != value:
            return False
    return shape.node_terms is None or any(
        (term.labels or term.names)
        and matches(term.labels, node.labels)
        and all(requirement.accepts(node.name) for requirement in term.names)
        for term in shape.node_terms
    )


class Domains(NamedTuple):
    """The nodes grouped by the value of one label."""

    codes: Integers  # of each node's value; 0 where the label is absent
    values: dict[str | None, int]  # to its code, in the order of the codes
    labelled: Mask


class NodeTable:
    """One row for each node, in name order, so that the first of equals is the lowest name.

    No answer that it has given ever changes, so clusters with the same nodes share one. Callers must not write to
    the arrays they get.
    """

    def __init__(self, nodes: Mapping[str, Node]) -> None:
        self.names = sorted(nodes)
        self.rows = {name: row for row, name in enumerate(self.names)}
        self._nodes = [nodes[name] for name in self.names]
        self.cordoned = np.array([node.cordoned for node in self._nodes], np.bool_)
        kinds: dict[tuple[Taint, ...], int] = {}
        self.taint_codes = np.array([kinds.setdefault(node.taints, len(kinds)) for node in self._nodes], np.int64)
        self.taint_sets = list(kinds)
        self.discourages = any(taint.effect is Effect.PREFER_NO_SCHEDULE for taints in kinds for taint in taints)
        self._domains: LruCache[str, Domains] = LruCache(64)
        self._keys_read: set[str] = set()
        self._masks: LruCache[Hashable, Mask] = LruCache(1024)
        self._floats: LruCache[Hashable, Floats] = LruCache(128)

        sizes: dict[Hashable, int] = {}
        self._size_codes = np.array([sizes.setdefault(node.allocatable, len(sizes)) for node in self._nodes], np.int64)
        self._sizes = [dict(self._nodes[row].allocatable) for row in np.unique(self._size_codes, return_index=True)[1]]
        self.offered: Counter[str] = Counter()  # for each resource, how many nodes have some
        for size, count in zip(self._sizes, np.bincount(self._size_codes).tolist(), strict=True):
            self.offered.update({resource: count for resource, amount in size.items() if amount})

    def __len__(self) -> int:
        return len(self.names)

    def relabel(self, node: Node) -> bool:
        """Take the node's new state if it differs only in labels that nobody has asked about. Returns whether so."""
        row = self.rows[node.name]
        keys = relabelled(self._nodes[row], node)
        if keys is None or not keys.isdisjoint(self._keys_read):
            return False
        self._nodes[row] = node
        return True

    def names_of(self, mask: Mask) -> list[str]:
        return [self.names[row] for row in np.flatnonzero(mask).tolist()]

    def size(self, resource: str) -> Integers:
        """A new column of allocatable amounts."""
        return np.array([size.get(resource, 0) for size in self._sizes], np.int64)[self._size_codes]

    def domains(self, key: str) -> Domains:
        def group() -> Domains:
            self._keys_read.add(key)
            values: dict[str | None, int] = {None: 0}
            codes = np.array([values.setdefault(node.labels.get(key), len(values)) for node in self._nodes], np.int64)
            return Domains(codes, values, codes > 0)

        return self._domains.get(key, group)

    def suitable(self, shape: Shape) -> Mask:
        """Where cordon, bookings, taints, selector and node affinity all allow the shape."""

        def judge() -> Mask:
            allowed = self.tolerated(shape.tolerations) & self.selected(shape)
            if shape.closed_nodes:
                allowed &= ~self.named(shape.closed_nodes)
            return allowed if tolerates_cordon(shape) else allowed & ~self.cordoned

        return self._masks.get(("suitable", suitability(shape)), judge)

    def barrier(self, shape: Shape) -> Floats:
        """`suitable` as something to add to a cost: nothing, or infinity."""
        key = ("barrier", suitability(shape))
        return self._floats.get(key, lambda: np.where(self.suitable(shape), 0.0, np.inf))

    def named(self, names: frozenset[str]) -> Mask:
        return self._masks.get(("named", names), lambda: np.array([name in names for name in self.names], np.bool_))

    def tolerated(self, tolerations: tuple[Toleration, ...]) -> Mask:
        def judge() -> Mask:
            allowed = [blocking_taint(taints, tolerations) is None for taints in self.taint_sets]
            return np.array(allowed, np.bool_)[self.taint_codes]

        return self._masks.get(("tolerated", tolerations), judge)

    def selected(self, shape: Shape) -> Mask:
        """Where the node selector and the required node affinity hold."""

        def judge() -> Mask:
            allowed = np.full(len(self), shape.node_terms is None)
            for term in shape.node_terms or ():
                allowed |= self._matching(term)
            for key, value in shape.node_selector:
                allowed &= self._accepting(Requirement(key, Operator.IN, (value,)))
            return allowed

        return self._masks.get(("selected", shape.node_selector, shape.node_terms), judge)

    def labelled(self, keys: tuple[str, ...]) -> Mask:
        """The nodes that have all of these labels."""
        return self._masks.get(("labelled", keys), lambda: np.all([self.domains(key).labelled for key in keys], axis=0))

    def spread_over(self, shape: Shape, spread: Spread, keys: tuple[str, ...]) -> tuple[Mask, Mask]:
        """The nodes whose pods count for one of some constraints with these keys, and the domains of those nodes."""

        def nodes() -> Mask:
            eligible = self.labelled(keys)
            if spread.honours_affinity:
                eligible = eligible & self.selected(shape)
            return eligible & self.tolerated(shape.tolerations) if spread.honours_taints else eligible

        def domains() -> Mask:
            codes, values, _ = self.domains(spread.topology_key)
            return np.bincount(codes[eligible], minlength=len(values)) > 0

        affinity = (shape.node_selector, shape.node_terms) if spread.honours_affinity else None
        terms = keys, affinity, shape.tolerations if spread.honours_taints else None
        eligible = self._masks.get(("eligible", terms), nodes)
        return eligible, self._masks.get(("counted", spread.topology_key, terms), domains)

    def discouraged(self, tolerations: tuple[Toleration, ...]) -> Floats:
        """How many PreferNoSchedule taints each node has that are not tolerated."""

        def untolerated(taint: Taint) -> bool:
            return taint.effect is Effect.PREFER_NO_SCHEDULE and not any(one.tolerates(taint) for one in tolerations)

        def count() -> Floats:
            return np.array([sum(map(untolerated, taints)) for taints in self.taint_sets], np.float64)[self.taint_codes]

        return self._floats.get(("discouraged", tolerations), count)

    def preferred(self, terms: tuple[tuple[int, NodeTerm], ...]) -> Floats:
        """The summed weight of the terms that each node matches."""

        def weigh() -> Floats:
            total = np.zeros(len(self))
            for weight, term in terms:
                total += weight * self._matching(term)
            return total

        return self._floats.get(("preferred", terms), weigh)

    def _matching(self, term: NodeTerm) -> Mask:
        allowed = np.full(len(self), bool(term.labels or term.names))
        for requirement in term.labels:
            allowed &= self._accepting(requirement)
        for requirement in term.names:
            allowed &= _verdicts(requirement, self.rows.get, len(self))
        return allowed

    def _accepting(self, requirement: Requirement) -> Mask:
        codes, values, _ = self.domains(requirement.key)
        if requirement.operator in (Operator.IN, Operator.NOT_IN):
            return _verdicts(requirement, values.get, len(values))[codes]
        return np.array([requirement.accepts(value) for value in values], np.bool_)[codes]


def _verdicts(requirement: Requirement, code_of: Callable[[str], int | None], codes: int) -> Mask:
    """Evaluate In or NotIn for every label value, in time proportional to the values that it lists."""
    listed = np.zeros(codes, np.bool_)
    listed[[code for code in map(code_of, requirement.values) if code is not None]] = True
    return listed if requirement.operator is Operator.IN else ~listed
