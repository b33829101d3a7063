"""The checks that an API server makes of fields which the scheduler never reads, but the stand-ins rely on."""

from collections.abc import Iterator
from typing import Annotated, Literal, TypeAlias

import msgspec
from msgspec import Raw, field

from bayplan.jobs.kinds import JOB_KINDS
from bayplan.jobs.pod_marks import PARENT_KINDS
from bayplan.model.clock import Millis
from bayplan.objects import kinds
from bayplan.objects.conditions import moment
from bayplan.objects.errors import FieldError
from bayplan.objects.meta import Condition, Encoded, Kind, Object, Wire, decode
from bayplan.objects.times import parse_time

PRINTED_AT = "bayplan.dev/printed-at"
"""On what `simulate` prints: the moment that is time 0 when it is read back."""

_LAST_MOMENT = parse_time("8000-01-01T00:00:00Z")  # leaves room for run times below the last date that can be spelt
_Count: TypeAlias = Annotated[int, msgspec.Meta(ge=0, lt=2**31)]


class _Status(Wire, frozen=True):
    conditions: tuple[Condition, ...] = ()
    start_time: str | None = None


class _Any(Object, frozen=True):
    status: _Status = _Status()


class _PodSpec(Wire, frozen=True):
    active_deadline_seconds: _Count = 0


class _PodStatus(_Status, frozen=True):
    phase: Literal["Pending", "Running", "Succeeded", "Failed", "Unknown"] = "Pending"


class _Pod(_Any, frozen=True):
    spec: _PodSpec = _PodSpec()
    status: _PodStatus = _PodStatus()


class _Template(Object, frozen=True):
    spec: _PodSpec = _PodSpec()


class _JobSpec(Wire, frozen=True):
    template: _Template = field(default_factory=_Template)
    backoff_limit: _Count = 0
    manual_selector: bool = False


class _JobStatus(_Status, frozen=True):
    active: _Count = 0
    succeeded: _Count = 0
    failed: _Count = 0


class _Job(_Any, frozen=True):
    spec: _JobSpec = field(default_factory=_JobSpec)
    status: _JobStatus = _JobStatus()


class _Tally(Wire, frozen=True):
    count: _Count
    reason: str = ""


class _Stats(Wire, frozen=True):
    evictions: tuple[_Tally, ...] = ()


class _Requeue(Wire, frozen=True):
    count: _Count = 0


class _WorkloadStatus(_Status, frozen=True):
    scheduling_stats: _Stats = _Stats()
    requeue_state: _Requeue = _Requeue()
    accumulated_past_execution_time_seconds: _Count = 0


class _WorkloadSpec(Wire, frozen=True):
    maximum_execution_time_seconds: _Count = 0


class _Workload(_Any, frozen=True):
    spec: _WorkloadSpec = _WorkloadSpec()
    status: _WorkloadStatus = _WorkloadStatus()


class _Sharing(Wire, frozen=True):
    admission_fair_sharing_status: dict[str, Raw] = {}


class _QueueStatus(_Status, frozen=True):
    fair_sharing: _Sharing = _Sharing()


class _Queue(_Any, frozen=True):
    status: _QueueStatus = _QueueStatus()


_TIMED: dict[Kind, type[_Any]] = {kinds.POD: _Pod, kinds.JOB: _Job, kinds.WORKLOAD: _Workload}


def vet(kind: Kind, data: Encoded) -> Millis:
    """The object's latest moment that is surely past, or 0. Raises FieldError."""
    found = decode(data, _TIMED.get(kind, _Queue if kind.group == kinds.KUEUE_GROUP else _Any))
    moment(found.metadata.deletion_timestamp, "metadata.deletionTimestamp")
    latest = 0
    for where, text, telling in _timestamps(found):
        if text == "":
            raise FieldError(where, "is empty; give a timestamp or leave it out")
        if (at := moment(text, where)) > _LAST_MOMENT:
            raise FieldError(where, f"{text!r} is too far in the future")
        if telling or kind in _TIMED or kind in JOB_KINDS or kind in PARENT_KINDS:
            latest = max(latest, at)
    return latest


def _timestamps(found: _Any) -> Iterator[tuple[str, str | None, bool]]:
    yield "metadata.creationTimestamp", found.metadata.creation_timestamp, True
    yield f"metadata.annotations[{PRINTED_AT}]", found.metadata.annotations.get(PRINTED_AT), False
    yield "status.startTime", found.status.start_time, False
    for index, condition in enumerate(found.status.conditions):
        yield f"status.conditions[{index}].lastTransitionTime", condition.last_transition_time, False
