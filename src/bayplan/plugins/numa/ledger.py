"""One node's NUMA usage: its last report, plus the allocations made since, less the pods that have left since."""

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


class Allocation(Struct, frozen=True, gc=False):
    shape: Shape
    uid: str | None  # None: the kubelet has not been told
    arrival: int
    started: bool = False  # the kubelet is known to have admitted it
    holding: Holding | None = None  # None: not worked out, or it does not fit
    covered: bool = False  # the report counts it
    doubtful: bool = False  # the kubelet may have given it something else
    change: tuple[Usage, Usage] | None = None  # the node before and after its replay, for an exact undo


class Removal(Struct, frozen=True, gc=False):
    """What `NumaCache.restore` needs."""

    alloc: Allocation
    report: Report | None = None
    change: tuple[Usage, Usage] | None = None


class Ledger:
    """`state.usage` is the report's usage, less what `_departed` pods held, plus what the report does not cover."""

    def __init__(self, report: Report, allocs: dict[Hashable, Allocation]) -> None:
        self.allocs = allocs
        self.binding: set[Hashable] = set()
        self._departed: dict[str, int] = {}  # by uid: when, on the count that allocations arrive by
        self._unexplained: Counter[str] | None = None  # what reports without names have shown all along
        self.report = report
        self.kubelet = kubelet_of(report.machine, report.policies)
        self._reported: dict[str, Holding] = {}
        self.rebase(report)

    def copy(self) -> "Ledger":
        twin = copy.copy(self)
        twin.allocs, twin.binding, twin._departed = self.allocs.copy(), self.binding.copy(), self._departed.copy()
        return twin

    def rebase(self, report: Report) -> None:
        kubelet = kubelet_of(report.machine, report.policies)
        if (kubelet.machine, kubelet.policies) != (self.kubelet.machine, self.kubelet.policies):
            self.allocs = {key: replace(alloc, holding=None) for key, alloc in self.allocs.items()}
        was_named, was_reported = self.report.holders is not None, self._reported
        self.report, self.kubelet = report, kubelet
        self._reported = {holder.uid: holder.holding for holder in report.holders or ()}
        if ended := was_reported.keys() - self._reported.keys():
            self._doubt_arrivals_before(max(self._departed.get(uid, math.inf) for uid in ended))
        self._departed = {u: when for u, when in self._departed.items() if u not in ended}
        self._unnamed = usage = report.usage
        for uid in self._departed:
            usage = release(usage, self._reported.get(uid, NOTHING))
        self._set(usage)
        if report.holders is None:
            self._attribute_all()
        else:
            for key, alloc in self.allocs.items():
                # A pod that a report named, and the next one does not, has ended.
                if alloc.uid in self._reported or (alloc.covered and was_named):
                    self.allocs[key] = _covered(alloc, self._reported.get(alloc.uid or "", NOTHING))
                elif alloc.covered:
                    self.allocs[key] = replace(alloc, covered=False)
        self._reallocate(key for key, alloc in self.allocs.items() if not alloc.covered and alloc.uid)
        self._reallocate(self._held_keys())

    def add(self, key: Hashable, alloc: Allocation) -> None:
        departed = alloc.uid is not None and self._departed.pop(alloc.uid, None) is not None
        held = self._reported.get(alloc.uid or "")
        if held and (not departed or self.kubelet.has_room(self.state.usage, held)):
            self.allocs[key] = _covered(alloc, held)
            if departed:
                self._set(self.kubelet.hold(self.state.usage, held))
        elif alloc.started and self.report.holders is None and self._attribute(key, alloc, Counter()):
            self._unexplained = (self._unexplained or Counter()) & totals(self.kubelet, self._unnamed)
        else:
            self._replay(key, alloc)

    def remove(self, key: Hashable, now: int) -> Removal:
        alloc, before = self.allocs.pop(key), self.state.usage
        self.binding.discard(key)
        if alloc.holding and alloc.holding != NOTHING:
            undone = alloc.change and alloc.change[1] == before
            self._set(alloc.change[0] if alloc.change and undone else release(before, alloc.holding))
        if alloc.uid and self.report.holders is not None and alloc.holding != NOTHING:
            self._departed[alloc.uid] = now
            if len(self._departed) > _DEPARTURES_KEPT + len(self._reported):
                del self._departed[next(uid for uid in self._departed if uid not in self._reported)]
        return Removal(alloc, self.report, (before, self.state.usage))

    def restore(self, key: Hashable, removal: Removal) -> None:
        alloc, usage = removal.alloc, self.state.usage
        if removal.report is self.report and removal.change:
            before, after = removal.change
            holding = alloc.holding or NOTHING
            if usage == after or alloc.covered or self.kubelet.has_room(usage, holding):
                self._set(before if usage == after else self.kubelet.hold(usage, holding))
                self._departed.pop(alloc.uid or "", None)
                self.allocs[key] = alloc
                return
        self.add(key, Allocation(alloc.shape, alloc.uid, alloc.arrival, alloc.started or alloc.covered))

    def outcomes(self, key: Hashable, leaving: Collection[Hashable]) -> list[Admitted | Rejected] | None:
        """What the kubelet may say to a pod as any of `leaving` end; first if none has. None if too many cases."""
        usages = {self._without({key, *self._held_keys()}): None}
        for other in leaving:
            if holding := self.allocs[other].holding:
                usages |= {release(usage, holding): None for usage in usages}
            if len(usages) > _MOST_ORDERS:
                return None
        return [state_of(self.kubelet, usage).admit(self.allocs[key].shape) for usage in usages]

    def begin_binding(self, key: Hashable, uid: str, now: int, *, doubtful: bool = False) -> Verdict:
        alloc = self.allocs[key]
        real = self._without({key, *self._held_keys()})
        verdict = state_of(self.kubelet, real).judge(alloc.shape)
        if not isinstance(verdict, Refusal):
            self._set(real)
            self._departed.pop(uid, None)
            self._replay(key, Allocation(alloc.shape, uid, now, doubtful=doubtful))
            held = self._held_keys()
            fitted = [each for each in held if self.allocs[each].holding]
            self._reallocate(held)
            if any(self.allocs[each].holding is None for each in fitted):
                self._rearrange(fitted)
            if self.kubelet.serves(alloc.shape):
                self.binding.add(key)
        return verdict

    def displaces(self, key: Hashable, others: Collection[Hashable] | None) -> bool:
        """Whether the kubelet would admit all the other held pods in some order, but not after this one."""
        held = [each for each in self._held_keys() if each != key]
        rest = [each for each in held if self.allocs[each].holding and (others is None or each in others)]
        if all(self.allocs[each].shape == self.allocs[key].shape for each in rest):
            return False
        real = self._without({key, *held})
        first = state_of(self.kubelet, real).admit(self.allocs[key].shape)
        if isinstance(first, Rejected) or self._order(first.usage, rest) is not None:
            return False
        return self._order(real, rest) is not None

    def _order(self, usage: Usage, keys: Iterable[Hashable]) -> list[Hashable] | None:
        """An order in which the kubelet admits all these pods, as near to that of their arrival as can be."""
        shapes: dict[Shape, list[Hashable]] = {}
        for key, alloc in self._in_order(keys):
            shapes.setdefault(alloc.shape, []).append(key)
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
        """Replays the held allocations in an order that fits. What they hold is a guess, and can block others."""
        held = self._held_keys()
        if (order := self._order(real := self._without(held), keys)) is not None:
            self._set(real)
            for key in dict.fromkeys((*order, *held)):
                self._replay(key, self.allocs[key])

    def ready(self) -> bool:
        # A pod that left while another was on its way may or may not have made room for it.
        last_departure = max(self._departed.values(), default=-1)
        return not self.binding and not any(
            alloc.doubtful or alloc.arrival < last_departure
            for alloc in self.allocs.values()
            if alloc.uid and not alloc.covered and not alloc.started and alloc.holding != NOTHING
        )

    def stop_waiting(self, now: int) -> None:
        for key, alloc in self.allocs.items():
            if alloc.uid:
                self.allocs[key] = replace(alloc, doubtful=False, arrival=now)

    def predicted_report(self) -> Report:
        holders = {h.uid: h for h in self.report.holders or () if h.uid not in self._departed}
        for alloc in self.allocs.values():
            if alloc.uid and alloc.holding and alloc.holding != NOTHING:
                holders.setdefault(alloc.uid, Holder(alloc.uid, alloc.holding))
        ordered = tuple(holders[uid] for uid in sorted(holders))
        return replace(self.report, usage=self._without(self._held_keys()), holders=ordered)

    def _doubt_arrivals_before(self, departure: float) -> None:
        for key, alloc in self.allocs.items():
            if alloc.uid and not alloc.covered and alloc.arrival < departure:
                self.allocs[key] = replace(alloc, doubtful=True)

    def _set(self, usage: Usage) -> None:
        self.state = state_of(self.kubelet, usage)

    def _held_keys(self) -> list[Hashable]:
        return [key for key, alloc in self.allocs.items() if alloc.uid is None]

    def _without(self, keys: Iterable[Hashable]) -> Usage:
        usage = self.state.usage
        for alloc in sorted((self.allocs[key] for key in keys), key=lambda alloc: -alloc.arrival):
            undone = alloc.change and alloc.change[1] == usage
            usage = alloc.change[0] if alloc.change and undone else release(usage, alloc.holding or NOTHING)
        return usage

    def _in_order(self, keys: Iterable[Hashable]) -> list[tuple[Hashable, Allocation]]:
        return sorted(((key, self.allocs[key]) for key in keys), key=lambda pair: pair[1].arrival)

    def _replay(self, key: Hashable, alloc: Allocation) -> None:
        before = self.state.usage
        outcome = self.state.admit(alloc.shape)
        if isinstance(outcome, Rejected):
            # Only a report that names pods will ever settle it.
            self.allocs[key] = Allocation(*_who(alloc), doubtful=self.report.holders is not None)
        else:
            self._set(outcome.usage)
            doubtful = alloc.doubtful or not outcome.certain
            self.allocs[key] = Allocation(*_who(alloc), outcome.holding, False, doubtful, (before, outcome.usage))

    def _reallocate(self, keys: Iterable[Hashable]) -> None:
        """Count allocations that are not counted now. Each keeps what it had if that is still free."""
        displaced = []
        for key, alloc in self._in_order(keys):
            before = self.state.usage
            if alloc.holding and alloc.holding != NOTHING and self.kubelet.has_room(before, alloc.holding):
                self._set(self.kubelet.hold(before, alloc.holding))
                self.allocs[key] = replace(alloc, change=(before, self.state.usage))
            else:
                displaced.append((key, alloc))
        for key, alloc in displaced:
            self._replay(key, alloc)

    def _attribute_all(self) -> None:
        """Pods known to run come first. The others count as covered only by usage that was not there all along."""
        bound = self._in_order(key for key, alloc in self.allocs.items() if alloc.uid)
        for key, alloc in sorted(bound, key=lambda pair: not (pair[1].started or pair[1].covered)):
            known = alloc.started or alloc.covered
            if not self._attribute(key, alloc, Counter() if known else self._unexplained or Counter()):
                self.allocs[key] = replace(alloc, covered=False)
        left = totals(self.kubelet, self._unnamed)
        self._unexplained = left if self._unexplained is None else self._unexplained & left

    def _attribute(self, key: Hashable, alloc: Allocation, floor: Counter[str]) -> bool:
        kubelet = self.kubelet
        found = attribute(kubelet, self._unnamed, alloc.shape, kubelet.zones_of(alloc.holding or NOTHING))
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
        self.allocs[key] = _covered(alloc, holding)
        return True


def _who(alloc: Allocation) -> tuple[Shape, str | None, int, bool]:
    return alloc.shape, alloc.uid, alloc.arrival, alloc.started


def _covered(alloc: Allocation, holding: Holding) -> Allocation:
    return Allocation(*_who(alloc), holding, covered=True)
