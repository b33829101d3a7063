"""Workloads, pods, nodes and queues, cut down to what a history keeps. Unknown fields are passed over.

Nothing of a container is kept but its requests: no image, command or variable.
"""

import math
from collections.abc import Mapping
from contextlib import suppress
from typing import NamedTuple

import msgspec
from msgspec import Raw, Struct, field
from msgspec.structs import replace

from bayplan.controllers.frontends.registry import FRONT_END_DOMAINS
from bayplan.frontends.kueue import labels
from bayplan.frontends.kueue.evictions import Tally
from bayplan.frontends.users import NOBODY, USER_INFO, user_of
from bayplan.frontends.volcano import keys as volcano
from bayplan.history.records import Description, Outcome, PodSet, Sighting, State, size_of, storable
from bayplan.jobs.gang_names import gang_name
from bayplan.jobs.kinds import owner_of
from bayplan.jobs.pod_marks import MANAGED
from bayplan.model.cards import gpus_in
from bayplan.model.clock import SECOND, Millis
from bayplan.model.quantity import Amount, is_gpu, per_pod
from bayplan.objects import kinds
from bayplan.objects.bodies import at
from bayplan.objects.conditions import find, holding, moment, since
from bayplan.objects.errors import FieldError
from bayplan.objects.meta import Condition, Encoded, Json, Kind, Meta, Object, Wire, decode, decode_at
from bayplan.objects.pod_facts import CHARGED, DISRUPTED, FINISHED_PHASES, SCHEDULED
from bayplan.objects.pod_group_names import group_named_by
from bayplan.objects.pods import REQUIRED, PodSpec, Resources, SchedulingGroup, WireContainer, WorkloadRef
from bayplan.objects.requests import pod_requests
from bayplan.objects.resources import ResourceList, quota_amounts_of

_QUEUED = {labels.QUEUE, labels.POD_SET, labels.WORKLOAD, labels.LOCAL_QUEUE, labels.CLUSTER_QUEUE, MANAGED}
_ANNOTATED_BY = ("bayplan.dev/", "kueue.x-k8s.io/", *FRONT_END_DOMAINS)
_OUTCOMES = {
    "Succeeded": Outcome.SUCCEEDED,
    "WorkloadSliceReplaced": Outcome.RESIZED,
    "OwnerNotFound": Outcome.DELETED,
}
_LONGEST_LIMIT = 2**32  # seconds


class Submitter(Struct, frozen=True, gc=False):
    """The user of a job or pod that a Workload stands for."""

    uid: str
    user: str


class Setting(Struct, frozen=True, gc=False):
    """A node, a queue or another object that says what the cluster has."""

    uid: str
    version: int
    kind: str
    key: str
    body: str  # JSON


class _Spec(Wire, frozen=True):
    containers: tuple[WireContainer, ...] = ()
    init_containers: tuple[WireContainer, ...] = ()
    resources: Resources | None = None
    overhead: ResourceList = {}
    node_selector: dict[str, str] = {}
    tolerations: tuple[Json, ...] = ()
    affinity: Json | None = None
    node_name: str = ""
    scheduler_name: str = ""
    priority: int | None = None
    active_deadline_seconds: int | None = None
    scheduling_group: SchedulingGroup | None = None
    workload_ref: WorkloadRef | None = None


class _Template(Object, frozen=True):
    spec: _Spec = field(default_factory=_Spec)


class _PodSet(Wire, frozen=True):
    template: _Template
    name: str = "main"
    count: int = 1


class _WorkloadSpec(Wire, frozen=True):
    pod_sets: tuple[_PodSet, ...]
    queue_name: str = ""
    priority: int | None = None
    maximum_execution_time_seconds: int | None = None


class _Counted(Wire, frozen=True):
    name: str = "main"
    count: int | None = None
    resource_usage: ResourceList = {}


class _Admission(Wire, frozen=True):
    cluster_queue: str = ""
    pod_set_assignments: tuple[_Counted, ...] = ()


class _Stats(Wire, frozen=True):
    evictions: tuple[Tally, ...] = ()


class _WorkloadStatus(Wire, frozen=True):
    conditions: tuple[Condition, ...] = ()
    admission: _Admission = _Admission()
    reclaimable_pods: tuple[_Counted, ...] = ()
    scheduling_stats: _Stats = _Stats()
    accumulated_past_execution_time_seconds: int = 0
    accumulated_past_exexcution_time_seconds: int = 0  # as v1beta1 spells it


class _Workload(Object, frozen=True, kw_only=True):
    spec: _WorkloadSpec
    status: _WorkloadStatus = _WorkloadStatus()


class _PodStatus(Wire, frozen=True):
    phase: str = ""
    reason: str = ""
    start_time: str | None = None
    conditions: tuple[Condition, ...] = ()
    container_statuses: tuple[Json, ...] = ()
    init_container_statuses: tuple[Json, ...] = ()


class WirePod(_Template, frozen=True):
    status: _PodStatus = _PodStatus()

    @property
    def has_workload(self) -> bool:
        marks = self.metadata.labels.keys() | self.metadata.annotations.keys()
        return bool(marks & _QUEUED or holding(self.status.conditions, CHARGED))


