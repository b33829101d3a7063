"""The flags of `bayplan simulate --trace`."""

from collections.abc import Sequence
from typing import Annotated

import typer

from bayplan.objects.errors import InputError

TraceFile = Annotated[
    str | None,
    typer.Option(
        "--trace", metavar="FILE", help="Replay past jobs: SWF, sacct --parsable2, CSV, or a database of `record`."
    ),
]
Columns = Annotated[
    list[str] | None,
    typer.Option(
        "--column", metavar="FIELD=COLUMN[:UNIT]", help="A trace's column, such as submitted=created:ms. Repeatable."
    ),
]
TimeUnit = Annotated[
    str | None,
    typer.Option("--time-unit", metavar="UNIT", help="Of a trace's numbers: ns, us, ms, s (the default), m, h or d."),
]
DateOrder = Annotated[
    str | None, typer.Option("--date-order", metavar="dmy|mdy", help="How a trace's dates such as 01/02/2026 are read.")
]
Routes = Annotated[
    list[str] | None,
    typer.Option(
        "--queue", metavar="[NAME=]QUEUE", help="Where the jobs of a trace's queue go, or all the rest. Repeatable."
    ),
]
Gpus = Annotated[int | None, typer.Option("--gpus", metavar="N", help="Run a trace on this many GPUs in all.")]
Cpus = Annotated[int | None, typer.Option("--cpus", metavar="N", help="Run a trace on this many CPUs in all.")]
Nodes = Annotated[
    int | None,
    typer.Option("--nodes", metavar="N", help="Divide those among equal nodes. By default they are one pool."),
]
StrictFifo = Annotated[bool, typer.Option("--strict-fifo", help="Run a trace in order, with no backfill.")]
Since = Annotated[
    str | None, typer.Option("--since", metavar="TIME", help="Of a recorded history, from this date, or time ago: 30d.")
]
Until = Annotated[str | None, typer.Option("--until", metavar="TIME", help="Likewise, up to this time.")]


def pairs(flag: str, given: Sequence[str] | None, default_key: str | None = None) -> dict[str, str]:
    """From KEY=VALUE, or from VALUE alone where there is a default key."""
    found: dict[str, str] = {}
    for text in given or ():
        key, equals, value = text.partition("=")
        if not equals:
            if default_key is None:
                raise InputError(f"{flag} {text}: give FIELD=COLUMN, such as submitted={text}")
            key, value = default_key, text
        if found.setdefault(key, value) != value:
            raise InputError(f"{flag}: {key} is given twice")
    return found
