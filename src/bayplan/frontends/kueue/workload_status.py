"""The status that each step in a Workload's life leaves, spelt as Kueue's users and tools expect it."""

from collections.abc import Mapping, Sequence
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from bayplan.frontends.kueue.checks import pending
from bayplan.frontends.kueue.evictions import Tally, tallies
from bayplan.frontends.kueue.plans import plan_digest
from bayplan.frontends.kueue.preemption_gates import BLOCKED, closed
from bayplan.frontends.kueue.time_limits import MOVED, UNCHARGED, admitted_limit, seconds_run_after
from bayplan.frontends.kueue.workloads import StoredWorkload
from bayplan.model.clock import SECOND, Millis
from bayplan.model.quantity import spell
from bayplan.model.refusals import Code, Refusal
from bayplan.model.settings import PodsReady
from bayplan.model.workload import Admission, Cause, PodSetAssignment, Workload
from bayplan.objects.conditions import find, holding, set_condition
from bayplan.objects.meta import Json
from bayplan.objects.status_facts import FACTS, VERSION, StatusFacts, StoredGrant
from bayplan.objects.times import spell_time

PREEMPTED = "Preempted"
DEACTIVATED = "Deactivated"
INVALID = "Invalid"
SET_ASIDE = "SetAside"
CHECK = "AdmissionCheck"
NOT_READY = "PodsReadyTimeout"
PODS_READY = "PodsReady"
STARTING = "WaitForStart"
RECOVERING = "WaitForRecovery"
DEACTIVATION_TARGET = "DeactivationTarget"  # a condition by which any controller asks for a deactivation
PENDING = "Pending"
GATED = "AdmissionGated"
OUT_OF_TIME = "MaximumExecutionTimeExceeded"  # the cause of a deactivation
OWNER_NOT_FOUND = "OwnerNotFound"  # the reason of `Finished`, once its job has been deleted
SHRINKING = "bayplan.dev/Shrinking"  # true while an elastic victim's pods go, then false for that admission
NO_QUEUE_NAME = Refusal(Code.INVALID, "it names no queue")

_CAUSES = {
    Cause.OWN_QUEUE: "it goes first in the same ClusterQueue",
    Cause.RECLAIM: "its queue takes back quota that it had lent",
    Cause.RECLAIM_WHILE_BORROWING: "it has a higher priority, and its queue may preempt to borrow",
    Cause.FAIR_SHARE: "its queue has a lower share of the cohort",
    Cause.POD_PRIORITY: "it has a higher pod priority",
    Cause.GUARANTEE: "its queue is under its guarantee",
}
# By the reason of the eviction, that of `Requeued` once the Workload may be admitted again.
_REQUEUED = {
    DEACTIVATED: "Reactivated",
    "ClusterQueueStopped": "ClusterQueueRestarted",
    "LocalQueueStopped": "LocalQueueRestarted",
}


class Eviction(Struct, frozen=True):
    reason: str
    message: str
    cause: Cause | None = None
    back_off: bool = False  # trying again at once would end the same way
    until: Millis = 0  # or else, when it may be tried again
    underlying_cause: str = ""
    preemptor: str = ""  # its uid
    deactivated_because: str = ""
    new_place: tuple[PodSetAssignment, ...] = ()  # of a job that is moved

    @property
    def full_reason(self) -> str:
        """Only a deactivation has its underlying cause in the condition."""
        shown = self.reason == DEACTIVATED and self.underlying_cause
        return f"{self.reason}DueTo{shown}" if shown else self.reason


def preempted_for(preemptor: Workload, cause: Cause, who: str) -> Eviction:
    """`who` describes the preemptor as far as the victim's namespace may know it."""
    uid = preemptor.key.rpartition("/")[2]
    message = f"Preempted for {who} (JobUID: {uid}, priority {preemptor.priority}): " + _CAUSES[cause]
    return Eviction(PREEMPTED, message, cause, preemptor=uid)


