"""The HAMi plugin: which cards a pod gets on a node whose GPUs HAMi's device plugin serves."""

from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from typing import Self

from msgspec.structs import replace

from bayplan.model.cards import WHOLE, Card, CardDemand, CardHolder, CardRequest, FreeCards, overall_demand
from bayplan.model.hami import GPU, MIG, Cause, RegisteredCard, Slices, Vgpu
from bayplan.model.node import Node
from bayplan.model.pod import Pod, Shape, only_nodes
from bayplan.model.refusals import Code, Refusal
from bayplan.objects.hami.allocations import read_slices
from bayplan.objects.hami.device_config import DEVICE_CONFIG, DeviceConfig, read_device_config
from bayplan.placement.lru import LruCache
from bayplan.placement.table import suits
from bayplan.plugins.base import PlacedPod, Plugin, Wording, nearest_misses
from bayplan.plugins.hami.fit import IDLE, Load, Search, added, has_room, refusal
from bayplan.plugins.hami.ledger import Holding, Ledger
from bayplan.plugins.hami.needs import OUT_OF_USE, Need, at_most, need_of, not_honoured, sized_by
from bayplan.plugins.hami.wording import remedy, sentence


class HamiPlugin(Plugin):
    """Pods are tracked only on nodes with registered cards. There a pod that asks for whole GPUs takes cards too."""

    readers = {DEVICE_CONFIG: read_device_config}
    wording = {Code.VIRTUAL_GPU: Wording(sentence, remedy)}
    has_cards = True

    def __init__(self) -> None:
        self.ledgers: dict[str, Ledger] = {}  # by node
        self.configs: dict[str, DeviceConfig] = {}  # by namespace/name
        self.changed_cards = set()
        self._nodes: dict[str, Node] = {}  # those with any registration
        self._other_vendors: dict[str, tuple[str, ...]] = {}  # by node
        self._shares: LruCache[Shape, int] = LruCache(1024)
        self._emptied: Self | None = None

    def set_node(self, name: str, node: Node | None) -> None:
        if not (registration := node and node.hami) and name not in self._nodes:
            return
        self._nodes.pop(name, None)
        self._other_vendors.pop(name, None)
        old, self._emptied, self._shares = self.ledgers.pop(name, None), None, LruCache(1024)
        if node and registration:
            self._nodes[name] = node
            if registration.other_vendors:
                self._other_vendors[name] = registration.other_vendors
            if registration.cards is not None:
                self.ledgers[name] = old.copy(registration) if old else Ledger(registration)

    def adopt(self, node: str, present: Iterable[PlacedPod]) -> None:
        if ledger := self.ledgers.get(node):
            for alloc in sorted(present, key=lambda alloc: not alloc.bound):
                held = ledger.holdings.get(alloc.id)
                if not held or (held.recorded and not held.slices):  # the cards that it names may be back
                    ledger.remove(alloc.id)
                    self.reserve(alloc, None)

    # Filter

    def concerns(self, pod: Pod) -> bool:
        if not self._nodes:
            return bool(pod.shape.vgpus)
        return bool(need_of(pod.shape) or (self._other_vendors and any("/" in name for name, _ in pod.shape.requests)))

    def filter(self, pod: Pod, nodes: Iterable[str]) -> Iterator[str]:
        need, ledgers = need_of(pod.shape), self.ledgers
        if self._other_vendors:
            nodes = (node for node in nodes if not self._other_vendors_resource(pod, node))
        if not need:
            return iter(nodes)
        if self.obstacle(pod):
            return iter(())
        elsewhere = not (pod.shape.vgpus or need.names_cards)
        return (node for node in nodes if (ledgers[node].accepts(need) if node in ledgers else elsewhere))

    def refusals(self, pod: Pod, nodes: Sequence[str]) -> list[Refusal]:
        if obstacle := self.obstacle(pod):
            return [obstacle]
        accepted = set(self.filter(pod, nodes))
        return nearest_misses(replace(self._why_not(pod, node), where=node) for node in nodes if node not in accepted)

    def obstacle(self, pod: Pod) -> Refusal | None:
        """Why no node can take the pod."""
        uncounted = (pod.shape.containers[each.container] for each in pod.shape.vgpus if not each.count)
        return next((refusal(Cause.NO_COUNT, each.name) for each in uncounted), None)

    def _why_not(self, pod: Pod, node: str) -> Refusal:
        if resource := self._other_vendors_resource(pod, node):
            return refusal(Cause.OTHER_VENDOR, resource)
        need = need_of(pod.shape)
        return self.ledgers[node].why_not(need) if need and node in self.ledgers else refusal(Cause.UNREGISTERED)

    def _other_vendors_resource(self, pod: Pod, node: str) -> str:
        domains = self._other_vendors.get(node, ())
        return next((name for name, amount in pod.shape.requests if amount and name.startswith(domains)), "")

    def gives_up(self, pod: Pod, nodes: Sequence[str]) -> bool:
        if not (need := need_of(pod.shape)) or len(need.vgpus) == 1:
            return False
        searches = (Search(need, each.cards, each.loads) for each in filter(None, map(self.ledgers.get, nodes)))
        return any(not search.run() and search.gave_up for search in searches)

    def state_of(self, pods: Sequence[Pod], node: str) -> Hashable:
        if node not in self._nodes:
            return None
        needs = [need for pod in pods if (need := need_of(pod.shape))]
        return self._other_vendors.get(node), (ledger := self.ledgers.get(node)) and ledger.likeness(needs)

    def notes(self, pod: Pod) -> Iterable[str]:
        if not ((pod.shape.annotations or self.configs) and self.concerns(pod)):
            return ()
        settings = (each.not_honoured.get(name) for name in sized_by(pod.shape) for each in self.configs.values())
        return *not_honoured(pod.shape), *filter(None, settings)

    # Reserve

    def reserve(self, alloc: PlacedPod, token: object) -> None:
        if alloc.node not in self.ledgers:
            return
        ledger = self.ledgers[alloc.node]
        if isinstance(token, Holding):
            ledger.add(alloc.id, token)
        elif need := _counted(need_of(alloc.pod.shape)):
            if alloc.bound:
                ledger.add(alloc.id, ledger.record(need, read_slices(alloc.pod.hami_cards)))
            else:
                loads = ledger.taken()
                zones = self.pinned_to(alloc.pod, alloc.node)
                slices = None if isinstance(loads, Refusal) else ledger.search(need, loads, zones)
                ledger.add(alloc.id, Holding.of(need, slices))

    def unreserve(self, alloc: PlacedPod) -> object:
        return self.ledgers[alloc.node].remove(alloc.id) if alloc.node in self.ledgers else None

    def update(self, old: PlacedPod, new: PlacedPod) -> None:
        """The first annotation that is seen stands: the pod's owner can edit it, and the container keeps its cards."""
        held = self.unreserve(old)
        self.reserve(new, held if isinstance(held, Holding) and held.recorded and held.slices else None)

    def set_placing(self, node: str, uid: str, pod: Pod | None, slices: Slices = ()) -> None:
        """HAMi's own scheduler has chosen these cards for a pod that it has yet to bind. None takes that back."""
        if ledger := self.ledgers.get(node):
            self.changed_cards.add(node)
            ledger.remove((uid,))
            if pod and (need := _counted(need_of(pod.shape))) and (holding := ledger.record(need, slices)).slices:
                ledger.add((uid,), holding)

    def settle(self, node: str, key: Hashable, own_gang: Iterable[Hashable]) -> Slices | None:
        """The cards that a pod is bound with: those planned if they stand, or else others. None if there are none.

        Its gang's held allocations give way, since those of a later stage may be meant to use the same cards.
        """
        ledger = self.ledgers[node]
        if not (holding := ledger.remove(key)):
            return None
        loads, need = ledger.taken(), holding.need
        if isinstance(loads, Refusal) and loads.cause == Cause.UNRECORDED:
            slices = None
        elif ledger.stands(holding):
            slices = holding.slices
        else:
            loads = ledger.loads
            slices = ledger.search(need, loads)
            for held in filter(None, map(ledger.holdings.get, own_gang)):
                loads = added(loads, held.loads, -1)
            slices = slices or ledger.search(need, loads)
        ledger.add(key, Holding.of(need, slices) if slices else holding)
        if slices != holding.slices:
            self.changed_cards.add(node)
        return slices

    def emptied(self) -> Self:
        if not self._emptied:
            self._emptied = self._with({name: Ledger(each.registration) for name, each in self.ledgers.items()})
        return self._emptied

    def copy(self) -> Self:
        twin = self._with({name: each.copy() for name, each in self.ledgers.items()})
        twin.changed_cards.update(self.changed_cards)
        return twin

    def _with(self, ledgers: dict[str, Ledger]) -> Self:
        twin = type(self)()
        twin.ledgers, twin._nodes, twin._other_vendors = ledgers, dict(self._nodes), dict(self._other_vendors)
        return twin

    # Shares

    def cards(self, node: str, *, holders: bool = True) -> Sequence[Card]:
        ledger = self.ledgers.get(node)
        return [_card(ledger, card, ledger.holdings if holders else {}) for card in ledger.cards] if ledger else ()

    def free_cards(self, node: str) -> FreeCards | None:
        if not (ledger := self.ledgers.get(node)) or not (cards := list(filter(_is_usable, ledger.cards))):
            return None
        loads = ((card, ledger.loads.get(card.uuid, IDLE)) for card in cards)
        shares = [max(0, WHOLE - load.share_of(card)) if load.slices < card.slices else 0 for card, load in loads]
        return FreeCards((cards[0].memory, cards[0].cores), tuple(shares))

    def card_demand(self, pod: Pod, node: str) -> CardDemand | None:
        if not (ledger := self.ledgers.get(node)) or not (need := need_of(pod.shape)):
            return None
        if not (card := next(filter(_is_usable, ledger.cards), None)):
            return None
        running = [each for each in need.vgpus if not each.passing] or need.vgpus[:1]
        loads = ((each.count, Load(1, each.memory_on(card), each.cores_on(card))) for each in running if each.count)
        return overall_demand(CardDemand(count, max(1, load.share_of(card))) for count, load in loads)

    def card_request(self, pod: Pod) -> CardRequest | None:
        if not (shape := pod.shape).vgpus:
            return None
        return CardRequest(GPU, self._shares.get(shape, partial(self._share, shape)))

    def _share(self, shape: Shape) -> int:
        """Health, cordons and taints are left out, so that a charge does not change with them."""
        need = need_of(shape)
        assert need
        bare = Shape(node_selector=shape.node_selector, node_terms=shape.node_terms)
        names = only_nodes(shape) or self._nodes
        nodes = (self._nodes[name] for name in names if name in self.ledgers)
        fitting = (node for node in nodes if suits(bare, Node(node.name, (), node.labels)))
        cards = (card for node in fitting for card in self.ledgers[node.name].cards)
        sizes = {RegisteredCard("", 1, c.memory, c.cores) for c in cards if need.objection(c) in ("", *OUT_OF_USE)}
        return at_most(need.vgpus, [max(1, each.count) * _largest_share(each, sizes) for each in need.vgpus])


