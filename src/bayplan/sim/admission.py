"""The defaults that the API server gives a pod or a Job as it is created."""

import msgspec

from bayplan.objects.defaulting import Defaults, MissingReference, untolerated_devices
from bayplan.objects.merging import merged
from bayplan.objects.meta import Json, decode
from bayplan.objects.pod_facts import MISSING
from bayplan.objects.pods import PodSpec


def admit_pod(pod: Json, defaults: Defaults) -> Json:
    """Defaults a pod that is made from a template, and adds the tolerations that the scheduler has assumed for it."""
    pod = default_pod(pod, defaults)
    if names := untolerated_devices(decode(msgspec.json.encode(pod["spec"]), PodSpec)):
        added = [{"key": name, "operator": "Exists", "effect": "NoSchedule"} for name in names]
        pod["spec"] = pod["spec"] | {"tolerations": [*pod["spec"].get("tolerations", ()), *added]}
    return pod


def default_pod(pod: Json, defaults: Defaults) -> Json:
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


def default_job(job: Json) -> Json:
    """Defaults a batch Job, which must have its uid."""
    meta, spec = job["metadata"], job["spec"]
    changes: Json = {"parallelism": spec.get("parallelism", 1)}
    if "parallelism" not in spec and "completions" not in spec:
        changes["completions"] = 1
    if not spec.get("manualSelector"):
        own = {"job-name": meta["name"], "controller-uid": meta["uid"]}
        own |= {f"batch.kubernetes.io/{key}": value for key, value in own.items()}
        changes["template"] = {"metadata": {"labels": own}}
    admitted: Json = merged(job, {"spec": changes})
    return admitted
