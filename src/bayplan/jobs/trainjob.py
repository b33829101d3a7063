"""TrainJob: the JobSet of its runtime, sized by the job and steered through `runtimePatches`."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any, Literal

from msgspec.structs import replace

from bayplan.frontends.kueue.workloads import Count, PodSetSpec
from bayplan.frontends.volcano import keys as volcano
from bayplan.jobs.base import MANAGED_BY, JobKind, Marks, Related, Steering, Step, limit_of, template_changes
from bayplan.jobs.custom import pod_sets_of
from bayplan.jobs.jobset import RunByJobSet, roles_of
from bayplan.jobs.made_groups import MadeGroup, coscheduling_group, volcano_group
from bayplan.jobs.replicated_jobs import JobCounts, JobSetSpec, ReplicatedJob, ReplicatedJobs
from bayplan.model.refusals import Refusal
from bayplan.objects.bodies import found_at
from bayplan.objects.defaulting import MissingReference
from bayplan.objects.errors import FieldError
from bayplan.objects.merging import merged, nested
from bayplan.objects.meta import Condition, Encoded, Json, Kind, Wire, decode, decode_at

TRAIN_JOB = Kind("TrainJob", "trainer.kubeflow.org/v1alpha1", "trainjobs", namespaced=True)
TRAINING_RUNTIME = Kind("TrainingRuntime", TRAIN_JOB.api_version, "trainingruntimes", namespaced=True)
CLUSTER_TRAINING_RUNTIME = Kind("ClusterTrainingRuntime", TRAIN_JOB.api_version, "clustertrainingruntimes", False)
_MANAGER = "kueue.x-k8s.io/manager"
_STEP = "trainer.kubeflow.org/trainjob-ancestor-step"
_SINGLE_STEPS = ("trainer", "dataset-initializer", "model-initializer")
_PATCHED_JOBS = ("trainingRuntimeSpec", "template", "spec", "replicatedJobs")
_POD_TEMPLATE = ("template", "spec", "template")
_MERGED_BY_NAME = ("containers", "initContainers", "volumes", "imagePullSecrets", "schedulingGates", "env")


class _Mpi(Wire, frozen=True):
    run_launcher_as_node: bool = False


class _Policy(Wire, frozen=True):
    num_nodes: Count = 1
    mpi: _Mpi | None = None


class _JobSetTemplate(Wire, frozen=True):
    spec: JobSetSpec
    metadata: Marks = Marks()


class _GroupPolicy(Wire, frozen=True):
    coscheduling: Json | None = None
    volcano: Json | None = None


class Runtime(Wire, frozen=True):
    template: _JobSetTemplate
    ml_policy: _Policy | None = None
    pod_group_policy: _GroupPolicy | None = None


def read_runtime(data: Encoded) -> Runtime:
    return decode_at(data, "spec", Runtime)


class _Reference(Wire, frozen=True):
    name: str
    kind: Literal["ClusterTrainingRuntime", "TrainingRuntime"] = "ClusterTrainingRuntime"


class _Trainer(Wire, frozen=True):
    num_nodes: Count | None = None
    resources_per_node: Json = {}


class _Spec(Wire, frozen=True):
    runtime_ref: _Reference
    trainer: _Trainer = _Trainer()
    runtime_patches: tuple[Json, ...] = ()
    pod_template_overrides: tuple[Json, ...] = ()
    active_deadline_seconds: Count | None = None
    suspend: bool = False
    managed_by: str = ""


class _Status(Wire, frozen=True):
    conditions: tuple[Condition, ...] = ()
    jobs_status: tuple[JobCounts, ...] = ()


class _Job(Wire, frozen=True):
    spec: _Spec
    status: _Status = _Status()


class TrainJob(RunByJobSet):
    success, counted_in = "Complete", "jobsStatus"

    def __init__(self, data: Encoded) -> None:
        super().__init__(TRAIN_JOB, data)
        found = decode(data, _Job)
        self.spec, self.status = found.spec, found.status
        self.managed_by, self.run_limit = self.spec.managed_by, limit_of(self.spec.active_deadline_seconds)
        self._read_status(self.status.conditions, self.status.jobs_status)
        self._made: tuple[Runtime | None, ReplicatedJobs] | None = None

    def pod_sets(self, related: Related) -> tuple[PodSetSpec, ...]:
        if self.spec.pod_template_overrides:
            raise FieldError("spec.podTemplateOverrides", "is not supported; Trainer 2.2 has runtimePatches instead")
        if not self._runtime(related):
            raise MissingReference(f"{self.spec.runtime_ref.kind} {self.spec.runtime_ref.name}")
        return pod_sets_of(roles_of(self.replicated(related).spec))

    def _runtime(self, related: Related) -> Runtime | None:
        reference = self.spec.runtime_ref
        if reference.kind == TRAINING_RUNTIME.name:
            return related.get((TRAINING_RUNTIME, f"{self.metadata.namespace}/{reference.name}"))
        return related.get((CLUSTER_TRAINING_RUNTIME, reference.name))

    def replicated(self, related: Related) -> ReplicatedJobs:
        """The JobSet that Trainer makes for it, which has its name. Without a runtime, that has no Jobs."""
        runtime = self._runtime(related)
        if not self._made or self._made[0] is not runtime:
            spec, meta = JobSetSpec(), self.metadata
            if runtime:
                jobs = tuple(self._job(job, runtime) for job in runtime.template.spec.replicated_jobs)
                spec = replace(runtime.template.spec, replicated_jobs=jobs)
                meta = replace(meta, annotations=self._job_set_marks(runtime).annotations)
            self._made = runtime, ReplicatedJobs(meta, spec, self.status.jobs_status)
        return self._made[1]

    def _job_set_marks(self, runtime: Runtime) -> Marks:
        patches = (found_at(patch, _PATCHED_JOBS[:2]) for patch in self.spec.runtime_patches)
        return _annotated(runtime.template.metadata, patches)

    def _job(self, job: ReplicatedJob, runtime: Runtime) -> ReplicatedJob:
        each, given = self._count(job, runtime), job.template
        spec = replace(given.spec, template=self._template(job, runtime), parallelism=each, completions=each)
        template = replace(given, spec=spec, metadata=_annotated(given.metadata, self._patches_of(job.name)))
        single = given.metadata.labels.get(_STEP) in _SINGLE_STEPS
        return replace(job, template=template, replicas=1 if single else job.replicas)

    def _count(self, job: ReplicatedJob, runtime: Runtime) -> int:
        step, policy, nodes = job.template.metadata.labels.get(_STEP), runtime.ml_policy, self.spec.trainer.num_nodes
        each = policy.num_nodes if policy and step == "trainer" else job.template.spec.parallelism
        if nodes is not None and policy and policy.mpi:
            if job.name == "node":
                each = max(1, nodes - 1) if policy.mpi.run_launcher_as_node else nodes
        elif nodes is not None and step == "trainer":
            each = nodes
        return each

    def _template(self, job: ReplicatedJob, runtime: Runtime) -> Json:
        template = job.template.spec.template
        for patch in self._patches_of(job.name):
            if isinstance(found := found_at(patch, _POD_TEMPLATE[1:]), dict):
                template = _patched(template, found)
        resources, policy = self.spec.trainer.resources_per_node, runtime.ml_policy
        peer_of_launcher = policy and policy.mpi and policy.mpi.run_launcher_as_node and job.name == "node"
        trains = job.template.metadata.labels.get(_STEP) == "trainer" or peer_of_launcher
        containers = found_at(template, ("spec", "containers"))
        if resources and trains and isinstance(containers, list):
            patch = {"resources": resources}  # merged, as since Trainer 2.3; 2.2 drops the runtime's other resources
            sized = [merged(c, patch) if found_at(c, ("name",)) == "node" else c for c in containers]
            template = merged(template, {"spec": {"containers": sized}})
        return template

    def _patches_of(self, name: str) -> Iterator[Json]:
        """The runtime patches of one replicated Job's template."""
        for patch in self.spec.runtime_patches:
            jobs = found_at(patch, _PATCHED_JOBS)
            for job in jobs if isinstance(jobs, list) else ():
                if found_at(job, ("name",)) == name and isinstance(found := found_at(job, ("template",)), dict):
                    yield found

    def pod_group(self, pod_sets: Sequence[PodSetSpec], related: Related) -> MadeGroup | None:
        """Every stage counts toward its minimum. The runtime must name the scheduler."""
        if not ((runtime := self._runtime(related)) and (policy := runtime.pod_group_policy)):
            return None
        meta, spec = self.metadata, dict[str, Any](minMember=sum(each.count for each in pod_sets))
        if policy.volcano is None:
            given = policy.coscheduling
            return None if given is None else coscheduling_group(meta, meta.name, spec | given)
        classes = (found_at(decode(each.template, Json), ("spec", "priorityClassName")) for each in reversed(pod_sets))
        spec["priorityClassName"] = next(filter(None, classes), "")
        spec["queue"] = self._job_set_marks(runtime).annotations.get(volcano.QUEUE_NAME)
        return volcano_group(meta, meta.name, spec | policy.volcano)

    def start(self, asked: Sequence[PodSetSpec], steerings: Sequence[Steering]) -> Step | None:
        """Trainer's webhook takes new patches only in a write that leaves the job suspended, and while no Job runs."""
        if not self.suspended:
            return None
        jobs = []
        for each, steering in zip(asked, steerings, strict=True):
            # A patch's tolerations replace the runtime's, so these are the whole list.
            changes = template_changes(each.template, each.template, steering)
            jobs.append({"name": each.name} | nested(_POD_TEMPLATE, changes))
        if step := self._patching(jobs):
            return None if self.active else step
        return Step(self.kind, self.metadata, {"spec": {"suspend": False}})

    def stop(self, asked: Sequence[PodSetSpec] = (), granted: Sequence[int] = ()) -> Step | None:
        if not self.suspended:
            return super().stop()
        return self._patching([]) if asked and not self.active else None

    def _patching(self, jobs: list[Json]) -> Step | None:
        patches = list(self.spec.runtime_patches)
        index = next((i for i, patch in enumerate(patches) if patch.get("manager") == _MANAGER), len(patches))
        jobs = _lean(jobs)
        if _lean(found_at(patches, (index, *_PATCHED_JOBS)) or []) == jobs:
            return None
        own = found_at(patches, (index,)) or {"manager": _MANAGER}
        patches[index : index + 1] = [merged(own, nested(_PATCHED_JOBS, jobs or None))]
        return Step(self.kind, self.metadata, {"spec": {"runtimePatches": patches}})

    @property
    def healthy(self) -> bool:
        """Like `pods_left`, this goes by the runtime that `expected` or `pod_sets` last saw."""
        return bool(self._made and not self.suspended and self._made[1].healthy)

    def pods_left(self, asked: Sequence[PodSetSpec]) -> Sequence[int] | None:
        return self._made[1].pods_left(asked) if self._made else None


