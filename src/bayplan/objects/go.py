"""Booleans, integers, JSON and regular expressions in text, read as Go's standard library reads them."""

import re
from collections.abc import Iterable
from typing import Protocol, TypeVar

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


class Pattern(Protocol):
    """A compiled regular expression."""

    @property
    def pattern(self) -> str: ...

    def search(self, text: str) -> object: ...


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


def pattern(text: str) -> Pattern:
    """A regular expression in RE2's syntax, which is Go's. Matching takes linear time. Raises FieldError."""
    import re2  # here, so that commands that need none start quickly

    if len(text) > _LONGEST_PATTERN:
        raise FieldError("", f"is longer than the limit of {_LONGEST_PATTERN} characters")
    options = re2.Options()
    options.log_errors = False
    try:
        compiled: Pattern = re2.compile(text, options)
    except re2.error as error:
        problem = error.args[0].decode(errors="replace")
        raise FieldError("", f"{text!r} is not a regular expression: {problem}") from None
    return compiled
