"""Kueue's fair-sharing preemption: take from the queue with the highest share, while a strategy allows it."""

from collections.abc import Callable, Iterator, Set
from typing import TypeAlias

from bayplan.model.queues import FlavorResource, PreemptionPolicy
from bayplan.model.settings import ShareRule
from bayplan.model.workload import Cause, Usage, Workload
from bayplan.quota.accounts import Account, AdmittedWorkload, QueueAccount
from bayplan.quota.eviction import Candidates, Eviction, QuotaPreemptor, Victim
from bayplan.quota.shares import share

_Pool: TypeAlias = dict[QueueAccount, Candidates]


class FairSharingPreemptor(QuotaPreemptor):
    """Shares are always compared as they would be with the preemptor admitted."""

    def __init__(
        self,
        workload: Workload,
        leaf: QueueAccount,
        exposed: Callable[[AdmittedWorkload], bool],
        expendability: Callable[[AdmittedWorkload], float],
        rules: tuple[ShareRule, ...],
    ) -> None:
        super().__init__(workload, leaf, exposed, expendability)
        self._rules = rules

    @property
    def may_evict_to_borrow(self) -> bool:
        return self.policy.while_borrowing or self.policy.borrowers is not PreemptionPolicy.NONE

    def _search(self, usage: Usage, short: Set[FlavorResource], borrowing: bool) -> Eviction | None:
        pool = {leaf: self._candidates(leaf, short) for leaf in (self.leaf, *self._other_borrowers(short))}
        removed: list[Victim] = []
        self.leaf.charge(usage)
        for victim in self._victims(pool, short):
            victim.charge(-1)
            removed.append(victim)
            self.leaf.charge(usage, -1)
            if self.leaf.fits(usage):
                return self._minimal(removed, usage, borrowing=True)
            self.leaf.charge(usage)
        self.leaf.charge(usage, -1)
        for victim in removed:
            victim.charge(1)
        return None

    def _cause_elsewhere(
        self, admitted: AdmittedWorkload, leaf: QueueAccount, usage: Usage, borrowing: bool
    ) -> Cause | None:
        if not borrowing:
            return Cause.RECLAIM
        self.leaf.charge(usage)
        fair = any(self._fair(rule, admitted, leaf) for rule in self._rules)
        self.leaf.charge(usage, -1)
        return Cause.FAIR_SHARE if fair else None

    def _victims(self, pool: _Pool, short: Set[FlavorResource]) -> Iterator[Victim]:
        """The caller removes each victim before it asks for the next, which shifts the shares."""
        within_quota = not self.leaf.borrows_any(short)
        spared: dict[QueueAccount, AdmittedWorkload] = {}
        while leaf := self._highest_share(self.leaf.root, pool):
            admitted = pool[leaf].take()
            if leaf is self.leaf:
                yield Victim(admitted, leaf, Cause.OWN_QUEUE)
            elif within_quota:
                yield Victim(admitted, leaf, Cause.RECLAIM)
            elif self._fair(self._rules[0], admitted, leaf):
                yield Victim(admitted, leaf, Cause.FAIR_SHARE)
            else:
                spared.setdefault(leaf, admitted)
        # The second rule takes at most one more from each queue.
        pool = {leaf: Candidates([admitted]) for leaf, admitted in spared.items() if len(self._rules) > 1}
        while leaf := self._highest_share(self.leaf.root, pool):
            admitted = pool[leaf].take()
            if self._fair(ShareRule.BELOW_INITIAL, admitted, leaf):
                yield Victim(admitted, leaf, Cause.FAIR_SHARE)

    def _highest_share(self, account: Account, pool: _Pool) -> QueueAccount | None:
        """Walk down by the highest share to a queue that has candidates. On a tie a cohort goes before a queue."""
        if isinstance(account, QueueAccount):
            return account if pool.get(account) else None
        ours = {self.leaf, *self.leaf.ancestors()}
        finalists = [
            (child, leaf)
            for child in account.children
            if (child in ours or child.borrows_any(child.pool)) and (leaf := self._highest_share(child, pool))
        ]
        finalists.sort(key=lambda pair: self.order(pool[pair[1]].first, pair[1]))
        return max(finalists, key=lambda pair: (share(pair[0]), pair[0] is not pair[1]))[1] if finalists else None

    def _fair(self, rule: ShareRule, admitted: AdmittedWorkload, leaf: QueueAccount) -> bool:
        ours, theirs = (branch[-1] for branch in self._branches(leaf))
        if rule is ShareRule.BELOW_INITIAL:
            return share(ours) < share(theirs)
        leaf.charge(admitted.usage, -1)
        final = share(theirs)
        leaf.charge(admitted.usage)
        return share(ours) <= final
