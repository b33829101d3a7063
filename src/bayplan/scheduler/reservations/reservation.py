"""The capacity that one pending workload will get, and the search for the soonest such."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from bayplan.model.clock import SECOND, Millis
from bayplan.model.pod import Pod, Shape
from bayplan.model.run_times import Basis
from bayplan.model.workload import Rank, Workload
from bayplan.quota.accounts import QueueAccount
from bayplan.quota.choices import Choice
from bayplan.scheduler.bookings import is_for
from bayplan.scheduler.cards import takes_cards
from bayplan.scheduler.fit.offers import Offer, Search, wants_of
from bayplan.scheduler.preemption.unqueued import outranks
from bayplan.scheduler.reservations.future import Future
from bayplan.scheduler.reservations.interval import FOREVER, Interval, add_pod, length_of, needs_by_node
from bayplan.scheduler.reservations.needs import Needs, Way, is_solitary, repels
from bayplan.scheduler.reservations.pod_slots import PodSlots
from bayplan.scheduler.reservations.profile import AvailabilityProfile
from bayplan.scheduler.runs import Run
from bayplan.scheduler.transaction import Transaction


@dataclass(eq=False)
class JobReservation(Interval):
    """An interval that a waiting workload owns. It ends when the workload's time limit would."""

    workload: Workload
    offer: Offer  # what it will get
    borrows: bool
    searched: bool = False  # sums alone cannot say whether it fits
    solitary: bool = True
    placeholders: Sequence[Run] = ()  # with no time limit, which it will evict. `needs` is net of them
    basis: Basis = Basis.LIMITS  # of its start, and of the lengths by which its room is lent

    @property
    def estimated(self) -> bool:
        return self.basis is not Basis.LIMITS

    @cached_property
    def at_worst(self) -> "JobReservation":
        """As a firm reservation must see it: one that may slip has no end to count on."""
        return replace(self, end=FOREVER) if self.estimated and self.end < FOREVER else self

    @cached_property
    def pods(self) -> dict[str, list[Pod]]:
        """By node."""
        pods: dict[str, list[Pod]] = {}
        for pod, node in self.offer.allocs():
            pods.setdefault(node, []).append(pod)
        return pods

    @cached_property
    def rank(self) -> Rank:
        return self.workload.rank

    @cached_property
    def repels(self) -> bool:
        return repels(self.workload)

    @cached_property
    def terms(self) -> tuple[object, ...]:
        """Equal for two reservations that promise the same."""
        kind = self.borrows, self.searched, self.solitary, self.basis
        return self.workload.key, self.start, self.end, self.usage, self.offer.plan, self.needs, kind

    def lent_to(self, run: Run, hold_after: Millis) -> bool:
        """Whether the run started when this workload already had a reservation that could have kept it back."""
        own_quota = run.leaf and run.leaf is not self.leaf and not run.leaf.borrows_any(run.usage)
        earlier = self.workload.rank < run.workload.rank and self.workload.queued_at + hold_after <= run.since + SECOND
        return earlier and not (own_quota and self.borrows)


