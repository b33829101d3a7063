"""LimitRange objects, and the bounds that they set on a pod that has been given their defaults."""

from collections.abc import Iterator

from msgspec import field

from bayplan.model.pod_admission import Rule
from bayplan.model.quantity import CPU
from bayplan.model.refusals import Code, Refusal
from bayplan.objects.meta import Object, Wire
from bayplan.objects.pods import PodSpec
from bayplan.objects.requests import Thousandths, containers_of, pod_total, thousandths
from bayplan.objects.resources import ResourceList, amounts_of


class Limit(Wire, frozen=True):
    type: str = ""
    default: ResourceList = {}
    default_request: ResourceList = {}
    max: ResourceList = {}
    min: ResourceList = {}
    max_limit_request_ratio: ResourceList = {}


class LimitRangeSpec(Wire, frozen=True):
    limits: tuple[Limit, ...] = ()


class LimitRangeObject(Object, frozen=True):
    spec: LimitRangeSpec = field(default_factory=LimitRangeSpec)

    def __post_init__(self) -> None:
        for index, limit in enumerate(self.spec.limits):
            lists = {
                "default": limit.default,
                "defaultRequest": limit.default_request,
                "max": limit.max,
                "min": limit.min,
                "maxLimitRequestRatio": limit.max_limit_request_ratio,
            }
            for name, quantities in lists.items():
                amounts_of(quantities, f"spec.limits[{index}].{name}")


def violations(limit_range: LimitRangeObject, spec: PodSpec) -> Iterator[Refusal]:
    for limit in limit_range.spec.limits:
        for holder, requests, limits in _bounded(limit.type, spec):
            for rule, what, value, bound in _broken(limit, requests, limits):
                yield Refusal(
                    Code.LIMIT_RANGE, f"{what} of {holder}", value, bound, where=limit_range.metadata.key, cause=rule
                )


def _bounded(kind: str, spec: PodSpec) -> Iterator[tuple[str, Thousandths, Thousandths]]:
    if kind == "Pod":  # without its overhead
        yield "the pod", pod_total(spec, "requests"), pod_total(spec, "limits")
    elif kind == "Container":
        for container, _, path in containers_of(spec):
            given = container.resources
            yield f"container {container.name}", thousandths(given.requests, path), thousandths(given.limits, path)


def _broken(limit: Limit, requests: Thousandths, limits: Thousandths) -> Iterator[tuple[Rule, str, int, int]]:
    """The bounds that are broken. A minimum needs a request, a maximum a limit, and a ratio both."""
    for rule, bounds, needed in ((Rule.MIN, limit.min, "requests"), (Rule.MAX, limit.max, "limits")):
        for resource, bound in thousandths(bounds, "").items():
            unit = 1 if resource == CPU else 1000
            for part, values in (("limits", limits), ("requests", requests)):
                if (value := values.get(resource)) is None:
                    if part == needed:
                        yield rule, f"{part}.{resource}", -1, bound // unit
                elif value < bound if rule is Rule.MIN else value > bound:
                    yield rule, f"{part}.{resource}", value // unit, bound // unit
    for resource, bound in thousandths(limit.max_limit_request_ratio, "").items():
        request, most = requests.get(resource), limits.get(resource)
        if not (request and most):
            yield Rule.RATIO, resource, -1, bound
        elif most * 1000 > request * bound:
            yield Rule.RATIO, resource, -(-most * 1000 // request), bound
