"""Kubernetes' own PodGroups, and the pod groups of a 1.35 Workload."""

from bayplan.controllers import writes
from bayplan.controllers.context import Context
from bayplan.controllers.frontends.controller import Stage
from bayplan.controllers.podgroups.group import Group
from bayplan.controllers.podgroups.spec import GroupSpec
from bayplan.controllers.podgroups.stored import StoredGroups
from bayplan.controllers.writes import Write
from bayplan.frontends.podgroups.kubernetes import POD_GROUPS, WORKLOAD, PodGroup, Workload, scheduled_condition
from bayplan.model.clock import SECOND
from bayplan.model.refusals import Code, Refusal
from bayplan.model.settings import DEFAULT_SCHEDULER
from bayplan.objects.meta import Json, Kind
from bayplan.objects.pod_facts import DISRUPTED, PREEMPTED, PodFacts
from bayplan.objects.pod_group_names import GroupApi
from bayplan.objects.times import spell_time


class KubernetesPodGroups(StoredGroups):
    def __init__(self, context: Context) -> None:
        super().__init__(context, "kubernetes", [WORKLOAD, *POD_GROUPS])

    def group_of(self, facts: PodFacts) -> str | None:
        return facts.group.name if facts.group and facts.group.api is not GroupApi.COSCHEDULING else None

    def groups_in(self, kind: Kind, namespace: str, name: str) -> list[str]:
        if kind is not WORKLOAD:
            return [name]
        return [each for home, each in self.groups if home == namespace and each.startswith(f"{name}/")]

    def spec_of(self, namespace: str, name: str) -> GroupSpec | Refusal:
        if "/" in name:
            return self._in_workload(namespace, *name.split("/", 2))
        kind, found = self._stored(namespace, name)
        if not isinstance(found, PodGroup):
            return found or Refusal(Code.MISSING, f"PodGroup {namespace}/{name}")
        spec, meta = found.spec, found.metadata
        # The API server fills these in from the class. A file may name only the class.
        named = spec.priority_class_name if spec.priority is None else ""
        known = self._context.defaults.priority_classes.get(named)
        has_run = any((c.get("type"), c.get("status")) == (scheduled_condition(kind), "True") for c in found.conditions)
        return GroupSpec(
            kind,
            meta,
            found.min_count or bool(found.topology_key or found.together),  # the first pod settles the domain
            priority=known.value if known else spec.priority,
            may_preempt=(spec.preemption_policy or (known and known.preemption_policy)) != "Never",
            obstacle=Refusal(Code.MISSING, f"PriorityClass {named}") if named and not known else None,
            topology_key=found.topology_key,
            together=found.together,
            idle=has_run or not self._context.ours(DEFAULT_SCHEDULER),
            requeues=meta.generation <= 1,
            ignored=found.ignored,
        )

    def _stored(self, namespace: str, name: str) -> tuple[Kind, PodGroup | GroupSpec | None]:
        versions = ((kind, self.objects[kind].get(f"{namespace}/{name}")) for kind in POD_GROUPS)
        return next((each for each in versions if each[1]), (POD_GROUPS[0], None))

    def _in_workload(self, namespace: str, name: str, pod_group: str, replica: str) -> GroupSpec | Refusal:
        found: Workload | GroupSpec | None = self.objects[WORKLOAD].get(f"{namespace}/{name}")
        if not isinstance(found, Workload):
            return found or Refusal(Code.MISSING, f"Workload {namespace}/{name} of scheduling.k8s.io")
        if pod_group not in found.min_counts:
            return Refusal(Code.MISSING, f"pod group {pod_group} of Workload {namespace}/{name}")
        shown = ".".join(filter(None, (name, pod_group, replica)))
        return GroupSpec(WORKLOAD, found.metadata, found.min_counts[pod_group], name=shown)

    def urgent_write(self, group: Group) -> Write | None:
        """A victim's pods may be gone before a chore gets its turn."""
        return self.status_write(group) if group.eviction else None

    def status_write(self, group: Group) -> Write | None:
        """The conditions that kube-scheduler writes. A group that was scheduled once stays so."""
        kind, found = self._stored(group.namespace, group.id)
        if not (isinstance(found, PodGroup) and group.known):
            return None
        conditions = {each.get("type"): each for each in found.conditions}
        name = scheduled_condition(kind)
        old, started = conditions.get(name, {}), group.counts().bound >= max(1, found.min_count)

        def put(which: str, status: str, reason: str, message: str) -> None:
            before = conditions.get(which, {})
            since = before.get("lastTransitionTime") if before.get("status") == status else None
            fields: Json = {"type": which, "status": status, "reason": reason, "message": message}
            at = since or spell_time(self._context.now // SECOND * SECOND)
            conditions[which] = fields | {"lastTransitionTime": at, "observedGeneration": found.metadata.generation}

        if old.get("status") != "True":
            if started:
                put(name, "True", "Scheduled", "")
            elif message := group.reason(old.get("message", "")):
                put(name, "False", "SchedulerError" if group.aside else "Unschedulable", message)
        if group.eviction:
            put(DISRUPTED, "True", PREEMPTED, group.eviction)
        elif started and group.stage is Stage.PLACED and conditions.get(DISRUPTED, {}).get("reason") == PREEMPTED:
            del conditions[DISRUPTED]
        if tuple(conditions.values()) == found.conditions:
            return None
        return writes.merge(kind, found.metadata, {"status": {"conditions": list(conditions.values())}}, "status")
