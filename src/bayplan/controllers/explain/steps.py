"""Long read-only work as a generator of short steps, so that a live scheduler can go on deciding between them."""

from collections.abc import Generator, Iterable, Iterator
from typing import TypeAlias, TypeVar, cast

T = TypeVar("T")
Steps: TypeAlias = Generator[None, None, T]
"""Work that yields after each small piece, and returns its result."""

STEP = 500
"""Items that are looked at in one step."""


def batches(items: Iterable[T], size: int | None = None) -> Iterator[list[T]]:
    """Slices of a copy of the items, since the scheduler moves on between steps."""
    every, size = list(items), size or STEP
    return (every[start : start + size] for start in range(0, len(every), size))


def finish(steps: Steps[T]) -> T:
    """Run all the steps at once, for a caller that has nothing else to do."""
    while True:
        try:
            next(steps)
        except StopIteration as end:
            return cast(T, end.value)
