"""The accounts of queues that have a maximum and a guarantee, and the order in which they are served."""

from collections.abc import Mapping

from bayplan.model.bounds import ANY_FLAVOR, QueueBounds, effective_priority
from bayplan.model.quantity import LARGEST, Amount, Sums
from bayplan.model.queues import Cohort, FlavorResource, Queue
from bayplan.model.workload import Usage, Workload
from bayplan.quota.accounts import Account, QueueAccount


class BoundedAccount(Account):
    """An account whose `pool` is its guarantee. It neither lends nor borrows: only maxima limit its usage."""

    def __init__(self, spec: Cohort | Queue) -> None:
        super().__init__(spec)
        self.bounds = spec.bounds or QueueBounds()
        self.pool = {(ANY_FLAVOR, resource): amount for resource, amount in self.bounds.guaranteed}
        self.maximum: Usage = {(ANY_FLAVOR, resource): amount for resource, amount in self.bounds.maximum}
        self.path: list[BoundedAccount] = [self]  # up to the root

    def ceiling(self, fr: FlavorResource) -> Amount:
        return min(each.maximum.get(fr, LARGEST) for each in self.path)

    def exceeds(self, fr: FlavorResource, more: Amount = 0) -> bool:
        return (fr in self.pool or not self.pool) and super().exceeds(fr, more)

    def room(self, fr: FlavorResource) -> Amount:
        """What is left under this account's own maximum."""
        return self.maximum[fr] - self.used.get(fr, 0) if fr in self.maximum else LARGEST

    def share(self, capacity: Mapping[str, int]) -> float:
        """The dominant-resource share: of the guarantee, or else of the nearest maximum, or else of the cluster."""
        highest = 0.0
        for fr, used in self.used.items():
            whole = self.pool.get(fr)
            if whole is None:
                maxima = (each.maximum[fr] for each in self.path if fr in each.maximum)
                whole = next(maxima, capacity.get(fr[1]))
            if used and whole is not None:
                highest = max(highest, float(used / whole) if whole else 1.0)
        return highest

    def _headroom(self, fr: FlavorResource) -> Amount:
        return min(each.room(fr) for each in self.path)


class BoundedQueueAccount(BoundedAccount, QueueAccount):
    def __init__(self, queue: Queue) -> None:
        super().__init__(queue)


def bounded(specs: Mapping[str, Cohort | Queue]) -> dict[str, BoundedAccount]:
    """Build the accounts. `specs` lists parents before their children."""
    accounts: dict[str, BoundedAccount] = {}
    for name, spec in specs.items():
        account = accounts[name] = BoundedQueueAccount(spec) if isinstance(spec, Queue) else BoundedAccount(spec)
        if spec.parent is not None:
            account.parent = parent = accounts[spec.parent]
            account.root, account.path = parent.root, [account, *parent.path]
            parent.children.append(account)
            for height, above in enumerate(account.path):
                above.height = max(above.height, height)
    return accounts


def next_served(heads: Mapping[BoundedQueueAccount, Workload], capacity: Mapping[str, int]) -> BoundedQueueAccount:
    """The queue to serve next: from the root down, the child with the highest priority and the lowest share.

    Heads that could reclaim whatever the priorities come first, or they would evict what has just been admitted.
    """
    leaves, depth = [leaf for leaf, head in heads.items() if _may_reclaim(leaf, head)] or list(heads), 1
    while len(leaves) > 1:
        bounds, depth = leaves[0].path[-depth].bounds, depth + 1
        under: dict[BoundedAccount, list[BoundedQueueAccount]] = {}
        for leaf in leaves:
            under.setdefault(leaf.path[-depth], []).append(leaf)
        if len(under) == 1:
            continue
        standings = []
        for child, below in under.items():
            priority = max(_seen_above(child, leaf, heads[leaf]) for leaf in below)
            merits = (-priority, child.share(capacity))
            oldest = min(heads[leaf].rank[1:] for leaf in below)
            standings.append((merits if bounds.by_priority else merits[::-1], oldest, below))
        leaves = min(standings, key=lambda standing: standing[:2])[2]
    return leaves[0]


def _may_reclaim(leaf: BoundedAccount, workload: Workload) -> bool:
    if leaf.bounds.floor is None or not leaf.bounds.reclaims:
        return False
    asked = Sums[FlavorResource]()
    for each in workload.pod_sets:
        asked.add({(ANY_FLAVOR, resource): amount * each.count for resource, amount in each.charge})
    owed = [not leaf.exceeds(fr, amount) for fr, amount in asked.items() if amount and fr in leaf.pool]
    return bool(owed) and all(owed)


def _seen_above(account: BoundedAccount, leaf: BoundedAccount, workload: Workload) -> int:
    below = leaf.path[: len(leaf.path) - len(account.path) + 1]
    return effective_priority((each.bounds for each in below), workload.pod_priority)
