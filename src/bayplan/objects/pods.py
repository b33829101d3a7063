"""Pods as the API server spells them.

The parts that only steer scheduling refuse unknown fields: a misspelt or newer one there would change a decision.
"""

from msgspec import field

from bayplan.objects.in_tree_disks import Sources
from bayplan.objects.meta import Condition, Object, Wire
from bayplan.objects.nodes import WireToleration
from bayplan.objects.resources import ResourceList
from bayplan.objects.selectors import LabelSelector, NodeSelectorTerm
from bayplan.objects.volume_claims import ClaimObject


class Named(Wire, frozen=True):
    name: str = ""


class Resources(Wire, frozen=True, forbid_unknown_fields=True):
    requests: ResourceList = {}
    limits: ResourceList = {}
    claims: tuple[Named, ...] = ()


class Port(Wire, frozen=True):
    container_port: int = 0
    host_port: int = 0
    protocol: str = ""
    host_ip: str = field(default="", name="hostIP")


class WireContainer(Wire, frozen=True):
    name: str = ""
    resources: Resources = Resources()
    ports: tuple[Port, ...] = ()
    restart_policy: str = ""

    @property
    def keeps_running(self) -> bool:
        """Of an init container: whether it is a sidecar."""
        return self.restart_policy == "Always"


REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"


class NodeSelector(Wire, frozen=True, forbid_unknown_fields=True):
    node_selector_terms: tuple[NodeSelectorTerm, ...] = ()


class NodePreference(Wire, frozen=True, forbid_unknown_fields=True):
    weight: int
    preference: NodeSelectorTerm = NodeSelectorTerm()


class NodeAffinity(Wire, frozen=True, forbid_unknown_fields=True):
    required: NodeSelector | None = field(default=None, name=REQUIRED)
    preferred: tuple[NodePreference, ...] = field(default=(), name=PREFERRED)


class WirePodTerm(Wire, frozen=True, forbid_unknown_fields=True):
    topology_key: str
    label_selector: LabelSelector | None = None
    namespaces: tuple[str, ...] = ()
    namespace_selector: LabelSelector | None = None
    match_label_keys: tuple[str, ...] = ()
    mismatch_label_keys: tuple[str, ...] = ()


class PodPreference(Wire, frozen=True, forbid_unknown_fields=True):
    weight: int
    pod_affinity_term: WirePodTerm


class PodAffinity(Wire, frozen=True, forbid_unknown_fields=True):
    required: tuple[WirePodTerm, ...] = field(default=(), name=REQUIRED)
    preferred: tuple[PodPreference, ...] = field(default=(), name=PREFERRED)


class Affinity(Wire, frozen=True, forbid_unknown_fields=True):
    node_affinity: NodeAffinity | None = None
    pod_affinity: PodAffinity | None = None
    pod_anti_affinity: PodAffinity | None = None


class WireSpread(Wire, frozen=True, forbid_unknown_fields=True):
    max_skew: int
    topology_key: str
    when_unsatisfiable: str
    label_selector: LabelSelector | None = None
    min_domains: int = 1
    node_affinity_policy: str = "Honor"
    node_taints_policy: str = "Ignore"
    match_label_keys: tuple[str, ...] = ()


class _ClaimSource(Wire, frozen=True):
    claim_name: str


class _Ephemeral(Wire, frozen=True):
    volume_claim_template: ClaimObject


class _Iscsi(Wire, frozen=True):
    iqn: str
    read_only: bool = False


class _Rbd(Wire, frozen=True):
    monitors: tuple[str, ...]
    image: str
    pool: str = "rbd"
    read_only: bool = False


class WireVolume(Sources, frozen=True):
    name: str = ""
    persistent_volume_claim: _ClaimSource | None = None
    ephemeral: _Ephemeral | None = None
    iscsi: _Iscsi | None = None
    rbd: _Rbd | None = None


class WireClaim(Wire, frozen=True):
    name: str = ""
    resource_claim_name: str = ""
    resource_claim_template_name: str = ""


class ClaimStatus(Wire, frozen=True):
    name: str = ""
    resource_claim_name: str = ""


class ExtendedClaimStatus(Wire, frozen=True):
    resource_claim_name: str = ""


class SchedulingGroup(Wire, frozen=True):
    pod_group_name: str | None = None


class WorkloadRef(Wire, frozen=True):
    name: str
    pod_group: str
    pod_group_replica_key: str = ""


class PodSpec(Wire, frozen=True):
    containers: tuple[WireContainer, ...] = ()
    init_containers: tuple[WireContainer, ...] = ()
    resources: Resources | None = None
    overhead: ResourceList = {}
    node_selector: dict[str, str] = {}
    affinity: Affinity | None = None
    tolerations: tuple[WireToleration, ...] = ()
    topology_spread_constraints: tuple[WireSpread, ...] = ()
    volumes: tuple[WireVolume, ...] = ()
    resource_claims: tuple[WireClaim, ...] = ()
    host_network: bool = False
    runtime_class_name: str = ""
    node_name: str = ""
    scheduler_name: str = ""
    priority: int | None = None
    priority_class_name: str = ""
    preemption_policy: str = ""
    scheduling_gates: tuple[Named, ...] = ()
    active_deadline_seconds: int | None = None
    scheduling_group: SchedulingGroup | None = None
    workload_ref: WorkloadRef | None = None


class RunningResources(Wire, frozen=True):
    requests: ResourceList = {}


class ContainerStatus(Wire, frozen=True):
    name: str = ""
    allocated_resources: ResourceList = {}
    resources: RunningResources | None = None


class PodStatus(Wire, frozen=True):
    phase: str = ""
    reason: str = ""
    message: str = ""
    start_time: str | None = None
    nominated_node_name: str = ""
    conditions: tuple[Condition, ...] = ()
    container_statuses: tuple[ContainerStatus, ...] = ()
    init_container_statuses: tuple[ContainerStatus, ...] = ()
    resource_claim_statuses: tuple[ClaimStatus, ...] = ()
    extended_resource_claim_status: ExtendedClaimStatus | None = None


class PodObject(Object, frozen=True):
    spec: PodSpec = field(default_factory=PodSpec)
    status: PodStatus = PodStatus()
