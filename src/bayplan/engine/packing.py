"""The search for a gang's nodes where seating one pod set after the other has failed."""

from collections.abc import Hashable, Iterator, Sequence
from itertools import islice
from typing import TYPE_CHECKING

import numpy as np

from bayplan.engine.bins import MOST_STAGES, Bins, search
from bayplan.engine.patterns import MOST_STEPS, Pattern
from bayplan.engine.racks import home_of, in_rack_order
from bayplan.engine.room import Room
from bayplan.engine.trial import Trial
from bayplan.placement.table import Integers

if TYPE_CHECKING:
    from bayplan.engine.planning import Plan, Want

MOST_ROUNDS = 32
"""Packings tried on the nodes for one gang. Each teaches the search what some node refuses."""

MOST_HOSTS = 16
"""Nodes tried for a whole gang of one shape, whose pods may share a claim."""


def overfull(room: Room, wants: Sequence["Want"]) -> bool:
    """A quick proof that the gang does not fit."""
    return any(want.pods for want in wants) and (not room.cluster.nodes or Bins(room, wants).overfull())


def pack(room: Room, wants: Sequence["Want"], order: Sequence[int]) -> "Plan | None":
    """`order` is that in which the pod sets take their seats. Leaves the room as it was."""
    pods = [want.pod for want in wants if want.pods]
    if not room.cluster.nodes or any(pod.exclusive or (pod.closeness and pod.closeness.slices) for pod in pods):
        return None
    if len(pods) < 2:
        return _on_one_node(room, wants) if pods and room.claims_matter(pods[0]) else None
    bins = Bins(room, wants, order)
    if len(bins.stages) > MOST_STAGES or bins.overfull():
        return None
    bins.measure(optimistic=False)
    if bins.overfull() or not (found := _Packer(room, bins).run()):
        return None
    nodes = dict(zip(bins.indexes, found, strict=True))
    return [in_rack_order(room, want.pod, nodes.get(index, ())) for index, want in enumerate(wants)]


def _on_one_node(room: Room, wants: Sequence["Want"]) -> "Plan | None":
    """A claim that the pods share can tie them all to the first one's node, which must then be large enough."""
    bins = Bins(room, wants)
    pod, count = bins.wants[0].pod, bins.wants[0].pods
    if count == 1 or (pod.closeness and pod.closeness.binding):
        return None
    usable = set(room.feasible(pod))
    hosts = (bins.names[row] for row in np.flatnonzero(bins.most[:, 0] == count) if bins.names[row] in usable)
    for node in islice(hosts, MOST_HOSTS):
        if not _refused(room, bins, [[node] * count]):
            return [(node,) * want.pods for want in wants]
    return None


class _Packer:
    def __init__(self, room: Room, bins: Bins) -> None:
        self._room = room
        self._bins = bins
        self._bans = bins.bans()
        self._steps = 0
        self._rounds = 0

    def run(self) -> list[list[str]] | None:
        """For each column, a node per pod."""
        bins = self._bins
        for rows, most in self._domains():
            while self._steps < MOST_STEPS and self._rounds < MOST_ROUNDS:
                bans = [self._bans[row] for row in rows.tolist()]
                outcome, classes = search(bins.needs, bins.counts, bins.free[rows], most, bans)
                self._steps += outcome.steps
                if outcome.packing is None:
                    break
                self._rounds += 1
                members = [rows[each].tolist() for each in classes]
                unused = [iter(each) for each in members]
                used = {bins.names[next(unused[index])]: (index, pattern) for index, pattern in outcome.packing}
                nodes = [[n for n, (_, taken) in used.items() for _ in range(taken[c])] for c in range(len(most[0]))]
                if not (refused := _refused(self._room, bins, nodes)):
                    return nodes
                for node, pattern in refused.items():
                    self._learn(node, pattern, members[used[node][0]])
            else:
                break
        return None

    def _learn(self, node: str, pattern: Pattern, alike: list[int]) -> None:
        """What one node refuses, so may those of its class whose NUMA nodes are in the same state."""
        likeness, names = self._room.kubelets.fleet.likeness, self._bins.names
        bans = self._bans[alike[0]] | {pattern}
        for row in alike:
            if names[row] == node or (sum(pattern) > 1 and likeness(names[row]) == likeness(node)):
                self._bans[row] = bans

    def _domains(self) -> Iterator[tuple[Integers, Integers]]:
        """Rows, and `most` for them. The sets that must stay together are all given one domain at a time."""
        bins, nodes = self._bins, self._room.cluster.nodes
        keys = [_together_by(want) for want in bins.wants]
        tied = np.array([bool(each) for each in keys])
        if not tied.any():
            yield np.arange(len(bins.names)), bins.most
            return
        levels = sorted({key for each in keys for key in each})
        domains: dict[Hashable, list[int]] = {}
        for row in np.flatnonzero(bins.most[:, tied].any(axis=1)).tolist():
            if None not in (domain := tuple(map(nodes[bins.names[row]].labels.get, levels))) and self._at_home(row):
                domains.setdefault(domain, []).append(row)
        loose = np.flatnonzero(bins.most[:, ~tied].any(axis=1))
        for inside in domains.values():
            if (bins.most[inside].sum(axis=0) >= bins.counts)[tied].all():
                rows = np.union1d(inside, loose)
                self._steps += len(rows) // 32
                yield rows, bins.most[rows] * (~tied | np.isin(rows, inside)[:, None])

    def _at_home(self, row: int) -> bool:
        """Whether the node is in the domain that pods which are placed already have settled."""
        for want in self._bins.wants:
            if (asked := want.pod.closeness) and asked.required and (home := home_of(self._room, asked)):
                path = self._room.cluster.racks(asked.levels).path_of.get(self._bins.names[row], ())
                if path[: len(home)] != home:
                    return False
        return True


def _together_by(want: "Want") -> list[str]:
    asked = want.pod.closeness
    levels = asked.levels[: asked.depth(asked.level)] if asked and asked.required else ()
    return [*levels, *(term.topology_key for term in want.pod.shape.affinity)]


def _refused(room: Room, bins: Bins, nodes: Sequence[Sequence[str]]) -> dict[str, Pattern]:
    """The nodes that refuse one of their pods, each with what it had by then and that pod."""
    patient = any(want.pod.shape.affinity or want.pod.shape.spread for want in bins.wants)
    for stage in bins.stages:
        left = [(column, node) for column in stage for node in nodes[column]]
        taken = {node: [0] * len(nodes) for _, node in left}
        with Trial(room) as trial:
            while left:  # under affinity or spread, a pod that is refused may fit once others are in
                later, refused = [], dict[str, Pattern]()
                for column, node in left:
                    if room.fits(pod := bins.wants[column].pod, node):
                        trial.place(pod, node)
                        taken[node][column] += 1
                    else:
                        later.append((column, node))
                        refused.setdefault(node, tuple(n + (c == column) for c, n in enumerate(taken[node])))
                if later and (not patient or len(later) == len(left)):
                    return refused
                left = later
    return {}
