"""Plays the volume controllers and the provisioners. Each acts at once, and provisioning never fails."""

import msgspec

from bayplan.model.racks import HOSTNAME
from bayplan.model.volumes import MANY_NODES, Claim, StorageClass, reaches
from bayplan.objects import kinds
from bayplan.objects.bodies import key_of, reference_to
from bayplan.objects.meta import Json, Kind
from bayplan.objects.pod_volumes import ephemeral_claim
from bayplan.objects.volume_claims import BIND_COMPLETED, read_claim
from bayplan.plugins.volumes.cache import StorageCache
from bayplan.plugins.volumes.fit import by_size
from bayplan.plugins.volumes.objects.catalog import CAPACITY, CLAIM, NODE_DRIVERS, STORAGE_CLASS, VOLUME
from bayplan.plugins.volumes.objects.persistent import read_volume
from bayplan.plugins.volumes.objects.storage import read_class, read_node_drivers, read_pool
from bayplan.sim.kubelets import is_live
from bayplan.sim.store import Store

_PROVISIONED = "pv.kubernetes.io/provisioned-by"


class VolumeControllers:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._storage = StorageCache()
        self._unbound: dict[str, None] = {}  # the claims that wait for a volume or a class, and not for a pod
        self._drawn: dict[str, tuple[str, int]] = {}  # by volume: its CSIStorageCapacity, and its size
        self._largest: dict[str, int] = {}  # by CSIStorageCapacity: its `maximumVolumeSize` before any volume was made
        store.listen(self._observe, kinds.POD, CLAIM, VOLUME, STORAGE_CLASS, NODE_DRIVERS, CAPACITY)

    def _observe(self, kind: Kind, old: Json | None, new: Json | None) -> None:
        if kind is kinds.POD:
            if new and not old and is_live(new) and "volumes" in new["spec"]:
                self._store.soon(self._make_claims, key_of(new))
            elif old and not new:
                for name in _ephemeral(old):
                    self._store.agenda.set((CLAIM, name), self._store.now, self._delete, name, old["metadata"]["uid"])
            return
        key, data, storage = key_of(new or old or {}), msgspec.json.encode(new), self._storage
        if kind is CLAIM:
            storage.put_claim(key, read_claim(data).value if new else None)
            self._store.soon(self._bind, key)
        elif kind is NODE_DRIVERS:
            storage.put_node_drivers(key, read_node_drivers(data) if new else None)
        elif kind is CAPACITY:
            storage.put_pool(key, read_pool(data) if new else None)
        elif kind is STORAGE_CLASS:
            storage.put_class(key, read_class(data) if new else None)
        else:
            storage.put_volume(key, read_volume(data).value if new else None)
            self._store.soon(self._offer, key)
        for claim in self._unbound if kind is STORAGE_CLASS or (kind is VOLUME and not old) else ():
            self._store.soon(self._bind, claim)

    def _make_claims(self, key: str) -> None:
        store = self._store
        for name, template in _ephemeral(pod).items() if (pod := store.objects[kinds.POD].get(key, {})) else ():
            if name not in store.objects[CLAIM]:
                namespace, _, own = name.partition("/")
                meta = template.get("metadata", {}) | {"name": own, "namespace": namespace}
                meta["ownerReferences"] = [reference_to(pod)]
                store.create(
                    CLAIM, {"apiVersion": "v1", "kind": CLAIM.name, "metadata": meta, "spec": template["spec"]}
                )

    def _delete(self, key: str, owner: str) -> None:
        """A volume that was made for the claim goes with it. Any other is taken to be wiped and offered again."""
        store, claim = self._store, self._storage.claims.get(key)
        if not claim or claim.owner != owner:
            return
        store.delete(CLAIM, key)
        if volume := store.objects[VOLUME].get(claim.volume):
            if _PROVISIONED in volume["metadata"].get("annotations", ()):
                store.delete(VOLUME, claim.volume)
                if drawn := self._drawn.pop(claim.volume, None):
                    self._publish(*drawn)
            else:
                store.patch(VOLUME, claim.volume, {"spec": {"claimRef": None}, "status": {"phase": "Available"}})

    def _offer(self, name: str) -> None:
        if not (volume := self._storage.volumes.get(name)):
            return
        if volume.phase == "Pending" and not volume.claim_uid:
            self._store.patch(VOLUME, name, {"status": {"phase": "Available"}})
        elif volume.claim:
            self._bind(volume.claim)
        else:
            for claim in list(self._unbound):
                self._bind(claim)

    def _bind(self, key: str) -> None:
        storage, claim = self._storage, self._storage.claims.get(key)
        self._unbound.pop(key, None)
        if not claim or claim.bound or claim.deleting:
            return
        name = storage.class_name(claim.terms)
        storage_class = storage.classes.get(name, StorageClass(name))
        volume = storage.volumes.get(claim.volume) if claim.volume else storage.reserved_for(key, claim)
        if not (volume or claim.volume or storage_class.late):
            suiting = (each for each in storage.free[name].everything() if each.suits(claim.terms))
            volume = min(suiting, key=by_size, default=None)
        if volume and volume.claim in ("", key):
            self._tie(key, claim, volume.name)
        elif storage_class.provisioner and not claim.volume and (claim.node or not storage_class.late):
            self._tie(key, claim, self._provision(key, claim, storage_class))
        elif not storage_class.late:
            self._unbound[key] = None

    def _tie(self, key: str, claim: Claim, volume: str) -> None:
        namespace, _, name = key.partition("/")
        reference, bound = {"namespace": namespace, "name": name, "uid": claim.uid}, {"phase": "Bound"}
        self._store.patch(VOLUME, volume, {"spec": {"claimRef": reference}, "status": bound})
        done = {"annotations": {BIND_COMPLETED: "yes"}}
        self._store.patch(CLAIM, key, {"metadata": done, "spec": {"volumeName": volume}, "status": bound})

    def _provision(self, key: str, claim: Claim, storage_class: StorageClass) -> str:
        name, given = f"pvc-{claim.uid}", self._store.objects[CLAIM][key]["spec"]
        spec = {field: given[field] for field in ("accessModes", "volumeMode") if field in given}
        spec |= {
            "capacity": {"storage": str(claim.terms.size)},
            "storageClassName": storage_class.name,
            "csi": {"driver": storage_class.driver, "volumeHandle": name},
        }
        if place := self._place(claim, storage_class):
            rules = [{"key": label, "operator": "In", "values": [value]} for label, value in place.items()]
            spec["nodeAffinity"] = {"required": {"nodeSelectorTerms": [{"matchExpressions": rules}]}}
        meta = {"name": name, "annotations": {_PROVISIONED: storage_class.provisioner}}
        self._store.create(VOLUME, {"apiVersion": "v1", "kind": VOLUME.name, "metadata": meta, "spec": spec})
        if (node := self._store.objects[kinds.NODE].get(claim.node)) and (pool := self._pool(storage_class, node)):
            self._drawn[name] = pool, claim.terms.size
            self._publish(pool, -claim.terms.size)
        return name

    def _pool(self, storage_class: StorageClass, node: Json) -> str | None:
        """The CSIStorageCapacity with the most room, of those that the node reaches."""
        labels = node["metadata"].get("labels", {})
        pools = (each for each in self._storage.pools.values() if each.storage_class == storage_class.name)
        best = max((each for each in pools if reaches(each.reach, labels)), key=lambda each: each.largest, default=None)
        return best.name if best else None

    def _publish(self, key: str, change: int) -> None:
        """Updates a CSIStorageCapacity, as a driver does once it has made or deleted a volume."""
        if not (pool := self._storage.pools.get(key)) or pool.capacity is None:
            return
        left = max(0, pool.capacity + change)
        patch = {"capacity": str(left)}
        if "maximumVolumeSize" in self._store.objects[CAPACITY][key]:
            patch["maximumVolumeSize"] = str(min(left, self._largest.setdefault(key, pool.largest)))
        self._store.patch(CAPACITY, key, patch)

    def _place(self, claim: Claim, storage_class: StorageClass) -> dict[str, str]:
        """The labels of the nodes that reach a new volume: by the driver's topology, the class's, or its host."""
        if not (node := self._store.objects[kinds.NODE].get(claim.node)):
            return (
                {rule.key: rule.values[0] for rule in storage_class.reach[0] if rule.values}
                if storage_class.reach
                else {}
            )
        labels = node["metadata"].get("labels", {})
        keys = self._storage.drivers_of(claim.node).topology_keys.get(storage_class.driver)
        keys = keys or tuple(rule.key for selector in storage_class.reach for rule in selector)
        keys = keys or ((HOSTNAME,) if claim.terms.modes.isdisjoint(MANY_NODES) else ())
        return {key: labels[key] for key in keys if key in labels}


def _ephemeral(pod: Json) -> dict[str, Json]:
    """The templates of its ephemeral volumes, by the key of each one's claim."""
    meta = pod["metadata"]
    return {
        f"{meta['namespace']}/{ephemeral_claim(meta['name'], each.get('name', ''))}": source["volumeClaimTemplate"]
        for each in pod["spec"].get("volumes") or ()
        if (source := each.get("ephemeral"))
    }
