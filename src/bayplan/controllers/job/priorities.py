"""A Workload's priority follows its WorkloadPriorityClass, and a running job's follows its label."""

from collections.abc import Mapping

from bayplan.frontends.kueue import labels
from bayplan.frontends.kueue.workloads import ClassRef, StoredWorkload, WorkloadSpec
from bayplan.jobs.base import Job
from bayplan.objects import kinds
from bayplan.objects.meta import Json

LAST_FOLLOWED = "bayplan.dev/priority-class-value"
"""`name=value`. It tells a class that has changed, even during a restart, from a `spec.priority` that was edited."""


def _class_of(spec: WorkloadSpec) -> str | None:
    reference = spec.priority_class_ref
    return reference.name if reference and reference.kind == kinds.WORKLOAD_PRIORITY_CLASS.name else None


def first_note(spec: WorkloadSpec) -> dict[str, str]:
    """The annotations of a new Workload."""
    return {LAST_FOLLOWED: f"{name}={spec.priority}"} if (name := _class_of(spec)) else {}


def last_followed(stored: StoredWorkload, values: Mapping[str, int], before: str) -> str:
    """For a Workload that another has made, it is the class as it was first seen."""
    if not (name := _class_of(stored.spec)):
        return ""
    return stored.metadata.annotations.get(LAST_FOLLOWED) or before or f"{name}={values.get(name)}"


def priority_changes(job: Job | None, stored: StoredWorkload, values: Mapping[str, int], followed: str) -> Json:
    """Kueue's CRD lets an admitted Workload swap one WorkloadPriorityClass for another, and not gain or lose one."""
    if not (old := _class_of(stored.spec)) or labels.ORIGIN in stored.metadata.labels:  # its manager's class decides
        return {}
    label = job.metadata.labels.get(labels.PRIORITY_CLASS) if job and stored.admission and not job.prebuilt else None
    name = label if label and label in values else old
    if name not in values or (name == old and followed == f"{name}={values[name]}"):
        return {}
    note = {"metadata": {"annotations": {LAST_FOLLOWED: f"{name}={values[name]}"}}}
    if name == old and not followed.startswith(f"{name}="):  # whoever named the new class gave the priority too
        return note
    reference = ClassRef(kinds.KUEUE_GROUP, kinds.WORKLOAD_PRIORITY_CLASS.name, name)
    return note | {"spec": {"priorityClassRef": reference, "priority": values[name]}}
