"""RayCluster: a head, and one pod set for each group of workers."""

from collections.abc import Iterator, Sequence

import msgspec

from bayplan.formats import kinds
from bayplan.formats.bodies import found_at
from bayplan.formats.errors import FieldError
from bayplan.formats.fields import at
from bayplan.formats.jobs.base import Outcome, Related
from bayplan.formats.jobs.custom import CustomJob, Path, Role, pod_sets_of, templates_at
from bayplan.formats.kueue.workloads import Count, PodSetSpec
from bayplan.formats.merging import merged
from bayplan.formats.meta import Encoded, Json, Meta, Wire, decode
from bayplan.formats.resources import ResourceList, amounts_of
from bayplan.model.quantity import amount

ELASTIC = "kueue.x-k8s.io/elastic-job"

_AUTOSCALER = {"cpu": "500m", "memory": "512Mi"}
_REDIS_CLEANUP = {"cpu": "200m", "memory": "256Mi"}


class _Resources(Wire, frozen=True):
    requests: ResourceList = {}
    limits: ResourceList = {}


class _Container(Wire, frozen=True):
    resources: _Resources = _Resources()


class _Head(Wire, frozen=True):
    template: Json


class _Group(Wire, frozen=True):
    group_name: str
    template: Json
    replicas: Count = 0
    num_of_hosts: Count = 1


class _Autoscaler(Wire, frozen=True):
    resources: Json | None = None


class ClusterSpec(Wire, frozen=True):
    head_group_spec: _Head
    worker_group_specs: tuple[_Group, ...] = ()
    enable_in_tree_autoscaling: bool = False
    autoscaler_options: _Autoscaler = _Autoscaler()
    gcs_fault_tolerance_options: Json | None = None
    suspend: bool = False
    managed_by: str = ""

    def roles(self, path: Path) -> list[Role]:
        head = Role("head", 1, (*path, "headGroupSpec", "template"), self.head_group_spec.template)
        return [head] + [
            Role(
                group.group_name.lower(),
                group.replicas * max(1, group.num_of_hosts),
                (*path, "workerGroupSpecs", index, "template"),
                group.template,
            )
            for index, group in enumerate(self.worker_group_specs)
        ]

    def whole_head(self, field: str, job: CustomJob, sidecars: Sequence[Json] = ()) -> Json:
        """The head's template with what KubeRay adds to it. Raises FieldError."""
        template = self.head_group_spec.template
        containers = found_at(template, ("spec", "containers"))
        if not (isinstance(containers, list) and containers):
            raise FieldError(f"{field}.headGroupSpec.template.spec.containers", "is required")
        first, *rest = containers
        if (
            self.gcs_fault_tolerance_options is not None
            or job.metadata.annotations.get("ray.io/ft-enabled", "").lower() == "true"
        ):
            first = at(f"{field}.headGroupSpec.template.spec.containers[0]", _fit_for_cleanup, first)
        if self.enable_in_tree_autoscaling:
            if (job.queue or job.suspended) and not job.elastic:
                raise FieldError(f"{field}.enableInTreeAutoscaling", f'needs the annotation {ELASTIC}: "true"')
            given = self.autoscaler_options.resources
            resources = {"requests": _AUTOSCALER, "limits": _AUTOSCALER} if given is None else given
            rest.append({"name": "autoscaler", "resources": resources})
        whole: Json = merged(template, {"spec": {"containers": [first, *rest, *sidecars]}})
        return whole


def _fit_for_cleanup(container: Json) -> Json:
    """The pod that clears Redis is made from the head's template after the head has gone."""
    given = decode(msgspec.json.encode(container), _Container).resources
    has = dict(amounts_of(given.limits | given.requests, "resources"))
    raised = {name: least for name, least in _REDIS_CLEANUP.items() if has.get(name, 0) < amount(name, least)}
    fit: Json = merged(container, {"resources": {"requests": raised}}) if raised else container
    return fit


def is_elastic(job: Meta) -> bool:
    return job.annotations.get(ELASTIC) == "true"


class _Status(Wire, frozen=True):
    state: str = ""


class _Cluster(Wire, frozen=True):
    spec: ClusterSpec
    status: _Status = _Status()


class RayCluster(CustomJob):
    __slots__ = ("spec", "status")

    def __init__(self, data: Encoded) -> None:
        super().__init__(kinds.RAY_CLUSTER, data)
        found = decode(data, _Cluster)
        self.spec, self.status = found.spec, found.status

    def roles(self) -> Sequence[Role]:
        return self.spec.roles(("spec",))

    def pod_sets(self, related: Related) -> tuple[PodSetSpec, ...]:
        head, *workers = self.roles()
        return pod_sets_of([head._replace(template=self.spec.whole_head("spec", self)), *workers])

    @property
    def request(self) -> object:
        return self._spec, self.metadata.annotations

    @property
    def active(self) -> bool:
        return self.status.state == "ready"

    @property
    def outcome(self) -> Outcome | None:
        """It runs until it is deleted."""
        return None

    @property
    def managed_by(self) -> str:
        return self.spec.managed_by

    @property
    def elastic(self) -> bool:
        return is_elastic(self.metadata)


def templates(manifest: Json, field: str = "spec") -> Iterator[Path]:
    return templates_at(manifest, f"{field}.headGroupSpec.template", f"{field}.workerGroupSpecs.*.template")
