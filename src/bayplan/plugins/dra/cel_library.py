"""The functions that Kubernetes adds to CEL, in plain Python.

The interpreter takes no new types, so a quantity, version, address or network travels as a map with one entry.
"""

import ipaddress
import math
import re
from collections.abc import Callable, Iterator
from fractions import Fraction
from itertools import pairwise
from typing import Any, NamedTuple, TypeAlias

from bayplan.model.dra import UNIT
from bayplan.model.quantity import LARGEST, exact

Boxed: TypeAlias = dict[str, str]

LONGEST_STRING = 100_000

_NUMBER = r"(?:0|[1-9]\d{0,18})"
_WORD = rf"(?:{_NUMBER}|\d*[A-Za-z-][\dA-Za-z-]*)"
_VERSION = re.compile(
    rf"({_NUMBER}\.{_NUMBER}\.{_NUMBER}(?:-{_WORD}(?:\.{_WORD})*)?)(?:\+[\dA-Za-z-]+(?:\.[\dA-Za-z-]+)*)?", re.ASCII
)
_LOOSE_VERSION = re.compile(r"v?(\d+)(?:\.(\d+)(?:\.(\d+)([-+].*)?)?)?", re.ASCII)


class Function(NamedTuple):
    name: str  # with a leading dot, a method of its first parameter
    parameters: str  # the names of CEL types
    result: str
    run: Callable[..., Any]


def quantity(billionths: int) -> Boxed:
    return {"quantity": str(billionths)}


def version(text: str, lenient: bool = False) -> Boxed:
    if lenient and (loose := _LOOSE_VERSION.fullmatch(text)):
        text = ".".join(str(int(number or 0)) for number in loose.groups()[:3]) + (loose[4] or "")
    if len(text) > 256 or not (found := _VERSION.fullmatch(text)):
        raise ValueError(f"{text!r} is not a semantic version, such as 1.2.3")
    return {"semver": found[1]}


def _opened(box: Boxed, kind: str) -> str:
    if kind not in box:
        raise ValueError(f"no such overload: a {kind} is needed")
    return box[kind]


def _parse_quantity(text: str) -> Boxed:
    if text != text.strip():
        raise ValueError(f"{text!r} is not a quantity")
    return quantity(math.ceil(exact(text) * UNIT))


def _amount(value: Boxed | int) -> int:
    return value * UNIT if isinstance(value, int) else int(_opened(value, "quantity"))


def _is_integer(box: Boxed) -> bool:
    return _amount(box) % UNIT == 0 and abs(_amount(box)) <= LARGEST * UNIT


def _as_integer(box: Boxed) -> int:
    if not _is_integer(box):
        raise ValueError("cannot convert value to integer")
    return _amount(box) // UNIT


def _precedence(box: Boxed) -> tuple[Any, ...]:
    numbers, _, early = _opened(box, "semver").partition("-")
    words = [(0, int(word), "") if word.isdecimal() else (1, 0, word) for word in early.split(".")]
    return *map(int, numbers.split(".")), not early, words


def _compare(one: Boxed, other: Boxed) -> int:
    rank: Callable[[Boxed], Any] = _amount if "quantity" in one else _precedence
    return int(rank(one) > rank(other)) - int(rank(one) < rank(other))


def _parses(parse: Callable[..., object]) -> Callable[..., bool]:
    def attempt(*arguments: object) -> bool:
        try:
            parse(*arguments)
        except ValueError:
            return False
        return True

    return attempt


def _address(value: Boxed | str) -> ipaddress.IPv4Address | ipaddress.IPv6Address:
    found = ipaddress.ip_address(value if isinstance(value, str) else _opened(value, "ip"))
    if isinstance(found, ipaddress.IPv6Address) and (found.scope_id or found.ipv4_mapped):
        raise ValueError("an address with a zone, or an IPv4-mapped one, is not allowed")
    return found


def _interface(value: Boxed | str) -> ipaddress.IPv4Interface | ipaddress.IPv6Interface:
    address, _, bits = (value if isinstance(value, str) else _opened(value, "cidr")).partition("/")
    return ipaddress.ip_interface(f"{_address(address)}/{int(bits)}")


def _contains_network(outer: Boxed, inner: Boxed | str) -> bool:
    wide, narrow = _interface(outer).network, _interface(inner).network
    return narrow.network_address in wide and narrow.prefixlen >= wide.prefixlen


def _is_global_unicast(box: Boxed) -> bool:
    found = _address(box)
    special = found.is_unspecified or found.is_loopback or found.is_multicast or found.is_link_local
    return not special and str(found) != "255.255.255.255"


def _same(one: object, other: object) -> bool:
    return one == other and isinstance(one, bool) == isinstance(other, bool)


def _positions(items: list[Any], wanted: object) -> list[int]:
    return [index for index, item in enumerate(items) if _same(item, wanted)] or [-1]


def _offset(text: str, start: int) -> int:
    if not 0 <= start <= len(text):
        raise ValueError(f"index out of range: {start}")
    return start


def _replace(text: str, old: str, new: str, most: int = -1) -> str:
    _check_length(len(text) + text.count(old) * len(new))
    return text.replace(old, new, most)


