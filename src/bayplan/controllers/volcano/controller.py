"""Volcano's PodGroups and Jobs as gangs, and the statuses that its controller waits for."""

from collections import Counter
from collections.abc import Collection, Container, Iterable, Iterator, Mapping
from typing import Any

from msgspec.structs import replace

from bayplan.controllers import writes
from bayplan.controllers.context import Context
from bayplan.controllers.explain.row_types import QueueRow
from bayplan.controllers.frontends.controller import Stage
from bayplan.controllers.podgroups.controller import GroupController
from bayplan.controllers.podgroups.group import Group
from bayplan.controllers.podgroups.spec import Counts, GroupSpec
from bayplan.controllers.volcano.enqueueing import Claim, Enqueueing
from bayplan.controllers.volcano.queues import VolcanoQueues, tree_name
from bayplan.controllers.volcano.specs import group_spec, has_failed, job_spec
from bayplan.controllers.writes import Write
from bayplan.frontends.volcano import keys
from bayplan.frontends.volcano.jobs import VolcanoJob
from bayplan.frontends.volcano.pod_groups import (
    Phase,
    PodGroup,
    Standing,
    group_name_for,
    is_preemptable,
    status_of,
    task_of,
)
from bayplan.frontends.volcano.unhonoured import in_pod
from bayplan.model.bounds import QueueBounds
from bayplan.model.quantity import PODS, amounts
from bayplan.model.queues import Cohort, Queue
from bayplan.model.refusals import Code, Refusal
from bayplan.model.settings import YUNIKORN
from bayplan.model.workload import Protection, Workload
from bayplan.objects.merging import difference
from bayplan.objects.meta import Kind
from bayplan.objects.pod_facts import PodFacts

_PAST_ALL_PRIORITIES = 2**32


