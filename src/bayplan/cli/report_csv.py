"""A report as CSV, with a row for each job. `simulate --trace` reads it back."""

import csv
import sys
from collections.abc import Iterator

from bayplan import Report
from bayplan.cli.terminal import plain

_HEADER = (
    *("name", "user", "queue", "gpus", "submitted", "started", "ended"),
    *("state", "kind", "namespace", "priority", "pods", "cpus", "memory", "limit", "run_time", "evictions"),
    *("wait", "recorded_wait"),
)


def print_csv(report: Report) -> None:
    csv.writer(sys.stdout, lineterminator="\n").writerows(_rows(report))


def _rows(report: Report) -> Iterator[tuple[object, ...]]:
    yield _HEADER
    for job in report.jobs:
        moments = (None if at is None else report.origin + at for at in (job.submitted, job.started, job.ended))
        yield (
            *map(as_text, (job.name, job.user, job.queue)),
            job.gpus,
            *map(_decimal, moments),
            *(job.state, job.kind, job.namespace, job.priority, job.pods, _decimal(job.cpus), job.memory),
            *(_decimal(job.limit), _decimal(job.run_time), job.evictions),
            *(_decimal(job.wait), _decimal(job.recorded_wait)),
        )


def as_text(name: str) -> str:
    """A spreadsheet runs a cell that starts like a formula, unless a quote comes first."""
    name = plain(name)
    return f"'{name}" if name.lstrip().startswith(("=", "+", "-", "@")) else name


def _decimal(value: float | None) -> str:
    return "" if value is None else f"{value:.3f}".rstrip("0").removesuffix(".")
