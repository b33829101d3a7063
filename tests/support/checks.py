"""Admission checks and their configuration, as users write them."""

import base64
import json
from contextlib import contextmanager

from tests.support.queues import V1BETA2, manifest

REQUESTS_CRD = {
    "apiVersion": "apiextensions.k8s.io/v1",
    "kind": "CustomResourceDefinition",
    "metadata": {"name": "provisioningrequests.autoscaling.x-k8s.io"},
    "spec": {
        "group": "autoscaling.x-k8s.io",
        "names": {"kind": "ProvisioningRequest", "plural": "provisioningrequests"},
        "scope": "Namespaced",
        "versions": [
            {
                "name": "v1",
                "served": True,
                "storage": True,
                "subresources": {"status": {}},
                "schema": {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}},
            }
        ],
    },
}


def check_for(config, controller):
    parameters = {"apiGroup": "kueue.x-k8s.io", "kind": config["kind"], "name": config["metadata"]["name"]}
    return manifest(
        "AdmissionCheck", name="check", controllerName=f"kueue.x-k8s.io/{controller}", parameters=parameters
    )


def kueue_path(kind, name=""):
    return f"/apis/{V1BETA2}/{kind.lower()}s/{name}".rstrip("/")


@contextmanager
def installed(plane, *objects):
    """Kueue's objects that have no namespace."""
    for body in objects:
        plane.api("POST", kueue_path(body["kind"]), body)
    try:
        yield
    finally:
        for body in objects:
            plane.api("DELETE", kueue_path(body["kind"], body["metadata"]["name"]))


def encoded(data):
    return base64.b64encode(data).decode()


def kubeconfig(cluster, user):
    config = {
        "apiVersion": "v1",
        "kind": "Config",
        "current-context": "worker",
        "clusters": [{"name": "worker", "cluster": cluster}],
        "users": [{"name": "manager", "user": user}],
        "contexts": [{"name": "worker", "context": {"cluster": "worker", "user": "manager"}}],
    }
    return json.dumps(config).encode()


def inline_cluster(plane):
    return {"server": plane.url, "certificate-authority-data": encoded(plane.ca.read_bytes())}


def true(*kinds, **fields):
    """Conditions."""
    said = {"status": "True", "lastTransitionTime": "2026-01-01T00:00:00Z"}
    return [{"type": kind, "reason": kind, "message": f"It is {kind}"} | said | fields for kind in kinds]
