"""Preemption among bounded queues: for a guarantee between them, and by priority within one."""

from collections.abc import Callable, Set
from typing import NamedTuple, cast

from bayplan.model.bounds import ANY_FLAVOR, Victims, effective_priority
from bayplan.model.queues import FlavorResource
from bayplan.model.workload import Cause, Protection, Usage, Workload
from bayplan.quota.accounts import AdmittedWorkload, QueueAccount
from bayplan.quota.bounded import BoundedAccount, BoundedQueueAccount
from bayplan.quota.eviction import Eviction, QuotaPreemptor, Victim


class _Sides(NamedTuple):
    """Two queues' paths, each from its leaf up to just below where they meet."""

    ours: list[BoundedAccount]
    theirs: list[BoundedAccount]
    priority: int  # ours, as it looks from there


class GuaranteePreemptor(QuotaPreemptor):
    """A victim's queue is left at its guarantee or above, or cannot take the victim back within it."""

    def __init__(
        self,
        workload: Workload,
        leaf: BoundedQueueAccount,
        exposed: Callable[[AdmittedWorkload], bool],
        waited: Callable[[int], bool],
    ) -> None:
        """`waited` says whether the workload has waited that long."""
        super().__init__(workload, leaf, exposed, lambda _: 0)
        self._home = leaf
        self._waited = waited
        self._known_sides: dict[QueueAccount, _Sides | None] = {}

    @property
    def can_preempt(self) -> bool:
        delay = self._home.bounds.preemption_delay
        if delay is None or not self.workload.may_preempt:
            return False
        if self._home.bounds.preempts:
            return True
        short = any(amount > each.used.get(b, 0) for each in self._home.path for b, amount in each.pool.items())
        return short and self._waited(delay)

    @property
    def may_evict_to_borrow(self) -> bool:
        return True

    def outranks(self, admitted: AdmittedWorkload, leaf: QueueAccount) -> bool:
        theirs, bounds = admitted.workload, self._home.bounds
        allowed = bounds.preempts if leaf is self.leaf else bounds.reclaims
        if theirs.protection is Protection.NEVER or allowed < (Victims.GANGS if theirs.protection else Victims.SURPLUS):
            return False
        if leaf is self.leaf:
            return theirs.pod_priority < self.workload.pod_priority
        if not (sides := self._sides(leaf)):
            return False
        if sides.theirs[0].bounds.floor is not None:
            return True
        return effective_priority((each.bounds for each in sides.theirs), theirs.pod_priority) <= sides.priority

    def cause(self, admitted: AdmittedWorkload, leaf: QueueAccount, usage: Usage, borrowing: bool) -> Cause | None:
        if not self.outranks(admitted, leaf) or not self._exposed(admitted):
            return None
        return Cause.OWN_QUEUE if leaf is self.leaf else self._cause_elsewhere(admitted, leaf, usage, borrowing)

    def order(self, admitted: AdmittedWorkload, leaf: QueueAccount) -> tuple[bool, float, int, int, int, int]:
        """The sort key of victims: other queues' first, then the least protected, then the youngest.

        Where priority does not decide who may be evicted, it comes before age.
        """
        work = admitted.workload
        priority = 0 if cast(BoundedAccount, leaf).bounds.floor is None else work.priority
        return leaf is self.leaf, work.protection, priority, -work.queued_at, -admitted.since, -work.arrival

    def _cause_elsewhere(
        self, admitted: AdmittedWorkload, leaf: QueueAccount, usage: Usage, borrowing: bool
    ) -> Cause | None:
        sides = self._sides(leaf)
        assert sides
        asked = {fr: amount for fr, amount in usage.items() if amount}
        # Preempting outside a queue is of no use while that queue's maximum is in the way.
        if any(amount > each.room(fr) for each in sides.ours for fr, amount in asked.items()):
            return None
        owed = _within_guarantee(sides.ours, asked) and all(
            _can_spare(each, admitted.usage, asked) for each in sides.theirs
        )
        return Cause.GUARANTEE if owed else None

    def _search(self, usage: Usage, short: Set[FlavorResource], borrowing: bool) -> Eviction | None:
        candidates = [
            (admitted, leaf) for leaf in self.leaf.root.leaves() for admitted in self._candidates_in(leaf, usage, short)
        ]
        candidates.sort(key=lambda pair: (self.order(*pair), pair[0].workload.key))
        removed: list[Victim] = []
        for full in self._home.path:  # from the leaf up, since each maximum can be met only from within
            for admitted, leaf in candidates:
                if not (lacking := [fr for fr in short if usage[fr] > full.room(fr)]):
                    break
                own = leaf is self.leaf
                victim = Victim(admitted, leaf, Cause.OWN_QUEUE if own else Cause.GUARANTEE)
                helps = full in cast(BoundedAccount, leaf).path and any(map(admitted.usage.get, lacking))
                if helps and victim not in removed and (own or self._cause_elsewhere(admitted, leaf, usage, borrowing)):
                    victim.charge(-1)
                    removed.append(victim)
        if self.leaf.fits(usage):
            return self._minimal(removed, usage, True)
        for victim in removed:
            victim.charge(1)
        return None

    def _candidates_in(self, leaf: QueueAccount, usage: Usage, short: Set[FlavorResource]) -> list[AdmittedWorkload]:
        """One queue's candidate victims. Another has none unless we are within our guarantee and it is over its own."""
        if leaf is self.leaf:
            return list(self._candidates(leaf, short)) if self._home.bounds.preempts else []
        sides = self._sides(leaf)
        if (
            not sides
            or not _within_guarantee(sides.ours[:1], usage, must_be_named=False)
            or not leaf.borrows_any(usage)
        ):
            return []
        return list(self._candidates(leaf, short))

    def _sides(self, other: QueueAccount) -> _Sides | None:
        """Our path and another queue's. None where a fence or a policy forbids preempting there."""
        if other not in self._known_sides:
            self._known_sides[other] = None
            if isinstance(other, BoundedQueueAccount) and other.root is self.leaf.root and other is not self.leaf:
                ours, theirs = cast(tuple[list[BoundedAccount], list[BoundedAccount]], self._branches(other))
                if not other.bounds.preemption_disabled and not any(each.bounds.preemption_fence for each in ours):
                    priority = effective_priority((each.bounds for each in ours), self.workload.pod_priority)
                    self._known_sides[other] = _Sides(ours, theirs, priority)
        return self._known_sides[other]


def _within_guarantee(path: list[BoundedAccount], asked: Usage, *, must_be_named: bool = True) -> bool:
    """Whether `asked` is within the path's guarantees. Where the leaf guarantees a resource, it alone decides."""
    named = False
    for fr, amount in asked.items():
        guarantors = path[:1] if fr in path[0].pool else [each for each in path if fr in each.pool]
        if amount and any(each.exceeds(fr, amount) for each in guarantors):
            return False
        named |= bool(guarantors)
    return named or not must_be_named


def _can_spare(account: BoundedAccount, given_up: Usage, asked: Usage) -> bool:
    """Whether the account is over its guarantee in a resource asked for, and would keep each floor that it meets."""
    surplus = {fr: account.used.get(fr, 0) - amount for fr, amount in account.pool.items()}
    floor = account.bounds.floor
    kept = account.pool if floor is None else {(ANY_FLAVOR, resource): amount for resource, amount in floor}
    if any(0 <= account.used.get(fr, 0) - amount < given_up.get(fr, 0) for fr, amount in kept.items()):
        return False
    return not surplus or any(over > 0 and fr in asked and given_up.get(fr) for fr, over in surplus.items())
