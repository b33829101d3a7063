"""ResourceQuota objects, as far as they bound pods."""

from msgspec import field

from bayplan.model.hami import GPU_CORES, GPU_MEMORY
from bayplan.model.pod_admission import POD_OBJECTS, Footprint, ResourceQuota, resource_of
from bayplan.model.quantity import PODS, amount
from bayplan.model.selectors import Operator, Requirement
from bayplan.objects.errors import FieldError
from bayplan.objects.fields import each, one_of
from bayplan.objects.meta import Encoded, Object, Wire, decode
from bayplan.objects.pod_admission.footprints import LIMITED
from bayplan.objects.pod_facts import PodFacts
from bayplan.objects.resources import ResourceList, amounts_of, is_extended

_SCOPES = (
    "Terminating",
    "NotTerminating",
    "BestEffort",
    "NotBestEffort",
    "PriorityClass",
    "CrossNamespacePodAffinity",
    "VolumeAttributesClass",  # of claims, so no pod is in it
)


class _Expression(Wire, frozen=True, forbid_unknown_fields=True):
    scope_name: str
    operator: str
    values: tuple[str, ...] = ()


class _Selector(Wire, frozen=True, forbid_unknown_fields=True):
    match_expressions: tuple[_Expression, ...] = ()


class _Spec(Wire, frozen=True, forbid_unknown_fields=True):
    hard: ResourceList = {}
    scopes: tuple[str, ...] = ()
    scope_selector: _Selector = _Selector()


class _Status(Wire, frozen=True):
    used: ResourceList = {}


class _QuotaObject(Object, frozen=True):
    spec: _Spec = field(default_factory=_Spec)
    status: _Status = field(default_factory=_Status)


def read_resource_quota(data: Encoded) -> ResourceQuota:
    found = decode(data, _QuotaObject)
    spec = found.spec
    scopes = each("spec.scopes", lambda name: _requirement(_Expression(name, "Exists")), spec.scopes)
    scopes += each("spec.scopeSelector.matchExpressions", _requirement, spec.scope_selector.match_expressions)
    hard, used = _of_pods(spec.hard, "spec.hard"), _of_pods(found.status.used, "status.used")
    of_hami = tuple(name for name in spec.hard if name in (f"limits.{GPU_MEMORY}", f"limits.{GPU_CORES}"))
    return ResourceQuota(found.metadata.key, hard, scopes, used, of_hami)


def counted(pod: PodFacts) -> Footprint | None:
    footprint = pod.pod.footprint
    return footprint.finished() if footprint and pod.finished else footprint


def name_for_pods(name: str) -> str | None:
    """The one spelling of a quota's resource, or None if no pod counts toward it."""
    if name in LIMITED or name.startswith("hugepages-"):
        return f"requests.{name}"
    part, _, resource = name.partition(".")
    if part == "requests" and (resource.startswith("hugepages-") or is_extended(resource)):
        return name
    return name if name in (PODS, POD_OBJECTS) or (part in ("requests", "limits") and resource in LIMITED) else None


def _of_pods(quantities: ResourceList, where: str) -> dict[str, int]:
    amounts_of(quantities, where)  # refuses bad ones
    found: dict[str, int] = {}
    for spelt, quantity in quantities.items():
        if name := name_for_pods(spelt):
            value = amount(resource_of(name), quantity)
            found[name] = min(value, found.get(name, value))
    return found


def _requirement(given: _Expression) -> Requirement:
    name = one_of("scopeName", given.scope_name, _SCOPES)
    operators = ("In", "NotIn", "Exists", "DoesNotExist") if name.endswith("Class") else ("Exists",)
    operator = Operator(one_of("operator", given.operator, operators))
    if bool(given.values) != (operator in (Operator.IN, Operator.NOT_IN)):
        raise FieldError("values", f"must {'be empty' if given.values else 'not be empty'} for {operator}")
    if name == "VolumeAttributesClass":
        return Requirement(name, Operator.EXISTS)
    return Requirement(name, operator, given.values)
