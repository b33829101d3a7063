"""Choosing victims for quota and nodes together."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple, cast

from bayplan.model.workload import Cause, Usage, Workload
from bayplan.quota.eviction import Contender
from bayplan.scheduler.cache import World
from bayplan.scheduler.fit.planning import Plan, Want, plan, unrelated
from bayplan.scheduler.preemption.node_victims import Clearing
from bayplan.scheduler.preemption.rights import JobRights, PodRights, QueueRights, Rights
from bayplan.scheduler.preemption.shrinking import shrunk
from bayplan.scheduler.preemption.unqueued import outranks
from bayplan.scheduler.runs import Run
from bayplan.scheduler.transaction import Trial


class Preemption(NamedTuple):
    plan: Plan
    victims: dict[Run, Cause]
    awaited: list[Run]  # already on their way out, and in the way until they have gone


class Preemptor:
    """One attempt, for one choice of flavors and pod counts. `contender` is None for a lone pod."""

    def __init__(
        self,
        world: World,
        workload: Workload,
        contender: Contender | None,
        usage: Usage,
        wants: Sequence[Want],
        *,
        paid: bool = False,
    ) -> None:
        """`paid`: it has its quota already, and lacks only nodes."""
        self._world = world
        self._workload = workload
        self._contender = contender
        self._usage = usage
        self._wants = wants
        self._paid = paid
        self._borrowing = True
        self._reclaiming = False  # quota's victims were taken on the condition that it does not borrow
        self.lacked_nodes = False

    def attempt(self, *, entitled: bool) -> Preemption | None:
        """`entitled`: victims were already evicted for it, so it may wait for them whatever the rules say."""
        world = self._world
        if not entitled and not self._armed():
            return None
        with Trial(world.room) as trial:
            for run in world.leaving.values():
                trial.remove(run)
            start = trial.mark()
            if (victims := self._free_quota(trial)) is None:
                return None
            if (nodes := plan(world.room, self._wants)) is None:
                self.lacked_nodes = True
                borrowing = bool(self._contender and not self._contender.leaf.fits(self._usage, borrowing=False))
                trial.rollback(start)
                if not (victims := self._free_nodes(trial, borrowing)) or not (nodes := plan(world.room, self._wants)):
                    return None
            if world.floors and any(run.workload.key in world.floors for run in victims):
                victims = self._shrink(trial, victims)
                if not (nodes := plan(world.room, self._wants)):
                    return None
        awaited = self._in_the_way(nodes)
        # The room that a queued job is leaving goes first to the jobs that wait.
        jumps_queue = self._workload.untrusted and not entitled and self._takes_queued_room(nodes, awaited)
        if not jumps_queue and (victims or (awaited and (entitled or any(map(self._outranks, awaited))))):
            return Preemption(nodes, victims, awaited)
        self.lacked_nodes = True
        return None

    def _takes_queued_room(self, nodes: Plan, leaving: Sequence[Run]) -> bool:
        queued = (run for run in leaving if run.workload.inlet is not None)
        return any(seat.node in nodes[0] for run in queued for seat in run.seats(self._world.room))

    def _armed(self) -> bool:
        world, workload = self._world, self._workload
        if workload.inlet is None:
            return workload.may_preempt and min(world.pod_priorities, default=workload.priority) < workload.priority
        if self._contender and self._contender.armed:
            return True
        return world.unqueued.any_below(workload) and self._has_quota(borrowing=True)

    def _outranks(self, run: Run) -> bool:
        if not self._contender or run.workload.inlet is None:
            return outranks(self._workload, run.workload)
        return bool(run.leaf and run.leaf.root is self._contender.leaf.root and self._contender.outranks(run, run.leaf))

    def _has_quota(self, *, borrowing: bool) -> bool:
        return self._paid or not self._contender or self._contender.leaf.fits(self._usage, borrowing=borrowing)

    def _fits(self, *, borrowing: bool) -> bool:
        return self._has_quota(borrowing=borrowing) and bool(plan(self._world.room, self._wants))

    def _free_quota(self, trial: Trial) -> dict[Run, Cause] | None:
        contender, self._reclaiming = self._contender, False
        if not contender or self._has_quota(borrowing=self._borrowing):
            return {}
        short = {b for b, n in self._usage.items() if not contender.leaf.fits({b: n}, borrowing=self._borrowing)}
        if not (eviction := contender.evict_for(self._usage, short, borrowing=self._borrowing)):
            return None
        self._reclaiming = not eviction.borrowing
        victims = {cast(Run, victim.tenant): victim.cause for victim in eviction.victims}
        for run in victims:
            trial.remove(run)
        return victims

    def _free_nodes(self, trial: Trial, borrowing: bool) -> dict[Run, Cause] | None:
        """Nodes come first: their victims free quota too, whereas quota's victims may be anywhere."""
        world = self._world
        if not (rights := self._rights(borrowing)) or not plan(world.room.emptied(), unrelated(self._wants)):
            return None
        clearing, mark = Clearing(world, trial, rights), trial.mark()
        several = sum(bool(want.pods) for want in self._wants) > 1
        if not clearing.clear(self._wants) or (several and not plan(world.room, self._wants)):
            trial.rollback(mark)
            clearing = Clearing(world, trial, rights)
            if not (several and clearing.clear_all(self._wants)):
                return None
        # What was taken back as ours by right must not be used to borrow.
        self._borrowing = borrowing or Cause.RECLAIM not in clearing.victims.values()
        if (more := self._free_quota(trial)) is None:
            return None
        victims = clearing.victims | more
        self._spare(trial, victims, rights)
        return victims

    def _rights(self, borrowing: bool) -> Rights | None:
        """None where there is nobody to evict."""
        world, workload, contender = self._world, self._workload, self._contender
        any_pods = self._armed() if workload.inlet is None else world.unqueued.any_below(workload)
        pods = PodRights(world, workload) if any_pods else None
        if not contender or not contender.armed:
            return pods
        tenants = ((tenant, leaf) for leaf in contender.leaf.root.leaves() for tenant in leaf.tenants.values())
        if not any(contender.outranks(tenant, leaf) for tenant, leaf in tenants):
            return pods
        queue = QueueRights(world, contender, self._usage, borrowing=borrowing)
        return JobRights(queue, pods) if pods else queue

    def _shrink(self, trial: Trial, victims: dict[Run, Cause]) -> dict[Run, Cause]:
        """Of each elastic victim only the pods that are needed, the last to be chosen first."""
        world, smaller = self._world, {}
        # Pods that are given up are made again, and count against their namespace's quota while they wait.
        if world.namespace_quotas.books and self._needs_pods_gone(victims):
            return victims
        fits = partial(self._fits, borrowing=self._borrowing and not self._reclaiming)
        for run, cause in reversed(victims.items()):
            if lost := shrunk(world, trial, run, fits) if run.workload.key in world.floors else run:
                smaller[lost] = cause
        return dict(reversed(smaller.items()))

    def _needs_pods_gone(self, victims: dict[Run, Cause]) -> bool:
        elastic = [run for run in victims if run.workload.key in self._world.floors]
        for run in elastic:
            run.absent = False
        refused = self._world.namespace_quotas.refusals(self._workload, [want.charged for want in self._wants])
        for run in elastic:
            run.absent = True
        return bool(refused) and not self._paid

    def _spare(self, trial: Trial, victims: dict[Run, Cause], rights: Rights) -> None:
        """Let back whoever the gang can do without, most valued first."""
        mark = trial.mark()
        for run in victims:
            trial.restore(run)
        ranked = [run for _, run in rights.ranked(victims)]
        trial.rollback(mark)
        for run in dict.fromkeys([*reversed(ranked), *victims]):
            mark = trial.mark()
            trial.restore(run)
            if self._fits(borrowing=self._borrowing):
                del victims[run]
            else:
                trial.rollback(mark)

    def _in_the_way(self, nodes: Plan) -> list[Run]:
        world = self._world
        taken = {node for found in nodes for node in found}
        root = self._contender.leaf.root if self._contender else None
        related = any(pod.shape.anti_affinity or pod.shape.spread or pod.exclusive for pod, *_ in self._wants)
        return [
            run
            for key, run in world.leaving.items()
            if related or (run.leaf and run.leaf.root is root) or any(seat.node in taken for seat in world.room.of(key))
        ]
