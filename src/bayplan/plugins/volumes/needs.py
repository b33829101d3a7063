"""A pod's volume claims, sorted into bound, unbound and unusable ones before any node is tried."""

from typing import NamedTuple

from bayplan.model.refusals import Code, Refusal
from bayplan.model.volumes import SINGLE_POD, Claim, PersistentVolume, StorageClass, Terms, Uses, Volume, VolumeCause
from bayplan.plugins.volumes.cache import StorageCache
from bayplan.plugins.volumes.ledger import Slot, slot_of


def refusal(
    cause: VolumeCause, subject: str, where: str = "", needed: int = 0, available: int = 0, *, passing: bool = False
) -> Refusal:
    return Refusal(Code.VOLUME_CLAIM, subject, needed, available, where=where, cause=cause.value, preemptible=passing)


class Need(NamedTuple):
    """A claim whose volume has yet to be chosen."""

    slot: Slot
    name: str
    terms: Terms
    storage_class: StorageClass
    node: str = ""  # it is being provisioned for this one
    reserved: PersistentVolume | None = None


class Needs:
    """With `predicted`, the pod does not exist yet, so claims that a controller will make count as made."""

    def __init__(self, storage: StorageCache, namespace: str, uses: Uses, *, predicted: bool = False) -> None:
        self._storage = storage
        self._predicted = predicted
        self.obstacle: Refusal | None = None  # what keeps it off every node
        self.bound: list[tuple[Volume, PersistentVolume]] = []
        self.open: list[Need] = []  # the smallest first
        self.exclusive: list[tuple[str, str]] = []  # the keys and names of those that only one pod may use
        self.inline = [use for use in uses if use.disk or use.locks]
        slots = {
            slot_of(namespace, index, use): use for index, use in enumerate(uses) if use.claim or use.terms is not None
        }
        for slot, use in slots.items():
            found = self._take(slot, use)
            self.obstacle = self.obstacle or found
        self.open.sort(key=lambda need: need.terms.size)

    @property
    def tied(self) -> bool:
        """Whether a bound, reserved or provisioning volume already limits the pod's nodes."""
        return bool(self.bound) or any(need.node or need.reserved for need in self.open)

    def _take(self, slot: Slot, use: Volume) -> Refusal | None:
        storage, key = self._storage, str(slot)
        claim = storage.claims.get(key)
        flaw = _flaw(use, claim)
        if use.terms and (not use.claim or (self._predicted and flaw and (use.ephemeral or not claim))):
            # Even if its class binds at once, it is planned where a volume can be had.
            name = storage.class_name(use.terms)
            if name and name not in storage.classes and not any(storage.free[name].everything()):
                return refusal(VolumeCause.NO_CLASS, use.claim or use.name, name)
            planned = storage.classes.get(name, StorageClass(name))
            self.open.append(Need(slot, use.claim or use.name, use.terms, planned))
            return None
        if flaw or not claim:
            return flaw
        if SINGLE_POD in claim.terms.modes:
            self.exclusive.append((key, use.claim))
        if claim.bound:
            if not (volume := storage.volumes.get(claim.volume)):
                return refusal(VolumeCause.LOST, use.claim, claim.volume)
            self.bound.append((use, volume))
            return None
        name = storage.class_name(claim.terms)
        storage_class = storage.classes.get(name)
        if claim.volume or not storage_class or not storage_class.late:
            return refusal(VolumeCause.NO_CLASS if name and not storage_class else VolumeCause.UNBOUND, use.claim, name)
        reserved = None if claim.node else storage.reserved_for(key, claim)
        self.open.append(Need(slot, use.claim, claim.terms, storage_class, claim.node, reserved))
        return None


def _flaw(use: Volume, claim: Claim | None) -> Refusal | None:
    if not claim:
        return refusal(VolumeCause.UNMADE if use.ephemeral else VolumeCause.MISSING, use.claim)
    if claim.lost:
        return refusal(VolumeCause.LOST, use.claim, claim.volume)
    if claim.deleting:
        return refusal(VolumeCause.DELETING, use.claim)
    if use.ephemeral and (not claim.owner or use.owner not in ("", claim.owner)):
        return refusal(VolumeCause.FOREIGN, use.claim)
    return None
