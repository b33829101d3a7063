"""The quota that is in use at any later moment, if runs end when expected and no others start."""

from bisect import bisect_left, bisect_right
from collections.abc import Callable, Collection, Sequence
from typing import TypeAlias, TypeVar

from bayplan.model.clock import Millis
from bayplan.model.quantity import Amount
from bayplan.model.queues import FlavorResource
from bayplan.model.workload import Usage
from bayplan.quota.accounts import Account, QueueAccount
from bayplan.scheduler.reservations.interval import Interval

T = TypeVar("T")
_Key: TypeAlias = tuple[Account, FlavorResource]


def contested(leaf: QueueAccount, usage: Usage, intervals: Sequence[Interval]) -> Usage:
    """The part of the usage that might not fit beside the intervals. The rest would even if nothing ended."""
    found = {}
    for fr, amount in usage.items():
        left = leaf.available(fr) - amount
        for each in intervals:
            left -= each.usage.get(fr, 0)
        if left < 0:
            found[fr] = amount
    return found


class _Column:
    """One account's usage of one resource."""

    __slots__ = ("amounts", "ends", "keepers", "total")

    def __init__(self) -> None:
        self.ends: list[Millis] = []  # in order, of the runs whose usage reaches this account in full
        self.amounts: list[Amount] = []
        self.total: Amount = 0
        self.keepers: list[tuple[_Column, Amount]] = []  # accounts below with a lending limit, and what each keeps

    def used(self, moment: Millis, reserved: "dict[_Column, Amount]") -> Amount:
        total = self.total - sum(self.amounts[: bisect_right(self.ends, moment)]) + reserved.get(self, 0)
        for column, kept in self.keepers:
            total += max(0, column.used(moment, reserved) - kept)
        return total


class QuotaTimeline:
    def __init__(self) -> None:
        self._chains: dict[_Key, list[_Column]] = {}

    def add(self, leaf: QueueAccount, usage: Usage, end: Millis) -> None:
        for fr, amount in usage.items():
            for column in self._chain(leaf, fr):
                place = bisect_right(column.ends, end)
                column.ends.insert(place, end)
                column.amounts.insert(place, amount)
                column.total += amount

    def remove(self, leaf: QueueAccount, usage: Usage, end: Millis) -> None:
        for fr, amount in usage.items():
            for column in self._chain(leaf, fr):
                place = column.amounts.index(amount, bisect_left(column.ends, end))
                del column.ends[place], column.amounts[place]
                column.total -= amount

    def ask(
        self,
        question: Callable[[], T],
        leaf: QueueAccount,
        frs: Collection[FlavorResource],
        moment: Millis,
        intervals: Sequence[Interval],
    ) -> T:
        """Answer a question about the leaf's quota of `frs` as of that moment, with the intervals that cover it.

        The accounts from the leaf to its root show that moment's usage meanwhile, so their own rules give the answer.
        """
        reserved: dict[_Column, Amount] = {}
        for each in intervals:
            if each.start <= moment < each.end and each.leaf and each.leaf.root is leaf.root:
                for fr in frs:
                    for column in self._chain(each.leaf, fr) if fr in each.usage else ():
                        reserved[column] = reserved.get(column, 0) + each.usage[fr]
        present = []
        account: Account | None = leaf
        try:
            while account:
                present.append((account, account.used))
                account.used = used = {}
                for fr in frs:
                    used[fr] = self._chain(account, fr)[0].used(moment, reserved)
                account = account.parent
            return question()
        finally:
            for changed, used in present:
                changed.used = used

    def _chain(self, account: Account, fr: FlavorResource) -> list[_Column]:
        """The account's column, and those above it that its usage reaches in full."""
        if (chain := self._chains.get((account, fr))) is None:
            chain = self._chains[account, fr] = [_Column()]
            above = self._chain(account.parent, fr) if account.parent else []
            if kept := account.kept.get(fr):
                for column in above:
                    column.keepers.append((chain[0], kept))
            else:
                chain += above
        return chain
