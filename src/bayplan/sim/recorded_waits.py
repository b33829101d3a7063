"""A trace's recorded waits beside the simulated ones, over the same jobs."""

import math
from collections.abc import Callable, Iterator, Sequence
from statistics import fmean

from bayplan.sim.report import JobReport, WaitGroup, Waits


def wait_groups(jobs: Sequence[JobReport]) -> Iterator[WaitGroup]:
    """All jobs, then each queue and user with the busiest first, then each size from the smallest."""
    both = [job for job in jobs if job.recorded_wait is not None and job.wait is not None]
    if not both:
        return
    yield _group("all", "all", both)
    yield from _by("queue", both, lambda job: job.recorded_queue or job.queue)
    yield from _by("user", both, lambda job: job.user)
    noun = "GPU" if any(job.gpus for job in jobs) else "CPU"
    sizes: dict[int, list[JobReport]] = {}
    for job in both:
        size = math.ceil(job.gpus if noun == "GPU" else job.cpus)
        sizes.setdefault(size and 1 << (size - 1).bit_length(), []).append(job)
    for top in sorted(sizes):
        name = f"{top // 2 + 1}-{top} {noun}s" if top > 2 else (f"no {noun}", f"1 {noun}", f"2 {noun}s")[top]
        yield _group("size", name, sizes[top])


def _by(by: str, jobs: Sequence[JobReport], name_of: Callable[[JobReport], str]) -> Iterator[WaitGroup]:
    groups: dict[str, list[JobReport]] = {}
    for job in jobs:
        groups.setdefault(name_of(job), []).append(job)
    for name in sorted(groups, key=lambda name: (-len(groups[name]), name)):
        yield _group(by, name, groups[name])


def _group(by: str, name: str, jobs: Sequence[JobReport]) -> WaitGroup:
    recorded, simulated = sorted(job.recorded_wait or 0 for job in jobs), sorted(job.wait or 0 for job in jobs)
    return WaitGroup(
        by=by,
        name=name,
        jobs=len(jobs),
        recorded=_ranks(recorded),
        simulated=_ranks(simulated),
        recorded_mean=fmean(recorded),
        simulated_mean=fmean(simulated),
    )


def _ranks(waits: Sequence[float]) -> Waits:
    p50, p90, p99, longest = (waits[math.ceil(len(waits) * rank / 100) - 1] for rank in (50, 90, 99, 100))
    return Waits(p50=p50, p90=p90, p99=p99, longest=longest)
