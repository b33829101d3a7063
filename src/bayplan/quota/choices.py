"""Flavor assignment: the flavors that a workload could take, in the order that its queue prefers them."""

from collections import Counter
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from enum import IntEnum
from math import prod
from typing import NamedTuple

from bayplan.model.bounds import ANY_FLAVOR
from bayplan.model.quantity import PODS, Amount, Charge, Sums
from bayplan.model.queues import Flavor, FlavorResource, Queue
from bayplan.model.refusals import Code, Refusal, quota_refusal
from bayplan.model.workload import PodSet, PodSetAssignment, Usage
from bayplan.quota.accounts import QueueAccount
from bayplan.quota.eviction import QuotaPreemptor
from bayplan.quota.flavors import conflict, mismatch, topology_mismatch

MOST_STEPS = 512
"""Flavors tried for one workload, over all its pod sets and resource groups, in the queue's order."""

MOST_NARROWED_STEPS = 4096
"""Likewise, in the search for any choice that works, which follows where the first has given up."""


class Fit(IntEnum):
    BLOCKED = 1  # short, and nobody may be evicted for it
    PREEMPT = 2
    RECLAIM = 3  # by evicting from other queues alone
    FREE = 4


class Demand(NamedTuple):
    """What one pod set needs from one resource group."""

    pod_set: int
    flavors: tuple[str, ...]
    amounts: dict[str, Amount]  # the least that any of the flavors charges
    by_flavor: tuple[tuple[str, Charge], ...] = ()  # for the flavors that charge more

    def on(self, flavor: str) -> "Demand":
        """The demand as that flavor charges it."""
        for name, charge in self.by_flavor:
            if name == flavor:
                return self._replace(amounts=self.amounts | {r: n for r, n in charge if r in self.amounts})
        return self


class Pick(NamedTuple):
    """A flavor for one demand."""

    demand: Demand
    flavor: Flavor
    fit: Fit = Fit.FREE
    borrow: int = 0  # the height of the cohort that lends; 0 within nominal quota
    short: tuple[FlavorResource, ...] = ()
    ends_search: bool = True


class Choice:
    """A flavor for every demand."""

    __slots__ = ("borrow", "picks", "short", "usage")

    def __init__(self, picks: Sequence[Pick]) -> None:
        self.picks = picks
        self.usage: Usage = {}
        self.short: set[FlavorResource] = set()
        self.borrow = 0
        for demand, flavor, _, borrow, short, _ in picks:
            for resource, amount in demand.amounts.items():
                fr = (flavor.name, resource)
                self.usage[fr] = self.usage.get(fr, 0) + amount
            self.short.update(short)
            self.borrow = max(self.borrow, borrow)

    @property
    def exhaustive(self) -> bool:
        """Whether every flavor was compared, as opposed to stopping at the first that preemption could free."""
        return not any(pick.ends_search and pick.short for pick in self.picks)

    def flavors(self, pod_set: int) -> tuple[Flavor, ...]:
        return tuple([pick.flavor for pick in self.picks if pick.demand.pod_set == pod_set])

    def grant(self, pod_set: int, count: int, nodes: tuple[str, ...]) -> PodSetAssignment:
        flavors: dict[str, str] = {}
        amounts: dict[str, Amount] = {}
        for pick in self.picks:
            if pick.demand.pod_set == pod_set:
                flavors |= dict.fromkeys(pick.demand.amounts, pick.flavor.name)
                amounts |= pick.demand.amounts
        return PodSetAssignment(count, flavors, amounts, nodes)


