"""Kueue's classical preemption: reclaim quota that was lent, and otherwise go by priority."""

import heapq
from collections.abc import Iterator, Set
from typing import NamedTuple

from bayplan.model.queues import FlavorResource
from bayplan.model.workload import Cause, Usage
from bayplan.quota.accounts import AdmittedWorkload, QueueAccount
from bayplan.quota.eviction import Eviction, QuotaPreemptor, Victim


class _Candidate(NamedTuple):
    victim: Victim
    by_right: bool  # our side of the tree has the quota, and theirs is using it
    even_to_borrow: bool


class ClassicalPreemptor(QuotaPreemptor):
    @property
    def may_evict_to_borrow(self) -> bool:
        return self.policy.while_borrowing

    def _search(self, usage: Usage, short: Set[FlavorResource], borrowing: bool) -> Eviction | None:
        others = {
            leaf: self._by_right(leaf, usage)
            for leaf in self._other_borrowers(short)
            if self._overdrawn(leaf, short) and self._candidates(leaf, short)
        }
        for may_borrow in self._attempts(others, short) if borrowing else (False,):
            if eviction := self._attempt(self._in_order(others, short), usage, short, may_borrow):
                return eviction
        return None

    def _in_order(self, others: dict[QueueAccount, bool], short: Set[FlavorResource]) -> Iterator[_Candidate]:
        """Candidates that borrow our quota, then other queues' other workloads, then our own queue's."""

        def of(leaf: QueueAccount) -> Iterator[_Candidate]:
            return (self._classify(admitted, leaf, others[leaf]) for admitted in self._candidates(leaf, short))

        yield from heapq.merge(*map(of, others), key=lambda c: (not c.by_right, self.order(*c.victim[:2])))
        for admitted in self._candidates(self.leaf, short):
            yield _Candidate(Victim(admitted, self.leaf, Cause.OWN_QUEUE), by_right=False, even_to_borrow=True)

    def _cause_elsewhere(
        self, admitted: AdmittedWorkload, leaf: QueueAccount, usage: Usage, borrowing: bool
    ) -> Cause | None:
        candidate = self._classify(admitted, leaf, self._by_right(leaf, usage))
        return candidate.victim.cause if candidate.even_to_borrow or not borrowing else None

    def _attempts(self, others: dict[QueueAccount, bool], short: Set[FlavorResource]) -> tuple[bool, ...]:
        """Whether to try with borrowing, without, or both. Forgoing it widens who may be evicted."""
        if not others:
            return (True,)
        if self.policy.while_borrowing:
            return (True, False)
        if any(self.leaf.exceeds(fr, 1) for fr in short):
            return (True,)
        return (True, False) if any(others.values()) else (False, True)

    def _attempt(
        self, candidates: Iterator[_Candidate], usage: Usage, short: Set[FlavorResource], borrowing: bool
    ) -> Eviction | None:
        removed: list[Victim] = []
        for victim, _, even_to_borrow in candidates:
            if borrowing and not even_to_borrow:
                continue
            if victim.leaf is not self.leaf and not self._overdrawn(victim.leaf, short):
                continue
            victim.charge(-1)
            removed.append(victim)
            if self.leaf.fits(usage, borrowing=borrowing):
                return self._minimal(removed, usage, borrowing)
        for victim in removed:
            victim.charge(1)
        return None

    def _by_right(self, other: QueueAccount, usage: Usage) -> bool:
        """Whether some node on our side of the tree holds `usage` within its own quota."""
        for account in self._branches(other)[0]:
            if not any(account.exceeds(fr, amount) for fr, amount in usage.items()):
                return True
            usage = {fr: max(0, amount - account.spare(fr)) for fr, amount in usage.items()}
        return False

    def _classify(self, admitted: AdmittedWorkload, leaf: QueueAccount, by_right: bool) -> _Candidate:
        priority, highest = admitted.workload.priority, self.policy.while_borrowing_up_to
        low = priority < self.workload.priority and (highest is None or priority <= highest)
        if not by_right and self.policy.while_borrowing and low:
            return _Candidate(Victim(admitted, leaf, Cause.RECLAIM_WHILE_BORROWING), False, True)
        return _Candidate(Victim(admitted, leaf, Cause.RECLAIM), by_right, by_right)
