"""A history made ready to simulate, on the cluster that was given or on one that is made for it."""

from collections.abc import Iterable, Sequence

from msgspec.structs import replace

from bayplan.history.jobs import History
from bayplan.history.traces import Trace
from bayplan.model.clock import SECOND, Millis
from bayplan.model.settings import Settings
from bayplan.objects.documents import Document
from bayplan.sim.recorded_waits import wait_groups
from bayplan.sim.report import Report
from bayplan.sim.scenario import Scenario
from bayplan.sim.trace_cluster import TraceCluster, check_sizes, made_nodes
from bayplan.sim.trace_mapping import TraceMapping

BATCH_SETTINGS = Settings(hold_after=0)
"""The defaults where no cluster is given. A batch system reserves for the head of its queue at once."""


class Replay:
    """`given` and `cluster` are the objects from files and from a cluster. Raises InputError."""

    def __init__(self, trace: Trace, history: History, given: Sequence[Document], cluster: Sequence[Document]) -> None:
        check_sizes(trace)
        TraceCluster(given, cluster, ()).check_flags(trace)
        self._trace = trace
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
        mapping = TraceMapping(cluster, self._trace.queues)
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
