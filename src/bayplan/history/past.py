"""Reading a history back: its jobs, its gaps, and the cluster at a moment."""

from collections.abc import Collection, Iterator
from datetime import UTC, datetime
from itertools import groupby
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace
from sqlalchemy import ColumnElement, Connection, func, or_, select, true

from bayplan.history import schema
from bayplan.history.records import Description, Eviction, Outcome, Record, Run
from bayplan.history.store import CHUNK, completed
from bayplan.model.clock import SECOND, Millis
from bayplan.objects import kinds
from bayplan.objects.documents import printable
from bayplan.objects.errors import InputError
from bayplan.objects.times import LAST_TIME, parse_duration, spell_time

# YuniKorn ends an application this long after its last pod. A later pod with the same id begins another.
_APPLICATION_OVER = 30 * SECOND


class Period(NamedTuple):
    since: Millis = 0
    until: Millis = LAST_TIME  # not included

    def has(self, moment: Millis) -> bool:
        return self.since <= moment < self.until

    def overlap(self, start: Millis, end: Millis) -> Millis:
        return max(0, min(end, self.until) - max(start, self.since))


class Stretch(NamedTuple):
    """A time in which a job, or one pod of it, ran at one size."""

    run: Run
    end: Millis  # for one that goes on, when it was last seen
    lost: bool  # it is part of a run that was evicted
    record: Record


class Job(Struct, frozen=True):
    description: Description  # of its first record, with its user
    records: list[Record]
    stretches: list[Stretch]  # by start
    evictions: list[Eviction]
    end: Millis

    @property
    def started(self) -> Millis | None:
        return self.stretches[0].run.started if self.stretches else None


class Coverage(Struct, frozen=True):
    recorded: Period  # from the first start of a recorder to the last thing that one wrote
    gaps: list[Period]
    unread: list[str]  # the kinds that a recorder could not read


def period_of(since: str | None, until: str | None) -> Period:
    """From `--since` and `--until`. Raises InputError."""
    period = Period(_moment("--since", since, 0), _moment("--until", until, LAST_TIME))
    if period.since >= period.until:
        raise InputError("--since must be before --until")
    return period


def _moment(flag: str, text: str | None, default: Millis) -> Millis:
    if text is None:
        return default
    try:
        moment = datetime.fromisoformat(text.strip().upper())
        return round(moment.replace(tzinfo=moment.tzinfo or UTC).timestamp() * SECOND)
    except ValueError:
        pass
    try:
        return round(datetime.now(UTC).timestamp()) * SECOND - parse_duration(text)
    except ValueError:
        advice = "give a date such as 2026-03-01 or 2026-03-01T09:00+01:00, or a time ago such as 30d"
        raise InputError(printable(f"{flag} {text}: {advice}")) from None


def spell_moment(moment: Millis) -> str:
    return spell_time(moment // SECOND * SECOND)


def read_coverage(connection: Connection, name: str, period: Period) -> Coverage:
    """The gaps are those in the period. Raises InputError."""
    spans = connection.execute(select(schema.coverage).order_by("since")).all()
    if not spans:
        raise InputError(f"{name}: nothing has been recorded yet")
    gaps, reached = [], spans[0].since
    for span in spans:
        if period.overlap(reached, span.since):
            gaps.append(Period(max(reached, period.since), min(span.since, period.until)))
        reached = max(reached, span.until)
    within = (span for span in spans if span.since < period.until and span.until >= period.since)
    unread = {kind for span in within for kind in span.unread.split(", ") if kind}
    return Coverage(Period(spans[0].since, reached), gaps, sorted(unread))


def _in_namespaces(namespaces: Collection[str] | None) -> ColumnElement[bool]:
    return true() if namespaces is None else schema.records.c.namespace.in_(namespaces)


def extent(connection: Connection, recorded: Period, namespaces: Collection[str] | None = None) -> Period:
    """The time that the history tells of. A job that was there when recording began shows its own past."""
    records = schema.records.c
    query = select(func.min(records.submitted), func.max(records.ended)).where(_in_namespaces(namespaces))
    first, last = connection.execute(query).one()
    return Period(min(recorded.since, first or recorded.since), max(recorded.until, last or 0))


def read_jobs(
    connection: Connection, period: Period, last_seen: Millis, namespaces: Collection[str] | None = None
) -> Iterator[Job]:
    """The jobs that waited or ran at some time in the period. Only a few are in memory at once."""
    table, other = schema.records, schema.records.alias()
    active = select(other.c.job).where(
        other.c.submitted < period.until, or_(other.c.ended.is_(None), other.c.ended >= period.since)
    )
    # Older versions of Kueue leave no mark on a job's pods.
    charged = select(other.c.uid).where(other.c.source == kinds.WORKLOAD.name, other.c.owner == table.c.owner).exists()
    query = select(table).where(table.c.job.in_(active), or_(table.c.source == kinds.WORKLOAD.name, ~charged))
    query = query.where(_in_namespaces(namespaces)).order_by("job", "submitted", "uid")
    rows = connection.execute(query.execution_options(yield_per=CHUNK))
    records = (record for chunk in rows.partitions() for record in completed(connection, chunk))
    for _, same in groupby(records, lambda record: record.description.job):
        for episode in _episodes(same):
            job = _job_of(episode, last_seen)
            if job.description.submitted < period.until and job.end >= period.since:
                yield job


def _episodes(records: Iterator[Record]) -> Iterator[list[Record]]:
    episode: list[Record] = []
    over = 0
    for record in records:
        by_name = "/" in record.description.job  # an application's id can be used again, and a uid cannot
        if episode and by_name and record.description.submitted > over + _APPLICATION_OVER:
            yield episode
            episode = []
        episode.append(record)
        over = max(over, record.ended or LAST_TIME)
    yield episode


def _job_of(records: list[Record], last_seen: Millis) -> Job:
    stretches = []
    for record in records:
        lost = False
        for run in reversed(record.runs):
            lost = lost if run.outcome == Outcome.RESIZED else run.outcome == Outcome.EVICTED
            stretches.append(
                Stretch(run, max(run.started, last_seen) if run.ended is None else run.ended, lost, record)
            )
    stretches.sort(key=lambda each: (each.run.started, each.end))
    first = records[0].description
    user = next(filter(None, (each.description.user for each in records)), first.namespace)
    queue = (stretches[0].record if stretches else records[-1]).description.queue
    end = max(max(each.description.submitted, each.ended or last_seen) for each in records)
    evictions = [eviction for each in records for eviction in each.evictions]
    return Job(replace(first, user=user, queue=queue), records, stretches, evictions, end)


class Version(NamedTuple):
    """A node or a queue object, as it was for a time."""

    kind: str
    key: str
    body: str
    since: Millis
    until: Millis


def read_versions(connection: Connection, period: Period) -> list[Version]:
    """Those in force at some time in the period, oldest first."""
    settings = schema.settings.c
    query = select(schema.settings).where(
        settings.since < period.until, or_(settings.until.is_(None), settings.until >= period.since)
    )
    rows = connection.execute(query.order_by("since", "version"))
    return [Version(row.kind, row.key, row.body, row.since, row.until or LAST_TIME) for row in rows]


def coverage_notes(coverage: Coverage) -> Iterator[str]:
    if coverage.unread:
        yield f"the recorder was not allowed to read {', '.join(coverage.unread)} for some or all of this time"
