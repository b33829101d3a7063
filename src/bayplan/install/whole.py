"""A whole install, in the order to apply it: inside the cluster, or for processes that run outside it."""

import hashlib
from collections.abc import Sequence
from copy import deepcopy

from bayplan.configuration import BLANK, settings_from
from bayplan.install import pods, visibility
from bayplan.install.beside_kueue import installation_beside_kueue, own_definitions
from bayplan.install.crds import custom_resource_definitions
from bayplan.install.parts import API_EXTENSIONS, APP, INSTALLED, NAME
from bayplan.install.rights import installation
from bayplan.install.roles import kueue_roles, own_node_only, roles
from bayplan.install.webhooks import definitions_with_conversion, installation_with_webhooks
from bayplan.install.workload_policy import workload_policy
from bayplan.model.settings import NAMESPACE_NAME, Election, Settings
from bayplan.objects import kinds
from bayplan.objects.documents import Document, dump_yaml
from bayplan.objects.errors import InputError
from bayplan.objects.kinds import DEFINITION
from bayplan.objects.meta import Json

_DASHBOARD = ":8444"
_MUST_BE_REACHED = {
    "webhooks": "webhook.host",
    "health": "health.healthProbeBindAddress",
    "visibility": "visibilityServer.bindAddress",
}


def inside(given: Sequence[Document], namespace: str | None, values: Json, *, visible: bool) -> list[Json]:
    """`given` is the configuration, and `visible` registers the visibility API. Raises InputError."""
    documents = _with_defaults(given, namespace)
    settings, _ = settings_from(documents)
    _check(settings)
    config = dump_yaml(each.body for each in documents)
    objects = [
        *_rights(settings, None),
        *visibility.listener(settings, pods.TO_LEADER),  # only the leader knows the queues
        *(visibility.registration(settings.namespace) if visible else []),
        pods.priority_quota(settings.namespace),
        *pods.scheduler(settings, values, config, hashlib.sha256(config.encode()).hexdigest()[:16]),
        pods.agent(settings.namespace, values),
    ]
    for body in objects:
        if (body["kind"], body["metadata"]["name"]) == (kinds.NAMESPACE.name, settings.namespace):
            body["metadata"]["labels"] = {"pod-security.kubernetes.io/enforce": "privileged"}  # the agent's host mounts
    return _labelled(objects)


def outside(settings: Settings, url: str | None, *, visible: bool) -> list[Json]:
    """`url` is where the API server finds the webhooks, in place of a Service. Raises InputError."""
    seen = [*visibility.listener(settings, {APP: NAME}), *visibility.registration(settings.namespace)]
    return _labelled([*_rights(settings, url), *(seen if visible else [])])


def definitions(settings: Settings, url: str | None) -> list[Json]:
    """The CRDs alone. Raises InputError."""
    if settings.beside_kueue:
        return own_definitions()
    return definitions_with_conversion(settings, url) if _has_webhooks(settings, url) else custom_resource_definitions()


def comes_with_kueue(body: Json) -> bool:
    """Whether Kueue's own install has a CRD or ClusterRole of this name."""
    if body["kind"] == DEFINITION.name:
        return bool(body["spec"]["group"] == kinds.KUEUE_GROUP)
    return bool(body["kind"] == kinds.CLUSTER_ROLE.name and body["metadata"]["name"].startswith("kueue-"))


def _has_webhooks(settings: Settings, url: str | None) -> bool:
    return url is not None or settings.webhook is not None


def _rights(settings: Settings, url: str | None) -> list[Json]:
    if settings.beside_kueue:
        return installation_beside_kueue(settings, url)
    own = installation_with_webhooks(settings, url) if _has_webhooks(settings, url) else installation(settings)
    policies = [*own_node_only(settings.namespace), *workload_policy(settings.namespace)]
    return [*own, *policies, *roles(settings), *kueue_roles()]


def _labelled(objects: list[Json]) -> list[Json]:
    """Label what `uninstall` deletes. It leaves CRDs and namespaces, which hold users' objects, and Kueue's roles."""

    def marked(body: Json) -> Json:
        meta = body["metadata"]
        if comes_with_kueue(body) or body["kind"] in (DEFINITION.name, kinds.NAMESPACE.name):
            return body
        return body | {"metadata": meta | {"labels": meta.get("labels", {}) | {INSTALLED: "true"}}}

    return sorted(map(marked, objects), key=lambda body: any(body["kind"] == kind.name for kind in API_EXTENSIONS))


def _with_defaults(given: Sequence[Document], namespace: str | None) -> list[Document]:
    """The configuration, with the listeners and leader election that a Deployment needs on by default."""
    settings, _ = settings_from(given)
    documents = {kind: Document("the install's configuration", deepcopy(body)) for kind, body in BLANK.items()}
    documents |= {each.body["kind"]: Document(each.source, deepcopy(each.body)) for each in given}
    kueue, namespace = documents["Configuration"].body, namespace or settings.namespace
    for section in ("webhook", "leaderElection", "health", "metrics", "visibilityServer"):
        kueue[section] = kueue.get(section) or {}
    # The lease stays where Kueue would look for it, wherever bayplan itself goes.
    lease_namespace = kueue["leaderElection"].get("resourceNamespace") or kueue.get("namespace") or Election().namespace
    kueue["leaderElection"]["resourceNamespace"] = lease_namespace
    kueue["namespace"] = namespace
    if (selector := kueue.get("managedJobsNamespaceSelector")) is not None:
        not_own = {"key": NAMESPACE_NAME, "operator": "NotIn", "values": [namespace]}
        selector["matchExpressions"] = [*(selector.get("matchExpressions") or ()), not_own]
    documents["Settings"].body.setdefault("dashboardAddress", _DASHBOARD)
    return list(documents.values())


def _check(settings: Settings) -> None:
    if not settings.election:
        raise InputError("leaderElection.leaderElect: must be true in a Deployment, whose replicas overlap")
    listener_on: dict[int, str] = {}
    for name, address in pods.listeners(settings).items():
        host, port = address
        if name in _MUST_BE_REACHED and not pods.on_every_interface(address):
            raise InputError(
                f"{_MUST_BE_REACHED[name]}: a pod cannot be reached at {host}; leave the host out, or give --external "
                "to run bayplan outside the cluster"
            )
        if not port:
            raise InputError(f"the {name} listener needs a port other than 0 in a pod")
        if listener_on.setdefault(port, name) != name:
            raise InputError(f"the {listener_on[port]} and {name} listeners both have port {port}")
