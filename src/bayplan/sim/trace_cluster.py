"""The nodes and queues that a trace runs on: those that were given, and what is made where none were."""

from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import suppress
from itertools import accumulate
from typing import Any

from bayplan.controllers.catalog import READERS
from bayplan.history.jobs import History, PastJob
from bayplan.history.traces import Trace
from bayplan.model.clock import Millis
from bayplan.model.node import Node
from bayplan.model.quantity import CPU, MEMORY, PODS, is_gpu, spell
from bayplan.model.queues import Flavor, LocalQueue, Queue
from bayplan.objects import kinds
from bayplan.objects.bodies import manifest
from bayplan.objects.documents import Document
from bayplan.objects.errors import FieldError, InputError
from bayplan.objects.meta import Json, Kind
from bayplan.objects.words import noun_of
from bayplan.sim.scenario import Scenario, kind_of

GPU = "nvidia.com/gpu"
MADE = "trace"  # the name of the queue and flavor that are made
_MOST_NODES = 100_000
_MOST_IN_POOL = 10**9
_KINDS = (kinds.NODE, kinds.RESOURCE_FLAVOR, kinds.CLUSTER_QUEUE, kinds.LOCAL_QUEUE)


class TraceCluster:
    """The arguments are as for Scenario. Raises InputError."""

    def __init__(self, documents: Iterable[Document], lenient: Iterable[Document], changes: Iterable[Document]) -> None:
        self.nodes: list[Node] = []
        self.flavors: dict[str, Flavor] = {}
        self.queues: dict[str, Queue] = {}
        self.local_queues: list[LocalQueue] = []
        self.made: list[Document] = []
        self.notes: list[str] = []
        self.has_own_queues = True
        self._made_resources: frozenset[str] = frozenset()
        own, forgiven, changed = (
            [d for d in each if kind_of(d.body) in _KINDS] for each in (documents, lenient, changes)
        )
        if own or forgiven or changed:
            for arrival in Scenario(own, lenient=forgiven, changes=changed).arrivals:
                with suppress(FieldError):  # a cluster's invalid queue, which gets its note later
                    self._add(arrival.kind, READERS[arrival.kind](arrival.data))
        quotas = (resource for queue in self.queues.values() for _, resource in queue.quotas)
        offered = Counter(filter(is_gpu, (*(name for node in self.nodes for name, _ in node.allocatable), *quotas)))
        self.gpu = next((name for name, _ in offered.most_common(1)), GPU)

    def _add(self, kind: Kind, read: Any) -> None:
        if kind is kinds.NODE:
            self.nodes.append(read)
        elif kind is kinds.RESOURCE_FLAVOR:
            self.flavors[read.value.name] = read.value
        elif kind is kinds.CLUSTER_QUEUE:
            self.queues[read.value.name] = read.value
        else:
            self.local_queues.append(read.value)

    def check_flags(self, trace: Trace) -> None:
        """Refuses a flag that the given objects would overrule."""
        if self.nodes and (trace.nodes or trace.gpus or trace.cpus):
            raise InputError("--nodes, --gpus and --cpus make a cluster, and the input already has Nodes")
        if self.queues and trace.strict_fifo:
            raise InputError("--strict-fifo is for the queue that is made; set queueingStrategy in your ClusterQueue")
        if self.queues and (trace.gpus or trace.cpus) and not trace.nodes:
            raise InputError(
                "the input's ClusterQueues give the quota; to add nodes, give --nodes with --gpus or --cpus"
            )

    def complete(self, trace: Trace, history: History) -> None:
        """Makes one queue if there is none, and a LocalQueue for each ClusterQueue that has none."""
        if not self.queues:
            self._make_queue(trace, history)
        reached = {each.queue for each in self.local_queues}
        taken = {each.name for each in self.local_queues if each.namespace == "default"}
        for name in sorted(self.queues.keys() - reached - taken):
            self._make(manifest(kinds.LOCAL_QUEUE, name, "default", spec={"clusterQueue": name}))
            self.local_queues.append(LocalQueue("default", name, name))

    def _make_queue(self, trace: Trace, history: History) -> None:
        self.has_own_queues, self.local_queues = False, []
        order = "StrictFIFO" if trace.strict_fifo else "BestEffortFIFO"
        if self.nodes:
            quota: Counter[str] = Counter()
            for node in self.nodes:
                quota.update({name: size for name, size in node.allocatable if name in (self.gpu, CPU, MEMORY)})
            self.notes.append(f"assumed one {order} queue for all jobs, with the whole of the nodes as its quota")
        else:
            quota, sizes = _pool(trace, history)
            self.notes.append(f"assumed one {order} queue for all jobs, on one pool of {sizes}")
        resources = [{"name": name, "nominalQuota": spell(name, size)} for name, size in quota.items()]
        group = {"coveredResources": list(quota), "flavors": [{"name": MADE, "resources": resources}]}
        spec = {"namespaceSelector": {}, "queueingStrategy": order, "resourceGroups": [group] if quota else []}
        self._make(manifest(kinds.RESOURCE_FLAVOR, MADE))
        self._make(manifest(kinds.CLUSTER_QUEUE, MADE, spec=spec))
        self.queues[MADE] = Queue(MADE)
        self._made_resources = frozenset(quota)

    def _make(self, body: Json) -> None:
        self.made.append(Document("--trace", body))

    def counted(self, queue: str) -> frozenset[str]:
        """The resources that the queue has quota for, and that some node has."""
        if not self.has_own_queues:
            return self._made_resources
        groups = self.queues[queue].groups if queue in self.queues else ()
        covered = frozenset(resource for group in groups for resource in group.resources)
        return covered & {name for node in self.nodes for name, _ in node.allocatable} if self.nodes else covered

    def node_groups(self, queue: str) -> list[Counter[tuple[tuple[str, int], ...]]]:
        """For each of the queue's flavors, how many nodes of each size it has."""
        groups = self.queues[queue].groups if queue in self.queues else ()
        selectors = {self.flavors[n].node_labels for group in groups for n in group.flavors if n in self.flavors}
        return [
            Counter(
                node.allocatable
                for node in self.nodes
                if not node.cordoned and all(node.labels.get(key) == value for key, value in selector)
            )
            for selector in selectors or [()]
        ]


