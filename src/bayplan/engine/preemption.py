"""Choosing victims for quota and nodes together."""

from collections.abc import Sequence
from typing import NamedTuple, cast

from bayplan.engine.clearing import Clearing
from bayplan.engine.planning import Plan, Want, plan, unrelated
from bayplan.engine.rights import PodRights, QueueRights, Rights
from bayplan.engine.runs import Run
from bayplan.engine.trial import Trial
from bayplan.engine.world import World
from bayplan.model.workload import Cause, Usage, Workload
from bayplan.quota.eviction import Contender


class Preemption(NamedTuple):
    plan: Plan
    victims: dict[Run, Cause]
    awaited: list[Run]  # already on their way out, and in the way until they have gone


class Preemptor:
    """One attempt, for one choice of flavors and pod counts. `contender` is None for a lone pod."""

    def __init__(
        self, world: World, workload: Workload, contender: Contender | None, usage: Usage, wants: Sequence[Want]
    ) -> None:
        self._world = world
        self._workload = workload
        self._contender = contender
        self._usage = usage
        self._wants = wants
        self._borrowing = True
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
                borrowing = not self._has_quota(borrowing=False)
                trial.rollback(start)
                if not (victims := self._free_nodes(trial, borrowing)) or not (nodes := plan(world.room, self._wants)):
                    return None
        awaited = self._in_the_way(nodes)
        if victims or (awaited and (entitled or any(map(self._outranks, awaited)))):
            return Preemption(nodes, victims, awaited)
        self.lacked_nodes = True
        return None

    def _armed(self) -> bool:
        if self._contender:
            return self._contender.armed
        lowest = min(self._world.pod_priorities, default=self._workload.priority)
        return self._workload.may_preempt and lowest < self._workload.priority

    def _outranks(self, run: Run) -> bool:
        if not self._contender:
            return run.workload.pod_priority < self._workload.priority
        return bool(run.leaf and run.leaf.root is self._contender.leaf.root and self._contender.outranks(run, run.leaf))

    def _has_quota(self, *, borrowing: bool) -> bool:
        return not self._contender or self._contender.leaf.fits(self._usage, borrowing=borrowing)

    def _free_quota(self, trial: Trial) -> dict[Run, Cause] | None:
        contender = self._contender
        if not contender or self._has_quota(borrowing=self._borrowing):
            return {}
        short = {b for b, n in self._usage.items() if not contender.leaf.fits({b: n}, borrowing=self._borrowing)}
        if not (eviction := contender.evict_for(self._usage, short, borrowing=self._borrowing)):
            return None
        victims = {cast(Run, victim.tenant): victim.cause for victim in eviction.victims}
        for run in victims:
            trial.remove(run)
        return victims

    def _free_nodes(self, trial: Trial, borrowing: bool) -> dict[Run, Cause] | None:
        """Nodes come first: their victims free quota too, whereas quota's victims may be anywhere."""
        world, contender = self._world, self._contender
        rights: Rights
        if contender:
            tenants = ((tenant, leaf) for leaf in contender.leaf.root.leaves() for tenant in leaf.tenants.values())
            if not any(contender.outranks(tenant, leaf) for tenant, leaf in tenants):
                return None
            rights = QueueRights(world, contender, self._usage, borrowing=borrowing)
        elif self._armed():
            rights = PodRights(world, self._workload)
        else:
            return None
        if not plan(world.room.emptied(), unrelated(self._wants)):
            return None
        clearing = Clearing(world, trial, rights)
        if not clearing.clear(self._wants):
            return None
        # What was taken back as ours by right must not be used to borrow.
        self._borrowing = borrowing or Cause.RECLAIM not in clearing.victims.values()
        if (more := self._free_quota(trial)) is None:
            return None
        victims = clearing.victims | more
        self._spare(trial, victims, rights)
        return victims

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
            if self._has_quota(borrowing=self._borrowing) and plan(trial.room, self._wants):
                del victims[run]
            else:
                trial.rollback(mark)

    def _in_the_way(self, nodes: Plan) -> list[Run]:
        world = self._world
        taken = {node for found in nodes for node in found}
        root = self._contender.leaf.root if self._contender else None
        related = any(want.pod.shape.anti_affinity or want.pod.shape.spread for want in self._wants)
        return [
            run
            for key, run in world.leaving.items()
            if related or (run.leaf and run.leaf.root is root) or any(seat.node in taken for seat in world.room.of(key))
        ]
