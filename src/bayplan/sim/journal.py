"""What happened to each job, noted as the store changes."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import TypeAlias

import msgspec

from bayplan.controllers.autoscaling import placeholder_pods as placeholders
from bayplan.controllers.catalog import READERS
from bayplan.controllers.job.charges import in_flavors, may_share_cards
from bayplan.controllers.job.workload_builder import BuiltWorkload, WorkloadBuilder
from bayplan.controllers.pod.state import TrackedPod
from bayplan.frontends.kueue import labels
from bayplan.frontends.podgroups.coscheduling import POD_GROUP
from bayplan.frontends.users import recorded_user
from bayplan.frontends.volcano import keys as volcano
from bayplan.jobs.gang_names import gang_name
from bayplan.jobs.kinds import JOB_KINDS
from bayplan.jobs.leader_worker_set import WORKLOAD_INDEX
from bayplan.model.cards import gpus_in
from bayplan.model.clock import SECOND, Millis
from bayplan.model.pod import Pod
from bayplan.model.quantity import Amount, Sums, is_gpu, per_pod, quota_amount
from bayplan.model.queues import FlavorResource
from bayplan.model.workload import Usage
from bayplan.objects import kinds
from bayplan.objects.bodies import at, controller_of, holds, key_of, label
from bayplan.objects.defaulting import MissingReference
from bayplan.objects.errors import FieldError
from bayplan.objects.meta import Json, Kind
from bayplan.objects.pod_facts import FINISHED_PHASES, read_pod
from bayplan.objects.times import parse_time
from bayplan.plugins.shares import on_node, requests_with_shares
from bayplan.sim.kubelets import is_running
from bayplan.sim.owners import named_owners
from bayplan.sim.simulation import Simulation
from bayplan.sim.trace_job import TraceJob

_Held: TypeAlias = Mapping[FlavorResource, Amount]
_NOTHING: _Held = {}


@dataclass(slots=True, eq=False)
class JobRun:
    """One run of a job, from its admission to its end or eviction."""

    start: Millis
    end: Millis | None = None
    evicted: bool = False


@dataclass(slots=True, eq=False)
class JobHistory:
    """The history of a queued job, a PodGroup, or a pod with no queue."""

    kind: Kind
    name: str  # namespace/name
    submitted: Millis
    local_queue: str | None
    queue: str | None = None  # the ClusterQueue that last admitted it, or its application's queue
    pod: TrackedPod | None = None
    priority: int = 0
    was_running: bool = False  # in the input, so its wait is not the simulation's doing
    runs: list[JobRun] = field(default_factory=list)
    usage: list[tuple[Millis, _Held]] = field(default_factory=list)  # each holds until the next
    ended: Millis | None = None
    user: str = ""  # empty where none was recorded
    pods: int = 0
    requests: dict[str, int] = field(default_factory=dict)  # over all its pods
    pod_sets: list[tuple[int, Pod]] = field(default_factory=list)  # a count and a pod each
    gpus: Amount | None = None  # if it shares cards: what it was last given, since that depends on their size
    limit: Millis | None = None
    traced: TraceJob | None = None  # what a trace said of it

    def twin(self, name: str, submitted: Millis) -> "JobHistory":
        """The history of a new job that asks for the same."""
        twin = JobHistory(self.kind, name, submitted, self.local_queue, priority=self.priority, requests=self.requests)
        twin.user, twin.pods, twin.limit, twin.pod_sets = self.user, self.pods, self.limit, self.pod_sets
        return twin

    def ask_for(self, pod_sets: Iterable[tuple[int, Pod]]) -> None:
        self.pods, self.requests, self.pod_sets = 0, {}, []
        for count, pod in pod_sets:
            self.ask_also(count, pod)

    def ask_also(self, count: int, pod: Pod) -> None:
        self.pod_sets.append((count, pod))
        self.pods += count
        for resource, size in pod.shape.requests:
            self.requests[resource] = self.requests.get(resource, 0) + count * size

    def ask_as(self, built: BuiltWorkload) -> None:
        """For a job that has no Workload object. A template that cannot be read has no containers."""
        sets = zip(built.spec.pod_sets, built.templates, strict=True)
        self.ask_for((each.count, pod) for each, pod in sets if pod.shape.containers)
        self.limit_to(built.spec.maximum_execution_time_seconds)
        self.priority = built.workload.priority

    def limit_to(self, seconds: int | None) -> None:
        if seconds:
            self.limit = min(self.limit or seconds * SECOND, seconds * SECOND)

    @property
    def running(self) -> bool:
        return bool(self.runs) and self.runs[-1].end is None


@dataclass(slots=True, eq=False)
class _PodsHeld:
    """What the pods of one job have on nodes."""

    by_pod: dict[str, _Held] = field(default_factory=dict)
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


class Journal:
    def __init__(self, simulation: Simulation) -> None:
        self._simulation = simulation
        self._store = simulation.store
        self.lives: dict[str, JobHistory] = {}  # by the uid of what its user made
        self._by_pods: dict[str, _PodsHeld] = {}  # by uid, the Volcano Jobs that have not ended
        self._groups: dict[str, _Group] = {}  # the latest of each namespace/name
        self._group_of: dict[str, _Group] = {}  # by the uid of each live pod
        self.last_change = self._store.now
        self.started = 0
        self._store.listen(self._observe, kinds.POD, kinds.WORKLOAD, volcano.JOB, *JOB_KINDS)

    def _observe(self, kind: Kind, old: Json | None, new: Json | None) -> None:
        body = new or old
        assert body
        if kind is kinds.POD:
            self._pod(body, born=not old, gone=not new)
        elif kind in JOB_KINDS and (not old or not new or old.get("status") is not new.get("status")):
            self._job(kind, body, born=not old, gone=not new)
        elif kind is volcano.JOB:
            self._volcano_job(body, born=not old)
        elif kind is kinds.WORKLOAD and new:
            self._workload(new, born=not old)
        elif kind is kinds.WORKLOAD and (life := self.lives.get(body["metadata"]["uid"])):
            self.end(life)

    def _job(self, kind: Kind, job: Json, *, born: bool, gone: bool) -> None:
        meta = job["metadata"]
        if kind is kinds.JOB:
            over, queue = holds(job, "Complete", "Failed"), label(job, labels.QUEUE)
        else:
            read = JOB_KINDS[kind].read(msgspec.json.encode(job))
            over, queue = bool(read.outcome), "" if read.exempt else read.queue
        if born and not over and queue and not any(owner in JOB_KINDS for owner, _ in named_owners(job)):
            deadline = (
                job["spec"].get("activeDeadlineSeconds") if kind is kinds.JOB else (read.run_limit or 0) // SECOND
            )
            self._begin(kind, job, f"{meta['namespace']}/{queue}").limit_to(deadline)
        elif (over or gone) and (life := self.lives.get(meta["uid"])):
            if not (life.pods or life.runs):  # it may have ended before its Workload was made
                context, read = self._simulation.controller.context, JOB_KINDS[kind].read(msgspec.json.encode(job))
                life.ask_as(WorkloadBuilder(context, read, None).read("", 0, ()))
            self.end(life)

    def _volcano_job(self, body: Json, *, born: bool) -> None:
        """It has no Workload, so it runs and uses what its pods do."""
        over, uid = at(body, "status", "state", "phase") in volcano.ENDED, body["metadata"]["uid"]
        if born and not over:
            job, life = READERS[volcano.JOB](msgspec.json.encode(body)), self._begin(volcano.JOB, body, None)
            sets = [{"count": task.replicas, "template": job.pod_template(task)} for task in job.spec.tasks]
            life.queue = job.spec.queue
            life.ask_for(self._pod_sets(sets, job.metadata.namespace))
            with suppress(MissingReference):
                life.priority = self._simulation.controller.context.defaults.priority(job.spec.priority_class_name)
            self._by_pods[uid] = _PodsHeld()
        elif over and uid in self._by_pods:
            del self._by_pods[uid]
            self.end(self.lives[uid])

    def counted_under(self, pod: str) -> str:
        """The key in `lives` for the pod of this uid: its PodGroup's, or else its own."""
        return group.uid if (group := self._group_of.get(pod)) else pod

    def _join_group(self, pod: Json) -> bool:
        """Returns False if the pod names no group. A group is as large as the most pods that it has had at once."""
        uid, tracked = pod["metadata"]["uid"], self._simulation.controller.registry.pods.get(pod["metadata"]["uid"])
        if not (tracked and (name := gang_name(tracked.facts.metadata, tracked.facts.group))):
            return False
        facts, key = tracked.facts, f"{tracked.facts.metadata.namespace}/{name}"
        group, controller = self._groups.get(key), controller_of(pod).get("uid", uid)
        if not group or not (controller in group.controllers or self.lives[group.uid].ended in (None, self._store.now)):
            group = self._groups[key] = _Group(uid)
            begun = self._begin(POD_GROUP, pod, None)
            begun.name, begun.priority = key, facts.priority
        life, self._group_of[uid] = self.lives[group.uid], group
        life.ended, life.pod, life.priority = None, tracked, min(life.priority, facts.priority)
        life.limit_to(pod["spec"].get("activeDeadlineSeconds"))
        group.controllers.add(controller)
        group.live.add(uid)
        group.staying.add(uid)
        if len(group.staying) > life.pods:
            life.ask_also(1, facts.pod)
        return True

    def _pod_of_group(self, pod: Json, group: _Group, *, born: bool, over: bool) -> None:
        life, uid = self.lives[group.uid], pod["metadata"]["uid"]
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
            self.end(life)
            life.pod = None
        elif not group.held.by_pod:
            self.stop(life, evicted=False)

    def _pod_of_job(self, pod: Json, life: JobHistory, held: _PodsHeld, *, born: bool, over: bool) -> None:
        uid, now = pod["metadata"]["uid"], self._store.now
        if over and uid in held.by_pod:
            held.total.add({key: -amount for key, amount in held.by_pod.pop(uid).items()})
            if holds(pod, "DisruptionTarget"):
                held.evicted_at = now
            self._use(life, held.total.positive())
            if not held.by_pod and held.evicted_at == now:
                self.stop(life, evicted=True)
        elif not over and uid not in held.by_pod and (pod["spec"].get("nodeName") or is_running(pod)):
            context, facts = self._simulation.controller.context, read_pod(msgspec.json.encode(pod))
            requests = requests_with_shares(on_node(facts.pod, facts.node), context.engine.plugins, context.settings)
            held.by_pod[uid] = {("", name): size for name, size in requests}
            held.total.add(held.by_pod[uid])
            self.start(life, held.total.positive(), born=born)

    def _workload(self, workload: Json, *, born: bool) -> None:
        meta, spec, status = workload["metadata"], workload["spec"], workload.get("status", {})
        finished = holds(workload, "Finished")
        life = self._owner(meta) or self.lives.get(meta["uid"])
        if born and finished:
            return
        if not life:
            if not born:
                return
            life = self._begin(kinds.WORKLOAD, workload, f"{meta['namespace']}/{spec.get('queueName', '')}")
            if len(owners := list(named_owners(workload))) == 1 and owners[0][0] not in JOB_KINDS:
                life.kind, life.name = owners[0]
                if (group := meta.get("annotations", {}).get(WORKLOAD_INDEX)) is not None:
                    life.name += f"-{group}"
            life.user = life.user or self._owners_user(workload)
        life.priority = spec.get("priority", 0)
        if born or not life.pods:
            life.ask_for(self._pod_sets(spec["podSets"], meta["namespace"]))
            life.limit_to(spec.get("maximumExecutionTimeSeconds"))
        if finished:
            self.end(life)
        elif life.ended is not None:
            return
        elif "admission" not in status or holds(workload, "Evicted"):
            # Being stopped at its own time limit is how a job ends, and not something that was done to it.
            self.stop(life, evicted=spec.get("active", True))
        else:
            life.queue = status["admission"]["clusterQueue"]
            held = _quota_held(workload)
            if shares := self._shares(life, status["admission"]["podSetAssignments"]):
                life.gpus = sum(shares.values())
                held |= {} if any(is_gpu(name) for _, name in held) else {("", name): n for name, n in shares.items()}
            self.start(life, held, born=born)

    def _shares(self, life: JobHistory, grants: Sequence[Json]) -> Mapping[str, Amount]:
        """The GPUs of a job that claims or shares cards, which its quota may count otherwise or not at all."""
        context, total = self._simulation.controller.context, Sums[str]()
        if any(may_share_cards(pod, context) for _, pod in life.pod_sets):
            known = context.view.layout.flavors
            for (count, pod), grant in zip(life.pod_sets, grants, strict=False):
                flavors = (known[name] for name in grant.get("flavors", {}).values() if name in known)
                requests = context.view.requests_with_shares(in_flavors(pod, flavors))
                total.add({name: count * n for name, n in requests if is_gpu(name)})
        return total.positive()

    def _pod(self, pod: Json, *, born: bool, gone: bool) -> None:
        meta, node = pod["metadata"], pod["spec"].get("nodeName")
        if placeholders.LABEL in meta.get("labels", ()):
            return
        over = gone or pod["status"]["phase"] in FINISHED_PHASES
        if self._by_pods and (job := controller_of(pod).get("uid", "")) in self._by_pods:
            self._pod_of_job(pod, self.lives[job], self._by_pods[job], born=born, over=over)
        elif born and not over and not self._owner(meta):
            counted = labels.QUEUE in meta.get("labels", ()) or (
                node and labels.WORKLOAD in meta.get("annotations", ())
            )
            if not (counted or self._join_group(pod)):
                begun = self._begin(kinds.POD, pod, None)
                begun.priority = pod["spec"].get("priority", 0)
                begun.ask_for(self._pod_sets([{"template": {"spec": pod["spec"]}}], meta["namespace"]))
                begun.limit_to(pod["spec"].get("activeDeadlineSeconds"))
        if group := self._group_of.get(meta["uid"]):
            self._pod_of_group(pod, group, born=born, over=over)
            return
        if not (life := self.lives.get(meta["uid"])) or life.kind is POD_GROUP:
            return
        if life.pod and life.pod.task:
            life.queue = life.pod.task.queue or life.queue
        if over:
            self.stop(life, evicted=holds(pod, "DisruptionTarget"))
            self.end(life)
            life.pod = None
        elif not life.runs and (tracked := self._simulation.controller.registry.pods.get(meta["uid"])):
            life.pod = tracked
            if node := node or tracked.node:
                self.start(life, self._held_by(life, tracked.facts.pod, node), born=born)

    def _held_by(self, life: JobHistory, pod: Pod, node: str) -> _Held:
        """What a pod with no queue has of its node."""
        context = self._simulation.controller.context
        if not may_share_cards(pod, context):
            return {("", name): size for name, size in pod.shape.requests}
        requests = context.view.requests_with_shares(on_node(pod, node))
        life.gpus = gpus_in(requests)
        return {("", name): size for name, size in requests}

    def _pod_sets(self, pod_sets: Iterable[Json], namespace: str) -> list[tuple[int, Pod]]:
        """Empty for a job whose templates cannot be read; its reasons say why."""
        read = self._simulation.controller.context.templates.read
        with suppress(FieldError, MissingReference):
            return [
                (each.get("count", 1), read(msgspec.json.encode(each["template"]), namespace)[0]) for each in pod_sets
            ]
        return []

    def _owners_user(self, workload: Json) -> str:
        """The user of the pods, or of the parent, that a Workload was made for."""
        owners = (self._store.objects.get(kind, {}).get(key) for kind, key in named_owners(workload))
        return next((recorded_user(owner["metadata"].get("annotations", {})) for owner in owners if owner), "")

    def _owner(self, meta: Json) -> JobHistory | None:
        uids = (owner.get("uid") for owner in meta.get("ownerReferences", ()) if owner.get("kind") != "Pod")
        return next((self.lives[uid] for uid in uids if uid in self.lives), None)

    def _begin(self, kind: Kind, body: Json, local_queue: str | None) -> JobHistory:
        meta, now = body["metadata"], self._store.now
        submitted = min(now, parse_time(meta["creationTimestamp"])) if meta["creationTimestamp"] else now
        life = JobHistory(kind, key_of(body), submitted, local_queue)
        life.user = recorded_user(meta.get("annotations", {}))
        if traced := self._simulation.traced.pop(meta["uid"], None):
            life.name, life.traced = f"{traced.namespace}/{traced.name}", traced
        self.begin(meta["uid"], life)
        return life

    def begin(self, uid: str, life: JobHistory) -> None:
        self.lives[uid] = life
        self.last_change = self._store.now

    def start(self, life: JobHistory, usage: _Held, *, born: bool = False) -> None:
        if not life.running:
            self.started += not life.runs
            life.was_running |= born
            life.runs.append(JobRun(self._store.now))
        self._use(life, usage)

    def stop(self, life: JobHistory, *, evicted: bool) -> None:
        if life.running:
            life.runs[-1].end, life.runs[-1].evicted = self._store.now, evicted
            self.last_change = self._store.now
            self._use(life, _NOTHING)

    def end(self, life: JobHistory) -> None:
        self.stop(life, evicted=False)
        if life.ended is None:
            life.ended = self.last_change = self._store.now

    def _use(self, life: JobHistory, usage: _Held) -> None:
        if not life.usage or life.usage[-1][1] != usage:
            life.usage.append((self._store.now, usage))
            self.last_change = self._store.now


def _quota_held(workload: Json) -> Usage:
    status = workload["status"]
    asked = {each.get("name", "main"): each.get("count", 1) for each in workload["spec"]["podSets"]}
    done = {each["name"]: each["count"] for each in status.get("reclaimablePods", ())}
    usage: Usage = {}
    for grant in status["admission"]["podSetAssignments"]:
        name = grant.get("name", "main")
        count = grant.get("count", asked.get(name, 0))
        left = max(0, min(count, asked.get(name, 0) - done.get(name, 0)))
        for resource, quantity in grant.get("resourceUsage", {}).items():
            fr = (grant.get("flavors", {}).get(resource, ""), resource)
            usage[fr] = usage.get(fr, 0) + per_pod(quota_amount(resource, quantity), max(1, count)) * left
    return usage
