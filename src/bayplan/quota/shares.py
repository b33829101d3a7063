"""Weighted dominant-resource shares, and the order of admission that they give."""

import math
from collections.abc import Mapping
from typing import NamedTuple

from bayplan.model.quantity import LARGEST
from bayplan.model.workload import Rank, Usage
from bayplan.quota.accounts import Account, QueueAccount


class Share(NamedTuple):
    """Compares as fair sharing ranks: borrowing with a weight of zero is more than any weighted share."""

    unbounded: bool = False
    permille: float = 0.0

    @property
    def rounded(self) -> int:
        return LARGEST if self.unbounded else min(LARGEST, math.ceil(self.permille))


def share(account: Account) -> Share:
    """What the account borrows, as a part of what its parent could lend, in the resource where that is highest."""
    if not account.parent:
        return Share()
    borrowed: dict[str, int] = {}
    for fr, pool in account.pool.items():
        if (over := account.used.get(fr, 0) - pool) > 0:
            borrowed[fr[1]] = borrowed.get(fr[1], 0) + over
    lendable = account.parent.lendable
    highest = max((over * 1000 / lendable[name] for name, over in borrowed.items() if lendable.get(name)), default=0)
    if not highest:
        return Share()
    return Share(False, highest / account.weight) if account.weight else Share(True, highest)


def fairest(root: Account, bids: Mapping[QueueAccount, tuple[Usage, Rank]]) -> QueueAccount:
    """The queue whose head is admitted next: each cohort picks among its children's winners."""

    def standing(leaf: QueueAccount, child: Account) -> tuple[bool, Share, Rank]:
        usage, rank = bids[leaf]
        leaf.charge(usage)
        borrows = child.borrows_any(fr for fr, amount in usage.items() if amount)
        result = (borrows, share(child), rank)
        leaf.charge(usage, -1)
        return result

    def winner(account: Account) -> QueueAccount | None:
        if isinstance(account, QueueAccount):
            return account if account in bids else None
        finalists = [(leaf, child) for child in account.children if (leaf := winner(child))]
        return min(finalists, key=lambda pair: standing(*pair))[0] if finalists else None

    chosen = winner(root)
    assert chosen
    return chosen
