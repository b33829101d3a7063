"""What each operator writes in a job's status, as far as the scheduler reads it."""

from collections.abc import Mapping
from typing import NamedTuple

from bayplan.jobs.kubeflow import LAYOUTS
from bayplan.model.clock import Millis
from bayplan.objects import kinds
from bayplan.objects.conditions import set_condition
from bayplan.objects.meta import Json, Kind

_COUNTED_IN = {kinds.JOB_SET: "replicatedJobsStatus", kinds.TRAIN_JOB: "jobsStatus"}
_SUCCESS = {kinds.JOB_SET: "Completed", kinds.TRAIN_JOB: "Complete"}


class Tally(NamedTuple):
    """Of one pod set."""

    pods: int
    ready: bool  # it has all the pods that are due, and they run
    jobs: int = 1  # how many Jobs they belong to
    succeeded: int = 0  # Jobs


def running(kind: Kind, old: Json, sets: Mapping[str, Tally]) -> Json:
    """A merge patch. `sets` is empty for a job that has stopped."""
    # A submitter, and a launcher that waits, are made once the rest are ready.
    ready = all(each.ready for name, each in sets.items() if name not in ("submitter", "launcher"))
    if kind is kinds.RAY_CLUSTER:
        return {"state": "ready" if sets else "suspended"}
    if kind is kinds.RAY_JOB:
        started = ready or old.get("jobDeploymentStatus") == "Running"
        return {"jobDeploymentStatus": "Suspended" if not sets else "Running" if started else "Initializing"}
    if kind in LAYOUTS:
        types = {name: sets[name.lower()].pods for name in LAYOUTS[kind].types if name.lower() in sets}
        return {"replicaStatuses": {name: {"active": pods} for name, pods in types.items() if pods or ready} or None}
    counts = {each["name"]: {"succeeded": each.get("succeeded", 0)} for each in old.get(_COUNTED_IN[kind], ())}
    for name, each in sets.items():
        active = each.jobs if each.pods else 0
        counts[name] = {"active": active, "ready": active if each.ready else 0, "succeeded": each.succeeded}
    return {_COUNTED_IN[kind]: [{"name": name, "active": 0} | each for name, each in counts.items()]}


def ended(kind: Kind, old: Json, failure: str | None, now: Millis) -> Json:
    if kind is kinds.RAY_JOB:
        states = ("Failed", "FAILED") if failure else ("Complete", "SUCCEEDED")
        return {"jobDeploymentStatus": states[0], "jobStatus": states[1], "message": failure}
    status = running(kind, old, {}) | {"conditions": old.get("conditions")}
    outcome = "Failed" if failure else _SUCCESS.get(kind, "Succeeded")
    set_condition(status, outcome, True, failure or outcome, failure or "", now, 0)
    return status
