"""The NodeResourceTopology CRD. Other exporters and schedulers share it, so it takes all that the standard one does."""

from bayplan.objects.bodies import definition_of
from bayplan.objects.kinds import NODE_TOPOLOGY
from bayplan.objects.meta import Json

# The API server takes no CRD under k8s.io without it.
_APPROVED = {"api-approved.kubernetes.io": "https://github.com/kubernetes/enhancements/pull/1870"}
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
    versions = [
        {"name": name, "served": True, "storage": kind.api_version.endswith(name), "schema": {"openAPIV3Schema": each}}
        for name, each in schemas.items()
    ]
    made = definition_of(kind, ["node-res-topo"], versions)
    made["metadata"]["annotations"] = dict(_APPROVED)
    return made


def _object(required: Json, **optional: Json) -> Json:
    return {"type": "object", "properties": required | optional, "required": sorted(required)}


def _list(item: Json) -> Json:
    return {"type": "array", "items": item}
