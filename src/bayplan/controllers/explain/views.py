"""Read-only views of the queues, for the commands, the visibility API and the metrics.

A view is gathered in short steps, so that a live scheduler can go on deciding between them.
"""

import heapq
from collections import Counter, defaultdict
from collections.abc import Collection, Generator, Iterator
from enum import StrEnum
from typing import NamedTuple, TypeVar, cast

from bayplan.controllers.controller import Controller
from bayplan.controllers.job.steps import QueuedJob
from bayplan.frontends.kueue.statuses import Tally
from bayplan.model.queues import Stop
from bayplan.model.workload import Workload
from bayplan.quota.accounts import Account
from bayplan.scheduler.queue.order import Turn, turn_in

STEP = 1000
"""Jobs that are looked at in one step."""

T = TypeVar("T")


def finish(steps: Generator[None, None, T]) -> T:
    """For a caller that has nothing else to do between the steps."""
    while True:
        try:
            next(steps)
        except StopIteration as end:
            return cast(T, end.value)


class State(StrEnum):
    PENDING = "Pending"
    RESERVED = "QuotaReserved"
    ADMITTED = "Admitted"
    EVICTING = "Evicting"
    INACTIVE = "Inactive"
    FINISHED = "Finished"


def state_of(job: QueuedJob) -> State:
    stored = job.stored
    if job.over:
        return State.FINISHED
    if stored and stored.admission:
        return State.EVICTING if stored.evicted else State.ADMITTED if stored.admitted else State.RESERVED
    if job.job and job.job.outcome:
        return State.FINISHED
    return State.INACTIVE if stored and not stored.active else State.PENDING


def local_queue_of(job: QueuedJob) -> str:
    """Empty where it names no queue, or has yet to be read."""
    if stored := job.stored:
        return f"{stored.metadata.namespace}/{stored.spec.queue_name}" if stored.spec.queue_name else ""
    return (job.built.workload.local_queue or "") if job.built and job.context.snapshot else ""


def local_name(job: QueuedJob) -> str:
    return local_queue_of(job).partition("/")[2] or (job.job.queue or "" if job.job else "")


def queue_of(job: QueuedJob) -> str | None:
    """The ClusterQueue that it holds quota in, or else the one that it waits for."""
    if job.stored and job.stored.admission:
        return job.stored.admission.queue
    local_queue = job.context.engine.cache.layout.local_queues.get(local_queue_of(job))
    return local_queue.queue if local_queue else None


def _batches(controller: Controller) -> Iterator[list[QueuedJob]]:
    jobs = list(controller.registry.jobs.values())
    return (jobs[start : start + STEP] for start in range(0, len(jobs), STEP))


class Place(NamedTuple):
    job: QueuedJob
    workload: Workload
    local_queue: str
    in_queue: int  # both count from 0
    in_local_queue: int


_Entry = tuple[bool, Turn, str, Workload, QueuedJob]


class Order:
    """Who waits in these queues, in the order that the engine tries them. A preemptor that awaits its room is first."""

    def __init__(self, controller: Controller, queues: Collection[str]) -> None:
        self._controller = controller
        self._runs: dict[str, list[list[_Entry]]] = {name: [] for name in queues}  # each is sorted

    def steps(self) -> Iterator[None]:
        engine = self._controller.engine
        cache = engine.cache
        turns = {name: turn_in(cache.tree.leaves.get(name), cache) for name in self._runs}
        open_local_queues = {
            key: local_queue.queue
            for key, local_queue in cache.layout.local_queues.items()
            if local_queue.queue in turns and local_queue.stop is Stop.NONE
        }
        for batch in _batches(self._controller):
            found: defaultdict[str, list[_Entry]] = defaultdict(list)
            for job in batch:
                if (
                    (queue := open_local_queues.get(local_queue := local_queue_of(job)))
                    and job.built
                    and state_of(job) is State.PENDING
                ):
                    workload = job.built.workload
                    found[queue].append(
                        (job.key not in engine.claims, turns[queue](workload), local_queue, workload, job)
                    )
            for queue, entries in found.items():
                self._runs[queue].append(sorted(entries, key=lambda entry: entry[:2]))
            yield

    def places(self, queue: str) -> Iterator[Place]:
        """After the last step."""
        ahead: Counter[str] = Counter()
        merged = heapq.merge(*self._runs[queue], key=lambda entry: entry[:2])
        for position, (_, _, local_queue, workload, job) in enumerate(merged):
            yield Place(job, workload, local_queue, position, ahead[local_queue])
            ahead[local_queue] += 1


class Count(Tally):
    def __init__(self) -> None:
        super().__init__()
        self.inadmissible = 0  # of the pending: not to be tried until something changes
        self.finished = 0
        self.wanted: Counter[str] = Counter()  # by the pending, by resource


class Census:
    """What the jobs of each queue and LocalQueue add up to."""

    def __init__(self, controller: Controller) -> None:
        self._controller = controller
        self.queues: defaultdict[str, Count] = defaultdict(Count)
        self.local_queues: defaultdict[str, Count] = defaultdict(Count)

    def steps(self) -> Iterator[None]:
        for batch in _batches(self._controller):
            for job in batch:
                if local_queue := local_queue_of(job):
                    self._add(job, local_queue)
            yield

    def under(self, account: Account) -> Count:
        """The sum over a cohort's queues."""
        total = Count()
        for count in (self.queues[leaf.name] for leaf in account.leaves()):
            total.pending += count.pending
            total.inadmissible += count.inadmissible
            total.reserving += count.reserving
            total.admitted += count.admitted
            total.finished += count.finished
            total.reserved.update(count.reserved)
            total.used.update(count.used)
            total.wanted.update(count.wanted)
        return total

    def _add(self, job: QueuedJob, local_queue: str) -> None:
        engine, stored, state = self._controller.engine, job.stored, state_of(job)
        admission = stored.admission if stored else None
        counts = self.local_queues[local_queue], self.queues[queue_of(job) or ""]
        if state is State.FINISHED:
            for count in counts:
                count.finished += 1
        elif stored and admission:
            usage = run.usage if (run := job.run) else admission.usage(stored.counts)
            for count in counts:
                count.reserving += 1
                count.reserved.update(usage)
                if stored.admitted:
                    count.admitted += 1
                    count.used.update(usage)
        elif state is State.PENDING:
            group = engine.queues.eq_classes.get(job.key)
            parked = group in group.queue.parked if group else job.key not in engine.cache.runs
            for count in counts:
                count.pending += 1
                count.inadmissible += parked
                for pod_set in job.built.workload.pod_sets if job.built else ():
                    for resource, amount in pod_set.charge:
                        count.wanted[resource] += amount * pod_set.count
