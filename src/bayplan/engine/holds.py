"""Keeping room for those who have waited long, and lending it to work that will be gone in time."""

from collections.abc import Iterable

from bayplan.engine.backfill import Backfill, binds, take
from bayplan.engine.hold import Hold, soonest_hold
from bayplan.engine.lines import Group, Lines
from bayplan.engine.offers import Lack, Miss, Offer
from bayplan.engine.trial import Trial
from bayplan.engine.world import World
from bayplan.model.clock import Millis
from bayplan.model.refusals import Code, Refusal
from bayplan.model.workload import Workload
from bayplan.quota.accounts import Leaf

MOST_HOLDS = 8
"""At once, for the highest ranks. Each is checked against every job that could start, so their number has a price."""

MOST_HOLDERS = 32
"""Looked at to fill those, since one that waits for a job with no time limit gets none."""


class Holds:
    """Holds are worked out from the present state and never stored, so a restart finds the same ones."""

    def __init__(self, world: World, lines: Lines) -> None:
        self._world = world
        self._lines = lines
        self._holds: list[Hold] = []
        self._backfills: dict[tuple[Hold, ...], Backfill] = {}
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
            if due <= world.now and not group.line.blocker and (world.endings or self._lines.may_start(group))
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
            self._holds, self._backfills, self._stamp = self._work_out(), {}, stamp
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
        backfill = self._beside(holds, leaf, offer)
        if not (delayed := backfill.first_delayed(workload, leaf, offer)):
            return offer, None
        other = backfill.elsewhere(workload, leaf)
        if isinstance(other, Offer) and not self._beside(holds, leaf, other).first_delayed(workload, leaf, other):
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
        most_nodes = world.settings.hold_cap * len(world.room.cluster.nodes)
        nodes: set[str] = set()
        with Trial(world.room) as trial:
            for workload, leaf in holders[:MOST_HOLDERS]:
                if len(holds) == MOST_HOLDS:
                    break
                if not (hold := soonest_hold(world, workload, leaf)):
                    continue
                if len(with_it := nodes.union(*hold.offer.plan)) <= most_nodes:
                    nodes = with_it
                    holds.append(hold)
                    take(trial, workload, leaf, hold.offer)
        return holds

    def _beside(self, holds: Iterable[Hold], leaf: Leaf | None, offer: Offer) -> Backfill:
        binding = tuple(hold for hold in holds if binds(hold, leaf, offer.choice))
        if binding not in self._backfills:
            self._backfills[binding] = Backfill(self._world, binding)
        return self._backfills[binding]


def _ends_in_time(limit: Millis | None, now: Millis, hold: Hold) -> bool:
    return limit is not None and now + limit <= hold.start
