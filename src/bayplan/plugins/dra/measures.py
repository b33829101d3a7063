"""How much of a class a claim takes, for quota."""

from collections import Counter
from collections.abc import Mapping

from bayplan.model.devices import Measure
from bayplan.model.dra import UNIT, Cause, Device, Option, qualified
from bayplan.model.refusals import Refusal
from bayplan.model.settings import Settings
from bayplan.plugins.dra import cel
from bayplan.plugins.dra.inventory import Inventory
from bayplan.plugins.dra.needs import Need, refusal


def charged_as(inventory: Inventory, device_class: str, settings: Settings) -> str:
    """The quota resource that a DeviceClass's devices count as. Empty if there is none."""
    found = inventory.classes.get(device_class)
    return settings.device_resources.get(device_class) or (found.resource if found else "")


def charge_of(inventory: Inventory, need: Need, settings: Settings) -> Mapping[str, int] | Refusal:
    """What a claim is charged in quota. Where its devices are not known in advance, the most that it could be."""
    total: Counter[str] = Counter()
    for request in need.spec.requests:
        most: Counter[str] = Counter()
        for option in (option for option in request if not option.admin):
            if resource := charged_as(inventory, option.device_class, settings):
                if isinstance(amount := amount_of(inventory, option, settings), Refusal):
                    return amount
                most |= Counter({resource: amount})
            elif settings.device_resources:
                return refusal(Cause.UNMAPPED, need.name, option.device_class)
        total += most
    return total


def amount_of(inventory: Inventory, option: Option, settings: Settings) -> int | Refusal:
    by_node = map(inventory.devices_on, inventory.nodes)
    count = option.count or max((len(on_node.offer(option).devices) for on_node in by_node), default=1) or 1
    if not (measures := settings.device_measures.get(option.device_class)):
        return count
    device_class = inventory.classes.get(option.device_class)
    selectors = (*(device_class.selectors if device_class else ()), *option.selectors)
    total = 0
    for measure in measures:
        own = (*selectors, measure.selector) if measure.selector else selectors
        devices = (device for device in inventory.devices_of(measure.driver) if cel.judge(own, device) is True)
        total += max((_taken(measure, option, device) for device in devices), default=0)
    return -(-total * count // UNIT) or refusal(Cause.UNMEASURED, option.device_class, measures[0].name)


def _taken(measure: Measure, option: Option, device: Device) -> int:
    if measure.counter:
        return sum(amount for _, name, amount in device.draws if name == measure.name)
    name = qualified(measure.driver, measure.name)
    if not (capacity := device.capacity.get(name)):
        return 0
    asked = {qualified(measure.driver, each): amount for each, amount in option.capacity}
    return (capacity.consumed_by(asked.get(name)) or 0) if device.shareable else capacity.value
