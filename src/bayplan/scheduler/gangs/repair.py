"""Making an admitted gang whole again after it has lost allocations, by preemption if need be."""

from collections.abc import Sequence

from bayplan.model.keys import REPAIR
from bayplan.model.steps import Budget, allowance
from bayplan.scheduler.assume import evict
from bayplan.scheduler.cache import Cache
from bayplan.scheduler.cards import cards_freed
from bayplan.scheduler.fit.planning import allocs_of
from bayplan.scheduler.gangs.gang import Gang
from bayplan.scheduler.node_cache import Allocation
from bayplan.scheduler.preemption.victims import Preemption, Preemptor
from bayplan.scheduler.runs import Run
from bayplan.scheduler.state import Repair, State
from bayplan.scheduler.transaction import Transaction


def repair(state: State, key: str, *, from_queues: bool = True, due: Sequence[int] | None = None) -> bool:
    """Move and add allocations, and failing that evict for them. Returns whether every pod has one now.

    Without `from_queues`, only pods with no queue are evicted. With `due`, nobody is evicted while each pod set has
    allocations for that many pods.
    """
    cache, under_way = state.cache, state.repairs.get(key)
    run = cache.runs[key]
    gang = Gang(cache.node_cache, run)
    if under_way and not any(each in cache.leaving for each in under_way.awaited):
        state.end_repair(key)
        gang.hold([nodes[: max(0, short)] for nodes, short in zip(under_way.plan, gang.shortfall(), strict=True)])
    if gang.repair():
        state.end_repair(key)
        return True
    if due is not None and all(len(nodes) >= pods for nodes, pods in zip(gang.plan(), due, strict=True)):
        return False
    if key not in state.repairs and (found := _victims(cache, run, from_queues=from_queues)):
        state.repairs[key] = Repair(found.plan, [each.workload.key for each in (*found.victims, *found.awaited)])
        evict(state, run.workload, run.admission, found.victims)
        # These overlap with the victims, and a gang keeps only allocations that fit, so they get an owner of their own.
        allocs = list(allocs_of(gang.missing(), found.plan))
        with cards_freed(cache.node_cache, cache.leaving.values(), found.plan):
            for pod, node in allocs:
                cache.node_cache.add(Allocation(pod, node, key + REPAIR))
        cache.version += 1
    return False


def _victims(cache: Cache, run: Run, *, from_queues: bool) -> Preemption | None:
    """Whose eviction makes the gang whole. Its queue's rules judge it as if it were waiting for its quota."""
    wants = Gang(cache.node_cache, run).missing()
    if cache.settings.beside_kueue or not any(want.pods for want in wants):
        return None
    leaf = run.leaf if from_queues and run.leaf and run.leaf.name not in cache.layout.closed else None
    with Budget(cache.node_cache.steps, allowance(run.workload, 1)), Transaction(cache.node_cache) as txn:
        txn.charge(leaf, run.usage, -1)
        quota_preemptor = cache.quota_preemptor(run.workload, leaf) if leaf else None
        return Preemptor(cache, run.workload, quota_preemptor, run.usage, wants, paid=True).attempt(entitled=False)
    return None
