"""The ProvisioningRequest and PodTemplates that describe a workload to an autoscaler."""

import copy
import hashlib
from collections.abc import Mapping

import msgspec
from msgspec import Struct

from bayplan.frontends.kueue import labels
from bayplan.frontends.kueue.check_types import ProvisioningSpec
from bayplan.jobs.pod_marks import MANAGED
from bayplan.objects.bodies import at, manifest, name_of, reference_to
from bayplan.objects.errors import FieldError
from bayplan.objects.kinds import POD_TEMPLATE, PROVISIONING_REQUEST
from bayplan.objects.meta import Json, Kind

MADE_FOR = "bayplan.dev/made-for"  # a digest of the pod sets and flavors that were reserved

_PARAMETER = "provreq.kueue.x-k8s.io/"
_LONGEST_NAME = 247  # leaves room for a digest


class Part(Struct):
    """Pod sets that are asked for as one."""

    pod_sets: list[str]
    count: int
    template: Json


def request_name(workload: Json, check: str, attempt: int) -> str:
    """Names are Kueue's, so that each takes over the other's requests."""
    return _shortened(f"{name_of(workload)}-{check}-{attempt}")


def attempt_of(request: Json, workload: Json, check: str) -> int:
    """0 if it was not made for this check."""
    number = name_of(request).removeprefix(f"{name_of(workload)}-{check}-")
    if number.isdecimal() and len(name_of(request)) <= _LONGEST_NAME:
        return int(number)
    (entry,) = (each for each in workload["status"]["admissionChecks"] if each["name"] == check)
    attempts = range(1, min(entry.get("retryCount", 0), 1000) + 2)  # a shortened name hides its number
    return next((each for each in attempts if request_name(workload, check, each) == name_of(request)), 0)


def template_name(request: str, part: Part) -> str:
    return _shortened(f"ppt-{request}-{part.pod_sets[0]}")


def _shortened(name: str) -> str:
    if len(name) <= _LONGEST_NAME:
        return name
    return f"{name[:_LONGEST_NAME]}-{hashlib.sha1(name.encode(), usedforsecurity=False).hexdigest()[:5]}"


def reservation_digest(workload: Json) -> str:
    reserved = workload["spec"]["podSets"], workload["status"]["admission"]["podSetAssignments"]
    return hashlib.sha256(msgspec.json.encode(reserved, order="sorted")).hexdigest()[:16]


def parameters(workload: Json, config: ProvisioningSpec) -> dict[str, str]:
    given = workload["metadata"].get("annotations", {})
    return config.parameters | {k.removeprefix(_PARAMETER): v for k, v in given.items() if k.startswith(_PARAMETER)}


def parts_of(workload: Json, config: ProvisioningSpec, flavors: Mapping[str, Json]) -> list[Part]:
    """The pod sets to ask for, merged by the policy. Empty if no pod needs a managed resource. Raises FieldError."""
    assigned = {each["name"]: each for each in workload["status"]["admission"]["podSetAssignments"]}
    parts: dict[bytes, Part] = {}
    for pod_set in workload["spec"]["podSets"]:
        name = pod_set["name"]
        count = assigned[name].get("count", pod_set["count"])
        template = _with_requests(pod_set["template"])
        used = {resource for each in _containers(template["spec"]) for resource in _requests(each)}
        if count and (not config.managed_resources or used.intersection(config.managed_resources)):
            for flavor in sorted(set(assigned[name].get("flavors", {}).values())):
                if flavor not in flavors:
                    raise FieldError("", f"ResourceFlavor {flavor} does not exist")
                _apply_flavor(template["spec"], flavors[flavor].get("spec", {}))
            key = msgspec.json.encode(_merge_key(name, template, config.pod_set_merge_policy), order="sorted")
            part = parts.setdefault(key, Part([], 0, template))
            part.pod_sets.append(name)
            part.count += count
    return list(parts.values())


def _containers(spec: Json) -> list[Json]:
    return [*spec.get("initContainers", ()), *spec.get("containers", ())]


def _requests(container: Json) -> Json:
    return at(container, "resources", "requests") or {}


def _with_requests(template: Json) -> Json:
    """A limit stands for a missing request in a pod, but the API server does not fill that into a template."""
    template = copy.deepcopy(template)
    for container in _containers(template.setdefault("spec", {})):
        if limits := at(container, "resources", "limits"):
            container["resources"]["requests"] = limits | _requests(container)
    return template


def _apply_flavor(spec: Json, flavor: Json) -> None:
    if node_labels := flavor.get("nodeLabels"):
        spec["nodeSelector"] = spec.get("nodeSelector", {}) | node_labels
    for toleration in flavor.get("tolerations", ()):
        if toleration not in spec.setdefault("tolerations", []):
            spec["tolerations"].append(toleration)


def _merge_key(name: str, template: Json, policy: str | None) -> object:
    """Equal for the pod sets that the policy merges."""
    if policy == "IdenticalWorkloadSchedulingRequirements":
        spec = template["spec"]
        requests = [list(map(_requests, spec.get(field, ()))) for field in ("initContainers", "containers")]
        fields = "resources", "nodeSelector", "tolerations", "affinity", "resourceClaims"
        return requests, [spec.get(field) or None for field in fields]
    return template if policy == "IdenticalPodTemplates" else name


def new_template(workload: Json, request: str, part: Part) -> Json:
    """The Workload owns the PodTemplate until its ProvisioningRequest exists."""
    return _owned(POD_TEMPLATE, template_name(request, part), workload) | {"template": part.template}


def new_request(workload: Json, name: str, parts: list[Part], config: ProvisioningSpec) -> Json:
    spec = {
        "provisioningClassName": config.provisioning_class_name,
        "parameters": parameters(workload, config),
        "podSets": [{"podTemplateRef": {"name": template_name(name, part)}, "count": part.count} for part in parts],
    }
    return _owned(PROVISIONING_REQUEST, name, workload) | {"spec": spec}


def _owned(kind: Kind, name: str, workload: Json) -> Json:
    made = manifest(kind, name, workload["metadata"]["namespace"])
    made["metadata"] |= {
        "labels": {MANAGED: "true"},
        "annotations": {labels.WORKLOAD: name_of(workload), MADE_FOR: reservation_digest(workload)},
        "ownerReferences": [reference_to(workload)],
    }
    return made


def pod_set_updates(request: Json, parts: list[Part], config: ProvisioningSpec) -> list[Json]:
    """What makes the pods take the capacity that was provisioned."""
    update: Json = {
        "annotations": {
            "autoscaling.x-k8s.io/consume-provisioning-request": name_of(request),
            "autoscaling.x-k8s.io/provisioning-class-name": request["spec"]["provisioningClassName"],
        }
    }
    details = at(request, "status", "provisioningClassDetails") or {}
    for wanted in config.pod_set_updates.node_selector if config.pod_set_updates else ():
        if (detail := wanted.value_from_provisioning_class_detail) in details:
            update.setdefault("nodeSelector", {})[wanted.key] = details[detail]
    return [{"name": name} | update for part in parts for name in part.pod_sets]
