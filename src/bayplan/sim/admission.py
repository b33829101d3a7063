"""What the API server, and the webhook that suspends queued Jobs, do to an object as it is created."""

from bayplan.formats.defaulting import Defaults, MissingReference
from bayplan.formats.kueue import labels
from bayplan.formats.meta import Json
from bayplan.formats.pod_facts import MISSING
from bayplan.sim.store import merged


def admit_pod(pod: Json, defaults: Defaults) -> Json:
    """A pod that names a missing class is kept, so that it can say what it waits for. Raises FieldError."""
    pod = merged(pod, {"metadata": {"annotations": {MISSING: None}}}) if _marked(pod) else dict(pod)
    try:
        defaults.apply(pod)
    except MissingReference as missing:
        names = {key: pod["spec"][key] for key in ("priorityClassName", "runtimeClassName") if key in pod["spec"]}
        pod = merged(pod, {"spec": dict.fromkeys(names)})
        defaults.apply(pod)
        pod = merged(pod, {"spec": names | {"priority": None}})
        if not pod["spec"].get("nodeName"):
            pod = merged(pod, {"metadata": {"annotations": {MISSING: missing.what}}})
    pod["status"] = {"phase": "Pending"} | pod.get("status", {})
    return pod


def _marked(pod: Json) -> bool:
    return MISSING in pod["metadata"].get("annotations", ())


def admit_job(job: Json, *, has_workload: bool) -> Json:
    meta, spec = job["metadata"], job["spec"]
    changes: Json = {"parallelism": spec.get("parallelism", 1)}
    if "parallelism" not in spec and "completions" not in spec:
        changes["completions"] = 1
    if not spec.get("manualSelector"):
        own = {"job-name": meta["name"], "controller-uid": meta["uid"]}
        own |= {f"batch.kubernetes.io/{key}": value for key, value in own.items()}
        changes["template"] = {"metadata": {"labels": own}}
    if meta.get("labels", {}).get(labels.QUEUE) and not has_workload and "startTime" not in job.get("status", {}):
        changes["suspend"] = True
    admitted: Json = merged(job, {"spec": changes})
    return admitted
