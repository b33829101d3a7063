"""Kueue's v1beta2 queue objects as the model's. Each reader raises FieldError on what Kueue would refuse."""

from contextlib import suppress
from typing import Generic, TypeVar

import msgspec
from msgspec import Struct

from bayplan.frontends.kueue import queue_types as wire
from bayplan.frontends.kueue.field_rules import check_label_key, check_label_value, check_labels, note_once
from bayplan.frontends.kueue.quotas import check_queue_quotas, quotas_of, weight_of
from bayplan.frontends.kueue.v1beta1 import refuse_old_spellings
from bayplan.frontends.users import user_limits
from bayplan.model.clock import SECOND
from bayplan.model.node import Effect, Taint, Toleration
from bayplan.model.queues import (
    Cohort,
    Flavor,
    FlavorFungibility,
    LocalQueue,
    Preemption,
    PreemptionPolicy,
    Queue,
    ResourceGroup,
    StopPolicy,
    TimeLimits,
)
from bayplan.model.selectors import Selector, labels_of
from bayplan.objects import kinds
from bayplan.objects.errors import FieldError
from bayplan.objects.fields import inside
from bayplan.objects.meta import Encoded, Kind
from bayplan.objects.nodes import WireToleration, taint_of, toleration_of
from bayplan.objects.selectors import LabelSelector, selector_of
from bayplan.objects.strict import decode_strictly, suggestion
from bayplan.objects.times import parse_duration

T = TypeVar("T")
M = TypeVar("M", bound=wire.Manifest)

AUTOSCALED = "bayplan.dev/autoscaled"
PREEMPTION_CONFIG = "kueue.x-k8s.io/preemption-config-name"
HOLDING = "bayplan.dev/holding"
LIMITS = "bayplan.dev/limits"
DEFAULT_TIME_LIMIT = "bayplan.dev/default-time-limit"
MAX_TIME_LIMIT = "bayplan.dev/max-time-limit"

_SWITCH = {"on": True, "true": True, "off": False, "false": False}
_STOPS = {"None": StopPolicy.NONE, "Hold": StopPolicy.HOLD, "HoldAndDrain": StopPolicy.DRAIN}
_VICTIMS = {
    "Never": PreemptionPolicy.NONE,
    "LowerPriority": PreemptionPolicy.LOWER_PRIORITY,
    "LowerOrNewerEqualPriority": PreemptionPolicy.LOWER_OR_NEWER,
    "Any": PreemptionPolicy.ANY,
}


class Parsed(Struct, Generic[T], frozen=True):
    value: T
    warnings: tuple[str, ...] = ()  # each starts with a field that is set but not honoured


def read_flavor(data: Encoded) -> Parsed[Flavor]:
    manifest = _decode(data, wire.FlavorManifest, kinds.RESOURCE_FLAVOR)
    spec, warnings = manifest.spec, []
    check_labels(spec.node_labels, "spec.nodeLabels")
    if spec.topology_name and not spec.node_labels:
        raise FieldError("spec.nodeLabels", "needs at least one label when topologyName is set")
    tolerations, seconds = [], []
    for index, toleration in enumerate(spec.tolerations):
        with inside(f"spec.tolerations[{index}]"):
            tolerations.append(_toleration(toleration))
        if toleration.toleration_seconds is not None:
            seconds.append((tolerations[-1], toleration.toleration_seconds))
    said = manifest.metadata.annotations.get(AUTOSCALED)
    autoscaled = _SWITCH.get(str(said).lower())
    if said is not None and autoscaled is None:
        warnings.append(f'metadata.annotations[{AUTOSCALED}]: must be "true" or "false"; it is ignored')
    name, labels, taints = manifest.metadata.name, labels_of(spec.node_labels), _taints(spec)
    topology = spec.topology_name or ""
    flavor = Flavor(name, labels, taints, tuple(tolerations), autoscaled, topology, toleration_seconds=tuple(seconds))
    return Parsed(flavor, tuple(warnings))


