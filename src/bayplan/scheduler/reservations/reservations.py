"""Reserves capacity for workloads that have waited long, and backfills it with work that will end in time."""

from bisect import insort
from collections.abc import Sequence
from math import inf

from bayplan.model.clock import Millis
from bayplan.model.refusals import Code, Refusal
from bayplan.model.workload import Workload
from bayplan.quota.accounts import QueueAccount
from bayplan.scheduler.bookings import is_for
from bayplan.scheduler.cache import Cache
from bayplan.scheduler.fit.offers import Lack, Miss, Offer
from bayplan.scheduler.promises import BrokenPromise
from bayplan.scheduler.queue.manager import EquivalenceClass, QueueManager
from bayplan.scheduler.reservations.backfill import Backfill
from bayplan.scheduler.reservations.candidates import Candidates
from bayplan.scheduler.reservations.interval import FOREVER, length_of
from bayplan.scheduler.reservations.needs import Way
from bayplan.scheduler.reservations.plan import Plan, needs_of_class
from bayplan.scheduler.reservations.profile import AvailabilityProfile
from bayplan.scheduler.reservations.reservation import Holder, JobReservation
from bayplan.scheduler.runs import Run

HELD = Lack.QUOTA | Lack.NODES | Lack.RESERVATION

_MOST_BACKFILLS = 64


