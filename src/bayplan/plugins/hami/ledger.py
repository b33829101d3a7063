"""One node's cards, and who holds what of them."""

from collections.abc import Collection, Hashable, Sequence
from typing import NamedTuple, Self

from bayplan.model.hami import Cause, Registration, Slice, Slices, Vgpu
from bayplan.model.refusals import Refusal
from bayplan.plugins.hami.fit import IDLE, Loads, Search, added, fits, loads_of, refusal, why_not
from bayplan.plugins.hami.needs import Need, at_most

_MOST_ANSWERS = 64


class Holding(NamedTuple):
    """One allocation's cards. It has none while it overlaps its victims, or if its bound pod does not say which."""

    need: Need
    slices: Slices
    loads: Loads
    recorded: bool = False  # the pod is bound, so its annotation decides

    @classmethod
    def of(cls, need: Need, slices: Slices | None, *, recorded: bool = False) -> Self:
        return cls(need, slices or (), loads_of(slices or (), need.vgpus), recorded)


class Ledger:
    def __init__(self, registration: Registration) -> None:
        self.registration = registration
        self.cards = registration.cards or ()
        self.holdings: dict[Hashable, Holding] = {}
        self.loads: Loads = {}  # replaced, never changed
        self._cardless: dict[Hashable, Holding] = {}
        self._answers: dict[Need, bool] = {}

    def add(self, key: Hashable, holding: Holding) -> None:
        self.holdings[key] = holding
        self.loads, self._answers = added(self.loads, holding.loads), {}
        if not holding.slices:
            self._cardless[key] = holding

    def remove(self, key: Hashable) -> Holding | None:
        if holding := self.holdings.pop(key, None):
            self.loads, self._answers = added(self.loads, holding.loads, -1), {}
            self._cardless.pop(key, None)
        return holding

    def copy(self, registration: Registration | None = None) -> "Ledger":
        twin = Ledger(registration or self.registration)
        twin.holdings, twin.loads, twin._cardless = dict(self.holdings), self.loads, dict(self._cardless)
        return twin

    def record(self, need: Need, slices: Slices) -> Holding:
        """A pod's annotation can be edited and its limits cannot, so it holds at least what they ask for.

        A record that lacks a container or names a card that is not here says nothing.
        """
        cards = {card.uuid: card for card in self.cards}
        named = [{each.uuid for each in own} for own in slices]
        if [len(own) for own in named] != [each.count for each in need.vgpus] or set().union(*named) - cards.keys():
            return Holding.of(need, (), recorded=True)

        def at_least(vgpu: Vgpu, given: Slice) -> Slice:
            card = cards[given.uuid]
            return Slice(given.uuid, max(given.memory, vgpu.memory_on(card)), max(given.cores, vgpu.cores_on(card)))

        raised = (tuple(at_least(vgpu, each) for each in own) for vgpu, own in zip(need.vgpus, slices, strict=True))
        return Holding.of(need, tuple(raised), recorded=True)

    def taken(self) -> Loads | Refusal:
        """The loads, with room set aside for the holdings that have no cards. Until that can be, the node is closed."""
        loads = self.loads
        if any(each.recorded for each in self._cardless.values()):
            return refusal(Cause.UNRECORDED, passing=True)
        for holding in self._cardless.values():
            if not (slices := self.search(holding.need, loads)):
                return refusal(Cause.PROMISED, passing=True)
            loads = added(loads, loads_of(slices, holding.need.vgpus))
        return loads

    def search(self, need: Need, loads: Loads, zones: Collection[int] = ()) -> Slices | None:
        """Cards on the NUMA nodes `zones` come first, if they will do by themselves."""
        near = [card for card in self.cards if card.numa in zones] if zones else ()
        slices = (near and Search(need, near, loads).run()) or Search(need, self.cards, loads).run()
        return slices if slices and self._kubelet_has(need, loads) else None

    def _fits(self, need: Need, loads: Loads) -> bool:
        return fits(need, self.cards, loads) and self._kubelet_has(need, loads)

    def _kubelet_has(self, need: Need, loads: Loads) -> bool:
        """The kubelet counts slices itself, and has fewer than are registered while the device plugin is down."""
        asked = at_most(need.vgpus, [each.count for each in need.vgpus])
        return sum(each.slices for each in loads.values()) + asked <= self.registration.slices

    def accepts(self, need: Need) -> bool:
        if (answer := self._answers.get(need)) is None:
            if len(self._answers) >= _MOST_ANSWERS:
                self._answers = {}
            loads = self.taken()
            answer = self._answers[need] = not isinstance(loads, Refusal) and self._fits(need, loads)
        return answer

    def why_not(self, need: Need) -> Refusal:
        if self.registration.problem:
            return refusal(Cause.UNREADABLE, self.registration.problem)
        if isinstance(loads := self.taken(), Refusal):
            if self._fits(need, {}):
                return loads
            loads = {}
        if fits(need, self.cards, loads):
            return refusal(Cause.CROWDED, passing=self._kubelet_has(need, {}))
        return why_not(need, self.cards, loads)

    def stands(self, holding: Holding) -> bool:
        """Whether a holding that is not in the ledger can have its cards still."""
        cards = {card.uuid: card for card in self.cards if not holding.need.objection(card)}
        loads = added(self.loads, holding.loads)
        return bool(holding.slices) and all(n in cards and not loads[n].exceeds(cards[n]) for n in holding.loads)

    def likeness(self, needs: Sequence[Need]) -> Hashable:
        """Equal for nodes that would take the same pods, of those with these needs."""
        if isinstance(loads := self.taken(), Refusal):
            return ()
        left = self.registration.slices - sum(each.slices for each in loads.values())
        return left, *(
            (c.slices, c.memory, c.cores, c.numa, loads.get(c.uuid, IDLE), *(need.objection(c) for need in needs))
            for c in self.cards
        )
