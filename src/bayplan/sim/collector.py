"""Python's cycle collector, during a simulation."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager

_ALLOCATIONS = 100_000  # between collections, in place of 700


@contextmanager
def collecting_rarely() -> Iterator[None]:
    """A simulation keeps most of what it makes, and each full collection would walk all of that again."""
    before = gc.get_threshold()
    if before[0]:  # 0 turns the collector off
        gc.set_threshold(max(before[0], _ALLOCATIONS), *before[1:])
    try:
        yield
    finally:
        gc.set_threshold(*before)
