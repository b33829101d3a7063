"""How long recent jobs ran, by user and by queue, and the estimates that follow for jobs with no time limit."""

from enum import IntEnum
from typing import Annotated, NamedTuple

from msgspec import Meta, Struct

from bayplan.model.clock import HOUR, SECOND, Millis
from bayplan.model.workload import Workload

PERIOD, PERIOD_RUNS = 7 * 24 * HOUR, 8
"""A period lasts at least this long and this many runs. The longest run is remembered for its period and the next."""

USER_WINDOW, QUEUE_WINDOW = 8, 64
"""About how many runs a mean is taken over."""

MOST_NAMES, LONGEST_NAME = 1000, 128
"""Users that are remembered, and as many queues. The one whose last run is oldest is forgotten first."""

_Number = Annotated[int, Meta(ge=0, le=2**53)]
_Length = Annotated[int, Meta(ge=1, le=2**53)]


class Basis(IntEnum):
    """What a plan takes a job with no time limit to run for. Each counts on sooner ends than the one before."""

    LIMITS = 0  # for ever
    LONGEST = 1  # as long as its user's longest recent run
    TYPICAL = 2  # as long as their mean


class Recent(Struct, frozen=True, gc=False, array_like=True):
    """A summary of the recent runs of one user or queue. It is stored, so its fields keep their order."""

    mean: _Length
    typical: _Length  # the mean as of `typical_at`
    typical_at: _Number
    period_start: _Number
    period_runs: _Number = 0
    period_longest: _Number = 0
    earlier_longest: _Number = 0  # of the period before

    @property
    def longest(self) -> Millis:
        return max(self.period_longest, self.earlier_longest, self.typical)

    def after(self, length: Millis, now: Millis, window: int) -> "Recent":
        start, runs, longest, earlier = self.period_start, self.period_runs, self.period_longest, self.earlier_longest
        if runs >= PERIOD_RUNS and now >= start + PERIOD:
            start, runs, longest, earlier = now, 0, 0, longest
        weight = window if earlier else min(window, runs + 1)
        mean = self.mean + (length - self.mean) // weight
        typical, at = self.typical, self.typical_at
        # A new value has all of these jobs planned again, which must not happen at each of a thousand endings.
        if mean != typical and (weight < window or 8 * (now - at) >= min(mean, typical)):
            typical, at = mean, now
        return Recent(mean, typical, at, start, runs + 1, max(longest, length), earlier)


class Estimate(NamedTuple):
    """For one user's jobs in one queue."""

    typical: Millis
    longest: Millis  # of the user's recent runs
    most: Millis  # of the user's and the queue's

    def length(self, basis: Basis, age: Millis = 0) -> Millis | None:
        """How long a job that has run for `age` is expected to run in all. None: it may never end.

        A typical length that is outlived doubles. Past the longest come the queue's longest, and then twice that.
        """
        if basis is Basis.LIMITS or age >= 2 * self.most:
            return None
        bound = self.longest if age < self.longest else self.most if age < self.most else 2 * self.most
        if basis is Basis.LONGEST:
            return bound
        return min(bound, self.typical << (max(0, age) // self.typical).bit_length())


class RunTimes(Struct, omit_defaults=True):
    """All that has been learned. The dicts are in the order of each name's last run."""

    everyone: Recent | None = None
    queues: dict[str, Recent] = {}  # pods with no queue are under the empty name
    users: dict[str, Recent] = {}

    def learn(self, user: str, queue: str, length: Millis, now: Millis) -> None:
        length = max(SECOND, length)
        first = Recent(length, length, now, now)
        self.everyone = (self.everyone or first).after(length, now, QUEUE_WINDOW)
        for known, name, window in (self.queues, queue, QUEUE_WINDOW), (self.users, user, USER_WINDOW):
            known[name] = known.pop(name, first).after(length, now, window)
            if len(known) > MOST_NAMES:
                del known[next(iter(known))]

    def estimate(self, user: str, queue: str) -> Estimate | None:
        """From the user's runs, or else the queue's, or else anyone's. None until some job has ended."""
        if not (around := self.queues.get(queue) or self.everyone):
            return None
        own = self.users.get(user) or around
        longest = own.longest
        return Estimate(own.typical, longest, max(longest, around.longest))

    def longest_in(self, queue: str) -> Millis:
        recent = self.queues.get(queue) or self.everyone
        return recent.longest if recent else 0

    def copy(self) -> "RunTimes":
        return RunTimes(self.everyone, dict(self.queues), dict(self.users))


def submitter(workload: Workload) -> str:
    """The name that its runs are remembered under: its recorded user, or else its namespace."""
    return workload.user[:LONGEST_NAME] or f"namespace {workload.namespace}"
