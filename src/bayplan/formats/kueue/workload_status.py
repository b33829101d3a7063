"""The status that each step in a Workload's life leaves, spelt as Kueue's users and tools expect it."""

import re
from collections.abc import Mapping, Sequence

import msgspec
from msgspec import Struct

from bayplan.formats.conditions import find, set_condition
from bayplan.formats.kueue.checks import pending
from bayplan.formats.kueue.seals import seal
from bayplan.formats.kueue.shrinking import SHRINKING
from bayplan.formats.kueue.workloads import StoredWorkload
from bayplan.formats.meta import Condition, Json, Wire
from bayplan.formats.times import spell_time
from bayplan.model.clock import SECOND, Millis
from bayplan.model.quantity import spell
from bayplan.model.settings import PodsReady
from bayplan.model.workload import Admission, Cause, Workload

PREEMPTED = "Preempted"
DEACTIVATED = "Deactivated"
INVALID = "Invalid"
CHECK = "AdmissionCheck"
NOT_READY = "PodsReadyTimeout"
PODS_READY = "PodsReady"
RECOVERING = "WaitForRecovery"

_BECAUSE = "The workload is deactivated, since "

_CAUSES = {
    Cause.OWN_QUEUE: "it goes first in the same ClusterQueue",
    Cause.RECLAIM: "its queue takes back quota that it had lent",
    Cause.RECLAIM_WHILE_BORROWING: "it has a higher priority, and its queue may preempt to borrow",
    Cause.FAIR_SHARE: "its queue has a lower share of the cohort",
    Cause.POD_PRIORITY: "it has a higher pod priority",
    Cause.GUARANTEE: "its queue is under its guarantee",
}
_PREEMPTOR = re.compile(r"JobUID: ([\w-]+)")


class Eviction(Struct, frozen=True):
    reason: str
    message: str
    cause: Cause | None = None
    back_off: bool = False  # trying again at once would end the same way
    until: Millis = 0  # or else, when it may be tried again


class _Tally(Wire, frozen=True):
    reason: str
    underlying_cause: str
    count: int


class _Stats(Wire, frozen=True):
    evictions: tuple[_Tally, ...] = ()


def preempted_for(preemptor: Workload, cause: Cause, who: str) -> Eviction:
    """`who` describes the preemptor as far as the victim's namespace may know it."""
    uid = preemptor.key.rpartition("/")[2]
    message = f"Preempted for {who} (JobUID: {uid}, priority {preemptor.priority}): " + _CAUSES[cause]
    return Eviction(PREEMPTED, message, cause)


def preemptor_uid(evicted: Condition) -> str | None:
    """Kueue's own message names the preemptor the same way."""
    found = _PREEMPTOR.search(evicted.message) if evicted.reason == PREEMPTED else None
    return found[1] if found else None


def deactivated(because: str) -> Eviction:
    return Eviction(DEACTIVATED, _BECAUSE + because if because else "The workload is deactivated")


def deactivated_because(stored: StoredWorkload) -> str:
    """Empty unless it is inactive by bayplan's own doing."""
    message = stored.evicted.message if stored.evicted and not stored.active else ""
    return message.removeprefix(_BECAUSE) if message.startswith(_BECAUSE) else ""