def read_workload(data: Encoded) -> Sighting:
    """Of v1beta1 or v1beta2. Its queue is empty while it holds no quota. Raises FieldError."""
    found = decode(data, _Workload)
    meta, spec, status = found.metadata, found.spec, found.status
    assigned = {each.name: each for each in status.admission.pod_set_assignments}
    done = {each.name: each.count or 0 for each in status.reclaimable_pods}
    asked, granted, held = [], [], []
    for each in spec.pod_sets:
        pod_set, grant = _pod_set(each.template.spec, each.count), assigned.get(each.name, _Counted())
        count = each.count if grant.count is None else grant.count
        if count > 0:  # what was charged has a LimitRange's defaults and DRA's devices, which no template shows
            pod_set = _as_charged(pod_set, quota_amounts_of(grant.resource_usage, "resourceUsage"), count)
        asked.append(pod_set)
        granted.append(replace(pod_set, count=max(0, count)))
        held.append(replace(pod_set, count=max(0, min(count, each.count - done.get(each.name, 0)))))
    owner = meta.controller
    description = Description(
        source=kinds.WORKLOAD.name,
        job=storable(owner.uid) if owner else meta.uid,
        owner=storable(next((each.uid for each in (owner, *meta.owner_references) if each), "")),
        namespace=meta.namespace,
        name=storable(owner.name) if owner else meta.name,
        user=next(filter(None, map(_user, (meta, *(each.template.metadata for each in spec.pod_sets)))), ""),
        queue=storable(status.admission.cluster_queue),
        asked_queue=storable(spec.queue_name),
        priority=spec.priority or 0,
        time_limit=_limit(spec.maximum_execution_time_seconds),
        submitted=moment(meta.creation_timestamp, "metadata.creationTimestamp"),
        shape=tuple(asked),
    )
    conditions, tallies = status.conditions, status.scheduling_stats.evictions
    admitted, evicted, finished = (holding(conditions, kind) for kind in ("Admitted", "Evicted", "Finished"))
    past = status.accumulated_past_execution_time_seconds or status.accumulated_past_exexcution_time_seconds
    state = State(
        started=since(admitted),
        granted=size_of(granted),
        held=size_of(held),
        released=0 if admitted else since(find(conditions, "Admitted")),
        requeued=since(find(conditions, "Requeued")),
        past=_limit(past) or 0,
        evictions=sum(each.count for each in tallies),
        evicted=since(evicted),
        reason=storable(evicted.reason if evicted else tallies[0].reason if len(tallies) == 1 else ""),
        ended=since(finished),
        outcome=_OUTCOMES.get(finished.reason, Outcome.FAILED) if finished else "",
        deleted=moment(meta.deletion_timestamp, "metadata.deletionTimestamp"),
    )
    counts = tuple((given.count, kept.count) for given, kept in zip(granted, held, strict=True))
    return Sighting(meta.uid, int(meta.resource_version), description, state, counts)


def _as_charged(pod_set: PodSet, usage: Mapping[str, Amount], count: int) -> PodSet:
    each = {name: per_pod(size, count) for name, size in usage.items()}
    whole = {name: math.ceil(size) if is_gpu(name) else int(size) for name, size in each.items()}
    gpus = gpus_in({**pod_set.requests, **each}.items())
    return replace(pod_set, requests=pod_set.requests | whole, gpus=float(gpus) if gpus % 1 else None)


def pod_sighting(pod: WirePod) -> Sighting:
    """A pod that no Workload stands for. The pods of one PodGroup, or else owner, are one job. Raises FieldError."""
    meta, spec, status = pod.metadata, pod.spec, pod.status
    owner, shape = owner_of(meta) or meta, (_pod_set(spec, 1),)
    group = gang_name(meta, group_named_by(meta, spec.scheduling_group, spec.workload_ref))
    queue = meta.annotations.get(volcano.JOB_QUEUE) or meta.annotations.get(volcano.QUEUE_NAME, "")
    created = moment(meta.creation_timestamp, "metadata.creationTimestamp")
    description = Description(
        source=kinds.POD.name,
        job=storable(f"{meta.namespace}/podgroups/{group}" if group else owner.uid),
        owner=storable(owner.uid),
        namespace=meta.namespace,
        name=storable(group or owner.name),
        user=_user(meta),
        queue=storable(queue),
        asked_queue="",
        priority=spec.priority or 0,
        time_limit=_limit(spec.active_deadline_seconds),
        submitted=created,
        shape=shape,
    )
    bound = since(holding(status.conditions, SCHEDULED)) or moment(status.start_time, "status.startTime") or created
    started = bound if spec.node_name else 0
    disrupted, over = holding(status.conditions, DISRUPTED), status.phase in FINISHED_PHASES
    ended = _pod_end(status) or bound if over else 0
    # A disruption that is announced may still be called off.
    evicted = since(disrupted) if over or meta.deletion_timestamp else 0
    evicted = started and (evicted or (ended if status.reason == "Evicted" else 0))
    state = State(
        started=started,
        granted=size_of(shape),
        held=size_of(shape),
        evictions=int(bool(evicted)),
        evicted=evicted,
        reason=storable(disrupted.reason if disrupted else status.reason) if evicted else "",
        ended=ended,
        deleted=moment(meta.deletion_timestamp, "metadata.deletionTimestamp"),
        outcome=_OUTCOMES.get(status.phase, Outcome.DELETED if meta.deletion_timestamp else Outcome.FAILED)
        if over
        else "",
    )
    of_volcano = meta.annotations.get(volcano.GROUP_NAME, "")
    return Sighting(meta.uid, int(meta.resource_version), description, state, volcano_group=of_volcano)


