"""A queued job that is assembled from pods. No object stands for all of it, so its Workload needs more care."""

from bayplan.controllers import writes
from bayplan.controllers.explain.reasons import FRONT
from bayplan.controllers.job import checks
from bayplan.controllers.job.steps import QueuedJob
from bayplan.controllers.outbox import Lane
from bayplan.controllers.writes import Write
from bayplan.frontends.kueue.workloads import StoredWorkload
from bayplan.jobs.base import Job, reference
from bayplan.jobs.leader_worker_set import LeaderGroup
from bayplan.jobs.pod import PodsJob
from bayplan.jobs.pod_group import SUCCEEDED, PodGroup
from bayplan.jobs.pod_marks import PARENT_KINDS
from bayplan.model.refusals import Code, Refusal
from bayplan.objects import kinds

_PARENTS = {kind.name for kind in PARENT_KINDS}


class QueuedPods(QueuedJob):
    job: PodsJob | None
    _last_refusal: Refusal | None = None  # what its waiting pods were last told

    def observe(self, job: Job | None, *, queued: bool) -> None:
        super().observe(job, queued=queued)
        self.orphaned &= not job
        if isinstance(job, LeaderGroup) and self.arrival is None and not self.stored:
            self.arrival = int(job.metadata.resource_version or 0) + job.index  # its groups queue in their order

    @property
    def hold(self) -> Refusal | None:
        return (self.job.hold if self.job else None) or super().hold

    @property
    def obstacle(self) -> Refusal | None:
        return (self._group_obstacle if self.stored is None else None) or super().obstacle or self._group_obstacle

    @property
    def _group_obstacle(self) -> Refusal | None:
        if not (job := self.job):
            return None
        taken = f"{job.metadata.namespace}/{job.workload_name}" in self.context.workloads
        if taken and not self.stored and not job.prebuilt:
            return Refusal(Code.INVALID, f"the name of its group is that of another Workload, {job.workload_name}")
        return job.obstacle

    def pod_refusal(self, pod_set: int) -> Refusal:
        if not self.run and (flaw := self._group_obstacle):
            return flaw
        return super().pod_refusal(pod_set)

    def sync(self) -> Lane | None:
        lane = super().sync()
        stored = self.stored
        if stored and not self.job and not self.has_pods and self._first_version:
            self.orphaned = True  # in a snapshot too, since its pods were seen to go
            if not stored.admission and not (self.assumed and self._in_doubt):
                self._release(self.context.engine.forget)
        if stored and not stored.finished and _has_parent(stored):
            self.expired = False  # a parent is never deleted for its pods' sake
        self._explain()
        return Lane.ROUTINE if lane is None and stored and self._is_obsolete(stored) else lane

    def _explain(self) -> None:
        if self.run or not (self.job and self.pods):
            self._last_refusal = None
            return
        refusal, said = self.pod_refusal(0), self._last_refusal
        for number, pod in enumerate(self.pods):
            # New numbers are worth a write to a few pods only, or a large group would cost its size squared.
            if not said or refusal.code is not said.code or (refusal != said and number < FRONT):
                pod.told, pod.refresh = False, number < FRONT
            if not pod.told:
                self.context.outbox.want(pod, Lane.REASON)
        self._last_refusal = refusal

    def sync_gang(self) -> None:
        """A pod is bound only once it is steered, and once the Workload can no longer be collected from under it."""
        job, stored = self.job, self.stored
        cleared = set()
        if job and stored and stored.admitted:
            steerings = checks.steerings(self.context.view.layout, stored, marked=True)
            places = {member.metadata.uid: (member, index) for member, index in job.placeable(stored.spec.pod_sets)}
            cleared = {uid for uid, (member, index) in places.items() if not member.steer(steerings[index])}
            cleared -= self._missing_owners(stored).keys()
            for pod in self.pods:
                if pod.uid not in places and not (pod.facts.node or pod.told):
                    self.context.outbox.want(pod, Lane.REASON)
        for pod in self.pods:
            pod.cleared = pod.uid in cleared
        super().sync_gang()

    def next_write(self) -> Write | None:
        job, stored = self.job, self.stored
        self._announcement = None
        if stored and self._is_obsolete(stored):
            return None if stored.metadata.deletion_timestamp else writes.delete(kinds.WORKLOAD, stored.metadata)
        if job and not stored and job.suspended and not self.lost and self._group_obstacle:
            return None  # as in Kueue, a group gets its Workload once it is whole
        if job and stored and not stored.finished and self._missing_owners(stored):
            owners = [reference(kinds.POD, member.metadata) for member in job.members]
            return writes.merge(kinds.WORKLOAD, stored.metadata, {"metadata": {"ownerReferences": owners}})
        if isinstance(job, PodGroup) and stored and not job.outcome and (succeeded := job.unnoted):
            return writes.merge(kinds.WORKLOAD, stored.metadata, {"metadata": {"annotations": {SUCCEEDED: succeeded}}})
        return super().next_write()

    def _is_obsolete(self, stored: StoredWorkload) -> bool:
        """Whether the Workload is finished, and its name is needed again or no garbage collector would delete it."""
        job = self.job
        return stored.finished and (_has_parent(stored) or bool(job and job.suspended and not job.outcome))

    def _missing_owners(self, stored: StoredWorkload) -> dict[str, None]:
        """Replacement pods. They become owners too, or the Workload would be collected with the first pods."""
        if not isinstance(self.job, PodGroup) or _has_parent(stored):
            return {}
        owners = {owner.uid for owner in stored.metadata.owner_references}
        placeable = (member.metadata.uid for member, _ in self.job.placeable(stored.spec.pod_sets))
        return dict.fromkeys(uid for uid in placeable if uid not in owners)


def _has_parent(stored: StoredWorkload) -> bool:
    return any(owner.kind in _PARENTS for owner in stored.metadata.owner_references)
