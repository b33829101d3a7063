"""Kueue's Workload: a job's place in a queue, and what it was granted."""

from typing import Annotated

import msgspec
from msgspec import Raw, Struct, field
from msgspec.structs import force_setattr

from bayplan.frontends.kueue.checks import CheckState
from bayplan.frontends.kueue.ownership import shared_fields
from bayplan.frontends.kueue.preemption_gates import Gate, first_closed
from bayplan.frontends.kueue.racks.assignments import TopologyAssignment
from bayplan.frontends.kueue.racks.requests import TopologyRequest
from bayplan.model.clock import SECOND, Millis
from bayplan.model.workload import Admission, PodSetAssignment
from bayplan.objects import kinds, legacy_messages
from bayplan.objects.bodies import maps_at
from bayplan.objects.conditions import holding, moment, since
from bayplan.objects.errors import FieldError
from bayplan.objects.meta import Condition, Encoded, Json, Meta, Object, Wire, decode
from bayplan.objects.resources import ResourceList, quota_amounts_of
from bayplan.objects.status_facts import FACTS, StatusFacts, read_facts

MOST_PODS = 100_000
"""In one gang. It is also the most that an indexed Job may run at once."""

ARRIVAL = "bayplan.dev/arrival"

Count = Annotated[int, msgspec.Meta(ge=0)]


class PodSetSpec(Wire, frozen=True, omit_defaults=True):
    name: str
    count: Count
    template: Raw
    min_count: Count | None = None
    topology_request: TopologyRequest | None = None


class _GivenPodSet(Wire, frozen=True):
    template: Raw
    name: str = "main"
    count: Count = 1
    min_count: Count | None = None
    topology_request: TopologyRequest | None = None


class ClassRef(Wire, frozen=True):
    group: str
    kind: str
    name: str


class WorkloadSpec(Wire, frozen=True):
    pod_sets: tuple[PodSetSpec, ...]
    queue_name: str = ""
    priority: int | None = None
    priority_class_ref: ClassRef | None = None
    maximum_execution_time_seconds: int | None = None


_SPEC_FIELDS = [info.encode_name for info in msgspec.structs.fields(WorkloadSpec)]


class _GivenSpec(Wire, frozen=True, forbid_unknown_fields=True):
    pod_sets: Annotated[tuple[_GivenPodSet, ...], msgspec.Meta(min_length=1, max_length=64)]
    queue_name: str = ""
    priority: int | None = None
    priority_class_ref: ClassRef | None = None
    maximum_execution_time_seconds: int | None = None
    active: bool = True
    preemption_gates: tuple[Gate, ...] = ()


class _Assignment(Wire, frozen=True):
    name: str = "main"
    count: Count | None = None
    flavors: dict[str, str] = {}
    resource_usage: ResourceList = {}
    topology_assignment: TopologyAssignment | None = None


class _Admission(Wire, frozen=True):
    cluster_queue: str
    pod_set_assignments: tuple[_Assignment, ...]


class _Reclaimable(Wire, frozen=True):
    name: str
    count: Count


class _Requeue(Wire, frozen=True):
    count: Count = 0
    requeue_at: str | None = None


class _Status(Wire, frozen=True):
    conditions: tuple[Condition, ...] = ()
    admission: _Admission | None = None
    reclaimable_pods: tuple[_Reclaimable, ...] = ()
    admission_checks: tuple[CheckState, ...] = ()
    preemption_gates: tuple[Gate, ...] = ()
    requeue_state: _Requeue = _Requeue()
    accumulated_past_execution_time_seconds: Count = 0


class _Workload(Object, frozen=True, kw_only=True):
    spec: _GivenSpec
    status: _Status = _Status()


class WithStatus(Object, frozen=True):
    """Keeps the status whole, so that a write passes on what other controllers have put there."""

    status: Raw = field(default_factory=lambda: Raw(b"{}"))

    def __post_init__(self) -> None:
        force_setattr(self, "status", self.status.copy())

    def editable(self) -> Json:
        return msgspec.json.decode(self.status) or {}


