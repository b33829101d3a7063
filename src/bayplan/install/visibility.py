"""What lets callers reach the visibility API: directly, or through the API server."""

from bayplan.frontends.kueue.visibility import GROUP, PORT, SUBRESOURCE, VERSIONS
from bayplan.install.parts import NAME
from bayplan.install.rights import binding
from bayplan.model.settings import Settings
from bayplan.objects import kinds
from bayplan.objects.bodies import manifest
from bayplan.objects.meta import Json

_SERVICE = f"{NAME}-visibility-server"


def listener(settings: Settings, selector: dict[str, str]) -> list[Json]:
    """The API's Service, and the right to read the front proxy's certificate authority."""
    _, port = settings.visibility_address or ("", PORT)
    spec = {"selector": selector, "ports": [{"name": "https", "port": 443, "targetPort": port}]}
    reader = binding(kinds.ROLE, "extension-apiserver-authentication-reader", settings.namespace)
    return [
        manifest(kinds.SERVICE, _SERVICE, settings.namespace, spec=spec),
        manifest(kinds.ROLE_BINDING, f"{NAME}-visibility-auth-reader", "kube-system", **reader),
    ]


def registration(namespace: str) -> list[Json]:
    """The APIServices, and Kueue's roles for viewers."""
    made = [
        _viewer_role("cq", "clusterqueues", "batch-admin"),
        _viewer_role("lq", "localqueues", "batch-admin", "batch-user"),
    ]
    for index, version in enumerate(VERSIONS):
        spec = {
            "group": GROUP,
            "version": version,
            "groupPriorityMinimum": 100,
            "versionPriority": 100 - index,
            "service": {"name": _SERVICE, "namespace": namespace},
            "insecureSkipTLSVerify": True,
        }
        made.append(manifest(kinds.API_SERVICE, f"{version}.{GROUP}", spec=spec))
    return made


def _viewer_role(short: str, plural: str, *audiences: str) -> Json:
    """The labels add it to Kueue's aggregated roles, where a cluster has those."""
    rule = {"apiGroups": [GROUP], "resources": [f"{plural}/{SUBRESOURCE}"], "verbs": ["get", "list", "watch"]}
    role = manifest(kinds.CLUSTER_ROLE, f"kueue-pending-workloads-{short}-viewer-role", rules=[rule])
    role["metadata"]["labels"] = {f"rbac.kueue.x-k8s.io/{audience}": "true" for audience in audiences}
    return role
