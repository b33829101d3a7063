"""Reading and setting status conditions."""

from collections.abc import Iterable

from bayplan.model.clock import Millis
from bayplan.objects.errors import FieldError
from bayplan.objects.meta import Condition, Json
from bayplan.objects.times import parse_time, spell_time

PAST_DEADLINE = "DeadlineExceeded"  # the reason for which a job or pod fails at its `activeDeadlineSeconds`


def find(conditions: Iterable[Condition], kind: str) -> Condition | None:
    for condition in conditions:
        if condition.type == kind:
            return condition
    return None


def holding(conditions: Iterable[Condition], kind: str) -> Condition | None:
    """The condition, if it is true."""
    found = find(conditions, kind)
    return found if found and found.status == "True" else None


def since(condition: Condition | None) -> Millis:
    return moment(condition.last_transition_time if condition else None, "status.conditions.lastTransitionTime")


def moment(text: str | None, field: str) -> Millis:
    """A timestamp field in milliseconds; 0 where there is none."""
    try:
        return parse_time(text) if text else 0
    except ValueError:
        raise FieldError(field, f"{text!r} is not a timestamp, such as 2026-01-31T09:00:00Z") from None


def set_condition(status: Json, kind: str, true: bool, reason: str, message: str, now: Millis, generation: int) -> None:
    """Sets a condition in place. Its transition time moves only when its status does."""
    conditions = list(status.get("conditions") or ())
    index = next((i for i, old in enumerate(conditions) if old.get("type") == kind), len(conditions))
    new: Json = {"type": kind, "status": str(true), "reason": reason, "message": message}
    same = index < len(conditions) and conditions[index].get("status") == new["status"]
    new["lastTransitionTime"] = (same and conditions[index].get("lastTransitionTime")) or spell_time(now)
    if generation:
        new["observedGeneration"] = generation
    conditions[index : index + 1] = [new]
    status["conditions"] = conditions
