"""Records to and from their tables, and the one transaction in which a recorder writes what it has seen."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import Any, NamedTuple, TypeVar

import msgspec
from msgspec import Struct
from msgspec.structs import asdict
from sqlalchemy import Connection, Row, bindparam, delete, func, insert, select, update

from bayplan.history import schema
from bayplan.history.database import Database
from bayplan.history.records import (
    Description,
    Eviction,
    Outcome,
    PodSet,
    Record,
    Run,
    Sighting,
    Size,
    closed,
    deleted,
    updated,
)
from bayplan.history.sightings import Setting
from bayplan.model.clock import Millis
from bayplan.objects import kinds
from bayplan.objects.errors import InputError

T = TypeVar("T")
CHUNK = 500
_decode_shape = msgspec.json.Decoder(tuple[PodSet, ...]).decode
_DESCRIBING = [name for name in Description.__struct_fields__ if name != "shape"]


class Seen(NamedTuple):
    what: Sighting | Setting
    at: Millis
    gone: bool = False  # this is its last state


class Listing(NamedTuple):
    """All the objects of a kind that there were at a resource version."""

    kind: str
    uids: frozenset[str]
    version: int


class Span(Struct, frozen=True):
    """A time in which one recorder saw every change of a job."""

    id: str
    cluster: str  # the uid of kube-system; empty if it may not be read
    unread: str  # the kinds that it may not read
    since: Millis
    until: Millis


class Batch(NamedTuple):
    seen: list[Seen]
    users: dict[str, str]  # by the uid of a Workload's owner
    listings: list[Listing]
    span: Span | None
    cluster: str


def chunks(items: Iterable[T]) -> Iterator[list[T]]:
    rest = iter(items)
    while chunk := list(islice(rest, CHUNK)):
        yield chunk


def write(database: Database, batch: Batch) -> None:
    """All or nothing, and harmless to repeat. Raises InputError."""
    with database.transaction(write=True) as connection:
        spans = schema.coverage.c
        other = select(spans.id).where(spans.cluster.not_in(("", batch.cluster))).limit(1)
        if batch.cluster and connection.scalar(other):
            raise InputError(f"{database.name}: this is the history of another cluster; give each its own database")
        for chunk in chunks(batch.seen):
            _write_records(connection, chunk)
            _write_settings(connection, chunk)
        if batch.users:
            records = schema.records.c
            unnamed = update(schema.records).where(records.owner == bindparam("of"), records.user == "")
            names = [{"of": uid, "by": user} for uid, user in batch.users.items()]
            connection.execute(unnamed.values(user=bindparam("by")), names)
        for listing in batch.listings:
            _close_missing(connection, listing, connection.scalar(select(func.max(spans.until))) or 0)
        if batch.span:
            connection.execute(delete(schema.coverage).where(spans.id == batch.span.id))
            connection.execute(insert(schema.coverage), asdict(batch.span))


def _write_records(connection: Connection, chunk: Sequence[Seen]) -> None:
    stored = _load(connection, [each.what.uid for each in chunk if isinstance(each.what, Sighting)])
    records = dict(stored)
    for seen, at, gone in chunk:
        if isinstance(seen, Sighting):
            record = updated(records.get(seen.uid), seen, at)
            records[seen.uid] = deleted(record, seen.state, at) if gone else record
    _save(connection, [record for uid, record in records.items() if record != stored.get(uid)])


def _write_settings(connection: Connection, chunk: Sequence[Seen]) -> None:
    if not (uids := [each.what.uid for each in chunk if isinstance(each.what, Setting)]):
        return
    table, versions = schema.settings, schema.settings.alias()
    newest = select(func.max(versions.c.version)).where(versions.c.uid == table.c.uid).scalar_subquery()
    rows = connection.execute(select(table).where(table.c.uid.in_(uids), table.c.version == newest))
    latest: dict[str, tuple[int, str, bool]] = {row.uid: (row.version, row.body, row.until is None) for row in rows}
    for seen, at, gone in chunk:
        if not isinstance(seen, Setting):
            continue
        version, body, current = latest.get(seen.uid, (0, "", False))
        changed = seen.version > version and seen.body != body
        if current and (changed or gone):
            connection.execute(update(table).filter_by(uid=seen.uid, version=version).values(until=at))
        if changed:
            connection.execute(insert(table), asdict(seen) | {"since": at, "until": at if gone else None})
            latest[seen.uid] = seen.version, seen.body, not gone


def _close_missing(connection: Connection, listing: Listing, last_seen: Millis) -> None:
    """Ends what was deleted while nothing recorded. What is newer than the list is another recorder's."""
    records, settings = schema.records.c, schema.settings.c
    if listing.kind in (kinds.WORKLOAD.name, kinds.POD.name):
        query = select(records.uid).filter_by(source=listing.kind, ended=None).where(records.version <= listing.version)
        for uids in chunks(set(connection.scalars(query)) - listing.uids):
            _save(connection, [closed(each, last_seen, Outcome.VANISHED) for each in _load(connection, uids).values()])
        return
    query = select(settings.uid).filter_by(kind=listing.kind, until=None).where(settings.version <= listing.version)
    for uids in chunks(set(connection.scalars(query)) - listing.uids):
        connection.execute(
            update(schema.settings).filter_by(until=None).where(settings.uid.in_(uids)).values(until=last_seen)
        )


def _load(connection: Connection, uids: Sequence[str]) -> dict[str, Record]:
    if not uids:
        return {}
    rows = connection.execute(select(schema.records).where(schema.records.c.uid.in_(uids))).all()
    return {record.uid: record for record in completed(connection, rows)}


def completed(connection: Connection, rows: Sequence[Row[Any]]) -> Iterator[Record]:
    """The records of these rows, with their runs and evictions."""
    uids = [row.uid for row in rows]
    runs: defaultdict[str, list[Run]] = defaultdict(list)
    evictions: defaultdict[str, list[Eviction]] = defaultdict(list)
    for row in connection.execute(select(schema.runs).where(schema.runs.c.uid.in_(uids)).order_by("number")):
        size = Size(row.pods, row.gpus, row.millicores, row.memory)
        runs[row.uid].append(Run(row.started, size, row.ended, row.outcome, row.estimated))
    for row in connection.execute(select(schema.evictions).where(schema.evictions.c.uid.in_(uids)).order_by("number")):
        evictions[row.uid].append(Eviction(row.at, row.reason))
    for row in rows:
        fields = row._mapping
        description = Description(shape=_decode_shape(row.shape), **{name: fields[name] for name in _DESCRIBING})
        lists = tuple(runs[row.uid]), tuple(evictions[row.uid])
        yield Record(row.uid, row.version, description, row.admitted, row.past, row.ended, row.outcome, *lists)


def _save(connection: Connection, records: Sequence[Record]) -> None:
    if not records:
        return
    rows: dict[Any, list[dict[str, Any]]] = {schema.records: [], schema.runs: [], schema.evictions: []}
    for record in records:
        shape = msgspec.json.encode(record.description.shape).decode()
        rows[schema.records].append(asdict(record) | asdict(record.description) | {"shape": shape})
        for number, run in enumerate(record.runs, 1):
            rows[schema.runs].append({"uid": record.uid, "number": number} | asdict(run) | asdict(run.size))
        for number, eviction in enumerate(record.evictions, 1):
            rows[schema.evictions].append({"uid": record.uid, "number": number} | asdict(eviction))
    for table, values in rows.items():
        connection.execute(delete(table).where(table.c.uid.in_([record.uid for record in records])))
        if values:
            names = table.columns.keys()
            connection.execute(insert(table), [{name: each[name] for name in names} for each in values])
