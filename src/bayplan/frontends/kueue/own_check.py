"""bayplan's own AdmissionCheck, by which it places the jobs of some queues while Kueue keeps their quota."""

from bayplan.frontends.kueue import labels
from bayplan.frontends.kueue.checks import CheckState
from bayplan.frontends.kueue.workloads import StoredWorkload
from bayplan.model.clock import SECOND, Millis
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


def routing(stored: StoredWorkload) -> list[Json]:
    """The `podSetUpdates` that mark its pods. They cannot name a scheduler, so the webhook does that."""
    marks = {"labels": {ROUTED: "true"}, "annotations": {labels.WORKLOAD: stored.metadata.name}}
    return [{"name": each.name} | marks for each in stored.spec.pod_sets]


def check_status(old: CheckState, state: str, message: str, now: Millis, **fields: object) -> Json:
    """The status to apply: this check's entry, and nothing else."""
    at = (state == old.state and old.last_transition_time) or spell_time(now // SECOND * SECOND)
    entry = {"name": CHECK_NAME, "state": state, "message": message, "lastTransitionTime": at}
    return {"admissionChecks": [entry | fields]}
