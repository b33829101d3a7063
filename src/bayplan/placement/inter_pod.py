"""The filters and preferences that depend on other pods: host ports, topology spread and pod affinity."""

from collections.abc import Callable, Iterator
from itertools import chain

import numpy as np
from msgspec.structs import replace

from bayplan.model.pod import Pod, PodTerm, Spread
from bayplan.model.refusals import Code, Refusal
from bayplan.model.selectors import NOTHING, matches
from bayplan.placement.pod_index import PodIndex, Tally
from bayplan.placement.table import EVERY_ROW, Filter, Floats, Integers, Mask, NodeTable

_MANY_TERMS = 8  # that repel one pod, as under exclusive topology, where each job has its own


class InterPodRules:
    """NodePorts, PodTopologySpread and InterPodAffinity for one pod. Each filter comes with its `Refusal`."""

    def __init__(self, pod: Pod, pod_index: PodIndex, table: NodeTable) -> None:
        self._pod = pod
        self._pod_index = pod_index
        self._table = table
        self._selecting = pod_index.selecting(pod)

    @property
    def applies(self) -> bool:
        shape = self._pod.shape
        own = shape.ports or shape.spread or shape.affinity or shape.anti_affinity or shape.preferred_pod_terms
        return bool(own or self._selecting)

    def filters(self) -> list[Filter]:
        return [rejects for rejects, _ in chain(self.port_filters(), self.topology_filters())] if self.applies else []

    def port_filters(self) -> Iterator[tuple[Filter, Refusal]]:
        for port in self._pod.shape.ports:
            for users in self._pod_index.clashing(port):
                refusal = Refusal(Code.HOST_PORT, f"{port.port}/{port.protocol}", preemptible=True)
                yield _where_any(self._pod_index.column(users, self._table).__getitem__), refusal

    def topology_filters(self) -> Iterator[tuple[Filter, Refusal]]:
        """The filters of spread, affinity and anti-affinity, in kube-scheduler's order."""
        yield from self._spread_filters()
        yield from self._affinity_filters()
        yield from self.anti_affinity_filters()

    def anti_affinity_filters(self) -> Iterator[tuple[Filter, Refusal]]:
        apart = [(term.topology_key, self._selected_by(term)) for term in self._pod.shape.anti_affinity]
        repelling: list[tuple[str, Tally]] = [(f.term.topology_key, f) for f in self._selecting if f.weight is None]
        if len(repelling) > _MANY_TERMS:
            repelling = _merged(repelling)
        for key, pods in (*apart, *sorted(repelling, key=lambda pair: pair[0])):
            if pods.counts:
                yield _where_any(self._near(pods, key)), Refusal(Code.POD_ANTI_AFFINITY, key, preemptible=True)

    def affinity_score(self) -> Floats | None:
        """The weights of this pod's preferences, and of others' about it, once for each pod nearby."""
        preferred: list[tuple[int, PodTerm, Tally]] = [
            (weight, term, self._selected_by(term)) for weight, term in self._pod.shape.preferred_pod_terms
        ]
        preferred += [(found.weight, found.term, found) for found in self._selecting if found.weight]
        total = None
        for weight, term, pods in preferred:
            if pods.counts:
                pull = weight * self._near(pods, term.topology_key)(EVERY_ROW)
                total = pull if total is None else total + pull
        return total

    def spread_score(self) -> Floats | None:
        """How full each node's domains are, by the ScheduleAnyway constraints. Lacking their labels is worst."""
        preferred = [spread for spread in self._pod.shape.spread if not spread.required]
        if not preferred:
            return None
        keys = tuple(spread.topology_key for spread in preferred)
        total = np.zeros(len(self._table))
        for spread in preferred:
            counts = self._spread_counts(spread, self._table.spread_over(self._pod.shape, spread, keys)[0])
            total += counts[self._table.domains(spread.topology_key).codes] / spread.max_skew
        return np.where(self._table.labelled(keys), total, total.max() + 1)

    def spread_state(self, spread: Spread) -> tuple[Mask, Mask, Floats]:
        """For a required constraint: the nodes that count, the domains that count, and the pods in each domain."""
        keys = tuple(each.topology_key for each in self._pod.shape.spread if each.required)
        eligible, counted = self._table.spread_over(self._pod.shape, spread, keys)
        return eligible, counted, self._spread_counts(spread, eligible)

    def _selected_by(self, term: PodTerm) -> Tally:
        return self._pod_index.selected_by((as_own(term),))

    def _near(self, pods: Tally, key: str) -> Callable[[slice], Floats]:
        """For some nodes, how many of the pods are in each one's domain. A node without the label is near to none."""
        codes, values, _ = self._table.domains(key)
        if len(values) > len(codes):  # each node is a domain of its own
            return self._pod_index.column(pods, self._table).__getitem__
        occupied, numbers = self._pod_index.occupied(pods, self._table)
        counts = np.asarray(np.bincount(codes[occupied], numbers, len(values)), np.float64)
        counts[0] = 0
        return lambda rows: counts[codes[rows]]

    def _affinity_filters(self) -> Iterator[tuple[Filter, Refusal]]:
        terms = tuple(map(as_own, self._pod.shape.affinity))
        if not terms:
            return
        pods = self._pod_index.selected_by(terms)
        occupied, _ = self._pod_index.occupied(pods, self._table)
        labelled = [self._table.domains(term.topology_key).labelled for term in terms]
        begun = any(mask[occupied].any() for mask in labelled)
        # The first of a group that wants to be together may start it in any domain.
        starts = not begun and all(self._pod_index.selects(term, self._pod) for term in terms)
        for term, mask in zip(terms, labelled, strict=True):
            allowed = mask.__getitem__ if starts else self._near(pods, term.topology_key)
            yield _where_none(allowed), Refusal(Code.POD_AFFINITY, term.topology_key)

    def _spread_filters(self) -> Iterator[tuple[Filter, Refusal]]:
        for spread in self._pod.shape.spread:
            if not spread.required:
                continue
            domains = self._table.domains(spread.topology_key)
            _, counted, counts = self.spread_state(spread)
            fewest = counts[counted].min() if np.count_nonzero(counted) >= spread.min_domains else 0
            too_full = counts + matches(spread.selector, self._pod.labels) - fewest > spread.max_skew
            too_full[0] = False
            yield _where_none(domains.labelled.__getitem__), Refusal(Code.SPREAD, spread.topology_key, spread.max_skew)
            if too_full.any():
                refusal = Refusal(Code.SPREAD, spread.topology_key, spread.max_skew, preemptible=True)
                yield _in_domains(too_full, domains.codes), refusal

    def _spread_counts(self, spread: Spread, eligible: Mask) -> Floats:
        """The matching pods in each domain. An empty selector matches none."""
        codes, values, _ = self._table.domains(spread.topology_key)
        term = PodTerm(spread.selector or NOTHING, "", (self._pod.namespace,), NOTHING)
        rows, numbers = self._pod_index.occupied(
            self._pod_index.selected_by((term,), with_terminating=False), self._table
        )
        return np.asarray(np.bincount(codes[rows], numbers * eligible[rows], len(values)), np.float64)


def _merged(tallies: list[tuple[str, Tally]]) -> list[tuple[str, Tally]]:
    """For each topology key, the nodes that have any of the pods."""
    merged: dict[str, Tally] = {}
    for key, tally in tallies:
        (merged.get(key) or merged.setdefault(key, Tally())).counts.update(tally.counts)
    return list(merged.items())


def _where_any(counts: Callable[[slice], Floats]) -> Filter:
    return lambda rows: counts(rows) > 0


def _where_none(counts: Callable[[slice], Floats | Mask]) -> Filter:
    return lambda rows: np.logical_not(counts(rows))


def _in_domains(rejected: Mask, codes: Integers) -> Filter:
    return lambda rows: rejected[codes[rows]]


def as_own(term: PodTerm) -> PodTerm:
    """A term as kube-scheduler reads it on the pod that it is placing.

    There, a namespace selector that accepts a namespace with no labels, such as `env NotIn (prod)`, selects every
    namespace. On a pod that is already placed it means what it says.
    """
    return replace(term, namespace_selector=()) if matches(term.namespace_selector, {}) else term
