"""MPIJob and Kubeflow's v1 training jobs: one pod set for each type of replica."""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import NamedTuple

import msgspec

from bayplan.frontends.kueue.workloads import Count, PodSetSpec
from bayplan.frontends.volcano import keys as volcano
from bayplan.jobs import made
from bayplan.jobs.base import Expected, JobKind, Path, Related, limit_of
from bayplan.jobs.custom import CustomJob, Role, Tally, all_ready, outcome_of, templates_at
from bayplan.jobs.made_groups import MadeGroup, coscheduling_group, scheduler_named, volcano_group
from bayplan.model.refusals import Refusal
from bayplan.objects.bodies import found_at
from bayplan.objects.conditions import holding
from bayplan.objects.errors import FieldError
from bayplan.objects.fields import at
from bayplan.objects.meta import Condition, Encoded, Json, Kind, Meta, Wire, decode

MPI_JOB = Kind("MPIJob", "kubeflow.org/v2beta1", "mpijobs", namespaced=True)
MPI_JOB_V1 = Kind("MPIJob", "kubeflow.org/v1", "mpijobs", namespaced=True)  # the Training Operator's
PYTORCH_JOB = Kind("PyTorchJob", "kubeflow.org/v1", "pytorchjobs", namespaced=True)
TF_JOB = Kind("TFJob", "kubeflow.org/v1", "tfjobs", namespaced=True)
XGBOOST_JOB = Kind("XGBoostJob", "kubeflow.org/v1", "xgboostjobs", namespaced=True)
PADDLE_JOB = Kind("PaddleJob", "kubeflow.org/v1", "paddlejobs", namespaced=True)
JAX_JOB = Kind("JAXJob", "kubeflow.org/v1", "jaxjobs", namespaced=True)
_PREFIX = "training.kubeflow.org/"


class Layout(NamedTuple):
    field: str
    types: tuple[str, ...]  # in the order of Kueue's pod sets


LAYOUTS = {
    MPI_JOB: Layout("mpiReplicaSpecs", ("Launcher", "Worker")),
    MPI_JOB_V1: Layout("mpiReplicaSpecs", ("Launcher", "Worker")),
    PYTORCH_JOB: Layout("pytorchReplicaSpecs", ("Master", "Worker")),
    TF_JOB: Layout("tfReplicaSpecs", ("Chief", "Master", "PS", "Worker", "Evaluator")),
    XGBOOST_JOB: Layout("xgbReplicaSpecs", ("Master", "Worker")),
    PADDLE_JOB: Layout("paddleReplicaSpecs", ("Master", "Worker")),
    JAX_JOB: Layout("jaxReplicaSpecs", ("Worker",)),
}


class _Replicas(Wire, frozen=True):
    template: Json
    replicas: Count = 1


class _Scheduling(Wire, frozen=True):
    priority_class: str = ""
    queue: str = ""
    min_available: int | None = None
    min_resources: Json | None = None
    schedule_timeout_seconds: int | None = None


class _RunPolicy(Wire, frozen=True):
    suspend: bool = False
    managed_by: str = ""
    active_deadline_seconds: Count | None = None
    scheduling_policy: _Scheduling = _Scheduling()


class _Spec(Wire, frozen=True):
    run_policy: _RunPolicy = _RunPolicy()
    launcher_creation_policy: str = ""
    run_launcher_as_worker: bool = False


class _Counts(Wire, frozen=True):
    active: Count = 0
    succeeded: Count = 0
    failed: Count = 0


class _Status(Wire, frozen=True):
    conditions: tuple[Condition, ...] | None = None
    replica_statuses: dict[str, _Counts] | None = None


class _Job(Wire, frozen=True):
    spec: _Spec
    status: _Status = _Status()