def check_sizes(trace: Trace) -> None:
    """Raises InputError."""
    for flag, size, most in (
        ("gpus", trace.gpus, _MOST_IN_POOL),
        ("cpus", trace.cpus, _MOST_IN_POOL),
        ("nodes", trace.nodes, _MOST_NODES),
    ):
        if size is not None and not 1 <= size <= most:
            raise InputError(f"--{flag}: give a number from 1 to {most:,}")
        if size and trace.nodes and size % trace.nodes:
            raise InputError(f"--{flag} is the total over all nodes, and {size:,} do not divide among {trace.nodes:,}")


def made_nodes(trace: Trace, history: History) -> tuple[list[Document], list[str]]:
    """The nodes that `--nodes` asks for, with a note on them."""
    if not trace.nodes:
        return [], []
    total, sizes = _pool(trace, history)
    each = {name: -(-size // (trace.nodes * _unit(name))) for name, size in total.items()}
    allocatable = {name: str(size) for name, size in (each | {PODS: max(110, sum(each.values()))}).items()}
    nodes = [
        manifest(kinds.NODE, f"node-{n + 1}", status={"allocatable": dict(allocatable)}) for n in range(trace.nodes)
    ]
    shape = " and ".join(f"{size:,} {noun_of(name)}s" for name, size in each.items())
    return [Document("--nodes", node) for node in nodes], [f"assumed {trace.nodes:,} nodes of {shape}, to hold {sizes}"]


def _unit(resource: str) -> int:
    return 1000 if resource == CPU else 1


def _pool(trace: Trace, history: History) -> tuple[Counter[str], str]:
    """The cluster's GPUs and CPUs, and words for them that say where each figure is from."""
    jobs = history.jobs
    recorded = any(job.wait is not None for job in jobs)
    peak = "the most that the trace has in use at once" if recorded else "enough for no job to wait"
    sizes: dict[str, tuple[int, str]] = {}
    if trace.gpus:
        sizes[GPU] = trace.gpus, "from --gpus"
    elif any(job.gpus for job in jobs):
        sizes[GPU] = _peak(jobs, [job.gpus for job in jobs]), f"{peak}; set it with --gpus"
    if trace.cpus:
        sizes[CPU] = trace.cpus, "from --cpus"
    elif history.processors:
        sizes[CPU] = history.processors, "from the trace's header"
    elif not trace.gpus and any(job.millicores for job in jobs):
        sizes[CPU] = -(-_peak(jobs, [job.millicores for job in jobs]) // 1000), f"{peak}; set it with --cpus"
    words = " and ".join(f"{size:,} {noun_of(name)}s ({source})" for name, (size, source) in sizes.items())
    return Counter({name: size * _unit(name) for name, (size, _) in sizes.items()}), words


def _peak(jobs: Sequence[PastJob], amounts: Sequence[int]) -> int:
    changes: Counter[Millis] = Counter()
    for job, amount in zip(jobs, amounts, strict=True):
        start = job.submitted + (job.wait or 0)
        changes[start] += amount
        changes[start + job.run_time] -= amount
    return max(*amounts, *accumulate(changes[moment] for moment in sorted(changes)))