def moved_for(waiting: Workload, who: str, place: Admission) -> Eviction:
    message = f"Moved to make room for {who}: it starts again on other nodes, which are held for it"
    return Eviction(MOVED, message, Cause.MOVE, preemptor=waiting.key.rpartition("/")[2], new_place=place.grants)


def deactivated(cause: str, because: str) -> Eviction:
    message = f"The workload is deactivated, since {because}"
    return Eviction(DEACTIVATED, message, underlying_cause=cause, deactivated_because=because)


def deactivated_by_another(stored: StoredWorkload) -> Eviction:
    if target := holding(stored.conditions, DEACTIVATION_TARGET):
        return deactivated(target.reason, f"a controller asked for that ({target.message[:1000] or target.reason})")
    return Eviction(DEACTIVATED, "The workload is deactivated")


def waiting_reason(refusal: Refusal) -> str:
    """The reason of `QuotaReserved=False`."""
    no_queue = refusal.code is Code.MISSING and refusal.subject.startswith(("LocalQueue ", "ClusterQueue "))
    if no_queue or refusal.code is Code.QUEUE_INACTIVE or refusal == NO_QUEUE_NAME:
        return "Inadmissible"
    return GATED if refusal.code in (Code.GATED, Code.JOB_HELD) else PENDING


def on_hold(stored: StoredWorkload) -> bool:
    """Its controller has given its quota back, and does not want it queued yet."""
    found = find(stored.conditions, "QuotaReserved")
    return bool(found and found.status == "False" and found.reason == "OnHold")


def resource_requests(workload: Workload) -> list[Json]:
    """What each pod set would be charged."""
    return [
        {"name": each.name, "resources": {name: spell(name, amount * each.count) for name, amount in each.charge}}
        for each in workload.pod_sets
    ]


def deactivated_because(stored: StoredWorkload) -> str:
    """Why bayplan deactivated the Workload. Empty if it did not."""
    return stored.facts.deactivated_because if stored.evicted and not stored.active else ""


def shrinks_to(stored: StoredWorkload) -> tuple[int, ...] | None:
    """By pod set, the pods that an elastic victim keeps. None unless it is shrinking."""
    kept = stored.facts.kept_pods if holding(stored.conditions, SHRINKING) else ()
    return kept if len(kept) == len(stored.spec.pod_sets) else None


