"""What the check controllers read in an object, and the writes that a decision calls for."""

from collections.abc import Mapping
from typing import Any, Literal, TypeVar

import msgspec
from msgspec import Struct

from bayplan.model.clock import Millis
from bayplan.objects import kinds
from bayplan.objects.bodies import at, holds, leaving
from bayplan.objects.conditions import set_condition
from bayplan.objects.errors import FieldError
from bayplan.objects.fields import inside
from bayplan.objects.meta import Json, Kind, decode
from bayplan.objects.times import spell_time

T = TypeVar("T")

_LONGEST_MESSAGE = 32768  # in a condition or a check's state


class Write(Struct, frozen=True):
    verb: Literal["create", "update", "patch", "delete"]
    kind: Kind
    target: Json  # what to create or store; otherwise the object as it was read, which must not have changed
    fields: Json = {}  # a merge patch, or a deletion's options
    subresource: str = ""
    worker: str = ""  # empty: this cluster


class Plan(Struct, frozen=True):
    """The result of a reconcile. The writes are independent; the next step is decided once the informers show them."""

    writes: list[Write] = []
    again_at: Millis | None = None


def deletion(kind: Kind, body: Json, worker: str = "") -> list[Write]:
    return [] if leaving(body) else [Write("delete", kind, body, worker=worker)]


def replace_status(kind: Kind, body: Json, status: Json) -> list[Write]:
    present = body.get("status", {})
    return [] if status == present else [Write("patch", kind, body, {"status": _patch(present, status)}, "status")]


def _patch(old: Any, new: Any) -> Any:
    """The merge patch that turns one into the other."""
    if not (isinstance(old, dict) and isinstance(new, dict)):
        return new
    return dict.fromkeys(old) | {key: _patch(old.get(key), value) for key, value in new.items()}


def spec_of(body: Json, into: type[T]) -> T:
    """Raises FieldError."""
    with inside("spec"):
        return decode(msgspec.json.encode(body.get("spec", {})), into)


def parameters_of(check: Json, kind: Kind, configs: Mapping[str, Json], into: type[T]) -> T | str:
    """What an AdmissionCheck's `parameters` point to, or why that cannot be used."""
    given = check["spec"].get("parameters") or {}
    if (given.get("apiGroup"), given.get("kind")) != (kind.group, kind.name):
        return f"spec.parameters must name a {kind.name} in the group {kind.group}"
    if not (config := configs.get(given["name"])):
        return f"{kind.name} {given['name']} does not exist"
    try:
        return spec_of(config, into)
    except FieldError as error:
        return f"{kind.name} {given['name']}: {error}"


def set_active(kind: Kind, body: Json, active: bool, reason: str, message: str, now: Millis) -> Plan:
    before = {"conditions": at(body, "status", "conditions")}
    after = dict(before)
    set_condition(after, "Active", active, reason, message, now, body["metadata"].get("generation", 0))
    return Plan([] if after == before else [Write("patch", kind, body, {"status": after}, "status")])


def holds_quota(workload: Json) -> bool:
    """Whether a Workload has a quota reservation, and is not deleted, finished or evicted."""
    ending = leaving(workload) or holds(workload, "Finished", "Evicted")
    return bool(at(workload, "status", "admission")) and not ending


def check_states(workload: Json | None) -> list[Json]:
    return at(workload, "status", "admissionChecks") or []


def moved(entry: Json, state: str, message: str, now: Millis, **fields: object) -> Json:
    """An entry of `status.admissionChecks` in a new state. Its time moves only when the state does."""
    entry = entry if entry["state"] == state else entry | {"lastTransitionTime": spell_time(now)}
    return entry | {"state": state, "message": message[:_LONGEST_MESSAGE]} | fields


def report(workload: Json, *entries: Json, **fields: object) -> list[Write]:
    """Stores these entries, and other fields of the status, if any is new. Other controllers' entries stay."""
    new = {entry["name"]: entry for entry in entries}
    fields["admissionChecks"] = [new.get(entry["name"], entry) for entry in check_states(workload)]
    status = workload.get("status", {})
    changes = {field: value for field, value in fields.items() if (value or None) != (status.get(field) or None)}
    return [Write("patch", kinds.WORKLOAD, workload, {"status": changes}, "status")] if changes else []
