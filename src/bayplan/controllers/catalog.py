"""Every kind that scheduling reads, and its reader. A reader takes JSON and raises FieldError."""

from collections.abc import Callable
from functools import partial
from typing import Any

from bayplan.controllers.autoscaling import autoscalers
from bayplan.controllers.frontends.registry import FRONT_END_OF
from bayplan.frontends.bookings import read_reservation
from bayplan.frontends.kueue import queues
from bayplan.frontends.kueue.checks import read_check
from bayplan.frontends.kueue.racks.topologies import read_topology
from bayplan.frontends.kueue.workloads import read_workload
from bayplan.jobs.deployment import read_deployment
from bayplan.jobs.kinds import JOB_KINDS, RELATED_KINDS
from bayplan.jobs.leader_worker_set import read_leader_worker_set
from bayplan.jobs.names import WORK_KINDS
from bayplan.jobs.stateful_set import read_stateful_set
from bayplan.objects import kinds
from bayplan.objects.defaulting import PriorityClassObject, RuntimeClassObject
from bayplan.objects.disruption_budgets import read_disruption_budget
from bayplan.objects.meta import Encoded, Kind, Object, decode
from bayplan.objects.nodes import NodeObject, node_of
from bayplan.objects.pod_admission.limit_ranges import LimitRangeObject
from bayplan.objects.pod_admission.resource_quotas import read_resource_quota
from bayplan.objects.pod_facts import read_pod
from bayplan.objects.run_times import RUN_TIMES, read_run_times
from bayplan.plugins.registry import PLUGINS

READERS: dict[Kind, Callable[[Encoded], Any]] = {
    kinds.NAMESPACE: lambda data: decode(data, Object).metadata,
    **autoscalers.READERS,
    RUN_TIMES: read_run_times,
    **{kind: each.readers[kind] for kind, each in FRONT_END_OF.items() if kind not in WORK_KINDS},
    kinds.PRIORITY_CLASS: partial(decode, into=PriorityClassObject),
    kinds.RUNTIME_CLASS: partial(decode, into=RuntimeClassObject),
    kinds.LIMIT_RANGE: partial(decode, into=LimitRangeObject),
    kinds.RESOURCE_QUOTA: read_resource_quota,
    kinds.DISRUPTION_BUDGET: read_disruption_budget,
    kinds.NODE: lambda data: node_of(decode(data, NodeObject)),
    **{kind: read for plugin in PLUGINS for kind, read in plugin.readers.items()},
    kinds.TOPOLOGY: read_topology,
    kinds.RESOURCE_FLAVOR: queues.read_flavor,
    kinds.COHORT: queues.read_cohort,
    kinds.ADMISSION_CHECK: read_check,
    kinds.CLUSTER_QUEUE: queues.read_cluster_queue,
    kinds.LOCAL_QUEUE: queues.read_local_queue,
    kinds.WORKLOAD_PRIORITY_CLASS: queues.read_priority_class,
    **RELATED_KINDS,
    **{kind: each.read for kind, each in JOB_KINDS.items()},
    **{kind: each.readers[kind] for kind, each in FRONT_END_OF.items() if kind in WORK_KINDS},
    kinds.DEPLOYMENT: read_deployment,
    kinds.STATEFUL_SET: read_stateful_set,
    kinds.LEADER_WORKER_SET: read_leader_worker_set,
    kinds.WORKLOAD: read_workload,
    kinds.POD: read_pod,
    kinds.RESERVATION: read_reservation,
}
"""Each kind comes after those that it refers to."""
