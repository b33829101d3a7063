"""Volcano's queues as they stand: their part of the scheduler's tree, their usage and their statuses."""

from collections import Counter
from collections.abc import Iterator, Mapping
from functools import cached_property

from bayplan.controllers import writes
from bayplan.controllers.context import Context
from bayplan.controllers.explain.row_types import QueueRow
from bayplan.controllers.frontends.charges import allowances_of
from bayplan.controllers.outbox import Lane, Subject
from bayplan.controllers.writes import Write
from bayplan.frontends.volcano import keys
from bayplan.frontends.volcano.hierarchy import Hierarchy
from bayplan.frontends.volcano.queues import VolcanoQueue
from bayplan.frontends.volcano.scheduler_conf import SchedulerConf
from bayplan.model.bounds import QueueBounds
from bayplan.model.quantity import Amount, amounts, is_gpu, spell
from bayplan.model.queues import Cohort, Queue
from bayplan.objects.merging import difference
from bayplan.objects.meta import Kind


def tree_name(queue: str) -> str:
    """Its name among all bounded queues, where `root` and the paths under it are YuniKorn's."""
    return f"{keys.VOLCANO}/{queue}" if queue.partition(".")[0] == keys.ROOT_QUEUE else queue


class _Status(Subject):
    """A Queue's `status.allocated`, which Volcano's webhook reads before it lets a queue be deleted."""

    def __init__(self, queues: "VolcanoQueues", name: str) -> None:
        super().__init__()
        self._queues, self._name = queues, name

    def next_chore(self) -> Write | None:
        if not (queue := self._queues.declared.get(self._name)):
            return None
        used = {name: spell(name, amount) for name, amount in self._queues.used(self._name).items()}
        if not (patch := difference(queue.allocated, used)):
            return None
        return writes.merge(keys.QUEUE, queue.metadata, {"status": {"allocated": patch}}, "status", guarded=False)


class VolcanoQueues:
    def __init__(self, context: Context) -> None:
        self._context = context
        self.declared: dict[str, VolcanoQueue] = {}
        self.bounds: dict[str, QueueBounds] = {}  # as the engine has them
        self.edited = False  # what a queue or the configuration means has changed; the reader resets it
        self._conf: SchedulerConf | None = None
        self._statuses: dict[str, _Status] = {}
        self._in_use: Counter[str] = Counter()  # unfinished PodGroups
        self._capacity: Mapping[str, int] | None = None  # that `bounds` were worked out for. None: they are stale

    @cached_property
    def hierarchy(self) -> Hierarchy:
        return Hierarchy(self.declared, self._conf)

    def put(self, name: str, queue: VolcanoQueue | None) -> None:
        old = self.declared.pop(name, None)
        if queue:
            self.declared[name] = queue
            self._context.outbox.want(self._statuses.setdefault(name, _Status(self, name)), Lane.STATUS)
        else:
            self._statuses.pop(name, None)
        if (old and old.meaning) != (queue and queue.meaning):
            self._edit(keys.QUEUE, queue)

    def configure(self, conf: SchedulerConf | None) -> None:
        self._conf = conf
        self._edit(keys.CONF, conf)

    def _edit(self, kind: Kind, given: VolcanoQueue | SchedulerConf | None) -> None:
        self._capacity, self.edited = None, True
        vars(self).pop("hierarchy", None)
        if given:
            for message in filter(None, (given.problem, *map(str, given.unhonoured))):
                self._context.not_honoured(kind, given.metadata, message)

    def count(self, name: str, change: int) -> None:
        """A PodGroup has joined or left the queue. Only queues that have some share the cluster by weight."""
        before = self._in_use[name]
        self._in_use[name] += change
        if not self._in_use[name]:
            del self._in_use[name]
        if not (before and self._in_use[name]):
            self._capacity = None

    def usage_changed(self, name: str) -> None:
        for above in self.hierarchy.paths.get(name, ()):
            if status := self._statuses.get(above):
                self._context.outbox.want(status, Lane.STATUS)

    def used(self, name: str) -> Mapping[str, Amount]:
        return self._context.view.bounded_usage(tree_name(name))

    @property
    def changed(self) -> bool:
        return self._capacity is not self._context.view.capacity

    def layout(self) -> dict[str, Cohort | Queue]:
        hierarchy, self._capacity = self.hierarchy, self._context.view.capacity
        self.bounds, found = hierarchy.bounds(self._capacity, self._in_use), dict[str, Cohort | Queue]()
        for name, bounds in self.bounds.items():
            own, *above = map(tree_name, hierarchy.paths[name][:2])
            node = Queue if above and not hierarchy.children[name] else Cohort
            found[own] = node(own, next(iter(above), None), bounds=bounds)
        return found

    def rows(self, named: str | None, pending: Counter[str], admitted: Counter[str]) -> Iterator[QueueRow]:
        """The counts are of PodGroups, by the queue that they name."""
        hierarchy, all_bounds, in_use = self.hierarchy, self.bounds, self.used(keys.ROOT_QUEUE)
        for name in hierarchy.walk():
            path, bounds = hierarchy.paths[name], all_bounds.get(name, QueueBounds())
            if named and named not in path and name not in hierarchy.paths.get(named, ()):
                continue
            # A weight gives a share of every resource that a node has. Most of those are of no interest.
            shown = {
                *in_use,
                *hierarchy.queues[name].deserved,
                *hierarchy.queues[name].guarantee,
                *dict(bounds.maximum),
            }
            owed = bounds.guaranteed if path[1:] else amounts(self._context.view.capacity)
            shares = tuple(each for each in owed if each[0] in shown or is_gpu(each[0]))
            waiting, running = (sum(each[below] for below in hierarchy.walk(name)) for each in (pending, admitted))
            yield QueueRow(
                kind="VolcanoQueue",
                name=tree_name(name),
                parent=tree_name(path[1]) if path[1:] else None,
                depth=len(path) - 1,
                active=name not in hierarchy.inactive,
                message=(why := hierarchy.inactive.get(name)) and f"It admits nothing: {why}.",
                pending=waiting,
                reserving=running,
                admitted=running,
                resources=allowances_of(shares, bounds.maximum, self.used(name)),
            )
