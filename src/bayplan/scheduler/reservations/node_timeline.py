"""What one node has free at any later moment, if its pods end when expected and no others start."""

from collections.abc import Mapping, Sequence
from operator import itemgetter
from typing import TypeAlias

from bayplan.model.clock import Millis
from bayplan.model.node import Node
from bayplan.model.pod import Pod, Shape
from bayplan.model.quantity import PODS
from bayplan.placement.free_resources import needs_of
from bayplan.placement.table import suits
from bayplan.scheduler.reservations.interval import FOREVER, Interval, add_pod

ALREADY: Millis = -1
"""The moment from which what is free now has been free."""

Steps: TypeAlias = Sequence[tuple[Millis, int]]
"""A number over time, starting at 0: each moment at which it changes, and by how much."""

Tails: TypeAlias = dict[tuple[Interval, ...], tuple[list[Mapping[str, int]], Steps]]
"""By intervals that fill a node: its free and reserved amounts, and its steps after the first one starts."""

_MOST_REMEMBERED = 32


def copies_in(free: Mapping[str, int], needs: Mapping[str, int]) -> int:
    least = FOREVER
    for resource, amount in needs.items():
        if (copies := free.get(resource, 0) // amount) < least:
            if copies <= 0:
                return 0
            least = copies
    return least


class NodeTimeline:
    """Valid until the node, a pod on it, or the expected end of one changes."""

    __slots__ = ("_emptied", "_endings", "_least", "_node", "_steps", "free")

    def __init__(self, node: Node, pods: Sequence[tuple[Millis, Pod]]) -> None:
        """Each pod comes with its expected end."""
        self._node = node
        self.free = free = dict(node.allocatable)
        for _, pod in pods:
            add_pod(free, pod, -1)
        self._endings = sorted([each for each in pods if each[0] < FOREVER], key=itemgetter(0))
        self._steps: dict[Shape, Steps] = {}  # with no interval here
        self._emptied: dict[str, int] | None = None
        self._least: dict[tuple[Interval, ...], dict[str, int]] = {}

    def slots(self, shape: Shape, length: Millis, intervals: tuple[Interval, ...], tails: Tails) -> Steps:
        """By start time, how many such pods could run here for `length`, beside the intervals on this node.

        `tails` is shared by the calls for one shape and length.
        """
        if (alone := self._steps.get(shape)) is None:
            if len(self._steps) >= _MOST_REMEMBERED:
                self._steps.clear()
            levels = self._levels(needs_of(shape.requests), ()) if suits(shape, self._node) else {}
            alone = self._steps[shape] = _steps_of(levels)
        if not intervals or not suits(shape, self._node):
            return alone
        first = intervals[0].start if len(intervals) == 1 else min([each.start for each in intervals])
        if self._endings and self._endings[-1][0] > first:
            return self._beside(shape, length, intervals)[0]
        # Its pods have ended by the first interval. If that fills it, a gang's nodes differ only before that starts.
        name = self._node.name
        likeness = [self._emptied or self._empty(), *[each.needs[name] for each in intervals]]
        if not (known := tails.get(intervals)) or known[0] != likeness:
            steps, levels = self._beside(shape, length, intervals)
            if not levels[first]:
                tails[intervals] = likeness, [step for step in steps if step[0] > first]
            return steps
        if not alone or alone[0][0] >= (too_late := max(ALREADY, first - length + 1)):
            return known[1]
        head = [step for step in alone if step[0] < too_late]
        return [*head, (too_late, -sum([change for _, change in head])), *known[1]]

    def copies(self, shape: Shape, needs: Mapping[str, int]) -> int:
        """How many such pods fit now."""
        return copies if (copies := copies_in(self.free, needs)) and suits(shape, self._node) else 0

    def least_free(self, intervals: tuple[Interval, ...]) -> Mapping[str, int]:
        """The least that is free of each resource when one of the intervals starts. Between starts it only rises."""
        if (least := self._least.get(intervals)) is None:
            if len(self._least) >= _MOST_REMEMBERED:
                self._least.clear()
            for start in {each.start for each in intervals}:
                free = self._free_at(start, intervals)
                least = free if least is None else {name: min(n, free.get(name, 0)) for name, n in least.items()}
            least = self._least[intervals] = least or {}
        return least

    def room_lost(self, shape: Shape, needs: Mapping[str, int], intervals: tuple[Interval, ...]) -> int:
        """How many such pods that fit now would be in the way of one of the intervals."""
        if not (copies := self.copies(shape, needs)):
            return 0
        return max(0, copies - copies_in(self.least_free(intervals), needs))

    def _free_at(self, moment: Millis, intervals: Sequence[Interval]) -> dict[str, int]:
        free = self.free.copy()
        for end, pod in self._endings:
            if end > moment:
                break
            add_pod(free, pod, 1)
        for each in intervals:
            if each.start <= moment < each.end:
                for resource, amount in each.needs[self._node.name].items():
                    free[resource] = free.get(resource, 0) - amount
        return free

    def _empty(self) -> dict[str, int]:
        """What is free once every pod that ends has ended."""
        self._emptied = self._free_at(FOREVER, ())
        return self._emptied

    def _beside(self, shape: Shape, length: Millis, intervals: Sequence[Interval]) -> tuple[Steps, dict[Millis, int]]:
        levels = self._levels(needs_of(shape.requests), intervals)
        return _steps_of(_lasting(levels, [each.start for each in intervals], length)), levels

    def _levels(self, needs: Mapping[str, int], intervals: Sequence[Interval]) -> dict[Millis, int]:
        """How many pods fit after each change, in order of time."""
        free = self.free.copy()
        levels = {ALREADY: copies_in(free, needs)}
        changes = [(end, (*pod.shape.requests, (PODS, 1)), 1) for end, pod in self._endings]
        for each in intervals:
            taken = tuple(each.needs[self._node.name].items())
            changes.append((each.start, taken, -1))
            if each.end < FOREVER:
                changes.append((each.end, taken, 1))
        if intervals:
            changes.sort(key=itemgetter(0))
        for moment, amounts, sign in changes:
            for resource, amount in amounts:
                free[resource] = free.get(resource, 0) + sign * amount
            levels[moment] = copies_in(free, needs)
        return levels


def _steps_of(levels: Mapping[Millis, int]) -> Steps:
    steps, before = [], 0
    for moment, copies in levels.items():
        if copies != before:
            steps.append((moment, copies - before))
            before = copies
    return steps


def outside(steps: Steps, windows: Sequence[tuple[Millis, Millis]]) -> Steps:
    """The same number, but 0 within each window, which excludes its end."""
    changes, found, level, before = dict(steps), [], 0, 0
    for moment in sorted({*changes, *(max(ALREADY, edge) for window in windows for edge in window)}):
        level += changes.get(moment, 0)
        if (shown := 0 if any(first <= moment < last for first, last in windows) else level) != before:
            found.append((moment, shown - before))
            before = shown
    return found


def _lasting(levels: dict[Millis, int], dips: Sequence[Millis], length: Millis) -> dict[Millis, int]:
    """By start time, the lowest of the levels over the next `length`. They fall only at the moments in `dips`."""
    lasting, level = {}, 0
    for moment in sorted({*levels, *[max(ALREADY, dip - length + 1) for dip in dips]}):
        least = level = levels.get(moment, level)
        for dip in dips:
            if moment < dip < moment + length and levels[dip] < least:
                least = levels[dip]
        lasting[moment] = least
    return lasting
