"""What the API server's defaulting and admission do to a pod when it is created."""

import copy
from collections.abc import Iterator, Mapping

import msgspec
from msgspec.structs import replace

from bayplan.model.node import Effect, Toleration
from bayplan.model.pod import Pod
from bayplan.model.pod_admission import AssumedToleration, Rule
from bayplan.model.quantity import CPU, MEMORY, spell
from bayplan.model.refusals import Code, Refusal
from bayplan.objects.errors import FieldError
from bayplan.objects.fields import each
from bayplan.objects.hami.requests import add_default_count
from bayplan.objects.meta import Encoded, Json, Object, Wire, decode
from bayplan.objects.nodes import WireToleration, toleration_of
from bayplan.objects.pod_admission.limit_ranges import LimitRangeObject as LimitRangeObject
from bayplan.objects.pod_admission.limit_ranges import violations
from bayplan.objects.pod_admission.validation import (
    check_as_written,
    check_limits_set,
    check_resources,
    check_whole_devices_in,
)
from bayplan.objects.pods import PREFERRED, REQUIRED, PodObject, PodSpec
from bayplan.objects.requests import containers_of, containers_total, settable_on_pod
from bayplan.objects.resources import ResourceList, amounts_of, is_extended
from bayplan.objects.shapes import pod_of
from bayplan.objects.shaping_annotations import shaping

_SYSTEM_PRIORITIES = {"system-cluster-critical": 2_000_000_000, "system-node-critical": 2_000_001_000}
_TOLERATED_BRIEFLY = ("node.kubernetes.io/not-ready", "node.kubernetes.io/unreachable")


class MissingReference(Exception):
    """The API server would refuse the pod until `what` exists."""

    def __init__(self, what: str) -> None:
        super().__init__(f"{what} does not exist")
        self.what = what


class Overhead(Wire, frozen=True):
    pod_fixed: ResourceList = {}


class Scheduling(Wire, frozen=True):
    node_selector: dict[str, str] = {}
    tolerations: tuple[WireToleration, ...] = ()


class RuntimeClassObject(Object, frozen=True):
    overhead: Overhead = Overhead()
    scheduling: Scheduling = Scheduling()

    def __post_init__(self) -> None:
        # Checked on decoding, so that the error names this object and not each pod that it touches.
        amounts_of(self.overhead.pod_fixed, "overhead.podFixed")
        each("scheduling.tolerations", toleration_of, self.scheduling.tolerations)


class PriorityClassObject(Object, frozen=True):
    value: int = 0
    global_default: bool = False
    preemption_policy: str = "PreemptLowerPriority"


