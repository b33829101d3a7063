"""A node's DRA devices as cards, with the shares that pods hold."""

from collections import Counter
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from itertools import chain

from msgspec.structs import replace

from bayplan.model.cards import WHOLE, Card, CardDemand, CardHolder, DriverDevices, FreeCards
from bayplan.model.dra import Device, DeviceId, Option, Result
from bayplan.plugins.dra.cards import CardPart, taken_share
from bayplan.plugins.dra.holdings import Holdings
from bayplan.plugins.dra.inventory import Inventory
from bayplan.plugins.dra.ledger import Ledger
from bayplan.plugins.dra.node_devices import IdleCard, NodeDevices, idle_cards, share_of, used_share


def cards_on(node: str, on_node: NodeDevices, holdings: Holdings, *, holders: bool) -> list[Card]:
    held = _held(node, on_node.gpus, on_node.card_parts, holdings) if holders else {}
    return _in_use(on_node.idle_cards, held, holdings.ledger)


def other_devices_on(node: str, inventory: Inventory, holdings: Holdings) -> list[DriverDevices]:
    on_node, by_driver = inventory.devices_on(node), dict[str, dict[DeviceId, Device]]()
    others = [device for device in on_node.devices if device.id not in on_node.gpus]
    taken = {result.device for _, result, _ in _results(node, holdings)} if others else ()
    for device in others:
        if device.id in taken or inventory.home_of(device.id[:2]) == node:
            by_driver.setdefault(device.id[0], {})[device.id] = device
    found = []
    for driver, own in sorted(by_driver.items()):
        first = 1 if len({pool for _, pool, _ in own}) > 1 else 2  # a name is unique only in its pool
        parts = {name: CardPart("/".join(name[first:]), WHOLE) for name in own}
        cards = _in_use(idle_cards(own, parts), _held(node, own, parts, holdings), holdings.ledger)
        found.append(DriverDevices(driver, cards))
    return found


def _held(
    node: str, found: Mapping[DeviceId, Device], parts: Mapping[DeviceId, CardPart], holdings: Holdings
) -> dict[str, Counter[Hashable]]:
    """By card, each allocation's share."""
    held: dict[str, Counter[Hashable]] = {}
    for alloc_id, result, users in _results(node, holdings):
        if part := parts.get(result.device):
            share = taken_share(found[result.device], part.size, result.share)
            held.setdefault(part.card, Counter())[alloc_id] += share // users
    return held


def _in_use(idle: Iterable[IdleCard], held: Mapping[str, Counter[Hashable]], ledger: Ledger) -> list[Card]:
    cards = []
    for card, own in idle:
        used = sum([used_share(device, size, ledger) for device, size in own])
        holders = tuple([CardHolder(*pair) for pair in held[card.name].items()]) if card.name in held else ()
        cards.append(replace(card, used=used, holders=holders) if used or holders else card)
    return cards


def free_cards_on(node: str, inventory: Inventory, ledger: Ledger) -> FreeCards | None:
    """Cards that other nodes reach too are left out: no choice of node strands them."""
    on_node = inventory.devices_on(node)
    own = (card for card, devices in on_node.usable_cards.items() if inventory.home_of(devices[0][0].id[:2]) == node)
    shares = tuple([on_node.free_share(card, ledger) for card in own])
    return FreeCards(on_node.card_kind, shares) if shares else None


def demand_of(request: Sequence[Option], on_node: NodeDevices) -> CardDemand | None:
    """What the first alternative that a GPU serves would take, on a node with this kind of card.

    Failing that it goes by the class alone, since a selector may pass over these very cards and not others like them.
    """
    options = [option for option in request if not option.admin]
    bare = (replace(option, selectors=()) for option in options if option.selectors)
    for option in chain(options, bare):
        offer = on_node.offer(option)
        gpus = (each for each in offer.devices if each.id in on_node.gpus and each.id not in offer.errors)
        if device := next(gpus, None):
            size, count = on_node.card_parts[device.id].size, option.count or 1
            if device.shareable:
                return CardDemand(count, max(1, taken_share(device, size, share_of(option, device))))
            # Several partitions can be of one card.
            return CardDemand(1, count * size) if count * size <= WHOLE else CardDemand(count * size // WHOLE, WHOLE)
    return None


def _results(node: str, holdings: Holdings) -> Iterator[tuple[Hashable, Result, int]]:
    """What each allocation on the node was given, and how many pods use that claim. They divide its share evenly."""
    for alloc_id in holdings.on.get(node, ()):
        for identity, _ in holdings.allocs[alloc_id].shares.values():
            given = holdings.given.get(identity)
            for result in given.results if given else ():
                if not result.admin:
                    yield alloc_id, result, len(holdings.users[identity])
