"""The pod that Argo makes for one template of a Workflow, as far as it bears on scheduling."""

import re
from collections.abc import Callable
from typing import Any

import msgspec

from bayplan.jobs.made import listed
from bayplan.objects.bodies import found_at, maps_at
from bayplan.objects.errors import FieldError
from bayplan.objects.fields import inside
from bayplan.objects.limits import UnreadableError
from bayplan.objects.merging import merged
from bayplan.objects.meta import Json, decode
from bayplan.objects.times import RUN_FOR
from bayplan.objects.yaml_values import yaml_to_json

_OF_CONTAINER = ("name", "image", "resources", "ports", "restartPolicy")
_OF_EITHER = ("nodeSelector", "affinity", "tolerations", "schedulerName", "hostNetwork", "resourceClaims")


class NotSimulated(FieldError):
    """The object is sound, but a simulation cannot tell what it would do."""

    def under(self, parent: str) -> "NotSimulated":
        return NotSimulated(super().under(parent).field, self.problem)


def pod_of(workflow: Json, template: Json, field: str, number: int, filled: Callable[[Any], Any]) -> Json:
    """`filled` puts in the template's parameters. Raises FieldError.

    Argo's own `init` and `wait` containers request what its controller's ConfigMap says, which by default is nothing.
    """
    meta, shared = workflow["metadata"], filled({k: v for k, v in workflow["spec"].items() if k != "templates"})
    mains = [template[key] for key in ("container", "script") if key in template]
    mains += listed(template, ("containerSet", "containers"))
    if not mains:
        raise FieldError(field, "needs one of container, script, containerSet, steps, dag and suspend")
    containers, first = [*mains, *listed(template, ("sidecars",))], listed(template, ("initContainers",))
    spec = {key: template.get(key, shared.get(key)) for key in _OF_EITHER} | {
        "restartPolicy": "Never",
        "initContainers": [{"name": "init", "image": "argoexec"}, *map(_container, first)],
        "containers": [{"name": "wait", "image": "argoexec"}, *map(_container, containers)],
        "priorityClassName": template.get("priorityClassName", shared.get("podPriorityClassName")),
        "resources": template.get("podResources", shared.get("podResources")),
        "activeDeadlineSeconds": _seconds(template.get("activeDeadlineSeconds")),
        "volumes": _claims(meta["name"], shared, template, [*containers, *first, template.get("containerSet")]) or None,
    }
    for holder, where in ((shared, "spec"), (template, field)):
        if patch := holder.get("podSpecPatch"):
            with inside(f"{where}.podSpecPatch"):
                spec = _patched(spec, patch)
    marks = {
        key: merged(found_at(shared, ("podMetadata", key)), found_at(template, ("metadata", key)) or {})
        for key in ("labels", "annotations")
    }
    name = re.sub("[^a-z0-9.-]", "-", f"{meta['name'][:200]}-{str(template.get('name', 'inline'))[:40]}".lower())
    own = {"name": f"{name}-{number}", "namespace": meta["namespace"]}
    own |= {"labels": {"workflows.argoproj.io/workflow": meta["name"]}}
    own |= {"annotations": {RUN_FOR: marks["annotations"].get(RUN_FOR, found_at(meta, ("annotations", RUN_FOR)))}}
    pod: Json = merged({"apiVersion": "v1", "kind": "Pod", "metadata": marks}, {"metadata": own, "spec": spec})
    deciding = {key: pod["spec"].get(key) for key in (*_OF_EITHER, "priorityClassName", "activeDeadlineSeconds")}
    sizes = list(maps_at(pod, "spec.containers.resources"))
    if found := re.search(rb"\{\{.*?\}\}", msgspec.json.encode([deciding, sizes, pod["spec"].get("volumes")])):
        raise NotSimulated(field, f"its pod depends on {found[0].decode()}, which is known only as it runs")
    return pod


def _container(given: Any) -> Json:
    return {"name": "main"} | {key: value for key in _OF_CONTAINER if (value := found_at(given, (key,)))}


def _seconds(value: object) -> object:
    return int(value) if isinstance(value, str) and re.fullmatch("[0-9]{1,9}", value) else value


def _claims(name: str, shared: Json, template: Json, containers: list[Any]) -> list[Json]:
    """The volumes that it mounts from claims."""
    mounted = [mount.get("name") for mount in maps_at(containers, "volumeMounts")]
    volumes = [*maps_at(template, "volumes"), *maps_at(shared, "volumes")]
    for own in (each.get("name") for each in maps_at(shared, "volumeClaimTemplates.metadata")):
        volumes.append({"name": own, "persistentVolumeClaim": {"claimName": f"{name}-{own}"}})
    by_name = {str(each.get("name")): each for each in reversed(volumes) if each.get("name") in mounted}
    return [each for each in by_name.values() if "persistentVolumeClaim" in each or "ephemeral" in each]


def _patched(spec: Json, text: object) -> Json:
    """A strategic merge: containers and volumes go by name, and other lists are replaced."""
    if "{{" in str(text):
        raise NotSimulated("", "depends on what happens as it runs")
    try:
        (document,) = yaml_to_json(str(text).encode())
        patch = decode(document.json, Json)
    except (ValueError, UnreadableError):
        raise FieldError("", "must be one map, in YAML or JSON") from None
    for key in patch.keys() & {"containers", "initContainers", "volumes"}:
        items = {str(each.get("name")): each for each in maps_at(spec, key)}
        for each in maps_at(patch, key):
            items[str(each.get("name"))] = merged(items.get(str(each.get("name"))), each)
        patch[key] = list(items.values())
    patched: Json = merged(spec, patch)
    return patched
