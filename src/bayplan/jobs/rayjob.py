"""RayJob: a RayCluster's pod sets, and then the pod that submits the work to it."""

from collections.abc import Iterator, Mapping, Sequence

from bayplan.frontends.kueue.workloads import Count, PodSetSpec
from bayplan.jobs import made, raycluster
from bayplan.jobs.base import MANAGED_BY, Expected, JobKind, Outcome, Path, Related, limit_of
from bayplan.jobs.custom import Role, Tally, all_ready, pod_sets_of, templates_at
from bayplan.jobs.ray_task_groups import TaskGroup, for_batch_scheduler
from bayplan.jobs.raycluster import RAY_CLUSTER, ClusterSpec, ClusterStatus, RayCluster, RunByKubeRay
from bayplan.model.clock import Millis
from bayplan.objects.bodies import found_at
from bayplan.objects.conditions import PAST_DEADLINE
from bayplan.objects.errors import FieldError
from bayplan.objects.meta import Encoded, Json, Kind, Wire, decode

RAY_JOB = Kind("RayJob", "ray.io/v1", "rayjobs", namespaced=True)
_SUBMITTER_GROUP = "submittergroup"
_ENDED = ("SUCCEEDED", "FAILED", "STOPPED")
_SUBMITTER: Json = {
    "name": "ray-job-submitter",
    "resources": {"requests": {"cpu": "500m", "memory": "200Mi"}, "limits": {"cpu": "1", "memory": "1Gi"}},
}


class _Spec(Wire, frozen=True):
    ray_cluster_spec: ClusterSpec | None = None
    cluster_selector: dict[str, str] = {}
    submission_mode: str = "K8sJobMode"
    submitter_pod_template: Json | None = None
    shutdown_after_job_finishes: bool = False
    active_deadline_seconds: Count | None = None
    suspend: bool = False
    managed_by: str = ""


class _Status(Wire, frozen=True):
    job_deployment_status: str = ""
    job_status: str = ""
    reason: str = ""
    message: str = ""
    ray_cluster_name: str = ""
    ray_cluster_status: ClusterStatus = ClusterStatus()


class _Job(Wire, frozen=True):
    spec: _Spec
    status: _Status = _Status()


