"""Resources as YuniKorn names and spells them."""

import math
import re
from collections.abc import Mapping
from typing import TypeAlias

from bayplan.model.quantity import CPU, LARGEST, Amount, Amounts, amounts, exact, spell
from bayplan.objects.errors import FieldError

VCORE = "vcore"

Sizes: TypeAlias = dict[str, int]
"""Amounts by YuniKorn's names. CPUs are `vcore`; `cpu` is a resource that no pod asks for."""

_FORM = re.compile(r"([0-9]{1,19})\s*([mkMGTPE]?|[KMGTPE]i)", re.ASCII)


def sizes_of(given: Mapping[str, str] | None, field: str) -> Sizes:
    sizes = {}
    for resource, text in (given or {}).items():
        found = _FORM.fullmatch(text.strip())
        if not found or (found[2] == "m" and resource != VCORE):
            example = "2 or 500m" if resource == VCORE else "8, 500M or 16Gi"
            raise FieldError(f"{field}[{resource}]", f"must be a whole number such as {example}, not {text!r}")
        sizes[resource] = int(exact(found[1] + found[2]) * (1000 if resource == VCORE else 1))
        if sizes[resource] > LARGEST:
            raise FieldError(f"{field}[{resource}]", f"{text} is too large")
    return sizes


def model_name(resource: str) -> str:
    return CPU if resource == VCORE else resource


def in_model(sizes: Mapping[str, int]) -> Amounts:
    """A list with nothing above zero counts as not set."""
    if not any(sizes.values()):
        return ()
    return amounts({model_name(resource): size for resource, size in sizes.items() if resource != CPU})


def in_yunikorn(values: Amounts | Mapping[str, Amount]) -> Sizes:
    """YuniKorn's amounts are integers, so shares of cards are rounded up."""
    return {VCORE if resource == CPU else resource: math.ceil(size) for resource, size in dict(values).items()}


def check_within(sizes: Sizes, field: str, bound: Sizes, whose: str, what: str = "") -> None:
    """A resource that the bound does not list is unbounded."""
    for resource, size in sizes.items():
        if size > bound.get(resource, size):
            mine, most = (spell(model_name(resource), each) for each in (size, bound[resource]))
            raise FieldError(f"{field}[{resource}]", f"{what}{mine} is more than {whose}, {most}")


def tightest(one: Sizes, other: Sizes) -> Sizes:
    return one | {resource: min(size, one.get(resource, size)) for resource, size in other.items()}
