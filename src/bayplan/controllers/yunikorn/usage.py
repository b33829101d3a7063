"""What the applications add up to, by queue, user and group. It is gathered in short steps, as the other views are."""

from collections import defaultdict
from collections.abc import Container, Iterator, Mapping

from bayplan.controllers.explain.row_types import QueueRow
from bayplan.controllers.frontends.charges import allowances_of
from bayplan.controllers.yunikorn.application import Application
from bayplan.controllers.yunikorn.hierarchy import Hierarchy
from bayplan.frontends.yunikorn.config import lineage
from bayplan.frontends.yunikorn.limits import Holder, group_of
from bayplan.model.quantity import PODS, Sums

_STEP = 500  # pods


class Load:
    """The resources used and awaited by one application, or by all in a queue and below it."""

    def __init__(self) -> None:
        self.allocated: Sums[str] = Sums()  # with the allocations that are held for a gang's pods
        self.pending: Sums[str] = Sums()
        self.preempting: Sums[str] = Sums()
        self.running: list[str] = []  # the ids of the applications that have something allocated
        self.waiting = 0  # and how many have only pods that wait
        self.priority: int | None = None  # of the highest pod that waits

    def add(self, other: "Load") -> None:
        self.allocated.add(other.allocated)
        self.pending.add(other.pending)
        self.preempting.add(other.preempting)
        self.running += other.running
        self.waiting += other.waiting
        self.raise_priority(other.priority)

    def raise_priority(self, priority: int | None) -> None:
        if priority is not None and (self.priority is None or priority > self.priority):
            self.priority = priority


def load_of(application: Application) -> Load:
    load = Load()
    for task in application.tasks.values():
        amounts = {**dict(task.charge), PODS: 1}
        if not task.placed:
            load.pending.add(amounts)
            load.raise_priority(task.facts.priority)
            continue
        load.allocated.add(amounts)
        if task.pod.eviction:
            load.preempting.add(amounts)
    if gang := application.gang:
        for group, allocs in zip(gang.groups, gang.reserved, strict=True):
            load.allocated.add({name: allocs * each for name, each in (*group.pod.shape.requests, (PODS, 1))})
        load.allocated = Sums(load.allocated.positive())
    if load.allocated:
        load.running.append(application.id)
    load.waiting = int(bool(load.pending) and not load.allocated)
    return load


class Usage:
    def __init__(
        self, hierarchy: Hierarchy, applications: Mapping[str, Application], namespaces: Container[str] | None = None
    ) -> None:
        """With `namespaces`, users and groups are counted only in those."""
        self._applications = applications
        self._namespaces = namespaces
        self.queues = {path: hierarchy.queue(path) for path in hierarchy.queues}  # parents first
        self.draining = frozenset(hierarchy.draining)
        self.children: defaultdict[str, list[str]] = defaultdict(list)
        for path in sorted(self.queues):
            self.children[self.queues[path].parent].append(path)
        self.loads: defaultdict[str, Load] = defaultdict(Load)  # by queue
        self.holders: dict[Holder, dict[str, dict[str, Load]]] = {"user": {}, "group": {}}  # by name, then by queue
        self.charged: defaultdict[str, dict[str, str]] = defaultdict(dict)  # by user, each application's group

    def steps(self) -> Iterator[None]:
        seen = 0
        for application in list(self._applications.values()):
            if application.policy and application.queue in self.queues:
                self._add(application)
            if (seen := seen + 1 + len(application.tasks)) >= _STEP:
                seen = 0
                yield

    def _add(self, application: Application) -> None:
        load, user = load_of(application), application.user
        trees: list[dict[str, Load]] = [self.loads]
        if load.running and (self._namespaces is None or application.namespace in self._namespaces):
            trees.append(self.holders["user"].setdefault(user.name, {}))
            if group := group_of(user, application.queue, self.queues):
                trees.append(self.holders["group"].setdefault(group, {}))
                self.charged[user.name][application.id] = group
        for tree in trees:
            for path in lineage(application.queue):
                tree.setdefault(path, Load()).add(load)

    def rows(self, named: str | None) -> Iterator[QueueRow]:
        """Rows count applications."""
        for path in sorted(self.queues, key=lambda path: path.split(".")):
            if named and named not in lineage(path) and path not in lineage(named):
                continue
            queue, load = self.queues[path], self.loads[path]
            yield QueueRow(
                kind="YuniKornQueue",
                name=path,
                parent=queue.parent or None,
                depth=path.count("."),
                active=path not in self.draining,
                message="It is draining: the configuration no longer has it." if path in self.draining else None,
                pending=load.waiting,
                reserving=len(load.running),
                admitted=len(load.running),
                resources=allowances_of(queue.guaranteed, queue.maximum, load.allocated),
            )
