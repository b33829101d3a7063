"""The parts of an HTML page with plots that loads nothing and runs nothing."""

import math
from collections.abc import Callable, Iterable, Sequence
from html import escape
from typing import NamedTuple

from bayplan.cli import figures
from bayplan.cli.figures import span
from bayplan.cli.terminal import plain

_BAR, _LABEL = 13, 110
_WIDTH, _HEIGHT, _LEFT, _TOP, _RIGHT, _BOTTOM = 480, 200, 56, 12, 20, 26
_TIME_STEPS = (1, 5, 15, 60, 300, 900, 1800, 3600, 2 * 3600, 3 * 3600, 6 * 3600, 12 * 3600, 86400)
_HEAD = """<!doctype html>
<html lang="en"><head><meta charset="utf-8"><meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>TITLE</title><style>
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
</style></head><body><h1>TITLE</h1>
"""


class Curve(NamedTuple):
    side: int
    points: list[tuple[float, float]]
    limit: float = 0


def document(title: str, body: Iterable[str]) -> str:
    return _HEAD.replace("TITLE", text(title)) + "\n".join(body) + "\n</body></html>\n"


def text(words: str) -> str:
    return escape(plain(words))


def items(entries: Sequence[str]) -> str:
    return f"<ul>{''.join(f'<li>{item}</li>' for item in entries)}</ul>"


def table(rows: figures.Rows) -> str:
    head = "".join(f"<th>{text(cell)}</th>" for cell in rows[0])
    body = "".join(f"<tr>{''.join(f'<td>{text(cell)}</td>' for cell in row)}</tr>" for row in rows[1:])
    return f'<div class="table"><table><tr>{head}</tr>{body}</table></div>' if body else ""


def bars(
    title: str,
    rows: Sequence[tuple[str, Sequence[float | None]]],
    sides: Sequence[int],
    spell: Callable[[float], str] = span,
) -> str:
    """Each row is a name, and a value for each side."""
    top = max([0, *(value or 0 for _, values in rows for value in values)]) or 1
    pitch, parts = _BAR * len(sides) + 8, []
    for row, (name, values) in enumerate(rows):
        label, middle = name if len(name) <= 15 else f"{name[:9]}~{name[-5:]}", row * pitch + pitch / 2
        parts.append(f'<text x="{_LABEL - 6}" y="{middle}" dy="4" text-anchor="end">{text(label)}</text>')
        for index, (side, value) in enumerate(zip(sides, values, strict=True)):
            y, width = row * pitch + 4 + index * _BAR, (value or 0) / top * (_WIDTH - _LABEL - 60)
            parts.append(f'<rect class="s{side}" x="{_LABEL}" y="{y}" width="{width:.1f}" height="{_BAR - 1}"/>')
            figure = "-" if value is None else spell(value)
            parts.append(f'<text x="{_LABEL + width + 4:.1f}" y="{y + 9}">{text(figure)}</text>')
    return _figure(title, parts, pitch * len(rows))


def steps(series: Sequence[float], duration: float) -> list[tuple[float, float]]:
    count = len(series)
    edges = [i for i in range(count) if i in (0, count - 1) or not series[i - 1] == series[i] == series[i + 1]]
    return [((index + 0.5) * duration / count, series[index]) for index in edges]


def ticks(curves: Sequence[Curve], spell: Callable[[float], str]) -> list[tuple[float, str]]:
    top = max([1, *(curve.limit for curve in curves), *(y for curve in curves for _, y in curve.points)])
    power = 10 ** max(0, math.floor(math.log10(top / 5)))
    step = next(power * factor for factor in (1, 2, 5, 10) if power * factor * 5 >= top)
    return [(step * index, spell(step * index)) for index in range(math.ceil(top / step) + 1)]


def time_step(length: float) -> int:
    """Round seconds that divide the length into at most six parts."""
    return next((step for step in _TIME_STEPS if step * 6 >= length), math.ceil(length / 6 / 86400) * 86400)


def time_ticks(length: float, *, cover: bool) -> list[tuple[float, str]]:
    """The last is where the axis ends: with `cover` the next round time, and otherwise `length`."""
    step = time_step(length)
    rounds = range((math.ceil if cover else math.floor)(length / step) + 1)
    marks: list[tuple[float, str]] = [(step * index, span(step * index) if index else "0") for index in rounds]
    return marks if cover else [*marks, (length, "")]


def plot(
    title: str,
    curves: Sequence[Curve],
    across: Sequence[tuple[float, str]],
    up: Sequence[tuple[float, str]],
    shaded: Sequence[tuple[float, float]] = (),
) -> str:
    def x(value: float) -> str:
        return f"{_LEFT + value / across[-1][0] * (_WIDTH - _LEFT - _RIGHT):.1f}"

    def y(value: float) -> str:
        return f"{_HEIGHT - _BOTTOM - value / up[-1][0] * (_HEIGHT - _TOP - _BOTTOM):.1f}"

    def rule(value: float, classes: str = "") -> str:
        return f'<line class="{classes}" x1="{_LEFT}" x2="{_WIDTH - _RIGHT}" y1="{y(value)}" y2="{y(value)}"/>'

    parts = [f'{rule(v)}<text x="{_LEFT - 6}" y="{y(v)}" dy="4" text-anchor="end">{text(s)}</text>' for v, s in up]
    parts += [f'<text x="{x(v)}" y="{_HEIGHT - 6}" text-anchor="middle">{text(s)}</text>' for v, s in across]
    for left, right in dict.fromkeys((x(start), x(end)) for start, end in shaded):
        width = max(1, float(right) - float(left))
        box = f'x="{left}" y="{_TOP}" width="{width:.1f}" height="{_HEIGHT - _TOP - _BOTTOM}"'
        parts.append(f'<rect class="s1" opacity=".25" {box}/>')
    for side, points, limit in (curve for curve in curves if curve.points):
        line = " ".join(f"{x(a)},{y(b)}" for a, b in points)
        area = f"{x(points[0][0])},{y(0)} {line} {x(points[-1][0])},{y(0)}"
        parts.append(f'<g class="s{side}"><polygon points="{area}"/><polyline points="{line}"/></g>')
        if limit:
            parts.append(rule(limit, f"limit s{side}"))
    return _figure(title, parts, _HEIGHT)


def _figure(title: str, parts: Sequence[str], height: int) -> str:
    svg = f'<svg viewBox="0 0 {_WIDTH} {height}" role="img" aria-label="{text(title)}">{"".join(parts)}</svg>'
    return f"<figure><figcaption>{text(title)}</figcaption>{svg}</figure>"