class StatusEdit:
    """Each method gives the whole new status."""

    def __init__(self, stored: StoredWorkload, now: Millis) -> None:
        self._stored = stored
        self._now = now
        self._status = stored.whole.editable()

    def reserve(self, admission: Admission, checks: Sequence[str], time_limit: Millis | None = None) -> Json:
        """With no checks to wait for, that admits it too."""
        self._now = admission.at
        self.resize(admission)
        if find(self._stored.conditions, SHRINKING):  # of an earlier admission
            self._status["conditions"] = [each for each in self._status["conditions"] if each["type"] != SHRINKING]
        message = f"Quota reserved in ClusterQueue {admission.queue}{seal(self._stored, time_limit)}"
        self._set("QuotaReserved", True, "QuotaReserved", message)
        self._list_checks(checks, afresh=True)
        if not checks:
            self.admit()
        for kind in ("Evicted", PREEMPTED):
            if (old := find(self._stored.conditions, kind)) and old.status == "True":
                self._set(kind, False, "QuotaReserved", f"Previously: {old.message}")
        if (old := find(self._stored.conditions, "Requeued")) and old.status != "True":
            self._set("Requeued", True, "BackoffFinished" if self._stored.requeue_at else "Reactivated", "")
        return self._status

    def resize(self, admission: Admission) -> Json:
        self._status["admission"] = {
            "clusterQueue": admission.queue,
            "podSetAssignments": [
                {
                    "name": pod_set.name,
                    "count": grant.count,
                    "flavors": grant.flavors,
                    "resourceUsage": {resource: spell(resource, amount) for resource, amount in grant.amounts.items()},
                }
                for pod_set, grant in zip(self._stored.spec.pod_sets, admission.grants, strict=True)
            ],
        }
        return self._status

    def assign(self, topologies: Mapping[str, Json]) -> Json:
        """Each pod set's `topologyAssignment`, by its name."""
        for each in self._status["admission"]["podSetAssignments"]:
            if topology := topologies.get(each["name"]):
                each["topologyAssignment"] = topology
                each.pop("delayedTopologyRequest", None)
        return self._status

    def require(self, checks: Sequence[str]) -> Json:
        """Its queue's checks have changed while it waits for them."""
        self._list_checks(checks, afresh=False)
        return self._status

    def admit(self) -> Json:
        self._set("Admitted", True, "Admitted", "The workload is admitted")
        return self._status

    def note_readiness(self, ready: bool) -> Json:
        self._set(
            PODS_READY,
            ready,
            "Started" if ready else RECOVERING,
            "All pods are ready" if ready else "A pod is no longer ready",
        )
        return self._status

    def wait(self, message: str) -> Json:
        self._set("QuotaReserved", False, "Pending", message)
        return self._status

    def evict(self, eviction: Eviction, rules: PodsReady) -> Json:
        self._set("Evicted", True, eviction.reason, eviction.message)
        if eviction.cause:
            self._set(PREEMPTED, True, eviction.cause, eviction.message)
        if eviction.back_off:
            delay = min(rules.longest_backoff, rules.backoff << min(self._stored.requeues, 32))
            self._status["requeueState"] = {
                "count": self._stored.requeues + 1,
                "requeueAt": spell_time(self._now + delay),
            }
        elif eviction.until > self._now:
            self._status["requeueState"] = {"count": self._stored.requeues, "requeueAt": spell_time(eviction.until)}
        elif eviction.reason == DEACTIVATED:
            self._status.pop("requeueState", None)
        self._count_eviction(eviction.reason)
        return self._status

    def release(self) -> Json:
        """The evicted job's pods are gone."""
        stored = self._stored
        evicted = stored.evicted
        assert stored.admission and evicted
        del self._status["admission"]
        self._set("QuotaReserved", False, "Pending", evicted.message)
        self._set("Admitted", False, "NoReservation", "The workload has no reservation")
        self._set("Requeued", stored.active and stored.requeue_at <= self._now, evicted.reason, evicted.message)
        self._list_checks([check.name for check in stored.checks], afresh=True)
        if find(stored.conditions, PODS_READY):
            self._set(PODS_READY, False, "WaitForStart", "It has not started")
        ran = stored.seconds_run + (max(0, self._now - stored.admission.at) // SECOND if stored.admitted else 0)
        limit = stored.spec.maximum_execution_time_seconds
        if limit and ran >= limit:  # whoever reactivates it grants the whole time again
            ran = 0 if evicted.reason == DEACTIVATED else limit - 1
        self._status["accumulatedPastExecutionTimeSeconds"] = ran
        return self._status

    def reclaim(self, counts: Sequence[int]) -> Json:
        pairs = zip(self._stored.spec.pod_sets, counts, strict=True)
        self._status["reclaimablePods"] = [{"name": each.name, "count": count} for each, count in pairs if count]
        return self._status

    def finish(self, reason: str, message: str) -> Json:
        self._set("Finished", True, reason, message)
        return self._status

    def flag(self, problem: str) -> Json:
        """For an admitted Workload, whose other conditions must stay as they are. No problem clears the flag."""
        self._set(INVALID, bool(problem), "Unreadable" if problem else "Readable", problem)
        return self._status

    def _list_checks(self, names: Sequence[str], *, afresh: bool) -> None:
        """`afresh`: what a check said of an earlier reservation no longer counts."""
        known = {check.name: check for check in self._stored.checks}
        whole = {each["name"]: each for each in self._status.pop("admissionChecks", None) or () if known}
        states = []
        for name in names:
            old = known.get(name)
            if old and (old.state == "Pending" or not afresh):
                states.append(whole[name])
            else:
                retries = old.retry_count + (old.state == "Retry") if old and self._stored.active else 0
                states.append(pending(name, spell_time(self._now), f"Previously: {old.state}" if old else "", retries))
        if states:
            self._status["admissionChecks"] = states

    def _count_eviction(self, reason: str) -> None:
        stats = self._status.get("schedulingStats") or {}
        try:
            counts = {(old.reason, old.underlying_cause): old.count for old in msgspec.convert(stats, _Stats).evictions}
        except msgspec.ValidationError:
            counts = {}
        counts[reason, ""] = counts.get((reason, ""), 0) + 1
        self._status["schedulingStats"] = stats | {"evictions": [_Tally(*key, count) for key, count in counts.items()]}

    def _set(self, kind: str, true: bool, reason: str, message: str) -> None:
        set_condition(self._status, kind, true, reason, message, self._now, self._stored.metadata.generation)
