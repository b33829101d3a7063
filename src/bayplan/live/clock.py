"""The wall clock, in the engine's unit."""

import time

from bayplan.model.clock import Millis


def now() -> Millis:
    return time.time_ns() // 1_000_000
