"""Every kind of job that has an object of its own to queue."""

from collections.abc import Callable, Iterable
from functools import partial
from typing import Any, NamedTuple

from bayplan.jobs import jobset, kubeflow, raycluster, rayjob, trainjob
from bayplan.jobs.base import Job
from bayplan.jobs.batch import read_job
from bayplan.objects import kinds
from bayplan.objects.meta import Encoded, Json, Kind


class JobKind(NamedTuple):
    framework: str  # its name under `integrations.frameworks` in Kueue's Configuration
    read: Callable[[Encoded], Job]  # raises FieldError
    suspend: tuple[str, ...]  # the path of the field that suspends it
    managed_by: tuple[str, ...] = ()  # the path of its `managedBy`, if it has one
    templates: Callable[[Json], Iterable[tuple[str | int, ...]]] = lambda _: [("spec", "template")]
    """The paths of the pod templates in a manifest."""


_SUSPEND, _MANAGED_BY = ("spec", "suspend"), ("spec", "managedBy")

JOB_KINDS: dict[Kind, JobKind] = {
    kinds.JOB: JobKind("batch/job", read_job, _SUSPEND, _MANAGED_BY),
    kinds.JOB_SET: JobKind("jobset.x-k8s.io/jobset", jobset.JobSet, _SUSPEND, _MANAGED_BY, jobset.templates),
    **{
        kind: JobKind(
            f"kubeflow.org/{kind.name.lower()}",
            partial(kubeflow.KubeflowJob, kind),
            kubeflow.KubeflowJob.suspend_path,
            () if kind is kinds.MPI_JOB_V1 else ("spec", "runPolicy", "managedBy"),
            partial(kubeflow.templates, kind),
        )
        for kind in kubeflow.LAYOUTS
    },
    kinds.TRAIN_JOB: JobKind("trainer.kubeflow.org/trainjob", trainjob.TrainJob, _SUSPEND, _MANAGED_BY, lambda _: []),
    kinds.RAY_JOB: JobKind("ray.io/rayjob", rayjob.RayJob, _SUSPEND, _MANAGED_BY, rayjob.templates),
    kinds.RAY_CLUSTER: JobKind("ray.io/raycluster", raycluster.RayCluster, _SUSPEND, _MANAGED_BY, raycluster.templates),
}

RELATED_KINDS: dict[Kind, Callable[[Encoded], Any]] = {
    kinds.CLUSTER_TRAINING_RUNTIME: trainjob.read_runtime,
    kinds.TRAINING_RUNTIME: trainjob.read_runtime,
}
"""Kinds that jobs take their templates from, with their readers."""
