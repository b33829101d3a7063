"""A whole install, in the order to apply it: inside the cluster, or for processes that run outside it."""

import hashlib
from collections.abc import Sequence
from copy import deepcopy

from bayplan.formats import install_pods, kinds
from bayplan.formats.configuration import settings_from
from bayplan.formats.documents import Document, dump_yaml
from bayplan.formats.errors import InputError
from bayplan.formats.install import NAME, installation
from bayplan.formats.install_kinds import CALLERS, INSTALLED, SERVICE
from bayplan.formats.install_roles import own_node_only, roles
from bayplan.formats.install_webhooks import installation_with_webhooks
from bayplan.formats.kueue.visibility import registration
from bayplan.formats.meta import Json
from bayplan.formats.webhook_rules import DEFINITION
from bayplan.model.settings import NAMESPACE_NAME, Election, Settings

_BLANK: dict[str, Json] = {
    "Configuration": {"apiVersion": "config.kueue.x-k8s.io/v1beta2", "kind": "Configuration"},
    "Settings": {"apiVersion": "bayplan.dev/v1alpha1", "kind": "Settings"},
}
_DASHBOARD = ":8444"
_MUST_BE_REACHED = {
    "webhooks": "webhook.host",
    "health": "health.healthProbeBindAddress",
    "visibility": "visibilityServer.bindAddress",
}


def inside(given: Sequence[Document], namespace: str | None, values: Json, *, visible: bool) -> list[Json]:
    """`given` is the configuration, and `visible` registers the visibility API. Raises InputError."""
    documents = _completed(given, namespace)
    settings, _ = settings_from(documents)
    _check(settings)
    # Not of the completed text, which in a chart has a stand-in for the namespace.
    digest = hashlib.sha256(dump_yaml(each.body for each in given).encode()).hexdigest()[:16]
    objects = [
        *_rights(settings, None, hooked=bool(settings.webhook)),
        *_visibility(settings, registered=visible),
        install_pods.priority_quota(settings.namespace),
        *install_pods.scheduler(settings, values, dump_yaml(each.body for each in documents), digest),
        install_pods.agent(settings.namespace, values),
    ]
    for body in objects:
        if (body["kind"], body["metadata"]["name"]) == (kinds.NAMESPACE.name, settings.namespace):
            body["metadata"]["labels"] = {"pod-security.kubernetes.io/enforce": "privileged"}  # the agent's host mounts
    return _finished(objects)


def outside(settings: Settings, url: str | None, *, hooked: bool, visible: bool) -> list[Json]:
    """Raises InputError."""
    return _finished([*_rights(settings, url, hooked=hooked), *(registration(NAME, settings) if visible else [])])


def _rights(settings: Settings, url: str | None, *, hooked: bool) -> list[Json]:
    own = installation_with_webhooks(settings, url) if hooked else installation(settings)
    return [*own, *own_node_only(settings.namespace), *roles(settings)]


def _visibility(settings: Settings, *, registered: bool) -> list[Json]:
    """Its listener is served either way. Only the leader knows the queues."""
    objects = [each for each in registration(NAME, settings) if registered or each["metadata"].get("namespace")]
    for body in objects:
        if body["kind"] == SERVICE.name:
            body["spec"]["selector"] = install_pods.TO_LEADER
    return objects


def _finished(objects: list[Json]) -> list[Json]:
    """CRDs and namespaces hold what is the users', and a role with Kueue's name may be Kueue's: these stay."""

    def marked(body: Json) -> Json:
        meta = body["metadata"]
        kueues = meta["name"].startswith("kueue-") and "rules" in body
        if kueues or body["kind"] in (DEFINITION.name, kinds.NAMESPACE.name):
            return body
        return body | {"metadata": meta | {"labels": meta.get("labels", {}) | {INSTALLED: "true"}}}

    return sorted(map(marked, objects), key=lambda body: any(body["kind"] == kind.name for kind in CALLERS))


def _completed(given: Sequence[Document], namespace: str | None) -> list[Document]:
    """What a Deployment needs is turned on wherever the configuration is silent."""
    settings, _ = settings_from(given)
    documents = {kind: Document("the install's configuration", deepcopy(body)) for kind, body in _BLANK.items()}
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
    users: dict[int, str] = {}
    for name, address in install_pods.listeners(settings).items():
        host, port = address
        if name in _MUST_BE_REACHED and not install_pods.on_every_interface(address):
            raise InputError(
                f"{_MUST_BE_REACHED[name]}: a pod cannot be reached at {host}; leave the host out, or give --external "
                "to run bayplan outside the cluster"
            )
        if not port:
            raise InputError(f"the {name} listener needs a port other than 0 in a pod")
        if users.setdefault(port, name) != name:
            raise InputError(f"the {users[port]} and {name} listeners both have port {port}")
