"""PersistentVolumes or storage pools, indexed by a node label that they require, so that a node checks only a few."""

from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Generic, TypeAlias, TypeVar

from bayplan.model.selectors import Operator
from bayplan.model.volumes import PersistentVolume, Pool, Reach

Item = TypeVar("Item", PersistentVolume, Pool)
Label: TypeAlias = tuple[str, str] | None


def _labels(reach: Reach) -> set[Label]:
    """The labels to index an item under: each node that it reaches has one. None stands for any node."""
    found: set[Label] = set()
    for selector in reach:
        listing = (each for each in selector if each.operator is Operator.IN)
        best = min(listing, key=lambda each: (not each.key.endswith(("hostname", "node")), each.key), default=None)
        found.update([(best.key, value) for value in best.values] if best else [None])
    return found


class TopologyIndex(Generic[Item]):
    def __init__(self) -> None:
        self._buckets: dict[Label, dict[str, Item]] = {}
        self._keys: Counter[str] = Counter()  # by label key, the number of buckets

    def add(self, item: Item) -> None:
        for label in _labels(item.reach):
            if label and label not in self._buckets:
                self._keys[label[0]] += 1
            self._buckets.setdefault(label, {})[item.name] = item

    def remove(self, item: Item) -> None:
        for label in _labels(item.reach):
            del self._buckets[label][item.name]
            if not self._buckets[label]:
                del self._buckets[label]
                if label:
                    self._keys -= Counter([label[0]])

    def near(self, labels: Mapping[str, str]) -> Iterator[tuple[Label, Mapping[str, Item]]]:
        """The buckets with every item that reaches a node with these labels. They may hold others too."""
        for label in (None, *[(key, labels[key]) for key in self._keys if key in labels]):
            if bucket := self._buckets.get(label):
                yield label, bucket

    def everything(self) -> Iterator[Item]:
        return (item for bucket in self._buckets.values() for item in bucket.values())
