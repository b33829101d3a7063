"""The next write that a queued job needs. Its state and what is stored decide it, so a restart picks up anywhere."""

import operator
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress

from msgspec.structs import replace

from bayplan.controllers import writes
from bayplan.controllers.explain import wording
from bayplan.controllers.explain.reasons import refusals_of
from bayplan.controllers.job import checks
from bayplan.controllers.job.detached_pods import evict_detached_pods
from bayplan.controllers.job.priorities import first_note, priority_changes
from bayplan.controllers.job.shrinking import next_shrinking_status
from bayplan.controllers.job.state import JobState
from bayplan.controllers.job.state_machine import ALWAYS, TABLE, Step
from bayplan.controllers.job.surplus import DECLARED, declared, spell_declared
from bayplan.controllers.job.workload_builder import BuiltWorkload
from bayplan.controllers.outbox import Lane
from bayplan.controllers.writes import Failure, Verb, Write
from bayplan.frontends.kueue.ownership import Owners
from bayplan.frontends.kueue.plans import PLAN, SetPlan, read_plan, spell_plan
from bayplan.frontends.kueue.racks.assignments import TopologyAssignment, domains_of, spell_assignment
from bayplan.frontends.kueue.workload_status import (
    DEACTIVATION_TARGET,
    GATED,
    INVALID,
    OWNER_NOT_FOUND,
    PENDING,
    SET_ASIDE,
    Eviction,
    StatusEdit,
    on_hold,
    resource_requests,
    waiting_reason,
)
from bayplan.frontends.kueue.workloads import ARRIVAL, StoredWorkload, new_workload, spec_fields
from bayplan.jobs.base import Job, Steering
from bayplan.jobs.base import Step as JobEdit
from bayplan.jobs.originals import STARTED_WITH, as_submitted, spell_additions
from bayplan.model.refusals import Code
from bayplan.model.settings import PodsReady
from bayplan.model.workload import Admission
from bayplan.objects import kinds
from bayplan.objects.conditions import find, holding
from bayplan.objects.defaulting import MissingReference
from bayplan.objects.errors import FieldError
from bayplan.objects.meta import Json, Kind
from bayplan.scheduler.view import RunView

_FOR_CHECKS = "provreq.kueue.x-k8s.io/"  # a job's annotations that its Workload gets too


