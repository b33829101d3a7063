"""The work queue and the retry rule of every controller loop: the scheduler's outbox, and the admission checks.

As in client-go's rate-limiting queue, an item waits in it once however often it is added, and has one worker at a time.
"""

from collections import OrderedDict
from typing import Generic, TypeVar

from bayplan.model.clock import MINUTE, SECOND, Millis


class Item:
    __slots__ = ("busy", "failures", "not_before")

    def __init__(self) -> None:
        self.busy = False  # a worker has it
        self.failures = 0  # in a row
        self.not_before: Millis = 0

    def succeeded(self) -> None:
        self.busy, self.failures = False, 0

    def back_off(self, now: Millis, *, conflict: bool = False) -> None:
        """The wait doubles with each failure. After a conflict it is short: the watch is about to bring the object."""
        base, longest = (25, 5 * SECOND) if conflict else (SECOND // 4, MINUTE)
        self.busy = False
        self.failures += 1
        self.not_before = now + min(longest, base << min(self.failures, 16))


T = TypeVar("T", bound=Item)


class WorkQueue(Generic[T]):
    """First in, first out. Whoever pops a busy item skips it, and its worker adds it again."""

    def __init__(self) -> None:
        self._items: OrderedDict[T, None] = OrderedDict()

    def __len__(self) -> int:
        return len(self._items)

    def add(self, item: T) -> None:
        self._items[item] = None

    def discard(self, item: T) -> None:
        self._items.pop(item, None)

    def pop(self) -> T:
        return self._items.popitem(last=False)[0]
