"""A Workload's preemption gates: while one is closed it may start, but evicts nothing."""

from collections.abc import Iterable

from bayplan.model.clock import Millis
from bayplan.objects.meta import Json, Wire
from bayplan.objects.times import spell_time

BLOCKED = "BlockedOnPreemptionGates"
"""The condition that tells a gate's controller that the Workload could start by preempting."""

MULTIKUEUE_GATE = "kueue.x-k8s.io/multikueue"

_OPEN, _CLOSED = "Open", "Closed"


class Gate(Wire, frozen=True):
    name: str
    position: str = _CLOSED  # only in the status, where a gate that is not listed is closed


def first_closed(declared: Iterable[Gate], states: Iterable[Gate]) -> str:
    opened = {each.name for each in states if each.position == _OPEN}
    return next((each.name for each in declared if each.name not in opened), "")


def closed(name: str, now: Millis) -> Json:
    """An entry of `status.preemptionGates`."""
    return {"name": name, "position": _CLOSED, "lastTransitionTime": spell_time(now)}
