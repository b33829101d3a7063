"""The kinds that are read and written for volumes."""

from collections.abc import Callable
from typing import Any

from bayplan.objects.meta import Encoded, Kind, Right
from bayplan.objects.volume_claims import read_claim
from bayplan.plugins.volumes.objects import storage
from bayplan.plugins.volumes.objects.persistent import read_volume

_STORAGE = "storage.k8s.io/v1"

CLAIM = Kind("PersistentVolumeClaim", "v1", "persistentvolumeclaims", namespaced=True)
VOLUME = Kind("PersistentVolume", "v1", "persistentvolumes", namespaced=False)
STORAGE_CLASS = Kind("StorageClass", _STORAGE, "storageclasses", namespaced=False)
DRIVER = Kind("CSIDriver", _STORAGE, "csidrivers", namespaced=False)
NODE_DRIVERS = Kind("CSINode", _STORAGE, "csinodes", namespaced=False)
CAPACITY = Kind("CSIStorageCapacity", _STORAGE, "csistoragecapacities", namespaced=True)
ATTACHMENT = Kind("VolumeAttachment", _STORAGE, "volumeattachments", namespaced=False)

READERS: dict[Kind, Callable[[Encoded], Any]] = {
    STORAGE_CLASS: storage.read_class,
    DRIVER: storage.read_driver,
    NODE_DRIVERS: storage.read_node_drivers,
    CAPACITY: storage.read_pool,
    VOLUME: read_volume,
    CLAIM: read_claim,
    ATTACHMENT: storage.read_attachment,
}

WRITES: tuple[Right, ...] = ((VOLUME, "", ("patch",)), (CLAIM, "", ("patch",)))
