"""One scheduling cycle, as in Kueue: nominate the head of each queue, order the entries, and admit each in turn."""

from collections.abc import Iterator
from typing import NamedTuple, cast

from bayplan.model.faults import Blame
from bayplan.model.queues import PreemptionPolicy
from bayplan.model.refusals import Code, Refusal
from bayplan.model.workload import Rank, Usage, Workload
from bayplan.quota.accounts import Account, QueueAccount, Share
from bayplan.quota.choices import Choice
from bayplan.quota.shares import fairest_first, share
from bayplan.scheduler.assume import assume
from bayplan.scheduler.explain.verdicts import out_of_steps
from bayplan.scheduler.fit.offers import Lack, Miss, Offer, Search
from bayplan.scheduler.fit.planning import plan
from bayplan.scheduler.preemption.chains import would_lose_its_nodes
from bayplan.scheduler.preemption.unqueued import outranks
from bayplan.scheduler.promises import check_miss
from bayplan.scheduler.queue.manager import ANYTHING, EquivalenceClass
from bayplan.scheduler.state import State
from bayplan.scheduler.transaction import Transaction

FEW_HEADS = 16
"""So many are nominated in a cycle, whatever their searches take."""

MOST_WORK, WORK_PER_HEAD = 10_000, 8
"""Steps and candidate victims in one cycle, past which no further head is nominated."""


class Entry(NamedTuple):
    """A queue's head, with what the search found for it."""

    eq_class: EquivalenceClass
    workload: Workload
    leaf: QueueAccount | None
    outcome: Offer | Miss

    @property
    def order(self) -> tuple[int, Rank]:
        """Workloads within their nominal quota go before those that borrow."""
        return self.outcome.choice.borrow if self.outcome.choice else 0, self.workload.rank

    @property
    def goes_before_untrusted(self) -> bool:
        """Its queue may have a job that can start within its nominal quota: this one, or else one behind it."""
        if isinstance(self.outcome, Miss):
            return bool(self.leaf) and not self.eq_class.queue.strict
        return bool(self.leaf) and not self.outcome.choice.borrow


