"""What a front end's pods count against a bounded queue."""

from collections.abc import Sequence

from bayplan.controllers.context import Context
from bayplan.controllers.job.charges import charge_of
from bayplan.model.bounds import ANY_FLAVOR
from bayplan.model.pod import Pod
from bayplan.model.quantity import PODS, Amount, Charge
from bayplan.model.refusals import Refusal
from bayplan.model.workload import PodSetAssignment


def charge(pod: Pod, context: Context) -> Charge:
    """What the pod counts against quota. If its claims cannot be counted it cannot be placed, and says so."""
    found = charge_of(pod, context)
    return pod.shape.requests if isinstance(found, Refusal) else found


def grant_for(charges: Sequence[Charge], count: int) -> PodSetAssignment:
    total: dict[str, Amount] = {PODS: len(charges)}
    for each in charges:
        for resource, amount in each:
            total[resource] = total.get(resource, 0) + amount
    return PodSetAssignment(count, dict.fromkeys(total, ANY_FLAVOR), total)
