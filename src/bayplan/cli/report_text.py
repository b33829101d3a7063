"""A report in the terminal. Colour adds nothing that the text does not say."""

import math
from collections.abc import Sequence
from statistics import fmean

from rich.console import Console
from rich.text import Text

from bayplan import QueueReport, Report
from bayplan.cli import figures, recorded_figures
from bayplan.cli.figures import count_of, plural, size, span
from bayplan.cli.terminal import console, hanging, plain, table

_MOST_QUEUES = 12
_MOST_TIMELINES = 6
_MOST_TROUBLES = 8
_MOST_RECORDED = 8
_BLOCKS, _ASCII_BLOCKS = " ▁▂▃▄▅▆▇█", " ._-=+*%#"
_NAME, _WHAT, _SCALE = 14, 8, 8  # the widths of a timeline's labels


def show_report(report: Report, *, everything: bool) -> None:
    out = console()
    if report.alternative:
        _compare(out, report, report.alternative, everything)
        return
    for text in filter(None, (figures.headline(report), figures.utilisation(report))):
        hanging(out, "", text, indent=0)
    if len(report.snapshots) > 1:
        rows = [[span(each.at), f"{each.running:,}", f"{each.waiting:,}"] for each in report.snapshots]
        _table(out, [["At", "running", "waiting"], *rows])
    queues = figures.worst_first(report.queues, None if everything else _MOST_QUEUES)
    _table(out, figures.wait_rows(report, queues))
    _left_out(out, len(queues), sum(bool(queue.jobs) for queue in report.queues), "that fared worst")
    _table(out, figures.usage_rows(queues))
    _recorded(out, "Recorded -> bayplan", [report], everything)
    if report.duration and queues:
        shown = figures.worst_first(queues, None if everything else _MOST_TIMELINES) if len(queues) > 1 else []
        _timeline(out, [(queue.name, queue) for queue in (report.total, *shown)], report.duration)
    _troubles(out, "Did not run to the end", report, everything)


def _compare(out: Console, before: Report, after: Report, everything: bool) -> None:
    sides = (("As given", before), ("Changed", after))
    for label, report in sides:
        hanging(out, f"{label}:", figures.headline(report), indent=0, width=10)
    _table(out, figures.comparison_rows(before, after))
    rows = figures.queue_comparison_rows(before, after, None if everything else _MOST_QUEUES)
    _table(out, rows)
    names = {queue.name for _, report in sides for queue in report.queues if queue.jobs}
    _left_out(out, len(rows) - 1, len(names), "whose waits moved most")
    _recorded(out, "Recorded -> as given -> changed", [before, after], everything)
    if before.duration and after.duration:
        longest = max(before.duration, after.duration)
        lengths = [report.duration / longest for _, report in sides]
        _timeline(out, [(label.lower(), report.total) for label, report in sides], longest, lengths)
    for label, report in sides:
        _troubles(out, f"{label}: did not run to the end", report, everything)


def _recorded(out: Console, title: str, runs: Sequence[Report], everything: bool) -> None:
    if runs[0].recorded:
        out.print()
        out.print(title, style="bold")
        table(out, recorded_figures.recorded_rows(runs, None if everything else _MOST_RECORDED))
        if caveat := recorded_figures.caveat(runs):
            out.print(caveat)


def _table(out: Console, rows: figures.Rows) -> None:
    if len(rows) > 1:
        out.print()
        table(out, rows)


def _left_out(out: Console, shown: int, queues: int, which: str) -> None:
    if shown < queues:
        out.print(f"These are the {shown} of {queues:,} queues {which}; --all shows the rest.")


def _timeline(
    out: Console, queues: Sequence[tuple[str, QueueReport]], duration: float, lengths: Sequence[float] = ()
) -> None:
    """With `lengths`, the rows are runs to be compared: each fills that share of the width, and scales are shared."""
    width = max(12, min(120, out.width - _NAME - _WHAT - _SCALE - 2))
    blocks = _ASCII_BLOCKS if out.options.ascii_only else _BLOCKS
    out.print()
    out.print("Timeline".ljust(_NAME + _WHAT + width + 2) + "top".rjust(_SCALE), style="bold")
    for index, (name, queue) in enumerate(queues):
        peers = [each for _, each in queues] if lengths else [queue]
        lines = []
        for use in queue.usage[:1]:
            top = max(other.peak for peer in peers if (other := figures.use_of(peer, use.resource)))
            lines.append((plural(use.resource), use.timeline, top, size(use.resource, top), "cyan"))
        if any(queue.waiting):
            top = math.ceil(max(max(peer.waiting) for peer in peers))
            lines.append(("waiting", queue.waiting, top, f"{top:,}", "yellow"))
        for row, (what, series, top, scale, colour) in enumerate(lines):
            levels = _resampled(series, max(1, round(width * lengths[index])) if lengths else width)
            bars = "".join(blocks[max(1, round(8 * level / top)) if level else 0] for level in levels)
            label = _fitted("" if row else name, _NAME) + _fitted(what.rpartition("/")[2], _WHAT)
            out.print(Text.assemble(label, "|", (bars.ljust(width), colour), "|", scale.rjust(_SCALE)), soft_wrap=True)
    middle, end = span(duration / 2), span(duration)
    axis = "0".ljust(width // 2 + 1 - len(middle) // 2) + middle
    out.print(" " * (_NAME + _WHAT) + axis + end.rjust(width + 2 - len(axis)), soft_wrap=True)


def _fitted(text: str, width: int) -> str:
    """The end is kept too, since names in a family differ there."""
    text = plain(text)
    return (text if len(text) < width else f"{text[: width - 7]}~{text[-5:]}").ljust(width)


def _resampled(series: Sequence[float], width: int) -> list[float]:
    count = len(series)
    return [fmean(series[i * count // width : (i + 1) * count // width]) for i in range(width)]


def _troubles(out: Console, title: str, report: Report, everything: bool) -> None:
    if not (troubles := figures.troubles(report)):
        return
    out.print()
    out.print(title, style="bold")
    for trouble in troubles if everything else troubles[:_MOST_TROUBLES]:
        hanging(out, "", trouble.who)
        for why in trouble.why:
            hanging(out, "-", why, indent=4)
        if trouble.remedy:
            hanging(out, "To fix:", trouble.remedy, indent=4)
    if not everything and (left := sum(trouble.jobs for trouble in troubles[_MOST_TROUBLES:])):
        out.print(f"  and {count_of(left, 'more job')}; --all shows them.")
