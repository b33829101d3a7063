"""One node's books: its last report, plus the seats taken since, less the pods that have left since."""

import copy
import math
from collections import Counter
from collections.abc import Collection, Hashable, Iterable

from msgspec import Struct
from msgspec.structs import replace

from bayplan.model.numa import Holder, Holding, Report, Usage
from bayplan.model.pod import Shape
from bayplan.model.refusals import Refusal
from bayplan.plugins.numa.attribution import attribute, totals
from bayplan.plugins.numa.kubelet import Admitted, Rejected, release
from bayplan.plugins.numa.states import Verdict, kubelet_of, state_of

NOTHING = Holding()
_DEPARTURES_KEPT = 128  # far more than can end between a report's making and its arrival
_MOST_ORDERS = 256  # of the ways in which terminating pods can have let go, those that are tried


class Seat(Struct, frozen=True, gc=False):
    shape: Shape
    uid: str | None  # None: the kubelet has not been told
    arrival: int
    started: bool = False  # the kubelet is known to have admitted it
    holding: Holding | None = None  # None: not worked out, or it does not fit
    covered: bool = False  # the report counts it
    doubtful: bool = False  # the kubelet may have given it something else
    change: tuple[Usage, Usage] | None = None  # the node before and after its replay, for an exact undo


class Removal(Struct, frozen=True, gc=False):
    """What `Fleet.restore` needs."""

    seat: Seat
    report: Report | None = None
    change: tuple[Usage, Usage] | None = None