class StatusEdit:
    """Edits to a Workload's status. Each method returns the whole new status."""

    def __init__(self, stored: StoredWorkload, now: Millis) -> None:
        self._stored = stored
        self._now = now
        self._status = stored.whole.editable()
        self._facts: StatusFacts | None = None  # once they differ from those stored

    def reserve(
        self, admission: Admission, checks: Sequence[str], time_limit: Millis | None = None, queue_limit: int = 0
    ) -> Json:
        """Store the admission and `QuotaReserved`. With no checks to wait for, set `Admitted` too."""
        self._now = admission.at
        self.resize(admission)
        self._drop(SHRINKING)  # of an earlier admission
        plan, limit = plan_digest(self._stored.metadata.annotations), (time_limit or 0) // SECOND
        facts = self._stored.facts
        kept = StatusFacts(pods_ready_reset=facts.pods_ready_reset, extension_seconds=facts.extension_seconds)
        self._facts = replace(kept, plan=plan, time_limit_seconds=limit, queue_limit_seconds=queue_limit)
        self._set("QuotaReserved", True, "QuotaReserved", f"Quota reserved in ClusterQueue {admission.queue}")
        self._list_checks(checks, afresh=True)
        if not checks:
            self.admit()
        for kind in ("Evicted", PREEMPTED, BLOCKED):
            if (old := find(self._stored.conditions, kind)) and old.status == "True":
                self._set(kind, False, "QuotaReserved", f"Previously: {old.message}")
        if self._stored.evicted and holding(self._stored.conditions, PODS_READY):  # its controller released it
            self._reset_readiness()
        self._note()
        self._status.pop("resourceRequests", None)
        self._requeue()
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
        """List these admission checks, and keep the states of those that it has."""
        self._list_checks(checks, afresh=False)
        return self._status

    def admit(self) -> Json:
        self._set("Admitted", True, "Admitted", "The workload is admitted")
        return self._status

    def note_readiness(self, ready: bool) -> Json:
        reason, message = ("Started", "All pods are ready") if ready else (RECOVERING, "A pod is no longer ready")
        self._set(PODS_READY, ready, reason, message)
        return self._status

    def wait(self, message: str, reason: str = PENDING, requests: Sequence[Json] = ()) -> Json:
        """Say why it is pending. `requests` is given once it is in its queue."""
        self._set("QuotaReserved", False, reason, message)
        if holding(self._stored.conditions, "Admitted"):
            self._set("Admitted", False, "NoReservation", "The workload has no reservation")
        if requests:
            self._status["resourceRequests"] = requests
            self._requeue()
        return self._status

    def note_gate(self, refusal: Refusal, message: str) -> None:
        """Set `BlockedOnPreemptionGates` if this is why it waits, and otherwise clear it."""
        if (blocked := refusal.code is Code.PREEMPTION_GATED) or holding(self._stored.conditions, BLOCKED):
            self._set(BLOCKED, blocked, "PreemptionGated" if blocked else PENDING, message)

    def deactivate(self) -> Json:
        """For an inactive Workload that has nothing to stop, or is stopping already."""
        if not self._stored.evicted:
            return self.evict(deactivated_by_another(self._stored), PodsReady())
        self._forget_tries()
        return self._status

    def reset_checks(self) -> Json:
        self._list_checks([check.name for check in self._stored.checks], afresh=True)
        return self._status

    def evict(self, eviction: Eviction, rules: PodsReady) -> Json:
        self._set("Evicted", True, eviction.full_reason, eviction.message)
        if eviction.cause and eviction.reason == PREEMPTED:
            self._set(PREEMPTED, True, eviction.cause, eviction.message)
        if eviction.back_off:
            tries = self._stored.requeues
            delay = min(rules.longest_backoff, rules.backoff << min(tries, 32))
            self._status["requeueState"] = {"count": tries + 1, "requeueAt": spell_time(self._now + delay)}
        elif eviction.until > self._now:
            self._status["requeueState"] = {"count": self._stored.requeues, "requeueAt": spell_time(eviction.until)}
        elif eviction.reason == DEACTIVATED:
            self._forget_tries()
        if gates := self._status.get("preemptionGates"):  # their controllers must agree anew
            self._status["preemptionGates"] = [closed(each["name"], self._now) for each in gates]
        self._count_eviction(eviction.reason, eviction.underlying_cause)
        self._note(
            preemptor=eviction.preemptor,
            deactivated_because=eviction.deactivated_because,
            new_place=tuple(map(StoredGrant.of, eviction.new_place)),
        )
        return self._status

    def forget_new_place(self) -> None:
        """It has lost the place that it was moved to, and a restart must not hold that again."""
        if self._stored.evicted and self._stored.facts.new_place:
            self._note(new_place=())

    def shrink(self, kept: tuple[int, ...], message: str, preemptor: str) -> Json:
        """Stored before any pod of an elastic victim goes, so that a restart can carry on."""
        self._set(SHRINKING, True, PREEMPTED, message)
        self._note(kept_pods=kept, preemptor=preemptor)
        return self._status

    def end_shrinking(self, message: str) -> Json:
        self._set(SHRINKING, False, PREEMPTED, message)
        return self._status

    def release(self) -> Json:
        """Clear the admission, once the evicted job's pods are gone."""
        stored = self._stored
        evicted = stored.evicted
        assert stored.admission and evicted
        del self._status["admission"]
        self._set("QuotaReserved", False, PENDING, evicted.message)
        self._set("Admitted", False, "NoReservation", "The workload has no reservation")
        at_once = stored.active and stored.requeue_at <= self._now and evicted.reason not in _REQUEUED
        self._drop("Requeued")  # so that it gets the time of this release, from which the next wait counts
        self._set("Requeued", at_once, evicted.reason, evicted.message)
        self.reset_checks()
        if find(stored.conditions, PODS_READY):
            self._reset_readiness()
        run = self._now - stored.admission.at if stored.admitted and evicted.reason not in UNCHARGED else 0
        inactive = evicted.reason.startswith(DEACTIVATED)
        used = seconds_run_after(run, stored.seconds_run, admitted_limit(stored), deactivated=inactive)
        self._status["accumulatedPastExecutionTimeSeconds"] = used
        if inactive and not used and stored.facts.extension_seconds:  # it starts anew, with its usual limit
            self._note(extension_seconds=0)
        return self._status

    def extend(self, seconds: int, time_limit: Millis) -> Json:
        """Add to an admitted Workload's limit. `time_limit` is how long its present run may then last."""
        extension = self._stored.facts.extension_seconds + seconds
        self._note(extension_seconds=extension, time_limit_seconds=time_limit // SECOND)
        return self._status

    def reclaim(self, counts: Sequence[int]) -> Json:
        pairs = zip(self._stored.spec.pod_sets, counts, strict=True)
        self._status["reclaimablePods"] = [{"name": each.name, "count": count} for each, count in pairs if count]
        return self._status

    def finish(self, reason: str, message: str) -> Json:
        self._set("Finished", True, reason, message)
        return self._status

    def flag(self, problem: str) -> Json:
        """Set `Invalid` on an admitted Workload, and leave its other conditions. An empty `problem` clears it."""
        self._set(INVALID, bool(problem), "Unreadable" if problem else "Readable", problem)
        return self._status

    def set_aside(self, message: str) -> Json:
        """Set `SetAside`. An empty `message` clears it."""
        self._set(SET_ASIDE, bool(message), "InternalError" if message else "Recovered", message)
        return self._status

    def _requeue(self) -> None:
        """Set `Requeued` and end the backoff: the Workload is back in its queue."""
        if (old := find(self._stored.conditions, "Requeued")) and old.status != "True":
            reason = _REQUEUED.get(old.reason.partition("DueTo")[0], "BackoffFinished")
            self._set("Requeued", True, reason, "The workload is back in its queue")
        if self._stored.requeue_at:
            del self._status["requeueState"]["requeueAt"]

    def _forget_tries(self) -> None:
        self._status.pop("requeueState", None)
        self._drop(DEACTIVATION_TARGET)

    def _reset_readiness(self) -> None:
        self._set(PODS_READY, False, STARTING, message := "It has not started")
        self._note(pods_ready_reset=message)

    def _note(self, **changes: Any) -> None:
        self._facts = replace(self._facts or self._stored.facts, **changes)
        self._drop(FACTS)  # so that it gets the time of this write
        self._set(FACTS, True, VERSION, self._facts.spelt())

    def _drop(self, kind: str) -> None:
        self._status["conditions"] = [each for each in self._status.get("conditions") or () if each["type"] != kind]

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

    def _count_eviction(self, reason: str, cause: str) -> None:
        stats = self._status.get("schedulingStats") or {}
        counts = {(old.reason, old.underlying_cause): old.count for old in tallies(self._stored)}
        counts[reason, cause] = counts.get((reason, cause), 0) + 1
        evictions = [Tally(why, n, under) for (why, under), n in counts.items()]
        self._status["schedulingStats"] = stats | {"evictions": evictions}

    def _set(self, kind: str, true: bool, reason: str, message: str) -> None:
        set_condition(self._status, kind, true, reason, message, self._now, self._stored.metadata.generation)
