"""Keeping a seat for every pod that an admitted gang needs, and handing those to its real pods."""

from collections import Counter
from collections.abc import Hashable, Iterable, Sequence

from msgspec.structs import replace

from bayplan.model.pod import Pod
from bayplan.scheduler.fit.planning import Plan, Want, plan
from bayplan.scheduler.fit.racks import domain_of
from bayplan.scheduler.gangs.arrivals import Arrival, Vacant, corrected, steered
from bayplan.scheduler.gangs.held_allocations import HeldSeats
from bayplan.scheduler.node_cache import Seat
from bayplan.scheduler.transaction import Trial

__all__ = ["Arrival", "Gang"]

MOST_REPLANS = 8
"""That may fail in one call. Each is of all that is held, for the sake of one pod that fits no seat."""


class Gang(HeldSeats):
    """A view of one run's seats. In each pod set, held seats and real pods add up to the count that it needs."""

    def seat(self, arrivals: Sequence[Arrival]) -> list[str] | None:
        """As `seat_each`, but all or none."""
        if not self._correct(arrivals):
            return None
        before = self._room.of(self._key)
        if len(nodes := self._seat(arrivals)) == len(arrivals):
            return [nodes[arrival.uid] for arrival in arrivals]
        self._restore(before)
        return None

    def seat_each(self, arrivals: Sequence[Arrival]) -> list[str | None]:
        """A node for each that can have one. They come in the order of their ranks.

        None has if they show that there is no room for the gang as a whole. `moved` tells whether held seats moved.
        """
        nodes = self._seat(arrivals) if self._correct(arrivals) else {}
        return [nodes.get(arrival.uid) for arrival in arrivals]

    def _correct(self, arrivals: Sequence[Arrival]) -> bool:
        """Hold seats for what the pods are, where that is more than their template said. Whether there is room."""
        pods = list(self._run.pods)
        for index, own in _by_set(arrivals).items():
            seen = [arrival.pod for arrival in own]
            if corrected(pods[index], seen) is not pods[index]:
                seen += [seat.pod for seat in self._seats() if seat.uid and seat.pod_set == index]
                pods[index] = corrected(pods[index], seen)
        return all(new is old for new, old in zip(pods, self._run.pods, strict=True)) or self._reshape(pods)

    def _seat(self, arrivals: Sequence[Arrival]) -> dict[str, str]:
        """By uid."""
        before = self._room.of(self._key)
        nodes: dict[str, str] = {}
        self._adopt_runs([(arrival.pod_set, arrival.pod) for arrival in arrivals])
        if odd := self._take_seats(arrivals, nodes):
            self._restore(before)
            nodes.clear()
            if not self._move_sets(arrivals, odd):
                return {}
            self._adopt_runs([(arrival.pod_set, arrival.pod) for arrival in arrivals])
            # Those that are easy to place may have taken the only seats that would do for the others.
            picky = {arrival.pod.shape for arrival in odd}
            odd = self._take_seats(sorted(arrivals, key=lambda arrival: arrival.pod.shape not in picky), nodes)
            self._make_room(odd, nodes)
        return nodes

    def _take_seats(self, arrivals: Sequence[Arrival], nodes: dict[str, str]) -> list[Arrival]:
        """Seat those that fit a held seat where it is. Returns those that fit none of the seats that are left."""
        odd = []
        for index, own in _by_set(arrivals).items():
            # Other stages' seats seldom stand in the way of a pod that cares for its own node only.
            if not self._stages or all(self._room.solitary(arrival.pod) for arrival in own):
                own = self._pair(index, own, (), nodes)
            if own and self._stages:
                own = self._pair(index, own, self.held(), nodes)
            odd += own
        return odd

    def _pair(self, index: int, own: Sequence[Arrival], staged: Sequence[Seat], nodes: dict[str, str]) -> list[Arrival]:
        room, pairs, odd = self._room, [], []
        vacant = self._vacant(index, own)
        refused: dict[Hashable, set[str]] = {}
        with Trial(room) as trial:
            stand_ins = self._stages.during(trial, index, staged)
            for arrival in sorted(own, key=lambda arrival: not vacant.has_volumes_of(arrival)):
                pod = self._steered(arrival)
                tried = refused.setdefault(pod.shape, set()) if room.solitary(pod) else set()
                for seat in vacant.meant_for(arrival):
                    if seat.node in tried or not room.cluster.suits(arrival.pod.shape, seat.node):
                        continue
                    mark = trial.mark()
                    trial.lift(stand_ins.get(seat, seat))
                    if room.fits(pod, seat.node):
                        trial.place(arrival.pod, seat.node)
                        vacant.take(seat)
                        pairs.append((arrival, seat))
                        break
                    trial.rollback(mark)
                    tried.add(seat.node)
                else:
                    odd.append(arrival)
        self._hand_over([(arrival, seat, seat.node) for arrival, seat in pairs], nodes)
        return odd[: len(vacant)]

    def _move_sets(self, arrivals: Sequence[Arrival], odd: Sequence[Arrival]) -> bool:
        """Where a set's first pods are all alike, its other seats move to where such pods fit, but are not tied there.

        False if the gang has not begun, and cannot be whole with such pods.
        """
        real = [seat for seat in self._seats() if seat.uid]
        like = {}
        for index in {arrival.pod_set for arrival in odd} - {seat.pod_set for seat in real}:
            own, planned = [each for each in arrivals if each.pod_set == index], self._run.pods[index]
            if len(own) > 1 and len({each.pod.shape for each in own}) == 1 and not planned.exclusive:
                pod = self._steered(own[0])
                like[index] = replace(planned, shape=pod.shape, labels=pod.labels)
        if any(self._room.claims_matter(each.pod) for each in odd if each.pod_set in like):
            return True
        return not like or self._replan(like) or bool(real)

    def _make_room(self, odd: Sequence[Arrival], nodes: dict[str, str]) -> None:
        """For pods that fit no held seat: each takes one to another node, or else has all that is held planned anew."""
        left = [arrival for index, own in _by_set(odd).items() for arrival in self._move_seats(index, own, nodes)]
        failed: list[Pod] = []
        while left and len(failed) < MOST_REPLANS:
            arrival, *left = left
            if arrival.pod in failed:
                continue
            if self._replan_for(arrival, nodes):
                left = self._take_seats(left, nodes)
            else:
                failed.append(arrival.pod)

    def _move_seats(self, index: int, own: Sequence[Arrival], nodes: dict[str, str]) -> list[Arrival]:
        room, moves, left = self._room, [], []
        vacant = self._vacant(index, own)
        with Trial(room) as trial:
            stand_ins = self._stages.during(trial, index, self.held())
            # Those with the fewest nodes to choose from go first.
            for arrival in sorted(own, key=lambda arrival: len(room.feasible(self._steered(arrival)))):
                pod, seat, mark = self._steered(arrival), next(vacant.meant_for(arrival)), trial.mark()
                trial.lift(stand_ins.get(seat, seat))
                suitable = (node for node in room.ranked(pod) if room.cluster.suits(arrival.pod.shape, node))
                if node := next((node for node in suitable if self._as_close(seat, node)), None):
                    trial.place(arrival.pod, node)
                    vacant.take(seat)
                    moves.append((arrival, seat, node))
                else:
                    trial.rollback(mark)
                    left.append(arrival)
        self._hand_over(moves, nodes)
        self.moved |= bool(moves)
        return left

    def _replan_for(self, arrival: Arrival, nodes: dict[str, str]) -> bool:
        """The pod goes where it would if nothing were held, provided that the rest then has room around it."""
        room, index, held = self._room, arrival.pod_set, self.held()
        before, pod = room.of(self._key), self._steered(arrival)
        self.release(held)
        rules = self._wanted(index, 1, self._seats()).pod
        found: Plan | None = plan(room, [Want(replace(pod, closeness=rules.closeness), 1)])
        if found and room.cluster.suits(arrival.pod.shape, found[0][0]):
            room.add(Seat(arrival.pod, found[0][0], self._key, index, arrival.uid))
            counts = Counter(seat.pod_set for seat in held) - Counter([index])
            if self._add([counts[each] for each in range(len(self._run.pods))]):
                nodes[arrival.uid] = found[0][0]
                return True
        self._restore(before)
        return False

    def _hand_over(self, moves: Sequence[tuple[Arrival, Seat, str]], nodes: dict[str, str]) -> None:
        for arrival, seat, node in moves:
            self._room.remove(seat)
            self._room.add(Seat(arrival.pod, node, self._key, arrival.pod_set, arrival.uid))
            nodes[arrival.uid] = node
        if self._stages:
            self._share({each for _, seat, node in moves for each in (seat.node, node)})

    def _vacant(self, index: int, own: Sequence[Arrival]) -> Vacant:
        planned = self._run.pods[index]
        seats = self._seats() if planned.closeness else self.held()
        return Vacant(self._room, planned, [seat for seat in seats if seat.pod_set == index], own)

    def _steered(self, arrival: Arrival) -> Pod:
        run, index = self._run, arrival.pod_set
        return steered(arrival.pod, run.workload.pod_sets[index].pod, run.pods[index])

    def _as_close(self, seat: Seat, node: str) -> bool:
        asked = self._run.pods[seat.pod_set].closeness
        if not asked or not asked.binding:
            return True
        return len({domain_of(self._room, asked, each, asked.named[-1]) for each in (seat.node, node)}) == 1


def _by_set(arrivals: Iterable[Arrival]) -> dict[int, list[Arrival]]:
    found: dict[int, list[Arrival]] = {}
    for arrival in arrivals:
        found.setdefault(arrival.pod_set, []).append(arrival)
    return found
