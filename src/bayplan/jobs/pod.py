"""A plain pod with a queue label, and what all jobs that are assembled from their pods share."""

import hashlib
import json
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property

import msgspec
from msgspec import Raw

from bayplan.frontends.kueue import labels
from bayplan.frontends.kueue.racks import requests as racks
from bayplan.frontends.kueue.workloads import PodSetSpec
from bayplan.jobs import pod_marks as marks
from bayplan.jobs.base import Job, Outcome, Related, Steering, Step, template_changes
from bayplan.jobs.hold import hold_on
from bayplan.model.refusals import Code, Refusal
from bayplan.model.volumes import PerPodVolumes, Uses
from bayplan.objects import kinds
from bayplan.objects.conditions import PAST_DEADLINE
from bayplan.objects.meta import Json, Meta, decode
from bayplan.objects.pod_facts import PodFacts
from bayplan.objects.shaping_annotations import shaping

MAIN = "main"
KUEUE_GATES = (marks.GATE, racks.GATE)

_SHAPING = (
    "affinity",
    "nodeSelector",
    "overhead",
    "priority",
    "resourceClaims",
    "runtimeClassName",
    "tolerations",
    "topologySpreadConstraints",
)


class Member:
    """A pod that is queued, or may turn out to be."""

    def __init__(self, facts: PodFacts, data: bytes) -> None:
        self.facts = facts
        self.metadata = facts.metadata
        self._data = data
        self._steered: tuple[Steering, Json] | None = None

    @property
    def live(self) -> bool:
        return not (self.facts.finished or self.facts.deleted)

    @property
    def placed(self) -> bool:
        """Whether the pod is on a node, or runs without one in a simulation with no nodes."""
        return bool(self.facts.node) or self.facts.phase == "Running"

    @property
    def waiting(self) -> bool:
        return self.live and not self.placed

    @property
    def done(self) -> bool:
        """Whether the pod has finished its work. One that is told to stop may well exit with 0."""
        return self.facts.phase == "Succeeded" and not self.facts.deleted

    @property
    def gated(self) -> bool:
        return any(gate in KUEUE_GATES for gate in self.facts.gates)

    @property
    def age(self) -> tuple[int, str]:
        return self.facts.created, self.metadata.name

    @property
    def message(self) -> str:
        return str(decode(self._data, Json).get("status", {}).get("message", ""))

    @cached_property
    def template(self) -> Raw:
        """The pod as a template, with the labels that affinity and spread rules select by."""
        spec = {key: value for key, value in self._spec().items() if key not in ("schedulingGates", "nodeName")}
        topology = {key: value for key, value in self.metadata.annotations.items() if key.startswith(racks.PREFIX)}
        annotations = topology | shaping(self.metadata.annotations)
        metadata = {"labels": self.metadata.labels} | ({"annotations": annotations} if annotations else {})
        return Raw(msgspec.json.encode({"metadata": metadata, "spec": spec}))

    @cached_property
    def role(self) -> str:
        """Kueue's name for pods of this shape: a hash of the JSON that Go writes for it."""
        if given := self.metadata.annotations.get(marks.ROLE):
            return given.lower()
        spec = self._spec()
        shape = {key: spec.get(key) for key in _SHAPING}
        for key in ("containers", "initContainers"):
            each = [{"ports": one.get("ports"), "resources": {"requests": _requests(one)}} for one in spec.get(key, ())]
            shape[key] = each or None
        if "resources" in spec:
            shape["resources"] = _requests(spec)
        text = json.dumps({"spec": dict(sorted(shape.items()))}, separators=(",", ":"), ensure_ascii=False)
        return hashlib.sha256(text.encode()).hexdigest()[:8]

    def steer(self, steering: Steering) -> Json:
        """The merge patch that lets it run as admitted. A node selector can change only while a pod is gated."""
        if not self._steered or self._steered[0] != steering:
            self._steered = steering, self._changes(steering)
        return self._steered[1]

    def _changes(self, steering: Steering) -> Json:
        selector = steering.node_selector if self.facts.gates else {}
        # It is tied to its Workload by marks of its own.
        annotations = {key: value for key, value in steering.annotations.items() if key != labels.WORKLOAD}
        wanted = Steering(1, selector, steering.tolerations, steering.labels, annotations)
        changes = template_changes(self._data, self._data, wanted)
        if "spec" in changes and marks.TOTAL in self.metadata.annotations:
            changes.setdefault("metadata", {}).setdefault("annotations", {})[marks.ROLE] = self.role
        if self.gated:
            others = [{"name": gate} for gate in self.facts.gates if gate not in KUEUE_GATES]
            changes.setdefault("spec", {})["schedulingGates"] = others or None
        return changes

    def _spec(self) -> Json:
        return decode(self._data, Json).get("spec") or {}


