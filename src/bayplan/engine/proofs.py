"""Proofs that a gang does not fit. A search that finds no nodes is not one, since it may have given up."""

from collections.abc import Iterator, Sequence
from itertools import combinations_with_replacement

import numpy as np
from msgspec.structs import replace

from bayplan.engine.bins import Bins, search, too_hard
from bayplan.engine.patterns import MOST_STEPS, Pattern
from bayplan.engine.planning import Want, group_of, unrelated
from bayplan.engine.racks import vacancies
from bayplan.engine.room import Room
from bayplan.engine.trial import Trial
from bayplan.model import dra
from bayplan.model.pod import Pod, Role
from bayplan.model.volumes import Snag, split_roster

MOST_FIRST_NODES = 256
"""Tried for the first of some pods that may share a claim."""

_RUN_OUT = (Snag.NO_VOLUME, Snag.CAPACITY, Snag.IN_USE, dra.Cause.SHORT, dra.Cause.CROWDED)


def ruled_out(room: Room, wants: Sequence[Want]) -> bool:
    """Whether it is certain that they do not fit, whichever pods their affinity and spread may find."""
    wants = unrelated(wants)
    pods = [want.pod for want in wants if want.pods]
    if room.boundless or not pods:
        return False
    if not room.cluster.nodes or Bins(room, wants).overfull():
        return True
    if len(pods) > 1:
        wants = [want._replace(pod=_without_init(want.pod)) for want in wants]
    bins = Bins(room, wants)
    bins.measure(optimistic=True)
    if bins.overfull() or any(_no_rack(room, bins, column) for column in range(len(pods))):
        return True
    clashes = bins.clashes()
    if (len(pods) > 1 or clashes) and search(bins.needs, bins.counts, bins.free, bins.most, bins.bans())[0].impossible:
        return True
    levels = {*filter(None, clashes), *(level for want in bins.wants for level, _ in _parts(want))}
    if any(_too_few_domains(room, bins, level, clashes.get(level, frozenset())) for level in sorted(levels)):
        return True
    return any(_claims_refuse(room, want.pod, want.pods) for want in bins.wants if room.claims_matter(want.pod))


def _without_init(pod: Pod) -> Pod:
    """An init container can tie a pod to the wrong NUMA node when it is alone, and to the right one beside others."""
    containers = tuple(each for each in pod.shape.containers if each.role is not Role.INIT)
    return replace(pod, shape=replace(pod.shape, containers=containers))


def _no_rack(room: Room, bins: Bins, column: int) -> bool:
    """Whether no domain holds a pod set, with those of its group."""
    pod, count = bins.wants[column].pod, bins.wants[column].pods
    if not (asked := pod.closeness) or not asked.binding or asked.beside:
        return False
    free, racks = vacancies(room, pod, asked.slices), room.cluster.racks(asked.levels)
    for node, row in zip(racks.position, racks.rows.tolist(), strict=True):
        free.limit(node, bins.most.item(row, column))
    members, bans, steps = group_of(bins.wants, column), bins.bans(), 0
    if members[0] != column or not asked.required:
        members = [column]
    for path in free.fitting(asked.depth(asked.level) if asked.required else 0, count):
        rows = racks.rows[[racks.position[node] for node in racks.nodes_in(path)]]
        own = [_only(bans[row], members) for row in rows.tolist()]
        outcome, _ = search(
            bins.needs[members], bins.counts[members], bins.free[rows], bins.most[rows][:, members], own
        )
        if not outcome.impossible or (steps := steps + outcome.steps) > 4 * MOST_STEPS:
            return False
    return True


def _only(bans: frozenset[Pattern], columns: Sequence[int]) -> frozenset[Pattern]:
    return frozenset(part for ban in bans if sum(part := tuple(ban[column] for column in columns)) == sum(ban))


def _parts(want: Want) -> Iterator[tuple[str, int]]:
    """Levels, each with how many of its pods must share one domain of it."""
    if exclusive := want.pod.exclusive:
        yield exclusive.level, min(exclusive.size, want.pods)
    if asked := want.pod.closeness:
        if asked.required:
            yield asked.level, want.pods
        yield from ((each.level, min(each.size, want.pods)) for each in asked.slices)


