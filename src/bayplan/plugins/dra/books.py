"""Who has which device."""

from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from typing import Self

from bayplan.model.dra import Allocation, Result
from bayplan.model.node import Node
from bayplan.model.pod import Pod
from bayplan.model.refusals import Refusal
from bayplan.placement.supplies import nearest_misses
from bayplan.plugins.dra.fit import Answers, Fit
from bayplan.plugins.dra.holdings import Holding, Holdings, NoHoldings, Share
from bayplan.plugins.dra.inventory import Inventory
from bayplan.plugins.dra.needs import Need


class Devices:
    """A `Supply`. Its copies share the inventory, and each has holdings of its own."""

    def __init__(self, inventory: Inventory | None = None, holdings: Holdings | None = None) -> None:
        self.inventory = inventory = inventory or Inventory()
        self.holdings = holdings = holdings or Holdings(inventory)
        self._answers = Answers(inventory, holdings)
        self._emptied: Self | None = None

    def set_node(self, name: str, node: Node | None) -> None:
        self.inventory.set_node(name, node)

    def dressed(self, node: Node) -> Node:
        return self.inventory.dressed(node)

    def concerns(self, pod: Pod) -> bool:
        return bool(pod.devices) or self.inventory.backs(pod.shape)

    def accepted(self, pod: Pod, nodes: Iterable[str]) -> Iterator[str]:
        fit = self._fit(pod)
        if fit.obstacle or (fit.risky and fit.error(nodes := list(nodes))):
            return iter(())
        return filter(fit.accepts, nodes)

    def refusals(self, pod: Pod, nodes: Sequence[str]) -> list[Refusal]:
        fit = self._fit(pod)
        if obstacle := fit.obstacle or fit.error(nodes):
            return [obstacle]
        return nearest_misses(found for found in map(fit.on, nodes) if isinstance(found, Refusal))

    def enter(self, ticket: Hashable, pod: Pod, node: str, token: object, *, bound: bool) -> None:
        if isinstance(token, Holding) and token.pod is pod:
            self.holdings.add(ticket, token._replace(bound=bound))
        else:
            self._take(ticket, pod, node, token.shares if isinstance(token, Holding) else {}, bound=bound)

    def leave(self, ticket: Hashable) -> object:
        return self.holdings.remove(ticket) if ticket in self.holdings.allocs else None

    def emptied(self) -> Self:
        self._emptied = self._emptied or type(self)(self.inventory, NoHoldings(self.inventory))
        return self._emptied

    def copy(self) -> Self:
        return type(self)(self.inventory, self.holdings.copy())

    def revise(self, tickets: Iterable[Hashable]) -> list[str]:
        """Devices or claims have changed under these allocations, so they choose again where they must. Their nodes."""
        stale = {each: self.holdings.remove(each) for each in dict.fromkeys(tickets) if each in self.holdings.allocs}
        for ticket, old in sorted(stale.items(), key=lambda pair: not pair[1].bound):
            self._take(ticket, old.pod, old.node, old.shares, bound=old.bound)
        return [old.node for old in stale.values()]

    def _fit(self, pod: Pod, ticket: Hashable = None) -> Fit:
        return Fit(self.inventory, self.holdings, self._answers, pod, ticket)

    def _take(self, ticket: Hashable, pod: Pod, node: str, earlier: Mapping[str, Share], *, bound: bool) -> None:
        fit = self._fit(pod, ticket)
        needs = fit.needs_on(node)
        plans = self._again(needs, node, earlier, bound=bound)
        if plans is None and not fit.obstacle and not isinstance(found := fit.on(node), Refusal):
            plans = [allocation for _, allocation in found]
        shares = {need.name: Share(need.identity(ticket), (plans and plans[n]) or None) for n, need in enumerate(needs)}
        for use in () if needs else pod.devices:  # one claim is missing or being deleted, and the others still count
            shares[use.name] = Share(f"{pod.namespace}/{use.claim}" if use.claim else (ticket, use.name), None)
        self.holdings.add(ticket, Holding(node, pod, shares, bound))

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
                if plan is not stored and not inventory.shelf(node).offers(need.spec, plan):
                    return None
                fresh += plan.results
            plans.append(plan)
        return plans if not fresh or inventory.shelf(node).has_room(fresh, holdings.ledger) else None
