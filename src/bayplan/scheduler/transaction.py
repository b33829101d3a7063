"""What-if changes to quota, nodes and plugins, with an exact undo."""

from collections.abc import Callable
from functools import partial
from typing import Self

from bayplan.model.pod import Pod
from bayplan.model.workload import Usage, Workload
from bayplan.quota.accounts import QueueAccount
from bayplan.scheduler.node_cache import NO_TOKEN, Allocation, NodeCache, Token
from bayplan.scheduler.runs import Run


class Transaction:
    """Changes to quota and nodes that are all undone when the `with` block ends."""

    def __init__(self, node_cache: NodeCache) -> None:
        self.node_cache = node_cache
        self._undo: list[Callable[[], object]] = []
        self._tokens: dict[Allocation, Token] = {}  # what each lifted allocation had

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._undo:
            self.rollback(0)

    def mark(self) -> int:
        return len(self._undo)

    def rollback(self, mark: int) -> None:
        """A fault in one step does not keep the others from being undone."""
        fault = None
        while len(self._undo) > mark:
            try:
                self._undo.pop()()
            except Exception as error:
                fault = fault or error
        if fault:
            raise fault

    def place(self, pod: Pod, node: str) -> Allocation:
        alloc = Allocation(pod, node)
        self.put(alloc)
        return alloc

    def put(self, alloc: Allocation) -> None:
        self._undo.append(partial(self.node_cache.leave, alloc))  # first, since a fault may leave it half in
        self.node_cache.enter(alloc, self._tokens.get(alloc, NO_TOKEN))

    def lift(self, alloc: Allocation) -> None:
        """As if the allocation were not on its node."""
        token = self._tokens[alloc] = self.node_cache.leave(alloc)
        self._undo.append(partial(self.node_cache.enter, alloc, token))

    def charge(self, leaf: QueueAccount | None, usage: Usage, sign: int = 1) -> None:
        if leaf:
            leaf.charge(usage, sign)
            self._undo.append(partial(leaf.charge, usage, -sign))

    def charge_workload(self, leaf: QueueAccount | None, workload: Workload, usage: Usage, sign: int = 1) -> None:
        if leaf:
            leaf.charge_workload(workload, usage, sign)
            self._undo.append(partial(leaf.charge_workload, workload, usage, -sign))

    def remove(self, run: Run) -> None:
        """As if the workload had ended."""
        if not run.absent:
            self._toggle(run, self.lift, -1)

    def restore(self, run: Run) -> None:
        """Undo one `remove`, and keep the changes that were made since."""
        self._toggle(run, self.put, 1)

    def _toggle(self, run: Run, move: Callable[[Allocation], None], sign: int) -> None:
        for alloc in run.allocs(self.node_cache):
            move(alloc)
        self.charge_workload(run.leaf, run.workload, run.usage, sign)
        self._undo.append(partial(setattr, run, "absent", run.absent))
        run.absent = sign < 0
