"""Kubernetes' own API for gangs: the Workload of 1.35, and the PodGroup from 1.36 on."""

from typing import Annotated, Literal, NamedTuple

import msgspec

from bayplan.objects.errors import FieldError
from bayplan.objects.meta import Encoded, Json, Kind, Meta, Object, Wire, decode
from bayplan.objects.pods import Named

WORKLOAD = Kind("Workload", "scheduling.k8s.io/v1alpha1", "workloads", namespaced=True)
POD_GROUPS = tuple(
    Kind("PodGroup", f"scheduling.k8s.io/{version}", "podgroups", namespaced=True)
    for version in ("v1beta1", "v1alpha3", "v1alpha2")
)
"""Newest first. A server may serve several versions of the same objects."""


class _Gang(Wire, frozen=True, forbid_unknown_fields=True):
    min_count: Annotated[int, msgspec.Meta(ge=1, lt=2**31)]


class _Policy(Wire, frozen=True, forbid_unknown_fields=True):
    basic: Json | None = None
    gang: _Gang | None = None

    def min_count(self, field: str) -> int:
        """0 for the basic policy, under which pods go one by one."""
        if (self.basic is None) == (self.gang is None):
            raise FieldError(field, "must have exactly one of basic and gang")
        return self.gang.min_count if self.gang else 0


class _Entry(Wire, frozen=True):
    name: str
    policy: _Policy


class _WorkloadSpec(Wire, frozen=True):
    pod_groups: tuple[_Entry, ...]


class _Workload(Object, frozen=True, kw_only=True):
    spec: _WorkloadSpec


class Workload(NamedTuple):
    metadata: Meta
    min_counts: dict[str, int]  # by pod group


def read_workload(data: Encoded) -> Workload:
    found = decode(data, _Workload)
    entries = enumerate(found.spec.pod_groups)
    return Workload(
        found.metadata, {each.name: each.policy.min_count(f"spec.podGroups[{n}].policy") for n, each in entries}
    )


class _Topology(Wire, frozen=True):
    key: Annotated[str, msgspec.Meta(min_length=1)]


class _Constraints(Wire, frozen=True, forbid_unknown_fields=True):
    topology: Annotated[tuple[_Topology, ...], msgspec.Meta(max_length=1)] = ()


class _Disruption(Wire, frozen=True, forbid_unknown_fields=True):
    single: Json | None = None
    all: Json | None = None


class PodGroupSpec(Wire, frozen=True):
    scheduling_policy: _Policy
    scheduling_constraints: _Constraints | None = None
    resource_claims: tuple[Named, ...] = ()
    disruption_mode: Literal["Pod", "PodGroup"] | _Disruption | None = None  # a word in v1alpha2
    priority_class_name: str = ""
    priority: Annotated[int, msgspec.Meta(ge=-(2**31), lt=2**31)] | None = None
    preemption_policy: Literal["Never", "PreemptLowerPriority"] | None = None
    parent_composite_pod_group_name: str | None = None
    workload_ref: Json | None = None  # these two only say which template it was copied from
    pod_group_template_ref: Json | None = None


class _Status(Wire, frozen=True):
    conditions: tuple[Json, ...] = ()


class _PodGroup(Object, frozen=True, kw_only=True):
    spec: PodGroupSpec
    status: _Status = _Status()


class _Fields(Wire, frozen=True):
    spec: dict[str, msgspec.Raw]


class PodGroup(NamedTuple):
    metadata: Meta
    spec: PodGroupSpec
    min_count: int
    topology_key: str
    together: bool
    ignored: tuple[str, ...]
    conditions: tuple[Json, ...]


def read_pod_group(data: Encoded) -> PodGroup:
    found = decode(data, _PodGroup)
    spec, unknown = found.spec, decode(data, _Fields).spec.keys() - PodGroupSpec.__struct_encode_fields__
    min_count = spec.scheduling_policy.min_count("spec.schedulingPolicy")
    key = next((each.key for each in (spec.scheduling_constraints or _Constraints()).topology), "")
    mode = spec.disruption_mode
    together = mode.all is not None if isinstance(mode, _Disruption) else mode == "PodGroup"
    ignored = [f"spec.{name[:64]} is not honoured: bayplan does not know the field" for name in sorted(unknown)[:8]]
    if mode and not together and min_count > 1:
        ignored.append(f"spec.disruptionMode is honoured only beyond the gang's minimum: its {min_count} pods go whole")
    if spec.resource_claims:
        ignored.append("spec.resourceClaims is not honoured: each claim is reserved for its pods, not for the group")
    if spec.parent_composite_pod_group_name:
        ignored.append("spec.parentCompositePodGroupName is not honoured: the group starts without its siblings")
    return PodGroup(found.metadata, spec, min_count, key, together, tuple(ignored), found.status.conditions)


def scheduled_condition(kind: Kind) -> str:
    return "PodGroupScheduled" if kind.api_version.endswith("v1alpha2") else "PodGroupInitiallyScheduled"
