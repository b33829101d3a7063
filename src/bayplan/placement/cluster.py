"""Nodes, the pods on them, and where one more could go."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain
from weakref import WeakKeyDictionary

import numpy as np

from bayplan.model.node import Node
from bayplan.model.pod import Pod, PodTerm, Shape
from bayplan.model.quantity import PODS
from bayplan.model.refusals import Code, Refusal
from bayplan.model.settings import Strategy
from bayplan.placement.block_minima import apply_filters, cheapest, cheapest_first
from bayplan.placement.card_columns import CardColumns, CardSource, CardStock, Demands
from bayplan.placement.free_resources import FreeResources, needs_of
from bayplan.placement.inter_pod import InterPodRules
from bayplan.placement.lru import LruCache
from bayplan.placement.pod_index import PodIndex
from bayplan.placement.preferences import score_terms, weighted_score
from bayplan.placement.racks import DomainCapacity, Racks
from bayplan.placement.refusals import node_refusals
from bayplan.placement.rule_bounds import RuleBounds
from bayplan.placement.table import EVERY_ROW, Floats, Integers, NodeTable, suits
from bayplan.placement.typical_pods import TypicalPods

_RACKS: WeakKeyDictionary[NodeTable, LruCache[tuple[str, ...], Racks]] = WeakKeyDictionary()


class Cluster:
    """Every answer depends only on the nodes, namespaces and pods that are present; ties go to the lowest name.

    Changes are recorded by node name in plain Python. The columns catch up when a question needs them: row by row
    after pods came or went, and all at once after any number of nodes changed. A label that nothing has asked about
    changes no column.
    """

    def __init__(self, strategy: Strategy = Strategy.PACK) -> None:
        self._strategy = strategy
        self._nodes: dict[str, Node] = {}
        self._sizes: dict[str, dict[str, int]] = {}
        self._used: dict[str, dict[str, int]] = {}  # only for nodes with pods, known or not
        self._touched: set[str] = set()
        self._pod_index = PodIndex()
        self.typical = TypicalPods()  # its owner counts them, so that no what-if changes them
        self._card_source: CardSource = lambda _: None
        self.card_stocks: dict[str, CardStock] = {}  # by node; see `set_cards`
        self._built_table: NodeTable | None = None
        self._built_free: FreeResources | None = None
        self._emptied: Cluster | None = None

    @property
    def nodes(self) -> Mapping[str, Node]:
        return self._nodes

    def set_node(self, node: Node) -> bool:
        """Add or update a node, and return whether anything changed."""
        if (old := self._nodes.get(node.name)) == node:
            return False
        self._nodes[node.name] = node
        if not old or old.allocatable != node.allocatable:
            self._sizes[node.name] = dict(node.allocatable)
            self._built_table = self._built_free = self._emptied = None
        elif not (self._built_table and self._built_table.relabel(node)):
            self._built_table = self._emptied = None  # packing costs depend on resources alone, and stay
        elif self._emptied:
            self._emptied._nodes[node.name] = node
        return True

    def remove_node(self, name: str) -> None:
        """The node's pods are remembered, and count again if it returns."""
        if self._nodes.pop(name, None):
            del self._sizes[name]
            self.card_stocks.pop(name, None)
            self._built_table = self._built_free = self._emptied = None

    def set_cards(self, node: str, stock: CardStock | None) -> None:
        """Record which cards plugins hand out on a known node."""
        if self.card_stocks.get(node) != stock:
            self._built_free = self._emptied = None
            if stock:
                self.card_stocks[node] = stock
            else:
                del self.card_stocks[node]
        elif stock:
            self.cards_changed((node,))

    def read_cards_from(self, source: CardSource) -> None:
        """It is asked about a node that has cards whenever pods have come or gone there."""
        self._card_source = source
        if self._built_free and self._built_free.cards:
            self._built_free.cards.source = source

    def cards_changed(self, nodes: Iterable[str]) -> None:
        """The free shares on these nodes have changed, though no pod came or went."""
        if self._built_free:
            self._touched.update(nodes)

    def card_samples(self) -> Sequence[str]:
        """A node for each kind of card. `Demands` are given for these."""
        return cards.samples if (cards := self._free.cards) else ()

    def set_namespace(self, name: str, labels: Mapping[str, str] | None) -> None:
        """Record a namespace's labels, or with None its deletion."""
        self._pod_index.set_namespace(name, labels)
        if self._emptied:
            self._emptied.set_namespace(name, labels)

    def add(self, pod: Pod, node: str) -> None:
        """Count a pod on a node, unchecked: the node may be overcommitted, or not known."""
        used = self._used.get(node)
        if used is None:
            used = self._used[node] = {PODS: 0}
        used[PODS] += 1
        for resource, amount in pod.shape.requests:
            used[resource] = used.get(resource, 0) + amount
        if self._built_free:
            self._touched.add(node)
        self._pod_index.change(pod, node, 1)

    def remove(self, pod: Pod, node: str) -> None:
        """Undoes one `add` of an equal pod."""
        used = self._used[node]
        used[PODS] -= 1
        for resource, amount in pod.shape.requests:
            used[resource] -= amount
        if not used[PODS]:
            del self._used[node]
        if self._built_free:
            self._touched.add(node)
        self._pod_index.change(pod, node, -1)

    def best(self, pod: Pod) -> str | None:
        """The feasible node with the highest score, and of those the lowest packing cost."""
        if not self._nodes:
            return None
        table, inter_pod = self._table, self._inter_pod(pod)
        if terms := score_terms(pod.shape, table, inter_pod):
            costs = self._costs(pod.shape, inter_pod)
            scores = weighted_score(terms, costs)
            row = None if scores is None else cheapest(np.where(scores == scores.max(), costs, np.inf))
        else:
            row = self._free.cheapest(pod.shape, inter_pod.filters())
        return None if row is None else table.names[row]

    def one_on_each(self, pod: Pod, count: int) -> tuple[str, ...] | None:
        """What `best` would give pod after pod, where that is simply the cheapest nodes, as for whole-node pods."""
        if self.related(pod) or score_terms(pod.shape, self._table, self._inter_pod(pod)):
            return None
        copies = self._copies(pod)
        if not 0 < count <= copies.sum() or copies.max() > 1:
            return None
        rows = np.flatnonzero(copies)
        costs = self._free.costs(pod.shape.requests, pod.shape.node_order)[rows]
        return tuple(map(self._table.names.__getitem__, rows[np.argsort(costs, kind="stable")[:count]].tolist()))

    def tiers(self, pod: Pod, demands: Demands = ()) -> Iterator[Iterator[str]]:
        """The feasible nodes, best first, in groups of equal score."""
        if not self._nodes:
            return
        costs, scores = self._scores(pod, demands)
        if scores is None:
            yield map(self._table.names.__getitem__, chain.from_iterable(cheapest_first(costs)))
            return
        rows = np.flatnonzero(costs < np.inf)
        rows = rows[np.lexsort((costs[rows], -scores[rows]))]
        for tier in np.split(rows, np.flatnonzero(np.diff(scores[rows])) + 1):
            yield map(self._table.names.__getitem__, tier.tolist())

    def feasible(self, pod: Pod) -> list[str]:
        return self._table.names_of(self._costs(pod.shape, self._inter_pod(pod)) < np.inf)

    def fits(self, pod: Pod, node: str) -> bool:
        shape = pod.shape
        if not self.suits(shape, node):
            return False
        size, used = self._sizes[node], self._used.get(node, {})
        for resource, amount in (*shape.requests, (PODS, 1)):
            if amount and amount + used.get(resource, 0) > size.get(resource, 0):
                return False
        if any(node in users.counts for port in shape.ports for users in self._pod_index.clashing(port)):
            return False
        if not (shape.spread or shape.affinity or shape.anti_affinity or self.repels(pod)):
            return True
        row = self._table.rows[node]
        return not any(rejects(slice(row, row + 1))[0] for rejects, _ in self._inter_pod(pod).topology_filters())

    def suits(self, shape: Shape, node: str) -> bool:
        """Whether the node exists, and its cordon, taints and labels allow the shape."""
        found = self._nodes.get(node)
        return found is not None and suits(shape, found)

    def suitable(self, shape: Shape) -> list[str]:
        return self._table.names_of(self._table.suitable(shape))

    def room_for(self, pod: Pod) -> int:
        """At most how many more such pods fit. Pod affinity and spread are left out, and can only lower it."""
        return int(self._copies(pod).sum())

    def columns(self, pods: Sequence[Pod], resources: Sequence[str]) -> tuple[list[str], Integers, Integers]:
        """Node names, and two tables by node: how many of each pod fit, and how much of each resource is free."""
        copies, free = [self._copies(pod) for pod in pods], [self._free.free(each) for each in resources]
        return self._table.names, np.array(copies).T, np.array(free).T

    def rule_bounds(self, sets: Sequence[tuple[Pod, int]]) -> RuleBounds:
        """For a gang: each pod set's template, and how many pods it has."""
        each_needs = [needs_of(pod.shape.requests) for pod, _ in sets]
        resources = sorted({resource for each in each_needs for resource in each})
        needs = np.array([[each.get(resource, 0) for resource in resources] for each in each_needs], np.int64)
        copies, free = [self._copies(pod) for pod, _ in sets], np.array([self._free.free(each) for each in resources])
        return RuleBounds(self._table, self._pod_index, sets, copies, needs, free)

    def selects(self, term: PodTerm, pod: Pod) -> bool:
        return self._pod_index.selects(term, pod)

    def racks(self, levels: tuple[str, ...]) -> Racks:
        table = self._table
        return _RACKS.setdefault(table, LruCache(16)).get(levels, lambda: Racks(table, levels))

    def domain_capacity(self, pod: Pod, levels: tuple[str, ...], slices: Mapping[int, int]) -> DomainCapacity:
        """How many more such pods fit in each topology domain."""
        return DomainCapacity(self.racks(levels), self._copies(pod), slices)

    def most_preferred(self, pod: Pod) -> list[str] | None:
        """The feasible nodes with the highest score. None if no preference applies to the pod."""
        costs, scores = self._scores(pod) if self._nodes else (None, None)
        if costs is None or scores is None:
            return None
        return self._table.names_of((scores == scores.max()) & (costs < np.inf))

    def free(self, node: str) -> dict[str, int]:
        """What is free of each resource that the node lists; negative where it is overcommitted."""
        used = self._used.get(node, {})
        return {resource: size - used.get(resource, 0) for resource, size in self._sizes.get(node, {}).items()}

    def overcommitted(self, node: str) -> bool:
        size = self._sizes.get(node, {})
        return any(amount > size.get(resource, 0) for resource, amount in self._used.get(node, {}).items())

    def repels(self, pod: Pod) -> bool:
        """Whether some present pod's required anti-affinity selects this one."""
        return any(found.weight is None for found in self._pod_index.selecting(pod))

    def topology_keys(self) -> set[str]:
        """The node labels by which present pods attract or repel others."""
        return self._pod_index.topology_keys()

    def related(self, pod: Pod) -> bool:
        """Whether the pod has affinity or spread rules, or a placed pod's affinity term selects it."""
        shape = pod.shape
        own = shape.spread or shape.affinity or shape.anti_affinity or shape.preferred_pod_terms
        return bool(own or self._pod_index.selecting(pod))

    def refusals(self, pod: Pod) -> list[Refusal]:
        """Why nodes refuse the pod. A node counts under the first filter that it fails, or each short resource."""
        if not self._nodes:
            return [Refusal(Code.NO_NODES)]
        return node_refusals(pod.shape, self._free, self._inter_pod(pod))

    def emptied(self) -> "Cluster":
        """The same nodes and namespaces with no pods. It is shared between calls, so undo what you add to it."""
        if self._emptied is None:
            self._emptied = self._with_same_nodes(self._pod_index.emptied())
        return self._emptied

    def copy(self) -> "Cluster":
        twin = self._with_same_nodes(self._pod_index.copy())
        twin._used = {node: dict(used) for node, used in self._used.items()}
        twin.typical = self.typical.copy()
        return twin

    def _with_same_nodes(self, pod_index: PodIndex) -> "Cluster":
        twin = Cluster(self._strategy)
        twin._nodes, twin._sizes = dict(self._nodes), dict(self._sizes)
        twin._built_table, twin.card_stocks = self._table, dict(self.card_stocks)
        twin._pod_index = pod_index
        return twin

    @property
    def _table(self) -> NodeTable:
        if self._built_table is None:
            self._built_table = NodeTable(self._nodes)
        return self._built_table

    @property
    def _free(self) -> FreeResources:
        if self._built_free is None:
            table = self._table
            cards = CardColumns(table, self.card_stocks, self._card_source) if self.card_stocks else None
            self._built_free = FreeResources(table, self._strategy, self._used, self._touched, self.typical, cards)
        elif self._built_free.table is not self._built_table:
            self._built_free.use_table(self._table)
        return self._built_free

    def _copies(self, pod: Pod) -> Integers:
        shape = pod.shape
        allowed = self._table.suitable(shape) & self._free.fitting(shape)
        for rejects, _ in self._inter_pod(pod).port_filters() if shape.ports else ():
            allowed &= ~rejects(EVERY_ROW)
        copies = allowed.astype(np.int64)
        if not shape.ports:
            copies[allowed] = self._free.copies(shape.requests, allowed)
        return copies

    def _inter_pod(self, pod: Pod) -> InterPodRules:
        return InterPodRules(pod, self._pod_index, self._table)

    def _costs(self, shape: Shape, inter_pod: InterPodRules, demands: Demands = ()) -> Floats:
        """A new column of packing costs, infinite where any filter refuses."""
        costs = self._free.costs(shape.requests, shape.node_order, demands) + self._table.barrier(shape)
        return apply_filters(costs, inter_pod.filters())

    def _scores(self, pod: Pod, demands: Demands = ()) -> tuple[Floats, Floats | None]:
        inter_pod = self._inter_pod(pod)
        costs = self._costs(pod.shape, inter_pod, demands)
        return costs, weighted_score(score_terms(pod.shape, self._table, inter_pod), costs)
