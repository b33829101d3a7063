"""How much one address may ask of a listener. Each has its own allowance, so that a flood shuts out only its sender."""

import math
import time
from collections.abc import Iterator
from contextlib import contextmanager
from http import HTTPStatus
from typing import NamedTuple

from bayplan.objects.limits import MIB

_MOST_IDLE = 4096  # addresses that are remembered before those with no connection or request are forgotten


class Refused(Exception):
    def __init__(self, status: HTTPStatus, message: str) -> None:
        super().__init__(message)
        self.status = status


class Allowance(NamedTuple):
    """docs/limits.md states these."""

    body: int = MIB
    bodies: int = 16 * MIB  # of all its requests in flight
    in_flight: int = 64
    connections: int = 256
    per_second: float = 200
    burst: int = 1000


def too_large(allowance: Allowance) -> Refused:
    message = f"the body is larger than the limit of {allowance.body // MIB} MiB"
    return Refused(HTTPStatus.REQUEST_ENTITY_TOO_LARGE, message)


class Caller:
    def __init__(self, allowance: Allowance) -> None:
        self._allowance = allowance
        self.connections = 0
        self._in_flight = self._bytes = 0
        self._rested_at = -math.inf  # when its token bucket is full again

    @contextmanager
    def asking(self, size: int) -> Iterator[None]:
        """Raises Refused."""
        most, now = self._allowance, time.monotonic()
        if size > most.body:
            raise too_large(most)
        if self._in_flight >= most.in_flight or self._bytes + size > most.bodies:
            limit = f"the limit of {most.in_flight} requests or {most.bodies // MIB} MiB"
            raise Refused(HTTPStatus.TOO_MANY_REQUESTS, f"this address has more in flight than {limit}")
        if (rested_at := max(self._rested_at, now) + 1 / most.per_second) - now > most.burst / most.per_second:
            limit = f"the limit of {most.per_second:g} requests a second"
            raise Refused(HTTPStatus.TOO_MANY_REQUESTS, f"this address asks more often than {limit}")
        self._rested_at = rested_at
        self._in_flight += 1
        self._bytes += size
        try:
            yield
        finally:
            self._in_flight -= 1
            self._bytes -= size

    def is_idle(self, now: float) -> bool:
        return not (self.connections or self._in_flight) and self._rested_at <= now


class Callers:
    def __init__(self, allowance: Allowance) -> None:
        self._allowance = allowance
        self._known: dict[str, Caller] = {}
        self._sweep_at = _MOST_IDLE

    def at(self, address: str) -> Caller:
        if address not in self._known:
            if len(self._known) >= self._sweep_at:
                now = time.monotonic()
                self._known = {key: each for key, each in self._known.items() if not each.is_idle(now)}
                self._sweep_at = 2 * len(self._known) + _MOST_IDLE
            self._known[address] = Caller(self._allowance)
        return self._known[address]
