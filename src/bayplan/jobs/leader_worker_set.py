"""The LeaderWorkerSet: each leader and its workers are one group."""

import math
from collections import Counter
from typing import Annotated

import msgspec
from msgspec import Raw

from bayplan.frontends.kueue.workloads import MOST_PODS, Count, PodSetSpec
from bayplan.jobs import made
from bayplan.jobs.base import Related
from bayplan.jobs.pod import MAIN, Member
from bayplan.jobs.replicas import Parent, Replicas, declared_set, ordinal_labels
from bayplan.model.racks import Exclusive
from bayplan.objects import kinds
from bayplan.objects.merging import merged
from bayplan.objects.meta import Encoded, Json, Meta, Object, Wire, decode

_PREFIX = "leaderworkerset.sigs.k8s.io/"
SET_NAME = f"{_PREFIX}name"
GROUP_INDEX = f"{_PREFIX}group-index"
WORKLOAD_INDEX = "kueue.x-k8s.io/component-workload-index"
LEADER_NAME = f"{_PREFIX}leader-name"  # on workers only
_WORKER_INDEX = f"{_PREFIX}worker-index"
_GROUP_KEY = f"{_PREFIX}group-key"
_SUBGROUP_KEY = f"{_PREFIX}subgroup-key"
_EXCLUSIVE = f"{_PREFIX}exclusive-topology"
_SUBGROUP_EXCLUSIVE = f"{_PREFIX}subgroup-exclusive-topology"


class _Subgroups(Wire, frozen=True):
    sub_group_size: Count = 0
    sub_group_policy_type: str = ""


class _Templates(Wire, frozen=True):
    worker_template: Raw
    leader_template: Raw = msgspec.field(default_factory=Raw)
    size: Annotated[int, msgspec.Meta(ge=1)] = 1
    sub_group_policy: _Subgroups = _Subgroups()


class _Spec(Wire, frozen=True):
    leader_worker_template: _Templates
    replicas: Count = 1
    startup_policy: str = ""


class _LeaderWorkerSet(Object, frozen=True, kw_only=True):
    spec: _Spec


def read_leader_worker_set(data: Encoded) -> Parent:
    found = decode(data, _LeaderWorkerSet)
    given = found.spec.leader_worker_template
    if bytes(given.leader_template) in (b"", b"null"):
        pod_sets = [declared_set(MAIN, given.size, given.worker_template)]
    else:
        leader = declared_set("leader", 1, given.leader_template)
        pod_sets = [leader, declared_set("worker", given.size - 1, given.worker_template)]
    return Parent(
        kinds.LEADER_WORKER_SET,
        found.metadata,
        found.spec.replicas,
        tuple(pod_sets),
        in_order=found.spec.startup_policy == "LeaderReady",
        subgroup_size=given.sub_group_policy.sub_group_size,
        leader_in_subgroup=given.sub_group_policy.sub_group_policy_type != "LeaderExcluded",
    )


def group_labels(parent: Parent, group: int, index: int) -> dict[str, str]:
    """The labels of one pod of a group. The leader's index is 0."""
    meta, each = parent.metadata, parent.subgroup_size
    leader, size = f"{meta.name}-{group}", sum(pod_set.count for pod_set in parent.pod_sets)
    labels = {SET_NAME: meta.name, GROUP_INDEX: str(group), _WORKER_INDEX: str(index)}
    labels[_GROUP_KEY] = made.digest(f"{meta.namespace}/{leader}")
    if each and (index or parent.leader_in_subgroup):
        leader_is_extra = size % each == 1  # the workers alone fill the subgroups, and it joins the first
        subgroup = max(0, index - leader_is_extra) // each
        labels |= {f"{_PREFIX}subgroup-index": str(subgroup), _SUBGROUP_KEY: made.digest(f"{leader}/{subgroup}")}
    return labels | (ordinal_labels(leader, index) if index else ordinal_labels(meta.name, group))


def _group_domain(parent: Parent, group: int, pods: int) -> Exclusive | None:
    level = parent.metadata.annotations.get(_EXCLUSIVE)
    return Exclusive(level, pods, _GROUP_KEY, (group_labels(parent, group, 0)[_GROUP_KEY],)) if level and pods else None


def group_pod(parent: Parent, group: int, index: int, template: Json) -> Json:
    """The template of one pod of a group, with the labels and affinities that decide where it goes."""
    labels, level = group_labels(parent, group, index), parent.metadata.annotations.get(_SUBGROUP_EXCLUSIVE)
    template = merged(template, {"metadata": {"labels": labels}})
    if whole := _group_domain(parent, group, 1):
        template = made.in_own_domain(template, whole, 0)
    if level and (key := labels.get(_SUBGROUP_KEY)):
        template = made.in_own_domain(template, Exclusive(level, 1, _SUBGROUP_KEY, (key,)), 0)
    return template


class LeaderGroup(Replicas):
    def role_of(self, member: Member) -> str:
        if len(self._parent.pod_sets) == 1:
            return MAIN
        return "worker" if LEADER_NAME in member.metadata.annotations else "leader"

    def _due(self, pod_set: PodSetSpec) -> int:
        parent, live = self._parent, [member for member in self.members if member.live]
        leader = next((member for member in live if LEADER_NAME not in member.metadata.annotations), None)
        waits_for_node = _EXCLUSIVE in parent.metadata.annotations
        leads = leader and (leader.facts.ready if parent.in_order else leader.placed or not waits_for_node)
        return pod_set.count if leads or len(live) > bool(leader) else int(pod_set.name != "worker")

    def pod_labels(self, pod_set: PodSetSpec, rank: int, related: Related) -> dict[str, str]:
        return group_labels(self._parent, self.index, rank + (pod_set.name == "worker"))

    def rank_of(self, pod: Meta, pod_set: PodSetSpec) -> int | None:
        index = pod.labels.get(_WORKER_INDEX, "")
        return int(index) - (pod_set.name == "worker") if index.isdecimal() else None

    def as_made(self, pod_set: PodSetSpec, related: Related) -> bytes:
        template = made.labelled(pod_set.template, pod_set.count, lambda rank: self.pod_labels(pod_set, rank, related))
        whole = _group_domain(self._parent, self.index, pod_set.count)
        if whole and whole != self.exclusive(pod_set, related):  # that speaks for the subgroups
            template = made.in_own_domain(template, whole, 0)
        return msgspec.json.encode(template)

    def exclusive(self, pod_set: PodSetSpec, related: Related, priority: int = 0) -> Exclusive | None:
        """The leader's set and the workers' share the domain of a key that both have."""
        annotations = self._parent.metadata.annotations
        if not 0 < pod_set.count <= MOST_PODS:
            return None
        if (level := annotations.get(_SUBGROUP_EXCLUSIVE)) and self._parent.subgroup_size:
            keys = [self.pod_labels(pod_set, rank, related).get(_SUBGROUP_KEY, "") for rank in range(pod_set.count)]
            if any(keys):
                size = math.gcd(*Counter(keys).values())
                return Exclusive(level, size, _SUBGROUP_KEY, tuple(key or keys[-1] for key in keys[::size]))
        return _group_domain(self._parent, self.index, pod_set.count)

    @property
    def workload_metadata(self) -> Json:
        metadata = super().workload_metadata
        metadata["annotations"][WORKLOAD_INDEX] = str(self.index)
        return metadata
