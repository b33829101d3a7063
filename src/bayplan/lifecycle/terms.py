"""The terms on which an admitted job runs, and how long an ended one is kept."""

from collections.abc import Collection

from bayplan.formats.conditions import holding, since
from bayplan.formats.defaulting import MissingReference
from bayplan.formats.errors import FieldError
from bayplan.formats.jobs.base import Job
from bayplan.formats.kueue.workload_status import Eviction, deactivated, deactivated_because
from bayplan.formats.kueue.workloads import StoredWorkload
from bayplan.lifecycle import checks
from bayplan.lifecycle.context import Context
from bayplan.lifecycle.outbox import Subject
from bayplan.lifecycle.pods import TrackedPod
from bayplan.lifecycle.readiness import Readiness
from bayplan.model.clock import SECOND, Millis
from bayplan.model.queues import Stop
from bayplan.model.settings import Settings
from bayplan.model.workload import Admission


class Terms:
    """Lives as long as one admission."""

    def __init__(self, context: Context, subject: Subject) -> None:
        self._context = context
        self._subject = subject
        self.readiness: Readiness | None = None
        self.deactivation = ""  # why it must be deactivated

    def breach(self, job: Job | None, stored: StoredWorkload, pods: Collection[TrackedPod] | None) -> Eviction | None:
        """Why it must stop, if it must. `pods` is None where they run in another cluster."""
        admission, context = stored.admission, self._context
        assert admission
        unready = None
        if (rules := context.settings.pods_ready) and job and stored.admitted and pods is not None and not job.outcome:
            self.readiness = self.readiness or Readiness(context, self._subject, rules)
            unready = self.readiness.check(job, stored, pods)
        if self._out_of_time(stored, admission):
            self.deactivation = f"its time limit of {stored.spec.maximum_execution_time_seconds} seconds ran out"
        elif unready and rules and rules.most_requeues is not None and stored.requeues >= rules.most_requeues:
            self.deactivation = f"its pods were not ready in time on {stored.requeues + 1} tries"
        else:
            self.deactivation = checks.rejection(stored)
        if not stored.active:
            return deactivated(self.deactivation)
        if self.deactivation:  # `spec.active` is cleared first
            return None
        return (
            self._drained(stored, admission) or self._resized(job, stored, admission) or checks.retry(stored) or unready
        )

    def _out_of_time(self, stored: StoredWorkload, admission: Admission) -> bool:
        if not (limit := stored.spec.maximum_execution_time_seconds) or not stored.admitted:
            return False
        return self._context.reached(self._subject, admission.at + (limit - stored.seconds_run) * SECOND)

    def _drained(self, stored: StoredWorkload, admission: Admission) -> Eviction | None:
        layout = self._context.engine.world.layout
        inlet = layout.inlets.get(f"{stored.metadata.namespace}/{stored.spec.queue_name}")
        if inlet and inlet.stop is Stop.DRAIN:
            return Eviction("LocalQueueStopped", f"LocalQueue {inlet.name} is stopped, and drains")
        if (queue := layout.queues.get(admission.queue or "")) and queue.stop is Stop.DRAIN:
            return Eviction("ClusterQueueStopped", f"ClusterQueue {queue.name} is stopped, and drains")
        return None

    def _resized(self, job: Job | None, stored: StoredWorkload, admission: Admission) -> Eviction | None:
        asked, related, granted = stored.spec.pod_sets, self._context.related, [g.count for g in admission.grants]
        try:
            if job and job.elastic:
                changed = job.reshaped(asked, related)
            else:
                changed = bool(job and job.resized(asked, granted, related))
        except (FieldError, MissingReference):
            return None  # what it was admitted as still stands
        message = f"It was admitted for {sum(granted)} pods, and its size has changed"
        return Eviction("SizeChanged", message) if changed else None


def kept_until(stored: StoredWorkload, settings: Settings) -> Millis | None:
    """When a finished Workload, or a job that bayplan deactivated, is deleted."""
    if settings.keep_finished is not None and stored.finished:
        return since(holding(stored.conditions, "Finished")) + settings.keep_finished
    if settings.keep_deactivated is not None and not stored.admission and deactivated_because(stored):
        return since(stored.evicted) + settings.keep_deactivated
    return None
