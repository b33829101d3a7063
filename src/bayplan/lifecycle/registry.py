"""Which pods and Workloads belong to which job."""

from bayplan.formats import kinds
from bayplan.formats.jobs.batch import BatchJob
from bayplan.formats.kueue import labels
from bayplan.formats.kueue.workloads import StoredWorkload
from bayplan.formats.meta import Meta
from bayplan.formats.pod_facts import PodFacts
from bayplan.lifecycle.context import Context
from bayplan.lifecycle.job_steps import QueuedJob
from bayplan.lifecycle.pods import Crew, TrackedPod
from bayplan.lifecycle.reasons import Explained
from bayplan.lifecycle.statuses import Statuses
from bayplan.lifecycle.turnstiles import Turnstiles


def _job_key(meta: Meta) -> str | None:
    """The Job that controls the object. Keys include the namespace, so no reference reaches into another."""
    owner = meta.controller
    if owner and (owner.api_version, owner.kind) == (kinds.JOB.api_version, kinds.JOB.name):
        return f"{meta.namespace}/{owner.uid}"
    return None


def _ties(pod: PodFacts) -> list[str]:
    meta = pod.metadata
    named = meta.annotations.get(labels.WORKLOAD)
    return [tie for tie in (_job_key(meta), named and f"{meta.namespace}/{named}") if tie]


class Registry:
    def __init__(self, context: Context, statuses: Statuses) -> None:
        self._context = context
        self._statuses = statuses
        self.turnstiles = Turnstiles(context)
        self.jobs: dict[str, QueuedJob] = {}  # by engine key
        self.pods: dict[str, TrackedPod] = {}  # by uid, which is a lone pod's engine key
        self.rejections: list[PodFacts] = []  # for the engine, once it has heard of their nodes
        self._batch_jobs: dict[str, BatchJob] = {}  # queued or not, by key
        self._workloads: dict[str, StoredWorkload] = {}  # by namespace/name
        self._by_workload: dict[str, QueuedJob] = {}
        self._tied: dict[str, dict[TrackedPod, None]] = {}  # by a Job's key or a Workload's namespace/name

    def subject(self, key: str) -> Explained | None:
        return self.jobs.get(key) or self.pods.get(key)

    def put_pod(self, uid: str, facts: PodFacts | None, problem: str = "") -> None:
        pod = self.pods.get(uid)
        for tie in _ties(pod.facts) if pod else ():
            assert pod
            del self._tied[tie][pod]
            if not self._tied[tie]:
                del self._tied[tie]
        if facts and not facts.finished:
            pod = pod or self.pods.setdefault(uid, TrackedPod(self._context, self.turnstiles, facts, self._crew_of))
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

    def put_job(self, namespace: str, uid: str, job: BatchJob | None) -> None:
        key = f"{namespace}/{uid}"
        old = self._batch_jobs.pop(key, None)
        if job:
            self._batch_jobs[key] = job
        if queued := self.jobs.get(key) or (job and job.queue and self._entry(key, has_job=True)):
            queued.observe(job)
            self._settle(queued)
        if not old or not job or old.queue != job.queue:
            self._retie(key)

    def put_workload(self, name: str, stored: StoredWorkload | None) -> None:
        old = self._workloads.pop(name, None)
        self._statuses.count(old, stored)
        if stored:
            self._workloads[name] = stored
        before, after = self._by_workload.pop(name, None), stored and self._entry_for(stored)
        if before and before.job and old and old.admission and not (stored and (stored.admission or old.evicted)):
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

    def _entry_for(self, stored: StoredWorkload) -> QueuedJob | None:
        meta = stored.metadata
        key = _job_key(meta)
        if not meta.owner_references and not self._context.snapshot and (uid := meta.labels.get(labels.JOB_UID)):
            key = f"{meta.namespace}/{uid}"  # deleting a Job through the API orphans what it owns, by default
        queued = self._entry(key or f"{meta.namespace}/{meta.uid}", has_job=bool(key))
        rival = queued.stored
        if rival and rival.metadata.key != meta.key:
            if not rival.finished or stored.finished:
                if not stored.finished:
                    self._context.warn(kinds.WORKLOAD, meta, f"ignored, as its Job already has {rival.metadata.name}")
                return None
            del self._by_workload[rival.metadata.key]
        return queued

    def _entry(self, key: str, *, has_job: bool) -> QueuedJob:
        if key not in self.jobs:
            self.jobs[key] = QueuedJob(self._context, key, has_job=has_job)
            self.jobs[key].observe(self._batch_jobs.get(key))
            self._retie(key)
        return self.jobs[key]

    def _settle(self, queued: QueuedJob) -> None:
        queued.touch()
        if not queued.stored and not (queued.job and queued.job.queue):
            del self.jobs[queued.key]
            self._retie(queued.key)

    def _retie(self, tie: str) -> None:
        for pod in self._tied.get(tie, ()):
            self._context.touch(pod)

    def _crew_of(self, pod: PodFacts) -> Crew | bool:
        for tie in _ties(pod):
            if queued := self.jobs.get(tie) or self._by_workload.get(tie):
                return queued
        # Watches are not in step with each other: until its Job is seen, the pod may yet turn out to be queued.
        key = _job_key(pod.metadata)
        return not key or key in self._batch_jobs or self._context.snapshot
