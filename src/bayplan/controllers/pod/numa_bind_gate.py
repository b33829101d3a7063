"""A kubelet's answer depends on the order in which it hears of aligned pods, so they are bound one at a time."""

from collections.abc import Callable, Hashable
from enum import Enum
from typing import TypeVar

from bayplan.controllers.context import Context
from bayplan.controllers.outbox import Lane, Subject
from bayplan.model.clock import SECOND, Millis
from bayplan.model.refusals import Refusal
from bayplan.scheduler.view import AllocationView

PATIENCE = 10 * SECOND
"""How long pods wait for a node's report, for a pod that must go first, or for a terminating one."""

_S = TypeVar("_S", bound=Subject)


class Turn(Enum):
    GO = "bind it now"
    WAIT = "it is called when its turn may have come"
    REFUSED = "the kubelet would now reject it"


class _Gate(Subject):
    def __init__(self, context: Context, node: str) -> None:
        super().__init__()
        self._context = context
        self._node = node
        self.waiting: dict[Subject, None] = {}
        self.since: Millis = context.now
        self.overdue = False

    def sync(self) -> None:
        if self.waiting and self._context.reached(self, self.since + PATIENCE):
            self._context.engine.plugins.numa.cache.stop_waiting(self._node)
            self.overdue, self.since = True, self._context.now
            self.call()

    def call(self) -> None:
        for pod in self.waiting:
            self._context.outbox.want(pod, Lane.UNDER_WAY)


class NumaBindGate:
    def __init__(self, context: Context, is_terminating: Callable[[str], bool]) -> None:
        self._context = context
        self._is_terminating = is_terminating  # by uid
        self._by_node: dict[str, _Gate] = {}

    def turn(self, pod: _S, uid: str, last_turn: Callable[[_S], Turn]) -> Turn:
        """`last_turn` is asked only when the pod need not wait here, so it holds no lock that others need first."""
        context, plugin = self._context, self._context.engine.plugins.numa
        alloc, numa = context.view.allocation(uid), plugin.cache
        assert alloc
        if alloc.bound:
            return last_turn(pod)
        if alloc.node in plugin.reports:
            gate = self._by_node.get(alloc.node)
            overdue = bool(gate and gate.overdue)
            aligned = numa.concerns(alloc.pod.shape)
            leaving = self._leaving(alloc.node) if aligned else []
            if aligned and not (numa.ready_for(alloc.node) and (overdue or self._is_safe(alloc, leaving))):
                gate = gate or self._by_node.setdefault(alloc.node, _Gate(context, alloc.node))
                if pod not in gate.waiting:
                    gate.waiting[pod] = None
                    context.touch(gate)
                return Turn.WAIT
            if overdue and aligned and numa.displaces(alloc.node, alloc.id, self._older(alloc)):
                plugin.give_way(alloc.node, alloc.pod.shape)
                context.engine.capacity_freed()
                self.leave(pod, alloc.node)
                return Turn.REFUSED
            if (turn := last_turn(pod)) is not Turn.GO:
                self.leave(pod, alloc.node)
                return turn
            if plugin.moved_on(alloc.node):
                context.engine.capacity_freed()
            verdict = numa.begin_binding(alloc.node, alloc.id, uid, leaving)
            context.engine.recheck_node(alloc.node)
            self.leave(pod, alloc.node)
            if isinstance(verdict, Refusal):
                return Turn.REFUSED
        elif (turn := last_turn(pod)) is not Turn.GO:
            return turn
        context.engine.mark_bound(uid)
        return Turn.GO

    def _leaving(self, node: str) -> list[Hashable]:
        allocs = self._context.view.allocations_on(node)
        return [alloc.id for alloc in allocs if alloc.bound and alloc.uid and self._is_terminating(alloc.uid)]

    def _older(self, alloc: AllocationView) -> set[Hashable]:
        """The allocations on its node of those who were admitted before it, whose room it must not take."""
        view = self._context.view

        def age(owner: str) -> tuple[object, ...]:
            run = view.runs.get(owner)
            return (run.since, run.workload.rank) if run else ()

        return {other.id for other in view.allocations_on(alloc.node) if age(other.owner) < age(alloc.owner)}

    def _is_safe(self, alloc: AllocationView, leaving: list[Hashable]) -> bool:
        numa = self._context.engine.plugins.numa.cache
        return not (numa.displaces(alloc.node, alloc.id) or numa.hinges_on(alloc.node, alloc.id, leaving))

    def passed(self, uid: str) -> None:
        """Note that the pod's binding is stored."""
        if alloc := self._context.view.allocation(uid):
            self._context.engine.plugins.numa.cache.end_binding(alloc.node, alloc.id)
            self.wake(alloc.node)

    def leave(self, pod: Subject, node: str) -> None:
        if gate := self._by_node.get(node):
            gate.waiting.pop(pod, None)
            gate.since, gate.overdue = self._context.now, False
            self._context.touch(gate)
            if not gate.waiting:
                del self._by_node[node]

    def wake(self, node: str) -> None:
        """Something has changed there that may let the next pod through."""
        if gate := self._by_node.get(node):
            gate.call()
