"""A job from one row of a table with named columns."""

import math
import unicodedata
from collections.abc import Mapping, Sequence

from bayplan.history import cells
from bayplan.history.columns import Column
from bayplan.history.jobs import PastJob, Tally, UnusableRowError
from bayplan.model.clock import DAY, Millis

Row = Sequence[str]
_MOST = 10**9  # GPUs, CPUs or nodes of one job
_LONGEST: Millis = 100 * 365 * DAY
_FORMULA_MARKS = ("'=", "'+", "'-", "'@")  # as `simulate -o csv` writes a name that a spreadsheet would run


class RowReader:
    """Its methods raise UnusableRowError and AmbiguousError."""

    def __init__(
        self, columns: Mapping[str, Column], tally: Tally, *, date_order: str | None, decimal_comma: bool
    ) -> None:
        self._columns = columns
        self._tally = tally
        self._date_order = date_order
        self._decimal_comma = decimal_comma

    def job(self, row: Row, ordinal: int) -> PastJob | None:
        """None for a row that is not meant as a job. A job with no name is called by its `ordinal`."""
        submitted = self._submitted(row)
        started, wait = self._moment(row, "started"), self._length(row, "wait")
        run_time = self._length(row, "run_time")
        if started is not None and started < submitted - DAY:  # within a day, a change of the clocks may be the cause
            if started:
                raise UnusableRowError("the job starts before it is submitted")
            started = None  # databases hold 0 for a time that never came
        if started is None and wait is not None:
            started = submitted + wait
        elif started is None and "started" in self._columns and not run_time:
            raise UnusableRowError("the job never started, so its run time is not known")
        if run_time is None:
            if started is None or (ended := self._moment(row, "ended")) is None:
                raise UnusableRowError("the run time is not known")
            if not 0 <= (run_time := ended - started) <= _LONGEST:
                raise UnusableRowError("the job ends before it starts" if run_time < 0 else "the end is out of range")
        if wait is None and started is not None and started >= submitted:
            wait = started - submitted
        gpus, cpus, memory, nodes = self._size(row)
        return PastJob(
            name=self._text(row, "name") or str(ordinal),
            submitted=submitted,
            run_time=run_time,
            limit=self._length(row, "limit") or None,
            wait=wait,
            user=self._text(row, "user"),
            queue=self._text(row, "queue"),
            namespace=self._text(row, "namespace"),
            priority=round(self._number(row, "priority", 2**31 - 1) or 0),
            gpus=math.ceil(gpus),
            millicores=round(cpus * 1000),
            memory=memory,
            nodes=math.ceil(nodes),
        )

    def _submitted(self, row: Row) -> Millis:
        if (submitted := self._moment(row, "submitted")) is None:
            raise UnusableRowError("the submit time is not known")
        return submitted

    def _size(self, row: Row) -> tuple[float, float, int, float]:
        """The GPUs, CPUs, memory and nodes. Where a table has only nodes, each counts as a CPU."""
        gpus, cpus, nodes = (max(0, self._number(row, field, _MOST) or 0) for field in ("gpus", "cpus", "nodes"))
        if "gpus" not in self._columns and "cpus" not in self._columns:
            cpus = nodes
        return gpus, cpus, self._memory(row), nodes

    def _text(self, row: Row, field: str) -> str:
        text = row[column.place].strip() if (column := self._columns.get(field)) else ""
        return unicodedata.normalize("NFC", text[1:] if text.startswith(_FORMULA_MARKS) else text)

    def _cell(self, row: Row, field: str) -> str:
        text = row[column.place].strip() if (column := self._columns.get(field)) else ""
        return text if text.isdecimal() or text.lower() not in cells.BLANKS else ""

    def _scaled(self, text: str, field: str) -> float | None:
        """A bare number in its column's unit; None for any other text."""
        try:
            return cells.number(text, decimal_comma=self._decimal_comma) * self._columns[field].unit
        except ValueError:
            return None

    def _refusal(self, field: str, problem: str, text: str) -> UnusableRowError:
        return UnusableRowError(f"{self._columns[field].title} {problem}", text)

    def _number(self, row: Row, field: str, most: int) -> float | None:
        if not (text := self._cell(row, field)):
            return None
        if (value := self._scaled(text, field)) is None or abs(value) > most:
            raise self._refusal(field, "is not a number" if value is None else "is out of range", text)
        return value

    def _memory(self, row: Row) -> int:
        if not (text := self._cell(row, "memory")):
            return 0
        try:
            value = self._scaled(text, "memory")
            return max(0, cells.size(text) if value is None else round(value))
        except ValueError:
            raise self._refusal("memory", "is not an amount of memory", text) from None

    def _length(self, row: Row, field: str) -> Millis | None:
        """A negative length is one that is not known, as in SWF."""
        if not (text := self._cell(row, field)):
            return None
        try:
            value = None if ":" in text else self._scaled(text, field)
            length = cells.length(text) if value is None else round(value)
        except ValueError:
            raise self._refusal(field, "is not a length of time", text) from None
        if length > _LONGEST:
            if field == "limit":  # Slurm's database holds UNLIMITED as 2**32 - 1 minutes
                return None
            raise self._refusal(field, "is over 100 years, so --time-unit may be wrong", text)
        return length if length >= 0 else None

    def _moment(self, row: Row, field: str) -> Millis | None:
        if not (text := self._cell(row, field)):
            return None
        try:
            value = None if ":" in text else self._scaled(text, field)
            return cells.date(text, self._date_order) if value is None else None if text == "-1" else round(value)
        except ValueError:
            raise self._refusal(field, "is not a time", text) from None
