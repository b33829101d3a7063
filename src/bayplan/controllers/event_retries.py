"""Events that the API server could not take are written later."""

from bayplan.controllers.context import Context
from bayplan.controllers.outbox import Subject
from bayplan.controllers.writes import Failure, Write
from bayplan.model.clock import HOUR, SECOND
from bayplan.objects.times import parse_time

PAUSE = 10 * SECOND
LIFETIME = HOUR  # for which the API server keeps an Event, by default


class EventRetries(Subject):
    """The backoff timer for Events whose write failed."""

    def __init__(self, context: Context) -> None:
        super().__init__()
        self._context = context
        self._due = 0

    def failed(self, write: Write, failure: Failure) -> None:
        context = self._context
        if not (failure.outcome_unknown or failure.status == 429):
            return
        if context.now < parse_time(write.body["lastTimestamp"]) + LIFETIME:
            context.events.set_aside(write)
            if self._due <= context.now:
                self._due = context.now + PAUSE
            context.touch(self)

    def sync(self) -> None:
        if self._context.reached(self, self._due):
            self._context.events.try_again()
