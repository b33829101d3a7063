"""Keeping room for those who have waited long, and lending it to work that will be gone in time."""

from collections import Counter
from itertools import chain, groupby
from typing import NamedTuple

from bayplan.engine.lines import Group, Lines
from bayplan.engine.offers import Lack, Miss, Offer, Search
from bayplan.engine.outlook import Outlook
from bayplan.engine.runs import Run
from bayplan.engine.trial import Trial
from bayplan.engine.world import World
from bayplan.model.clock import Millis
from bayplan.model.pod import Pod, Shape
from bayplan.model.quantity import amounts
from bayplan.model.refusals import Code, Refusal
from bayplan.model.workload import Workload
from bayplan.quota.accounts import Leaf
from bayplan.quota.choices import Choice

MOST_HOLDS = 8
"""At once, for the highest ranks. Each is checked against every job that could start, so their number has a price."""

MOST_HOLDERS = 32
"""Looked at to fill those, since one that waits for a job with no time limit gets none."""


class Hold(NamedTuple):
    workload: Workload
    leaf: Leaf | None
    offer: Offer  # what it will get
    start: Millis
    ending: list[Run]  # those that are gone by then


class Holds:
    """Holds are worked out from the present state and never stored, so a restart finds the same ones."""

    def __init__(self, world: World, lines: Lines) -> None:
        self._world = world
        self._lines = lines
        self._holds: list[Hold] = []
        self._stamp: object = None
        self._known_firsts: list[tuple[Group, Millis]] = []
        self._firsts_stamp: object = None

    def holders(self) -> list[tuple[Workload, Leaf | None]]:
        """The first of each line, if it has waited long enough; highest rank first."""
        world = self._world
        found = [
            (group.first, group.line.leaf)
            for group, due in self._firsts()
            # With nothing due to end, only room that is free already can be held.
            if due <= world.now and not group.line.blocker and (world.timed or self._lines.may_start(group))
        ]
        return sorted(found, key=lambda holder: holder[0].rank)

    def _firsts(self) -> list[tuple[Group, Millis]]:
        """The first of each line that may hold, and from when."""
        world, wait = self._world, self._world.settings.hold_after
        if wait is not None and self._firsts_stamp != (self._lines.version, world.now):
            lines = (
                line for leaf, line in self._lines.lines.items() if line.groups and (not leaf or leaf.queue.holding)
            )
            self._known_firsts = [(g, g.first.queued_at + wait) for line in lines if (g := line.first_viable(world))]
            self._firsts_stamp = (self._lines.version, world.now)
        return self._known_firsts

    def current(self) -> list[Hold]:
        stamp = (self._world.version, self._lines.version, self._world.now)
        if stamp != self._stamp:
            self._holds, self._stamp = self._work_out(), stamp
        return self._holds

    def respect(self, workload: Workload, leaf: Leaf | None, offer: Offer) -> tuple[Offer | Miss, Refusal | None]:
        """The offer, or another, that delays nobody for whom room is held; or else who is in the way."""
        alone = self._lines.groups.keys() <= {workload.key}
        if alone or not any(holder.rank < workload.rank for holder, _ in self.holders()):
            return offer, None
        limit = workload.time_limit
        holds = [
            hold
            for hold in self.current()
            if hold.workload.rank < workload.rank and not _ends_in_time(limit, self._world.now, hold)
        ]
        if not (delayed := self._first_delayed(holds, workload, leaf, offer)):
            return offer, None
        other = self._elsewhere(workload, leaf, [hold for hold in holds if _binds(hold, leaf, offer.choice)])
        if isinstance(other, Offer) and not self._first_delayed(holds, workload, leaf, other):
            return other, None
        for _, due in self._firsts():
            if due > self._world.now:  # a new hold may push this one aside
                self._world.retry_at(due)
        left = delayed.start - self._world.now
        refusal = Refusal(Code.HELD, delayed.workload.name, needed=-1 if limit is None else limit, available=left)
        return Miss(Lack.QUOTA | Lack.ROOM | Lack.LEAVE), refusal

    def _work_out(self) -> list[Hold]:
        world = self._world
        holds: list[Hold] = []
        if not (holders := self.holders()):
            return holds
        timed = sorted(world.timed.values(), key=self._end)
        most_nodes = world.settings.hold_cap * len(world.room.cluster.nodes)
        nodes: set[str] = set()
        with Trial(world.room) as trial:
            for workload, leaf in holders[:MOST_HOLDERS]:
                if len(holds) == MOST_HOLDS:
                    break
                if not (hold := self._soonest(workload, leaf, timed)):
                    continue
                if len(with_it := nodes.union(*hold.offer.plan)) <= most_nodes:
                    nodes = with_it
                    holds.append(hold)
                    _take(trial, workload, leaf, hold.offer)
        return holds

    def _end(self, run: Run) -> Millis:
        return max(self._world.now, run.deadline or 0)

    def _soonest(self, workload: Workload, leaf: Leaf | None, timed: list[Run]) -> Hold | None:
        """None if it needs what a run with no time limit has: holding then could idle the nodes for ever."""
        world = self._world
        outlook = Outlook(world, workload, leaf)
        ending: list[Run] = []
        with Trial(world.room) as trial:
            for moment, runs in chain([(world.now, ())], groupby(timed, self._end)):
                for run in runs:
                    ending.append(run)
                    trial.remove(run)
                    outlook.vacated(seat.node for seat in world.room.of(run.workload.key))
                if outlook.promising and isinstance(offer := Search(world, workload, leaf, preempt=False).run(), Offer):
                    return Hold(workload, leaf, offer, moment, ending)
        return None

    def _first_delayed(self, holds: list[Hold], workload: Workload, leaf: Leaf | None, offer: Offer) -> Hold | None:
        """Play the future: with the offer taken, does each holder still get its room on time?"""
        room = self._world.room
        with Trial(room) as trial:
            for run in offer.victims or ():
                trial.remove(run)
            if holds := [hold for hold in holds if _binds(hold, leaf, offer.choice)]:
                _take(trial, workload, leaf, offer)
            for hold in sorted(holds, key=lambda hold: hold.start):
                for run in hold.ending:
                    trial.remove(run)
                if not _has_quota(hold, leaf, offer.choice):
                    return hold
                trial.lodge(hold.leaf, hold.workload, hold.offer.choice.usage)
                for pod, node in hold.offer.seats():
                    if not room.fits(pod, node):
                        return hold
                    trial.place(pod, node)
        return None

    def _elsewhere(self, workload: Workload, leaf: Leaf | None, holds: list[Hold]) -> Offer | Miss:
        """Search again with the held part of what is free taken away."""
        world = self._world

        def leaves_quota(choice: Choice) -> bool:
            with Trial(world.room) as trial:
                trial.lodge(leaf, workload, choice.usage)
                for run in {run for hold in holds for run in hold.ending}:
                    trial.lodge(run.leaf, run.workload, run.usage, -1)
                return all(_has_quota(hold, leaf, choice) for hold in holds)

        with Trial(world.room) as trial:
            for hold in holds:
                for node, held in self._free_but_held(hold).items():
                    trial.place(Pod(Shape(requests=amounts(held))), node)
            return Search(world, workload, leaf, preempt=False, allows=leaves_quota).run()

    def _free_but_held(self, hold: Hold) -> dict[str, Counter[str]]:
        """On each node, what the holder needs beyond what will be freed there in time."""
        needs: dict[str, Counter[str]] = {}
        for pod, node in hold.offer.seats():
            needs.setdefault(node, Counter()).update(dict(pod.shape.requests))
        ending = {run.workload.key for run in hold.ending}
        for node, need in needs.items():
            for seat in self._world.room.on(node):
                if seat.owner in ending:
                    need.subtract(dict(seat.pod.shape.requests))
        return {node: +need for node, need in needs.items()}


def _ends_in_time(limit: Millis | None, now: Millis, hold: Hold) -> bool:
    return limit is not None and now + limit <= hold.start


def _take(trial: Trial, workload: Workload, leaf: Leaf | None, offer: Offer) -> None:
    trial.lodge(leaf, workload, offer.choice.usage)
    for pod, node in offer.seats():
        trial.place(pod, node)


def _within_own_quota(hold: Hold, leaf: Leaf | None, choice: Choice) -> bool:
    return leaf is not None and leaf is not hold.leaf and not choice.borrow


def _binds(hold: Hold, leaf: Leaf | None, choice: Choice) -> bool:
    """A holder that must borrow keeps nothing, not even nodes, from a queue that is within its nominal quota."""
    return not (hold.offer.choice.borrow and _within_own_quota(hold, leaf, choice))


def _has_quota(hold: Hold, leaf: Leaf | None, choice: Choice) -> bool:
    if not hold.leaf or not leaf or leaf.root is not hold.leaf.root or _within_own_quota(hold, leaf, choice):
        return True
    return hold.leaf.admits(hold.workload, hold.offer.choice.usage)
