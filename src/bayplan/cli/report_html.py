"""A report as one HTML page that loads nothing and runs nothing."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from html import escape
from typing import NamedTuple

from bayplan import QueueReport, Report
from bayplan.cli import figures, recorded_figures
from bayplan.cli.figures import plural, size, span
from bayplan.cli.terminal import plain

_MOST_PLOTTED = 24
_MOST_TROUBLES = 200
_MOST_BARS = 10
_RECORDED = 2  # the side, and so the colour, of what a trace recorded
_BAR, _LABEL = 13, 110
_WIDTH, _HEIGHT, _LEFT, _TOP, _RIGHT, _BOTTOM = 480, 200, 56, 12, 20, 26
_TIME_STEPS = (1, 5, 15, 60, 300, 900, 1800, 3600, 2 * 3600, 3 * 3600, 6 * 3600, 12 * 3600, 86400)
_HEAD = """<!doctype html>
<html lang="en"><head><meta charset="utf-8"><meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>bayplan simulation</title><style>
:root { color-scheme: light dark; --page: #fff; --ink: #1c2128; --dim: #59636e; --rule: #d8dee4; --s0: #0969da;
  --s1: #bc4c00; --s2: #7d8590 }
@media (prefers-color-scheme: dark) { :root { --page: #0f1318; --ink: #e6edf3; --dim: #9aa4af; --rule: #30363d;
  --s0: #58a6ff; --s1: #ffa657; --s2: #9aa4af } }
body { background: var(--page); color: var(--ink); font: 15px/1.5 system-ui, sans-serif; max-width: 1000px;
  margin: 2rem auto; padding: 0 1rem; overflow-wrap: anywhere }
h2 { margin: 2rem 0 .5rem; font-size: 1.15rem } p { margin: .3rem 0 } small { color: var(--dim) }
.table { overflow-x: auto; margin: .5rem 0 1rem } table { border-collapse: collapse; width: 100% }
th, td { padding: .25rem .7rem; border-bottom: 1px solid var(--rule); text-align: right; white-space: nowrap;
  font-variant-numeric: tabular-nums }
th { color: var(--dim) } tr > :first-child { text-align: left; padding-left: 0 }
.plots { display: grid; grid-template-columns: repeat(auto-fill, minmax(min(100%, 400px), 1fr)); gap: 1rem 2rem }
figure { margin: 0 } figcaption { font-weight: 600 } svg { width: 100% } svg text { fill: var(--dim); font-size: 12px }
svg line { stroke: var(--rule) } .s0 { color: var(--s0) } .s1 { color: var(--s1) } .s2 { color: var(--s2) }
rect { fill: currentColor }
polyline { fill: none; stroke: currentColor; stroke-width: 2; stroke-linejoin: round }
polygon { fill: currentColor; opacity: .1 } svg .limit { stroke: currentColor; stroke-dasharray: 5 4 }
</style></head><body><h1>bayplan simulation</h1>
"""


class _Curve(NamedTuple):
    side: int
    points: list[tuple[float, float]]
    limit: float = 0


def page(report: Report) -> str:
    return _HEAD + "\n".join(_body(report)) + "\n</body></html>\n"


def _text(text: str) -> str:
    return escape(plain(text))


def _body(report: Report) -> Iterator[str]:
    other = report.alternative
    runs = [report, other] if other else [report]
    labels = ["As given: ", "Changed: "] if other else [""]
    for side, (label, run) in enumerate(zip(labels, runs, strict=True)):
        yield f'<p><b class="s{side}">{label}</b>{_text(figures.headline(run))} {_text(figures.utilisation(run))}</p>'
    if other:
        yield "<h2>Side by side</h2>"
        yield _table(figures.comparison_rows(report, other))
        yield _table(figures.queue_comparison_rows(report, other, None))
    if report.recorded:
        yield from _recorded(runs)
    yield from _plots(runs)
    for label, run in zip(labels, runs, strict=True):
        yield from _details(label, run)
    if notes := dict.fromkeys(note for run in runs for note in run.notes):
        yield f"<h2>Notes</h2>{_items([_text(note) for note in notes])}"


def _recorded(runs: Sequence[Report]) -> Iterator[str]:
    sides = [_RECORDED, *range(len(runs))]
    names = ["recorded", *(["bayplan"] if len(runs) == 1 else ["as given", "changed"])]
    key = " -&gt; ".join(f'<b class="s{side}">{name}</b>' for side, name in zip(sides, names, strict=True))
    yield f"<h2>Recorded waits beside bayplan's</h2><p>{key} <small>{recorded_figures.caveat(runs)}</small></p>"
    yield '<div class="plots">'
    both = [[job for job in run.jobs if job.recorded_wait is not None and job.wait is not None] for run in runs]
    waits = [[job.recorded_wait for job in both[0]], *([job.wait for job in jobs] for jobs in both)]
    curves = [_Curve(side, _percentiles(each)[:100]) for side, each in zip(sides, waits, strict=True)]
    if longest := max(wait for curve in curves for _, wait in curve.points):
        ranks = [(rank, f"p{rank}") for rank in (0, 25, 50, 75, 99)]
        yield _plot("Wait by percentile, up to p99", curves, ranks, _time_ticks(longest, cover=True))
    for by, groups, left_out in recorded_figures.breakdowns(runs, _MOST_BARS):
        rows = [(each[0].name, recorded_figures.values(each, "mean")) for each in groups if each[0]]
        if by != "all":
            yield _bars(f"Mean wait by {by}{f', for the {len(rows)} with most jobs' if left_out else ''}", rows, sides)
    yield "</div>"
    yield _table(recorded_figures.recorded_rows(runs, _MOST_PLOTTED))


def _bars(title: str, rows: Sequence[tuple[str, Sequence[float | None]]], sides: Sequence[int]) -> str:
    """Each row is a name, and a length of time for each side."""
    top = max([1, *(value or 0 for _, values in rows for value in values)])
    pitch, parts = _BAR * len(sides) + 8, []
    for row, (name, values) in enumerate(rows):
        label, middle = name if len(name) <= 15 else f"{name[:9]}~{name[-5:]}", row * pitch + pitch / 2
        parts.append(f'<text x="{_LABEL - 6}" y="{middle}" dy="4" text-anchor="end">{_text(label)}</text>')
        for index, (side, value) in enumerate(zip(sides, values, strict=True)):
            y, width = row * pitch + 4 + index * _BAR, (value or 0) / top * (_WIDTH - _LABEL - 60)
            parts.append(f'<rect class="s{side}" x="{_LABEL}" y="{y}" width="{width:.1f}" height="{_BAR - 1}"/>')
            figure = "-" if value is None else span(value)
            parts.append(f'<text x="{_LABEL + width + 4:.1f}" y="{y + 9}">{_text(figure)}</text>')
    return _figure(title, parts, pitch * len(rows))


def _details(label: str, run: Report) -> Iterator[str]:
    queues = figures.worst_first(run.queues, None)
    yield f"<h2>{label}Queues</h2>{_table(figures.wait_rows(run, queues))}{_table(figures.usage_rows(queues))}"
    yield f"<small>A wait runs from submission to first start. {figures.BACKFILLED}</small>"
    if troubles := figures.troubles(run):
        items = [
            _text(each.who)
            + _items([*map(_text, each.why), *([f"To fix: {_text(each.remedy)}"] if each.remedy else [])])
            for each in troubles[:_MOST_TROUBLES]
        ]
        if left := sum(each.jobs for each in troubles[_MOST_TROUBLES:]):
            items.append(f"and {figures.count_of(left, 'more job')}")
        yield f"<h2>{label}Did not run to the end</h2>{_items(items)}"


def _items(items: Sequence[str]) -> str:
    return f"<ul>{''.join(f'<li>{item}</li>' for item in items)}</ul>"


def _table(rows: figures.Rows) -> str:
    head = "".join(f"<th>{_text(cell)}</th>" for cell in rows[0])
    body = "".join(f"<tr>{''.join(f'<td>{_text(cell)}</td>' for cell in row)}</tr>" for row in rows[1:])
    return f'<div class="table"><table><tr>{head}</tr>{body}</table></div>' if body else ""


def _plots(runs: Sequence[Report]) -> Iterator[str]:
    if not any(run.duration for run in runs):
        return
    yield "<h2>The whole cluster</h2><p><small>A dashed line is capacity, or nominal quota.</small></p>"
    yield '<div class="plots">'
    yield from _queue_plots("", runs, [run.total for run in runs], resources=2)
    curves = [
        _Curve(side, points) for side, run in enumerate(runs) if (points := _percentiles(job.wait for job in run.jobs))
    ]
    longest = max((curve.points[-1][1] for curve in curves), default=0)
    if longest:
        ranks = [(rank, f"p{rank}") for rank in range(0, 101, 25)]
        yield _plot("Wait by percentile", curves, ranks, _time_ticks(longest, cover=True))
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
    times = _time_ticks(max(run.duration for run in runs), cover=False)
    for resource in list(dict.fromkeys(use.resource for *_, queue in sides for use in queue.usage))[:resources]:
        curves = [
            _Curve(side, _steps(use.timeline, duration), use.capacity)
            for side, duration, queue in sides
            if (use := figures.use_of(queue, resource))
        ]
        yield _plot(f"{prefix}{plural(resource)} in use", curves, times, _ticks(curves, partial(size, resource)))
    curves = [_Curve(side, _steps(queue.waiting, duration)) for side, duration, queue in sides]
    yield _plot(f"{prefix}jobs waiting" if prefix else "Jobs waiting", curves, times, _ticks(curves, "{:,.0f}".format))


def _steps(series: Sequence[float], duration: float) -> list[tuple[float, float]]:
    count = len(series)
    edges = [i for i in range(count) if i in (0, count - 1) or not series[i - 1] == series[i] == series[i + 1]]
    return [((index + 0.5) * duration / count, series[index]) for index in edges]


def _percentiles(given: Iterable[float | None]) -> list[tuple[float, float]]:
    waits = sorted(wait for wait in given if wait is not None)
    return [(rank, waits[max(0, math.ceil(len(waits) * rank / 100) - 1)]) for rank in range(101)] if waits else []


def _ticks(curves: Sequence[_Curve], spell: Callable[[float], str]) -> list[tuple[float, str]]:
    top = max([1, *(curve.limit for curve in curves), *(y for curve in curves for _, y in curve.points)])
    power = 10 ** max(0, math.floor(math.log10(top / 5)))
    step = next(power * factor for factor in (1, 2, 5, 10) if power * factor * 5 >= top)
    return [(step * index, spell(step * index)) for index in range(math.ceil(top / step) + 1)]


def _time_ticks(length: float, *, cover: bool) -> list[tuple[float, str]]:
    """The last is where the axis ends: with `cover` the next round time, and otherwise `length`."""
    step = next((step for step in _TIME_STEPS if step * 6 >= length), math.ceil(length / 6 / 86400) * 86400)
    rounds = range((math.ceil if cover else math.floor)(length / step) + 1)
    ticks: list[tuple[float, str]] = [(step * index, span(step * index) if index else "0") for index in rounds]
    return ticks if cover else [*ticks, (length, "")]


def _plot(
    title: str, curves: Sequence[_Curve], across: Sequence[tuple[float, str]], up: Sequence[tuple[float, str]]
) -> str:
    def x(value: float) -> str:
        return f"{_LEFT + value / across[-1][0] * (_WIDTH - _LEFT - _RIGHT):.1f}"

    def y(value: float) -> str:
        return f"{_HEIGHT - _BOTTOM - value / up[-1][0] * (_HEIGHT - _TOP - _BOTTOM):.1f}"

    def rule(value: float, classes: str = "") -> str:
        return f'<line class="{classes}" x1="{_LEFT}" x2="{_WIDTH - _RIGHT}" y1="{y(value)}" y2="{y(value)}"/>'

    parts = [f'{rule(v)}<text x="{_LEFT - 6}" y="{y(v)}" dy="4" text-anchor="end">{_text(s)}</text>' for v, s in up]
    parts += [f'<text x="{x(v)}" y="{_HEIGHT - 6}" text-anchor="middle">{_text(s)}</text>' for v, s in across]
    for side, points, limit in (curve for curve in curves if curve.points):
        line = " ".join(f"{x(a)},{y(b)}" for a, b in points)
        area = f"{x(points[0][0])},{y(0)} {line} {x(points[-1][0])},{y(0)}"
        parts.append(f'<g class="s{side}"><polygon points="{area}"/><polyline points="{line}"/></g>')
        if limit:
            parts.append(rule(limit, f"limit s{side}"))
    return _figure(title, parts, _HEIGHT)


def _figure(title: str, parts: Sequence[str], height: int) -> str:
    svg = f'<svg viewBox="0 0 {_WIDTH} {height}" role="img" aria-label="{_text(title)}">{"".join(parts)}</svg>'
    return f"<figure><figcaption>{_text(title)}</figcaption>{svg}</figure>"
