"""The first tables."""

from typing import Any

from alembic import op
from sqlalchemy import BigInteger, Boolean, Column, Integer, Text

revision = "1"
down_revision = None


def _required(kind: type[Any], *names: str) -> list[Column[Any]]:
    return [Column(name, kind, nullable=False) for name in names]


def upgrade() -> None:
    op.create_table(
        "records",
        Column("uid", Text, primary_key=True),
        Column("job", Text, nullable=False, index=True),
        Column("owner", Text, nullable=False, index=True),
        *_required(Text, "source", "namespace", "name", "user", "queue", "asked_queue", "shape", "outcome"),
        *_required(BigInteger, "version", "priority", "submitted", "admitted", "past"),
        Column("time_limit", BigInteger),
        Column("ended", BigInteger, index=True),
    )
    op.create_table(
        "runs",
        Column("uid", Text, primary_key=True),
        Column("number", Integer, primary_key=True),
        *_required(BigInteger, "started", "pods", "gpus", "millicores", "memory"),
        Column("ended", BigInteger),
        Column("outcome", Text, nullable=False),
        Column("estimated", Boolean, nullable=False),
    )
    op.create_table(
        "evictions",
        Column("uid", Text, primary_key=True),
        Column("number", Integer, primary_key=True),
        Column("at", BigInteger, nullable=False),
        Column("reason", Text, nullable=False),
    )
    op.create_table(
        "settings",
        Column("uid", Text, primary_key=True),
        Column("version", BigInteger, primary_key=True),
        *_required(Text, "kind", "key", "body"),
        Column("since", BigInteger, nullable=False),
        Column("until", BigInteger, index=True),
    )
    op.create_table(
        "coverage",
        Column("id", Text, primary_key=True),
        *_required(Text, "cluster", "unread"),
        *_required(BigInteger, "since", "until"),
    )
