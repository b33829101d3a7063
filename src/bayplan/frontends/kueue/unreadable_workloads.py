"""What can be saved of a Workload that cannot be read: enough to say so in its status, and to count its quota."""

from contextlib import suppress
from typing import Any

import msgspec
from msgspec.structs import replace

from bayplan.frontends.kueue.workloads import StoredWorkload, WithStatus, read_workload
from bayplan.model.quantity import LARGEST, PODS, spell
from bayplan.objects.defaulting import Defaults, MissingReference
from bayplan.objects.errors import FieldError
from bayplan.objects.meta import Encoded, Json, decode
from bayplan.objects.resources import quota_amounts_of


def read_workload_leniently(data: Encoded, problem: FieldError) -> StoredWorkload:
    """Starts from the least that is readable, and takes each field that leaves it so."""
    given = decode(data, Json)
    spec, status = given.get("spec") or {}, given.get("status") or {}
    admission = status.pop("admission", None)
    kept: Json = {"metadata": given["metadata"], "spec": {"podSets": [{"template": {}}]}, "status": {}}
    for part, fields in (("spec", spec), ("status", status)):
        for name, value in fields.items():
            kept = _with(kept, part, name, value) or kept
    if admission:
        kept = _with(kept, "status", "admission", admission) or _with_mended(kept, admission)
    return replace(read_workload(msgspec.json.encode(kept)), whole=decode(data, WithStatus), problem=str(problem))


def _with(body: Json, part: str, name: str, value: Any) -> Json | None:
    """None if it would not be readable."""
    changed = body | {part: body[part] | {name: value}}
    try:
        read_workload(msgspec.json.encode(changed))
    except FieldError:
        return None
    return changed


def _with_mended(body: Json, admission: Json) -> Json:
    """Each pod set keeps its flavors, and is charged what its template asks for."""
    assigned, mended = admission.get("podSetAssignments") or [], []
    for index, pod_set in enumerate(body["spec"]["podSets"]):
        name = pod_set.get("name", "main")
        by_position = assigned[index] if index < len(assigned) else {}
        given = next((each for each in assigned if each.get("name") == name), by_position)
        count, flavors = given.get("count"), given.get("flavors")
        count = count if type(count) is int and count >= 0 else pod_set.get("count", 1)
        flavors = {k: v for k, v in flavors.items() if isinstance(v, str)} if isinstance(flavors, dict) else {}
        usage = {resource: spell(resource, min(LARGEST, n * count)) for resource, n in _requests(pod_set).items()}
        for resource in flavors:
            with suppress(FieldError, KeyError, TypeError):
                stated = {resource: given["resourceUsage"][resource]}
                usage[resource] = spell(resource, quota_amounts_of(stated, "")[resource])
        mended.append({"name": name, "count": count, "flavors": flavors, "resourceUsage": usage})
    whole = {"clusterQueue": admission.get("clusterQueue", ""), "podSetAssignments": mended}
    return _with(body, "status", "admission", whole) or body


def _requests(pod_set: Json) -> dict[str, int]:
    with suppress(FieldError, MissingReference):
        spec = decode(msgspec.json.encode(pod_set["template"].get("spec", {})), dict[str, object])
        classless = {name: value for name, value in spec.items() if not name.endswith("ClassName")}
        pod, _ = Defaults().template(msgspec.json.encode({"spec": classless}), "")
        return {**dict(pod.shape.requests), PODS: 1}
    return {}
