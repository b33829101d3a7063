"""What a pod's requests count as in quota."""

import math
from collections import Counter
from fractions import Fraction

from bayplan.controllers.context import Context
from bayplan.model.dra import ClaimSpec, Option
from bayplan.model.pod import Pod
from bayplan.model.quantity import CPU, LARGEST, Amounts, amounts
from bayplan.model.refusals import Refusal
from bayplan.model.settings import Settings
from bayplan.plugins.dra import measures
from bayplan.plugins.dra.needs import Need, needs_of


def charge_of(pod: Pod, context: Context) -> Amounts | Refusal:
    settings, devices = context.settings, context.engine.plugins.devices
    if not devices.concerns(pod):
        return charge_for(pod.shape.requests, settings)
    inventory = devices.inventory
    backed = {name: inventory.backed[name] for name, _ in pod.shape.requests if name in inventory.backed}
    charged_as_devices = {name for name, each in backed.items() if measures.charged_as(inventory, each, settings)}
    own = tuple(pair for pair in pod.shape.requests if pair[0] not in charged_as_devices)
    total = Counter(dict(charge_for(own, settings)))
    extended = tuple((Option(name, backed[name], n),) for name, n in set(pod.shape.requests).difference(own) if n)
    if isinstance(needs := needs_of(inventory, pod), Refusal):
        return needs
    for need in (*needs, Need("", None, ClaimSpec(extended))):
        if isinstance(more := measures.charge_of(inventory, need, settings), Refusal):
            return more
        total.update({name: n for name, n in more.items() if not name.startswith(settings.uncharged_prefixes)})
    return amounts(total)


def uncharged_classes(pod: Pod, context: Context) -> list[str]:
    inventory = context.engine.plugins.devices.inventory
    needs = needs_of(inventory, pod)
    named = () if isinstance(needs, Refusal) else (each.device_class for need in needs for each in need.spec.options)
    return sorted({name for name in named if not measures.charged_as(inventory, name, context.settings)})


def charge_for(requests: Amounts, settings: Settings) -> Amounts:
    """An excluded resource is still transformed, and still multiplies, or excluding it would dodge its outputs."""
    if not settings.uncharged_prefixes and not settings.transformations:
        return requests
    asked = {name: _units(name, n) for name, n in requests}
    charged = {name: units for name, units in asked.items() if not name.startswith(settings.uncharged_prefixes)}
    generated: dict[str, Fraction] = {}
    for rule in (rule for rule in settings.transformations if rule.resource in asked):
        if rule.replaces:
            charged.pop(rule.resource, None)
        for output, each in rule.outputs.items():
            generated[output] = generated.get(output, 0) + asked[rule.resource] * asked.get(rule.multiply_by, 1) * each
    for name, units in generated.items():  # a negative factor offsets other outputs, and never a request
        charged[name] = charged.get(name, 0) + max(units, Fraction())
    return amounts({name: min(LARGEST, math.ceil(units / _units(name, 1))) for name, units in charged.items()})


def _units(resource: str, amount: int) -> Fraction:
    return Fraction(amount, 1000 if resource == CPU else 1)
