"""`explain`, from a namespace's conditions and its QueueReport."""

import asyncio
import re
import time
from collections.abc import Iterable, Sequence

from msgspec.structs import replace

from bayplan.controllers.explain.answers import Explanation, Reason, Start, check_reason
from bayplan.controllers.explain.report_types import NamespaceData, Unlisted, Waiting, Why
from bayplan.controllers.explain.row_types import State
from bayplan.frontends.kueue import labels
from bayplan.jobs.deployment import deployment_of
from bayplan.jobs.kinds import JOB_KINDS, Index
from bayplan.jobs.names import POD_GROUP_KINDS
from bayplan.jobs.pod_group import group_name
from bayplan.jobs.pod_marks import PARENT_KINDS
from bayplan.model.clock import SECOND
from bayplan.model.refusals import Code, Layer
from bayplan.namespaced.reading import Namespace
from bayplan.namespaced.stored import Check, Work, Workload
from bayplan.objects import kinds
from bayplan.objects.conditions import find, moment
from bayplan.objects.documents import printable
from bayplan.objects.errors import InputError
from bayplan.objects.meta import Condition, Kind, Meta

_UNBOUND = {"fieldSelector": "spec.nodeName=,status.phase=Pending"}
_LAYERS = {str(code): str(code.layer) for code in Code}
_UNSEEN = Reason("NotSeen", "no scheduler has stored a reason for it yet", Layer.QUEUE, None, False)
_NO_FORECAST = Start("unknown", "Its start is unknown: only jobs at the front of a queue have a stored forecast.")
_NEVER = Start("never", "It can never start as things are set up.")
_ON_RELEASE = Start("unknown", "It cannot start until it is released.")
_JOBS = Index(JOB_KINDS)


def why_of(report: NamespaceData, waiting: Waiting | None, condition: Condition | None) -> Why:
    """The report's answer, unless the condition has since said something else. It always has a `start`."""
    why = report.whys[waiting.why] if waiting and waiting.why is not None else None
    code, _, text = condition.message.partition(": ") if condition else ("", "", "")
    if why and (code not in _LAYERS or code in (why.stored_code, *(each.code for each in why.reasons))):
        start = why.start
        if start and start.time:
            start = replace(start, in_seconds=max(0, round(moment(start.time, "") / SECOND - time.time())))
    elif condition and condition.message:
        if code not in _LAYERS:  # Kueue or kube-scheduler wrote it
            code, text = condition.reason, condition.message
        text, *outlook = re.split(r"\. (?=It can |It should start |Its start is )", text, maxsplit=1)
        remedy = "release it with bayplan release" if code == Code.JOB_HELD else None
        why = Why((Reason(code, text, _LAYERS.get(code, Layer.QUEUE), remedy, False),))
        start = Start("unknown", outlook[0]) if outlook else None
    else:
        why, start = Why((_UNSEEN,)), None
    held = why.reasons[0].code == Code.JOB_HELD
    return replace(why, start=_ON_RELEASE if held else _NEVER if why.never else start or _NO_FORECAST)


def why_workload_waits(report: NamespaceData, workload: Workload) -> Why | None:
    """None if it runs or has ended."""
    checks = [each for each in workload.status.admission_checks if each.state != "Ready"]
    said = tuple(_check_reason(each) for each in checks if workload.status.admission or each.code in _LAYERS)
    if (state := workload.state) is State.RESERVED:
        return Why(said or (_UNSEEN,), start=Start("unknown", "It has quota, and starts once its checks are ready."))
    if state not in (State.PENDING, State.HELD, State.INACTIVE):
        return None
    why = why_of(report, report.waiting.get(workload.metadata.uid), workload.reserved)
    return replace(why, reasons=(*said, *why.reasons))


def _check_reason(check: Check) -> Reason:
    """Beside Kueue, bayplan's own reason is the message of its check."""
    if check.code in _LAYERS:
        return Reason(check.code, check.message.partition(": ")[2], _LAYERS[check.code], None, False)
    return check_reason(check.name, check.state, check.message)


async def explain(namespace: Namespace, subject: tuple[Kind, str] | None) -> list[Explanation]:
    """For one job or pod, or else for all that wait. Raises InputError."""
    if subject and subject[0] in POD_GROUP_KINDS:
        return [await _of_group(namespace, *subject)]
    if subject and subject[0] not in PARENT_KINDS:
        return await _named(namespace, *subject)
    report, workloads, pods = await asyncio.gather(
        namespace.report(), namespace.all(kinds.WORKLOAD, Workload), namespace.all(kinds.POD, Work, _UNBOUND)
    )
    if not subject:
        podless = (_of_row(report, namespace.name, row) for row in report.unlisted if row.podless)
        return [*_waiting(report, workloads, pods), *podless]
    # `bayplan-user` may not read a Deployment or the like, so it is known by its pods and Workloads.
    kind, name = subject
    pods = [pod for pod in pods if _is_under(pod.metadata, kind, name)]
    uids = {pod.metadata.uid for pod in pods}
    workloads = [each for each in workloads if each.job.uid in uids or _is_under(each.metadata, kind, name)]
    if not (pods or workloads):
        raise InputError(printable(f"no waiting pod or Workload in {namespace.name} belongs to a {kind.name} {name}"))
    return _waiting(report, workloads, pods) or [Explanation(kind.name, namespace.name, name, "running")]


