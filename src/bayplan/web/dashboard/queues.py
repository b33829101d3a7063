"""The page of queues."""

from collections.abc import Iterator

from msgspec import Struct

from bayplan.controllers.explain.row_types import QueueRow, UnqueuedRow
from bayplan.controllers.explain.steps import Steps
from bayplan.web.dashboard.query import Query
from bayplan.web.viewer import Viewer


class QueuePage(Struct, rename="camel"):
    total: int
    items: list[QueueRow]
    unqueued: list[UnqueuedRow]


def queue_page(rows: list[QueueRow], unqueued: list[UnqueuedRow], viewer: Viewer, query: Query) -> Steps[QueuePage]:
    """A tenant sees its own queues and their ancestors. Other tenants count only in the ancestors' totals."""

    def own(row: QueueRow) -> bool:
        if row.kind not in ("Cohort", "ClusterQueue", "LocalQueue"):
            return viewer.has_queue(row.name)
        return row.namespace is not None and viewer.has_namespace(row.namespace)

    if viewer.namespaces is not None:
        rows = list(_with_ancestors(rows, [own(row) for row in rows]))
        yield
    if query.search:
        rows = list(_with_ancestors(rows, [query.finds(_path(row), row.kind) for row in rows]))
    outside = [row for row in unqueued if viewer.has_namespace(row.namespace) and query.finds(f"{row.namespace}/")]
    return QueuePage(len(rows), list(query.page(rows)), outside)


def _path(row: QueueRow) -> str:
    return f"{row.namespace}/{row.name}" if row.namespace else row.name


def _with_ancestors(rows: list[QueueRow], chosen: list[bool]) -> Iterator[QueueRow]:
    above: list[QueueRow] = []  # the present row's ancestors that have not been given yet
    for row, wanted in zip(rows, chosen, strict=True):
        above = [*(each for each in above if each.depth < row.depth), row]
        if wanted:
            yield from above
            above = []
