"""Volcano's enqueue step, for a PodGroup whose minResources stand for pods that do not exist yet.

With no templates there are no nodes to find, so it goes by sums. That keeps Spark's drivers from filling a queue and
leaving no room for their executors. The pods are admitted as any gang is, once they exist.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Mapping
from typing import NamedTuple

from bayplan.controllers.context import Context
from bayplan.controllers.outbox import Subject
from bayplan.controllers.podgroups.group import Group
from bayplan.controllers.volcano.queues import VolcanoQueues, tree_name
from bayplan.frontends.volcano.keys import ROOT_QUEUE
from bayplan.model.refusals import Code, Refusal


class Claim(NamedTuple):
    """A group's minResources, less what its pods on nodes have."""

    queue: str
    amounts: Counter[str]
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
        """Enqueue the groups that fit, by priority and then age. Returns whether any group is to be synced."""
        view = self._context.view
        if not self._waiting or self._reviewed == view.version:
            return False
        self._reviewed, self.alarm, changed = view.version, None, False
        claimed, heads = defaultdict[str, Counter[str]](Counter), set[str]()
        for claim in self._claims.values():
            self._add(claimed, claim)
        for group, claim in sorted(self._waiting.items(), key=lambda pair: _rank(*pair)):
            refusal, old = self._refusal(claim, claimed), self.refusals.get(group)
            if refusal and refusal.preemptible and claim.queue not in heads:
                heads.add(claim.queue)
                refusal = None if not claimed[claim.queue] and self._is_overdue(group) else refusal
            if not refusal:
                self._claims[group] = self._waiting.pop(group)
                self.refusals.pop(group, None)
                self._add(claimed, claim)
            elif old and _cause(old) == _cause(refusal) and not (self._context.snapshot and old != refusal):
                continue  # new numbers alone are not worth a write for each of its pods
            else:
                self.refusals[group] = refusal
            group.reread()
            changed = True
        self._context.arm(self)
        return changed

    def _is_overdue(self, group: Group) -> bool:
        """Only a gang whose pods exist can have room reserved, so the head of a queue is let in when that is due."""
        after = self._context.settings.hold_after
        return after is not None and self._context.reached(self, group.created + after)

    def _add(self, claimed: Mapping[str, Counter[str]], claim: Claim) -> None:
        for name in self._queues.hierarchy.paths.get(claim.queue, ()):
            claimed[name].update(claim.amounts)

    def _refusal(self, claim: Claim, claimed: Mapping[str, Counter[str]]) -> Refusal | None:
        queues, view = self._queues, self._context.view

        def left(queue: str, limits: Mapping[str, int]) -> Callable[[str], int]:
            used = queues.used(queue)
            return lambda name: int(limits[name] - used.get(name, 0)) - claimed[queue][name]

        found: list[Refusal] = []
        for queue in queues.hierarchy.paths[claim.queue]:
            most = dict(queues.bounds[queue].maximum)
            found += _short(Refusal(Code.MAXIMUM, where=tree_name(queue)), claim, most, left(queue, most))
        if not view.boundless:
            whole = {name: view.capacity.get(name, 0) for name in claim.amounts}
            owed = dict(queues.bounds[claim.queue].guaranteed) if queues.hierarchy.conf.reclaim else {}
            may_reclaim = owed and not _short(Refusal(Code.MAXIMUM), claim, owed, left(claim.queue, owed))
            taken = claimed[ROOT_QUEUE]
            short = _short(Refusal(Code.MIN_RESOURCES), claim, whole, lambda name: view.total_free(name) - taken[name])
            found += (each for each in short if not (may_reclaim and each.preemptible))
        return min(found, key=lambda refusal: refusal.preemptible, default=None)


def _short(like: Refusal, claim: Claim, limits: Mapping[str, int], left: Callable[[str], int]) -> list[Refusal]:
    """A refusal for each resource of which the claim needs more than is left under its limit."""
    found = []
    for name, needed in claim.amounts.items():
        if name in limits and needed > (free := left(name)):
            ever = needed <= limits[name]
            available = max(0, free) if ever else limits[name]
            found.append(Refusal(like.code, name, needed, available, where=like.where, preemptible=ever))
    return found


def _rank(group: Group, claim: Claim) -> tuple[int, int, str]:
    return -claim.priority, group.created, group.key


def _cause(refusal: Refusal) -> tuple[object, ...]:
    return refusal.code, refusal.subject, refusal.needed, refusal.where, refusal.preemptible
