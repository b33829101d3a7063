"""Kubernetes quantities as integers: millicores for CPU, whole units for everything else. Quota also has fractions."""

import math
import re
from collections.abc import Mapping
from fractions import Fraction
from functools import lru_cache
from typing import TypeAlias, TypeVar

Quantity: TypeAlias = str | int | float
"""A quantity as a manifest spells it."""

Amounts: TypeAlias = tuple[tuple[str, int], ...]
"""Resource names with integer amounts, sorted by name so that equal sets compare and hash alike."""

Amount: TypeAlias = int | Fraction
"""An amount of quota. It is a `Fraction`, in thousandths, only where a share of a card is part of it."""

Charge: TypeAlias = tuple[tuple[str, Amount], ...]
"""As `Amounts`, for quota."""

_A = TypeVar("_A", bound=Amount)
_K = TypeVar("_K")

CPU = "cpu"
MEMORY = "memory"
PODS = "pods"
LARGEST = 2**63 - 1

_BINARY = {"Ki": 2**10, "Mi": 2**20, "Gi": 2**30, "Ti": 2**40, "Pi": 2**50, "Ei": 2**60}
_DECIMAL = {"n": -9, "u": -6, "m": -3, "": 0, "k": 3, "M": 6, "G": 9, "T": 12, "P": 15, "E": 18}
_FORM = re.compile(
    r"([+-]?(?:\d{1,40}\.?\d{0,40}|\.\d{1,40}))(?:[eE]([+-]?\d{1,3})|([KMGTPE]i|[numkMGTPE]?))", re.ASCII
)


class Sums(dict[_K, Amount]):
    """A `Counter` for amounts of quota."""

    def __missing__(self, key: _K) -> Amount:
        return 0

    def add(self, more: Mapping[_K, Amount]) -> None:
        for key, amount in more.items():
            self[key] = self.get(key, 0) + amount

    def positive(self) -> dict[_K, Amount]:
        return {key: amount for key, amount in self.items() if amount > 0}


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


@lru_cache(maxsize=8192, typed=True)
def quota_amount(resource: str, quantity: Quantity) -> Amount:
    return rounded_finely(resource, exact(quantity))


def rounded_finely(resource: str, value: Fraction) -> Amount:
    """As `rounded`, but a device or the like is counted to a thousandth, as it is in quota."""
    if value.denominator == 1 or resource in (CPU, PODS) or counts_bytes(resource):
        return rounded(resource, value)
    return min(from_thousandths(math.ceil(value * 1000)), LARGEST)


def from_thousandths(thousandths: int) -> Amount:
    """Whole amounts stay integers, whose arithmetic is many times faster."""
    return Fraction(thousandths, 1000) if thousandths % 1000 else thousandths // 1000


def per_pod(total: Amount, count: int) -> Amount:
    """One pod's part of what `count` pods are charged, rounded down to a thousandth."""
    return from_thousandths(total * 1000 // count)


def amounts(values: Mapping[str, _A]) -> tuple[tuple[str, _A], ...]:
    return tuple(sorted(values.items()))


def as_number(amount: Amount) -> float:
    """An amount that JSON and number formats can take: an integer if it is whole."""
    return int(amount) if amount.denominator == 1 else float(amount)


def units(resource: str, amount: Amount) -> float:
    """An amount as people count it: CPU in cores."""
    return float(amount / 1000) if resource == CPU else as_number(amount)


def is_gpu(resource: str) -> bool:
    return resource.endswith("/gpu")


def counts_bytes(resource: str) -> bool:
    return resource in (MEMORY, "ephemeral-storage") or resource.startswith("hugepages-")


def spell(resource: str, value: Amount) -> str:
    """The shortest exact quantity for an amount."""
    if value.denominator != 1:
        return f"{math.ceil(value if resource == CPU else value * 1000)}m"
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
