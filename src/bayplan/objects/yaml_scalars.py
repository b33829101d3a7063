"""What a YAML scalar means to kubectl, which is neither YAML 1.1 nor 1.2."""

import base64
import math
import re
import struct
from decimal import Decimal
from functools import lru_cache
from typing import TypeAlias

Scalar: TypeAlias = str | int | float | bool | None

_WORDS: dict[str, Scalar] = {
    spelling: value
    for value, words in (
        (True, ("y", "yes", "true", "on")),
        (False, ("n", "no", "false", "off")),
        (None, ("", "~", "null")),
        (math.inf, (".inf", "+.inf")),
        (-math.inf, ("-.inf",)),
    )
    for word in words
    for spelling in (word, word.title(), word.upper())
}
_WORDS.update(dict.fromkeys((".nan", ".NaN", ".NAN"), math.nan))
_INTEGER = re.compile(r"[-+]?(?:(0[0-7]*)|[1-9][0-9]{0,19}|0[xX][0-9a-fA-F]+|0[oO][0-7]+|0[bB][01]+)")
_FLOAT = re.compile(r"[-+]?(?:\.[0-9]+|[0-9]+(?:\.[0-9]*)?)(?:[eE][-+]?[0-9]+)?")
_TAG_PREFIX = "tag:yaml.org,2002:"
_TAG_TYPES = {"bool": (bool,), "int": (int,), "float": (int, float), "null": (type(None),)}
_LARGEST_FLOAT32 = 3.4028234e38


@lru_cache(maxsize=8192)
def plain(text: str) -> Scalar:
    """The value of a scalar with no quotes and no tag. Dates and `1:30` stay text."""
    if text in _WORDS:
        return _WORDS[text]
    if text[0] not in "+-.0123456789" or text.startswith("._"):
        return text
    digits = text.replace("_", "")
    if found := _INTEGER.fullmatch(digits):
        integer = int(digits, 8 if found[1] else 0)
        if -(2**63) <= integer < 2**64:
            return integer
    if _FLOAT.fullmatch(digits) and math.isfinite(number := float(digits)):
        return number
    return text


def tagged(tag: str, text: str) -> Scalar:
    """Raises ValueError. A tag that kubectl does not know leaves the text as it is."""
    name = tag.removeprefix(_TAG_PREFIX)
    if name == "binary":
        return base64.b64decode("".join(text.split()), validate=True).decode(errors="replace")
    if name not in _TAG_TYPES:
        return text
    value = plain(text)
    if type(value) not in _TAG_TYPES[name]:
        raise ValueError(f"{text[:40]!r} is not a !!{name}")
    return value


def as_key(value: object) -> str:
    """The text that a map key becomes in JSON. Raises ValueError."""
    match value:
        case bool():
            return "true" if value else "false"
        case int():
            return str(value)
        case float():
            return _as_float32(value)
    raise ValueError("a map key must be text, a number or a boolean")


def _as_float32(value: float) -> str:
    if math.isnan(value):
        return ".nan"
    if abs(value) > _LARGEST_FLOAT32:
        return ".inf" if value > 0 else "-.inf"
    packed = struct.pack("f", value)
    candidates = (f"{value:.{places}e}" for places in range(17))
    shortest = next(text for text in candidates if struct.pack("f", float(text)) == packed)
    return f"{Decimal(shortest):f}" if -4 <= int(shortest.partition("e")[2]) < 6 else shortest
