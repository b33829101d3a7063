"""CronJobs, which only the simulator reads: on a cluster the scheduler sees their Jobs."""

from datetime import UTC
from typing import Annotated, Literal
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

import msgspec
from msgspec import Struct

from bayplan.model.clock import SECOND, Millis
from bayplan.objects.conditions import moment
from bayplan.objects.errors import FieldError
from bayplan.objects.fields import inside, parsing
from bayplan.objects.merging import merged
from bayplan.objects.meta import Json, Kind, Object, Wire, decode
from bayplan.objects.strict import StrictWire, decode_strictly
from bayplan.objects.times import END_AT, RUN_FOR, SUBMIT_AT, Timing, timing_of
from bayplan.sim.cron_schedules import Calendar, Every, parse_schedule

CRON_JOB = Kind("CronJob", "batch/v1", "cronjobs", namespaced=True)
_LONGEST_NAME = 52  # its Jobs' names add the time


class _Spec(StrictWire, frozen=True):
    schedule: str
    job_template: Json
    time_zone: str | None = None
    suspend: bool = False
    concurrency_policy: Literal["Allow", "Forbid", "Replace"] = "Allow"
    starting_deadline_seconds: Annotated[int, msgspec.Meta(ge=0)] | None = None
    successful_jobs_history_limit: int = 3
    failed_jobs_history_limit: int = 1


class _Status(Wire, frozen=True):
    last_schedule_time: str | None = None


class _CronJobObject(Object, frozen=True):
    status: _Status = _Status()


class CronJob(Struct, frozen=True):
    body: Json
    job: Json  # each of its Jobs, but for the name and the owner
    schedule: Every | Calendar
    suspended: bool
    concurrency: str
    deadline: Millis | None  # how late a Job may still be made
    since: Millis  # its last run or else its creation, where the input says; otherwise 0
    stored: bool  # it has been on a cluster
    timing: Timing


def is_cron_job(body: Json) -> bool:
    return (body["apiVersion"], body["kind"]) == (CRON_JOB.api_version, CRON_JOB.name)


def read_cron_job(body: Json) -> CronJob:
    """Raises FieldError."""
    found = decode(msgspec.json.encode(body), _CronJobObject)
    meta = found.metadata
    if len(meta.name) > _LONGEST_NAME:
        raise FieldError("metadata.name", f"must be no longer than {_LONGEST_NAME} characters")
    with inside("spec"):
        spec = decode_strictly(msgspec.json.encode(body.get("spec", {})), _Spec)
    try:
        zone = UTC if spec.time_zone is None else ZoneInfo(spec.time_zone)
    except (ZoneInfoNotFoundError, ValueError, OSError):
        raise FieldError("spec.timeZone", f"{spec.time_zone!r} is not a known zone, such as Europe/Paris") from None
    with parsing("spec.schedule"):
        schedule = parse_schedule(spec.schedule, zone)
    times = {key: meta.annotations[key] for key in (RUN_FOR, END_AT) if key in meta.annotations} | {SUBMIT_AT: None}
    own = {"name": meta.name, "namespace": meta.namespace, "creationTimestamp": None, "annotations": times}
    return CronJob(
        body,
        merged(spec.job_template, {"apiVersion": "batch/v1", "kind": "Job", "metadata": own}),
        schedule,
        spec.suspend,
        spec.concurrency_policy,
        None if spec.starting_deadline_seconds is None else spec.starting_deadline_seconds * SECOND,
        moment(found.status.last_schedule_time, "status.lastScheduleTime") or moment(meta.creation_timestamp, ""),
        bool(meta.uid),
        timing_of(meta.annotations),
    )
