"""For pod sets that fit in no topology domain, the domain that comes nearest."""

from collections import Counter
from collections.abc import Sequence
from itertools import islice

from bayplan.model.pod import Pod
from bayplan.model.quantity import PODS
from bayplan.model.racks import Path, Rule
from bayplan.model.refusals import Code, Refusal
from bayplan.scheduler.fit.racks import Member, domain_capacity
from bayplan.scheduler.node_cache import NodeCache
from bayplan.scheduler.transaction import Transaction

_LOOKED_AT = 8  # how many of the emptiest domains pods are really tried in


def nearest_miss(txn: Transaction, members: Sequence[Member]) -> Refusal:
    node_cache, (pod, count) = txn.node_cache, members[0]
    asked = pod.topology_constraint
    assert asked
    free, racks = domain_capacity(node_cache, pod, asked.slices), node_cache.cluster.racks(asked.levels)
    paths = list(islice(free.largest_first(asked.depth(asked.level) if asked.required else 0), _LOOKED_AT))
    if not paths:
        return Refusal(Code.TOPOLOGY, ", ".join(asked.levels), cause=Rule.UNLABELLED.value)
    for node in (node for path in paths for node in racks.nodes_in(path)):
        free.limit(node, _pods_that_fit(txn, pod, node, count))
    needed: Counter[str] = Counter()
    for each, pods in members:
        needed.update({resource: amount * pods for resource, amount in each.shape.requests})
    spare = {path: _spare_in(node_cache, pod, racks.nodes_in(path)) for path in paths}

    def scarcest(path: Path) -> tuple[float, bool, str]:
        return min(
            ((spare[path][name] / n, "/" not in name, name) for name, n in (+needed).items()), default=(1, True, "")
        )

    path = max(paths, key=lambda path: (free.size_of(path), scarcest(path)[0]))
    where = f"{asked.level}={'/'.join(path)}" if path else ""
    if asked.slices:
        level, size = asked.slices[0].level, asked.slices[0].size
        slices = -(-count // size), free.size_of(path) // size
        return Refusal(Code.TOPOLOGY, level, *slices, count=size, where=where, cause=Rule.SLICES.value)
    share, _, name = scarcest(path)
    total = sum(pods for _, pods in members)
    numbers = (
        (name, needed[name], spare[path][name]) if share < 1 else (PODS, total, min(free.size_of(path), total - 1))
    )
    return Refusal(Code.TOPOLOGY, *numbers, where=where, cause=Rule.DOMAIN.value)


def _spare_in(node_cache: NodeCache, pod: Pod, nodes: list[str]) -> Counter[str]:
    spare: Counter[str] = Counter()
    for node in (node for node in nodes if node_cache.cluster.suits(pod.shape, node)):
        spare.update(+Counter(node_cache.cluster.free(node)))
    return spare


def _pods_that_fit(txn: Transaction, pod: Pod, node: str, most: int) -> int:
    mark, pods = txn.mark(), 0
    while pods < most and txn.node_cache.fits(pod, node):
        txn.place(pod, node)
        pods += 1
    txn.rollback(mark)
    return pods
