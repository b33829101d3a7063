"""Bin packing by patterns, within a budget of steps. It knows only numbers.

A pattern says how many pods of each shape one node takes. Nodes that are alike form a class and share their patterns,
so the cost follows the number of classes and shapes, not of nodes. A linear program says how often to use each
pattern, or proves that no packing exists. A depth-first search then places the few pods that rounding leaves over.
"""

from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple, TypeAlias

import numpy as np

from bayplan.placement.table import Floats, Integers

MOST_STEPS = 10_000
"""For one gang. A step is a small array operation, so that the answer does not depend on the machine's speed."""

MOST_PATTERNS = 4096
"""Of one class. Past it an even sample is used, which can find a packing but not rule one out."""

MOST_CLASSES = 256
"""In the linear program, which otherwise is skipped."""

_ROWS_IN_A_STEP = 256
_TINY = 1e-9

Pattern: TypeAlias = tuple[int, ...]
Packing: TypeAlias = tuple[tuple[int, Pattern], ...]
"""For each node that is used, the index of its class and what it takes."""


class NodeClass(NamedTuple):
    free: tuple[int, ...]  # by resource
    most: Pattern  # of each shape alone
    bans: frozenset[Pattern]  # no node takes all of one of these
    nodes: int


class Outcome(NamedTuple):
    packing: Packing | None
    impossible: bool  # with no packing and no proof, the search gave up
    steps: int


@lru_cache(maxsize=256)
def solve(needs: tuple[tuple[int, ...], ...], wanted: Pattern, classes: tuple[NodeClass, ...]) -> Outcome:
    """`needs` has a row for each shape. Cached, since one decision asks about the same nodes many times."""
    search = _Search(np.array(needs, np.int64), classes)
    try:
        packing = search.run(np.array(wanted, np.int64))
    except _OutOfSteps:
        return Outcome(None, False, search.steps)
    return Outcome(packing, packing is None and search.complete, search.steps)


class _OutOfSteps(Exception):
    pass


