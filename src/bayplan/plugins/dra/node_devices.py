"""The devices that one node can reach, and which of them suit a request."""

from collections.abc import Hashable, Mapping, Sequence
from functools import cached_property, lru_cache
from typing import NamedTuple, TypeAlias

from bayplan.model.cards import WHOLE, Card
from bayplan.model.dra import (
    Allocation,
    Capacity,
    ClaimSpec,
    Device,
    DeviceClass,
    DeviceId,
    Option,
    Quantities,
    Result,
    qualified,
)
from bayplan.model.node import blocking_taint
from bayplan.placement.lru import LruCache
from bayplan.plugins.dra import cel
from bayplan.plugins.dra.cards import CardPart, card_parts, is_gpu_device, model_of, numa_of, resource_of, taken_share
from bayplan.plugins.dra.ledger import Ledger

CounterId: TypeAlias = tuple[str, str, str]
"""The slice that defines it, its set, and its name."""

Draws: TypeAlias = tuple[tuple[CounterId, int], ...]

IdleCard: TypeAlias = tuple[Card, list[tuple[Device, int]]]
"""A card as it is with no pod, and its devices with their sizes."""


class Offer(NamedTuple):
    """What a node has for one option, whoever is using it."""

    devices: list[Device]
    errors: dict[DeviceId, str]  # those among them on which a selector fails
    tainted: set[DeviceId]  # those among them that it does not tolerate


def share_of(option: Option, device: Device) -> Quantities | None:
    """What the option would take of each capacity. None if the device could never give that."""
    return _consumed(option.capacity, device.id[0], *device.capacity.items())


@lru_cache(maxsize=1024)
def _consumed(requests: Quantities, driver: str, *capacities: tuple[str, Capacity]) -> Quantities | None:
    asked = {qualified(driver, name): amount for name, amount in requests}
    if not asked.keys() <= {name for name, _ in capacities}:
        return None
    share = []
    for name, capacity in capacities:
        amount = capacity.consumed_by(asked.get(name))
        if amount is None or amount > capacity.value:
            return None
        share.append((capacity.name, amount))
    return tuple(sorted(share))


def used_share(device: Device, size: int, ledger: Ledger) -> int:
    """The share of its card that is in use through a device of that size."""
    if device.id not in ledger.shares:
        return size if device.id in ledger.whole else 0
    return taken_share(
        device, size, tuple((each, ledger.consumed.get((device.id, each), 0)) for each in device.capacity)
    )


def idle_cards(devices: Mapping[DeviceId, Device], parts: Mapping[DeviceId, CardPart]) -> list[IdleCard]:
    cards: dict[str, list[tuple[Device, int]]] = {}
    for name, (card, size) in parts.items():
        cards.setdefault(card, []).append((devices[name], size))
    return [(_idle_card(card, [device for device, _ in own]), own) for card, own in cards.items()]


def _idle_card(name: str, devices: Sequence[Device]) -> Card:
    return Card(
        name,
        model_of(devices[0]),
        numa_of(devices[0]),
        divisible=len(devices) > 1 or devices[0].shareable,
        usable=not all(blocking_taint(each.taints, ()) for each in devices),
        resource=resource_of(devices[0]),
    )


