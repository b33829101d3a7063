"""The capacity that one pending workload will get, and when."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, groupby

from bayplan.model.clock import SECOND, Millis
from bayplan.model.pod import Pod
from bayplan.model.workload import Workload
from bayplan.quota.accounts import QueueAccount
from bayplan.scheduler.cache import Cache
from bayplan.scheduler.fit.offers import Offer, Search
from bayplan.scheduler.node_cache import NodeCache
from bayplan.scheduler.preemption.unqueued import outranks
from bayplan.scheduler.reservations.fit_bound import FitBound
from bayplan.scheduler.reservations.profile import AvailabilityProfile, Future
from bayplan.scheduler.runs import Run
from bayplan.scheduler.transaction import Transaction


@dataclass(eq=False)
class Reservation:
    workload: Workload
    leaf: QueueAccount | None
    offer: Offer  # what it will get
    start: Millis
    profile: AvailabilityProfile  # what is gone by then
    solitary: bool

    @cached_property
    def pods(self) -> dict[str, list[Pod]]:
        """By node."""
        pods: dict[str, list[Pod]] = {}
        for pod, node in self.offer.allocs():
            pods.setdefault(node, []).append(pod)
        return pods

    @cached_property
    def idle_reserved(self) -> dict[str, Counter[str]]:
        """On each node, what the workload needs beyond what will be freed there in time."""
        needs = {}
        for node, pods in self.pods.items():
            need = needs[node] = _requests(pods)
            need -= _requests(alloc.pod for alloc in self.profile.leaving(node))
        return needs

    def lent_to(self, run: Run, hold_after: Millis) -> bool:
        """Whether the run started when this workload already had a reservation that could have kept it back."""
        own_quota = run.leaf and run.leaf is not self.leaf and not run.leaf.borrows_any(run.usage)
        earlier = self.workload.rank < run.workload.rank and self.workload.queued_at + hold_after <= run.since + SECOND
        return earlier and not (own_quota and self.offer.choice.borrow)


def _requests(pods: Iterable[Pod]) -> Counter[str]:
    total: Counter[str] = Counter()
    for pod in pods:
        for resource, amount in pod.shape.requests:
            total[resource] += amount
    return total


def is_solitary(node_cache: NodeCache, workload: Workload) -> bool:
    """Whether others matter to it only by the quota that they use and the nodes that they share with it."""
    return not workload.caps and all(node_cache.solitary(pod_set.pod) for pod_set in workload.pod_sets)


def soonest_reservation(cache: Cache, workload: Workload, leaf: QueueAccount | None) -> Reservation | None:
    """None if it needs what a run with no time limit has, since such a reservation could idle nodes for ever."""
    profile, bound, solitary = (
        AvailabilityProfile(cache.node_cache),
        FitBound(cache, workload, leaf),
        is_solitary(cache.node_cache, workload),
    )
    solitary &= not cache.namespace_quotas.bound(workload)
    for run in cache.unqueued.placeholders.values():
        if run.deadline is None and outranks(workload, run.workload) and cache.evictable(run, workload):
            bound.vacated(profile.add_placeholder(run))
    with Transaction(cache.node_cache) as txn:
        future = Future(txn, whole=not solitary)
        moments = groupby(cache.endings, lambda ending: max(cache.now, ending[0]))
        for moment, endings in chain([(cache.now, ())], moments):
            for _, key in endings:
                bound.vacated(profile.add(cache.runs[key]))
            if not bound.has_room:
                continue
            future.free_quota(profile)
            if not bound.has_room_and_quota:
                continue
            future.free_nodes(profile, bound.nodes)
            if isinstance(offer := Search(cache, workload, leaf, preempt=False).run(), Offer):
                return Reservation(workload, leaf, offer, moment, profile, solitary)
    return None
