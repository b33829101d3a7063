"""One round of scheduling: the head of each line makes a bid, and the bids are served in order."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

from bayplan.model.queues import Victims
from bayplan.model.refusals import Code, Refusal
from bayplan.model.workload import Rank, Usage, Workload
from bayplan.quota.accounts import Account, Leaf
from bayplan.quota.choices import Choice
from bayplan.quota.shares import fairest
from bayplan.scheduler.cache import Cache
from bayplan.scheduler.faults import Blame
from bayplan.scheduler.fit.offers import Lack, Miss, Offer, Search
from bayplan.scheduler.fit.planning import plan
from bayplan.scheduler.preemption.unqueued import outranks
from bayplan.scheduler.queue.manager import ANYTHING, EquivalenceClass, QueueManager
from bayplan.scheduler.reservations.reservations import Reservations
from bayplan.scheduler.transaction import Transaction


class Bid(NamedTuple):
    eq_class: EquivalenceClass
    workload: Workload
    leaf: Leaf | None
    outcome: Offer | Miss

    @property
    def order(self) -> tuple[int, Rank]:
        """Whoever stays within its own quota goes before whoever borrows."""
        return self.outcome.choice.borrow if self.outcome.choice else 0, self.workload.rank

    @property
    def goes_before_untrusted(self) -> bool:
        """Its line may have a job that can start within its nominal quota: this one, or else one behind it."""
        if isinstance(self.outcome, Miss):
            return bool(self.leaf) and not self.eq_class.queue.strict
        return bool(self.leaf) and not self.outcome.choice.borrow


class Round:
    def __init__(
        self,
        cache: Cache,
        queues: QueueManager,
        reservations: Reservations,
        accept: Callable[[Workload, Leaf | None, Offer], None],
    ) -> None:
        self._cache = cache
        self._queues = queues
        self._reservations = reservations
        self._accept = accept
        self._version = cache.version
        self._evicted = False
        self._claimants: dict[Account, Bid] = {}  # by tree: a blocked head that set quota aside for itself

    def play(self, heads: list[EquivalenceClass]) -> None:
        bids = []
        for eq_class in heads:
            with Blame(eq_class.first.key):
                bids.append(self._bid(eq_class))
        if any(bid.goes_before_untrusted for bid in bids):
            # Such a pod stays the head of its line, and gets what is left in a later round.
            bids = [bid for bid in bids if not (bid.workload.untrusted and isinstance(bid.outcome, Offer))]
        passed_over, progress = [], False
        with Transaction(self._cache.node_cache) as set_aside:
            for position, bid in enumerate(self._in_order(bids), 1):
                with Blame(bid.workload.key):
                    if isinstance(bid.outcome, Miss):
                        if position < len(bids):
                            self._set_quota_aside(set_aside, bid)
                        progress |= self._queues.set_aside(bid.eq_class, bid.outcome.lack)
                    elif not self._gives_way(bid, bid.outcome, bids) and (offer := self._confirm(bid, bid.outcome)):
                        self._evicted |= not offer.immediate
                        self._accept(bid.workload, bid.leaf, offer)
                        progress = True
                    else:
                        passed_over.append(bid)
        for bid in () if progress else passed_over:
            # Only a strict queue's head can still be in the way, and it will be until something changes.
            assert bid.leaf
            ahead = self._claimants[bid.leaf.root]
            blocker = Refusal(Code.BEHIND, ahead.workload.name, where=ahead.leaf.name if ahead.leaf else "")
            self._queues.stall(bid.eq_class.queue, ANYTHING, blocker)

    def _bid(self, eq_class: EquivalenceClass) -> Bid:
        workload, leaf = eq_class.first, eq_class.queue.leaf
        outcome = Search(self._cache, workload, leaf).run()
        eq_class.refusal = None
        if isinstance(outcome, Offer) and leaf and not workload.application and (starting := self._cache.starting):
            outcome, eq_class.refusal = (
                Miss(Lack.LEAVE),
                Refusal(Code.STARTING, min(starting.values()), count=len(starting)),
            )
        elif isinstance(outcome, Offer):
            outcome, eq_class.refusal = self._reservations.respect(workload, leaf, outcome)
        return Bid(eq_class, workload, leaf, outcome)

    def _in_order(self, bids: list[Bid]) -> Iterator[Bid]:
        bids = sorted(bids, key=lambda bid: bid.order)
        if lone := next((bid for bid in bids[:-1] if not bid.leaf), None):  # it waits for a job that could evict it
            offers = (bid for bid in bids if bid.leaf and isinstance(bid.outcome, Offer))
            if any(outranks(bid.workload, lone.workload) for bid in offers):
                bids.sort(key=lambda bid: bid is lone)
        if not self._cache.settings.share_rules:
            yield from bids
            return
        # Each turn goes to the tree that would have had it, and there to the queue with the lowest share.
        left = {bid.leaf: bid for bid in bids if bid.leaf}
        for turn in bids:
            if not turn.leaf:
                yield turn
                continue
            root = turn.leaf.root
            rivals = {
                leaf: (bid.outcome.choice.usage if bid.outcome.choice else {}, bid.workload.rank)
                for leaf, bid in left.items()
                if leaf.root is root
            }
            with Blame(left[next(iter(rivals))].workload.key):  # so that only this tree's jobs are set aside
                served = fairest(root, rivals)
            yield left.pop(served)

    def _gives_way(self, bid: Bid, offer: Offer, bids: list[Bid]) -> bool:
        """Whether a bid that would evict in order to borrow waits a round, for a workload within its own quota.

        That one stands behind a head that has just missed. In Kueue a preemptor holds no quota, so it would go first in
        the next cycle. Here it would evict the preemptor, whose victims would have gone in vain.
        """
        if offer.immediate or not bid.leaf or not offer.choice.borrow:
            return False
        for other in bids:
            line, leaf = other.eq_class.queue, other.leaf
            if not leaf or leaf.root is not bid.leaf.root or line.strict or not isinstance(other.outcome, Miss):
                continue
            if behind := next((eq_class for eq_class in line.ready.lowest() if eq_class is not other.eq_class), None):
                with Blame(behind.first.key):
                    found = Search(self._cache, behind.first, leaf, preempt=False).run()
                if isinstance(found, Offer) and found.immediate and not found.choice.borrow:
                    return True
        return False

    def _confirm(self, bid: Bid, offer: Offer) -> Offer | None:
        """An offer was made before those ahead of it were served. If it no longer stands, the next round tries anew."""
        cache = self._cache
        changed = cache.version != self._version
        if not changed and not self._claimants:
            return offer
        if changed and ((self._evicted and not offer.immediate) or cache.starting or self._reservations.holders()):
            return None
        with Transaction(cache.node_cache) as txn:
            if not offer.immediate:
                for run in (*cache.leaving.values(), *(offer.victims or ())):
                    txn.remove(run)
            if bid.leaf and not bid.leaf.admits(bid.workload, offer.choice.usage):
                return None
            if cache.namespace_quotas.refusals(bid.workload, [want.charged for want in offer.wants]):
                return None
            nodes = plan(cache.node_cache, offer.wants) if changed else offer.plan
        if changed and not offer.immediate and nodes != offer.plan:
            return None
        return offer._replace(plan=nodes) if nodes else None

    def _set_quota_aside(self, txn: Transaction, bid: Bid) -> None:
        """Keep later bids from borrowing what this one waits for, unless its queue can always take that back."""
        leaf, choice = bid.leaf, bid.outcome.choice
        if not leaf or not leaf.parent or not choice or leaf.queue.charter:
            return
        if leaf.queue.preemption.borrowers is not Victims.ANY and bid.eq_class.queue.viable(bid.eq_class, self._cache):
            txn.charge(leaf, _claimable(leaf, choice))
            self._claimants.setdefault(leaf.root, bid)


def _claimable(leaf: Leaf, choice: Choice) -> Usage:
    usage = {}
    for fr, amount in choice.usage.items():
        quota = leaf.quotas[fr]
        beyond = quota.borrowing_limit if choice.borrow else 0
        room = amount if beyond is None else quota.nominal + beyond - leaf.used.get(fr, 0)
        usage[fr] = max(0, min(amount, room))
    return usage