class Ledger:
    """`state.usage` is the report's usage, less the holdings of `_departed`, plus those of the uncovered seats."""

    def __init__(self, report: Report, seats: dict[Hashable, Seat]) -> None:
        self.seats = seats
        self.binding: set[Hashable] = set()
        self._departed: dict[str, int] = {}  # by uid: when, on the count that seats arrive by
        self._unexplained: Counter[str] | None = None  # what reports without names have shown all along
        self.report = report
        self.kubelet = kubelet_of(report.machine, report.policies)
        self._held: dict[str, Holding] = {}
        self.rebase(report)

    def copy(self) -> "Ledger":
        twin = copy.copy(self)
        twin.seats, twin.binding, twin._departed = self.seats.copy(), self.binding.copy(), self._departed.copy()
        return twin

    def rebase(self, report: Report) -> None:
        kubelet = kubelet_of(report.machine, report.policies)
        if (kubelet.machine, kubelet.policies) != (self.kubelet.machine, self.kubelet.policies):
            self.seats = {key: replace(seat, holding=None) for key, seat in self.seats.items()}
        was_named, was_held = self.report.holders is not None, self._held
        self.report, self.kubelet = report, kubelet
        self._held = {holder.uid: holder.holding for holder in report.holders or ()}
        if ended := was_held.keys() - self._held.keys():
            self._doubt_arrivals_before(max(self._departed.get(uid, math.inf) for uid in ended))
        self._departed = {u: when for u, when in self._departed.items() if u not in ended}
        self._unnamed = usage = report.usage
        for uid in self._departed:
            usage = release(usage, self._held.get(uid, NOTHING))
        self._set(usage)
        if report.holders is None:
            self._attribute_all()
        else:
            for key, seat in self.seats.items():
                # A pod that a report named, and the next one does not, has ended.
                if seat.uid in self._held or (seat.covered and was_named):
                    self.seats[key] = _covered(seat, self._held.get(seat.uid or "", NOTHING))
                elif seat.covered:
                    self.seats[key] = replace(seat, covered=False)
        self._reseat(key for key, seat in self.seats.items() if not seat.covered and seat.uid)
        self._reseat(self._slots())

    def add(self, key: Hashable, seat: Seat) -> None:
        departed = seat.uid is not None and self._departed.pop(seat.uid, None) is not None
        held = self._held.get(seat.uid or "")
        if held and (not departed or self.kubelet.has_room(self.state.usage, held)):
            self.seats[key] = _covered(seat, held)
            if departed:
                self._set(self.kubelet.hold(self.state.usage, held))
        elif seat.started and self.report.holders is None and self._attribute(key, seat, Counter()):
            self._unexplained = (self._unexplained or Counter()) & totals(self.kubelet, self._unnamed)
        else:
            self._replay(key, seat)

    def remove(self, key: Hashable, now: int) -> Removal:
        seat, before = self.seats.pop(key), self.state.usage
        self.binding.discard(key)
        if seat.holding and seat.holding != NOTHING:
            undone = seat.change and seat.change[1] == before
            self._set(seat.change[0] if seat.change and undone else release(before, seat.holding))
        if seat.uid and self.report.holders is not None and seat.holding != NOTHING:
            self._departed[seat.uid] = now
            if len(self._departed) > _DEPARTURES_KEPT + len(self._held):
                del self._departed[next(uid for uid in self._departed if uid not in self._held)]
        return Removal(seat, self.report, (before, self.state.usage))

    def restore(self, key: Hashable, removal: Removal) -> None:
        seat, usage = removal.seat, self.state.usage
        if removal.report is self.report and removal.change:
            before, after = removal.change
            holding = seat.holding or NOTHING
            if usage == after or seat.covered or self.kubelet.has_room(usage, holding):
                self._set(before if usage == after else self.kubelet.hold(usage, holding))
                self._departed.pop(seat.uid or "", None)
                self.seats[key] = seat
                return
        self.add(key, Seat(seat.shape, seat.uid, seat.arrival, seat.started or seat.covered))

    def outcomes(self, key: Hashable, leaving: Collection[Hashable]) -> list[Admitted | Rejected] | None:
        """What the kubelet may say to a slot's pod, first if it still counts all of `leaving`. None if too many."""
        usages = {self._without({key, *self._slots()}): None}
        for other in leaving:
            if holding := self.seats[other].holding:
                usages |= {release(usage, holding): None for usage in usages}
            if len(usages) > _MOST_ORDERS:
                return None
        return [state_of(self.kubelet, usage).admit(self.seats[key].shape) for usage in usages]

    def begin_binding(self, key: Hashable, uid: str, now: int, *, doubtful: bool = False) -> Verdict:
        seat = self.seats[key]
        real = self._without({key, *self._slots()})
        verdict = state_of(self.kubelet, real).judge(seat.shape)
        if not isinstance(verdict, Refusal):
            self._set(real)
            self._departed.pop(uid, None)
            self._replay(key, Seat(seat.shape, uid, now, doubtful=doubtful))
            slots = self._slots()
            fitted = [slot for slot in slots if self.seats[slot].holding]
            self._reseat(slots)
            if any(self.seats[slot].holding is None for slot in fitted):
                self._rearrange(fitted)
            if self.kubelet.serves(seat.shape):
                self.binding.add(key)
        return verdict

    def displaces(self, key: Hashable, others: Collection[Hashable] | None) -> bool:
        """Whether the kubelet would admit all the other slots' pods in some order, but not with this one first."""
        slots = [slot for slot in self._slots() if slot != key]
        rest = [slot for slot in slots if self.seats[slot].holding and (others is None or slot in others)]
        if all(self.seats[slot].shape == self.seats[key].shape for slot in rest):
            return False
        real = self._without({key, *slots})
        first = state_of(self.kubelet, real).admit(self.seats[key].shape)
        if isinstance(first, Rejected) or self._order(first.usage, rest) is not None:
            return False
        return self._order(real, rest) is not None

    def _order(self, usage: Usage, keys: Iterable[Hashable]) -> list[Hashable] | None:
        """One in which the kubelet admits them all, as near to that of their arrival as can be."""
        shapes: dict[Shape, list[Hashable]] = {}
        for key, seat in self._in_order(keys):
            shapes.setdefault(seat.shape, []).append(key)
        kinds, total = list(shapes.items()), sum(map(len, shapes.values()))
        stack: list[tuple[Usage, tuple[int, ...], list[Hashable]]] = [(usage, (0,) * len(kinds), [])]
        seen: set[tuple[Usage, tuple[int, ...]]] = set()
        while stack and len(seen) < total + _MOST_ORDERS:
            usage, taken, order = stack.pop()
            if len(order) == total:
                return order
            if (usage, taken) in seen:
                continue
            seen.add((usage, taken))
            state = state_of(self.kubelet, usage)
            for index, (shape, members) in reversed(list(enumerate(kinds))):
                if taken[index] < len(members) and isinstance(outcome := state.admit(shape), Admitted):
                    more = (*taken[:index], taken[index] + 1, *taken[index + 1 :])
                    stack.append((outcome.usage, more, [*order, members[taken[index]]]))
        return None

    def _rearrange(self, keys: list[Hashable]) -> None:
        """What slots hold is only a guess, and one that was kept can be in the way of the others for nothing."""
        slots = self._slots()
        if (order := self._order(real := self._without(slots), keys)) is not None:
            self._set(real)
            for key in dict.fromkeys((*order, *slots)):
                self._replay(key, self.seats[key])

    def ready(self) -> bool:
        # A pod that left while another was on its way may or may not have made room for it.
        last_departure = max(self._departed.values(), default=-1)
        return not self.binding and not any(
            seat.doubtful or seat.arrival < last_departure
            for seat in self.seats.values()
            if seat.uid and not seat.covered and not seat.started and seat.holding != NOTHING
        )

    def stop_waiting(self, now: int) -> None:
        for key, seat in self.seats.items():
            if seat.uid:
                self.seats[key] = replace(seat, doubtful=False, arrival=now)

    def predicted_report(self) -> Report:
        holders = {h.uid: h for h in self.report.holders or () if h.uid not in self._departed}
        for seat in self.seats.values():
            if seat.uid and seat.holding and seat.holding != NOTHING:
                holders.setdefault(seat.uid, Holder(seat.uid, seat.holding))
        ordered = tuple(holders[uid] for uid in sorted(holders))
        return replace(self.report, usage=self._without(self._slots()), holders=ordered)

    def _doubt_arrivals_before(self, departure: float) -> None:
        for key, seat in self.seats.items():
            if seat.uid and not seat.covered and seat.arrival < departure:
                self.seats[key] = replace(seat, doubtful=True)

    def _set(self, usage: Usage) -> None:
        self.state = state_of(self.kubelet, usage)

    def _slots(self) -> list[Hashable]:
        return [key for key, seat in self.seats.items() if seat.uid is None]

    def _without(self, keys: Iterable[Hashable]) -> Usage:
        usage = self.state.usage
        for seat in sorted((self.seats[key] for key in keys), key=lambda seat: -seat.arrival):
            undone = seat.change and seat.change[1] == usage
            usage = seat.change[0] if seat.change and undone else release(usage, seat.holding or NOTHING)
        return usage

    def _in_order(self, keys: Iterable[Hashable]) -> list[tuple[Hashable, Seat]]:
        return sorted(((key, self.seats[key]) for key in keys), key=lambda pair: pair[1].arrival)

    def _replay(self, key: Hashable, seat: Seat) -> None:
        before = self.state.usage
        outcome = self.state.admit(seat.shape)
        if isinstance(outcome, Rejected):
            # Only a report that names pods will ever settle it.
            self.seats[key] = Seat(*_who(seat), doubtful=self.report.holders is not None)
        else:
            self._set(outcome.usage)
            doubtful = seat.doubtful or not outcome.certain
            self.seats[key] = Seat(*_who(seat), outcome.holding, False, doubtful, (before, outcome.usage))

    def _reseat(self, keys: Iterable[Hashable]) -> None:
        """Count seats that are not counted now. Each keeps what it had if that is still free."""
        displaced = []
        for key, seat in self._in_order(keys):
            before = self.state.usage
            if seat.holding and seat.holding != NOTHING and self.kubelet.has_room(before, seat.holding):
                self._set(self.kubelet.hold(before, seat.holding))
                self.seats[key] = replace(seat, change=(before, self.state.usage))
            else:
                displaced.append((key, seat))
        for key, seat in displaced:
            self._replay(key, seat)

    def _attribute_all(self) -> None:
        """Pods known to run come first. The others count as covered only by usage that was not there all along."""
        bound = self._in_order(key for key, seat in self.seats.items() if seat.uid)
        for key, seat in sorted(bound, key=lambda pair: not (pair[1].started or pair[1].covered)):
            known = seat.started or seat.covered
            if not self._attribute(key, seat, Counter() if known else self._unexplained or Counter()):
                self.seats[key] = replace(seat, covered=False)
        left = totals(self.kubelet, self._unnamed)
        self._unexplained = left if self._unexplained is None else self._unexplained & left

    def _attribute(self, key: Hashable, seat: Seat, floor: Counter[str]) -> bool:
        kubelet = self.kubelet
        found = attribute(kubelet, self._unnamed, seat.shape, kubelet.zones_of(seat.holding or NOTHING))
        if found is None:
            return False
        holding, rest = found
        if not totals(kubelet, rest) >= floor & totals(kubelet, self._unnamed):
            return False
        # The amounts stay, but the pod's blocks of memory are now counted one by one.
        usage, memory = self.state.usage, []
        for index, (zone, was, left) in enumerate(zip(usage.memory, self._unnamed.memory, rest.memory, strict=True)):
            own = sum(block.zones >> index & 1 for block in holding.memory)
            blocks = zone.blocks - was.blocks + left.blocks + own
            memory.append(replace(zone, blocks=blocks, group=(zone.group or 1 << index) if blocks else 0))
        self._set(Usage(usage.cpus, usage.devices, tuple(memory)))
        self._unnamed = rest
        self.seats[key] = _covered(seat, holding)
        return True


def _who(seat: Seat) -> tuple[Shape, str | None, int, bool]:
    return seat.shape, seat.uid, seat.arrival, seat.started


def _covered(seat: Seat, holding: Holding) -> Seat:
    return Seat(*_who(seat), holding, covered=True)
