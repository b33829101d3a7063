"""The timeline page: past starts and planned ones."""

from collections.abc import Sequence

from msgspec import Struct

from bayplan.controllers.explain.steps import Steps, batches
from bayplan.model.booking import Booking
from bayplan.model.clock import HOUR, MINUTE, SECOND, Millis
from bayplan.objects.times import spell_time
from bayplan.web.dashboard.bookings import BookingRow, booking_rows
from bayplan.web.dashboard.query import Query
from bayplan.web.dashboard.spans import Span, StayRow, planned_spans, stay_row
from bayplan.web.dashboard.waiting import Outlook, Waiter
from bayplan.web.viewer import Viewer

BUCKETS = 96


class Starts(Struct):
    total: int
    counts: list[int]  # in equal parts of the window
    items: list[StayRow]


class TimelinePage(Struct, rename="camel", kw_only=True):
    since: str
    until: str
    queues: list[str]
    forecast_time: str | None
    forecast_until: str | None  # how far it got, if it ran out of time
    past: Starts  # the latest first
    planned: Starts  # the soonest first
    outside: int  # the starts that match, but are not within `seconds` of now
    reservations: list[BookingRow]  # that have not ended, whether or not they are within the window


def timeline_page(
    spans: list[Span],
    waiters: list[Waiter],
    outlook: Outlook | None,
    bookings: Sequence[Booking],
    now: Millis,
    viewer: Viewer,
    query: Query,
) -> Steps[TimelinePage]:
    coming = list[Span]()
    for some in batches(waiters):
        coming += planned_spans(some, outlook, now) if outlook else ()
        yield
    coming.sort(key=lambda span: span.start)
    reach, outside = query.seconds * SECOND, 0
    past, planned, queues = list[Span](), list[Span](), set[str]()
    for batch in batches((*spans, *coming)):
        for span in (span for span in batch if viewer.sees(span.name)):
            queues.add(span.queue or "")
            if query.queue in ("", span.queue) and query.is_job(span.name) and query.finds(span.name, span.kind):
                if reach and abs(span.start - now) > reach:
                    outside += 1
                else:
                    (planned if span.state == "planned" else past).append(span)
        yield
    first, last = (now - reach, now + reach) if reach else _fitted(past, planned, query, now)

    def starts(chosen: list[Span]) -> Starts:
        counts = [0] * BUCKETS
        for span in chosen:
            if first <= span.start <= last:
                counts[min(BUCKETS - 1, (span.start - first) * BUCKETS // (last - first))] += 1
        return Starts(len(chosen), counts, [stay_row(span, now, viewer) for span in query.page(chosen)])

    return TimelinePage(
        since=spell_time(first),
        until=spell_time(last),
        queues=sorted(queues - {""}),
        forecast_time=spell_time(outlook.made) if outlook else None,
        forecast_until=spell_time(outlook.reached) if outlook and outlook.later else None,
        past=starts(past),
        planned=starts(planned),
        outside=outside,
        reservations=booking_rows(bookings),
    )


def _fitted(past: list[Span], planned: list[Span], query: Query, now: Millis) -> tuple[Millis, Millis]:
    """The time window to draw: the starts on the page, the nearest 3/4 of the others, and ends that are not far.

    A start that is much further off than most is left outside, or it would squeeze the rest into a sliver.
    """
    shown = [*query.page(past), *query.page(planned)]
    starts = [span.start for span in (*shown, *(side[len(side) * 3 // 4] for side in (past, planned) if side))]
    distances = sorted(abs(span.start - now) for span in (*past, *planned)) or [0]
    furthest = max(HOUR, 8 * distances[len(distances) * 3 // 4])
    starts = [start for start in starts if abs(start - now) <= furthest]
    first, last = min([now - MINUTE, *starts]), max([now + MINUTE, *starts])
    last = min(max([last, *(span.end or 0 for span in shown)]), 2 * last - first)
    margin = (last - first) // 40
    return first - margin, last + margin
