"""A gang and the nodes as a bin packing problem.

It knows resources, selectors, host ports, anti-affinity, and how many pods of each set alone a node takes. Whatever
else can refuse a pod is left out, so a packing must still be checked, but where none exists the gang does not fit.
"""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from itertools import combinations_with_replacement
from typing import TYPE_CHECKING

import numpy as np
from msgspec.structs import replace

from bayplan.engine.patterns import NodeClass, Outcome, Pattern, solve
from bayplan.engine.room import Room
from bayplan.engine.trial import Trial
from bayplan.model.dra import Cause
from bayplan.model.pod import HostPort, Pod
from bayplan.model.volumes import split_roster
from bayplan.placement.room import needs_of
from bayplan.placement.table import Integers

if TYPE_CHECKING:
    from bayplan.engine.planning import Want

MOST_STAGES = 32
"""Sets of pod sets that can all have pods at one time, of one gang."""


def stages_of(wants: Mapping[int, "Want"]) -> list[frozenset[int]]:
    """The largest sets of wants that can all have pods at one time. With over `MOST_STAGES`, only some."""
    stages = [frozenset(wants)]
    for index, want in wants.items():
        if want.apart:
            split = [part for s in stages for part in ((s - {index}, s - want.apart) if index in s else (s,))]
            stages = [s for s in dict.fromkeys(split) if not any(s < other for other in split)][: MOST_STAGES + 1]
    return stages


class Bins:
    """A row for each node and a column for each want that has pods. The room must stay as it was."""

    def __init__(self, room: Room, wants: Sequence["Want"], order: Iterable[int] | None = None) -> None:
        self._room = room
        self.indexes = [index for index in (range(len(wants)) if order is None else order) if wants[index].pods]
        self.wants = [wants[index] for index in self.indexes]
        stages = stages_of(dict(zip(self.indexes, self.wants, strict=True)))
        self.stages = [[n for n, index in enumerate(self.indexes) if index in stage] for stage in stages]
        needs = [needs_of(want.pod.shape.requests) for want in self.wants]
        resources = sorted({resource for each in needs for resource in each})
        self.counts = np.array([want.pods for want in self.wants], np.int64)
        self.names, most, free = room.cluster.columns([want.pod for want in self.wants], resources)
        self.most: Integers = np.minimum(most, self.counts)
        # Each stage has its own copy of every resource, since its pods are never there beside another stage's.
        self.free: Integers = np.tile(free, len(stages))
        self.needs: Integers = np.array(
            [[each.get(r, 0) * (n in s) for s in self.stages for r in resources] for n, each in enumerate(needs)]
        )

    def overfull(self) -> bool:
        """By sums alone, over the nodes that could take any of its pods."""
        if (self.most.sum(axis=0) < self.counts).any():
            return True
        needs = self.needs.astype(float)
        usable = np.minimum(self.free, self.most @ needs).sum(axis=0)
        return bool((self.counts @ needs > usable * (1 + 1e-9)).any())

    def measure(self, *, optimistic: bool) -> None:
        """Lower `most` to what kubelets, volumes, devices and present pods' anti-affinity allow each set alone.

        Claims are tried node by node, so that stops at ample room. The rest count in full only if `optimistic`.
        """
        room, ample = self._room, 4 * int(self.counts.sum())
        for column, want in enumerate(self.wants):
            pod = replace(want.pod, shape=replace(want.pod.shape, affinity=(), spread=()))
            if split_roster(pod.volumes)[1]:  # its pods have different claims, so one says nothing of the next
                pod = replace(pod, volumes=())
            if room.plain(pod) and not room.cluster.related(pod):
                continue
            allowed, claims = set(room.cluster.feasible(pod)), room.claims_matter(pod)
            known, found = dict[Hashable, int](), 0
            for row in np.flatnonzero(self.most[:, column]).tolist():
                node, most = self.names[row], self.most.item(row, column)
                if node not in allowed:
                    most = 0
                elif claims and found >= ample:
                    most *= optimistic
                elif claims:
                    most = room_on(room, pod, node, most, optimistic=optimistic)
                    found += most
                elif not room.plain(pod):
                    alone = replace(pod, shape=replace(pod.shape, anti_affinity=()))
                    key = room.kubelets.fleet.likeness(node), room.kubelets.accepts(pod.shape, node), most
                    if key not in known:
                        known[key] = room_on(room, alone, node, most)
                    most = known[key]
                self.most[row, column] = most

    def clashes(self) -> dict[str | None, frozenset[Pattern]]:
        """Pairs of pods that may not share a domain, by its label. Under None, those that may never share a node."""
        found: dict[str | None, set[Pattern]] = {}
        for first, second in combinations_with_replacement(range(len(self.wants)), 2):
            if not any(first in stage and second in stage for stage in self.stages):
                continue
            one, other = self.wants[first].pod, self.wants[second].pod
            keys: list[str | None] = [
                term.topology_key
                for own, near in ((one, other), (other, one))
                for term in own.shape.anti_affinity
                if self._room.cluster.selects(term, near)
            ]
            keys += [None for own in one.shape.ports for near in other.shape.ports if _same_port(own, near)]
            for key in keys:
                found.setdefault(key, set()).add(self.pair(first, second))
        return {key: frozenset(pairs) for key, pairs in found.items()}

    def pair(self, first: int, second: int) -> Pattern:
        return tuple((column == first) + (column == second) for column in range(len(self.wants)))

    def bans(self) -> list[frozenset[Pattern]]:
        """By row. Anti-affinity does not hold on a node that lacks its label."""
        clashes, nodes = self.clashes(), self._room.cluster.nodes
        if not clashes:
            return [frozenset()] * len(self.names)
        held = [tuple(key for key in clashes if key is None or key in nodes[name].labels) for name in self.names]
        bans = {keys: frozenset(pair for key in keys for pair in clashes[key]) for keys in set(held)}
        return [bans[keys] for keys in held]