class StoredWorkload(Struct, frozen=True, gc=False):
    whole: WithStatus
    spec: WorkloadSpec
    active: bool
    domains: dict[str, TopologyAssignment]  # by pod set
    conditions: tuple[Condition, ...]
    admission: Admission | None  # without nodes, which are in the plan
    reclaimable: tuple[int, ...]  # by pod set
    requeues: int
    requeue_at: Millis
    seconds_run: int  # before the present admission
    checks: tuple[CheckState, ...]
    closed_gate: str  # the first of its preemption gates that is not open
    shared_fields: bytes  # its managedFields, kept only while others own part of its status
    problem: str = ""  # why it could not be read; the rest is then what could be saved

    @property
    def metadata(self) -> Meta:
        return self.whole.metadata

    @property
    def finished(self) -> bool:
        return bool(holding(self.conditions, "Finished"))

    @property
    def admitted(self) -> bool:
        """An admission without this is quota that is reserved while checks run."""
        return bool(self.admission and holding(self.conditions, "Admitted"))

    @property
    def evicted(self) -> Condition | None:
        return holding(self.conditions, "Evicted")

    @property
    def facts(self) -> StatusFacts:
        """Those older than its reservation or eviction do not count: Kueue made that, after a hand-back."""
        *changes, noted = (since(holding(self.conditions, kind)) for kind in ("QuotaReserved", "Evicted", FACTS))
        current = max(changes) // SECOND <= noted // SECOND
        return (current and read_facts(self.conditions)) or legacy_messages.workload_facts(self.conditions)

    @property
    def resource_requests(self) -> object:
        return self.whole.editable().get("resourceRequests")

    @property
    def counts(self) -> tuple[int, ...]:
        """The pods that each pod set still needs."""
        left = [max(0, each.count - done) for each, done in zip(self.spec.pod_sets, self.reclaimable, strict=True)]
        if self.admission:
            return tuple(min(grant.count, count) for grant, count in zip(self.admission.grants, left, strict=True))
        return tuple(left)


def read_workload(data: Encoded) -> StoredWorkload:
    found = decode(data, _Workload)
    given, status = found.spec, found.status
    pod_sets = tuple(
        PodSetSpec(s.name, s.count, s.template.copy(), s.min_count, s.topology_request) for s in given.pod_sets
    )
    reclaimable = {entry.name: entry.count for entry in status.reclaimable_pods}
    assigned = status.admission.pod_set_assignments if status.admission else ()
    for condition in status.conditions:
        since(condition)
    for check in status.admission_checks:
        moment(check.last_transition_time, "status.admissionChecks.lastTransitionTime")
    return StoredWorkload(
        decode(data, WithStatus),
        WorkloadSpec(
            pod_sets, given.queue_name, given.priority, given.priority_class_ref, given.maximum_execution_time_seconds
        ),
        given.active,
        {each.name: each.topology_assignment for each in assigned if each.topology_assignment},
        status.conditions,
        _admission(status, pod_sets),
        tuple(reclaimable.get(each.name, 0) for each in pod_sets),
        status.requeue_state.count,
        moment(status.requeue_state.requeue_at, "status.requeueState.requeueAt"),
        status.accumulated_past_execution_time_seconds,
        status.admission_checks,
        first_closed(given.preemption_gates, status.preemption_gates) if given.preemption_gates else "",
        b"" if holding(status.conditions, "Finished") else shared_fields(data),
    )


def _admission(status: _Status, pod_sets: tuple[PodSetSpec, ...]) -> Admission | None:
    if not status.admission:
        return None
    field = "status.admission.podSetAssignments"
    assigned = {each.name: each for each in status.admission.pod_set_assignments}
    grants = []
    for pod_set in pod_sets:
        if not (given := assigned.get(pod_set.name)):
            raise FieldError(field, f"has nothing for the pod set {pod_set.name}")
        count = pod_set.count if given.count is None else given.count
        usage = quota_amounts_of(given.resource_usage, f"{field}.resourceUsage")
        grants.append(PodSetAssignment(count, given.flavors, usage))
    granted = holding(status.conditions, "Admitted") or holding(status.conditions, "QuotaReserved")
    return Admission(status.admission.cluster_queue, tuple(grants), since(granted))


def spec_fields(spec: WorkloadSpec) -> Json:
    """Unset fields are null, as a merge patch needs them."""
    fields = dict(zip(_SPEC_FIELDS, msgspec.structs.astuple(spec), strict=True))
    pod_sets = tuple(map(_without_repeated_variables, spec.pod_sets))
    return fields | {"podSets": pod_sets, "queueName": spec.queue_name or None}


def _without_repeated_variables(pod_set: PodSetSpec) -> PodSetSpec:
    """Kueue's CRD refuses a name that `env` has twice. Kueue keeps the last value, in the place of the first."""
    if b'"env"' not in bytes(pod_set.template):
        return pod_set
    template = msgspec.json.decode(pod_set.template)
    for container in (*maps_at(template, "spec.containers"), *maps_at(template, "spec.initContainers")):
        if variables := {str(each.get("name")): each for each in maps_at(container, "env")}:
            container["env"] = list(variables.values())
    return msgspec.structs.replace(pod_set, template=Raw(msgspec.json.encode(template)))


def new_workload(metadata: Json, spec: WorkloadSpec) -> Json:
    given = {key: value for key, value in spec_fields(spec).items() if value is not None}
    header = {"apiVersion": kinds.WORKLOAD.api_version, "kind": kinds.WORKLOAD.name}
    return header | {"metadata": metadata, "spec": {"active": True} | given}
