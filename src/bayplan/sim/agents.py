"""Plays the agent of each node that has a NodeResourceTopology."""

from functools import partial

from bayplan.objects import kinds
from bayplan.objects.meta import Json, Kind
from bayplan.plugins.numa.objects.reports import write_report
from bayplan.sim.managers import Managers
from bayplan.sim.store import Store


class Agents(Managers):
    def __init__(self, store: Store) -> None:
        super().__init__(partial(store.soon, self._publish))
        self._store = store
        store.listen(self._observe, kinds.NODE_TOPOLOGY)

    def _observe(self, kind: Kind, old: Json | None, new: Json | None) -> None:
        if new and not old:
            self.add_node(new)

    def _publish(self, node: str) -> None:
        self._store.patch(kinds.NODE_TOPOLOGY, node, write_report(self.report(node)))