def read_cohort(data: Encoded) -> Parsed[Cohort]:
    manifest = _decode(data, wire.CohortManifest, kinds.COHORT)
    spec = manifest.spec
    quotas = quotas_of(spec.resource_groups, None if spec.parent_name else "spec.parentName")
    cohort = Cohort(manifest.metadata.name, spec.parent_name, quotas, weight_of(spec.fair_sharing))
    return Parsed(cohort, _effective_quotas(manifest))


def read_cluster_queue(data: Encoded) -> Parsed[Queue]:
    manifest = _decode(data, wire.ClusterQueueManifest, kinds.CLUSTER_QUEUE)
    spec = manifest.spec
    quotas = quotas_of(spec.resource_groups, None if spec.cohort_name else "spec.cohortName")
    check_queue_quotas(spec.resource_groups)
    warnings: list[str] = []
    if spec.concurrent_admission_policy:
        warnings.append("spec.concurrentAdmissionPolicy: not honoured; a workload stays on the flavor that admits it")
    if PREEMPTION_CONFIG in manifest.metadata.annotations:
        warnings.append(f"metadata.annotations[{PREEMPTION_CONFIG}]: not honoured; spec.preemption alone gives victims")
    warnings += _effective_quotas(manifest)
    covered = [resource for group in spec.resource_groups for resource in group.covered_resources]
    queue = Queue(
        name=manifest.metadata.name,
        parent=spec.cohort_name,
        quotas=quotas,
        weight=weight_of(spec.fair_sharing),
        groups=tuple(
            ResourceGroup(group.covered_resources, tuple(flavor.name for flavor in group.flavors))
            for group in spec.resource_groups
        ),
        namespaces=_namespaces(spec.namespace_selector),
        strict=spec.queueing_strategy == "StrictFIFO",
        search=_search(spec.flavor_fungibility),
        preemption=_preemption(spec.preemption),
        stop=_STOPS[spec.stop_policy],
        checks=_checks(spec, warnings),
        by_past_usage=spec.admission_scope == wire.AdmissionScope("UsageBasedAdmissionFairSharing"),
        holding=_holding(manifest.metadata, warnings),
        limits=user_limits(manifest.metadata.annotations, LIMITS, covered, warnings),
        time_limits=_time_limits(manifest.metadata, warnings),
    )
    return Parsed(queue, tuple(warnings))


def read_local_queue(data: Encoded) -> Parsed[LocalQueue]:
    manifest = _decode(data, wire.LocalQueueManifest, kinds.LOCAL_QUEUE)
    identity, spec = manifest.metadata, manifest.spec
    namespace, stop, weight = identity.namespace or "default", _STOPS[spec.stop_policy], weight_of(spec.fair_sharing)
    return Parsed(LocalQueue(namespace, identity.name, spec.cluster_queue or "", stop, weight=weight))


def read_priority_class(data: Encoded) -> Parsed[int]:
    return Parsed(_decode(data, wire.PriorityClassManifest, kinds.WORKLOAD_PRIORITY_CLASS).value)


def _decode(data: Encoded, into: type[M], kind: Kind) -> M:
    try:
        manifest = decode_strictly(data, into)
    except FieldError:
        refuse_old_spellings(kind.name, msgspec.json.decode(data))
        raise
    if not manifest.metadata.name:
        raise FieldError("metadata.name", "is required")
    return manifest


def _effective_quotas(manifest: wire.Manifest) -> tuple[str, ...]:
    """What a DynamicQuotaOrchestrator of Kueue's has put in place of the spec's quotas."""
    written = b'"effectiveQuotas"' in bytes(manifest.status)
    return ("status.effectiveQuotas: not honoured; the quotas of the spec are used",) if written else ()


def _taints(spec: wire.FlavorSpec) -> tuple[Taint, ...]:
    taints = []
    seen: set[str] = set()
    for index, taint in enumerate(spec.node_taints):
        with inside(f"spec.nodeTaints[{index}]"):
            check_label_key(taint.key, "key")
            check_label_value(taint.value, "value")
            note_once(f"{taint.key}:{taint.effect}", seen, "")
            taints.append(taint_of(taint))
    return tuple(taints)


def _toleration(toleration: WireToleration) -> Toleration:
    if toleration.key:
        check_label_key(toleration.key, "key")
    if toleration.toleration_seconds is not None and toleration.effect != Effect.NO_EXECUTE:
        raise FieldError("effect", "must be NoExecute when tolerationSeconds is set")
    return toleration_of(toleration)


