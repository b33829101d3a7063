"""The part of Kueue's Configuration that says which jobs are queued, what they are charged, and how they end."""

from collections.abc import Sequence

from msgspec.structs import replace

from bayplan.frontends.kueue import configuration_types as wire
from bayplan.frontends.kueue.field_rules import note_once
from bayplan.model.clock import SECOND, Millis
from bayplan.model.devices import Measure
from bayplan.model.quantity import PODS, exact
from bayplan.model.selectors import Operator, Requirement, Selector, matches
from bayplan.model.settings import (
    INCREMENTAL,
    NAMESPACE_NAME,
    OUTSIDE_SYSTEM,
    OWN_NAMESPACE,
    MultiKueue,
    PodsReady,
    Settings,
    Transformation,
)
from bayplan.objects.errors import FieldError
from bayplan.objects.fields import each, inside, parsing
from bayplan.objects.selectors import in_order, selector_of
from bayplan.objects.strict import duration_at, suggestion

_QUEUED_AS_PODS = ("deployment", "statefulset", "leaderworkerset.x-k8s.io/leaderworkerset")


def apply_jobs(config: wire.Configuration, settings: Settings, frameworks: Sequence[str]) -> Settings:
    """`frameworks` are those of the registered kinds of job. Raises FieldError."""
    resources, kept = config.resources, config.object_retention_policies.workloads or wire.WorkloadRetention()
    ignore_undeclared = resources.quota_check_strategy == "IgnoreUndeclared"
    if ignore_undeclared and resources.exclude_resource_prefixes:
        raise FieldError("resources.quotaCheckStrategy", "IgnoreUndeclared cannot go with excludeResourcePrefixes")
    waiting = None if config.feature_gates.get("DisableWaitForPodsReady") else config.wait_for_pods_ready
    retention = "objectRetentionPolicies.workloads"
    return replace(
        settings,
        frameworks=_frameworks(config.integrations.frameworks, known_frameworks(frameworks)),
        external_kinds=_external_kinds(config.integrations.external_frameworks),
        manage_unlabelled=config.manage_jobs_without_queue_name,
        managed_namespaces=_managed_namespaces(config),
        copied_labels=config.integrations.label_keys_to_copy,
        pods_ready=_pods_ready(waiting) if waiting else None,
        uncharged_prefixes=resources.exclude_resource_prefixes,
        transformations=_transformations(resources.transformations),
        device_resources=_device_resources(resources.device_class_mappings),
        device_measures=_device_measures(resources.device_class_mappings),
        ignore_undeclared=ignore_undeclared,
        keep_finished=_length(f"{retention}.afterFinished", kept.after_finished),
        keep_deactivated=_length(f"{retention}.afterDeactivatedByKueue", kept.after_deactivated_by_kueue),
        multi_kueue=_multi_kueue(config.multi_kueue),
    )


def known_frameworks(registered: Sequence[str]) -> tuple[str, ...]:
    """Every name that `integrations.frameworks` may have."""
    return (*registered, "pod", *_QUEUED_AS_PODS)


def _frameworks(names: tuple[str, ...], known: tuple[str, ...]) -> frozenset[str] | None:
    for index, name in enumerate(names):
        if name not in known:
            advice = suggestion(name, known) or f"; they are {', '.join(known)}"
            raise FieldError(f"integrations.frameworks[{index}]", f"{name!r} is not one of Kueue's frameworks{advice}")
    _refuse_repeats("integrations.frameworks[{}]", names)
    implied = ("pod",) if any(name in _QUEUED_AS_PODS for name in names) else ()
    return frozenset((*names, *implied)) or None


def _external_kinds(names: tuple[str, ...]) -> frozenset[tuple[str, str]]:
    _refuse_repeats("integrations.externalFrameworks[{}]", names)
    parts = (name.split(".", 2) for name in names)
    return frozenset((f"{group}/{version}".lstrip("/"), kind) for kind, version, group in parts)


def _managed_namespaces(config: wire.Configuration) -> Selector:
    own = config.namespace or OWN_NAMESPACE
    selector = OUTSIDE_SYSTEM
    if config.managed_jobs_namespace_selector is not None:
        with inside("managedJobsNamespaceSelector"):
            selector = selector_of(config.managed_jobs_namespace_selector)
        for name in ("kube-system", config.namespace):
            if name and matches(selector, {NAMESPACE_NAME: name}):
                raise FieldError("managedJobsNamespaceSelector", f"must not match the namespace {name}")
    # A selector written for Kueue does not know where bayplan runs, and no label can opt these two in.
    spared = {name for one in selector if _spares_by_name(one) for name in one.values} | {"kube-system", own}
    others = (one for one in selector if not _spares_by_name(one))
    return in_order((*others, Requirement(NAMESPACE_NAME, Operator.NOT_IN, tuple(sorted(spared)))))


