"""Indexes between pods' labels and the terms that select them.

A mark is an index key. A pod has one for each label, for each label's key and for its namespace.
A term gives several lists of marks. Any pod that it selects has a mark from each list, so one list finds them all.
"""

from collections.abc import Collection, Hashable, Iterable, Iterator, Mapping
from typing import Generic, TypeAlias, TypeVar

from bayplan.model.pod import Pod, PodTerm
from bayplan.model.selectors import NOTHING, Operator

Mark: TypeAlias = tuple[str | None, str | None]
Item = TypeVar("Item", bound=Hashable)

_ANY_POD: Mark = (None, None)


def marks_of(pod: Pod) -> list[Mark]:
    return [_ANY_POD, (None, pod.namespace), *pod.labels.items(), *[(key, None) for key in pod.labels]]


def choices_of(terms: Iterable[PodTerm]) -> list[list[Mark]]:
    """Lists of marks, each of which finds every pod that all the terms select."""
    by_value: list[list[Mark]] = []
    others: list[list[Mark]] = []
    for term in terms:
        for requirement in term.selector:
            if requirement.operator is Operator.IN:
                by_value.append([(requirement.key, value) for value in dict.fromkeys(requirement.values)])
            elif requirement.operator is Operator.EXISTS:
                others.append([(requirement.key, None)])
        if term.namespace_selector == NOTHING:
            others.append([(None, namespace) for namespace in dict.fromkeys(term.namespaces)])
    return by_value or others or [[_ANY_POD]]


class Index(Generic[Item]):
    """An inverted index from marks to items."""

    def __init__(self) -> None:
        self._items: dict[Mark, set[Item]] = {}

    def __bool__(self) -> bool:
        return bool(self._items)

    def file(self, item: Item, marks: Iterable[Mark]) -> None:
        for mark in marks:
            if mark in self._items:
                self._items[mark].add(item)
            else:
                self._items[mark] = {item}

    def unfile(self, item: Item, marks: Iterable[Mark]) -> None:
        for mark in marks:
            items = self._items[mark]
            items.remove(item)
            if not items:
                del self._items[mark]

    def under(self, marks: Iterable[Mark]) -> Iterator[Item]:
        for mark in marks:
            if mark in self._items:
                yield from self._items[mark]

    def emptiest(self, choices: Collection[list[Mark]]) -> list[Mark]:
        items: Mapping[Mark, Collection[Item]] = self._items
        return min(choices, key=lambda marks: sum(len(items.get(mark, ())) for mark in marks))
