"""Quota arithmetic over the tree of cohorts and queues."""

import math
from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple, Protocol

from bayplan.model.clock import Millis
from bayplan.model.quantity import LARGEST, Amount
from bayplan.model.queues import Cohort, FlavorResource, Queue, Quota
from bayplan.model.workload import Usage, Workload
from bayplan.quota.caps import Caps


class AdmittedWorkload(Protocol):
    """An admitted workload, as far as quota cares."""

    workload: Workload
    usage: Usage
    since: Millis


class Share(NamedTuple):
    """Compares as fair sharing ranks: borrowing with a weight of zero is more than any weighted share."""

    unbounded: bool = False
    permille: float = 0.0

    @property
    def rounded(self) -> int:
        return LARGEST if self.unbounded else min(LARGEST, math.ceil(self.permille))


class Account:
    """The quota and usage of one cohort or queue, like Kueue's resource node.

    A node keeps what its lending limit holds back and passes the rest of its pool to its parent. Likewise only the
    usage above what it keeps reaches the parent. So a parent's `pool` and `used` are sums of what its children pass up.
    """

    def __init__(self, spec: Cohort | Queue) -> None:
        self.name = spec.name
        self.weight = spec.weight
        self.quotas: Mapping[FlavorResource, Quota] = spec.quotas
        self.parent: Account | None = None
        self.root = self
        self.children: list[Account] = []
        self.height = 0
        self.pool: Usage = {fr: quota.nominal for fr, quota in spec.quotas.items()}
        self.kept: Usage = {}
        self.used: Usage = {}
        self.lendable: dict[str, Amount] = {}  # by resource over all flavors: the most that a child could reach
        self.caps = Caps()  # only the root's is used, for the whole tree
        self.position = 0  # in a depth-first walk of its tree
        self.borrowers: dict[FlavorResource, set[Account]] = {}  # likewise the root's: the queues over their quota
        self.peaks: tuple[Share, Share] | None = None  # kept by `shares.peaks` until usage below changes

    def ancestors(self) -> Iterator["Account"]:
        account = self.parent
        while account:
            yield account
            account = account.parent

    def leaves(self) -> Iterator["QueueAccount"]:
        for child in self.children:
            yield from child.leaves()

    def charge(self, usage: Usage, sign: int = 1) -> None:
        """Add usage, or with a sign of -1 take it away."""
        account: Account | None = self
        while account:
            account.peaks, account = None, account.parent
        for fr, amount in usage.items():
            account, change = self, amount * sign
            before, pool = self.used.get(fr, 0), self.pool.get(fr, 0)
            if before <= pool < before + change:
                self.root.borrowers.setdefault(fr, set()).add(self)
            elif before + change <= pool < before:
                self.root.borrowers.get(fr, set()).discard(self)
            while account and change:
                before = account.used.get(fr, 0)
                account.used[fr] = before + change
                if kept := account.kept.get(fr):
                    change = max(0, before + change - kept) - max(0, before - kept)
                account = account.parent

    def passed_up(self, change: Usage) -> Usage:
        """How much of a change in this account's usage would reach its parent."""
        if not self.kept:
            return change
        beyond = {fr: self.used.get(fr, 0) - self.kept.get(fr, 0) for fr in change}
        return {fr: max(0, beyond[fr] + n) - max(0, beyond[fr]) if self.kept.get(fr) else n for fr, n in change.items()}

    def available(self, fr: FlavorResource) -> Amount:
        """How much more could be charged now, borrowing included."""
        return max(0, self._headroom(fr))

    def ceiling(self, fr: FlavorResource) -> Amount:
        """How much could be charged if the whole tree were idle."""
        pool = self.pool.get(fr, 0)
        if not self.parent:
            return pool
        reach = self.kept.get(fr, 0) + self.parent.ceiling(fr)
        limit = self._borrowing_limit(fr)
        return reach if limit is None else min(reach, pool + limit)

    def fits(self, usage: Usage, *, borrowing: bool = True) -> bool:
        for fr, amount in usage.items():
            if (amount > 0 and amount > self._headroom(fr)) or (not borrowing and self.exceeds(fr, amount)):
                return False
        return True

    def exceeds(self, fr: FlavorResource, more: Amount = 0) -> bool:
        """Whether the node is borrowing, or would be with `more`."""
        return self.used.get(fr, 0) + more > self.pool.get(fr, 0)

    def borrows_any(self, frs: Iterable[FlavorResource]) -> bool:
        return any(map(self.exceeds, frs))

    def spare(self, fr: FlavorResource) -> Amount:
        """What is kept back from the parent and not in use."""
        return max(0, self.kept.get(fr, 0) - self.used.get(fr, 0))

    def lender(self, fr: FlavorResource, amount: Amount) -> "Account":
        """The lowest account whose own pool covers `amount` more charged here; the root if none does."""
        account = self
        while account.parent and account.exceeds(fr, amount):
            amount -= account.spare(fr)
            account = account.parent
        return account

    def _headroom(self, fr: FlavorResource) -> Amount:
        pool, used = self.pool.get(fr, 0), self.used.get(fr, 0)
        if not self.parent:
            return pool - used
        above = self.parent._headroom(fr)
        kept, quota = self.kept.get(fr, 0), self.quotas.get(fr)
        if quota and quota.borrowing_limit is not None:
            above = min(above, pool + quota.borrowing_limit - max(used, kept))
        return above + kept - used if kept > used else above

    def _borrowing_limit(self, fr: FlavorResource) -> Amount | None:
        quota = self.quotas.get(fr)
        return quota.borrowing_limit if quota else None


class QueueAccount(Account):
    """The account of a leaf of the tree: a queue, with its admitted workloads."""

    def __init__(self, queue: Queue) -> None:
        super().__init__(queue)
        self.queue = queue
        self.workloads: dict[str, AdmittedWorkload] = {}

    def leaves(self) -> Iterator["QueueAccount"]:
        yield self

    def charge_workload(self, workload: Workload, usage: Usage, sign: int = 1) -> None:
        """Charge a workload's usage to the tree, and to the user and group limits that apply to it."""
        self.charge(usage, sign)
        self.root.caps.count(workload, usage, sign)

    def admits(self, workload: Workload, usage: Usage) -> bool:
        return self.fits(usage) and self.root.caps.allow(workload, usage)
