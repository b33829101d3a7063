"""Workers take turns to preempt for one workload, since only one of them will run it. No I/O."""

from collections.abc import Mapping

from bayplan.checks.objects import Plan, Write
from bayplan.frontends.kueue.preemption_gates import BLOCKED
from bayplan.model.clock import MINUTE, Millis
from bayplan.objects import kinds
from bayplan.objects.bodies import annotation, condition, holds
from bayplan.objects.conditions import moment
from bayplan.objects.merging import merged
from bayplan.objects.meta import Json
from bayplan.objects.times import spell_time

TURN: Millis = 5 * MINUTE  # as in Kueue
TURN_BEGAN = "bayplan.dev/may-preempt-since"  # on a copy


def next_turn(copies: Mapping[str, Json], now: Millis) -> Plan:
    """Let the copy, by worker, that has asked for longest preempt, once the last turn is over.

    Its gate is taken out of its spec. Opening it in the status, as Kueue does, would need another right on workers.
    """
    began = {name: moment(at, TURN_BEGAN) for name, copy in copies.items() if (at := annotation(copy, TURN_BEGAN))}
    if not (asking := [name for name, copy in copies.items() if name not in began and holds(copy, BLOCKED)]):
        return Plan()
    if began and now < (over_at := max(began.values()) + TURN):
        return Plan([], over_at)
    _, worker = min((condition(copies[name], BLOCKED).get("lastTransitionTime", ""), name) for name in asking)
    opening = {"metadata": {"annotations": {TURN_BEGAN: spell_time(now)}}, "spec": {"preemptionGates": None}}
    return Plan([Write("update", kinds.WORKLOAD, merged(copies[worker], opening), worker=worker)])
