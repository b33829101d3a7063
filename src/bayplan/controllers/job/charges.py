"""What a pod's requests count as in quota."""

from collections.abc import Container, Iterable
from fractions import Fraction

from msgspec.structs import replace

from bayplan.controllers.context import Context
from bayplan.model.cards import CardRequest
from bayplan.model.dra import ClaimSpec, Option
from bayplan.model.hami import GPU
from bayplan.model.pod import Pod
from bayplan.model.quantity import (
    CPU,
    Amount,
    Amounts,
    Charge,
    Sums,
    amounts,
    rounded,
    rounded_finely,
)
from bayplan.model.queues import Flavor
from bayplan.model.refusals import Refusal
from bayplan.model.settings import Settings
from bayplan.objects.hami.requests import written_sizes
from bayplan.plugins.dra import measures
from bayplan.plugins.dra.needs import Need, needs_of
from bayplan.plugins.shares import card_request, with_share


def charge_of(pod: Pod, context: Context, covered: Container[str] = ()) -> Charge | Refusal:
    """`covered` has the resources that its queue has quota for. HAMi's sizes and unmapped GPUs depend on that."""
    settings, devices = context.settings, context.engine.plugins.devices
    if (asked := card_request(pod, context.engine.plugins)) or devices.concerns(pod):
        charge = _charge_with_devices(pod, asked, context, covered)
    else:
        charge = charge_for(pod.shape.requests, settings)
    if isinstance(charge, Refusal) or not ((covered or settings.transformations) and written_sizes(pod.shape)):
        return charge
    total = Sums(charge)
    total.add(_charge_for_sizes(written_sizes(pod.shape), covered, settings))
    return amounts(total)


def _charge_for_sizes(sizes: Amounts, covered: Container[str], settings: Settings) -> dict[str, Amount]:
    """HAMi's memory and cores are charged as in Kueue where a queue or a transformation names them, and else not."""
    transformed = {rule.resource for rule in settings.transformations}
    named = tuple((name, n) for name, n in sizes if name == GPU or name in covered or name in transformed)
    for_cards = dict(charge_for(tuple(pair for pair in sizes if pair[0] == GPU), settings))
    beyond = {name: n - for_cards.get(name, 0) for name, n in charge_for(named, settings)}
    return {name: n for name, n in beyond.items() if n > 0}


def charges_by_flavor(
    pod: Pod, flavors: Iterable[Flavor], context: Context, covered: Container[str]
) -> dict[str, Charge]:
    """What the pod costs on each flavor's nodes. A size in bytes is a larger share of a smaller card."""
    charges = {flavor.name: charge_of(in_flavors(pod, [flavor]), context, covered) for flavor in flavors}
    return {name: charge for name, charge in charges.items() if not isinstance(charge, Refusal)}


def in_flavors(pod: Pod, flavors: Iterable[Flavor]) -> Pod:
    """The pod, kept to the nodes of these flavors."""
    selector = dict(pod.shape.node_selector) | {key: value for each in flavors for key, value in each.node_labels}
    return replace(pod, shape=replace(pod.shape, node_selector=tuple(sorted(selector.items()))))


def may_share_cards(pod: Pod, context: Context) -> bool:
    return bool(pod.devices or card_request(pod, context.engine.plugins))


def _charge_with_devices(
    pod: Pod, asked: CardRequest | None, context: Context, covered: Container[str]
) -> Charge | Refusal:
    settings, inventory = context.settings, context.engine.plugins.devices.inventory
    requests = with_share(pod.shape.requests, asked) if asked else pod.shape.requests
    backed = {name: inventory.backed[name] for name, _ in requests if name in inventory.backed and not asked}
    charged_as_devices = {name for name, each in backed.items() if measures.charged_as(inventory, each, settings)}
    total = Sums(charge_for(tuple(pair for pair in requests if pair[0] not in charged_as_devices), settings))
    extended = tuple((Option(name, backed[name], int(n)),) for name, n in requests if n and name in charged_as_devices)
    if isinstance(needs := needs_of(inventory, pod), Refusal):
        return needs
    for need in (*needs, Need("", None, ClaimSpec(extended))):
        if isinstance(more := measures.charge_of(inventory, need, pod.shape, settings, covered), Refusal):
            return more
        total.add({name: n for name, n in more.items() if not name.startswith(settings.uncharged_prefixes)})
    return amounts(total)


def uncharged_classes(pod: Pod, context: Context, covered: Container[str]) -> list[str]:
    inventory = context.engine.plugins.devices.inventory
    needs = needs_of(inventory, pod)
    options = () if isinstance(needs, Refusal) else (each for need in needs for each in need.spec.options)
    free = (
        each for each in options if not measures.resource_for(inventory, each, pod.shape, context.settings, covered)
    )
    return sorted({each.device_class for each in free})


def charge_for(requests: Charge, settings: Settings) -> Charge:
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
    if any(amount.denominator != 1 for _, amount in requests):  # what a share is transformed into is a fraction too
        return amounts({name: rounded_finely(name, units) for name, units in charged.items()})
    return amounts({name: rounded(name, units) for name, units in charged.items()})


def _units(resource: str, amount: Amount) -> Fraction:
    return Fraction(amount, 1000 if resource == CPU else 1)
