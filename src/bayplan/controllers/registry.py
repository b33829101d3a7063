"""Which pods and Workloads belong to which job."""

from collections.abc import Callable
from functools import partial

from bayplan.controllers.beside_kueue.checked_job import CheckedJob
from bayplan.controllers.context import Context
from bayplan.controllers.explain.reasons import Explained
from bayplan.controllers.frontends.controller import PodGang, PodOwner
from bayplan.controllers.frontends.registry import FRONT_ENDS, named_front_ends
from bayplan.controllers.job.excess import SIDECARS
from bayplan.controllers.job.pod_groups import PodGroups, engine_key, made_of_pods
from bayplan.controllers.job.queued_pods import QueuedPods
from bayplan.controllers.job.steps import QueuedJob
from bayplan.controllers.pod.numa_bind_gate import NumaBindGate
from bayplan.controllers.pod.prebind import Preparations
from bayplan.controllers.pod.state import OwningGang, TrackedPod
from bayplan.controllers.statuses import Statuses
from bayplan.controllers.unwatched import Unwatched
from bayplan.frontends.kueue import labels
from bayplan.frontends.kueue.own_check import is_checked
from bayplan.frontends.kueue.workloads import StoredWorkload
from bayplan.jobs.base import Job
from bayplan.jobs.hold import hold_on, is_held
from bayplan.jobs.kinds import JOB_KINDS, owner_of
from bayplan.model.refusals import Refusal
from bayplan.objects import kinds
from bayplan.objects.meta import Encoded, Kind, Meta
from bayplan.objects.pod_facts import PodFacts
from bayplan.placement.indexes import unfile
from bayplan.scheduler.decisions import Phase

_JOB_KINDS = {(kind.group, kind.name) for kind in JOB_KINDS}
_DEEPEST = 4  # a TrainJob owns a JobSet, which owns Jobs


def _job_key(meta: Meta) -> str | None:
    """The job that controls the object. Keys include the namespace, so no reference reaches into another."""
    owner = owner_of(meta)
    if owner and (owner.api_version.rpartition("/")[0], owner.kind) in _JOB_KINDS:
        return f"{meta.namespace}/{owner.uid}"
    return None


def _standing(job: Job) -> object:
    """The fields of a job that its child jobs and pods depend on."""
    return job.queue, job.metadata.deletion_timestamp, is_held(job.metadata)


def _ties(pod: PodFacts) -> list[str]:
    """The keys of the job that controls the pod, and of the Workload that it names."""
    meta = pod.metadata
    named = pod.charged_to or meta.annotations.get(labels.WORKLOAD)
    return [tie for tie in (_job_key(meta), named and f"{meta.namespace}/{named}") if tie]


