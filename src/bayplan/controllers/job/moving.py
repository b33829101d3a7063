"""A job's consent to be moved, and the new place that its Workload stores while it is."""

from bayplan.controllers.context import Context
from bayplan.frontends.kueue.evictions import tallies
from bayplan.frontends.kueue.time_limits import MOVED
from bayplan.frontends.kueue.workloads import StoredWorkload
from bayplan.jobs.base import Job
from bayplan.model.workload import Admission, Workload
from bayplan.objects.meta import Meta

MOVABLE = "bayplan.dev/movable"


def consent_of(job: Job | None, meta: Meta, notes: list[str]) -> bool | None:
    """`Workload.movable`. Only a job that bayplan can suspend and resume as it was can take its new place."""
    said = meta.annotations.get(MOVABLE, "false").strip().lower()
    if said not in ("true", "false"):
        notes.append(f'{MOVABLE} is not honoured: it must be "true" or "false"')
    if job and not job.waits_with_pods and not job.elastic:
        return said == "true"
    if said == "true":
        notes.append(f"{MOVABLE} is not honoured: bayplan moves only jobs of a fixed size that it can suspend")
    return None


def times_moved(stored: StoredWorkload | None) -> int:
    return sum(each.count for each in tallies(stored) if each.reason == MOVED)


def sync_move(context: Context, stored: StoredWorkload, workload: Workload, *, wanted: bool) -> None:
    """For an evicted job. Its new place is held again after a restart, and given up if it cannot start there."""
    if not wanted:
        context.engine.end_move(workload.key)
    elif not context.started and len(stored.facts.new_place) == len(workload.pod_sets):
        grants = tuple(each.grant() for each in stored.facts.new_place)
        queue = stored.admission.queue if stored.admission else context.view.queue_name(workload)
        context.engine.resume_move(workload, Admission(queue, grants, context.now))
