"""A kubelet's answer depends on the order in which it hears of aligned pods, so they are bound one at a time."""

from collections.abc import Callable, Hashable
from enum import Enum

from bayplan.controllers.context import Context
from bayplan.controllers.outbox import Lane, Subject
from bayplan.model.clock import SECOND, Millis
from bayplan.model.refusals import Refusal
from bayplan.scheduler.node_cache import Seat

PATIENCE = 10 * SECOND
"""How long pods wait for a node's report, for a pod that must go first, or for a terminating one."""


class Turn(Enum):
    GO = "bind it now"
    WAIT = "it is called when its turn may have come"
    REFUSED = "the kubelet would now reject it"


class _Turnstile(Subject):
    def __init__(self, context: Context, node: str) -> None:
        super().__init__()
        self._context = context
        self._node = node
        self.waiting: dict[Subject, None] = {}
        self.since: Millis = context.now
        self.overdue = False

    def sync(self) -> None:
        if self.waiting and self._context.reached(self, self.since + PATIENCE):
            self._context.engine.world.room.kubelets.fleet.stop_waiting(self._node)
            self.overdue, self.since = True, self._context.now
            self.call()

    def call(self) -> None:
        for pod in self.waiting:
            self._context.outbox.want(pod, Lane.UNDER_WAY)


class Turnstiles:
    def __init__(self, context: Context, is_terminating: Callable[[str], bool]) -> None:
        self._context = context
        self._is_terminating = is_terminating  # by uid
        self._by_node: dict[str, _Turnstile] = {}

    def turn(self, pod: Subject, uid: str) -> Turn:
        context, room = self._context, self._context.engine.world.room
        seat, fleet = room.by_uid[uid], room.kubelets.fleet
        if seat.bound:
            return Turn.GO
        if seat.node in room.kubelets.reports:
            turnstile = self._by_node.get(seat.node)
            overdue = bool(turnstile and turnstile.overdue)
            aligned = fleet.concerns(seat.pod.shape)
            leaving = self._leaving(seat.node) if aligned else []
            if aligned and not (fleet.ready_for(seat.node) and (overdue or self._is_safe(seat, leaving))):
                turnstile = turnstile or self._by_node.setdefault(seat.node, _Turnstile(context, seat.node))
                if pod not in turnstile.waiting:
                    turnstile.waiting[pod] = None
                    context.touch(turnstile)
                return Turn.WAIT
            if overdue and aligned and fleet.displaces(seat.node, seat.ticket, self._older(seat)):
                room.kubelets.give_way(seat.node, seat.pod.shape)
                context.engine.reseated()
                self.leave(pod, seat.node)
                return Turn.REFUSED
            if room.kubelets.moved_on(seat.node):
                context.engine.reseated()
            verdict = fleet.begin_binding(seat.node, seat.ticket, uid, leaving)
            context.engine.shake(seat.node)
            self.leave(pod, seat.node)
            if isinstance(verdict, Refusal):
                return Turn.REFUSED
        seat.bound = True
        return Turn.GO

    def _leaving(self, node: str) -> list[Hashable]:
        seats = self._context.engine.world.room.on(node)
        return [seat.ticket for seat in seats if seat.bound and seat.uid and self._is_terminating(seat.uid)]

    def _older(self, seat: Seat) -> set[Hashable]:
        """The seats on its node of those who were admitted before it, whose room it must not take."""
        world = self._context.engine.world

        def age(owner: str) -> tuple[object, ...]:
            run = world.runs.get(owner)
            return (run.since, run.workload.rank) if run else ()

        return {other.ticket for other in world.room.on(seat.node) if age(other.owner) < age(seat.owner)}

    def _is_safe(self, seat: Seat, leaving: list[Hashable]) -> bool:
        fleet = self._context.engine.world.room.kubelets.fleet
        return not (fleet.displaces(seat.node, seat.ticket) or fleet.hinges_on(seat.node, seat.ticket, leaving))

    def passed(self, uid: str) -> None:
        """The binding is stored."""
        room = self._context.engine.world.room
        if seat := room.by_uid.get(uid):
            room.kubelets.fleet.end_binding(seat.node, seat.ticket)
            self.stir(seat.node)

    def leave(self, pod: Subject, node: str) -> None:
        if turnstile := self._by_node.get(node):
            turnstile.waiting.pop(pod, None)
            turnstile.since, turnstile.overdue = self._context.now, False
            self._context.touch(turnstile)
            if not turnstile.waiting:
                del self._by_node[node]

    def stir(self, node: str) -> None:
        """Something has changed there that may let the next pod through."""
        if turnstile := self._by_node.get(node):
            turnstile.call()