class VolcanoGroups(GroupController):
    def __init__(self, context: Context) -> None:
        super().__init__(context, keys.VOLCANO)
        self._queues = VolcanoQueues(context)
        self._enqueueing = Enqueueing(context, self._queues)
        self._stored: dict[str, PodGroup] = {}  # by namespace/name
        self._jobs: dict[str, VolcanoJob] = {}  # those that have not ended, by their PodGroup's namespace/name
        self._group_keys: dict[str, str] = {}  # the keys in `_jobs`, by each Job's own
        self._charged: dict[Group, str] = {}  # each group's queue
        self._telling: dict[str, tuple[str, str]] = {}  # by uid, the group of each pod that bears on its group's spec

    # Observed objects

    def observe(self, kind: Kind, key: str, value: Any) -> None:
        if kind is keys.QUEUE:
            self._queues.put(key, value)
        elif kind is keys.CONF and key == f"{keys.CONF_NAMESPACE}/{keys.CONF_NAME}":
            self._queues.configure(value)
        elif kind is keys.CONF and value:
            self._context.warn(kind, value.metadata, f"it has no effect: only the one in {keys.CONF_NAMESPACE} is read")
        elif kind is keys.POD_GROUP:
            self._put_group(key, value)
        elif kind is keys.JOB:
            self._put_job(key, value)

    def _put_group(self, key: str, new: PodGroup | None) -> None:
        old = self._stored.pop(key, None)
        if new:
            self._stored[key] = new
        for each, change in ((new, 1), (old, -1)):
            if each and each.phase != Phase.COMPLETED:
                self._queues.count(each.queue, change)
        self.changed(*key.split("/"))

    def _put_job(self, key: str, job: VolcanoJob | None) -> None:
        if former := self._group_keys.pop(key, None):
            del self._jobs[former]
            self.changed(*former.split("/"))
        if job and job.phase not in keys.ENDED:
            self._group_keys[key] = group_key = f"{job.metadata.namespace}/{job.group_name}"
            self._jobs[group_key] = job
            self.changed(*group_key.split("/"))

    def put_pod(self, uid: str, facts: PodFacts | None) -> None:
        super().put_pod(uid, facts)
        if former := self._telling.pop(uid, None):
            self.changed(*former)
        if facts and (name := self.group_of(facts)) and (has_failed(facts) or any(in_pod(facts))):
            self._telling[uid] = facts.metadata.namespace, name
            self.changed(*self._telling[uid])

    def load(self) -> None:
        if self._queues.edited:
            self._queues.edited = False
            self.all_changed()
            self._context.touch(self._enqueueing)

    # Queues

    def queues_changed(self) -> bool:
        return self._queues.changed

    def queues(self) -> dict[str, Cohort | Queue]:
        return self._queues.layout()

    def queue_rows(self, named: str | None) -> Iterator[QueueRow | None]:
        pending, admitted = Counter[str](), Counter[str]()
        for number, stored in enumerate(list(self._stored.values())):
            if group := self.groups.get((stored.metadata.namespace, stored.metadata.name)):
                running = group.stage is Stage.PLACED or any(each.placed for each in group.members.values())
                admitted[stored.queue] += running
                pending[stored.queue] += not running and group.stage is Stage.WAITING
            if not number % 500:
                yield None
        yield from self._queues.rows(named, pending, admitted)

    def shares(self, busy: Collection[str]) -> Mapping[str, QueueBounds]:
        found = self._queues.hierarchy.bounds(self._context.view.capacity, busy)
        return {tree_name(name): bounds for name, bounds in found.items()}

    def visible_queues(self, namespaces: Container[str]) -> Iterable[str]:
        named = {each.queue for each in self._stored.values() if each.metadata.namespace in namespaces}
        return map(tree_name, named & self._queues.hierarchy.queues.keys())

    # Groups

    def group_of(self, facts: PodFacts) -> str | None:
        """A pod that names no group belongs to the one that Volcano's controller is about to make for it."""
        named = facts.metadata.annotations.get(keys.GROUP_NAME)
        if facts.scheduler == keys.VOLCANO:
            return named or group_name_for(facts.metadata)
        own = facts.scheduler != YUNIKORN and facts.scheduler in self._context.settings.scheduler_names
        return named if named and own else None

    def role_of(self, facts: PodFacts) -> str:
        return task_of(facts.metadata)

    def spec_of(self, namespace: str, name: str) -> GroupSpec | Refusal:
        key, group = f"{namespace}/{name}", self.groups[namespace, name]
        stored, job, pods = self._stored.get(key), self._jobs.get(key), group.known.values()
        if job:
            spec = job_spec(self._context, job, pods)
        elif stored and not stored.job:
            spec = group_spec(self._context, stored, pods)
        elif stored and stored.job:
            return Refusal(Code.MISSING, f"Volcano's Job {stored.job.name}")
        else:
            maker = ", which Volcano's controller makes," * name.startswith(keys.MADE_GROUP)
            return Refusal(Code.MISSING, f"PodGroup {name}{maker}")
        queue = stored.queue if stored else spec.queue or keys.DEFAULT_QUEUE
        unmade = None if stored else Refusal(Code.MISSING, "its PodGroup, which Volcano's controller makes,")
        obstacle = spec.obstacle or self._queues.hierarchy.refusal(queue) or unmade
        return replace(
            spec,
            queue=tree_name(queue),
            obstacle=obstacle or self._enqueueing.refusals.get(group),
            idle=bool(stored and stored.phase == Phase.COMPLETED),
            admitted=bool(job and stored and stored.phase != Phase.PENDING and not self._context.started),
        )

    def queued(self, workload: Workload, group: Group) -> Workload:
        """Between queues, the queue's priority comes before the group's."""
        assert group.spec
        stored = self._stored_for(group)
        queue = self._queues.declared.get(stored.queue) if stored else None
        pods = [group.known[workload.key]] if workload.key in group.known else group.known.values()
        spared = not all(map(is_preemptable, (group.spec.metadata, *(each.metadata for each in pods))))
        return replace(
            super().queued(workload, group),
            priority=workload.priority + (queue.priority if queue else 0) * _PAST_ALL_PRIORITIES,
            protection=Protection.NEVER if spared else workload.protection,
        )

    def _stored_for(self, group: Group) -> PodGroup | None:
        return self._stored.get(f"{group.namespace}/{group.id}")

    def synced(self, group: Group) -> None:
        super().synced(group)
        stored, former = self._stored_for(group), self._charged.pop(group, "")
        if group.spec and group.spec.queue:
            self._charged[group] = group.spec.queue.rpartition("/")[2]
        for queue in {former, self._charged.get(group, "")}:
            self._queues.usage_changed(queue)
        claim = self._claim(group, stored) if stored and not stored.job else None
        started = any(member.placed for member in group.members.values())
        self._enqueueing.put(group, claim, enqueued=started or bool(stored and stored.phase != Phase.PENDING))

    def _claim(self, group: Group, stored: PodGroup) -> Claim | None:
        """None where the pods of its minimum ask for all its minResources, or where it cannot start or has ended."""
        blocked = group.refusal and group.refusal != self._enqueueing.refusals.get(group)
        if blocked or not group.spec or (group.known and not group.members):
            return None
        asked, held = Counter[str](), Counter[str]()
        members = group.members.values() if stored.min_resources else ()
        for rank, member in enumerate(sorted(members, key=lambda member: (not member.placed, member.age))):
            if member.placed or rank < stored.min_member:  # nothing is held for the others
                (held if member.placed else asked).update({**dict(member.facts.pod.shape.requests), PODS: 1})
        left = Counter(stored.min_resources) - held
        counts = bool(left - asked) or (bool(left) and stored.phase == Phase.INQUEUE)
        return Claim(stored.queue, amounts(left), group.spec.priority or 0) if counts else None

    def review(self) -> bool:
        return self._enqueueing.review()

    def sync_gangs(self) -> bool:
        return super().sync_gangs() | self.review()

    # Statuses

    def urgent_write(self, group: Group) -> Write | None:
        """A new phase, since that is what starts and stops Volcano's controller."""
        stored = self._stored_for(group)
        return (
            self.status_write(group) if stored and self._phase(group, stored, group.counts()) != stored.phase else None
        )

    def status_write(self, group: Group) -> Write | None:
        if not (stored := self._stored_for(group)) or not group.spec:
            return None
        counts = group.counts()
        phase = self._phase(group, stored, counts)
        why = "" if phase in (Phase.RUNNING, Phase.COMPLETED) else group.reason(stored.reason)
        standing = Standing(phase, counts.running, counts.succeeded, counts.failed, why, "; ".join(group.spec.ignored))
        patch = difference(stored.status, status_of(stored.status, standing, self._context.now))
        return writes.merge(keys.POD_GROUP, stored.metadata, {"status": patch}) if patch else None

    def _phase(self, group: Group, stored: PodGroup, counts: Counts) -> Phase:
        if group.stage is Stage.LEAVING:
            return Phase.PENDING
        if counts.bound >= max(1, stored.min_member):
            return Phase.COMPLETED if counts.pods == counts.succeeded + counts.failed else Phase.RUNNING
        if counts.running and group.broken and counts.pods >= stored.min_member:
            return Phase.UNKNOWN
        if group.stage is Stage.PLACED:
            return Phase.INQUEUE
        if group.refusal:
            return Phase.PENDING
        if group.stage is Stage.OVER or (group.wait and group.wait.code is Code.GANG_INCOMPLETE):
            return Phase.INQUEUE  # there is nothing to admit until it has pods
        if stored.job:  # after a restart, what was admitted stays so unless it is tried and finds no room
            untried = group.key in self._context.view.queued and not self._context.view.inadmissible(group.key)
            return Phase.INQUEUE if untried and stored.phase == Phase.INQUEUE else Phase.PENDING
        enqueued = self._enqueueing.is_enqueued(group) or stored.phase == Phase.INQUEUE
        return Phase.INQUEUE if enqueued else Phase.PENDING
