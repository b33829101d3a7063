"""The order and totals of the jobs in each queue, for the commands, the visibility API and the metrics."""

import heapq
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator
from typing import NamedTuple

from bayplan.controllers.controller import Controller
from bayplan.controllers.explain.row_types import State
from bayplan.controllers.explain.steps import Steps, batches
from bayplan.controllers.job.steps import QueuedJob
from bayplan.frontends.kueue.statuses import Tally
from bayplan.model.quantity import Sums
from bayplan.model.queues import StopPolicy
from bayplan.model.workload import Workload
from bayplan.scheduler.view import Turn


def state_of(job: QueuedJob) -> State:
    stored = job.stored
    if job.over:
        return State.FINISHED
    if stored and stored.admission:
        return State.EVICTING if stored.evicted else State.ADMITTED if stored.admitted else State.RESERVED
    if job.job and job.job.outcome:
        return State.FINISHED
    if stored and not stored.active:
        return State.INACTIVE
    return State.HELD if job.hold else State.PENDING


def local_queue_of(job: QueuedJob) -> str:
    """As namespace/name. Empty if the job names no queue, or has yet to be read."""
    if stored := job.stored:
        return f"{stored.metadata.namespace}/{stored.spec.queue_name}" if stored.spec.queue_name else ""
    return (job.built.workload.local_queue or "") if job.built and job.context.snapshot else ""


def local_name(job: QueuedJob) -> str:
    return local_queue_of(job).partition("/")[2] or (job.job.queue or "" if job.job else "")


def queue_of(job: QueuedJob) -> str | None:
    """The ClusterQueue in which the job has quota, or else the one that it waits in."""
    if job.stored and job.stored.admission:
        return job.stored.admission.queue
    local_queue = job.context.view.layout.local_queues.get(local_queue_of(job))
    return local_queue.queue if local_queue else None


class Place(NamedTuple):
    """A pending job's position."""

    job: QueuedJob
    workload: Workload
    local_queue: str
    in_queue: int  # both count from 0
    in_local_queue: int


_Entry = tuple[tuple[bool, Turn], str, Workload, QueuedJob]


class Order:
    """The pending jobs of these ClusterQueues, in the order that the scheduler tries them."""

    def __init__(self, controller: Controller, queues: Collection[str]) -> None:
        self._controller = controller
        self._sorted: dict[str, list[list[_Entry]]] = {name: [] for name in queues}  # one list for each batch

    def steps(self) -> Steps[None]:
        view = self._controller.engine.view
        orders = {name: view.order_in(name) for name in self._sorted}
        open_local_queues = {
            key: local_queue.queue
            for key, local_queue in view.layout.local_queues.items()
            if local_queue.queue in orders and local_queue.stop is StopPolicy.NONE
        }
        for batch in batches(self._controller.registry.jobs.values()):
            found: defaultdict[str, list[_Entry]] = defaultdict(list)
            for job in batch:
                queue = open_local_queues.get(local_queue := local_queue_of(job))
                if queue and job.built and state_of(job) is State.PENDING:
                    found[queue].append((orders[queue](job.built.workload), local_queue, job.built.workload, job))
            for queue, entries in found.items():
                self._sorted[queue].append(sorted(entries, key=lambda entry: entry[0]))
            yield

    def places(self, queue: str) -> Iterator[Place]:
        """Call this once `steps` has finished."""
        ahead: Counter[str] = Counter()
        merged = heapq.merge(*self._sorted[queue], key=lambda entry: entry[0])
        for position, (_, local_queue, workload, job) in enumerate(merged):
            yield Place(job, workload, local_queue, position, ahead[local_queue])
            ahead[local_queue] += 1


class Count(Tally):
    def __init__(self) -> None:
        super().__init__()
        self.inadmissible = 0  # pending jobs that are not tried again until something changes
        self.finished = 0
        self.wanted: Sums[str] = Sums()  # what the pending jobs ask for, by resource


class Census:
    """What the jobs of each queue and LocalQueue add up to."""

    def __init__(self, controller: Controller) -> None:
        self._controller = controller
        self.queues: defaultdict[str, Count] = defaultdict(Count)
        self.local_queues: defaultdict[str, Count] = defaultdict(Count)

    def steps(self) -> Steps[None]:
        for batch in batches(self._controller.registry.jobs.values()):
            for job in batch:
                if local_queue := local_queue_of(job):
                    self._add(job, local_queue)
            yield

    def under(self, queues: Iterable[str]) -> Count:
        """The sum over a cohort's queues."""
        total = Count()
        for count in map(self.queues.__getitem__, queues):
            total.pending += count.pending
            total.inadmissible += count.inadmissible
            total.reserving += count.reserving
            total.admitted += count.admitted
            total.finished += count.finished
            total.reserved.add(count.reserved)
            total.used.add(count.used)
            total.wanted.add(count.wanted)
        return total

    def _add(self, job: QueuedJob, local_queue: str) -> None:
        stored, state = job.stored, state_of(job)
        admission = stored.admission if stored else None
        counts = self.local_queues[local_queue], self.queues[queue_of(job) or ""]
        if state is State.FINISHED:
            for count in counts:
                count.finished += 1
        elif stored and admission:
            usage = run.usage if (run := job.run) else admission.usage(stored.counts)
            for count in counts:
                count.reserving += 1
                count.reserved.add(usage)
                if stored.admitted:
                    count.admitted += 1
                    count.used.add(usage)
        elif state in (State.PENDING, State.HELD):  # as the statuses count them
            inadmissible = self._controller.engine.view.inadmissible(job.key)
            for count in counts:
                count.pending += 1
                count.inadmissible += inadmissible
                for pod_set in job.built.workload.pod_sets if job.built else ():
                    for resource, amount in pod_set.charge:
                        count.wanted[resource] += amount * pod_set.count
