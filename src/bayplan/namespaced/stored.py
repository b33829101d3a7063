"""The few fields of Workloads, pods and LocalQueues that a namespace's listings need."""

from contextlib import suppress

from msgspec import field

from bayplan.controllers.explain.row_types import State
from bayplan.frontends.volcano import keys as volcano
from bayplan.model.cards import gpus_in
from bayplan.model.quantity import as_number
from bayplan.model.refusals import Code
from bayplan.objects.bodies import at
from bayplan.objects.conditions import find, holding
from bayplan.objects.errors import FieldError
from bayplan.objects.meta import Condition, Object, Owner, Wire
from bayplan.objects.resources import ResourceList, quota_amounts_of


class _WorkloadSpec(Wire, frozen=True):
    queue_name: str = ""
    priority: int | None = None
    active: bool = True


class _Charged(Wire, frozen=True):
    """One pod set's part of an admission, or of what a waiting Workload asks for."""

    resource_usage: ResourceList = {}
    resources: ResourceList = {}


class _Admission(Wire, frozen=True):
    cluster_queue: str = ""
    pod_set_assignments: tuple[_Charged, ...] = ()


class Check(Wire, frozen=True):
    name: str = ""
    state: str = ""
    message: str = ""

    @property
    def code(self) -> str:
        return self.message.partition(":")[0]


class _WorkloadStatus(Wire, frozen=True):
    conditions: tuple[Condition, ...] = ()
    admission: _Admission | None = None
    admission_checks: tuple[Check, ...] = ()
    resource_requests: tuple[_Charged, ...] = ()


class Workload(Object, frozen=True):
    spec: _WorkloadSpec = field(default_factory=_WorkloadSpec)
    status: _WorkloadStatus = field(default_factory=_WorkloadStatus)

    @property
    def job(self) -> Owner:
        """The object that its user made. For a pod group, that is its first pod."""
        meta = self.metadata
        return meta.controller or next(iter(meta.owner_references), Owner("", "Workload", meta.name, meta.uid))

    @property
    def reserved(self) -> Condition | None:
        return find(self.status.conditions, "QuotaReserved")

    @property
    def gpus(self) -> float | None:
        admission = self.status.admission
        sets = admission.pod_set_assignments if admission else self.status.resource_requests
        with suppress(FieldError):
            charges = [quota_amounts_of(each.resource_usage or each.resources, "") for each in sets]
            return as_number(gpus_in(pair for each in charges for pair in each.items())) if sets else None
        return None

    @property
    def state(self) -> State:
        conditions = self.status.conditions
        if holding(conditions, "Finished"):
            return State.FINISHED
        if self.status.admission:
            started = State.ADMITTED if holding(conditions, "Admitted") else State.RESERVED
            return State.EVICTING if holding(conditions, "Evicted") else started
        if not self.spec.active:
            return State.INACTIVE
        said = (each.message for each in (self.reserved, *self.status.admission_checks) if each)
        return State.HELD if any(message.startswith(Code.JOB_HELD) for message in said) else State.PENDING


class _PodSpec(Wire, frozen=True):
    node_name: str = ""
    suspend: bool = False


class _PodStatus(Wire, frozen=True):
    phase: str = ""
    conditions: tuple[Condition, ...] = ()
    state: object = None  # a Volcano Job has its phase in there


class Work(Object, frozen=True):
    """A pod, or a job of any kind."""

    spec: _PodSpec = field(default_factory=_PodSpec)
    status: _PodStatus = field(default_factory=_PodStatus)

    @property
    def ended(self) -> bool:
        ends = ("Complete", "Completed", "Succeeded", "Failed")
        if at(self.status.state, "phase") in volcano.ENDED:
            return True
        return self.status.phase in ends or any(holding(self.status.conditions, kind) for kind in ends)


class _QueueSpec(Wire, frozen=True):
    cluster_queue: str = ""


class _QueueStatus(Wire, frozen=True):
    conditions: tuple[Condition, ...] = ()
    pending_workloads: int = 0
    reserving_workloads: int = 0
    admitted_workloads: int = 0


class LocalQueue(Object, frozen=True):
    spec: _QueueSpec = field(default_factory=_QueueSpec)
    status: _QueueStatus = field(default_factory=_QueueStatus)
