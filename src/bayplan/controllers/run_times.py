"""Keeps the run times that the scheduler has learned in their ConfigMap, and gives them back after a restart."""

from bayplan.controllers.context import Context
from bayplan.controllers.outbox import Lane, Subject
from bayplan.controllers.writes import Failure, Verb, Write
from bayplan.model.clock import MINUTE, Millis
from bayplan.model.run_times import RunTimes
from bayplan.objects.run_times import NAME, RUN_TIMES, run_times_manifest

INTERVAL = MINUTE
"""The least time between two writes, and so the most that a restart forgets."""

AFTER_REFUSAL = 30 * MINUTE
"""The pause if the namespace or the right is missing. Estimates work meanwhile, but do not outlast the process."""


class StoredRunTimes(Subject):
    def __init__(self, context: Context) -> None:
        super().__init__()
        self._context = context
        self._saved = self._sent = self._seen = context.view.learned
        self._writes = False  # from the first write on, what the watch brings is that write or an older one
        self._due: Millis = 0

    def put(self, key: str, stored: RunTimes | None) -> None:
        """None: the ConfigMap has been deleted, which is how an admin has everything forgotten."""
        context = self._context
        if key != f"{context.settings.namespace}/{NAME}":
            if stored is not None:
                context.warnings.append(f"ConfigMap {key}: is ignored outside namespace {context.settings.namespace}")
        elif stored is None or not self._writes:
            context.engine.set_run_times(stored or RunTimes())
            self._saved = self._sent = self._seen = context.view.learned

    def review(self) -> None:
        """Not for a simulation, which an alarm would lengthen. Its driver asks for `unsaved` instead."""
        if self._seen != (learned := self._context.view.learned):
            self._seen = learned
            self._context.touch(self)

    def sync(self) -> Lane | None:
        context = self._context
        due = self._saved != context.view.learned and context.reached(self, self._due)
        return Lane.STATUS if due else None

    def next_chore(self) -> Write | None:
        return self.unsaved() if self._context.now >= self._due else None

    def unsaved(self) -> Write | None:
        """The write that stores what has been learned since the last one, if anything has."""
        context, namespace = self._context, self._context.settings.namespace
        if self._saved == context.view.learned:
            return None
        self._sent, self._due, self._writes = context.view.learned, context.now + INTERVAL, True
        body = run_times_manifest(context.view.run_times, namespace)
        return Write(Verb.APPLY, RUN_TIMES, namespace, NAME, body, manager="bayplan")

    def written(self, write: Write) -> None:
        self._saved = self._sent

    def failed(self, write: Write, failure: Failure) -> None:
        if failure.refused or failure.status == 404:
            self._due = self._context.now + AFTER_REFUSAL
