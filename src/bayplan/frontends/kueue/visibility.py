"""Kueue's visibility API: its objects and its discovery documents."""

from bayplan.frontends.kueue.workloads import StoredWorkload
from bayplan.objects.meta import Json

GROUP = "visibility.kueue.x-k8s.io"
VERSIONS = ("v1beta2", "v1beta1")
SUBRESOURCE = "pendingworkloads"
SUMMARY = "PendingWorkloadsSummary"
DEFAULT_LIMIT = 1000
LARGEST_LIMIT = 100_000
PORT = 8082


def pending_workload(stored: StoredWorkload, priority: int, in_queue: int, in_local_queue: int) -> Json:
    meta = stored.metadata
    owners = [
        {"apiVersion": owner.api_version, "kind": owner.kind, "name": owner.name, "uid": owner.uid}
        for owner in meta.owner_references
    ]
    return {
        "metadata": {"name": meta.name, "namespace": meta.namespace, "creationTimestamp": meta.creation_timestamp}
        | ({"ownerReferences": owners} if owners else {}),
        "priority": priority,
        "localQueueName": stored.spec.queue_name,
        "positionInClusterQueue": in_queue,
        "positionInLocalQueue": in_local_queue,
    }


def nameless_workload(priority: int, in_queue: int, in_local_queue: int) -> Json:
    """For a caller who may not see its namespace. It keeps its place, so that pages and positions stay true."""
    positions = {"positionInClusterQueue": in_queue, "positionInLocalQueue": in_local_queue}
    return {"metadata": {}, "priority": priority, "localQueueName": "", **positions}


def discovery() -> dict[str, Json]:
    """By path. The queues have no verbs, so neither garbage collection nor a namespace's deletion asks for them."""
    versions = [{"groupVersion": f"{GROUP}/{version}", "version": version} for version in VERSIONS]
    group = {"name": GROUP, "versions": versions, "preferredVersion": versions[0]}
    resources: list[Json] = []
    for kind, namespaced in (("ClusterQueue", False), ("LocalQueue", True)):
        name, scope = kind.lower(), {"namespaced": namespaced}
        resources += [
            {"name": f"{name}s", "singularName": name, "kind": kind, "verbs": [], **scope},
            {"name": f"{name}s/{SUBRESOURCE}", "singularName": "", "kind": SUMMARY, "verbs": ["get"], **scope},
        ]
    documents: dict[str, Json] = {
        "/apis": {"kind": "APIGroupList", "groups": [group]},
        f"/apis/{GROUP}": {"kind": "APIGroup", **group},
    }
    for name in (each["groupVersion"] for each in versions):
        documents[f"/apis/{name}"] = {"kind": "APIResourceList", "groupVersion": name, "resources": resources}
    return {path: {"apiVersion": "v1", **body} for path, body in documents.items()}
