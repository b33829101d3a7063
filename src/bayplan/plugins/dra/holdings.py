"""Which claims have which devices: by their stored status, or as planned for pods that are not bound yet."""

from collections.abc import Hashable
from typing import NamedTuple

from bayplan.model.dra import Allocation
from bayplan.model.pod import Pod
from bayplan.placement.indexes import unfile
from bayplan.plugins.dra.inventory import Inventory
from bayplan.plugins.dra.ledger import Ledger


class Share(NamedTuple):
    """An allocation's part in one claim."""

    identity: Hashable  # the claim's namespace/name or, while it has none, the allocation's id and the claim's name
    planned: Allocation | None  # None: nothing was found for it


class Holding(NamedTuple):
    node: str
    pod: Pod
    shares: dict[str, Share]  # by the claim's name in the pod
    bound: bool


class Holdings:
    """A stored allocation whose pods have all gone is about to be given back, so its devices count as free."""

    def __init__(self, inventory: Inventory) -> None:
        self._inventory = inventory
        self.ledger = Ledger()
        self.allocs: dict[Hashable, Holding] = {}  # by allocation id
        self.on: dict[str, dict[Hashable, None]] = {}  # allocation ids by node
        self.users: dict[Hashable, dict[Hashable, Allocation | None]] = {}  # by identity, each allocation's plan
        self.given: dict[Hashable, Allocation] = {}  # by identity: what is in the ledger
        self._left: dict[str, set[Hashable]] = {}  # by claim, consumers that do not keep it
        self.version = 0  # of the devices in use
        self.versions: dict[str | None, int] = {}  # of each node's last change, oldest first; None: devices of many
        self.changed: set[str] = set()  # nodes whose devices in use have changed other than by their own allocations

    def add(self, alloc_id: Hashable, holding: Holding) -> None:
        self.allocs[alloc_id] = holding
        self.on.setdefault(holding.node, {})[alloc_id] = None
        for identity, planned in holding.shares.values():
            self.users.setdefault(identity, {})[alloc_id] = planned
            if holding.bound and isinstance(identity, str):
                self._left.get(identity, set()).discard(alloc_id)
            self.settle(identity, holding.node)

    def remove(self, alloc_id: Hashable) -> Holding:
        holding = self.allocs.pop(alloc_id)
        unfile(self.on, holding.node, alloc_id)
        for identity, _ in holding.shares.values():
            unfile(self.users, identity, alloc_id)
            self.let_go(identity, alloc_id, holding.node)
        return holding

    def let_go(self, identity: Hashable, consumer: Hashable, node: str = "") -> None:
        claim = self._inventory.claims.get(identity) if isinstance(identity, str) else None
        if claim and consumer in claim.reserved:
            self._left.setdefault(str(identity), set()).add(consumer)
        self.settle(identity, node)

    def keep(self, key: str) -> None:
        """The claim's devices were not given back in time, so they count as taken until they are."""
        self._left.pop(key, None)
        self.settle(key)

    def restored(self, key: str) -> None:
        """The stored claim has changed."""
        claim = self._inventory.claims.get(key)
        if left := self._left.pop(key, set()) & (claim.reserved if claim else set()):
            self._left[key] = left
        self.settle(key)

    def stored(self, identity: Hashable) -> Allocation | None:
        """The claim's stored allocation, unless all its consumers have gone."""
        claim = self._inventory.claims.get(identity) if isinstance(identity, str) else None
        if not claim or (claim.reserved and claim.reserved <= self._left.get(str(identity), set())):
            return None
        return claim.allocation

    def settle(self, identity: Hashable, node: str = "") -> None:
        """`node` is that of the allocation that has come or gone, if that is the cause."""
        new = self.stored(identity) or next(filter(None, self.users.get(identity, {}).values()), None)
        if (old := self.given.get(identity)) == new:
            return
        for allocation, sign in ((old, -1), (new, 1)):
            if allocation:
                self.ledger.record(allocation.results, sign)
                for result in allocation.results:
                    home = self._inventory.home_of(result.device[:2])
                    self.versions.pop(home, None)
                    self.versions[home] = self.version = self.version + 1
                    if home and home != node:
                        self.changed.add(home)
        if new:
            self.given[identity] = new
        else:
            del self.given[identity]

    def copy(self) -> "Holdings":
        twin = Holdings(self._inventory)
        twin.ledger, twin.allocs, twin.given = self.ledger.copy(), dict(self.allocs), dict(self.given)
        twin.on = {node: dict(alloc_ids) for node, alloc_ids in self.on.items()}
        twin.users = {identity: dict(plans) for identity, plans in self.users.items()}
        twin._left = {key: set(consumers) for key, consumers in self._left.items()}
        twin.changed = set(self.changed)
        return twin


class NoHoldings(Holdings):
    """As if every pod had ended, and every claim been given back."""

    def stored(self, identity: Hashable) -> Allocation | None:
        return None
