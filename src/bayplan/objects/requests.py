"""What a pod's containers add up to.

The API server rounds each quantity up to a thousandth, and kube-scheduler rounds the sum up to a whole unit.
So sums are kept in thousandths, for every resource.
"""

import math
from collections.abc import Iterable, Iterator
from functools import lru_cache
from typing import TypeAlias

from bayplan.model.pod import Role
from bayplan.model.quantity import CPU, LARGEST, MEMORY, PODS, Amounts, Quantity, amounts, exact
from bayplan.objects.pods import PodSpec, PodStatus, WireContainer
from bayplan.objects.resources import ResourceList, amounts_of

Thousandths: TypeAlias = dict[str, int]


def containers_of(spec: PodSpec) -> Iterator[tuple[WireContainer, Role, str]]:
    """Each container with its role and its field path, in the order that they start."""
    for index, container in enumerate(spec.init_containers):
        yield container, Role.SIDECAR if container.keeps_running else Role.INIT, f"spec.initContainers[{index}]"
    for index, container in enumerate(spec.containers):
        yield container, Role.MAIN, f"spec.containers[{index}]"


def thousandths(quantities: ResourceList, field: str) -> Thousandths:
    amounts_of(quantities, field)  # refuses bad ones
    return {resource: _in_thousandths(quantity) for resource, quantity in quantities.items()}


def whole(values: Thousandths) -> Amounts:
    rounded = {resource: value if resource == CPU else -(-value // 1000) for resource, value in values.items()}
    return amounts({resource: min(value, LARGEST) for resource, value in rounded.items() if resource != PODS})


def settable_on_pod(resource: str) -> bool:
    return resource in (CPU, MEMORY) or resource.startswith("hugepages-")


def peak(containers: Iterable[tuple[Role, Thousandths]]) -> Thousandths:
    """The most that is needed at once. An init container runs beside the sidecars that started before it."""
    running: Thousandths = {}
    most: Thousandths = {}
    for role, needs in containers:
        if role is Role.INIT:
            most = _larger(most, _sum(running, needs))
        else:
            running = _sum(running, needs)
    return _larger(most, running)


def containers_total(spec: PodSpec, part: str) -> Thousandths:
    """The peak of its containers' "requests" or "limits"."""
    return peak(
        (role, thousandths(getattr(container.resources, part), f"{field}.resources.{part}"))
        for container, role, field in containers_of(spec)
    )


def pod_total(spec: PodSpec, part: str) -> Thousandths:
    """A pod's "requests" or "limits" without overhead: its pod-level values, or else its containers' peak."""
    total = containers_total(spec, part)
    own = thousandths(getattr(spec.resources, part), f"spec.resources.{part}") if spec.resources else {}
    return total | {resource: value for resource, value in own.items() if settable_on_pod(resource)}


def pod_requests(spec: PodSpec, status: PodStatus | None) -> Amounts:
    """With a status, a container that is being resized counts at the larger of its old and new sizes."""
    granted = _granted(status) if status else {}
    abandoned = status is not None and resize_is_infeasible(status)
    needs = []
    for container, role, field in containers_of(spec):
        asked = thousandths(container.resources.requests, f"{field}.resources.requests")
        if role is not Role.INIT and container.name in granted:
            asked = granted[container.name] if abandoned else _larger(asked, granted[container.name])
        needs.append((role, asked))
    total = peak(needs)
    if spec.resources:
        own = thousandths(spec.resources.requests, "spec.resources.requests")
        total |= {resource: value for resource, value in own.items() if settable_on_pod(resource)}
    return whole(_sum(total, thousandths(spec.overhead, "spec.overhead")))


def resize_is_infeasible(status: PodStatus) -> bool:
    return any(found.type == "PodResizePending" and found.reason == "Infeasible" for found in status.conditions)


def _granted(status: PodStatus) -> dict[str, Thousandths]:
    granted = {}
    for kind, statuses in (("container", status.container_statuses), ("initContainer", status.init_container_statuses)):
        for index, container in enumerate(statuses):
            if container.resources is not None:
                field = f"status.{kind}Statuses[{index}]"
                granted[container.name] = _larger(
                    thousandths(container.resources.requests, f"{field}.resources.requests"),
                    thousandths(container.allocated_resources, f"{field}.allocatedResources"),
                )
    return granted


@lru_cache(maxsize=8192, typed=True)
def _in_thousandths(quantity: Quantity) -> int:
    return math.ceil(exact(quantity) * 1000)


def _sum(one: Thousandths, other: Thousandths) -> Thousandths:
    return one | {resource: value + one.get(resource, 0) for resource, value in other.items()}


def _larger(one: Thousandths, other: Thousandths) -> Thousandths:
    return one | {resource: max(value, one.get(resource, 0)) for resource, value in other.items()}
