"""Converting the parts of an object so that an error names its whole path."""

from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import contextmanager
from typing import TypeVar

from bayplan.objects.errors import FieldError

Given = TypeVar("Given")
Made = TypeVar("Made")


@contextmanager
def inside(parent: str) -> Iterator[None]:
    """Puts the parent's path before the field of any FieldError."""
    try:
        yield
    except FieldError as error:
        raise error.under(parent) from None


@contextmanager
def parsing(field: str) -> Iterator[None]:
    """Turns a parser's ValueError into a FieldError."""
    try:
        yield
    except ValueError as error:
        raise FieldError(field, str(error)) from None


def at(field: str, convert: Callable[[Given], Made], value: Given) -> Made:
    try:
        return convert(value)
    except FieldError as error:
        raise error.under(field) from None


def each(field: str, convert: Callable[[Given], Made], values: Iterable[Given]) -> tuple[Made, ...]:
    return tuple(at(f"{field}[{index}]", convert, value) for index, value in enumerate(values))


def one_of(field: str, value: str, allowed: Collection[str]) -> str:
    if value not in allowed:
        raise FieldError(field, f"must be one of {', '.join(allowed)}, not {value!r}")
    return value
