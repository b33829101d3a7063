"""Making room for an admitted gang that has lost some, before it is given up."""

from collections.abc import Sequence
from typing import NamedTuple

from bayplan.scheduler.cache import Cache
from bayplan.scheduler.fit.planning import Plan, allocs_of
from bayplan.scheduler.gangs.gang import Gang
from bayplan.scheduler.node_cache import Allocation
from bayplan.scheduler.preemption.victims import Preemption, Preemptor
from bayplan.scheduler.runs import REPAIR, Run
from bayplan.scheduler.transaction import Transaction


class Repair(NamedTuple):
    """Room that overlaps with victims.

    It has its own owner until they go, as a gang keeps only allocations that fit.
    """

    plan: Plan
    awaited: Sequence[str]  # the keys of those in the way


def room_for_the_rest(cache: Cache, run: Run, *, from_queues: bool) -> Preemption | None:
    """Victims whose going makes the gang whole. Its queue's rules judge it as if it were waiting for its quota."""
    wants = Gang(cache.node_cache, run).missing()
    if not any(want.pods for want in wants):
        return None
    leaf = run.leaf if from_queues and run.leaf and run.leaf.name not in cache.layout.closed else None
    with Transaction(cache.node_cache) as txn:
        txn.charge(leaf, run.usage, -1)
        contender = cache.contender(run.workload, leaf) if leaf else None
        return Preemptor(cache, run.workload, contender, run.usage, wants, paid=True).attempt(entitled=False)


def keep_room(cache: Cache, run: Run, nodes: Plan) -> None:
    for pod, node in list(allocs_of(Gang(cache.node_cache, run).missing(), nodes)):
        cache.node_cache.add(Allocation(pod, node, run.workload.key + REPAIR))


def let_room_go(cache: Cache, key: str) -> None:
    for alloc in cache.node_cache.of(key + REPAIR):
        cache.node_cache.remove(alloc)