def _counted(need: Need | None) -> Need | None:
    """Without the containers that get no card, which only a pod that someone else has bound can have."""
    if need and not all(each.count for each in need.vgpus):
        vgpus = tuple(each for each in need.vgpus if each.count)
        return replace(need, vgpus=vgpus) if vgpus else None
    return need


def _largest_share(vgpu: Vgpu, sizes: Iterable[RegisteredCard]) -> int:
    """Of the cards that could hold it. With none, a size in MiB counts as a whole card."""
    percent = 0 if vgpu.memory else WHOLE * vgpu.percent // 100  # exact, where the MiB are rounded down
    shares = (Load(1, vgpu.memory, vgpu.cores_on(card)).share_of(card) for card in sizes if has_room(card, IDLE, vgpu))
    return max(percent, max(shares, default=WHOLE if vgpu.memory else WHOLE * vgpu.cores // 100))


def _is_usable(card: RegisteredCard) -> bool:
    return card.healthy and not card.cordoned and card.mode != MIG


def _card(ledger: Ledger, card: RegisteredCard, holdings: Mapping[Hashable, Holding]) -> Card:
    holders = tuple(
        CardHolder(key, each.loads[card.uuid].share_of(card))
        for key, each in holdings.items()
        if card.uuid in each.loads
    )
    used = ledger.loads.get(card.uuid, IDLE).share_of(card)
    return Card(card.uuid, card.model, card.numa, used, holders, card.slices > 1, _is_usable(card), GPU)
