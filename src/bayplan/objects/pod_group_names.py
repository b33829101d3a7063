"""How a pod names its PodGroup."""

from enum import Enum
from typing import NamedTuple

from bayplan.objects.meta import Meta
from bayplan.objects.pods import SchedulingGroup, WorkloadRef

COSCHEDULING_LABEL = "scheduling.x-k8s.io/pod-group"


class GroupApi(Enum):
    COSCHEDULING = "the label of scheduler-plugins"
    POD_GROUP = "spec.schedulingGroup, from Kubernetes 1.36"
    WORKLOAD = "spec.workloadRef, in Kubernetes 1.35"


class GroupName(NamedTuple):
    api: GroupApi
    name: str  # for a Workload: its name, that of its pod group and the replica key, with slashes between


def group_named_by(pod: Meta, group: SchedulingGroup | None, ref: WorkloadRef | None) -> GroupName | None:
    if group and group.pod_group_name:
        return GroupName(GroupApi.POD_GROUP, group.pod_group_name)
    if ref:
        return GroupName(GroupApi.WORKLOAD, f"{ref.name}/{ref.pod_group}/{ref.pod_group_replica_key}")
    name = pod.labels.get(COSCHEDULING_LABEL)
    return GroupName(GroupApi.COSCHEDULING, name) if name else None
