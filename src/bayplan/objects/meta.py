"""What all API objects share: kinds, metadata, conditions and typed decoding."""

import re
from collections.abc import Hashable
from functools import cache, reduce
from typing import Any, TypeAlias, TypeVar, cast

import msgspec
from msgspec import Struct

from bayplan.objects.errors import FieldError

Json: TypeAlias = dict[str, Any]
Encoded: TypeAlias = bytes | msgspec.Raw
T = TypeVar("T")

_LOCATED = re.compile(r"(.*?)(?: - at `\$\.?(.*)`)?", re.DOTALL)
_NAMED = re.compile(r"Object (contains unknown|missing required) field `(.*)`", re.DOTALL)


class Kind(Struct, frozen=True, cache_hash=True):
    name: str
    api_version: str
    plural: str
    namespaced: bool
    selector: str = ""  # a field selector, where only some objects of the kind are read

    @property
    def group(self) -> str:
        return self.api_version.rpartition("/")[0]

    def path(self, namespace: str = "", name: str = "", subresource: str = "") -> str:
        root = f"/apis/{self.api_version}" if "/" in self.api_version else f"/api/{self.api_version}"
        scope = f"namespaces/{namespace}" if namespace else ""
        return "/".join(part for part in (root, scope, self.plural, name, subresource) if part)


Right: TypeAlias = tuple[Kind, str, tuple[str, ...]]
"""What RBAC must allow: a kind, its subresource if any, and the verbs."""


class Wire(Struct, rename="camel", gc=False, frozen=True):
    """Base of the types that mirror an API object. They list only the fields that are used."""


class Owner(Wire, frozen=True):
    api_version: str = ""
    kind: str = ""
    name: str = ""
    uid: str = ""
    controller: bool = False


class Meta(Wire, frozen=True):
    name: str = ""
    namespace: str = ""
    uid: str = ""
    resource_version: str = ""
    generation: int = 0
    creation_timestamp: str | None = None
    deletion_timestamp: str | None = None
    labels: dict[str, str] = {}
    annotations: dict[str, str] = {}
    owner_references: tuple[Owner, ...] = ()
    finalizers: tuple[str, ...] = ()

    @property
    def key(self) -> str:
        return f"{self.namespace}/{self.name}" if self.namespace else self.name

    @property
    def controller(self) -> Owner | None:
        return next((owner for owner in self.owner_references if owner.controller), None)


class Object(Wire, frozen=True):
    metadata: Meta = msgspec.field(default_factory=Meta)


class Condition(Wire, frozen=True):
    type: str = ""
    status: str = ""
    reason: str = ""
    message: str = ""
    last_transition_time: str | None = None


def decode(data: Encoded, into: type[T]) -> T:
    """JSON to a wire type. Raises FieldError."""
    try:
        return msgspec.json.decode(data, type=into)
    except msgspec.ValidationError as error:
        raise _with_key(_field_error(error), data) from None


def decode_at(data: Encoded, path: str, into: type[T], default: T | msgspec.UnsetType = msgspec.UNSET) -> T:
    """The one field at a dotted path. It is required unless there is a default. Raises FieldError."""
    value: Any = decode(data, _wrapper(path, cast(Hashable, into), required=default is msgspec.UNSET))
    for _ in path.split("."):
        if (value := value.inner) is msgspec.UNSET:
            return cast(T, default)
    return cast(T, value)


@cache
def _wrapper(path: str, into: Any, *, required: bool) -> type[Struct]:
    """A wire type that has only the field at this path."""
    name, _, rest = path.partition(".")
    inner = msgspec.field(name=name, default=msgspec.NODEFAULT if required else msgspec.UNSET)
    return msgspec.defstruct(name, [("inner", _wrapper(rest, into, required=required) if rest else into, inner)])


def _with_key(error: FieldError, data: Encoded) -> FieldError:
    """msgspec does not say which entry of a map is wrong. An unquoted label or annotation is a common slip."""
    if not re.fullmatch(r"[\w.]*(?:labels|annotations)\[\.\.\.\]", error.field):
        return error
    path = error.field.removesuffix("[...]")
    values = reduce(dict.__getitem__, path.split("."), msgspec.json.decode(data))
    key = next((key for key, value in values.items() if not isinstance(value, str)), "...")
    return FieldError(f"{path}[{key}]", f"{error.problem}; put it in quotes")


def _field_error(error: msgspec.ValidationError) -> FieldError:
    located = _LOCATED.fullmatch(str(error))
    assert located
    problem, field = located[1], located[2] or ""
    if named := _NAMED.fullmatch(problem):
        problem = "unknown field" if named[1] == "contains unknown" else "is required"
        return FieldError(f"{field}.{named[2]}".lstrip("."), problem)
    return FieldError(field, problem[0].lower() + problem[1:].replace("`", ""))
