"""Which pods are on which nodes, for the rules that relate one pod to others."""

from collections import deque
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import TypeAlias

import numpy as np

from bayplan.model.pod import HostPort, Pod, PodTerm, Shape
from bayplan.model.selectors import NOTHING, matches
from bayplan.placement.labels import Index, Mark, choices_of, marks_of
from bayplan.placement.lru import LruCache
from bayplan.placement.table import Floats, Integers, NodeTable

_NAME_LABEL = "kubernetes.io/metadata.name"
_ANY_ADDRESS = "0.0.0.0"
_MOST_SELECTIONS = 2048
_MOST_COLUMNS = 32
_SPARSE = 128  # NumPy reads about this many rows in the time that Python takes for one
_REQUIRED_AFFINITY_WEIGHT = 1  # kube-scheduler's hardPodAffinityWeight

_Identity: TypeAlias = tuple[str, bool, frozenset[tuple[str, str]]]


@dataclass(slots=True, eq=False)
class Tally:
    """A number of pods for each node that has any."""

    counts: dict[str, int] = field(default_factory=dict)
    mirror: tuple[Mapping[str, int], Floats] | None = None  # a table's rows, and the counts as its column

    def change(self, node: str, step: int) -> None:
        _change(self.counts, node, step)
        if self.mirror and (row := self.mirror[0].get(node)) is not None:
            self.mirror[1][row] += step


@dataclass(slots=True, eq=False)
class Selection(Tally):
    """The pods that all of some terms select."""

    terms: tuple[PodTerm, ...] = ()
    with_terminating: bool = True
    marks: list[Mark] = field(default_factory=list)


@dataclass(slots=True, eq=False, kw_only=True)
class TermOwners(Tally):
    """The placed pods that have one affinity or anti-affinity term."""

    term: PodTerm
    weight: int | None  # None: a required anti-affinity
    marks: list[Mark]


@dataclass(slots=True, eq=False)
class _SameLabels:
    """The pods that no selector can tell apart."""

    pod: Pod
    counts: dict[str, int]