class QueuedJob(JobState):
    _announcement: tuple[str, str, bool] | None = None  # the Event for the write in flight
    _evicting: Eviction | None = None  # what that write says, if it evicts

    def sync(self) -> Lane | None:
        """Once the object that a write failed on has changed, that write is settled, and the next need not wait."""
        if self._tried_on and self._version_of(self._tried_on[0]) != self._tried_on[1]:
            self._tried_on, self.failures, self.not_before = None, 0, 0
        lane = super().sync()
        evict_detached_pods(self)
        return Lane.ROUTINE if lane is None and self._is_run_again else lane

    @property
    def _is_run_again(self) -> bool:
        """The job has ended, and its operator has begun it anew. It needs a new Workload of the same name."""
        job, stored = self.job, self.stored
        if not (job and job.runs_again and stored and stored.finished) or job.outcome:
            return False
        end = holding(stored.conditions, "Finished")
        return bool(end and end.reason in ("Succeeded", "Failed")) and not stored.metadata.deletion_timestamp

    def _version_of(self, kind: Kind) -> str:
        source = self.stored if kind is kinds.WORKLOAD else self.job
        return source.metadata.resource_version if source else ""

    def next_write(self) -> Write | None:
        stored, steps = self.stored, TABLE[self.state].steps
        self._announcement = None
        if not stored:
            return self._submit(None) if Step.SUBMIT in steps and self.built else None
        if self._is_run_again:
            return writes.delete(kinds.WORKLOAD, stored.metadata)
        if self.expired:
            kind, meta = (kinds.WORKLOAD, stored.metadata) if stored.finished else self.identity
            return None if meta.deletion_timestamp else writes.delete(kind, meta)
        for step in steps:
            if (self.built or step in ALWAYS) and (write := _WRITERS[step](self, stored)):
                return write
        return None

    def next_chore(self) -> Write | None:
        stored, context = self.stored, self.context
        self._announcement = None
        if not stored or stored.admission or self.assumed or self.over or (not self.has_job and on_hold(stored)):
            return None
        if not (refusals := (obstacle,) if (obstacle := self.obstacle) else refusals_of(context, self.key)):
            return None
        old = find(stored.conditions, "QuotaReserved")
        forecast, reason = context.forecasts.get(self.key), waiting_reason(refusals[0])
        queued = reason == PENDING and not obstacle
        requests = resource_requests(self.built.workload) if queued and self.built else []
        ahead = checks.checks_ahead(context.view.layout, stored)
        # The reason, the checks and the requests can change while the code does not.
        self.refresh |= bool(old and old.reason != reason)
        stale = ahead != sorted(check.name for check in stored.checks)
        stale |= bool(requests) and requests != stored.resource_requests
        message = self.news(old.message if old else "", refusals, forecast, context, self.identity)
        if not message and old and (stale or old.reason != reason):
            message = old.message
        if not message:
            return None
        if self.worth_an_event:
            self._announcement = (GATED, message, False) if reason == GATED else (PENDING, message, True)
        edit = self._edit(stored)
        edit.require(ahead)
        edit.note_gate(refusals[0], message)
        if refusals[0].code is not Code.PREEMPTING and not context.view.new_place(self.key):
            edit.forget_new_place()
        return self._status(stored, edit.wait(message, reason, requests))

    def next_notice(self) -> Write | None:
        """A waiting job's condition stays through its retries, until it is admitted or waits for another reason."""
        stored, aside = self.stored, self.aside
        if not stored or stored.finished or not ((flag := holding(stored.conditions, SET_ASIDE)) or aside):
            return None
        reserved = find(stored.conditions, "QuotaReserved")
        is_reason = bool(reserved and wording.code_of(reserved.message) == SET_ASIDE)
        if (flag and (is_reason or stored.admission)) if aside else is_reason:
            return None
        self._announcement, edit = None, self._edit(stored)
        if aside and not stored.admission:
            edit.wait(wording.summary([aside]))
        return self._status(stored, edit.set_aside(wording.sentence(aside) if aside else ""))

    def written(self, write: Write) -> None:
        super().written(write)
        if self._announcement:
            reason, message, warning = self._announcement
            self.record(reason, message, warning=warning)
            if (eviction := self._evicting) and self.stored:  # Kueue's own, which is on the Workload
                reason, now = f"EvictedDueTo{eviction.full_reason}", self.context.now
                self.context.events.record(kinds.WORKLOAD, self.stored.metadata, reason, message, now)
        self._evicting = None
        if write.verb is Verb.CREATE:
            self.told = False

    def failed(self, write: Write, failure: Failure) -> None:
        """A job whose writes are refused gives up its room while it backs off, so that it blocks nobody."""
        super().failed(write, failure)
        self._evicting = None
        own = write.kind is kinds.WORKLOAD or (write.kind is not kinds.POD and self.job and write.kind is self.job.kind)
        if (failure.outcome_unknown or failure.status == 409) and own:
            based_on = write.body.get("metadata", {}).get("resourceVersion")
            self._tried_on = (write.kind, "" if write.verb is Verb.CREATE else based_on or self._version_of(write.kind))
        if failure.status in (400, 403, 413, 422) or (failure.status == 404 and write.verb is Verb.CREATE):
            self.refused = failure.message
            if self.failures == 1:
                self.record("WriteRefused", f"The API server refused a write: {failure.message}", warning=True)

    def _finish(self, stored: StoredWorkload) -> Write | None:
        if self.job and (outcome := self.job.outcome):
            return self._status(stored, self._edit(stored).finish(outcome.reason, outcome.message))
        if not self._abandoned:
            return None
        self._closing = stored.metadata.uid
        return self._status(stored, self._edit(stored).finish(OWNER_NOT_FOUND, "Its Job no longer exists"))

    def _upkeep(self, stored: StoredWorkload) -> Write | None:
        """Its field managers, its `Invalid` condition, a deactivation that was asked for, and its priority."""
        if stored.shared_fields and (handover := Owners(stored.shared_fields).handover()):
            return writes.merge(kinds.WORKLOAD, stored.metadata, handover)
        if not self.built:
            return None
        flag, problem = holding(stored.conditions, INVALID), stored.problem if stored.admission else ""
        if bool(flag) != bool(problem):
            return self._status(stored, self._edit(stored).flag(problem))
        return self._deactivating(stored) or self._reprioritising(stored)

    def _deactivating(self, stored: StoredWorkload) -> Write | None:
        """Follow `DeactivationTarget` and `spec.active`. An inactive job that runs is evicted by `EvictionRules`."""
        target = holding(stored.conditions, DEACTIVATION_TARGET)
        if stored.active:
            return writes.merge(kinds.WORKLOAD, stored.metadata, {"spec": {"active": False}}) if target else None
        due = (target or stored.requeues or stored.requeue_at) if stored.evicted else not stored.admission
        return self._status(stored, self._edit(stored).deactivate()) if due and not stored.problem else None

    def _reprioritising(self, stored: StoredWorkload) -> Write | None:
        changes = priority_changes(self.job, stored, self.context.workload_priorities, self.followed)
        return writes.merge(kinds.WORKLOAD, stored.metadata, changes) if changes and not stored.problem else None

    def _submit(self, stored: StoredWorkload | None) -> Write | None:
        """Have the job suspended, and its Workload exist with the spec and plan that it should have."""
        job, built = self.job, self.built
        assert built
        if job and stored and not self.queued:
            return writes.delete(kinds.WORKLOAD, stored.metadata)
        if job and (write := self._suspend(job, self.lost)):
            return write
        if self.lost:
            self.lost = None
            self.reread()
            return None
        plan = self._plan(run) if self.assumed and (run := self.run) else None
        if not stored:
            assert job
            return self._adopt(job) if job.prebuilt else self._create(job, built, plan)
        changes = self._plan_changes(plan)
        if built.spec is not stored.spec:
            changes["spec"] = spec_fields(built.spec)
        if DECLARED in stored.metadata.annotations:
            changes.setdefault("metadata", {}).setdefault("annotations", {})[DECLARED] = None
        if changes:
            return writes.merge(kinds.WORKLOAD, stored.metadata, changes)
        return self._reclaim(stored)

    def _reserve(self, stored: StoredWorkload) -> Write | None:
        assert self.assumed and self.built
        required = checks.required_checks(self.context.view.layout, self.assumed)
        if required:
            self._announcement = ("QuotaReserved", f"Waiting for the admission checks {', '.join(required)}", False)
        else:
            self._announce_admission(self.assumed)
        edit = self._edit(stored)
        edit.reserve(self.assumed, required, self.built.workload.time_limit, self.built.queue_limit_seconds)
        return self._status(stored, edit.assign(self._topologies(stored, {})))

    def _announce_admission(self, admission: Admission) -> None:
        pods = sum(grant.count for grant in admission.grants)
        self._announcement = ("Admitted", f"Admitted by ClusterQueue {admission.queue}; pods planned: {pods}", False)

    def _create(self, job: Job, built: BuiltWorkload, plan: Sequence[SetPlan] | None) -> Write:
        own, metadata = job.metadata, job.workload_metadata
        copied = {key: own.labels[key] for key in self.context.settings.copied_labels if key in own.labels}
        annotations = {key: value for key, value in own.annotations.items() if key.startswith(_FOR_CHECKS)}
        annotations |= {ARRIVAL: str(self.arrival)} | ({PLAN: spell_plan(plan)} if plan else {})
        annotations |= first_note(built.spec)
        metadata |= {
            "name": job.workload_name,
            "namespace": own.namespace,
            "labels": copied | metadata.get("labels", {}),
            "annotations": annotations | metadata.get("annotations", {}),
        }
        return writes.create(kinds.WORKLOAD, new_workload(metadata, built.spec))

    def _adopt(self, job: Job) -> Write | None:
        prebuilt = self.context.workloads.get(f"{job.metadata.namespace}/{job.prebuilt}")
        if not prebuilt or prebuilt.metadata.controller:
            return None
        return writes.merge(kinds.WORKLOAD, prebuilt.metadata, {"metadata": job.workload_metadata})

    def _deactivate(self, stored: StoredWorkload) -> Write | None:
        due = self.attempt and self.attempt.rules.deactivation and stored.active
        return writes.merge(kinds.WORKLOAD, stored.metadata, {"spec": {"active": False}}) if due else None

    def _store_plan(self, stored: StoredWorkload) -> Write | None:
        """After a repair, the plan and then the topology assignments."""
        if not ((binder := self.gang_binder) and (run := self.run)):
            return None
        if (binder.oversized or not binder.stale) and (changes := self._plan_changes(self._plan(run))):
            return writes.merge(kinds.WORKLOAD, stored.metadata, changes)
        if binder.stale or binder.broken or self.eviction:
            return None
        topologies = self._topologies(stored, stored.domains)
        return self._status(stored, self._edit(stored).assign(topologies)) if topologies else None

    def _evict(self, stored: StoredWorkload) -> Write | None:
        eviction = self._evicting = self.eviction
        assert eviction
        self._announcement = (eviction.reason if eviction.cause else "Evicted", eviction.message, True)
        edit = self._edit(stored)
        if self.outside:  # its controller's release leaves them as they are
            edit.reset_checks()
        return self._status(stored, edit.evict(eviction, self.context.settings.pods_ready or PodsReady()))

    def _lacks_nodes(self, stored: StoredWorkload) -> bool:
        """Some of its pods have no allocation, and no autoscaler or check is expected to bring nodes."""
        assert stored.admission
        broken = bool(self.gang_binder and self.gang_binder.broken)
        return broken and not checks.quota_first(self.context.view.layout, stored.admission)

    def _start_job(self, stored: StoredWorkload) -> Write | None:
        if not (job := self.job) or (not self.queued and job.metadata.controller):  # its owner is queued in its place
            return None
        if not (job.suspended or job.waits_with_pods):
            step = job.follow_up(self.context.related, self._steerings_by_name)
            return writes.take(step) if step else None
        if not job.waits_with_pods and (conflict := checks.conflict(stored)):
            self._announcement = ("FailedToStart", conflict, True)
            return self._status(stored, self._edit(stored).finish("FailedToStart", conflict))
        if self._lacks_nodes(stored):
            return None
        steerings = checks.steerings(self.context.view.layout, stored, marked=job.kind is not kinds.JOB)
        if not (step := job.start(stored.spec.pod_sets, steerings)):
            return None
        added = not job.waits_with_pods and spell_additions(stored.spec.pod_sets, steerings)
        return writes.take(_noting(step, added) if added else step)

    def _steerings_by_name(self) -> list[tuple[str, Steering]]:
        assert self.stored
        names = (each.name for each in self.stored.spec.pod_sets)
        return list(zip(names, checks.steerings(self.context.view.layout, self.stored, marked=True), strict=True))

    def _note_readiness(self, stored: StoredWorkload) -> Write | None:
        ready = readiness.to_write if self.attempt and (readiness := self.attempt.rules.readiness) else None
        return None if ready is None else self._status(stored, self._edit(stored).note_readiness(ready))

    def _admit(self, stored: StoredWorkload) -> Write | None:
        """Keep the job suspended until every admission check is ready."""
        if self.job and (write := self._suspend(self.job, None)):
            return write
        if self._lacks_nodes(stored):
            return None
        assert stored.admission
        required = checks.required_checks(self.context.view.layout, stored.admission)
        if required != sorted(check.name for check in stored.checks):
            return self._status(stored, self._edit(stored).require(required))
        if any(check.state != "Ready" for check in stored.checks):
            return None
        self._announce_admission(stored.admission)
        return self._status(stored, self._edit(stored).admit())

    def _store_size(self, stored: StoredWorkload) -> Write | None:
        """The spec first: of it and the admission, the smaller size is what counts."""
        if self.elastic and (note := next_shrinking_status(self.context.engine, self.key, stored)):
            self._announcement = ("Preempted", note[1], True) if note[1] else None
            return self._status(stored, note[0])
        if not (target := self.elastic and self.elastic.target):
            return None
        pod_sets = [
            replace(each, count=grant.count + done)
            for each, grant, done in zip(stored.spec.pod_sets, target.grants, stored.reclaimable, strict=True)
        ]
        if any(new.count != old.count for new, old in zip(pod_sets, stored.spec.pod_sets, strict=True)):
            notes = {} if self.job and self.job.elastic else {"annotations": {DECLARED: spell_declared(stored)}}
            return writes.merge(kinds.WORKLOAD, stored.metadata, {"metadata": notes, "spec": {"podSets": pod_sets}})
        self._announcement = ("Resized", f"Now admitted for {sum(each.count for each in pod_sets)} pods", False)
        return self._status(stored, self._edit(stored).resize(target))

    def _stop_job(self, stored: StoredWorkload) -> Write | None:
        return self._suspend(self.job, stored) if self.job else None

    def _clear_admission(self, stored: StoredWorkload) -> Write | None:
        job, awaited = self.job, self.attempt and self.attempt.awaits_release
        # A worker that is lost can no longer say that the pods have gone.
        if awaited or self.has_pods or (job and job.active and not self.remote):
            return None
        return self._status(stored, self._edit(stored).release())

    def _suspend(self, job: Job, ran_as: StoredWorkload | None) -> Write | None:
        """The next write that suspends the job, and undoes what its start added to its pod templates."""
        record = None if job.waits_with_pods else job.metadata.annotations.get(STARTED_WITH)
        step = job.stop()
        if ran_as and ran_as.admission:
            step = job.stop(ran_as.spec.pod_sets, [grant.count for grant in ran_as.admission.grants])
        elif record and not step:
            with suppress(FieldError, MissingReference):
                step = job.stop(*as_submitted(job.pod_sets(self.context.related), record))
        if record is not None and job.suspended and (step or not job.active):
            step = _noting(step or JobEdit(job.kind, job.metadata, {}), None)
        step = step or job.follow_up(self.context.related, list)
        return writes.take(step) if step else None

    def _reclaim(self, stored: StoredWorkload) -> Write | None:
        asked = stored.spec.pod_sets
        if not self.job or self.job.elastic or declared(stored) or (left := self.job.pods_left(asked)) is None:
            return None
        done = [max(0, each.count - count) for each, count in zip(asked, left, strict=True)]
        done = [max(pair) for pair in zip(done, stored.reclaimable, strict=True)]  # what is given back stays so
        if tuple(done) == stored.reclaimable:
            return None
        if self.gang_binder and (run := self.run) and not self.gang_binder.within(run, left):
            return None
        return self._status(stored, self._edit(stored).reclaim(done))

    def _plan(self, run: RunView) -> Sequence[SetPlan]:
        binder, plans = self.gang_binder, []
        oversized, unused = (binder.oversized, binder.unused) if binder else ({}, Counter[int]())
        intolerant = {index for index, plan in enumerate(self.stored_plan) if plan.intolerant}
        intolerant |= binder.intolerant if binder else set()
        templates, planned = self.built.templates if self.built else run.pods, self.context.view.gang(self.key).plan()
        for index, (nodes, pod, template) in enumerate(zip(planned, run.pods, templates, strict=True)):
            charge = dict(template.shape.requests)
            more = {name: n for name, n in oversized.get(index, pod).shape.requests if n > charge.get(name, 0)}
            plans.append(SetPlan(Counter(nodes), more, unused[index], index in intolerant))
        return plans

    def _topologies(self, stored: StoredWorkload, written: Mapping[str, TopologyAssignment]) -> dict[str, Json]:
        """By pod set, the assignments that have a pod where those `written` have none."""
        view, run = self.context.view, self.run
        if not run or not any(pod.topology_constraint for pod in run.pods):
            return {}
        found = {}
        for pod_set, pod, nodes in zip(stored.spec.pod_sets, run.pods, view.gang(self.key).plan(), strict=True):
            if levels := pod.topology_constraint and pod.topology_constraint.topology:
                domains = domains_of(levels, view.in_rack_order(pod, nodes), view.nodes)
                if domains - written.get(pod_set.name, TopologyAssignment()).domains():
                    found[pod_set.name] = spell_assignment(levels, domains)
        return found

    def _plan_changes(self, plan: Sequence[SetPlan] | None) -> Json:
        """A stored plan that has more than is needed stays, so pods that finish cost no write."""
        if not plan:
            return {}
        annotations = {PLAN: spell_plan(plan)}
        stored, wanted = self.stored_plan, read_plan(annotations, len(plan)) or ()
        suffices = operator.eq if self.assumed else SetPlan.covers
        if len(stored) == len(wanted) and all(map(suffices, stored, wanted)):
            return {}
        return {"metadata": {"annotations": annotations}}

    def _edit(self, stored: StoredWorkload) -> StatusEdit:
        return StatusEdit(stored, self.context.now)

    @staticmethod
    def _status(stored: StoredWorkload, status: Json) -> Write:
        """As Kueue writes it, so that Kueue and outside controllers can clear it. A PUT is followed by a handover."""
        owners, old = Owners(stored.shared_fields), stored.whole.editable()
        ends = any(each["type"] == "Finished" and each["status"] == "True" for each in status.get("conditions", ()))
        if ends or not owners.can_apply(old, status):  # nobody clears a finished one, and a PUT is cheaper
            return writes.replace_status(kinds.WORKLOAD, stored.metadata, status)
        manager, applied = owners.applied(old, status)
        return writes.apply_status(kinds.WORKLOAD, stored.metadata, applied, manager)


_WRITERS: Mapping[Step, Callable[[QueuedJob, StoredWorkload], Write | None]] = {
    Step.FINISH: QueuedJob._finish,
    Step.UPKEEP: QueuedJob._upkeep,
    Step.SUBMIT: QueuedJob._submit,
    Step.RESERVE: QueuedJob._reserve,
    Step.DEACTIVATE: QueuedJob._deactivate,
    Step.STORE_PLAN: QueuedJob._store_plan,
    Step.ADMIT: QueuedJob._admit,
    Step.START_JOB: QueuedJob._start_job,
    Step.NOTE_READINESS: QueuedJob._note_readiness,
    Step.RESIZE: QueuedJob._store_size,
    Step.RECLAIM: QueuedJob._reclaim,
    Step.EVICT: QueuedJob._evict,
    Step.STOP_JOB: QueuedJob._stop_job,
    Step.RELEASE: QueuedJob._clear_admission,
}


def _noting(step: JobEdit, record: str | None) -> JobEdit:
    """Set the `STARTED_WITH` annotation in the same write as the change that it records."""
    if step.subresource or step.fields is None:
        return step
    return step._replace(fields=step.fields | {"metadata": {"annotations": {STARTED_WITH: record}}})
