"""What the packer learns from the plugins and the allocations: free cards, a pod's demand, and the typical pods."""

from collections.abc import Iterable, Mapping
from functools import lru_cache, partial

from bayplan.model.cards import WHOLE, CardDemand, FreeCards
from bayplan.model.node import Node
from bayplan.model.pod import Container, Pod, Role, Shape
from bayplan.placement.card_columns import CardStock, Demands
from bayplan.placement.cluster import Cluster
from bayplan.placement.packing import is_device
from bayplan.placement.typical_pods import PLUGIN_CARDS, Use, shape_of
from bayplan.plugins.base import PlacedPod, Plugin

_MOST_CARDS = 2**20  # of one demand, so that no sum overflows


class PackerFeed:
    """Only listed allocations are counted as typical, so a transaction changes no count."""

    def __init__(self, cluster: Cluster, plugins: Iterable[Plugin], by_node: Mapping[str, Iterable[PlacedPod]]) -> None:
        self._cluster = cluster
        self._plugins = [each for each in plugins if each.has_cards]
        self._by_node = by_node
        self.counted: dict[str, dict[PlacedPod, tuple[Use, ...]]] = {}  # for the nodes with devices only
        cluster.read_cards_from(partial(_free_cards, self._plugins))

    def set_node(self, name: str, node: Node | None) -> None:
        """Call it after the cluster and the plugins have been told."""
        devices = [each for each, _ in node.allocatable if is_device(each)] if node else []
        stock = None
        if node and (cards := _free_cards(self._plugins, name)):
            same = (each for each in devices if self._demand(_asking_for(each), name))
            stock = CardStock(cards.kind, len(cards.shares), tuple(same))
        self._cluster.set_cards(name, stock)
        self._recount(name, counts=bool(stock or devices))

    def add(self, alloc: PlacedPod) -> None:
        """For an allocation on a node that is in `counted`."""
        uses = _device_uses(alloc.pod.shape)
        if (stock := self._cluster.card_stocks.get(alloc.node)) and (demand := self._demand(alloc.pod, alloc.node)):
            uses = ((PLUGIN_CARDS, shape_of(demand)), *(use for use in uses if use[0] not in stock.resources))
        self.counted[alloc.node][alloc] = uses
        self._cluster.typical.count(uses, 1)

    def remove(self, alloc: PlacedPod) -> None:
        self._cluster.typical.count(self.counted[alloc.node].pop(alloc, ()), -1)

    def catch_up(self) -> None:
        """Take in what the plugins have changed by themselves, as when a claim is allocated."""
        for plugin in self._plugins:
            if plugin.changed_cards:
                self._cluster.cards_changed(plugin.changed_cards)
                for node in plugin.changed_cards & self.counted.keys():
                    self._recount(node, counts=True)
                plugin.changed_cards.clear()

    def demands(self, pod: Pod) -> Demands:
        """Call it before nodes are ranked for the pod."""
        self.catch_up()
        demands = tuple([self._demand(pod, node) for node in self._cluster.card_samples()])
        return demands if any(demands) else ()

    def take_over(self, other: "PackerFeed") -> None:
        """For a copy of the other's cluster, which has its counts already."""
        self.counted = {node: dict(uses) for node, uses in other.counted.items()}

    def _demand(self, pod: Pod, node: str) -> CardDemand | None:
        for plugin in self._plugins:
            if demand := plugin.card_demand(pod, node):
                return CardDemand(min(demand.cards, _MOST_CARDS), min(demand.share, WHOLE))
        return None

    def _recount(self, node: str, *, counts: bool) -> None:
        for uses in self.counted.pop(node, {}).values():
            self._cluster.typical.count(uses, -1)
        if counts:
            self.counted[node] = {}
            for alloc in self._by_node.get(node, ()):
                self.add(alloc)


def _free_cards(plugins: Iterable[Plugin], node: str) -> FreeCards | None:
    for plugin in plugins:
        if (cards := plugin.free_cards(node)) and cards.shares:
            return cards
    return None


@lru_cache(maxsize=64)
def _asking_for(resource: str) -> Pod:
    requests = ((resource, 1),)
    return Pod(Shape(requests, containers=(Container("main", Role.MAIN, requests),)))


@lru_cache(maxsize=1024)
def _device_uses(shape: Shape) -> tuple[Use, ...]:
    return tuple([(name, CardDemand(count, WHOLE)) for name, count in shape.requests if count and is_device(name)])
