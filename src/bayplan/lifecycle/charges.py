"""What a pod's requests count as in quota."""

import math
from fractions import Fraction

from bayplan.lifecycle.context import Context
from bayplan.model.pod import Pod
from bayplan.model.quantity import CPU, LARGEST, Amounts, amounts
from bayplan.model.refusals import Refusal
from bayplan.model.settings import Settings


def charge_of(pod: Pod, context: Context) -> Amounts | Refusal:
    return charge_for(pod.shape.requests, context.settings)


def charge_for(requests: Amounts, settings: Settings) -> Amounts:
    """Excluded resources are dropped first, and then the rest are transformed."""
    if not settings.uncharged_prefixes and not settings.transformations:
        return requests
    asked = {name: _units(name, n) for name, n in requests if not name.startswith(settings.uncharged_prefixes)}
    rules = {rule.resource: rule for rule in settings.transformations}
    charged: dict[str, Fraction] = {}
    for name, units in asked.items():
        rule = rules.get(name)
        if rule:
            units *= asked.get(rule.multiply_by, 1)
        outputs = [(output, units * each) for output, each in rule.outputs.items()] if rule else []
        for output, amount in outputs if rule and rule.replaces else [*outputs, (name, units)]:
            charged[output] = charged.get(output, 0) + amount
    return amounts({name: min(LARGEST, math.ceil(units / _units(name, 1))) for name, units in charged.items()})


def _units(resource: str, amount: int) -> Fraction:
    return Fraction(amount, 1000 if resource == CPU else 1)