def search(
    needs: Integers, counts: Integers, free: Integers, most: Integers, bans: Sequence[frozenset[Pattern]]
) -> tuple[Outcome, list[list[int]]]:
    """With the rows of each class. What no pod could use is rounded off first, so that more nodes are alike."""
    rows = np.flatnonzero(most.any(axis=1))
    unit = np.maximum(np.gcd.reduce(needs, axis=0), 1)
    needs, free, most = needs // unit, free[rows] // unit, most[rows]
    free = np.where(most @ needs.astype(float) < free, np.minimum(most @ needs, free), free)
    alike: dict[tuple[tuple[int, ...], Pattern, frozenset[Pattern]], list[int]] = {}
    for row, left, each in zip(rows.tolist(), free.tolist(), most.tolist(), strict=True):
        alike.setdefault((tuple(left), tuple(each), bans[row]), []).append(row)
    classes = tuple(NodeClass(*key, len(members)) for key, members in alike.items())
    return solve(tuple(map(tuple, needs.tolist())), tuple(counts.tolist()), classes), list(alike.values())


def room_on(room: Room, pod: Pod, node: str, most: int, *, optimistic: bool = False) -> int:
    """How many the node takes, up to `most`. If `optimistic`, a search for devices that gave up refuses none."""
    with Trial(room) as trial:
        for pods in range(most):
            if not room.fits(pod, node):
                return most if optimistic and too_hard(room, pod, [node]) else pods
            trial.place(pod, node)
    return most


def too_hard(room: Room, pod: Pod, nodes: Sequence[str]) -> bool:
    """Whether the search for its devices gives up on one of the nodes."""
    return room.devices.concerns(pod) and any(r.cause == Cause.TOO_HARD for r in room.devices.refusals(pod, nodes))


def _same_port(one: HostPort, other: HostPort) -> bool:
    addresses = {one.address, other.address}
    return (one.port, one.protocol) == (other.port, other.protocol) and (len(addresses) == 1 or "0.0.0.0" in addresses)
