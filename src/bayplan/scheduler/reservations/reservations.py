"""Keeping room for those who have waited long, and lending it to work that will be gone in time."""

from bisect import insort
from collections import deque
from collections.abc import Iterable
from math import inf

from bayplan.model.clock import Millis
from bayplan.model.refusals import Code, Refusal
from bayplan.model.workload import Rank, Workload
from bayplan.quota.accounts import Leaf
from bayplan.scheduler.cache import World
from bayplan.scheduler.faults import Blame
from bayplan.scheduler.fit.offers import Lack, Miss, Offer
from bayplan.scheduler.queue.manager import Group, Lines
from bayplan.scheduler.reservations.backfill import Backfill, binds, take
from bayplan.scheduler.reservations.reservation import Hold, soonest_hold
from bayplan.scheduler.runs import Run
from bayplan.scheduler.transaction import Trial

MOST_HOLDS = 8
"""At once, for the highest ranks. Each is checked against every job that could start, so their number has a price."""

MOST_HOLDERS = 32
"""Looked at to fill those, since one that waits for a job with no time limit gets none."""


class Holds:
    """Holds are worked out from the present state and never stored, so a restart finds the same ones."""

    def __init__(self, world: World, lines: Lines) -> None:
        self._world = world
        self._lines = lines
        self._latest: _Planned | None = None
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
        return self._planned().first(MOST_HOLDS)

    def delayed_by(self, run: Run, end: Millis | None) -> list[Hold]:
        """The holds that would start later, or lapse, if the run lasted until `end`. None: for ever."""
        world, key = self._world, run.workload.key
        if not (holds := self.current()):
            return []
        holders, endings = self.holders(), world.endings
        world.endings = [ending for ending in endings if ending[1] != key]
        try:
            if end is not None:
                insort(world.endings, (end, key))
            starts = {hold.workload.key: hold.start for hold in _Planned(world, holders).first(MOST_HOLDS)}
        finally:
            world.endings = endings
        return [hold for hold in holds if starts.get(hold.workload.key, inf) > hold.start]

    def respect(self, workload: Workload, leaf: Leaf | None, offer: Offer) -> tuple[Offer | Miss, Refusal | None]:
        """The offer, or another, that delays nobody for whom room is held; or else who is in the way."""
        alone = self._lines.groups.keys() <= {workload.key}
        if alone or not any(holder.rank < workload.rank for holder, _ in self.holders()):
            return offer, None
        planned = self._planned()
        # The highest rank alone refuses most offers, and the other holds then need not be worked out.
        if isinstance(outcome := planned.beside(1, workload, leaf, offer), Offer):
            outcome = planned.beside(MOST_HOLDS, workload, leaf, offer)
        if isinstance(outcome, Offer):
            return outcome, None
        for _, due in self._firsts():
            if due > self._world.now:  # a new hold may push this one aside
                self._world.retry_at(due)
        limit, left = workload.time_limit, outcome.start - self._world.now
        refusal = Refusal(Code.HELD, outcome.workload.name, needed=-1 if limit is None else limit, available=left)
        return Miss(Lack.QUOTA | Lack.ROOM | Lack.LEAVE), refusal

    def _planned(self) -> "_Planned":
        stamp = (self._world.version, self._lines.version, self._world.now)
        if not self._latest or stamp != self._stamp:
            self._latest, self._stamp = _Planned(self._world, self.holders()), stamp
        return self._latest


class _Planned:
    """The holds of one state of the world, worked out in order of rank and only as far as they are asked for."""

    def __init__(self, world: World, holders: list[tuple[Workload, Leaf | None]]) -> None:
        self._world = world
        self._holders = deque(holders[:MOST_HOLDERS])
        self._holds: list[Hold] = []
        self._nodes: set[str] = set()
        self._backfills: dict[tuple[Hold, ...], Backfill] = {}

    def first(self, count: int, above: Rank | None = None) -> list[Hold]:
        world, holds, holders = self._world, self._holds, self._holders
        most_nodes = world.settings.hold_cap * len(world.room.cluster.nodes)
        with Trial(world.room) as trial:
            taken = 0
            while len(holds) < count and holders and (not above or holders[0][0].rank < above):
                for earlier in holds[taken:]:
                    take(trial, earlier.workload, earlier.leaf, earlier.offer)
                taken = len(holds)
                with Blame(holders[0][0].key):
                    hold = soonest_hold(world, *holders.popleft())
                if hold and len(nodes := self._nodes | hold.pods.keys()) <= most_nodes:
                    self._nodes = nodes
                    holds.append(hold)
        return [hold for hold in holds[:count] if not above or hold.workload.rank < above]

    def beside(self, count: int, workload: Workload, leaf: Leaf | None, offer: Offer) -> Offer | Hold:
        """An offer that delays none of the first `count` holds, or else the one that the given offer delays."""
        limit, now = workload.time_limit, self._world.now
        holds = [hold for hold in self.first(count, workload.rank) if not _ends_in_time(limit, now, hold)]
        backfill = self._backfill(holds, leaf, offer)
        if not (delayed := backfill.first_delayed(workload, leaf, offer)):
            return offer
        other = backfill.elsewhere(workload, leaf)
        if isinstance(other, Offer) and not self._backfill(holds, leaf, other).first_delayed(workload, leaf, other):
            return other
        return delayed

    def _backfill(self, holds: Iterable[Hold], leaf: Leaf | None, offer: Offer) -> Backfill:
        binding = tuple(hold for hold in holds if binds(hold, leaf, offer.choice))
        if binding not in self._backfills:
            self._backfills[binding] = Backfill(self._world, binding)
        return self._backfills[binding]


def _ends_in_time(limit: Millis | None, now: Millis, hold: Hold) -> bool:
    return limit is not None and now + limit <= hold.start
