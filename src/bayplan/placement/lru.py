"""A least-recently-used cache of bounded size."""

from collections import OrderedDict
from collections.abc import Callable, Hashable
from typing import Generic, TypeVar

Key = TypeVar("Key", bound=Hashable)
Value = TypeVar("Value")


class LruCache(Generic[Key, Value]):
    """Keeps the values that were used last, and tells `dropped` of each that it lets go."""

    def __init__(self, capacity: int, dropped: Callable[[Key, Value], None] | None = None) -> None:
        self._capacity = capacity
        self._dropped = dropped
        self._values: OrderedDict[Key, Value] = OrderedDict()

    def get(self, key: Key, make: Callable[[], Value]) -> Value:
        try:
            self._values.move_to_end(key)
        except KeyError:
            value = self._values[key] = make()
            if len(self._values) > self._capacity:
                oldest = self._values.popitem(last=False)
                if self._dropped:
                    self._dropped(*oldest)
            return value
        return self._values[key]
