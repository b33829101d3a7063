"""What the terminal and the HTML page both say of a report, as text and rows."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from math import isclose
from typing import NamedTuple, TypeAlias

from bayplan import JobReport, QueueReport, Report, Use
from bayplan.controllers.explain.answers import decisive
from bayplan.model.clock import SECOND
from bayplan.model.quantity import counts_bytes, is_gpu
from bayplan.model.refusals import Layer
from bayplan.objects.words import listed, noun_of, quantity, roughly

Rows: TypeAlias = list[list[str]]
"""A table. Its first row is the header."""

_STATES = {
    "finished": "finished",
    "running": "still running",
    "waiting": "still waiting",
    "stopped": "stopped for good",
    "expired": "ended before starting",
    "never": "can never start",
}
BACKFILLED = "Backfilled: started ahead of an earlier job of the same queue and priority."


def span(seconds: float) -> str:
    return roughly(round(seconds * SECOND))


def count_of(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def size(resource: str, value: float) -> str:
    if counts_bytes(resource):
        return quantity(resource, round(value))
    if is_gpu(resource) and value < 100 and isclose(value, round(value, 2)):
        return f"{value:g}"  # shares of cards, such as a quota of 1.25
    return f"{value:,.0f}" if value >= 100 else f"{round(value, 1 if value >= 1 else 2):g}"


def plural(resource: str) -> str:
    noun = noun_of(resource)
    return noun if noun == resource else f"{noun}s"


def use_of(queue: QueueReport, resource: str) -> Use | None:
    return next((use for use in queue.usage if use.resource == resource), None)


def headline(report: Report) -> str:
    counts = Counter(job.state for job in report.jobs)
    states = ", ".join(f"{counts[state]:,} {words}" for state, words in _STATES.items() if counts[state])
    where = f" on {count_of(report.nodes, 'node')}" if report.nodes else ""
    when = f" over {span(report.duration)}" if report.duration else " at time 0"
    text = f"{count_of(len(report.jobs), 'job')}{where}{when}{states and ': '}{states}."
    return text if report.nodes else f"{text} The input has no Node, so quota alone decides."


def utilisation(report: Report) -> str:
    shares = [
        f"{use.mean / use.capacity:.0%} of {size(use.resource, use.capacity)} {plural(use.resource)}"
        for use in report.total.usage[:3]
        if use.capacity
    ]
    return f"Mean use of {'the nodes' if report.nodes else 'all quota'}: {', '.join(shares)}." if shares else ""


def worst_first(queues: Sequence[QueueReport], most: int | None) -> list[QueueReport]:
    """The queues that had jobs. If there are more than `most`, those that fared worst."""
    busy = [queue for queue in queues if queue.jobs]
    if most is None or len(busy) <= most:
        return busy
    return sorted(busy, key=lambda q: (q.started == q.jobs, -(q.waits.p90 if q.waits else 0), -q.jobs))[:most]


def wait_rows(report: Report, queues: Sequence[QueueReport]) -> Rows:
    rows = [["Waits", "jobs", "started", "median", "p90", "p99", "longest", "backfilled"]]
    for queue in [*queues, *([report.total] if len(queues) > 1 else [])]:
        waits = [_wait(queue, name) for name in ("p50", "p90", "p99", "longest")]
        rows.append([queue.name, f"{queue.jobs:,}", f"{queue.started:,}", *waits, f"{queue.backfilled:,}"])
    return rows


def usage_rows(queues: Sequence[QueueReport]) -> Rows:
    rows = [["Usage", "of", "quota", "mean", "peak", "borrowed", "evictions", "work lost"]]
    for queue in queues:
        for use in queue.usage[:1]:
            sizes = [size(use.resource, value) for value in (use.capacity, use.mean, use.peak, use.borrowed)]
            name = plural(use.resource).rpartition("/")[2][:12]
            rows.append([queue.name, name, *sizes, f"{queue.evictions:,}", _lost(use)])
    return rows


def _wait(queue: QueueReport, name: str) -> str:
    return span(getattr(queue.waits, name)) if queue.waits else "-"


def _lost(use: Use) -> str:
    unit = f"{noun_of(use.resource)}-h" if noun_of(use.resource) != use.resource else "x h"
    return f"{size(use.resource, use.lost / 3600)} {unit}" if use.lost else "0"


class Trouble(NamedTuple):
    """Jobs that did not run to their end, for one reason."""

    who: str
    why: list[str]
    remedy: str | None
    jobs: int


def troubles(report: Report) -> list[Trouble]:
    alike: dict[tuple[str, str, tuple[str, ...]], list[JobReport]] = {}
    for job in report.jobs:
        if job.state not in ("finished", "running"):
            reasons = decisive(job.reasons, never=job.state != "waiting")
            queue = job.queue if any(reason.layer in (Layer.QUEUE, Layer.QUOTA) for reason in reasons) else ""
            alike.setdefault((job.state, queue, tuple(reason.code for reason in reasons)), []).append(job)
    return [_trouble(jobs) for jobs in sorted(alike.values(), key=lambda jobs: (jobs[0].state != "never", -len(jobs)))]


def _trouble(jobs: list[JobReport]) -> Trouble:
    first = jobs[0]
    names = listed([f"{job.namespace}/{job.name}" for job in jobs], 3)
    reasons = decisive(first.reasons, never=first.state != "waiting")
    why = [reason.message for reason in reasons[:3]]
    if why and any(not set(reasons) <= set(job.reasons) for job in jobs):
        why[0] = f"{first.name}, for one: {why[0]}"
    if not why and first.state == "stopped":
        why = ["it was evicted, and nothing starts it again"]
    remedy = next((reason.remedy for reason in reasons if reason.remedy), None)
    return Trouble(f"{names}: {_STATES[first.state]}", why, remedy if first.state != "waiting" else None, len(jobs))


def comparison_rows(before: Report, after: Report) -> Rows:
    rows = [["All queues", "as given", "changed", "difference"]]
    for name, figure, spell in _measures(before, after):
        old, new = figure(before), figure(after)
        change = "" if old is None or new is None or spell(old) == spell(new) else spell(abs(new - old))
        sign = change and ("+" if (new or 0) > (old or 0) else "-")
        rows.append([name, *("-" if value is None else spell(value) for value in (old, new)), sign + change])
    return rows


_Measure: TypeAlias = tuple[str, Callable[[Report], float | None], Callable[[float], str]]


def _measures(*reports: Report) -> Iterator[_Measure]:
    whole = "{:,.0f}".format
    yield "nodes", lambda report: report.nodes, whole
    yield "jobs started", lambda report: report.total.started, whole
    yield "jobs finished", lambda report: sum(job.state == "finished" for job in report.jobs), whole
    yield "jobs never started", lambda report: report.total.jobs - report.total.started, whole
    yield "time simulated", lambda report: report.duration, span
    for label, name in (("median", "p50"), ("p90", "p90"), ("p99", "p99"), ("longest", "longest")):
        yield f"{label} wait", partial(_total_wait, name), span
    resources = list(dict.fromkeys(use.resource for report in reports for use in report.total.usage))[:3]
    for resource in resources:
        yield f"{noun_of(resource)} utilisation", partial(_share, resource), "{:.1%}".format
    yield "evictions", lambda report: report.total.evictions, whole
    for resource in resources[:1]:
        yield f"{noun_of(resource)}-hours lost", partial(_hours_lost, resource), partial(size, resource)


def _total_wait(name: str, report: Report) -> float | None:
    return getattr(report.total.waits, name, None)


def _share(resource: str, report: Report) -> float | None:
    use = use_of(report.total, resource)
    return use.mean / use.capacity if use and use.capacity else None


def _hours_lost(resource: str, report: Report) -> float:
    use = use_of(report.total, resource)
    return use.lost / 3600 if use else 0


def queue_comparison_rows(before: Report, after: Report, most: int | None) -> Rows:
    """A row for each queue. If there are more than `most`, for those whose waits changed most."""
    sides = [{queue.name: queue for queue in report.queues if queue.jobs} for report in (before, after)]
    names = sorted(sides[0].keys() | sides[1].keys())

    def moved(name: str) -> float:
        old, new = (getattr(side[name].waits, "p90", 0) if name in side else 0 for side in sides)
        return abs(new - old)

    if most is not None and len(names) > most:
        names = sorted(names, key=moved, reverse=True)[:most]
    cells: list[Callable[[QueueReport], str]] = [
        lambda queue: f"{queue.started:,}",
        lambda queue: _wait(queue, "p50"),
        lambda queue: _wait(queue, "p90"),
        lambda queue: f"{queue.evictions:,}",
    ]
    rows = [["Given -> changed", "started", "median wait", "p90 wait", "evictions"]]
    for name in names:
        pairs = ([cell(side[name]) if name in side else "-" for side in sides] for cell in cells)
        rows.append([name, *(" -> ".join(dict.fromkeys(pair)) for pair in pairs)])
    return rows
