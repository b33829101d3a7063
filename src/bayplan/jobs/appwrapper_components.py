"""The pod sets of what an AppWrapper wraps, as its controller finds them."""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from bayplan.frontends.kueue.workloads import Count
from bayplan.jobs.base import Path
from bayplan.jobs.custom import templates_at
from bayplan.jobs.made import listed
from bayplan.objects.bodies import found_at
from bayplan.objects.errors import FieldError
from bayplan.objects.meta import Json, Wire

_PATH = re.compile(r"template(\.[^.\[]+|\[[0-9]{1,6}\])*")
_STEP = re.compile(r"\.([^.\[]+)|\[([0-9]+)\]")
_RAY = ("headGroupSpec.template", "workerGroupSpecs.*.template")
_KNOWN = {
    ("apps/v1", "Deployment"): ("spec.template",),
    ("apps/v1", "StatefulSet"): ("spec.template",),
    ("batch/v1", "Job"): ("spec.template",),
    ("jobset.x-k8s.io/v1alpha2", "JobSet"): ("spec.replicatedJobs.*.template.spec.template",),
    ("kubeflow.org/v1", "PyTorchJob"): tuple(f"spec.pytorchReplicaSpecs.{n}.template" for n in ("Master", "Worker")),
    ("ray.io/v1", "RayCluster"): tuple(f"spec.{path}" for path in _RAY),
    ("ray.io/v1", "RayJob"): tuple(f"spec.rayClusterSpec.{path}" for path in _RAY),
}
_OF_CONTAINER = ("name", "image", "command", "args", "securityContext")
_OF_POD = (
    "nodeSelector",
    "nodeName",
    "affinity",
    "schedulerName",
    "tolerations",
    "priorityClassName",
    "preemptionPolicy",
    "overhead",
    "topologySpreadConstraints",
    "restartPolicy",
    "securityContext",
)


class Declared(Wire, frozen=True):
    path: str
    replicas: Count = 1


class Component(Wire, frozen=True):
    template: Json
    pod_sets: tuple[Declared, ...] = ()
    pod_set_infos: tuple[Json, ...] = ()


class Wrapped(NamedTuple):
    """One pod template of a component."""

    path: Path  # within the component's object
    pods: int


def pod_sets_in(component: Component) -> Iterator[Wrapped]:
    """Those that it declares, or else those of a kind that the controller knows. Raises FieldError."""
    body = component.template
    for index, each in enumerate(component.pod_sets):
        path = tuple(key or int(number) for key, number in _STEP.findall(each.path))
        if not (_PATH.fullmatch(each.path) and isinstance(found_at(body, (*path, "spec")), dict)):
            raise FieldError(f"podSets[{index}].path", f"{each.path!r} leads to no pod template")
        yield Wrapped(path, each.replicas)
    if component.pod_sets:
        return
    kind = str(body.get("apiVersion")), str(body.get("kind"))
    if kind == ("v1", "Pod"):
        yield Wrapped((), 1)
    for path in templates_at(body, *_KNOWN.get(kind, ())):
        holder = found_at(body, path[:-1])
        if kind[1] in ("Job", "JobSet"):
            pods = _count(holder, "parallelism")
            pods = min(pods, _count(holder, "completions", pods))
            yield Wrapped(path, pods * _count(found_at(body, path[:3]), "replicas") if kind[1] == "JobSet" else pods)
        else:
            yield Wrapped(path, _count(holder, "replicas"))


def _count(holder: Json, key: str, default: int = 1) -> int:
    if (value := holder.get(key)) is None:
        return default
    if type(value) is not int or not 0 <= value < 2**31:
        raise FieldError("template", f"its {key} must be a whole number, not {value!r}")
    return value


def workload_template(template: Json) -> Json:
    """The part of a pod template that Kueue keeps. It compares these containers when it takes a cluster back."""
    spec = template.get("spec")
    pod = _picked(spec, *_OF_POD)
    for key in ("containers", "initContainers"):
        if containers := listed(spec, (key,)):
            pod[key] = [_container(each) for each in containers]
    return {"metadata": _picked(template.get("metadata"), "labels", "annotations"), "spec": pod}


def _container(given: Any) -> Json:
    name, _, digest = str(found_at(given, ("image",))).partition("@")
    tag = name.rpartition("/")[2].partition(":")[2] or ("" if digest else "latest")
    defaults = {
        "terminationMessagePath": "/dev/termination-log",
        "terminationMessagePolicy": "File",
        "imagePullPolicy": "Always" if tag == "latest" and found_at(given, ("image",)) else "IfNotPresent",
    }
    resources = _picked(found_at(given, ("resources",)), "requests", "limits")
    return defaults | _picked(given, *_OF_CONTAINER, *defaults) | {"resources": resources}


def _picked(given: Any, *keys: str) -> Json:
    return {key: value for key in keys if (value := found_at(given, (key,))) not in (None, "")}
