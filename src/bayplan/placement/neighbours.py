"""The filters and preferences that depend on other pods: host ports, topology spread and pod affinity."""

from collections.abc import Iterator

import numpy as np
from msgspec.structs import replace

from bayplan.model.pod import Pod, PodTerm, Spread
from bayplan.model.refusals import Code, Refusal
from bayplan.model.selectors import NOTHING, matches
from bayplan.placement.census import Census, Tally
from bayplan.placement.table import Floats, Mask, NodeTable


class Neighbours:
    """One pod's view of the others. Each filter yields the nodes that it bars, with the reason."""

    def __init__(self, pod: Pod, census: Census, table: NodeTable) -> None:
        self._pod = pod
        self._census = census
        self._table = table
        self._selecting = census.selecting(pod)

    @property
    def matter(self) -> bool:
        shape = self._pod.shape
        own = shape.ports or shape.spread or shape.affinity or shape.anti_affinity or shape.preferred_pod_terms
        return bool(own or self._selecting)

    def port_bars(self) -> Iterator[tuple[Mask, Refusal]]:
        for port in self._pod.shape.ports:
            for users in self._census.clashing(port):
                refusal = Refusal(Code.HOST_PORT, f"{port.port}/{port.protocol}", preemptible=True)
                yield self._census.column(users, self._table) > 0, refusal

    def topology_bars(self) -> Iterator[tuple[Mask, Refusal]]:
        """In kube-scheduler's order."""
        yield from self._spread_bars()
        yield from self._affinity_bars()
        apart = [(term.topology_key, self._selected_by(term)) for term in self._pod.shape.anti_affinity]
        repelling = [(found.term.topology_key, found) for found in self._selecting if found.weight is None]
        for key, pods in (*apart, *sorted(repelling, key=lambda pair: pair[0])):
            if pods.counts:
                yield self._near(pods, key) > 0, Refusal(Code.POD_ANTI_AFFINITY, key, preemptible=True)

    def attraction(self) -> Floats | None:
        """The weights of this pod's preferences, and of others' about it, once for each pod nearby."""
        wishes: list[tuple[int, PodTerm, Tally]] = [
            (weight, term, self._selected_by(term)) for weight, term in self._pod.shape.preferred_pod_terms
        ]
        wishes += [(found.weight, found.term, found) for found in self._selecting if found.weight]
        total = None
        for weight, term, pods in wishes:
            if pods.counts:
                pull = weight * self._near(pods, term.topology_key)
                total = pull if total is None else total + pull
        return total

    def crowding(self) -> Floats | None:
        """How full each node's domains are, by the ScheduleAnyway constraints. Lacking their labels is worst."""
        wishes = [spread for spread in self._pod.shape.spread if not spread.required]
        if not wishes:
            return None
        labelled = self._labelled(wishes)
        total = np.zeros(len(self._table))
        for spread in wishes:
            counts = self._spread_counts(spread, self._eligible(spread, labelled))
            total += counts[self._table.domains(spread.topology_key).codes] / spread.max_skew
        return np.where(labelled, total, total.max() + 1)

    def _selected_by(self, term: PodTerm) -> Tally:
        return self._census.selected_by((_as_own(term),))

    def _near(self, pods: Tally, key: str) -> Floats:
        """For each node, how many of the pods are in its domain. A node without the label is near to none."""
        codes, values, _ = self._table.domains(key)
        column = self._census.column(pods, self._table)
        if len(values) > len(codes):  # each node is a domain of its own
            return column
        counts = np.bincount(codes, column, len(values))
        counts[0] = 0
        return np.asarray(counts[codes], np.float64)

    def _affinity_bars(self) -> Iterator[tuple[Mask, Refusal]]:
        terms = tuple(map(_as_own, self._pod.shape.affinity))
        if not terms:
            return
        pods = self._census.selected_by(terms)
        allowed = [self._near(pods, term.topology_key) > 0 for term in terms]
        if not any(mask.any() for mask in allowed) and all(self._census.selects(term, self._pod) for term in terms):
            # The first of a group that wants to be together may start it in any domain.
            allowed = [self._table.domains(term.topology_key).labelled for term in terms]
        for term, mask in zip(terms, allowed, strict=True):
            yield ~mask, Refusal(Code.POD_AFFINITY, term.topology_key)

    def _spread_bars(self) -> Iterator[tuple[Mask, Refusal]]:
        rules = [spread for spread in self._pod.shape.spread if spread.required]
        if not rules:
            return
        labelled = self._labelled(rules)
        for spread in rules:
            domains = self._table.domains(spread.topology_key)
            eligible = self._eligible(spread, labelled)
            counts = self._spread_counts(spread, eligible)
            counted = np.zeros(len(counts), np.bool_)
            counted[domains.codes[eligible]] = True
            fewest = counts[counted].min() if np.count_nonzero(counted) >= spread.min_domains else 0
            too_full = counts + matches(spread.selector, self._pod.labels) - fewest > spread.max_skew
            too_full[0] = False
            yield ~domains.labelled, Refusal(Code.SPREAD, spread.topology_key, spread.max_skew)
            if too_full.any():
                refusal = Refusal(Code.SPREAD, spread.topology_key, spread.max_skew, preemptible=True)
                yield too_full[domains.codes], refusal

    def _labelled(self, constraints: list[Spread]) -> Mask:
        labelled = self._table.domains(constraints[0].topology_key).labelled
        for spread in constraints[1:]:
            labelled = labelled & self._table.domains(spread.topology_key).labelled
        return labelled

    def _eligible(self, spread: Spread, labelled: Mask) -> Mask:
        """The nodes whose domains and pods count."""
        if spread.honours_affinity:
            labelled = labelled & self._table.selected(self._pod.shape)
        if spread.honours_taints:
            labelled = labelled & self._table.tolerated(self._pod.shape.tolerations)
        return labelled

    def _spread_counts(self, spread: Spread, eligible: Mask) -> Floats:
        """By domain. An empty selector counts nothing."""
        codes, values, _ = self._table.domains(spread.topology_key)
        term = PodTerm(spread.selector or NOTHING, "", (self._pod.namespace,), NOTHING)
        column = self._census.column(self._census.selected_by((term,), with_terminating=False), self._table)
        rows = np.flatnonzero((column > 0) & eligible)
        return np.asarray(np.bincount(codes[rows], column[rows], len(values)), np.float64)


def _as_own(term: PodTerm) -> PodTerm:
    """A term as kube-scheduler reads it on the pod that it is placing.

    There, a namespace selector that accepts a namespace with no labels, such as `env NotIn (prod)`, selects every
    namespace. On a pod that is already placed it means what it says.
    """
    return replace(term, namespace_selector=()) if matches(term.namespace_selector, {}) else term
