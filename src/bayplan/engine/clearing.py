"""Emptying nodes for a gang at the least cost."""

import heapq
from collections.abc import Sequence
from typing import TypeAlias

from bayplan.engine.planning import Want, hardest_first, here
from bayplan.engine.rights import Rights, Worth
from bayplan.engine.room import Seat
from bayplan.engine.runs import Run
from bayplan.engine.trial import Trial
from bayplan.engine.world import World
from bayplan.model.pod import Pod
from bayplan.model.quantity import PODS
from bayplan.model.workload import Cause

_Cost: TypeAlias = tuple[Worth, int, Worth]


class Clearing:
    """Pod by pod: take free room if there is any, or else clear the node where that hurts least."""

    def __init__(self, world: World, trial: Trial, rights: Rights) -> None:
        self._world = world
        self._room = world.room
        self._trial = trial
        self._rights = rights
        self._barred: set[Run] = set()
        self._placed: list[Seat] = []
        self.victims: dict[Run, Cause] = {}

    def clear(self, wants: Sequence[Want]) -> bool:
        """On success the trial is left with the victims out and the gang not in."""
        wants = here(wants)
        if not all(self._seat(wants[index].pod, wants[index].pods) for index in hardest_first(wants)):
            return False
        for seat in self._placed:
            self._trial.lift(seat)
        return True

    def _seat(self, pod: Pod, count: int) -> bool:
        nodes: list[tuple[_Cost, str]] | None = None
        for _ in range(count):
            while (node := self._room.best(pod)) is None:
                if nodes is None:
                    suitable = self._room.cluster.suitable(pod.shape)
                    nodes = sorted((cost, name) for name in suitable if (cost := self._estimate(pod, name)))
                if not nodes:
                    return False
                self._try_cheapest(pod, nodes)
            self._placed.append(self._trial.place(pod, node))
        return True

    def _try_cheapest(self, pod: Pod, nodes: list[tuple[_Cost, str]]) -> None:
        estimate, node = heapq.heappop(nodes)
        if not (cost := self._estimate(pod, node)):
            return
        # An estimate goes stale as the gang moves in, so the node goes back to be priced again on its next turn.
        if cost > estimate or self._evict_from(pod, node):
            heapq.heappush(nodes, (cost, node))

    def _occupants(self, node: str) -> tuple[list[tuple[Worth, Run]], dict[Run, list[Seat]]]:
        seats: dict[Run, list[Seat]] = {}
        runs = self._world.runs
        for seat in self._room.on(node):
            if (run := runs.get(seat.owner)) and run not in self._barred:
                seats.setdefault(run, []).append(seat)
        return self._rights.ranked(seats), seats

    def _estimate(self, pod: Pod, node: str) -> _Cost | None:
        """By resources alone: the most valued victim, then the pods lost, then the least run time lost."""
        ranked, seats = self._occupants(node)
        if not ranked:
            return None
        free = self._room.cluster.free(node)
        wanted = (*pod.shape.requests, (PODS, 1))
        short = {name: amount - free.get(name, 0) for name, amount in wanted if amount > max(0, free.get(name, 0))}
        lost = 0
        for worth, run in ranked:
            before = dict(short)
            for seat in seats[run]:
                for name, amount in (*seat.pod.shape.requests, (PODS, 1)):
                    if short.get(name, 0) > 0:
                        short[name] -= amount
            if short != before or not short:
                lost += sum(run.counts)
            if max(short.values(), default=0) <= 0:
                return worth[:3], lost, worth
        return None

    def _evict_from(self, pod: Pod, node: str) -> bool:
        """Whether the node is worth another turn."""
        needed = self._needed(pod, node)
        mark, causes = self._trial.mark(), {}
        for run in needed:
            # Each eviction can bring a queue back within its quota, and so shield the rest of its work.
            if not (cause := self._rights.cause(run)):
                self._trial.rollback(mark)
                self._barred.add(run)
                return True
            self._trial.remove(run)
            causes[run] = cause
        self.victims.update(causes)
        return bool(needed)

    def _needed(self, pod: Pod, node: str) -> list[Run]:
        """Take everyone off the node, then let back, most valued first, whoever leaves room for the pod."""
        ranked, seats = self._occupants(node)
        needed = []
        with Trial(self._room) as trial:
            for _, run in ranked:
                for seat in seats[run]:
                    trial.lift(seat)
            if not self._room.fits(pod, node):
                return []
            for _, run in reversed(ranked):
                mark = trial.mark()
                for seat in seats[run]:
                    trial.put(seat)
                if not self._room.fits(pod, node):
                    trial.rollback(mark)
                    needed.append(run)
        return needed[::-1]
