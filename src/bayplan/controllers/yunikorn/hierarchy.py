"""The queues that exist now: those configured, those made by placement rules, and those that are draining."""

from collections import Counter
from typing import NamedTuple

from bayplan.frontends.yunikorn import config
from bayplan.frontends.yunikorn.config import Preemption, lineage
from bayplan.frontends.yunikorn.config_maps import ConfigMap, service_of
from bayplan.frontends.yunikorn.limits import limits_for
from bayplan.frontends.yunikorn.namespaces import Namespace
from bayplan.frontends.yunikorn.placement import Refused, dynamic_queues, place
from bayplan.frontends.yunikorn.pods import Ask
from bayplan.model.bounds import QueueBounds
from bayplan.model.pod import NodeOrder
from bayplan.model.queues import Cohort, Queue, User
from bayplan.model.workload import Cap
from bayplan.objects.errors import FieldError

_PLAIN = Namespace()


class QueuePolicy(NamedTuple):
    """The limits, priorities and node order that a queue gives one user's workloads."""

    queue: str
    bounds: tuple[QueueBounds, ...]  # from the leaf up to just below the root
    caps: tuple[Cap, ...]
    node_order: NodeOrder


class Hierarchy:
    def __init__(self) -> None:
        self.service = service_of({})
        self.problem = ""  # why the configuration that is stored now is refused
        self.configured = True  # false while the only configuration that has been seen is a refused one
        self.queues = dict(self.service.config.queues)  # parents first
        self.draining: set[str] = set()
        self.application_counts: Counter[str] = Counter()  # the applications in each queue and below it
        self.namespaces: dict[str, Namespace] = {}  # only those with YuniKorn annotations
        self.changed = False  # since `layout` was last called
        self._sources: dict[str, str] = {}  # by dynamic queue, the namespace whose annotations bound it

    def configure(self, maps: dict[str, ConfigMap], *, first: bool) -> None:
        """A leaf that is in use stays, unless its name now belongs to a parent or lies under a leaf."""
        try:
            self.service, self.problem, self.configured = service_of(maps), "", True
        except FieldError as error:
            self.problem, self.configured = str(error), self.configured and not first
            return
        old, self.queues, self.changed = self.queues, dict(self.service.config.queues), True
        was_draining, self.draining = self.draining, set()
        for path, queue in old.items():
            parent = self.queues.get(queue.parent)
            if path in self.queues or path not in self.application_counts or not parent or parent.leaf:
                continue
            if queue.managed or path in was_draining or parent.path in self.draining:
                self.queues[path] = queue
                self.draining.add(path)
            else:
                (leaf,) = dynamic_queues(path, self.queues)
                inner = config.Queue(path, False, template=parent.template, managed=False)
                self.queues[path] = leaf if queue.leaf else inner

    def queue(self, path: str) -> config.Queue:
        return self.namespaces.get(self._sources.get(path, ""), _PLAIN).applied_to(self.queues[path])

    def lineage(self, path: str) -> list[config.Queue]:
        return [self.queue(each) for each in lineage(path)]

    def has_leaf(self, path: str) -> bool:
        return path in self.queues and self.queues[path].leaf

    def enter(self, ask: Ask, namespace: str) -> str | Refused:
        """Place an application. Each path that is returned must be given to `leave` in the end."""
        tags = {"namespace": namespace} | self.namespaces.get(namespace, _PLAIN).tags
        placed = place(self.service.config.rules, self.queues, self.draining, ask.user, ask.queue, tags)
        if isinstance(placed, Refused):
            return placed
        path = placed.path
        self.queues.update((queue.path, queue) for queue in placed.created)
        before = self.queue(path)
        if self._sources.get(path) not in self.namespaces:
            self._sources[path] = namespace
        self.changed |= bool(placed.created) or not self.application_counts or self.queue(path) != before
        self.application_counts.update(lineage(path))
        return path

    def leave(self, path: str) -> None:
        for each in lineage(path):
            self.application_counts[each] -= 1
            if not self.application_counts[each]:
                del self.application_counts[each]
                self._sources.pop(each, None)
                if each in self.queues and each not in self.service.config.queues:
                    del self.queues[each]
                    self.draining.discard(each)
                    self.changed = True

    def policy(self, path: str, user: User) -> QueuePolicy:
        queues, settings = self.lineage(path), self.service.config
        caps = [Cap(queue.path, "", (), queue.max_applications) for queue in queues if queue.max_applications]
        caps += limits_for(user, path, self.queues)
        order = NodeOrder(settings.binpacking, tuple(sorted(settings.weights.items())))
        return QueuePolicy(path, tuple(map(self._bounds, queues[:-1])), tuple(caps), order)

    def layout(self) -> dict[str, Cohort | Queue]:
        self.changed = False
        return {
            path: (Queue if queue.leaf else Cohort)(path, queue.parent or None, bounds=self._bounds(self.queue(path)))
            for path, queue in self.queues.items()
        }

    def _bounds(self, queue: config.Queue) -> QueueBounds:
        rules = queue.properties
        return QueueBounds(
            queue.maximum,
            queue.guaranteed,
            rules.priority_offset,
            priority_fence=rules.priority_fence,
            by_priority=rules.by_priority,
            fair=rules.fair and queue.leaf,
            preemption_fence=rules.preemption is Preemption.FENCE,
            preemption_disabled=rules.preemption is Preemption.DISABLED,
            preemption_delay=rules.preemption_delay if self.service.config.preemption else None,
        )
