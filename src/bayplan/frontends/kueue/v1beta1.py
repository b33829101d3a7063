"""Kueue's v1beta1 manifests as v1beta2. Whatever is misspelt or of the wrong type is left for the readers to report."""

from collections.abc import Callable

import msgspec

from bayplan.objects.bodies import maps_at
from bayplan.objects.errors import FieldError
from bayplan.objects.fields import inside
from bayplan.objects.kinds import KUEUE_GROUP, KUEUE_VERSION
from bayplan.objects.meta import Json, Wire, decode_at

OLD_VERSION = f"{KUEUE_GROUP}/v1beta1"

_ASSIGNMENT = "status.admission.podSetAssignments.topologyAssignment"

# By kind: the path in v1beta1, or None where it has no such field, and the path in v1beta2.
_DIFFERENCES: dict[str, tuple[tuple[str | None, str], ...]] = {
    "ResourceFlavor": (),
    "Cohort": (),
    "WorkloadPriorityClass": (),
    "LocalQueue": (),
    "Topology": (),
    "AdmissionCheck": (),
    "MultiKueueCluster": (("spec.kubeConfig", "spec.clusterSource"), ("spec.clusterProfileRef", "spec.clusterSource")),
    "ClusterQueue": (
        ("spec.cohort", "spec.cohortName"),
        ("spec.admissionChecks", "spec.admissionChecksStrategy"),
        (None, "spec.concurrentAdmissionPolicy"),
    ),
    "Workload": (
        ("spec.priorityClassName", "spec.priorityClassRef"),
        ("spec.priorityClassSource", "spec.priorityClassRef"),
        (None, "spec.preemptionGates"),
        (None, "spec.podSets.topologyRequest.podsetSliceRequiredTopologyConstraints"),
    ),
}
_IN_BOTH = ("spec.admissionChecksStrategy",)
OLD_SEARCH_POLICIES = {"whenCanBorrow": "Borrow", "whenCanPreempt": "Preempt"}
PRIORITY_SOURCES = {
    f"{KUEUE_GROUP}/workloadpriorityclass": {"group": KUEUE_GROUP, "kind": "WorkloadPriorityClass"},
    "scheduling.k8s.io/priorityclass": {"group": "scheduling.k8s.io", "kind": "PriorityClass"},
}


def upgrade(body: Json) -> Json:
    """A queue object or a Workload of either version, in v1beta2; any other object as it is.

    The argument is not changed. Raises FieldError where the object is spelt for another version than it declares.
    """
    kind, version = body["kind"], body["apiVersion"]
    if kind not in _DIFFERENCES or version.partition("/")[0] != KUEUE_GROUP:
        return body
    if version == KUEUE_VERSION:
        refuse_old_spellings(kind, body)
        return body
    if version != OLD_VERSION:
        raise FieldError("apiVersion", f"must be {KUEUE_VERSION} or {OLD_VERSION}, not {version!r}")
    for old, new in _DIFFERENCES[kind]:
        if new not in _IN_BOTH and is_set(body, new):
            raise other_version(new, "v1beta2", "v1beta1", old)
    upgraded: Json = msgspec.json.decode(msgspec.json.encode(body))
    upgraded["apiVersion"] = KUEUE_VERSION
    if kind in _CONVERSIONS:
        _CONVERSIONS[kind](upgraded)
    return upgraded


def refuse_old_spellings(kind: str, body: Json) -> None:
    for old, new in _DIFFERENCES[kind]:
        if old and is_set(body, old):
            raise other_version(old, "v1beta1", "v1beta2", new)
    for fungibility in maps_at(body, "spec.flavorFungibility"):
        for field, policy in OLD_SEARCH_POLICIES.items():
            if fungibility.get(field) == policy:
                raise other_version(f"spec.flavorFungibility.{field}", "v1beta1", "v1beta2", "MayStopSearch", policy)


