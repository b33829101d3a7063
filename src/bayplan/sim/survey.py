"""The queues and jobs of a snapshot, as `bayplan queues` and `bayplan jobs` show them."""

from collections import deque
from collections.abc import Iterator

from msgspec import Struct

from bayplan.formats.documents import printable
from bayplan.formats.errors import InputError
from bayplan.formats.strict import suggestion
from bayplan.lifecycle.job_steps import QueuedJob
from bayplan.lifecycle.views import Census, Order, Place, State, inlet_of, state_of
from bayplan.model.clock import SECOND
from bayplan.model.quantity import spell
from bayplan.model.queues import Budget
from bayplan.quota.accounts import Account, Leaf
from bayplan.quota.shares import share
from bayplan.sim.explanation import Explainer, Explanation, Reason, Start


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
    kind: str  # Cohort, ClusterQueue or LocalQueue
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


class JobRow(Struct, frozen=True, rename="camel", kw_only=True):
    kind: str
    namespace: str
    name: str
    local_queue: str
    cluster_queue: str | None
    state: State
    priority: int | None
    position_in_cluster_queue: int | None
    position_in_local_queue: int | None
    wait_seconds: float | None  # so far, or until it got its quota
    reasons: tuple[Reason, ...]
    start: Start | None


class Survey(Explainer):
    def queues(self, queue: str | None, namespace: str | None) -> list[QueueRow]:
        """Parents come before their children. Raises InputError."""
        if queue is not None:
            self._check_name(queue)
        world = self._engine.world
        census = Census(self._controller)
        deque(census.steps(), maxlen=0)
        inlets: dict[str, list[str]] = {}
        for key in sorted(self._inlets(queue, namespace)):
            inlets.setdefault(world.layout.inlets[key].queue, []).append(key)
        shown = set(world.tree.leaves) if namespace is None and queue is None else set(inlets)
        if namespace is None and queue is not None:
            shown |= self._queues_named(queue)

        def walk(account: Account, depth: int) -> Iterator[QueueRow]:
            if (queue, namespace) != (None, None) and shown.isdisjoint(leaf.name for leaf in account.leaves()):
                return
            yield self._account_row(account, depth, census)
            for child in sorted(account.children, key=lambda child: child.name):
                yield from walk(child, depth + 1)
            for key in inlets.pop(account.name, ()) if isinstance(account, Leaf) else ():
                yield self._inlet_row(key, depth + 1, census)

        roots = (each for each in (*world.tree.cohorts.values(), *world.tree.leaves.values()) if not each.parent)
        rows = [row for root in sorted(roots, key=lambda root: root.name) for row in walk(root, 0)]
        return rows + [self._inlet_row(key, 0, census) for keys in inlets.values() for key in keys]

    def jobs(self, queue: str | None, namespace: str | None, *, finished: bool) -> list[JobRow]:
        """By ClusterQueue: those that wait, in order, and then the rest. Raises InputError."""
        order = Order(self._controller, self._engine.world.tree.leaves)
        deque(order.steps(), maxlen=0)
        places = {place.job: place for name in self._engine.world.tree.leaves for place in order.places(name)}
        jobs = [job for job in self._controller.registry.jobs.values() if job.job or job.stored]
        jobs = [job for job in jobs if namespace in (None, job.identity[1].namespace)]
        if queue is not None:
            named = self._queues_named(queue)
            jobs = [job for job in jobs if _local_name(job) == queue or self._queue_of(job) in named]
            if not jobs:
                self._check_name(queue)
        jobs = [job for job in jobs if finished or state_of(job) is not State.FINISHED]
        waiting = [job for job in jobs if job.ask and state_of(job) in (State.PENDING, State.INACTIVE)]
        answers = dict(zip(waiting, self._explain(waiting), strict=True))
        return sorted((self._job_row(job, places.get(job), answers.get(job)) for job in jobs), key=_listing_order)

    def _queues_named(self, name: str) -> set[str]:
        """The ClusterQueue of that name, and those under the cohort of that name."""
        tree = self._engine.world.tree
        accounts = (tree.leaves.get(name), tree.cohorts.get(name))
        return {leaf.name for account in accounts if account for leaf in account.leaves()}

    def _check_name(self, queue: str) -> None:
        world = self._engine.world
        known = {*world.tree.leaves, *world.tree.cohorts, *(inlet.name for inlet in world.layout.inlets.values())}
        if queue not in known:
            hint = suggestion(queue, sorted(known))
            raise InputError(printable(f"there is no LocalQueue, ClusterQueue or Cohort {queue}{hint}"))

    def _inlets(self, queue: str | None, namespace: str | None) -> list[str]:
        named = self._queues_named(queue or "")
        return [
            key
            for key, inlet in self._engine.world.layout.inlets.items()
            if namespace in (None, inlet.namespace) and (queue in (None, inlet.name) or inlet.queue in named)
        ]

    def _account_row(self, account: Account, depth: int, census: Census) -> QueueRow:
        count = census.under(account)
        health = self._controller.queues.queue_health(account.name) if isinstance(account, Leaf) else None

        def allowance(budget: Budget, quota: int) -> Allowance:
            used, own = count.reserved[budget], account.quotas.get(budget)
            borrowed = max(0, used - quota) if account.parent else 0
            limits = (own.borrowing_limit, own.lending_limit) if own else (None, None)
            borrowing, lending = (None if limit is None else spell(budget[1], limit) for limit in limits)
            owned, held, over = (spell(budget[1], amount) for amount in (quota, used, borrowed))
            return Allowance(*budget, owned, held, over, borrowing, lending)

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

    def _inlet_row(self, key: str, depth: int, census: Census) -> QueueRow:
        inlet, count = self._engine.world.layout.inlets[key], census.inlets[key]
        health = self._controller.queues.inlet_health(key)
        return QueueRow(
            kind="LocalQueue",
            name=inlet.name,
            namespace=inlet.namespace,
            parent=inlet.queue or None,
            depth=depth,
            active=health.active,
            message=None if health.active else health.message,
            pending=count.pending,
            reserving=count.reserving,
            admitted=count.admitted,
        )

    def _queue_of(self, job: QueuedJob) -> str | None:
        if job.stored and job.stored.admission:
            return job.stored.admission.queue
        inlet = self._engine.world.layout.inlets.get(inlet_of(job))
        return inlet.queue if inlet else None

    def _job_row(self, job: QueuedJob, place: Place | None, answer: Explanation | None) -> JobRow:
        (kind, meta), state = job.identity, state_of(job)
        workload = job.ask.workload if job.ask else None
        admission = job.stored.admission if job.stored else None
        until = admission.at if admission else self._engine.world.now if state is State.PENDING else None
        return JobRow(
            kind=kind.name,
            namespace=meta.namespace,
            name=meta.name,
            local_queue=_local_name(job),
            cluster_queue=self._queue_of(job),
            state=state,
            priority=workload.priority if workload else job.stored.spec.priority if job.stored else None,
            position_in_cluster_queue=place.in_queue if place else None,
            position_in_local_queue=place.in_inlet if place else None,
            wait_seconds=max(0, until - workload.queued_at) / SECOND if workload and until is not None else None,
            reasons=answer.reasons if answer else (),
            start=answer.start if answer else None,
        )


def _local_name(job: QueuedJob) -> str:
    return inlet_of(job).partition("/")[2] or (job.job.queue or "" if job.job else "")


def _nominal(account: Account) -> dict[Budget, int]:
    """With what the children hold back from lending, since their usage is counted whole."""
    total = {budget: quota.nominal for budget, quota in account.quotas.items()}
    for child in account.children:
        for budget, amount in _nominal(child).items():
            total[budget] = total.get(budget, 0) + amount
    return total


def _listing_order(row: JobRow) -> tuple[str | int, ...]:
    position = row.position_in_cluster_queue
    stage = list(State).index(row.state)
    return row.cluster_queue or "", stage, position is None, position or 0, row.namespace, row.name
