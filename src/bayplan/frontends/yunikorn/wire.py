"""`queues.yaml` as it is spelt. The names are Go's, which is also how the REST API prints them."""

import re
from typing import Annotated, Any, TypeAlias

import msgspec
from msgspec import Struct, inspect

from bayplan.frontends.yunikorn.config import ROOT
from bayplan.objects import yaml_scalars
from bayplan.objects.errors import FieldError
from bayplan.objects.limits import MIB, UnreadableError
from bayplan.objects.strict import decode_strictly
from bayplan.objects.yaml_values import Unquoted, verbatim_yaml

LARGEST_TEXT = 8 * MIB  # a ConfigMap holds 1 MiB, which may be compressed

Count: TypeAlias = Annotated[int, msgspec.Meta(ge=0)]
_IN_QUEUE = re.compile(r"partitions\[(\d+)\]((?:\.queues\[\d+\])+)\.?(.*)", re.DOTALL)


class _Strict(Struct, frozen=True, forbid_unknown_fields=True, rename=lambda name: name.replace("_", "")):
    pass


class WireResources(_Strict, frozen=True):
    guaranteed: dict[str, str] | None = None
    max: dict[str, str] | None = None


class WireTemplate(_Strict, frozen=True):
    max_applications: Count = 0
    properties: dict[str, str] = {}
    resources: WireResources = WireResources()


class WireLimit(_Strict, frozen=True):
    limit: str = ""
    users: tuple[str, ...] = ()
    groups: tuple[str, ...] = ()
    max_resources: dict[str, str] = {}
    max_applications: Count = 0


class WireQueue(_Strict, frozen=True):
    name: str = ""
    parent: bool = False
    resources: WireResources = WireResources()
    max_applications: Count = 0
    properties: dict[str, str] = {}
    admin_acl: str = ""
    submit_acl: str = ""
    child_template: WireTemplate = msgspec.field(default_factory=WireTemplate)
    queues: tuple["WireQueue", ...] = ()
    limits: tuple[WireLimit, ...] = ()


class WireFilter(_Strict, frozen=True):
    type: str = ""
    users: tuple[str, ...] = ()
    groups: tuple[str, ...] = ()


class WireRule(_Strict, frozen=True):
    name: str = ""
    create: bool = False
    filter: WireFilter = WireFilter()
    parent: "WireRule | None" = None
    value: str = ""


class WirePreemption(_Strict, frozen=True):
    enabled: bool | None = None
    quota_preemption_enabled: bool | None = None


class WireNodeSort(_Strict, frozen=True):
    type: str = ""
    resource_weights: dict[str, float] = {}


class WireResolver(_Strict, frozen=True):
    type: str = ""


class WirePartition(_Strict, frozen=True):
    name: str = ""
    queues: tuple[WireQueue, ...] | None = None
    placement_rules: tuple[WireRule, ...] = ()
    limits: tuple[WireLimit, ...] = ()
    preemption: WirePreemption = WirePreemption()
    node_sort_policy: WireNodeSort = msgspec.field(default_factory=WireNodeSort)
    user_group_resolver: WireResolver = WireResolver()


class WireConfig(_Strict, frozen=True):
    partitions: tuple[WirePartition, ...] = ()
    checksum: str = ""


def read_wire(text: str) -> WireConfig:
    """Raises FieldError."""
    if len(text) > LARGEST_TEXT:
        raise FieldError("", f"larger than the limit of {LARGEST_TEXT // MIB} MiB")
    try:
        value = _typed(verbatim_yaml(text.encode()), inspect.type_info(WireConfig))
    except UnreadableError as error:
        raise FieldError(f"line {error.line}", str(error)) from None
    except RecursionError:
        raise FieldError("", "aliases nest too deeply") from None
    try:
        return decode_strictly(msgspec.json.encode(value or {}), WireConfig)
    except FieldError as error:
        raise _by_queue_path(error, value) from None


def read_wire_limits(text: str) -> tuple[WireLimit, ...]:
    """A list of limits by itself. Raises FieldError."""
    try:
        value = _typed({"limits": verbatim_yaml(text.encode())}, inspect.type_info(WirePartition))
    except (UnreadableError, RecursionError) as error:
        raise FieldError("", str(error)) from None
    return decode_strictly(msgspec.json.encode(value), WirePartition).limits


def in_queue(path: str, error: FieldError) -> FieldError:
    return FieldError(f"queue {path}: {error.field}" if error.field else f"queue {path}", error.problem)


def in_partition(index: int, error: FieldError) -> FieldError:
    return FieldError(f"partitions[{index}]: {error.field}", error.problem) if index else error


def _typed(value: Any, expected: inspect.Type | None) -> Any:
    """As in Go, the field decides what a scalar is: a queue may be called `no` or `007`."""
    if isinstance(expected, inspect.UnionType):
        expected = expected.types[0]
    match expected, value:
        case inspect.StructType(fields=fields), dict():
            known = {field.encode_name: field.type for field in fields}
            kept = (key for key in value if value[key] is not None or key not in known)
            return {key: _typed(value[key], known.get(key)) for key in kept}
        case inspect.DictType(value_type=inner), dict():
            empty = "" if isinstance(inner, inspect.StrType) else 0
            return {key: empty if each is None else _typed(each, inner) for key, each in value.items()}
        case inspect.CollectionType(item_type=inner), list():
            return [_typed(each, inner) for each in value if each is not None]
        case inspect.BoolType() | inspect.IntType() | inspect.FloatType(), Unquoted():
            scalar = yaml_scalars.plain(str(value))
            return int(scalar) if isinstance(scalar, float) and scalar.is_integer() else scalar
        case _, str():
            return str(value)
        case _, dict() | list():
            return type(value)()  # of the wrong type, whatever it holds
    return value


def _by_queue_path(error: FieldError, value: Any) -> FieldError:
    found = _IN_QUEUE.fullmatch(error.field)
    if not found:
        return error
    node, names = value["partitions"][int(found[1])], []
    has_root = len(node["queues"]) == 1
    for index in re.findall(r"\d+", found[2]):
        node = node["queues"][int(index)]
        name = node.get("name") if isinstance(node, dict) else None
        names.append(name.lower() if name and isinstance(name, str) else f"queues[{index}]")
    path = ".".join(names if has_root and names[0] == ROOT else [ROOT, *names])
    return in_partition(int(found[1]), in_queue(path, FieldError(found[3], error.problem)))
