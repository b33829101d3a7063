"""What is created on a worker, and what comes back from it. No I/O."""

import copy
from typing import Any

import msgspec

from bayplan.frontends.kueue import labels
from bayplan.frontends.kueue.labels import ORIGIN
from bayplan.frontends.kueue.plans import PLAN
from bayplan.frontends.kueue.preemption_gates import MULTIKUEUE_GATE
from bayplan.jobs.base import OWN_LABELS
from bayplan.jobs.kinds import IN_PLACE_OF, JOB_KINDS
from bayplan.model.clock import Millis
from bayplan.model.settings import DEFAULT_SCHEDULER
from bayplan.objects import kinds
from bayplan.objects.bodies import annotation, at, condition, controller_of, holds, label, manifest, name_of
from bayplan.objects.meta import Json, Kind
from bayplan.objects.times import spell_time

SCHEDULER_NAME = "bayplan.dev/scheduler-name"  # on a MultiKueueCluster

_JOB_KIND = "bayplan.dev/job-kind"
_LONGEST_LABEL = 63
_POD_COUNTS = ("active", "ready", "terminating")


def job_kind_of(workload: Json) -> Kind | None:
    """The kind of job that a Workload or its copy stands for, if a worker can run such a job."""
    owner = controller_of(workload)
    if owner and any((owner["apiVersion"], owner["kind"]) == (k.api_version, k.name) for k in IN_PLACE_OF):
        return None
    named = f"{owner['apiVersion'].rpartition('/')[0]}/{owner['kind']}" if owner else annotation(workload, _JOB_KIND)
    sent = (kind for kind, how in JOB_KINDS.items() if how.managed_by)
    return next((kind for kind in sent if named == f"{kind.group}/{kind.name}"), None)


def workload_name_of(remote_job: Json) -> str:
    return annotation(remote_job, labels.PREBUILT) or label(remote_job, labels.PREBUILT)


def runs_bayplan(admitted_copy: Json) -> bool:
    """A copy is made without a plan, and only bayplan adds one as it admits."""
    return bool(annotation(admitted_copy, PLAN))


def workload_copy(workload: Json, kind: Kind, origin: str, ours: tuple[str, ...], scheduler: str) -> Json:
    made = _copy(kinds.WORKLOAD, workload, origin)
    meta = made["metadata"]
    meta["labels"].pop(labels.JOB_UID, None)
    kept = {key: value for key, value in meta["annotations"].items() if not key.startswith("bayplan.dev/")}
    meta["annotations"] = kept | {_JOB_KIND: f"{kind.group}/{kind.name}"}
    made["spec"]["preemptionGates"] = [{"name": MULTIKUEUE_GATE}]
    for pod_set in made["spec"]["podSets"]:
        _route(pod_set["template"], ours, scheduler)
        if kind == kinds.JOB:
            _unlabel(pod_set["template"])
    return made


def job_copy(job: Json, kind: Kind, workload: Json, origin: str, ours: tuple[str, ...], scheduler: str) -> Json:
    made, how = _copy(kind, job, origin), JOB_KINDS[kind]
    made["metadata"]["annotations"][labels.PREBUILT] = name = name_of(workload)
    if len(name) <= _LONGEST_LABEL:
        made["metadata"]["labels"][labels.PREBUILT] = name
    del at(made, *how.managed_by[:-1])[how.managed_by[-1]]
    policy = at(made, *how.suspend[:-1])
    policy[how.suspend[-1]] = True
    policy.pop("ttlSecondsAfterFinished", None)  # it must stay until its result has been read
    for path in how.templates(made):
        if template := at(made, *path):
            _route(template, ours, scheduler)
    if kind == kinds.JOB and not made["spec"].get("manualSelector"):
        made["spec"].pop("selector", None)
        _unlabel(made["spec"]["template"])
        _unlabel(made)
    return made


def _copy(kind: Kind, body: Json, origin: str) -> Json:
    meta = body["metadata"]
    made = manifest(kind, meta["name"], meta["namespace"], spec=copy.deepcopy(body["spec"]))
    made["metadata"]["labels"] = meta.get("labels", {}) | {ORIGIN: origin}
    made["metadata"]["annotations"] = dict(meta.get("annotations", {}))
    return made


def _route(template: Json, ours: tuple[str, ...], scheduler: str) -> None:
    """A third scheduler's name is the user's choice, and stays."""
    spec = template.setdefault("spec", {})
    if (spec.get("schedulerName") or DEFAULT_SCHEDULER) in (DEFAULT_SCHEDULER, *ours):
        spec["schedulerName"] = scheduler


def _unlabel(body: Json) -> None:
    """The worker's API server gives these its own values."""
    found = at(body, "metadata", "labels") or {}
    for key in OWN_LABELS:
        found.pop(key, None)


def has_ended(kind: Kind, job: Json | None) -> bool:
    return bool(job and JOB_KINDS[kind].read(msgspec.json.encode(job)).outcome)


def copied_status(kind: Kind, job: Json, remote: Json) -> Json:
    """The API server lets a Job's counters only grow and its start stand, though a second worker begins afresh."""
    status, present = dict(remote.get("status", {})), job.get("status", {})
    if kind == kinds.JOB:
        for counter in ("succeeded", "failed"):
            if present.get(counter, 0) > status.get(counter, 0):
                status[counter] = present[counter]
        if "startTime" in present:
            status["startTime"] = present["startTime"]
            if "completionTime" in status:  # the two clusters' clocks may differ
                status["completionTime"] = max(status["completionTime"], status["startTime"])
    return status


def idle_status(kind: Kind, job: Json, now: Millis) -> Json:
    """The status of a job that no longer runs on any worker."""
    status: Json = _without_pods(job.get("status", {}))
    if kind != kinds.JOB:
        return {} if JOB_KINDS[kind].read(msgspec.json.encode(job | {"status": status})).active else status
    status.pop("uncountedTerminatedPods", None)
    # These cannot be taken back, so a Job that has one could never record another run.
    for decided, end in (("FailureTarget", "Failed"), ("SuccessCriteriaMet", "Complete")):
        if holds(job, decided) and not holds(job, end):
            status["conditions"] = [*status["conditions"], condition(job, decided) | {"type": end}]
            status.setdefault("startTime", spell_time(now))
            if end == "Complete":
                status["completionTime"] = max(spell_time(now), status["startTime"])
    return status


def _without_pods(value: Any) -> Any:
    if isinstance(value, dict):
        return {k: 0 if k in _POD_COUNTS and type(v) is int else _without_pods(v) for k, v in value.items()}
    return list(map(_without_pods, value)) if isinstance(value, list) else value
