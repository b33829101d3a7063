"""Identities with few rights."""

import json
import re
from copy import copy
from functools import partial

from tests.support.controlplane import ApiError, wait_until

SEEING = [{"apiGroups": [""], "resources": ["pods"], "verbs": ["list"]}]

_RBAC = "rbac.authorization.k8s.io"


def hushed(namespace, body):
    """In that namespace, and with a name that `foreign_names` finds."""
    name = f"hush-{namespace}-{body['metadata']['name']}"
    return body | {"metadata": body["metadata"] | {"name": name, "namespace": namespace}}


def foreign_names(body):
    """The hushed names in an object that are not of its namespace. For a cluster-scoped object that is all."""
    own = f"hush-{body['metadata'].get('namespace')}-"
    return {name for name in re.findall(r"hush-[\w-]+", json.dumps(body)) if not name.startswith(own)}


def account(plane, namespace, name, rules=(), *, everywhere=()):
    """A new ServiceAccount's token, once its rights are in force: a listener remembers a refusal."""
    try:
        plane.api("POST", "/api/v1/namespaces", {"metadata": {"name": namespace}})
    except ApiError as error:
        assert error.status == 409
    accounts = f"/api/v1/namespaces/{namespace}/serviceaccounts"
    plane.api("POST", accounts, {"metadata": {"name": name}})
    token = plane.api("POST", f"{accounts}/{name}/token", {"spec": {}})["status"]["token"]
    for kind, scope, given in (("Role", f"/namespaces/{namespace}", rules), ("ClusterRole", "", everywhere)):
        if not given:
            continue
        roles, metadata = f"/apis/{_RBAC}/v1{scope}/{kind.lower()}", {"name": f"{namespace}-{name}"}
        subjects = [{"kind": "ServiceAccount", "name": name, "namespace": namespace}]
        plane.api("POST", f"{roles}s", {"metadata": metadata, "rules": given})
        role = {"apiGroup": _RBAC, "kind": kind, **metadata}
        plane.api("POST", f"{roles}bindings", {"metadata": metadata, "roleRef": role, "subjects": subjects})
        wait_until(partial(_allowed, plane, namespace, name, given[0]), "the role to be in force")
    return token


def _allowed(plane, namespace, name, rule):
    spec, verb = {"user": f"system:serviceaccount:{namespace}:{name}"}, rule["verbs"][0]
    if "nonResourceURLs" in rule:
        spec["nonResourceAttributes"] = {"verb": verb, "path": rule["nonResourceURLs"][0]}
    else:
        resource, _, subresource = rule["resources"][0].partition("/")
        target = {"group": rule["apiGroups"][0], "resource": resource, "subresource": subresource}
        spec["resourceAttributes"] = {"verb": verb, "namespace": namespace, **target}
    return plane.api("POST", "/apis/authorization.k8s.io/v1/subjectaccessreviews", {"spec": spec})["status"]["allowed"]


def as_tenant(site, *rules):
    """The site as seen by someone with Kubernetes' `edit` role in its namespace, and these rights besides."""
    roles = (
        site.plane.api("GET", f"/apis/{_RBAC}/v1/clusterroles/system:aggregate-to-{to}") for to in ("view", "edit")
    )
    edit = [rule for role in roles for rule in role["rules"]]
    twin = copy(site)
    twin.plane = copy(site.plane)
    twin.plane.token = account(site.plane, site.namespace, "tenant", [*edit, *rules])
    return twin
