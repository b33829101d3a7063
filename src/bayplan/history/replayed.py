"""A recorded history as a trace: its jobs that ran, and the nodes and queues to run them on."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from functools import lru_cache

import msgspec

from bayplan.history.database import Database
from bayplan.history.jobs import MOST_JOBS, History, PastJob
from bayplan.history.made_queues import manifests_for
from bayplan.history.past import (
    Job,
    Period,
    Stretch,
    Version,
    coverage_notes,
    read_coverage,
    read_jobs,
    read_versions,
    spell_moment,
)
from bayplan.history.records import Outcome, PodSet, size_of
from bayplan.history.yunikorn import Hierarchy
from bayplan.model.clock import SECOND, Millis
from bayplan.model.quantity import CPU, MEMORY, amounts, is_gpu
from bayplan.objects import kinds
from bayplan.objects.bodies import at, manifest, maps_at
from bayplan.objects.documents import Document, printable
from bayplan.objects.errors import InputError
from bayplan.objects.meta import Json, decode
from bayplan.objects.resources import amounts_of, is_extended
from bayplan.objects.words import roughly

_QUOTAS = (kinds.CLUSTER_QUEUE.name, kinds.COHORT.name)


def read_recorded(location: str, period: Period) -> History:
    """The jobs that were submitted in the period. Raises InputError."""
    jobs: list[PastJob] = []
    remarks: Counter[str] = Counter()
    with closing(Database(location)) as database, database.transaction() as connection:
        source, coverage = database.name, read_coverage(connection, database.name, period)
        for job in read_jobs(connection, period, coverage.recorded.until):
            if not period.has(job.description.submitted):
                remarks["left out {} that had been submitted before --since"] += 1
            elif not job.stretches:
                remarks["left out {} that never started"] += 1
            elif len(jobs) >= MOST_JOBS:
                raise InputError(f"{source}: there are more jobs than the limit of {MOST_JOBS:,}; give --since")
            else:
                jobs.append(_past_job(job, remarks))
        notes = [text.format(f"{count:,} job{'s' * (count > 1)}") for text, count in remarks.items()]
        if not jobs:
            raise InputError("; ".join([f"{source}: has no job that can be replayed", *notes]))
        jobs.sort(key=lambda job: (job.submitted, job.wait, job.namespace, job.name))
        # What was there when recording began stands for the time before it too.
        end = max(coverage.recorded.since, *(job.submitted + (job.wait or 0) for job in jobs)) + SECOND
        versions = read_versions(connection, Period(jobs[0].submitted, end))
    if coverage.gaps:
        length = roughly(sum(gap.until - gap.since for gap in coverage.gaps))
        notes.append(f"nothing recorded for {length} in all, so jobs may be missing; `bayplan usage` lists the gaps")
    objects, routes = _cluster(versions, jobs, notes)
    return History(
        source=source,
        jobs=jobs,
        notes=tuple(printable(f"{source}: {note}") for note in (*notes, *coverage_notes(coverage))),
        cluster=[Document(source, body) for body in objects],
        routes=routes,
    )


def _past_job(job: Job, remarks: Counter[str]) -> PastJob:
    """One gang at the job's greatest size, which runs as long as its work that was not lost."""
    known = job.description
    kept = [each for each in job.stretches if not each.lost] or job.stretches[-1:]
    if job.evictions:
        remarks["replays only the last run of {} that had been evicted"] += 1
    if any(each.run.ended is None for each in kept):
        remarks["replays only the time so far of {} that had not ended"] += 1
    if any(each.run.outcome == Outcome.RESIZED for each in kept):
        remarks["replays at the greatest size {} whose size changed"] += 1
    if known.source == kinds.POD.name:
        sets = [pod_set for each in _busiest(kept) for pod_set in each.record.description.shape]
    else:
        largest = max(kept, key=lambda each: (each.run.size.gpus, each.run.size.pods))
        sets = _scaled(largest.record.description.shape, largest.run.size.pods)
    if any(each.gpus is not None for each in sets):
        remarks["replays in whole GPUs, as far as requests and quota show them, {} that claimed or shared cards"] += 1
    # A launcher or a driver is small beside its workers, and would make their number uneven.
    sets = [each for each in sets if any(map(is_extended, each.requests))] or sets
    size, devices = size_of(sets), Counter[str]()
    for each in sets:
        devices.update({name: amount * each.count for name, amount in each.requests.items() if is_extended(name)})
    placement = max(sets, key=lambda each: each.count).placement if sets else {}
    return PastJob(
        name=known.name,
        submitted=known.submitted,
        run_time=max(SECOND, _covered(kept)),
        limit=kept[-1].record.description.time_limit,
        wait=max(0, job.stretches[0].run.started - known.submitted),
        user=known.user,
        queue=known.queue,
        namespace=known.namespace,
        priority=known.priority,
        gpus=sum(amount for name, amount in devices.items() if is_gpu(name)),
        millicores=size.millicores,
        memory=size.memory,
        nodes=size.pods,
        devices=amounts(devices),
        placement=_shared(msgspec.json.encode(placement, order="sorted")) if placement else b"",
    )


@lru_cache(maxsize=1024)
def _shared(text: bytes) -> bytes:
    return text


def _scaled(shape: Sequence[PodSet], pods: int) -> list[PodSet]:
    """The shape with so many pods in all. It is the largest pod set that grows or shrinks."""
    *rest, largest = sorted(shape, key=lambda each: each.count) or [PodSet(0, {})]
    return [*rest, msgspec.structs.replace(largest, count=max(1, pods - sum(each.count for each in rest)))]


