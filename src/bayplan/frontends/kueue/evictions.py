"""A Workload's `schedulingStats.evictions`, which also tell why it has just been evicted."""

from contextlib import suppress
from typing import NamedTuple

from bayplan.frontends.kueue.workloads import StoredWorkload
from bayplan.objects.errors import FieldError
from bayplan.objects.meta import Wire, decode_at


class Evicted(NamedTuple):
    reason: str
    underlying_cause: str
    first: bool  # of this Workload, for this reason and cause


class Tally(Wire, frozen=True):
    reason: str
    count: int
    underlying_cause: str = ""


def tallies(stored: StoredWorkload | None) -> tuple[Tally, ...]:
    with suppress(FieldError):
        if stored:
            return decode_at(stored.whole.status, "schedulingStats.evictions", tuple[Tally, ...], ())
    return ()


def newest_eviction(old: StoredWorkload | None, new: StoredWorkload) -> Evicted:
    """From the tally that has risen, or where none has, from the condition."""
    before = tallies(old)
    if risen := next((each for each in tallies(new) if each not in before), None):
        return Evicted(risen.reason, risen.underlying_cause, risen.count == 1)
    reason, _, cause = (new.evicted.reason if new.evicted else "").partition("DueTo")
    return Evicted(reason, cause, False)