class VolcanoGroup(NamedTuple):
    queue: str
    submitted: Millis | None  # if it was made for one job, which may get no pods until it has waited its turn

    def described(self, pod: Description) -> Description:
        return replace(pod, queue=self.queue, submitted=min(pod.submitted, self.submitted or pod.submitted))


def read_volcano_group(_: Kind, data: Encoded) -> VolcanoGroup:
    meta, queue = decode(data, Object).metadata, decode_at(data, "spec.queue", str, "") or volcano.DEFAULT_QUEUE
    created = moment(meta.creation_timestamp, "metadata.creationTimestamp")
    return VolcanoGroup(storable(queue), created if meta.controller else None)


def _pod_end(status: _PodStatus) -> Millis:
    containers = (*status.container_statuses, *status.init_container_statuses)
    ends = [moment(at(each, "state", "terminated", "finishedAt"), "finishedAt") for each in containers]
    if status.container_statuses and all(end > 0 for end in ends[: len(status.container_statuses)]):
        return max(ends)
    return max([0, *ends, *map(since, status.conditions)])  # its node was lost, or the kubelet refused it


def submitter_of(meta: Meta) -> Submitter | None:
    return Submitter(meta.uid, user) if (user := _user(meta)) else None


def read_submitter(data: Encoded) -> Submitter | None:
    return submitter_of(decode(data, Object).metadata) if USER_INFO.encode() in bytes(data) else None


def _user(meta: Meta) -> str:
    return "" if (user := user_of(meta)) is NOBODY else storable(user.name)


def _limit(seconds: int | None) -> Millis | None:
    return min(seconds, _LONGEST_LIMIT) * SECOND if seconds and seconds > 0 else None


def _pod_set(spec: _Spec, count: int) -> PodSet:
    def defaulted(containers: tuple[WireContainer, ...]) -> tuple[WireContainer, ...]:
        return tuple(replace(c, resources=Resources(c.resources.limits | c.resources.requests)) for c in containers)

    whole = PodSpec(defaulted(spec.containers), defaulted(spec.init_containers), spec.resources, spec.overhead)
    required = at(spec.affinity, "nodeAffinity", REQUIRED)
    placement = {
        "nodeSelector": spec.node_selector,
        "tolerations": list(spec.tolerations),
        "affinity": required and {"nodeAffinity": {REQUIRED: required}},
    }
    requests: dict[str, int] = {}
    with suppress(FieldError):  # a job that cannot run still waited
        requests = dict(pod_requests(whole, None))
    return PodSet(max(0, count), requests, {key: value for key, value in placement.items() if value})


class _Whole(Object, frozen=True):
    spec: Json = {}
    status: Raw = field(default_factory=lambda: Raw(b"{}"))
    data: dict[str, str] = {}
    binary_data: dict[str, str] = {}


def read_setting(kind: Kind, data: Encoded) -> Setting:
    """Without what changes all the time and decides nothing, so that a new version means a real change."""
    found = decode(data, _Whole)
    meta, spec, status = found.metadata, found.spec, {}
    if kind.name == kinds.NODE.name:
        taints = [_only(each, "key", "value", "effect") for each in spec.get("taints") or ()]
        spec = _only(spec | {"taints": taints}, "taints", "unschedulable")
        status = _only(decode(found.status, Json), "allocatable")
    elif kind.name == kinds.NAMESPACE.name:
        spec = {}
    elif kind.name == kinds.ADMISSION_CHECK.name:
        conditions = decode(found.status, Json).get("conditions") or ()
        status = {"conditions": [_only(each, "type", "status", "reason") for each in conditions]}
    annotations = {key: value for key, value in meta.annotations.items() if key.startswith(_ANNOTATED_BY)}
    metadata = {"name": meta.name, "namespace": meta.namespace, "labels": meta.labels, "annotations": annotations}
    body = {"apiVersion": kind.api_version, "kind": kind.name, "metadata": _only(metadata, *metadata)}
    body |= {"spec": spec, "status": status, "data": found.data, "binaryData": found.binary_data}
    text = msgspec.json.encode(_only(body, *body), order="sorted").decode()
    return Setting(meta.uid, int(meta.resource_version), kind.name, meta.key, text)


def _only(fields: Mapping[str, object], *names: str) -> Json:
    return {name: fields[name] for name in names if fields.get(name)}
