"""Plays the agent of each node that has a NodeResourceTopology."""

from functools import partial

from bayplan.objects import kinds
from bayplan.objects.meta import Json, Kind
from bayplan.plugins.numa.objects.reports import write_report
from bayplan.sim.agenda import Agenda
from bayplan.sim.managers import Managers
from bayplan.sim.store import Store


class Agents(Managers):
    def __init__(self, store: Store, agenda: Agenda) -> None:
        super().__init__(self._report_soon)
        self._store = store
        self._agenda = agenda
        store.listen(self._observe, kinds.NODE_TOPOLOGY)

    def _observe(self, kind: Kind, old: Json | None, new: Json | None) -> None:
        if new and not old:
            self.add_node(new)

    def _report_soon(self, node: str) -> None:
        self._agenda.set(("report", node), self._store.now, partial(self._publish, node))

    def _publish(self, node: str) -> None:
        self._store.patch(kinds.NODE_TOPOLOGY, node, write_report(self.report(node)))
