"""A running job whose time limit is raised, and which may have been backfilled into another's reservation."""

from msgspec.structs import replace

from bayplan.controllers.context import Context
from bayplan.controllers.outbox import Subject
from bayplan.frontends.kueue.workloads import StoredWorkload
from bayplan.model.clock import SECOND, Millis
from bayplan.model.workload import Workload
from bayplan.scheduler.view import ReservationView, RunView


class Overstay:
    """A job's own deadline can be raised, and starts again when it is resumed.

    It gets the added time by the rule of backfill: only if that delays no job that had a reservation when it started.
    """

    def __init__(self, context: Context, subject: Subject) -> None:
        self._context = context
        self._subject = subject
        self._allowed: Millis | None = 0  # the limit that plans count on; 0 until it has been read from the Workload
        self._wanted: Workload | None = None  # as it asks to run, while that is for longer than it is allowed
        self._overrun: Millis | None = None  # a `run_limit` that it has run past, so that its end is unknown

    def as_allowed(self, workload: Workload, stored: StoredWorkload) -> Workload:
        granted = stored.facts.time_limit_seconds * SECOND
        if self._allowed == 0:
            self._allowed = granted or None
        elif self._allowed:  # an admin's extension is granted whomever it delays
            self._allowed = max(self._allowed, granted)
        if self._overrun and workload.run_limit == self._overrun:
            workload = replace(workload, run_limit=None)
        raised = self._allowed and (workload.time_limit is None or workload.time_limit > self._allowed)
        self._wanted = workload if raised else None
        return replace(workload, run_limit=self._allowed) if raised else workload

    def keeps_waiting(self, run: RunView, *, stopping: bool) -> ReservationView | None:
        """The reservation for which it must now be evicted, if any. Call once all jobs are synced."""
        context, engine, wanted = self._context, self._context.engine, self._wanted
        if run.deadline is None or stopping:
            return None
        over = context.reached(self._subject, run.deadline + context.settings.repair_timeout)
        if not wanted:
            if over and run.workload.run_limit == run.workload.time_limit:
                self._overrun = run.workload.run_limit
                context.touch(self._subject)
            return None
        end = None if wanted.time_limit is None else run.since + wanted.time_limit
        if delayed := engine.view.delayed_by(run.workload.key, end):
            return delayed if over else None
        self._allowed = wanted.time_limit
        engine.extend(run.workload.key, wanted.run_limit)  # at once, or the next job to ask would count on its end
        context.touch(self._subject)
        return None
