"""Which pods belong to which application, and what the cluster says about the queues."""

from collections import deque
from collections.abc import Container, Iterable, Iterator
from typing import Any

from bayplan.controllers.context import Context
from bayplan.controllers.explain.row_types import QueueRow
from bayplan.controllers.frontends.controller import FrontEndController, Stage
from bayplan.controllers.pod.state import OwningGang, TrackedPod
from bayplan.controllers.yunikorn.application import Application
from bayplan.controllers.yunikorn.gangs import TaskGang
from bayplan.controllers.yunikorn.hierarchy import Hierarchy
from bayplan.controllers.yunikorn.tasks import TIMED_OUT, Task
from bayplan.controllers.yunikorn.usage import Usage
from bayplan.frontends.yunikorn.config import lineage
from bayplan.frontends.yunikorn.config_maps import NAMES, ConfigMap
from bayplan.frontends.yunikorn.namespaces import Namespace, namespace_of
from bayplan.frontends.yunikorn.pods import Ask, ask_of
from bayplan.model.queues import Cohort, Queue
from bayplan.model.settings import YUNIKORN
from bayplan.objects import kinds
from bayplan.objects.meta import Kind, Meta
from bayplan.objects.pod_facts import PodFacts

MOST_ENDED = 10_000
"""Applications that are remembered after their end."""

NONE_ACCEPTED = "no application is accepted"


