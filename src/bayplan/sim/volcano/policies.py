"""The policies that Volcano's webhook refuses. On a cluster they are its controller's business alone."""

from bayplan.frontends.volcano.jobs import JobSpec, Policy
from bayplan.objects.errors import FieldError
from bayplan.objects.fields import inside

ENDS = {"CompleteJob": "Completed", "TerminateJob": "Terminated", "AbortJob": "Aborted"}  # each with its phase
RESTARTS = ("RestartJob", "RestartTask", "RestartPod", "RestartPartition")
_ACTIONS = (*ENDS, *RESTARTS, "ResumeJob")
_EVENTS = ("PodFailed", "PodEvicted", "PodPending", "TaskCompleted", "TaskFailed", "JobUpdated", "Unknown", "*")


def check_policies(spec: JobSpec) -> None:
    """Raises FieldError."""
    for index, task in enumerate(spec.tasks):
        _check_all(task.policies, f"spec.tasks[{index}].policies")
    _check_all(spec.policies, "spec.policies")


def _check_all(policies: tuple[Policy, ...], field: str) -> None:
    seen: set[str] = set()
    for index, policy in enumerate(policies):
        with inside(f"{field}[{index}]"):
            _check(policy)
            if twice := seen & policy.all_events:
                raise FieldError("", f"an earlier policy has the event {min(twice)} too")
        seen |= policy.all_events
    if "*" in seen and len(seen) > 1:
        raise FieldError(field, "with the event *, no other may be named")


def _check(policy: Policy) -> None:
    if bool(policy.all_events) == (policy.exit_code is not None):
        raise FieldError("", "needs either an event or an exitCode")
    if policy.exit_code == 0:
        raise FieldError("exitCode", "must not be 0")
    if unknown := policy.all_events.difference(_EVENTS):
        raise FieldError("", f"{min(unknown)} is no event; there are {', '.join(_EVENTS)}")
    if policy.all_events and policy.action not in _ACTIONS:
        raise FieldError("action", f"must be one of {', '.join(_ACTIONS)}")
