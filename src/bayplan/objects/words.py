"""Numbers and lists, as sentences spell them."""

import hashlib
from collections.abc import Sequence

from bayplan.model.cards import WHOLE
from bayplan.model.clock import HOUR, MINUTE, SECOND, Millis
from bayplan.model.quantity import CPU, PODS, Amount, as_number, counts_bytes, spell, units
from bayplan.objects.times import spell_duration


def quantity(resource: str, amount: Amount) -> str:
    """An amount for people to read, so large sizes are rounded."""
    if counts_bytes(resource) and amount >= 2**20:
        unit, size = next((u, s) for u, s in (("Ti", 2**40), ("Gi", 2**30), ("Mi", 2**20)) if amount >= s)
        return f"{round(as_number(amount) / size, 2):g}{unit}"
    return f"{units(resource, amount):.10g}" if resource == CPU or amount % 1 else spell(resource, amount)


def amount_of(resource: str, amount: Amount) -> str:
    number = quantity(resource, amount)
    if (noun := noun_of(resource)) != resource:
        return f"{number} {noun}{'' if number == '1' else 's'}"
    return f"{number} of {resource}"


def share_of_card(thousandths: Amount) -> str:
    return "a whole card" if thousandths == WHOLE else f"{float(thousandths / WHOLE):g} of a card"


def roughly(length: Millis) -> str:
    """A duration in its two largest units."""
    if 0 < length < SECOND:
        return "<1s"
    for unit, size, small_unit, small in (("d", 24 * HOUR, "h", HOUR), ("h", HOUR, "m", MINUTE)):
        if length >= (2 * size if unit == "d" else size - small // 2):
            whole, rest = divmod(round(length / small), size // small)
            return f"{whole}{unit}{rest}{small_unit}" if rest else f"{whole}{unit}"
    step = MINUTE if length >= 10 * MINUTE else SECOND
    return spell_duration(round(length / step) * step)


def noun_of(resource: str) -> str:
    return {CPU: "CPU", PODS: "pod"}.get(resource) or ("GPU" if resource.endswith("/gpu") else resource)


def listed(names: Sequence[str], most: int = 5) -> str:
    *others, last = [*names[:most], f"{len(names) - most:,} more"] if len(names) > most else names
    return f"{', '.join(others)} and {last}" if others else last


def nodes(count: int, singular: str, plural: str) -> str:
    return f"1 node {singular}" if count == 1 else f"{count:,} nodes {plural}"


def pods(count: int) -> str:
    return amount_of(PODS, count)


def gang_digest(name: str) -> str:
    """An application has no uid, so this stands for its namespace/id where that may not be told."""
    return hashlib.sha256(name.encode()).hexdigest()[:16]