def _too_few_domains(room: Room, bins: Bins, level: str, clashes: frozenset[Pattern]) -> bool:
    """Pack again, with each domain of the level as one large node, and pods that must share it as one large pod."""
    sizes = {
        column: pods
        for column, want in enumerate(bins.wants)
        if (pods := dict(_parts(want)).get(level, any(ban[column] for ban in clashes)))
    }
    columns, size = list(sizes), np.array(list(sizes.values()), np.int64)
    domains: dict[tuple[str | None, str], int] = {}
    values = (room.cluster.nodes[name].labels.get(level) for name in bins.names)
    keys = ((value, name if value is None else "") for value, name in zip(values, bins.names, strict=True))
    codes = np.array([domains.setdefault(key, len(domains)) for key in keys])
    if max(bins.free.sum(axis=0, dtype=float).max(), (bins.counts @ bins.needs.astype(float)).max()) > 2**62:
        return False
    free = np.zeros((len(domains), bins.free.shape[1]), np.int64)
    most = np.zeros((len(domains), len(columns)), np.int64)
    np.add.at(free, codes, bins.free)
    np.add.at(most, codes, bins.most[:, columns])
    counts = bins.counts[columns] // size
    own = _only(clashes | _exclusive_pairs(bins, level), columns)
    bans = [frozenset() if value is None else own for value, _ in domains]
    most[[value is None for value, _ in domains]] *= [level not in dict(_parts(bins.wants[each])) for each in columns]
    return search(bins.needs[columns] * size[:, None], counts, free, np.minimum(most // size, counts), bans)[
        0
    ].impossible


def _exclusive_pairs(bins: Bins, level: str) -> frozenset[Pattern]:
    pairs = set()
    for first, second in (pair for stage in bins.stages for pair in combinations_with_replacement(stage, 2)):
        one, other = bins.wants[first].pod.exclusive, bins.wants[second].pod.exclusive
        if one and other and (one.level, other.level, one.label) == (level, level, other.label):
            values = one.values if first == second else one.values + other.values
            if len(set(values)) == len(values):
                pairs.add(bins.pair(first, second))
    return frozenset(pairs)


def _claims_refuse(room: Room, pod: Pod, count: int) -> bool:
    """Volumes and devices that several nodes reach are not bounded by what each node takes alone."""
    if too_hard(room, pod, room.cluster.feasible(pod)):
        return False
    if not (nodes := room.feasible(pod)):
        return True
    if count == 1 or split_roster(pod.volumes)[1]:
        return False
    return _runs_out(room, pod, count, nodes) or (
        len(nodes) <= MOST_FIRST_NODES and all(_strands_the_rest(room, pod, count, node) for node in nodes)
    )


def _runs_out(room: Room, pod: Pod, count: int, nodes: Sequence[str]) -> bool:
    """Whether the pods use up one supply on every node, so that placing them otherwise would gain nothing."""
    with Trial(room) as trial:
        for _ in range(count):
            if not (node := room.best(pod)):
                break
            trial.place(pod, node)
        else:
            return False
        for supply in (room.volumes, room.devices):
            if supply.concerns(pod) and not any(supply.accepted(pod, nodes)):
                refusals = supply.refusals(pod, nodes)
                return len(refusals) == 1 and refusals[0].cause in _RUN_OUT
    return False


def _strands_the_rest(room: Room, pod: Pod, count: int, first: str) -> bool:
    """Whether the nodes that are left to the others are too few, once the first has settled where a claim is."""
    with Trial(room) as trial:
        trial.place(pod, first)
        names, copies, _ = room.cluster.columns([pod], [])
        left = set(room.feasible(pod))
        if too_hard(room, pod, room.cluster.feasible(pod)):
            return False
        return sum(each for name, (each,) in zip(names, copies.tolist(), strict=True) if name in left) < count - 1
