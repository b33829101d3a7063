"""Whether one pod's devices can be had on a node, and which they would be."""

from collections.abc import Collection, Hashable, Iterable, Iterator, Sequence
from itertools import filterfalse
from typing import TypeAlias

from bayplan.model.dra import MOST_CONSUMERS, Allocation, Cause, ClaimSpec, Result
from bayplan.model.pod import Pod
from bayplan.model.refusals import Refusal
from bayplan.placement.lru import LruCache
from bayplan.plugins.dra.allocator import MOST_STEPS, Miss, Search, may_fail
from bayplan.plugins.dra.cards import numa_of
from bayplan.plugins.dra.holdings import Holdings
from bayplan.plugins.dra.inventory import Inventory
from bayplan.plugins.dra.needs import Need, extended_need, flaw_in, needs_of, refusal
from bayplan.plugins.dra.node_devices import NodeDevices

MOST_STEPS_FOR_POD = 4 * MOST_STEPS
"""Over all nodes. Once they are spent, a node gets only enough for a search that hardly backtracks."""

_FEW_STEPS = 256

_Specs: TypeAlias = tuple[ClaimSpec, ...]
_Answer: TypeAlias = list[Allocation] | Miss


class _Known:
    """The results of the searches for one pod's claims, by node."""

    def __init__(self) -> None:
        self.found: dict[str, list[Allocation]] = {}
        self.misses: dict[str, Miss] = {}
        self.searched: dict[str, NodeDevices] = {}
        self.shared: set[str] = set()  # the nodes among them whose pools other nodes draw on
        self.inventory = self.holdings = 0  # the versions that they hold for

    def forget(self, node: str) -> None:
        if self.searched.pop(node, None):
            self.found.pop(node, None)
            self.misses.pop(node, None)
            self.shared.discard(node)


class Answers:
    """A cache of search results, valid while a node's devices and their use stay as they were."""

    def __init__(self, inventory: Inventory, holdings: Holdings) -> None:
        self._inventory = inventory
        self._holdings = holdings
        self._known: LruCache[_Specs, _Known] = LruCache(64)
        self._risky: LruCache[tuple[_Specs, int], frozenset[str]] = LruCache(64)

    def search(self, specs: _Specs, node: str, steps: int) -> tuple[_Answer, int]:
        """The devices for these claims on the node, or why there are none; and the steps that the search took."""
        known = self._current(specs)
        if node in known.searched:
            return known.misses.get(node) or known.found[node], 0
        on_node = self._inventory.devices_on(node)
        search = Search(node, on_node, self._holdings.ledger, steps)
        if isinstance(answer := search.run(specs), Miss):
            known.misses[node] = answer
        else:
            known.found[node] = answer
        known.searched[node] = on_node
        if on_node.shared:
            known.shared.add(node)
        return answer, steps - search.steps

    def misses(self, specs: _Specs) -> dict[str, Miss]:
        """The nodes that are known to refuse these claims now, and why."""
        return self._current(specs).misses.copy()

    def _current(self, specs: _Specs) -> _Known:
        known, inventory, holdings = self._known.get(specs, _Known), self._inventory, self._holdings
        if known.inventory != inventory.version:
            known.inventory = inventory.version
            for node in [node for node, old in known.searched.items() if old is not inventory.devices_on(node)]:
                known.forget(node)
        if known.holdings != holdings.version:
            for home, version in reversed(holdings.versions.items()) if known.searched else ():
                if version <= known.holdings:
                    break
                for node in (home,) if home else list(known.shared):
                    known.forget(node)
            known.holdings = holdings.version
        return known

    def risky(self, specs: _Specs) -> frozenset[str]:
        """The nodes on which a search might end in an error."""
        inventory = self._inventory
        return self._risky.get(
            (specs, inventory.version),
            lambda: frozenset(node for node in inventory.nodes if may_fail(specs, inventory.devices_on(node))),
        )


