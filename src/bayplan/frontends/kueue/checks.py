"""AdmissionChecks, and their states on a Workload."""

from typing import Annotated, Literal

from msgspec import Meta, Struct, field

from bayplan.objects.conditions import holding
from bayplan.objects.meta import Condition, Encoded, Json, Object, Wire, decode
from bayplan.objects.nodes import WireToleration

PROVISIONING = "kueue.x-k8s.io/provisioning-request"
SINGLE_INSTANCE = "SingleInstanceInClusterQueue"


class Parameters(Wire, frozen=True, forbid_unknown_fields=True):
    api_group: str
    kind: str
    name: str


class _Spec(Wire, frozen=True, forbid_unknown_fields=True):
    controller_name: str
    parameters: Parameters | None = None
    retry_delay_minutes: int | None = None  # v1beta1 has it, and Kueue ignores it


class _Status(Wire, frozen=True):
    conditions: tuple[Condition, ...] = ()


class _Check(Object, frozen=True, kw_only=True):
    spec: _Spec
    status: _Status = field(default_factory=_Status)


class Check(Struct, frozen=True):
    controller: str
    parameters: Parameters | None
    active: bool
    single_instance: bool  # its controller allows a ClusterQueue only one of its checks


def read_check(data: Encoded) -> Check:
    found = decode(data, _Check)
    active, single = (bool(holding(found.status.conditions, kind)) for kind in ("Active", SINGLE_INSTANCE))
    return Check(found.spec.controller_name, found.spec.parameters, active, single)


class PodSetUpdate(Wire, frozen=True):
    name: str
    labels: dict[str, str] = {}
    annotations: dict[str, str] = {}
    node_selector: dict[str, str] = {}
    tolerations: tuple[WireToleration, ...] = ()


class CheckState(Wire, frozen=True):
    """An entry of a Workload's `status.admissionChecks`, which the check's controller sets."""

    name: str
    state: Literal["Pending", "Ready", "Retry", "Rejected"]
    message: str = ""
    last_transition_time: str | None = None
    requeue_after_seconds: Annotated[int, Meta(ge=0, lt=2**31)] | None = None
    retry_count: int = 0
    pod_set_updates: tuple[PodSetUpdate, ...] = ()


def pending(name: str, at: str, message: str = "", retries: int = 0) -> Json:
    state: Json = {"name": name, "state": "Pending", "message": message, "lastTransitionTime": at}
    return state | ({"retryCount": retries} if retries else {})
