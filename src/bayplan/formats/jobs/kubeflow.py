"""MPIJob and Kubeflow's v1 training jobs: one pod set for each type of replica."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import msgspec

from bayplan.formats import kinds
from bayplan.formats.errors import FieldError
from bayplan.formats.fields import at
from bayplan.formats.jobs.base import Outcome, Related
from bayplan.formats.jobs.custom import CustomJob, Path, Role, limit_of, outcome_of, templates_at
from bayplan.formats.kueue.workloads import Count, PodSetSpec
from bayplan.formats.meta import Condition, Encoded, Json, Kind, Wire, decode
from bayplan.model.clock import Millis


class Layout(NamedTuple):
    field: str
    types: tuple[str, ...]  # in the order of Kueue's pod sets


LAYOUTS = {
    kinds.MPI_JOB: Layout("mpiReplicaSpecs", ("Launcher", "Worker")),
    kinds.PYTORCH_JOB: Layout("pytorchReplicaSpecs", ("Master", "Worker")),
    kinds.TF_JOB: Layout("tfReplicaSpecs", ("Chief", "Master", "PS", "Worker", "Evaluator")),
    kinds.XGBOOST_JOB: Layout("xgbReplicaSpecs", ("Master", "Worker")),
    kinds.PADDLE_JOB: Layout("paddleReplicaSpecs", ("Master", "Worker")),
    kinds.JAX_JOB: Layout("jaxReplicaSpecs", ("Worker",)),
}


class _Replicas(Wire, frozen=True):
    template: Json
    replicas: Count = 1


class _Scheduling(Wire, frozen=True):
    priority_class: str = ""


class _RunPolicy(Wire, frozen=True):
    suspend: bool = False
    managed_by: str = ""
    active_deadline_seconds: Count | None = None
    scheduling_policy: _Scheduling = _Scheduling()


class _Spec(Wire, frozen=True):
    run_policy: _RunPolicy = _RunPolicy()
    launcher_creation_policy: str = ""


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
    __slots__ = ("_conditions", "_counts", "_replicas", "spec")
    suspend_path = ("spec", "runPolicy", "suspend")

    def __init__(self, kind: Kind, data: Encoded) -> None:
        super().__init__(kind, data)
        found, field = decode(data, _Job), LAYOUTS[kind].field
        self.spec = found.spec
        self._conditions = found.status.conditions or ()
        self._counts = tuple((found.status.replica_statuses or {}).values())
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

    @property
    def active(self) -> bool:
        return any(each.active for each in self._counts)

    @property
    def outcome(self) -> Outcome | None:
        return outcome_of(self._conditions, "Succeeded")

    @property
    def managed_by(self) -> str:
        return self.spec.run_policy.managed_by

    @property
    def priority_class(self) -> str:
        return self.spec.run_policy.scheduling_policy.priority_class

    @property
    def run_limit(self) -> Millis | None:
        return limit_of(self.spec.run_policy.active_deadline_seconds)

    @property
    def staged(self) -> bool:
        """Otherwise all pods are made at once, and those that must wait do so in an init container."""
        return self.spec.launcher_creation_policy == "WaitForWorkersReady"

    @property
    def makes_pods(self) -> bool:
        """A replica that has succeeded is not replaced. Its quota stays, since all run again after an eviction."""
        return not any(each.succeeded for each in self._counts)

    @property
    def has_ended_pods(self) -> bool:
        return any(each.succeeded or each.failed for each in self._counts)


def _read_replicas(spec: object) -> _Replicas:
    return decode(msgspec.json.encode(spec), _Replicas)


def templates(kind: Kind, manifest: Json) -> Iterator[Path]:
    return templates_at(manifest, f"spec.{LAYOUTS[kind].field}.*.template")
