"""Serving v1beta1 beside v1beta2: the older schemas, and stored objects converted both ways."""

from collections.abc import Callable, Iterator
from copy import deepcopy

from bayplan.frontends.kueue.v1beta1 import OLD_SEARCH_POLICIES, OLD_VERSION, PRIORITY_SOURCES, upgrade
from bayplan.objects import kinds
from bayplan.objects.bodies import maps_at
from bayplan.objects.errors import FieldError
from bayplan.objects.meta import Json

CONVERTED = (kinds.CLUSTER_QUEUE, kinds.LOCAL_QUEUE, kinds.WORKLOAD, kinds.MULTIKUEUE_CLUSTER)
"""The other kinds are spelt alike in both versions, so the API server needs no help with them."""

# By kind: the part, a field's name in v1beta2, and its name in v1beta1, or None where that has no such field.
_RENAMED: dict[str, tuple[tuple[str, str, str | None], ...]] = {
    "ClusterQueue": (("spec", "cohortName", "cohort"), ("spec", "concurrentAdmissionPolicy", None)),
    "LocalQueue": (("status", "flavorsUsage", "flavorUsage"),),
    "MultiKueueConfig": (("spec", "quotaManagement", None),),
    "Workload": (
        ("spec", "preemptionGates", None),
        ("status", "preemptionGates", None),
        ("status", "accumulatedPastExecutionTimeSeconds", "accumulatedPastExexcutionTimeSeconds"),  # sic
    ),
}
_TEXT: Json = {"type": "string"}


def convert(body: Json, version: str) -> Json:
    """The argument is not changed. Raises FieldError."""
    if version not in (OLD_VERSION, kinds.KUEUE_VERSION):
        raise FieldError("apiVersion", f"cannot be converted to {version!r}")
    if body["apiVersion"] == version:
        return body
    if version == kinds.KUEUE_VERSION:
        return upgrade(body) | {"apiVersion": version}
    old: Json = deepcopy(body) | {"apiVersion": version}
    _rename(old["kind"], lambda part: old.get(part) or {})
    spec = old.get("spec") or {}
    if old["kind"] == kinds.MULTIKUEUE_CLUSTER.name:
        spec |= spec.pop("clusterSource", {})
    elif old["kind"] == kinds.WORKLOAD.name:
        _downgrade_workload(old)
    return old


def _rename(kind: str, fields_of: Callable[[str], Json]) -> None:
    for part, new, old in _RENAMED.get(kind, ()):
        fields = fields_of(part)
        if (value := fields.pop(new, None)) is not None and old:
            fields[old] = value


def _downgrade_workload(body: Json) -> None:
    for spec in maps_at(body, "spec"):
        reference = spec.pop("priorityClassRef", {})
        for source, named in PRIORITY_SOURCES.items():
            if named.items() <= reference.items():
                spec |= {"priorityClassName": reference["name"], "priorityClassSource": source}
    for request in maps_at(body, "spec.podSets.topologyRequest"):
        request.pop("podsetSliceRequiredTopologyConstraints", None)
    for assignment in maps_at(body, "status.admission.podSetAssignments.topologyAssignment"):
        try:
            assignment["domains"] = [domain for each in assignment.pop("slices", ()) for domain in _domains(each)]
        except (LookupError, TypeError):
            assignment["domains"] = []  # one object that cannot be converted would fail every list in v1beta1


def _domains(columns: Json) -> Iterator[Json]:
    def value(level: Json, row: int) -> str:
        if "universal" in level:
            return str(level["universal"])
        parts = level["individual"]
        return str(parts.get("prefix", "") + parts["roots"][row] + parts.get("suffix", ""))

    counts, levels = columns["podCounts"], columns["valuesPerLevel"]
    # Domains differ in some level, so a count that no list bears out stands for one domain.
    rows = columns["domainCount"] if any("universal" not in level for level in levels) else 1
    for row in range(rows):
        count = counts["universal"] if "universal" in counts else counts["individual"][row]
        yield {"values": [value(level, row) for level in levels], "count": count}


def with_old_version(definition: Json, client_config: Json) -> Json:
    """A copy of one of our CRDs that also serves v1beta1, through the webhook where it must."""
    if definition["spec"]["group"] != kinds.KUEUE_GROUP:
        return definition
    both = deepcopy(definition)
    spec, kind = both["spec"], both["spec"]["names"]["kind"]
    old = deepcopy(spec["versions"][0]) | {"name": "v1beta1", "storage": False}
    old.pop("selectableFields", None)  # the API server refuses the same ones on versions whose schemas differ
    parts = old["schema"]["openAPIV3Schema"]["properties"]
    _rename(kind, lambda part: parts[part]["properties"])
    if "spec" in parts:
        _describe_old_spec(kind, parts["spec"])
    for column in old.get("additionalPrinterColumns", ()):
        column["jsonPath"] = column["jsonPath"].replace(".cohortName", ".cohort")
    spec["versions"].append(old)
    if any(each.name == kind for each in CONVERTED):
        webhook = {"conversionReviewVersions": ["v1"], "clientConfig": client_config}
        spec["conversion"] = {"strategy": "Webhook", "webhook": webhook}
    return both


def _describe_old_spec(kind: str, schema: Json) -> None:
    fields = schema["properties"]
    match kind:
        case "ClusterQueue":
            fields["admissionChecks"] = {"type": "array", "items": _TEXT}
            for field, policy in OLD_SEARCH_POLICIES.items():
                described = fields["flavorFungibility"]["properties"]
                described[field] = described[field] | {"enum": [*described[field]["enum"], policy]}
        case "AdmissionCheck":
            fields["retryDelayMinutes"] = {"type": "integer"}
        case "MultiKueueCluster":
            schema.pop("required", None)
            schema |= fields["clusterSource"]
        case "Workload":
            del fields["priorityClassRef"]
            fields |= {"priorityClassName": _TEXT, "priorityClassSource": _TEXT | {"enum": [*PRIORITY_SOURCES, ""]}}
