"""The timeline page: past starts and planned ones."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from msgspec import Struct

from bayplan.controllers.controller import Controller
from bayplan.controllers.explain.steps import Steps, batches
from bayplan.model.booking import Booking
from bayplan.model.clock import MINUTE, SECOND, Millis
from bayplan.model.workload import Admission, Workload
from bayplan.objects.conditions import holding, since
from bayplan.objects.times import spell_time
from bayplan.scheduler.decisions import Phase
from bayplan.scheduler.view import RunView
from bayplan.web.dashboard.bookings import BookingRow, booking_rows
from bayplan.web.dashboard.query import Query, requests_of
from bayplan.web.dashboard.waiting import Outlook, Waiter
from bayplan.web.viewer import Viewer

BUCKETS = 96


class Span(NamedTuple):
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
    reservations: list[BookingRow]  # that have not ended, whether or not they are within the window


def gather_spans(controller: Controller) -> Steps[list[Span]]:
    """Past and running spans, latest start first. What ended before this process began is read from Workloads."""
    view, spans = controller.engine.view, list[Span]()
    ended, running = batches(view.ended), batches(view.runs.values())
    remembered = {run.workload.key for run, _, _ in view.ended}
    for batch in ended:
        spans += (_span(run, "stopped" if run.phase is Phase.LEAVING else "ended", end) for run, end, _ in batch)
        yield
    for runs in running:
        ours = (run for run in runs if run.phase is not Phase.PREEMPTING and not run.workload.foreign)
        spans += (_span(run, "running", run.deadline or None) for run in ours)
        remembered.update(run.workload.key for run in runs)
        yield
    for jobs in batches(controller.registry.jobs.values()):
        for job in jobs:
            if job.key not in remembered and (stored := job.stored) and (given := stored.admission) and stored.finished:
                end = since(holding(stored.conditions, "Finished"))
                spans.append(Span(job.identity[1].key, given.queue, "ended", given.at, end, _counts(given), None))
        yield
    return sorted(spans, key=lambda span: -span.start)


def _counts(admission: Admission) -> list[int]:
    return [grant.count for grant in admission.grants]


def _span(run: RunView, state: str, end: Millis | None) -> Span:
    return Span(run.workload.name, run.admission.queue, state, run.since, end, _counts(run.admission), run.workload)


def _planned(waiters: Iterable[Waiter], outlook: Outlook, now: Millis) -> Iterator[Span]:
    for _, workload, queue, _ in waiters:
        if (forecast := outlook.forecasts.get(workload.key)) and forecast.start is not None:
            start, limit = max(now, forecast.start), workload.time_limit
            counts = [pod_set.count for pod_set in workload.pod_sets]
            yield Span(workload.name, queue, "planned", start, limit and start + limit, counts, workload)


def timeline_page(
    spans: list[Span],
    waiters: list[Waiter],
    outlook: Outlook | None,
    bookings: Sequence[Booking],
    now: Millis,
    viewer: Viewer,
    query: Query,
) -> Steps[TimelinePage]:
    coming = sorted(_planned(waiters, outlook, now), key=lambda span: span.start) if outlook else []
    reach = query.seconds * SECOND
    past, planned, queues = list[Span](), list[Span](), set[str]()
    for batch in batches((*spans, *coming)):
        for span in (span for span in batch if viewer.sees(span.name)):
            queues.add(span.queue or "")
            if query.queue in ("", span.queue) and query.finds(span.name) and (not reach or _within(span, now, reach)):
                (planned if span.state == "planned" else past).append(span)
        yield
    first, last = (now - reach, now + reach) if reach else _fitted(past, planned, query, now)

    def starts(chosen: list[Span]) -> Starts:
        counts = [0] * BUCKETS
        for span in chosen:
            if first <= span.start <= last:
                counts[min(BUCKETS - 1, (span.start - first) * BUCKETS // (last - first))] += 1
        return Starts(len(chosen), counts, [_row(span) for span in query.page(chosen)])

    made = spell_time(outlook.made) if outlook else None
    reached = spell_time(outlook.reached) if outlook and outlook.later else None
    window = spell_time(first), spell_time(last)
    return TimelinePage(
        *window, sorted(queues - {""}), made, reached, starts(past), starts(planned), booking_rows(bookings)
    )


def _within(span: Span, now: Millis, reach: Millis) -> bool:
    return span.start <= now + reach and (span.state == "running" or span.end is None or span.end >= now - reach)


def _fitted(past: list[Span], planned: list[Span], query: Query, now: Millis) -> tuple[Millis, Millis]:
    """The time window to draw: all starts on the page, the nearest 3/4 of the others, and ends that are not far."""
    shown = [*query.page(past), *query.page(planned)]
    starts = [span.start for span in (*shown, *(side[len(side) * 3 // 4] for side in (past, planned) if side))]
    first, last = min([now - MINUTE, *starts]), max([now + MINUTE, *starts])
    last = min(max([last, *(span.end or 0 for span in shown)]), 2 * last - first)
    margin = (last - first) // 40
    return first - margin, last + margin


def _row(span: Span) -> StayRow:
    namespace, _, name = span.name.partition("/")
    workload = span.workload
    queued, end = spell_time(workload.queued_at) if workload else None, spell_time(span.end) if span.end else None
    requests = requests_of(workload, span.counts) if workload else {}
    start = spell_time(span.start)
    return StayRow(namespace, name, span.queue, span.state, queued, start, end, sum(span.counts), requests)