class NodeDevices:
    """One node's devices and counters. It is replaced, not changed, when slices, classes or taints change."""

    def __init__(self, classes: Mapping[str, DeviceClass]) -> None:
        self._classes = classes
        self.devices: list[Device] = []  # in the order in which they are tried
        self.counters: dict[CounterId, int] = {}
        self.draws: dict[DeviceId, Draws] = {}  # also of the pools' devices that only other nodes reach
        self.incomplete = ""  # a pool that lacks slices
        self.invalid = ""  # a pool that is left out, and why
        self.shared = False  # other nodes draw on the same pools
        self._offers: LruCache[Option, Offer] = LruCache(128)

    @cached_property
    def gpus(self) -> dict[DeviceId, Device]:
        return {device.id: device for device in self.devices if is_gpu_device(device, self._classes)}

    @cached_property
    def card_parts(self) -> dict[DeviceId, CardPart]:
        """Where on a physical card each of the GPU devices is."""
        sets: dict[tuple[str, str], dict[str, int]] = {}
        for (definer, counter_set, counter), size in self.counters.items():
            sets.setdefault((definer, counter_set), {})[counter] = size
        counters = {name: {each[1]: sets[each[:2]] for each, _ in draws} for name, draws in self.draws.items()}
        return card_parts(list(self.gpus.values()), counters)

    @cached_property
    def idle_cards(self) -> list[IdleCard]:
        return idle_cards(self.gpus, self.card_parts)

    @cached_property
    def usable_cards(self) -> dict[str, list[tuple[Device, int]]]:
        """By card, its devices and their sizes. A card is left out if all of them are tainted."""
        return {card.name: own for card, own in self.idle_cards if card.usable}

    @cached_property
    def card_kind(self) -> Hashable:
        """Equal for nodes whose GPU devices have the same drivers, models and sizes."""
        return frozenset(
            (name[0], model_of(device), self.card_parts[name].size, device.shareable, *device.capacity.values())
            for name, device in self.gpus.items()
        )

    @cached_property
    def has_divisible_cards(self) -> bool:
        return any(len(own) > 1 or own[0][0].shareable for own in self.usable_cards.values())

    def free_share(self, card: str, ledger: Ledger) -> int:
        own = self.usable_cards.get(card, ())
        return max(0, WHOLE - sum([used_share(device, size, ledger) for device, size in own]))

    def offer(self, option: Option) -> Offer:
        return self._offers.get(option, lambda: self._offer(option))

    def _offer(self, option: Option) -> Offer:
        offer = Offer([], {}, set())
        if not (device_class := self._classes.get(option.device_class)):
            return offer
        selectors = (*device_class.selectors, *option.selectors)
        for device in self.devices:
            verdict = cel.judge(selectors, device)
            if isinstance(verdict, str):
                offer.errors[device.id] = verdict
            elif not verdict or ((option.capacity or device.shareable) and share_of(option, device) is None):
                continue
            elif device.taints and blocking_taint(device.taints, option.tolerations):
                offer.tainted.add(device.id)
            offer.devices.append(device)
        return offer

    def card_shares(self, option: Option, *, partitions: bool = True) -> dict[DeviceId, int]:
        """For each GPU device that suits the option, the share of its card that it would take.

        Without `partitions`, each device counts as a card of its own. An option that consumes nothing is held to no
        part of its device, and so counts as all of it.
        """
        shares = {}
        for device in self.offer(option).devices:
            if part := self.card_parts.get(device.id):
                size = part.size if partitions else WHOLE
                consumed = share_of(option, device) if device.shareable else None
                shares[device.id] = taken_share(device, size, consumed) or size
        return shares

    def offers(self, spec: ClaimSpec, allocation: Allocation) -> bool:
        """Whether the devices that were chosen for a claim are still here, and still suit it."""
        offers = {option.name: self.offer(option) for option in spec.options}
        return all(
            (offer := offers.get(result.request))
            and result.device not in offer.tainted
            and any(device.id == result.device for device in offer.devices)
            for result in allocation.results
        )

    def spare_counters(self, ledger: Ledger) -> dict[CounterId, int]:
        spare = dict(self.counters)
        for device, draws in self.draws.items():
            for counter, amount in draws if ledger.uses(device) else ():
                spare[counter] -= amount
        return spare

    def has_room(self, results: Sequence[Result], ledger: Ledger) -> bool:
        """Whether these devices could be added to the ledger without giving anything twice."""
        ledger.record(results)
        spare = self.spare_counters(ledger)
        taken = {result.device for result in results if not result.admin}
        enough = all(self._within(device, ledger, spare) for device in self.devices if device.id in taken)
        ledger.record(results, -1)
        return enough

    def _within(self, device: Device, ledger: Ledger, spare: dict[CounterId, int]) -> bool:
        return (
            ledger.whole.get(device.id, 0) + (device.id in ledger.shares) <= 1
            and all(ledger.consumed.get((device.id, name), 0) <= each.value for name, each in device.capacity.items())
            and all(spare[counter] >= 0 for counter, _ in self.draws.get(device.id, ()))
        )
