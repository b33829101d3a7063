"""The tables of a history. Times are milliseconds since 1970. A change here needs a file in `migrations/versions/`."""

from typing import Any

from sqlalchemy import BigInteger, Boolean, Column, Double, Integer, MetaData, Table, Text

FORMAT = 2
FORMAT_TABLE = "bayplan_format"  # Alembic's

metadata = MetaData()


def _required(kind: type[Any], *names: str) -> list[Column[Any]]:
    return [Column(name, kind, nullable=False) for name in names]


records = Table(
    "records",
    metadata,
    Column("uid", Text, primary_key=True),
    Column("job", Text, nullable=False, index=True),
    Column("owner", Text, nullable=False, index=True),
    *_required(Text, "source", "namespace", "name", "user", "queue", "asked_queue", "shape", "outcome"),
    *_required(BigInteger, "version", "priority", "submitted", "admitted", "past"),
    Column("time_limit", BigInteger),
    Column("ended", BigInteger, index=True),
)
runs = Table(
    "runs",
    metadata,
    Column("uid", Text, primary_key=True),
    Column("number", Integer, primary_key=True),
    *_required(BigInteger, "started", "pods", "millicores", "memory"),
    Column("gpus", Double, nullable=False),
    Column("ended", BigInteger),
    Column("outcome", Text, nullable=False),
    Column("estimated", Boolean, nullable=False),
)
evictions = Table(
    "evictions",
    metadata,
    Column("uid", Text, primary_key=True),
    Column("number", Integer, primary_key=True),
    Column("at", BigInteger, nullable=False),
    Column("reason", Text, nullable=False),
)
settings = Table(
    "settings",
    metadata,
    Column("uid", Text, primary_key=True),
    Column("version", BigInteger, primary_key=True),
    *_required(Text, "kind", "key", "body"),
    Column("since", BigInteger, nullable=False),
    Column("until", BigInteger, index=True),
)
coverage = Table(
    "coverage",
    metadata,
    Column("id", Text, primary_key=True),
    *_required(Text, "cluster", "unread"),
    *_required(BigInteger, "since", "until"),
)
