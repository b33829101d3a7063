"""Checks that several of Kueue's objects share."""

import re
from collections.abc import Hashable
from typing import Any

from bayplan.objects.errors import FieldError
from bayplan.objects.strict import SUBDOMAIN

_WORD = r"[A-Za-z0-9](?:[-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?"
_LABEL_KEY = re.compile(rf"(?:(?=[^/]{{1,253}}/){SUBDOMAIN}/)?{_WORD}")
_LABEL_VALUE = re.compile(f"(?:{_WORD})?")
_WORD_RULE = "at most 63 letters, digits, '-', '_' and '.', with a letter or digit at each end"


def check_label_key(key: str, field: str) -> None:
    if not _LABEL_KEY.fullmatch(key):
        raise FieldError(field, f"{key!r} must be {_WORD_RULE}, after an optional prefix such as example.com/")


def check_label_value(value: str, field: str) -> None:
    if not _LABEL_VALUE.fullmatch(value):
        raise FieldError(field, f"{value!r} must be {_WORD_RULE}")


def check_labels(labels: dict[str, str], field: str) -> None:
    for key, value in labels.items():
        check_label_key(key, field)
        check_label_value(value, f"{field}[{key}]")


def note_once(value: Hashable, seen: set[Any], field: str) -> None:
    if value in seen:
        raise FieldError(field, f"{value!r} is listed twice")
    seen.add(value)
