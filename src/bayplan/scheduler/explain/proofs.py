"""Proofs that a gang does not fit. A search that finds no nodes is not one, since it may have given up."""

from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from bayplan.model.pod import Pod, Role
from bayplan.model.racks import TopologyConstraint
from bayplan.model.volumes import split_per_pod
from bayplan.placement.bins import Bins
from bayplan.placement.patterns import MOST_STEPS
from bayplan.scheduler.fit.exclusive import runs_of
from bayplan.scheduler.fit.gang_bins import bins_of, measure, too_hard
from bayplan.scheduler.fit.planning import Want, group_of, stages_of, unrelated
from bayplan.scheduler.fit.racks import domain_capacity
from bayplan.scheduler.node_cache import NodeCache
from bayplan.scheduler.transaction import Transaction

MOST_FIRST_NODES = 256
"""How many nodes are tried for the first of several pods that may share a claim."""


def ruled_out(node_cache: NodeCache, wants: Sequence[Want]) -> bool:
    """Whether the pod sets certainly do not fit, even if their affinity and spread rules were met."""
    wants = unrelated(wants)
    pods = [want.pod for want in wants if want.pods]
    if node_cache.boundless or not pods:
        return False
    if any(wants[index].apart & (phase - {index}) for phase in stages_of(wants).phases for index in phase):
        return False  # it has too many stages to tell apart
    if not node_cache.cluster.nodes or bins_of(node_cache, wants).overfull():
        return True
    if len(pods) > 1:
        wants = [want._replace(pod=_without_init(want.pod)) for want in wants]
    bins, wants = bins_of(node_cache, wants), [want for want in wants if want.pods]
    measure(node_cache, bins, optimistic=True)
    columns = range(len(wants))
    if bins.overfull() or ((len(wants) > 1 or bins.clashes) and bins.impossible(columns, bins.names)):
        return True
    if any(_no_rack(node_cache, bins, group_of(wants, column), column) for column in columns):
        return True
    together: dict[str, dict[int, int]] = {level: {} for level in bins.clashes if level}
    for column, want in enumerate(wants):
        for level, size in _parts(want):
            together.setdefault(level, {}).setdefault(column, size)
    if any(bins.too_few_domains(level, sizes) for level, sizes in together.items()):
        return True
    if any(
        _no_run(node_cache, wants, n, want.pod.exclusive.level) for n, want in enumerate(wants) if want.pod.exclusive
    ):
        return True
    return any(_claims_refuse(node_cache, want.pod, want.pods) for want in wants if node_cache.claims_matter(want.pod))


def _without_init(pod: Pod) -> Pod:
    """An init container can tie a pod to the wrong NUMA node when it is alone, and to the right one beside others."""
    containers = tuple(each for each in pod.shape.containers if each.role is not Role.INIT)
    return replace(pod, shape=replace(pod.shape, containers=containers))


def _no_rack(node_cache: NodeCache, bins: Bins, group: Sequence[int], column: int) -> bool:
    """Whether no domain holds a pod set, with those of its group."""
    pod, most = bins.pods[column], bins.steps + 2 * MOST_STEPS
    if not (asked := pod.topology_constraint) or not asked.binding or asked.beside:
        return False
    free, racks, limits = (
        domain_capacity(node_cache, pod, asked.slices),
        node_cache.cluster.racks(asked.levels),
        bins.room_for(column),
    )
    for node in racks.position:
        free.limit(node, limits.get(node, 0))
    members = group if group[0] == column and asked.required and not pod.exclusive else [column]
    paths = free.fitting(asked.depth(asked.level) if asked.required else 0, bins.counts[column])
    return all(bins.steps < most and bins.impossible(members, racks.nodes_in(path)) for path in paths)


def _no_run(node_cache: NodeCache, wants: Sequence[Want], column: int, level: str) -> bool:
    """Whether no domain holds the first run of an exclusive set, with the pods that other sets have in it."""
    run = runs_of([(wants[member].pod, wants[member].pods) for member in group_of(wants, column)])[0]
    if len(run) < 2 or any(want.apart for want in wants):
        return False
    close = TopologyConstraint(level, required=True, group="run")
    return ruled_out(
        node_cache, [Want(replace(pod, exclusive=None, topology_constraint=close), pods) for pod, pods in run.values()]
    )


def _parts(want: Want) -> Iterator[tuple[str, int]]:
    """Topology levels, each with how many pods of the set must share one domain at that level."""
    if exclusive := want.pod.exclusive:
        yield exclusive.level, min(exclusive.size, want.pods)
    if asked := want.pod.topology_constraint:
        if asked.required:
            yield asked.level, want.pods
        yield from ((each.level, min(each.size, want.pods)) for each in asked.slices)


def _claims_refuse(node_cache: NodeCache, pod: Pod, count: int) -> bool:
    """Whether volume or device claims rule the pods out. Nodes can share those, so per-node bounds miss it."""
    if too_hard(node_cache, pod, node_cache.cluster.feasible(pod)):
        return False
    if not (nodes := node_cache.feasible(pod)):
        return True
    if count == 1 or split_per_pod(pod.volumes)[1]:
        return False
    return _runs_out(node_cache, pod, count, nodes) or (
        len(nodes) <= MOST_FIRST_NODES and all(_strands_the_rest(node_cache, pod, count, node) for node in nodes)
    )


def _runs_out(node_cache: NodeCache, pod: Pod, count: int, nodes: Sequence[str]) -> bool:
    """Whether the pods use up one thing on every node, so that placing them otherwise would gain nothing."""
    with Transaction(node_cache) as txn:
        for _ in range(count):
            if not (node := node_cache.best(pod)):
                break
            txn.place(pod, node)
        else:
            return False
        for plugin in node_cache.concerned(pod):
            if not plugin.node_local and not any(plugin.filter(pod, nodes)):
                refusals = plugin.refusals(pod, nodes)
                return len(refusals) == 1 and refusals[0].cause in plugin.exhausted
    return False


def _strands_the_rest(node_cache: NodeCache, pod: Pod, count: int, first: str) -> bool:
    """Whether the nodes that are left to the others are too few, once the first has settled where a claim is."""
    with Transaction(node_cache) as txn:
        txn.place(pod, first)
        most = bins_of(node_cache, [Want(pod, count)]).room_for(0)
        left = set(node_cache.feasible(pod))
        if too_hard(node_cache, pod, node_cache.cluster.feasible(pod)):
            return False
        return sum(most.get(node, 0) for node in left) < count - 1