class Registry:
    def __init__(self, context: Context, statuses: Statuses) -> None:
        self._context = context
        self._statuses = statuses
        self.numa_bind_gate = NumaBindGate(context, self._is_terminating)
        self.preparations = Preparations(context)
        self.front_ends = {each.name: each.controller(context) for each in named_front_ends(context.settings)}
        self.jobs: dict[str, QueuedJob] = {}  # by engine key
        self.pods: dict[str, TrackedPod] = {}  # by uid, which is a lone pod's engine key
        self.rejections: list[PodFacts] = []  # for the engine, once it has heard of their nodes
        self.pod_listener: Callable[[PodFacts | None, PodFacts | None], None] | None = None  # before and after
        self._objects: dict[str, Job] = {}  # queued or not, by key
        self._unwatched = Unwatched()
        self._children: dict[str, dict[str, None]] = {}  # the keys of the jobs that a job controls
        self._adopters: dict[str, str] = {}  # by a prebuilt Workload's namespace/name, the key of the job that names it
        self.groups = PodGroups(context, self._job_of)
        self._leaving: dict[str, QueuedJob] = {}  # deleted, Workload and all, while their pods are still on nodes
        self._vacating: dict[str, QueuedJob] = {}  # by the namespace/name of a Workload that was deleted too soon
        self._workloads = context.workloads
        self._by_workload: dict[str, QueuedJob] = {}
        self._tied: dict[str, dict[TrackedPod, None]] = {}  # by a Job's key or a Workload's namespace/name

    def wake_front_ends(self) -> None:
        """Start those that are on demand, at the first of their objects or the first pod that names a group."""
        for each in FRONT_ENDS:
            if each.on_demand and each.name not in self.front_ends:
                self.front_ends[each.name] = each.controller(self._context)

    def subject(self, key: str) -> Explained | None:
        return self.jobs.get(key) or self.pods.get(key) or self._owner(key)

    def queued_job(self, key: str) -> QueuedJob | None:
        """Also one that has been deleted, while its pods are still on nodes."""
        return self.jobs.get(key) or self._leaving.get(key)

    def _owner(self, key: str) -> PodOwner | None:
        return next(filter(None, (each.owner(key) for each in self.front_ends.values())), None)

    def gang(self, key: str) -> PodGang | None:
        return next(filter(None, (each.gang(key) for each in self.front_ends.values())), None)

    def _is_terminating(self, uid: str) -> bool:
        pod = self.pods.get(uid)
        return not pod or bool(pod.facts.deleted or pod.eviction)

    def put_pod(self, uid: str, facts: PodFacts | None, data: Encoded = b"", problem: str = "") -> None:
        if not self._context.under_kueue:
            self.groups.put_pod(uid, facts, data)
        if facts and facts.group:
            self.wake_front_ends()
        for front_end in self.front_ends.values():
            front_end.put_pod(uid, facts)
        pod = self.pods.get(uid)
        if self.pod_listener:
            self.pod_listener(pod.facts if pod else None, facts)
        if pod:
            for tie in _ties(pod.facts):
                unfile(self._tied, tie, pod)
        if facts and not facts.finished:
            if not pod:
                pod = self.pods[uid] = TrackedPod(
                    self._context, self.numa_bind_gate, self.preparations, facts, self._owning_gang_of
                )
            pod.facts, pod.problem = facts, problem
            for tie in _ties(facts):
                self._tied.setdefault(tie, {})[pod] = None
        elif pod:
            pod.gone, pod.facts = True, facts or pod.facts
            del self.pods[uid]
        if pod:
            self._context.touch(pod)
        if facts and facts.rejection and facts.node and (pod or not self._context.started):
            self.rejections.append(facts)

    def put_job(self, namespace: str, uid: str, job: Job | None) -> None:
        key = f"{namespace}/{uid}"
        self._unwatched.unreadable.discard(key)
        if old := self._objects.pop(key, None):
            self._adopters.pop(f"{namespace}/{old.prebuilt}", None)
            if parent := _job_key(old.metadata):
                unfile(self._children, parent, key)
        if job:
            self._objects[key] = job
            if job.prebuilt:
                self._adopters[f"{namespace}/{job.prebuilt}"] = key
            if parent := _job_key(job.metadata):
                self._children.setdefault(parent, {})[key] = None
        self._review(key, _DEEPEST if not old or not job or _standing(old) != _standing(job) else 0)

    def touch_above(self, meta: Meta) -> None:
        if isinstance(above := self._above(meta), QueuedJob):
            above.touch()

    def put_unreadable(self, kind: Kind, meta: Meta) -> None:
        """A job that cannot be read. Its pods wait for it only if it asks for a queue."""
        key, unreadable = f"{meta.namespace}/{meta.uid}", self._unwatched.unreadable
        framework = JOB_KINDS[kind].framework
        asks_for_queue = self._context.manages(framework, meta.namespace, labelled=labels.QUEUE in meta.labels)
        (unreadable.discard if asks_for_queue else unreadable.add)(key)
        self._review(key, _DEEPEST)

    def set_served(self, kind: Kind, *, served: bool) -> None:
        if self._unwatched.set_served(kind, served=served):
            for key in [key for key in (*self._tied, *self._children) if key not in self._objects]:
                self._review(key, _DEEPEST)

    def assemble(self) -> None:
        """Make jobs of the pods that are queued by themselves or in groups."""
        groups = self.groups
        while groups.changed:
            for uid in groups.sort():
                if pod := self.pods.get(uid):
                    withheld = groups.withheld.get(uid)
                    pod.told &= withheld == pod.withheld
                    pod.withheld = withheld
                    self._context.touch(pod)
            for key, job, uids in groups.assemble():
                known = key in self.jobs
                if known or job:
                    entry = self._entry(key, has_job=True, make=QueuedPods)
                    entry.observe(job, queued=bool(job))
                    self._settle(entry)
                if known != (key in self.jobs):
                    for pod in filter(None, map(self.pods.get, uids)):
                        self._context.touch(pod)

    def _job_of(self, pod: Meta) -> tuple[str | None, bool]:
        return _job_key(pod), self._above(pod) is not True

    def relabelled(self, namespaces: set[str]) -> None:
        self.groups.relabelled(namespaces)
        for key in [key for key in self._objects if key.partition("/")[0] in namespaces]:
            self._review(key, 1)

    def _review(self, key: str, depth: int) -> None:
        """Settle whether the job is queued, and then what follows for its pods and the jobs under it."""
        job = self._objects.get(key)
        queued = bool(job and self._asks_for_queue(job) and self._above(job.metadata) is True)
        if entry := self.jobs.get(key) or (self._entry(key, has_job=True) if queued else None):
            entry.observe(job, queued=queued)
            self._settle(entry)
        if depth:
            self._retie(key)
            for child in list(self._children.get(key, ())):
                self._review(child, depth - 1)

    def _asks_for_queue(self, job: Job) -> bool:
        framework, labelled = JOB_KINDS[job.kind].framework, bool(job.queue or job.prebuilt)
        return not job.exempt and self._context.manages(framework, job.metadata.namespace, labelled=labelled)

    def _above(self, meta: Meta) -> QueuedJob | bool:
        """The queued job above this object. True if there is none, and False while that cannot be told.

        Watches are not in step with each other: until an owner is seen, it may yet turn out to be queued.
        """
        for _ in range(_DEEPEST):
            if (key := _job_key(meta)) is None:
                break
            if queued := self.jobs.get(key) or self._leaving.get(key):
                return queued
            if key not in self._objects:
                return self._context.snapshot or self._unwatched.has_owner_of(meta)
            meta = self._objects[key].metadata
        return True

    def put_workload(self, name: str, stored: StoredWorkload | None) -> None:
        old = self._workloads.pop(name, None)
        self.groups.rebuild(name)
        if stored:
            self._workloads[name] = stored
        before, after = self._by_workload.pop(name, None), stored and self._entry_for(stored)
        charged = before and before.gang_binder and not self._context.under_kueue
        if before and old and charged and not stored and not before.vacate and before.on_nodes:
            before.vacate, self._vacating[name] = partial(self._vacate, before, old), before
        else:
            self._statuses.count(old, stored)
        ran = old and old.admission and not old.finished
        if before and before.job and old and ran and not (stored and (stored.admission or old.evicted)):
            before.lost = old
        if before and before is not after:
            before.stored = None
            self._settle(before)
        if after:
            after.stored = stored
            self._by_workload[name] = after
            self._settle(after)
        if before is not after:
            self._retie(name)
        if adopter := self.jobs.get(self._adopters.get(name, "")):
            adopter.touch()

    def _vacate(self, queued: QueuedJob, deleted: StoredWorkload) -> None:
        """A Workload that is deleted counts until the last of its pods has left its node."""
        self._statuses.count(deleted, None)
        self._vacating.pop(deleted.metadata.key, None)
        self._leaving.pop(queued.key, None)
        for pod in queued.pods:
            self._context.touch(pod)

    def _entry_for(self, stored: StoredWorkload) -> QueuedJob | None:
        meta, make = stored.metadata, QueuedJob
        if self._context.under_kueue:
            if not is_checked(stored):
                return None
            make = CheckedJob
            if not _job_key(meta) or labels.is_elastic(meta):  # an elastic job has several Workloads at once
                return self._entry(f"{meta.namespace}/{meta.uid}", has_job=False, make=make)
        elif made_of_pods(meta):
            return self._entry(engine_key(meta.key), has_job=True, make=QueuedPods)
        key = _job_key(meta)
        if not meta.owner_references and not self._context.snapshot and (uid := meta.labels.get(labels.JOB_UID)):
            key = f"{meta.namespace}/{uid}"  # deleting a Job through the API orphans what it owns, by default
        queued = self._entry(key or f"{meta.namespace}/{meta.uid}", has_job=bool(key), make=make)
        rival = queued.stored
        if rival and rival.metadata.key != meta.key:
            if not rival.finished or stored.finished:
                if not stored.finished:
                    self._context.warn(kinds.WORKLOAD, meta, f"ignored, as its Job already has {rival.metadata.name}")
                return None
            del self._by_workload[rival.metadata.key]
        return queued

    def _entry(self, key: str, *, has_job: bool, make: type[QueuedJob] = QueuedJob) -> QueuedJob:
        if key not in self.jobs:
            returning = self._leaving.pop(key, None)
            self.jobs[key] = returning or make(self._context, key, has_job=has_job)
            job = self._objects.get(key)
            self.jobs[key].observe(job, queued=bool(job and self._asks_for_queue(job)))
            self._retie(key)
        return self.jobs[key]

    def _settle(self, queued: QueuedJob) -> None:
        queued.touch()
        if not queued.stored and not queued.queued:
            del self.jobs[queued.key]
            if queued.vacate:
                self._leaving[queued.key] = queued
            self._retie(queued.key)

    def _retie(self, tie: str) -> None:
        self.groups.wake(tie)
        for pod in self._tied.get(tie, ()):
            self._context.touch(pod)

    def _owning_gang_of(self, pod: TrackedPod) -> OwningGang | bool:
        owning_gang = not pod.gone and self._charged_gang(pod)
        for front_end in self.front_ends.values():
            owning_gang = front_end.owning_gang_of(pod, owning_gang)
        unqueued = (owning_gang is True or pod.task) and not (pod.gone or pod.node)
        pod.set_hold(self._hold_on(pod.facts.metadata) if unqueued else None)
        return owning_gang

    def _hold_on(self, pod: Meta) -> Refusal | None:
        """For a pod that waits by itself or in an application: its own hold, or that of a job above it."""
        kind, meta = kinds.POD, pod
        for _ in range(_DEEPEST):
            if is_held(meta) or not (job := self._objects.get(_job_key(meta) or "")):
                break
            kind, meta = job.kind, job.metadata
        return hold_on(kind, meta)

    def _charged_gang(self, pod: TrackedPod) -> OwningGang | bool:
        """A pod stays with the job whose allocation it took, whatever becomes of its owners, labels and annotations."""
        facts, found = pod.facts, self._job_gang(pod.facts)
        pod.detached_from, running = "", isinstance(found, QueuedJob) and found.run and found.run.phase is Phase.RUNNING
        top = found.job if isinstance(found, QueuedJob) else None
        may_stand_alone = found is not True and (not running or bool(top and top.has_side_pods))
        pod.cleans_up = may_stand_alone and self._is_side_pod(facts, top)
        if pod.cleans_up:
            return True
        context = self._context
        if (
            context.snapshot
            or context.under_kueue
            or not (facts.node or pod.target)
            or not context.ours(facts.scheduler)
        ):
            return found
        marked = f"{facts.metadata.namespace}/{facts.charged_to}"
        named = self._by_workload.get(marked) or self._vacating.get(marked)
        payer = named or self._still_paying(pod.owning_gang) or found
        if isinstance(payer, QueuedJob) and (payer is not found or self._foreign_to(payer, facts)):
            pod.detached_from = payer.stored.metadata.name if payer.stored else facts.charged_to
        return payer

    def _is_side_pod(self, pod: PodFacts, top: Job | None) -> bool:
        """A small pod that its job has no room for, since a deletion waits for it or no pod set stands for it."""
        parent = self._objects.get(_job_key(pod.metadata) or "")
        job = parent and self._objects.get(_job_key(parent.metadata) or "")
        cleans_up = job and job.metadata.deletion_timestamp and job.cleans_up(pod.metadata)
        if not (cleans_up or (job and top and top.leaves_out(job, pod.metadata))):
            return False
        shape = pod.pod.shape
        return not (pod.pod.devices or shape.vgpus) and all(n <= SIDECARS.get(name, 0) for name, n in shape.requests)

    def _still_paying(self, job: OwningGang | None) -> OwningGang | None:
        if not isinstance(job, QueuedJob):
            return None
        admitted = self.jobs.get(job.key) is job and job.stored and job.stored.admission and not job.over
        return job if admitted or job.vacate else None

    def _foreign_to(self, owning_gang: QueuedJob, pod: PodFacts) -> bool:
        """Whether only an annotation, or its `Charged` condition, ties the pod to the job."""
        if self.groups.key_of(pod.metadata.uid):
            return False
        if not owning_gang.job:
            return bool(pod.charged_to)
        return self._above(pod.metadata) not in (owning_gang, False)

    def _job_gang(self, pod: PodFacts) -> OwningGang | bool:
        if key := self.groups.key_of(pod.metadata.uid):
            return self.jobs.get(key) or self._leaving.get(key) or False
        for tie in _ties(pod):
            if queued := self.jobs.get(tie) or self._by_workload.get(tie) or self._vacating.get(tie):
                return queued
        return self._above(pod.metadata)
