"""Kueue's admission fair sharing: the decaying past usage that orders a queue's LocalQueues."""

import math

from bayplan.model.clock import Millis
from bayplan.model.quantity import CPU, Amount
from bayplan.model.settings import PastUsage
from bayplan.model.workload import Usage


class History:
    """One LocalQueue's usage as an exponential moving average.

    Usage is constant between changes, so the average has a closed form. It needs no sampling, and one stored reading
    with its time brings it back after a restart.
    """

    def __init__(self, rules: PastUsage, at: Millis) -> None:
        self._rules = rules
        self._average: dict[str, float] = {}
        self._at = at
        self._current: dict[str, Amount] = {}

    def recall(self, average: dict[str, float], at: Millis) -> None:
        """Restore a stored average, assuming that the current usage has lasted since `at`."""
        self._average, self._at = dict(average), at

    def copy(self) -> "History":
        twin = History(self._rules, self._at)
        twin._average, twin._current = dict(self._average), dict(self._current)
        return twin

    def average(self, now: Millis) -> dict[str, float]:
        left = self._left_after(max(0, now - self._at))
        return {
            resource: self._average.get(resource, 0) * left + self._current.get(resource, 0) * (1 - left)
            for resource in sorted(self._average.keys() | self._current.keys())
        }

    def score(self, now: Millis, weight: float) -> float:
        """The weighted past usage. The LocalQueue with the lowest goes first."""
        total = sum(
            self._rules.weights.get(resource, 1) * (amount / 1000 if resource == CPU else amount)
            for resource, amount in self.average(now).items()
        )
        return total / weight if weight else math.inf

    def change(self, usage: Usage, sign: int, now: Millis) -> None:
        self._advance(now)
        for (_, resource), amount in usage.items():
            self._current[resource] = self._current.get(resource, 0) + amount * sign

    def charge_entry(self, usage: Usage, now: Millis) -> None:
        """Kueue's entry penalty: count one sampling interval ahead, so that a burst takes turns with others."""
        self._advance(now)
        part = 1 - self._left_after(self._rules.sampling_interval)
        for (_, resource), amount in usage.items():
            self._average[resource] = self._average.get(resource, 0) + amount * part

    def _advance(self, now: Millis) -> None:
        if now > self._at:
            self._average, self._at = self.average(now), now

    def _left_after(self, elapsed: Millis) -> float:
        return float(0.5 ** (elapsed / self._rules.half_life)) if self._rules.half_life else 1.0
