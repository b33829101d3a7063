"""The Standard Workload Format of the Parallel Workloads Archive: 18 numbers a job, with -1 for what is not known."""

import re
from collections.abc import Iterable

from bayplan.history.cells import LARGEST
from bayplan.history.jobs import PastJob, Tally, UnusableRowError
from bayplan.model.clock import SECOND

_FIELDS = 18
_SIZE = re.compile(r";\s*(MaxProcs|MaxNodes)\s*:\s*(\d{1,9})\b", re.IGNORECASE)
_ROW = re.compile(rf"\s*(?:-?[\d.]+\s+){{{_FIELDS - 1}}}-?[\d.]+(?:\s|$)")
_PARTS = (2, 3, 4)  # the statuses of the separate runs of a job that was checkpointed; another row sums them up


def is_swf(line: str) -> bool:
    return bool(_ROW.match(line))


def read_swf(lines: Iterable[str], tally: Tally) -> int | None:
    """Returns the number of processors that the header states."""
    sizes: dict[str, int] = {}
    for number, line in enumerate(lines, 1):
        text = line.strip()
        if found := _SIZE.match(text):
            sizes.setdefault(found[1].lower(), int(found[2]))
        elif text and not text.startswith((";", "#")):
            try:
                tally.add(number, _job(text.partition(";")[0].split()))
            except UnusableRowError as error:
                tally.refuse(number, error)
    return sizes.get("maxprocs") or sizes.get("maxnodes") or None


def _job(fields: list[str]) -> PastJob:
    if len(fields) < _FIELDS:
        raise UnusableRowError(f"there are fewer than {_FIELDS} fields")
    try:
        values = [float(field) for field in fields[1:11]]
    except ValueError:
        raise UnusableRowError("a field is not a number") from None
    if not sum(map(abs, values)) < LARGEST:
        raise UnusableRowError("a number is too large")
    submitted, wait, run_time, given, _, _, requested, limit, _, status = values
    if status in _PARTS:
        raise UnusableRowError("the row is one part of a checkpointed job")
    if submitted < 0:
        raise UnusableRowError("the submit time is not known")
    if run_time < 0:
        raise UnusableRowError("the run time is not known")
    return PastJob(
        name=fields[0],
        submitted=round(submitted * SECOND),
        run_time=round(run_time * SECOND),
        limit=round(limit * SECOND) if limit > 0 else None,
        wait=round(wait * SECOND) if wait >= 0 else None,
        user="" if fields[11].startswith("-") else fields[11],
        queue="" if fields[14].startswith("-") else fields[14],
        millicores=round(1000 * (requested if requested > 0 else max(0, given))),
    )
