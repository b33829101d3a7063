"""Which column of a table holds each field of a job, and in what unit."""

import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from bayplan.history.cells import TIME_UNITS
from bayplan.objects.errors import InputError
from bayplan.objects.strict import suggestion
from bayplan.objects.words import listed

_NAMES = {
    "name": "jobid id jobidraw jobnumber name job jobname",
    "user": "user username userid uid owner",
    "queue": "queue queuename partition vc tenant team account project",
    "namespace": "namespace",
    "submitted": "submitted submit submittime submittedtime submittedat submitdate submissiontime timesubmit "
    "arrival arrivaltime created createdat creationtime",
    "started": "started start starttime startedat startdate timestart scheduledtime",
    "ended": "ended end endtime endedat enddate timeend finished finishtime finishedat completiontime deletiontime",
    "wait": "wait waittime waitingtime queuetime",
    "run_time": "runtime elapsedraw elapsed elapsedtime duration runfor executiontime",
    "limit": "limit timelimitraw timelimit walltimelimit requestedtime reqtime requestedwalltime",
    "gpus": "gpus gpu gpunum numgpus numgpu ngpus gpucount numchips",
    "cpus": "cpus cpu cpunum numcpus numcpu ncpus alloccpus reqcpus cpucount cores numcores processors procs nprocs",
    "memory": "memory mem",
    "nodes": "nodes nodenum numnodes nnodes allocnodes reqnodes nodecount pods",
    "priority": "priority",
}
FIELDS = {field: tuple(names.split()) for field, names in _NAMES.items()}
"""The names by which each field's column is known with no flag, the best first, as `spelling` gives them."""

_TIME_WORDS = {
    **TIME_UNITS,
    **dict.fromkeys(("sec", "secs", "seconds"), TIME_UNITS["s"]),
    **dict.fromkeys(("min", "mins", "minutes"), TIME_UNITS["m"]),
    **dict.fromkeys(("hr", "hrs", "hours"), TIME_UNITS["h"]),
    "days": TIME_UNITS["d"],
}
_BYTE_WORDS = {"bytes": 1} | {f"{each}{end}": 1024**n for n, each in enumerate("kmgt", 1) for end in ("b", "ib", "i")}
_TIMES = ("submitted", "started", "ended", "wait", "run_time", "limit")
_UNITS: dict[str, Mapping[str, float]] = {
    **dict.fromkeys(_TIMES, _TIME_WORDS),
    "memory": _BYTE_WORDS,
    "cpus": {"milli": 0.001, "millicores": 0.001},
}
_RAW = {"elapsedraw": TIME_UNITS["s"], "timelimitraw": TIME_UNITS["m"]}  # sacct's
_NOT_ALPHANUMERIC = re.compile(r"[\W_]+")


class Column(NamedTuple):
    place: int
    title: str
    unit: float  # what a bare 1 stands for: milliseconds, bytes or cores


def spelling(title: str) -> str:
    """Submit Time, submit_time and SubmitTime are one name."""
    return _NOT_ALPHANUMERIC.sub("", title.lower())


def check_choices(chosen: Mapping[str, str], time_unit: str) -> None:
    """Raises InputError."""
    if time_unit not in _TIME_WORDS:
        raise InputError(f"--time-unit: {time_unit!r} is not one of {', '.join(TIME_UNITS)}")
    for field in chosen.keys() - FIELDS:
        hint = suggestion(field, FIELDS) or f"; the fields are {', '.join(FIELDS)}"
        raise InputError(f"--column: there is no field {field!r}{hint}")


def find_columns(header: Sequence[str], chosen: Mapping[str, str], time_unit: str) -> dict[str, Column]:
    """By field. `chosen` gives a field's column as TITLE or TITLE:UNIT, or as nothing to ignore the field."""
    whole = [spelling(title) for title in header]
    split = [_stem_and_suffix(title) for title in header]
    found: dict[str, Column] = {}
    for field in (*chosen, *(field for field in FIELDS if field not in chosen)):
        units, unit = _UNITS.get(field, {}), None
        if field in chosen:
            title, _, word = chosen[field].rpartition(":")
            title, unit = (title, units[word.lower()]) if title and word.lower() in units else (chosen[field], None)
            places = [place for place, name in enumerate(whole) if title and name == spelling(title)]
        else:
            taken = {column.place for column in found.values()}
            names = [stem if suffix in units else name for name, (stem, suffix) in zip(whole, split, strict=True)]
            places = [i for name in FIELDS[field] for i, each in enumerate(names) if each == name and i not in taken]
        if places:
            place, usual = places[0], _TIME_WORDS[time_unit] if field in _TIMES else 1
            unit = unit or _RAW.get(whole[place]) or units.get(split[place][1], usual)
            found[field] = Column(place, header[place].strip(), unit)
    return found


def _stem_and_suffix(title: str) -> tuple[str, str]:
    """The last word may be a unit, as in duration_s or "Memory (GB)"."""
    *words, last = _NOT_ALPHANUMERIC.sub(" ", title.lower()).split() or [""]
    return "".join(words), last if words else ""


def lacking(found: Mapping[str, Column], header: Sequence[str], chosen: Mapping[str, str], *, sized: bool) -> str:
    """Why no jobs can be read with these columns; empty if they can. `sized`: other columns give the jobs' sizes."""
    has = f"its columns are {listed([title.strip() for title in header if title.strip()], 30)}"
    for field, title in chosen.items():
        if title and field not in found:
            return f"--column {field}={title}: there is no such column; {has}"
    if "submitted" not in found:
        missing = "the submit time", "submitted"
    elif "run_time" not in found and not ("ended" in found and found.keys() & {"started", "wait"}):
        missing = "the run time", "run_time"
    elif not sized and not found.keys() & {"gpus", "cpus", "nodes"}:
        missing = "the GPUs or CPUs", "gpus"
    else:
        return ""
    return f"no column is known to hold {missing[0]}; name it with --column {missing[1]}=COLUMN; {has}"
