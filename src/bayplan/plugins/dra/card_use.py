"""A node's DRA devices as cards, with the shares that pods hold."""

from collections import Counter
from collections.abc import Hashable, Sequence
from itertools import chain

from msgspec.structs import replace

from bayplan.model.cards import WHOLE, Card, CardDemand, CardHolder, FreeCards
from bayplan.model.dra import Device, Option
from bayplan.model.node import blocking_taint
from bayplan.plugins.dra.cards import model_of, numa_of, resource_of, taken_share
from bayplan.plugins.dra.holdings import Holdings
from bayplan.plugins.dra.inventory import Inventory
from bayplan.plugins.dra.ledger import Ledger
from bayplan.plugins.dra.node_devices import NodeDevices, share_of, used_share


def cards_on(node: str, on_node: NodeDevices, holdings: Holdings) -> list[Card]:
    parts, held = on_node.card_parts, _held(node, on_node, holdings)
    by_card: dict[str, list[Device]] = {}
    for device in on_node.gpus.values():
        by_card.setdefault(parts[device.id].card, []).append(device)
    return [
        Card(
            name,
            model_of(devices[0]),
            numa_of(devices[0]),
            sum(used_share(each, parts[each.id].size, holdings.ledger) for each in devices),
            tuple(CardHolder(*pair) for pair in held.get(name, {}).items()),
            divisible=len(devices) > 1 or devices[0].shareable,
            usable=not all(blocking_taint(each.taints, ()) for each in devices),
            resource=resource_of(devices[0]),
        )
        for name, devices in by_card.items()
    ]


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


def _held(node: str, on_node: NodeDevices, holdings: Holdings) -> dict[str, Counter[Hashable]]:
    """By card, each allocation's share. The pods that use one claim divide its share evenly."""
    held: dict[str, Counter[Hashable]] = {}
    for alloc_id in holdings.on.get(node, ()):
        for identity, _ in holdings.allocs[alloc_id].shares.values():
            given = holdings.given.get(identity)
            for result in given.results if given else ():
                if not result.admin and (part := on_node.card_parts.get(result.device)):
                    share = taken_share(on_node.gpus[result.device], part.size, result.share)
                    held.setdefault(part.card, Counter())[alloc_id] += share // len(holdings.users[identity])
    return held
