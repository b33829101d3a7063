"""The next write that a queued job needs. Each follows from what is stored, so a restart picks up at any step.

start:  Workload with its plan -> admission -> Job resumed on its flavors -> (pods are bound)
stop:   Evicted -> Job suspended -> its start time cleared -> Job restored -> (pods go) -> admission cleared
"""

from collections import Counter
from collections.abc import Sequence

from bayplan.engine.runs import Run
from bayplan.formats import kinds
from bayplan.formats.conditions import find, holding
from bayplan.formats.jobs.batch import BatchJob
from bayplan.formats.kueue.plans import PLAN, SetPlan, read_plan, spell_plan
from bayplan.formats.kueue.workload_status import INVALID, StatusEdit
from bayplan.formats.kueue.workloads import ARRIVAL, StoredWorkload, new_workload, spec_fields
from bayplan.formats.meta import Json
from bayplan.lifecycle import writes
from bayplan.lifecycle.asks import Ask
from bayplan.lifecycle.jobs import JobState
from bayplan.lifecycle.reasons import refusals_of
from bayplan.lifecycle.writes import Failure, Verb, Write


class QueuedJob(JobState):
    _announcement: tuple[str, str, bool] | None = None  # the Event for the write in flight

    def next_write(self) -> Write | None:
        job, stored, ask = self.job, self.stored, self.ask
        self._announcement = None
        if self.over or not ask:
            return None
        if stored and job and (outcome := job.outcome):
            return self._status(stored, self._edit(stored).finish(*outcome))
        if stored and self.orphaned:
            return self._status(stored, self._edit(stored).finish("OwnerNotFound", "Its Job no longer exists"))
        if stored and (write := self._flagging(stored)):
            return write
        if stored and stored.admission:
            return self._stopping(stored) if stored.evicted else self._running(stored)
        return self._waiting(ask)

    def next_chore(self) -> Write | None:
        stored, context = self.stored, self.context
        self._announcement = None
        if not stored or stored.admission or self.assumed or self.over:
            return None
        if not (refusals := (obstacle,) if (obstacle := self.obstacle) else refusals_of(context, self.key)):
            return None
        old = find(stored.conditions, "QuotaReserved")
        message = self.news(old.message if old else "", refusals, context.forecasts.get(self.key), context.now)
        if not message:
            return None
        self._announcement = ("Pending", message, True) if self.worth_an_event else None
        return self._status(stored, self._edit(stored).wait(message))

    def written(self, write: Write) -> None:
        super().written(write)
        if self._announcement:
            reason, message, warning = self._announcement
            self.record(reason, message, warning=warning)
        if write.verb is Verb.CREATE:
            self.told = False

    def failed(self, write: Write, failure: Failure) -> None:
        """A job whose writes are refused gives up its room while it backs off, so that it blocks nobody."""
        super().failed(write, failure)
        if failure.status in (400, 403, 413, 422) or (failure.status == 404 and write.verb is Verb.CREATE):
            self.refused = failure.message
            if self.failures == 1:
                self.record("WriteRefused", f"The API server refused a write: {failure.message}", warning=True)

    def _flagging(self, stored: StoredWorkload) -> Write | None:
        flag, problem = holding(stored.conditions, INVALID), stored.problem if stored.admission else ""
        return None if bool(flag) == bool(problem) else self._status(stored, self._edit(stored).flag(problem))

    def _waiting(self, ask: Ask) -> Write | None:
        job, stored = self.job, self.stored
        if job and stored and not job.queue:
            return writes.delete(kinds.WORKLOAD, stored.metadata)
        if job and (write := self._put_back(job, self.lost)):
            return write
        if self.lost:
            self.lost = None
            self.reread()
            return None
        plan = self._plan(run) if self.assumed and (run := self.run) else None
        if not stored:
            assert job
            annotations = {ARRIVAL: str(self.arrival)} | ({PLAN: spell_plan(plan)} if plan else {})
            return writes.create(kinds.WORKLOAD, new_workload(kinds.JOB, job.metadata, ask.spec, annotations))
        changes = self._plan_changes(plan)
        if ask.spec is not stored.spec:
            changes["spec"] = spec_fields(ask.spec)
        if changes:
            return writes.merge(kinds.WORKLOAD, stored.metadata, changes)
        if write := self._reclaiming(stored):
            return write
        if not self.assumed:
            return None
        pods = sum(grant.count for grant in self.assumed.grants)
        self._announcement = ("Admitted", f"Admitted by ClusterQueue {self.assumed.queue}; pods planned: {pods}", False)
        return self._status(stored, self._edit(stored).admit(self.assumed))

    def _running(self, stored: StoredWorkload) -> Write | None:
        job, run = self.job, self.run
        assert stored.admission and run
        if self.out_of_time and stored.active:
            return writes.merge(kinds.WORKLOAD, stored.metadata, {"spec": {"active": False}})
        if self.tender and not self.tender.shaken and (changes := self._plan_changes(self._plan(run))):
            return writes.merge(kinds.WORKLOAD, stored.metadata, changes)
        if eviction := self.eviction:
            self._announcement = ("Preempted" if eviction.cause else "Evicted", eviction.message, True)
            return self._status(stored, self._edit(stored).evict(eviction))
        if job and job.spec.suspend and stored.admitted and not (self.tender and self.tender.broken):
            grant, known = stored.admission.grants[0], self.context.engine.world.layout.flavors
            flavors = [known[name] for name in dict.fromkeys(grant.flavors.values()) if name in known]
            return self._change(job, job.start_fields(stored.spec.pod_sets[0], grant.count, flavors))
        return self._reclaiming(stored)

    def _stopping(self, stored: StoredWorkload) -> Write | None:
        job = self.job
        if job and (write := self._put_back(job, stored)):
            return write
        if self.has_pods or (job and job.status.active):
            return None
        return self._status(stored, self._edit(stored).release())

    def _put_back(self, job: BatchJob, ran_as: StoredWorkload | None) -> Write | None:
        if not job.spec.suspend:
            return self._change(job, {"suspend": True})
        if ran_as and ran_as.admission:
            return self._change(job, job.restore_fields(ran_as.spec.pod_sets[0], ran_as.admission.grants[0].count))
        return None

    def _change(self, job: BatchJob, spec: Json) -> Write | None:
        """The API server lets a Job's template change only while it is suspended and has no start time."""
        if "template" in spec and job.status.start_time:
            return writes.merge(kinds.JOB, job.metadata, {"status": {"startTime": None}}, "status")
        return writes.merge(kinds.JOB, job.metadata, {"spec": spec}, guarded=set(spec) != {"suspend"}) if spec else None

    def _reclaiming(self, stored: StoredWorkload) -> Write | None:
        job = self.job
        if not job or job.pods_left == job.size:
            return None
        done = max(0, stored.spec.pod_sets[0].count - job.pods_left)
        return self._status(stored, self._edit(stored).reclaim([done])) if done > stored.reclaimable[0] else None

    def _plan(self, run: Run) -> Sequence[SetPlan]:
        plans = []
        for nodes, pod, asked in zip(
            self.context.engine.gang(self.key).plan(), run.pods, run.workload.pod_sets, strict=True
        ):
            charge = dict(asked.charge)
            plans.append(
                SetPlan(Counter(nodes), {name: n for name, n in pod.shape.requests if n > charge.get(name, 0)})
            )
        return plans

    def _plan_changes(self, plan: Sequence[SetPlan] | None) -> Json:
        """A stored plan that has more than is needed stays, so pods that finish cost no write."""
        if not plan:
            return {}
        annotations = {PLAN: spell_plan(plan)}
        stored, wanted = self.stored_plan, read_plan(annotations, len(plan)) or ()
        exact = bool(self.assumed)
        if len(stored) == len(wanted) and all(
            a == b if exact else a.covers(b) for a, b in zip(stored, wanted, strict=True)
        ):
            return {}
        return {"metadata": {"annotations": annotations}}

    def _edit(self, stored: StoredWorkload) -> StatusEdit:
        return StatusEdit(stored, self.context.now)

    @staticmethod
    def _status(stored: StoredWorkload, status: Json) -> Write:
        return writes.replace_status(kinds.WORKLOAD, stored.metadata, status)