class Cycle:
    def __init__(self, state: State) -> None:
        self._state = state
        self._cache = state.cache
        self._queues = state.queues
        self._reservations = state.reservations
        self._version = state.cache.version
        self._evicted = False
        self._blocked: dict[Account, Entry] = {}  # by tree: a blocked head that set quota aside for itself

    def run(self, heads: list[EquivalenceClass]) -> None:
        known = {eq_class: miss for eq_class in heads if (miss := self._state.known_misses.find(eq_class))}
        found = self._nominate_within_budget([eq_class for eq_class in heads if eq_class not in known])
        heads = [eq_class for eq_class in heads if eq_class in known or eq_class in found]
        if all(isinstance(entry.outcome, Miss) for entry in found.values()):  # so their order does not matter
            for eq_class in heads:
                if miss := known.get(eq_class):
                    eq_class.refusal = None
                    if self._state.validating:
                        check_miss(self._cache, eq_class.first, eq_class.queue.leaf)
                self._queues.park_class(eq_class, (miss or cast(Miss, found[eq_class].outcome)).lack)
            if self._cache.endings and self._reservations.candidates.firsts():
                for eq_class in heads:
                    self._park_known_misses(eq_class)
            return
        entries = [found.get(eq_class) or self._nominate(eq_class) for eq_class in heads]
        if len(entries) == 1 and isinstance(only := entries[0].outcome, Offer) and only.immediate:
            with Blame(entries[0].workload.key):  # nobody competes for it
                assume(self._state, entries[0].workload, entries[0].leaf, only)
            return
        if any(entry.goes_before_untrusted for entry in entries):
            # Such a pod stays the head of its queue, and gets what is left in a later cycle.
            entries = [
                entry for entry in entries if not (entry.workload.untrusted and isinstance(entry.outcome, Offer))
            ]
        passed_over, progress = [], False
        with Transaction(self._cache.node_cache) as kept_quota:
            for position, entry in enumerate(self._in_order(entries), 1):
                with Blame(entry.workload.key):
                    if isinstance(entry.outcome, Miss):
                        if position < len(entries):
                            self._keep_quota(kept_quota, entry)
                        progress |= self._queues.park_class(entry.eq_class, entry.outcome.lack)
                    elif not entry.outcome.immediate and self._pod_goes_first(entry, entries):
                        progress = True
                    elif not self._gives_way(entry, entry.outcome, entries) and (
                        offer := self._confirm(entry, entry.outcome)
                    ):
                        self._evicted |= not offer.immediate
                        assume(self._state, entry.workload, entry.leaf, offer)
                        progress = True
                    else:
                        passed_over.append(entry)
        for entry in () if progress else passed_over:
            # Only a strict queue's head can still be in the way, and it will be until something changes.
            assert entry.leaf
            ahead = self._blocked[entry.leaf.root]
            blocker = Refusal(Code.BEHIND, ahead.workload.name, where=ahead.leaf.name if ahead.leaf else "")
            self._queues.stall(entry.eq_class.queue, ANYTHING, blocker)

    def _park_known_misses(self, missed: EquivalenceClass) -> None:
        """Under reservations a head that cannot start does not use up its queue's turn, so all like it go at once."""
        queue, find = missed.queue, self._state.known_misses.find
        for eq_class in list(queue.ready) if not queue.strict and missed.workloads and find(missed) else ():
            if miss := find(eq_class):
                eq_class.refusal = self._state.tried[eq_class] = None
                queue.park(eq_class, miss.lack)

    def _nominate_within_budget(self, heads: list[EquivalenceClass]) -> dict[EquivalenceClass, Entry]:
        """Where searches are many and long, the most deserving heads go first and the rest wait for the next cycle."""
        if len(heads) <= FEW_HEADS:
            return {eq_class: self._nominate(eq_class) for eq_class in heads}
        steps, found = self._cache.node_cache.steps, {}
        most = steps.work + MOST_WORK + WORK_PER_HEAD * len(heads)
        for eq_class in sorted(heads, key=_desert):
            found[eq_class] = self._nominate(eq_class)
            if len(found) >= FEW_HEADS and steps.work > most:
                break
        return found

    def _nominate(self, eq_class: EquivalenceClass) -> Entry:
        workload, leaf = eq_class.first, eq_class.queue.leaf
        with Blame(workload.key):
            outcome = self._search(eq_class)
            if isinstance(outcome, Offer) and leaf and not workload.application and (starting := self._cache.starting):
                outcome = Miss(Lack.RESERVATION)
                eq_class.refusal = Refusal(Code.STARTING, min(starting.values()), count=len(starting))
            elif isinstance(outcome, Offer):
                outcome, eq_class.refusal = self._reservations.respect(eq_class, outcome)
            if isinstance(outcome, Offer) and outcome.victims:
                outcome = self._unless_held_back(eq_class, outcome)
        return Entry(eq_class, workload, leaf, outcome)

    def _unless_held_back(self, eq_class: EquivalenceClass, offer: Offer) -> Offer | Miss:
        """An offer that has victims falls if they would go in vain, or while a preemption gate is closed."""
        workload = eq_class.first
        if would_lose_its_nodes(self._cache, eq_class.queue, workload, offer):
            found = Search(self._cache, workload, eq_class.queue.leaf, preempt=False).run()
            if isinstance(found, Miss):
                return Miss(ANYTHING)
            found, eq_class.refusal = self._reservations.respect(eq_class, found)
            return found
        if workload.closed_gate:
            eq_class.refusal = Refusal(Code.PREEMPTION_GATED, workload.closed_gate, count=len(offer.victims or ()))
            return Miss(ANYTHING)
        return offer

    def _search(self, eq_class: EquivalenceClass) -> Offer | Miss:
        """One that runs out of steps is a miss for now, and goes again after a pause."""
        workload, long_searches = eq_class.first, self._state.long_searches
        if (turn := long_searches.turn_of(eq_class)) is not None:
            search = Search(self._cache, workload, eq_class.queue.leaf, turn=turn)
            outcome, eq_class.refusal = search.run(), None
            if isinstance(outcome, Offer):
                return outcome
            if not search.ran_out:
                long_searches.missed(eq_class)
                if not search.gave_up:
                    self._state.known_misses.note(eq_class, outcome.lack)
                return outcome
            long_searches.ran_out(eq_class, turn)
        eq_class.refusal = out_of_steps(workload)
        return Miss(ANYTHING)

    def _in_order(self, entries: list[Entry]) -> Iterator[Entry]:
        entries = sorted(entries, key=lambda entry: entry.order)
        if lone := next(
            (entry for entry in entries[:-1] if not entry.leaf), None
        ):  # it waits for a job that could evict it
            offers = (entry for entry in entries if entry.leaf and isinstance(entry.outcome, Offer))
            if any(outranks(entry.workload, lone.workload) for entry in offers):
                entries.sort(key=lambda entry: entry is lone)
        if not self._cache.settings.share_rules:
            yield from entries
            return
        # Each turn goes to the tree that would have had it, and there to the queue with the lowest share.
        by_leaf = {entry.leaf: entry for entry in entries if entry.leaf}
        bids: dict[Account, dict[QueueAccount, tuple[Usage, Rank]]] = {}
        for leaf, entry in by_leaf.items():
            usage = entry.outcome.choice.usage if entry.outcome.choice else {}
            bids.setdefault(leaf.root, {})[leaf] = usage, entry.workload.rank
        orders = {root: fairest_first(root, rivals) for root, rivals in bids.items()}
        for turn in entries:
            if not turn.leaf:
                yield turn
                continue
            with Blame(turn.workload.key):  # so that only this tree's jobs are set aside
                served = next(orders[turn.leaf.root])
            yield by_leaf[served]

    def _pod_goes_first(self, entry: Entry, entries: list[Entry]) -> bool:
        """Whether a preemptor waits a cycle, because a pod with no queue is due a try and could then evict it."""
        pods = self._queues.by_leaf.get(None)
        if not pods or not entry.leaf or not entry.outcome.choice:
            return False
        borrows, mine = entry.outcome.choice.borrow, entry.workload
        rivals = [e for e in pods.eq_classes.values() if outranks(e.first, mine) and (borrows or not e.first.untrusted)]
        if any(each in pods.parked and self._queues.may_start(each) for each in rivals):
            return self._queues.unpark()
        missed = any(isinstance(each.outcome, Miss) and not each.eq_class.queue.strict for each in entries)
        return missed and any(each not in pods.parked for each in rivals)

    def _gives_way(self, entry: Entry, offer: Offer, entries: list[Entry]) -> bool:
        """Whether an entry that would evict in order to borrow waits a cycle, for a workload within its own quota.

        That one stands behind a head that has just missed. In Kueue a preemptor holds no quota, so it would go first in
        the next cycle. Here it would evict the preemptor, whose victims would have gone in vain.
        """
        if offer.immediate or not entry.leaf or not offer.choice.borrow or self._evicted:
            return False
        for other in entries:
            queue, leaf = other.eq_class.queue, other.leaf
            if not leaf or leaf.root is not entry.leaf.root or queue.strict or not isinstance(other.outcome, Miss):
                continue
            if behind := next((each for each in queue.ready.lowest() if each is not other.eq_class), None):
                with Blame(behind.first.key):
                    found = Search(self._cache, behind.first, leaf, preempt=False).run()
                if isinstance(found, Offer) and found.immediate and not found.choice.borrow:
                    return True
        return False

    def _confirm(self, entry: Entry, offer: Offer) -> Offer | None:
        """Check an offer against what this cycle has admitted since. If it no longer fits, the next one tries."""
        cache = self._cache
        changed = cache.version != self._version
        if not changed and not self._blocked:
            return offer
        if changed and (
            (self._evicted and not offer.immediate) or cache.starting or self._reservations.candidates.firsts()
        ):
            return None
        with Transaction(cache.node_cache) as txn:
            if not offer.immediate:
                for run in (*cache.leaving.values(), *(offer.victims or ())):
                    txn.remove(run)
            if entry.leaf and not entry.leaf.admits(entry.workload, offer.choice.usage):
                return None
            if cache.namespace_quotas.refusals(entry.workload, [want.charged for want in offer.wants]):
                return None
            nodes = plan(cache.node_cache, offer.wants) if changed else offer.plan
        if changed and not offer.immediate and nodes != offer.plan:
            return None
        return offer._replace(plan=nodes) if nodes else None

    def _keep_quota(self, txn: Transaction, entry: Entry) -> None:
        """Keep later entries from borrowing what this head waits for, unless its queue can always reclaim that."""
        leaf, choice = entry.leaf, entry.outcome.choice
        if not leaf or not leaf.parent or not choice or leaf.queue.bounds:
            return
        if leaf.queue.preemption.borrowers is not PreemptionPolicy.ANY and entry.eq_class.queue.viable(
            entry.eq_class, self._cache
        ):
            txn.charge(leaf, _reservable(leaf, choice))
            self._blocked.setdefault(leaf.root, entry)


def _desert(eq_class: EquivalenceClass) -> tuple[bool, list[Share], Rank]:
    """The order of heads before any search: by the shares from the root down, with stalled queues last."""
    leaf = eq_class.queue.leaf
    shares = [share(each) for each in (leaf, *leaf.ancestors()) if each.parent] if leaf else []
    shares = shares[::-1] if any(each.permille for each in shares) else []
    return eq_class.queue.stalled is not None, shares, eq_class.first.rank


def _reservable(leaf: QueueAccount, choice: Choice) -> Usage:
    usage = {}
    for fr, amount in choice.usage.items():
        quota = leaf.quotas[fr]
        beyond = quota.borrowing_limit if choice.borrow else 0
        left = amount if beyond is None else quota.nominal + beyond - leaf.used.get(fr, 0)
        usage[fr] = max(0, min(amount, left))
    return usage
