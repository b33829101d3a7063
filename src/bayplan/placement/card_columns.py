"""The free shares of the cards that plugins hand out, as columns."""

from collections import Counter
from collections.abc import Callable, Hashable, Mapping
from typing import NamedTuple, TypeAlias

import numpy as np

from bayplan.model.cards import WHOLE, CardDemand, FreeCards
from bayplan.placement.table import Mask, NodeTable

MOST_KINDS = 16
"""Of cards. Nodes with rarer ones are ranked as if they had the commonest."""

_MOST_PARTS = 32  # partly used cards of one node; the emptiest are kept

CardSource: TypeAlias = Callable[[str], FreeCards | None]

Demands: TypeAlias = tuple[CardDemand | None, ...]
"""One pod's demand on each kind of card, in the order of `CardColumns.samples`. Empty if it has none."""


class CardStock(NamedTuple):
    """A node's usable cards, whoever is using them."""

    kind: Hashable
    cards: int
    resources: tuple[str, ...] = ()  # the extended resources that count these same cards


class CardColumns:
    def __init__(self, table: NodeTable, stocks: Mapping[str, CardStock], source: CardSource) -> None:
        self._rows, self._stocks, self.source = table.rows, stocks, source
        names = sorted(stocks)
        kinds = [kind for kind, _ in Counter(stocks[name].kind for name in names).most_common(MOST_KINDS)]
        firsts = {stocks[name].kind: name for name in reversed(names)}
        self.samples = [firsts[kind] for kind in kinds]  # a node of each kind
        self.kinds, self.size, self.free, self.idle = np.zeros((4, len(table)), np.int64)  # size and free in shares
        self.parts = np.zeros((len(table), 0), np.int64)  # see `Mix.stranded_by`
        self.states: dict[int, Hashable] = {}  # by row: all that a cost reads of these columns
        codes = {kind: code for code, kind in enumerate(kinds)}
        for name in names:
            row = table.rows[name]
            self.kinds[row], self.size[row] = codes.get(stocks[name].kind, 0), stocks[name].cards * WHOLE
            self.update(name, row)

    def counting(self, resource: str) -> Mask:
        """The nodes on which the extended resource counts these cards."""
        mask = np.zeros(len(self.size), np.bool_)
        mask[[self._rows[name] for name, stock in self._stocks.items() if resource in stock.resources]] = True
        return mask

    def update(self, node: str, row: int) -> bool:
        """Read the node's cards again. Returns whether anything changed."""
        if not (stock := self._stocks.get(node)):
            return False
        found = self.source(node)
        shares = sorted(found.shares) if found else []
        if (state := (stock, *shares)) == self.states.get(row):
            return False
        self.states[row] = state
        parts = [share for share in shares if 0 < share < WHOLE][-_MOST_PARTS:]
        if (missing := len(parts) - self.parts.shape[1]) > 0:
            self.parts = np.pad(self.parts, ((0, 0), (0, missing)))
        self.free[row], self.idle[row] = sum(shares), shares.count(WHOLE)
        self.parts[row] = parts + [0] * -missing
        return True
