"""API writes as data, for a driver to carry out."""

from enum import Enum
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from bayplan.jobs.base import Step
from bayplan.objects import kinds
from bayplan.objects.meta import Json, Kind, Meta


class Verb(Enum):
    CREATE = "create"
    REPLACE = "replace"
    APPLY = "apply"  # a server-side apply, which takes fields from their owners by force
    MERGE = "merge"  # a JSON merge patch
    MERGE_CONDITIONS = "merge conditions"  # a strategic merge patch, which merges conditions by type
    EDIT = "edit"  # a JSON patch, whose operations are under that key of the body
    DELETE = "delete"


class Write(Struct, frozen=True):
    verb: Verb
    kind: Kind
    namespace: str
    name: str
    body: Json
    subresource: str = ""
    manager: str = ""  # the field manager of an apply


class Failure(NamedTuple):
    status: int  # 0: there was no answer
    message: str

    @property
    def outcome_unknown(self) -> bool:
        return self.status == 0 or self.status >= 500

    @property
    def refused(self) -> bool:
        """The same write would fail again, however fresh."""
        return not self.outcome_unknown and self.status not in (404, 409, 429)


def create(kind: Kind, body: Json) -> Write:
    return Write(Verb.CREATE, kind, body["metadata"]["namespace"], "", body)


def merge(kind: Kind, meta: Meta, fields: Json, subresource: str = "", *, guarded: bool = True) -> Write:
    """`guarded`: it fails if the object has changed at all, and otherwise only if it has been replaced."""
    guard = {"resourceVersion": meta.resource_version} if guarded else {"uid": meta.uid}
    body = fields | {"metadata": fields.get("metadata", {}) | guard}
    return Write(Verb.MERGE, kind, meta.namespace, meta.name, body, subresource)


def replace_status(kind: Kind, meta: Meta, status: Json) -> Write:
    """For a custom resource, whose status endpoint reads nothing but the status. It is cheaper than a patch."""
    identity = {"name": meta.name, "namespace": meta.namespace, "resourceVersion": meta.resource_version}
    body = {"apiVersion": kind.api_version, "kind": kind.name, "metadata": identity, "status": status}
    return Write(Verb.REPLACE, kind, meta.namespace, meta.name, body, "status")


def apply_status(kind: Kind, meta: Meta, status: Json, manager: str) -> Write:
    """What `manager` alone owned, and now leaves out, is removed."""
    return replace(replace_status(kind, meta, status), verb=Verb.APPLY, manager=manager)


def edit_status(kind: Kind, meta: Meta, operations: list[Json]) -> Write:
    """It fails with 422 if one of its `test` operations does, whatever else has changed."""
    return Write(Verb.EDIT, kind, meta.namespace, meta.name, {"operations": operations}, "status")


def pod_status(meta: Meta, fields: Json) -> Write:
    body = {"metadata": {"resourceVersion": meta.resource_version}, "status": fields}
    return Write(Verb.MERGE_CONDITIONS, kinds.POD, meta.namespace, meta.name, body, "status")


def bind(meta: Meta, node: str, annotations: dict[str, str] | None = None) -> Write:
    """The API server copies a Binding's annotations to its pod."""
    own: Json = {"name": meta.name, "uid": meta.uid}
    body = {"metadata": own | {"annotations": annotations} if annotations else own, "target": {"name": node}}
    return Write(Verb.CREATE, kinds.POD, meta.namespace, meta.name, body, "binding")


def delete(kind: Kind, meta: Meta) -> Write:
    options = {"preconditions": {"uid": meta.uid}, "propagationPolicy": "Background"}
    return Write(Verb.DELETE, kind, meta.namespace, meta.name, options)


def take(step: Step) -> Write:
    if step.fields is None:
        return delete(step.kind, step.target)
    return merge(step.kind, step.target, step.fields, step.subresource, guarded=step.guarded)
