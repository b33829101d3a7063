"""The tree of queues as rows, for `bayplan queues` and the dashboard."""

from collections import deque
from collections.abc import Iterator

from msgspec import Struct

from bayplan.controllers.controller import Controller
from bayplan.controllers.explain.views import Census
from bayplan.controllers.yunikorn.usage import Usage
from bayplan.frontends.yunikorn.config import lineage
from bayplan.model.quantity import spell
from bayplan.model.queues import FlavorResource
from bayplan.quota.accounts import Account, Leaf
from bayplan.quota.shares import share
from bayplan.scheduler.cache import Cache


class Allowance(Struct, frozen=True, rename="camel"):
    """Amounts are Kubernetes quantities. A cohort's are those of its whole subtree."""

    flavor: str
    resource: str
    quota: str
    used: str
    borrowed: str
    borrowing_limit: str | None
    lending_limit: str | None


class QueueRow(Struct, frozen=True, rename="camel", kw_only=True):
    kind: str  # Cohort, ClusterQueue, LocalQueue or YuniKornQueue
    name: str
    namespace: str | None = None
    parent: str | None
    depth: int
    active: bool = True
    message: str | None = None  # why it is not active
    pending: int
    reserving: int
    admitted: int
    weighted_share: int | None = None
    resources: tuple[Allowance, ...] = ()


def queues_named(cache: Cache, name: str) -> set[str]:
    """The ClusterQueue of that name, and those under the cohort of that name."""
    accounts = (cache.tree.leaves.get(name), cache.tree.cohorts.get(name))
    return {leaf.name for account in accounts if account for leaf in account.leaves()}


def queue_rows(controller: Controller, census: Census, queue: str | None, namespace: str | None) -> Iterator[QueueRow]:
    """Parents come before their children. The queues must not change between two rows."""
    yield from kueue_rows(controller, census, queue, namespace)
    if controller.context.settings.as_yunikorn and namespace is None:
        usage = Usage(controller.registry.applications)
        deque(usage.steps(), maxlen=0)
        yield from yunikorn_rows(usage, queue)


def kueue_rows(controller: Controller, census: Census, queue: str | None, namespace: str | None) -> Iterator[QueueRow]:
    cache = controller.engine.cache
    layout, named = cache.layout, queues_named(cache, queue or "")
    local_queues: dict[str, list[str]] = {}
    for key, local_queue in sorted(layout.local_queues.items()):
        if namespace in (None, local_queue.namespace) and (
            queue in (None, local_queue.name) or local_queue.queue in named
        ):
            local_queues.setdefault(local_queue.queue, []).append(key)
    shown = set(local_queues) | (named if namespace is None else set())

    def walk(account: Account, depth: int) -> Iterator[QueueRow]:
        if (queue, namespace) != (None, None) and shown.isdisjoint(leaf.name for leaf in account.leaves()):
            return
        yield _account_row(controller, account, depth, census)
        for child in sorted(account.children, key=lambda child: child.name):
            yield from walk(child, depth + 1)
        for key in local_queues.pop(account.name, ()) if isinstance(account, Leaf) else ():
            yield _local_queue_row(controller, key, depth + 1, census)

    roots = (each for each in (*cache.tree.cohorts.values(), *cache.tree.leaves.values()) if not each.parent)
    for root in sorted(roots, key=lambda root: root.name):
        yield from walk(root, 0)
    for keys in local_queues.values():
        yield from (_local_queue_row(controller, key, 0, census) for key in keys)


def yunikorn_rows(usage: Usage, named: str | None) -> Iterator[QueueRow]:
    """They count applications. A guarantee is shown as quota, and the rest of a maximum as what may be borrowed."""
    for path in sorted(usage.queues, key=lambda path: path.split(".")):
        if named and named not in lineage(path) and path not in lineage(named):
            continue
        queue, load = usage.queues[path], usage.loads[path]
        guaranteed, maximum, allowances = dict(queue.guaranteed), dict(queue.maximum), []
        for resource in sorted({*guaranteed, *maximum} or load.allocated):
            own, used = guaranteed.get(resource, 0), load.allocated[resource]
            owned, held, over = (spell(resource, amount) for amount in (own, used, max(0, used - own)))
            more = spell(resource, maximum[resource] - own) if resource in maximum else None
            allowances.append(Allowance("", resource, owned, held, over, more, None))
        yield QueueRow(
            kind="YuniKornQueue",
            name=path,
            parent=queue.parent or None,
            depth=path.count("."),
            active=path not in usage.draining,
            message="It is draining: the configuration no longer has it." if path in usage.draining else None,
            pending=load.waiting,
            reserving=len(load.running),
            admitted=len(load.running),
            resources=tuple(allowances),
        )


def _account_row(controller: Controller, account: Account, depth: int, census: Census) -> QueueRow:
    count = census.under(account)
    health = controller.queues.queue_health(account.name) if isinstance(account, Leaf) else None

    def allowance(fr: FlavorResource, quota: int) -> Allowance:
        used, own = count.reserved[fr], account.quotas.get(fr)
        borrowed = max(0, used - quota) if account.parent else 0
        limits = (own.borrowing_limit, own.lending_limit) if own else (None, None)
        borrowing, lending = (None if limit is None else spell(fr[1], limit) for limit in limits)
        owned, held, over = (spell(fr[1], amount) for amount in (quota, used, borrowed))
        return Allowance(*fr, owned, held, over, borrowing, lending)

    return QueueRow(
        kind="ClusterQueue" if health else "Cohort",
        name=account.name,
        parent=account.parent.name if account.parent else None,
        depth=depth,
        active=not health or health.active,
        message=health.message if health and not health.active else None,
        pending=count.pending,
        reserving=count.reserving,
        admitted=count.admitted,
        weighted_share=share(account).rounded if account.parent else None,
        resources=tuple(allowance(*each) for each in _nominal(account).items()),
    )


def _local_queue_row(controller: Controller, key: str, depth: int, census: Census) -> QueueRow:
    local_queue, count = controller.engine.cache.layout.local_queues[key], census.local_queues[key]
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


def _nominal(account: Account) -> dict[FlavorResource, int]:
    """With what the children hold back from lending, since their usage is counted whole."""
    total = {fr: quota.nominal for fr, quota in account.quotas.items()}
    for child in account.children:
        for fr, amount in _nominal(child).items():
            total[fr] = total.get(fr, 0) + amount
    return total
