"""`jobs` and `queues`, from a namespace's Workloads, LocalQueues and QueueReport. Each raises InputError."""

import asyncio
import time
from collections.abc import Collection, Sequence

from msgspec.structs import replace

from bayplan.controllers.explain.report_types import NamespaceData, Unlisted, Waiting
from bayplan.controllers.explain.row_types import JobRow, QueueRow, State, listing_order
from bayplan.frontends.kueue.waits import last_queued
from bayplan.frontends.users import recorded_user
from bayplan.jobs.kinds import Index
from bayplan.jobs.names import WORK_KINDS
from bayplan.model.clock import SECOND
from bayplan.namespaced.answers import why_of, why_workload_waits
from bayplan.namespaced.reading import Namespace
from bayplan.namespaced.stored import LocalQueue, Workload
from bayplan.objects import kinds
from bayplan.objects.conditions import find, moment, since
from bayplan.objects.documents import printable
from bayplan.objects.errors import InputError
from bayplan.objects.strict import suggestion

_NOWHERE = Waiting(None)


async def queues(namespace: Namespace, queue: str | None) -> list[QueueRow]:
    report, local_queues = await asyncio.gather(namespace.report(), namespace.all(kinds.LOCAL_QUEUE, LocalQueue))
    rows = _queue_rows(report, local_queues)
    return rows if queue is None else _bearing_on(rows, queue, namespace.name)


async def jobs(namespace: Namespace, queue: str | None, states: Collection[State], user: str | None) -> list[JobRow]:
    report, local_queues, workloads = await asyncio.gather(
        namespace.report(), namespace.all(kinds.LOCAL_QUEUE, LocalQueue), namespace.all(kinds.WORKLOAD, Workload)
    )
    workloads = [each for each in workloads if each.state in states]
    unlisted = [each for each in report.unlisted if each.state in states]
    if user is not None:
        users = await _users(namespace, workloads)
        if workloads and not users and user != namespace.name:
            namespace.notes.append("no job here has a recorded user, so each counts as its namespace's")
        workloads = [each for each in workloads if users.get(each.job.uid, namespace.name) == user]
        unlisted = [each for each in unlisted if (each.user or namespace.name) == user]
    behind = {each.metadata.name: each.spec.cluster_queue for each in local_queues}
    rows = [_job_row(report, each, behind) for each in workloads]
    rows += (_unlisted_row(report, namespace.name, each, behind) for each in unlisted)
    if queue is not None:
        named = [row for row in rows if queue in (row.local_queue, row.cluster_queue)]
        under = () if named else _bearing_on(_queue_rows(report, local_queues), queue, namespace.name)
        names = {row.name for row in under if row.kind not in ("Cohort", "ClusterQueue")}
        rows = named or [row for row in rows if row.local_queue in names]
    return sorted(rows, key=listing_order)


async def _users(namespace: Namespace, workloads: Sequence[Workload]) -> dict[str, str]:
    """By the uid of a job, its recorded user. Only the metadata of the kinds in use is read."""
    index, found = Index(WORK_KINDS), dict[str, str]()
    for kind in filter(None, {index.get(each.job.api_version, each.job.kind) for each in workloads}):
        try:
            listed = await namespace.metadata(kind)
        except InputError:
            namespace.notes.append(f"the users of {kind.plural} are not known, as you cannot list them")
        else:
            found |= {meta.uid: user for meta in listed if (user := recorded_user(meta.annotations))}
    return found


def _job_row(report: NamespaceData, workload: Workload, behind: dict[str, str]) -> JobRow:
    meta, job, state, admission = workload.metadata, workload.job, workload.state, workload.status.admission
    place = report.waiting.get(meta.uid, _NOWHERE) if state is State.PENDING else _NOWHERE
    why = why_workload_waits(report, workload)
    until = since(workload.reserved) / SECOND if admission else int(time.time()) if state is State.PENDING else None
    queued = last_queued(moment(meta.creation_timestamp, ""), workload.status.conditions)
    return JobRow(
        kind=job.kind,
        namespace=meta.namespace,
        name=job.name,
        local_queue=workload.spec.queue_name,
        cluster_queue=admission.cluster_queue if admission else behind.get(workload.spec.queue_name),
        state=state,
        priority=workload.spec.priority,
        position_in_cluster_queue=place.in_queue,
        position_in_local_queue=place.in_local_queue,
        wait_seconds=None if until is None else max(0, until - queued / SECOND),
        reasons=why.reasons if why else (),
        start=why.start if why else None,
        gpus=workload.gpus,
    )


def _unlisted_row(report: NamespaceData, namespace: str, job: Unlisted, behind: dict[str, str]) -> JobRow:
    why = why_of(report, job.waiting, None) if job.waiting else None
    return JobRow(
        kind=job.kind,
        namespace=namespace,
        name=job.name,
        local_queue=job.queue,
        cluster_queue=behind.get(job.queue),
        state=job.state,
        priority=job.priority,
        position_in_cluster_queue=None,
        position_in_local_queue=None,
        wait_seconds=max(0, int(time.time()) - job.created / SECOND) if job.state is State.PENDING else None,
        reasons=why.reasons if why else (),
        start=why.start if why else None,
    )


def _queue_rows(report: NamespaceData, local_queues: Sequence[LocalQueue]) -> list[QueueRow]:
    """The report's tree, with each LocalQueue as its status has it now. One that the report lacks comes last."""
    fresh = {each.metadata.name: _local_queue_row(each) for each in local_queues}
    rows = []
    for row in report.queues:
        if row.kind != kinds.LOCAL_QUEUE.name:
            rows.append(row)
        elif row.name in fresh and fresh[row.name].parent == row.parent:
            rows.append(replace(fresh.pop(row.name), depth=row.depth))
    return [*rows, *fresh.values()]


def _local_queue_row(queue: LocalQueue) -> QueueRow:
    status = queue.status
    fault = found if (found := find(status.conditions, "Active")) and found.status != "True" else None
    return QueueRow(
        kind=kinds.LOCAL_QUEUE.name,
        name=queue.metadata.name,
        namespace=queue.metadata.namespace,
        parent=queue.spec.cluster_queue or None,
        depth=0,
        active=not fault,
        message=fault.message if fault else None,
        pending=status.pending_workloads,
        reserving=status.reserving_workloads,
        admitted=status.admitted_workloads,
    )


def _bearing_on(rows: Sequence[QueueRow], name: str, namespace: str) -> list[QueueRow]:
    """The queues of that name, with those above and below them."""
    shown: set[int] = set()
    lineage: list[int] = []
    for number, row in enumerate(rows):
        lineage[row.depth :] = [number]
        if row.parent == name or any(rows[each].name == name for each in lineage):
            shown.update(lineage)
    if not shown:
        hint = suggestion(name, sorted({row.name for row in rows}))
        raise InputError(printable(f"the namespace {namespace} uses no queue or cohort {name}{hint}"))
    return [rows[number] for number in sorted(shown)]
