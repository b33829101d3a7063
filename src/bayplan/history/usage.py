"""A history summed by queue, user or namespace, for `bayplan usage`."""

import math
from collections import defaultdict
from collections.abc import Collection
from contextlib import closing
from statistics import fmean

from msgspec import Struct

from bayplan.history.database import Database
from bayplan.history.past import Job, Period, coverage_notes, extent, read_coverage, read_jobs, spell_moment
from bayplan.model.clock import HOUR, SECOND, Millis

NO_QUEUE = "(none)"
PARTS = 120  # of a timeline


class Row(Struct, frozen=True, kw_only=True, rename="camel"):
    """Waits are in seconds, from submission to first start, over the jobs that first started in the period."""

    name: str
    jobs: int  # that waited or ran in the period
    gpu_hours: float
    cpu_hours: float
    started: int
    mean_wait: float | None
    median_wait: float | None
    p90_wait: float | None
    evictions: int
    lost_gpu_hours: float  # in runs that were evicted
    estimated_jobs: int  # with a start or an end that fell in a gap, and that the cluster no longer showed
    gpus_in_use: list[float]  # the mean in each of equal parts of the period
    jobs_waiting: list[float]  # likewise, for their first start


class Gap(Struct, frozen=True):
    since: str
    until: str
    seconds: float


class Usage(Struct, frozen=True, kw_only=True, rename="camel"):
    by: str
    since: str
    until: str
    items: list[Row]  # most GPU-hours first
    total: Row
    gaps: list[Gap]
    notes: list[str]


class _Timeline:
    """The mean of a level in each part of a period. Adding to it costs the same however long the interval is."""

    def __init__(self, period: Period) -> None:
        self._period = period
        self._steps = [0.0] * (PARTS + 2)

    def add(self, start: Millis, end: Millis, level: float) -> None:
        since, until = self._period
        if level and self._period.overlap(start, end):
            for moment, change in ((max(start, since), level), (min(end, until), -level)):
                part, into = divmod((moment - since) * PARTS / (until - since), 1)
                self._steps[int(part)] += change * (1 - into)
                self._steps[int(part) + 1] += change * into

    def means(self) -> list[float]:
        level = 0.0
        return [max(0.0, round(level := level + step, 3)) for step in self._steps[:PARTS]]


class _Sum:
    def __init__(self, period: Period, shown: Period) -> None:
        self._period = period
        self._jobs = self._cpu = self._evictions = self._estimated = 0
        self._gpu = self._lost = 0.0
        self._waits: list[Millis] = []
        self._in_use, self._waiting = _Timeline(shown), _Timeline(shown)

    def add(self, job: Job) -> None:
        period, submitted = self._period, job.description.submitted
        self._jobs += 1
        self._evictions += sum(period.has(each.at) for each in job.evictions)
        self._estimated += any(each.run.estimated for each in job.stretches)
        self._waiting.add(submitted, job.started or job.end, 1)
        if job.started is not None and period.has(job.started):
            self._waits.append(max(0, job.started - submitted))
        for run, end, lost, _ in job.stretches:
            length = period.overlap(run.started, end)
            self._gpu += run.size.gpus * length
            self._cpu += run.size.millicores * length
            self._lost += run.size.gpus * length * lost
            self._in_use.add(run.started, end, run.size.gpus)

    def row(self, name: str) -> Row:
        waits = sorted(self._waits)
        median, p90 = (waits[math.ceil(len(waits) * rank / 100) - 1] / SECOND if waits else None for rank in (50, 90))
        return Row(
            name=name,
            jobs=self._jobs,
            gpu_hours=self._gpu / HOUR,
            cpu_hours=self._cpu / 1000 / HOUR,
            started=len(waits),
            mean_wait=fmean(waits) / SECOND if waits else None,
            median_wait=median,
            p90_wait=p90,
            evictions=self._evictions,
            lost_gpu_hours=self._lost / HOUR,
            estimated_jobs=self._estimated,
            gpus_in_use=self._in_use.means(),
            jobs_waiting=self._waiting.means(),
        )


def read_usage(location: str, by: str, period: Period, namespaces: Collection[str] | None = None) -> Usage:
    """`by` is queue, user or namespace. With `namespaces`, only their jobs count. Raises InputError."""
    with closing(Database(location)) as database, database.transaction() as connection:
        coverage = read_coverage(connection, database.name, period)
        first, last = coverage.recorded
        earliest, latest = extent(connection, coverage.recorded, namespaces)
        since = period.since or min(earliest, period.until - SECOND)
        shown = Period(since, max(since + SECOND, min(period.until, latest)))
        total = _Sum(period, shown)
        sums: defaultdict[str, _Sum] = defaultdict(lambda: _Sum(period, shown))
        for job in read_jobs(connection, period, last, namespaces):
            total.add(job)
            sums[getattr(job.description, by) or NO_QUEUE].add(job)
    notes = list(coverage_notes(coverage))
    if shown.since < first // SECOND * SECOND:
        notes.append(f"recording began at {spell_moment(first)}; jobs that were deleted before that are missing")
    if last < period.until < Period().until or period.since > last:
        notes.append(f"nothing has been recorded since {spell_moment(last)}")
    rows = (each.row(name) for name, each in sums.items())
    return Usage(
        by=by,
        since=spell_moment(shown.since),
        until=spell_moment(shown.until),
        items=sorted(rows, key=lambda row: (-row.gpu_hours, -row.cpu_hours, row.name)),
        total=total.row("all"),
        gaps=[Gap(spell_moment(start), spell_moment(end), (end - start) / SECOND) for start, end in coverage.gaps],
        notes=notes,
    )
