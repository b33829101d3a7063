"""What an operator can set. docs/configuration.md says where each is spelt."""

from enum import Enum
from fractions import Fraction
from typing import TypeAlias

from msgspec import Struct

from bayplan.model.clock import HOUR, MINUTE, SECOND, Millis
from bayplan.model.devices import Measure
from bayplan.model.selectors import Operator, Requirement, Selector


class Strategy(Enum):
    PACK = "Pack"
    SPREAD = "Spread"


class ShareRule(Enum):
    """When fair sharing lets one queue evict from another, by the preemptor's share once it is admitted."""

    AT_MOST_FINAL = "at most the victim queue's share after the eviction"
    BELOW_INITIAL = "below the victim queue's share before the eviction"


class PastUsage(Struct, frozen=True):
    half_life: Millis
    sampling_interval: Millis
    weights: dict[str, float] = {}  # by resource; 1 where not listed


class PodsReady(Struct, frozen=True):
    timeout: Millis = 30 * MINUTE  # from admission until all pods are ready
    recovery_timeout: Millis | None = 30 * MINUTE  # for pods that were ready and no longer are
    block_admission: bool = False  # nothing is admitted while an admitted job's pods are not ready
    requeue_as_new: bool = True  # a job that timed out goes to the back of its queue
    backoff: Millis = MINUTE  # doubles with each timeout
    longest_backoff: Millis = HOUR
    most_requeues: int | None = None  # after this many it is deactivated


class Transformation(Struct, frozen=True):
    """A request for `resource` is charged as `outputs`, each given per whole unit of it."""

    resource: str
    outputs: dict[str, Fraction]
    replaces: bool = False
    multiply_by: str = ""  # another requested resource


ALL_AT_ONCE = "kueue.x-k8s.io/multikueue-dispatcher-all-at-once"
INCREMENTAL = "kueue.x-k8s.io/multikueue-dispatcher-incremental"


class MultiKueue(Struct, frozen=True):
    origin: str = "multikueue"  # labels what this cluster creates on workers
    gc_interval: Millis = MINUTE  # 0: orphans are not looked for
    worker_lost_timeout: Millis = 15 * MINUTE
    dispatcher: str = ALL_AT_ONCE  # any other name than these two is an outside controller's
    step_size: int = 3  # workers added in each round of the incremental dispatcher


DEFAULT_SCHEDULER = "default-scheduler"
YUNIKORN = "yunikorn"
OWN_NAMESPACE = "bayplan-system"
KUEUE_NAMESPACE = "kueue-system"
BESIDE_KUEUE_LEASE = "bayplan-beside-kueue"
NAMESPACE_NAME = "kubernetes.io/metadata.name"
OUTSIDE_SYSTEM: Selector = (
    Requirement(NAMESPACE_NAME, Operator.NOT_IN, (OWN_NAMESPACE, "kube-system", KUEUE_NAMESPACE)),
)

Address: TypeAlias = tuple[str, int]
"""A host and a port. An empty host means every interface."""


class Election(Struct, frozen=True):
    """Leader election. By default the Lease is Kueue's own, so that the two never lead at once."""

    name: str = "c1f6bfd2.kueue.x-k8s.io"
    namespace: str = KUEUE_NAMESPACE
    lease_duration: Millis = 15 * SECOND
    renew_deadline: Millis = 10 * SECOND
    retry_period: Millis = 2 * SECOND


class Certificates(Struct, frozen=True):
    folder: str | None = None  # holds tls.crt and tls.key; None: bayplan makes its own
    service: str = "bayplan-webhook-service"
    secret: str = "bayplan-webhook-server-cert"
    only_tls13: bool = False


class Settings(Struct, frozen=True):
    scheduler_names: tuple[str, ...] = ("bayplan",)
    strategy: Strategy = Strategy.PACK
    repair_timeout: Millis = 2 * MINUTE  # a gang that lost a node is requeued whole after this long
    pods_timeout: Millis = 5 * MINUTE  # allocations are kept this long for pods that have not been created
    volume_timeout: Millis = 10 * MINUTE  # a pod whose volumes are not bound by then is planned anew

    share_rules: tuple[ShareRule, ...] = ()  # empty: fair sharing is off
    past_usage: PastUsage | None = None
    min_run_time: Millis = 0  # nothing is preempted before it has run this long
    evict_foreign_pods: bool = False  # other schedulers' pods may be preempted
    trusted_namespaces: frozenset[str] = frozenset()  # beside kube-system: their pods with no queue may evict any job
    hold_after: Millis | None = 10 * MINUTE  # the wait before a reservation; None: none is made
    hold_by_estimates: bool = True  # also behind jobs with no time limit
    hold_cap: float = 1.0  # the largest share of the nodes that is reserved at once

    frameworks: frozenset[str] | None = None  # the kinds of job that are queued, by Kueue's names; None: all
    external_kinds: frozenset[tuple[str, str]] = frozenset()  # (apiVersion, kind) that outside integrations queue
    manage_unlabelled: bool = False  # jobs with no queue label are suspended too
    default_class: bool = True  # new work that names no WorkloadPriorityClass gets the one called "default"
    managed_namespaces: Selector = OUTSIDE_SYSTEM
    copied_labels: tuple[str, ...] = ()  # from a job to its Workload
    pods_ready: PodsReady | None = PodsReady()
    uncharged_prefixes: tuple[str, ...] = ()  # resources that need no quota
    transformations: tuple[Transformation, ...] = ()
    device_resources: dict[str, str] = {}  # by DeviceClass, the resource that its devices count as in quota
    device_measures: dict[str, tuple[Measure, ...]] = {}  # for the classes that are not charged by the device
    ignore_undeclared: bool = False  # a resource that a queue has no quota for is free there
    keep_finished: Millis | None = None  # then the Workload is deleted
    keep_deactivated: Millis | None = None  # then a job that bayplan deactivated is deleted

    yunikorn_namespace: str = "yunikorn"  # where its two ConfigMaps are

    beside_kueue: bool = False  # Kueue keeps the quota, and bayplan places the jobs that have its admission check
    hami: bool = False  # beside Kueue, the install has the right to take HAMi's node lock. Otherwise it always has
    routes_pods: bool = False  # a webhook gives queued work's pods our scheduler name, whatever its templates say
    multi_kueue: MultiKueue = MultiKueue()

    namespace: str = OWN_NAMESPACE  # where bayplan's Secrets are, MultiKueue's kubeconfigs too
    election: Election | None = None
    webhook: Address | None = None
    certificates: Certificates = Certificates()
    metrics_address: Address | None = None
    health_address: Address | None = None
    visibility_address: Address | None = None
    yunikorn_address: Address | None = None
    dashboard_address: Address | None = None
    requests_per_second: float | None = None
    request_burst: int = 1

    def trusts(self, namespace: str) -> bool:
        return namespace == "kube-system" or namespace in self.trusted_namespaces

    @property
    def as_yunikorn(self) -> bool:
        return YUNIKORN in self.scheduler_names
