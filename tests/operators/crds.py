"""Operators' CRDs: ones that take any content, and the real ones where they are at hand."""

import json
import os
from contextlib import contextmanager
from pathlib import Path

import yaml

from tests.support.controlplane import wait_until

REAL_CRDS = Path(os.environ.get("BAYPLAN_CRDS") or Path(__file__).parents[3] / "shared" / "data" / "crds")
_PATH = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions"


@contextmanager
def passing_crds(site):
    """The CRDs that a test installs go with it."""

    def installed():
        return {crd["metadata"]["name"] for crd in site.plane.api("GET", _PATH)["items"]}

    before = installed()
    yield
    site.scheduler.stop()
    for name in installed() - before:
        site.plane.api("DELETE", f"{_PATH}/{name}")
    wait_until(lambda: installed() == before, "the CRDs to go")


def real_path(kind):
    return REAL_CRDS / f"{kind.group}_{kind.plural}.yaml"


def real_crds(kinds):
    """One that is not at hand takes any content."""
    items = [_real_crd(real_path(kind)) if real_path(kind).exists() else _crd(kind) for kind in kinds]
    return json.dumps({"apiVersion": "v1", "kind": "List", "items": items})


def _real_crd(path):
    """Without the parts of a pod that no step touches, which are most of what the API server would have to compile."""

    def prune(fields):
        if {"containers", "tolerations"} <= fields.keys():
            kept = {key: fields[key] for key in ("nodeSelector", "tolerations")}
            return {key: {"x-kubernetes-preserve-unknown-fields": True} for key in fields} | kept
        return fields

    crd = yaml.load(path.read_text(), yaml.CSafeLoader)
    crd["spec"]["versions"] = [each for each in crd["spec"]["versions"] if each["storage"]]
    return json.loads(json.dumps(crd), object_hook=prune)


def minimal_crds(kinds):
    return json.dumps({"apiVersion": "v1", "kind": "List", "items": [_crd(kind) for kind in kinds]})


def _crd(kind):
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    version = {"name": kind.api_version.partition("/")[2], "served": True, "storage": True, "schema": schema}
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {
            "name": f"{kind.plural}.{kind.group}",
            "annotations": {"api-approved.kubernetes.io": "unapproved"},
        },
        "spec": {
            "group": kind.group,
            "names": {"kind": kind.name, "plural": kind.plural},
            "scope": "Namespaced" if kind.namespaced else "Cluster",
            "versions": [version | {"subresources": {"status": {}}}],
        },
    }
