"""What each operator writes in a job's status, as far as the scheduler reads it."""

from collections.abc import Mapping

from bayplan.formats import kinds
from bayplan.formats.conditions import set_condition
from bayplan.formats.jobs.kubeflow import LAYOUTS
from bayplan.formats.meta import Json, Kind
from bayplan.model.clock import Millis

_COUNTED_IN = {kinds.JOB_SET: "replicatedJobsStatus", kinds.TRAIN_JOB: "jobsStatus"}
_SUCCESS = {kinds.JOB_SET: "Completed", kinds.TRAIN_JOB: "Complete"}


def running(kind: Kind, old: Json, pods: Mapping[str, int]) -> Json:
    """A merge patch. `pods` are by pod set, and empty for a job that has stopped."""
    if kind is kinds.RAY_CLUSTER:
        return {"state": "ready" if pods else "suspended"}
    if kind is kinds.RAY_JOB:
        return {"jobDeploymentStatus": "Running" if pods else "Suspended"}
    if kind in LAYOUTS:
        types = (name for name in LAYOUTS[kind].types if name.lower() in pods)
        return {"replicaStatuses": {name: {"active": pods[name.lower()]} for name in types} or None}
    done = {each["name"]: each.get("succeeded", 0) for each in old.get(_COUNTED_IN[kind], ())}
    return {
        _COUNTED_IN[kind]: [
            {"name": name, "active": min(1, pods.get(name, 0)), "succeeded": done.get(name, 0)}
            for name in {**pods, **done}
        ]
    }


def ended(kind: Kind, old: Json, failure: str | None, now: Millis) -> Json:
    if kind is kinds.RAY_JOB:
        states = ("Failed", "FAILED") if failure else ("Complete", "SUCCEEDED")
        return {"jobDeploymentStatus": states[0], "jobStatus": states[1], "message": failure}
    status = running(kind, old, {}) | {"conditions": old.get("conditions")}
    outcome = "Failed" if failure else _SUCCESS.get(kind, "Succeeded")
    set_condition(status, outcome, True, failure or outcome, failure or "", now, 0)
    return status
