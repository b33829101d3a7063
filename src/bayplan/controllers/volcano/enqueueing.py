"""Volcano's enqueue step, for a PodGroup whose minResources stand for pods that do not exist yet.

With no templates there are no nodes to find, so it goes by sums. That keeps Spark's drivers from filling a queue and
leaving no room for their executors. The pods are admitted as any gang is, once they exist.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from functools import cache
from heapq import heappop, heappush
from typing import NamedTuple

from msgspec.structs import replace

from bayplan.controllers.context import Context
from bayplan.controllers.explain.reasons import FRONT
from bayplan.controllers.outbox import Subject
from bayplan.controllers.podgroups.group import Group
from bayplan.controllers.volcano.queues import VolcanoQueues, tree_name
from bayplan.frontends.volcano.keys import ROOT_QUEUE
from bayplan.model.quantity import Amounts
from bayplan.model.refusals import Code, Refusal
from bayplan.scheduler.view import View


class Claim(NamedTuple):
    """A group's minResources, less what its pods on nodes have."""

    queue: str
    amounts: Amounts
    priority: int


class Enqueueing(Subject):
    def __init__(self, context: Context, queues: VolcanoQueues) -> None:
        super().__init__()
        self._context = context
        self._queues = queues
        self._waiting: dict[Group, Claim] = {}
        self._claims: dict[Group, Claim] = {}  # of the groups that are enqueued
        self.refusals: dict[Group, Refusal] = {}
        self._reviewed = -1  # the version of the cache that `refusals` are for

    def is_enqueued(self, group: Group) -> bool:
        return group in self._claims

    def put(self, group: Group, claim: Claim | None, *, enqueued: bool = False) -> None:
        """With no claim, the group needs no enqueueing, or is over."""
        before = self._waiting.pop(group, None), self._claims.pop(group, None)
        if claim:
            (self._claims if enqueued or before[1] else self._waiting)[group] = claim
        if before != (self._waiting.get(group), self._claims.get(group)):
            self._reviewed = -1
        if group in self.refusals and group not in self._waiting:
            del self.refusals[group]
            group.reread()

    def sync(self) -> None:
        self._reviewed = -1

    def review(self) -> bool:
        """Enqueue the groups that fit. Returns whether any group is to be synced."""
        context = self._context
        if not self._waiting or self._reviewed == context.view.version:
            return False
        self._reviewed, self.alarm, changed = context.view.version, None, False
        room, refused = _Room(context.view, self._queues, self._claims.values()), Counter[str]()
        for group, claim in self._in_turn(room):
            refusal, old = room.refusal(claim), self.refusals.get(group)
            if refusal and refusal.preemptible:
                refused[claim.queue] += 1
                if refused[claim.queue] == 1 and not room.claimed[claim.queue] and self._is_overdue(group):
                    refusal = None
            if not refusal:
                self._claims[group] = self._waiting.pop(group)
                self.refusals.pop(group, None)
                room.take(claim)
            elif old == refusal or (
                old and _is_alike(old, refusal) and not (context.snapshot and refused[claim.queue] <= FRONT)
            ):
                continue  # new numbers alone are not worth a write for each of its pods
            else:
                self.refusals[group] = refusal
            group.reread()
            changed = True
        context.arm(self)
        return changed

    def _in_turn(self, room: "_Room") -> Iterator[tuple[Group, Claim]]:
        """Queues take turns by their standing at that moment. In each, groups go by priority and then age."""
        by_queue = defaultdict[str, list[tuple[Group, Claim]]](list)
        for pair in sorted(self._waiting.items(), key=lambda pair: _rank(*pair), reverse=True):
            by_queue[pair[1].queue].append(pair)
        turns = sorted((room.standing(queue), _rank(*groups[-1]), queue) for queue, groups in by_queue.items())
        while turns:
            queue = heappop(turns)[-1]
            yield (groups := by_queue[queue]).pop()
            if groups:
                heappush(turns, (room.standing(queue), _rank(*groups[-1]), queue))

    def _is_overdue(self, group: Group) -> bool:
        """Only a gang whose pods exist can have room reserved, so the head of a queue is let in when that is due."""
        after = self._context.settings.hold_after
        return after is not None and self._context.reached(self, group.created + after)


class _Room:
    """What the queues and the nodes have left, beside the claims of the enqueued groups."""

    def __init__(self, view: View, queues: VolcanoQueues, claims: Iterable[Claim]) -> None:
        self._view, self._queues = view, queues
        self._used, self._free = cache(queues.used), cache(view.total_free)
        self.standing = cache(self._standing)
        self._refused: dict[Claim, Refusal | None] = {}  # room only shrinks, so a refusal stands for all like claims
        self.claimed = defaultdict[str, Counter[str]](Counter)  # in each queue and under it
        for claim in claims:
            self.take(claim)

    def take(self, claim: Claim) -> None:
        for queue in self._queues.hierarchy.paths.get(claim.queue, ()):
            self.claimed[queue].update(dict(claim.amounts))
        self.standing.cache_clear()

    def _taken(self, queue: str, resource: str) -> int:
        return math.ceil(self._used(queue).get(resource, 0)) + self.claimed[queue][resource]

    def _standing(self, queue: str) -> tuple[float, ...]:
        """The lowest goes first: by the queue's priority, and then by the use of each share from the root down."""
        bounds, above = self._queues.bounds, self._queues.hierarchy.paths[queue][-2::-1]
        uses = ([self._taken(each, name) / owed for name, owed in bounds[each].guaranteed if owed] for each in above)
        return -bounds[queue].offset, *(max(each, default=1) for each in uses)

    def refusal(self, claim: Claim) -> Refusal | None:
        """One that lasts, if there is any."""
        if not self._refused.get(claim):
            self._refused[claim] = min(self._refusals(claim), key=lambda refusal: refusal.preemptible, default=None)
        return self._refused[claim]

    def _refusals(self, claim: Claim) -> Iterator[Refusal]:
        queues, amounts = self._queues, Counter(dict(claim.amounts))
        for queue in queues.hierarchy.paths[claim.queue]:
            for name, most in queues.bounds[queue].maximum:
                yield from _short(
                    Code.MAXIMUM, name, amounts[name], most, most - self._taken(queue, name), tree_name(queue)
                )
        owed = queues.bounds[claim.queue].guaranteed if queues.hierarchy.conf.reclaim else ()
        within = [self._taken(claim.queue, name) + amounts[name] <= share for name, share in owed if amounts[name]]
        for name, needed in () if self._view.boundless else amounts.items():
            most = self._view.capacity.get(name, 0)
            free = most if within and all(within) else self._free(name) - self.claimed[ROOT_QUEUE][name]
            yield from _short(Code.MIN_RESOURCES, name, needed, most, free)


def _short(code: Code, resource: str, needed: int, most: int, free: int, where: str = "") -> Iterator[Refusal]:
    if needed > max(0, free):
        ever = needed <= most
        yield Refusal(code, resource, needed, max(0, free) if ever else most, where=where, preemptible=ever)


def _rank(group: Group, claim: Claim) -> tuple[int, int, str]:
    return -claim.priority, group.created, group.name


def _is_alike(old: Refusal, new: Refusal) -> bool:
    return replace(old, available=new.available) == new
