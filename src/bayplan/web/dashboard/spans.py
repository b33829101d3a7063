"""Runs, past and planned, as the timeline and a job's page show them."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from bayplan.controllers.controller import Controller
from bayplan.controllers.explain.steps import Steps, batches
from bayplan.controllers.job.steps import QueuedJob
from bayplan.model.clock import SECOND, Millis
from bayplan.model.endings import TIME_LIMIT, End, Ending
from bayplan.model.keys import job_key
from bayplan.model.quantity import Sums, units
from bayplan.model.run_times import Basis
from bayplan.model.workload import Admission, Workload
from bayplan.objects.conditions import holding, since
from bayplan.objects.times import spell_time
from bayplan.scheduler.decisions import Phase
from bayplan.scheduler.view import RunView
from bayplan.web.dashboard.query import requests_of
from bayplan.web.dashboard.waiting import Outlook, Waiter, still_waits
from bayplan.web.viewer import Viewer

_LONGEST_MESSAGE = 1000


class Span(NamedTuple):
    """One run of a workload."""

    key: str
    kind: str
    name: str
    queue: str | None
    state: str  # planned, running, or how it ended
    queued: Millis  # when the wait for it began
    start: Millis
    end: Millis | None  # until it has ended, its time limit
    counts: Sequence[int]
    source: Workload | Admission  # an admission where only a finished Workload tells of it
    ending: Ending | None = None
    stage: str | None = None  # of a running one: checks, before it has begun, or stopping
    estimated_end: Millis | None = None  # of a running one with no time limit
    start_range: tuple[Millis, Millis] | None = None  # of a planned one whose start is estimated


class Range(Struct):
    earliest: str
    latest: str


class StayRow(Struct, rename="camel", kw_only=True):
    kind: str
    namespace: str
    name: str
    queue: str | None
    state: str
    stage: str | None
    queued: str
    wait_seconds: float  # for a planned start, so far
    start: str
    range: Range | None
    end: str | None
    estimated_end: str | None
    reason: str | None
    message: str | None
    pods: int
    requests: dict[str, float]


def gather_spans(controller: Controller) -> Steps[list[Span]]:
    """Past and running spans, latest start first. What ended before this process began is read from Workloads."""
    view, found = controller.engine.view, dict[tuple[str, Millis], Span]()
    for keys in batches(view.runs, 200):
        for run in filter(None, map(view.runs.get, keys)):
            if run.phase is not Phase.PREEMPTING and not run.workload.foreign and _is_whole(run):
                found[run.workload.key, run.since] = running_span(controller, run)
        yield
    for batch in batches(view.ended):  # second, so that a run that has ended meanwhile is there once
        found.update(((run.workload.key, run.since), _ended(run, at, how)) for run, at, how in batch if _is_whole(run))
        yield
    spans, remembered = list(found.values()), {key for key, _ in found}
    for jobs in batches(controller.registry.jobs.values()):
        spans += filter(None, (_finished(job) for job in jobs if job.key not in remembered))
        yield
    return sorted(spans, key=lambda span: -span.start)


def _is_whole(run: RunView) -> bool:
    """What an elastic job grows by has a run of its own for a moment, which is no start."""
    return job_key(run.workload.key) == run.workload.key


def kind_of(workload: Workload) -> str:
    """For a workload that is not a queued job."""
    return workload.gang_kind or "Pod"


def _counts(admission: Admission) -> list[int]:
    return [grant.count for grant in admission.grants]


def _span(run: RunView, kind: str, state: str, queued: Millis | None, end: Millis | None) -> Span:
    workload, admission = run.workload, run.admission
    times = workload.queued_at if queued is None else queued, run.since, end
    kind = kind or kind_of(workload)
    return Span(workload.key, kind, workload.name, admission.queue, state, *times, _counts(admission), workload)


def running_span(controller: Controller, run: RunView) -> Span:
    key, limit = run.workload.key, run.workload.time_limit
    job = controller.registry.queued_job(key)
    queued = job.attempt.queued_at if job and job.attempt else job.waiting_since if job and job.about else None
    span = _span(run, job.kind_name if job else "", "running", queued, limit and run.since + limit)
    if run.phase is Phase.LEAVING:
        return span._replace(stage="stopping")
    if job and job.stored and job.stored.admission and not job.stored.admitted:
        return span._replace(stage="checks")
    return span if limit else span._replace(estimated_end=controller.engine.view.estimated_end(key, Basis.TYPICAL))


def _ended(run: RunView, at: Millis, ending: Ending) -> Span:
    if not ending.nodes:  # as when its Workload, which has the plan, was deleted first
        ending = replace(ending, nodes=tuple({node for grant in run.admission.grants for node in grant.nodes}))
    return _span(run, ending.kind, ending.how, ending.queued_at, at)._replace(ending=ending)


def submitted_as(job: QueuedJob) -> tuple[str, str]:
    """Its kind and namespace/name. A finished Workload whose job has gone still says whose it was."""
    stored = job.stored
    if job.has_job and not job.job and stored and stored.finished and (owner := stored.metadata.controller):
        return owner.kind, f"{stored.metadata.namespace}/{owner.name}"
    return job.kind_name, job.name


def _finished(job: QueuedJob) -> Span | None:
    if not ((stored := job.stored) and (given := stored.admission) and stored.finished):
        return None
    ending, times = job.ending, (job.waiting_since, given.at, since(holding(stored.conditions, "Finished")))
    return Span(job.key, *submitted_as(job), given.queue, ending.how, *times, _counts(given), given, ending)


def planned_spans(waiters: Iterable[Waiter], outlook: Outlook, now: Millis) -> Iterator[Span]:
    for waiter in waiters:
        workload = waiter.workload
        forecast = outlook.forecasts.get(workload.key)
        if forecast and forecast.start is not None and still_waits(waiter.subject):
            start, limit = max(now, forecast.start), workload.time_limit
            times = waiter.since, start, limit and start + limit
            counts = [pod_set.count for pod_set in workload.pod_sets]
            span = Span(workload.key, waiter.kind, workload.name, waiter.queue, "planned", *times, counts, workload)
            yield span._replace(start_range=forecast.range)


def as_told(ending: Ending, viewer: Viewer) -> Ending:
    """The message of an eviction may describe another namespace's job, so only those who see all get it."""
    own = ending.how is not End.STOPPED or ending.reason in ("", TIME_LIMIT)
    return replace(ending, message=ending.message[:_LONGEST_MESSAGE] if own or viewer.namespaces is None else "")


def requests_in(span: Span) -> dict[str, float]:
    if isinstance(span.source, Workload):
        return requests_of(span.source, span.counts)
    total = Sums[str]()
    for grant in span.source.grants:
        total.add(grant.amounts)
    return {resource: units(resource, amount) for resource, amount in total.items() if amount}


def stay_row(span: Span, now: Millis, viewer: Viewer) -> StayRow:
    namespace, _, name = span.name.partition("/")
    ending = as_told(span.ending, viewer) if span.ending else None
    return StayRow(
        kind=span.kind,
        namespace=namespace,
        name=name,
        queue=span.queue,
        state=span.state,
        stage=span.stage,
        queued=spell_time(span.queued),
        wait_seconds=max(0, min(now, span.start) - span.queued) / SECOND,
        start=spell_time(span.start),
        range=Range(*(spell_time(max(now, each)) for each in span.start_range)) if span.start_range else None,
        end=spell_time(span.end) if span.end else None,
        estimated_end=spell_time(span.estimated_end) if span.estimated_end else None,
        reason=ending.reason or None if ending else None,
        message=ending.message or None if ending else None,
        pods=sum(span.counts),
        requests=requests_in(span),
    )