def demands(queue: Queue, pod_sets: Sequence[PodSet], counts: Sequence[int]) -> list[Demand]:
    """Split requests by pod set and resource group. What no group covers ends up in a demand with no flavors."""
    found = []
    for index, (pod_set, count) in enumerate(zip(pod_sets, counts, strict=True)):
        wanted = {resource: amount * count for resource, amount in pod_set.charge}
        by_flavor = pod_set.flavor_charges and tuple(
            (name, tuple((r, n * count) for r, n in charge)) for name, charge in pod_set.flavor_charges
        )
        if queue.bounds:
            found.append(Demand(index, (ANY_FLAVOR,), wanted | {PODS: count}))
            continue
        for group in queue.groups:
            if PODS in group.resources:
                wanted[PODS] = count
            if amounts := {resource: wanted.pop(resource) for resource in group.resources if resource in wanted}:
                found.append(Demand(index, group.flavors, amounts, by_flavor))
        if any(wanted.values()) and not queue.lenient:
            found.append(Demand(index, (), {resource: amount for resource, amount in wanted.items() if amount}))
    return found


def beyond_all_flavors(leaf: QueueAccount, wanted: Sequence[Demand]) -> list[Refusal]:
    """The resources of which more is needed than all flavors together could give."""
    total = Sums[tuple[tuple[str, ...], str]]()
    for demand in wanted:
        total.add({(demand.flavors, resource): amount for resource, amount in demand.amounts.items()})
    return [
        quota_refusal(Code.QUOTA_LIMIT, resource, amount, most, where=leaf.name, flavor="+".join(flavors))
        for (flavors, resource), amount in total.items()
        if flavors and amount > (most := sum(leaf.ceiling((flavor, resource)) for flavor in flavors))
    ]


def _names(picks: Sequence[Pick]) -> tuple[str, ...]:
    return tuple(pick.flavor.name for pick in picks)