def _spares_by_name(requirement: Requirement) -> bool:
    return requirement.key == NAMESPACE_NAME and requirement.operator is Operator.NOT_IN


def _pods_ready(waiting: wire.WaitForPodsReady) -> PodsReady:
    usual, requeuing = PodsReady(), waiting.requeuing_strategy or wire.Requeuing()
    timeout = _length("waitForPodsReady.timeout", waiting.timeout) or usual.timeout
    recovery = _length("waitForPodsReady.recoveryTimeout", waiting.recovery_timeout)
    base, longest = requeuing.backoff_base_seconds, requeuing.backoff_max_seconds
    return PodsReady(
        timeout=timeout,
        recovery_timeout=timeout if recovery is None else recovery or None,
        block_admission=bool(waiting.block_admission),
        requeue_as_new=requeuing.timestamp == "Eviction",
        backoff=usual.backoff if base is None else base * SECOND,
        longest_backoff=usual.longest_backoff if longest is None else longest * SECOND,
        most_requeues=requeuing.backoff_limit_count,
    )


def _device_resources(mappings: tuple[wire.DeviceClassMapping, ...]) -> dict[str, str]:
    found: dict[str, str] = {}
    for index, mapping in enumerate(mappings):
        field = f"resources.deviceClassMappings[{index}].deviceClassNames"
        _refuse_pods(f"resources.deviceClassMappings[{index}].name", mapping.name)
        if not mapping.device_class_names:
            raise FieldError(field, "is required")
        for name in mapping.device_class_names:
            if name in found:
                raise FieldError(field, f"{name} is already charged as {found[name]}")
            found[name] = mapping.name
    return found


def _device_measures(mappings: tuple[wire.DeviceClassMapping, ...]) -> dict[str, tuple[Measure, ...]]:
    found: dict[str, tuple[Measure, ...]] = {}
    for index, mapping in enumerate(mappings):
        if measures := each(f"resources.deviceClassMappings[{index}].sources", _measure, mapping.sources):
            found |= dict.fromkeys(mapping.device_class_names, measures)
    return found


def _measure(source: wire.DeviceSource) -> Measure:
    if not (given := source.counter or source.capacity) or (source.counter and source.capacity):
        raise FieldError("", "needs exactly one of counter and capacity")
    selector = given.device_selector and given.device_selector.cel
    return Measure(given.name, given.driver, selector.expression if selector else "", bool(source.counter))


def _refuse_pods(field: str, *resources: str) -> None:
    if PODS in resources:
        raise FieldError(field, f"must not name {PODS}, which is the count of a job's pods")


def _transformations(given: tuple[wire.Transformation, ...]) -> tuple[Transformation, ...]:
    _refuse_repeats("resources.transformations[{}].input", [one.input for one in given])
    found = []
    for index, one in enumerate(given):
        for field, names in (("input", [one.input]), ("multiplyBy", [one.multiply_by]), ("outputs", one.outputs)):
            _refuse_pods(f"resources.transformations[{index}].{field}", *names)
        with parsing(f"resources.transformations[{index}].outputs"):
            outputs = {resource: exact(factor) for resource, factor in one.outputs.items()}
        found.append(Transformation(one.input, outputs, one.strategy == "Replace", one.multiply_by))
    return tuple(found)


def _multi_kueue(given: wire.MultiKueue) -> MultiKueue:
    rounds = given.incremental_dispatcher_config
    if rounds and given.dispatcher_name != INCREMENTAL:
        raise FieldError("multiKueue.incrementalDispatcherConfig", f"needs the dispatcherName {INCREMENTAL}")
    values = {
        "origin": given.origin or None,
        "gc_interval": _length("multiKueue.gcInterval", given.gc_interval),
        "worker_lost_timeout": _length("multiKueue.workerLostTimeout", given.worker_lost_timeout),
        "dispatcher": given.dispatcher_name or None,
        "step_size": rounds and rounds.step_size,
    }
    return replace(MultiKueue(), **{name: value for name, value in values.items() if value is not None})


def _length(field: str, text: str | None) -> Millis | None:
    return None if text is None else duration_at(field, text)


def _refuse_repeats(field: str, names: Sequence[str]) -> None:
    seen: set[str] = set()
    for index, name in enumerate(names):
        note_once(name, seen, field.format(index))
