"""Label and node selectors."""

import re
from collections.abc import Mapping
from enum import StrEnum
from typing import TypeAlias

from msgspec import Struct

Labels: TypeAlias = tuple[tuple[str, str], ...]
"""Label pairs, sorted by key."""

_INTEGER = re.compile(r"[+-]?\d{1,19}", re.ASCII)


def labels_of(mapping: Mapping[str, str]) -> Labels:
    return tuple(sorted(mapping.items()))


class Operator(StrEnum):
    IN = "In"
    NOT_IN = "NotIn"
    EXISTS = "Exists"
    DOES_NOT_EXIST = "DoesNotExist"
    GREATER = "Gt"
    LESS = "Lt"


class Requirement(Struct, frozen=True, gc=False):
    key: str
    operator: Operator
    values: tuple[str, ...] = ()

    def accepts(self, value: str | None) -> bool:
        """`value` is the label's, or None where the label is absent."""
        match self.operator:
            case Operator.IN:
                return value in self.values
            case Operator.NOT_IN:
                return value not in self.values
            case Operator.EXISTS:
                return value is not None
            case Operator.DOES_NOT_EXIST:
                return value is None
        if value is None or len(self.values) != 1 or not all(map(_INTEGER.fullmatch, (value, *self.values))):
            return False
        difference = int(value) - int(self.values[0])
        return difference > 0 if self.operator is Operator.GREATER else difference < 0


Selector: TypeAlias = tuple[Requirement, ...]
"""Requirements that must all be met, so an empty selector matches everything."""

NOTHING: Selector = (Requirement("", Operator.IN),)
"""What an absent label selector means."""


def matches(selector: Selector, labels: Mapping[str, str]) -> bool:
    return all(requirement.accepts(labels.get(requirement.key)) for requirement in selector)
