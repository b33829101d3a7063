"""The reservations for one state of the cluster, each planned around those that outrank it."""

from collections.abc import Iterator, Sequence
from heapq import heapify, heappop, heappush

from bayplan.model.faults import Blame
from bayplan.model.workload import Rank
from bayplan.scheduler.queue.manager import EquivalenceClass, PendingQueue
from bayplan.scheduler.reservations.candidates import MOST_IN_LINE, Candidates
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
        profile: AvailabilityProfile,
        candidates: Candidates,
        firsts: Sequence[EquivalenceClass],
        holders: dict[str, Holder],
    ) -> None:
        """`holders` are those of earlier plans, by key, which need only repair. New ones are added to it."""
        self._profile = profile
        self._candidates = candidates
        self._holders = holders
        self._waiting = [(each.first.rank, each) for each in firsts]
        heapify(self._waiting)
        self._lines: dict[PendingQueue, Iterator[EquivalenceClass]] = {}  # those behind a first that got none
        self._left = MOST_HOLDERS
        self._searched = 0
        self._nodes: set[str] = set()
        self._reservations: tuple[JobReservation, ...] = ()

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
        if reservation and self._within_cap(reservation):
            self._reservations += (reservation,)
            self._searched += reservation.searched
        else:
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
        latest = FOREVER - 1 if cache.anything_ends else cache.now
        return holder.reserve(self._reservations, latest, may_search=self._searched < MOST_SEARCHED)

    def _within_cap(self, reservation: JobReservation) -> bool:
        cache = self._profile.cache
        if cache.settings.hold_cap >= 1:
            return True
        nodes = self._nodes | reservation.needs.keys()
        if within := len(nodes) <= cache.settings.hold_cap * len(cache.node_cache.cluster.nodes):
            self._nodes = nodes
        return within
