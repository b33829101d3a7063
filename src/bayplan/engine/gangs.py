"""Keeping a seat for every pod that an admitted gang needs."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from msgspec.structs import replace

from bayplan.engine.planning import Plan, Want, hardest_first, plan
from bayplan.engine.racks import domain_of, home_of, rack_position, racked
from bayplan.engine.room import Room, Seat
from bayplan.engine.runs import Run
from bayplan.engine.trial import Trial
from bayplan.model.pod import Pod
from bayplan.model.selectors import labels_of


class Arrival(NamedTuple):
    """A real pod that waits for a seat."""

    uid: str
    pod_set: int
    pod: Pod
    rank: int | None = None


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
        return [count - seated[index] for index, count in enumerate(self._run.sizes)]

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
        self.release(self._strays())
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
        for index, (_, count, *_) in enumerate(self._missing()):
            while count and (one := plan(room, [Want(self._beside(index, self._seats()), 1)])):
                room.add(Seat(pods[index], one[0][0], self._key, index))
                count -= 1
        return False

    def seat(self, arrivals: Sequence[Arrival]) -> list[str] | None:
        """Give each a held seat, all or none. They come in the order of their ranks, and there must be enough seats."""
        if (pairs := self._pair(arrivals)) is None and not (pairs := self._follow_claims(arrivals)):
            # The pods are not what their template said, so plan for what they are.
            pods = list(self._run.pods)
            for _, index, pod, _ in arrivals:
                planned = self._run.pods[index]
                pods[index] = replace(planned, shape=_stricter(pod, planned).shape, labels=pod.labels)
            self._run.pods = tuple(pods)
            if not self._replan() or not (pairs := self._pair(arrivals) or self._follow_claims(arrivals)):
                return None
        for held, (uid, index, pod, _) in zip(pairs, arrivals, strict=True):
            self._room.remove(held)
            self._room.add(Seat(pod, held.node, self._key, index, uid))
        return [held.node for held in pairs]

    def _meant_for(self, arrivals: Sequence[Arrival]) -> list[Seat]:
        """For each, the held seat that has its volumes, or else the one nearest to its rank."""
        room, chosen = self._room, {}
        for index in {arrival.pod_set for arrival in arrivals}:
            seats = [
                seat for seat in room.of(self._key) if seat.pod_set == index and not (seat.uid and self.stranded(seat))
            ]
            if (pod := self._run.pods[index]).closeness:
                seats.sort(key=lambda seat: rack_position(room, pod, seat.node))
            free = {place: seat for place, seat in enumerate(seats) if not seat.uid}
            own = [arrival for arrival in arrivals if arrival.pod_set == index]
            by_rank = pod.closeness and len(own) < len(free)
            places = {seat.ticket: place for place, seat in free.items()} if pod.volumes else {}
            for arrival in own if places else ():
                kept = (places.get(ticket) for ticket in room.volumes.kept_for(arrival.pod))
                if (place := next((place for place in kept if place in free), None)) is not None:
                    chosen[arrival.uid] = free.pop(place)
            for uid, _, _, rank in (arrival for arrival in own if arrival.uid not in chosen):
                if by_rank and rank is not None:
                    chosen[uid] = free.pop(rank if rank in free else min(free, key=lambda place: abs(place - rank)))
                else:
                    chosen[uid] = free.pop(next(iter(free)))
        return [chosen[arrival.uid] for arrival in arrivals]

    def _pair(self, arrivals: Sequence[Arrival]) -> list[Seat] | None:
        pairs = self._meant_for(arrivals)
        with Trial(self._room) as trial:
            for held, arrival in zip(pairs, arrivals, strict=True):
                trial.lift(held)
                if not self._room.fits(arrival.pod, held.node):
                    return None
                trial.place(arrival.pod, held.node)
        return pairs

    def _follow_claims(self, arrivals: Sequence[Arrival]) -> list[Seat] | None:
        """Move the held seats to where the pods' own claims, which no template shows, let them go."""
        room, pods = self._room, self._run.pods
        if not any(room.claims_matter(arrival.pod) for arrival in arrivals):
            return None
        held = self._meant_for(arrivals)
        real = [_stricter(arrival.pod, pods[arrival.pod_set]) for arrival in arrivals]
        moved = list(held)
        with Trial(room) as trial:
            for seat in held:
                trial.lift(seat)
            for turn in sorted(range(len(real)), key=lambda turn: len(room.feasible(real[turn]))):
                pod, seat = real[turn], held[turn]
                others = (node for node in room.ranked(pod) if self._as_close(seat, node))
                if not (node := seat.node if room.fits(pod, seat.node) else next(others, None)):
                    return None
                trial.place(pod, node)
                moved[turn] = Seat(pod, node, self._key, seat.pod_set)
        self.release(held)
        for seat in moved:
            room.add(seat)
        return moved

    def _as_close(self, seat: Seat, node: str) -> bool:
        asked = self._run.pods[seat.pod_set].closeness
        if not asked or not asked.binding:
            return True
        return len({domain_of(self._room, asked, each, asked.named[-1]) for each in (seat.node, node)}) == 1

    def _strays(self) -> list[Seat]:
        """Held seats outside the domain that their set must keep to, as after a node's labels have changed."""
        strays = []
        for index, pod in enumerate(self._run.pods):
            if pod.closeness and pod.closeness.required:
                seats = self._seats()
                asked = self._beside(index, [seat for seat in seats if seat.uid] or seats).closeness
                assert asked
                home = home_of(self._room, asked)
                held = self.held(index) if home else ()
                strays += [seat for seat in held if domain_of(self._room, asked, seat.node, asked.level) != home]
        return strays

    def _seats(self) -> list[Seat]:
        return [seat for seat in self._room.of(self._key) if not seat.uid or not self.stranded(seat)]

    def _beside(self, index: int, seats: Sequence[Seat]) -> Pod:
        """A pod set's pod, to be placed close to those of these seats that are of its set or group."""
        pods = self._run.pods
        if not (asked := pods[index].closeness) or not racked(pods[index]):
            return pods[index]
        group = {
            n for n, pod in enumerate(pods) if asked.group and pod.closeness and pod.closeness.group == asked.group
        }
        nodes = tuple(seat.node for seat in seats if seat.pod_set == index or seat.pod_set in group)
        return replace(pods[index], closeness=replace(asked, beside=nodes))

    def _missing(self) -> list[Want]:
        seats = self._seats()
        return [Want(self._beside(index, seats), max(0, short)) for index, short in enumerate(self.shortfall())]

    def _replan(self) -> bool:
        """Plan afresh all that is held or missing."""
        held, real = self.held(), [seat for seat in self._seats() if seat.uid]
        counts = Counter(seat.pod_set for seat in held)
        wants = [Want(self._beside(n, real), max(0, short) + counts[n]) for n, short in enumerate(self.shortfall())]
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