class Applications(FrontEndController):
    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self.hierarchy = Hierarchy()
        self.by_key: dict[str, Application] = {}  # the key is its gang's too
        self.ended: deque[Application] = deque(maxlen=MOST_ENDED)
        self.maps: dict[str, ConfigMap] = {}
        self._changed_map: Meta | None = None
        self._stale = False  # every application's queue or policy may have changed
        self._tasks: dict[str, tuple[Task, Application]] = {}  # by uid
        self._failed_pods: dict[str, Application] = {}  # by uid

    # Observed objects

    def observe(self, kind: Kind, key: str, value: Any) -> None:
        if kind is kinds.NAMESPACE:
            self._put_namespace(key, value)
        elif kind is kinds.CONFIG_MAP:
            self._put_config_map(key, value)

    def _put_config_map(self, key: str, found: ConfigMap | None) -> None:
        namespace, _, name = key.partition("/")
        if namespace != self._context.settings.yunikorn_namespace or name not in NAMES:
            return
        old = self.maps.pop(name, None)
        if found:
            self.maps[name] = found
        same = old and found and (old.data, old.binary_data) == (found.data, found.binary_data)
        if not same and (latest := found or old):
            self._changed_map = latest.metadata

    def _put_namespace(self, name: str, meta: Meta | None) -> None:
        known = self.hierarchy.namespaces
        found = namespace_of(meta.annotations) if meta else Namespace()
        if found != known.pop(name, Namespace()):
            self._stale = self.hierarchy.changed = True
            if meta:
                for problem in found.problems:
                    self._context.warn(kinds.NAMESPACE, meta, problem)
        if found != Namespace():
            known[name] = found

    def put_pod(self, uid: str, facts: PodFacts | None) -> None:
        """Notes the pods that a Hard gang's timeout failed. Live pods come through `owning_gang_of`."""
        if facts and facts.failure == TIMED_OUT and facts.scheduler == YUNIKORN:
            application = self._tasks[uid][1] if uid in self._tasks else self._of(facts.metadata, self._ask(facts))
            self._failed_pods[uid] = application
            application.failed_pods.add(uid)
            application.touch()
        elif not facts and (former := self._failed_pods.pop(uid, None)):
            former.failed_pods.discard(uid)
            former.touch()

    def load(self) -> None:
        context, hierarchy = self._context, self.hierarchy
        if meta := self._changed_map:
            hierarchy.configure(self.maps, first=not context.started)
            self._changed_map, self._stale = None, True
            outcome = "the last good one stays in force" if hierarchy.configured else NONE_ACCEPTED
            refusal = hierarchy.problem and f"{hierarchy.problem}; {outcome}"
            for message in [refusal] if refusal else hierarchy.service.warnings:
                context.warn(kinds.CONFIG_MAP, meta, message)
                reason = "ConfigurationRefused" if refusal else "ConfigurationWarning"
                context.events.record(kinds.CONFIG_MAP, meta, reason, message, context.now, warning=True)
        if self._stale:
            self._stale = False
            for application in self.by_key.values():
                application.stale = True
                application.touch()

    def classes_changed(self) -> None:
        for task, _ in self._tasks.values():
            task.pod.touch()

    # Queues

    def queues_changed(self) -> bool:
        return self.hierarchy.changed

    def queues(self) -> dict[str, Cohort | Queue]:
        return self.hierarchy.layout()

    def queue_rows(self, named: str | None) -> Iterator[QueueRow | None]:
        usage = Usage(self.hierarchy, self.by_key)
        yield from usage.steps()
        yield from usage.rows(named)

    def visible_queues(self, namespaces: Container[str]) -> Iterable[str]:
        """A queue that a placement rule made is often named after a namespace or user, so it shows only to its own."""
        known = (*self.by_key.values(), *self.ended)
        used = {each.queue for each in known if each.queue and each.namespace in namespaces}
        configured = (path for path, queue in self.hierarchy.queues.items() if queue.managed)
        return (*configured, *(above for path in used for above in lineage(path)))

    # Pods

    def owner(self, key: str) -> Application | None:
        return self.by_key.get(key)

    def owning_gang_of(self, pod: TrackedPod, otherwise: OwningGang | bool) -> OwningGang | bool:
        """A pod of a job that is queued by Kueue's rules joins no application."""
        facts, uid = pod.facts, pod.uid
        if pod.gone or not isinstance(otherwise, bool):
            self._remove_task(pod)
            return otherwise
        if uid not in self._tasks:
            if facts.scheduler != YUNIKORN or not (otherwise or pod.node):
                return otherwise
            self._add_task(pod)
        task, application = self._tasks[uid]
        if not application.policy and (ask := self._ask(facts)) != task.ask:  # it may have been corrected in place
            task.ask, application.stale = ask, True
        if pod.node:
            application.running.add(uid)
        application.touch()
        return application.gang if application.gang and task.in_gang and (task.alloc or not task.placed) else True

    def _ask(self, facts: PodFacts) -> Ask:
        service = self.hierarchy.service
        return ask_of(facts.metadata, service.admission.unique_ids, service.gangs)

    def _of(self, meta: Meta, ask: Ask) -> Application:
        """No pod joins an application of another namespace, whose user and queue it would get."""
        key = f"{YUNIKORN}:{meta.namespace}/{ask.app_id}"
        if key not in self.by_key:
            self.by_key[key] = Application(self._context, self.hierarchy, key, meta.namespace, ask.app_id, self._synced)
        return self.by_key[key]

    def _add_task(self, pod: TrackedPod) -> None:
        context, meta, ask = self._context, pod.facts.metadata, self._ask(pod.facts)
        application = self._of(meta, ask)
        pod.task = task = application.tasks[pod.uid] = Task(pod, ask, application)
        self._tasks[pod.uid] = task, application
        task.in_gang = bool(application.gang and application.gang.might_place(task))
        application.stale |= not application.policy
        for problem in () if pod.node else ask.problems:
            context.warn(kinds.POD, meta, str(problem))
            context.events.record(kinds.POD, meta, problem.kind.value, str(problem), context.now, warning=True)

    def _remove_task(self, pod: TrackedPod) -> None:
        if pod.uid in self._tasks:
            _, application = self._tasks.pop(pod.uid)
            if application.tasks.pop(pod.uid).alloc and application.gang and pod.gone:
                application.gang.member_ended(pod.ending)
            application.running.discard(pod.uid)
            application.stale |= not application.policy
            application.touch()
            pod.task = None

    # Gangs

    def gang(self, key: str) -> TaskGang | None:
        application = self.by_key.get(key)
        return application.gang if application else None

    def gangs(self) -> Iterable[TaskGang]:
        return (each.gang for each in self.by_key.values() if each.gang)

    def _synced(self, application: Application) -> None:
        self.expecting.pop(application.identity.key, None)
        if application.gang and application.gang.expects_pods:
            self.expecting[application.identity.key] = application.gang
        if application.ended is not None:
            del self.by_key[application.identity.key]
            self.ended.append(application)
        elif gang := application.gang:
            if gang.stage in (Stage.PLACED, Stage.LEAVING):
                self._unsynced[gang] = None
            elif gang.stage is Stage.WAITING and gang.began is None:
                self._probe(gang, wanted=not application.hold)
