"""Acting on an offer: the cache takes it as done, and the decision is queued for the driver to carry out."""

from bayplan.model.keys import job_key
from bayplan.model.workload import Admission, Cause, Workload
from bayplan.quota.accounts import QueueAccount
from bayplan.scheduler.cards import cards_freed
from bayplan.scheduler.decisions import Admit, Phase, Preempt
from bayplan.scheduler.fit.offers import Lack, Offer
from bayplan.scheduler.gangs.gang import Gang
from bayplan.scheduler.node_cache import Allocation
from bayplan.scheduler.preemption.shrinking import split_off
from bayplan.scheduler.preemption.unqueued import is_placeholder
from bayplan.scheduler.promises import check_admission
from bayplan.scheduler.runs import Part, Run
from bayplan.scheduler.state import State


def assume(state: State, workload: Workload, leaf: QueueAccount | None, offer: Offer) -> None:
    """Take the quota and an allocation for each pod. A preemptor takes them too, overlapping with its victims."""
    cache, key = state.cache, workload.key
    if state.validating:
        check_admission(cache, workload, leaf, offer)
    admission = offer.admission(leaf, cache)
    phase = Phase.RUNNING if offer.victims is None else Phase.PREEMPTING
    run = Run(workload, admission, tuple([want.pod for want in offer.wants]), phase)
    state.queues.remove(key)
    cache.add(run)
    try:  # before anyone is told or evicted, so that a fault leaves nothing behind
        if not (workload.is_pod and offer.immediate):
            if offer.victims is not None and any(offer.plan):
                with cards_freed(cache.node_cache, (*offer.victims, *offer.awaited), offer.plan):
                    Gang(cache.node_cache, run).hold(offer.plan)
            elif any(offer.plan):
                Gang(cache.node_cache, run).hold(offer.plan)
        elif not cache.node_cache.boundless:
            cache.node_cache.add(Allocation(run.pods[0], offer.plan[0][0], key, 0, key))
    except Exception:
        state.requeue(workload)
        state.remove_pod(key, ran=False)
        raise
    if offer.victims is None:
        state.decisions.append(Admit(workload, admission))
        if leaf and not workload.application:
            state.set_starting(workload, starting=True)
        if history := cache.history(workload.local_queue):
            history.charge_entry(run.usage, cache.now)
    else:
        state.preemptors[key] = (offer, [*offer.victims, *offer.awaited])
        evict(state, workload, admission, offer.victims)
    state.queues.started(workload)
    state.queues.wake(Lack.PEERS | Lack.RESERVATION)


def evict(state: State, workload: Workload, admission: Admission, victims: dict[Run, Cause]) -> None:
    """Mark the victims as leaving. They keep what they hold until the driver says that they have gone."""
    cache, named = state.cache, []
    foreign = (run for run in victims if run.workload.foreign and is_placeholder(run.workload))
    cache.unqueued.cleared(alloc.node for run in foreign for alloc in run.allocs(cache.node_cache))
    for victim, cause in victims.items():
        if isinstance(victim, Part):
            victim.chosen = workload, cause
            split_off(cache, victim)
            whole = cache.runs[victim.whole].workload
        else:
            cache.remove(victim)
            victim.phase, whole = Phase.LEAVING, victim.workload
            cache.add(victim)
            state.end_repair(whole.key)
        cache.recent_evictions.add(frozenset((job_key(workload.key), whole.key)))
        if workload.local_queue is None and whole.local_queue is not None:  # no job evicts it in return
            cache.recent_evictions.add(frozenset((workload.key,)))
        named.append((whole, cause))
    state.decisions.append(Preempt(workload, admission, tuple(named)))
