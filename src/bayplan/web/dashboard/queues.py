"""The trees of queues."""

from collections.abc import Iterator

from msgspec import Struct

from bayplan.controllers.controller import Controller
from bayplan.controllers.explain.queue_rows import QueueRow, kueue_rows, yunikorn_rows
from bayplan.controllers.explain.unqueued import UnqueuedRow
from bayplan.controllers.explain.views import Census
from bayplan.controllers.yunikorn.usage import Usage
from bayplan.web.dashboard.asking import Query
from bayplan.web.pacing import Steps
from bayplan.web.view import Viewer


class QueuePage(Struct, rename="camel"):
    total: int
    items: list[QueueRow]
    unqueued: list[UnqueuedRow]


def gather_trees(controller: Controller) -> Steps[list[QueueRow]]:
    """Parents come before their children."""
    census = Census(controller)
    yield from census.steps()
    rows = yield from _kueue(controller, census)
    if controller.context.settings.as_yunikorn:
        usage = Usage(controller.registry.applications)
        yield from usage.steps()
        for row in yunikorn_rows(usage, None):
            rows.append(row)
            yield
    return rows


def _kueue(controller: Controller, census: Census) -> Steps[list[QueueRow]]:
    """If the queues change on the way, it starts again once they are laid out."""
    cache = controller.engine.cache
    while True:
        layout, rows = cache.layout, list[QueueRow]()
        walk = kueue_rows(controller, census, None, None)
        while cache.layout is layout and not controller.queues.changed:
            if not (row := next(walk, None)):
                return rows
            rows.append(row)
            yield
        yield


def queue_page(rows: list[QueueRow], unqueued: list[UnqueuedRow], viewer: Viewer, query: Query) -> Steps[QueuePage]:
    """A tenant is shown its own ways in and what is above them, where others count only in the totals."""

    def own(row: QueueRow) -> bool:
        if row.kind == "YuniKornQueue":
            return viewer.has_queue(row.name)
        return row.namespace is not None and viewer.has_namespace(row.namespace)

    if viewer.namespaces is not None:
        rows = list(_with_ancestors(rows, [own(row) for row in rows]))
        yield
    if query.search:
        rows = list(_with_ancestors(rows, [query.finds(f"{row.namespace or ''}/{row.name}") for row in rows]))
    outside = [row for row in unqueued if viewer.has_namespace(row.namespace) and query.finds(f"{row.namespace}/")]
    return QueuePage(len(rows), list(query.page(rows)), outside)


def _with_ancestors(rows: list[QueueRow], chosen: list[bool]) -> Iterator[QueueRow]:
    above: list[QueueRow] = []  # the present row's ancestors that have not been given yet
    for row, wanted in zip(rows, chosen, strict=True):
        above = [*(each for each in above if each.depth < row.depth), row]
        if wanted:
            yield from above
            above = []
