"""Kueue's fair-sharing preemption: take from the queue with the highest share, while a strategy allows it."""

from collections.abc import Callable, Iterator, Set
from typing import TypeAlias

from bayplan.model.queues import FlavorResource, PreemptionPolicy
from bayplan.model.settings import ShareRule
from bayplan.model.workload import Cause, Usage, Workload
from bayplan.quota.accounts import Account, AdmittedWorkload, QueueAccount
from bayplan.quota.eviction import Candidates, Eviction, QuotaPreemptor, Victim
from bayplan.quota.shares import Standing, Tournament, peaks, reaching, share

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
        own = self._candidates(self.leaf, short)
        if not own and not self._may_take_from_others(usage, short):
            return None
        pool = {self.leaf: own} | {leaf: self._candidates(leaf, short) for leaf in self._other_borrowers(short)}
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

    def _may_take_from_others(self, usage: Usage, short: Set[FlavorResource]) -> bool:
        """A quick bound on whether another queue could give a first victim, which looks at none of them."""
        if self.policy.borrowers is PreemptionPolicy.NONE or not any(map(self.leaf.root.borrowers.get, short)):
            return False
        if not any(self.leaf.exceeds(fr, usage.get(fr, 0)) for fr in short):
            return True
        ours: Account = self.leaf
        while ours.parent:
            (initial, final), admitted = peaks(ours.parent), share(ours, usage)
            if admitted <= final or (admitted < initial and self._rules != (ShareRule.AT_MOST_FINAL,)):
                return True
            usage, ours = ours.passed_up(usage), ours.parent
        return False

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
        for leaf, admitted in self._by_highest_share(pool):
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
        for leaf, admitted in self._by_highest_share(pool):
            if self._fair(ShareRule.BELOW_INITIAL, admitted, leaf):
                yield Victim(admitted, leaf, Cause.FAIR_SHARE)

    def _by_highest_share(self, pool: _Pool) -> Iterator[tuple[QueueAccount, AdmittedWorkload]]:
        """Each candidate is found by walking down by the highest share. On a tie a cohort goes before a queue."""
        ours = {self.leaf, *self.leaf.ancestors()}

        def standing(child: Account, leaf: QueueAccount) -> Standing | None:
            if child not in ours and not child.borrows_any(child.pool):
                return None
            unbounded, permille = share(child)
            return not unbounded, -permille, child is leaf, self.order(pool[leaf].first, leaf)

        tournament = Tournament(self.leaf.root, filter(pool.get, pool), standing)
        while leaf := tournament.winner:
            yield leaf, pool[leaf].take()
            tournament.replay(stays=bool(pool[leaf]))

    def _fair(self, rule: ShareRule, admitted: AdmittedWorkload, leaf: QueueAccount) -> bool:
        ours, theirs = (branch[-1] for branch in self._branches(leaf))
        if rule is ShareRule.BELOW_INITIAL:
            return share(ours) < share(theirs)
        return share(ours) <= share(theirs, reaching(theirs, leaf, admitted.usage, -1))
