"""Timestamps, durations, and the annotations that set virtual time."""

import math
import re
from collections.abc import Mapping
from datetime import UTC, datetime, timedelta
from fractions import Fraction
from functools import lru_cache

from msgspec import Struct

from bayplan.model.clock import DAY, HOUR, MINUTE, SECOND, Millis
from bayplan.objects.errors import FieldError

SUBMIT_AT = "bayplan.dev/submit-at"
RUN_FOR = "bayplan.dev/run-for"
END_AT = "bayplan.dev/end-at"

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_FIRST_TIME: Millis = -62_135_596_800 * SECOND
LAST_TIME: Millis = 253_402_300_799 * SECOND
"""The end of the year 9999. RFC 3339 can spell nothing later."""

_MICRO = Fraction(1, 1000)
_UNITS: dict[str, Fraction | int] = {
    "ns": _MICRO / 1000,
    "us": _MICRO,
    "\u00b5s": _MICRO,
    "\u03bcs": _MICRO,
    "ms": 1,
    "s": SECOND,
    "m": MINUTE,
    "h": HOUR,
    "d": DAY,
}
_PART = re.compile(rf"(\d{{1,19}}(?:\.\d{{0,19}})?|\.\d{{1,19}})({'|'.join(_UNITS)})", re.ASCII)
_WHOLE_SECONDS = re.compile(r"[0-9]{1,9}s")
_LONGEST: Millis = 2**63 // 10**6  # Go's own limit, about 292 years


@lru_cache(maxsize=4096)
def parse_time(text: str) -> Millis:
    """Raises ValueError."""
    moment = datetime.fromisoformat(text)
    if moment.tzinfo is None:
        raise ValueError(f"{text!r} is not a timestamp, such as 2026-01-31T09:00:00Z")
    return (moment - _EPOCH) // timedelta(milliseconds=1)


@lru_cache(maxsize=64)
def spell_time(moment: Millis) -> str:
    """Time limits can add up to more than a timestamp holds, so it stops at the years 1 and 9999."""
    moment = max(_FIRST_TIME, min(moment, LAST_TIME))
    precision = "milliseconds" if moment % SECOND else "seconds"
    return (_EPOCH + timedelta(milliseconds=moment)).isoformat(timespec=precision).replace("+00:00", "Z")


@lru_cache(maxsize=4096)
def parse_duration(text: str) -> Millis:
    """A Go duration that is not negative, or one with days, rounded up to a millisecond. Raises ValueError."""
    if _WHOLE_SECONDS.fullmatch(text):  # as in nearly every generated input
        return int(text[:-1]) * SECOND
    body = text.strip().removeprefix("+")
    if body != "0" and (not body or _PART.sub("", body)):
        raise ValueError(f"{text!r} is not a duration of zero or more, such as 90s, 1h30m or 7d")
    parts = ((Fraction if "." in number else int)(number) * _UNITS[unit] for number, unit in _PART.findall(body))
    total: Millis = math.ceil(sum(parts))
    if total > _LONGEST:
        raise ValueError(f"{text!r} is longer than 292 years")
    return total


def parse_go_duration(text: str) -> Millis:
    """For a field that a Go program reads too, and so has no days. Raises ValueError."""
    if "d" in text:
        raise ValueError(f"{text!r} is not a duration of zero or more, such as 90s or 1h30m")
    return parse_duration(text)


def spell_duration(length: Millis) -> str:
    hours, rest = divmod(length, HOUR)
    minutes, rest = divmod(rest, MINUTE)
    parts = ((hours, "h"), (minutes, "m"), (rest / SECOND if rest % SECOND else rest // SECOND, "s"))
    return "".join(f"{number}{unit}" for number, unit in parts if number) or "0s"


class Timing(Struct, frozen=True):
    submit_at: Millis = 0
    run_for: Millis | None = None
    end_at: Millis | None = None


def timing_of(annotations: Mapping[str, str]) -> Timing:
    def read(key: str) -> Millis | None:
        try:
            return parse_duration(annotations[key]) if key in annotations else None
        except ValueError as error:
            raise FieldError(f"metadata.annotations[{key}]", str(error)) from None

    return Timing(read(SUBMIT_AT) or 0, read(RUN_FOR), read(END_AT))
