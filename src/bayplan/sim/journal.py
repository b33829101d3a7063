"""What happened to each job, noted as the store changes."""

from bayplan.controllers.autoscaling import placeholder_pods as placeholders
from bayplan.frontends.kueue import labels
from bayplan.frontends.volcano import keys as volcano
from bayplan.jobs.kinds import JOB_KINDS
from bayplan.objects import kinds
from bayplan.objects.meta import Json, Kind
from bayplan.objects.pod_facts import FINISHED_PHASES
from bayplan.sim.histories.gangs import GangHistories
from bayplan.sim.histories.ledger import Ledger
from bayplan.sim.histories.pods import PodHistories
from bayplan.sim.histories.queued import QueuedHistories
from bayplan.sim.simulation import Simulation


class Journal(Ledger):
    def __init__(self, simulation: Simulation) -> None:
        super().__init__(simulation)
        self._queued = QueuedHistories(simulation, self)
        self._pods = PodHistories(simulation, self)
        self.gangs = GangHistories(simulation, self)
        self._store.listen(self._observe, kinds.POD, kinds.WORKLOAD, volcano.JOB, *JOB_KINDS)

    def _observe(self, kind: Kind, old: Json | None, new: Json | None) -> None:
        body = new or old
        assert body
        if kind is kinds.POD:
            self._pod(body, born=not old, gone=not new)
        elif kind in JOB_KINDS and (not old or not new or old.get("status") is not new.get("status")):
            self._queued.note_job(kind, body, born=not old, gone=not new)
        elif kind is volcano.JOB:
            self.gangs.note_volcano_job(body, born=not old)
        elif kind is kinds.WORKLOAD and new:
            self._queued.note_workload(new, born=not old)
        elif kind is kinds.WORKLOAD and (life := self.lives.get(body["metadata"]["uid"])):
            self.end(life)

    def _pod(self, pod: Json, *, born: bool, gone: bool) -> None:
        meta = pod["metadata"]
        if placeholders.LABEL in meta.get("labels", ()):
            return
        over = gone or pod["status"]["phase"] in FINISHED_PHASES
        if born and not (over or self.of_owner(meta) or _has_workload(pod) or self.gangs.join_group(pod)):
            self._pods.begin(pod)
        if not self.gangs.note_pod(pod, born=born, over=over):
            self._pods.note_pod(pod, born=born, over=over)


def _has_workload(pod: Json) -> bool:
    meta, bound = pod["metadata"], bool(pod["spec"].get("nodeName"))
    return labels.QUEUE in meta.get("labels", ()) or (bound and labels.WORKLOAD in meta.get("annotations", ()))
