"""The whole v1beta2 shape of Kueue's queue objects. The readers decode these, and the CRDs are derived from them."""

from typing import Annotated, Any, Literal, TypeAlias

from msgspec import Meta, Raw, field

from bayplan.objects.meta import Wire
from bayplan.objects.nodes import WireTaint, WireToleration
from bayplan.objects.selectors import LabelSelector
from bayplan.objects.strict import Int32, Name, QuantityText, StrictWire, unchanged

# How server-side apply merges a field.
_BY_NAME = Meta(extra_json_schema={"x-kubernetes-list-type": "map", "x-kubernetes-list-map-keys": ["name"]})
AS_SET = Meta(extra_json_schema={"x-kubernetes-list-type": "set"})
_WHOLE = Meta(extra_json_schema={"x-kubernetes-map-type": "atomic"})

IMMUTABLE = Meta(
    extra_json_schema={"x-kubernetes-validations": [{"rule": "self == oldSelf", "message": "cannot be changed"}]}
)
_TOPOLOGY_STAYS = [
    {
        "rule": f"!has(oldSelf.topologyName) || {unchanged('topologyName')}",
        "message": "topologyName cannot be changed once it is set",
    }
]
_ONE_TO_64 = Meta(min_length=1, max_length=64)

Quantity: TypeAlias = int | QuantityText
Description: TypeAlias = Annotated[str, Meta(max_length=2048)]
StopPolicy: TypeAlias = Literal["None", "Hold", "HoldAndDrain"]
SearchPolicy: TypeAlias = Literal["MayStopSearch", "TryNextFlavor"]


class Identity(Wire, frozen=True):
    name: str = ""
    namespace: str = ""
    annotations: dict[str, Any] = field(default_factory=dict)


class Manifest(StrictWire, frozen=True):
    api_version: str = ""
    kind: str = ""
    metadata: Identity = field(default_factory=Identity)
    status: Raw = Raw()


class FlavorTaint(WireTaint, frozen=True, kw_only=True):
    key: str
    effect: Literal["NoSchedule", "PreferNoSchedule", "NoExecute"]


class FlavorSpec(StrictWire, frozen=True):
    node_labels: Annotated[dict[str, str], Meta(max_length=8), _WHOLE] = field(default_factory=dict)
    node_taints: Annotated[tuple[FlavorTaint, ...], Meta(max_length=8)] = ()
    tolerations: Annotated[tuple[WireToleration, ...], Meta(max_length=8)] = ()
    topology_name: Name | None = None


StoredFlavorSpec: TypeAlias = Annotated[
    FlavorSpec, Meta(extra_json_schema={"x-kubernetes-validations": _TOPOLOGY_STAYS})
]


class FlavorManifest(Manifest, frozen=True):
    spec: FlavorSpec = field(default_factory=FlavorSpec)


class ResourceQuota(StrictWire, frozen=True):
    name: str
    nominal_quota: Quantity
    borrowing_limit: Quantity | None = None
    lending_limit: Quantity | None = None


class FlavorQuotas(StrictWire, frozen=True):
    name: Name
    resources: Annotated[tuple[ResourceQuota, ...], _ONE_TO_64, _BY_NAME]


class WireGroup(StrictWire, frozen=True):
    covered_resources: Annotated[tuple[str, ...], _ONE_TO_64]
    flavors: Annotated[tuple[FlavorQuotas, ...], _ONE_TO_64, _BY_NAME]


WireGroups: TypeAlias = Annotated[tuple[WireGroup, ...], Meta(max_length=16)]


class FairSharing(StrictWire, frozen=True):
    weight: Quantity = 1


class CohortSpec(StrictWire, frozen=True):
    parent_name: Name | None = None
    resource_groups: WireGroups = ()
    fair_sharing: FairSharing | None = None


class CohortManifest(Manifest, frozen=True):
    spec: CohortSpec = CohortSpec()


class Fungibility(StrictWire, frozen=True):
    when_can_borrow: SearchPolicy = "MayStopSearch"
    when_can_preempt: SearchPolicy = "TryNextFlavor"
    preference: Literal["BorrowingOverPreemption", "PreemptionOverBorrowing"] | None = None


class BorrowWithinCohort(StrictWire, frozen=True):
    policy: Literal["Never", "LowerPriority"] = "Never"
    max_priority_threshold: Int32 | None = None


class WirePreemption(StrictWire, frozen=True):
    reclaim_within_cohort: Literal["Never", "LowerPriority", "Any"] = "Never"
    borrow_within_cohort: BorrowWithinCohort = BorrowWithinCohort()
    within_cluster_queue: Literal["Never", "LowerPriority", "LowerOrNewerEqualPriority"] = "Never"


class CheckRule(StrictWire, frozen=True):
    name: Annotated[str, Meta(min_length=1, max_length=316)]
    on_flavors: Annotated[tuple[Name, ...], Meta(max_length=64), AS_SET] = ()


class ChecksStrategy(StrictWire, frozen=True):
    admission_checks: Annotated[tuple[CheckRule, ...], _ONE_TO_64, _BY_NAME]


class AdmissionScope(StrictWire, frozen=True):
    admission_mode: Literal["UsageBasedAdmissionFairSharing", "NoAdmissionFairSharing"]


class MigrationConstraints(StrictWire, frozen=True):
    last_acceptable_flavor_name: Name | None = None


class Migration(StrictWire, frozen=True):
    mode: Literal["TryPreferredFlavors", "RetainFirstAdmission"]
    constraints: MigrationConstraints | None = None


class ConcurrentAdmission(StrictWire, frozen=True):
    migration: Migration


class ClusterQueueSpec(StrictWire, frozen=True):
    cohort_name: Name | None = None
    resource_groups: WireGroups = ()
    namespace_selector: Annotated[LabelSelector, _WHOLE] | None = None
    queueing_strategy: Literal["StrictFIFO", "BestEffortFIFO"] = "BestEffortFIFO"
    flavor_fungibility: Fungibility = Fungibility()
    preemption: WirePreemption = WirePreemption()
    stop_policy: StopPolicy = "None"
    fair_sharing: FairSharing | None = None
    admission_checks_strategy: ChecksStrategy | None = None
    admission_scope: AdmissionScope | None = None
    concurrent_admission_policy: ConcurrentAdmission | None = None


class ClusterQueueManifest(Manifest, frozen=True):
    spec: ClusterQueueSpec = ClusterQueueSpec()


class LocalQueueSpec(StrictWire, frozen=True):
    cluster_queue: Annotated[Name, IMMUTABLE] | None = None
    stop_policy: StopPolicy = "None"
    fair_sharing: FairSharing | None = None


class LocalQueueManifest(Manifest, frozen=True):
    spec: LocalQueueSpec = LocalQueueSpec()


class PriorityClassManifest(Manifest, frozen=True, kw_only=True):
    value: Int32
    description: Description = ""
