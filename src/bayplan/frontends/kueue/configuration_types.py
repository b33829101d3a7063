"""Every field of Kueue's Configuration, in either version."""

from typing import Annotated, Literal, TypeAlias

from msgspec import Meta, field

from bayplan.objects.selectors import LabelSelector
from bayplan.objects.strict import Duration, Int32, Name, QuantityText, StrictWire, text_like

ONLY_IN_V1BETA1 = ("queueVisibility", "waitForPodsReady.enable", "fairSharing.enable", "integrations.podOptions")
ONLY_IN_V1BETA2 = (
    "visibilityServer",
    "metrics.customLabels.sourceKind",
    "metrics.customLabels.trackedValues",
    "multiKueue.clusterProfile",
    "multiKueue.incrementalDispatcherConfig",
    "resources.quotaCheckStrategy",
    "resources.deviceClassMappings.sources",
)

Count: TypeAlias = Annotated[int, Meta(ge=0, le=2**31 - 1)]
Port: TypeAlias = Annotated[int, Meta(ge=1, le=65535, extra={"must be": "a port, from 1 to 65535"})]
ShortName: TypeAlias = Annotated[
    str, text_like("[a-z0-9](?:[-a-z0-9]*[a-z0-9])?", "a name of at most 63 lower-case letters, digits and '-'", 63)
]
LabelValue: TypeAlias = Annotated[
    str, text_like("(?:[A-Za-z0-9](?:[-A-Za-z0-9_.]*[A-Za-z0-9])?)?", "a label value of at most 63 characters", 63)
]
KindName: TypeAlias = Annotated[str, text_like(r"[^.]+\.[^.]+\..*", "spelt Kind.version.group")]


class FairSharing(StrictWire, frozen=True):
    enable: bool = False
    preemption_strategies: tuple[Literal["LessThanOrEqualToFinalShare", "LessThanInitialShare"], ...] = ()


class AdmissionFairSharing(StrictWire, frozen=True):
    usage_half_life_time: Duration = "0s"
    usage_sampling_interval: Duration = "0s"
    resource_weights: dict[str, Annotated[float, Meta(ge=0)]] = field(default_factory=dict)


class ClientConnection(StrictWire, frozen=True):
    qps: float | None = None
    burst: Int32 | None = None


class Webhook(StrictWire, frozen=True):
    port: Annotated[int, Meta(ge=-1, le=65535, extra={"must be": "a port, or -1 for no webhooks"})] | None = None
    host: str = ""
    cert_dir: str = ""


class LeaderElection(StrictWire, frozen=True):
    leader_elect: bool = True
    lease_duration: Duration | None = None
    renew_deadline: Duration | None = None
    retry_period: Duration | None = None
    resource_lock: Literal["leases", ""] = ""
    resource_name: str = ""
    resource_namespace: str = ""


class CustomLabel(StrictWire, frozen=True):
    name: str
    source_label_key: str = ""
    source_annotation_key: str = ""
    source_kind: Literal["ClusterQueue", "LocalQueue", "Cohort", "Workload"] | None = None
    tracked_values: tuple[str, ...] = ()


class LocalQueueMetrics(StrictWire, frozen=True):
    enable: bool = False
    local_queue_selector: LabelSelector | None = None


class Metrics(StrictWire, frozen=True):
    bind_address: str = ""
    enable_cluster_queue_resources: bool = False
    custom_labels: tuple[CustomLabel, ...] = ()
    local_queue_metrics: LocalQueueMetrics | None = None


class Health(StrictWire, frozen=True):
    health_probe_bind_address: str = ""
    readiness_endpoint_name: str = ""
    liveness_endpoint_name: str = ""


class Controller(StrictWire, frozen=True):
    group_kind_concurrency: dict[str, int] = field(default_factory=dict)
    cache_sync_timeout: int | None = None  # nanoseconds


class Tls(StrictWire, frozen=True):
    min_version: Literal["VersionTLS12", "VersionTLS13", ""] = ""
    cipher_suites: tuple[str, ...] = ()
    curve_preferences: tuple[Int32, ...] = ()


class CertManagement(StrictWire, frozen=True):
    enable: bool = True
    webhook_service_name: ShortName | None = None
    webhook_secret_name: Name | None = None


class Requeuing(StrictWire, frozen=True):
    timestamp: Literal["Eviction", "Creation"] = "Eviction"
    backoff_limit_count: Count | None = None
    backoff_base_seconds: Count | None = None
    backoff_max_seconds: Count | None = None


class WaitForPodsReady(StrictWire, frozen=True):
    enable: bool = False
    timeout: Duration | None = None
    block_admission: bool | None = None
    requeuing_strategy: Requeuing | None = None
    recovery_timeout: Duration | None = None
    unscheduled_timeout: Duration | None = None
    max_timeout_on_workload: Duration | None = None


