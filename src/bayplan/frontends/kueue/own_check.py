"""bayplan's own AdmissionCheck, by which it places the jobs of some queues while Kueue keeps their quota."""

from bayplan.frontends.kueue import labels
from bayplan.frontends.kueue.checks import CheckState
from bayplan.frontends.kueue.workloads import StoredWorkload
from bayplan.model.clock import SECOND, Millis
from bayplan.objects.conditions import moment
from bayplan.objects.meta import Json
from bayplan.objects.times import spell_time

CHECK_NAME = "bayplan"
CONTROLLER = "bayplan.dev/placement"  # also the field manager of the check's state
ROUTED = "bayplan.dev/routed"  # the label by which the webhook knows a pod that bayplan has a node for

PENDING, READY, RETRY = "Pending", "Ready", "Retry"

_BACKOFF_SECONDS = (10, 300)  # the first and the longest
_HOPELESS_BACKOFF_SECONDS = (600, 3600)


def own_state(stored: StoredWorkload) -> CheckState | None:
    return next((check for check in stored.checks if check.name == CHECK_NAME), None)


def is_checked(stored: StoredWorkload) -> bool:
    """Whether bayplan has to answer for the Workload, or to bind its pods.

    Kueue also lists a new check on Workloads that run already. A `Retry` would evict those.
    """
    if not (check := own_state(stored)):
        return False
    if check.state == READY:
        return bool(check.pod_set_updates)
    return not stored.admitted or bool(stored.evicted) or check.state == RETRY


def backoff_seconds(check: CheckState, *, hopeless: bool) -> int:
    """It doubles with each `Retry`, which Kueue counts. `hopeless`: other work ending will not make room."""
    first, longest = _HOPELESS_BACKOFF_SECONDS if hopeless else _BACKOFF_SECONDS
    return min(longest, first << min(max(0, check.retry_count), 16))


def backing_off(stored: StoredWorkload, seconds: int, message: str, now: Millis) -> list[Json]:
    """The JSON patch that delays the next try of a Workload that Kueue has evicted, and not given quota again.

    The `Retry` that gives the quota back cannot carry the delay: Kueue 0.19 would wait it out before it evicts. So
    this write races with Kueue's own, and tests only what it depends on, where a resource version would seldom match.
    """
    evicted = f"/status/conditions/{[each.type for each in stored.conditions].index('Evicted')}"
    check = f"/status/admissionChecks/{[each.name for each in stored.checks].index(CHECK_NAME)}"
    tests = {f"{evicted}/type": "Evicted", f"{evicted}/status": "True", f"{check}/name": CHECK_NAME}
    at = spell_time(now // SECOND * SECOND)
    fields = {"state": RETRY, "message": message, "lastTransitionTime": at, "requeueAfterSeconds": seconds}
    return [
        *({"op": "test", "path": path, "value": value} for path, value in tests.items()),
        *({"op": "add", "path": f"{check}/{name}", "value": value} for name, value in fields.items()),
    ]


def delay_is_noted(stored: StoredWorkload, check: CheckState, now: Millis) -> bool:
    """Whether Kueue has copied the check's delay to `requeueAt`, or has no more need to."""
    until = moment(check.last_transition_time, "") + (check.requeue_after_seconds or 0) * SECOND
    return max(stored.requeue_at, now) >= until


def routing(stored: StoredWorkload) -> list[Json]:
    """The `podSetUpdates` that mark its pods. They cannot name a scheduler, so the webhook does that."""
    marks = {"labels": {ROUTED: "true"}, "annotations": {labels.WORKLOAD: stored.metadata.name}}
    return [{"name": each.name} | marks for each in stored.spec.pod_sets]


def check_status(old: CheckState, state: str, message: str, now: Millis, **fields: object) -> Json:
    """The status to apply: this check's entry, and nothing else."""
    at = (state == old.state and old.last_transition_time) or spell_time(now // SECOND * SECOND)
    entry = {"name": CHECK_NAME, "state": state, "message": message, "lastTransitionTime": at}
    return {"admissionChecks": [entry | fields]}
