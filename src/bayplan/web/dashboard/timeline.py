"""The timeline page: past starts and planned ones."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from msgspec import Struct

from bayplan.controllers.controller import Controller
from bayplan.controllers.explain.steps import Steps, batches
from bayplan.model.clock import MINUTE, SECOND, Millis
from bayplan.model.workload import Admission, Workload
from bayplan.objects.conditions import holding, since
from bayplan.objects.times import spell_time
from bayplan.scheduler.decisions import Phase
from bayplan.scheduler.view import RunView
from bayplan.web.dashboard.asking import Query, requests_of
from bayplan.web.dashboard.waiting import Outlook, Waiter
from bayplan.web.view import Viewer

BUCKETS = 96


class Stay(NamedTuple):
    """One run of a workload, past or planned."""

    name: str
    queue: str | None
    state: str  # ended, stopped, running or planned
    start: Millis
    end: Millis | None  # until it has ended, its time limit
    counts: Sequence[int]
    workload: Workload | None  # None where only a finished Workload tells of it


class StayRow(Struct):
    namespace: str
    name: str
    queue: str | None
    state: str
    queued: str | None
    start: str
    end: str | None
    pods: int
    requests: dict[str, float]


class Starts(Struct):
    total: int
    counts: list[int]  # in equal parts of the window
    items: list[StayRow]


class TimelinePage(Struct, rename="camel"):
    since: str
    until: str
    queues: list[str]
    forecast_time: str | None
    forecast_until: str | None  # how far it got, if it ran out of time
    past: Starts  # the latest first
    planned: Starts  # the soonest first


def gather_stays(controller: Controller) -> Steps[list[Stay]]:
    """The latest start first. Finished Workloads tell of what ended before this process began."""
    view, stays = controller.engine.view, list[Stay]()
    ended, running = batches(view.ended), batches(view.runs.values())
    remembered = {run.workload.key for run, _ in view.ended}
    for batch in ended:
        stays += (_stay(run, "stopped" if run.phase is Phase.LEAVING else "ended", end) for run, end in batch)
        yield
    for runs in running:
        ours = (run for run in runs if run.phase is not Phase.PREEMPTING and not run.workload.foreign)
        stays += (_stay(run, "running", run.deadline or None) for run in ours)
        remembered.update(run.workload.key for run in runs)
        yield
    for jobs in batches(controller.registry.jobs.values()):
        for job in jobs:
            if job.key not in remembered and (stored := job.stored) and (given := stored.admission) and stored.finished:
                end = since(holding(stored.conditions, "Finished"))
                stays.append(Stay(job.identity[1].key, given.queue, "ended", given.at, end, _counts(given), None))
        yield
    return sorted(stays, key=lambda stay: -stay.start)


def _counts(admission: Admission) -> list[int]:
    return [grant.count for grant in admission.grants]


def _stay(run: RunView, state: str, end: Millis | None) -> Stay:
    return Stay(run.workload.name, run.admission.queue, state, run.since, end, _counts(run.admission), run.workload)


def _planned(waiters: Iterable[Waiter], outlook: Outlook, now: Millis) -> Iterator[Stay]:
    for _, workload, queue, _ in waiters:
        if (forecast := outlook.forecasts.get(workload.key)) and forecast.start is not None:
            start, limit = max(now, forecast.start), workload.time_limit
            counts = [pod_set.count for pod_set in workload.pod_sets]
            yield Stay(workload.name, queue, "planned", start, limit and start + limit, counts, workload)


def timeline_page(
    stays: list[Stay], waiters: list[Waiter], outlook: Outlook | None, now: Millis, viewer: Viewer, query: Query
) -> Steps[TimelinePage]:
    coming = sorted(_planned(waiters, outlook, now), key=lambda stay: stay.start) if outlook else []
    reach = query.seconds * SECOND
    past, planned, queues = list[Stay](), list[Stay](), set[str]()
    for batch in batches((*stays, *coming)):
        for stay in (stay for stay in batch if viewer.sees(stay.name)):
            queues.add(stay.queue or "")
            if query.queue in ("", stay.queue) and query.finds(stay.name) and (not reach or _within(stay, now, reach)):
                (planned if stay.state == "planned" else past).append(stay)
        yield
    first, last = (now - reach, now + reach) if reach else _fitted(past, planned, query, now)

    def starts(chosen: list[Stay]) -> Starts:
        counts = [0] * BUCKETS
        for stay in chosen:
            if first <= stay.start <= last:
                counts[min(BUCKETS - 1, (stay.start - first) * BUCKETS // (last - first))] += 1
        return Starts(len(chosen), counts, [_row(stay) for stay in query.page(chosen)])

    made = spell_time(outlook.made) if outlook else None
    reached = spell_time(outlook.reached) if outlook and outlook.later else None
    window = spell_time(first), spell_time(last)
    return TimelinePage(*window, sorted(queues - {""}), made, reached, starts(past), starts(planned))


def _within(stay: Stay, now: Millis, reach: Millis) -> bool:
    return stay.start <= now + reach and (stay.state == "running" or stay.end is None or stay.end >= now - reach)


def _fitted(past: list[Stay], planned: list[Stay], query: Query, now: Millis) -> tuple[Millis, Millis]:
    """Every start on the page, the nearest three quarters of the others, and the ends that would not dwarf those."""
    shown = [*query.page(past), *query.page(planned)]
    starts = [stay.start for stay in (*shown, *(side[len(side) * 3 // 4] for side in (past, planned) if side))]
    first, last = min([now - MINUTE, *starts]), max([now + MINUTE, *starts])
    last = min(max([last, *(stay.end or 0 for stay in shown)]), 2 * last - first)
    margin = (last - first) // 40
    return first - margin, last + margin


def _row(stay: Stay) -> StayRow:
    namespace, _, name = stay.name.partition("/")
    workload = stay.workload
    queued, end = spell_time(workload.queued_at) if workload else None, spell_time(stay.end) if stay.end else None
    requests = requests_of(workload, stay.counts) if workload else {}
    start = spell_time(stay.start)
    return StayRow(namespace, name, stay.queue, stay.state, queued, start, end, sum(stay.counts), requests)
