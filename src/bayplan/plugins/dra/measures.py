"""How much of a class a claim takes, for quota."""

from collections.abc import Container, Mapping, Sequence

from msgspec.structs import replace

from bayplan.model.cards import WHOLE
from bayplan.model.devices import Measure
from bayplan.model.dra import UNIT, Cause, Device, Option, qualified
from bayplan.model.pod import Shape
from bayplan.model.quantity import Amount, Sums, from_thousandths, is_gpu
from bayplan.model.refusals import Refusal
from bayplan.model.settings import Settings
from bayplan.plugins.dra import cel
from bayplan.plugins.dra.cards import resource_of
from bayplan.plugins.dra.inventory import Inventory
from bayplan.plugins.dra.needs import Need, refusal


def charged_as(inventory: Inventory, device_class: str, settings: Settings) -> str:
    """The quota resource that a DeviceClass's devices count as. Empty if there is none."""
    found = inventory.classes.get(device_class)
    return settings.device_resources.get(device_class) or (found.resource if found else "")


def resource_for(
    inventory: Inventory, option: Option, shape: Shape, settings: Settings, covered: Container[str]
) -> str:
    """As `charged_as`. With no mappings at all, a GPU counts under its driver's domain, if the queue covers that."""
    if (resource := charged_as(inventory, option.device_class, settings)) or settings.device_resources:
        return resource
    if not covered:
        return ""
    any_size = replace(option, capacity=())  # for one that is too large for every card
    largest = inventory.largest_share(option, shape) or inventory.largest_share(any_size, shape)
    return resource if largest and (resource := resource_of(largest[1])) in covered else ""


def charge_of(
    inventory: Inventory, need: Need, shape: Shape, settings: Settings, covered: Container[str]
) -> Mapping[str, Amount] | Refusal:
    """What a claim is charged in quota. Where its devices are not known in advance, the most that it could be."""
    total = Sums[str]()
    for request in need.spec.requests:
        most = Sums[str]()
        for option in (option for option in request if not option.admin):
            if not (resource := resource_for(inventory, option, shape, settings, covered)):
                if settings.device_resources:
                    return refusal(Cause.UNMAPPED, need.name, option.device_class)
                continue
            amount: Amount | Refusal = _count(inventory, option)
            if measures := settings.device_measures.get(option.device_class):
                amount = _measured(inventory, option, measures)
            elif need.name:  # an extended resource counts whole devices, whatever serves it
                largest = inventory.largest_share(option, shape, partitions=is_gpu(resource))
                amount = from_thousandths(_count(inventory, option) * (largest[0] if largest else WHOLE))
            if isinstance(amount, Refusal):
                return amount
            most[resource] = max(most[resource], amount)
        total.add(most)
    return total


def gpus_of(inventory: Inventory, need: Need, shape: Shape, settings: Settings) -> Mapping[str, Amount]:
    """The GPUs that a claim asks for, whether or not quota counts them, by a resource name that ends in /gpu."""
    total = Sums[str]()
    for request in need.spec.requests:
        sizes = []
        for option in request:
            if not option.admin and (largest := inventory.largest_share(option, shape)):
                resource = charged_as(inventory, option.device_class, settings)
                name = resource if is_gpu(resource) else resource_of(largest[1])
                sizes.append((largest[0] * _count(inventory, option), name))
        if sizes:
            size, name = max(sizes)
            total[name] += from_thousandths(size)
    return total


def _count(inventory: Inventory, option: Option) -> int:
    by_node = map(inventory.devices_on, inventory.nodes)
    return option.count or max((len(on_node.offer(option).devices) for on_node in by_node), default=1) or 1


def _measured(inventory: Inventory, option: Option, measures: Sequence[Measure]) -> int | Refusal:
    """The charge by a mapping's `sources`."""
    count = _count(inventory, option)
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