class _Search:
    def __init__(self, needs: Integers, classes: Sequence[NodeClass]) -> None:
        self._needs = needs
        self._classes = classes
        self._known: dict[tuple[int, bytes], Integers] = {}
        self.steps = 0
        self.complete = True  # no pattern was left out

    def run(self, wanted: Integers) -> Packing | None:
        if not self._classes:
            return None
        counts = [each.nodes for each in self._classes]
        tables = [self._patterns(index, wanted) for index in range(len(counts))]
        owners = np.repeat(np.arange(len(tables)), [len(table) for table in tables])
        patterns = np.concatenate(tables)
        uses, prices = self._relaxed(patterns, owners, wanted)
        # Any weights give a valid bound. They are whole numbers, so that no proof rests on rounding.
        weights = np.vstack([prices, self._needs.T, np.eye(len(wanted))])
        weights = np.rint(weights / np.maximum(weights.max(axis=1, keepdims=True), _TINY) * 2**20).astype(np.int64)
        most = np.array([(table @ weights.T).max(axis=0) for table in tables])
        if (weights @ wanted > np.minimum(counts, wanted.sum()) @ most).any():
            return None
        # Each round takes less from the program's answer, and the last takes nothing, which makes it exhaustive.
        for spared in (0, 1, 4, max(counts)):
            left, free, packing = wanted.copy(), list(counts), list[tuple[int, Pattern]]()
            for column in np.flatnonzero(uses > spared).tolist():
                owner = owners.item(column)
                for _ in range(min(uses.item(column) - spared, free[owner])):
                    if not (taken := np.minimum(patterns[column], left)).any():
                        break
                    packing.append((owner, tuple(taken.tolist())))
                    left -= taken
                    free[owner] -= 1
            limit = self.steps + MOST_STEPS // 4 if packing else MOST_STEPS
            if (rest := self._rest(left, free, weights, limit)) is not None:
                return (*packing, *rest)
            if not packing:
                break
        return None

    def _spend(self, rows: int = 0) -> None:
        self.steps += 1 + rows // _ROWS_IN_A_STEP
        if self.steps > MOST_STEPS:
            raise _OutOfSteps

    def _patterns(self, index: int, wanted: Integers) -> Integers:
        """A class's maximal patterns: those to which no pod that is still wanted could be added."""
        node = self._classes[index]
        most = np.minimum(node.most, wanted)
        if (known := self._known.get((index, most.tobytes()))) is not None:
            return known
        rows = np.zeros((1, len(most)), np.int64)
        *first, last = np.argsort(most, kind="stable").tolist()
        for shape in (shape for shape in first if most[shape]):
            ways = self._more(node, most, rows, shape) + 1
            ends = np.cumsum(ways)
            total = ends.item(-1)
            self.complete &= total <= MOST_PATTERNS
            chosen = np.arange(kept := min(total, MOST_PATTERNS)) * (total - 1) // max(kept - 1, 1)
            parents = np.searchsorted(ends, chosen, side="right")
            rows = rows[parents]
            rows[:, shape] = chosen - (ends - ways)[parents]
        rows[:, last] = self._more(node, most, rows, last)
        for shape in (shape for shape in first if most[shape]):
            rows[:, shape] += self._more(node, most, rows, shape)
        rows = self._known[index, most.tobytes()] = np.unique(rows, axis=0) if len(rows) > 1 else rows
        return rows

    def _more(self, node: NodeClass, most: Integers, rows: Integers, shape: int) -> Integers:
        """How many more of one shape each row can take."""
        self._spend(len(rows))
        needs, used = self._needs[shape], self._needs[shape] > 0
        free = np.array(node.free)[used] - rows @ self._needs[:, used]
        more: Integers = np.minimum(
            (free // needs[used]).min(axis=1, initial=most[shape]), most[shape] - rows[:, shape]
        )
        for ban in (ban for ban in node.bans if ban[shape]):
            near = np.delete(rows >= ban, shape, axis=1).all(axis=1)
            more[near] = np.minimum(more[near], ban[shape] - 1 - rows[near, shape])
        return more

    def _relaxed(self, patterns: Integers, owners: Integers, wanted: Integers) -> tuple[Integers, Floats]:
        """How often to use each pattern, rounded down, and what a pod of each shape is worth.

        The revised simplex method finds the largest multiple of the gang that fits when patterns may be used in part.
        There is a row for each shape and each class, and a column for each pattern, each slack, and the multiple.
        """
        shapes, uses = len(wanted), np.zeros(len(patterns), np.int64)
        if len(self._classes) > MOST_CLASSES:
            return uses, np.ones(shapes)
        size, shares = shapes + len(self._classes), patterns / wanted
        multiple = len(patterns) + size
        basis, inverse = np.arange(size) + len(patterns), np.eye(size)
        # Unequal starting values keep the method from going round in circles.
        values = np.array([*(_TINY * np.sqrt(np.arange(shapes) + 2)), *(each.nodes for each in self._classes)])
        prices, limit = np.zeros(size), self.steps + MOST_STEPS // 2
        while self.steps < limit:
            self._spend(len(patterns) // 4 + size * size // 32)
            prices = inverse[basis == multiple].sum(axis=0)
            worth = (shares * prices[:shapes]).sum(axis=1) - prices[shapes + owners]
            gains = np.concatenate([worth, -prices, [1 - prices[:shapes].sum()]])
            if gains[best := int(gains.argmax())] < _TINY:
                break
            column = np.zeros(size)
            if best < len(patterns):
                column[:shapes], column[shapes + owners[best]] = -shares[best], 1
            elif best < multiple:
                column[best - len(patterns)] = 1
            else:
                column[:shapes] = 1
            direction = (inverse * column).sum(axis=1)
            ratios = np.where(direction > _TINY, values / np.maximum(direction, _TINY), np.inf)
            if ratios[row := int(ratios.argmin())] == np.inf:
                break
            pivot = inverse[row] / direction[row]
            inverse -= np.outer(direction, pivot)
            values -= direction * ratios[row]
            inverse[row], values[row], basis[row] = pivot, ratios[row], best
        chosen = basis < len(patterns)
        uses[basis[chosen]] = values[chosen] + 1e-3
        return uses, np.maximum(prices[:shapes], 0) / wanted

    def _rest(self, wanted: Integers, counts: list[int], weights: Integers, limit: int) -> Packing | None:
        """Node by node, depth first. A branch ends where the nodes to come are worth less than the pods left."""
        if not wanted.any():
            return ()
        nodes = [index for index, count in enumerate(counts) for _ in range(min(count, int(wanted.sum())))]
        best = np.array([(self._patterns(index, wanted) @ weights.T).max(axis=0) for index in range(len(counts))])
        nodes = sorted((index for index in nodes if best[index].any()), key=lambda index: -best.item(index, 0))
        to_come = best[nodes].sum(axis=0) - np.cumsum(best[nodes], axis=0)

        def branches(depth: int, left: Integers) -> Iterator[Integers]:
            patterns = self._patterns(nodes[depth], left)
            self._spend(len(patterns))
            after = left - patterns
            worth = after @ weights.T
            open_ = np.flatnonzero((worth <= to_come[depth]).all(axis=1))
            return iter(after[open_[np.lexsort((worth[open_].sum(axis=1), worth[open_, 0]))]])

        path, seen = [(wanted, branches(0, wanted))] if nodes else [], set[tuple[int, bytes]]()
        while path and self.steps <= limit:
            if (left := next(path[-1][1], None)) is None:
                path.pop()
            elif not left.any():
                taken = -np.diff([*(before for before, _ in path), left], axis=0)
                return tuple(zip(nodes, map(tuple, taken.tolist()), strict=False))
            elif (state := (len(path), left.tobytes())) not in seen and len(path) < len(nodes):
                seen.add(state)
                path.append((left, branches(len(path), left)))
        return None
