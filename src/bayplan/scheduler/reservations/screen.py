"""Which pending workloads are worth a search while there are reservations, and in what order."""

from bayplan.model.faults import Blame
from bayplan.scheduler.cache import Cache
from bayplan.scheduler.fit.offers import Lack, Lacks
from bayplan.scheduler.queue.manager import EquivalenceClass, PendingQueue, QueueManager
from bayplan.scheduler.queue.order import goes_by_usage
from bayplan.scheduler.reservations.interval import length_of
from bayplan.scheduler.reservations.plan import needs_of_class
from bayplan.scheduler.reservations.reservations import HELD, Reservations

MOST_REFUSED = 256
"""Classes of one queue that sums may refuse in one cycle."""


class Screen:
    """Refuses by sums what a search would refuse at a hundred times the cost. Valid while nothing else changes.

    In Kueue a head that cannot start uses up its queue's turn, which decides between queues. So this is used only
    where reservations decide that instead, or where one queue is alone.
    """

    def __init__(
        self, cache: Cache, queues: QueueManager, reservations: Reservations, tried: dict[EquivalenceClass, None]
    ) -> None:
        self._cache = cache
        self._queues = queues
        self._reservations = reservations
        self._tried = tried

    def heads(self, heads: list[EquivalenceClass]) -> list[EquivalenceClass]:
        """For each head's queue, the class to search for next, if any is left. Those before it are parked."""
        if len(self._queues.eq_classes) == 1 or not (self._cache.endings and self._reservations.candidates.firsts()):
            return heads
        return [found for head in heads if (found := head if head.queue.strict else self._next(head))]

    def refuses(self, eq_class: EquivalenceClass) -> Lacks:
        """What the class lacks, if sums show that it cannot start. Its reason is then noted, as after a search."""
        cache, workload, leaf = self._cache, eq_class.first, eq_class.queue.leaf
        profile = self._reservations.profile()
        needs = eq_class.needs or needs_of_class(profile, eq_class)
        if not needs.complete:
            return Lack.NOTHING
        lack, open_ways, refusal = Lack.NOTHING, [], None
        for way in needs.ways:
            if leaf and not leaf.fits(way.choice.usage):
                lack |= Lack.QUOTA
            elif any(profile.room_for(pod) < count for pod, count in way.pods):
                lack |= Lack.NODES
            else:
                open_ways.append(way)
        if lack and needs.may_evict(cache, workload):
            return Lack.NOTHING
        if open_ways:
            if cache.starting or not needs.decided_by_sums(cache, workload):
                return Lack.NOTHING
            if not (refusal := self._reservations.held_by_sums(eq_class, open_ways)):
                return Lack.NOTHING
            lack = HELD
        eq_class.refusal, self._tried[eq_class] = refusal, None
        return lack

    def _next(self, head: EquivalenceClass) -> EquivalenceClass | None:
        queue, order = head.queue, list[EquivalenceClass]()
        found: EquivalenceClass | None = head
        for _ in range(MOST_REFUSED):
            if not order and found and self._backfills(queue, found):
                order = _shortest_last(queue, found)
            if not (found := order.pop() if order else found):
                break
            with Blame(found.first.key):
                if not (lack := self.refuses(found)):
                    break
            queue.park(found, lack)
            found = order[-1] if order else queue.head(self._cache)
        return found

    def _backfills(self, queue: PendingQueue, head: EquivalenceClass) -> bool:
        """Whether the head has rivals, and all are behind the queue's own reservation."""
        if len(queue.ready) == 1 or goes_by_usage(queue.leaf) or head.first.application:
            return False
        return any(each.leaf is queue.leaf for each in self._reservations.plan().above(head.first.rank))


def _shortest_last(queue: PendingQueue, head: EquivalenceClass) -> list[EquivalenceClass]:
    """The classes that are due a try and equal to the head in priority."""
    rank = queue.ready.rank
    equals = [(length_of(each.first), rank(each), each) for each in queue.ready if rank(each)[0] == rank(head)[0]]
    return [each for _, _, each in sorted(equals, reverse=True)]
