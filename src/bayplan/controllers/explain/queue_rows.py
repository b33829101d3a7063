"""The tree of queues as rows, for `bayplan queues` and the dashboard."""

from collections.abc import Iterator

from bayplan.controllers.controller import Controller
from bayplan.controllers.explain.census import Census
from bayplan.controllers.explain.lending import Loans
from bayplan.controllers.explain.row_types import Allowance, QueueRow
from bayplan.controllers.explain.steps import Steps
from bayplan.model.quantity import Amount, Sums, spell
from bayplan.model.queues import FlavorResource
from bayplan.scheduler.view import QuotaNode


def queue_rows(controller: Controller, queue: str | None = None, namespace: str | None = None) -> Steps[list[QueueRow]]:
    """The rows that bear on `queue` and `namespace`, or all of them. Parents come before their children."""
    census = Census(controller)
    yield from census.steps()
    rows = yield from _settled_kueue_rows(controller, census, queue, namespace)
    for front_end in controller.registry.front_ends.values() if namespace is None else ():
        for row in front_end.queue_rows(queue):
            if row:
                rows.append(row)
            yield
    return rows


def _settled_kueue_rows(
    controller: Controller, census: Census, queue: str | None, namespace: str | None
) -> Steps[list[QueueRow]]:
    """If the queues change between two steps, this starts again once the scheduler has the new layout."""
    view = controller.engine.view
    while True:
        layout, rows = view.layout, list[QueueRow]()
        walk = _kueue_rows(controller, census, queue, namespace)
        while view.layout is layout and not controller.queues.changed:
            if not (row := next(walk, None)):
                return rows
            rows.append(row)
            yield
        yield


def _kueue_rows(controller: Controller, census: Census, queue: str | None, namespace: str | None) -> Iterator[QueueRow]:
    view = controller.engine.view
    named, local_queues = view.queues_named(queue or ""), dict[str, list[str]]()
    for key, each in sorted(view.layout.local_queues.items()):
        if namespace in (None, each.namespace) and (queue in (None, each.name) or each.queue in named):
            local_queues.setdefault(each.queue, []).append(key)
    shown = set(local_queues) | (named if namespace is None else set())
    tree = list(view.quota_tree())
    loans = Loans(tree, lambda name: census.queues[name].reserved)
    for index, node in enumerate(tree):
        if (queue, namespace) == (None, None) or not shown.isdisjoint(node.queues):
            yield _quota_row(controller, node, census, loans.outward[index], loans.within[index])
            for key in () if node.is_cohort else local_queues.pop(node.name, ()):
                yield _local_queue_row(controller, key, node.depth + 1, census)
    for keys in local_queues.values():  # their ClusterQueue is missing
        yield from (_local_queue_row(controller, key, 0, census) for key in keys)


def _quota_row(
    controller: Controller,
    node: QuotaNode,
    census: Census,
    lent: Sums[FlavorResource],
    within: Sums[FlavorResource],
) -> QueueRow:
    count = census.under(node.queues)
    health = None if node.is_cohort else controller.queues.queue_health(node.name)

    def allowance(fr: FlavorResource, quota: Amount) -> Allowance:
        used, own = count.reserved[fr], node.quotas.get(fr)
        borrowed = max(0, used - quota) if node.parent else 0
        limits = (own.borrowing_limit, own.lending_limit) if own else (None, None)
        borrowing, lending = (None if limit is None else spell(fr[1], limit) for limit in limits)
        owned, held, over = (spell(fr[1], amount) for amount in (quota, used, borrowed))
        own_lent = spell(fr[1], within[fr]) if node.is_cohort else None
        return Allowance(*fr, owned, held, over, borrowing, lending, spell(fr[1], lent[fr]), own_lent)

    return QueueRow(
        kind="ClusterQueue" if health else "Cohort",
        name=node.name,
        parent=node.parent,
        depth=node.depth,
        active=not health or health.active,
        message=health.message if health and not health.active else None,
        pending=count.pending,
        reserving=count.reserving,
        admitted=count.admitted,
        weighted_share=node.share.rounded if node.parent else None,
        resources=tuple(allowance(*each) for each in node.nominal.items()),
    )


def _local_queue_row(controller: Controller, key: str, depth: int, census: Census) -> QueueRow:
    local_queue, count = controller.engine.view.layout.local_queues[key], census.local_queues[key]
    health = controller.queues.local_queue_health(key)
    return QueueRow(
        kind="LocalQueue",
        name=local_queue.name,
        namespace=local_queue.namespace,
        parent=local_queue.queue or None,
        depth=depth,
        active=health.active,
        message=None if health.active else health.message,
        pending=count.pending,
        reserving=count.reserving,
        admitted=count.admitted,
    )
