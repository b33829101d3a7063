"""A priority queue whose items can be moved and removed."""

import heapq
from collections.abc import Hashable, Iterator
from typing import Any, Generic, TypeAlias, TypeVar

T = TypeVar("T", bound=Hashable)
Rank: TypeAlias = tuple[Any, ...]


class Heap(Generic[T]):
    """No two items may have the same rank at once."""

    __slots__ = ("_heap", "_items", "_ranks")

    def __init__(self) -> None:
        self._ranks: dict[T, Rank] = {}
        self._items: dict[Rank, T] = {}
        self._heap: list[Rank] = []  # may hold ranks that are no longer in use

    def __len__(self) -> int:
        return len(self._ranks)

    def __contains__(self, item: T) -> bool:
        return item in self._ranks

    def __iter__(self) -> Iterator[T]:
        return iter(self._ranks)

    def rank(self, item: T) -> Rank:
        return self._ranks[item]

    def put(self, item: T, rank: Rank) -> None:
        if (old := self._ranks.get(item)) != rank:
            if old is not None:
                self.discard(item)
            self._ranks[item], self._items[rank] = rank, item
            heapq.heappush(self._heap, rank)

    def discard(self, item: T) -> None:
        if (rank := self._ranks.pop(item, None)) is not None:
            del self._items[rank]
            if not self._items:
                self._heap = []
            elif len(self._heap) > 2 * len(self._items) + 16:
                self._heap = sorted(self._items)

    def lowest(self) -> Iterator[T]:
        """In order, at a cost that follows how many are taken."""
        heap, last = self._heap, None
        frontier = [(heap[0], 0)] if heap else []
        while frontier:
            rank, place = heapq.heappop(frontier)
            for child in range(2 * place + 1, min(2 * place + 3, len(heap))):
                heapq.heappush(frontier, (heap[child], child))
            if rank != last and rank in self._items:  # a rank that was given up and taken again is there twice
                yield self._items[last := rank]

    def copy(self) -> "Heap[T]":
        twin: Heap[T] = Heap()
        twin._ranks, twin._items, twin._heap = self._ranks.copy(), self._items.copy(), self._heap.copy()
        return twin

    def first(self) -> T | None:
        heap = self._heap
        while heap and heap[0] not in self._items:
            heapq.heappop(heap)
        return self._items[heap[0]] if heap else None
