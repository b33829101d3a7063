"""The DRA plugin, as kube-scheduler's DynamicResources: which devices a pod's claims can have on a node."""

from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from typing import Self

from bayplan.model.cards import Card, CardDemand, DriverDevices, FreeCards, overall_demand
from bayplan.model.dra import Allocation, Cause, Result
from bayplan.model.node import Node
from bayplan.model.pod import Pod
from bayplan.model.refusals import Code, Refusal
from bayplan.plugins.base import PlacedPod, Plugin, Wording, nearest_misses
from bayplan.plugins.dra.card_use import cards_on, demand_of, free_cards_on, other_devices_on
from bayplan.plugins.dra.fit import Answers, Fit
from bayplan.plugins.dra.holdings import Holding, Holdings, NoHoldings, Share
from bayplan.plugins.dra.inventory import Inventory
from bayplan.plugins.dra.needs import Need, extended_need, needs_of
from bayplan.plugins.dra.objects import catalog
from bayplan.plugins.dra.share_misses import ShareMisses
from bayplan.plugins.dra.wording import remedy, sentence


class DraPlugin(Plugin):
    """Its copies share the inventory, and each has holdings of its own."""

    readers, writes = catalog.READERS, catalog.WRITES
    wording = {Code.DEVICE_CLAIM: Wording(sentence, remedy)}
    node_local = False
    has_cards = True
    exhausted = (Cause.SHORT, Cause.SHARE, Cause.CROWDED)

    def __init__(self, inventory: Inventory | None = None, holdings: Holdings | None = None) -> None:
        self.inventory = inventory = inventory or Inventory()
        self.holdings = holdings = holdings or Holdings(inventory)
        self.changed_cards = holdings.changed
        self._answers = Answers(inventory, holdings)
        self._share_misses = ShareMisses(inventory, holdings)
        self._emptied: Self | None = None

    def set_node(self, name: str, node: Node | None) -> None:
        self.inventory.set_node(name, node)

    def extend(self, node: Node) -> Node:
        return self.inventory.with_extended_resources(node)

    def concerns(self, pod: Pod) -> bool:
        return bool(pod.devices or (self.inventory.backed and self.inventory.backs(pod.shape)))

    def filter(self, pod: Pod, nodes: Iterable[str]) -> Iterator[str]:
        fit = self._fit(pod)
        if fit.obstacle or (fit.risky and fit.error(nodes := list(nodes))):
            return iter(())
        return fit.accepted(nodes)

    def refusals(self, pod: Pod, nodes: Sequence[str]) -> list[Refusal]:
        fit = self._fit(pod)
        if obstacle := fit.obstacle or fit.error(nodes):
            return [obstacle]
        return [self._share_misses.in_shares(each, fit.needs, nodes) for each in nearest_misses(fit.refusals(nodes))]

    def gives_up(self, pod: Pod, nodes: Sequence[str]) -> bool:
        return any(each.cause == Cause.TOO_HARD for each in self.refusals(pod, nodes))

    def own_requests(self, pod: Pod) -> Hashable:
        """What its claims ask for, if all were made for it and have no devices yet. Pods that ask alike fit alike."""
        if not all(use.pod_uid and use.claim for use in pod.devices):
            return None
        if isinstance(needs := needs_of(self.inventory, pod), Refusal):
            return None
        claims, holdings = self.inventory.claims, self.holdings
        if any(need.key in holdings.users or claims[need.key or ""].allocation for need in needs):
            return None
        return tuple([(need.name, need.spec) for need in needs])

    def cards(self, node: str, *, holders: bool = True) -> Sequence[Card]:
        on_node = self.inventory.devices_on(node)
        return cards_on(node, on_node, self.holdings, holders=holders) if on_node.gpus else ()

    def other_devices(self, node: str) -> Sequence[DriverDevices]:
        return other_devices_on(node, self.inventory, self.holdings)

    def free_cards(self, node: str) -> FreeCards | None:
        if not self.inventory.classes:
            return None
        return free_cards_on(node, self.inventory, self.holdings.ledger)

    def card_demand(self, pod: Pod, node: str) -> CardDemand | None:
        inventory = self.inventory
        if not self.concerns(pod) or isinstance(needs := needs_of(inventory, pod), Refusal):
            return None
        if inventory.backs(pod.shape) and all(need.name for need in needs):
            needs += filter(None, [extended_need(inventory, pod.shape, node)])
        on_node = inventory.devices_on(node)
        requests = (request for need in needs for request in need.spec.requests)
        return overall_demand(filter(None, (demand_of(request, on_node) for request in requests)))

    def reserve(self, alloc: PlacedPod, token: object) -> None:
        pod = alloc.pod
        if not (pod.devices or (self.inventory.backed and self.concerns(pod))):  # spares most pods a call
            return
        if isinstance(token, Holding) and token.pod is pod:
            self.holdings.add(alloc.id, token._replace(bound=alloc.bound))
        else:
            self._take(alloc.id, pod, alloc.node, token.shares if isinstance(token, Holding) else {}, bound=alloc.bound)

    def unreserve(self, alloc: PlacedPod) -> object:
        return self.holdings.remove(alloc.id) if alloc.id in self.holdings.allocs else None

    def emptied(self) -> Self:
        self._emptied = self._emptied or type(self)(self.inventory, NoHoldings(self.inventory))
        return self._emptied

    def copy(self) -> Self:
        return type(self)(self.inventory, self.holdings.copy())

    def revise(self, alloc_ids: Iterable[Hashable]) -> list[str]:
        """Devices or claims have changed under these allocations, so they choose again where they must. Their nodes."""
        stale = {each: self.holdings.remove(each) for each in dict.fromkeys(alloc_ids) if each in self.holdings.allocs}
        for alloc_id, old in sorted(stale.items(), key=lambda pair: not pair[1].bound):
            self._take(alloc_id, old.pod, old.node, old.shares, bound=old.bound)
        nodes = [old.node for old in stale.values()]
        self.changed_cards.update(nodes)
        return nodes

    def _fit(self, pod: Pod, alloc_id: Hashable = None) -> Fit:
        return Fit(self.inventory, self.holdings, self._answers, pod, alloc_id)

    def _take(self, alloc_id: Hashable, pod: Pod, node: str, earlier: Mapping[str, Share], *, bound: bool) -> None:
        fit = self._fit(pod, alloc_id)
        needs = fit.needs_on(node)
        plans = self._again(needs, node, earlier, bound=bound)
        if plans is None and not fit.obstacle and not isinstance(found := fit.on(node), Refusal):
            near = fit.near(node, zones) if (zones := self.pinned_to(pod, node)) else None
            plans = [allocation for _, allocation in near or found]
        shares = {
            need.name: Share(need.identity(alloc_id), (plans and plans[n]) or None) for n, need in enumerate(needs)
        }
        for use in () if needs else pod.devices:  # one claim is missing or being deleted, and the others still count
            shares[use.name] = Share(f"{pod.namespace}/{use.claim}" if use.claim else (alloc_id, use.name), None)
        self.holdings.add(alloc_id, Holding(node, pod, shares, bound))

    def _again(
        self, needs: Sequence[Need], node: str, earlier: Mapping[str, Share], *, bound: bool
    ) -> list[Allocation] | None:
        """What is stored or was planned stands if it can, since a write for it may be done or under way."""
        inventory, holdings = self.inventory, self.holdings
        plans: list[Allocation] = []
        fresh: list[Result] = []
        for need in needs:
            claim, before = inventory.claims.get(need.key or ""), earlier.get(need.name)
            stored = claim and claim.allocation
            known = (holdings.given.get(need.key), stored, before and before.planned)
            if not (plan := next((each for each in known if each and inventory.admits(each.terms, node)), None)):
                return None
            if known[0] and plan is not known[0]:
                return None
            if not (known[0] or bound):
                if plan is not stored and not inventory.devices_on(node).offers(need.spec, plan):
                    return None
                fresh += plan.results
            plans.append(plan)
        return plans if not fresh or inventory.devices_on(node).has_room(fresh, holdings.ledger) else None