def _join(items: list[str], separator: str = "") -> str:
    _check_length(sum(map(len, items)) + len(items) * len(separator))
    return separator.join(items)


def _check_length(length: int) -> None:
    if length > LONGEST_STRING:
        raise ValueError(f"it costs too much: a string would have over {LONGEST_STRING:,} characters")


def functions(find_all: Callable[[str, str], list[str]]) -> Iterator[Function]:
    """A name that ends in `_` stands in for one of the interpreter's own, which lacks an overload or a limit."""
    yield Function("quantity", "string", "map", _parse_quantity)
    yield Function("isQuantity", "string", "bool", _parses(_parse_quantity))
    for name in ("sign", ".sign"):
        yield Function(name, "map", "int", lambda box: _compare(box, quantity(0)))
    yield Function(".isInteger", "map", "bool", _is_integer)
    yield Function(".asInteger", "map", "int", _as_integer)
    yield Function(".asApproximateFloat", "map", "double", lambda box: float(Fraction(_amount(box), UNIT)))
    for operand in ("map", "int"):
        yield Function(".add", f"map {operand}", "map", lambda one, other: quantity(_amount(one) + _amount(other)))
        yield Function(".sub", f"map {operand}", "map", lambda one, other: quantity(_amount(one) - _amount(other)))
    yield Function(".compareTo", "map map", "int", _compare)
    yield Function(".isGreaterThan", "map map", "bool", lambda one, other: _compare(one, other) > 0)
    yield Function(".isLessThan", "map map", "bool", lambda one, other: _compare(one, other) < 0)

    for parameters in ("string", "string bool"):
        yield Function("semver", parameters, "map", version)
        yield Function("isSemver", parameters, "bool", _parses(version))
    yield Function(".major", "map", "int", lambda box: _precedence(box)[0])
    yield Function(".minor", "map", "int", lambda box: _precedence(box)[1])
    yield Function(".patch", "map", "int", lambda box: _precedence(box)[2])

    yield Function("ip", "string", "map", lambda text: {"ip": str(_address(text))})
    yield Function("isIP", "string", "bool", _parses(_address))
    yield Function("ip.isCanonical", "string", "bool", lambda text: str(_address(text)) == text)
    yield Function(".family", "map", "int", lambda box: _address(box).version)
    yield Function(".isLoopback", "map", "bool", lambda box: _address(box).is_loopback)
    yield Function(".isUnspecified", "map", "bool", lambda box: _address(box).is_unspecified)
    yield Function(".isLinkLocalUnicast", "map", "bool", lambda box: _address(box).is_link_local)
    yield Function(".isGlobalUnicast", "map", "bool", _is_global_unicast)
    yield Function("cidr", "string", "map", lambda text: {"cidr": str(_interface(text))})
    yield Function("isCIDR", "string", "bool", _parses(_interface))
    yield Function(".ip", "map", "map", lambda box: {"ip": str(_interface(box).ip)})
    yield Function(".masked", "map", "map", lambda box: {"cidr": str(_interface(box).network)})
    yield Function(".prefixLength", "map", "int", lambda box: _interface(box).network.prefixlen)
    for operand in ("map", "string"):
        yield Function(".containsIP", f"map {operand}", "bool", lambda net, ip: _address(ip) in _interface(net).network)
        yield Function(".containsCIDR", f"map {operand}", "bool", _contains_network)

    yield Function(".isSorted", "list", "bool", lambda items: all(a <= b for a, b in pairwise(items)))
    for reduce in (sum, min, max):
        yield Function(f".{reduce.__name__}", "list", "dyn", reduce)
    for item in ("int", "double", "bool", "string", "map"):
        yield Function(".indexOf_", f"list {item}", "int", lambda items, wanted: _positions(items, wanted)[0])
        yield Function(".lastIndexOf_", f"list {item}", "int", lambda items, wanted: _positions(items, wanted)[-1])
        yield Function(".includes", f"list {item}", "bool", lambda items, wanted: _positions(items, wanted) != [-1])
        for scalar in ("int", "bool", "string", "map"):
            yield Function(".includes", f"{scalar} {item}", "bool", _same)

    yield Function(".indexOf_", "string string", "int", str.find)
    yield Function(".indexOf_", "string string int", "int", lambda text, part, at: text.find(part, _offset(text, at)))
    yield Function(".lastIndexOf_", "string string", "int", str.rfind)
    yield Function(
        ".lastIndexOf_",
        "string string int",
        "int",
        lambda text, part, at: text.rfind(part, 0, _offset(text, at) + len(part)),
    )
    for more in ("", " int"):
        yield Function(".replace_", f"string string string{more}", "string", _replace)
    for parameters in ("list", "list string"):
        yield Function(".join_", parameters, "string", _join)
    yield Function(".find", "string string", "string", lambda text, pattern: next(iter(find_all(text, pattern)), ""))
    yield Function(".findAll", "string string", "list", find_all)
    yield Function(
        ".findAll",
        "string string int",
        "list",
        lambda text, pattern, n: find_all(text, pattern)[: None if n < 0 else n],
    )
