"""An elastic victim gives up some of its pods.

steps:  its condition says how many it keeps -> the others are deleted -> (they go) -> its admission is reduced

The job is not edited. Its controller makes the pods again, and they wait until it has grown back.
"""

from collections import Counter
from collections.abc import Mapping

from bayplan.controllers.explain.rivals import described
from bayplan.controllers.pod.state import TrackedPod
from bayplan.frontends.kueue.workload_status import SHRINKING, Eviction, StatusEdit, preempted_for, shrinks_to
from bayplan.frontends.kueue.workloads import StoredWorkload
from bayplan.jobs.base import Job
from bayplan.objects.conditions import find
from bayplan.objects.meta import Json
from bayplan.scheduler.engine import Engine
from bayplan.scheduler.view import PartView


def sync_shrinking(
    engine: Engine, key: str, job: Job | None, stored: StoredWorkload, pods: Mapping[TrackedPod, int], *, first: bool
) -> None:
    """`pods` come with their pod sets. `job` is None unless it may shrink. `first`: the engine has just heard of it."""
    engine.set_floors(key, tuple(map(job.fewest, stored.spec.pod_sets)) if job else None)
    kept = shrinks_to(stored)
    if not job:
        engine.cancel_shrinking(key)
    elif kept and first:
        # Where the pods were not marked yet, the preemptor chooses again.
        staying = Counter(n for pod, n in pods.items() if pod.facts.node and not (pod.eviction or pod.facts.deleted))
        going = {pod.uid for pod in pods if pod.eviction or pod.facts.deleted}
        engine.resume_shrinking(key, tuple(max(count, staying[n]) for n, count in enumerate(kept)), going)
    elif (part := engine.view.shrinking(key)) and part.chosen and part.kept == kept:
        going = {alloc.uid or "" for alloc in engine.view.allocations_of(part.workload.key)}
        for pod in [pod for pod in pods if pod.uid in going and not pod.eviction]:
            pod.evict(_why(engine, part).message)


def next_shrinking_status(engine: Engine, key: str, stored: StoredWorkload) -> tuple[Json, str] | None:
    """The Workload's next status, if its condition is out of date, with the words for an Event if it deserves one."""
    view = engine.view
    if part := view.shrinking(key):
        if not part.chosen or shrinks_to(stored) == part.kept:
            return None
        why = _why(engine, part)
        message = f"Pods kept, by pod set: {','.join(map(str, part.kept))}. {why.message}"
        return StatusEdit(stored, view.now).shrink(part.kept, message, why.preemptor), message
    if (old := find(stored.conditions, SHRINKING)) and old.status == "True":
        return StatusEdit(stored, view.now).end_shrinking(old.message), ""
    return None


def _why(engine: Engine, part: PartView) -> Eviction:
    assert part.chosen
    preemptor, cause = part.chosen
    return preempted_for(preemptor, cause, described(engine.view, preemptor, part.workload))


def has_shrunk(stored: StoredWorkload) -> bool:
    return bool(find(stored.conditions, SHRINKING))
