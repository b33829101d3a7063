"""Refusals that count devices, put in terms of shares where the claim is for part of a card."""

from collections.abc import Sequence
from itertools import filterfalse
from typing import NamedTuple

from msgspec.structs import replace

from bayplan.model.dra import UNIT, Cause, Option, qualified
from bayplan.model.refusals import Refusal
from bayplan.placement.lru import LruCache
from bayplan.plugins.dra.holdings import Holdings
from bayplan.plugins.dra.inventory import Inventory
from bayplan.plugins.dra.needs import Need
from bayplan.plugins.dra.node_devices import NodeDevices


class _Gap(NamedTuple):
    """On the nearest card that a request would need on a node, and cannot have."""

    free: int
    asked: int


class _Gaps:
    """One request's gaps, by node."""

    def __init__(self) -> None:
        self.known: dict[str, tuple[NodeDevices, object, _Gap | None]] = {}  # each with the state that it is for
        self.free: dict[str, int] = {}  # of each gap, or -1 where there is none; for `version` of all devices only
        self.version = (-1, -1)


class ShareMisses:
    def __init__(self, inventory: Inventory, holdings: Holdings) -> None:
        self._inventory = inventory
        self._holdings = holdings
        self._gaps: LruCache[Option, _Gaps] = LruCache(64)

    def in_shares(self, refusal: Refusal, needs: Sequence[Need], nodes: Sequence[str]) -> Refusal:
        options = [each for need in needs for each in need.spec.options if each.device_class == refusal.subject]
        if len(options) != 1:
            return refusal
        if refusal.cause == Cause.SHORT and options[0].count:
            return self._short(refusal, options[0], nodes)
        if refusal.cause == Cause.ABSENT and options[0].capacity and not refusal.available:
            return self._too_large(refusal, options[0], nodes)
        return refusal

    def _short(self, refusal: Refusal, option: Option, nodes: Sequence[str]) -> Refusal:
        gaps, version = self._gaps.get(option, _Gaps), (self._inventory.version, self._holdings.version)
        if gaps.version != version:
            gaps.version, gaps.free = version, {}
        for node in filterfalse(gaps.free.__contains__, nodes):
            gap = self._gap_on(node, option, gaps)
            gaps.free[node] = gap.free if gap else -1
        where = max(nodes, key=gaps.free.__getitem__)
        if not (nearest := self._gap_on(where, option, gaps)):
            return refusal
        numbers = {"needed": nearest.asked, "available": nearest.free, "zones": (option.count,)}
        return replace(refusal, cause=Cause.SHARE.value, where=where, **numbers)

    def _gap_on(self, node: str, option: Option, gaps: _Gaps) -> _Gap | None:
        on_node, versions = self._inventory.devices_on(node), self._holdings.versions
        if not on_node.has_divisible_cards:
            return None
        version = (versions.get(node), versions.get(None)) if on_node.shared else versions.get(node)
        if not (old := gaps.known.get(node)) or old[0] is not on_node or old[1] != version:
            old = gaps.known[node] = on_node, version, self._gap(option, on_node)
        return old[2]

    def _gap(self, option: Option, on_node: NodeDevices) -> _Gap | None:
        """None if the shares would do, as when what is free of a card is not where a partition needs it."""
        shares, tainted = on_node.card_shares(option), on_node.offer(option).tainted
        asked = {on_node.card_parts[name].card: share for name, share in shares.items() if name not in tainted}
        gaps = [_Gap(on_node.free_share(card, self._holdings.ledger), share) for card, share in asked.items()]
        short = sorted((each for each in gaps if each.free < each.asked), reverse=True)
        missing = (option.count or 0) - (len(gaps) - len(short))
        return short[missing - 1] if 0 < missing <= len(short) else None

    def _too_large(self, refusal: Refusal, option: Option, nodes: Sequence[str]) -> Refusal:
        any_size = replace(option, capacity=())
        devices = [each for node in nodes for each in self._inventory.devices_on(node).offer(any_size).devices]
        for name, amount in option.capacity if devices else ():
            sizes = (each.capacity.get(qualified(each.id[0], name)) for each in devices)
            most = max((min(each.value, each.most or each.value) for each in sizes if each), default=0)
            if amount > most:
                numbers = {"needed": -(-amount // UNIT), "available": most // UNIT}
                return replace(refusal, cause=Cause.TOO_LARGE.value, subject=name, **numbers)
        return refusal
