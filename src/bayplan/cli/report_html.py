"""A report as one HTML page that loads nothing and runs nothing."""

import math
from collections.abc import Iterable, Iterator, Sequence
from functools import partial

from bayplan import QueueReport, Report
from bayplan.cli import figures, pages, recorded_figures
from bayplan.cli.figures import plural, size
from bayplan.cli.pages import Curve

_MOST_PLOTTED = 24
_MOST_TROUBLES = 200
_MOST_BARS = 10
_RECORDED = 2  # the side, and so the colour, of what a trace recorded


def page(report: Report) -> str:
    return pages.document("bayplan simulation", _body(report))


def _body(report: Report) -> Iterator[str]:
    other = report.alternative
    runs = [report, other] if other else [report]
    labels = ["As given: ", "Changed: "] if other else [""]
    for side, (label, run) in enumerate(zip(labels, runs, strict=True)):
        summary = pages.text(f"{figures.headline(run)} {figures.utilisation(run)}")
        yield f'<p><b class="s{side}">{label}</b>{summary}</p>'
    if other:
        yield "<h2>Side by side</h2>"
        yield pages.table(figures.comparison_rows(report, other))
        yield pages.table(figures.queue_comparison_rows(report, other, None))
    if report.recorded:
        yield from _recorded(runs)
    yield from _plots(runs)
    for label, run in zip(labels, runs, strict=True):
        yield from _details(label, run)
    if notes := dict.fromkeys(note for run in runs for note in run.notes):
        yield f"<h2>Notes</h2>{pages.items([pages.text(note) for note in notes])}"


def _recorded(runs: Sequence[Report]) -> Iterator[str]:
    sides = [_RECORDED, *range(len(runs))]
    names = ["recorded", *(["bayplan"] if len(runs) == 1 else ["as given", "changed"])]
    key = " -&gt; ".join(f'<b class="s{side}">{name}</b>' for side, name in zip(sides, names, strict=True))
    yield f"<h2>Recorded waits beside bayplan's</h2><p>{key} <small>{recorded_figures.caveat(runs)}</small></p>"
    yield '<div class="plots">'
    both = [[job for job in run.jobs if job.recorded_wait is not None and job.wait is not None] for run in runs]
    waits = [[job.recorded_wait for job in both[0]], *([job.wait for job in jobs] for jobs in both)]
    curves = [Curve(side, _percentiles(each)[:100]) for side, each in zip(sides, waits, strict=True)]
    if longest := max(wait for curve in curves for _, wait in curve.points):
        ranks = [(rank, f"p{rank}") for rank in (0, 25, 50, 75, 99)]
        yield pages.plot("Wait by percentile, up to p99", curves, ranks, pages.time_ticks(longest, cover=True))
    for by, groups, left_out in recorded_figures.breakdowns(runs, _MOST_BARS):
        rows = [(each[0].name, recorded_figures.values(each, "mean")) for each in groups if each[0]]
        if by != "all":
            yield pages.bars(
                f"Mean wait by {by}{f', for the {len(rows)} with most jobs' if left_out else ''}", rows, sides
            )
    yield "</div>"
    yield pages.table(recorded_figures.recorded_rows(runs, _MOST_PLOTTED))


def _details(label: str, run: Report) -> Iterator[str]:
    queues = figures.worst_first(run.queues, None)
    yield f"<h2>{label}Queues</h2>{pages.table(figures.wait_rows(run, queues))}"
    yield pages.table(figures.usage_rows(queues))
    yield f"<small>A wait runs from submission to first start. {figures.BACKFILLED}</small>"
    if troubles := figures.troubles(run):
        items = [
            pages.text(each.who)
            + pages.items(
                [*map(pages.text, each.why), *([f"To fix: {pages.text(each.remedy)}"] if each.remedy else [])]
            )
            for each in troubles[:_MOST_TROUBLES]
        ]
        if left := sum(each.jobs for each in troubles[_MOST_TROUBLES:]):
            items.append(f"and {figures.count_of(left, 'more job')}")
        yield f"<h2>{label}Did not run to the end</h2>{pages.items(items)}"


def _plots(runs: Sequence[Report]) -> Iterator[str]:
    if not any(run.duration for run in runs):
        return
    yield "<h2>The whole cluster</h2><p><small>A dashed line is capacity, or nominal quota.</small></p>"
    yield '<div class="plots">'
    yield from _queue_plots("", runs, [run.total for run in runs], resources=2)
    curves = [
        Curve(side, points) for side, run in enumerate(runs) if (points := _percentiles(job.wait for job in run.jobs))
    ]
    longest = max((curve.points[-1][1] for curve in curves), default=0)
    if longest:
        ranks = [(rank, f"p{rank}") for rank in range(0, 101, 25)]
        yield pages.plot("Wait by percentile", curves, ranks, pages.time_ticks(longest, cover=True))
    yield "</div>"
    names = list(dict.fromkeys(q.name for run in runs for q in figures.worst_first(run.queues, _MOST_PLOTTED)))
    if len(names) > 1:
        everyone = len(names) >= sum(bool(queue.jobs) for queue in runs[0].queues)
        yield f'<h2>{"Each queue" if everyone else "The queues that fared worst"}</h2><div class="plots">'
        for name in names:
            queues = [next((queue for queue in run.queues if queue.name == name), None) for run in runs]
            yield from _queue_plots(f"{name}: ", runs, queues, resources=1)
        yield "</div>"


def _queue_plots(
    prefix: str, runs: Sequence[Report], queues: Sequence[QueueReport | None], resources: int
) -> Iterator[str]:
    sides = [(side, runs[side].duration, queue) for side, queue in enumerate(queues) if queue]
    times = pages.time_ticks(max(run.duration for run in runs), cover=False)
    for resource in list(dict.fromkeys(use.resource for *_, queue in sides for use in queue.usage))[:resources]:
        curves = [
            Curve(side, pages.steps(use.timeline, duration), use.capacity)
            for side, duration, queue in sides
            if (use := figures.use_of(queue, resource))
        ]
        title = f"{prefix}{plural(resource)} {'charged' if prefix else 'in use'}"
        yield pages.plot(title, curves, times, pages.ticks(curves, partial(size, resource)))
    curves = [Curve(side, pages.steps(queue.waiting, duration)) for side, duration, queue in sides]
    yield pages.plot(
        f"{prefix}jobs waiting" if prefix else "Jobs waiting", curves, times, pages.ticks(curves, "{:,.0f}".format)
    )


def _percentiles(given: Iterable[float | None]) -> list[tuple[float, float]]:
    waits = sorted(wait for wait in given if wait is not None)
    return [(rank, waits[max(0, math.ceil(len(waits) * rank / 100) - 1)]) for rank in range(101)] if waits else []
