"""A gang's packing problem, with what kubelets, volumes and devices add to it."""

from collections.abc import Hashable, Sequence
from typing import TYPE_CHECKING

from msgspec.structs import replace

from bayplan.model.pod import Pod
from bayplan.model.volumes import split_per_pod
from bayplan.placement.bins import Bins
from bayplan.scheduler.fit.stages import stages
from bayplan.scheduler.node_cache import NodeCache
from bayplan.scheduler.transaction import Transaction

if TYPE_CHECKING:
    from bayplan.scheduler.fit.planning import Want


def bins_of(node_cache: NodeCache, wants: Sequence["Want"], order: Sequence[int] = ()) -> Bins:
    """With a column for each want that has pods, in `order` if that is given."""
    own = {index: wants[index] for index in order or range(len(wants)) if wants[index].pods}
    phases = stages(tuple(want.apart for want in wants)).phases
    columns = list(dict.fromkeys(tuple(n for n, index in enumerate(own) if index in phase) for phase in phases))
    return Bins(node_cache.cluster, [want.pod for want in own.values()], [want.pods for want in own.values()], columns)


def measure(node_cache: NodeCache, bins: Bins, *, optimistic: bool) -> None:
    """Limit each node to what kubelets, volumes, devices and present pods' anti-affinity allow each set alone.

    Claims are tried node by node, so that stops at ample room. The other nodes count only if `optimistic`.
    """
    for column, given in enumerate(bins.pods):
        # Where each pod has claims of its own, one says nothing of the next.
        volumes = () if split_per_pod(given.volumes)[1] else given.volumes
        pod = replace(given, shape=replace(given.shape, affinity=(), spread=()), volumes=volumes)
        if node_cache.plain(pod) and not node_cache.cluster.related(pod):
            continue
        allowed = set(node_cache.cluster.feasible(pod))
        limits = {node: most for node, most in bins.room_for(column).items() if node in allowed}
        if node_cache.claims_matter(pod):
            short = 4 * sum(bins.counts)
            for node, most in limits.items():
                limits[node] = (
                    room_on(node_cache, pod, node, most, optimistic=optimistic) if short > 0 else most * optimistic
                )
                short -= limits[node]
        elif not node_cache.plain(pod):
            alone, known = replace(pod, shape=replace(pod.shape, anti_affinity=())), dict[Hashable, int]()
            accepted = set(node_cache.accepted(pod, limits))
            for node, most in limits.items():
                key = node_cache.state_of((pod,), node), node in accepted, most
                if key not in known:
                    known[key] = room_on(node_cache, alone, node, most)
                limits[node] = known[key]
        bins.limit(column, limits)


def room_on(node_cache: NodeCache, pod: Pod, node: str, most: int, *, optimistic: bool = False) -> int:
    """How many the node takes, up to `most`. If `optimistic`, a search for devices that gave up refuses none."""
    with Transaction(node_cache) as txn:
        for pods in range(most):
            if not node_cache.fits(pod, node):
                return most if optimistic and too_hard(node_cache, pod, [node]) else pods
            txn.place(pod, node)
    return most


def too_hard(node_cache: NodeCache, pod: Pod, nodes: Sequence[str]) -> bool:
    """Whether a plugin's search gives up on one of the nodes."""
    return any(plugin.gives_up(pod, nodes) for plugin in node_cache.concerned(pod))
