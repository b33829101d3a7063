"""Runs the plugins' preparers. No pod of a gang is bound until all of its pods are prepared."""

from bayplan.controllers.context import Context
from bayplan.controllers.dra.preparer import DevicePreparer
from bayplan.controllers.hami.preparer import HamiPreparer
from bayplan.controllers.pod.numa_bind_gate import Turn
from bayplan.controllers.pod.preparer import Claimant, Preparer
from bayplan.controllers.volumes.preparer import VolumePreparer
from bayplan.model.node import Node
from bayplan.model.pod import Pod
from bayplan.model.refusals import Refusal
from bayplan.objects.meta import Encoded, Kind

PREPARERS: tuple[type[Preparer], ...] = (
    VolumePreparer,  # first: volumes can take minutes and then fail, and no device should be allocated in vain
    DevicePreparer,
    HamiPreparer,
)


class _Gang:
    """A gang's pods that have allocations and are not bound, while some of them are not ready."""

    def __init__(self) -> None:
        self.unready: set[Claimant] = set()
        self.waiting: dict[Claimant, None] = {}


class Preparations:
    def __init__(self, context: Context) -> None:
        self._all = [each(context) for each in PREPARERS]
        self.by_kind: dict[Kind, Preparer] = {kind: each for each in self._all for kind in each.plugin.readers}
        self._unready: dict[str, _Gang] = {}  # by gang
        self._gangs: dict[Claimant, str] = {}

    def concern(self, pod: Pod) -> bool:
        return any(each.plugin.concerns(pod) for each in self._all)

    def put_node(self, name: str, node: Node | None, data: Encoded) -> bool:
        changes = [preparer.put_node(name, node, data) for preparer in self._all]
        return any(changes)

    def load(self) -> None:
        for preparer in self._all:
            preparer.load()

    def observe(self, pod: Claimant) -> Refusal | None:
        refusals = [preparer.observe(pod) for preparer in self._preparers(pod)]
        return next(filter(None, refusals), None)

    def begin(self, pod: Claimant, gang: str) -> None:
        if self.concern(pod.facts.pod):
            self._gangs[pod] = gang
            self._unready.setdefault(gang, _Gang()).unready.add(pod)

    def turn(self, pod: Claimant, gang: str) -> Turn:
        if not (state := self._unready.get(gang)):
            return Turn.GO
        if pod in state.unready:
            for preparer in self._preparers(pod):
                if (turn := preparer.pre_bind(pod)) is not Turn.GO:
                    return turn
            self._ready(pod, gang)
        if state.unready:
            state.waiting[pod] = None
        return Turn.WAIT if state.unready else Turn.GO

    def last_turn(self, pod: Claimant) -> Turn:
        for preparer in self._all if pod in self._gangs else ():
            if (turn := preparer.last_turn(pod)) is not Turn.GO:
                return turn
        return Turn.GO

    def annotations(self, pod: Claimant) -> dict[str, str]:
        preparers = self._all if pod in self._gangs else ()
        return {key: value for preparer in preparers for key, value in preparer.annotations(pod).items()}

    def end(self, pod: Claimant) -> None:
        if (gang := self._gangs.pop(pod, None)) is not None:
            self._ready(pod, gang)
            for preparer in self._all:
                preparer.end(pod)

    def _ready(self, pod: Claimant, gang: str) -> None:
        if state := self._unready.get(gang):
            state.unready.discard(pod)
            if not state.unready:
                for other in self._unready.pop(gang).waiting:
                    other.touch()

    def _preparers(self, pod: Claimant) -> list[Preparer]:
        return [preparer for preparer in self._all if preparer.plugin.concerns(pod.facts.pod)]
