"""The search for a gang's nodes where placing one pod set after the other has failed."""

from collections.abc import Hashable, Sequence
from functools import partial
from itertools import islice
from typing import TYPE_CHECKING

from bayplan.model.pod import Pod
from bayplan.placement.bins import Bins
from bayplan.placement.patterns import MOST_STEPS, Pattern
from bayplan.scheduler.fit.gang_bins import bins_of, measure
from bayplan.scheduler.fit.racks import home_of, in_rack_order
from bayplan.scheduler.node_cache import NodeCache
from bayplan.scheduler.transaction import Transaction

if TYPE_CHECKING:
    from bayplan.scheduler.fit.planning import Plan, Want

MOST_ROUNDS = 32
"""Packings tried on the nodes for one gang. Each teaches the search what some node refuses."""

MOST_HOSTS = 16
"""Nodes tried for a whole gang of one shape, whose pods may share a claim."""


def overfull(node_cache: NodeCache, wants: Sequence["Want"]) -> bool:
    """A quick proof that the gang does not fit."""
    return any(want.pods for want in wants) and (not node_cache.cluster.nodes or bins_of(node_cache, wants).overfull())


def pack(node_cache: NodeCache, wants: Sequence["Want"], order: Sequence[int]) -> "Plan | None":
    """A plan found by bin packing, with the pod sets placed in `order`. It leaves the node cache as it was."""
    pods = [want.pod for want in wants if want.pods]
    if not node_cache.cluster.nodes or any(
        pod.exclusive or (pod.topology_constraint and pod.topology_constraint.slices) for pod in pods
    ):
        return None
    if len(pods) < 2:
        return _on_one_node(node_cache, wants) if pods and node_cache.claims_matter(pods[0]) else None
    order = [index for index in order if wants[index].pods]
    bins = bins_of(node_cache, wants, order)
    if bins.overfull():
        return None
    measure(node_cache, bins, optimistic=False)
    found = None if bins.overfull() else _search(node_cache, bins)
    node_cache.steps.take(bins.steps // 4)
    if not found:
        return None
    nodes = dict(zip(order, found, strict=True))
    return [in_rack_order(node_cache, want.pod, nodes.get(index, ())) for index, want in enumerate(wants)]


def _on_one_node(node_cache: NodeCache, wants: Sequence["Want"]) -> "Plan | None":
    """A claim that the pods share can tie them all to the first one's node, which must then be large enough."""
    bins = bins_of(node_cache, wants)
    pod, count = bins.pods[0], bins.counts[0]
    if count == 1 or (pod.topology_constraint and pod.topology_constraint.binding):
        return None
    hosts = {node for node, most in bins.room_for(0).items() if most == count}
    for node in islice(filter(hosts.__contains__, node_cache.ranked(pod)), MOST_HOSTS if hosts else 0):
        if not _refused(node_cache, bins, [[node] * count]):
            return [(node,) * want.pods for want in wants]
    return None


def _search(node_cache: NodeCache, bins: Bins) -> list[list[str]] | None:
    """For each column, a node per pod. The sets that must stay together are all given one domain at a time."""
    tied = [column for column, pod in enumerate(bins.pods) if _together_by(pod)]
    likeness, rounds = partial(node_cache.state_of, bins.pods), 0
    for inside in _domains(node_cache, bins, tied) if tied else [[]]:
        while bins.steps < MOST_STEPS and rounds < MOST_ROUNDS and (packing := bins.pack(tied, inside)):
            rounds += 1
            nodes = [[node for node, taken, _ in packing for _ in range(taken[n])] for n in range(len(bins.pods))]
            if not (refused := _refused(node_cache, bins, nodes)):
                return nodes
            # What one node refuses, so may those of its class whose NUMA nodes are in the same state.
            taught = set[Hashable]()
            for node, _, alike in packing:
                if (pattern := refused.get(node)) and sum(pattern) == 1:
                    bins.ban([node], pattern)
                elif pattern and (lesson := (alike[0], likeness(node), pattern)) not in taught:
                    taught.add(lesson)
                    bins.ban((each for each in alike if likeness(each) == likeness(node)), pattern)
    return None


def _domains(node_cache: NodeCache, bins: Bins, tied: Sequence[int]) -> list[list[str]]:
    pods = [bins.pods[column] for column in tied]
    levels = sorted({key for pod in pods for key in _together_by(pod)})
    nodes = {node for column in tied for node in bins.room_for(column)}
    for asked in (
        pod.topology_constraint for pod in pods if pod.topology_constraint and pod.topology_constraint.required
    ):
        if home := home_of(node_cache, asked):  # pods that are placed already have settled the domain
            nodes.intersection_update(node_cache.cluster.racks(asked.levels).nodes_in(home))
    domains: dict[Hashable, list[str]] = {}
    for node in sorted(nodes):
        if None not in (domain := tuple(map(node_cache.cluster.nodes[node].labels.get, levels))):
            domains.setdefault(domain, []).append(node)
    return list(domains.values())


def _together_by(pod: Pod) -> list[str]:
    asked = pod.topology_constraint
    levels = asked.levels[: asked.depth(asked.level)] if asked and asked.required else ()
    return [*levels, *(term.topology_key for term in pod.shape.affinity)]


def _refused(node_cache: NodeCache, bins: Bins, nodes: Sequence[Sequence[str]]) -> dict[str, Pattern]:
    """The nodes that refuse one of their pods, each with what it had by then and that pod."""
    patient = any(pod.shape.affinity or pod.shape.spread for pod in bins.pods)
    for stage in bins.stages:
        left = [(column, node) for column in stage for node in nodes[column]]
        taken = {node: [0] * len(nodes) for _, node in left}
        with Transaction(node_cache) as txn:
            while left:  # under affinity or spread, a pod that is refused may fit once others are in
                later, refused = [], dict[str, Pattern]()
                for column, node in left:
                    if node_cache.fits(pod := bins.pods[column], node):
                        txn.place(pod, node)
                        taken[node][column] += 1
                    else:
                        later.append((column, node))
                        refused.setdefault(node, tuple(n + (c == column) for c, n in enumerate(taken[node])))
                if later and (not patient or len(later) == len(left)):
                    return refused
                left = later
    return {}
