"""Time is passed in, as whole milliseconds, so that sums and comparisons are exact."""

from typing import TypeAlias

Millis: TypeAlias = int
"""A length of time, or a moment counted from the Unix epoch."""

SECOND: Millis = 1000
MINUTE: Millis = 60 * SECOND
HOUR: Millis = 60 * MINUTE
DAY: Millis = 24 * HOUR


def sooner(one: Millis | None, other: Millis | None) -> Millis | None:
    """The earlier of two moments, where None is never."""
    return one if other is None or (one is not None and one < other) else other
