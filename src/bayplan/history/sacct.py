"""What is particular to the table that Slurm's `sacct --parsable2` prints."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import lru_cache

from bayplan.history import cells
from bayplan.history.columns import Column, spelling
from bayplan.history.jobs import PastJob, Tally, UnusableRowError
from bayplan.history.rows import Row, RowReader
from bayplan.model.clock import Millis

FORMAT = "JobID,User,Partition,Submit,Eligible,Start,End,Elapsed,Timelimit,AllocTRES,ReqTRES"
_OWN_COLUMNS = {"jobidraw", "alloctres", "reqtres", "elapsedraw", "timelimitraw", "alloccpus", "reqcpus", "nnodes"}
_RESOURCE_LISTS = ("alloctres", "reqtres", "allocgres", "reqgres")
_FREE_TEXT = {"jobname", "submitline", "comment", "admincomment", "systemcomment", "constraints", "workdir", "extra"}
_TIME = re.compile(r"\d{4}-\d\d-\d\dT|\d{9}|None|Unknown")
_TRES = re.compile(r"$|[\w/:]+=\d")
_LOOKS = {**dict.fromkeys(("submit", "start", "end"), _TIME), **dict.fromkeys(("alloctres", "reqtres"), _TRES)}
_STEP = re.compile(r"\d+(?:[_+]\d+)?\.\w+(?:\+\d+)?")  # 12.batch, 12_3.0, 12+1.extern
_TRES_GPU = re.compile(r"gres/gpu(:[^=]+)?=(\d{1,9})")  # and not gres/gpumem or gres/gpuutil
_GRES_GPU = re.compile(r"gpu(?::[^:]+?)??(?::(\d{1,9}))?(?:\(.*)?")  # gpu, gpu:2 or gpu:a100:2, on each node
_COUNT = re.compile(r"(\d{1,9}(?:\.\d{1,9})?)([KM]?)")
_MULTIPLES = {"": 1, "K": 1024, "M": 1024**2}


def is_sacct(header: Sequence[str], delimiter: str) -> bool:
    names = set(map(spelling, header))
    return bool(names & _OWN_COLUMNS) or (delimiter == "|" and {"jobid", "submit"} <= names)


def lists_resources(header: Sequence[str]) -> bool:
    return any(spelling(title) in _RESOURCE_LISTS for title in header)


def split_rows(lines: Iterable[str], header: Sequence[str], columns: Mapping[str, Column]) -> Iterator[Row]:
    """sacct quotes nothing, so a | in a job's name or command splits that cell.

    The split is undone where the times and resource lists leave only one way to read the row.
    """
    names = [spelling(title) for title in header]
    free = [place for place, name in enumerate(names) if name in _FREE_TEXT]
    looks = [(place, _LOOKS[name]) for place, name in enumerate(names) if name in _LOOKS]
    used = [*(column.place for column in columns.values()), *(place for place, _ in looks)]
    for text in lines:
        row = text.rstrip("\n").split("|")
        if '"' in text:
            row = [cell.strip('"') for cell in row]
        if (extra := len(row) - len(header)) > 0:
            joined = ([*row[:at], "|".join(row[at : at + extra + 1]), *row[at + extra + 1 :]] for at in free)
            sound = [each for each in joined if all(look.match(each[place]) for place, look in looks)]
            if len({tuple(each[place] for place in used) for each in sound}) == 1:
                row = sound[0]
        yield row


class SacctReader(RowReader):
    def __init__(
        self,
        header: Sequence[str],
        columns: Mapping[str, Column],
        chosen: Mapping[str, str],
        tally: Tally,
        *,
        date_order: str | None,
    ) -> None:
        places = {spelling(title): place for place, title in enumerate(header)}
        # Slurm's priority is a score that grows as a job waits, and no rank that it was given.
        own = {field: column for field, column in columns.items() if field != "priority" or field in chosen}
        if "eligible" in places and "submitted" not in chosen:
            own["eligible"] = Column(places["eligible"], "Eligible", own["submitted"].unit)
        super().__init__(own, tally, date_order=date_order, decimal_comma=False)
        self._id = places.get("jobid", places.get("jobidraw"))
        self._lists = [places[name] for name in _RESOURCE_LISTS if name in places]
        self._chosen = chosen

    def job(self, row: Row, ordinal: int) -> PastJob | None:
        if self._id is not None and _STEP.fullmatch(row[self._id].strip()):
            return None
        job = super().job(row, ordinal)
        if job and job.submitted != super()._submitted(row):
            self._tally.remarks["waited for a dependency, a hold or a begin time, and will arrive when Eligible"] += 1
        if "ended" in self._columns and not self._cell(row, "ended"):
            self._tally.remarks["had not ended, and will run for the time Elapsed so far"] += 1
        return job

    def _submitted(self, row: Row) -> Millis:
        submitted, eligible = super()._submitted(row), self._moment(row, "eligible")
        return submitted if eligible is None else max(submitted, eligible)

    def _number(self, row: Row, field: str, most: int) -> float | None:
        """Without --noconvert, sacct prints 2,048 nodes as 2K."""
        found = _COUNT.fullmatch(self._cell(row, field))
        return _count(found[0]) if found and found[2] else super()._number(row, field, most)

    def _size(self, row: Row) -> tuple[float, float, int, float]:
        gpus, cpus, memory, nodes = super()._size(row)
        size: dict[str, float] = {}
        for place in reversed(self._lists):
            try:
                size |= _resources(row[place].strip())
            except ValueError:
                raise UnusableRowError("a list of resources cannot be read", row[place]) from None
        size = {field: value for field, value in size.items() if field not in self._chosen}
        nodes = size.get("nodes", nodes)
        if "gpus" not in self._chosen:
            gpus = size.get("gpus") or size.get("gpus_per_node", 0) * max(1, nodes) or gpus
        return gpus, size.get("cpus", cpus), int(size.get("memory", memory)), nodes


def _count(text: str) -> int:
    if not (found := _COUNT.fullmatch(text)):
        raise ValueError(text)
    return round(float(found[1]) * _MULTIPLES[found[2]])


@lru_cache(maxsize=4096)
def _resources(text: str) -> dict[str, float]:
    """From such as cpu=16,gres/gpu:a100=4,gres/gpu=4,mem=64G,node=2. Raises ValueError."""
    size: dict[str, float] = {}
    typed = 0
    for item in text.split(","):
        name, _, value = item.partition("=")
        if found := _TRES_GPU.fullmatch(item):
            if found[1]:
                typed += int(found[2])
            else:
                size["gpus"] = int(found[2])
        elif name in ("cpu", "node"):
            size[f"{name}s"] = _count(value)
        elif name == "mem":
            size["memory"] = cells.size(f"{value}M" if value.isdecimal() else value)
        elif found := _GRES_GPU.fullmatch(item):
            size["gpus_per_node"] = size.get("gpus_per_node", 0) + int(found[1] or 1)
    if typed:
        size.setdefault("gpus", typed)  # the count with no type is the sum of those with one
    return size
