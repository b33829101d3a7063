"""Who owns each field of a Workload's status, in `metadata.managedFields`.

Kueue, and controllers built on its library, clear a field by a server-side apply that leaves it out. That works only
while no other field manager owns the field, so bayplan writes under Kueue's managers' names.
"""

from typing import Any

import msgspec
from msgspec import Raw

from bayplan.frontends.kueue.preemption_gates import BLOCKED
from bayplan.objects import kinds
from bayplan.objects.meta import Encoded, Json, Wire, decode, decode_at

ADMISSION_MANAGER = "kueue-admission"
RECLAIM_MANAGER = "kueue-reclaimable-pods"
OWN_MANAGER = "bayplan"  # of every write that is not an apply
RECLAIMABLE = "reclaimablePods"

_CONDITIONS = "conditions"
_CHECK_FIELDS = {".", "f:admissionChecks", "f:clusterName", "f:nominatedClusterNames"}  # check controllers patch these
_KUEUE_CONDITIONS = {
    "QuotaReserved",
    BLOCKED,
    "Evicted",
    "Admitted",
    "Preempted",
    "Requeued",
    "DeactivationTarget",
    "Finished",
    "PodsReady",
}


class _Entry(Wire, frozen=True):
    manager: str = ""
    operation: str = ""
    subresource: str = ""


def shared_fields(workload: Encoded) -> bytes:
    """Its managedFields, or nothing if only Kueue's two managers own its status, as is usual."""
    entries = decode_at(workload, "metadata.managedFields", Raw, Raw(b"[]"))
    kueues = (_Entry(ADMISSION_MANAGER, "Apply", "status"), _Entry(RECLAIM_MANAGER, "Apply", "status"))
    shared = any(each.subresource == "status" and each not in kueues for each in decode(entries, list[_Entry]))
    return bytes(entries) if shared else b""


class Owners:
    def __init__(self, managed_fields: bytes) -> None:
        self._entries: list[Json] = msgspec.json.decode(managed_fields or b"[]")

    def applied(self, old: Json, new: Json) -> tuple[str, Json]:
        """The manager and the status of the apply that makes this change. Other controllers' conditions stay theirs."""
        if new.get(RECLAIMABLE) != old.get(RECLAIMABLE):
            return RECLAIM_MANAGER, {RECLAIMABLE: new[RECLAIMABLE]}
        status = {field: value for field, value in new.items() if field != RECLAIMABLE}
        theirs = {
            str(msgspec.json.decode(key[2:]).get("type"))
            for entry in self._entries
            if not _is_applier(entry, ADMISSION_MANAGER)
            for key in _status_fields(entry).get(f"f:{_CONDITIONS}", ())
            if key.startswith("k:")
        } - _KUEUE_CONDITIONS
        if theirs:
            before = old.get(_CONDITIONS, ())
            status[_CONDITIONS] = [c for c in new[_CONDITIONS] if c["type"] not in theirs or c not in before]
        return ADMISSION_MANAGER, status

    def can_apply(self, old: Json, new: Json) -> bool:
        """An apply cannot remove what another manager owns, or nobody does.

        A tenant can edit managedFields, so the release of quota never depends on them.
        """
        if "admission" in old and "admission" not in new:
            return False
        return not (self._entries and _loses(old, msgspec.to_builtins(new)))

    def handover(self, *, leaving: bool = False) -> Json | None:
        """The merge patch that gives Kueue's managers what bayplan wrote by PUT, if there is any.

        `leaving`: even if that is only what the check controllers wrote, since they will not be there to clear it.
        It is for the object itself: the status endpoint ignores managedFields.
        """
        own = [entry for entry in self._entries if entry.get("manager") == OWN_MANAGER and _status_fields(entry)]
        if not leaving and all(_status_fields(entry).keys() <= _CHECK_FIELDS for entry in own):
            return None
        entries = [entry for entry in self._entries if entry not in own]
        taken: dict[str, Json] = {}
        for key, inside in (pair for entry in own for pair in _status_fields(entry).items() if pair[0] != "."):
            heir = RECLAIM_MANAGER if key == f"f:{RECLAIMABLE}" else ADMISSION_MANAGER
            taken[heir] = _union(taken.get(heir, {}), {key: inside})
        for heir, more in taken.items():
            had = next((entry for entry in entries if _is_applier(entry, heir)), {})
            identity = {"manager": heir, "operation": "Apply", "subresource": "status", "fieldsType": "FieldsV1"}
            fields_now = _union(had.get("fieldsV1", {}), {"f:status": more})
            owns = {"apiVersion": kinds.WORKLOAD.api_version, "fieldsV1": fields_now}
            entries = [*(entry for entry in entries if entry is not had), had | identity | owns]
        return {"metadata": {"managedFields": entries}} if taken else None


def _is_applier(entry: Json, manager: str) -> bool:
    return (entry.get("manager"), entry.get("operation"), entry.get("subresource")) == (manager, "Apply", "status")


def _status_fields(entry: Json) -> Json:
    return entry.get("fieldsV1", {}).get("f:status", {}) if entry.get("subresource") == "status" else {}


def _union(one: Json, other: Json) -> Json:
    return one | {key: _union(one.get(key, {}), value) for key, value in other.items()}


def _loses(old: Any, new: Any) -> bool:
    """Whether a key, or an entry of a list, is gone at any depth."""
    if isinstance(old, list) and isinstance(new, list):
        old, new = map(_by_name, (old, new))
    if isinstance(old, dict) and isinstance(new, dict):
        return any(_loses(value, new.get(key)) for key, value in old.items())
    return old is not None and new is None


def _by_name(entries: list[Any]) -> Json:
    names = (each.get("name") or each.get("type") if isinstance(each, dict) else each for each in entries)
    return {str(name or at): each for at, (name, each) in enumerate(zip(names, entries, strict=True))}
