"""What a front end's pods count against a bounded queue."""

from collections.abc import Mapping, Sequence

from bayplan.controllers.context import Context
from bayplan.controllers.explain.row_types import Allowance
from bayplan.controllers.job.charges import charge_of
from bayplan.model.bounds import ANY_FLAVOR
from bayplan.model.pod import Pod
from bayplan.model.quantity import PODS, Amount, Amounts, Charge, spell
from bayplan.model.refusals import Refusal
from bayplan.model.workload import PodSetAssignment
from bayplan.objects.hami.requests import SIZES


def charge(pod: Pod, context: Context) -> Charge:
    """What the pod counts against quota. If its claims cannot be counted it cannot be placed, and says so."""
    found = charge_of(pod, context, SIZES)  # a resource with no bound is free
    return pod.shape.requests if isinstance(found, Refusal) else found


def allowances_of(guaranteed: Amounts, maximum: Amounts, used: Mapping[str, Amount]) -> tuple[Allowance, ...]:
    """A guarantee is shown as quota, and the rest of a maximum as what may be borrowed."""
    quotas, most, found = dict(guaranteed), dict(maximum), []
    for resource in sorted({*quotas, *most} or used):
        own, held = quotas.get(resource, 0), used.get(resource, 0)
        spelt = [spell(resource, amount) for amount in (own, held, max(0, held - own))]
        more = spell(resource, max(0, most[resource] - own)) if resource in most else None
        found.append(Allowance("", resource, spelt[0], spelt[1], spelt[2], more, None))
    return tuple(found)


def grant_for(charges: Sequence[Charge], count: int) -> PodSetAssignment:
    total: dict[str, Amount] = {PODS: len(charges)}
    for each in charges:
        for resource, amount in each:
            total[resource] = total.get(resource, 0) + amount
    return PodSetAssignment(count, dict.fromkeys(total, ANY_FLAVOR), total)
