"""Keeping a seat for every pod that an admitted gang needs."""

from collections import Counter
from collections.abc import Sequence

from msgspec.structs import replace

from bayplan.engine.planning import Plan, Want, hardest_first, plan
from bayplan.engine.room import Room, Seat
from bayplan.engine.runs import Run
from bayplan.engine.trial import Trial
from bayplan.model.pod import Pod
from bayplan.model.selectors import labels_of


class Gang:
    """A view of one run's seats. In each pod set, held seats and real pods add up to the count that it needs."""

    def __init__(self, room: Room, run: Run) -> None:
        self._room = room
        self._run = run
        self._key = run.workload.key

    def held(self, pod_set: int | None = None) -> list[Seat]:
        return [seat for seat in self._room.of(self._key) if not seat.uid and pod_set in (None, seat.pod_set)]

    def stranded(self, seat: Seat) -> bool:
        """A real pod whose replacement cannot wait for its seat, since the node is gone or shut."""
        cluster = self._room.cluster
        if seat.node not in cluster.nodes:
            return True
        return seat.pod.terminating and not cluster.suits(self._run.pods[seat.pod_set].shape, seat.node)

    def plan(self) -> Plan:
        nodes: list[list[str]] = [[] for _ in self._run.counts]
        for seat in self._seats():
            nodes[seat.pod_set].append(seat.node)
        return [tuple(each) for each in nodes]

    def shortfall(self) -> list[int]:
        """By pod set, how many pods have no seat. Negative where there are seats to spare."""
        seated = Counter(seat.pod_set for seat in self._seats())
        return [count - seated[index] for index, count in enumerate(self._run.counts)]

    def hold(self, nodes: Plan) -> None:
        pods = self._run.pods
        for index in hardest_first([Want(pod, len(each)) for pod, each in zip(pods, nodes, strict=True)]):
            for node in nodes[index]:
                self._room.add(Seat(pods[index], node, self._key, index))

    def resume(self, nodes: Plan) -> None:
        """Hold what a stored plan has beyond the real pods. It may be stale or forged, so `mend` must follow."""
        missing: Plan = []
        for planned, taken, short in zip(nodes, self.plan(), self.shortfall(), strict=True):
            missing.append(tuple((Counter(planned) - Counter(taken)).elements())[: max(0, short)])
        self.hold(missing)

    def release(self, seats: Sequence[Seat]) -> None:
        for seat in seats:
            self._room.remove(seat)

    def trim(self) -> bool:
        """Give up the held seats that are no longer needed. Whether there were any."""
        spare = [seat for index, short in enumerate(self.shortfall()) if short < 0 for seat in self.held(index)[short:]]
        self.release(spare)
        return bool(spare)

    def mend(self) -> bool:
        """Move the held seats that no longer fit, and add missing ones. Whether every pod now has a seat."""
        room, pods = self._room, self._run.pods
        for seat in reversed(self.held()):
            with Trial(room) as trial:
                trial.lift(seat)
                valid = room.fits(seat.pod, seat.node)
            if not valid:
                room.remove(seat)
        if not any(short > 0 for short in self.shortfall()):
            return True
        if nodes := plan(room, self._missing()):
            self.hold(nodes)
            return True
        if self._replan():
            return True
        # Keep whatever comes free, or the rest of the queue would take it seat by seat.
        for index, (_, count, _) in enumerate(self._missing()):
            while count and (node := room.best(pods[index])):
                room.add(Seat(pods[index], node, self._key, index))
                count -= 1
        return False

    def seat(self, arrivals: Sequence[tuple[str, int, Pod]]) -> list[str] | None:
        """Give each real pod (uid, pod set, pod) a held seat, all or none. There must be enough held seats."""
        if (pairs := self._pair(arrivals)) is None and not (pairs := self._follow_claims(arrivals)):
            # The pods are not what their template said, so plan for what they are.
            pods = list(self._run.pods)
            for _, index, pod in arrivals:
                planned = self._run.pods[index]
                pods[index] = replace(_stricter(pod, planned), volumes=planned.volumes, devices=planned.devices)
            self._run.pods = tuple(pods)
            if not self._replan() or not (pairs := self._pair(arrivals) or self._follow_claims(arrivals)):
                return None
        for held, (uid, index, pod) in zip(pairs, arrivals, strict=True):
            self._room.remove(held)
            self._room.add(Seat(pod, held.node, self._key, index, uid))
        return [held.node for held in pairs]

    def _pair(self, arrivals: Sequence[tuple[str, int, Pod]]) -> list[Seat] | None:
        free = [iter(self.held(index)) for index in range(len(self._run.pods))]
        pairs = [next(free[index]) for _, index, _ in arrivals]
        with Trial(self._room) as trial:
            for held, (_, _, pod) in zip(pairs, arrivals, strict=True):
                trial.lift(held)
                if not self._room.fits(pod, held.node):
                    return None
                trial.place(pod, held.node)
        return pairs

    def _follow_claims(self, arrivals: Sequence[tuple[str, int, Pod]]) -> list[Seat] | None:
        """Move the held seats to where the pods' own claims, which no template shows, let them go."""
        room, pods = self._room, self._run.pods
        if not any(room.claims_matter(pod) for _, _, pod in arrivals):
            return None
        free = [iter(self.held(index)) for index in range(len(pods))]
        held = [next(free[index]) for _, index, _ in arrivals]
        real = [_stricter(pod, pods[index]) for _, index, pod in arrivals]
        moved = list(held)
        with Trial(room) as trial:
            for seat in held:
                trial.lift(seat)
            for turn in sorted(range(len(real)), key=lambda turn: len(room.feasible(real[turn]))):
                pod, seat = real[turn], held[turn]
                if not (node := seat.node if room.fits(pod, seat.node) else room.best(pod)):
                    return None
                trial.place(pod, node)
                moved[turn] = Seat(pod, node, self._key, seat.pod_set)
        self.release(held)
        for seat in moved:
            room.add(seat)
        return moved

    def _seats(self) -> list[Seat]:
        return [seat for seat in self._room.of(self._key) if not seat.uid or not self.stranded(seat)]

    def _missing(self) -> list[Want]:
        return [Want(pod, max(0, short)) for pod, short in zip(self._run.pods, self.shortfall(), strict=True)]

    def _replan(self) -> bool:
        """Plan afresh all that is held or missing."""
        held = self.held()
        counts = Counter(seat.pod_set for seat in held)
        wants = [Want(pod, count + counts[index]) for index, (pod, count, _) in enumerate(self._missing())]
        with Trial(self._room) as trial:
            for seat in held:
                trial.lift(seat)
            nodes = plan(self._room, wants)
        if nodes:
            self.release(held)
            self.hold(nodes)
        return bool(nodes)


def _stricter(real: Pod, planned: Pod) -> Pod:
    """The real pod, kept to the nodes of its flavors even if it has lost their labels."""
    selector = labels_of(dict(real.shape.node_selector) | dict(planned.shape.node_selector))
    return replace(real, shape=replace(real.shape, node_selector=selector))
