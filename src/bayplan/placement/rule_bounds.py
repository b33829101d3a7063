"""Quick proofs that a gang's own anti-affinity, spread or affinity leaves it too little room."""

from collections.abc import Sequence

import numpy as np

from bayplan.model.pod import Pod, PodTerm, Spread
from bayplan.model.selectors import matches
from bayplan.placement.inter_pod import InterPodRules, as_own
from bayplan.placement.pod_index import PodIndex
from bayplan.placement.table import EVERY_ROW, Floats, Integers, Mask, NodeTable


class RuleBounds:
    """Upper bounds by topology domain, for pod sets that all run at once. Each costs a few passes over the nodes."""

    def __init__(
        self,
        table: NodeTable,
        pod_index: PodIndex,
        sets: Sequence[tuple[Pod, int]],
        copies: Sequence[Integers],
        needs: Integers,
        free: Integers,
    ) -> None:
        """`copies` is by pod set and node, `needs` by pod set and resource, and `free` by resource and node."""
        self._table = table
        self._pod_index = pod_index
        self._pods = [pod for pod, _ in sets]
        self._rules = [InterPodRules(pod, pod_index, table) for pod in self._pods]
        self._counts: Integers = np.array([count for _, count in sets], np.int64)
        self._needs = needs
        self._free = free
        self._most: Integers = np.minimum(np.array(copies), self._counts[:, None])
        for most, rules in zip(self._most, self._rules, strict=True):
            for rejects, _ in rules.anti_affinity_filters():
                most[rejects(EVERY_ROW)] = 0
        self._first_nodes: dict[int, Mask] = {}

    def too_tight(self) -> bool:
        """Whether the gang certainly does not fit."""
        shapes = [pod.shape for pod in self._pods]
        apart = dict.fromkeys(term for shape in shapes for term in shape.anti_affinity)
        spreads = dict.fromkeys(rule for shape in shapes for rule in shape.spread if rule.required)
        return (
            any(map(self._too_few_domains, apart))
            or bool((self._most.sum(axis=1) < self._counts).any())
            or any(map(self._too_skewed, spreads))
            or any(map(self._too_large, dict.fromkeys(shape.affinity for shape in shapes if shape.affinity)))
        )

    def may_start(self, index: int, node: str) -> bool:
        """After `too_tight`: whether the gang might fit if its first pod is of this set and goes to this node."""
        return index not in self._first_nodes or bool(self._first_nodes[index][self._table.rows[node]])

    def _too_few_domains(self, term: PodTerm) -> bool:
        """Pods that have an anti-affinity to each other need a domain each."""
        rivals = [
            n for n, pod in enumerate(self._pods) if term in pod.shape.anti_affinity and self._selects((term,), pod)
        ]
        if not rivals:
            return False
        labelled = self._table.domains(term.topology_key).labelled
        self._most[rivals] = np.where(labelled, np.minimum(self._most[rivals], 1), self._most[rivals])
        for group in [rivals, *([n] for n in rivals if len(rivals) > 1)]:
            room = self._by_domain(term.topology_key, self._most[group].sum(axis=0))
            if room[0] + np.count_nonzero(room[1:]) < self._counts[group].sum():
                return True
        return False

    def _too_skewed(self, spread: Spread) -> bool:
        """No domain gets more than the skew beyond what the one with the least room can hold."""
        counted = [n for n, pod in enumerate(self._pods) if spread.selector and matches(spread.selector, pod.labels)]
        bound = [n for n in counted if spread in self._pods[n].shape.spread]
        if not bound or len({self._pods[n].namespace for n in counted}) > 1:
            return False
        eligible, domains, present = self._rules[bound[0]].spread_state(spread)
        # Sets with different selectors or tolerations count different nodes, and then only each alone is bounded.
        bound = [n for n in bound if np.array_equal(self._rules[n].spread_state(spread)[0], eligible)]
        fullest = present + self._by_domain(spread.topology_key, self._together(counted))
        fewest = fullest[domains].min() if np.count_nonzero(domains) >= max(spread.min_domains, 1) else 0
        room = self._by_domain(spread.topology_key, self._together(bound))
        allowed = np.minimum(room, np.maximum(fewest + spread.max_skew - present, 0))
        return bool(allowed[1:].sum() < self._counts[bound].sum())

    def _too_large(self, terms: tuple[PodTerm, ...]) -> bool:
        """Pods with an affinity keep to the domains of the pods that it selects, and few of those can open one."""
        tied = [n for n, pod in enumerate(self._pods) if pod.shape.affinity == terms]
        selected = [n for n, pod in enumerate(self._pods) if self._selects(terms, pod)]
        present, _ = self._pod_index.occupied(self._pod_index.selected_by(tuple(map(as_own, terms))), self._table)
        begun = any(self._table.domains(term.topology_key).labelled[present].any() for term in terms)
        starters = [] if begun else [n for n in tied if n in selected]
        openers = bool(starters) + sum(self._counts.item(n) for n in selected if n not in tied)
        most, needs = self._most[tied], self._needs[tied].astype(float)
        # A row for each pod set's pods and for each resource
        offered = np.vstack([most, np.minimum(self._free, needs.T @ most)])
        wanted = np.concatenate([self._counts[tied], self._counts[tied] @ needs]) * (1 - 1e-9)
        first_nodes = np.ones(len(self._table), np.bool_)
        for term in terms:
            codes = self._table.domains(term.topology_key).codes
            room = np.array([self._by_domain(term.topology_key, row) for row in offered])
            room[:, 0] = 0
            if starters and openers == 1:
                first_nodes &= (room - wanted[:, None]).min(axis=0)[codes] >= 0
            opened = np.unique(codes[present])
            total, room[:, opened] = room[:, opened].sum(axis=1), 0
            if (total + np.sort(room)[:, ::-1][:, :openers].sum(axis=1) < wanted).any():
                return True
        self._first_nodes.update(dict.fromkeys(starters, first_nodes))
        return not first_nodes.any()

    def _selects(self, terms: Sequence[PodTerm], pod: Pod) -> bool:
        return all(self._pod_index.selects(as_own(term), pod) for term in terms)

    def _together(self, sets: list[int]) -> Integers:
        """At most how many pods of these sets each node takes."""
        most: Integers = self._most[sets].sum(axis=0)
        for free, least in zip(self._free, self._needs[sets].min(axis=0), strict=True):
            most = np.minimum(most, free // least) if least else most
        return most

    def _by_domain(self, key: str, amounts: Integers | Floats) -> Floats:
        """Sums by the code of a label's value. The first is for the nodes that lack the label."""
        codes, values, _ = self._table.domains(key)
        return np.asarray(np.bincount(codes, amounts, len(values)), np.float64)
