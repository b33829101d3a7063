"""Which pods belong to which PodGroup. A front end says how its pods name a group, and what that group asks for."""

from abc import abstractmethod
from collections.abc import Iterable

from msgspec.structs import replace

from bayplan.controllers.context import Context
from bayplan.controllers.frontends.controller import FrontEndController, PodGang
from bayplan.controllers.pod.state import OwningGang, TrackedPod
from bayplan.controllers.podgroups.group import Group
from bayplan.controllers.podgroups.members import Member
from bayplan.controllers.podgroups.spec import GroupSpec
from bayplan.controllers.writes import Write
from bayplan.model.refusals import Refusal
from bayplan.model.workload import Application, Workload
from bayplan.objects.pod_facts import PodFacts
from bayplan.objects.words import gang_digest


class GroupController(FrontEndController):
    def __init__(self, context: Context, scheme: str) -> None:
        """`scheme` keeps its groups' keys apart from those of other front ends."""
        super().__init__(context)
        self._scheme = scheme
        self.groups: dict[tuple[str, str], Group] = {}  # by namespace and name
        self._by_key: dict[str, Group] = {}
        self._named: dict[str, Group] = {}  # by the uid of each pod that names one, ended or not
        self._members: dict[str, tuple[Member, Group]] = {}  # by uid

    # What a front end gives

    @abstractmethod
    def group_of(self, facts: PodFacts) -> str | None:
        """The name of the pod's group in its namespace. None if the pod is not this front end's."""

    def role_of(self, facts: PodFacts) -> str:
        return ""

    @abstractmethod
    def spec_of(self, namespace: str, name: str) -> GroupSpec | Refusal:
        """It is asked again after `changed`. With a refusal, waiting pods show it and running ones go alone."""

    def status_write(self, group: Group) -> Write | None:
        """A chore, asked for after each sync of the group and whenever its reason may be new."""
        return None

    def urgent_write(self, group: Group) -> Write | None:
        """A write that pods wait for, asked for after each sync. Offline, chores are done only at the end."""
        return None

    def queued(self, workload: Workload, group: Group) -> Workload:
        """The gang, or a pod beyond its minimum, under the policy of the group's queue. It has a queue."""
        assert group.spec
        return replace(workload, local_queue=group.spec.queue, application=Application(group.key, group.created))

    # What a front end calls

    def changed(self, namespace: str, name: str) -> None:
        """The group's spec or stored status may have changed."""
        self._group(namespace, name).reread()

    def all_changed(self) -> None:
        for group in self.groups.values():
            group.reread()

    def classes_changed(self) -> None:
        self.all_changed()

    # Pods

    def put_pod(self, uid: str, facts: PodFacts | None) -> None:
        name = self.group_of(facts) if facts and self._context.ours(facts.scheduler) else None
        group, former = self._group(facts.metadata.namespace, name) if facts and name else None, self._named.get(uid)
        if former and former is not group:
            del former.known[uid], self._named[uid]
            former.touch()
        if group and facts:
            group.known[uid], self._named[uid] = facts, group
            group.touch()

    def owning_gang_of(self, pod: TrackedPod, otherwise: OwningGang | bool) -> OwningGang | bool:
        """A pod of a queued job stays with that job, which charges and binds it."""
        uid = pod.uid
        group, (member, former) = self._named.get(uid), self._members.get(uid, (None, None))
        if not (group or member):
            return otherwise
        free = isinstance(otherwise, bool) and pod.task is member and not pod.gone
        joins = group if free and (otherwise or member or pod.node) else None
        if former and former is not joins:
            del former.members[uid], self._members[uid]
            former.touch()
            pod.task = member = None
        if not group:
            return otherwise
        group.touch()
        group.note_owner(uid, None if isinstance(otherwise, bool) or pod.gone else otherwise.key)
        if not joins:
            return otherwise
        if not member:
            pod.task = member = group.members[uid] = Member(pod, self.role_of(pod.facts), group)
            self._members[uid] = member, group
        return group.gang if member.in_gang else True

    # Groups

    def _group(self, namespace: str, name: str) -> Group:
        if not (group := self.groups.get((namespace, name))):
            # A victim in another namespace is told a key's last part, and so must not learn the name from it.
            key = f"{self._scheme}:{namespace}/{name}"
            group = Group(self._context, self, f"{key}/{gang_digest(key)}", namespace, name)
            self.groups[namespace, name] = self._by_key[group.key] = group
        return group

    def synced(self, group: Group) -> None:
        key, gang = group.key, group.gang
        self.expecting.pop(key, None)
        if not (group.spec or group.known or group.members):
            group.dropped = True
            del self._by_key[key], self.groups[group.namespace, group.id]
            return
        if any(gang.unmade()):
            self.expecting[key] = gang
        self._unsynced[gang] = None
        self._probe(gang, wanted=gang.has_choices)

    def owner(self, key: str) -> Group | None:
        return self._by_key.get(key)

    def gang(self, key: str) -> PodGang | None:
        return group.gang if (group := self._by_key.get(key)) else None

    def gangs(self) -> Iterable[PodGang]:
        return (group.gang for group in self.groups.values())

    def recheck(self, key: str) -> None:
        if group := self._by_key.get(key):
            group.gang.stale = True
            group.touch()
