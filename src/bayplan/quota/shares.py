"""Weighted dominant-resource shares, and the order of admission that they give."""

import heapq
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, TypeAlias

from bayplan.model.quantity import Amount
from bayplan.model.workload import Rank, Usage
from bayplan.quota.accounts import Account, QueueAccount, Share

Standing: TypeAlias = tuple[Any, ...]
_NO_SHARE = Share()


def share(account: Account, change: Usage | None = None) -> Share:
    """What the account borrows, as a part of what its parent could lend, in the resource where that is highest.

    With `change`, as it would be if its usage changed by that much.
    """
    if not account.parent:
        return _NO_SHARE
    borrowed: dict[str, Amount] = {}
    for fr, pool in account.pool.items():
        if (over := account.used.get(fr, 0) + (change.get(fr, 0) if change else 0) - pool) > 0:
            borrowed[fr[1]] = borrowed.get(fr[1], 0) + over
    if not borrowed:
        return _NO_SHARE
    lendable = account.parent.lendable
    highest = max((over * 1000 / lendable[name] for name, over in borrowed.items() if lendable.get(name)), default=0)
    if not highest:
        return _NO_SHARE
    return Share(False, highest / account.weight) if account.weight else Share(True, float(highest))


def reaching(account: Account, leaf: Account, usage: Usage, sign: int = 1) -> Usage:
    """How the account's usage would change if `usage` were charged to a queue at or below it."""
    change = usage if sign == 1 else {fr: amount * sign for fr, amount in usage.items()}
    while leaf is not account:
        assert leaf.parent
        change, leaf = leaf.passed_up(change), leaf.parent
    return change


def peaks(account: Account) -> tuple[Share, Share]:
    """The highest share among a cohort's children, now and with any one workload gone. For a queue, its own."""
    if account.peaks is None:
        if isinstance(account, QueueAccount):
            found = [_before_and_after(account)]
        else:
            found = [peaks(each) if not each.children else _before_and_after(each) for each in account.children]
        account.peaks = max(found, default=(_NO_SHARE,))[0], max((after for _, after in found), default=_NO_SHARE)
    return account.peaks


def _before_and_after(account: Account) -> tuple[Share, Share]:
    if (before := share(account)) == _NO_SHARE:
        return before, before
    gone = (reaching(account, leaf, each.usage, -1) for leaf in account.leaves() for each in leaf.workloads.values())
    return before, max((share(account, change) for change in gone), default=_NO_SHARE)


class Tournament:
    """Queues of one tree compete: each cohort's winner is that of its child with the lowest standing.

    `standing` judges a child with its winner; None takes it out. It may depend only on what is at or below the child.
    """

    def __init__(
        self,
        root: Account,
        leaves: Iterable[QueueAccount],
        standing: Callable[[Account, QueueAccount], Standing | None],
    ) -> None:
        self._root = root
        self._standing = standing
        self._leaves = set(leaves)
        self._heaps: dict[Account, list[tuple[Standing, int, Account, QueueAccount]]] = {}
        entrants = {account for leaf in self._leaves for account in (leaf, *leaf.ancestors())}
        for account in sorted(entrants, key=lambda account: account.height):
            self._enter(account)

    @property
    def winner(self) -> QueueAccount | None:
        return self._winner_of(self._root)

    def replay(self, *, stays: bool) -> None:
        """Judge the winner and the cohorts above it again. Unless it `stays`, it leaves the tournament."""
        winner = self.winner
        assert winner
        if not stays:
            self._leaves.remove(winner)
        for account in (winner, *winner.ancestors()):
            if account.parent:
                heapq.heappop(self._heaps[account.parent])
                self._enter(account)

    def _enter(self, account: Account) -> None:
        leaf = self._winner_of(account)
        if account.parent and leaf and (standing := self._standing(account, leaf)) is not None:
            heapq.heappush(self._heaps.setdefault(account.parent, []), (standing, account.position, account, leaf))

    def _winner_of(self, account: Account) -> QueueAccount | None:
        if isinstance(account, QueueAccount):
            return account if account in self._leaves else None
        return heap[0][3] if (heap := self._heaps.get(account)) else None


def fairest_first(root: Account, bids: Mapping[QueueAccount, tuple[Usage, Rank]]) -> Iterator[QueueAccount]:
    """The queues in the order that their heads are admitted. Between turns, only the last served may be charged."""

    def standing(child: Account, leaf: QueueAccount) -> Standing:
        usage, rank = bids[leaf]
        change = reaching(child, leaf, usage)
        borrows = any(child.exceeds(fr, change[fr]) for fr, amount in usage.items() if amount)
        return borrows, share(child, change), rank

    if len(bids) == 1:
        yield from bids
        return
    tournament = Tournament(root, bids, standing)
    while leaf := tournament.winner:
        yield leaf
        tournament.replay(stays=False)
