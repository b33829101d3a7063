"""Kueue's `waitForPodsReady`: the `PodsReady` condition, and the eviction of a job whose pods are late."""

from collections.abc import Collection

from bayplan.controllers.context import Context
from bayplan.controllers.outbox import Subject
from bayplan.controllers.pod.state import TrackedPod
from bayplan.frontends.kueue.workload_status import NOT_READY, PODS_READY, RECOVERING, STARTING, Eviction
from bayplan.frontends.kueue.workloads import StoredWorkload
from bayplan.jobs.base import Job
from bayplan.model.clock import SECOND, Millis
from bayplan.model.settings import PodsReady
from bayplan.objects.conditions import find, since
from bayplan.objects.times import spell_duration

_GRACE = 30 * SECOND  # a job that works through many pods has one starting most of the time


class Readiness:
    """Lives as long as one admission. Its timeouts run from what is stored, so a restart does not renew them."""

    def __init__(self, context: Context, subject: Subject, rules: PodsReady) -> None:
        self._context = context
        self._subject = subject
        self._rules = rules
        self._first_seen = context.now
        self._unready_since: Millis | None = None
        self._furthest = -1  # the most pods bound, plus those ready, since it was last ready
        self._progressed: Millis = 0
        self.ready = False
        self.to_write: bool | None = None  # what the condition should be changed to

    def check(self, job: Job | None, stored: StoredWorkload, pods: Collection[TrackedPod], due: int) -> Eviction | None:
        """Only the `due` pods, which could exist now, are waited for."""
        assert stored.admission
        context, rules = self._context, self._rules
        ready = sum(pod.facts.ready and not pod.facts.deleted for pod in pods)
        condition = find(stored.conditions, PODS_READY)
        noted = bool(condition and condition.status == "True")
        bound = sum(bool(pod.facts.node) and not pod.facts.deleted for pod in pods)
        if job:
            # Pods that end quickly may never all be ready at once.
            all_there = len(pods) == ready and job.has_ended_pods
            waited_for = max(due, bound, any(stored.counts))
            self.ready = ready >= min(waited_for, sum(stored.counts)) or all_there or (ready > 0 and job.healthy)
        else:  # an outside integration says so itself; for one that never does, the pods that name it speak
            silent = not condition or condition.message == (stored.facts.pods_ready_reset or None)
            all_due = ready >= sum(stored.counts) or context.now >= stored.admission.at + rules.timeout
            self.ready = noted or (silent and all_due and 0 < ready == len(pods))
        self.to_write = True if self.ready and not noted else None
        if self.ready:
            self._unready_since, self._furthest = None, 0
            return None
        if (reached := ready + sum(bool(pod.facts.node) for pod in pods)) > self._furthest:
            newest = max((pod.facts.created for pod in pods if pod.facts.node), default=0)
            self._progressed, self._furthest = context.now if self._furthest >= 0 else newest, reached
        if not noted and not (condition and condition.reason == RECOVERING):
            return self._after(stored.admission.at, rules.timeout, "were not all ready", STARTING)
        if rules.recovery_timeout is None:
            return None
        if not noted:
            return self._after(since(condition), rules.recovery_timeout, "did not become ready again", RECOVERING)
        self._unready_since = self._unready_since or context.now
        if context.reached(self._subject, self._unready_since + min(_GRACE, rules.recovery_timeout)):
            self.to_write = False
        return None

    def _after(self, start: Millis, timeout: Millis, what: str, cause: str) -> Eviction | None:
        start = max(start, self._progressed)
        # Pods that could not be bound while the scheduler was down get a moment to start.
        if not self._context.reached(self._subject, max(start + timeout, self._first_seen + min(timeout, _GRACE))):
            return None
        message = f"Its pods {what} within {spell_duration(timeout)}"
        return Eviction(NOT_READY, message, back_off=True, underlying_cause=cause)
