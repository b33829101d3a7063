"""A Workload's time limit, in whole seconds over all of its runs: its own or its queue's, plus any extension."""

from bayplan.frontends.kueue.workloads import StoredWorkload
from bayplan.model.clock import SECOND, Millis
from bayplan.model.queues import TimeLimits

MOVED, NODE_RESERVED = "Moved", "NodeReserved"
UNCHARGED = (MOVED, NODE_RESERVED)
"""The reasons of evictions by which bayplan itself cuts a run short. Such a run is not charged to the time limit."""

_DEADLINE_GRACE = 60  # seconds by which a job's own deadline goes first, since that fails the job where we deactivate


def total_limit(own: int | None, from_queue: int, extension: int) -> int | None:
    """`own` is `maximumExecutionTimeSeconds`. None: no limit."""
    limit = min(own, from_queue) if own and from_queue else own or from_queue
    return limit + extension if limit else None


def admitted_limit(stored: StoredWorkload) -> int | None:
    """The limit of an admitted Workload, whatever its queue's annotations have become since."""
    facts = stored.facts
    return total_limit(stored.spec.maximum_execution_time_seconds, facts.queue_limit_seconds, facts.extension_seconds)


def queue_limit(limits: TimeLimits, own: int | None, deadline: Millis | None, seconds_run: int) -> int:
    """What a queue allows a job that it admits now, or 0. It still holds if the job raises or drops its own limit."""
    if deadline and limits.maximum:
        return seconds_run + max(limits.maximum, deadline // SECOND + _DEADLINE_GRACE)
    return limits.maximum if own or deadline else limits.default


def time_left(limit: int | None, seconds_run: int) -> Millis | None:
    return max(1, limit - seconds_run) * SECOND if limit else None


def seconds_run_after(run: Millis, seconds_run: int, limit: int | None, *, deactivated: bool = False) -> int:
    """The seconds used once a run of this length has been stopped."""
    ran = seconds_run + max(0, run) // SECOND
    if limit and ran >= limit:  # whoever reactivates it grants the whole time again
        return 0 if deactivated else limit - 1
    return ran


def ran_out(limit: int | None) -> str:
    return f"its time limit of {limit} seconds ran out"
