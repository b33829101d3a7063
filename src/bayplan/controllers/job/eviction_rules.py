"""The rules for which an admitted job is evicted or deactivated, and how long an ended one is kept."""

from collections.abc import Collection

from bayplan.controllers.context import Context
from bayplan.controllers.explain.rivals import described
from bayplan.controllers.job import checks
from bayplan.controllers.job.overstay import Overstay
from bayplan.controllers.job.readiness import Readiness
from bayplan.controllers.job.state_machine import Timer
from bayplan.controllers.job.surplus import declared
from bayplan.controllers.outbox import Subject
from bayplan.controllers.pod.state import TrackedPod
from bayplan.frontends.kueue.time_limits import admitted_limit, ran_out
from bayplan.frontends.kueue.workload_status import (
    OUT_OF_TIME,
    Eviction,
    deactivated,
    deactivated_because,
    deactivated_by_another,
)
from bayplan.frontends.kueue.workloads import MOST_PODS, StoredWorkload
from bayplan.jobs.base import Job
from bayplan.model.clock import SECOND, Millis
from bayplan.model.queues import StopPolicy
from bayplan.model.settings import Settings
from bayplan.model.workload import Admission, Workload
from bayplan.objects.conditions import holding, since
from bayplan.objects.defaulting import MissingReference
from bayplan.objects.errors import FieldError
from bayplan.objects.times import spell_duration
from bayplan.scheduler.view import RunView


class EvictionRules:
    """Time limits, readiness, admission checks, stopped queues and changes of size, for one admission."""

    def __init__(self, context: Context, subject: Subject) -> None:
        self._context = context
        self._subject = subject
        self.readiness: Readiness | None = None
        self.deactivation: Eviction | None = None  # why it must be deactivated
        self._overstay = Overstay(context, subject)
        self._stopping = False  # all of its pods are on their way out

    def breach(
        self,
        job: Job | None,
        stored: StoredWorkload,
        pods: Collection[TrackedPod] | None,
        due: int,
        timers: Collection[Timer],
    ) -> Eviction | None:
        """Why it must stop, if it must. `pods` is None where none are waited for here; `due` could exist now."""
        admission, context = stored.admission, self._context
        assert admission
        self._stopping = bool(pods) and all(pod.facts.deleted for pod in pods or ())
        unready, rules = None, context.settings.pods_ready
        if rules and Timer.PODS_READY in timers and pods is not None and not (job and job.outcome):
            self.readiness = self.readiness or Readiness(context, self._subject, rules)
            unready = self.readiness.check(job, stored, pods, due)
        if Timer.TIME_LIMIT in timers and self._out_of_time(stored, admission):
            because = ran_out(admitted_limit(stored))
            self.deactivation = deactivated(OUT_OF_TIME, because)
        elif unready and rules and rules.most_requeues is not None and stored.requeues >= rules.most_requeues:
            because = f"its pods were not ready in time on {stored.requeues + 1} tries"
            self.deactivation = deactivated("RequeuingLimitExceeded", because)
        else:
            self.deactivation = checks.rejection(stored)
        if not stored.active:
            return self.deactivation or deactivated_by_another(stored)
        if self.deactivation:  # `spec.active` is cleared first
            return None
        return (
            self._drained(stored, admission) or self._resized(job, stored, admission) or checks.retry(stored) or unready
        )

    def as_promised(self, workload: Workload, stored: StoredWorkload) -> Workload:
        """The workload with the time limit that backfill counted on."""
        return self._overstay.as_allowed(workload, stored)

    def overstay(self, run: RunView) -> Eviction | None:
        """The eviction of a backfilled job that now delays a reservation. Call once all jobs are synced."""
        if not (reservation := self._overstay.keeps_waiting(run, stopping=self._stopping)):
            return None
        limit = spell_duration(run.workload.time_limit or 0)
        holder = described(self._context.view, reservation.workload, run.workload)
        return Eviction("Overstayed", f"It started for at most {limit}, on capacity reserved for {holder}")

    def _out_of_time(self, stored: StoredWorkload, admission: Admission) -> bool:
        if not (limit := admitted_limit(stored)):
            return False
        return self._context.reached(self._subject, admission.at + (limit - stored.seconds_run) * SECOND)

    def _drained(self, stored: StoredWorkload, admission: Admission) -> Eviction | None:
        """A queue that only holds lets admitted jobs run on, but admits none whose checks are still running."""
        layout = self._context.view.layout
        stops = (StopPolicy.DRAIN,) if stored.admitted else (StopPolicy.DRAIN, StopPolicy.HOLD)
        drains = ", and drains" if stored.admitted else ""
        local_queue = layout.local_queues.get(f"{stored.metadata.namespace}/{stored.spec.queue_name}")
        if local_queue and local_queue.stop in stops:
            return Eviction("LocalQueueStopped", f"LocalQueue {local_queue.name} is stopped{drains}")
        if (queue := layout.queues.get(admission.queue or "")) and queue.stop in stops:
            return Eviction("ClusterQueueStopped", f"ClusterQueue {queue.name} is stopped{drains}")
        return None

    def _resized(self, job: Job | None, stored: StoredWorkload, admission: Admission) -> Eviction | None:
        asked, related, granted = stored.spec.pod_sets, self._context.related, [g.count for g in admission.grants]
        try:
            if job and (first := declared(stored)):
                changed = job.resized(first, [each.count for each in first], related)
            elif job and job.elastic:
                too_many = sum(each.count for each in job.pod_sets(related)) > MOST_PODS
                changed = too_many or job.reshaped(asked, related)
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
