"""What the API server refuses in a pod's requests and limits, in any namespace."""

import re

from bayplan.model.pod import Role
from bayplan.model.quantity import CPU, MEMORY, exact
from bayplan.objects.errors import FieldError
from bayplan.objects.pods import PodSpec, Resources
from bayplan.objects.requests import containers_of, peak, settable_on_pod, thousandths
from bayplan.objects.resources import ResourceList, is_extended
from bayplan.objects.strict import SUBDOMAIN, suggestion

_STANDARD = (CPU, MEMORY, "ephemeral-storage")
_QUALIFIED = re.compile(rf"(?:(?:{SUBDOMAIN})/)?[A-Za-z0-9](?:[-\w.]{{0,61}}[A-Za-z0-9])?", re.ASCII)


def check_resources(spec: PodSpec) -> None:
    """All but the rule of `check_limits_set`, which a LimitRange or a webhook can still meet. Raises FieldError."""
    for container, _, path in containers_of(spec):
        _check(container.resources, f"{path}.resources")
    if spec.resources:
        _check_pod_level(spec, spec.resources)


def check_as_written(given: PodSpec, made: PodSpec) -> None:
    """Raises FieldError for a fault that the defaults in `made` neither caused nor mended."""
    try:
        check_resources(made)
    except FieldError:
        check_resources(given)


def check_limits_set(spec: PodSpec) -> None:
    """A request for a device or for huge pages must come with its limit. Raises FieldError."""
    for container, _, path in containers_of(spec):
        for resource in container.resources.requests:
            if resource not in container.resources.limits and _is_fixed(resource):
                raise FieldError(f"{path}.resources.limits[{resource}]", "is required, and must equal the request")


def check_whole_devices(quantities: ResourceList, field: str) -> None:
    """Raises FieldError for a fraction of an extended resource."""
    for resource, value in thousandths(quantities, field).items():
        if is_extended(resource) and (problem := _not_whole(resource, value)):
            raise FieldError(f"{field}[{resource}]", problem)


def check_whole_devices_in(spec: PodSpec) -> None:
    for container, _, path in containers_of(spec):
        check_whole_devices(container.resources.limits, f"{path}.resources.limits")
        check_whole_devices(container.resources.requests, f"{path}.resources.requests")


def _not_whole(resource: str, thousandths: int) -> str | None:
    if not thousandths % 1000:
        return None
    ways = "claim some of its capacity with a ResourceClaimTemplate (exactly.capacity.requests)"
    if resource == "nvidia.com/gpu":
        percent = -(-thousandths // 10) if thousandths < 1000 else 50
        ways += f", or under HAMi ask for {resource}: 1 with {resource}mem-percentage: {percent}"
    return f"must be a whole number, not {thousandths / 1000:g}; for part of a device, {ways}"


def _is_fixed(resource: str) -> bool:
    """Whether the resource cannot be overcommitted, so that its request must equal its limit."""
    return is_extended(resource) or resource.startswith("hugepages-")


def _check(given: Resources, path: str) -> None:
    requests, limits = thousandths(given.requests, f"{path}.requests"), thousandths(given.limits, f"{path}.limits")
    for part, values in (("limits", limits), ("requests", requests)):
        for resource, value in values.items():
            if resource not in _STANDARD and (problem := _problem(resource, value)):
                raise FieldError(f"{path}.{part}[{resource}]", problem)
    for resource, request in requests.items():
        fixed, limit = _is_fixed(resource), limits.get(resource, request)
        if request > limit or (fixed and request != limit):
            problem = f"must {'equal' if fixed else 'not be above'} the limit of {given.limits[resource]}"
            raise FieldError(f"{path}.requests[{resource}]", f"{problem}, but is {given.requests[resource]}")
    names = requests.keys() | limits.keys()
    if names.isdisjoint((CPU, MEMORY)) and any(name.startswith("hugepages-") for name in names):
        raise FieldError(path, "huge pages need a request or a limit of cpu or memory beside them")


def _problem(resource: str, thousandths: int) -> str | None:
    if not _QUALIFIED.fullmatch(resource) or ("/" in resource and resource.startswith("requests.")):
        return "is not a valid name for a resource"
    if is_extended(resource):
        return _not_whole(resource, thousandths)
    if resource.startswith("hugepages-"):
        try:
            size = exact(resource.removeprefix("hugepages-"))
        except ValueError:
            size = exact(0)
        whole = size > 0 and size.denominator == 1 and not -(-thousandths // 1000) % size
        return None if whole else "must be a whole number of pages"
    if "/" in resource:
        return None
    hint = suggestion(resource, _STANDARD) or ", such as nvidia.com/gpu"
    return f"must be {', '.join(_STANDARD)}, hugepages-SIZE or a name with a domain{hint}"


def _check_pod_level(spec: PodSpec, own: Resources) -> None:
    for part in ("requests", "limits"):
        if name := next((name for name in getattr(own, part) if not settable_on_pod(name)), None):
            raise FieldError(f"spec.resources.{part}[{name}]", "can be set only on a container")
    _check(own, "spec.resources")
    for part in ("requests", "limits"):
        each = [(role, thousandths(getattr(one.resources, part), "")) for one, role, _ in containers_of(spec)]
        total = peak(each)
        for resource, value in thousandths(getattr(own, part), "").items():
            field = f"spec.resources.{part}[{resource}]"
            if part == "requests" or resource.startswith("hugepages-"):
                if value < total.get(resource, 0):
                    raise FieldError(field, f"is below the sum of its containers' {part}")
            elif any(role is Role.MAIN and values.get(resource, 0) > value for role, values in each):
                raise FieldError(field, "is below the limit of one of its containers")
