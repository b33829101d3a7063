"""The order within one queue. The lowest goes first."""

from collections.abc import Callable
from typing import TypeAlias

from bayplan.model.quantity import Amount
from bayplan.model.workload import Rank, Workload
from bayplan.quota.accounts import QueueAccount
from bayplan.quota.bounded import BoundedQueueAccount
from bayplan.scheduler.cache import Cache

Turn: TypeAlias = tuple[tuple[float, ...], Rank]


def rank_in(leaf: QueueAccount | None, workload: Workload) -> Rank:
    """The part of the order that does not change while the workload waits."""
    if not (application := workload.application):
        return workload.rank
    assert isinstance(leaf, BoundedQueueAccount)
    if leaf.bounds.by_priority or leaf.bounds.fair:
        return -workload.pod_priority, application.since, workload.queued_at, workload.key
    return application.since, -workload.pod_priority, workload.queued_at, workload.key


def goes_by_usage(leaf: QueueAccount | None) -> bool:
    return bool(leaf and (leaf.queue.by_past_usage or (leaf.queue.bounds and leaf.queue.bounds.fair)))


def turn_in(leaf: QueueAccount | None, cache: Cache) -> Callable[[Workload], Turn]:
    """Each LocalQueue's past usage is read once, so the order holds still."""
    if isinstance(leaf, BoundedQueueAccount):
        return lambda workload: (_fairness(leaf, workload) if leaf.bounds.fair else (), rank_in(leaf, workload))
    scores: dict[str | None, float] = {}

    def turn(workload: Workload) -> Turn:
        if workload.local_queue not in scores:
            scores[workload.local_queue] = cache.past_usage(leaf, workload)
        return (scores[workload.local_queue],), workload.rank

    return turn


def _fairness(leaf: BoundedQueueAccount, workload: Workload) -> tuple[float, ...]:
    """Its application's shares of the queue's guarantee, largest first. A resource with none counts by its amount."""
    guaranteed = dict(leaf.bounds.guaranteed)
    used: dict[str, Amount] = leaf.root.caps.applications.get(workload.application_key, {})
    shares = sorted((float(n / (guaranteed.get(name) or 1)) for name, n in used.items() if name and n), reverse=True)
    return (-workload.pod_priority, *shares) if leaf.bounds.by_priority else tuple(shares)