class Defaults:
    """The objects that admission reads, each under its `metadata.key`."""

    def __init__(self) -> None:
        self.runtime_classes: dict[str, RuntimeClassObject] = {}
        self.priority_classes: dict[str, PriorityClassObject] = {}
        self.limit_ranges: dict[str, LimitRangeObject] = {}

    def priority(self, class_name: str) -> int:
        """Raises MissingReference."""
        return self._priority_class(class_name).value

    def apply(self, pod: Json) -> None:
        """Replaces `pod["spec"]`; what the old one shares with other manifests is left alone.

        Raises FieldError or MissingReference, and then changes nothing.
        """
        given = _typed(pod)
        spec = _own_copy(pod.get("spec", {}))
        _default_containers(spec)
        _default_pod_resources(spec)
        spec["schedulerName"] = given.spec.scheduler_name or "default-scheduler"
        if not _was_admitted(given):
            if self._apply_limit_ranges(spec, given.metadata.namespace or "default"):
                _default_pod_resources(spec)
            self._apply_priority(spec, given.spec)
            _tolerate_briefly(spec, given.spec)
            self._apply_runtime_class(spec, given.spec)
            _merge_label_keys(spec, given.metadata.labels)
            for container in _containers(spec):
                add_default_count(container)
        pod["spec"] = spec

    def template(self, template: Encoded, namespace: str) -> tuple[Pod, PodSpec]:
        """The pod that a PodTemplateSpec would become. Raises FieldError or MissingReference."""
        meta = decode(template, Object).metadata
        kept = {"namespace": namespace, "labels": meta.labels, "annotations": shaping(meta.annotations)}
        pod = {"metadata": kept, "spec": decode(template, Json).get("spec", {})}
        given = _typed(pod)
        self.apply(pod)
        made = _typed(pod)
        future = pod_of(made)
        if _was_admitted(given):  # it was copied from a real pod, or only looks so
            check_whole_devices_in(made.spec)
            return future, made.spec
        future = with_device_tolerations(future, made.spec)
        if future.footprint and (refusal := self._refusal(given.spec, made.spec, namespace)):
            future = replace(future, footprint=replace(future.footprint, refusal=refusal))
        return future, made.spec

    def _refusal(self, given: PodSpec, made: PodSpec, namespace: str) -> Refusal | None:
        """Why the API server would refuse a pod, ResourceQuotas aside. `made` is `given` with its defaults."""
        try:
            check_as_written(given, made)
            check_limits_set(made)
        except FieldError as error:
            return Refusal(Code.INVALID, f"the API server would refuse its pods: {error}")
        return self.range_refusal(made, namespace)

    def range_refusal(self, made: PodSpec, namespace: str) -> Refusal | None:
        """What the namespace's LimitRanges have against a pod that was valid before it got their defaults."""
        if not (ranges := self._limit_ranges_of(namespace)):
            return None
        try:
            check_resources(made)
        except FieldError as error:
            names = ", ".join(each.metadata.key for each in ranges)
            return Refusal(Code.LIMIT_RANGE, str(error), where=names, cause=Rule.DEFAULT)
        return next((refusal for each in ranges for refusal in violations(each, made)), None)

    def _limit_ranges_of(self, namespace: str) -> list[LimitRangeObject]:
        keys = [key for key, found in self.limit_ranges.items() if (found.metadata.namespace or "default") == namespace]
        return [self.limit_ranges[key] for key in sorted(keys)]

    def _priority_class(self, name: str) -> PriorityClassObject:
        if not name:
            # Two defaults can be created in a race; the lower one wins.
            defaults = (found for found in self.priority_classes.values() if found.global_default)
            return min(defaults, key=lambda found: (found.value, found.metadata.name), default=_NO_CLASS)
        if name in self.priority_classes:
            return self.priority_classes[name]
        if name in _SYSTEM_PRIORITIES:
            return PriorityClassObject(value=_SYSTEM_PRIORITIES[name])
        raise MissingReference(f"PriorityClass {name}")

    def _apply_priority(self, spec: Json, given: PodSpec) -> None:
        name = given.priority_class_name
        if given.priority is not None and name not in self.priority_classes:
            found = PriorityClassObject(value=given.priority)
        else:
            found = self._priority_class(name)
        if found.metadata.name:
            spec["priorityClassName"] = found.metadata.name
        spec["priority"] = found.value
        spec["preemptionPolicy"] = given.preemption_policy or found.preemption_policy

    def _apply_limit_ranges(self, spec: Json, namespace: str) -> bool:
        """Returns whether the namespace has a LimitRange."""
        ranges = self._limit_ranges_of(namespace)
        for found in ranges:
            limits: ResourceList = {}
            requests: ResourceList = {}
            for limit in found.spec.limits:
                if limit.type == "Container":
                    limits |= limit.max | limit.default
                    requests |= limit.min | limit.max | limit.default | limit.default_request
            for container in _containers(spec):
                _fill(container, "limits", limits)
                _fill(container, "requests", requests)
        return bool(ranges)

    def _apply_runtime_class(self, spec: Json, given: PodSpec) -> None:
        name = given.runtime_class_name
        if not name:
            return
        if name not in self.runtime_classes:
            raise MissingReference(f"RuntimeClass {name}")
        found = self.runtime_classes[name]
        if found.overhead.pod_fixed:
            spec["overhead"] = dict(found.overhead.pod_fixed)
        for key, value in found.scheduling.node_selector.items():
            if given.node_selector.get(key, value) != value:
                raise FieldError(f"spec.nodeSelector[{key}]", f"conflicts with {value!r}, set by RuntimeClass {name}")
        if found.scheduling.node_selector:
            spec["nodeSelector"] = given.node_selector | found.scheduling.node_selector
        if added := [one for one in found.scheduling.tolerations if one not in given.tolerations]:
            spec["tolerations"] = [*spec.get("tolerations", ()), *msgspec.to_builtins(added)]


_NO_CLASS = PriorityClassObject()


def untolerated_devices(spec: PodSpec) -> list[str]:
    """The extended resources for which ExtendedResourceToleration, on in managed clusters, adds a toleration."""
    asked = {name for each, _, _ in containers_of(spec) for name in each.resources.requests if is_extended(name)}
    given = set(map(toleration_of, spec.tolerations)) if asked else set()
    effects = (Effect.NO_SCHEDULE, None)
    covering = {name: {Toleration(key, None, effect) for key in (name, "") for effect in effects} for name in asked}
    return [name for name in sorted(asked) if given.isdisjoint(covering[name])]