class Reservations:
    """The plan follows from the present state and is never stored, so a restart finds the same one.

    What is kept between events only saves work: the profile, each holder's counts, and the room beside each set of
    reservations. When `validating`, every plan is compared with one that is made without those.
    """

    def __init__(self, cache: Cache, queues: QueueManager, *, validating: bool = False) -> None:
        self._cache = cache
        self._queues = queues
        self._validating = validating
        self.candidates = Candidates(cache, queues)
        self._profile: AvailabilityProfile | None = None
        self._holders: dict[str, Holder] = {}
        self._backfills: dict[tuple[JobReservation, ...], Backfill] = {}
        self._plan: Plan | None = None
        self._stamp: object = None

    def current(self) -> Sequence[JobReservation]:
        return self.plan().whole() if self.candidates.firsts() else ()

    def holders(self) -> list[Workload]:
        """The workloads that have a reservation or lately had one, and the first candidates for one."""
        return [*(each.workload for each in self._holders.values()), *(each.first for each in self.candidates.firsts())]

    def profile(self) -> AvailabilityProfile:
        if (
            self._profile
            and self._profile.layout is self._cache.layout
            and self._profile.bookings is self._cache.bookings
        ):
            self._profile.repair()
        else:
            self._cache.forget_changes()
            self._profile, self._holders, self._backfills = AvailabilityProfile(self._cache), {}, {}
            self._plan = None
        return self._profile

    def plan(self) -> Plan:
        cache, profile = self._cache, self.profile()
        stamp = cache.version, profile.version, self._queues.version, cache.now
        if not self._plan or stamp != self._stamp:
            for key in [key for key in self._holders if key not in self._queues.eq_classes]:
                del self._holders[key]
            self._plan, self._stamp = Plan(profile, self.candidates, self.candidates.firsts(), self._holders), stamp
            if self._validating:
                self._check(self._plan)
        return self._plan

    def delayed_by(self, run: Run, end: Millis | None) -> list[JobReservation]:
        """The reservations that would start later, or lapse, if the run lasted until `end`. None: for ever."""
        cache, key = self._cache, run.workload.key
        if not (reservations := self.current()):
            return []
        firsts, endings = self.candidates.firsts(), cache.endings
        cache.endings = [ending for ending in endings if ending[1] != key]
        try:
            if end is not None:
                insort(cache.endings, (end, key))
            starts = {each.workload.key: each.start for each in self._from_scratch(firsts)}
        finally:
            cache.endings = endings
        return [each for each in reservations if starts.get(each.workload.key, inf) > each.start]

    def delayed_by_sums(
        self, reservations: tuple[JobReservation, ...], leaf: QueueAccount | None, ways: Sequence[Way]
    ) -> JobReservation | None:
        """If each of these ways, all of which have room now, would delay a reservation: the one that the first does."""
        first = None
        for choice, pods in ways:
            borrows = bool(leaf and leaf.parent and any(map(leaf.exceeds, choice.usage, choice.usage.values())))
            backfill = self._backfill(reservations, leaf, borrows=borrows)
            delayed = None
            for pod, count in pods:
                delayed = delayed or backfill.short_of_room(pod, count)
            if not (delayed := delayed or backfill.short_of_quota(leaf, choice.usage, borrows=borrows)):
                return None
            first = first or delayed
        return first

    def respect(self, eq_class: EquivalenceClass, offer: Offer) -> tuple[Offer | Miss, Refusal | None]:
        """The offer, or another, that delays no reservation. Failing that, a miss and its reason."""
        workload, leaf, rank = eq_class.first, eq_class.queue.leaf, eq_class.first.rank
        if (
            len(self._queues.eq_classes) == 1
            or not (firsts := self.candidates.firsts())
            or firsts[0].first.rank >= rank
        ):
            return offer, None
        plan = self.plan()
        counted = needs_of_class(self.profile(), eq_class).decided_by_sums(self._cache, workload)
        # The highest rank alone refuses most offers, and then no search is made for the other reservations.
        outcome = offer if counted else self._beside(plan.first(rank), workload, leaf, offer, counted=False)
        if isinstance(outcome, Offer):
            outcome = self._beside(plan.above(rank), workload, leaf, offer, counted=counted)
        return (outcome, None) if isinstance(outcome, Offer) else (Miss(HELD), self.refusal(workload, outcome))

    def _beside(
        self,
        reservations: Sequence[JobReservation],
        workload: Workload,
        leaf: QueueAccount | None,
        offer: Offer,
        *,
        counted: bool,
    ) -> Offer | JobReservation:
        """An offer that delays none of the reservations, or else the one that `offer` delays."""
        if not (binding := self.in_the_way(workload, reservations)):
            return offer
        backfill = self._backfill(binding, leaf, borrows=bool(offer.choice.borrow))
        if not (delayed := backfill.first_delayed(workload, leaf, offer)):
            return offer
        moved = backfill.moved(offer) if counted and offer.immediate and offer.plan[0] else None
        if moved and not backfill.first_delayed(workload, leaf, moved):
            return moved
        if not isinstance(other := backfill.elsewhere(workload, leaf), Offer):
            return delayed
        backfill = self._backfill(binding, leaf, borrows=bool(other.choice.borrow))
        return delayed if backfill.first_delayed(workload, leaf, other) else other

    def in_the_way(self, workload: Workload, reservations: Sequence[JobReservation]) -> tuple[JobReservation, ...]:
        """The reservations that start before the workload would end.

        Nodes that are booked for its queue now are not kept idle for another queue's job that wants them afterwards.
        """
        if (cache := self._cache).bookings:
            queue = cache.queue_name(workload)
            for booking in (
                each for each in cache.bookings if each.start <= cache.now and is_for(each, workload, queue)
            ):
                reservations = [
                    each
                    for each in reservations
                    if booking.nodes.isdisjoint(each.needs)
                    or is_for(booking, each.workload, cache.queue_name(each.workload))
                ]
        end = self._cache.now + length_of(workload)
        return tuple([each for each in reservations if each.start < end])

    def _backfill(
        self, reservations: tuple[JobReservation, ...], leaf: QueueAccount | None, *, borrows: bool
    ) -> Backfill:
        if leaf and not borrows:  # a reservation that must borrow never holds up a queue within its nominal quota
            reservations = tuple([each for each in reservations if each.leaf is leaf or not each.borrows])
        if not (backfill := self._backfills.pop(reservations, None)):
            assert self._profile
            backfill = Backfill(self._profile, reservations)
            if len(self._backfills) >= _MOST_BACKFILLS:
                del self._backfills[next(iter(self._backfills))]
        self._backfills[reservations] = backfill
        return backfill

    def refusal(self, workload: Workload, reservation: JobReservation) -> Refusal:
        if self.candidates.next_due < FOREVER:  # a new reservation may push this one aside
            self._cache.retry_later(self.candidates.next_due)
        limit, left = workload.time_limit, reservation.start - self._cache.now
        return Refusal(Code.HELD, reservation.workload.name, needed=-1 if limit is None else limit, available=left)

    def _from_scratch(self, firsts: Sequence[EquivalenceClass]) -> Sequence[JobReservation]:
        return Plan(AvailabilityProfile(self._cache), self.candidates, firsts, {}).whole() if firsts else ()

    def _check(self, plan: Plan) -> None:
        repaired = [each.terms for each in plan.whole()]
        if repaired != (fresh := [each.terms for each in self._from_scratch(self.candidates.firsts())]):
            raise BrokenPromise(f"the reservations are {repaired}, and a restart would find {fresh}")
