"""Which shares of a node's cards to evict. Shares on different cards do not add up, so each is sought on one card."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import TypeAlias

from bayplan.model.cards import WHOLE, CardDemand
from bayplan.model.pod import Pod
from bayplan.scheduler.node_cache import Allocation, NodeCache
from bayplan.scheduler.preemption.rights import Worth
from bayplan.scheduler.runs import Run

_Cost: TypeAlias = tuple[Worth, int, int, Worth]  # the most valued victim's class, pods, shares, and its worth


def card_victims(
    node_cache: NodeCache,
    pod: Pod,
    node: str,
    ranked: Sequence[tuple[Worth, Run]],
    allocs: Mapping[Run, Sequence[Allocation]],
) -> list[Run]:
    """The cheapest of the ranked runs whose shares make room for the pod. All of them if no choice seems to.

    This goes by each card's fullest capacity, so only the plugins' filters can say that it is enough.
    """
    if not (demands := [each for plugin in node_cache.concerned(pod) if (each := plugin.card_demand(pod, node))]):
        return []
    cards = _Cards(node_cache, node, ranked, allocs)
    return cards.victims if all(map(cards.make_room, demands)) else [run for _, run in ranked]


class _Cards:
    def __init__(
        self,
        node_cache: NodeCache,
        node: str,
        ranked: Sequence[tuple[Worth, Run]],
        allocs: Mapping[Run, Sequence[Allocation]],
    ) -> None:
        self._worth = {run: worth for worth, run in ranked}
        self._free: dict[str, int] = {}
        self._held: dict[str, Counter[Run]] = {}  # by card, of the runs that may be evicted
        self.victims: list[Run] = []
        owners = {alloc.id: run for run in self._worth for alloc in allocs[run]}
        for card in (card for card in node_cache.cards(node) if card.usable):
            self._free[card.name], held = WHOLE - card.used, self._held.setdefault(card.name, Counter())
            for holder in card.holders:
                if run := owners.get(holder.allocation):
                    held[run] += holder.share
            # Shares are rounded down one by one, and on a card with several capacities they overlap.
            if held and all(holder.allocation in owners for holder in card.holders):
                held[next(iter(held))] += max(0, card.used - held.total())

    def make_room(self, demand: CardDemand) -> bool:
        cards = list(self._held)
        for _ in range(demand.cards):
            choices = [(runs, card) for card in cards if (runs := self._enough(card, demand.share)) is not None]
            if not choices:
                return False
            runs, card = min(choices, key=lambda choice: self._cost(choice[0]))
            self.victims += runs
            for name, held in self._held.items():
                self._free[name] += sum(held.pop(run, 0) for run in runs)
            self._free[card] -= demand.share
            cards.remove(card)
        return True

    def _enough(self, card: str, share: int) -> list[Run] | None:
        """The fewest victims on one card, among those of the lowest priorities that suffice. None if none do."""
        held, short = self._held[card], share - self._free[card]
        if short > held.total():
            return None
        if short <= 0:
            return []
        for bar in sorted({self._worth[run][:3] for run in held}):
            pool = [run for run in held if self._worth[run][:3] <= bar]
            if sum(map(held.__getitem__, pool)) >= short:
                break
        chosen = []
        while short > 0:
            if sufficient := [run for run in pool if held[run] >= short]:
                run = min(sufficient, key=lambda each: self._cost([each]))
            else:
                run = min(pool, key=lambda each: (-held[each] / max(1, sum(each.counts)), self._worth[each]))
            pool.remove(run)
            chosen.append(run)
            short -= held[run]
        return chosen

    def _cost(self, runs: Sequence[Run]) -> _Cost:
        worth = max(map(self._worth.__getitem__, runs), default=())
        shares = sum(held[run] for held in self._held.values() for run in runs)
        return worth[:3], sum(sum(run.counts) for run in runs), shares, worth