class Fit:
    """One pod's device filter, valid until an allocation comes or goes."""

    def __init__(
        self, inventory: Inventory, holdings: Holdings, answers: Answers, pod: Pod, alloc_id: Hashable = None
    ) -> None:
        self._inventory = inventory
        self._holdings = holdings
        self._answers = answers
        self._pod = pod
        self._steps = MOST_STEPS_FOR_POD
        needs = needs_of(inventory, pod)
        self.needs: list[Need] = [] if isinstance(needs, Refusal) else needs
        has_extended = any(not need.name for need in self.needs)
        if not has_extended and (key := inventory.extended.get(alloc_id)):
            self.needs.append(Need("", key, inventory.claims[key].spec))
            has_extended = True
        self._extends = not has_extended and inventory.backs(pod.shape)
        self._settled = [(need, found) for need in self.needs if (found := holdings.given.get(need.key))]
        self._open = [need for need in self.needs if need.key not in holdings.given]
        self._specs = tuple(need.spec for need in self._open)
        self.obstacle = needs if isinstance(needs, Refusal) else self._obstacle()  # what keeps it off every node

    def _obstacle(self) -> Refusal | None:
        for need in self.needs:
            claim, users = self._inventory.claims.get(need.key or ""), self._holdings.users.get(need.key, {})
            others = claim.reserved if claim and self._holdings.stored(need.key) else frozenset()
            if len(users) + len(others) >= MOST_CONSUMERS and len(others | users.keys()) >= MOST_CONSUMERS:
                return refusal(Cause.CROWDED, need.name, available=MOST_CONSUMERS, passing=True)
        return next(filter(None, (flaw_in(self._inventory, need) for need in self._open)), None)

    @property
    def risky(self) -> frozenset[str]:
        return self._answers.risky(self._specs) if self._specs else frozenset()

    def error(self, nodes: Sequence[str]) -> Refusal | None:
        """An error on one node, of those that could otherwise take the pod, keeps it off all of them."""
        risky = self.risky
        for node in (node for node in nodes if node in risky and not self._elsewhere(node)):
            if isinstance(found := self._search(self._specs, node), Miss) and found.fatal:
                return _refusal(found, self._open, node)
        return None

    def accepted(self, nodes: Iterable[str]) -> Iterator[str]:
        return filter(self._accepts, filterfalse(self._known_misses().__contains__, nodes))

    def refusals(self, nodes: Iterable[str]) -> Iterator[Refusal]:
        """One for each node that refuses the pod. Those that miss alike all name the first of them."""
        misses, alike = self._known_misses(), dict[Miss, Refusal]()
        for node in nodes:
            if miss := misses.get(node):
                yield alike.get(miss) or alike.setdefault(miss, _refusal(miss, self._open, node))
            elif isinstance(found := self.on(node), Refusal):
                yield found

    def _known_misses(self) -> dict[str, Miss]:
        """None for a pod whose needs differ from node to node."""
        return {} if self._settled or self._extends else self._answers.misses(self._specs)

    def _accepts(self, node: str) -> bool:
        if self._settled and self._elsewhere(node):
            return False
        specs = tuple(need.spec for need in self._open_on(node)) if self._extends else self._specs
        return not specs or not isinstance(self._search(specs, node), Miss)

    def on(self, node: str) -> list[tuple[Need, Allocation]] | Refusal:
        if elsewhere := self._elsewhere(node):
            return refusal(Cause.ELSEWHERE, elsewhere.name)
        needs = self._open_on(node)
        found = self._search(tuple(need.spec for need in needs), node) if needs else []
        if isinstance(found, Miss):
            return _refusal(found, needs, node)
        return [*self._settled, *zip(needs, found, strict=True)]

    def near(self, node: str, zones: Collection[int]) -> list[tuple[Need, Allocation]] | None:
        """As `on`, without the GPUs that are on other NUMA nodes. None if none is, or the rest are too few."""
        on_node, ledger, needs = self._inventory.devices_on(node), self._holdings.ledger, self._open_on(node)
        far = [Result("", name) for name, each in on_node.gpus.items() if numa_of(each) not in (None, *zones)]
        if not (far and needs):
            return None
        ledger.record(far)
        try:
            found = Search(node, on_node, ledger, 4 * _FEW_STEPS).run([need.spec for need in needs])
        finally:
            ledger.record(far, -1)
        return None if isinstance(found, Miss) else [*self._settled, *zip(needs, found, strict=True)]

    def needs_on(self, node: str) -> list[Need]:
        return [*(need for need, _ in self._settled), *self._open_on(node)]

    def _open_on(self, node: str) -> list[Need]:
        extended = extended_need(self._inventory, self._pod.shape, node) if self._extends else None
        return [*self._open, extended] if extended else self._open

    def _elsewhere(self, node: str) -> Need | None:
        return next((need for need, found in self._settled if not self._inventory.admits(found.terms, node)), None)

    def _search(self, specs: _Specs, node: str) -> _Answer:
        answer, spent = self._answers.search(specs, node, max(_FEW_STEPS, min(MOST_STEPS, self._steps)))
        self._steps -= spent
        return answer


def _refusal(miss: Miss, needs: Sequence[Need], node: str) -> Refusal:
    cause, claim = miss.cause, needs[miss.claim].name
    if cause is Cause.SHORT and miss.present >= miss.needed:
        return refusal(cause, node, miss.subject, needed=miss.needed, available=miss.free, passing=True)
    if cause in (Cause.SHORT, Cause.TAINTED):
        cause = Cause.ABSENT if cause is Cause.SHORT else cause
        return refusal(cause, node, miss.subject, needed=miss.needed, available=miss.present)
    passing = cause in (Cause.CONSTRAINT, Cause.NO_COMBINATION, Cause.INCOMPLETE_POOL)
    return refusal(cause, claim, miss.subject, needed=miss.needed or MOST_STEPS, passing=passing)