class RayJob(RunByKubeRay):
    def __init__(self, data: Encoded) -> None:
        super().__init__(RAY_JOB, data)
        found = decode(data, _Job)
        self.spec, self.status = spec, status = found.spec, found.status
        self.cluster, self.managed_by, stage = spec.ray_cluster_spec, spec.managed_by, status.job_deployment_status
        self.request = self._spec, self.metadata.annotations, status.ray_cluster_name
        self.exempt = bool(spec.cluster_selector)  # it runs on a RayCluster that is already there
        self.run_limit = limit_of(spec.active_deadline_seconds)
        self.active = stage not in ("", "Suspended", "ValidationFailed")
        if stage in ("Complete", "Failed", "ValidationFailed"):
            reason = "Succeeded" if status.job_status == "SUCCEEDED" else "Failed"
            self.outcome = Outcome(reason, status.message, status.reason == PAST_DEADLINE)

    def roles(self) -> Sequence[Role]:
        if not (cluster := self.cluster):
            return []
        roles = cluster.roles(("spec", "rayClusterSpec"))
        if self.spec.submission_mode == "K8sJobMode":
            template = self.spec.submitter_pod_template or _default_submitter(roles[0].template)
            roles.append(Role("submitter", 1, ("spec", "submitterPodTemplate"), template))
        return roles

    def pod_sets(self, related: Related) -> tuple[PodSetSpec, ...]:
        if not (cluster := self.cluster):
            raise FieldError("spec.rayClusterSpec", "is required")
        if (self.queue or self.suspended) and not self.spec.shutdown_after_job_finishes:
            raise FieldError("spec.shutdownAfterJobFinishes", "must be true, or KubeRay cannot suspend it")
        sidecars = [_SUBMITTER] if self.spec.submission_mode == "SidecarMode" else []
        head, *rest = cluster.with_sidecars("spec.rayClusterSpec", self, sidecars)
        scaled = {role.name: role.pods for role in self._as_scaled(cluster, related).roles(())}
        return pod_sets_of([head, *(role._replace(pods=scaled.get(role.name, role.pods)) for role in rest)])

    def _as_scaled(self, cluster: ClusterSpec, related: Related) -> ClusterSpec:
        """The autoscaler changes the RayCluster that was made for the job, and not the job."""
        child = related.get((RAY_CLUSTER, f"{self.metadata.namespace}/{self.status.ray_cluster_name}"))
        follow = isinstance(child, RayCluster) and cluster.enable_in_tree_autoscaling and not self.suspended
        return child.spec if child and follow else cluster

    def expected(self, asked: Sequence[PodSetSpec], related: Related) -> Sequence[Expected]:
        """The submitter is made once the cluster is ready, and only then is the job `Running`."""
        if not self.cluster:
            return super().expected(asked, related)
        cluster, status = self._as_scaled(self.cluster, related), self.status
        submits = status.job_deployment_status == "Running" and status.job_status not in _ENDED
        return [
            Expected(each.count, each.count * submits) if each.name == "submitter" else cluster.expected(each)
            for each in asked
        ]

    @property
    def healthy(self) -> bool:
        status = self.status
        running = (status.job_deployment_status, status.job_status) == ("Running", "RUNNING")
        return running and not self.suspended and status.ray_cluster_status.healthy

    def pod_labels(self, pod_set: PodSetSpec, rank: int, related: Related) -> dict[str, str]:
        """Its cluster's name ends at random, so no rule can name it, and the job's own will do."""
        meta, cluster = self.metadata, self.cluster
        if pod_set.name == "submitter" or not cluster:
            return made.job_labels(meta.namespace, meta.name)
        return cluster.pod_labels(meta.name, pod_set, rank)

    def completed(self, pod_set: PodSetSpec, template: Json, related: Related) -> Json:
        if self.queue or not (cluster := self.cluster):
            return template
        submitter = self.spec.submitter_pod_template or _default_submitter(cluster.head_group_spec.template)
        groups = [*cluster.task_groups(), TaskGroup(_SUBMITTER_GROUP, 1, submitter)]
        name = _SUBMITTER_GROUP if pod_set.name == "submitter" else cluster.group_name(pod_set)
        return for_batch_scheduler(self.metadata, template, name, groups)

    def running_status(self, old: Json, sets: Mapping[str, Tally]) -> Json:
        started = all_ready(sets) or old.get("jobDeploymentStatus") == "Running"
        return {"jobDeploymentStatus": "Suspended" if not sets else "Running" if started else "Initializing"}

    def final_status(self, old: Json, failure: str | None, now: Millis) -> Json:
        states = ("Failed", "FAILED") if failure else ("Complete", "SUCCEEDED")
        return {"jobDeploymentStatus": states[0], "jobStatus": states[1], "message": failure}


def _default_submitter(head: Json) -> Json:
    """As KubeRay would make it, but for the head's scheduler."""
    container = _SUBMITTER | {"image": found_at(head, ("spec", "containers", 0, "image")) or ""}
    scheduler = found_at(head, ("spec", "schedulerName"))
    spec = {"containers": [container], "restartPolicy": "Never"}
    return {"spec": spec | ({"schedulerName": scheduler} if scheduler else {})}


def templates(manifest: Json) -> Iterator[Path]:
    yield from raycluster.templates(manifest, "spec.rayClusterSpec")
    yield from templates_at(manifest, "spec.submitterPodTemplate")


KINDS = [
    JobKind(
        RAY_JOB,
        RayJob,
        templates,
        managed_by=MANAGED_BY,
        controller=raycluster.OPERATOR,
        elastic=True,
        advice=raycluster.advice,
    )
]
