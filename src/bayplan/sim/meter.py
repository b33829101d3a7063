"""A step function of time, such as the GPUs in use, with its mean and peak."""

from bisect import bisect_right
from collections import defaultdict
from functools import cached_property
from itertools import accumulate, pairwise
from operator import mul, sub

from bayplan.model.clock import Millis
from bayplan.model.quantity import Amount


class Meter:
    """An amount from `start` to `end`. Where those are the same, a mean is the amount at that moment.

    Add everything before the first question.
    """

    def __init__(self, start: Millis, end: Millis) -> None:
        self._start = start
        self._end = end
        self._changes: defaultdict[Millis, Amount] = defaultdict(int, {start: 0})

    def add(self, amount: Amount, start: Millis, end: Millis | None) -> None:
        first = self._start
        self._changes[start if start > first else first] += amount
        if end is not None:
            self._changes[end if end > first else first] -= amount

    def include(self, other: "Meter") -> None:
        changes = self._changes
        for moment, change in other._changes.items():
            changes[moment] += change

    def peak(self) -> Amount:
        return max(self._steps[1])

    def mean(self, above: Amount = 0) -> float:
        if self._end == self._start:
            return float(max(0, self.peak() - above))
        _, levels, lengths = self._steps
        area = sum([length * (level - above) for level, length in zip(levels, lengths, strict=True) if level > above])
        return float(area / (self._end - self._start))

    def series(self, parts: int) -> list[float]:
        """The mean in each of so many equal parts."""
        length = self._end - self._start
        if not length:
            return []
        moments, levels, lengths = self._steps
        areas: list[Amount] = [0, *accumulate(map(mul, levels, lengths))]

        def area_until(part: int) -> Amount:
            """Times `parts`, which keeps it whole."""
            edge = self._start * parts + part * length
            step = bisect_right(moments, edge // parts) - 1
            return areas[step] * parts + levels[step] * (edge - moments[step] * parts)

        return [float((after - before) / length) for before, after in pairwise(map(area_until, range(parts + 1)))]

    @cached_property
    def _steps(self) -> tuple[list[Millis], list[Amount], list[Millis]]:
        """Each step's start, level and length."""
        moments = sorted(self._changes)
        levels = list(accumulate(map(self._changes.__getitem__, moments)))
        return moments, levels, list(map(sub, [*moments[1:], self._end], moments))
