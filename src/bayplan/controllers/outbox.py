"""The work queue for API writes. Each is built only when its turn comes, so it is never stale or made twice."""

from collections.abc import Callable
from dataclasses import dataclass
from enum import IntEnum

from bayplan.controllers.workqueue import Item, WorkQueue
from bayplan.controllers.writes import Failure, Write
from bayplan.model.clock import Millis
from bayplan.model.refusals import Refusal
from bayplan.objects.meta import Kind, Meta

MOST_LOOKS = 16
"""Chores looked at in one call. After a start every waiting job has one, and hardly any needs a write."""


class Lane(IntEnum):
    """Lower lanes go first. From STATUS on they hold chores: status writes that no pod waits for."""

    UNDER_WAY = 0
    DECIDED = 1
    ROUTINE = 2
    STATUS = 3
    REASON = 4


@dataclass(slots=True)
class Trouble:
    """The last time that a subject was set aside after a fault in bayplan."""

    refusal: Refusal | None  # None once it is being tried again
    version: object  # the subject's, at the time
    backoff: Millis
    until: Millis
    repeats: int = 0


class Subject(Item):
    """An object, or a few that belong together, with at most one write in flight."""

    __slots__ = ("alarm", "missed", "trouble")

    def __init__(self) -> None:
        super().__init__()
        self.alarm: Millis | None = None
        self.missed: Lane | None = None  # a chore whose turn came while it could not write
        self.trouble: Trouble | None = None

    def sync(self) -> Lane | None:
        """Bring the engine in line with what has been observed. The lane to wait in, if a write may be due."""
        return None

    def next_write(self) -> Write | None:
        return None

    def next_chore(self) -> Write | None:
        return None

    def written(self, write: Write) -> None:
        pass

    def failed(self, write: Write, failure: Failure) -> None:
        pass

    # Being set aside, which is `containment.py`'s doing

    @property
    def aside(self) -> Refusal | None:
        return self.trouble.refusal if self.trouble else None

    @property
    def about(self) -> tuple[Kind, Meta] | None:
        """The object whose conditions and Events report the fault."""
        return None

    @property
    def engine_key(self) -> str:
        return ""

    @property
    def version(self) -> object:
        """Changes when another try is due, and never through `next_notice`."""
        return None

    def step_aside(self) -> None:
        """Give up what is only decided, and keep what runs. It must not rely on `sync`, which may be what failed."""

    def retry(self) -> None:
        """Before the sync that ends its time aside."""

    def next_notice(self) -> Write | None:
        """The write that has its conditions say whether it is set aside."""
        return None


class Outbox:
    def __init__(self) -> None:
        self._lanes: list[WorkQueue[Subject]] = [WorkQueue() for _ in Lane]
        self._urgent = self._lanes[: Lane.STATUS]

    def want(self, subject: Subject, lane: Lane) -> None:
        self._lanes[lane].add(subject)

    def withdraw(self, subject: Subject, lane: Lane) -> None:
        self._lanes[lane].discard(subject)

    @property
    def urgent(self) -> bool:
        """Whether any write but a chore may be due."""
        return any(self._urgent)

    def waiting(self, lane: Lane) -> int:
        return len(self._lanes[lane])

    def take(
        self, lane: Lane, now: Millis, write_for: Callable[[Subject, Lane], Write | None]
    ) -> tuple[Subject, Write] | None:
        waiting = self._lanes[lane]
        left = max(0, len(waiting) - MOST_LOOKS) if lane >= Lane.STATUS else 0
        while len(waiting) > left:
            subject = waiting.pop()
            if subject.busy or subject.not_before > now:
                # It is synced again, and so comes back, when its write or its backoff ends.
                subject.missed = lane if lane >= Lane.STATUS else subject.missed
            elif write := write_for(subject, lane):
                subject.busy = True
                return subject, write
        return None
