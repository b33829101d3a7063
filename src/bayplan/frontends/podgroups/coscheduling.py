"""The PodGroup of scheduler-plugins' Coscheduling plugin."""

from typing import Annotated, NamedTuple

import msgspec

from bayplan.model.clock import SECOND, Millis
from bayplan.model.quantity import PODS, Amounts, amounts
from bayplan.objects.meta import Encoded, Json, Kind, Meta, Object, Wire, decode
from bayplan.objects.resources import ResourceList, amounts_of

POD_GROUP = Kind("PodGroup", "scheduling.x-k8s.io/v1alpha1", "podgroups", namespaced=True)
SCHEDULER_NAME = "scheduler-plugins-scheduler"
"""The name that its Helm chart gives the scheduler, and so the one that operators put on pods."""

FINAL_PHASES = ("Finished", "Failed")


class _Spec(Wire, frozen=True, forbid_unknown_fields=True):
    min_member: Annotated[int, msgspec.Meta(ge=1, lt=2**31)] = 1
    min_resources: ResourceList | None = None
    schedule_timeout_seconds: Annotated[int, msgspec.Meta(ge=-(2**31), lt=2**31)] | None = None


class _PodGroup(Object, frozen=True):
    spec: _Spec = _Spec()
    status: Json = {}


class PodGroup(NamedTuple):
    metadata: Meta
    min_member: int
    min_resources: Amounts
    timeout: Millis | None
    status: Json


def read_pod_group(data: Encoded) -> PodGroup:
    found = decode(data, _PodGroup)
    spec = found.spec
    resources = amounts_of(spec.min_resources or {}, "spec.minResources")
    resources.pop(PODS, None)  # the plugin puts minMember in its place
    timeout = max(0, spec.schedule_timeout_seconds or 0) * SECOND or None
    return PodGroup(found.metadata, spec.min_member, amounts(resources), timeout, found.status)


def ignored_on_priority_class(meta: Meta) -> list[str]:
    if any(key.startswith("preemption-toleration.scheduling.") for key in meta.annotations):
        return ["its preemption-toleration annotations are not honoured: priority alone decides who is evicted"]
    return []


def phase_of(min_member: int, pods: int, running: int, succeeded: int, failed: int) -> str:
    """The phase at which the plugin's controller comes to rest."""
    if pods < min_member:
        return "Pending"
    if succeeded >= min_member:
        return "Finished"
    if failed and failed + running + succeeded >= min_member:
        return "Failed"
    return "Running" if running + succeeded >= min_member else "Scheduling"
