"""A gang and the nodes as a bin packing problem.

It knows resources, selectors, host ports, anti-affinity, and how many pods of each set alone a node takes. Whatever
else can refuse a pod is left out, so a packing must still be checked, but where none exists the gang does not fit.
"""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from itertools import combinations_with_replacement
from typing import TypeAlias

import numpy as np

from bayplan.model.pod import HostPort, Pod
from bayplan.model.racks import Exclusive
from bayplan.placement.cluster import Cluster
from bayplan.placement.free_resources import needs_of
from bayplan.placement.patterns import NodeClass, Outcome, Pattern, solve
from bayplan.placement.table import Integers

Bans: TypeAlias = frozenset[Pattern]


class Bins:
    """A row for each node, in name order, and a column for each pod set. The cluster must stay as it was."""

    def __init__(
        self, cluster: Cluster, pods: Sequence[Pod], counts: Sequence[int], stages: Sequence[Sequence[int]]
    ) -> None:
        """Each stage lists columns that can all have pods at one time."""
        self._cluster = cluster
        self.pods = pods
        self.counts = counts
        self.stages = stages
        self.steps = 0  # spent by its searches
        needs = [needs_of(pod.shape.requests) for pod in pods]
        resources = sorted({resource for each in needs for resource in each})
        self.names, most, free = cluster.columns(pods, resources)
        self._counts: Integers = np.array(counts, np.int64)
        self._most: Integers = np.minimum(most, self._counts)
        # Each stage has its own copy of every resource, since its pods are never there beside another stage's.
        self._free: Integers = np.tile(free, len(stages))
        self._needs: Integers = np.array(
            [[each.get(r, 0) * (n in stage) for stage in stages for r in resources] for n, each in enumerate(needs)]
        )

    def overfull(self) -> bool:
        """Whether the gang's totals exceed what is free on the nodes that could take any of its pods."""
        if (self._most.sum(axis=0) < self._counts).any():
            return True
        needs = self._needs.astype(float)
        usable = np.minimum(self._free, self._most @ needs).sum(axis=0)
        return bool((self._counts @ needs > usable * (1 + 1e-9)).any())

    def room_for(self, column: int) -> dict[str, int]:
        """The nodes that take any pods of one set, with how many."""
        rows = np.flatnonzero(self._most[:, column])
        return dict(zip(map(self.names.__getitem__, rows.tolist()), self._most[rows, column].tolist(), strict=True))

    def limit(self, column: int, most: Mapping[str, int]) -> None:
        """Set how many pods of one set each node may take. Nodes that are left out take none."""
        self._most[:, column] = [most.get(name, 0) for name in self.names]

    def ban(self, nodes: Iterable[str], pattern: Pattern) -> None:
        for row in map(self._rows.__getitem__, nodes):
            self._bans[row] |= {pattern}

    def pack(self, tied: Collection[int], inside: Collection[str]) -> list[tuple[str, Pattern, list[str]]] | None:
        """The nodes to use, each with its pattern and the nodes of its class. `tied` columns keep to `inside`."""
        most = self._most
        if tied:
            most, rows = most.copy(), [self._rows[node] for node in inside]
            for column in tied:
                most[:, column] = 0
                most[rows, column] = self._most[rows, column]
            if (most.sum(axis=0) < self._counts).any():
                return None
            self.steps += int(most.any(axis=1).sum()) // 32
        outcome, classes = self._search(self._needs, self._counts, self._free, most, self._bans)
        if outcome.packing is None:
            return None
        names = [[self.names[row] for row in rows] for rows in classes]
        unused = list(map(iter, names))
        return [(next(unused[index]), pattern, names[index]) for index, pattern in outcome.packing]

    def impossible(self, columns: Sequence[int], nodes: Sequence[str]) -> bool:
        """Whether it is proved that these sets do not fit these nodes."""
        rows = [self._rows[node] for node in nodes]
        own = {bans: _only(bans, columns) for bans in {self._bans[row] for row in rows}}
        needs, counts, most = self._needs[list(columns)], self._counts[list(columns)], self._most[rows][:, columns]
        return self._search(needs, counts, self._free[rows], most, [own[self._bans[row]] for row in rows])[0].impossible

    def too_few_domains(self, level: str, together: Mapping[int, int]) -> bool:
        """Pack with each domain of a label as one large node, and the pods that must share it as one large pod.

        `together` says, for some columns, how many pods those are. Sets that keep apart by that label count too.
        """
        clashes = self.clashes.get(level, frozenset()) | self._exclusive(level)
        columns = [n for n in range(len(self.pods)) if n in together or any(ban[n] for ban in clashes)]
        if max(self._free.sum(axis=0, dtype=float).max(), (self._counts @ self._needs.astype(float)).max()) > 2**62:
            return False
        domains: dict[tuple[str | None, str], int] = {}  # a node without the label is near to no other
        values = ((self._cluster.nodes[name].labels.get(level), name) for name in self.names)
        codes = [domains.setdefault((value, name if value is None else ""), len(domains)) for value, name in values]
        free = np.zeros((len(domains), self._free.shape[1]), np.int64)
        most = np.zeros((len(domains), len(columns)), np.int64)
        np.add.at(free, codes, self._free)
        np.add.at(most, codes, self._most[:, columns])
        most[[value is None for value, _ in domains]] *= [column not in together for column in columns]
        sizes, own = np.array([together.get(column, 1) for column in columns]), _only(clashes, columns)
        needs, counts = self._needs[columns] * sizes[:, None], self._counts[columns] // sizes
        bans = [frozenset() if value is None else own for value, _ in domains]
        return self._search(needs, counts, free, np.minimum(most // sizes, counts), bans)[0].impossible

    @cached_property
    def clashes(self) -> dict[str | None, Bans]:
        """Pairs of pods that may not share a domain, by its label. Under None, those that may never share a node."""
        found: dict[str | None, Bans] = {}
        for one, other, pair in self._pairs():
            keys: list[str | None] = [
                term.topology_key
                for own, near in ((one, other), (other, one))
                for term in own.shape.anti_affinity
                if self._cluster.selects(term, near)
            ]
            keys += [None for own in one.shape.ports for near in other.shape.ports if _same_port(own, near)]
            found.update({key: found.get(key, frozenset()) | {pair} for key in keys})
        return found

    def _exclusive(self, level: str) -> Bans:
        """Pairs of runs of pods that each want a domain of the level to themselves."""
        pairs = set()
        for first, second, pair in self._pairs():
            one, other = first.exclusive, second.exclusive
            if one and other and one.values and one.level == level and _rivals(one) == _rivals(other):
                values = one.values if 2 in pair else one.values + other.values
                if len(set(values)) == len(values):
                    pairs.add(pair)
        return frozenset(pairs)

    def _pairs(self) -> Iterator[tuple[Pod, Pod, Pattern]]:
        columns = range(len(self.pods))
        for first, second in combinations_with_replacement(columns, 2):
            if any(first in stage and second in stage for stage in self.stages):
                yield self.pods[first], self.pods[second], tuple((n == first) + (n == second) for n in columns)

    @cached_property
    def _rows(self) -> dict[str, int]:
        return {name: row for row, name in enumerate(self.names)}

    @cached_property
    def _bans(self) -> list[Bans]:
        """The forbidden pairs of pods on each node. Anti-affinity does not apply on a node that lacks its label."""
        clashes, nodes = self.clashes, self._cluster.nodes
        if not clashes:
            return [frozenset()] * len(self.names)
        held = [tuple(key for key in clashes if key is None or key in nodes[name].labels) for name in self.names]
        bans = {keys: frozenset(pair for key in keys for pair in clashes[key]) for keys in set(held)}
        return [bans[keys] for keys in held]

    def _search(
        self, needs: Integers, counts: Integers, free: Integers, most: Integers, bans: Sequence[Bans]
    ) -> tuple[Outcome, list[list[int]]]:
        """The outcome, and the rows of each node class. What no pod could use is rounded off, to merge classes."""
        rows = np.flatnonzero(most.any(axis=1))
        unit = np.maximum(np.gcd.reduce(needs, axis=0), 1)
        needs, free, most = needs // unit, free[rows] // unit, most[rows]
        free = np.where(most @ needs.astype(float) < free, np.minimum(most @ needs, free), free)
        alike: dict[tuple[tuple[int, ...], Pattern, Bans], list[int]] = {}
        for row, left, each in zip(rows.tolist(), free.tolist(), most.tolist(), strict=True):
            alike.setdefault((tuple(left), tuple(each), bans[row]), []).append(row)
        classes = tuple(NodeClass(*key, len(members)) for key, members in alike.items())
        outcome = solve(tuple(map(tuple, needs.tolist())), tuple(counts.tolist()), classes)
        self.steps += outcome.steps
        return outcome, list(alike.values())


def _only(bans: Bans, columns: Sequence[int]) -> Bans:
    return frozenset(part for ban in bans if sum(part := tuple(ban[column] for column in columns)) == sum(ban))


def _rivals(rule: Exclusive) -> object:
    """A key that is equal for exclusive-topology rules that exclude each other's pods."""
    return rule.level, rule.label, rule.peers


def _same_port(one: HostPort, other: HostPort) -> bool:
    addresses = {one.address, other.address}
    return (one.port, one.protocol) == (other.port, other.protocol) and (len(addresses) == 1 or "0.0.0.0" in addresses)
