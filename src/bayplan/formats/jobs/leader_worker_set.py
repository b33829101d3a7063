"""The LeaderWorkerSet: each leader and its workers are one group."""

from typing import Annotated

import msgspec
from msgspec import Raw

from bayplan.formats import kinds
from bayplan.formats.jobs.pod import MAIN, Member
from bayplan.formats.jobs.replicas import Parent, Replicas, declared_set
from bayplan.formats.kueue.workloads import Count
from bayplan.formats.meta import Encoded, Json, Object, Wire, decode

SET_NAME = "leaderworkerset.sigs.k8s.io/name"
GROUP_INDEX = "leaderworkerset.sigs.k8s.io/group-index"
WORKLOAD_INDEX = "kueue.x-k8s.io/component-workload-index"
_LEADER_NAME = "leaderworkerset.sigs.k8s.io/leader-name"  # on workers only


class _Templates(Wire, frozen=True):
    worker_template: Raw
    leader_template: Raw = msgspec.field(default_factory=Raw)
    size: Annotated[int, msgspec.Meta(ge=1)] = 1


class _Spec(Wire, frozen=True):
    leader_worker_template: _Templates
    replicas: Count = 1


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
    return Parent(kinds.LEADER_WORKER_SET, found.metadata, found.spec.replicas, tuple(pod_sets))


class LeaderGroup(Replicas):
    index = 0

    def role_of(self, member: Member) -> str:
        if len(self._parent.pod_sets) == 1:
            return MAIN
        return "worker" if _LEADER_NAME in member.metadata.annotations else "leader"

    @property
    def workload_metadata(self) -> Json:
        metadata = super().workload_metadata
        metadata["annotations"][WORKLOAD_INDEX] = str(self.index)
        return metadata