async def _of_group(namespace: Namespace, kind: Kind, name: str) -> Explanation:
    """`bayplan-user` may not read a PodGroup, so it is known by its row in the report."""
    report = await namespace.report()
    if not (row := next((each for each in report.unlisted if (each.kind, each.name) == (kind.name, name)), None)):
        raise InputError(printable(f"the report of {namespace.name} has no {kind.name} {name} that waits or runs"))
    return _of_row(report, namespace.name, row)


def _of_row(report: NamespaceData, namespace: str, row: Unlisted) -> Explanation:
    if not row.waiting:
        return Explanation(row.kind, namespace, row.name, "running")
    return _item(row.kind, Meta(row.name, namespace), row.name, row.queue or None, why_of(report, row.waiting, None))


async def _named(namespace: Namespace, kind: Kind, name: str) -> list[Explanation]:
    report, (kind, found) = await asyncio.gather(namespace.report(), namespace.find(kind, name, Work))
    meta, workloads = found.metadata, await workloads_of(namespace, kind, found.metadata)
    if kind is not kinds.POD and (podless := report.waiting.get(meta.uid)) and not workloads:
        return [_item(kind.name, meta, name, None, why_of(report, podless, None))]
    if kind is kinds.POD:
        pods = [] if found.spec.node_name or found.ended else [found]
    elif found.ended or any(why_workload_waits(report, each) for each in workloads):
        pods = []
    else:
        names = {each.metadata.name for each in workloads}
        pods = [
            pod
            for pod in await namespace.all(kinds.POD, Work, _UNBOUND)
            if _is_under(pod.metadata, kind, name) or pod.metadata.annotations.get(labels.WORKLOAD) in names
        ]
    if not found.ended and (items := _waiting(report, workloads, pods)):
        return items
    states = {each.state for each in workloads}
    if found.ended or states == {State.FINISHED}:
        return [Explanation(kind.name, meta.namespace, name, "finished")]
    if not workloads and (queue := meta.labels.get(labels.QUEUE)) and found.spec.suspend:
        return [_item(kind.name, meta, name, queue, why_of(report, None, None))]
    verdict = "suspended" if found.spec.suspend and State.ADMITTED not in states else "running"
    return [Explanation(kind.name, meta.namespace, name, verdict, tuple(filter(None, [found.spec.node_name])))]


async def workloads_of(namespace: Namespace, kind: Kind, meta: Meta) -> list[Workload]:
    """The Workloads of a job or pod, or else of the job above it. The API server selects them."""
    own = meta.name if kind is kinds.WORKLOAD else group_name(meta) or labels.prebuilt_name(meta)
    if name := own or meta.annotations.get(labels.WORKLOAD):
        return [found] if (found := await namespace.get(kinds.WORKLOAD, name, Workload)) else []
    for _ in range(4):  # a TrainJob owns a JobSet, which owns Jobs, which own pods
        if workloads := await namespace.all(
            kinds.WORKLOAD, Workload, {"labelSelector": f"{labels.JOB_UID}={meta.uid}"}
        ):
            return workloads
        above = (owner := meta.controller) and _JOBS.get(owner.api_version, owner.kind)
        if not (owner and above and (parent := await namespace.get(above, owner.name, Work))):
            break
        meta = parent.metadata
    return []


def _is_under(meta: Meta, kind: Kind, name: str) -> bool:
    if kind is kinds.DEPLOYMENT:
        return deployment_of(meta) == name
    return any((owner.kind, owner.name) == (kind.name, name) for owner in meta.owner_references)


def _waiting(report: NamespaceData, workloads: Sequence[Workload], pods: Iterable[Work]) -> list[Explanation]:
    """The jobs in their queues' order, and then the pods that no waiting job speaks for."""
    items, covered = [], set[str]()
    for workload in sorted(workloads, key=lambda each: _turn(report, each)):
        if why := why_workload_waits(report, workload):
            meta, job = workload.metadata, workload.job
            items.append(_item(job.kind, meta, job.name, workload.spec.queue_name, why))
            covered.update((meta.name, *(owner.uid for owner in meta.owner_references)))
    for pod in pods:
        meta = pod.metadata
        ties = meta.uid, group_name(meta), *(owner.uid for owner in meta.owner_references)
        if covered.isdisjoint(ties) and not meta.deletion_timestamp:
            why = why_of(report, report.waiting.get(meta.uid), find(pod.status.conditions, "PodScheduled"))
            items.append(_item(kinds.POD.name, meta, meta.name, meta.labels.get(labels.QUEUE), why))
    return items


def _turn(report: NamespaceData, workload: Workload) -> tuple[bool, int]:
    position = waiting.in_queue if (waiting := report.waiting.get(workload.metadata.uid)) else None
    return position is None, position or 0


def _item(kind: str, meta: Meta, name: str, queue: str | None, why: Why) -> Explanation:
    verdict = "never" if why.never else "not now"
    return Explanation(kind, meta.namespace, name, verdict, (), why.reasons, queue, why.start)
