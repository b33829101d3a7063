"""Whether one pod's volumes can be had on a node, and which they would be."""

from collections import Counter
from collections.abc import Collection, Mapping

from bayplan.model.refusals import Refusal
from bayplan.model.volumes import MANY_NODES, PersistentVolume, Uses, VolumeCause, reaches
from bayplan.plugins.volumes.cache import StorageCache
from bayplan.plugins.volumes.ledger import Ledger, Pick, Slot, disk_of
from bayplan.plugins.volumes.needs import Need, Needs, refusal
from bayplan.plugins.volumes.topology_index import Label


def by_size(volume: PersistentVolume) -> tuple[int, str]:
    return volume.terms.size, volume.name


class Fit:
    """One pod's volume filter, valid for one version of the cache. With `idle`, passing obstacles are ignored."""

    def __init__(
        self, storage: StorageCache, ledger: Ledger, namespace: str, uses: Uses, *, predicted: bool, idle: bool
    ) -> None:
        self._storage = storage
        self._ledger = ledger
        self._namespace = namespace
        self._predicted = predicted
        self._idle = idle
        self._needs = Needs(storage, namespace, uses, predicted=predicted)
        self._suiting: dict[tuple[Slot, Label], list[PersistentVolume]] = {}
        self._loosened = ledger.loosened
        self.refused: set[str] = set()  # so that each pod of a gang does not ask again about the nodes that are full

    def obstacle(self) -> Refusal | None:
        """What keeps the pod off every node."""
        needs, ledger = self._needs, self._ledger
        for key, name in () if needs.obstacle else needs.exclusive:
            for alloc_id in ledger.users.get(key, ()):
                if (node := ledger.holdings[alloc_id].node) in self._storage.labels:
                    return refusal(VolumeCause.IN_USE, name, node, passing=True)
        return needs.obstacle

    def accepts(self, node: str) -> bool:
        if self._loosened != self._ledger.loosened:
            self._loosened = self._ledger.loosened
            self.refused.clear()
        if node not in self.refused and self.refusal(node):
            self.refused.add(node)
        return node not in self.refused

    def refusal(self, node: str) -> Refusal | None:
        """Why this node cannot take the pod, `obstacle` aside. Causes that no eviction would lift are checked first."""
        storage = self._storage
        for use, volume in self._needs.bound:
            if not storage.within_reach(volume, node):
                return refusal(VolumeCause.AFFINITY, use.claim, volume.name)
            # As in kube-scheduler, an ephemeral volume's zone labels are not checked.
            if not use.ephemeral and not reaches(volume.zones, storage.labels.get(node, {})):
                return refusal(VolumeCause.ZONE, use.claim, volume.name)
        if isinstance(picks := self.picks(node, {}), Refusal):
            return picks
        return self._conflict(node) or self._over_limit(node, picks)

    def picks(self, node: str, earlier: Mapping[Slot, Pick]) -> dict[Slot, Pick] | Refusal:
        """Per unbound claim, a volume or a node to provision for. `earlier` picks stand: writes may be under way."""
        picks: dict[Slot, Pick] = {}
        chosen = {pick.volume for pick in earlier.values()}
        for need in self._needs.open:
            before = earlier.get(need.slot)
            if promised := self._ledger.promises.get(need.slot):
                pick = self._shared(need, promised, node)
            else:
                pick = (before and self._again(need, before, node)) or self._fresh(need, node, chosen)
            if isinstance(pick, Refusal):
                return pick
            picks[need.slot] = pick
            chosen.add(pick.volume)
        return picks

    def _shared(self, need: Need, pick: Pick, node: str) -> Pick | Refusal:
        """Another allocation has the same claim, and has settled where its volume is."""
        storage, labels = self._storage, self._storage.labels.get(node, {})
        if pick.volume:
            volume = storage.volumes.get(pick.volume)
            near = volume is not None and reaches(volume.reach, labels)
            return pick if near else refusal(VolumeCause.AFFINITY, need.name, pick.volume)
        if node == pick.node:
            return pick
        pool = storage.pools.get(pick.pool)
        near = (
            not need.terms.modes.isdisjoint(MANY_NODES)
            and storage.same_place(need.storage_class.driver, pick.node, node) is not False
            and reaches(need.storage_class.reach, labels)
            and (not pool or reaches(pool.reach, labels))
        )
        return pick if near else refusal(VolumeCause.SELECTED, need.name, pick.node)

    def _again(self, need: Need, pick: Pick, node: str) -> Pick | None:
        if need.node or need.reserved:  # the pool's figure may count this very volume by now, so it is not asked
            return pick if need.node and need.node == pick.node else None
        if not pick.volume:
            return again if isinstance(again := self._provisioned(need, node), Pick) else None
        volume = self._storage.volumes.get(pick.volume)
        free = volume and volume.free and volume.name not in self._ledger.takers
        return pick if volume and free and self._serves(volume, need, node) else None

    def _serves(self, volume: PersistentVolume, need: Need, node: str) -> bool:
        alike = volume.terms.storage_class == need.storage_class.name and volume.suits(need.terms)
        return alike and reaches(volume.reach, self._storage.labels.get(node, {}))

    def _fresh(self, need: Need, node: str, chosen: Collection[str]) -> Pick | Refusal:
        if need.node and need.node == node:
            return self._provisioned(need, node)
        if need.node:
            return refusal(VolumeCause.SELECTED, need.name, need.node)
        if volume := need.reserved:
            if reaches(volume.reach, self._storage.labels.get(node, {})):
                return Pick(volume.name)
            if not need.storage_class.provisioner:
                return refusal(VolumeCause.AFFINITY, need.name, volume.name)
        elif volume := self._smallest(need, node, chosen):
            return Pick(volume.name)
        return self._provisioned(need, node)

    def _smallest(self, need: Need, node: str, chosen: Collection[str]) -> PersistentVolume | None:
        labels, taken = self._storage.labels.get(node, {}), self._ledger.takers
        found = []
        for label, bucket in self._storage.free[need.storage_class.name].near(labels):
            if (suiting := self._suiting.get((need.slot, label))) is None:
                suiting = sorted((each for each in bucket.values() if each.suits(need.terms)), key=by_size)
                self._suiting[need.slot, label] = suiting
            for volume in suiting:
                if volume.name not in taken and volume.name not in chosen and reaches(volume.reach, labels):
                    found.append(volume)
                    break
        return min(found, key=by_size, default=None)

    def _provisioned(self, need: Need, node: str) -> Pick | Refusal:
        storage, storage_class, size = self._storage, need.storage_class, need.terms.size
        name = storage_class.name
        if not storage_class.provisioner:
            return refusal(VolumeCause.NO_VOLUME, need.name, name, size, storage.pending[name])
        if not reaches(storage_class.reach, storage.labels.get(node, {})):
            return refusal(VolumeCause.TOPOLOGY, need.name, name)
        sort = storage.sort_of(self._namespace, need.terms)
        if not (self._idle or need.node) and storage.avoids(sort, storage_class.driver, node):
            return refusal(VolumeCause.FAILED, need.name, name, passing=True)
        if not storage.metered.get(storage_class.provisioner):
            return Pick(node=node)
        # As in kube-scheduler, one pod's claims are not summed. What other allocations have been promised does count.
        most, best = 0, ""
        for pool in storage.pools_at(name, node):
            pledged = 0 if need.node else self._ledger.pledged[pool.name]
            left = min(pool.largest, pool.capacity - pledged) if pledged and pool.capacity is not None else pool.largest
            most, best = max((most, best), (left, pool.name))
        if most < size:
            return refusal(VolumeCause.CAPACITY, need.name, name, size, most)
        return Pick("", node, best, size)

    def _conflict(self, node: str) -> Refusal | None:
        for use in self._needs.inline:
            for holding in self._ledger.at(node) if use.locks else ():
                for other in holding.uses:
                    if not (use.read_only and other.read_only) and any(lock in other.locks for lock in use.locks):
                        return refusal(VolumeCause.DISK_IN_USE, use.name, passing=True)
        return None

    def _over_limit(self, node: str, picks: Mapping[Slot, Pick]) -> Refusal | None:
        storage, ledger, needs = self._storage, self._ledger, self._needs
        if not (limits := storage.drivers_of(node).limits):
            return None
        disks = {use.disk for use in needs.inline} | {volume.disk for _, volume in needs.bound}
        # kube-scheduler goes by an unbound claim's class, whatever volume it gets. A gang could so overfill a node.
        together = needs.open and (self._predicted or any(holding.picks for holding in ledger.at(node)))
        for need in needs.open:
            volume = picks[need.slot].volume if together or isinstance(need.slot, int) else ""
            disks.add(disk_of(storage, volume, need.terms, need.slot))
        present = ledger.disks(node)
        wanted = Counter(disk.driver for disk in disks if disk and disk.driver in limits and disk not in present)
        if wanted and not self._idle:
            present = present | storage.leftovers(node)
        for driver, count in sorted(wanted.items()):
            free = limits[driver] - sum(disk.driver == driver for disk in present)
            if count > free:
                passing = count <= limits[driver]
                return refusal(VolumeCause.ATTACH_LIMIT, driver, node, count, max(0, free), passing=passing)
        return None