class KubeflowJob(CustomJob):
    suspend_path = ("spec", "runPolicy", "suspend")

    def __init__(self, kind: Kind, data: Encoded) -> None:
        super().__init__(kind, data)
        found, field = decode(data, _Job), LAYOUTS[kind].field
        self.spec, policy, conditions = found.spec, found.spec.run_policy, found.status.conditions or ()
        self.managed_by, self.priority_class = policy.managed_by, policy.scheduling_policy.priority_class
        self.run_limit = limit_of(policy.active_deadline_seconds)
        self.outcome = outcome_of(conditions, self.success)
        # Until its operator says that it runs, the counts may be those of the run before an eviction.
        self._running = not self.suspended and bool(holding(conditions, "Running"))
        self._counts = {name.lower(): each for name, each in (found.status.replica_statuses or {}).items()}
        self.active = any(each.active for each in self._counts.values())
        self.has_ended_pods = any(each.succeeded or each.failed for each in self._counts.values())
        given = self._spec.get(field)
        if not isinstance(given, dict):
            raise FieldError(f"spec.{field}", "is required, as a map from each type of replica to its spec")
        self._replicas = {name: at(f"spec.{field}.{name}", _read_replicas, spec) for name, spec in given.items()}

    def roles(self) -> Sequence[Role]:
        """The operators take a type's name in any case."""
        field, types = LAYOUTS[self.kind]
        return [
            Role(name.lower(), each.replicas, ("spec", field, name, "template"), each.template)
            for known in types
            for name, each in self._replicas.items()
            if name.lower() == known.lower()
        ]

    def pod_sets(self, related: Related) -> tuple[PodSetSpec, ...]:
        field, types = LAYOUTS[self.kind]
        for name in self._replicas:
            if name.lower() not in map(str.lower, types):
                raise FieldError(f"spec.{field}.{name}", f"unknown type of replica; there are {', '.join(types)}")
        return super().pod_sets(related)

    def expected(self, asked: Sequence[PodSetSpec], related: Related) -> Sequence[Expected]:
        """A replica that has succeeded is not replaced. Its quota stays, since all run again after an eviction."""
        expected = []
        for each in asked:
            counts = self._counts.get(each.name)
            left = max(0, each.count - (counts.succeeded if counts else 0))
            # Only this launcher is made late. Other pods that must wait do so in an init container.
            late = each.name == "launcher" and self.spec.launcher_creation_policy == "WaitForWorkersReady"
            expected.append(Expected(left if self._running else each.count, 0 if late and not counts else left))
        return expected

    @property
    def healthy(self) -> bool:
        counts = ((self._counts.get(name.lower(), _Counts()), each.replicas) for name, each in self._replicas.items())
        return self._running and all(has.active + has.succeeded >= replicas for has, replicas in counts)

    def pod_labels(self, pod_set: PodSetSpec, rank: int, related: Related) -> dict[str, str]:
        role, meta = pod_set.name, self.metadata
        own, of_job = {"job-name": meta.name}, {}
        if self.kind is MPI_JOB:
            own |= {"operator-name": "mpi-operator", "job-role": role}
            if role == "worker" or self.spec.run_launcher_as_worker:
                own["replica-index"] = str(rank + self._first_index(role))
            if role == "launcher":
                of_job = made.job_labels(meta.namespace, f"{meta.name}-launcher")
        else:
            own |= {"operator-name": f"{self.kind.name.lower()}-controller", "replica-type": role}
            if self.kind is not MPI_JOB_V1:
                own["replica-index"] = str(rank)
            if self._leads(role, rank):
                own["job-role"] = "master"
        return {f"{_PREFIX}{key}": value for key, value in own.items()} | of_job

    def _leads(self, role: str, rank: int) -> bool:
        leaders = {"chief", "master", "launcher"} & set(map(str.lower, self._replicas))
        if leaders or self.kind in (XGBOOST_JOB, PADDLE_JOB):
            return role in leaders
        return role == "worker" and rank == 0

    def _first_index(self, role: str) -> int:
        return int(role == "worker" and self.spec.run_launcher_as_worker)

    def rank_of(self, pod: Meta, pod_set: PodSetSpec) -> int | None:
        index = pod.labels.get(f"{_PREFIX}replica-index", "")
        if self._first_index(pod_set.name) and index.isdecimal():
            return int(index) - 1
        return super().rank_of(pod, pod_set)

    @property
    def _volcano_queue(self) -> str:
        annotated = self.metadata.annotations.get(volcano.QUEUE_NAME, "") if self.kind is MPI_JOB else ""
        return self.spec.run_policy.scheduling_policy.queue or annotated

    @property
    def gang_scheduler(self) -> str:
        named = scheduler_named(role.template for role in self.roles())
        return named or (volcano.VOLCANO if self._volcano_queue else "")

    def pod_group(self, pod_sets: Sequence[PodSetSpec], related: Related) -> MadeGroup | None:
        """Where it gives no `minResources`, the operator's are what its pods ask for anyway."""
        if not (scheduler := self.gang_scheduler):
            return None
        meta, policy, mpi = self.metadata, self.spec.run_policy.scheduling_policy, self.kind is MPI_JOB
        minimum = sum(each.count for each in pod_sets) if policy.min_available is None else policy.min_available
        spec: Json = {"minMember": minimum, "minResources": policy.min_resources}
        if scheduler != volcano.VOLCANO:
            return coscheduling_group(
                meta, meta.name, spec | {"scheduleTimeoutSeconds": policy.schedule_timeout_seconds}
            )
        of_pods = (found_at(role.template, ("spec", "priorityClassName")) for role in self.roles() if mpi)
        priority_class = policy.priority_class or next(filter(None, of_pods), "")
        spec |= {"queue": self._volcano_queue, "priorityClassName": priority_class}
        return volcano_group(meta, meta.name, spec, scheduler=scheduler, inherits=not mpi)

    def running_status(self, old: Json, sets: Mapping[str, Tally]) -> Json:
        types = {name: sets[name.lower()].pods for name in LAYOUTS[self.kind].types if name.lower() in sets}
        ready = all_ready(sets)
        return {"replicaStatuses": {name: {"active": pods} for name, pods in types.items() if pods or ready} or None}


def _read_replicas(spec: object) -> _Replicas:
    return decode(msgspec.json.encode(spec), _Replicas)


def templates(kind: Kind, manifest: Json) -> Iterator[Path]:
    return templates_at(manifest, f"spec.{LAYOUTS[kind].field}.*.template")


def _advice(gang: Refusal) -> str:
    return f"set its {gang.where or 'worker'} replicas to {gang.count:,} or less, as its pods must all run together"


KINDS = [
    JobKind(
        kind,
        partial(KubeflowJob, kind),
        partial(templates, kind),
        KubeflowJob.suspend_path,
        managed_by=() if kind is MPI_JOB_V1 else ("spec", "runPolicy", "managedBy"),
        controller="kubeflow.org/mpi-operator" if kind is MPI_JOB else "kubeflow.org/training-operator",
        in_place_of=MPI_JOB if kind is MPI_JOB_V1 else None,
        advice=_advice,
    )
    for kind in LAYOUTS
]
