"""The pending workloads that may get a reservation."""

from bayplan.model.clock import Millis
from bayplan.scheduler.cache import Cache
from bayplan.scheduler.queue.manager import EquivalenceClass, PendingQueue, QueueManager
from bayplan.scheduler.reservations.interval import FOREVER

MOST_IN_LINE = 16
"""Classes of one queue that are looked at, since one that waits for a job that may never end gets no reservation."""


class Candidates:
    """A candidate has waited long enough, could run once others have ended, and its queue allows reservations."""

    def __init__(self, cache: Cache, queues: QueueManager) -> None:
        self._cache = cache
        self._queues = queues
        self._firsts: list[EquivalenceClass] = []
        self._stamp: object = None
        self.next_due: Millis = FOREVER  # when one that was passed over will have waited long enough

    def firsts(self) -> list[EquivalenceClass]:
        """Each queue's first candidate, highest rank first."""
        cache, queues = self._cache, self._queues
        if cache.settings.hold_after is None:
            return []
        if (stamp := (queues.version, not cache.anything_ends)) != self._stamp or cache.now >= self.next_due:
            self.next_due = FOREVER
            lines = [
                self.line(queue, 1)
                for leaf, queue in queues.by_leaf.items()
                if queue.eq_classes and (not leaf or leaf.queue.holding)
            ]
            self._firsts, self._stamp = sorted([line[0] for line in lines if line], key=lambda e: e.first.rank), stamp
        # With nothing due to end, only what is free already can be reserved.
        return [
            each for each in self._firsts if not each.queue.blocker and (cache.anything_ends or queues.may_start(each))
        ]

    def line(self, queue: PendingQueue, count: int) -> list[EquivalenceClass]:
        """The queue's first candidates, in its order. Nobody passes a StrictFIFO head."""
        cache = self._cache
        if not (first := queue.first_viable(cache)):
            return []
        alone = queue.strict or not cache.anything_ends
        if (due := self._is_due(first)) and (alone or count == 1):
            return [first]
        if alone or (not due and len(queue.hopeful) == 1):
            return []
        found, hopeless, left = list[EquivalenceClass](), [], MOST_IN_LINE
        for eq_class in queue.hopeful.lowest():
            if not self._is_due(eq_class):
                left -= 1
            elif not queue.viable(eq_class, cache):
                hopeless.append(eq_class)
            elif not found or found[-1].first.rank < eq_class.first.rank:
                found.append(eq_class)
                left -= 1
            else:
                left -= 1
            if not left or len(found) == count:
                break
        for eq_class in hopeless:
            queue.hopeful.discard(eq_class)
        return found

    def _is_due(self, eq_class: EquivalenceClass) -> bool:
        due = eq_class.first.queued_at + (self._cache.settings.hold_after or 0)
        if due > self._cache.now:
            self.next_due = min(self.next_due, due)
        return due <= self._cache.now
