"""Which pods are queued by themselves or in groups, and the jobs that they add up to."""

import hashlib
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import NamedTuple

from msgspec.structs import replace

from bayplan.controllers.containment import read_later
from bayplan.controllers.context import Context
from bayplan.frontends.kueue import labels
from bayplan.jobs import pod_marks as marks
from bayplan.jobs.base import workload_name_for
from bayplan.jobs.deployment import deployment_of
from bayplan.jobs.hold import hold_on
from bayplan.jobs.leader_worker_set import GROUP_INDEX, SET_NAME, LeaderGroup
from bayplan.jobs.pod import Member, PlainPod, PodsJob
from bayplan.jobs.pod_group import IS_GROUP, PodGroup, group_name
from bayplan.jobs.replicas import Parent, Replicas
from bayplan.model.faults import Stage, refusal_for
from bayplan.model.refusals import Code, Refusal
from bayplan.objects import kinds
from bayplan.objects.meta import Encoded, Kind, Meta
from bayplan.objects.pod_facts import PodFacts
from bayplan.placement.indexes import unfile

_OWNERS = ("ReplicaSet", kinds.STATEFUL_SET.name)
_GROUPING = {marks.PARENT_KINDS[kind]: kind for kind in (kinds.STATEFUL_SET, kinds.LEADER_WORKER_SET)}


def engine_key(workload: str) -> str:
    """For a Workload's namespace/name. The last part stands where a job's uid does, so it must be as unique."""
    return f"{workload.partition('/')[0]}/{hashlib.sha256(workload.encode()).hexdigest()[:32]}"


def made_of_pods(workload: Meta) -> bool:
    owner = workload.controller
    return (owner.api_version, owner.kind) == ("v1", "Pod") if owner else workload.annotations.get(IS_GROUP) == "true"


def _tie(kind: Kind, namespace: str, name: str) -> str:
    return f"{kind.name}:{namespace}/{name}"


class _Place(NamedTuple):
    """The group that a pod belongs in."""

    workload: str  # its namespace/name
    wanted: bool  # the settings and labels ask for it to be queued
    parent: str = ""  # its key in `_parents`
    number: int | None = None  # among its parent's groups; None where the pods alone make the job


class _Group:
    def __init__(self, place: _Place) -> None:
        self.place = place
        self.key = engine_key(place.workload)
        self.members: dict[str, Member] = {}
        self.done: dict[str, Member] = {}  # no finalizer keeps a pod that has succeeded, so it is remembered here
        self.scheduler = ""


