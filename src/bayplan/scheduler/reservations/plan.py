"""The reservations for one state of the cluster, each planned around those that outrank it."""

from collections.abc import Iterator, Sequence
from heapq import heapify, heappop, heappush

from bayplan.model.clock import Millis
from bayplan.model.faults import Blame
from bayplan.model.run_times import Basis
from bayplan.model.workload import Rank
from bayplan.scheduler.queue.manager import EquivalenceClass, PendingQueue
from bayplan.scheduler.reservations.candidates import MOST_IN_LINE, Candidates
from bayplan.scheduler.reservations.estimated_profile import Profiles
from bayplan.scheduler.reservations.interval import FOREVER
from bayplan.scheduler.reservations.needs import Needs
from bayplan.scheduler.reservations.profile import AvailabilityProfile
from bayplan.scheduler.reservations.reservation import Holder, JobReservation

MOST_RESERVATIONS = 64
"""At once, for the highest ranks."""

MOST_HOLDERS = 128
"""Candidates that are looked at, over all queues."""

MOST_SEARCHED = 8
"""Reservations that sums cannot decide. Each is searched for again after every change, so their number has a price."""


def needs_of_class(profile: AvailabilityProfile, eq_class: EquivalenceClass) -> Needs:
    if not eq_class.needs:
        eq_class.needs = profile.needs(eq_class.first, eq_class.queue.leaf)
    return eq_class.needs


class Plan:
    """Worked out in order of rank, and only as far as it is asked about. It depends on the state, not its history."""

    def __init__(
        self,
        profiles: Profiles,
        candidates: Candidates,
        firsts: Sequence[EquivalenceClass],
        holders: dict[str, Holder],
    ) -> None:
        """`holders` are those of earlier plans, by key, which need only repair. New ones are added to it."""
        self._profiles = profiles
        self._profile = profiles.limits
        self._candidates = candidates
        self._holders = holders
        self._waiting = [(each.first.rank, each) for each in firsts]
        heapify(self._waiting)
        self._lines: dict[PendingQueue, Iterator[EquivalenceClass]] = {}  # those behind a first that got none
        self._left = MOST_HOLDERS
        self._searched = 0
        self._nodes: set[str] = set()
        self._reservations: tuple[JobReservation, ...] = ()
        self._estimated: set[PendingQueue] = set()  # those that have had their one reservation by estimates
        self.revised_at: Millis = FOREVER  # when time alone may move a reservation that rests on estimates

    def above(self, rank: Rank) -> tuple[JobReservation, ...]:
        """The reservations that outrank this rank."""
        while self._waiting and self._waiting[0][0] < rank:
            self._plan_next()
        found = self._reservations
        while found and found[-1].rank >= rank:
            found = found[:-1]
        return found

    def first(self, rank: Rank) -> tuple[JobReservation, ...]:
        """As `above`, but only the highest."""
        while not self._reservations and self._waiting and self._waiting[0][0] < rank:
            self._plan_next()
        return tuple(each for each in self._reservations[:1] if each.rank < rank)

    def whole(self) -> tuple[JobReservation, ...]:
        while self._waiting:
            self._plan_next()
        return self._reservations

    def _plan_next(self) -> None:
        _, eq_class = heappop(self._waiting)
        with Blame(eq_class.first.key):
            reservation = self._reserve(eq_class)
        self._left -= 1
        served = False
        if reservation and self._within_cap(reservation):
            self._reservations += (reservation,)
            self._searched += reservation.searched
            served = not reservation.estimated or self._takes_turn(eq_class.queue, reservation)
        if not served:
            if (queue := eq_class.queue) not in self._lines:
                self._lines[queue] = iter(self._candidates.line(queue, MOST_IN_LINE)[1:])
            if behind := next(self._lines[queue], None):
                heappush(self._waiting, (behind.first.rank, behind))
        if not self._left or len(self._reservations) == MOST_RESERVATIONS:
            self._waiting.clear()

    def _reserve(self, eq_class: EquivalenceClass) -> JobReservation | None:
        cache, workload, leaf = self._profile.cache, eq_class.first, eq_class.queue.leaf
        holder = self._holders.pop(workload.key, None)
        if not holder or holder.workload is not workload:
            holder = Holder(self._profile, workload, leaf, needs_of_class(self._profile, eq_class))
            if len(self._holders) >= MOST_HOLDERS:
                del self._holders[next(iter(self._holders))]
        self._holders[workload.key] = holder
        above, may_search = self._reservations, self._searched < MOST_SEARCHED
        latest = FOREVER - 1 if cache.endings or cache.bookings else cache.now
        if not cache.estimating:
            return holder.reserve(above, latest, may_search=may_search)
        firm = holder.reserve(tuple([each.at_worst for each in above]), latest, may_search=may_search)
        if firm or eq_class.queue in self._estimated:
            return firm
        # Means keep the cluster busy but let the start slip, so they serve only for as long as the longest recent run.
        patience = workload.queued_at + cache.run_times.longest_in(leaf.name if leaf else "")
        profile = self._profiles.estimated(Basis.TYPICAL if cache.now < patience else Basis.LONGEST)
        if not profile.estimated:
            return None
        if found := holder.on(profile).reserve(above, FOREVER - 1, may_search=may_search):
            self.revised_at = min(
                self.revised_at, profile.estimated[0][0], patience if cache.now < patience else FOREVER
            )
        return found

    def _takes_turn(self, queue: PendingQueue, reservation: JobReservation) -> bool:
        """Whether a reservation by estimates is its queue's last.

        It may wait for a job that never ends, so it keeps no firm one from the jobs behind it. Once it waits for a job
        that has outlived every recent run, it keeps none of either kind from them.
        """
        if reservation.start in self._profiles.estimated(reservation.basis).doubtful:
            return False
        self._estimated.add(queue)
        return not (self._profile.cache.endings or self._profile.cache.bookings)

    def _within_cap(self, reservation: JobReservation) -> bool:
        cache = self._profile.cache
        if cache.settings.hold_cap >= 1:
            return True
        nodes = self._nodes | reservation.needs.keys()
        if within := len(nodes) <= cache.settings.hold_cap * len(cache.node_cache.cluster.nodes):
            self._nodes = nodes
        return within
