"""`bayplan usage` as one HTML page that loads nothing and runs nothing."""

from collections.abc import Callable, Iterator, Sequence
from datetime import UTC, datetime

from bayplan.cli import pages, usage_text
from bayplan.cli.figures import span
from bayplan.cli.pages import Curve
from bayplan.history.usage import Row, Usage
from bayplan.model.clock import DAY, SECOND
from bayplan.objects.times import parse_time

_MOST_BARS = 12
_MOST_GAPS = 200


def usage_page(usage: Usage) -> str:
    return pages.document("bayplan usage", _body(usage))


def _body(usage: Usage) -> Iterator[str]:
    yield f"<p>{pages.text(usage_text.headline(usage))}</p>"
    if usage.items:
        yield f"<h2>By {usage.by}</h2>{pages.table(usage_text.usage_rows(usage))}"
        yield "<p><small>A wait runs from submission to first start. An evicted run is lost work.</small></p>"
        top = usage.items[:_MOST_BARS]
        which = f", for the {len(top)} that used most" if len(top) < len(usage.items) else ""
        yield '<div class="plots">'
        used = [(row.name, (row.gpu_hours, row.lost_gpu_hours)) for row in top]
        yield pages.bars(f"GPU-hours used, and lost{which}", used, (0, 1), usage_text.hours)
        waits = [(row.name, (row.median_wait, row.p90_wait)) for row in top]
        yield pages.bars(f"Median wait, and p90{which}", waits, (0, 2), span)
        yield "</div><h2>Over time</h2><p><small>Times are UTC. A shaded band is a gap.</small></p>"
        yield '<div class="plots">'
        yield from _timelines(usage, "", usage.total)
        for row in top if len(top) > 1 else ():
            yield from _timelines(usage, f"{row.name}: ", row)
        yield "</div>"
    if usage.gaps:
        yield f"<h2>Gaps</h2><p>{pages.text(usage_text.gap_summary(usage))}</p>"
        yield pages.table(usage_text.gap_rows(usage, _MOST_GAPS))
    if usage.notes:
        yield f"<h2>Notes</h2>{pages.items([pages.text(note) for note in usage.notes])}"


def _timelines(usage: Usage, prefix: str, row: Row) -> Iterator[str]:
    start = parse_time(usage.since) / SECOND

    def offset(moment: str) -> float:
        return parse_time(moment) / SECOND - start

    length = max(1, offset(usage.until))
    gaps = [(offset(gap.since), offset(gap.until)) for gap in usage.gaps]
    whole: Callable[[float], str] = "{:,.0f}".format
    for title, series in (("GPUs charged", row.gpus_in_use), ("Jobs waiting to start", row.jobs_waiting)):
        curves = [Curve(0, pages.steps(series, length))]
        yield pages.plot(prefix + title, curves, _dates(start, length), pages.ticks(curves, whole), gaps)


def _dates(start: float, length: float) -> Sequence[tuple[float, str]]:
    """Round times of the clock or the calendar. The last is where the axis ends."""
    step = pages.time_step(length * 1.25)
    form = "%b %d" if step >= DAY / SECOND else "%a %H:%M" if length > DAY / SECOND else "%H:%M" if step >= 60 else "%X"
    moments = range(-int(-start // step) * step, int(start + length) + 1, step)
    return [*((each - start, datetime.fromtimestamp(each, UTC).strftime(form)) for each in moments), (length, "")]
