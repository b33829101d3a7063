"""Volcano's PodGroup, and the status that its scheduler writes."""

from collections.abc import Iterator
from enum import StrEnum
from typing import NamedTuple

from msgspec import Struct

from bayplan.frontends.kueue.workloads import MOST_PODS
from bayplan.frontends.volcano import keys
from bayplan.frontends.volcano.jobs import Count
from bayplan.frontends.volcano.unhonoured import NetworkTopology, Unhonoured, in_annotations, in_network_topology
from bayplan.model.clock import Millis
from bayplan.model.refusals import Code
from bayplan.objects.conditions import set_condition
from bayplan.objects.errors import FieldError
from bayplan.objects.meta import Encoded, Json, Meta, Object, Owner, Wire, decode, decode_at
from bayplan.objects.resources import ResourceList, amounts_of

HONOURED = "bayplan.dev/Honoured"
"""A condition that is there, and false, while something on the group or its pods is not."""

_UNSCHEDULABLE = "Unschedulable"
_TRUE = ("1", "t", "T", "true", "True", "TRUE")


class Phase(StrEnum):
    PENDING = "Pending"
    INQUEUE = "Inqueue"
    RUNNING = "Running"
    UNKNOWN = "Unknown"
    COMPLETED = "Completed"


class PodGroup(Struct, frozen=True):
    metadata: Meta
    status: Json
    queue: str = keys.DEFAULT_QUEUE
    min_member: int = 0
    min_task_member: dict[str, int] = {}  # empty unless `min_member` covers them all, as only then do they count
    min_resources: dict[str, int] = {}
    priority_class: str = ""
    unhonoured: tuple[Unhonoured, ...] = ()
    problem: str = ""

    @property
    def phase(self) -> str:
        return str(self.status.get("phase") or Phase.PENDING)

    @property
    def reason(self) -> str:
        """Why it waits, as its status says."""
        conditions = self.status.get("conditions") or ()
        return next((each.get("message", "") for each in conditions if each.get("type") == _UNSCHEDULABLE), "")

    @property
    def job(self) -> Owner | None:
        """The Volcano Job that it was made for."""
        owner = self.metadata.controller
        return owner if owner and (owner.api_version, owner.kind) == (keys.JOB.api_version, keys.JOB.name) else None


class _SubGroups(Wire, frozen=True):
    network_topology: NetworkTopology | None = None


class _Spec(Wire, frozen=True):
    queue: str = ""
    min_member: Count = 0
    min_task_member: dict[str, Count] = {}
    min_resources: ResourceList = {}
    priority_class_name: str = ""
    network_topology: NetworkTopology | None = None
    sub_group_policy: tuple[_SubGroups, ...] = ()


def read_pod_group(data: Encoded) -> PodGroup:
    """An invalid one has a `problem`, and waits."""
    meta, status = decode(data, Object).metadata, decode_at(data, "status", Json, {})
    try:
        spec = decode_at(data, "spec", _Spec, _Spec())
        if spec.min_member > MOST_PODS:
            raise FieldError("spec.minMember", f"is above the limit of {MOST_PODS:,} pods")
        return PodGroup(
            meta,
            status,
            spec.queue or keys.DEFAULT_QUEUE,
            spec.min_member,
            spec.min_task_member if sum(spec.min_task_member.values()) <= spec.min_member else {},
            _requests(spec.min_resources),
            spec.priority_class_name,
            (*in_annotations(meta.annotations), *_unhonoured(spec)),
        )
    except FieldError as error:
        return PodGroup(meta, status, problem=str(error))


def _requests(given: ResourceList) -> dict[str, int]:
    """Volcano's controllers list each request a second time, with the limits and counts, as a ResourceQuota would."""
    own = {name: size for name, size in given.items() if not name.startswith(("requests.", "limits.", "count/"))}
    return {name: amount for name, amount in amounts_of(own, "spec.minResources").items() if amount}


def _unhonoured(spec: _Spec) -> Iterator[Unhonoured]:
    yield from in_network_topology(spec.network_topology, "spec")
    for index, policy in enumerate(spec.sub_group_policy):
        yield Unhonoured(f"spec.subGroupPolicy[{index}]", "a sub-group")
        yield from in_network_topology(policy.network_topology, f"spec.subGroupPolicy[{index}]")


def group_name_for(pod: Meta) -> str:
    """The group that Volcano's controller gives a pod that names none."""
    return keys.MADE_GROUP + (pod.controller or pod).uid


def task_of(pod: Meta) -> str:
    return pod.annotations.get(keys.TASK) or pod.labels.get(keys.TASK, "")


def is_preemptable(meta: Meta) -> bool:
    """Of a pod, PodGroup or Job. Volcano also spares everything in kube-system."""
    given = meta.annotations.get(keys.PREEMPTABLE, meta.labels.get(keys.PREEMPTABLE, "true"))
    return given in _TRUE and meta.namespace != "kube-system"


class Standing(NamedTuple):
    """What a PodGroup's status is to say."""

    phase: Phase
    running: int
    succeeded: int
    failed: int
    reason: str  # empty if it does not wait
    unhonoured: str


def status_of(old: Json, standing: Standing, now: Millis) -> Json:
    counts = {name: count for name in ("running", "succeeded", "failed") if (count := getattr(standing, name))}
    wanted: dict[str, tuple[bool, str, str]] = {}
    if standing.reason:
        lacks = "NotEnoughTasks" if standing.reason.startswith(Code.GANG_INCOMPLETE) else "NotEnoughResources"
        wanted[_UNSCHEDULABLE] = True, lacks, standing.reason
    elif standing.phase in (Phase.RUNNING, Phase.COMPLETED):
        wanted["Scheduled"] = True, "tasks in gang are ready to be scheduled", ""
    if standing.unhonoured:
        wanted[HONOURED] = False, "NotHonoured", standing.unhonoured
    status: Json = {"conditions": [each for each in old.get("conditions") or () if each.get("type") in wanted]}
    for kind, (true, reason, message) in wanted.items():
        set_condition(status, kind, true, reason, message, now, 0)
    conditions = [{name: value for name, value in each.items() if value} for each in status["conditions"]]
    return {"phase": standing.phase.value, **counts} | ({"conditions": conditions} if conditions else {})
