"""Why a gang that was given quota elsewhere has no nodes on the flavors of its admission."""

from typing import NamedTuple

from bayplan.model.refusals import Refusal
from bayplan.model.steps import LAST_TURN, Budget, allowance
from bayplan.scheduler.cache import Cache
from bayplan.scheduler.explain.node_misses import why_no_nodes
from bayplan.scheduler.explain.proofs import ruled_out
from bayplan.scheduler.explain.verdicts import out_of_steps
from bayplan.scheduler.fit.offers import NO_QUOTA
from bayplan.scheduler.fit.planning import Want, plan
from bayplan.scheduler.runs import Run
from bayplan.scheduler.transaction import Transaction


class NoRoom(NamedTuple):
    refusals: tuple[Refusal, ...]  # never empty
    never: bool = False  # other work ending will not help
    soon: bool = False  # it fits once the pods that are on their way out have gone


def why_no_room(cache: Cache, run: Run) -> NoRoom:
    """For a gang that `repair` could not make whole, and none of whose pods has a node."""
    node_cache, workload = cache.node_cache, run.workload
    sets = zip(run.pods, run.sizes, workload.pod_sets, strict=True)
    wants = [Want(pod, size, apart=pod_set.apart) for pod, size, pod_set in sets]
    with Budget(node_cache.steps, allowance(workload, LAST_TURN)), Transaction(node_cache) as txn:
        for alloc in run.allocs(node_cache):
            txn.lift(alloc)
        refusals = tuple(why_no_nodes(node_cache, workload, wants, NO_QUOTA)) or (out_of_steps(workload),)
        leaving = [alloc for other in cache.leaving.values() for alloc in other.allocs(node_cache)]
        for alloc in leaving:
            txn.lift(alloc)
        soon = bool(leaving and plan(node_cache, wants))
        return NoRoom(refusals, not soon and ruled_out(node_cache.emptied(), wants), soon)
    return NoRoom((out_of_steps(workload),))