class PodGroups:
    """Changes pile up until `assemble`, by when the pods' parents and Workloads have been seen too."""

    def __init__(self, context: Context, job_of: Callable[[Meta], tuple[str | None, bool]]) -> None:
        """`job_of` gives the key of the job that controls a pod, and whether that job is or may be queued."""
        self._context = context
        self._job_of = job_of
        self._candidates: dict[str, Member] = {}  # by uid
        self._parents: dict[str, Parent] = {}  # by tie
        self._groups: dict[str, _Group] = {}  # by their Workload's namespace/name
        self._group_of: dict[str, _Group] = {}  # by uid
        self._ties: dict[str, list[str]] = {}  # by uid: what its place depends on
        self._tied: dict[str, dict[str, None]] = {}
        self._empty: dict[_Group, None] = {}  # their parents are about to make pods
        self._stale: dict[_Group, None] = {}
        self._unplaced: dict[str, None] = {}
        self.withheld: dict[str, Refusal] = {}  # by uid: pods that ask for a queue and cannot be given one yet

    def __len__(self) -> int:
        return len(self._groups)

    @property
    def changed(self) -> bool:
        return bool(self._unplaced or self._stale)

    def key_of(self, uid: str) -> str | None:
        return group.key if (group := self._group_of.get(uid)) else None

    def put_pod(self, uid: str, facts: PodFacts | None, data: Encoded) -> None:
        if facts and (uid in self._candidates or self._may_be_queued(facts)):
            self._candidates[uid] = Member(facts, bytes(data))
        elif not self._candidates.pop(uid, None):
            return
        self._unplaced[uid] = None

    def _may_be_queued(self, pod: PodFacts) -> bool:
        meta, context = pod.metadata, self._context
        if labels.QUEUE in meta.labels or marks.MANAGED in meta.labels or marks.PARENT in meta.annotations:
            return True
        owned = meta.owner_references and meta.owner_references[0].kind in _OWNERS
        return bool(owned or context.settings.manage_unlabelled) and context.ours(pod.scheduler)

    def put_parent(self, kind: Kind, key: str, parent: Parent | None) -> None:
        tie = f"{kind.name}:{key}"
        old = self._parents.pop(tie, None)
        if parent:
            self._parents[tie] = parent
        if _without_version(old) != _without_version(parent):
            self.wake(tie)
            self._stale.update((group, None) for group in self._empty if group.place.parent == tie)

    def wake(self, tie: str) -> None:
        """Something that pods may depend on has changed: a parent, a job or a Workload."""
        self._unplaced.update(dict.fromkeys(sorted(self._tied.get(tie, ()))))
        self.rebuild(tie)

    def rebuild(self, workload: str) -> None:
        if group := self._groups.get(workload):
            self._stale[group] = None

    def relabelled(self, namespaces: set[str]) -> None:
        self._unplaced |= {uid: None for uid, pod in self._candidates.items() if pod.metadata.namespace in namespaces}

    def sort(self) -> list[str]:
        """Put each changed pod in its group, and return the uids of those pods."""
        uids, self._unplaced = list(self._unplaced), {}
        for uid in uids:
            for tie in self._ties.pop(uid, ()):
                unfile(self._tied, tie, uid)
            self.withheld.pop(uid, None)
            member, old = self._candidates.get(uid), self._group_of.pop(uid, None)
            if old:
                del old.members[uid]
                self._stale[old] = None
            if member:
                ties: list[str] = []
                try:
                    self._join(member, self._place(member, old, ties), old, ties)
                except Exception as error:
                    self.withheld[uid] = refusal_for(Stage.READING, error)  # or it would be bound with no quota
                    read_later(self._context, kinds.POD, member.metadata, error, partial(self._sort_again, uid))
                self._ties[uid] = list(dict.fromkeys(ties))
                for tie in ties:
                    self._tied.setdefault(tie, {})[uid] = None
        return uids

    def _sort_again(self, uid: str) -> None:
        self._unplaced[uid] = None

    def _join(self, member: Member, place: _Place | None, old: _Group | None, ties: list[str]) -> None:
        meta, facts, context = member.metadata, member.facts, self._context
        if not place:
            return
        named = meta.annotations.get(labels.WORKLOAD)
        if named and (other := f"{meta.namespace}/{named}") != place.workload:  # a pod of some other kind of job
            ties.append(other)
            if place.wanted and other not in context.workloads and not context.snapshot:
                self.withheld[meta.uid] = Refusal(Code.MISSING, f"Workload {named}")
            return
        ties.append(place.workload)
        stored = context.workloads.get(place.workload)
        admitted = bool(stored and stored.admission and not stored.finished and made_of_pods(stored.metadata))
        if member.placed and not facts.finished:
            # A running pod is stopped if its job is not admitted, so one that never waited in a queue is left alone.
            marked = marks.MANAGED in meta.labels or marks.PARENT in meta.annotations
            joins = bool(old) or (place.wanted and marked and context.ours(facts.scheduler) and not context.snapshot)
        else:
            joins = place.wanted and (context.ours(facts.scheduler) or member.gated or facts.finished)
        if not (joins or admitted):
            if place.wanted and member.waiting and labels.QUEUE in meta.labels:
                context.warn(kinds.POD, meta, f"not queued, since its scheduler is {facts.scheduler}")
            return
        group = self._groups.get(place.workload) or self._groups.setdefault(place.workload, _Group(place))
        group.place, group.scheduler = place, facts.scheduler
        group.members[meta.uid] = member
        if member.done:
            group.done[meta.uid] = member
        self._group_of[meta.uid] = group
        self._stale[group] = None

    def _place(self, member: Member, old: _Group | None, ties: list[str]) -> _Place | None:
        meta, context = member.metadata, self._context
        namespace, labelled = meta.namespace, bool(meta.labels.get(labels.QUEUE))
        job, job_queued = self._job_of(meta)
        if job:
            ties.append(job)
            if job_queued or not labelled:
                return None
        expected = _GROUPING.get(meta.annotations.get(marks.PARENT, ""))
        for kind, name in _parents_of(meta):
            ties.append(tie := _tie(kind, namespace, name))
            if parent := self._parents.get(tie):
                place = self._place_under(parent, meta, tie)
                if place and (place.wanted or expected is kind):
                    return place
            elif member.waiting and (labelled or expected) and not context.snapshot:
                self.withheld[meta.uid] = Refusal(Code.MISSING, f"{kind.name} {name}")
                return None
        if old and old.place.number is not None and not member.waiting:
            return old.place  # its parent has gone before it
        if group := group_name(meta):
            framework = marks.PARENT_KINDS[expected] if expected else marks.POD_FRAMEWORK
            return _Place(f"{namespace}/{group}", context.manages(framework, namespace, labelled=labelled))
        if expected and not member.waiting:
            return None
        wanted, tie = context.manages(marks.POD_FRAMEWORK, namespace, labelled=labelled), ""
        if name := deployment_of(meta):
            ties.append(tie := _tie(kinds.DEPLOYMENT, namespace, name))
            labelled |= tie in self._parents and labels.QUEUE in self._parents[tie].metadata.labels
            wanted |= context.manages(marks.PARENT_KINDS[kinds.DEPLOYMENT], namespace, labelled=labelled)
        if not (wanted or labelled or old or marks.MANAGED in meta.labels):
            return None
        job_alone = PlainPod(meta, (member,))
        return _Place(f"{namespace}/{job_alone.prebuilt or job_alone.workload_name}", wanted, tie)

    def _place_under(self, parent: Parent, pod: Meta, tie: str) -> _Place | None:
        kind, meta, context = parent.kind, parent.metadata, self._context
        wanted = context.manages(marks.PARENT_KINDS[kind], meta.namespace, labelled=labels.QUEUE in meta.labels)
        if kind is kinds.LEADER_WORKER_SET:
            index = pod.labels[GROUP_INDEX]
            name = workload_name_for(kind, f"{meta.name}-{index}", meta.uid)
            return _Place(f"{meta.namespace}/{name}", wanted, tie, int(index))
        if not pod.controller or pod.controller.uid != meta.uid:
            return None
        # Older releases of Kueue left the uid out of the name.
        name, older = (f"{meta.namespace}/{workload_name_for(kind, meta.name, uid)}" for uid in (meta.uid, ""))
        return _Place(older if older in context.workloads else name, wanted, tie, 0)

    def assemble(self) -> Iterator[tuple[str, PodsJob | None, Iterable[str]]]:
        """The engine key, the job and the pods' uids of each group that has changed."""
        stale, self._stale = self._stale, {}
        for group in stale:
            try:
                job = self._job(group)
            except Exception as error:  # what was last understood of it stays in force
                if first := next(iter(group.members.values()), None):
                    again = partial(self.rebuild, group.place.workload)
                    read_later(self._context, kinds.POD, first.metadata, error, again)
                    continue
                self._context.engine.faults.record(Stage.READING, f"Workload {group.place.workload}", error)
                job = None
            self._empty.pop(group, None)
            if not group.members and job:
                self._empty[group] = None
            elif not group.members:
                del self._groups[group.place.workload]
            yield group.key, job, group.members

    def _job(self, group: _Group) -> PodsJob | None:
        place, parent = group.place, self._parents.get(group.place.parent)
        stored = self._context.workloads.get(place.workload)
        under_way = bool(stored and not stored.finished)
        members = list(group.members.values())
        if not under_way and not any(each.done for each in members):
            group.done.clear()  # its name is free for a new group
        if place.number is not None:
            if not parent or not self._owns(parent, place):
                return None
            due = under_way and place.number < parent.groups and not parent.metadata.deletion_timestamp
            if not due and not any(each.live or (under_way and not each.facts.finished) for each in members):
                return None
            make = Replicas if parent.kind is kinds.STATEFUL_SET else LeaderGroup
            return make(parent, place.workload.partition("/")[2], members, group.scheduler, place.number)
        if not members or not (under_way or any(each.live for each in members)):
            return None
        if group_name(members[0].metadata):
            return PodGroup(list((group.members | group.done).values()), stored if under_way else None)
        meta = members[0].metadata
        if parent and labels.QUEUE not in meta.labels:
            given = parent.metadata.labels
            inherited = {key: given[key] for key in (labels.QUEUE, labels.PRIORITY_CLASS) if key in given}
            meta = replace(meta, labels=inherited | meta.labels)
        job = PlainPod(meta, members[:1])
        if parent and (hold := hold_on(parent.kind, parent.metadata)):
            job.hold = hold
        return job

    @staticmethod
    def _owns(parent: Parent, place: _Place) -> bool:
        """False for a new parent that has the name of a deleted one."""
        meta = parent.metadata
        name = meta.name if parent.kind is kinds.STATEFUL_SET else f"{meta.name}-{place.number}"
        return place.workload.partition("/")[2] in (workload_name_for(parent.kind, name, uid) for uid in (meta.uid, ""))


def _parents_of(pod: Meta) -> Iterator[tuple[Kind, str]]:
    """The LeaderWorkerSet and StatefulSet that could make a group of the pod, the outermost first."""
    index = pod.labels.get(GROUP_INDEX, "")
    if SET_NAME in pod.labels and index.isascii() and index.isdecimal():
        yield kinds.LEADER_WORKER_SET, pod.labels[SET_NAME]
    if (owner := pod.controller) and (owner.api_version, owner.kind) == ("apps/v1", kinds.STATEFUL_SET.name):
        yield kinds.STATEFUL_SET, owner.name


def _without_version(parent: Parent | None) -> object:
    return parent and parent._replace(metadata=replace(parent.metadata, resource_version=""))
