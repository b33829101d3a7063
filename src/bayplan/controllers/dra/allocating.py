"""The writes that give one claim its devices and its pods, and that take them back if no binding follows."""

from collections.abc import Callable
from typing import NamedTuple

from bayplan.controllers import writes
from bayplan.controllers.context import Context
from bayplan.controllers.outbox import Lane, Subject
from bayplan.controllers.pod.preparer import Claimant, warn
from bayplan.controllers.writes import Failure, Write
from bayplan.model.dra import Allocation
from bayplan.model.refusals import Code
from bayplan.objects import kinds
from bayplan.objects.meta import Json
from bayplan.plugins.dra.ledger import Ledger
from bayplan.plugins.dra.needs import backed_requests, extended_need
from bayplan.plugins.dra.objects.allocations import consumer, extended_claim, spell_allocation
from bayplan.plugins.dra.objects.catalog import CLAIM
from bayplan.plugins.dra.objects.claims import FINALIZER, StoredClaim

_GIVEN_BACK: Json = {"allocation": None, "reservedFor": None, "devices": None}


class Records(NamedTuple):
    """The claims as the API server has them, whatever is planned."""

    claims: dict[str, StoredClaim]
    written: Ledger  # the stored allocations, and those whose writes may be stored
    blocked: dict[str, None]  # the claims that wait for devices to be given back
    freed: Callable[[], None]


class Allocating(Subject):
    """Writes one claim's status. Each write names its resourceVersion, so none undoes another scheduler's."""

    def __init__(self, context: Context, key: str, records: Records) -> None:
        super().__init__()
        self._context = context
        self._plugin = context.engine.plugins.devices
        self._key = key
        self._records = records
        self._in_flight: tuple[str, Allocation] | None = None  # with the version that its write follows from
        self.pods: dict[Claimant, None] = {}  # ours that name it, and are not bound
        self.ready: dict[Claimant, None] = {}  # of those, the ones whose turn has come

    @property
    def idle(self) -> bool:
        return not (self.pods or self._in_flight)

    def changed(self) -> None:
        """Once the claim has moved on, a write that followed from an older version is settled."""
        stored = self._records.claims.get(self._key)
        if self._in_flight and not (stored and stored.metadata.resource_version == self._in_flight[0]):
            self._settle()
        self._context.touch(self)

    def _settle(self) -> None:
        if self._in_flight:
            self._records.written.record(self._in_flight[1].results, -1)
            self._in_flight = None

    def sync(self) -> Lane | None:
        return Lane.UNDER_WAY

    def next_write(self) -> Write | None:
        if not (stored := self._records.claims.get(self._key)):
            return None
        claim, planned = stored.claim, self._plugin.holdings.given.get(self._key)
        unplaced = {pod.uid for pod in self.pods if not pod.target}
        if claim.allocation and claim.allocation != planned:  # it was for an allocation that is no longer theirs
            unplaced = {pod.uid for pod in self.pods}
        if not unplaced.isdisjoint(claim.reserved):
            others = [each for each in stored.consumers if each.get("uid") not in unplaced]
            return self._status(stored, {"reservedFor": others} if others else _GIVEN_BACK)
        newcomers = [consumer(pod.facts.metadata) for pod in self.ready if pod.uid not in claim.reserved]
        if not newcomers or not planned or claim.deleting:
            return None
        if claim.allocation:
            joined = self._status(stored, {"reservedFor": [*stored.consumers, *newcomers]})
            return joined if claim.allocation == planned else None
        if FINALIZER not in (finalizers := stored.metadata.finalizers):
            return writes.merge(CLAIM, stored.metadata, {"metadata": {"finalizers": [*finalizers, FINALIZER]}})
        return self._allocate(stored, planned, newcomers)

    def _allocate(self, stored: StoredClaim, planned: Allocation, consumers: list[Json]) -> Write | None:
        records, inventory = self._records, self._plugin.inventory
        if self._in_flight:  # it may yet be stored, so it is the only one that is safe to send
            planned = self._in_flight[1]
        elif inventory.devices_on(next(iter(self.ready)).target).has_room(planned.results, records.written):
            self._in_flight = stored.metadata.resource_version, planned
            records.written.record(planned.results)
        else:
            records.blocked[self._key] = None
            return None
        spelt = spell_allocation(stored.metadata, stored.claim.spec, planned, inventory.classes, self._context.now)
        return self._status(stored, {"allocation": spelt, "reservedFor": consumers})

    @staticmethod
    def _status(stored: StoredClaim, status: Json) -> Write:
        return writes.merge(CLAIM, stored.metadata, {"status": status}, "status")

    def failed(self, write: Write, failure: Failure) -> None:
        if failure.refused:
            self._settle()
            self._records.freed()
            for pod in self.ready:
                warn(self._context, pod, Code.DEVICE_CLAIM, f"a write to {write.name} was refused: {failure.message}")


class Extending(Subject):
    """Makes the claim behind a pod's extended resources, and names it in the pod's status."""

    def __init__(self, context: Context, pod: Claimant) -> None:
        super().__init__()
        self._context = context
        self._inventory = context.engine.plugins.devices.inventory
        self._pod = pod

    def sync(self) -> Lane | None:
        return Lane.UNDER_WAY

    def next_write(self) -> Write | None:
        pod, inventory = self._pod, self._inventory
        shape, meta = pod.facts.pod.shape, pod.facts.metadata
        if not pod.target or any(not use.name for use in pod.facts.pod.devices):
            return None
        if not (key := inventory.extended.get(pod.uid)):
            need = extended_need(inventory, shape, pod.target)
            return need and writes.create(CLAIM, extended_claim(meta, need.spec))
        mappings = [
            {"containerName": each.container, "resourceName": each.resource, "requestName": each.option.name}
            for each in backed_requests(inventory, shape, pod.target)
        ]
        status = {"resourceClaimName": key.partition("/")[2], "requestMappings": mappings}
        return writes.merge(kinds.POD, meta, {"status": {"extendedResourceClaimStatus": status}}, "status")

    def failed(self, write: Write, failure: Failure) -> None:
        if failure.refused:
            message = f"a write for its extended resources was refused: {failure.message}"
            warn(self._context, self._pod, Code.DEVICE_CLAIM, message)
