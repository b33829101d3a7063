"""Values that YuniKorn leaves to Go's library to read."""

import re
import warnings
from collections.abc import Iterable
from typing import TypeVar

import msgspec

from bayplan.objects.errors import FieldError
from bayplan.objects.meta import Json, decode

T = TypeVar("T")

_BOOLEANS = {
    **dict.fromkeys(("1", "t", "T", "true", "True", "TRUE"), True),
    **dict.fromkeys(("0", "f", "F", "false", "False", "FALSE"), False),
}
_INTEGER = re.compile(r"[-+]?[0-9]{1,19}")
_LONGEST_PATTERN = 4096
_CLASSES = {
    "alnum": "a-zA-Z0-9",
    "alpha": "a-zA-Z",
    "digit": "0-9",
    "lower": "a-z",
    "space": r"\s",
    "upper": "A-Z",
    "word": r"\w",
    "xdigit": "0-9a-fA-F",
}
_PIECE = re.compile(r"\\Q.*?(?:\\E|\Z)|\\.|\[:\^?[a-z]+:\]|\(\?(?:<?[=!]|P=|[>(#]|<)", re.DOTALL)


def boolean(text: str) -> bool | None:
    return _BOOLEANS.get(text)


def integer(text: str) -> int | None:
    return int(text) if _INTEGER.fullmatch(text) else None


def json(text: str, into: type[T]) -> T:
    """Raises FieldError."""
    try:
        return decode(text.encode(), into)
    except msgspec.DecodeError as error:
        raise FieldError("", str(error)) from None
    except RecursionError:
        raise FieldError("", "the JSON is nested too deeply") from None


def with_keys(value: object, keys: Iterable[str]) -> Json:
    """A JSON object with the keys respelt, since Go matches them whatever their case. Nulls are dropped."""
    if not isinstance(value, dict):
        raise FieldError("", "must be a JSON object")
    spellings = {key.lower(): key for key in keys}
    return {spellings.get(key.lower()) or str(key): each for key, each in value.items() if each is not None}


def pattern(text: str) -> re.Pattern[str]:
    """A regular expression in Go's syntax. Raises FieldError."""
    if len(text) > _LONGEST_PATTERN:
        raise FieldError("", f"is longer than the limit of {_LONGEST_PATTERN} characters")
    try:
        with warnings.catch_warnings(action="ignore"):  # of sets that a later Python may read otherwise
            return re.compile(_PIECE.sub(_in_python, text), re.ASCII)
    except (re.error, RecursionError, OverflowError) as error:
        raise FieldError("", f"{text!r} is not a regular expression: {error}") from None


def _in_python(found: re.Match[str]) -> str:
    piece = found[0]
    if piece.startswith(r"\Q"):
        return re.escape(piece[2:].removesuffix(r"\E"))
    if piece.startswith("[:") and piece[2:-2] in _CLASSES:
        return _CLASSES[piece[2:-2]]
    if piece == "(?<":
        return "(?P<"
    if piece[0] != "\\" or piece[1] in "123456789Z":
        raise re.error(f"{piece} is not supported")
    return r"\Z" if piece == r"\z" else piece
