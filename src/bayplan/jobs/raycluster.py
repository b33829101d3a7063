"""RayCluster: a head, and one pod set for each group of workers."""

from collections.abc import Iterator, Mapping, Sequence

import msgspec

from bayplan.frontends.kueue.labels import ELASTIC, is_elastic
from bayplan.frontends.kueue.workloads import Count, PodSetSpec
from bayplan.jobs import ray_gangs
from bayplan.jobs.base import MANAGED_BY, Expected, JobKind, Path, Related
from bayplan.jobs.custom import CustomJob, Role, Tally, pod_sets_of, templates_at
from bayplan.jobs.made import appended
from bayplan.jobs.made_groups import MadeGroup
from bayplan.jobs.ray_task_groups import TaskGroup, for_batch_scheduler
from bayplan.model.quantity import amount
from bayplan.model.refusals import Refusal
from bayplan.objects import words
from bayplan.objects.bodies import found_at
from bayplan.objects.conditions import find
from bayplan.objects.errors import FieldError
from bayplan.objects.fields import at
from bayplan.objects.merging import merged
from bayplan.objects.meta import Condition, Encoded, Json, Kind, Meta, Wire, decode, decode_at
from bayplan.objects.resources import ResourceList, amounts_of

RAY_CLUSTER = Kind("RayCluster", "ray.io/v1", "rayclusters", namespaced=True)
OPERATOR = "ray.io/kuberay-operator"
_NODE_TYPE = "ray.io/node-type"
_GROUP = "ray.io/group"
_HEAD_GROUP = "headgroup"
_REPLICA = "ray.io/worker-group-replica-index"
_HOST = "ray.io/replica-host-index"
_AUTOSCALER = {"cpu": "500m", "memory": "512Mi"}
_COLLECTOR = {"requests": {"cpu": "50m", "memory": "64Mi"}, "limits": {"cpu": "200m", "memory": "256Mi"}}
_REDIS_CLEANUP = {"cpu": "200m", "memory": "256Mi"}


class _Resources(Wire, frozen=True):
    requests: ResourceList = {}
    limits: ResourceList = {}


class _Head(Wire, frozen=True):
    template: Json
    labels: dict[str, str] = {}


class _Group(Wire, frozen=True):
    group_name: str
    template: Json
    labels: dict[str, str] = {}
    replicas: Count = 0
    min_replicas: Count | None = None
    max_replicas: Count | None = None
    num_of_hosts: Count = 1
    suspend: bool = False

    @property
    def hosts(self) -> int:
        return max(1, self.num_of_hosts)

    @property
    def pods(self) -> int:
        """How many KubeRay makes."""
        least, most = self.min_replicas or 0, self.replicas if self.max_replicas is None else self.max_replicas
        return 0 if self.suspend else self.hosts * (least if self.replicas < least else min(self.replicas, most))

    @property
    def charged(self) -> int:
        """Kueue goes by `replicas` alone, which may be fewer than run."""
        return max(self.pods, self.replicas * self.hosts)


class _Sidecar(Wire, frozen=True):
    resources: Json | None = None


class _HistoryServer(Wire, frozen=True):
    collector_options: _Sidecar | None = None