def _busiest(stretches: Sequence[Stretch]) -> list[Stretch]:
    """The pods that ran together when they had most GPUs, or else when there were most."""
    moment = _peak((each.run.started, _past_start(each), round(each.run.size.gpus * 10**9) + 1) for each in stretches)
    return [each for each in stretches if each.run.started <= moment < _past_start(each)]


def _past_start(stretch: Stretch) -> Millis:
    return max(stretch.end, stretch.run.started + 1)


def _peak(intervals: Iterable[tuple[Millis, Millis, int]]) -> Millis:
    """The last moment at which the weights of these intervals rose to their greatest sum."""
    changes: Counter[Millis] = Counter()
    for start, end, weight in intervals:
        changes[start] += weight
        changes[end] -= weight
    level, best = 0, (0, 0)
    for moment in sorted(changes):
        best = max(best, (level := level + changes[moment], moment))
    return best[1]


def _covered(stretches: Sequence[Stretch]) -> Millis:
    """How long at least one of them ran."""
    length = reached = 0
    for each in stretches:
        length += max(0, each.end - max(each.run.started, reached))
        reached = max(reached, each.end)
    return length


def _cluster(
    versions: Sequence[Version], jobs: Sequence[PastJob], notes: list[str]
) -> tuple[list[Json], dict[str, str]]:
    """The objects, and the ClusterQueues that were made for queues of other kinds. A replay's cluster is fixed."""
    nodes = [each for each in versions if each.kind == kinds.NODE.name]
    moment = _peak((each.since, each.until, _weight(_body(each))) for each in nodes)
    chosen = [each for each in nodes if each.since <= moment < each.until]
    if len(chosen) < len(nodes):
        notes.append(f"the nodes changed; replays on the {len(chosen):,} of {spell_moment(moment)}, the most capacity")
    rest = {(each.kind, each.key): each for each in versions if each.kind != kinds.NODE.name}
    if changed := [each for each in versions if each.kind in _QUOTAS and rest[each.kind, each.key] is not each]:
        moments = sorted({spell_moment(each.until) for each in changed})
        when = moments[0] if len(moments) == 1 else f"{len(moments):,} times from {moments[0]} to {moments[-1]}"
        notes.append(f"quotas changed ({when}); replays with the last; --since and --until replay a part with its own")
    maps = [each.body for each in rest.values() if each.kind == kinds.CONFIG_MAP.name]
    objects = [_body(each) for each in (*chosen, *rest.values()) if each.kind != kinds.CONFIG_MAP.name]
    # A queue that was stopped at the end would otherwise hold its jobs from the start.
    for spec in maps_at(objects, "spec"):
        spec.pop("stopPolicy", None)
    queues = {key for kind, key in rest if kind == kinds.CLUSTER_QUEUE.name}
    capacity = _capacity(objects)
    others = {job.queue: job.namespace for job in jobs if job.queue not in queues}
    routes: dict[str, str] = {}
    if others and capacity:
        leaves = {
            queue: getattr(rest.get((kinds.NAMESPACE.name, space)), "body", None) for queue, space in others.items()
        }
        taken = {key.rpartition("/")[2] for kind, key in rest if kind in (*_QUOTAS, kinds.LOCAL_QUEUE.name)}
        made, routes = manifests_for(Hierarchy(maps).made_queues(leaves), capacity, taken)
        objects += made
        notes.append(f"made ClusterQueues for {len(routes):,} of the queues, which were not Kueue's")
    objects += _entries(objects, jobs, routes)
    return objects, routes


def _body(version: Version) -> Json:
    return decode(version.body.encode(), Json)


def _usable(node: Json) -> dict[str, int]:
    down = any(str(each.get("key")).startswith("node.kubernetes.io/") for each in maps_at(node, "spec.taints"))
    down = down or at(node, "spec", "unschedulable")
    return {} if down else amounts_of(at(node, "status", "allocatable") or {}, "status.allocatable")


def _weight(node: Json) -> int:
    """GPUs count before CPUs."""
    usable = _usable(node)
    return sum(size for name, size in usable.items() if is_gpu(name)) * 10**12 + usable.get(CPU, 0) + 1


def _capacity(objects: Iterable[Json]) -> Counter[str]:
    capacity: Counter[str] = Counter()
    for node in (each for each in objects if each["kind"] == kinds.NODE.name):
        sizes = amounts_of(at(node, "status", "allocatable") or {}, "status.allocatable")
        capacity.update({name: size for name, size in sizes.items() if name in (CPU, MEMORY) or is_extended(name)})
    return +capacity


def _entries(objects: Sequence[Json], jobs: Sequence[PastJob], routes: dict[str, str]) -> Iterator[Json]:
    """A LocalQueue wherever a job's namespace has none that leads to its ClusterQueue."""
    queues = {each["metadata"]["name"] for each in objects if each["kind"] == kinds.CLUSTER_QUEUE.name}
    local = [each for each in objects if each["kind"] == kinds.LOCAL_QUEUE.name]
    reached = {(each["metadata"]["namespace"], at(each, "spec", "clusterQueue")) for each in local}
    taken = {(each["metadata"]["namespace"], each["metadata"]["name"]) for each in local}
    wanted = {(job.namespace, routes.get(job.queue, job.queue)) for job in jobs}
    for number, (namespace, queue) in enumerate(sorted(wanted - reached)):
        if queue in queues:
            name = f"recorded-{number}" if (namespace, queue) in taken else queue
            yield manifest(kinds.LOCAL_QUEUE, name, namespace, spec={"clusterQueue": queue})
