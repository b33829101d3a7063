"""Pods that have a job's allocations, and that its controller does not stop when the job loses them."""

from bayplan.controllers.job.state import JobState
from bayplan.controllers.job.state_machine import Timer
from bayplan.objects.conditions import since
from bayplan.scheduler.decisions import Phase


def evict_detached_pods(state: JobState) -> None:
    """Delete them, or they would run on without quota, and a preemptor would wait for them for ever."""
    context, run = state.context, state.run
    if context.snapshot or not state.pods or (run and run.phase is Phase.RUNNING):
        return
    left = [pod for pod in state.pods if pod.facts.node and not (pod.facts.deleted or pod.eviction)]
    abandoned = bool(left) and _abandoned(state)
    for pod in left:
        if pod.detached_from or (abandoned and context.ours(pod.facts.scheduler)):
            pod.evict("The job whose allocation it has is no longer admitted, and has not stopped it")


def _abandoned(state: JobState) -> bool:
    """It was evicted long ago, and no controller says that it still has pods."""
    job, stored, context = state.job, state.stored, state.context
    if not (stored and stored.admission and stored.evicted) or (job and (job.active or not job.suspended)):
        return False
    return state.timed_out(Timer.STOP, since(stored.evicted) + context.settings.pods_timeout)
