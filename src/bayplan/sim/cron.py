"""A CronJob offline: the Job of one firing."""

from bayplan.formats.errors import FieldError
from bayplan.formats.merging import merged
from bayplan.formats.meta import Json
from bayplan.formats.times import END_AT, RUN_FOR, SUBMIT_AT


def is_cron_job(body: Json) -> bool:
    return (body["apiVersion"], body["kind"]) == ("batch/v1", "CronJob")


def one_firing(body: Json) -> Json | None:
    """None if it is suspended, or has been on a cluster, whose Jobs stand for it. Raises FieldError."""
    match body:
        case {"spec": {"suspend": True}} | {"metadata": {"uid": _}}:
            return None
        case {"metadata": dict(meta), "spec": {"jobTemplate": dict(template)}}:
            given = meta.get("annotations")
            times = {
                key: given[key] for key in (SUBMIT_AT, RUN_FOR, END_AT) if isinstance(given, dict) and key in given
            }
            name = meta.get("name") or meta.get("generateName")
            own = {"name": name and f"{name}-0", "namespace": meta.get("namespace")}
            own |= {"annotations": times} if times else {}
            job: Json = merged(template, {"apiVersion": "batch/v1", "kind": "Job", "metadata": own})
            return job
    raise FieldError("spec.jobTemplate" if isinstance(body.get("metadata"), dict) else "metadata", "is required")
