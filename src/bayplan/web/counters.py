"""Kueue's counters and histograms, from the changes of stored Workloads and from the scheduler's attempts."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from prometheus_client import Counter, Histogram, Metric, disable_created_metrics

from bayplan.controllers.controller import Controller
from bayplan.frontends.kueue.evictions import newest_eviction
from bayplan.frontends.kueue.workload_status import PODS_READY, RECOVERING
from bayplan.frontends.kueue.workloads import StoredWorkload
from bayplan.model.clock import SECOND, Millis
from bayplan.objects.conditions import find, holding, moment, since
from bayplan.scheduler.decisions import Admit, Decision


def _doubling(count: int) -> list[float]:
    return [1, *(2.5 * 2**power for power in range(count - 1))]


class _Spec(NamedTuple):
    text: str
    labels: tuple[str, ...]
    buckets: Sequence[float] = ()  # none: a counter


_CLASS, _WHY = ("priority_class",), ("reason", "underlying_cause")
_WAITS = _doubling(14)
_GO_BUCKETS = (0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10)

# Each of these is kept for ClusterQueues, and again for LocalQueues.
_TWINS = {
    "quota_reserved_workloads_total": _Spec("Workloads that got quota", _CLASS),
    "admitted_workloads_total": _Spec("Workloads that were admitted", _CLASS),
    "finished_workloads_total": _Spec("Workloads that finished", _CLASS),
    "evicted_workloads_total": _Spec("Evictions", (*_WHY, *_CLASS)),
    "quota_reserved_wait_time_seconds": _Spec("From creation or requeueing to quota", _CLASS, _WAITS),
    "admission_wait_time_seconds": _Spec("From creation or requeueing to admission", _CLASS, _WAITS),
    "admission_checks_wait_time_seconds": _Spec("From quota to admission", _CLASS, _WAITS),
    "ready_wait_time_seconds": _Spec("From creation or requeueing to ready pods", _CLASS, _WAITS),
    "admitted_until_ready_wait_time_seconds": _Spec("From admission to ready pods", _CLASS, _WAITS),
    "workload_recovery_wait_time_seconds": _Spec("From a pod's failure to ready pods", _CLASS, _WAITS),
    "execution_time_seconds": _Spec("How long a finished Workload ran, over all its runs", _CLASS, _doubling(16)),
}
_SPECS = {
    **{name: spec._replace(labels=("cluster_queue", *spec.labels)) for name, spec in _TWINS.items()},
    **{f"local_queue_{n}": spec._replace(labels=("name", "namespace", *spec.labels)) for n, spec in _TWINS.items()},
    "evicted_workloads_once_total": _Spec("First evictions for each reason", ("cluster_queue", *_WHY, *_CLASS)),
    "pods_ready_to_evicted_time_seconds": _Spec("From ready pods to eviction", ("cluster_queue", *_WHY), _WAITS),
    "workload_eviction_latency_seconds": _Spec("From eviction to freed quota", ("cluster_queue", "reason"), _WAITS),
    "preempted_workloads_total": _Spec("Workloads that were preempted", ("preempting_cluster_queue", "reason")),
    "cohort_subtree_admitted_workloads_total": _Spec("Admissions in the cohort's subtree", ("cohort", *_CLASS)),
    "admission_attempts_total": _Spec("Slices of scheduling", ("result",)),
    "admission_attempt_duration_seconds": _Spec("The length of a round of scheduling", ("result",), _GO_BUCKETS),
    "workload_creation_latency_seconds": _Spec(
        "From a job's creation to its Workload's", ("job_kind",), [0.01 * 2**power for power in range(11)]
    ),
}
_SPECS["admission_wait_time_seconds"] = _SPECS["admission_wait_time_seconds"]._replace(buckets=_doubling(16))


class Counters:
    """Only a leader counts, so `role` never changes."""

    def __init__(self, controller: Controller, role: str) -> None:
        disable_created_metrics()  # type: ignore[no-untyped-call]
        self._controller = controller
        self._role = role
        self._metrics: dict[str, Counter | Histogram] = {}
        for name, (text, labels, buckets) in _SPECS.items():
            named = f"kueue_{name}", text, (*labels, "replica_role")
            self._metrics[name] = (
                Histogram(*named, buckets=buckets, registry=None) if buckets else Counter(*named, registry=None)
            )
        self._series: set[tuple[str, tuple[str, ...]]] = set()

    def collect(self) -> Iterable[Metric]:
        """Safe in any thread."""
        return (family for metric in self._metrics.values() for family in metric.collect())

    def prune(self) -> None:
        """Drop the series of queues and cohorts that no longer exist."""
        view = self._controller.engine.view
        for name, values in list(self._series):
            owner = _SPECS[name].labels[0]
            if (
                (owner == "name" and f"{values[1]}/{values[0]}" not in view.layout.local_queues)
                or (owner == "cohort" and values[0] not in view.cohorts)
                or (owner.endswith("cluster_queue") and values[0] not in view.layout.queues)
            ):
                self._series.remove((name, values))
                self._metrics[name].remove(*values, self._role)

    def attempted(self, decisions: Sequence[Decision], seconds: float) -> None:
        queued = [decision for decision in decisions if decision.admission.queue]
        if decisions and not queued:
            return  # only lone pods were placed
        result = "success" if any(isinstance(decision, Admit) for decision in queued) else "inadmissible"
        self._add("admission_attempts_total", 1, result)
        self._add("admission_attempt_duration_seconds", seconds, result)
        for decision in queued:
            for victim, cause in () if isinstance(decision, Admit) else decision.victims:
                if victim.local_queue is not None:
                    self._add("preempted_workloads_total", 1, decision.admission.queue or "", cause.value)

    def changed(self, old: StoredWorkload | None, new: StoredWorkload | None, now: Millis) -> None:
        """Count one change of a Workload. The initial list is not counted, as it shows what happened earlier."""
        if not new or not self._controller.context.started:
            return
        if not old:
            self._created(new, now)
        view, meta, ref = self._controller.engine.view, new.metadata, new.spec.priority_class_ref
        local_queue = view.layout.local_queues.get(f"{meta.namespace}/{new.spec.queue_name}")
        admission = new.admission or (old.admission if old else None)
        if not (queue := admission.queue if admission else local_queue.queue if local_queue else None):
            return
        rank = ref.name if ref else ""

        def twice(name: str, amount: float, *labels: str) -> None:
            self._add(name, amount, queue, *labels, rank)
            if local_queue:
                self._add(f"local_queue_{name}", amount, local_queue.name, local_queue.namespace, *labels, rank)

        def age(of: Millis) -> float:
            return max(0, now - of) / SECOND

        def became(kind: str) -> bool:
            return bool(holding(new.conditions, kind) and not (old and holding(old.conditions, kind)))

        if new.admission and not (old and old.admission):
            twice("quota_reserved_workloads_total", 1)
            twice("quota_reserved_wait_time_seconds", age(_queued_at(old or new)))
        if new.admitted and not (old and old.admitted):
            twice("admitted_workloads_total", 1)
            twice("admission_wait_time_seconds", age(_queued_at(old or new)))
            if old and old.admission:
                twice("admission_checks_wait_time_seconds", age(since(find(new.conditions, "QuotaReserved"))))
            for cohort in view.cohorts_above(queue):
                self._add("cohort_subtree_admitted_workloads_total", 1, cohort, rank)
        readiness = find(old.conditions, PODS_READY) if old else None
        if new.admitted and became(PODS_READY) and readiness and readiness.reason == RECOVERING:
            twice("workload_recovery_wait_time_seconds", age(since(readiness)))
        elif new.admitted and became(PODS_READY):
            twice("ready_wait_time_seconds", age(_queued_at(new)))
            twice("admitted_until_ready_wait_time_seconds", age(since(find(new.conditions, "Admitted"))))
        if admission and became("Evicted"):
            reason, cause, first = newest_eviction(old, new)
            twice("evicted_workloads_total", 1, reason, cause)
            if first:
                self._add("evicted_workloads_once_total", 1, queue, reason, cause, rank)
            if ready := holding((old or new).conditions, PODS_READY):
                self._add("pods_ready_to_evicted_time_seconds", age(since(ready)), queue, reason, cause)
        if admission and not new.admission and (evicted := new.evicted):
            self._add("workload_eviction_latency_seconds", age(since(evicted)), queue, evicted.reason)
        if became("Finished"):
            twice("finished_workloads_total", 1)
            if admitted := holding(new.conditions, "Admitted"):
                twice("execution_time_seconds", new.seconds_run + age(since(admitted)))

    def _created(self, stored: StoredWorkload, now: Millis) -> None:
        owner = stored.metadata.controller
        queued = self._controller.registry.jobs.get(f"{stored.metadata.namespace}/{owner.uid}") if owner else None
        if queued and queued.job and queued.job.metadata.generation == 1:
            kind, meta = queued.identity
            waited = max(0, now - moment(meta.creation_timestamp, "metadata.creationTimestamp"))
            self._add("workload_creation_latency_seconds", waited / SECOND, kind.name)

    def _add(self, name: str, amount: float, *values: str) -> None:
        self._series.add((name, values))
        series = self._metrics[name].labels(*values, self._role)
        series.inc(amount) if isinstance(series, Counter) else series.observe(amount)


def _queued_at(stored: StoredWorkload) -> Millis:
    created = moment(stored.metadata.creation_timestamp, "metadata.creationTimestamp")
    return max(created, since(find(stored.conditions, "Requeued")), stored.requeue_at)
