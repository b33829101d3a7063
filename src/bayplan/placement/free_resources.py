"""Free resources as columns, with a cost for each set of requests that is repaired only where nodes changed."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from itertools import count
from operator import itemgetter, methodcaller

import numpy as np

from bayplan.model.pod import NodeOrder, Shape
from bayplan.model.quantity import PODS, Amounts
from bayplan.model.settings import Strategy
from bayplan.placement.block_minima import BlockMinima, apply_filters, cheapest, worth_minima
from bayplan.placement.card_columns import CardColumns, Demands
from bayplan.placement.lru import LruCache
from bayplan.placement.packing import Ask, Number, Packer, Take
from bayplan.placement.table import EVERY_ROW, Filter, Floats, Integers, Mask, NodeTable, suitability
from bayplan.placement.typical_pods import Mix, TypicalPods

_CACHE_BYTES = 24 * 2**20
_FEWEST_CACHED, _MOST_CACHED = 512, 2048  # a miss costs the most where there are the most nodes
_FEW_ROWS = 4  # up to here, plain Python is quicker than NumPy
_MOST_RECALLED = 64  # rows; likewise, where their costs are known
_MOST_KNOWN = 4096


def needs_of(requests: Amounts) -> dict[str, int]:
    """What a node must have free. Asking for none of a resource fits even where it is overcommitted."""
    return {resource: amount for resource, amount in requests if amount} | {PODS: 1}


@dataclass(slots=True)
class _Totals:
    """Costs, with what would be stranded for one set of typical pods."""

    mixes: Mapping[str, Mix]
    values: Floats
    serial: int
    seen: int = -1


@dataclass(slots=True)
class _Costs:
    ask: Ask
    order: NodeOrder | None
    values: Floats
    serial: int
    strands: bool  # the typical pods add to them, in `totals`
    totals: _Totals | None = None
    seen: int = -1  # how many changes they reflect


class FreeResources:
    """Mirrors `used`, whose owner lists in `touched` each node that it changes there.

    The sums stay in Python, where they cannot overflow. A column holds what is left, from 0 to the node's size.
    """

    def __init__(
        self,
        table: NodeTable,
        strategy: Strategy,
        used: Mapping[str, Mapping[str, int]],
        touched: set[str],
        typical: TypicalPods,
        cards: CardColumns | None,
    ) -> None:
        self.table = table
        self.cards = cards
        self._typical, self._packs = typical, strategy is Strategy.PACK
        self._used = used
        self._touched = touched
        touched.clear()
        self._columns: dict[str, tuple[Integers, Integers]] = {}  # size and free
        self._nothing = np.zeros(len(table), np.int64)
        self._packer = Packer(strategy, table, self.free, cards)
        most = min(max(_CACHE_BYTES // (8 * len(table) + 1), _FEWEST_CACHED), _MOST_CACHED)
        self._costs: LruCache[tuple[Amounts, NodeOrder | None, Demands], _Costs] = LruCache(most)
        self._most_minima = 8 * most
        self._minima: LruCache[Hashable, BlockMinima] = LruCache(self._most_minima)
        # The rows of the latest changes. Catching up on more than fit here is no quicker than a full pass.
        self._log = np.zeros(max(len(table) // 2, 64), np.int64)
        self._logged = 0
        self._changes = 0
        # A row's state is its size and free amount in each column, and its cards: all that a cost reads of it.
        self._states: dict[int, Hashable] = {}  # of the rows in the log
        self._known: dict[tuple[int, Hashable], float] = {}  # by the costs' serial and a state
        self._serials = count()

    def use_table(self, table: NodeTable) -> None:
        """Switch to a table of the same nodes and sizes, whose labels, taints or cordons differ."""
        self.table, self._minima = table, LruCache(self._most_minima)

    def free(self, resource: str) -> Integers:
        if self._touched:
            self._catch_up()
        if resource not in self._columns:
            if resource not in self.table.offered:
                return self._nothing
            size = self.table.size(resource)
            free = size.copy()
            for name, used in self._used.items():
                if resource in used and (row := self.table.rows.get(name)) is not None:
                    free[row] = max(size.item(row) - used[resource], 0)
            self._columns[resource] = size, free
        return self._columns[resource][1]

    def costs(self, requests: Amounts, order: NodeOrder | None = None, demands: Demands = ()) -> Floats:
        """Each node's packing cost, infinite where the requests do not fit. Callers must not write to the array."""
        costs = self._repaired(requests, order, demands)
        return (self._with_stranding(costs) if costs.strands else costs).values

    def fitting(self, shape: Shape) -> Mask:
        """Where the requests fit."""
        return self._repaired(shape.requests, shape.node_order, ()).values < np.inf

    def cheapest(self, shape: Shape, filters: Sequence[Filter]) -> int | None:
        """The first row with the lowest cost that suits the shape and passes the filters."""
        own = self._repaired(shape.requests, shape.node_order, ())
        entry = self._with_stranding(own) if own.strands else own
        costs, barrier = entry.values, self.table.barrier(shape)
        if not worth_minima(len(costs)):
            return cheapest(apply_filters(costs + barrier, filters))
        minima = self._minima.get((entry.serial, suitability(shape)), lambda: BlockMinima(len(costs)))
        behind = self._changes - minima.seen
        if behind > self._logged:
            minima.level(costs + barrier)
        elif behind:
            rows = self._log[self._logged - behind : self._logged]
            minima.lower(rows, costs[rows] + barrier[rows])
        minima.seen = self._changes
        return minima.cheapest(costs, barrier, filters)

    def copies(self, requests: Amounts, where: Mask) -> Integers:
        """How many pods with these requests fit on each node of `where`."""
        counts = np.full(np.count_nonzero(where), 2**31)  # so that their sum cannot overflow
        for resource, amount in needs_of(requests).items():
            np.minimum(counts, self.free(resource)[where] // amount, out=counts)
        return counts

    def _repaired(self, requests: Amounts, order: NodeOrder | None, demands: Demands) -> _Costs:
        if self._touched:
            self._catch_up()
        costs = self._costs.get((requests, order, demands), lambda: self._new_costs(requests, order, demands))
        behind = self._changes - costs.seen
        if behind > self._logged:
            costs.values[:] = np.where(*self._judge(costs, lambda column: column), np.inf)
        elif behind:
            rows = self._log[self._logged - behind : self._logged]
            if behind > _MOST_RECALLED or not self._recall(costs, rows.tolist()):
                costs.values[rows] = np.where(*self._judge(costs, itemgetter(rows)), np.inf)
        costs.seen = self._changes
        return costs

    def _new_costs(self, requests: Amounts, order: NodeOrder | None, demands: Demands) -> _Costs:
        ask = Ask.of(needs_of(requests), demands)
        strands = self._packs and not order and self._packer.may_strand(ask)
        return _Costs(ask, order, np.empty(len(self.table)), next(self._serials), strands)

    def _with_stranding(self, costs: _Costs) -> _Costs | _Totals:
        if not (mixes := self._typical.mixes()) and costs.ask.cards is None:
            return costs
        if not (totals := costs.totals) or totals.mixes is not mixes:
            totals = costs.totals = _Totals(mixes, np.empty(len(self.table)), next(self._serials))
        if behind := self._changes - totals.seen:
            rows = EVERY_ROW if behind > self._logged else self._log[self._logged - behind : self._logged]
            totals.values[rows] = costs.values[rows] + self._packer.stranding(costs.ask, mixes, rows)
            totals.seen = self._changes
        return totals

    def _recall(self, costs: _Costs, rows: list[int]) -> bool:
        """Repair rows from the costs of nodes that were in the same state. False if too many states are new."""
        known, new = self._known, 0
        for row in rows:
            if (value := known.get(key := (costs.serial, self._states[row]))) is None:
                if (new := new + 1) > _FEW_ROWS or (new > 1 and len(rows) > _FEW_ROWS):
                    return False
                if len(known) >= _MOST_KNOWN:
                    known.clear()
                fits, cost = self._judge(costs, methodcaller("item", row))
                value = known[key] = cost if fits else np.inf
            costs.values[row] = value
        return True

    def _judge(self, costs: _Costs, take: Take) -> tuple[Number, Number]:
        fits: Number = True
        for resource, amount in costs.ask.needs.items():
            fits = fits & (take(self.free(resource)) >= amount)
        return fits, self._packer.in_order(costs.order, take) if costs.order else self._packer.cost(costs.ask, take)

    def _catch_up(self) -> None:
        for name in self._touched:
            row = self.table.rows.get(name)
            if row is None:
                continue
            used = self._used.get(name, {})
            changed = False  # a what-if that was undone changes nothing
            state: list[Hashable] = []
            for resource, (size, free) in self._columns.items():
                whole = size.item(row)
                left = max(whole - used.get(resource, 0), 0)
                state += whole, left
                if left != free.item(row):
                    free[row] = left
                    changed = True
            if self.cards:
                changed |= self.cards.update(name, row)
                state.append(self.cards.states.get(row))
            if changed:
                self._note(row)
                self._states[row] = tuple(state)
        self._touched.clear()

    def _note(self, row: int) -> None:
        if self._logged == len(self._log):
            kept = self._logged // 2
            self._log[:kept] = self._log[self._logged - kept :]
            self._logged = kept
            self._states = {each: self._states[each] for each in self._log[:kept].tolist()}
        self._log[self._logged] = row
        self._logged += 1
        self._changes += 1
