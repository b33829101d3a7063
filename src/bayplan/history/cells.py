"""Numbers, lengths of time and dates, as programs and spreadsheets spell them. Each function raises ValueError."""

import re
from datetime import UTC, datetime, timedelta

from bayplan.model.clock import DAY, HOUR, MINUTE, SECOND, Millis
from bayplan.model.quantity import MEMORY, amount
from bayplan.objects.times import parse_duration

LARGEST = 1e20  # above any date in nanoseconds
TIME_UNITS: dict[str, float] = {"ns": 1e-6, "us": 1e-3, "ms": 1, "s": SECOND, "m": MINUTE, "h": HOUR, "d": DAY}
DATE_ORDERS = ("dmy", "mdy")
BLANKS = frozenset(
    {"", "-", "na", "n/a", "#n/a", "nan", "nat", "null", "(null)", "\\n", "none", "unknown", "invalid"}
    | {"unlimited", "infinite", "inf", "partition_limit"}
)
"""What stands in a cell of numbers or times that has no value, in lower case."""

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_GROUPED = re.compile(r"-?[1-9]\d{0,2}([,. '\u2019\u00a0\u202f])\d{3}(?:\1\d{3})*(?:(?!\1)[.,](\d+))?")
_EITHER = re.compile(r"-?[1-9]\d{0,2}[.,]\d{3}")
_CLOCK = re.compile(r"(?:(\d+)(?:-| days?,? ))?(?:(\d+):)?(\d+):(\d\d(?:[.,]\d+)?)")
_BYTES = re.compile(r"([\d.]+) ?([KMGTP])B?", re.IGNORECASE)
_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_YEAR_LAST = re.compile(r"\s*(\d\d?)[-/](\d\d?)[-/]\d\d")
_DATE = re.compile(
    r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?"
    r"(\d{1,4}|[a-z]{3,9})([-/. ]) ?(\d{1,2}|[a-z]{3,9})[-/., ] ?(\d{1,4})"
    r"(?:(?:t|,? +)(\d{1,2}):(\d\d)(?::(\d\d(?:[.,]\d+)?))? ?([ap]m)?)? ?(?:z|utc|gmt)?([+-]\d\d:?\d\d)?"
)


class AmbiguousError(Exception):
    """A value that can be read in two ways. No row of the file can then be trusted."""


def number(text: str, *, decimal_comma: bool = False) -> float:
    """With `decimal_comma`, the file may come from a place that writes a half as 0,5 and a thousand as 1.000."""
    if text.isdecimal():
        value = float(text)
    elif decimal_comma and _EITHER.fullmatch(text):
        raise AmbiguousError(f"{text!r} may have decimals or thousands; save the file with commas between its columns")
    elif (found := _GROUPED.fullmatch(text)) and not (found[1] == "." and _EITHER.fullmatch(text)):
        value = float(text.replace(found[1], "").replace(",", "."))
    else:
        value = float(text.replace(",", "."))
    if not abs(value) < LARGEST:
        raise ValueError(text)
    return value


def length(text: str) -> Millis:
    """A length of time that states its units: Slurm's [DD-[HH:]]MM:SS, or such as 1h30m."""
    if not (found := _CLOCK.fullmatch(text)):
        return parse_duration(text.replace(" ", ""))
    days, hours, minutes = (int((part or "0")[:20]) for part in found.groups()[:3])
    return days * DAY + hours * HOUR + minutes * MINUTE + round(float(found[4].replace(",", ".")) * SECOND)


def size(text: str) -> int:
    """Bytes, from Kubernetes' 16Gi or Slurm's 16G, which is the same amount."""
    found = _BYTES.fullmatch(text)
    return amount(MEMORY, f"{found[1]}{found[2].upper()}i" if found else text.replace(" ", "").removesuffix("B"))


def date(text: str, order: str | None) -> Millis:
    """One with no zone is in UTC. `order` says whether 01/02/2026 has the day first, or the month."""
    try:
        moment = datetime.fromisoformat(text)
    except ValueError:
        moment = _local_date(text, order)
    return ((moment if moment.tzinfo else moment.replace(tzinfo=UTC)) - _EPOCH) // timedelta(milliseconds=1)


def date_orders(text: str) -> set[str]:
    """The orders in which a date such as 13/01/2026 can be read; none for any other text."""
    found = _YEAR_LAST.match(text)
    return {order for order, month in (("mdy", 1), ("dmy", 2)) if found and int(found[month]) <= 12}


def _local_date(text: str, order: str | None) -> datetime:
    if not (found := _DATE.fullmatch(" ".join(text.lower().split()))):
        raise ValueError(text)
    first, mark, second, third, hour, minute, seconds, half, zone = found.groups()
    if len(first) == 4 and first.isdecimal():
        year, month, day = first, second, third
    elif first.isalpha() or (order == "mdy" and not second.isalpha()):
        month, day, year = first, second, third
    elif second.isalpha() or order == "dmy" or mark == ".":
        day, month, year = first, second, third
    else:
        raise AmbiguousError(f"dates such as {text!r} need --date-order dmy or --date-order mdy")
    months = _MONTHS.index(month[:3]) + 1 if month.isalpha() else int(month)
    hours = int(hour) % 12 + 12 * (half == "pm") if half else int(hour or 0)
    years = int(year) if len(year) > 2 else 1970 + (int(year) - 70) % 100
    moment = datetime.fromisoformat(f"{years:04}-{months:02}-{int(day):02}T{hours:02}:{minute or '00'}{zone or ''}")
    return moment + timedelta(seconds=float((seconds or "0").replace(",", ".")))
