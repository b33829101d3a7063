"""`hold` and `release` on a cluster. Each sets one annotation on a job, and writes nothing else."""

from collections.abc import AsyncIterator

from bayplan.controllers.explain.row_types import State
from bayplan.frontends.kueue import labels
from bayplan.frontends.volcano import keys as volcano
from bayplan.jobs.hold import HOLD, is_held
from bayplan.jobs.kinds import JOB_KINDS
from bayplan.jobs.names import POD_GROUP_KINDS, stored_as
from bayplan.jobs.pod_group import group_name
from bayplan.jobs.pod_marks import GROUP
from bayplan.kube.errors import ApiError
from bayplan.namespaced.answers import workloads_of
from bayplan.namespaced.reading import Namespace
from bayplan.namespaced.stored import Work
from bayplan.objects import kinds
from bayplan.objects.documents import printable
from bayplan.objects.errors import InputError
from bayplan.objects.meta import Kind


async def named_jobs(namespace: Namespace, kind: Kind, name: str) -> list[tuple[Kind, Work]]:
    """The job, or all the pods of the group that a pod is in. Raises InputError."""
    if kind in POD_GROUP_KINDS:
        return [await _pod_group(namespace, kind, name)]
    kind, found = await namespace.find(kind, name, Work)
    if kind is not kinds.POD or not (group := group_name(found.metadata)):
        return [(kind, found)]
    by_label = None if GROUP in found.metadata.annotations else {"labelSelector": f"{GROUP}={group}"}
    return [(kind, pod) for pod in await namespace.all(kind, Work, by_label) if group_name(pod.metadata) == group]


async def _pod_group(namespace: Namespace, asked: Kind, name: str) -> tuple[Kind, Work]:
    """Of whichever API has one by this name. A caller may have rights in only one of them."""
    errors = []
    for kind in stored_as(asked):
        try:
            if found := await namespace.get(kind, name, Work):
                return kind, found
        except InputError as error:
            errors.append(error)
    missing = InputError(printable(f"there is no PodGroup {name} in the namespace {namespace.name}"))
    raise errors[0] if errors else missing


async def selected_jobs(namespace: Namespace, kind: Kind, selector: str) -> list[tuple[Kind, Work]]:
    """Raises InputError."""
    for version in stored_as(kind):
        if found := await namespace.all(version, Work, {"labelSelector": selector}):
            return [(version, each) for each in found]
    raise InputError(printable(f"no {kind.name} in the namespace {namespace.name} matches {selector}"))


async def set_holds(namespace: Namespace, jobs: list[tuple[Kind, Work]], *, held: bool) -> AsyncIterator[str]:
    """Yields a line for each job. All are checked before any is changed. Raises InputError."""
    outcomes = [await _effect_of_hold(namespace, *each) if held else "released" for each in jobs]
    for (kind, job), outcome in zip(jobs, outcomes, strict=True):
        meta, title = job.metadata, f"{kind.name.lower()}/{job.metadata.name}"
        if job.ended:
            yield f"{title} has finished"
        elif is_held(meta) == held:
            yield f"{title} {'is already held' if held else 'is not held'}"
        else:
            patch = {"metadata": {"uid": meta.uid, "annotations": {HOLD: "true" if held else None}}}
            try:
                await namespace.client.patch(kind, meta.namespace, meta.name, patch)
            except ApiError as error:
                if error.status != 404:
                    raise namespace.refused(f"patch {title}", error) from None
                outcome = "is gone"
            yield f"{title} {outcome}"


async def _effect_of_hold(namespace: Namespace, kind: Kind, job: Work) -> str:
    """Raises InputError for a part of a queued job, whose annotation the scheduler would not look at."""
    meta = job.metadata
    if kind in POD_GROUP_KINDS:
        if (maker := meta.controller) and maker.api_version == volcano.JOB.api_version:
            raise InputError(printable(f"PodGroup {meta.name} is queued as part of vcjob/{maker.name}: hold that"))
        return "held; its pods run on if they have started, and those of a job with a queue label are not held"
    workloads = [] if job.ended else await workloads_of(namespace, kind, meta)
    for owner in () if kind is kinds.WORKLOAD or group_name(meta) else (each.job for each in workloads):
        if owner.uid != meta.uid and meta.controller:
            other = f"{owner.kind.lower()}/{owner.name}"
            raise InputError(printable(f"{kind.name} {meta.name} is queued as part of {other}: hold that"))
    if job.spec.node_name or any(each.state is State.ADMITTED for each in workloads):
        return "held; it runs on, and will not start again if it is evicted"
    if workloads or labels.QUEUE in meta.labels or kind in (kinds.POD, volcano.JOB):
        return "held"
    pods = "bayplan has yet to bind" if kind in JOB_KINDS else "wait in a queue"
    return f"held; it has no queue label, so this holds only the pods that {pods}"
