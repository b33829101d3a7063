"""Volumes and devices are made ready before a pod is bound, and for a whole gang before any of it is."""

from bayplan.controllers.context import Context
from bayplan.controllers.dra.preparer import DevicePreparer
from bayplan.controllers.pod.claimants import Claimant, Preparer
from bayplan.controllers.pod.numa_bind_gate import Turn
from bayplan.controllers.volumes.preparer import VolumePreparer
from bayplan.model.refusals import Refusal
from bayplan.objects.meta import Kind
from bayplan.placement.supplies import Supply
from bayplan.plugins.dra.objects import catalog as devices
from bayplan.plugins.volumes.objects import catalog as volumes


class _Party:
    """A gang's pods that have allocations and are not bound, while some of them are not ready."""

    def __init__(self) -> None:
        self.unready: set[Claimant] = set()
        self.waiting: dict[Claimant, None] = {}


class Preparations:
    def __init__(self, context: Context) -> None:
        node_cache = context.engine.cache.node_cache
        of_volumes, of_devices = VolumePreparer(context), DevicePreparer(context)
        self._pairs: tuple[tuple[Supply, Preparer], ...] = (
            (node_cache.volumes, of_volumes),
            (node_cache.devices, of_devices),
        )
        self.by_kind: dict[Kind, Preparer] = {
            **dict.fromkeys(volumes.READERS, of_volumes),
            **dict.fromkeys(devices.READERS, of_devices),
        }
        self.concern = node_cache.claims_matter
        self._parties: dict[str, _Party] = {}  # by gang
        self._gangs: dict[Claimant, str] = {}

    def load(self) -> None:
        for _, preparer in self._pairs:
            preparer.load()

    def observe(self, pod: Claimant) -> Refusal | None:
        refusals = [preparer.observe(pod) for preparer in self._preparers(pod)]
        return next(filter(None, refusals), None)

    def begin(self, pod: Claimant, gang: str) -> None:
        if self.concern(pod.facts.pod):
            self._gangs[pod] = gang
            self._parties.setdefault(gang, _Party()).unready.add(pod)

    def turn(self, pod: Claimant, gang: str) -> Turn:
        if not (party := self._parties.get(gang)):
            return Turn.GO
        if pod in party.unready:
            # Volumes first: they can take minutes and then fail, and no device should be allocated in vain.
            for preparer in self._preparers(pod):
                if (turn := preparer.turn(pod)) is not Turn.GO:
                    return turn
            self._ready(pod, gang)
        if party.unready:
            party.waiting[pod] = None
        return Turn.WAIT if party.unready else Turn.GO

    def end(self, pod: Claimant) -> None:
        if (gang := self._gangs.pop(pod, None)) is not None:
            self._ready(pod, gang)
            for _, preparer in self._pairs:
                preparer.end(pod)

    def _ready(self, pod: Claimant, gang: str) -> None:
        if party := self._parties.get(gang):
            party.unready.discard(pod)
            if not party.unready:
                for other in self._parties.pop(gang).waiting:
                    other.touch()

    def _preparers(self, pod: Claimant) -> list[Preparer]:
        return [preparer for supply, preparer in self._pairs if supply.concerns(pod.facts.pod)]
