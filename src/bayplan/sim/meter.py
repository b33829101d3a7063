"""A step function of time, such as the GPUs in use, with its mean and peak."""

from collections import defaultdict
from collections.abc import Iterator

from bayplan.model.clock import Millis


class Meter:
    """An amount from `start` to `end`. Where those are the same, a mean is the amount at that moment."""

    def __init__(self, start: Millis, end: Millis) -> None:
        self._start = start
        self._end = end
        self._changes: defaultdict[Millis, int] = defaultdict(int)

    def add(self, amount: int, start: Millis, end: Millis | None) -> None:
        self._changes[max(self._start, start)] += amount
        if end is not None:
            self._changes[max(self._start, end)] -= amount

    def peak(self) -> int:
        return max((level for _, _, level in self._steps()), default=0)

    def mean(self, above: int = 0) -> float:
        if self._end == self._start:
            return max(0, self.peak() - above)
        area = sum((end - start) * max(0, level - above) for start, end, level in self._steps())
        return area / (self._end - self._start)

    def series(self, parts: int) -> list[float]:
        """The mean in each of so many equal parts."""
        length = self._end - self._start
        if not length:
            return []
        areas = [0] * parts
        for start, end, level in self._steps():
            low, high = (start - self._start) * parts, (end - self._start) * parts
            for part in range(low // length, -(-high // length)) if level else ():
                areas[part] += level * (min(high, (part + 1) * length) - max(low, part * length))
        return [area / length for area in areas]

    def _steps(self) -> Iterator[tuple[Millis, Millis, int]]:
        moments, level = sorted(self._changes), 0
        for start, end in zip(moments, [*moments[1:], self._end], strict=False):
            level += self._changes[start]
            yield start, end, level
