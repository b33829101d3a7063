"""What the scheduler must do beyond choosing nodes, for pods whose cards a plugin chooses as they enter a node."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import islice, permutations

from bayplan.model.pod import Pod
from bayplan.scheduler.fit.planning import MOST_ORDERS, Plan, Want, hardest_first
from bayplan.scheduler.node_cache import NodeCache
from bayplan.scheduler.runs import Run
from bayplan.scheduler.transaction import Transaction


def takes_cards(node_cache: NodeCache, pod: Pod, node: str) -> bool:
    return any(plugin.card_demand(pod, node) for plugin in node_cache.concerned(pod))


def entering_order(node_cache: NodeCache, pods: Sequence[Pod], nodes: Plan) -> Sequence[int]:
    """The order in which a gang's pod sets enter their nodes.

    A plan names no cards. Two small shares that enter first can take one card, and leave none for a large one.
    """
    usual = hardest_first([Want(pod, len(each)) for pod, each in zip(pods, nodes, strict=True)])
    sharing = [index for index in usual if takes_cards(node_cache, pods[index], nodes[index][0])] if usual[1:] else ()
    if len(sharing) < 2:
        return usual
    for order in islice(permutations(usual), MOST_ORDERS):
        with Transaction(node_cache) as txn:
            if all(_enters(txn, pods[index], node) for index in order if index in sharing for node in nodes[index]):
                return order
    return usual


def _enters(txn: Transaction, pod: Pod, node: str) -> bool:
    accepted = any(txn.node_cache.accepted(pod, (node,)))
    txn.place(pod, node)
    return accepted


@contextmanager
def cards_freed(node_cache: NodeCache, leaving: Iterable[Run], nodes: Plan) -> Iterator[None]:
    """Meanwhile the shares that these runs have on these nodes are free, so that a preemptor can be given them.

    Otherwise it would get no card until they had gone, and others could take the part of the card that is free already.
    """
    taken = {node for each in nodes for node in each}
    plugins = {
        node: [each for each in node_cache.plugins.all if each.has_cards and each.free_cards(node)] for node in taken
    }
    allocs = (alloc for run in dict.fromkeys(leaving) for alloc in run.allocs(node_cache))
    tokens = [(plugin, alloc, plugin.unreserve(alloc)) for alloc in allocs for plugin in plugins.get(alloc.node, ())]
    try:
        yield
    finally:
        for plugin, alloc, token in reversed(tokens):
            plugin.reserve(alloc, token)