class Holder:
    """Finds one workload's reservation after each change, and keeps its counts of room from one time to the next."""

    def __init__(
        self, profile: AvailabilityProfile, workload: Workload, leaf: QueueAccount | None, needs: Needs
    ) -> None:
        self.workload = workload
        self.leaf = leaf
        self._profile = profile
        self._cache = profile.cache
        self._needs = needs
        self._length = length_of(workload)
        others = (each for each in self._cache.bookings if not is_for(each, workload, leaf.name if leaf else None))
        self._closing = [(each.closes(workload.time_limit), each) for each in others]
        self._counted: tuple[object, JobReservation | None] = None, None
        self._slots: dict[Shape, PodSlots] = {}
        self._last: JobReservation | None = None
        self._twins: dict[Basis, Holder] = {}

    def on(self, profile: AvailabilityProfile) -> "Holder":
        """The same workload's holder on a profile of estimates."""
        if not (twin := self._twins.get(profile.basis)):
            twin = self._twins[profile.basis] = Holder(profile, self.workload, self.leaf, self._needs)
        return twin

    def reserve(self, above: tuple[JobReservation, ...], latest: Millis, *, may_search: bool) -> JobReservation | None:
        """The soonest reservation that delays none of those above, and starts by `latest`.

        None if it needs what a run with no expected end has, since such a reservation could idle nodes for ever.
        """
        cache, workload = self._cache, self.workload
        placeholders = self._placeholders() if cache.unqueued.placeholders else []
        if placeholders or not self._needs.decided_by_sums(cache, workload) or any(each.repels for each in above):
            found = self._search(above, latest, placeholders) if may_search else None
        else:
            # Where only time has passed, as when a job arrives, a reservation that is still ahead stands.
            stamp, found = self._counted
            if stamp != (self._profile.version, above, latest) or not found or found.start < cache.now:
                found = self._count(above, latest)
                self._counted = (self._profile.version, above, latest), found
        if found and not (self._last and (found is self._last or _same(found, self._last))):
            self._last = found
        return found and self._last  # the same object while nothing differs, so that those below need no repair

    def _count(self, above: tuple[JobReservation, ...], latest: Millis) -> JobReservation | None:
        cache, leaf, workload, best = self._cache, self.leaf, self.workload, None
        for way in self._needs.ways:
            if (start := self._soonest(way, cache.now, above, {})) <= latest:
                borrows = bool(leaf and self._profile.borrows_at(leaf, way.choice.usage, start))
                merit = start, borrows and bool(leaf and not leaf.queue.search.stop_at_borrowing)
                if not best or merit < best[0]:
                    best = merit, way, borrows
        if not best:
            return None
        (start, _), (choice, pods), borrows = best
        plan = [self._slots[pod.shape].pick(count, start) for pod, count in pods] or [()]
        last = self._last
        if (
            last
            and not last.searched
            and (last.start, last.offer.choice, last.borrows, last.offer.plan) == (start, choice, borrows, plan)
        ):
            return last
        offer = Offer(choice, wants_of(cache, workload, leaf, choice, [workload.pod_sets[0].count]), plan)
        needs = needs_by_node((offer.wants[0].pod, node) for node in plan[0])
        interval = start, start + self._length, leaf, choice.usage, needs
        return JobReservation(*interval, workload, offer, borrows, basis=self._profile.basis)

    def _soonest(self, way: Way, start: Millis, above: Sequence[Interval], gone: Mapping[str, Sequence[str]]) -> Millis:
        """The first moment from `start` on at which the sums allow this way, for the workload's whole length."""
        counted = []
        for pod, count in way.pods:
            if not (slots := self._slots.get(pod.shape)):
                slots = self._slots[pod.shape] = PodSlots(self._profile, pod.shape, self._length, self._closing)
            slots.repair(above, gone)
            counted.append((slots, count))
        while start < FOREVER:
            settled = None
            for slots, count in counted:
                start = slots.first(count, start)
                settled = start if settled is None else settled
            if self.leaf:
                start = self._profile.quota_from(self.leaf, way.choice.usage, start, self._length, above)
            if settled is None or start == settled:
                break
        return start

    def _placeholders(self) -> list[Run]:
        cache, workload = self._cache, self.workload
        return [
            run
            for run in cache.unqueued.placeholders.values()
            if run.deadline is None and outranks(workload, run.workload) and cache.evictable(run, workload)
        ]

    def _search(
        self, above: tuple[JobReservation, ...], latest: Millis, placeholders: Sequence[Run]
    ) -> JobReservation | None:
        """Try each moment that the sums allow in a transaction, with the scheduler's own search."""
        cache, ways, allocs_of = self._cache, self._needs.ways, self._cache.node_cache.of
        gone = {run.workload.key: [alloc.node for alloc in allocs_of(run.workload.key)] for run in placeholders}
        solitary = is_solitary(cache, self.workload)
        whole = not solitary or any(each.repels for each in above)
        starts = [self._soonest(way, cache.now, above, gone) for way in ways]  # first, so that no transaction is open
        if (start := min(starts, default=FOREVER)) > latest:
            return None
        with Transaction(cache.node_cache) as txn:
            future = Future(txn, self._profile, whole=whole)
            for run in placeholders:
                txn.remove(run)
            while start <= latest:
                nodes = None if whole else set[str]().union(*(each.nodes_by(start) for each in self._slots.values()))
                future.advance(start, nodes or ())
                if offer := self._offer_at(start, above, nodes):
                    return self._searched(start, offer, placeholders, solitary=solitary)
                after = self._profile.next_change(start, above)
                starts = [
                    known if known >= after else self._soonest(way, after, above, gone)
                    for way, known in zip(ways, starts, strict=True)
                ]
                start = min(starts)
        return None

    def _offer_at(self, start: Millis, above: Sequence[JobReservation], nodes: set[str] | None) -> Offer | None:
        """The pods of every reservation that overlaps its run are in place meanwhile. With `nodes`, only on those."""
        workload, leaf = self.workload, self.leaf

        def keeps_quota(choice: Choice) -> bool:
            return not leaf or self._profile.quota_short_at(leaf, choice.usage, start, self._length, above) is None

        node_cache, closed = self._cache.node_cache, set[str]()
        with Transaction(node_cache) as txn:
            for each in above:
                if each.start < start + self._length and start < each.end:
                    if each.start <= start or workload.caps:
                        txn.charge_workload(each.leaf, each.workload, each.usage)
                    for pod, node in each.offer.allocs():
                        if nodes is None or node in nodes:
                            if takes_cards(node_cache, pod, node) and not any(node_cache.accepted(pod, (node,))):
                                closed.add(node)  # its cards are not free yet, so which they will be is not known
                            txn.place(pod, node)
            pods = [each.pod for each in workload.pod_sets]
            off = frozenset(node for node in closed if any(takes_cards(node_cache, pod, node) for pod in pods))
            found = Search(self._cache, workload, leaf, preempt=False, allows=keeps_quota, at=start, closed=off).run()
        return found if isinstance(found, Offer) else None

    def _searched(self, start: Millis, offer: Offer, placeholders: Sequence[Run], *, solitary: bool) -> JobReservation:
        needs = needs_by_node(offer.allocs())
        for run in placeholders:
            for alloc in self._cache.node_cache.of(run.workload.key):
                if alloc.node in needs:
                    add_pod(needs[alloc.node], alloc.pod, -1)
        interval = start, start + self._length, self.leaf, offer.choice.usage, needs
        borrows, basis = bool(offer.choice.borrow), self._profile.basis
        return JobReservation(*interval, self.workload, offer, borrows, True, solitary, placeholders, basis)


def _same(one: JobReservation, other: JobReservation) -> bool:
    return one.searched and one.terms == other.terms and one.placeholders == other.placeholders
