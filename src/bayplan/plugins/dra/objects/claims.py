"""ResourceClaims, and the templates that they are made from."""

from functools import lru_cache, partial
from typing import Annotated, NamedTuple

import msgspec
from msgspec import Raw, field

from bayplan.model.dra import Allocation, Claim, ClaimSpec, Constraint, Option, Result
from bayplan.objects.errors import FieldError
from bayplan.objects.fields import at, each, one_of
from bayplan.objects.meta import Condition, Encoded, Json, Meta, Object, Wire, decode, decode_at
from bayplan.objects.nodes import WireToleration, toleration_of
from bayplan.objects.pods import NodeSelector
from bayplan.objects.resources import ResourceList
from bayplan.plugins.dra.objects.fields import DeviceSelector, expressions, node_terms, quantities

FINALIZER = "resource.kubernetes.io/delete-protection"
EXTENDED = "resource.kubernetes.io/extended-resource-claim"


class _Wanted(Wire, frozen=True, forbid_unknown_fields=True):
    requests: ResourceList = {}


class _Option(Wire, frozen=True, forbid_unknown_fields=True):
    device_class_name: str
    name: str = ""
    selectors: Annotated[tuple[DeviceSelector, ...], msgspec.Meta(max_length=32)] = ()
    allocation_mode: str = "ExactCount"
    count: Annotated[int, msgspec.Meta(ge=0)] = 0
    admin_access: bool = False
    tolerations: tuple[WireToleration, ...] = ()
    capacity: _Wanted = _Wanted()


class _Request(Wire, frozen=True, forbid_unknown_fields=True):
    name: str
    exactly: _Option | None = None
    first_available: Annotated[tuple[_Option, ...], msgspec.Meta(max_length=8)] = ()


class _Constraint(Wire, frozen=True, forbid_unknown_fields=True):
    requests: tuple[str, ...] = ()
    match_attribute: str = ""
    distinct_attribute: str = ""


class _Config(Wire, frozen=True):
    opaque: Raw
    requests: tuple[str, ...] = ()


class _Devices(Wire, frozen=True, forbid_unknown_fields=True):
    requests: Annotated[tuple[_Request, ...], msgspec.Meta(max_length=32)] = ()
    constraints: Annotated[tuple[_Constraint, ...], msgspec.Meta(max_length=32)] = ()
    config: tuple[_Config, ...] = ()


class _Spec(Wire, frozen=True, forbid_unknown_fields=True):
    devices: _Devices = _Devices()


class _Named(Wire, frozen=True):
    driver: str
    pool: str
    device: str


class _Result(_Named, frozen=True):
    request: str
    admin_access: bool = False
    share_id: str = field(default="", name="shareID")
    consumed_capacity: ResourceList = {}
    binding_conditions: tuple[str, ...] = ()
    binding_failure_conditions: tuple[str, ...] = ()


class _Results(Wire, frozen=True):
    results: tuple[_Result, ...] = ()


class _Allocation(Wire, frozen=True):
    devices: _Results = _Results()
    node_selector: NodeSelector | None = None


class _Reported(_Named, frozen=True):
    conditions: tuple[Condition, ...] | None = None


class _Status(Wire, frozen=True):
    allocation: _Allocation | None = None
    reserved_for: tuple[Json, ...] = ()
    devices: tuple[_Reported, ...] = ()


class _Claim(Object, frozen=True):
    spec: Raw = field(default_factory=lambda: Raw(b"{}"))
    status: _Status = _Status()


class StoredClaim(NamedTuple):
    """A ResourceClaim, with the metadata that a write to it needs."""

    claim: Claim
    metadata: Meta
    consumers: tuple[Json, ...]


def read_claim(data: Encoded) -> StoredClaim:
    """A claim whose spec cannot be read keeps its devices, and the pods that want it are told what is wrong."""
    found = decode(data, _Claim)
    meta, status = found.metadata, found.status
    try:
        spec = at("spec", _spec, bytes(found.spec))
    except FieldError as error:
        if not status.allocation:
            raise
        spec = ClaimSpec(problem=str(error))
    conditions = (
        ((own.driver, own.pool, own.device), condition.type)
        for own in status.devices
        for condition in own.conditions or ()
        if condition.status == "True"
    )
    claim = Claim(
        spec,
        at("status.allocation", _allocation, status.allocation) if status.allocation else None,
        frozenset(str(consumer.get("uid")) for consumer in status.reserved_for),
        owner.uid if (owner := meta.controller) else None,
        meta.deletion_timestamp is not None,
        EXTENDED in meta.annotations,
        frozenset(conditions),
    )
    identity = Meta(meta.name, meta.namespace, meta.uid, meta.resource_version, finalizers=meta.finalizers)
    return StoredClaim(claim, identity, status.reserved_for)


def read_template(data: Encoded) -> ClaimSpec:
    return at("spec.spec", _spec, bytes(decode_at(data, "spec", _Claim).spec))


@lru_cache(maxsize=1024)
def _spec(data: bytes) -> ClaimSpec:
    devices = decode(data, _Spec).devices
    return ClaimSpec(
        each("devices.requests", _request, devices.requests),
        each("devices.constraints", _constraint, devices.constraints),
        tuple((own.requests, bytes(own.opaque)) for own in devices.config),
    )


def _request(given: _Request) -> tuple[Option, ...]:
    if bool(given.exactly) == bool(given.first_available):
        raise FieldError("exactly", "exactly one of exactly and firstAvailable is required")
    if given.exactly:
        return (at("exactly", partial(_option, given.name), given.exactly),)
    return each("firstAvailable", lambda own: _option(f"{given.name}/{own.name}", own), given.first_available)


def _option(name: str, given: _Option) -> Option:
    everything = one_of("allocationMode", given.allocation_mode or "ExactCount", ("ExactCount", "All")) == "All"
    return Option(
        name,
        given.device_class_name,
        None if everything else given.count or 1,
        expressions(given.selectors),
        given.admin_access,
        quantities(given.capacity.requests, "capacity.requests"),
        each("tolerations", toleration_of, given.tolerations),
        msgspec.json.encode(given.tolerations) if given.tolerations else b"",
    )


def _constraint(given: _Constraint) -> Constraint:
    if bool(given.match_attribute) == bool(given.distinct_attribute):
        raise FieldError("matchAttribute", "exactly one of matchAttribute and distinctAttribute is required")
    return Constraint(given.match_attribute or given.distinct_attribute, given.requests, not given.match_attribute)


def _allocation(given: _Allocation) -> Allocation:
    results = tuple(
        Result(
            own.request,
            (own.driver, own.pool, own.device),
            own.admin_access,
            quantities(own.consumed_capacity, "consumedCapacity") if own.share_id and not own.admin_access else None,
            own.binding_conditions,
            own.binding_failure_conditions,
        )
        for own in given.devices.results
    )
    return Allocation(results, at("nodeSelector", node_terms, given.node_selector) if given.node_selector else None)
