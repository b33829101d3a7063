"""Every kind that scheduling reads, and its reader. A reader takes JSON and raises FieldError."""

from collections.abc import Callable
from functools import partial
from typing import Any

from bayplan.formats import kinds
from bayplan.formats.autoscaling import autoscalers
from bayplan.formats.defaulting import LimitRangeObject, PriorityClassObject, RuntimeClassObject
from bayplan.formats.devices import catalog as devices
from bayplan.formats.guards import read_guard
from bayplan.formats.jobs.deployment import read_deployment
from bayplan.formats.jobs.kinds import JOB_KINDS, RELATED_KINDS
from bayplan.formats.jobs.leader_worker_set import read_leader_worker_set
from bayplan.formats.jobs.stateful_set import read_stateful_set
from bayplan.formats.kubelet.reports import read_report
from bayplan.formats.kueue import queues
from bayplan.formats.kueue.checks import read_check
from bayplan.formats.kueue.workloads import read_workload
from bayplan.formats.meta import Encoded, Kind, Object, decode
from bayplan.formats.nodes import NodeObject, node_of
from bayplan.formats.pod_admission.resource_quotas import read_resource_quota
from bayplan.formats.pod_facts import read_pod
from bayplan.formats.racks.topologies import read_topology
from bayplan.formats.volumes import catalog as volumes
from bayplan.formats.yunikorn.config_maps import read_config_map

READERS: dict[Kind, Callable[[Encoded], Any]] = {
    kinds.NAMESPACE: lambda data: decode(data, Object).metadata,
    **autoscalers.READERS,
    kinds.CONFIG_MAP: read_config_map,
    kinds.PRIORITY_CLASS: partial(decode, into=PriorityClassObject),
    kinds.RUNTIME_CLASS: partial(decode, into=RuntimeClassObject),
    kinds.LIMIT_RANGE: partial(decode, into=LimitRangeObject),
    kinds.RESOURCE_QUOTA: read_resource_quota,
    kinds.DISRUPTION_BUDGET: read_guard,
    kinds.NODE: lambda data: node_of(decode(data, NodeObject)),
    kinds.NODE_TOPOLOGY: read_report,
    **volumes.READERS,
    **devices.READERS,
    kinds.TOPOLOGY: read_topology,
    kinds.RESOURCE_FLAVOR: queues.read_flavor,
    kinds.COHORT: queues.read_cohort,
    kinds.ADMISSION_CHECK: read_check,
    kinds.CLUSTER_QUEUE: queues.read_cluster_queue,
    kinds.LOCAL_QUEUE: queues.read_local_queue,
    kinds.WORKLOAD_PRIORITY_CLASS: queues.read_priority_class,
    **RELATED_KINDS,
    **{kind: each.read for kind, each in JOB_KINDS.items()},
    kinds.DEPLOYMENT: read_deployment,
    kinds.STATEFUL_SET: read_stateful_set,
    kinds.LEADER_WORKER_SET: read_leader_worker_set,
    kinds.WORKLOAD: read_workload,
    kinds.POD: read_pod,
}
"""Each kind comes after those that it refers to."""
