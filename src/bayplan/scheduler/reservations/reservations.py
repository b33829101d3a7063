"""Reserves capacity for workloads that have waited long, and backfills it with work that will end in time."""

from bisect import insort
from collections import deque
from collections.abc import Iterable
from math import inf

from bayplan.model.clock import Millis
from bayplan.model.faults import Blame
from bayplan.model.refusals import Code, Refusal
from bayplan.model.workload import Rank, Workload
from bayplan.quota.accounts import QueueAccount
from bayplan.scheduler.cache import Cache
from bayplan.scheduler.fit.offers import Lack, Miss, Offer
from bayplan.scheduler.queue.manager import EquivalenceClass, QueueManager
from bayplan.scheduler.reservations.backfill import Backfill, binds, take
from bayplan.scheduler.reservations.reservation import Reservation, soonest_reservation
from bayplan.scheduler.runs import Run
from bayplan.scheduler.transaction import Transaction

MOST_RESERVATIONS = 8
"""At once, for the highest ranks. Each is checked against every job that could start, so their number has a price."""

MOST_HOLDERS = 32
"""Candidates that are looked at, since one that waits for a job with no time limit gets no reservation."""


class Reservations:
    """Reservations are worked out from the present state and never stored, so a restart finds the same ones."""

    def __init__(self, cache: Cache, queues: QueueManager) -> None:
        self._cache = cache
        self._queues = queues
        self._latest: _Planned | None = None
        self._stamp: object = None
        self._known_firsts: list[tuple[EquivalenceClass, Millis]] = []
        self._firsts_stamp: object = None

    def holders(self) -> list[tuple[Workload, QueueAccount | None]]:
        """The candidates for a reservation: each queue's first, if it has waited long enough. Highest rank first."""
        cache = self._cache
        found = [
            (eq_class.first, eq_class.queue.leaf)
            for eq_class, due in self._firsts()
            # With nothing due to end, only what is free already can be reserved.
            if due <= cache.now and not eq_class.queue.blocker and (cache.endings or self._queues.may_start(eq_class))
        ]
        return sorted(found, key=lambda holder: holder[0].rank)

    def _firsts(self) -> list[tuple[EquivalenceClass, Millis]]:
        """The first viable class of each queue that allows reservations, and when it has waited long enough."""
        cache, wait = self._cache, self._cache.settings.hold_after
        if wait is not None and self._firsts_stamp != (self._queues.version, cache.now):
            queues = (
                queue
                for leaf, queue in self._queues.by_leaf.items()
                if queue.eq_classes and (not leaf or leaf.queue.holding)
            )
            self._known_firsts = [(g, g.first.queued_at + wait) for queue in queues if (g := queue.first_viable(cache))]
            self._firsts_stamp = (self._queues.version, cache.now)
        return self._known_firsts

    def current(self) -> list[Reservation]:
        return self._planned().first(MOST_RESERVATIONS)

    def delayed_by(self, run: Run, end: Millis | None) -> list[Reservation]:
        """The reservations that would start later, or lapse, if the run lasted until `end`. None: for ever."""
        cache, key = self._cache, run.workload.key
        if not (reservations := self.current()):
            return []
        holders, endings = self.holders(), cache.endings
        cache.endings = [ending for ending in endings if ending[1] != key]
        try:
            if end is not None:
                insort(cache.endings, (end, key))
            starts = {each.workload.key: each.start for each in _Planned(cache, holders).first(MOST_RESERVATIONS)}
        finally:
            cache.endings = endings
        return [each for each in reservations if starts.get(each.workload.key, inf) > each.start]

    def respect(
        self, workload: Workload, leaf: QueueAccount | None, offer: Offer
    ) -> tuple[Offer | Miss, Refusal | None]:
        """The offer, or another, that delays no reservation. Failing that, a miss and its reason."""
        alone = self._queues.eq_classes.keys() <= {workload.key}
        if alone or not any(holder.rank < workload.rank for holder, _ in self.holders()):
            return offer, None
        planned = self._planned()
        # The highest rank alone refuses most offers, and the other reservations then need not be worked out.
        if isinstance(outcome := planned.beside(1, workload, leaf, offer), Offer):
            outcome = planned.beside(MOST_RESERVATIONS, workload, leaf, offer)
        if isinstance(outcome, Offer):
            return outcome, None
        for _, due in self._firsts():
            if due > self._cache.now:  # a new reservation may push this one aside
                self._cache.retry_later(due)
        limit, left = workload.time_limit, outcome.start - self._cache.now
        refusal = Refusal(Code.HELD, outcome.workload.name, needed=-1 if limit is None else limit, available=left)
        return Miss(Lack.QUOTA | Lack.NODES | Lack.RESERVATION), refusal

    def _planned(self) -> "_Planned":
        stamp = (self._cache.version, self._queues.version, self._cache.now)
        if not self._latest or stamp != self._stamp:
            self._latest, self._stamp = _Planned(self._cache, self.holders()), stamp
        return self._latest


class _Planned:
    """The reservations for one state of the cache, worked out in order of rank and only as far as needed."""

    def __init__(self, cache: Cache, holders: list[tuple[Workload, QueueAccount | None]]) -> None:
        self._cache = cache
        self._holders = deque(holders[:MOST_HOLDERS])
        self._reservations: list[Reservation] = []
        self._nodes: set[str] = set()
        self._backfills: dict[tuple[Reservation, ...], Backfill] = {}

    def first(self, count: int, above: Rank | None = None) -> list[Reservation]:
        cache, reservations, holders = self._cache, self._reservations, self._holders
        most_nodes = cache.settings.hold_cap * len(cache.node_cache.cluster.nodes)
        with Transaction(cache.node_cache) as txn:
            taken = 0
            while len(reservations) < count and holders and (not above or holders[0][0].rank < above):
                for earlier in reservations[taken:]:
                    take(txn, earlier.workload, earlier.leaf, earlier.offer)
                taken = len(reservations)
                with Blame(holders[0][0].key):
                    reservation = soonest_reservation(cache, *holders.popleft())
                if reservation and len(nodes := self._nodes | reservation.pods.keys()) <= most_nodes:
                    self._nodes = nodes
                    reservations.append(reservation)
        return [reservation for reservation in reservations[:count] if not above or reservation.workload.rank < above]

    def beside(self, count: int, workload: Workload, leaf: QueueAccount | None, offer: Offer) -> Offer | Reservation:
        """An offer that delays none of the first `count` reservations, or else the one that `offer` delays."""
        limit, now = workload.time_limit, self._cache.now
        reservations = [each for each in self.first(count, workload.rank) if not _ends_in_time(limit, now, each)]
        backfill = self._backfill(reservations, leaf, offer)
        if not (delayed := backfill.first_delayed(workload, leaf, offer)):
            return offer
        other = backfill.elsewhere(workload, leaf)
        if not isinstance(other, Offer):
            return delayed
        return delayed if self._backfill(reservations, leaf, other).first_delayed(workload, leaf, other) else other

    def _backfill(self, reservations: Iterable[Reservation], leaf: QueueAccount | None, offer: Offer) -> Backfill:
        binding = tuple(reservation for reservation in reservations if binds(reservation, leaf, offer.choice))
        if binding not in self._backfills:
            self._backfills[binding] = Backfill(self._cache, binding)
        return self._backfills[binding]


def _ends_in_time(limit: Millis | None, now: Millis, reservation: Reservation) -> bool:
    return limit is not None and now + limit <= reservation.start
