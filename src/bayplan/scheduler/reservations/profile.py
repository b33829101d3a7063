"""What the runs with a time limit give back as they end, first on paper and then in a trial."""

from collections.abc import Iterable

from bayplan.model.workload import Usage
from bayplan.quota.accounts import Leaf
from bayplan.scheduler.node_cache import Room, Seat
from bayplan.scheduler.runs import Run
from bayplan.scheduler.transaction import Trial


class Thaw:
    """The runs that have ended by some moment. All thaws of one state add them in one order."""

    def __init__(self, room: Room) -> None:
        self._room = room
        self.runs: list[Run] = []
        self.placeholders: dict[str, Run] = {}  # with no time limit, that the holder will evict
        self.usage: dict[Leaf, Usage] = {}
        self.seats: dict[str, list[Seat]] = {}  # by node

    def add(self, run: Run) -> list[Seat]:
        self.runs.append(run)
        if run.leaf:
            total = self.usage.setdefault(run.leaf, {})
            for budget, amount in run.usage.items():
                total[budget] = total.get(budget, 0) + amount
        seats = self._room.of(run.workload.key)
        for seat in seats:
            self.seats.setdefault(seat.node, []).append(seat)
        return seats

    def add_placeholder(self, run: Run) -> list[Seat]:
        self.placeholders[run.workload.key] = run
        return self._room.of(run.workload.key)

    def leaving(self, node: str) -> list[Seat]:
        going = (seat for seat in self._room.on(node) if seat.owner in self.placeholders)
        return [*self.seats.get(node, ()), *going]


class Future:
    """Moves a trial forward through ever later thaws.

    Hundreds of runs may end before a big job fits. So unless `whole`, quota is freed in sums, and seats only on the
    nodes that are asked about. That gives the same answers to a workload that `is_solitary`.
    """

    def __init__(self, trial: Trial, *, whole: bool) -> None:
        self._trial = trial
        self._whole = whole
        self._passed = 0
        self._last: Thaw | None = None
        self._freed: dict[Leaf, Usage] = {}
        self._lifted: dict[str, int] = {}

    def free_quota(self, thaw: Thaw) -> None:
        if self._whole:
            self._remove_runs(thaw)
            return
        newer, self._passed = thaw.runs[self._passed :], len(thaw.runs)
        for leaf in thaw.usage if len(newer) > len(thaw.usage) else {run.leaf for run in newer if run.leaf}:
            usage, freed = thaw.usage[leaf], self._freed.get(leaf, {})
            self._trial.charge(leaf, {budget: total - freed.get(budget, 0) for budget, total in usage.items()}, -1)
            self._freed[leaf] = dict(usage)

    def free_nodes(self, thaw: Thaw, nodes: Iterable[str]) -> None:
        if thaw is not self._last:
            self._last = thaw
            for run in thaw.placeholders.values():
                self._trial.remove(run)
        if self._whole:
            self._remove_runs(thaw)
            return
        for node in nodes:
            seats = thaw.seats.get(node, [])
            for seat in seats[self._lifted.get(node, 0) :]:
                self._trial.lift(seat)
            self._lifted[node] = len(seats)

    def _remove_runs(self, thaw: Thaw) -> None:
        for run in thaw.runs[self._passed :]:
            self._trial.remove(run)
        self._passed = len(thaw.runs)
