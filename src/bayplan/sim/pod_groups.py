"""What Kubernetes' own controllers do for gangs, offline."""

from bayplan.frontends.kueue import labels
from bayplan.frontends.podgroups.kubernetes import POD_GROUPS
from bayplan.objects import kinds
from bayplan.objects.bodies import found_at
from bayplan.objects.merging import merged
from bayplan.objects.meta import Json


def is_bare_replica_set(body: Json) -> bool:
    """One that a user wrote, and that asks for no queue. Offline it makes the pods that a Deployment would."""
    if (body["apiVersion"], body["kind"]) != (kinds.DEPLOYMENT.api_version, "ReplicaSet"):
        return False
    marks = ("uid",), ("ownerReferences",), ("labels", labels.QUEUE)
    return not any(found_at(body, ("metadata", *path)) for path in marks)


def with_pod_group(job: Json) -> tuple[Json, Json] | None:
    """For a new Job with `spec.scheduling`: the Job with its pods in a PodGroup, and that group."""
    asked, meta = found_at(job, ("spec", "scheduling")), job["metadata"]
    if not isinstance(asked, dict) or "uid" in meta or found_at(job, ("spec", "template", "spec", "schedulingGroup")):
        return None
    spec: Json = {"schedulingPolicy": {"basic": {}}} | asked
    if found_at(spec, ("schedulingPolicy", "gang")) == {}:
        spec["schedulingPolicy"] = {"gang": {"minCount": job["spec"].get("parallelism", 1) or 1}}
    kind, name = POD_GROUPS[0], meta["name"]
    group = {
        "apiVersion": kind.api_version,
        "kind": kind.name,
        "metadata": {"name": name, "namespace": meta["namespace"]},
    }
    named = {"spec": {"template": {"spec": {"schedulingGroup": {"podGroupName": name}}}}}
    return merged(job, named), group | {"spec": spec}
