"""Choosing victims for quota and nodes together.

Victims for quota are tried first, by the queue's rules. If the gang then has no nodes, the search starts again from the
nodes, adds victims for the quota that is still short, and spares every victim that the gang can do without.
"""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple, cast

from bayplan.model.workload import Cause, Usage, Workload
from bayplan.quota.eviction import QuotaPreemptor
from bayplan.scheduler.cache import Cache
from bayplan.scheduler.fit.planning import Plan, Want, plan, unrelated
from bayplan.scheduler.preemption.node_victims import NodeVictims
from bayplan.scheduler.preemption.plugin_room import PluginRoom
from bayplan.scheduler.preemption.rights import JobRights, PodRights, QueueRights, Rights
from bayplan.scheduler.preemption.shrinking import shrunk
from bayplan.scheduler.preemption.unqueued import outranks
from bayplan.scheduler.runs import Run
from bayplan.scheduler.transaction import Transaction


class Preemption(NamedTuple):
    plan: Plan
    victims: dict[Run, Cause]
    awaited: list[Run]  # already on their way out, and in the way until they have gone


class Preemptor:
    """One attempt, for one choice of flavors and pod counts. `quota_preemptor` is None for a lone pod."""

    def __init__(
        self,
        cache: Cache,
        workload: Workload,
        quota_preemptor: QuotaPreemptor | None,
        usage: Usage,
        wants: Sequence[Want],
        *,
        paid: bool = False,
    ) -> None:
        """`paid`: the workload has its quota already, and lacks only nodes."""
        self._cache = cache
        self._workload = workload
        self._quota_preemptor = quota_preemptor
        self._usage = usage
        self._wants = wants
        self._paid = paid
        self._borrowing = True
        self._reclaiming = False  # quota's victims were taken on the condition that it does not borrow
        self.lacked_nodes = False

    def attempt(self, *, entitled: bool) -> Preemption | None:
        """None if no eviction helps. If `entitled`, it may wait for its earlier victims whatever the rules say."""
        cache = self._cache
        if not entitled and not self._armed():
            return None
        with Transaction(cache.node_cache) as txn:
            for run in cache.leaving.values():
                txn.remove(run)
            start = txn.mark()
            if (victims := self._free_quota(txn)) is None:
                return None
            if (nodes := plan(cache.node_cache, self._wants)) is None:
                self.lacked_nodes = True
                borrowing = bool(
                    self._quota_preemptor and not self._quota_preemptor.leaf.fits(self._usage, borrowing=False)
                )
                txn.rollback(start)
                if not (victims := self._free_nodes(txn, borrowing)) or not (
                    nodes := plan(cache.node_cache, self._wants)
                ):
                    return None
            if cache.floors and any(run.workload.key in cache.floors for run in victims):
                victims = self._shrink(txn, victims)
                if not (nodes := plan(cache.node_cache, self._wants)):
                    return None
        awaited = self._in_the_way(nodes)
        # The nodes that a queued job is leaving go first to the jobs that wait.
        jumps_queue = self._workload.untrusted and not entitled and self._takes_queued_room(nodes, awaited)
        if not jumps_queue and (victims or (awaited and (entitled or any(map(self._outranks, awaited))))):
            return Preemption(nodes, victims, awaited)
        self.lacked_nodes = True
        return None

    def _takes_queued_room(self, nodes: Plan, leaving: Sequence[Run]) -> bool:
        queued = (run for run in leaving if run.workload.local_queue is not None)
        taken = {node for found in nodes for node in found}
        return any(alloc.node in taken for run in queued for alloc in run.allocs(self._cache.node_cache))

    def _armed(self) -> bool:
        """Whether its queue's policies or its pod priority could let it evict anything."""
        cache, workload = self._cache, self._workload
        if workload.local_queue is None:
            return workload.may_preempt and min(cache.pod_priorities, default=workload.priority) < workload.priority
        if self._quota_preemptor and self._quota_preemptor.can_preempt:
            return True
        return cache.unqueued.any_below(workload) and self._has_quota(borrowing=True)

    def _outranks(self, run: Run) -> bool:
        if not self._quota_preemptor or run.workload.local_queue is None:
            return outranks(self._workload, run.workload)
        return bool(
            run.leaf
            and run.leaf.root is self._quota_preemptor.leaf.root
            and self._quota_preemptor.outranks(run, run.leaf)
        )

    def _has_quota(self, *, borrowing: bool) -> bool:
        return (
            self._paid or not self._quota_preemptor or self._quota_preemptor.leaf.fits(self._usage, borrowing=borrowing)
        )

    def _fits(self, *, borrowing: bool) -> bool:
        return self._has_quota(borrowing=borrowing) and bool(plan(self._cache.node_cache, self._wants))

    def _free_quota(self, txn: Transaction) -> dict[Run, Cause] | None:
        """Take victims out until the quota fits. None if the queue's rules do not allow enough."""
        quota_preemptor, self._reclaiming = self._quota_preemptor, False
        if not quota_preemptor or self._has_quota(borrowing=self._borrowing):
            return {}
        short = {b for b, n in self._usage.items() if not quota_preemptor.leaf.fits({b: n}, borrowing=self._borrowing)}
        if not (eviction := quota_preemptor.evict_for(self._usage, short, borrowing=self._borrowing)):
            return None
        self._reclaiming = not eviction.borrowing
        victims = {cast(Run, victim.admitted): victim.cause for victim in eviction.victims}
        for run in victims:
            txn.remove(run)
        return victims

    def _free_nodes(self, txn: Transaction, borrowing: bool) -> dict[Run, Cause] | None:
        """Choose victims on nodes first: they free quota too, whereas quota's victims may be anywhere."""
        cache = self._cache
        if not (rights := self._rights(borrowing)) or not plan(cache.node_cache.emptied(), unrelated(self._wants)):
            return None
        node_victims, mark = NodeVictims(cache, txn, rights), txn.mark()
        several = sum(bool(want.pods) for want in self._wants) > 1
        if not node_victims.clear(self._wants) or (several and not plan(cache.node_cache, self._wants)):
            txn.rollback(mark)
            node_victims = NodeVictims(cache, txn, rights)
            if not (several and node_victims.clear_all(self._wants)):
                return None
        # What was taken back as ours by right must not be used to borrow.
        self._borrowing = borrowing or Cause.RECLAIM not in node_victims.victims.values()
        if (more := self._free_quota(txn)) is None:
            return None
        victims = node_victims.victims | more
        self._spare(txn, victims, rights)
        return victims

    def _rights(self, borrowing: bool) -> Rights | None:
        """Whom the workload may evict from nodes. None if nobody."""
        cache, workload, quota_preemptor = self._cache, self._workload, self._quota_preemptor
        any_pods = self._armed() if workload.local_queue is None else cache.unqueued.any_below(workload)
        pods = PodRights(cache, workload) if any_pods else None
        if not quota_preemptor or not quota_preemptor.can_preempt:
            return pods
        workloads = (
            (admitted, leaf) for leaf in quota_preemptor.leaf.root.leaves() for admitted in leaf.workloads.values()
        )
        if not any(quota_preemptor.outranks(admitted, leaf) for admitted, leaf in workloads):
            return pods
        queue = QueueRights(cache, quota_preemptor, self._usage, borrowing=borrowing)
        return JobRights(queue, pods) if pods else queue

    def _shrink(self, txn: Transaction, victims: dict[Run, Cause]) -> dict[Run, Cause]:
        """Take only the pods that are needed from each elastic victim, starting with the last to be chosen."""
        cache, smaller = self._cache, {}
        # Pods that are given up are made again, and count against their namespace's quota while they wait.
        if cache.namespace_quotas.namespaces and self._needs_pods_gone(victims):
            return victims
        fits = partial(self._fits, borrowing=self._borrowing and not self._reclaiming)
        for run, cause in reversed(victims.items()):
            if lost := shrunk(cache, txn, run, fits) if run.workload.key in cache.floors else run:
                smaller[lost] = cause
        return dict(reversed(smaller.items()))

    def _needs_pods_gone(self, victims: dict[Run, Cause]) -> bool:
        elastic = [run for run in victims if run.workload.key in self._cache.floors]
        for run in elastic:
            run.absent = False
        refused = self._cache.namespace_quotas.refusals(self._workload, [want.charged for want in self._wants])
        for run in elastic:
            run.absent = True
        return bool(refused) and not self._paid

    def _spare(self, txn: Transaction, victims: dict[Run, Cause], rights: Rights) -> None:
        """Reprieve the victims that the gang can do without, most valued first."""
        mark = txn.mark()
        for run in victims:
            txn.restore(run)
        ranked = [run for _, run in rights.ranked(victims)]
        txn.rollback(mark)
        room = PluginRoom(self._cache.node_cache, self._wants)
        for run in dict.fromkeys([*reversed(ranked), *victims]):
            mark = txn.mark()
            txn.restore(run)
            if room.suffices_beside(run) and self._fits(borrowing=self._borrowing):
                del victims[run]
                room.reprieved()
            else:
                txn.rollback(mark)

    def _in_the_way(self, nodes: Plan) -> list[Run]:
        """The runs that are leaving already, and whose quota or nodes the plan needs."""
        cache = self._cache
        taken = {node for found in nodes for node in found}
        root = self._quota_preemptor.leaf.root if self._quota_preemptor else None
        related = any(pod.shape.anti_affinity or pod.shape.spread or pod.exclusive for pod, *_ in self._wants)
        return [
            run
            for key, run in cache.leaving.items()
            if related
            or (run.leaf and run.leaf.root is root)
            or any(alloc.node in taken for alloc in cache.node_cache.of(key))
        ]
