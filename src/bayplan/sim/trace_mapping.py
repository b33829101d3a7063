"""How a past job becomes a job of this cluster: its queue, and the pods that its totals are split into."""

import math
from collections import Counter
from collections.abc import Iterator, Mapping
from functools import cache

from bayplan.frontends.kueue.workloads import MOST_PODS
from bayplan.history.jobs import History, PastJob
from bayplan.model.quantity import CPU, MEMORY, PODS, Amounts, amounts, is_gpu
from bayplan.model.queues import LocalQueue
from bayplan.objects.documents import printable
from bayplan.objects.errors import InputError
from bayplan.objects.strict import suggestion
from bayplan.objects.words import listed
from bayplan.sim.trace_cluster import TraceCluster
from bayplan.sim.trace_job import TraceJob

ANY_QUEUE = "*"


class TraceMapping:
    """`routes` says where the jobs of a trace's queue go, as `--queue` does.

    `recorded_nodes`: the nodes are a real cluster's, so the jobs' node selectors and tolerations mean something there.
    """

    def __init__(self, cluster: TraceCluster, routes: Mapping[str, str], *, recorded_nodes: bool = False) -> None:
        self._recorded_nodes = recorded_nodes
        self._cluster = cluster
        self._routes = routes
        self._local_queues = sorted(cluster.local_queues, key=lambda each: (each.namespace, each.name))
        self._entry = cache(self._find_entry)
        self._gang = cache(self._find_gang)
        self._counted = cache(cluster.counted)
        self._node_groups = cache(cluster.node_groups)
        self._remarks: Counter[str] = Counter()
        self.notes: list[str] = []

    def jobs(self, history: History) -> list[TraceJob]:
        """Time 0 is the first submission. Raises InputError."""
        past, origin = history.jobs, history.jobs[0].submitted
        names = {job.queue for job in past}
        for name in sorted(self._routes.keys() - names - {ANY_QUEUE}):
            raise InputError(printable(f"--queue: no job of the trace is in {name!r}{suggestion(name, names)}"))
        if lost := sorted({job.queue or "no queue" for job in past if not self._entry(job.queue, job.namespace)}):
            raise InputError(
                printable(
                    f"{history.source}: the input has no queue for the jobs in {listed(lost)}; give --queue NAME=QUEUE "
                    f"for each, or --queue QUEUE for all the rest; its ClusterQueues are {self._queue_names()}"
                )
            )
        jobs = [self._job(job, origin) for job in past]
        if self._cluster.has_own_queues:
            routes = {(job.recorded_queue or "no queue", f"{job.namespace}/{job.queue}") for job in jobs}
            pairs = [f"{name} to {entry}" for name, entry in sorted(routes)]
            self.notes.append(printable(f"sent the trace's jobs to LocalQueues: {listed(pairs, 12)}"))
        elif self._routes:
            self.notes.append("--queue has no effect where the input has no ClusterQueue")
        self.notes += [f"{count:,} of {len(jobs):,} jobs {remark}" for remark, count in self._remarks.items()]
        return jobs

    def _job(self, job: PastJob, origin: int) -> TraceJob:
        entry = self._entry(job.queue, job.namespace)
        assert entry
        devices = job.devices if self._cluster.has_own_queues else ()
        pods, requests, remarks = self._gang(entry.queue, job.gpus, job.millicores, job.memory, job.nodes, devices)
        for remark in remarks:
            self._remarks[remark] += 1
        return TraceJob(
            name=job.name,
            user=job.user,
            queue=entry.name,
            namespace=entry.namespace,
            submitted=job.submitted - origin,
            run_for=job.run_time,
            limit=job.limit,
            pods=pods,
            requests=requests,
            priority=job.priority,
            placement=job.placement if self._cluster.nodes and self._recorded_nodes else b"",
            recorded_wait=job.wait,
            recorded_queue=job.queue,
        )

    def _queue_names(self) -> str:
        return listed(sorted(self._cluster.queues), 12)

    def _find_entry(self, queue: str, namespace: str) -> LocalQueue | None:
        if not self._cluster.has_own_queues:
            return self._local_queues[0]
        found = [] if queue in self._routes else self._named(queue)
        if not found and (target := self._routes.get(queue, self._routes.get(ANY_QUEUE))) is not None:
            if not (found := self._named(target)):
                raise InputError(printable(f"--queue: there is no queue {target!r}, only {self._queue_names()}"))
            if len({each.queue for each in found}) > 1:
                raise InputError(printable(f"--queue: several namespaces have {target!r}; give NAMESPACE/NAME"))
        found = found or self._local_queues
        found = [each for each in found if each.namespace == namespace] or found
        return found[0] if len({each.queue for each in found}) == 1 else None

    def _named(self, text: str) -> list[LocalQueue]:
        """The LocalQueues of the ClusterQueue with this name, or else those with this name themselves."""
        name = text.lower().replace("_", "-")
        return [each for each in self._local_queues if each.queue == name] or [
            each for each in self._local_queues if name in (each.name, f"{each.namespace}/{each.name}")
        ]

    def _find_gang(
        self, queue: str, gpus: int, millicores: int, memory: int, nodes: int, devices: Amounts
    ) -> tuple[int, Amounts, tuple[str, ...]]:
        """The number of pods, the requests of each, and remarks on what had to be changed."""
        if not any(is_gpu(name) and name in self._counted(queue) for name, _ in devices):
            devices = (*(each for each in devices if not is_gpu(each[0])), (self._cluster.gpu, gpus))
        total = {name: size for name, size in (*devices, (CPU, millicores), (MEMORY, memory)) if size}
        # A job that the given cluster has nothing for keeps its request, and is told why it never starts.
        kept = {self._cluster.gpu, *self._counted(queue), *([CPU] if self._cluster.has_own_queues and not gpus else [])}
        dropped = " and ".join("CPUs" if name == CPU else name for name in total if name not in kept)
        remarks = [f"run without their {dropped}, which the cluster does not count"] if dropped else []
        if not (total := {name: size for name, size in total.items() if name in kept}):
            remarks = [
                "have no GPU and so wait for nothing, since the cluster counts no CPUs; --cpus sets their number"
            ]
        pods = 1
        if self._cluster.nodes and total:
            counts = list(_pod_counts(gpus, millicores, nodes))
            pods = next((count for count in counts if self._fits(queue, count, total)), counts[0])
            if nodes and pods != nodes:
                remarks.append("have another number of pods than they had nodes, so that equal pods fit the nodes")
        return pods, _share(total, pods), tuple(remarks)

    def _fits(self, queue: str, pods: int, total: Mapping[str, int]) -> bool:
        """Whether the empty nodes of one flavor hold the job, split into so many pods."""
        requests = (*_share(total, pods), (PODS, 1))
        return any(
            sum(count * _copies(requests, allocatable) for allocatable, count in group.items()) >= pods
            for group in self._node_groups(queue)
        )


def _share(total: Mapping[str, int], pods: int) -> Amounts:
    """Rounded down, so that a job which took a whole machine still fits it."""
    return amounts({name: max(1, size // pods) for name, size in total.items()})


def _copies(requests: Amounts, allocatable: Amounts) -> int:
    room = dict(allocatable)
    return min(room.get(name, 0) // size for name, size in requests)


def _pod_counts(gpus: int, millicores: int, nodes: int) -> Iterator[int]:
    """The counts to try, from the job's own number of nodes upward. GPUs must divide among the pods exactly."""
    most = min(gpus or max(nodes, millicores // 1000, 1), MOST_PODS)
    least = min(max(1, nodes), most)
    if gpus:
        small = [count for count in range(1, math.isqrt(gpus) + 1) if gpus % count == 0]
        divisors = sorted({*small, *(gpus // count for count in small)})
        yield from [count for count in divisors if least <= count <= most] or [1]
        return
    count = least
    while count < most:
        yield count
        count += 1 + count // 1000  # a huge job is tried in steps of a thousandth
    yield most
