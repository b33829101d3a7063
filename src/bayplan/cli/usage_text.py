"""`bayplan usage` as a table and as CSV."""

import csv
import sys

from bayplan.cli.figures import Rows, count_of, span
from bayplan.cli.report_csv import as_text
from bayplan.cli.terminal import console, hanging, table
from bayplan.history.usage import Row, Usage

_MOST_GAPS = 10
_COLUMNS = (
    *("jobs", "gpu_hours", "cpu_hours", "started", "mean_wait", "median_wait", "p90_wait"),
    *("evictions", "lost_gpu_hours", "estimated_jobs"),
)


def hours(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.1f}" if value >= 1 else f"{round(value, 4):.2g}"


def headline(usage: Usage) -> str:
    total = usage.total
    return f"{count_of(total.jobs, 'job')} used {hours(total.gpu_hours)} GPU-hours from {usage.since} to {usage.until}."


def usage_rows(usage: Usage) -> Rows:
    def cells(row: Row) -> list[str]:
        waits = ("-" if wait is None else span(wait) for wait in (row.median_wait, row.p90_wait))
        used = hours(row.gpu_hours), hours(row.cpu_hours)
        return [row.name, f"{row.jobs:,}", *used, *waits, f"{row.evictions:,}", hours(row.lost_gpu_hours)]

    header = [usage.by.capitalize(), "jobs", "GPU-h", "CPU-h", "wait p50", "wait p90", "evicted", "GPU-h lost"]
    return [header, *map(cells, [*usage.items, *([usage.total] if len(usage.items) > 1 else [])])]


def gap_summary(usage: Usage) -> str:
    if not usage.gaps:
        return ""
    length = span(sum(gap.seconds for gap in usage.gaps))
    text = f"The history has {count_of(len(usage.gaps), 'gap')}, of {length} in all."
    text += " Jobs that came and went in one are missing"
    estimated = usage.total.estimated_jobs
    return f"{text}, and the times of {count_of(estimated, 'job')} are estimated." if estimated else f"{text}."


def gap_rows(usage: Usage, most: int) -> Rows:
    """The longest gaps, in order of time."""
    longest = sorted(usage.gaps, key=lambda gap: -gap.seconds)[:most]
    title = "Gap from" if len(longest) == len(usage.gaps) else f"The {most} longest gaps, from"
    rows = sorted([gap.since, gap.until, span(gap.seconds)] for gap in longest)
    return [[title, "to", "length"], *rows]


def show_usage(usage: Usage) -> None:
    out = console()
    hanging(out, "", headline(usage), indent=0)
    if usage.items:
        out.print()
        table(out, usage_rows(usage))
    if usage.gaps:
        out.print()
        hanging(out, "", gap_summary(usage), indent=0)
        table(out, gap_rows(usage, _MOST_GAPS))


def print_csv(usage: Usage) -> None:
    writer = csv.writer(sys.stdout, lineterminator="\n")
    writer.writerow(("name", *_COLUMNS))
    for row in usage.items:
        values = (getattr(row, column) for column in _COLUMNS)
        figures = ("" if value is None else f"{value:.6f}".rstrip("0").removesuffix(".") for value in values)
        writer.writerow((as_text(row.name), *figures))