def _namespaces(selector: LabelSelector | None) -> Selector:
    with inside("spec.namespaceSelector"):
        if selector:
            check_labels(selector.match_labels, "matchLabels")
            for index, expression in enumerate(selector.match_expressions):
                check_label_key(expression.key, f"matchExpressions[{index}].key")
                for value in expression.values:
                    check_label_value(value, f"matchExpressions[{index}].values")
        return selector_of(selector)


def _search(fungibility: wire.Fungibility) -> FlavorFungibility:
    search = FlavorFungibility(
        stop_at_borrowing=fungibility.when_can_borrow == "MayStopSearch",
        stop_at_preempting=fungibility.when_can_preempt == "MayStopSearch",
        prefer_preempting=fungibility.preference == "PreemptionOverBorrowing",
    )
    if fungibility.preference and (search.stop_at_borrowing or search.stop_at_preempting):
        problem = "needs whenCanBorrow and whenCanPreempt both to be TryNextFlavor"
        raise FieldError("spec.flavorFungibility.preference", problem)
    return search


def _preemption(preemption: wire.WirePreemption) -> Preemption:
    borrowing = preemption.borrow_within_cohort
    if borrowing.policy != "Never" and preemption.reclaim_within_cohort == "Never":
        problem = "needs reclaimWithinCohort to be LowerPriority or Any"
        raise FieldError("spec.preemption.borrowWithinCohort.policy", problem)
    return Preemption(
        own_queue=_VICTIMS[preemption.within_cluster_queue],
        borrowers=_VICTIMS[preemption.reclaim_within_cohort],
        while_borrowing=borrowing.policy != "Never",
        while_borrowing_up_to=borrowing.max_priority_threshold,
    )


def _checks(spec: wire.ClusterQueueSpec, warnings: list[str]) -> dict[str, tuple[str, ...]]:
    rules = spec.admission_checks_strategy.admission_checks if spec.admission_checks_strategy else ()
    flavors = [flavor.name for group in spec.resource_groups for flavor in group.flavors]
    names: set[str] = set()
    for index, rule in enumerate(rules):
        path = f"spec.admissionChecksStrategy.admissionChecks[{index}]"
        note_once(rule.name, names, f"{path}.name")
        listed: set[str] = set()
        for flavor_index, flavor in enumerate(rule.on_flavors):
            field = f"{path}.onFlavors[{flavor_index}]"
            note_once(flavor, listed, field)
            # Kueue refuses this in a new queue, but goes on running a stored queue that has it.
            if flavor not in flavors:
                warnings.append(f"{field}: {flavor!r} is not a flavor of this queue{suggestion(flavor, flavors)}")
    return {rule.name: () if set(rule.on_flavors).issuperset(flavors) else rule.on_flavors for rule in rules}


def _holding(identity: wire.Identity, warnings: list[str]) -> bool:
    value = str(identity.annotations.get(HOLDING, "on")).lower()
    if value not in _SWITCH:
        warnings.append(f'metadata.annotations[{HOLDING}]: must be "on" or "off"; it stays on')
    return _SWITCH.get(value, True)


def _time_limits(identity: wire.Identity, warnings: list[str]) -> TimeLimits:
    default, maximum = (_seconds(identity, key, warnings) for key in (DEFAULT_TIME_LIMIT, MAX_TIME_LIMIT))
    if default > maximum > 0:
        warnings.append(f"metadata.annotations[{DEFAULT_TIME_LIMIT}]: is over the maximum, which is used instead")
        default = maximum
    return TimeLimits(default or maximum, maximum)


def _seconds(identity: wire.Identity, key: str, warnings: list[str]) -> int:
    """A duration, rounded up. 0 if it is missing or unreadable."""
    if key not in identity.annotations:
        return 0
    text = str(identity.annotations[key])[:100]
    with suppress(ValueError):
        if length := parse_duration(text.lower()):
            return -(-length // SECOND)
    problem = f"{text!r} is not a duration above zero and under 292 years, such as 90m or 7d"
    warnings.append(f"metadata.annotations[{key}]: {problem}; it is ignored")
    return 0
