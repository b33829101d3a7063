"""A CronJob's `schedule`, as Kubernetes reads it."""

import re
from bisect import bisect_right
from datetime import date, datetime, timedelta, tzinfo
from functools import lru_cache

from msgspec import Struct

from bayplan.model.clock import HOUR, SECOND, Millis
from bayplan.objects.times import parse_go_duration

_NAMED = {
    "@yearly": "0 0 1 1 *",
    "@annually": "0 0 1 1 *",
    "@monthly": "0 0 1 * *",
    "@weekly": "0 0 * * 0",
    "@daily": "0 0 * * *",
    "@midnight": "0 0 * * *",
    "@hourly": "0 * * * *",
}
_FIELDS = (
    ("minute", 0, 59, ""),
    ("hour", 0, 23, ""),
    ("day of the month", 1, 31, ""),
    ("month", 1, 12, "jan feb mar apr may jun jul aug sep oct nov dec"),
    ("day of the week", 0, 6, "sun mon tue wed thu fri sat"),
)
_RANGE = re.compile(r"(?:[*?]|(\w{1,9})(?:-(\w{1,9}))?)(?:/(\d{1,9}))?", re.ASCII)
_MOST_DAYS = 5 * 366  # Kubernetes gives up after five years too


class Every(Struct, frozen=True):
    """`@every DURATION`, which counts from the last run."""

    period: Millis

    def after(self, moment: Millis) -> Millis:
        return moment // SECOND * SECOND + self.period

    def latest(self, since: Millis, now: Millis) -> Millis | None:
        first = self.after(since)
        return None if first > now else now - (now - first) % self.period


class Calendar(Struct, frozen=True):
    minutes: frozenset[int]
    hours: frozenset[int]
    days: frozenset[int]
    months: frozenset[int]
    weekdays: frozenset[int]
    either_day: bool  # both day fields are restricted, and then one match is enough
    zone: tzinfo

    def after(self, moment: Millis) -> Millis | None:
        first = datetime.fromtimestamp(moment // SECOND, self.zone).date()
        for day in (first + timedelta(days) for days in range(_MOST_DAYS)):
            moments = _moments(self, day)
            if (index := bisect_right(moments, moment)) < len(moments):
                return moments[index]
        return None

    def latest(self, since: Millis, now: Millis) -> Millis | None:
        """The last run that is due after `since` and by `now`."""
        last = datetime.fromtimestamp(now // SECOND, self.zone).date()
        for day in (last - timedelta(days) for days in range(min(_MOST_DAYS, (now - since) // (24 * HOUR) + 3))):
            moments = _moments(self, day)
            if index := bisect_right(moments, now):
                return moments[index - 1] if moments[index - 1] > since else None
        return None


@lru_cache(maxsize=256)
def _moments(calendar: Calendar, day: date) -> list[Millis]:
    """A time that the clocks skip has no run, and one that they repeat has two."""
    matched = day.day in calendar.days, day.isoweekday() % 7 in calendar.weekdays
    if day.month not in calendar.months or not (any if calendar.either_day else all)(matched):
        return []
    found = set()
    for hour in calendar.hours:
        for minute in calendar.minutes:
            for fold in (0, 1):
                local = datetime(day.year, day.month, day.day, hour, minute, tzinfo=calendar.zone, fold=fold)
                if datetime.fromtimestamp(seconds := local.timestamp(), calendar.zone).time() == local.time():
                    found.add(int(seconds) * SECOND)
    return sorted(found)


def parse_schedule(text: str, zone: tzinfo) -> Every | Calendar:
    """Raises ValueError."""
    if text.startswith("@every "):
        return Every(max(SECOND, parse_go_duration(text.removeprefix("@every ")) // SECOND * SECOND))
    if "TZ" in text:
        raise ValueError("cannot name a time zone; set spec.timeZone")
    if len(fields := _NAMED.get(text, text).split()) != len(_FIELDS):
        raise ValueError(f"{text!r} is not five fields, such as '30 2 * * 1-5', or one of {', '.join(_NAMED)}")
    minutes, hours, days, months, weekdays = (
        _values(given, *rule) for given, rule in zip(fields, _FIELDS, strict=True)
    )
    unrestricted = any(
        part in ("*", "?", "*/1", "?/1") for given in (fields[2], fields[4]) for part in given.split(",")
    )
    return Calendar(minutes, hours, days, months, weekdays, not unrestricted, zone)


def _values(text: str, what: str, least: int, most: int, names: str) -> frozenset[int]:
    numbers = {name: least + index for index, name in enumerate(names.split())}

    def number(word: str) -> int:
        return int(word) if word.isdecimal() else numbers.get(word.lower(), -1)

    values: set[int] = set()
    for part in filter(None, text.split(",")):
        if found := _RANGE.fullmatch(part):
            low, high, step = found.groups()
            first = number(low) if low else least
            last = number(high) if high else most if step or not low else first
        if not found or not least <= first <= last <= most or not int(step or 1):
            raise ValueError(f"the {what} must be a number or a range from {least} to {most}, not {part!r}")
        values.update(range(first, last + 1, int(step or 1)))
    return frozenset(values)
