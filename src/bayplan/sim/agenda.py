"""The simulation's timers: callbacks that are due at a virtual time."""

import heapq
from collections.abc import Callable, Hashable
from functools import partial
from itertools import count

from bayplan.model.clock import Millis


class Agenda:
    """Each entry has a name. Setting a name again replaces its entry."""

    def __init__(self) -> None:
        self._heap: list[tuple[Millis, int, Hashable]] = []
        self._entries: dict[Hashable, tuple[int, Callable[[], object]]] = {}
        self._serial = count()

    def __len__(self) -> int:
        return len(self._entries)

    def set(self, name: Hashable, at: Millis, action: Callable[..., object], *arguments: object) -> None:
        serial = next(self._serial)
        self._entries[name] = (serial, partial(action, *arguments))
        heapq.heappush(self._heap, (at, serial, name))

    def cancel(self, name: Hashable) -> None:
        self._entries.pop(name, None)

    def next(self) -> Millis | None:
        heap = self._heap
        while heap and self._entries.get(heap[0][2], (None,))[0] != heap[0][1]:
            heapq.heappop(heap)
        return heap[0][0] if heap else None

    def run(self, now: Millis) -> bool:
        """Runs the callbacks that are due. Returns whether there were any."""
        ran = False
        while (at := self.next()) is not None and at <= now:
            self._entries.pop(heapq.heappop(self._heap)[2])[1]()
            ran = True
        return ran
