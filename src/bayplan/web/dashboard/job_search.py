"""Finding the job that a name stands for: a queued job, a gang, a pod, or one of which only past runs are left."""

from collections.abc import Collection, Iterable, Iterator
from http import HTTPStatus
from itertools import chain
from typing import NamedTuple

from bayplan.controllers.controller import Controller
from bayplan.controllers.explain.steps import Steps, batches
from bayplan.controllers.job.steps import QueuedJob
from bayplan.controllers.pod.state import TrackedPod
from bayplan.kube.callers import Refused
from bayplan.model.keys import job_key
from bayplan.model.workload import Workload
from bayplan.objects import kinds
from bayplan.web.dashboard.query import Query
from bayplan.web.dashboard.spans import Span, kind_of, submitted_as
from bayplan.web.dashboard.waiting import Waiter
from bayplan.web.viewer import Viewer


class Subject(NamedTuple):
    kind: str
    name: str  # namespace/name
    key: str  # its workload's; empty for pods that are not one workload
    workload: Workload | None = None
    job: QueuedJob | None = None
    pods: Collection[TrackedPod] = ()


def find_job(
    controller: Controller, spans: list[Span], waiters: list[Waiter], viewer: Viewer, query: Query
) -> Steps[list[Subject]]:
    """One for each kind that has the name, with the `kind` that is asked for first. Raises Refused."""
    name, found = query.job, list[Subject]()
    if "/" not in name:
        raise Refused(HTTPStatus.BAD_REQUEST, "job must be given as NAMESPACE/NAME")
    if viewer.sees(name):
        found += yield from _queued_jobs(controller, name)
        found += yield from _unqueued(controller, waiters, name)
        if not _of_kind(found, query.kind):
            found += yield from _pods(controller, name)
        for batch in batches(spans):
            found += (Subject(span.kind, name, span.key) for span in batch if span.name == name)
            yield
    if not found:  # in the same words for one that the caller may not see
        raise Refused(HTTPStatus.NOT_FOUND, "no job of that name waits or runs, and none is remembered")
    by_kind: dict[str, Subject] = {}
    for each in (*_of_kind(found, query.kind), *found):
        by_kind.setdefault(each.kind, each)
    return list(by_kind.values())


def _of_kind(found: Iterable[Subject], kind: str) -> list[Subject]:
    return [each for each in found if kind.lower() in ("", each.kind.lower())]


def _queued_jobs(controller: Controller, name: str) -> Steps[list[Subject]]:
    """By its own name or its Workload's. One that has not ended comes before an earlier one of its name."""
    found, prefix = list[Subject](), f"{name.partition('/')[0]}/"
    for jobs in batches(controller.registry.jobs.values()):
        for job in jobs:
            if job.key.startswith(prefix) and (job.job or job.stored):
                kind, own = submitted_as(job)
                if name == own or (job.stored and name == job.stored.metadata.key):
                    found.append(Subject(kind, own, job.key, job.built and job.built.workload, job, job.pods))
        yield
    return sorted(found, key=lambda each: bool(each.job and each.job.over))


def _unqueued(controller: Controller, waiters: list[Waiter], name: str) -> Steps[list[Subject]]:
    """The workloads that have no Workload object: lone pods, and front ends' gangs."""
    registry, workloads = controller.registry, list[Workload]()
    every = (each.workload for each in waiters), (run.workload for run in controller.engine.view.runs.values())
    for batch in batches(chain(*every), 2000):
        workloads += (each for each in batch if each.name == name)
        yield
    found = []
    for workload in workloads:
        if (key := workload.key) == job_key(key) and not registry.queued_job(key):
            pods = (pod,) if (pod := registry.pods.get(key)) else gang.pods if (gang := registry.gang(key)) else ()
            found.append(Subject(kind_of(workload), name, key, workload, pods=pods))
    return found


def _pods(controller: Controller, name: str) -> Steps[list[Subject]]:
    """One pod of a gang; or the pods of an owner or application that is not queued as a whole."""
    namespace, _, short = name.partition("/")
    by_kind: dict[str, list[TrackedPod]] = {}
    for pods in batches(controller.registry.pods.values(), 2000):
        for pod in pods:
            if pod.facts.metadata.namespace == namespace:
                for kind in {kind for kind, own in _names_of(pod) if own == short}:
                    by_kind.setdefault(kind, []).append(pod)
        yield
    return [Subject(kind, name, "", pods=pods) for kind, pods in by_kind.items()]


def _names_of(pod: TrackedPod) -> Iterator[tuple[str, str]]:
    meta = pod.facts.metadata
    yield kinds.POD.name, meta.name
    if pod.task:
        yield pod.task.kind, pod.task.application
    if owner := meta.controller:
        yield owner.kind, owner.name
