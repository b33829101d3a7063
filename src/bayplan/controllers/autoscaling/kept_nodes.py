"""Nodes on which room is held for pods to come. An autoscaler sees only pods, and would remove them as empty."""

from collections.abc import Set

from bayplan.controllers.autoscaling.marks import KEEPERS, KEPT, keeping, letting_go
from bayplan.controllers.context import Context
from bayplan.controllers.outbox import Lane, Subject
from bayplan.controllers.writes import Verb, Write
from bayplan.objects import kinds
from bayplan.objects.meta import Json


class KeptNodes(Subject):
    def __init__(self, context: Context) -> None:
        super().__init__()
        self._context = context
        self._marks: dict[str, dict[str, str]] = {}  # by node, for those that have any
        self._wanted: Set[str] = set()
        self._due: dict[str, None] = {}

    def __contains__(self, node: str) -> bool:
        return KEPT in self._marks.get(node, ())

    def observe(self, node: str, annotations: dict[str, str]) -> bool:
        """Whether the node's scale-down annotations have changed."""
        marks = {key: annotations[key] for key in (KEPT, *KEEPERS) if key in annotations}
        old = self._marks.pop(node, {})
        if marks:
            self._marks[node] = marks
        return marks != old

    def keep(self, nodes: Set[str]) -> None:
        """Protect exactly these nodes from scale-down."""
        self._wanted = nodes
        self._due = dict.fromkeys(node for node in sorted({*nodes, *self._marks}) if self._changes(node))
        if self._due:
            self._context.touch(self)

    def sync(self) -> Lane | None:
        return Lane.ROUTINE if self._due else None

    def next_write(self) -> Write | None:
        for node in list(self._due):
            del self._due[node]
            if changes := self._changes(node):
                self._due[node] = None  # at the back, so that one that is refused does not stop the rest
                return Write(Verb.MERGE, kinds.NODE, "", node, changes)
        return None

    def _changes(self, node: str) -> Json | None:
        if node not in self._context.view.nodes:
            return None
        return (keeping if node in self._wanted else letting_go)(self._marks.get(node, {}))
