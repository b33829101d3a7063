"""A trace file and how to read it. Its format is told from its content."""

from collections.abc import Mapping
from itertools import chain, islice
from operator import attrgetter
from os import PathLike, fspath

from msgspec import Struct

from bayplan.history.cells import DATE_ORDERS
from bayplan.history.columns import check_choices
from bayplan.history.jobs import History, Tally
from bayplan.history.lines import read_lines
from bayplan.history.locations import is_database
from bayplan.history.swf import is_swf, read_swf
from bayplan.history.tables import find_header, read_table
from bayplan.model.clock import DAY
from bayplan.objects.documents import printable, using_file
from bayplan.objects.errors import InputError
from bayplan.objects.limits import UnreadableError
from bayplan.objects.times import LAST_TIME

_MOST_PREAMBLE = 1000  # lines of comments and titles before the first job
_MOST_ABOVE_HEADER = 100
_MOST_YEARS = 50


class Trace(Struct, frozen=True):
    """A file of past jobs, how to read it, and what to run it on. The fields are the flags of `simulate --trace`."""

    path: str | PathLike[str]
    columns: Mapping[str, str] = {}  # a field's column, as TITLE or TITLE:UNIT; empty to ignore the field
    time_unit: str = "s"  # of bare numbers, in columns whose titles name no unit
    date_order: str | None = None  # dmy or mdy
    queues: Mapping[str, str] = {}  # where the jobs of each of the trace's queues go; "*" stands for any other
    gpus: int | None = None  # in the whole cluster, where one is made
    cpus: int | None = None
    nodes: int | None = None  # equal nodes that share those; by default, one pool
    strict_fifo: bool = False
    since: str | None = None  # these two choose a part of a recorded history
    until: str | None = None


def read_trace(trace: Trace) -> History:
    """Raises InputError."""
    if not (path := fspath(trace.path)):
        raise InputError("the trace's file name is empty")
    if is_database(path):
        return _read_recorded(path, trace)
    if trace.since or trace.until:
        raise InputError("--since and --until are for a database of `bayplan record`")
    check_choices(trace.columns, trace.time_unit)
    if trace.date_order not in (None, *DATE_ORDERS):
        raise InputError(f"--date-order: give {' or '.join(DATE_ORDERS)}")
    source, tally = "<stdin>" if path == "-" else path, Tally()
    with using_file(source):
        try:
            processors = _read(path, trace, tally)
        except UnreadableError as error:
            raise InputError(printable(f"{source}:{error.line}: {error}")) from None
    if not tally.jobs:
        raise InputError(printable("; ".join([f"{source}: has no job that can be replayed", *tally.notes()])))
    jobs = sorted(tally.jobs, key=attrgetter("submitted"))
    first, last = jobs[0], jobs[-1]
    if last.submitted - first.submitted > _MOST_YEARS * 365 * DAY or max(-first.submitted, last.submitted) > LAST_TIME:
        problem = (
            f"jobs {first.name} and {last.name} are submitted over {_MOST_YEARS} years apart, or after the year 9999"
        )
        raise InputError(printable(f"{source}: {problem}; if the times are not in seconds, give --time-unit ms or us"))
    notes = tuple(printable(f"{source}: {note}") for note in tally.notes())
    return History(source=source, jobs=jobs, processors=processors, notes=notes)


def _read_recorded(location: str, trace: Trace) -> History:
    # These import SQLAlchemy, which is slow, and which no other input needs.
    from bayplan.history.past import period_of
    from bayplan.history.replayed import read_recorded

    if trace.columns or trace.time_unit != "s" or trace.date_order:
        raise InputError("--column, --time-unit and --date-order are for a table, and this trace is a database")
    return read_recorded(location, period_of(trace.since, trace.until))


def _read(path: str, trace: Trace, tally: Tally) -> int | None:
    """Returns the processors that the file states."""
    rest = read_lines(path)
    head = list(islice(rest, _MOST_PREAMBLE))
    lines = chain(head, rest)
    if any(map(is_swf, head)):
        if trace.columns or trace.time_unit != "s":
            raise UnreadableError(
                1, "this is SWF, whose columns and unit are fixed; leave out --column and --time-unit"
            )
        return read_swf(lines, tally)
    if header := find_header(head[:_MOST_ABOVE_HEADER], trace.columns, trace.time_unit):
        read_table(lines, header, trace.columns, trace.date_order, tally)
    elif any(map(str.strip, head)):
        raise UnreadableError(1, "this is not SWF, nor CSV with a header, nor what sacct --parsable2 prints")
    return None
