"""A history made ready to simulate, on the cluster that was given or on one that is made for it."""

from collections.abc import Iterable, Sequence

from msgspec.structs import replace

from bayplan.history.jobs import History
from bayplan.history.traces import Trace
from bayplan.model.clock import SECOND, Millis
from bayplan.model.settings import Settings
from bayplan.objects import kinds
from bayplan.objects.documents import Document
from bayplan.sim.recorded_waits import wait_groups
from bayplan.sim.report import Report
from bayplan.sim.scenario import Scenario
from bayplan.sim.trace_cluster import TraceCluster, check_sizes, made_nodes
from bayplan.sim.trace_mapping import ANY_QUEUE, TraceMapping

BATCH_SETTINGS = Settings(hold_after=0)
"""The defaults where no cluster is given. A batch system reserves for the head of its queue at once."""


def _recorded(trace: Trace, history: History) -> list[Document]:
    """What the flags leave of the recorded cluster: `--nodes` replaces its nodes, and a pool replaces all of it."""
    if trace.strict_fifo or ((trace.gpus or trace.cpus) and not trace.nodes):
        return []
    if not trace.nodes:
        return list(history.cluster)
    # The nodes that are made have no labels, so every flavor takes any of them.
    return [
        Document(each.source, each.body | {"spec": {}}) if each.body["kind"] == kinds.RESOURCE_FLAVOR.name else each
        for each in history.cluster
        if each.body["kind"] != kinds.NODE.name
    ]


class Replay:
    """`given` and `cluster` are the objects from files and from a cluster. Raises InputError.

    Where no cluster was read, `self.cluster` is the one that the history recorded, if any.
    """

    def __init__(self, trace: Trace, history: History, given: Sequence[Document], cluster: Sequence[Document]) -> None:
        check_sizes(trace)
        self.cluster = list(cluster) or _recorded(trace, history)
        TraceCluster(given, self.cluster, ()).check_flags(trace)
        own_routes = history.routes if self.cluster and not cluster and ANY_QUEUE not in trace.queues else {}
        self._trace = replace(trace, queues={**own_routes, **trace.queues})
        self._history = history
        self.nodes, self._notes = made_nodes(trace, history)

    def scenario(
        self,
        documents: Iterable[Document],
        *,
        settings: Settings,
        now: Millis | None,
        lenient: Sequence[Document],
        changes: Sequence[Document] = (),
    ) -> Scenario:
        """The arguments are Scenario's. Each run of a comparison fits the jobs to its own nodes and queues."""
        documents = list(documents)
        cluster = TraceCluster(documents, lenient, changes)
        cluster.complete(self._trace, self._history)
        if not cluster.has_own_queues and settings.hold_after == 0 and not self._trace.strict_fifo:
            cluster.notes.append("assumed that the head of the queue gets its reservation at once, as in batch systems")
        mapping = TraceMapping(cluster, self._trace.queues, recorded_nodes=not self.nodes)
        jobs = mapping.jobs(self._history)
        scenario = Scenario(
            [*cluster.made, *documents], settings=settings, now=now, lenient=lenient, changes=changes, trace=jobs
        )
        scenario.notes[:0] = [*self._history.notes, *self._notes, *cluster.notes, *mapping.notes]
        if others := scenario.jobs - len(jobs):
            scenario.notes.append(f"the input's own jobs and pods run beside the trace's: {others:,} of them")
        return scenario

    def completed(self, report: Report) -> Report:
        """The report with the trace's clock and its recorded waits."""
        origin = self._history.jobs[0].submitted / SECOND
        return replace(report, origin=origin, recorded=tuple(wait_groups(report.jobs)))
