"""Whose quota the borrowers use.

A cohort pools what its members lend, so no loan has one lender. Here what is borrowed is met in the nearest cohort,
and is put down to the lenders there in proportion to the unused quota that each may lend.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence

from bayplan.model.quantity import CPU, Amount, Sums, counts_bytes, from_thousandths
from bayplan.model.queues import FlavorResource
from bayplan.scheduler.view import QuotaNode


class Loans:
    """Both tables are by a node's index in the tree."""

    def __init__(self, tree: Sequence[QuotaNode], usage_of: Callable[[str], Mapping[FlavorResource, Amount]]) -> None:
        """`tree` is depth first, and `usage_of` takes a ClusterQueue's name."""
        self.outward: defaultdict[int, Sums[FlavorResource]] = defaultdict(Sums)  # used outside its subtree
        self.within: defaultdict[int, Sums[FlavorResource]] = defaultdict(Sums)  # a cohort's own, used below it
        self._tree = tree
        self._usage = {index: usage_of(node.name) for index, node in enumerate(tree) if not node.is_cohort}
        self._children: defaultdict[int, list[int]] = defaultdict(list)
        lineage: list[int] = []
        for index, node in enumerate(tree):
            lineage[node.depth :] = [index]
            if node.depth:
                self._children[lineage[-2]].append(index)
        usages = ((tree[index].nominal, usage) for index, usage in self._usage.items() if tree[index].parent)
        for fr in {fr for nominal, usage in usages for fr, used in usage.items() if used > nominal.get(fr, 0)}:
            self._trace(fr)

    def _trace(self, fr: FlavorResource) -> None:
        """Needs and offers are summed from the leaves up, and then what is taken is shared out from the roots down."""
        needs, offers, taken, own = Sums[int](), Sums[int](), Sums[int](), Sums[int]()
        for index, node in reversed(list(enumerate(self._tree))):
            quota, below = node.quotas.get(fr), self._children.get(index, ())
            own[index] = quota.nominal if quota else 0
            supply = own[index] + sum(offers[child] for child in below)
            demand = sum(needs[child] for child in below) if node.is_cohort else self._usage[index].get(fr, 0)
            taken[index] = min(supply, demand)
            needs[index], offers[index] = demand - taken[index], supply - taken[index]
            if quota and quota.lending_limit is not None:
                offers[index] = min(offers[index], quota.lending_limit)
        whole = 1000 if fr[1] == CPU else 2**30 if counts_bytes(fr[1]) else 1
        for index, below in self._children.items():  # parents come first
            sources = [own[index], *(offers[child] for child in below)]
            first, *parts = _apportion(taken[index] + self.outward[index][fr], sources, whole)
            self.within[index][fr] = min(first, taken[index])
            for child, part in zip(below, parts, strict=True):
                self.outward[child][fr] = part


def _apportion(amount: Amount, amounts: Sequence[Amount], whole: int) -> list[Amount]:
    """Parts in proportion to the sizes, by largest remainder. They are multiples of `whole` where that is possible."""
    total, *sizes = (int(each * 1000) for each in (amount, *amounts))
    unit, supply = math.gcd(total, whole * 1000, *sizes), sum(sizes) or 1
    exact = [divmod(total // unit * size, supply) for size in sizes]
    left = total // unit - sum(part for part, _ in exact)
    rounded_up = set(sorted(range(len(sizes)), key=lambda index: -exact[index][1])[:left])
    return [from_thousandths((part + (index in rounded_up)) * unit) for index, (part, _) in enumerate(exact)]