def _requests(holder: Json) -> Json | None:
    given = (holder.get("resources") or {}).get("requests")
    return given and dict(sorted(given.items()))


class PodsJob(Job):
    """Its pods exist before it is admitted, and are held back by not being bound."""

    kind, waits_with_pods, makes_pods = kinds.POD, True, False

    def __init__(self, metadata: Meta, members: Sequence[Member]) -> None:
        self.metadata = metadata
        self.members = sorted(members, key=lambda member: member.age)

    @cached_property
    def _pod_sets(self) -> tuple[PodSetSpec, ...]:
        raise NotImplementedError

    @property
    def request(self) -> object:
        return self._pod_sets

    def pod_sets(self, related: Related) -> tuple[PodSetSpec, ...]:
        return self._pod_sets

    @property
    def obstacle(self) -> Refusal | None:
        """Why its pods do not make a whole job."""
        gates = (gate for each in self.members if each.waiting for gate in each.facts.gates if gate not in KUEUE_GATES)
        return Refusal(Code.GATED, gate) if (gate := next(gates, None)) else None

    @cached_property
    def hold(self) -> Refusal | None:
        """A hold on its parent, or on any of its pods, holds them all."""
        holders = ((self.kind, self.metadata), *((kinds.POD, each.metadata) for each in self.members if each.live))
        return next(filter(None, (hold_on(*each) for each in holders)), None)

    @property
    def suspended(self) -> bool:
        return not self.active

    @cached_property
    def _running(self) -> list[Member]:
        return [member for member in self.members if member.live and member.placed]

    @property
    def active(self) -> bool:
        return bool(self._running)

    def role_of(self, member: Member) -> str:
        return MAIN

    @cached_property
    def _by_uid(self) -> dict[str, Member]:
        return {member.metadata.uid: member for member in self.members}

    @property
    def per_pod_volumes(self) -> Mapping[str, PerPodVolumes]:
        by_role: dict[str, list[Uses]] = {}
        if len(self.members) > 1 and any(member.facts.pod.volumes for member in self.members):
            for member in (member for member in self.members if member.live):
                by_role.setdefault(self.role_of(member), []).append(member.facts.pod.volumes)
        return {role: PerPodVolumes(tuple(entries)) for role, entries in by_role.items() if len(set(entries)) > 1}

    def pod_set_name(self, pod: Meta) -> str | None:
        return self.role_of(member) if (member := self._by_uid.get(pod.uid)) else None

    def placeable(self, asked: Sequence[PodSetSpec]) -> Iterator[tuple[Member, int]]:
        """The waiting pods that there is a place for in the Workload, with their pod sets. The oldest come first."""
        index = {each.name: number for number, each in enumerate(asked)}
        places = list(self.pods_left(asked) or (each.count for each in asked))
        for member in (*self._running, *(member for member in self.members if member.waiting)):
            if (number := index.get(self.role_of(member))) is not None and places[number] > 0:
                places[number] -= 1
                if member.waiting:
                    yield member, number

    def start(self, asked: Sequence[PodSetSpec], steerings: Sequence[Steering]) -> Step | None:
        for member, number in self.placeable(asked):
            if changes := member.steer(steerings[number]):
                return Step(kinds.POD, member.metadata, changes)
        return None

    def stop(self, asked: Sequence[PodSetSpec] = (), granted: Sequence[int] = ()) -> Step | None:
        """A pod cannot be suspended. Those that never ran stay, and wait again."""
        return Step(kinds.POD, self._running[-1].metadata, None) if self._running else None

    def resized(self, asked: Sequence[PodSetSpec], granted: Sequence[int], related: Related) -> bool:
        return False


class PlainPod(PodsJob):
    @cached_property
    def _pod_sets(self) -> tuple[PodSetSpec, ...]:
        return (PodSetSpec(MAIN, 1, self.members[0].template),)

    @property
    def outcome(self) -> Outcome | None:
        (pod,) = self.members
        return Outcome(pod.facts.phase, pod.message, pod.facts.failure == PAST_DEADLINE) if pod.facts.finished else None

    @property
    def run_limit(self) -> int | None:
        return self.members[0].facts.time_limit
