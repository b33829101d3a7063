"""A table with a header: CSV with any usual separator, or what sacct prints."""

import csv
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import islice
from typing import NamedTuple

from bayplan.history import sacct
from bayplan.history.cells import AmbiguousError
from bayplan.history.columns import Column, find_columns, lacking
from bayplan.history.jobs import Tally, UnusableRowError
from bayplan.history.lines import LONGEST_LINE
from bayplan.history.rows import Row, RowReader
from bayplan.objects.limits import UnreadableError

_DELIMITERS = ",|;\t"
_LONGEST_HEADER = 20_000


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