class ClusterSpec(Wire, frozen=True):
    head_group_spec: _Head
    worker_group_specs: tuple[_Group, ...] = ()
    enable_in_tree_autoscaling: bool = False
    autoscaler_options: _Sidecar = _Sidecar()
    history_server_options: _HistoryServer = _HistoryServer()
    gcs_fault_tolerance_options: Json | None = None
    suspend: bool = False
    managed_by: str = ""

    def roles(self, path: Path) -> list[Role]:
        return [Role("head", 1, (*path, "headGroupSpec", "template"), self.head_group_spec.template)] + [
            Role(each.group_name.lower(), each.charged, (*path, "workerGroupSpecs", index, "template"), each.template)
            for index, each in enumerate(self.worker_group_specs)
        ]

    def _group(self, pod_set: PodSetSpec) -> _Group | None:
        return next((each for each in self.worker_group_specs if each.group_name.lower() == pod_set.name), None)

    def group_name(self, pod_set: PodSetSpec) -> str:
        return group.group_name if (group := self._group(pod_set)) else _HEAD_GROUP

    def task_groups(self) -> list[TaskGroup]:
        return [TaskGroup(_HEAD_GROUP, 1, self.head_group_spec.template)] + [
            TaskGroup(group.group_name, (group.min_replicas or 0) * group.hosts, group.template)
            for group in self.worker_group_specs
        ]

    def gang(self) -> dict[str, int]:
        """By pod set, the pods that KubeRay asks a gang scheduler to start together."""
        scales = self.enable_in_tree_autoscaling
        return {"head": 1} | {
            group.group_name.lower(): (group.min_replicas or 0) * group.hosts if scales and group.pods else group.pods
            for group in self.worker_group_specs
        }

    def as_kueue_counts(self, asked: Sequence[PodSetSpec]) -> bool:
        """Whether a Workload has each group's `replicas`. Pods above that ask for quota of their own."""
        counts = {each.name: each.count for each in asked if each.name not in ("head", "submitter")}
        return counts == {group.group_name.lower(): group.replicas * group.hosts for group in self.worker_group_specs}

    def expected(self, pod_set: PodSetSpec) -> Expected:
        pods = min(pod_set.count, group.pods) if (group := self._group(pod_set)) else pod_set.count
        return Expected(pods, pods)

    def fewest(self, pod_set: PodSetSpec) -> int:
        """The head stays, and so does a group whose replicas span hosts: one lost pod would end a whole replica."""
        group = self._group(pod_set)
        return group.min_replicas or 0 if group and group.hosts == 1 else pod_set.count

    def pod_labels(self, cluster: str, pod_set: PodSetSpec, rank: int) -> dict[str, str]:
        """`cluster` is the RayCluster's name."""
        group = self._group(pod_set)
        node_type = "worker" if group else "head"
        usual = {
            "ray.io/is-ray-node": "yes",
            "ray.io/identifier": f"{cluster}-{node_type}"[-63:],
            "app.kubernetes.io/name": "kuberay",
            "app.kubernetes.io/created-by": "kuberay-operator",
        }
        given = found_at((group or self.head_group_spec).template, ("metadata", "labels"))
        labels = {key: value for key, value in usual.items() if not (isinstance(given, dict) and key in given)}
        labels |= (group or self.head_group_spec).labels
        labels |= {"ray.io/cluster": cluster, _NODE_TYPE: node_type, _GROUP: self.group_name(pod_set)}
        if group:
            labels[_REPLICA] = str(rank // group.hosts)
        if group and group.hosts > 1:
            labels[_HOST] = str(rank % group.hosts)
            labels["ray.io/worker-group-replica-name"] = f"{group.group_name}-{rank // group.hosts}"  # really random
        return labels

    def rank_of(self, pod: Meta, pod_set: PodSetSpec) -> int | None:
        group, replica, host = self._group(pod_set), pod.labels.get(_REPLICA, ""), pod.labels.get(_HOST, "0")
        return int(replica) * group.hosts + int(host) if group and replica.isdecimal() and host.isdecimal() else None

    def with_sidecars(self, field: str, job: CustomJob, beside_head: Sequence[Json] = ()) -> list[Role]:
        """The job's roles, with the containers that KubeRay adds to the cluster's pods. Raises FieldError."""
        head, *rest = job.roles()
        roles = [head._replace(template=self._whole_head(field, job)), *rest]
        added: list[Json] = []
        if collector := self.history_server_options.collector_options:
            resources = _COLLECTOR if collector.resources is None else collector.resources
            added.append({"name": "ray-history-collector", "resources": resources})
        for index, role in enumerate(roles[: 1 + len(self.worker_group_specs)]):
            for container in [*added, *(() if index else beside_head)]:
                role = roles[index] = role._replace(template=appended(role.template, ("spec", "containers"), container))
        return roles

    def _whole_head(self, field: str, job: CustomJob) -> Json:
        template = self.head_group_spec.template
        containers = found_at(template, ("spec", "containers"))
        if not (isinstance(containers, list) and containers):
            raise FieldError(f"{field}.headGroupSpec.template.spec.containers", "is required")
        first, *rest = containers
        annotated = job.metadata.annotations.get("ray.io/ft-enabled", "").lower() == "true"
        if annotated or self.gcs_fault_tolerance_options is not None:
            first = at(f"{field}.headGroupSpec.template.spec.containers[0]", _fit_for_cleanup, first)
        if self.enable_in_tree_autoscaling:
            if (job.queue or job.suspended) and not job.elastic:
                raise FieldError(f"{field}.enableInTreeAutoscaling", f'needs the annotation {ELASTIC}: "true"')
            given = self.autoscaler_options.resources
            resources = {"requests": _AUTOSCALER, "limits": _AUTOSCALER} if given is None else given
            rest.append({"name": "autoscaler", "resources": resources})
        whole: Json = merged(template, {"spec": {"containers": [first, *rest]}})
        return whole


def _fit_for_cleanup(container: Json) -> Json:
    """The pod that clears Redis is made from the head's template after the head has gone."""
    given = decode_at(msgspec.json.encode(container), "resources", _Resources, _Resources())
    has = dict(amounts_of(given.limits | given.requests, "resources"))
    raised = {name: least for name, least in _REDIS_CLEANUP.items() if has.get(name, 0) < amount(name, least)}
    fit: Json = merged(container, {"resources": {"requests": raised}}) if raised else container
    return fit


class ClusterStatus(Wire, frozen=True):
    state: str = ""
    conditions: tuple[Condition, ...] = ()
    ready_worker_replicas: int = 0
    desired_worker_replicas: int = 0

    @property
    def healthy(self) -> bool:
        """`state` alone is not enough: it stays `ready` when pods are lost."""
        head = find(self.conditions, "HeadPodReady")
        whole = self.ready_worker_replicas >= self.desired_worker_replicas and (not head or head.status == "True")
        return self.state == "ready" and whole


class _Cluster(Wire, frozen=True):
    spec: ClusterSpec
    status: ClusterStatus = ClusterStatus()


class RunByKubeRay(CustomJob):
    """A RayCluster, or a job that makes one."""

    cluster: ClusterSpec | None

    def __init__(self, kind: Kind, data: Encoded) -> None:
        super().__init__(kind, data)
        self.elastic = is_elastic(self.metadata)

    def fewest(self, pod_set: PodSetSpec) -> int:
        return self.cluster.fewest(pod_set) if self.cluster else pod_set.count

    def rank_of(self, pod: Meta, pod_set: PodSetSpec) -> int | None:
        return self.cluster.rank_of(pod, pod_set) if self.cluster else None

    def resized(self, asked: Sequence[PodSetSpec], granted: Sequence[int], related: Related) -> bool:
        return not (self.cluster and self.cluster.as_kueue_counts(asked)) and super().resized(asked, granted, related)

    def pod_set_name(self, pod: Meta) -> str | None:
        """A worker group that its user has written anew no longer has the label of its pod set."""
        own = "head" if pod.labels.get(_NODE_TYPE) == "head" else pod.labels.get(_GROUP, "").lower()
        return super().pod_set_name(pod) or own or None

    @property
    def gang_scheduler(self) -> str:
        return ray_gangs.gang_scheduler(self.metadata, (role.template for role in self.roles()))

    def pod_group(self, pod_sets: Sequence[PodSetSpec], related: Related) -> MadeGroup | None:
        if not (self.cluster and (scheduler := self.gang_scheduler)):
            return None
        return ray_gangs.pod_group(self.metadata, scheduler, pod_sets, self.cluster.gang())

    def cleans_up(self, pod: Meta) -> bool:
        return pod.labels.get(_NODE_TYPE) == "redis-cleanup"


class RayCluster(RunByKubeRay):
    ends = False

    def __init__(self, data: Encoded) -> None:
        super().__init__(RAY_CLUSTER, data)
        found = decode(data, _Cluster)
        self.spec = self.cluster = found.spec
        self.status, self.managed_by = found.status, found.spec.managed_by
        self.request = self._spec, self.metadata.annotations
        self.active = found.status.state == "ready"

    def roles(self) -> Sequence[Role]:
        return self.spec.roles(("spec",))

    def pod_sets(self, related: Related) -> tuple[PodSetSpec, ...]:
        return pod_sets_of(self.spec.with_sidecars("spec", self))

    def expected(self, asked: Sequence[PodSetSpec], related: Related) -> Sequence[Expected]:
        return [self.spec.expected(each) for each in asked]

    @property
    def healthy(self) -> bool:
        return not self.suspended and self.status.healthy

    def pod_labels(self, pod_set: PodSetSpec, rank: int, related: Related) -> dict[str, str]:
        return self.spec.pod_labels(self.metadata.name, pod_set, rank)

    def completed(self, pod_set: PodSetSpec, template: Json, related: Related) -> Json:
        if self.queue:
            return template
        return for_batch_scheduler(self.metadata, template, self.spec.group_name(pod_set), self.spec.task_groups())

    def running_status(self, old: Json, sets: Mapping[str, Tally]) -> Json:
        return {"state": "ready" if sets else "suspended"}


def templates(manifest: Json, field: str = "spec") -> Iterator[Path]:
    return templates_at(manifest, f"{field}.headGroupSpec.template", f"{field}.workerGroupSpecs.*.template")


def advice(gang: Refusal) -> str:
    which = f"worker group {gang.where}" if gang.where else "each worker group"
    return f"lower replicas and minReplicas of {which}, to make at most {words.pods(gang.count)}"


KINDS = [
    JobKind(
        RAY_CLUSTER,
        RayCluster,
        templates,
        managed_by=MANAGED_BY,
        controller=OPERATOR,
        older_versions=("ray.io/v1alpha1",),
        elastic=True,
        read_by_owner=True,  # an autoscaled RayJob has the size of its RayCluster
        advice=advice,
    )
]
