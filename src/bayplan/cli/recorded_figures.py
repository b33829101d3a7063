"""What the terminal and the HTML page both say of a trace's recorded waits."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from bayplan import Report, WaitGroup
from bayplan.cli.figures import Rows, count_of, span

_MEASURES: dict[str, Callable[[WaitGroup], tuple[float, float]]] = {
    "mean": lambda group: (group.recorded_mean, group.simulated_mean),
    "median": lambda group: (group.recorded.p50, group.simulated.p50),
    "p90": lambda group: (group.recorded.p90, group.simulated.p90),
}


class Breakdown(NamedTuple):
    by: str
    groups: list[list[WaitGroup | None]]  # each group in each run; the first run has them all
    left_out: int


def breakdowns(runs: Sequence[Report], most: int | None) -> Iterator[Breakdown]:
    """All jobs, then by queue, user and size where there are several. Only the `most` busiest queues and users."""
    known = [{(group.by, group.name): group for group in run.recorded} for run in runs]
    for by in ("all", "queue", "user", "size"):
        keys = [key for key in known[0] if key[0] == by]
        if len(keys) > (by != "all"):
            shown = keys if by == "size" else keys[:most]
            yield Breakdown(by, [[each.get(key) for each in known] for key in shown], len(keys) - len(shown))


def values(groups: Sequence[WaitGroup | None], measure: str) -> list[float | None]:
    """The recorded figure, and then each run's."""
    pairs = [_MEASURES[measure](group) if group else (None, None) for group in groups]
    return [pairs[0][0], *(simulated for _, simulated in pairs)]


def recorded_rows(runs: Sequence[Report], most: int | None) -> Rows:
    measures = list(_MEASURES) if len(runs) == 1 else ["mean", "p90"]
    rows = [["Waits", "jobs", *measures]]
    for by, groups, left_out in breakdowns(runs, most):
        for sides in groups:
            assert sides[0]
            cells = (" -> ".join("-" if v is None else span(v) for v in values(sides, name)) for name in measures)
            label = f"{by} {sides[0].name}" if by in ("queue", "user") else sides[0].name
            rows.append([label, f"{sides[0].jobs:,}", *cells])
        if left_out:
            rows.append([f"({count_of(left_out, f'more {by}')})", *[""] * (1 + len(measures))])
    return rows


def caveat(runs: Sequence[Report]) -> str:
    missing = max(sum(job.recorded_wait is not None and job.wait is None for job in run.jobs) for run in runs)
    return f"Left out of these figures: {count_of(missing, 'job')} that bayplan did not start." if missing else ""
