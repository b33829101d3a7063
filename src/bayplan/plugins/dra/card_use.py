"""A node's DRA devices as cards, with the shares that pods hold."""

from collections import Counter
from collections.abc import Hashable

from bayplan.model.cards import WHOLE, Card, CardHolder
from bayplan.model.dra import Device
from bayplan.model.node import blocking_taint
from bayplan.plugins.dra.cards import model_of, numa_of, taken_share
from bayplan.plugins.dra.holdings import Holdings
from bayplan.plugins.dra.ledger import Ledger
from bayplan.plugins.dra.node_devices import NodeDevices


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
            min(WHOLE, sum(_used(each, parts[each.id].size, holdings.ledger) for each in devices)),
            tuple(CardHolder(*pair) for pair in held.get(name, {}).items()),
            divisible=len(devices) > 1 or devices[0].shareable,
            usable=not all(blocking_taint(each.taints, ()) for each in devices),
        )
        for name, devices in by_card.items()
    ]


def _used(device: Device, size: int, ledger: Ledger) -> int:
    if device.id not in ledger.shares:
        return size if device.id in ledger.whole else 0
    return taken_share(
        device, size, tuple((each, ledger.consumed.get((device.id, each), 0)) for each in device.capacity)
    )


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
