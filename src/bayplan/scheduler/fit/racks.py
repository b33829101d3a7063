"""Placing pod sets close together: in the tightest domain that holds them, with neighbouring ranks side by side."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import islice
from typing import TypeAlias

from bayplan.model.pod import Pod
from bayplan.model.racks import Path, Slice, TopologyConstraint
from bayplan.placement.racks import DomainCapacity
from bayplan.scheduler.node_cache import NodeCache
from bayplan.scheduler.transaction import Transaction

MOST_DOMAINS = 1024
"""Tried for one pod set, of those that seem to have room."""

MOST_RECOUNTS = 256
"""For one domain. Each follows the finding that some of its nodes take fewer pods than their resources allow."""

Member: TypeAlias = tuple[Pod, int]
"""A pod set's pod, and how many of it."""


def racked(pod: Pod) -> bool:
    return bool(pod.topology_constraint and (pod.topology_constraint.level or pod.topology_constraint.slices))


def in_rack_order(node_cache: NodeCache, pod: Pod, nodes: Iterable[str]) -> tuple[str, ...]:
    return tuple(sorted(nodes, key=rack_position(node_cache, pod)) if pod.topology_constraint else nodes)


def rack_position(node_cache: NodeCache, pod: Pod) -> Callable[[str], int]:
    position = node_cache.cluster.racks(pod.topology_constraint.levels if pod.topology_constraint else ()).position
    return lambda node: position.get(node, len(position))


def domain_of(node_cache: NodeCache, asked: TopologyConstraint, node: str, level: str) -> Path | None:
    path = node_cache.cluster.racks(asked.levels).path_of.get(node)
    return path and path[: asked.depth(level)]


def home_of(node_cache: NodeCache, asked: TopologyConstraint) -> Path | None:
    """The domain that has most of the pods which are placed already."""
    homes = Counter(filter(None, (domain_of(node_cache, asked, node, asked.level) for node in asked.beside)))
    return min(homes, key=lambda path: (-homes[path], path), default=() if asked.beside and not asked.level else None)


def domain_capacity(
    node_cache: NodeCache, pod: Pod, slices: Sequence[Slice], among: Sequence[str] | None = None
) -> DomainCapacity:
    """How many such pods each domain takes: an upper bound, which is exact where only resources and ports decide."""
    asked = pod.topology_constraint
    assert asked
    sizes = {asked.depth(each.level): each.size for each in reversed(slices)}
    found = node_cache.cluster.domain_capacity(pod, asked.levels, sizes)
    if among is not None:
        found.only(among)
    return found


def place_together(txn: Transaction, members: Sequence[Member]) -> list[tuple[str, ...]]:
    """Place the members in one domain. Returns their nodes by rank, or nothing if no domain holds them all."""
    for path, among in islice(candidates(txn.node_cache, *members[0]), MOST_DOMAINS):
        for step in (1, -1)[: len(members)]:
            mark, placed = txn.mark(), []
            for pod, count in members[::step]:
                if (nodes := _place_set(txn, pod, count, path, among if pod is members[0][0] else None)) is None:
                    txn.rollback(mark)
                    break
                placed.append(tuple(nodes))
            else:
                return _leader_first(txn, mark, members, placed[::step])
    return []


def _leader_first(
    txn: Transaction, mark: int, members: Sequence[Member], placed: list[tuple[str, ...]]
) -> list[tuple[str, ...]]:
    """A group's one leader is its rank 0, so it gets the first of their nodes if they all fit that way too."""
    if len(members) != 2 or members[1][1] != 1 or members[0][1] < 2:
        return placed
    (worker, _), (leader, _) = members
    if any(
        pod.topology_constraint and (pod.topology_constraint.slices or pod.topology_constraint.beside)
        for pod in (worker, leader)
    ):
        return placed
    first, *rest = in_rack_order(txn.node_cache, worker, (*placed[0], *placed[1]))
    if first == placed[1][0]:
        return placed
    txn.rollback(mark)
    if not (place_all(txn, leader, [first]) or place_all(txn, worker, rest)):
        return [tuple(rest), (first,)]
    txn.rollback(mark)
    for (pod, _), nodes in zip(members, placed, strict=True):
        for node in nodes:
            txn.place(pod, node)
    return placed


def candidates(node_cache: NodeCache, pod: Pod, count: int) -> Iterator[tuple[Path, Sequence[str] | None]]:
    """Domains, each with the nodes to keep to. Closeness comes before the pod's own preferences."""
    asked = pod.topology_constraint
    assert asked
    home, most_preferred = home_of(node_cache, asked), node_cache.cluster.most_preferred(pod)
    deepest = asked.depth(asked.level)
    for depth in range(deepest, deepest - 1 if asked.required else -1, -1):
        for among in (None,) if most_preferred is None else (most_preferred, None):
            if home is not None:
                yield home[:depth], among
                continue
            picky = pod.exclusive or not (node_cache.plain(pod) or pod.shape.affinity)
            usable = node_cache.feasible(pod) if among is None and picky else among
            yield from (
                (path, among) for path in domain_capacity(node_cache, pod, asked.slices, usable).fitting(depth, count)
            )


def _place_set(txn: Transaction, pod: Pod, count: int, path: Path, among: Sequence[str] | None) -> list[str] | None:
    """Slices that have lost pods are made whole first, from the smallest out."""
    asked = pod.topology_constraint
    assert asked
    found: list[str] = []
    for inner, each in reversed(list(enumerate(asked.slices, 1))) if asked.beside else ():
        present = Counter(
            filter(None, (domain_of(txn.node_cache, asked, n, each.level) for n in (*asked.beside, *found)))
        )
        for lacking, home in sorted((-pods % each.size, home) for home, pods in present.items()):
            if (more := _place_in(txn, pod, min(lacking, count - len(found)), home, asked.slices[inner:])) is None:
                return None
            found += more
    rest = _place_in(txn, pod, count - len(found), path, asked.slices, among)
    return None if rest is None else found + rest


def _place_in(
    txn: Transaction, pod: Pod, count: int, path: Path, slices: Sequence[Slice], among: Sequence[str] | None = None
) -> list[str] | None:
    if not count:
        return []
    node_cache = txn.node_cache
    free = domain_capacity(node_cache, pod, slices, among)
    most = 0  # that any node has been seen to take: until that fails, no other is expected to take more
    for attempt in range(MOST_RECOUNTS):
        if not (nodes := (most and free.take(path, count, most)) or free.take(path, count)):
            break
        mark = txn.mark()
        if not (refused := place_all(txn, pod, nodes)):
            return nodes
        txn.rollback(mark)
        if not attempt and not pod.shape.spread:
            free.only(node_cache.feasible(pod))
        taken = Counter(nodes) - refused
        for node in refused:
            free.limit(node, taken[node])
        most = max(most, *taken.values(), 0)
    return None


def place_all(txn: Transaction, pod: Pod, nodes: Sequence[str]) -> Counter[str]:
    """How many each node refused. Under a spread, one that is refused may fit once others are in."""
    left = list(nodes)
    while True:
        refused = []
        for node in left:
            if txn.node_cache.fits(pod, node):
                txn.place(pod, node)
            else:
                refused.append(node)
        if len(refused) in (0, len(left)) or not pod.shape.spread:
            return Counter(refused)
        left = refused
