"""Sets of CPUs and of zones, as the bits of an integer, and the list format that Linux writes them in."""

import re
from collections.abc import Iterable, Sequence
from functools import lru_cache

from bayplan.model.numa import MAX_CPUS

_RANGE = re.compile(r"(\d{1,9})(?:-(\d{1,9}))?", re.ASCII)


def members(bits: int) -> list[int]:
    found = []
    while bits:
        lowest = bits & -bits
        found.append(lowest.bit_length() - 1)
        bits ^= lowest
    return found


def bitset(numbers: Iterable[int]) -> int:
    return union(1 << number for number in numbers)


def union(sets: Iterable[int]) -> int:
    result = 0
    for bits in sets:
        result |= bits
    return result


def subset_sums(values: Sequence[int]) -> list[int]:
    """The total of every subset of the values, indexed by the subset's bits."""
    sums = [0]
    for value in values:
        sums += [total + value for total in sums]
    return sums


@lru_cache(maxsize=16384)
def parse_list(text: str) -> int:
    """Read a list such as `0-3,8`. Raises ValueError."""
    bits = 0
    for part in text.split(",") if text.strip() else ():
        found = _RANGE.fullmatch(part.strip())
        if not found or int(found[1]) > int(found[2] or found[1]):
            raise ValueError(f"{text!r} is not a list of ids, such as 0-3,8")
        first, last = int(found[1]), int(found[2] or found[1])
        if last >= MAX_CPUS:
            raise ValueError(f"id {last} is past the limit of {MAX_CPUS - 1}")
        bits |= (2 << last) - (1 << first)
    return bits


@lru_cache(maxsize=16384)
def spell_list(bits: int) -> str:
    firsts, lasts = members(bits & ~(bits << 1)), members(bits & ~(bits >> 1))
    return ",".join(str(a) if a == b else f"{a}-{b}" for a, b in zip(firsts, lasts, strict=True))
