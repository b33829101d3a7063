"""A pod's device claims, resolved to their specs before any node is tried."""

from collections.abc import Hashable, Iterator
from typing import NamedTuple

from bayplan.model.devices import DeviceClaim
from bayplan.model.dra import Cause, ClaimSpec, Option
from bayplan.model.pod import Pod, Shape
from bayplan.model.refusals import Code, Refusal
from bayplan.plugins.dra import cel
from bayplan.plugins.dra.inventory import Inventory


def refusal(
    cause: Cause, claim: str, subject: str = "", *, needed: int = 0, available: int = 0, passing: bool = False
) -> Refusal:
    return Refusal(Code.DEVICE_CLAIM, subject, needed, available, where=claim, cause=cause.value, preemptible=passing)


class Need(NamedTuple):
    name: str  # in the pod
    key: str | None  # of its claim, once there is one
    spec: ClaimSpec

    def identity(self, alloc_id: Hashable) -> Hashable:
        return self.key or (alloc_id, self.name)


def need_of(inventory: Inventory, namespace: str, use: DeviceClaim) -> Need | Refusal:
    """A claim that has yet to be made is judged by its template."""
    if not use.claim:
        if not (spec := inventory.templates.get(f"{namespace}/{use.template}")):
            return refusal(Cause.MISSING, use.name, f"ResourceClaimTemplate {use.template}")
        return Need(use.name, None, spec)
    if not (claim := inventory.claims.get(key := f"{namespace}/{use.claim}")):
        return refusal(Cause.MISSING, use.name, f"ResourceClaim {use.claim}")
    if claim.deleting:
        return refusal(Cause.UNUSABLE, use.name, "is being deleted")
    if use.pod_uid and claim.owner != use.pod_uid:
        return refusal(Cause.UNUSABLE, use.name, f"names {use.claim}, which was not made for this pod")
    return Need(use.name, key, claim.spec)


def needs_of(inventory: Inventory, pod: Pod) -> list[Need] | Refusal:
    """The pod's claims, each once, without those still to be made for extended resources."""
    needs: dict[Hashable, Need] = {}
    for use in pod.devices:
        if isinstance(need := need_of(inventory, pod.namespace, use), Refusal):
            return need
        needs.setdefault(need.identity(None), need)
    return list(needs.values())


def flaw_in(inventory: Inventory, need: Need) -> Refusal | None:
    """Why the claim could be allocated on no node."""
    if need.spec.problem:
        return refusal(Cause.UNUSABLE, need.name, f"cannot be read: {need.spec.problem}")
    for option in need.spec.options:
        if not (device_class := inventory.classes.get(option.device_class)):
            return refusal(Cause.MISSING, need.name, f"DeviceClass {option.device_class}")
        if problem := cel.problem_with((*device_class.selectors, *option.selectors)):
            return refusal(Cause.NO_CEL if problem == cel.NOT_INSTALLED else Cause.SELECTOR, need.name, problem)
    return None


class Backed(NamedTuple):
    """An extended resource of one container, as a request for devices."""

    container: str
    resource: str
    option: Option


def backed_requests(inventory: Inventory, shape: Shape, node: str) -> Iterator[Backed]:
    """The pod's extended resources that DRA serves on this node. A device plugin for one comes first."""
    plugins = dict(inventory.nodes[node].allocatable) if node in inventory.nodes else {}
    for index, container in enumerate(shape.containers):
        for number, (resource, count) in enumerate(container.requests):
            if count and (name := inventory.backed.get(resource)) and not plugins.get(resource):
                yield Backed(container.name, resource, Option(f"container-{index}-request-{number}", name, count))


def extended_need(inventory: Inventory, shape: Shape, node: str) -> Need | None:
    requests = tuple((each.option,) for each in backed_requests(inventory, shape, node))
    return Need("", None, ClaimSpec(requests)) if requests else None
