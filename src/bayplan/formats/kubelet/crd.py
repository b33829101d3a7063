"""The NodeResourceTopology CRD. Other exporters and schedulers share it, so it takes all that the standard one does."""

from bayplan.formats.kinds import NODE_TOPOLOGY
from bayplan.formats.meta import Json

_TEXT: Json = {"type": "string"}
_QUANTITY: Json = {"anyOf": [{"type": "integer"}, _TEXT], "x-kubernetes-int-or-string": True}


def topology_definition() -> Json:
    kind = NODE_TOPOLOGY
    attributes = _list(_object({"name": _TEXT, "value": _TEXT}))
    zone = _object(
        {"name": _TEXT, "type": _TEXT},
        parent=_TEXT,
        attributes=attributes,
        costs=_list(_object({"name": _TEXT, "value": {"type": "integer", "format": "int64"}})),
        resources=_list(_object({"name": _TEXT} | dict.fromkeys(("capacity", "allocatable", "available"), _QUANTITY))),
    )
    schemas = {
        "v1alpha1": _object({"zones": _list(zone), "topologyPolicies": _list(_TEXT)}),
        "v1alpha2": _object({"zones": _list(zone)}, topologyPolicies=_list(_TEXT), attributes=attributes),
    }
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {
            "name": f"{kind.plural}.{kind.group}",
            # The API server takes no CRD under k8s.io without it.
            "annotations": {"api-approved.kubernetes.io": "https://github.com/kubernetes/enhancements/pull/1870"},
        },
        "spec": {
            "group": kind.group,
            "names": {
                "kind": kind.name,
                "listKind": f"{kind.name}List",
                "plural": kind.plural,
                "singular": kind.name.lower(),
                "shortNames": ["node-res-topo"],
            },
            "scope": "Cluster",
            "versions": [
                {
                    "name": version,
                    "served": True,
                    "storage": kind.api_version.endswith(version),
                    "schema": {"openAPIV3Schema": schema},
                }
                for version, schema in schemas.items()
            ],
        },
    }


def _object(required: Json, **optional: Json) -> Json:
    return {"type": "object", "properties": required | optional, "required": sorted(required)}


def _list(item: Json) -> Json:
    return {"type": "array", "items": item}
