"""CronJobs and ScheduledSparkApplications, for the simulator: on a cluster the scheduler sees only their jobs."""

from datetime import UTC
from typing import Annotated, Literal
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

import msgspec
from msgspec import Struct

from bayplan.jobs.spark import SCHEDULED_SPARK_APPLICATION, SPARK_APPLICATION
from bayplan.model.clock import SECOND, Millis
from bayplan.objects import kinds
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


class _Schedule(StrictWire, frozen=True):
    schedule: str
    time_zone: str | None = None
    suspend: bool = False
    concurrency_policy: Literal["Allow", "Forbid", "Replace"] = "Allow"


class _SparkSpec(_Schedule, frozen=True, kw_only=True):
    template: Json
    successful_run_history_limit: int = 1
    failed_run_history_limit: int = 1


class _Spec(_Schedule, frozen=True, kw_only=True):
    job_template: Json
    starting_deadline_seconds: Annotated[int, msgspec.Meta(ge=0)] | None = None
    successful_jobs_history_limit: int = 3
    failed_jobs_history_limit: int = 1


class _Status(Wire, frozen=True):
    last_schedule_time: str | None = None
    last_run: str | None = None  # Spark's word for it


class _CronJobObject(Object, frozen=True):
    status: _Status = _Status()


class CronJob(Struct, frozen=True):
    body: Json
    kind: Kind
    job_kind: Kind
    job: Json  # each of its jobs, but for the name and the owner
    schedule: Every | Calendar
    suspended: bool
    concurrency: str
    deadline: Millis | None  # how late a Job may still be made
    since: Millis  # its last run or else its creation, where the input says; otherwise 0
    stored: bool  # it has been on a cluster
    timing: Timing


def cron_kind(body: Json) -> Kind | None:
    known = (CRON_JOB, SCHEDULED_SPARK_APPLICATION)
    return next((kind for kind in known if (body["apiVersion"], body["kind"]) == (kind.api_version, kind.name)), None)


def read_cron_job(kind: Kind, body: Json) -> CronJob:
    """Raises FieldError."""
    found = decode(msgspec.json.encode(body), _CronJobObject)
    meta = found.metadata
    if kind is CRON_JOB and len(meta.name) > _LONGEST_NAME:
        raise FieldError("metadata.name", f"must be no longer than {_LONGEST_NAME} characters")
    with inside("spec"):
        data = msgspec.json.encode(body.get("spec", {}))
        spec = decode_strictly(data, _Spec) if kind is CRON_JOB else decode_strictly(data, _SparkSpec)
    if isinstance(spec, _Spec):
        job_kind, job, deadline = kinds.JOB, spec.job_template, spec.starting_deadline_seconds
    else:
        job_kind, job, deadline = SPARK_APPLICATION, {"metadata": {"labels": meta.labels}, "spec": spec.template}, None
    try:
        zone = (
            UTC
            if spec.time_zone is None or (spec.time_zone == "Local" and kind is not CRON_JOB)
            else ZoneInfo(spec.time_zone)
        )
    except (ZoneInfoNotFoundError, ValueError, OSError):
        raise FieldError("spec.timeZone", f"{spec.time_zone!r} is not a known zone, such as Europe/Paris") from None
    with parsing("spec.schedule"):
        schedule = parse_schedule(spec.schedule, zone)
    times = {key: meta.annotations[key] for key in (RUN_FOR, END_AT) if key in meta.annotations} | {SUBMIT_AT: None}
    own = {"name": meta.name, "namespace": meta.namespace, "creationTimestamp": None, "annotations": times}
    return CronJob(
        body,
        kind,
        job_kind,
        merged(job, {"apiVersion": job_kind.api_version, "kind": job_kind.name, "metadata": own}),
        schedule,
        spec.suspend,
        spec.concurrency_policy,
        None if deadline is None else deadline * SECOND,
        moment(found.status.last_schedule_time, "status.lastScheduleTime")
        or moment(found.status.last_run, "status.lastRun")
        or moment(meta.creation_timestamp, ""),
        bool(meta.uid),
        timing_of(meta.annotations),
    )