class PodIndex:
    """Pod counts by selector, affinity term and host port. Keyed by node name, so it outlives any `NodeTable`."""

    def __init__(self) -> None:
        self._namespaces: dict[str, dict[str, str]] = {}
        self._pods: dict[_Identity, _SameLabels] = {}
        self._by_label: Index[_SameLabels] | None = None  # built when a selector is first asked about
        self._term_owners: dict[tuple[int | None, PodTerm], TermOwners] = {}
        self._term_index: Index[TermOwners] = Index()
        self._ports: dict[tuple[int, str], dict[str, Tally]] = {}  # by number and protocol, then by address
        self._mirrored: deque[Tally] = deque()
        # A gang asks about one pod many times in a row, so the last answers are kept until a term comes or goes.
        self._counted: tuple[Pod, list[Selection]] | None = None
        self._selected: tuple[Pod, list[TermOwners]] | None = None
        self._forget_selections()

    def set_namespace(self, name: str, labels: Mapping[str, str] | None) -> None:
        before = self._labels_of(name)
        if labels is None:
            self._namespaces.pop(name, None)
        else:
            self._namespaces[name] = {**labels, _NAME_LABEL: name}
        if self._labels_of(name) != before:
            self._forget_selections()

    def change(self, pod: Pod, node: str, step: int) -> None:
        """Count `step` more such pods on the node."""
        self._count_labels(pod, node, step)
        if self._selection_index:
            if not self._counted or self._counted[0] is not pod:
                found = self._selection_index.under(marks_of(pod))
                self._counted = pod, [selection for selection in found if self._belongs(pod, selection)]
            for selection in self._counted[1]:
                selection.change(node, step)
        shape = pod.shape
        if shape.anti_affinity or shape.affinity or shape.preferred_pod_terms:
            for weight, term in _carried(shape):
                self._count_term(weight, term, node, step)
        for port in shape.ports:
            self._count_port(port, node, step)

    def selects(self, term: PodTerm, pod: Pod) -> bool:
        in_scope = pod.namespace in term.namespaces or (
            term.namespace_selector != NOTHING and matches(term.namespace_selector, self._labels_of(pod.namespace))
        )
        return in_scope and matches(term.selector, pod.labels)

    def selected_by(self, terms: tuple[PodTerm, ...], *, with_terminating: bool = True) -> Tally:
        return self._selections.get((terms, with_terminating), lambda: self._select(terms, with_terminating))

    def selecting(self, pod: Pod) -> list[TermOwners]:
        """The present pods' terms that select this one, in no particular order."""
        if not self._term_index:
            return []
        if not self._selected or self._selected[0] is not pod:
            carriers = self._term_index.under(marks_of(pod))
            self._selected = pod, [found for found in carriers if self.selects(found.term, pod)]
        return self._selected[1]

    def topology_keys(self) -> set[str]:
        return {term.topology_key for _, term in self._term_owners}

    def clashing(self, port: HostPort) -> list[Tally]:
        users = self._ports.get((port.port, port.protocol), {})
        if port.address == _ANY_ADDRESS:
            return list(users.values())
        return [users[address] for address in (port.address, _ANY_ADDRESS) if address in users]

    def column(self, tally: Tally, table: NodeTable) -> Floats:
        """A tally's counts by row. The columns of the most recently used tallies are kept up to date."""
        if tally.mirror and tally.mirror[0] is table.rows:
            return tally.mirror[1]
        column = np.zeros(len(table))
        for node, count in tally.counts.items():
            if (row := table.rows.get(node)) is not None:
                column[row] = count
        if not tally.mirror:
            self._mirrored.append(tally)
            if len(self._mirrored) > _MOST_COLUMNS:
                self._mirrored.popleft().mirror = None
        tally.mirror = table.rows, column
        return column

    def occupied(self, tally: Tally, table: NodeTable) -> tuple[Integers, Floats]:
        """The rows that have any of the pods, and how many each has."""
        if len(tally.counts) * _SPARSE > len(table):
            column = self.column(tally, table)
            rows = np.flatnonzero(column > 0)
            return rows, column[rows]
        known = {table.rows[node]: count for node, count in tally.counts.items() if node in table.rows}
        return np.fromiter(known, np.int64), np.fromiter(known.values(), np.float64)

    def emptied(self) -> "PodIndex":
        twin = PodIndex()
        twin._namespaces = dict(self._namespaces)
        return twin

    def copy(self) -> "PodIndex":
        twin = self.emptied()
        twin._pods = {key: _SameLabels(found.pod, dict(found.counts)) for key, found in self._pods.items()}
        for key, found in self._term_owners.items():
            twin._term_owners[key] = TermOwners(
                dict(found.counts), term=found.term, weight=found.weight, marks=found.marks
            )
            twin._term_index.file(twin._term_owners[key], found.marks)
        for port, users in self._ports.items():
            twin._ports[port] = {address: Tally(dict(tally.counts)) for address, tally in users.items()}
        return twin

    def _labels_of(self, namespace: str) -> Mapping[str, str]:
        return self._namespaces.get(namespace) or {_NAME_LABEL: namespace}

    def _forget_selections(self) -> None:
        index: Index[Selection] = Index()
        self._selection_index = index
        self._counted = self._selected = None
        self._selections: LruCache[tuple[tuple[PodTerm, ...], bool], Selection] = LruCache(
            _MOST_SELECTIONS, lambda _, selection: index.unfile(selection, selection.marks)
        )

    def _belongs(self, pod: Pod, selection: Selection) -> bool:
        if pod.terminating and not selection.with_terminating:
            return False
        return all(self.selects(term, pod) for term in selection.terms)

    def _select(self, terms: tuple[PodTerm, ...], with_terminating: bool) -> Selection:
        if self._by_label is None:
            self._by_label = Index()
            for found in self._pods.values():
                self._by_label.file(found, marks_of(found.pod))
        choices = choices_of(terms)
        marks = self._selection_index.emptiest(choices)
        selection = Selection(terms=terms, with_terminating=with_terminating, marks=marks)
        for found in self._by_label.under(self._by_label.emptiest(choices)):
            if self._belongs(found.pod, selection):
                for node, count in found.counts.items():
                    selection.change(node, count)
        self._selection_index.file(selection, marks)
        self._counted = None
        return selection

    def _count_labels(self, pod: Pod, node: str, step: int) -> None:
        key = pod.namespace, pod.terminating, frozenset(pod.labels.items())
        found = self._pods.get(key)
        if found is None:
            found = self._pods[key] = _SameLabels(pod, {})
            if self._by_label is not None:
                self._by_label.file(found, marks_of(pod))
        _change(found.counts, node, step)
        if not found.counts:
            del self._pods[key]
            if self._by_label is not None:
                self._by_label.unfile(found, marks_of(pod))

    def _count_term(self, weight: int | None, term: PodTerm, node: str, step: int) -> None:
        found = self._term_owners.get((weight, term))
        if found is None:
            marks = self._term_index.emptiest(choices_of((term,)))
            found = self._term_owners[weight, term] = TermOwners(term=term, weight=weight, marks=marks)
            self._term_index.file(found, marks)
            self._selected = None
        found.change(node, step)
        if not found.counts:
            del self._term_owners[weight, term]
            self._term_index.unfile(found, found.marks)
            self._selected = None

    def _count_port(self, port: HostPort, node: str, step: int) -> None:
        users = self._ports.setdefault((port.port, port.protocol), {})
        tally = users.setdefault(port.address, Tally())
        tally.change(node, step)
        if not tally.counts:
            del users[port.address]
            if not users:
                del self._ports[port.port, port.protocol]


def _carried(shape: Shape) -> Iterator[tuple[int | None, PodTerm]]:
    yield from ((None, term) for term in shape.anti_affinity)
    yield from ((_REQUIRED_AFFINITY_WEIGHT, term) for term in shape.affinity)
    yield from shape.preferred_pod_terms


def _change(counts: dict[str, int], node: str, step: int) -> None:
    if count := counts.get(node, 0) + step:
        counts[node] = count
    else:
        del counts[node]
