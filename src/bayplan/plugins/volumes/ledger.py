"""What each allocation has of the volumes, or has been promised."""

from collections import Counter
from collections.abc import Hashable, Iterator
from typing import Any, NamedTuple, TypeAlias

from bayplan.model.volumes import Disk, Terms, Uses, Volume, signature
from bayplan.placement.indexes import unfile
from bayplan.plugins.volumes.cache import StorageCache

Slot: TypeAlias = str | int
"""A claim's namespace/name, or the index of a template's volume whose claim has no name yet."""


class Pick(NamedTuple):
    """For a claim that is not bound: a volume that exists, or else the node to provision one for."""

    volume: str = ""
    node: str = ""
    pool: str = ""
    size: int = 0


class Holding(NamedTuple):
    """One allocation's volumes."""

    node: str
    namespace: str
    uses: Uses
    bound: bool
    predicted: bool = False  # it is from `PerPodVolumes`, so its claims may not have been made yet
    picks: dict[Slot, Pick] | None = None  # None: its pod is bound, or there was nothing to pick for some claim

    def claims(self) -> Iterator[str]:
        return (f"{self.namespace}/{use.claim}" for use in self.uses if use.claim)


def slot_of(namespace: str, index: int, use: Volume) -> Slot:
    return f"{namespace}/{use.claim}" if use.claim else index


def disk_of(storage: StorageCache, volume: str, terms: Terms | None, identity: Hashable) -> Disk | None:
    """The disk that the volume attaches as; or, while there is no volume, a stand-in for its class's driver."""
    if found := storage.volumes.get(volume):
        return found.disk
    storage_class = terms and storage.classes.get(storage.class_name(terms))
    return Disk(storage_class.driver, (identity,)) if storage_class else None


class Ledger:
    """The holdings of all allocations, indexed by node, claim, volume and storage pool."""

    def __init__(self, storage: StorageCache) -> None:
        self._storage = storage
        self.holdings: dict[Hashable, Holding] = {}
        self.on: dict[str, dict[Hashable, None]] = {}  # allocation ids by node
        self.users: dict[str, dict[Hashable, None]] = {}  # by claim
        self.takers: dict[str, dict[Hashable, None]] = {}  # by volume
        self.drawing: dict[str, dict[Hashable, None]] = {}  # by pool
        self.alike: dict[Hashable, dict[Hashable, None]] = {}  # by namespace and signature
        self.unbound: dict[Hashable, None] = {}
        self.short: dict[Hashable, None] = {}  # of those, the ones with no picks
        self.promises: dict[Hashable, Pick] = {}  # by claim, or by allocation id and index
        self.pledged: Counter[str] = Counter()  # bytes, by pool
        self.loosened = 0  # rises with every change that could let a pod onto a node that refused it
        self._sharers: Counter[Hashable] = Counter()
        self._disks: dict[str, tuple[int, set[Disk]]] = {}

    def add(self, alloc_id: Hashable, holding: Holding) -> None:
        self.holdings[alloc_id] = holding
        for index, key in self._places(holding):
            index.setdefault(key, {})[alloc_id] = None
        if not holding.bound:
            self.unbound[alloc_id] = None
            if holding.picks is None:
                self.short[alloc_id] = None
        for slot, pick in (holding.picks or {}).items():
            identity = _identity(alloc_id, slot)
            self._sharers[identity] += 1
            if identity not in self.promises:
                self.promises[identity] = pick
                self.pledged[pick.pool] += pick.size
                self.loosened += isinstance(slot, str)
        self._disks.pop(holding.node, None)

    def remove(self, alloc_id: Hashable) -> Holding:
        holding = self.holdings.pop(alloc_id)
        for index, key in self._places(holding):
            unfile(index, key, alloc_id)
        self.unbound.pop(alloc_id, None)
        self.short.pop(alloc_id, None)
        for slot in holding.picks or ():
            identity = _identity(alloc_id, slot)
            self._sharers[identity] -= 1
            if not self._sharers[identity]:
                del self._sharers[identity]
                pick = self.promises.pop(identity)
                self.pledged[pick.pool] -= pick.size
        self._disks.pop(holding.node, None)
        self.loosened += 1
        return holding

    def _places(self, holding: Holding) -> Iterator[tuple[dict[Any, dict[Hashable, None]], Hashable]]:
        yield self.on, holding.node
        yield self.alike, (holding.namespace, signature(holding.uses))
        for claim in holding.claims():
            yield self.users, claim
        for pick in (holding.picks or {}).values():
            if pick.volume:
                yield self.takers, pick.volume
            elif pick.pool:
                yield self.drawing, pick.pool

    def at(self, node: str) -> Iterator[Holding]:
        return map(self.holdings.__getitem__, self.on.get(node, ()))

    def disks(self, node: str) -> set[Disk]:
        """What the node's allocations have attached, or will have. The set is the cache's own."""
        cached = self._disks.get(node)
        if not cached or cached[0] != self._storage.version:
            found = {disk for alloc_id in self.on.get(node, ()) for disk in self.disks_of(alloc_id) if disk}
            cached = self._disks[node] = (self._storage.version, found)
        return cached[1]

    def disks_of(self, alloc_id: Hashable) -> Iterator[Disk | None]:
        storage, holding = self._storage, self.holdings[alloc_id]
        for index, use in enumerate(holding.uses):
            identity = _identity(alloc_id, slot := slot_of(holding.namespace, index, use))
            claim, pick = storage.claims.get(str(slot)), self.promises.get(identity)
            volume = (claim and claim.volume) or (pick.volume if pick else "")
            terms = claim.terms if claim else None if holding.bound else use.terms
            yield use.disk or disk_of(storage, volume, terms, identity)

    def copy(self) -> "Ledger":
        twin = Ledger(self._storage)
        for alloc_id, holding in self.holdings.items():
            twin.add(alloc_id, holding)
        return twin


def _identity(alloc_id: Hashable, slot: Slot) -> Hashable:
    return slot if isinstance(slot, str) else (alloc_id, slot)