def other_version(field: str, belongs_to: str, declared: str, instead: str | None, what: str = "this") -> FieldError:
    advice = f": write {instead}" if instead else ", which has no such field"
    return FieldError(field, f"{what} is a {belongs_to} spelling, but the apiVersion is {declared}{advice}")


def is_set(body: Json, path: str) -> bool:
    parent, _, field = path.rpartition(".")
    return any(field in found for found in maps_at(body, parent))


def _rename(mapping: Json, old: str, new: str) -> None:
    if old in mapping:
        mapping[new] = mapping.pop(old)


def _cluster_queue(body: Json) -> None:
    for spec in maps_at(body, "spec"):
        _rename(spec, "cohort", "cohortName")
        checks = spec.pop("admissionChecks", [])
        if not isinstance(checks, list) or not all(isinstance(name, str) for name in checks):
            raise FieldError("spec.admissionChecks", "must be a list of names")
        if checks:
            spec["admissionChecksStrategy"] = {"admissionChecks": [{"name": name} for name in checks]}
    for fungibility in maps_at(body, "spec.flavorFungibility"):
        for field, policy in OLD_SEARCH_POLICIES.items():
            if fungibility.get(field) == policy:
                fungibility[field] = "MayStopSearch"
    for status in maps_at(body, "status"):
        status.pop("pendingWorkloadsStatus", None)
    _drop_past_usage(body)


def _drop_past_usage(body: Json) -> None:
    """In v1beta2 only a LocalQueue records it."""
    for sharing in maps_at(body, "status.fairSharing"):
        sharing.pop("admissionFairSharingStatus", None)


def _local_queue(body: Json) -> None:
    for status in maps_at(body, "status"):
        _rename(status, "flavorUsage", "flavorsUsage")
        status.pop("flavors", None)


def _worker(body: Json) -> None:
    for spec in maps_at(body, "spec"):
        source = {field: spec.pop(field, None) for field in ("kubeConfig", "clusterProfileRef")}
        spec["clusterSource"] = {field: value for field, value in source.items() if value}


def _workload(body: Json) -> None:
    for spec in maps_at(body, "spec"):
        name, source = spec.pop("priorityClassName", ""), spec.pop("priorityClassSource", "")
        if source:
            if str(source) not in PRIORITY_SOURCES:
                raise FieldError("spec.priorityClassSource", f"must be one of {', '.join(PRIORITY_SOURCES)}")
            spec["priorityClassRef"] = PRIORITY_SOURCES[source] | {"name": name}
    for status in maps_at(body, "status"):
        _rename(status, "accumulatedPastExexcutionTimeSeconds", "accumulatedPastExecutionTimeSeconds")  # sic
    for assignment in maps_at(body, _ASSIGNMENT):
        with inside(_ASSIGNMENT):
            domains = decode_at(msgspec.json.encode(assignment), "domains", tuple[_Domain, ...])
        del assignment["domains"]
        assignment["slices"] = [_slice(domains)] if domains else []


class _Domain(Wire, frozen=True):
    values: tuple[str, ...]
    count: int


def _slice(domains: tuple[_Domain, ...]) -> Json:
    """The same domains by column. Kueue also factors out common prefixes, which does not change the meaning."""
    counts = [domain.count for domain in domains]
    levels = zip(*(domain.values for domain in domains), strict=False)
    return {
        "domainCount": len(domains),
        "podCounts": {"universal": counts[0]} if len(set(counts)) == 1 else {"individual": counts},
        "valuesPerLevel": [
            {"universal": values[0]} if len(set(values)) == 1 else {"individual": {"roots": list(values)}}
            for values in levels
        ],
    }


_CONVERSIONS: dict[str, Callable[[Json], None]] = {
    "ClusterQueue": _cluster_queue,
    "Cohort": _drop_past_usage,
    "LocalQueue": _local_queue,
    "MultiKueueCluster": _worker,
    "Workload": _workload,
}
