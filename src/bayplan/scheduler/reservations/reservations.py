"""Reserves capacity for workloads that have waited long, and backfills it with work that will end in time."""

from bisect import insort
from collections.abc import Sequence
from math import inf

from bayplan.model.clock import Millis
from bayplan.model.refusals import ESTIMATED, Code, Refusal
from bayplan.model.run_times import Basis, submitter
from bayplan.model.workload import Workload
from bayplan.quota.accounts import QueueAccount
from bayplan.scheduler.bookings import is_for
from bayplan.scheduler.cache import Cache
from bayplan.scheduler.fit.offers import Lack, Miss, Offer
from bayplan.scheduler.promises import BrokenPromise
from bayplan.scheduler.queue.manager import EquivalenceClass, QueueManager
from bayplan.scheduler.reservations.backfill import Backfill
from bayplan.scheduler.reservations.candidates import Candidates
from bayplan.scheduler.reservations.estimated_profile import Profiles
from bayplan.scheduler.reservations.interval import FOREVER, length_of
from bayplan.scheduler.reservations.needs import Way
from bayplan.scheduler.reservations.plan import Plan, needs_of_class
from bayplan.scheduler.reservations.profile import AvailabilityProfile
from bayplan.scheduler.reservations.reservation import Holder, JobReservation
from bayplan.scheduler.runs import Run, is_estimated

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
        self._profiles: Profiles | None = None
        self._holders: dict[str, Holder] = {}
        self._backfills: dict[tuple[JobReservation, ...], Backfill] = {}
        self._plan: Plan | None = None
        self._stamp: object = None
        self.held_by_estimate = False  # a reservation that rests on estimates has kept something back

    def current(self) -> Sequence[JobReservation]:
        return self.plan().whole() if self.candidates.firsts() else ()

    def holders(self) -> list[Workload]:
        """The workloads that have a reservation or lately had one, and the first candidates for one."""
        return [*(each.workload for each in self._holders.values()), *(each.first for each in self.candidates.firsts())]

    def profile(self) -> AvailabilityProfile:
        """The one that goes by time limits."""
        return self._repaired().limits

    def _repaired(self) -> Profiles:
        cache, profiles = self._cache, self._profiles
        if profiles and profiles.limits.layout is cache.layout and profiles.limits.bookings is cache.bookings:
            profiles.repair()
        else:
            cache.forget_changes()
            profiles = self._profiles = Profiles(cache)
            self._holders, self._backfills, self._plan = {}, {}, None
        return profiles

    def plan(self) -> Plan:
        cache, profiles = self._cache, self._repaired()
        stamp = cache.version, profiles.limits.version, self._queues.version, cache.now
        if not self._plan or stamp != self._stamp:
            for key in [key for key in self._holders if key not in self._queues.eq_classes]:
                del self._holders[key]
            self._plan, self._stamp = Plan(profiles, self.candidates, self.candidates.firsts(), self._holders), stamp
            if self._validating:
                self._check(self._plan)
        return self._plan

    def delayed_by(self, run: Run, end: Millis | None) -> list[JobReservation]:
        """The firm reservations that would start later, or lapse, if the run lasted until `end`. None: for ever.

        A job can be stopped for delaying one, so those that rest on estimates do not count.
        """
        cache, key = self._cache, run.workload.key
        if not (reservations := [each for each in self.current() if not each.estimated]):
            return []
        firsts, endings = self.candidates.firsts(), cache.endings
        cache.endings = [ending for ending in endings if ending[1] != key]
        try:
            if end is not None:
                insort(cache.endings, (end, key))
            starts = {each.workload.key: each.start for each in self._from_scratch(firsts) if not each.estimated}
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
            delayed = None
            for backfill in self._checks(reservations, leaf, borrows=borrows):
                for pod, count in pods:
                    delayed = delayed or backfill.short_of_room(pod, count)
                delayed = delayed or backfill.short_of_quota(leaf, choice.usage, borrows=borrows)
            if not delayed:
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
        if not (binding := self.in_the_way(workload, reservations, offer)):
            return offer

        def failed_check(tried: Offer) -> tuple[Backfill, JobReservation] | None:
            for each in self._checks(binding, leaf, borrows=bool(tried.choice.borrow)):
                if delayed := each.first_delayed(workload, leaf, tried):
                    return each, delayed
            return None

        if not (failed := failed_check(offer)):
            return offer
        backfill, delayed = failed
        moved = backfill.moved(offer) if counted and offer.immediate and offer.plan[0] else None
        if moved and not failed_check(moved):
            return moved
        other = backfill.elsewhere(workload, leaf)
        if isinstance(other, Offer) and not failed_check(other):
            return other
        apart = backfill.off_reserved_cards(workload, leaf, other) if isinstance(other, Offer) else None
        return apart if apart and not failed_check(apart) else delayed

    def in_the_way(
        self, workload: Workload, reservations: Sequence[JobReservation], offer: Offer | None = None
    ) -> tuple[JobReservation, ...]:
        """The reservations that start before the workload would end. With no offer, only those that surely count."""
        cache = self._cache
        if cache.bookings:
            nodes = set[str]().union(*offer.plan if offer else ())
            reservations = [each for each in reservations if not self._gives_way(each, workload, nodes)]
        if workload.time_limit is None and cache.estimating and is_estimated(workload):
            estimate = cache.run_times.estimate(submitter(workload), cache.queue_name(workload))
            assert estimate
            return tuple(
                [each for each in reservations if each.start < cache.now + (estimate.length(each.basis) or FOREVER)]
            )
        end = cache.now + length_of(workload)
        return tuple([each for each in reservations if each.start < end])

    def _gives_way(self, reservation: JobReservation, workload: Workload, nodes: set[str]) -> bool:
        """Nodes that are booked for a queue now are not kept idle for another queue's job that wants them later."""
        cache, holder, shared = self._cache, reservation.workload, nodes & reservation.needs.keys()
        return any(
            each.start <= cache.now
            and is_for(each, workload, cache.queue_name(workload))
            and not is_for(each, holder, cache.queue_name(holder))
            and not each.nodes.isdisjoint(reservation.needs)
            and shared <= each.nodes
            for each in cache.bookings
        )

    def _checks(
        self, reservations: tuple[JobReservation, ...], leaf: QueueAccount | None, *, borrows: bool
    ) -> list[Backfill]:
        """Each reservation is checked on the profile that it was planned on, together with those that are firmer."""
        if leaf and not borrows:  # a reservation that must borrow never holds up a queue within its nominal quota
            reservations = tuple([each for each in reservations if each.leaf is leaf or not each.borrows])
        return [
            self._backfill(tuple([each for each in reservations if each.basis <= basis]), basis)
            for basis in sorted({each.basis for each in reservations})
        ]

    def _backfill(self, reservations: tuple[JobReservation, ...], basis: Basis) -> Backfill:
        assert self._profiles
        profile = self._profiles.by(basis)
        if not (backfill := self._backfills.pop(reservations, None)):
            backfill = Backfill(profile, reservations)
            if len(self._backfills) >= _MOST_BACKFILLS:
                del self._backfills[next(iter(self._backfills))]
        self._backfills[reservations] = backfill
        return backfill

    def refusal(self, workload: Workload, reservation: JobReservation) -> Refusal:
        if self.candidates.next_due < FOREVER:  # a new reservation may push this one aside
            self._cache.retry_later(self.candidates.next_due)
        if self._plan and self._plan.revised_at < FOREVER:
            self._cache.retry_later(self._plan.revised_at)
        self.held_by_estimate |= reservation.estimated
        needed, left = -1 if workload.time_limit is None else workload.time_limit, reservation.start - self._cache.now
        cause = ESTIMATED if reservation.estimated else ""
        return Refusal(Code.HELD, reservation.workload.name, needed=needed, available=left, cause=cause)

    def _from_scratch(self, firsts: Sequence[EquivalenceClass]) -> Sequence[JobReservation]:
        return Plan(Profiles(self._cache), self.candidates, firsts, {}).whole() if firsts else ()

    def _check(self, plan: Plan) -> None:
        repaired = [each.terms for each in plan.whole()]
        if repaired != (fresh := [each.terms for each in self._from_scratch(self.candidates.firsts())]):
            raise BrokenPromise(f"the reservations are {repaired}, and a restart would find {fresh}")
