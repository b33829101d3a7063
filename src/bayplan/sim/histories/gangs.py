"""The histories of Volcano's Jobs and of PodGroups. They have no Workload, so they run and use what their pods do."""

from contextlib import suppress
from dataclasses import dataclass, field

import msgspec

from bayplan.controllers.catalog import READERS
from bayplan.frontends.podgroups.coscheduling import POD_GROUP
from bayplan.frontends.volcano import keys as volcano
from bayplan.jobs.gang_names import gang_name
from bayplan.model.clock import Millis
from bayplan.model.quantity import Sums
from bayplan.model.queues import FlavorResource
from bayplan.objects.bodies import at, controller_of, holds
from bayplan.objects.defaulting import MissingReference
from bayplan.objects.meta import Json, Kind
from bayplan.objects.pod_facts import PodFacts, read_pod
from bayplan.plugins.shares import on_node, requests_with_shares
from bayplan.sim.histories.job import Held, JobHistory
from bayplan.sim.histories.ledger import Ledger
from bayplan.sim.kubelets import is_running
from bayplan.sim.owners import named_owners
from bayplan.sim.parents import parent_of
from bayplan.sim.simulation import Simulation


@dataclass(slots=True, eq=False)
class _PodsHeld:
    """What the pods of one job have on nodes."""

    by_pod: dict[str, Held] = field(default_factory=dict)
    total: Sums[FlavorResource] = field(default_factory=Sums)
    evicted_at: Millis | None = None  # when one of them last was


@dataclass(slots=True, eq=False)
class _Group:
    """One use of a PodGroup's name, by pods that no queued job owns."""

    uid: str  # of its first pod, and so of its history
    held: _PodsHeld = field(default_factory=_PodsHeld)
    live: set[str] = field(default_factory=set)  # the uids of its pods that have not ended
    staying: set[str] = field(default_factory=set)  # those of them that are not being deleted
    controllers: set[str] = field(default_factory=set)  # the uids of its pods' controllers


class GangHistories:
    def __init__(self, simulation: Simulation, ledger: Ledger) -> None:
        self._simulation = simulation
        self._store = simulation.store
        self._ledger = ledger
        self._by_pods: dict[str, _PodsHeld] = {}  # by uid, the Volcano Jobs that have not ended
        self._groups: dict[tuple[Kind, str], _Group] = {}  # the latest of each name
        self._group_of: dict[str, _Group] = {}  # by the uid of each live pod

    def note_volcano_job(self, body: Json, *, born: bool) -> None:
        over, uid = at(body, "status", "state", "phase") in volcano.ENDED, body["metadata"]["uid"]
        if born and not over:
            job, life = READERS[volcano.JOB](msgspec.json.encode(body)), self._ledger.open(volcano.JOB, body, None)
            sets = [{"count": task.replicas, "template": job.pod_template(task)} for task in job.spec.tasks]
            life.queue = job.spec.queue
            life.ask_for(self._ledger.pod_sets(sets, job.metadata.namespace))
            with suppress(MissingReference):
                life.priority = self._simulation.controller.context.defaults.priority(job.spec.priority_class_name)
            self._by_pods[uid] = _PodsHeld()
        elif over and uid in self._by_pods:
            del self._by_pods[uid]
            self._ledger.end(self._ledger.lives[uid])

    def counted_under(self, pod: str) -> str:
        """The key in `lives` for the pod of this uid: its PodGroup's, or else its own."""
        return group.uid if (group := self._group_of.get(pod)) else pod

    def note_pod(self, pod: Json, *, born: bool, over: bool) -> bool:
        """Returns False if it is of no Volcano Job, and has joined no group."""
        if self._by_pods and (job := controller_of(pod).get("uid", "")) in self._by_pods:
            self._pod_of_job(pod, self._ledger.lives[job], self._by_pods[job], born=born, over=over)
        elif group := self._group_of.get(pod["metadata"]["uid"]):
            self._pod_of_group(pod, group, born=born, over=over)
        else:
            return False
        return True

    def join_group(self, pod: Json) -> bool:
        """Returns False if the pod names no group. A group is as large as the most pods that it has had at once."""
        uid, tracked = pod["metadata"]["uid"], self._simulation.controller.registry.pods.get(pod["metadata"]["uid"])
        if not (tracked and (name := _group_name(pod, facts := tracked.facts))):
            return False
        group, controller = self._groups.get(name), controller_of(pod).get("uid", uid)
        ended = group and self._ledger.lives[group.uid].ended
        if not group or not (controller in group.controllers or ended in (None, self._store.now)):
            group = self._groups[name] = _Group(uid)
            begun = self._ledger.open(name[0], pod, None)
            begun.name, begun.priority = name[1], facts.priority
        life, self._group_of[uid] = self._ledger.lives[group.uid], group
        life.ended, life.pod, life.priority = None, tracked, min(life.priority, facts.priority)
        life.limit_to(pod["spec"].get("activeDeadlineSeconds"))
        group.controllers.add(controller)
        group.live.add(uid)
        group.staying.add(uid)
        if len(group.staying) > life.pods:
            life.ask_also(1, facts.pod)
        return True

    def _pod_of_group(self, pod: Json, group: _Group, *, born: bool, over: bool) -> None:
        life, uid = self._ledger.lives[group.uid], pod["metadata"]["uid"]
        if life.pod and life.pod.task:
            life.queue = life.pod.task.queue or life.queue
        if life.runs and life.runs[-1].end == self._store.now and not life.runs[-1].evicted:
            life.runs[-1].end = None  # pods that follow others at once are of the same run
        self._pod_of_job(pod, life, group.held, born=born, over=over)
        if over or "deletionTimestamp" in pod["metadata"]:
            group.staying.discard(uid)
        if over:
            group.live.remove(uid)
            del self._group_of[uid]
        if not group.live:
            self._ledger.end(life)
            life.pod = None
        elif not group.held.by_pod:
            self._ledger.stop(life, evicted=False)

    def _pod_of_job(self, pod: Json, life: JobHistory, held: _PodsHeld, *, born: bool, over: bool) -> None:
        uid, now = pod["metadata"]["uid"], self._store.now
        if over and uid in held.by_pod:
            held.total.add({key: -amount for key, amount in held.by_pod.pop(uid).items()})
            if holds(pod, "DisruptionTarget"):
                held.evicted_at = now
            self._ledger.use(life, held.total.positive())
            if not held.by_pod and held.evicted_at == now:
                self._ledger.stop(life, evicted=True)
        elif not over and uid not in held.by_pod and (pod["spec"].get("nodeName") or is_running(pod)):
            context, facts = self._simulation.controller.context, read_pod(msgspec.json.encode(pod))
            requests = requests_with_shares(on_node(facts.pod, facts.node), context.engine.plugins, context.settings)
            held.by_pod[uid] = {("", name): size for name, size in requests}
            held.total.add(held.by_pod[uid])
            self._ledger.start(life, held.total.positive(), born=born)


def _group_name(pod: Json, facts: PodFacts) -> tuple[Kind, str] | None:
    """A group that Volcano's controller makes for the pods of one owner goes by that owner's name."""
    meta = facts.metadata
    if name := gang_name(meta, facts.group):
        return POD_GROUP, f"{meta.namespace}/{name}"
    if facts.scheduler != volcano.VOLCANO or not (owner := meta.controller):
        return None
    return parent_of(pod) or next(named_owners(pod), (POD_GROUP, f"{meta.namespace}/{owner.name}"))
