"""Finding the cheapest node of a large cluster without looking at every node."""

from collections.abc import Iterator, Sequence

import numpy as np

from bayplan.placement.table import EVERY_ROW, Filter, Floats, Integers

_BLOCK = 1024  # rows; NumPy scans that many in about the time that it takes to be called
_MOST_LOOKS = 12  # at single blocks, after which one pass over all of them is quicker


def worth_minima(rows: int) -> bool:
    return rows > _BLOCK * _MOST_LOOKS


def apply_filters(costs: Floats, filters: Sequence[Filter], rows: slice = EVERY_ROW) -> Floats:
    """Make the costs of these rows infinite, in place, wherever a filter rejects the node."""
    for rejects in filters:
        np.putmask(costs, rejects(rows), np.inf)
    return costs


def cheapest(costs: Floats) -> int | None:
    """The first row with the lowest cost, or None if all are infinite."""
    row = int(costs.argmin())
    return row if costs[row] < np.inf else None


def cheapest_first(costs: Floats) -> Iterator[list[int]]:
    """The rows of finite cost, in order and in two lots. Most callers want only the first, which needs no sort."""
    if (first := cheapest(costs)) is not None:
        yield [first]
        rows = np.flatnonzero(costs < np.inf)
        yield rows[np.argsort(costs[rows], kind="stable")[1:]].tolist()


class BlockMinima:
    """For one shape and each block of rows, a lower bound on the cost of the block's nodes.

    A bound may be too low, which costs a look at its block but never changes an answer.
    """

    def __init__(self, rows: int) -> None:
        self._starts = np.arange(0, rows, _BLOCK)
        self._minima = np.full(len(self._starts), -np.inf)
        self.seen = -1  # how many changes they reflect

    def lower(self, rows: Integers, costs: Floats) -> None:
        np.minimum.at(self._minima, rows // _BLOCK, costs)

    def level(self, costs: Floats) -> Floats:
        """Make every bound exact."""
        np.minimum.reduceat(costs, self._starts, out=self._minima)
        return costs

    def cheapest(self, costs: Floats, barrier: Floats, filters: Sequence[Filter]) -> int | None:
        """The best row by `costs + barrier`. `filters` apply to one pod only, so they raise no stored bound."""
        bounds = self._minima.copy()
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
            self._minima[block] = own[best]
            if filters:
                best = int(apply_filters(own, filters, rows).argmin())
            bounds[block], best_in[block] = own[best], rows.start + best
        return cheapest(apply_filters(self.level(costs + barrier), filters))
