"""Kubernetes quantities as integers: millicores for CPU, whole units for everything else."""

import math
import re
from collections.abc import Mapping
from fractions import Fraction
from functools import lru_cache
from typing import TypeAlias

Quantity: TypeAlias = str | int | float
"""A quantity as a manifest spells it."""

Amounts: TypeAlias = tuple[tuple[str, int], ...]
"""Resource names with integer amounts, sorted by name so that equal sets compare and hash alike."""

CPU = "cpu"
MEMORY = "memory"
PODS = "pods"
LARGEST = 2**63 - 1

_BINARY = {"Ki": 2**10, "Mi": 2**20, "Gi": 2**30, "Ti": 2**40, "Pi": 2**50, "Ei": 2**60}
_DECIMAL = {"n": -9, "u": -6, "m": -3, "": 0, "k": 3, "M": 6, "G": 9, "T": 12, "P": 15, "E": 18}
_FORM = re.compile(
    r"([+-]?(?:\d{1,40}\.?\d{0,40}|\.\d{1,40}))(?:[eE]([+-]?\d{1,3})|([KMGTPE]i|[numkMGTPE]?))", re.ASCII
)


@lru_cache(maxsize=8192, typed=True)
def exact(quantity: Quantity) -> Fraction:
    """The value with no rounding. Raises ValueError on what the API server would refuse."""
    found = _FORM.fullmatch(str(quantity).strip())
    if not found:
        raise ValueError(f"{quantity!r} is not a quantity, such as 500m, 2 or 16Gi")
    number, exponent, suffix = found.groups()
    if suffix in _BINARY:
        return Fraction(number) * _BINARY[suffix]
    return Fraction(number) * Fraction(10) ** (int(exponent) if exponent else _DECIMAL[suffix])


def rounded(resource: str, value: Fraction) -> int:
    """Round up to the resource's unit, and stop at the int64 ceiling as Kubernetes does."""
    return min(math.ceil(value * 1000 if resource == CPU else value), LARGEST)


@lru_cache(maxsize=8192, typed=True)
def amount(resource: str, quantity: Quantity) -> int:
    return rounded(resource, exact(quantity))


def amounts(values: Mapping[str, int]) -> Amounts:
    return tuple(sorted(values.items()))


def units(resource: str, amount: int) -> float:
    """An amount as people count it: CPU in cores."""
    return amount / 1000 if resource == CPU else amount


def is_gpu(resource: str) -> bool:
    return resource.endswith("/gpu")


def counts_bytes(resource: str) -> bool:
    return resource in (MEMORY, "ephemeral-storage") or resource.startswith("hugepages-")


def spell(resource: str, value: int) -> str:
    """The shortest exact quantity for an amount."""
    if resource == CPU:
        return f"{value}m" if value % 1000 else str(value // 1000)
    if value and counts_bytes(resource):
        for suffix, size in reversed(_BINARY.items()):
            if value % size == 0:
                return f"{value // size}{suffix}"
        for suffix in "EPTGMk":
            if value % 10 ** _DECIMAL[suffix] == 0:
                return f"{value // 10 ** _DECIMAL[suffix]}{suffix}"
    return str(value)
