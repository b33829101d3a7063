"""How a queued job, or its present run, came to an end."""

from bayplan.frontends.kueue.workload_status import OUT_OF_TIME, OWNER_NOT_FOUND
from bayplan.frontends.kueue.workloads import StoredWorkload
from bayplan.jobs.base import Outcome
from bayplan.model.endings import DELETED, TIME_LIMIT, End, Ending, outcome_ending
from bayplan.objects.conditions import holding


def ending_of(outcome: Outcome | None, stored: StoredWorkload | None, *, deleted: bool) -> Ending:
    """`deleted`: the job itself has gone, or is going."""
    if outcome:
        return outcome_ending(outcome.reason, outcome.message, timed_out=outcome.timed_out)
    finished = holding(stored.conditions, "Finished") if stored else None
    if finished and finished.reason != OWNER_NOT_FOUND:
        return outcome_ending(finished.reason, finished.message)
    if deleted or finished:
        return Ending(End.STOPPED, DELETED)
    if stored and stored.evicted:
        return eviction_ending(stored)
    return Ending(End.STOPPED, message=f"Its Workload {'lost its admission' if stored else 'was deleted'}")


def eviction_ending(stored: StoredWorkload) -> Ending:
    evicted = stored.evicted
    assert evicted
    reason, _, cause = evicted.reason.partition("DueTo")
    return Ending(End.STOPPED, TIME_LIMIT if cause == OUT_OF_TIME else reason, evicted.message, stored.facts.preemptor)
