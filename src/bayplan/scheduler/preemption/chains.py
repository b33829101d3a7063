"""Evictions that would only clear the way for a third workload, which may evict the preemptor but not its victims."""

from itertools import islice

from bayplan.model.workload import Cause, Workload
from bayplan.quota.eviction import outranks_by
from bayplan.scheduler.cache import Cache
from bayplan.scheduler.fit.offers import Offer, Search
from bayplan.scheduler.queue.manager import PendingQueue
from bayplan.scheduler.transaction import Transaction

MOST_RIVALS = 4
"""Classes at the front of its queue that are tried against one preemptor."""


def would_lose_its_nodes(cache: Cache, queue: PendingQueue, workload: Workload, offer: Offer) -> bool:
    """Whether a job that evicts by its pods' priority would at once be evicted by one that waits in its own queue."""
    leaf, victims = queue.leaf, offer.victims or {}
    if not leaf or cache.settings.min_run_time or Cause.POD_PRIORITY not in victims.values():
        return False
    front = (each.first for each in islice(queue.hopeful.lowest(), MOST_RIVALS))
    rule = leaf.queue.preemption.own_queue
    if not (rivals := [each for each in front if not each.closed_gate and outranks_by(rule, each, workload)]):
        return False
    with Transaction(cache.node_cache) as txn:
        for run in victims:
            txn.remove(run)
        rivals = [each for each in rivals if isinstance(Search(cache, each, leaf).run(), Offer)]
        txn.charge_workload(leaf, workload, offer.choice.usage)
        for pod, node in offer.allocs() if rivals else ():
            txn.place(pod, node)
        return any(not isinstance(Search(cache, each, leaf).run(), Offer) for each in rivals)
