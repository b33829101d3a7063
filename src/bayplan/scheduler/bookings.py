"""What bookings mean for a workload: the nodes that are closed to it, those that it takes first, and who must go.

Both sets of nodes go into a pod's `Shape`, so that every search, filter and preemption respects them.
"""

from collections.abc import Collection, Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple

from msgspec.structs import replace

from bayplan.model.booking import Booking
from bayplan.model.clock import Millis
from bayplan.model.pod import Pod
from bayplan.model.refusals import Code, Refusal
from bayplan.model.workload import Workload
from bayplan.objects.times import spell_time
from bayplan.scheduler.cache import Cache
from bayplan.scheduler.decisions import Phase
from bayplan.scheduler.runs import Run


class Access(NamedTuple):
    """To booked nodes, for one workload at one moment."""

    closed: frozenset[str] = frozenset()
    own: frozenset[str] = frozenset()

    def given(self, pod: Pod) -> Pod:
        if (pod.shape.closed_nodes, pod.shape.own_nodes) == self:
            return pod
        return replace(pod, shape=replace(pod.shape, closed_nodes=self.closed, own_nodes=self.own))


def is_for(booking: Booking, workload: Workload, queue: str | None) -> bool:
    return booking.is_for(queue, nested=bool(workload.application))


def access_at(cache: Cache, workload: Workload, queue: str | None, moment: Millis) -> Access:
    """For a workload that would start at this moment."""
    return _access([each for each in cache.bookings if each.meets(moment, workload.time_limit)], workload, queue)


def access_of(cache: Cache, run: Run, kept: Collection[str] = ()) -> Access:
    """For an admitted workload's further pods. Until a booking starts, it may stay on its nodes and on `kept`."""
    workload, queue, now = run.workload, run.admission.queue, cache.now
    left = None if workload.time_limit is None else run.since + workload.time_limit - now
    closed, own = _access([each for each in cache.bookings if each.meets(now, left)], workload, queue)
    if stays := closed.intersection((*kept, *(alloc.node for alloc in run.allocs(cache.node_cache)))):
        closed -= stays.difference(*(each.nodes for each in cache.bookings if each.start <= now))
    return Access(closed, own)


def _access(met: Sequence[Booking], workload: Workload, queue: str | None) -> Access:
    if workload.resident:
        return Access()
    own = tuple(each for each in met if is_for(each, workload, queue))
    return Access(_nodes_of(tuple(each for each in met if each not in own)), _nodes_of(own))


@lru_cache(maxsize=256)
def _nodes_of(bookings: tuple[Booking, ...]) -> frozenset[str]:
    """The same object each time, since shapes are hashed and compared by it."""
    return frozenset[str]().union(*(each.nodes for each in bookings))


def outstays(booking: Booking, run: Run, now: Millis) -> bool:
    """Whether the run would be cut short, were it on one of the booking's nodes."""
    if run.phase is not Phase.RUNNING or run.workload.foreign or run.workload.resident:
        return False
    in_time = now < booking.start and run.deadline is not None and run.deadline <= booking.start
    return not in_time and not is_for(booking, run.workload, run.admission.queue)


def in_the_way(cache: Cache, booking: Booking) -> list[Run]:
    """The runs that are cut short at the booking's start, unless they end sooner than they may."""
    owners = {alloc.owner for node in booking.nodes for alloc in cache.node_cache.on(node)}
    runs = (cache.runs[key] for key in sorted(owners & cache.runs.keys()))
    return [run for run in runs if outstays(booking, run, cache.now)]


def cut_short(cache: Cache, run: Run) -> None:
    """Mark the run as leaving. It keeps what it holds until the driver says that it has gone."""
    cache.remove(run)
    run.phase = Phase.LEAVING
    cache.add(run)


def booking_refusals(cache: Cache, workload: Workload, queue: str | None, pods: Sequence[Pod]) -> Iterator[Refusal]:
    """One for each booking that closes to the workload some nodes that would suit these pods."""
    cluster, limit = cache.node_cache.cluster, workload.time_limit
    for each in cache.bookings:
        if each.meets(cache.now, limit) and not (workload.resident or is_for(each, workload, queue)):
            suitable = {node for pod in pods for node in cluster.suitable(pod.shape)}
            if count := len(each.nodes & suitable):
                times = -1 if limit is None else limit, max(0, each.start - cache.now)
                users, end = ", ".join(each.queues), spell_time(each.end)
                yield Refusal(Code.BOOKED, each.name, *times, count, users, cause=end, preemptible=True)
