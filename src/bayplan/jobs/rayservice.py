"""RayService: the pod sets of its RayCluster. While it is upgraded, KubeRay runs the old cluster beside the new."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial

from bayplan.frontends.kueue.workloads import PodSetSpec
from bayplan.jobs import raycluster
from bayplan.jobs.base import MANAGED_BY, Expected, JobKind, Related, Steering, Step, covers, template_changes
from bayplan.jobs.custom import Role, Tally, all_ready, pod_sets_of
from bayplan.jobs.raycluster import RAY_CLUSTER, ClusterSpec, RayCluster, RunByKubeRay
from bayplan.objects.bodies import found_at
from bayplan.objects.conditions import holding
from bayplan.objects.errors import FieldError
from bayplan.objects.meta import Condition, Encoded, Json, Kind, Wire, decode

RAY_SERVICE = Kind("RayService", "ray.io/v1", "rayservices", namespaced=True)
_CLUSTER = ("spec", "rayClusterConfig")
_FIELD = ".".join(_CLUSTER)


class _Strategy(Wire, frozen=True):
    type: str = ""


class _Spec(Wire, frozen=True):
    ray_cluster_config: ClusterSpec
    upgrade_strategy: _Strategy = _Strategy()
    suspend: bool = False  # its user's own switch, from KubeRay 1.7: it deletes the clusters
    managed_by: str = ""


class _Serving(Wire, frozen=True):
    ray_cluster_name: str = ""


class _Status(Wire, frozen=True):
    conditions: tuple[Condition, ...] = ()
    active_service_status: _Serving = _Serving()
    pending_service_status: _Serving = _Serving()


class _Service(Wire, frozen=True):
    spec: _Spec
    status: _Status = _Status()


class RayService(RunByKubeRay):
    cluster: ClusterSpec
    suspend_path, ends, has_side_pods = (*_CLUSTER, "suspend"), False, True

    def __init__(self, data: Encoded) -> None:
        super().__init__(RAY_SERVICE, data)
        found = decode(data, _Service)
        self.spec, status = found.spec, found.status
        self.cluster, self.managed_by = found.spec.ray_cluster_config, found.spec.managed_by
        self._names = status.active_service_status.ray_cluster_name, status.pending_service_status.ray_cluster_name
        self.request = self._spec, self.metadata.annotations, self._names
        self.active = bool(holding(status.conditions, "Ready"))

    def roles(self) -> Sequence[Role]:
        return self.cluster.roles(_CLUSTER)

    def _clusters(self, related: Related) -> Iterator[RayCluster]:
        """The active RayCluster, and then the one that is to replace it."""
        for name in self._names:
            child = related.get((RAY_CLUSTER, f"{self.metadata.namespace}/{name}"))
            owner = child.metadata.controller if child else None
            if child and owner and owner.uid == self.metadata.uid and not child.metadata.deletion_timestamp:
                yield child

    def _running(self, related: Related) -> list[ClusterSpec]:
        """What its size follows. The autoscaler changes the clusters, and not the service."""
        follow = self.elastic and not self.suspended
        return [each.spec for each in self._clusters(related) if follow and not each.suspended] or [self.cluster]

    def pod_sets(self, related: Related) -> tuple[PodSetSpec, ...]:
        if self.spec.suspend and self.suspended:
            raise FieldError("spec.suspend", "is true, so KubeRay would make no pods")
        sizes: Counter[str] = Counter()
        for cluster in self._running(related):
            sizes.update({role.name: role.pods for role in cluster.roles(())})
        roles = self.cluster.with_sidecars(_FIELD, self)
        return pod_sets_of([role._replace(pods=sizes.get(role.name, role.pods)) for role in roles])

    def expected(self, asked: Sequence[PodSetSpec], related: Related) -> Sequence[Expected]:
        """A Workload that has grown for an upgrade keeps room for the second cluster, which is never waited for."""
        running, declared = self._running(related), {role.name: role.pods for role in self.roles()}
        found = []
        for each in asked:
            due = min(each.count, sum(cluster.expected(each).now for cluster in running))
            grown = not self.elastic and each.count > declared.get(each.name, each.count)
            due = min(due, declared[each.name]) if grown else due
            found.append(Expected(each.count if grown else due, due))
        return found

    @property
    def healthy(self) -> bool:
        return self.active and not self.suspended

    def resized(self, asked: Sequence[PodSetSpec], granted: Sequence[int], related: Related) -> bool:
        return super().resized(asked, granted, related) or self.reshaped(asked, related)

    def reshaped(self, asked: Sequence[PodSetSpec], related: Related) -> bool:
        """An upgrade to larger pods counts, since they cannot run on the quota of the smaller ones."""
        if self.spec.suspend or super().reshaped(asked, related):
            return True
        return not all(
            covers(old.template, new.template) for old, new in zip(asked, self.pod_sets(related), strict=True)
        )

    def pod_labels(self, pod_set: PodSetSpec, rank: int, related: Related) -> dict[str, str]:
        """Its cluster's name ends at random, so no rule can name it, and the service's own will do."""
        return self.cluster.pod_labels(self.metadata.name, pod_set, rank)

    def follow_up(self, related: Related, steerings: Callable[[], Sequence[tuple[str, Steering]]]) -> Step | None:
        """From 1.7, KubeRay passes `suspend` on only to a cluster that it is creating."""
        clusters = list(self._clusters(related))
        if self.suspended:
            return next(filter(None, (each.stop() for each in clusters)), None)
        return self._steer_again(dict(steerings())) or (self._resume(clusters[-1]) if clusters else None)

    def _steer_again(self, steerings: Mapping[str, Steering]) -> Step | None:
        """`kubectl apply` replaces the worker groups whole. Without its flavor's tolerations, no new worker fits."""
        lost = [
            each
            for each in pod_sets_of(self.roles())
            if (steering := steerings.get(each.name))
            and template_changes(each.template, each.template, Steering(0, tolerations=steering.tolerations))
        ]
        changes = self._steered(lost, [steerings[each.name] for each in lost]) if lost else None
        return Step(self.kind, self.metadata, changes) if changes else None

    def _resume(self, newest: RayCluster) -> Step | None:
        """Unless KubeRay is about to replace it, which it does when the templates differ and upgrades are allowed."""
        if not newest.suspended:
            return None
        own = pod_sets_of(self.roles())
        if self.spec.upgrade_strategy.type != "None" and _marks(self.roles()) != _marks(newest.roles()):
            return None
        return newest.start(own, [Steering(0)] * len(own))

    def running_status(self, old: Json, sets: Mapping[str, Tally]) -> Json:
        ready = {"type": "Ready", "status": str(bool(sets) and all_ready(sets))}
        return {"conditions": [ready]}


def _marks(roles: Sequence[Role]) -> list[object]:
    """What an admission changes in the templates, as far as KubeRay compares it."""
    return [(role.template.get("metadata") or {}, found_at(role.template, ("spec", "nodeSelector"))) for role in roles]


KINDS = [
    JobKind(
        RAY_SERVICE,
        RayService,
        partial(raycluster.templates, field=_FIELD),
        suspend=RayService.suspend_path,
        managed_by=MANAGED_BY,
        controller=raycluster.OPERATOR,
        elastic=True,
        advice=raycluster.advice,
    )
]
