"""Kueue's visibility API: its objects, its discovery documents, and what registers it in a cluster."""

from bayplan.formats.kueue.workloads import StoredWorkload
from bayplan.formats.meta import Json
from bayplan.model.settings import Settings

GROUP = "visibility.kueue.x-k8s.io"
VERSIONS = ("v1beta2", "v1beta1")
SUBRESOURCE = "pendingworkloads"
SUMMARY = "PendingWorkloadsSummary"
DEFAULT_LIMIT = 1000
LARGEST_LIMIT = 100_000
PORT = 8082

_RBAC = "rbac.authorization.k8s.io"


def pending_workload(stored: StoredWorkload, priority: int, in_queue: int, in_inlet: int) -> Json:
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
        "positionInLocalQueue": in_inlet,
    }


def nameless_workload(priority: int, in_queue: int, in_inlet: int) -> Json:
    """For a caller who may not see its namespace. It keeps its place, so that pages and positions stay true."""
    positions = {"positionInClusterQueue": in_queue, "positionInLocalQueue": in_inlet}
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


def registration(account: str, settings: Settings) -> list[Json]:
    """The APIServices and their Service, the right to know the front proxy, and Kueue's roles for viewers."""
    namespace, (_, port) = settings.namespace, settings.visibility_address or ("", PORT)
    service = {"name": f"{account}-visibility-server", "namespace": namespace}
    ports = [{"name": "https", "port": 443, "targetPort": port}]
    return [
        {
            "apiVersion": "v1",
            "kind": "Service",
            "metadata": service,
            "spec": {"selector": {"app.kubernetes.io/name": account}, "ports": ports},
        },
        {
            "apiVersion": f"{_RBAC}/v1",
            "kind": "RoleBinding",
            "metadata": {"name": f"{account}-visibility-auth-reader", "namespace": "kube-system"},
            "roleRef": {"apiGroup": _RBAC, "kind": "Role", "name": "extension-apiserver-authentication-reader"},
            "subjects": [{"kind": "ServiceAccount", "name": account, "namespace": namespace}],
        },
        _viewer_role("cq", "clusterqueues", "batch-admin"),
        _viewer_role("lq", "localqueues", "batch-admin", "batch-user"),
        *(
            {
                "apiVersion": "apiregistration.k8s.io/v1",
                "kind": "APIService",
                "metadata": {"name": f"{version}.{GROUP}"},
                "spec": {
                    "group": GROUP,
                    "version": version,
                    "groupPriorityMinimum": 100,
                    "versionPriority": 100 - index,
                    "service": service,
                    "insecureSkipTLSVerify": True,
                },
            }
            for index, version in enumerate(VERSIONS)
        ),
    ]


def _viewer_role(short: str, plural: str, *audiences: str) -> Json:
    """The labels add it to Kueue's aggregated roles, where a cluster has those."""
    return {
        "apiVersion": f"{_RBAC}/v1",
        "kind": "ClusterRole",
        "metadata": {
            "name": f"kueue-pending-workloads-{short}-viewer-role",
            "labels": {f"rbac.kueue.x-k8s.io/{audience}": "true" for audience in audiences},
        },
        "rules": [{"apiGroups": [GROUP], "resources": [f"{plural}/{SUBRESOURCE}"], "verbs": ["get", "list", "watch"]}],
    }
