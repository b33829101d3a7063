"""ResourceSlices: the devices that a driver publishes."""

from functools import partial
from typing import Annotated

import msgspec
from msgspec import field

from bayplan.model.dra import Attribute, Capacity, Device, PoolId, Reach, Slice, qualified
from bayplan.model.quantity import Quantity
from bayplan.objects.errors import FieldError
from bayplan.objects.fields import at, each
from bayplan.objects.meta import Encoded, Wire, decode_at
from bayplan.objects.nodes import WireTaint
from bayplan.objects.pods import NodeSelector
from bayplan.plugins.dra.objects.fields import billionths, device_taint, node_terms


class _Attribute(Wire, frozen=True, forbid_unknown_fields=True):
    number: int | None = field(default=None, name="int")
    flag: bool | None = field(default=None, name="bool")
    string: str | None = None
    version: str | None = None
    ints: tuple[int, ...] | None = None  # the lists are new in 1.36
    bools: tuple[bool, ...] | None = None
    strings: tuple[str, ...] | None = None
    versions: tuple[str, ...] | None = None


class _Range(Wire, frozen=True):
    min: Quantity = 0
    max: Quantity | None = None
    step: Quantity = 0


class _Policy(Wire, frozen=True):
    default: Quantity | None = None
    valid_values: tuple[Quantity, ...] = ()
    valid_range: _Range = _Range()


class _Value(Wire, frozen=True):
    value: Quantity
    request_policy: _Policy = _Policy()


class _Counters(Wire, frozen=True):
    name: str = ""
    counter_set: str = ""
    counters: dict[str, _Value] = {}


class _Placed(Wire, frozen=True):
    node_name: str = ""
    node_selector: NodeSelector | None = None
    all_nodes: bool = False


class _Device(_Placed, frozen=True, kw_only=True):
    name: str
    attributes: dict[str, _Attribute] = {}
    capacity: dict[str, _Value] = {}
    consumes_counters: tuple[_Counters, ...] = ()
    taints: tuple[WireTaint, ...] = ()
    binds_to_node: bool = False
    binding_conditions: tuple[str, ...] = ()
    binding_failure_conditions: tuple[str, ...] = ()
    allow_multiple_allocations: bool = False
    node_allocatable_resource_mappings: dict[str, object] = {}


class _Pool(Wire, frozen=True):
    name: str
    resource_slice_count: Annotated[int, msgspec.Meta(ge=1)]
    generation: int = 0


class _Spec(_Placed, frozen=True, kw_only=True):
    driver: str
    pool: _Pool
    devices: Annotated[tuple[_Device, ...], msgspec.Meta(max_length=128)] = ()
    per_device_node_selection: bool = False
    shared_counters: tuple[_Counters, ...] = ()


def read_slice(data: Encoded) -> Slice:
    return at("spec", _slice, decode_at(data, "spec", _Spec))


def _slice(spec: _Spec) -> Slice:
    pool, reach = (spec.driver, spec.pool.name), None if spec.per_device_node_selection else _reach(spec)
    devices = each("devices", partial(_device, pool, reach), spec.devices)
    counters = zip(spec.shared_counters, each("sharedCounters", _amounts, spec.shared_counters), strict=True)
    return Slice(
        pool,
        spec.pool.generation,
        spec.pool.resource_slice_count,
        frozenset([reach] if reach else [device.reach for device in devices]),
        devices,
        {given.name: amounts for given, amounts in counters},
    )


def _reach(given: _Placed) -> Reach:
    if sum(map(bool, (given.node_name, given.node_selector, given.all_nodes))) != 1:
        raise FieldError("nodeName", "exactly one of nodeName, nodeSelector and allNodes is required")
    if not given.node_selector:
        return Reach(given.node_name)
    if len(terms := at("nodeSelector", node_terms, given.node_selector)) != 1:
        raise FieldError("nodeSelector.nodeSelectorTerms", "must have exactly one term")
    return Reach(term=terms[0])


def _device(pool: PoolId, reach: Reach | None, given: _Device) -> Device:
    driver = pool[0]
    draws = zip(given.consumes_counters, each("consumesCounters", _amounts, given.consumes_counters), strict=True)
    return Device(
        (*pool, given.name),
        reach or _reach(given),
        {qualified(driver, name): at(f"attributes[{name}]", _attribute, own) for name, own in given.attributes.items()},
        {qualified(driver, name): _capacity(name, own) for name, own in given.capacity.items()},
        tuple((own.counter_set, name, amount) for own, amounts in draws for name, amount in amounts.items()),
        tuple(filter(None, map(device_taint, given.taints))),
        given.allow_multiple_allocations,
        given.binds_to_node,
        given.binding_conditions,
        given.binding_failure_conditions,
        bool(given.node_allocatable_resource_mappings),
    )


def _attribute(given: _Attribute) -> Attribute:
    kinds = ("int", "bool", "string", "version")
    found = [
        Attribute(kind, value, is_list=True) if isinstance(value, tuple) else Attribute(kind, (value,))
        for kind, value in zip(kinds * 2, msgspec.structs.astuple(given), strict=True)
        if value is not None
    ]
    if len(found) != 1:
        raise FieldError("", f"needs exactly one of {', '.join(kinds)}")
    return found[0]


def _capacity(name: str, given: _Value) -> Capacity:
    amount = partial(billionths, field=f"capacity[{name}]")
    policy, span = given.request_policy, given.request_policy.valid_range
    return Capacity(
        name,
        amount(given.value),
        None if policy.default is None else amount(policy.default),
        tuple(sorted(map(amount, policy.valid_values))),
        amount(span.min),
        None if span.max is None else amount(span.max),
        amount(span.step),
    )


def _amounts(given: _Counters) -> dict[str, int]:
    return {name: billionths(own.value, f"counters[{name}].value") for name, own in given.counters.items()}
