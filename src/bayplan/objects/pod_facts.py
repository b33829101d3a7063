"""The fields of a pod that the controllers keep in memory."""

from sys import intern

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from bayplan.model.clock import SECOND, Millis
from bayplan.model.pod import Pod
from bayplan.objects import legacy_messages
from bayplan.objects.conditions import find, holding, moment, since
from bayplan.objects.meta import Condition, Encoded, Json, Meta, decode
from bayplan.objects.pod_group_names import GroupName, group_named_by
from bayplan.objects.pods import PodObject
from bayplan.objects.shapes import pod_of
from bayplan.objects.siblings import shared_with_siblings
from bayplan.objects.status_facts import StatusFacts, read_facts

SCHEDULED = "PodScheduled"
DISRUPTED = "DisruptionTarget"
PREEMPTED = "PreemptionByScheduler"  # a reason of that condition
CHARGED = "bayplan.dev/Charged"  # a condition whose message names the Workload that a pod stays with
MISSING = "bayplan.dev/missing"  # offline, on a pod that the API server would refuse until this exists
FINISHED_PHASES = ("Succeeded", "Failed")
REJECTIONS = ("TopologyAffinityError", "SMTAlignmentError", "UnexpectedAdmissionError", "OutOf")
_RULES = ("affinity", "tolerations", "topologySpreadConstraints")


class PodFacts(Struct, frozen=True, gc=False):
    metadata: Meta
    pod: Pod
    node: str
    phase: str
    scheduler: str
    priority: int
    may_preempt: bool
    gates: tuple[str, ...]
    time_limit: Millis | None
    created: Millis
    started: Millis
    deleted: Millis  # when its grace period ends; 0 unless it is terminating
    nominated: str
    unscheduled: Condition | None
    disrupted: Condition | None
    admitted: bool  # the kubelet has taken it
    ready: bool
    rejection: str  # the kubelet's reason, if it did not
    priority_class: str
    failure: str  # the reason in its status, once it has failed
    charged_to: str
    evicted: StatusFacts | None  # None unless its `DisruptionTarget` is bayplan's
    group: GroupName | None = None

    @property
    def finished(self) -> bool:
        return self.phase in FINISHED_PHASES


def read_pod(data: Encoded) -> PodFacts:
    found = decode(data, PodObject)
    found = replace(found, metadata=shared_with_siblings(found.metadata))
    meta, spec, status = found.metadata, found.spec, found.status
    scheduled = find(status.conditions, SCHEDULED)
    created = moment(meta.creation_timestamp, "metadata.creationTimestamp")
    disrupted = holding(status.conditions, DISRUPTED)
    preempted = disrupted if disrupted and disrupted.reason == PREEMPTED else None
    return PodFacts(
        meta,
        pod_of(found),
        spec.node_name,
        intern(status.phase),
        intern(spec.scheduler_name),
        spec.priority or 0,
        spec.preemption_policy != "Never",
        tuple([gate.name for gate in spec.scheduling_gates]),
        spec.active_deadline_seconds and spec.active_deadline_seconds * SECOND,
        created,
        moment(status.start_time, "status.startTime") or since(scheduled) or created,
        moment(meta.deletion_timestamp, "metadata.deletionTimestamp"),
        status.nominated_node_name,
        None if spec.node_name else scheduled,
        disrupted,
        bool(status.start_time) or status.phase == "Running",
        ready.status == "True" if (ready := find(status.conditions, "Ready")) else status.phase == "Running",
        status.reason if status.phase == "Failed" and status.reason.startswith(REJECTIONS) else "",
        spec.priority_class_name,
        status.reason if status.phase == "Failed" else "",
        charged.message if (charged := holding(status.conditions, CHARGED)) else "",
        (read_facts(status.conditions) or legacy_messages.pod_facts(preempted)) if preempted else None,
        group_named_by(found.metadata, found.spec.scheduling_group, found.spec.workload_ref),
    )


def read_pod_leniently(data: Encoded) -> PodFacts:
    """For a pod with a rule from a newer API server: enough to count it on a node, not to place it."""
    body = decode(data, Json)
    body["spec"] = {name: value for name, value in body.get("spec", {}).items() if name not in _RULES}
    return read_pod(msgspec.json.encode(body))
