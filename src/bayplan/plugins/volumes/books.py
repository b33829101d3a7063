"""Who has which volume."""

from collections import Counter
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from typing import Self

from bayplan.model.node import Node
from bayplan.model.pod import Pod
from bayplan.model.refusals import Refusal
from bayplan.model.volumes import Uses, signature, split_roster
from bayplan.placement.supplies import nearest_misses
from bayplan.plugins.volumes.fit import Fit
from bayplan.plugins.volumes.ledger import Holding, Ledger, Pick, Slot
from bayplan.plugins.volumes.needs import Needs
from bayplan.plugins.volumes.stock import Stock


class Volumes:
    """A `Supply`. Its copies share the stock, and each has a ledger of its own."""

    def __init__(self, stock: Stock | None = None, *, idle: bool = False) -> None:
        self.stock = stock or Stock()
        self.ledger = Ledger(self.stock)
        self._idle = idle
        self._emptied: Self | None = None
        self._last_fit: tuple[object, Fit] | None = None
        self._last_roster: tuple[object, list[tuple[Uses, Hashable, int]]] | None = None

    def set_node(self, name: str, node: Node | None) -> None:
        self.stock.put_node(name, node.labels if node else None)

    def concerns(self, pod: Pod) -> bool:
        return bool(pod.volumes)

    def accepted(self, pod: Pod, nodes: Iterable[str]) -> Iterator[str]:
        fit = self._fit(pod.namespace, *next(self._candidates(pod)))
        return iter(()) if fit.obstacle() else filter(fit.accepts, nodes)

    def refusals(self, pod: Pod, nodes: Sequence[str]) -> list[Refusal]:
        fit = self._fit(pod.namespace, *next(self._candidates(pod)))
        if obstacle := fit.obstacle():
            return [obstacle]
        return nearest_misses(filter(None, map(fit.refusal, nodes)))

    def enter(self, ticket: Hashable, pod: Pod, node: str, token: object, *, bound: bool) -> None:
        if bound:
            holding = Holding(node, pod.namespace, pod.volumes, bound=True)
        elif isinstance(token, Holding):
            holding = token
        else:
            uses, foreseen = self._entry_for(pod, node)
            holding = self._picked(Holding(node, pod.namespace, uses, False, foreseen), {})
        self._add(ticket, holding)

    def leave(self, ticket: Hashable) -> object:
        return self.ledger.remove(ticket) if ticket in self.ledger.holdings else None

    def emptied(self) -> Self:
        self._emptied = self._emptied or type(self)(self.stock, idle=True)
        return self._emptied

    def copy(self) -> Self:
        twin = type(self)(self.stock, idle=self._idle)
        twin.ledger = self.ledger.copy()
        return twin

    def kept_for(self, pod: Pod) -> list[Hashable]:
        """The tickets of the allocations that stand for this very pod in a roster."""
        ledger = self.ledger
        alike = ledger.alike.get((pod.namespace, signature(pod.volumes)), ()) if pod.volumes else ()
        return [ticket for ticket in alike if ledger.holdings[ticket].foreseen]

    def tied(self, pod: Pod) -> bool:
        return Needs(self.stock, pod.namespace, pod.volumes).tied

    def revise(self, tickets: Iterable[Hashable]) -> dict[Hashable, str]:
        """The stock has changed under these allocations, so they pick again where they must.

        The node of each that did.
        """
        ledger = self.ledger
        stale = {
            each: ledger.remove(each) for each in dict.fromkeys([*tickets, *ledger.short]) if each in ledger.unbound
        }
        # Those whose volume is still theirs must have it back before any other looks for a new one.
        for ticket, holding in sorted(stale.items(), key=lambda item: not self._intact(item[1])):
            self._add(ticket, self._picked(holding, holding.picks or {}))
        return {ticket: holding.node for ticket, holding in stale.items()}

    def _intact(self, holding: Holding) -> bool:
        volumes = (self.stock.volumes.get(pick.volume) for pick in (holding.picks or {}).values() if pick.volume)
        return holding.picks is not None and all(volume and volume.free for volume in volumes)

    def _add(self, ticket: Hashable, holding: Holding) -> None:
        self.ledger.add(ticket, holding)
        if self._last_fit:  # a volume that is on the node already takes no second slot
            self._last_fit[1].refused.discard(holding.node)

    def _picked(self, holding: Holding, earlier: Mapping[Slot, Pick]) -> Holding:
        picks = self._fit(holding.namespace, holding.uses, holding.foreseen).picks(holding.node, earlier)
        return holding._replace(picks=None if isinstance(picks, Refusal) else picks)

    def _fit(self, namespace: str, uses: Uses, foreseen: bool) -> Fit:
        key = (self.stock.version, namespace, uses, foreseen)
        if not self._last_fit or self._last_fit[0] != key:
            self._last_fit = key, Fit(self.stock, self.ledger, namespace, uses, foreseen=foreseen, idle=self._idle)
        return self._last_fit[1]

    def _candidates(self, pod: Pod) -> Iterator[tuple[Uses, bool]]:
        """The entries of its roster that have no allocation yet, or else the pod's own volumes.

        And which of the two.
        """
        uses, roster = split_roster(pod.volumes)
        left = False
        for entry, likeness, earlier in self._in_order(pod.namespace, roster) if roster else ():
            if len(self.ledger.alike.get(likeness, ())) <= earlier:
                left = True
                yield entry, True
        if not left:
            yield uses, False

    def _entry_for(self, pod: Pod, node: str) -> tuple[Uses, bool]:
        """A plan is only a list of nodes, so an allocation that is entered from one finds out which entry it is for."""
        candidates = self._candidates(pod)
        first = next(candidates)
        if not first[1] or self._fit(pod.namespace, *first).accepts(node):
            return first
        return next((each for each in candidates if self._fit(pod.namespace, *each).accepts(node)), first)

    def _in_order(self, namespace: str, roster: tuple[Uses, ...]) -> list[tuple[Uses, Hashable, int]]:
        """Those with the least choice first. Each comes with how many of its like are before it."""
        key = (self.stock.version, namespace, roster)
        if not self._last_roster or self._last_roster[0] != key:
            seen: Counter[Hashable] = Counter()
            entries = []
            for entry in sorted(roster, key=lambda entry: not Needs(self.stock, namespace, entry, foreseen=True).tied):
                likeness: Hashable = (namespace, signature(entry))
                entries.append((entry, likeness, seen[likeness]))
                seen[likeness] += 1
            self._last_roster = key, entries
        return self._last_roster[1]
