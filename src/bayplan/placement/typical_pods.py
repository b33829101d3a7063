"""What the placed pods ask of cards, and how much of a node's free cards such pods could not use.

That amount is the fragmentation of Weng et al., "Beware of Fragmentation" (USENIX ATC 2023).
"""

from collections.abc import Iterable, Mapping
from functools import cached_property, lru_cache
from typing import TypeAlias

import numpy as np

from bayplan.model.cards import WHOLE, CardDemand
from bayplan.placement.lru import LruCache
from bayplan.placement.table import Floats, Integers

Use: TypeAlias = tuple[str, CardDemand]
"""A pod's demand for an extended resource, or for `PLUGIN_CARDS`."""

PLUGIN_CARDS = ""
"""In place of a resource's name: the cards that plugins hand out."""

MOST_SHAPES = 16
_RAREST = 6  # a shape is left out if the commonest outnumbers it by more than this power of two


class Mix:
    """The commonest demands for one resource, with whole-number weights. Equal mixes are mostly one object."""

    def __init__(self, weights: tuple[tuple[CardDemand, int], ...]) -> None:
        self._weights = weights
        self._total = sum(weight for _, weight in weights) or 1
        self.several = [(cards, weight) for (cards, _), weight in weights if cards > 1]
        self._by_count: LruCache[tuple[int, int], Floats] = LruCache(16)

    def stranded_by_count(self, count: int, most: int) -> Floats:
        """By a node's idle cards, from none to `most`: how many more are stranded once `count` of them are taken."""

        def work_out() -> Floats:
            idle = np.arange(most + 1)
            return (self._stranded_whole(idle - count) - self._stranded_whole(idle)) / self._total

        return self._by_count.get((count, most), work_out)

    def stranded_by(self, cards: Integers, share: Integers, idle: Integers, parts: Integers) -> tuple[Floats, Integers]:
        """By node: how many more cards' worth a demand strands, and how many idle cards it takes.

        `parts` are the free shares of each node's partly used cards: ascending, and padded with zeros. The demand
        takes the fullest cards that have room.
        """
        table = self._stranded_parts
        taken = parts >= share[:, None]
        taken &= taken.cumsum(1) <= cards[:, None]
        opened = cards - taken.sum(1)
        more = (table[parts - share[:, None] * taken] - table[parts]).sum(1) + opened * table[WHOLE - share]
        if self.several:
            more += WHOLE * (self._stranded_whole(idle - opened) - self._stranded_whole(idle))
        return more / (WHOLE * self._total), opened

    def _stranded_whole(self, idle: Integers) -> Integers:
        """The idle cards that would be left over if pods of one size took all that they could, times their weight."""
        return sum((weight * (idle % cards) for cards, weight in self.several), np.zeros_like(idle))

    @cached_property
    def _stranded_parts(self) -> Integers:
        """By a card's free share: that share, times the weight of the pods that need more."""
        free = np.arange(WHOLE + 1)
        return free * sum((weight * (free < share) for (_, share), weight in self._weights), np.int64(0))


_mix = lru_cache(maxsize=256)(Mix)
NO_MIX = Mix(())


class TypicalPods:
    """Counts of the pods that are present. Only their powers of two matter, so the mixes seldom change."""

    def __init__(self) -> None:
        self._counts: dict[Use, int] = {}
        self._mixes: Mapping[str, Mix] = {}
        self._stale = False

    def count(self, uses: Iterable[Use], sign: int) -> None:
        counts = self._counts
        for use in uses:
            before = counts.get(use, 0)
            if after := before + sign:
                counts[use] = after
            else:
                del counts[use]
            if before ^ after > before & after:  # their highest bits differ
                self._stale = True

    def mixes(self) -> Mapping[str, Mix]:
        """By resource, where anything could be stranded. The same object for as long as nothing in it changes."""
        if self._stale:
            self._stale = False
            powers: dict[str, list[tuple[int, CardDemand]]] = {}
            for (resource, demand), count in self._counts.items():
                powers.setdefault(resource, []).append((count.bit_length(), demand))
            mixes = {name: _mix_of(own) for name, own in powers.items()}
            mixes = {name: mix for name, mix in mixes.items() if mix.several or name == PLUGIN_CARDS}
            if mixes != self._mixes:
                self._mixes = mixes
        return self._mixes

    def copy(self) -> "TypicalPods":
        twin = TypicalPods()
        twin._counts, twin._mixes, twin._stale = dict(self._counts), self._mixes, self._stale
        return twin


def shape_of(demand: CardDemand) -> CardDemand:
    """As a demand is counted: a share of several cards is as that share of one."""
    return demand if demand.share >= WHOLE else CardDemand(1, demand.share)


def _mix_of(powers: list[tuple[int, CardDemand]]) -> Mix:
    commonest = sorted(powers, reverse=True)[:MOST_SHAPES]
    least = commonest[0][0] - _RAREST
    return _mix(tuple([(demand, 1 << (power - least)) for power, demand in commonest if power >= least]))
