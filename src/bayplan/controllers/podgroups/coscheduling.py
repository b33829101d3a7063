"""The Coscheduling plugin's PodGroups, and the status that its controller would give them."""

from bayplan.controllers import writes
from bayplan.controllers.context import Context
from bayplan.controllers.podgroups.group import Group
from bayplan.controllers.podgroups.spec import GroupSpec
from bayplan.controllers.podgroups.stored import StoredGroups
from bayplan.controllers.writes import Write
from bayplan.frontends.podgroups.coscheduling import FINAL_PHASES, POD_GROUP, SCHEDULER_NAME, PodGroup, phase_of
from bayplan.model.refusals import Code, Refusal
from bayplan.objects.meta import Json
from bayplan.objects.pod_facts import PodFacts
from bayplan.objects.pod_group_names import GroupApi


class CoschedulingGroups(StoredGroups):
    def __init__(self, context: Context) -> None:
        super().__init__(context, "coscheduling", [POD_GROUP])

    def group_of(self, facts: PodFacts) -> str | None:
        return facts.group.name if facts.group and facts.group.api is GroupApi.COSCHEDULING else None

    def spec_of(self, namespace: str, name: str) -> GroupSpec | Refusal:
        found: PodGroup | GroupSpec | None = self.objects[POD_GROUP].get(f"{namespace}/{name}")
        if not isinstance(found, PodGroup):
            return found or Refusal(Code.MISSING, f"PodGroup {namespace}/{name}")
        meta = found.metadata
        return GroupSpec(
            POD_GROUP,
            meta,
            found.min_member,
            min_resources=found.min_resources,
            patience=found.timeout,
            idle=found.status.get("phase") in FINAL_PHASES or not self._context.ours(SCHEDULER_NAME),
            requeues=meta.generation <= 1,
        )

    def status_write(self, group: Group) -> Write | None:
        """Each status is written once, so that bayplan never fights the plugin's controller if that stays installed."""
        found = self.objects[POD_GROUP].get(f"{group.namespace}/{group.id}")
        ours = group.known or group.last_status or self._context.ours(SCHEDULER_NAME)
        if not (isinstance(found, PodGroup) and ours) or found.status.get("phase") in FINAL_PHASES:
            return None
        pods, _, running, succeeded, failed = group.counts()
        phase = phase_of(found.min_member, pods, running, succeeded, failed)
        status: Json = {"phase": phase, "running": running or None, "succeeded": succeeded or None}
        status |= {"failed": failed or None}
        if phase != "Pending":
            status["occupiedBy"] = found.status.get("occupiedBy") or _owners(group) or None
        if status == group.last_status or all((found.status.get(key) or None) == status[key] for key in status):
            group.last_status = status
            return None
        return writes.merge(POD_GROUP, found.metadata, {"status": status}, "status", guarded=False)


def _owners(group: Group) -> str:
    first = min(group.known.values(), key=lambda facts: facts.metadata.name)
    return ",".join(sorted(f"{group.namespace}/{owner.name}" for owner in first.metadata.owner_references))
