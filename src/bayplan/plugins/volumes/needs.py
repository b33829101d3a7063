"""What one pod's claims come to, whichever the node."""

from typing import NamedTuple

from bayplan.model.refusals import Code, Refusal
from bayplan.model.volumes import (
    SINGLE_POD,
    Claim,
    PersistentVolume,
    Snag,
    StorageClass,
    Terms,
    Uses,
    Volume,
)
from bayplan.plugins.volumes.ledger import Slot, slot_of
from bayplan.plugins.volumes.stock import Stock


def refusal(
    snag: Snag, subject: str, where: str = "", needed: int = 0, available: int = 0, *, passing: bool = False
) -> Refusal:
    return Refusal(Code.VOLUME_CLAIM, subject, needed, available, where=where, cause=snag.value, preemptible=passing)


class Need(NamedTuple):
    """A claim whose volume has yet to be chosen."""

    slot: Slot
    name: str
    terms: Terms
    storage_class: StorageClass
    node: str = ""  # it is being provisioned for this one
    reserved: PersistentVolume | None = None


class Needs:
    """With `foreseen`, the pod does not exist or may be made again, so a controller will make the claims it lacks."""

    def __init__(self, stock: Stock, namespace: str, uses: Uses, *, foreseen: bool = False) -> None:
        self._stock = stock
        self._foreseen = foreseen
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
        """Whether something that is stored says where the pod must go."""
        return bool(self.bound) or any(need.node or need.reserved for need in self.open)

    def _take(self, slot: Slot, use: Volume) -> Refusal | None:
        stock, key = self._stock, str(slot)
        claim = stock.claims.get(key)
        flaw = _flaw(use, claim)
        if use.terms and (not use.claim or (self._foreseen and flaw and (use.ephemeral or not claim))):
            # Even if its class binds at once, it is planned where a volume can be had.
            name = stock.class_name(use.terms)
            if name and name not in stock.classes and not any(stock.free[name].everything()):
                return refusal(Snag.NO_CLASS, use.claim or use.name, name)
            self.open.append(Need(slot, use.claim or use.name, use.terms, stock.classes.get(name, StorageClass(name))))
            return None
        if flaw or not claim:
            return flaw
        if SINGLE_POD in claim.terms.modes:
            self.exclusive.append((key, use.claim))
        if claim.bound:
            if not (volume := stock.volumes.get(claim.volume)):
                return refusal(Snag.LOST, use.claim, claim.volume)
            self.bound.append((use, volume))
            return None
        name = stock.class_name(claim.terms)
        storage_class = stock.classes.get(name)
        if claim.volume or not storage_class or not storage_class.late:
            return refusal(Snag.NO_CLASS if name and not storage_class else Snag.UNBOUND, use.claim, name)
        reserved = None if claim.node else stock.reserved_for(key, claim)
        self.open.append(Need(slot, use.claim, claim.terms, storage_class, claim.node, reserved))
        return None


def _flaw(use: Volume, claim: Claim | None) -> Refusal | None:
    if not claim:
        return refusal(Snag.UNMADE if use.ephemeral else Snag.MISSING, use.claim)
    if claim.lost:
        return refusal(Snag.LOST, use.claim, claim.volume)
    if claim.deleting:
        return refusal(Snag.DELETING, use.claim)
    if use.ephemeral and (not claim.owner or use.owner not in ("", claim.owner)):
        return refusal(Snag.FOREIGN, use.claim)
    return None
