"""Building the tree of accounts from what is declared."""

from collections.abc import Iterable, Iterator, Mapping
from itertools import count

from bayplan.model.queues import Cohort, Queue
from bayplan.quota.accounts import Account, QueueAccount

DEEPEST = 64


def lineage(parent: str | None, cohorts: Mapping[str, Cohort]) -> list[str]:
    """The cohorts from `parent` upward. In a cycle the last name repeats an earlier one; past DEEPEST it is cut."""
    names: list[str] = []
    while parent is not None and len(names) <= DEEPEST:
        names.append(parent)
        if parent in names[:-1]:
            break
        parent = cohorts[parent].parent if parent in cohorts else None
    return names


def flaw(parent: str | None, cohorts: Mapping[str, Cohort]) -> str | None:
    """Why `parent` cannot be used, if its ancestors form a cycle or are nested too deep."""
    names = lineage(parent, cohorts)
    if len(set(names)) < len(names):
        return f"cohorts form a cycle: {' -> '.join(names)}"
    if len(names) > DEEPEST:
        return f"cohorts are nested more than {DEEPEST} deep"
    return None


class Tree:
    """Every cohort's and queue's account. One whose parent cannot be used becomes a root."""

    def __init__(self, cohorts: Mapping[str, Cohort], queues: Iterable[Queue]) -> None:
        self.cohorts: dict[str, Account] = {}
        self.leaves = {queue.name: QueueAccount(queue) for queue in sorted(queues, key=lambda queue: queue.name)}
        for name in sorted(cohorts):
            self._cohort(name, cohorts)
        for leaf in self.leaves.values():
            self._attach(leaf, leaf.queue.parent, cohorts)
        for account in (*self.cohorts.values(), *self.leaves.values()):
            if not account.parent:
                _pool(account, account, count())
        for account in self.cohorts.values():
            for fr in account.root.pool:
                account.lendable[fr[1]] = account.lendable.get(fr[1], 0) + account.ceiling(fr)

    def _cohort(self, name: str, declared: Mapping[str, Cohort]) -> Account:
        if name not in self.cohorts:
            spec = declared.get(name) or Cohort(name)
            self.cohorts[name] = Account(spec)
            self._attach(self.cohorts[name], spec.parent, declared)
        return self.cohorts[name]

    def _attach(self, account: Account, parent: str | None, declared: Mapping[str, Cohort]) -> None:
        if parent is not None and not flaw(parent, declared):
            account.parent = self._cohort(parent, declared)
            account.parent.children.append(account)


def _pool(account: Account, root: Account, positions: Iterator[int]) -> None:
    account.root, account.position = root, next(positions)
    for child in account.children:
        _pool(child, root, positions)
        account.height = max(account.height, child.height + 1)
        for fr, amount in child.pool.items():
            account.pool[fr] = account.pool.get(fr, 0) + amount - child.kept.get(fr, 0)
    for fr, quota in account.quotas.items():
        if quota.lending_limit is not None:
            account.kept[fr] = max(0, account.pool[fr] - quota.lending_limit)
