"""How long each start of a job with a CRD lasts offline, and when each stage of a JobSet ends within it."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from bayplan.frontends.kueue import labels
from bayplan.frontends.kueue.workloads import PodSetSpec
from bayplan.jobs.base import Job
from bayplan.model.clock import SECOND, Millis
from bayplan.objects.meta import Object, decode
from bayplan.objects.times import timing_of


class Timetable(NamedTuple):
    """Times are from this start."""

    length: Millis | None  # None: it never ends
    failure: str | None  # why it then fails, if it does
    ends: dict[str, Millis]  # of the pod sets that end before the job does


def timetable(
    job: Job, pod_sets: Sequence[PodSetSpec], after: Mapping[str, frozenset[str]], completed: frozenset[str]
) -> Timetable:
    """`after` has, for each pod set that can complete by itself, those that complete before it starts."""
    own = {each.name: timing_of(decode(each.template, Object).metadata.annotations).run_for for each in pod_sets}
    whole = timing_of(job.metadata.annotations).run_for
    if whole is None and all(length is None for length in own.values()):
        limit = job.metadata.labels.get(labels.TIME_LIMIT, "")
        whole = min(filter(None, (int(limit) * SECOND if limit.isdecimal() else 0, job.run_limit)), default=None)
        if whole is None:
            return Timetable(None, None, {})
    depths: dict[str, int] = {}
    for name in own:
        depths[name] = 1 + max((depths[other] for other in after.get(name, ())), default=0)
    share, awaited = (whole or 0) // max(depths.values()), frozenset().union(*after.values())
    starts: dict[str, Millis] = {}
    ends: dict[str, Millis] = {}
    for name, length in own.items():
        starts[name] = max((ends[other] for other in after.get(name, ())), default=0)
        if length is not None or name in awaited:
            ends[name] = starts[name] + (share if length is None else length)
    behind = min((start for name, start in starts.items() if name not in completed), default=0)
    length = max(0, (max(ends.values()) if whole is None else whole) - behind)
    early = {name: end - behind for name, end in ends.items() if name in after and name not in completed}
    early = {name: end for name, end in early.items() if end < length}
    if job.run_limit and job.run_limit < length:
        return Timetable(job.run_limit, "DeadlineExceeded", early)
    return Timetable(length, None, early)
