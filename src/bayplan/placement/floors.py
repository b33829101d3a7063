"""Finding the cheapest node of a large cluster without looking at every node."""

from collections.abc import Sequence

import numpy as np

from bayplan.placement.table import EVERY_ROW, Bar, Floats, Integers

_BLOCK = 1024  # rows; NumPy scans that many in about the time that it takes to be called
_MOST_LOOKS = 12  # at single blocks, after which one pass over all of them is quicker


def worth_floors(rows: int) -> bool:
    return rows > _BLOCK * _MOST_LOOKS


def bar_off(costs: Floats, bars: Sequence[Bar], rows: slice = EVERY_ROW) -> Floats:
    """Makes the costs of these rows infinite, in place, wherever a bar holds."""
    for bar in bars:
        np.putmask(costs, bar(rows), np.inf)
    return costs


def cheapest(costs: Floats) -> int | None:
    """The first of equals."""
    row = int(costs.argmin())
    return row if costs[row] < np.inf else None


class Floors:
    """For one shape and each block of rows, a cost that no node of the block is below.

    A floor may be too low, which costs a look at its block but never changes an answer.
    """

    def __init__(self, rows: int) -> None:
        self._starts = np.arange(0, rows, _BLOCK)
        self._floors = np.full(len(self._starts), -np.inf)
        self.seen = -1  # how many changes they reflect

    def lower(self, rows: Integers, costs: Floats) -> None:
        np.minimum.at(self._floors, rows // _BLOCK, costs)

    def level(self, costs: Floats) -> Floats:
        """Makes every floor exact."""
        np.minimum.reduceat(costs, self._starts, out=self._floors)
        return costs

    def cheapest(self, costs: Floats, barrier: Floats, bars: Sequence[Bar]) -> int | None:
        """By `costs + barrier`, which the floors are of. Bars hold for one pod only, so they raise no floor."""
        bounds = self._floors.copy()
        best_in: dict[int, int] = {}  # the blocks whose bounds are exact
        for _ in range(_MOST_LOOKS):
            block = cheapest(bounds)
            if block is None:
                return None
            if block in best_in:
                return best_in[block]
            rows = slice(block * _BLOCK, (block + 1) * _BLOCK)
            own = costs[rows] + barrier[rows]
            best = int(own.argmin())
            self._floors[block] = own[best]
            if bars:
                best = int(bar_off(own, bars, rows).argmin())
            bounds[block], best_in[block] = own[best], rows.start + best
        return cheapest(bar_off(self.level(costs + barrier), bars))
