"""A table with a header: CSV with any usual separator, or what sacct prints."""

import csv
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain, islice
from typing import NamedTuple

from bayplan.history import sacct
from bayplan.history.cells import AmbiguousError, date_orders
from bayplan.history.columns import Column, find_columns, lacking
from bayplan.history.jobs import Tally, UnusableRowError
from bayplan.history.lines import LONGEST_LINE
from bayplan.history.rows import Row, RowReader
from bayplan.model.clock import SECOND
from bayplan.objects.limits import UnreadableError

_DELIMITERS = ",|;\t"
_LONGEST_HEADER = 20_000
_MOST_LOOKED_AHEAD = 200_000  # rows, for a date that tells the day from the month
_FIRST_ROWS = 20
_SERIAL_DAYS = (32_874, 54_789)  # 1990 and 2050, as spreadsheets count days


class Header(NamedTuple):
    line: int
    delimiter: str
    titles: list[str]
    columns: dict[str, Column]


def find_header(lines: Sequence[str], chosen: Mapping[str, str], time_unit: str) -> Header | None:
    """The line in which most columns are known, since a title or comments may stand above it."""
    headers = [
        Header(number, delimiter, titles, find_columns(titles, chosen, time_unit))
        for number, line in enumerate(lines, 1)
        for delimiter in _DELIMITERS
        if delimiter in line and len(line) <= _LONGEST_HEADER
        for titles in csv.reader([line], delimiter=delimiter, skipinitialspace=True)
    ]
    return max(
        headers,
        key=lambda each: (len(each.columns), not each.titles[0].startswith("#"), len(each.titles)),
        default=None,
    )


def read_table(
    lines: Iterable[str], header: Header, chosen: Mapping[str, str], date_order: str | None, tally: Tally
) -> None:
    """`lines` are the whole file's. Raises UnreadableError."""
    from_slurm = sacct.is_sacct(header.titles, header.delimiter)
    sized = from_slurm and sacct.lists_resources(header.titles)
    if problem := lacking(header.columns, header.titles, chosen, sized=sized):
        advice = f"; or run sacct with --format={sacct.FORMAT}" if from_slurm else ""
        raise UnreadableError(header.line, problem + advice)
    body = islice(lines, header.line, None)
    rows: Iterator[tuple[int, Row]]
    if from_slurm and header.delimiter == "|":
        rows = enumerate(sacct.split_rows(body, header.titles, header.columns), header.line + 1)
    else:
        rows = _csv_rows(body, header)
    if date_order is None:
        date_order, ahead = _date_order(rows, header.columns["submitted"].place)
        rows = chain(ahead, rows)
    reader = (
        sacct.SacctReader(header.titles, header.columns, chosen, tally, date_order=date_order)
        if from_slurm
        else RowReader(header.columns, tally, date_order=date_order, decimal_comma=header.delimiter == ";")
    )
    width, ordinal = len(header.titles), 0
    named = max(place for place, title in enumerate(header.titles, 1) if title.strip())
    for line, row in rows:
        if not "".join(row).strip() or row == header.titles or (row[0].startswith("#") and len(row) < named):
            continue
        ordinal += 1
        try:
            if len(row) > width and "".join(row[width:]).strip():
                raise UnusableRowError("there are more cells than the header has")
            if job := reader.job([*row, *[""] * (width - len(row))], ordinal):
                tally.add(line, job)
        except UnusableRowError as error:
            tally.refuse(line, error)
        except AmbiguousError as error:
            raise UnreadableError(line, str(error)) from None
    if "submitted" not in chosen:
        _check_not_days(header, tally)


def _date_order(rows: Iterator[tuple[int, Row]], place: int) -> tuple[str | None, list[tuple[int, Row]]]:
    """The order of day and month, if a date such as 13/01/2026 shows it, and the rows that were read to find it."""
    ahead, dated = [], False
    for line, row in islice(rows, _MOST_LOOKED_AHEAD):
        ahead.append((line, row))
        orders = date_orders(row[place]) if place < len(row) else set()
        if len(orders) == 1:
            return orders.pop(), ahead
        if not (dated := dated or bool(orders)) and len(ahead) == _FIRST_ROWS:
            break
    return None, ahead


def _check_not_days(header: Header, tally: Tally) -> None:
    """A spreadsheet may save a date as 46035.375, which read as seconds would put a month's jobs in one minute."""
    column, (first, last) = header.columns["submitted"], _SERIAL_DAYS
    if (
        column.unit == SECOND
        and all(first * SECOND <= job.submitted <= last * SECOND for job in tally.jobs)
        and any(job.submitted % SECOND for job in tally.jobs)
    ):
        raise UnreadableError(
            header.line,
            f"{column.title} may hold a spreadsheet's days or seconds; say which with --column "
            f"submitted={column.title}:d or :s, and likewise for started and ended",
        )


def _csv_rows(lines: Iterable[str], header: Header) -> Iterator[tuple[int, Row]]:
    """Each row with the line on which it starts."""
    size = 0

    def counted() -> Iterator[str]:
        nonlocal size
        for text in lines:
            if (size := size + len(text)) > LONGEST_LINE:
                raise csv.Error("the row is longer than the limit of a line")
            yield text
        if size:
            raise csv.Error("the file ends inside a quoted cell")

    reader = csv.reader(counted(), delimiter=header.delimiter, skipinitialspace=True)
    line = header.line + 1
    try:
        for row in reader:
            yield line, row
            line, size = header.line + reader.line_num + 1, 0
    except csv.Error as error:
        raise UnreadableError(line, f"{error}; a quote may be left open") from None
