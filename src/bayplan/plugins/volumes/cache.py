"""What the cluster has stored about volumes. No what-if changes it."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from typing import TypeAlias, TypeVar

from bayplan.model.volumes import (
    Attachment,
    Claim,
    Disk,
    NodeDrivers,
    PersistentVolume,
    Pool,
    StorageClass,
    Terms,
    reaches,
)
from bayplan.placement.indexes import unfile
from bayplan.plugins.volumes.topology_index import TopologyIndex

ClaimSort: TypeAlias = tuple[str, str, int]
"""A namespace, a class and a size. Where provisioning fails for one claim, it will for its like."""

_Value = TypeVar("_Value")
_NO_DRIVERS = NodeDrivers()


class StorageCache:
    """The cluster's storage objects and their indexes. In each `put_`, a value of None removes the object."""

    def __init__(self) -> None:
        self.version = 0
        self.labels: dict[str, Mapping[str, str]] = {}  # by node
        self.classes: dict[str, StorageClass] = {}
        self.claims: dict[str, Claim] = {}  # by namespace/name
        self.volumes: dict[str, PersistentVolume] = {}
        self.pools: dict[str, Pool] = {}
        self.attachments: dict[str, Attachment] = {}
        self.node_drivers: dict[str, NodeDrivers] = {}
        self.metered: dict[str, bool] = {}  # by driver: whether it publishes its capacity
        # These three are by class.
        self.free: defaultdict[str, TopologyIndex[PersistentVolume]] = defaultdict(TopologyIndex)
        self.pending: Counter[str] = Counter()
        self._pools: defaultdict[str, TopologyIndex[Pool]] = defaultdict(TopologyIndex)
        self._default = ""
        self._reserved: dict[str, dict[str, None]] = {}  # by claim, the volumes that name it
        self._naming: dict[str, dict[str, None]] = {}  # by volume, the claims that name it
        self._attached: dict[str, dict[Attachment, None]] = {}  # by node
        self._in_use: dict[str, dict[Attachment, None]] = {}  # of those, the ones that end with a known pod
        self._avoided: dict[ClaimSort, tuple[str, ...]] = {}

    def _store(self, table: dict[str, _Value], key: str, value: _Value | None) -> _Value | None:
        self.version += 1
        old = table.pop(key, None)
        if value is not None:
            table[key] = value
        return old

    def put_node(self, name: str, labels: Mapping[str, str] | None) -> None:
        self._store(self.labels, name, labels)

    def put_node_drivers(self, name: str, drivers: NodeDrivers | None) -> None:
        self._store(self.node_drivers, name, drivers)

    def put_driver(self, name: str, metered: bool | None) -> None:
        self._store(self.metered, name, metered)

    def put_class(self, name: str, value: StorageClass | None) -> None:
        self._store(self.classes, name, value)
        defaults = [(-since, name) for name, each in self.classes.items() if (since := each.default_since) is not None]
        self._default = min(defaults, default=(0, ""))[1]

    def put_claim(self, key: str, claim: Claim | None) -> None:
        if old := self._store(self.claims, key, claim):
            unfile(self._naming, old.volume, key)
        if claim and claim.volume:
            self._naming.setdefault(claim.volume, {})[key] = None

    def put_volume(self, name: str, volume: PersistentVolume | None) -> None:
        if old := self._store(self.volumes, name, volume):
            unfile(self._reserved, old.claim, name)
            self.pending[self.class_name(old.terms)] -= old.phase == "Pending"
            if old.free:
                self.free[self.class_name(old.terms)].remove(old)
        if volume:
            self.pending[self.class_name(volume.terms)] += volume.phase == "Pending"
            if volume.free:
                self.free[self.class_name(volume.terms)].add(volume)
            elif volume.claim:
                self._reserved.setdefault(volume.claim, {})[name] = None

    def put_pool(self, key: str, pool: Pool | None) -> None:
        if old := self._store(self.pools, key, pool):
            self._pools[old.storage_class].remove(old)
        if pool:
            self._pools[pool.storage_class].add(pool)

    def put_attachment(self, name: str, attachment: Attachment | None) -> None:
        if old := self._store(self.attachments, name, attachment):
            unfile(self._attached, old.node, old)
            unfile(self._in_use, old.node, old)
        if attachment:
            self._attached.setdefault(attachment.node, {})[attachment] = None

    def class_name(self, terms: Terms) -> str:
        return self._default if terms.storage_class is None else terms.storage_class

    def drivers_of(self, node: str) -> NodeDrivers:
        return self.node_drivers.get(node, _NO_DRIVERS)

    def claims_of(self, volume: str) -> list[str]:
        """The claims that name the volume, and the claim that the volume names."""
        found = self.volumes.get(volume)
        return [*self._naming.get(volume, ()), *([found.claim] if found and found.claim else [])]

    def reserved_for(self, key: str, claim: Claim) -> PersistentVolume | None:
        for name in sorted(self._reserved.get(key, ())):
            volume = self.volumes[name]
            alike = volume.terms.storage_class == self.class_name(claim.terms) and volume.holds(claim.terms)
            if alike and volume.claim_uid in ("", claim.uid) and not volume.deleting:
                return volume
        return None

    def within_reach(self, volume: PersistentVolume, node: str) -> bool:
        """Whether the node affinity of a bound volume allows the node."""
        migrated = volume.plugin in self.drivers_of(node).migrated
        return reaches(volume.migrated_reach if migrated else volume.reach, self.labels.get(node, {}))

    def pools_at(self, storage_class: str, node: str) -> list[Pool]:
        labels = self.labels.get(node, {})
        buckets = self._pools[storage_class].near(labels)
        return [pool for _, bucket in buckets for pool in bucket.values() if reaches(pool.reach, labels)]

    def same_place(self, driver: str, node: str, other: str) -> bool | None:
        """Whether the driver's topology has both nodes in one place. None if it has no topology at `node`."""
        if not (keys := self.drivers_of(node).topology_keys.get(driver)):
            return None
        ours, theirs = self.labels.get(node, {}), self.labels.get(other, {})
        return all(ours.get(key) == theirs.get(key) for key in keys)

    # Attachments

    def note_use(self, node: str, volume: str) -> None:
        """A pod on the node has the volume. So its attachment is no leftover: it goes soon after the pod does."""
        found = self.volumes.get(volume)
        if found and found.disk:
            attachment = Attachment(node, found.disk.driver, volume)
            if attachment in self._attached.get(node, ()) and attachment not in self._in_use.get(node, ()):
                self._in_use.setdefault(node, {})[attachment] = None
                self.version += 1

    def give_up_on(self, node: str, kept: set[Disk]) -> None:
        """The node's volumes, but for `kept`, have not been detached in time. They are leftovers from now on."""
        for attachment in list(self._in_use.get(node, ())):
            if not self._disks((attachment,)) <= kept:
                unfile(self._in_use, node, attachment)
                self.version += 1

    def leftovers(self, node: str) -> set[Disk]:
        in_use = self._in_use.get(node, ())
        return self._disks(each for each in self._attached.get(node, ()) if each not in in_use)

    def attached_for_pods(self, node: str) -> set[Disk]:
        return self._disks(self._in_use.get(node, ()))

    def _disks(self, attachments: Iterable[Attachment]) -> set[Disk]:
        volumes = ((each.driver, self.volumes.get(each.volume)) for each in attachments)
        return {Disk(driver, each.disk.handle) for driver, each in volumes if each and each.disk and not each.plugin}

    # Failed provisioning

    def sort_of(self, namespace: str, terms: Terms) -> ClaimSort:
        return namespace, self.class_name(terms), terms.size

    def avoid(self, sort: ClaimSort, nodes: tuple[str, ...]) -> None:
        self.version += 1
        self._avoided.pop(sort, None)
        if nodes:
            self._avoided[sort] = nodes

    def avoids(self, sort: ClaimSort, driver: str, node: str) -> bool:
        return any(failed == node or self.same_place(driver, failed, node) for failed in self._avoided.get(sort, ()))
