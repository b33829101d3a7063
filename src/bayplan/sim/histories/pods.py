"""The histories of pods that are part of no job."""

from bayplan.controllers.job.charges import may_share_cards
from bayplan.model.cards import gpus_in
from bayplan.model.pod import Pod
from bayplan.objects import kinds
from bayplan.objects.bodies import holds
from bayplan.objects.meta import Json
from bayplan.plugins.shares import on_node
from bayplan.sim.histories.job import Held, JobHistory
from bayplan.sim.histories.ledger import Ledger
from bayplan.sim.simulation import Simulation


class PodHistories:
    def __init__(self, simulation: Simulation, ledger: Ledger) -> None:
        self._simulation = simulation
        self._store = simulation.store
        self._ledger = ledger
        self._live: dict[str, JobHistory] = {}  # by uid

    def begin(self, pod: Json) -> None:
        meta, spec = pod["metadata"], pod["spec"]
        life = self._live[meta["uid"]] = self._ledger.open(kinds.POD, pod, None)
        life.priority = spec.get("priority", 0)
        life.ask_for(self._ledger.pod_sets([{"template": {"spec": spec}}], meta["namespace"]))
        life.limit_to(spec.get("activeDeadlineSeconds"))

    def note_pod(self, pod: Json, *, born: bool, over: bool) -> None:
        uid = pod["metadata"]["uid"]
        if not (life := self._live.get(uid)):
            return
        if life.pod and life.pod.task:
            life.queue = life.pod.task.queue or life.queue
        if over:
            self._ledger.stop(life, evicted=holds(pod, "DisruptionTarget"))
            self._ledger.end(life)
            life.pod = None
            del self._live[uid]
        elif not life.runs and (tracked := self._simulation.controller.registry.pods.get(uid)):
            life.pod = tracked
            if node := pod["spec"].get("nodeName") or tracked.node:
                self._ledger.start(life, self._held_by(life, tracked.facts.pod, node), born=born)

    def _held_by(self, life: JobHistory, pod: Pod, node: str) -> Held:
        """What a pod with no queue has of its node."""
        context = self._simulation.controller.context
        if not may_share_cards(pod, context):
            return {("", name): size for name, size in pod.shape.requests}
        requests = context.view.requests_with_shares(on_node(pod, node))
        life.gpus = gpus_in(requests)
        return {("", name): size for name, size in requests}