class Chooser:
    """Kueue's flavor assigner, yielding every assignment. With no preemptor, quota in use is ignored."""

    def __init__(
        self,
        leaf: QueueAccount,
        flavors: Mapping[str, Flavor],
        pod_sets: Sequence[PodSet],
        quota_preemptor: QuotaPreemptor | None,
    ) -> None:
        self._leaf = leaf
        self._flavors = flavors
        self._pod_sets = pod_sets
        self._quota_preemptor = quota_preemptor
        self._steps = 0  # that are left

    @property
    def gave_up(self) -> bool:
        """Whether the last search left choices out."""
        return self._steps < 0

    def choices(self, counts: Sequence[int]) -> Iterator[Choice]:
        """The assignments, best first. Lazy: the tree must be unchanged whenever the next one is asked for."""
        wanted = demands(self._leaf.queue, self._pod_sets, counts)
        self._steps = MOST_STEPS
        return map(Choice, self._extend([], wanted)) if all(demand.flavors for demand in wanted) else iter(())

    def narrowed(
        self, counts: Sequence[int], keep: Callable[[Sequence[Pick]], bool], likeness: Sequence[Hashable]
    ) -> Iterator[Choice]:
        """As `choices`, but the pod set with the fewest flavors picks first, and only what `keep` accepts is built on.

        `keep` gets the picks of some whole pod sets. Sets of equal `likeness` are never tried with swapped flavors.
        """
        wanted = demands(self._leaf.queue, self._pod_sets, counts)
        own = {each.pod_set: [other for other in wanted if other.pod_set == each.pod_set] for each in wanted}
        self._steps = MOST_NARROWED_STEPS
        usable = {index: {_names(way) for way in self._extend([], each) if keep(way)} for index, each in own.items()}
        if not all(usable.values()) or beyond_all_flavors(self._leaf, wanted):
            return
        sizes = {index: [n for each in own[index] for _, n in sorted(each.amounts.items())] for index in own}
        order = sorted(sorted(own, key=sizes.__getitem__, reverse=True), key=lambda index: len(usable[index]))
        seen = set[Hashable]()

        def extend(picks: list[Pick], taken: list[Hashable]) -> Iterator[Choice]:
            if len(taken) == len(order):
                yield Choice(sorted(picks, key=lambda pick: pick.demand.pod_set))
                return
            index = order[len(taken)]
            for way in self._extend(picks, own[index]):
                more = [*taken, (likeness[index], names := _names(way[len(picks) :]))]
                if names in usable[index] and (state := frozenset(Counter(more).items())) not in seen:
                    seen.add(state)
                    yield from extend(way, more) if keep(way) else ()

        yield from extend([], [])

    def too_many(self, counts: Sequence[int]) -> bool:
        """Whether `choices` might give up."""
        return prod(len(each.flavors) for each in demands(self._leaf.queue, self._pod_sets, counts)) > MOST_STEPS

    def _extend(self, picks: list[Pick], rest: list[Demand]) -> Iterator[list[Pick]]:
        if not rest:
            yield picks
            return
        for pick in self._picks(rest[0], picks):
            self._steps -= 1
            if self.gave_up:
                return
            if len(rest) == 1:
                yield [*picks, pick]
            else:
                yield from self._extend([*picks, pick], rest[1:])

    def _picks(self, demand: Demand, earlier: list[Pick]) -> Iterator[Pick]:
        """First the flavors good enough to end the search, as listed; then the others, best first."""
        pod, queue = self._pod_sets[demand.pod_set].pod, self._leaf.queue
        siblings = [pick.flavor for pick in earlier if pick.demand.pod_set == demand.pod_set] if earlier else ()
        passed_over = []
        for name in demand.flavors:
            flavor = self._flavors.get(name)
            if not flavor or mismatch(flavor, pod.shape) or (siblings and conflict(flavor, siblings)):
                continue
            if (flavor.topology or pod.topology_constraint) and topology_mismatch(
                flavor, pod, demand.amounts, queue, self._flavors
            ):
                continue
            if not (judged := self._judge(demand.on(name) if demand.by_flavor else demand, flavor, earlier)):
                continue
            pick, worst = judged
            if pick.ends_search:
                yield pick
            else:
                passed_over.append((self._merit(worst), pick))
        if passed_over:
            passed_over.sort(key=lambda pair: pair[0], reverse=True)
            yield from (pick for _, pick in passed_over)

    def _merit(self, outcome: tuple[Fit, int]) -> tuple[bool, int, int]:
        fit, borrow = outcome
        possible = fit is not Fit.BLOCKED
        return (possible, -borrow, fit) if self._leaf.queue.search.prefer_preempting else (possible, fit, -borrow)

    def _judge(self, demand: Demand, flavor: Flavor, earlier: list[Pick]) -> tuple[Pick, tuple[Fit, int]] | None:
        """The pick, and the outcome for its worst resource. None if some resource cannot be had."""
        worst, highest, short = None, 0, []
        for resource, amount in demand.amounts.items():
            for pick in earlier:
                if pick.flavor.name == flavor.name:
                    amount += pick.demand.amounts.get(resource, 0)
            if not (outcome := self._fit(fr := (flavor.name, resource), amount)):
                return None
            if not worst or (outcome != worst and self._merit(outcome) < self._merit(worst)):
                worst = outcome
            if outcome[0] is not Fit.FREE:
                short.append(fr)
            if outcome[1] > highest:
                highest = outcome[1]
        if not worst:
            return None
        (fit, borrow), search = worst, self._leaf.queue.search
        good = fit is Fit.FREE or (fit is not Fit.BLOCKED and search.stop_at_preempting)
        ends_search = good and (not borrow or search.stop_at_borrowing)
        return Pick(demand, flavor, fit, highest, tuple(short), ends_search), worst

    def _fit(self, fr: FlavorResource, amount: Amount) -> tuple[Fit, int] | None:
        leaf, quota_preemptor = self._leaf, self._quota_preemptor
        if not quota_preemptor:
            return (Fit.FREE, 0) if amount <= leaf.ceiling(fr) else None
        lender = leaf.lender(fr, amount)
        if amount <= leaf.available(fr):
            return Fit.FREE, lender.height
        entitled = amount <= leaf.pool.get(fr, 0) or lender.parent or quota_preemptor.may_evict_to_borrow
        if amount > leaf.ceiling(fr) or not entitled:
            return None
        eviction = quota_preemptor.evict_for({fr: amount}, {fr})
        if not eviction:
            return Fit.BLOCKED, lender.height
        with eviction.applied():
            height = leaf.lender(fr, amount).height
        own = any(victim.leaf is leaf for victim in eviction.victims)
        return (Fit.PREEMPT if own else Fit.RECLAIM), height
