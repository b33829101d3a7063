"""`bayplan extend`: more time for a running job, and whom that delays, worked out on a snapshot."""

from msgspec import Struct
from msgspec.structs import replace

from bayplan.controllers.controller import Controller
from bayplan.controllers.explain.explanations import engine_key, waiting_in, workload_of
from bayplan.controllers.job.steps import QueuedJob
from bayplan.frontends.kueue.workloads import StoredWorkload
from bayplan.model.clock import SECOND, Millis
from bayplan.objects import kinds
from bayplan.objects.errors import InputError
from bayplan.objects.meta import Meta
from bayplan.objects.times import LAST_TIME, spell_time


class Delay(Struct, frozen=True, rename="camel"):
    """A waiting job or pod whose forecast start is put back."""

    name: str
    start_before: str
    start_after: str | None  # None: no longer known
    by_seconds: float | None


class Extension(Struct, frozen=True):
    job: Meta
    stored: StoredWorkload
    seconds: int
    time_limit: Millis  # of its present run, with the extension
    raises_deadline: bool  # the Job's `activeDeadlineSeconds` must become `time_limit`
    end: Millis
    delays: tuple[Delay, ...]


def plan_extension(controller: Controller, job: QueuedJob, seconds: int) -> Extension:
    """Leaves the controller's engine with the job extended. Raises InputError."""
    (kind, meta), stored, run = job.identity, job.stored, job.run
    what = f"{kind.name} {meta.key}"
    if not (stored and run and job.built and stored.admitted) or stored.evicted or not stored.active:
        raise InputError(f"{what} is not running")
    workload = job.built.workload
    if workload.time_limit is None:
        raise InputError(f"{what} has no time limit")
    limit = workload.time_limit + seconds * SECOND
    raises = workload.run_limit is not None and workload.run_limit < limit
    if raises and kind is not kinds.JOB:
        raise InputError(f"{what} would still end at its own activeDeadlineSeconds, which bayplan raises only on a Job")
    if run.since + limit > LAST_TIME:
        raise InputError(f"{what} would end after the year 9999")
    waiting = list(waiting_in(controller))
    names = {engine_key(e): e.identity[1].key if isinstance(e, QueuedJob) else workload_of(e).name for e in waiting}
    engine, delays = controller.engine, []
    before = engine.view.forecasts(list(names))
    engine.resume(replace(run.workload, run_limit=None, total_limit=limit), run.admission, run.counts, leaving=False)
    after = engine.view.forecasts(list(names))
    for old, name, key in sorted((each.start, names[key], key) for key, each in before.items() if each.start):
        if (new := after[key].start if key in after else None) is None:
            delays.append(Delay(name, spell_time(old), None, None))
        elif new > old:
            delays.append(Delay(name, spell_time(old), spell_time(new), (new - old) / SECOND))
    return Extension(meta, stored, seconds, limit, raises, run.since + limit, tuple(delays))