class PodOptions(StrictWire, frozen=True):
    namespace_selector: LabelSelector | None = None
    pod_selector: LabelSelector | None = None


class Integrations(StrictWire, frozen=True):
    frameworks: tuple[str, ...] = ()
    external_frameworks: tuple[KindName, ...] = ()
    label_keys_to_copy: tuple[str, ...] = ()
    pod_options: PodOptions | None = None


class Variable(StrictWire, frozen=True):
    name: str = ""
    value: str = ""


class ExecConfig(StrictWire, frozen=True):
    command: str = ""
    args: tuple[str, ...] = ()
    env: tuple[Variable, ...] = ()
    api_version: str = ""
    install_hint: str = ""
    provide_cluster_info: bool = False
    interactive_mode: str = ""


class AccessProvider(StrictWire, frozen=True):
    name: str
    exec_config: ExecConfig


class ClusterProfile(StrictWire, frozen=True):
    access_providers: tuple[AccessProvider, ...] = ()
    credentials_providers: tuple[AccessProvider, ...] = ()


class ExternalFramework(StrictWire, frozen=True):
    name: KindName


class IncrementalDispatcher(StrictWire, frozen=True):
    step_size: Annotated[int, Meta(ge=1, le=2**31 - 1)] | None = None


class MultiKueue(StrictWire, frozen=True):
    gc_interval: Duration | None = None
    origin: LabelValue = ""
    worker_lost_timeout: Duration | None = None
    dispatcher_name: str = ""
    external_frameworks: tuple[ExternalFramework, ...] = ()
    cluster_profile: ClusterProfile | None = None
    incremental_dispatcher_config: IncrementalDispatcher | None = None


class Transformation(StrictWire, frozen=True):
    input: str
    strategy: Literal["Retain", "Replace"] = "Retain"
    multiply_by: str = ""
    outputs: dict[str, float | QuantityText] = field(default_factory=dict)


class Cel(StrictWire, frozen=True):
    expression: str = ""


class DeviceSelector(StrictWire, frozen=True):
    cel: Cel | None = None


class DeviceMeasure(StrictWire, frozen=True):
    name: str = ""
    driver: str = ""
    device_selector: DeviceSelector | None = None


class DeviceSource(StrictWire, frozen=True):
    counter: DeviceMeasure | None = None
    capacity: DeviceMeasure | None = None


class DeviceClassMapping(StrictWire, frozen=True):
    name: str
    device_class_names: tuple[str, ...] = ()
    sources: tuple[DeviceSource, ...] = ()


class Resources(StrictWire, frozen=True):
    quota_check_strategy: Literal["BlockUndeclared", "IgnoreUndeclared"] = "BlockUndeclared"
    exclude_resource_prefixes: tuple[str, ...] = ()
    transformations: tuple[Transformation, ...] = ()
    device_class_mappings: tuple[DeviceClassMapping, ...] = ()


class WorkloadRetention(StrictWire, frozen=True):
    after_finished: Duration | None = None
    after_deactivated_by_kueue: Duration | None = None


class Retention(StrictWire, frozen=True):
    workloads: WorkloadRetention | None = None


class VisibilityServer(StrictWire, frozen=True):
    bind_address: str = ""
    bind_port: Port | None = None


class ClusterQueueVisibility(StrictWire, frozen=True):
    max_count: Int32 = 0


class QueueVisibility(StrictWire, frozen=True):
    cluster_queues: ClusterQueueVisibility | None = None
    update_interval_seconds: Int32 = 0


class Configuration(StrictWire, frozen=True):
    api_version: str
    kind: str
    fair_sharing: FairSharing | None = None
    admission_fair_sharing: AdmissionFairSharing | None = None
    client_connection: ClientConnection = ClientConnection()

    namespace: ShortName | None = None
    manage_jobs_without_queue_name: bool = False
    managed_jobs_namespace_selector: LabelSelector | None = None
    wait_for_pods_ready: WaitForPodsReady | None = None
    integrations: Integrations = field(default_factory=Integrations)
    multi_kueue: MultiKueue = MultiKueue()
    resources: Resources = Resources()
    feature_gates: dict[str, bool] = field(default_factory=dict)
    object_retention_policies: Retention = Retention()

    webhook: Webhook | None = None
    internal_cert_management: CertManagement | None = None
    leader_election: LeaderElection | None = None
    metrics: Metrics | None = None
    health: Health | None = None
    pprof_bind_address: str = ""
    controller: Controller | None = None
    tls: Tls = Tls()
    visibility_server: VisibilityServer | None = None
    queue_visibility: QueueVisibility | None = None
