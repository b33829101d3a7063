"""What a waiting workload asks for, as sums that can be compared with what is free without a search."""

from collections.abc import Hashable, Sequence
from typing import NamedTuple

from bayplan.model.growth import growable
from bayplan.model.pod import Pod
from bayplan.model.workload import Workload
from bayplan.quota.accounts import QueueAccount
from bayplan.quota.choices import Choice
from bayplan.scheduler.cache import Cache
from bayplan.scheduler.fit.offers import idle_choices, wants_of

MOST_WAYS = 32
"""Choices of flavors that are compared by sums. A workload with more is always searched for."""


class Way(NamedTuple):
    """One choice of flavors, at the workload's smallest size."""

    choice: Choice
    pods: Sequence[tuple[Pod, int]]  # that need nodes here, and how many of each


class Needs:
    """The same for all members of an equivalence class, until the queues change."""

    __slots__ = ("_countable", "complete", "preempts", "ways")

    def __init__(self, cache: Cache, workload: Workload, leaf: QueueAccount | None) -> None:
        sets = workload.pod_sets
        counts = [each.minimum for each in sets]
        self.ways: list[Way] = []
        grows = False
        for choice in idle_choices(cache, workload, leaf, counts):
            wants = () if cache.node_cache.boundless else wants_of(cache, workload, leaf, choice, counts)
            self.ways.append(Way(choice, [(each.pod, each.pods) for each in wants if each.pods and not each.deferred]))
            grows = grows or any(growable(choice.flavors(index)) for index in range(len(sets)))
        choices = 1
        for group in leaf.queue.groups if leaf else ():
            choices *= len(group.flavors) ** len(sets)
        self.complete = choices <= MOST_WAYS and not grows  # it cannot start unless one of the ways has room
        self.preempts = bool(leaf and (leaf.queue.bounds or cache.quota_preemptor(workload, leaf).can_preempt))
        self._countable = (
            self.complete
            and len(sets) == 1
            and sets[0].minimum == sets[0].count
            and not (sets[0].pod.shape.ports or (sets[0].pod.footprint and sets[0].pod.footprint.refusal))
            and not any(pod.topology_constraint for way in self.ways for pod, _ in way.pods)
        )

    def decided_by_sums(self, cache: Cache, workload: Workload) -> bool:
        """Whether the workload can start wherever one of the ways has room. Otherwise that is only a first test."""
        return self._countable and is_solitary(cache, workload) and cache.node_cache.plain(workload.pod_sets[0].pod)

    def may_evict(self, cache: Cache, workload: Workload) -> bool:
        """Whether it might start where there is no room, by preemption."""
        if workload.local_queue is None:
            return workload.may_preempt and min(cache.pod_priorities, default=workload.priority) < workload.priority
        return self.preempts or cache.unqueued.any_below(workload)


def needs_key(workload: Workload) -> Hashable:
    """Equal for the workloads of one queue that have the same `Needs`."""
    sets = [
        (each.pod.shape, each.pod.topology_constraint, each.pod.exclusive, each.pod.footprint, each.terms)
        for each in workload.pod_sets
    ]
    return *sets, workload.flavors, workload.caps


def is_solitary(cache: Cache, workload: Workload) -> bool:
    """Whether others matter to it only by the quota that they use and the nodes that they share with it."""
    if workload.caps or cache.namespace_quotas.bound(workload):
        return False
    return all(cache.node_cache.solitary(pod_set.pod) for pod_set in workload.pod_sets)


def repels(workload: Workload) -> bool:
    """Whether its pods can keep others off a node that has room for them."""
    return any(pod_set.pod.shape.anti_affinity for pod_set in workload.pod_sets)
