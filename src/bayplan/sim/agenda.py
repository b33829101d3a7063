"""The simulation's timers: callbacks that are due at a virtual time."""

import heapq
from collections.abc import Callable, Hashable
from itertools import count
from typing import TypeAlias

from bayplan.model.clock import Millis

_Entry: TypeAlias = tuple[Millis, int, Hashable, Callable[..., object], tuple[object, ...]]


class Agenda:
    """Each entry has a name. Setting a name again replaces its entry."""

    def __init__(self) -> None:
        self._heap: list[_Entry] = []  # with entries that were cancelled or replaced
        self._entries: dict[Hashable, _Entry] = {}
        self._serial = count()

    def __len__(self) -> int:
        return len(self._entries)

    def set(self, name: Hashable, at: Millis, action: Callable[..., object], *arguments: object) -> None:
        entry = self._entries[name] = (at, next(self._serial), name, action, arguments)
        heapq.heappush(self._heap, entry)

    def cancel(self, name: Hashable) -> None:
        self._entries.pop(name, None)

    def next(self) -> Millis | None:
        heap = self._heap
        while heap and self._entries.get(heap[0][2]) is not heap[0]:
            heapq.heappop(heap)
        return heap[0][0] if heap else None

    def run(self, now: Millis) -> bool:
        """Runs the callbacks that are due. Returns whether there were any."""
        heap, ran = self._heap, False
        while heap and heap[0][0] <= now:
            _, _, name, action, arguments = entry = heapq.heappop(heap)
            if self._entries.get(name) is entry:
                del self._entries[name]
                action(*arguments)
                ran = True
        return ran