def _annotated(marks: Marks, patches: Iterable[object]) -> Marks:
    for patch in patches:
        if isinstance(more := found_at(patch, ("metadata", "annotations")), dict):
            marks = replace(marks, annotations=marks.annotations | {key: str(value) for key, value in more.items()})
    return marks


def _lean(value: Any, field: str = "") -> Any:
    """Without empty fields, which Trainer's webhook may drop or add as it passes the job on."""
    if isinstance(value, list | tuple):
        return [_lean(item) for item in value]
    if not isinstance(value, dict):
        return value
    empty: tuple[object, ...] = (None,) if field in ("labels", "annotations", "nodeSelector") else (None, "", {}, [])
    return {key: lean for key, item in value.items() if (lean := _lean(item, key)) not in empty}


def _patched(old: Any, patch: Any, field: str = "") -> Any:
    """A strategic merge patch, as far as a runtime patch can use one."""
    if isinstance(old, dict) and isinstance(patch, dict):
        return old | {key: _patched(old.get(key), value, key) for key, value in patch.items()}
    if field in _MERGED_BY_NAME and isinstance(old, list) and isinstance(patch, list):
        items = {str(found_at(item, ("name",))): item for item in old}
        for item in patch:
            name = str(found_at(item, ("name",)))
            items[name] = _patched(items.get(name), item)
        return list(items.values())
    return patch


def _advice(gang: Refusal) -> str:
    return f"set trainer.numNodes to {gang.count:,} or less, as its pods must all run together"


KINDS = [
    JobKind(
        TRAIN_JOB,
        TrainJob,
        lambda _: [],
        managed_by=MANAGED_BY,
        controller="trainer.kubeflow.org/trainjob-controller",
        related=dict.fromkeys((CLUSTER_TRAINING_RUNTIME, TRAINING_RUNTIME), read_runtime),
        advice=_advice,
    )
]
