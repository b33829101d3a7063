"""Which pending workloads are worth a search while there are reservations, and in what order."""

from bayplan.model.faults import Blame
from bayplan.model.refusals import Refusal
from bayplan.model.workload import Workload
from bayplan.quota.accounts import QueueAccount
from bayplan.scheduler.fit.offers import Lack, Lacks
from bayplan.scheduler.queue.leaders import Leaders
from bayplan.scheduler.queue.manager import EquivalenceClass, PendingQueue
from bayplan.scheduler.queue.order import goes_by_usage
from bayplan.scheduler.reservations.interval import length_of
from bayplan.scheduler.reservations.needs import Needs, Way
from bayplan.scheduler.reservations.plan import Plan, needs_of_class
from bayplan.scheduler.reservations.profile import AvailabilityProfile
from bayplan.scheduler.reservations.reservation import JobReservation
from bayplan.scheduler.reservations.reservations import HELD
from bayplan.scheduler.state import State

MOST_REFUSED = 256
"""Classes of one queue that sums may refuse in one cycle."""


class Screen:
    """Refuses by sums what a search would refuse at a hundred times the cost.

    In Kueue a head that cannot start uses up its queue's turn, which decides between queues. So this is used only
    while there are reservations to decide that instead.
    """

    def __init__(self, state: State) -> None:
        self._cache = state.cache
        self._queues = state.queues
        self._reservations = state.reservations
        self._tried = state.tried
        self._leaders = Leaders(state.queues, state.known_misses)
        # Of the pass that is under way
        self._profile: AvailabilityProfile | None = None
        self._plan: Plan | None = None
        self._room: dict[Needs, tuple[Lacks, list[Way]]] = {}
        self._delayed: dict[tuple[Needs, tuple[JobReservation, ...]], JobReservation | None] = {}

    def heads(self, heads: list[EquivalenceClass]) -> list[EquivalenceClass]:
        """For each head's queue, the class to search for next, if any is left. Those before it are parked."""
        if not self._begin():
            return self._queues.heads() if self._leaders.disband() else heads
        return [found for head in heads if (found := head if head.queue.strict else self._next(head))]

    def unpark(self) -> bool:
        """As `QueueManager.unpark`, but a class that sums refuse stays parked."""
        if not self._queues.wakes_any():
            return self._queues.unpark()
        if not self._begin():
            return self._leaders.disband() | self._queues.unpark()
        self._leaders.line_up()
        return self._queues.unpark(self.refuses)

    def refuses(self, eq_class: EquivalenceClass) -> Lacks:
        """What the class lacks, if sums show that it cannot start. Its reason is then noted, as after a search."""
        cache, workload, profile = self._cache, eq_class.first, self._profile
        assert profile
        if not (needs := eq_class.needs) or not (room := self._room.get(needs)):
            with Blame(workload.key):
                needs = needs_of_class(profile, eq_class)
                room = self._room[needs] = self._room.get(needs) or _room_for(needs, eq_class.queue.leaf, profile)
        (lack, open_ways), refusal = room, None
        if not needs.complete or (lack and needs.may_evict(cache, workload)):
            return Lack.NOTHING
        if open_ways:
            with Blame(workload.key):
                if cache.starting or not (refusal := self._held(eq_class, needs, open_ways)):
                    return Lack.NOTHING
            lack = HELD
        eq_class.refusal, self._tried[eq_class] = refusal, None
        return lack

    def _begin(self) -> bool:
        """Start a pass over one state. Returns whether sums may refuse anything."""
        if len(self._queues.eq_classes) <= 1 or not (
            self._cache.anything_ends and self._reservations.candidates.firsts()
        ):
            return False
        self._profile, self._plan, self._room, self._delayed = self._reservations.profile(), None, {}, {}
        return True

    def _above(self, workload: Workload) -> tuple[JobReservation, ...]:
        self._plan = self._plan or self._reservations.plan()
        return self._plan.above(workload.rank)

    def _held(self, eq_class: EquivalenceClass, needs: Needs, ways: list[Way]) -> Refusal | None:
        workload, reservations = eq_class.first, self._reservations
        if not (binding := reservations.in_the_way(workload, self._above(workload))):
            return None
        if (key := (needs, binding)) not in self._delayed:
            self._delayed[key] = reservations.delayed_by_sums(binding, eq_class.queue.leaf, ways)
        # Where sums do not decide, it may not fit at all, and a search must say which reason is true.
        if (delayed := self._delayed[key]) and needs.decided_by_sums(self._cache, workload):
            return reservations.refusal(workload, delayed)
        return None

    def _next(self, head: EquivalenceClass) -> EquivalenceClass | None:
        queue, order = head.queue, list[EquivalenceClass]()
        found: EquivalenceClass | None = head
        for _ in range(MOST_REFUSED):
            if not order and found and self._backfills(queue, found):
                order = _shortest_last(queue, found)
            if not (found := order.pop() if order else found):
                break
            if not (lack := self.refuses(found)):
                if found.followers:
                    self._leaders.check(found)
                break
            queue.park(found, lack)
            found = order[-1] if order else queue.head(self._cache)
        return found

    def _backfills(self, queue: PendingQueue, head: EquivalenceClass) -> bool:
        """Whether the head has rivals, and all are behind the queue's own reservation."""
        if len(queue.ready) == 1 or goes_by_usage(queue.leaf) or head.first.application:
            return False
        return any(each.leaf is queue.leaf for each in self._above(head.first))


def _room_for(needs: Needs, leaf: QueueAccount | None, profile: AvailabilityProfile) -> tuple[Lacks, list[Way]]:
    """What the ways that have no room now lack, and the ways that have."""
    lack, open_ways = Lack.NOTHING, []
    for way in needs.ways if needs.complete else ():
        if leaf and not leaf.fits(way.choice.usage):
            lack |= Lack.QUOTA
        elif any(profile.room_for(pod) < count for pod, count in way.pods):
            lack |= Lack.NODES
        else:
            open_ways.append(way)
    return lack, open_ways


def _shortest_last(queue: PendingQueue, head: EquivalenceClass) -> list[EquivalenceClass]:
    """The classes that are due a try and equal to the head in priority."""
    rank = queue.ready.rank
    equals = [(length_of(each.first), rank(each), each) for each in queue.ready if rank(each)[0] == rank(head)[0]]
    return [each for _, _, each in sorted(equals, reverse=True)]
