"""Lines up parked classes behind smaller ones, so that an event retries only the few at the front.

A class follows a leader of its family that is ahead of it in the queue, asks for no more of anything and runs no
longer. While the leader cannot start, neither can the follower. This holds only under reservations, where a head that
cannot start does not use up its queue's turn.
"""

from collections.abc import Hashable
from operator import le

from bayplan.model.quantity import Amount
from bayplan.scheduler.queue.known_misses import KnownMisses
from bayplan.scheduler.queue.manager import EquivalenceClass, PendingQueue, QueueManager
from bayplan.scheduler.queue.order import goes_by_usage
from bayplan.scheduler.reservations.interval import length_of

FEWEST_PARKED = 16
"""Classes that an event may retry in one queue, for leaders to be worth seeking."""

MOST_COMPARED = 32
"""Possible leaders that are looked at for one class."""


class Leaders:
    def __init__(self, queues: QueueManager, known_misses: KnownMisses) -> None:
        self._queues = queues
        self._known_misses = known_misses

    def line_up(self) -> None:
        """Seek leaders in each queue whose wakeable classes have grown by a quarter since the last time."""
        for leaf, queue in self._queues.by_leaf.items():
            if (count := len(queue.wakeable)) < queue.lined_up:
                queue.lined_up = count
            elif count >= FEWEST_PARKED and 4 * count > 5 * queue.lined_up:
                if leaf and not (queue.strict or leaf.queue.bounds or goes_by_usage(leaf)):
                    self._line_up(queue)
                queue.lined_up = len(queue.wakeable)

    def check(self, leader: EquivalenceClass) -> None:
        """Before a search: requeue the followers if the leader might miss for a reason of its own."""
        if not self._known_misses.typical(leader.first, on_nodes=True):
            self._queues.requeue(leader.followers)

    def disband(self) -> bool:
        """Requeue every follower. Returns whether there was one."""
        if not self._queues.lined_up:
            return False
        self._queues.lined_up = False
        queues = [queue for queue in self._queues.by_leaf.values() if len(queue.parked) > len(queue.wakeable)]
        for queue in queues:
            self._queues.requeue(each for each in queue.parked if each.leader)
            queue.lined_up = 0
        return bool(queues)

    def _line_up(self, queue: PendingQueue) -> None:
        """Each class follows the nearest possible leader, so that a leader's start frees few followers."""
        known, self._queues.lined_up = self._known_misses, True
        ahead: dict[Hashable, list[tuple[tuple[Amount, ...], EquivalenceClass]]] = {}
        for eq_class in sorted(queue.wakeable, key=lambda each: each.first.rank):
            workload = eq_class.first
            if workload.application or not known.typical(workload, on_nodes=True):
                continue
            family, amounts = known.family_of(eq_class)
            user = workload.user if workload.time_limit is None else None  # an estimate goes by the user
            size, line = (length_of(workload), *amounts), ahead.setdefault((family, user), [])
            for other, leader in line[: -MOST_COMPARED - 1 : -1]:
                if all(map(le, other, size)):
                    queue.follow(eq_class, leader)
                    break
            while line and all(map(le, size, line[-1][0])):
                line.pop()
            line.append((size, eq_class))