def with_device_tolerations(pod: Pod, spec: PodSpec) -> Pod:
    """For a pod that is yet to be created. Whether the cluster really adds them shows in the first real pod."""
    assumed = tuple(AssumedToleration(key, None, Effect.NO_SCHEDULE) for key in untolerated_devices(spec))
    return replace(pod, shape=replace(pod.shape, tolerations=pod.shape.tolerations + assumed)) if assumed else pod


def _typed(pod: Json) -> PodObject:
    return decode(msgspec.json.encode(pod), PodObject)


def _own_copy(spec: Json) -> Json:
    """Copied as deep as the containers. YAML anchors and templates make manifests share their parts."""
    lists = {key: [dict(one) for one in spec[key]] for key in ("initContainers", "containers") if key in spec}
    return spec | lists


def _containers(spec: Json) -> list[Json]:
    return [*spec.get("initContainers", ()), *spec.get("containers", ())]


def _fill(holder: Json, part: str, defaults: ResourceList) -> None:
    """Add what is missing to the requests or limits of a container or a pod."""
    if defaults:
        resources = holder.get("resources") or {}
        holder["resources"] = resources | {part: defaults | resources.get(part, {})}


def _default_containers(spec: Json) -> None:
    for container in _containers(spec):
        _fill(container, "requests", container.get("resources", {}).get("limits", {}))
        if spec.get("hostNetwork") and "ports" in container:
            container["ports"] = [
                port | {"hostPort": port.get("hostPort") or port.get("containerPort", 0)} for port in container["ports"]
            ]


def _default_pod_resources(spec: Json) -> None:
    """A pod with limits of its own asks for what its containers ask for, and failing that for its limit."""
    if not spec.get("resources"):
        return
    given = _typed({"spec": spec}).spec
    assert given.resources
    if given.resources.requests or given.resources.limits:
        pages = {name: size for name, size in _total(given, "limits").items() if name.startswith("hugepages-")}
        _fill(spec, "limits", {name: size for name, size in pages.items() if name not in given.resources.requests})
    if limits := spec["resources"].get("limits"):
        amounts_of(limits, "spec.resources.limits")
        asked = {name: size for name, size in _total(given, "requests").items() if name in (CPU, MEMORY)}
        _fill(spec, "requests", asked)
        _fill(spec, "requests", {name: size for name, size in limits.items() if settable_on_pod(name)})


def _total(spec: PodSpec, part: str) -> ResourceList:

    return {
        name: f"{size}m" if size % 1000 else spell(name, size if name == CPU else size // 1000)
        for name, size in containers_total(spec, part).items()
    }


def _was_admitted(pod: PodObject) -> bool:
    """Admission runs once, with the classes and ranges of its day. It always leaves a priority."""
    if pod.spec.priority is None:
        return False
    stored = pod.metadata.uid or pod.metadata.resource_version
    return bool(stored or (pod.spec.preemption_policy and not _untolerated(pod.spec)))


def _untolerated(spec: PodSpec) -> list[str]:
    # As in admission, a toleration's value is not looked at.
    keys = {toleration.key for toleration in spec.tolerations if toleration.effect in ("", "NoExecute")}
    return [] if "" in keys else [key for key in _TOLERATED_BRIEFLY if key not in keys]


def _tolerate_briefly(spec: Json, given: PodSpec) -> None:
    brief = {"operator": "Exists", "effect": "NoExecute", "tolerationSeconds": 300}
    spec["tolerations"] = [*spec.get("tolerations", ()), *({"key": key} | brief for key in _untolerated(given))]


def _merge_label_keys(spec: Json, labels: Mapping[str, str]) -> None:
    if not any(term.get("matchLabelKeys") or term.get("mismatchLabelKeys") for term in _selecting_terms(spec)):
        return
    spec |= {key: copy.deepcopy(spec[key]) for key in ("affinity", "topologySpreadConstraints") if key in spec}
    for term in _selecting_terms(spec):
        if (selector := term.get("labelSelector")) is None:
            continue
        present = selector.get("matchExpressions", [])
        wanted = [
            {"key": key, "operator": operator, "values": [labels[key]]}
            for keys, operator in (("matchLabelKeys", "In"), ("mismatchLabelKeys", "NotIn"))
            for key in term.get(keys, ())
            if key in labels
        ]
        if added := [expression for expression in wanted if expression not in present]:
            term["labelSelector"] = selector | {"matchExpressions": [*present, *added]}


def _selecting_terms(spec: Json) -> Iterator[Json]:
    yield from spec.get("topologySpreadConstraints", ())
    for kind in ("podAffinity", "podAntiAffinity"):
        if affinity := (spec.get("affinity") or {}).get(kind):
            yield from affinity.get(REQUIRED, ())
            yield from (wish["podAffinityTerm"] for wish in affinity.get(PREFERRED, ()))
