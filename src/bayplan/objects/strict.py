"""Wire types that list every field, so that a misspelt one is refused with the nearest spelling."""

import difflib
import re
from collections.abc import Iterable
from typing import Annotated, TypeAlias, TypeVar

import msgspec
from msgspec import inspect

from bayplan.model.clock import Millis
from bayplan.objects.errors import FieldError
from bayplan.objects.fields import parsing
from bayplan.objects.meta import Encoded, Wire, decode
from bayplan.objects.times import parse_duration

T = TypeVar("T")

_STEP = re.compile(r"\[[^\]]*\]|[^.\[]+")
_UNQUOTED = re.compile(r"expected str, got (bool|int|float)")


class StrictWire(Wire, frozen=True, forbid_unknown_fields=True):
    pass


def text_like(pattern: str, description: str, longest: int | None = None) -> msgspec.Meta:
    """The description completes "must be ...". The pattern also goes into CRDs, so Go must be able to read it."""
    return msgspec.Meta(pattern=rf"^{pattern}\Z", max_length=longest, extra={"must be": description})


def unchanged(path: str) -> str:
    """A CRD's CEL test that an update leaves an optional field alone."""
    return f"(has(self.{path}) ? has(oldSelf.{path}) && self.{path} == oldSelf.{path} : !has(oldSelf.{path}))"


_DNS_LABEL = "[a-z0-9](?:[-a-z0-9]*[a-z0-9])?"
SUBDOMAIN = rf"{_DNS_LABEL}(?:\.{_DNS_LABEL})*"

Int32: TypeAlias = Annotated[int, msgspec.Meta(ge=-(2**31), le=2**31 - 1)]
Name: TypeAlias = Annotated[
    str, text_like(SUBDOMAIN, "a name of at most 253 lower-case letters, digits, '-' and '.'", longest=253)
]
Duration: TypeAlias = Annotated[
    str,
    text_like(
        r"\+?(?:0|(?:(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+)(?:[nu\u00b5\u03bcm]?s|m|h))+)",
        "a duration of zero or more, such as 90s or 1h30m",
    ),
]
DurationWithDays: TypeAlias = Annotated[
    str,
    text_like(
        r"\+?(?:0|(?:(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+)(?:[nu\u00b5\u03bcm]?s|m|h|d))+)",
        "a duration of zero or more, such as 90s, 1h30m or 7d",
    ),
]
"""For bayplan's own fields. Kueue's stay as Go reads them, so that Kueue can take the cluster back."""
QuantityText: TypeAlias = Annotated[
    str,
    text_like(
        r"[-+]?(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][-+]?[0-9]+|[KMGTPE]i|[numkMGTPE])?",
        'a quantity, such as 2, 500m, 16Gi or, in quotes, "0.5"',
    ),
]


def decode_strictly(data: Encoded, into: type[T]) -> T:
    """As `decode`, with errors that say what would have been right."""
    try:
        return decode(data, into)
    except FieldError as error:
        raise _explained(error, inspect.type_info(into)) from None


def duration_at(field: str, text: str) -> Millis:
    with parsing(field):
        return parse_duration(text)


def suggestion(word: str, spellings: Iterable[str]) -> str:
    """Text to append to a problem; empty when no spelling is near."""
    by_lower_case = {spelling.lower(): spelling for spelling in spellings}
    near = difflib.get_close_matches(word.lower()[:100], by_lower_case, n=1)
    return f"; did you mean {by_lower_case[near[0]]}?" if near else ""


def _explained(error: FieldError, expected: inspect.Type) -> FieldError:
    for step in _STEP.findall(error.field):
        match _bare(_options(expected)[0]):
            case inspect.StructType(fields=fields):
                known = {field.encode_name: field.type for field in fields}
                if step not in known:
                    advice = suggestion(step, known) or f"; the fields here are {', '.join(known)}"
                    return FieldError(error.field, error.problem + advice)
                expected = known[step]
            case inspect.CollectionType(item_type=inner) | inspect.DictType(value_type=inner):
                expected = inner
    if error.problem == "is required":
        return error
    for option in _options(expected):
        if isinstance(option, inspect.Metadata) and option.extra:
            return FieldError(error.field, f"must be {option.extra['must be']}")
        if isinstance(option, inspect.LiteralType) and isinstance(option.values[0], str):
            return FieldError(error.field, f"{error.problem}; must be one of {', '.join(map(str, option.values))}")
    if _UNQUOTED.fullmatch(error.problem):
        return FieldError(error.field, f"{error.problem}; put the value in quotes")
    return error


def _options(expected: inspect.Type) -> tuple[inspect.Type, ...]:
    bare = _bare(expected)
    return bare.types if isinstance(bare, inspect.UnionType) else (expected,)


def _bare(expected: inspect.Type) -> inspect.Type:
    return expected.type if isinstance(expected, inspect.Metadata) else expected
