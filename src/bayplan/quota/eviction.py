"""Preemption for quota: what the classical, fair-sharing and guarantee rules have in common."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Set
from contextlib import contextmanager
from functools import partial
from operator import attrgetter
from typing import NamedTuple, cast

from bayplan.model.queues import FlavorResource, PreemptionPolicy
from bayplan.model.workload import Cause, Usage, Workload
from bayplan.quota.accounts import Account, AdmittedWorkload, QueueAccount


class Victim(NamedTuple):
    admitted: AdmittedWorkload
    leaf: QueueAccount
    cause: Cause

    def charge(self, sign: int) -> None:
        self.leaf.charge(self.admitted.usage, sign)


class Eviction(NamedTuple):
    victims: list[Victim]
    borrowing: bool  # whether the preemptor may still borrow once they are gone

    @contextmanager
    def applied(self) -> Iterator[None]:
        for victim in self.victims:
            victim.charge(-1)
        try:
            yield
        finally:
            for victim in self.victims:
                victim.charge(1)


class Candidates:
    """Admitted workloads in the order of preemption, read lazily."""

    def __init__(self, workloads: Iterable[AdmittedWorkload]) -> None:
        self._rest = iter(workloads)
        self._first = next(self._rest, None)

    def __bool__(self) -> bool:
        return self._first is not None

    def __iter__(self) -> Iterator[AdmittedWorkload]:
        while self:
            yield self.take()

    @property
    def first(self) -> AdmittedWorkload:
        assert self._first
        return self._first

    def take(self) -> AdmittedWorkload:
        taken, self._first = self.first, next(self._rest, None)
        return taken


def outranks_by(rule: PreemptionPolicy, preemptor: Workload, victim: Workload) -> bool:
    if rule is PreemptionPolicy.LOWER_PRIORITY:
        return victim.priority < preemptor.priority
    if rule is PreemptionPolicy.LOWER_OR_NEWER:
        return victim.rank[:3] > preemptor.rank[:3]
    return rule is PreemptionPolicy.ANY


class QuotaPreemptor(ABC):
    """Finds victims for a pending workload by its queue's policy. Every method leaves the tree as it found it."""

    def __init__(
        self,
        workload: Workload,
        leaf: QueueAccount,
        exposed: Callable[[AdmittedWorkload], bool],
        expendability: Callable[[AdmittedWorkload], float],
    ) -> None:
        """Only `exposed` workloads are chosen. In its own queue the more expendable go first, at any priority."""
        self.workload = workload
        self.leaf = leaf
        self.policy = leaf.queue.preemption
        self._exposed = exposed
        self._expendability = expendability
        self._sorted: dict[QueueAccount, list[AdmittedWorkload]] = {}

    @property
    def can_preempt(self) -> bool:
        return self.policy.own_queue is not PreemptionPolicy.NONE or self.policy.borrowers is not PreemptionPolicy.NONE

    @property
    @abstractmethod
    def may_evict_to_borrow(self) -> bool: ...

    @abstractmethod
    def _search(self, usage: Usage, short: Set[FlavorResource], borrowing: bool) -> Eviction | None: ...

    @abstractmethod
    def _cause_elsewhere(
        self, admitted: AdmittedWorkload, leaf: QueueAccount, usage: Usage, borrowing: bool
    ) -> Cause | None: ...

    def evict_for(self, usage: Usage, short: Set[FlavorResource], *, borrowing: bool = True) -> Eviction | None:
        """Victims that make `usage` fit, none of whom could be spared. `short` is where it does not fit now."""
        return self._search(usage, short, borrowing) if self.can_preempt else None

    def outranks(self, admitted: AdmittedWorkload, leaf: QueueAccount) -> bool:
        """Whether the policy's rule on priority lets this workload be evicted, leaving aside who borrows."""
        rule = self.policy.own_queue if leaf is self.leaf else self.policy.borrowers
        return outranks_by(rule, self.workload, admitted.workload)

    def cause(self, admitted: AdmittedWorkload, leaf: QueueAccount, usage: Usage, borrowing: bool) -> Cause | None:
        """The rule by which a workload may be evicted, as things stand, for the nodes that it occupies."""
        if leaf.root is not self.leaf.root or not self.outranks(admitted, leaf) or not self._exposed(admitted):
            return None
        if leaf is self.leaf:
            return Cause.OWN_QUEUE
        wanted = {resource for (_, resource), amount in usage.items() if amount}
        if not self._overdrawn(leaf, [fr for fr in admitted.usage if fr[1] in wanted]):
            return None
        return self._cause_elsewhere(admitted, leaf, usage, borrowing)

    def order(self, admitted: AdmittedWorkload, leaf: QueueAccount) -> tuple[bool, float, int, int, int, int]:
        """The sort key of victims: other queues' first, then the lowest priority, then the latest to start."""
        work = admitted.workload
        own = leaf is self.leaf
        expendability = self._expendability(admitted) if own and leaf.queue.by_past_usage else 0
        return own, -expendability, work.priority, -admitted.since, -work.queued_at, -work.arrival

    def _candidates(self, leaf: QueueAccount, short: Set[FlavorResource]) -> Candidates:
        """One queue's candidate victims. They are sorted once, however many searches one decision takes."""
        if leaf not in self._sorted:
            outranked = [admitted for admitted in leaf.workloads.values() if self.outranks(admitted, leaf)]
            self._sorted[leaf] = sorted(outranked, key=partial(self.order, leaf=leaf))
        return Candidates(t for t in self._sorted[leaf] if not short.isdisjoint(t.usage) and self._exposed(t))

    def _other_borrowers(self, short: Set[FlavorResource]) -> list[QueueAccount]:
        if self.policy.borrowers is PreemptionPolicy.NONE:
            return []
        found = {leaf for fr in short for leaf in self.leaf.root.borrowers.get(fr, ())} - {self.leaf}
        return cast(list[QueueAccount], sorted(found, key=attrgetter("position")))

    def _branches(self, other: QueueAccount) -> tuple[list[Account], list[Account]]:
        """Our path and theirs, each from its queue up to just below the lowest cohort that has both."""
        ours, theirs = [self.leaf, *self.leaf.ancestors()], [other, *other.ancestors()]
        while ours[-1] is theirs[-1]:
            del ours[-1], theirs[-1]
        return ours, theirs

    def _overdrawn(self, other: QueueAccount, frs: Set[FlavorResource] | list[FlavorResource]) -> bool:
        """Whether the other queue is borrowing, and so is every cohort between it and our common ancestor."""
        return all(account.borrows_any(frs) for account in self._branches(other)[1])

    def _minimal(self, removed: list[Victim], usage: Usage, borrowing: bool) -> Eviction:
        """Put back, latest first, whoever is not needed after all; then restore the tree."""
        needed = removed[-1:]
        for victim in reversed(removed[:-1]):
            victim.charge(1)
            if not self.leaf.fits(usage, borrowing=borrowing):
                victim.charge(-1)
                needed.append(victim)
        for victim in needed:
            victim.charge(1)
        return Eviction(needed[::-1], borrowing)
