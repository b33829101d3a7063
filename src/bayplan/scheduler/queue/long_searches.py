"""Searches that ran out of steps. Each goes again after a pause, with more, while other workloads are served."""

from typing import NamedTuple
from weakref import WeakKeyDictionary

from bayplan.model.clock import SECOND, Millis
from bayplan.model.steps import LAST_TURN
from bayplan.scheduler.cache import Cache
from bayplan.scheduler.queue.manager import EquivalenceClass

PAUSES = (2 * SECOND, 10 * SECOND, 60 * SECOND)
"""After each turn that ran out: several times as long as its steps take."""


class _Pause(NamedTuple):
    next_turn: int
    until: Millis
    exhausted_at: int | None  # the version of the cache on which even the last turn ran out


class LongSearches:
    def __init__(self, cache: Cache) -> None:
        self._cache = cache
        self._pauses: WeakKeyDictionary[EquivalenceClass, _Pause] = WeakKeyDictionary()

    def turn_of(self, eq_class: EquivalenceClass) -> int | None:
        """The turn on which to search for the class now. None if it must wait, for its pause to end or for a change."""
        cache = self._cache
        if not (pause := self._pauses.get(eq_class)):
            return 0
        if pause.exhausted_at == cache.version:
            return None
        if pause.until > cache.now:
            cache.retry_later(pause.until)
            return None
        return pause.next_turn

    def ran_out(self, eq_class: EquivalenceClass, turn: int) -> None:
        """After the last turn no timer is set, so an idle cluster stays idle."""
        cache, until = self._cache, self._cache.now + PAUSES[turn]
        if turn < LAST_TURN:
            self._pauses[eq_class] = _Pause(turn + 1, until, None)
            cache.retry_later(until)
        else:
            self._pauses[eq_class] = _Pause(turn, until, cache.version)

    def missed(self, eq_class: EquivalenceClass) -> None:
        """A search ended with no offer. The next starts from the first turn, so that long ones stay far apart."""
        self._pauses.pop(eq_class, None)
