"""A queued job and its Workload: moves it through its states, and keeps the scheduler in step with it."""

from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import NamedTuple

from msgspec.structs import replace

from bayplan.controllers.context import Context
from bayplan.controllers.explain.reasons import Explained
from bayplan.controllers.job import checks
from bayplan.controllers.job.elastic import Elastic
from bayplan.controllers.job.endings import ending_of
from bayplan.controllers.job.eviction_rules import EvictionRules, kept_until
from bayplan.controllers.job.gang_binding import GangBinder, Operator
from bayplan.controllers.job.moving import sync_move
from bayplan.controllers.job.priorities import last_followed
from bayplan.controllers.job.shrinking import has_shrunk, sync_shrinking
from bayplan.controllers.job.state_machine import FROM_ANY_STATE, TABLE, Event, IllegalTransitionError, State, Timer
from bayplan.controllers.job.surplus import Surplus
from bayplan.controllers.job.workload_builder import BuiltWorkload, WorkloadBuilder, caps_of, time_limits_of
from bayplan.controllers.outbox import Lane
from bayplan.controllers.pod.state import TrackedPod
from bayplan.frontends.kueue import labels
from bayplan.frontends.kueue.plans import SetPlan, plan_digest, read_plan
from bayplan.frontends.kueue.racks.ranks import rank_of
from bayplan.frontends.kueue.waits import last_queued
from bayplan.frontends.kueue.workload_status import PREEMPTED, Eviction, deactivated_because, on_hold
from bayplan.frontends.kueue.workloads import ARRIVAL, StoredWorkload
from bayplan.jobs.base import MULTIKUEUE, Expected, Job, Outcome
from bayplan.jobs.hold import HELD, hold_on
from bayplan.jobs.originals import STARTED_WITH
from bayplan.model.clock import SECOND, Millis
from bayplan.model.endings import Ending
from bayplan.model.faults import Stage
from bayplan.model.pod import Pod, Shape
from bayplan.model.refusals import Code, Refusal
from bayplan.model.workload import Admission, PodSet, Workload
from bayplan.objects import kinds
from bayplan.objects.conditions import moment, since
from bayplan.objects.defaulting import MissingReference
from bayplan.objects.errors import FieldError
from bayplan.objects.meta import Kind, Meta
from bayplan.objects.pod_facts import PodFacts
from bayplan.objects.times import spell_time
from bayplan.scheduler.decisions import Phase
from bayplan.scheduler.view import RunView

_ORPHAN_GRACE = 30 * SECOND  # a Workload's Job may simply not have been seen yet


@dataclass(slots=True)
class Attempt:
    """One run of a job, from its stored admission until its release. It is dropped then, as it points at the job."""

    gang_binder: GangBinder
    rules: EvictionRules
    queued_at: Millis  # when its wait for this run began
    surplus: Surplus = field(default_factory=Surplus)
    elastic: Elastic | None = None
    unverified_plan: bool = False  # edited since its admission, so after a restart it gets the room that others leave
    awaits_release: bool = False  # it is evicted, and an outside integration has yet to give its quota back


class _Deleted(NamedTuple):
    """What is remembered of a job that has gone before its Workload or its pods."""

    kind: str
    name: str  # namespace/name
    outcome: Outcome | None


class JobState(Explained):
    """Everything here follows from the observed objects, except `assumed` and `eviction`: decisions not yet stored."""

    def __init__(self, context: Context, key: str, *, has_job: bool) -> None:
        super().__init__()
        self.context = context
        self.key = key
        self.has_job = has_job  # False: an outside integration made the Workload, and runs its pods
        # Observed, and set by the registry.
        self.job: Job | None = None
        self._deleted: _Deleted | None = None
        self.queued = False  # the job asks for a queue, and is ours to queue
        self.stored: StoredWorkload | None = None
        self.pods: dict[TrackedPod, None] = {}
        self.lost: StoredWorkload | None = None  # its admission vanished while the Job ran; needed to restore the Job
        self.vacate: Callable[[], None] | None = None  # called once the pods of a deleted Workload have gone
        # The state and its data. Only `_on` changes the state, and only it drops the data.
        self.state = State.PENDING
        self.assumed: Admission | None = None  # ASSUMED
        self.attempt: Attempt | None = None  # RESERVED to RELEASING
        self.eviction: Eviction | None = None  # EVICTING to RELEASING; in ASSUMED it waits for the admission
        # The Workload that the job asks for, kept by `_build`.
        self.built: BuiltWorkload | None = None
        self.arrival: int | None = None
        self.followed = ""  # the WorkloadPriorityClass, with its value, that its priority last followed
        self._built_from: object = None
        self._expected: Sequence[Expected] = ()  # by the stored pod sets
        self._first_version = ""  # of the Job, before its controller wrote to it
        # The RETENTION and ORPHAN timers.
        self.expired = self.orphaned = False
        self._jobless_since: Millis | None = None
        # The outcome of past writes, set by `QueuedJob`.
        self.refused = ""  # the API server's message
        self._closing = ""  # the uid of the Workload that a write may have marked as an orphan
        self._tried_on: tuple[Kind, str] | None = None  # what a failed write was for, and the version that it knew
        # What the scheduler has been told.
        self._in_scheduler = False
        self._quota_only = False  # the job is set aside, and only its quota is counted

    def _on(self, event: Event) -> None:
        """Make the table's transition. An illegal one is a fault, which the validating mode raises."""
        if not (state := TABLE[self.state].transitions.get(event) or FROM_ANY_STATE.get(event)):
            self.context.engine.faults.record(Stage.DECIDING, self.key, IllegalTransitionError(self.state, event))
            return
        self.state = state
        if state is not State.ASSUMED:
            self.assumed = None
        if event in (Event.RELEASE, Event.REPRIEVE):
            self.eviction = None
        if event is Event.RELEASE:
            self.attempt = None

    def _follow_stored(self) -> None:
        """Take the event that the job and its Workload now amount to."""
        stored = self.stored
        if self.over:
            self._on(Event.DELETED if self.vacate else Event.FINISHED)
        elif not (stored and stored.admission):
            self._on(Event.NO_ADMISSION)
        else:
            self._on(Event.EVICTED if stored.evicted else Event.ADMITTED if stored.admitted else Event.QUOTA_RESERVED)
            if self.eviction:
                self._on(Event.EVICT)

    def assume(self, admission: Admission) -> None:
        self.assumed = admission
        self._on(Event.ADMIT)

    def evict(self, eviction: Eviction) -> None:
        self.eviction = self.eviction or eviction
        self._on(Event.EVICT)
        self.touch()

    def runs(self, timer: Timer) -> bool:
        return timer in TABLE[self.state].timers

    def timed_out(self, timer: Timer, at: Millis) -> bool:
        """False in a state where the timer does not run. Otherwise the job is synced again when it is due."""
        return self.runs(timer) and self.context.reached(self, at)

    @property
    def gang_binder(self) -> GangBinder | None:
        return self.attempt.gang_binder if self.attempt else None

    @property
    def elastic(self) -> Elastic | None:
        return self.attempt.elastic if self.attempt else None

    @property
    def identity(self) -> tuple[Kind, Meta]:
        """The object that its user made."""
        if self.job:
            return self.job.kind, self.job.metadata
        assert self.stored
        return kinds.WORKLOAD, self.stored.metadata

    @property
    def kind_name(self) -> str:
        """The kind of the object that its user made, even once that has been deleted."""
        return self.job.kind.name if self.job else self._deleted.kind if self._deleted else kinds.WORKLOAD.name

    @property
    def name(self) -> str:
        """That object's namespace/name."""
        return self._deleted.name if self._deleted and not self.job else self.identity[1].key

    @property
    def waiting_since(self) -> Millis:
        """When its present wait began, or the one that led to its present run."""
        created = moment(self.identity[1].creation_timestamp, "")
        return last_queued(created, self.stored.conditions if self.stored else ())

    @property
    def ending(self) -> Ending:
        """How it ended, or else how its last run did. Ask only once one of them has."""
        job, gone = self.job, self._deleted
        outcome = job.outcome if job else gone.outcome if gone else None
        return ending_of(outcome, self.stored, deleted=bool(job.metadata.deletion_timestamp if job else gone))

    @property
    def planned_nodes(self) -> tuple[str, ...]:
        return tuple({node: None for plan in self.stored_plan for node in plan.nodes})

    @property
    def run(self) -> RunView | None:
        run = self.context.view.runs.get(self.key)
        return run if run and run.phase is not Phase.PREEMPTING else None

    @property
    def over(self) -> bool:
        """It will never wait or run again."""
        if self.stored:
            return self.stored.finished
        return not self.job or bool(self.job.outcome or self.job.metadata.deletion_timestamp) or not self.queued

    @property
    def has_pods(self) -> bool:
        """Pods that are stuck terminating, or on a node that is gone, are not waited for."""
        view = self.context.view
        waiting_count = not (self.job and self.job.waits_with_pods)
        return any(
            not pod.overdue and (view.boundless or node in view.nodes)
            if (node := pod.facts.node or pod.target)
            else waiting_count
            for pod in self.pods
        )

    @property
    def on_nodes(self) -> bool:
        view = self.context.view
        bound = (pod for pod in self.pods if pod.facts.node and not pod.overdue)
        return any(view.boundless or pod.facts.node in view.nodes for pod in bound)

    @property
    def remote(self) -> bool:
        """Its pods run in another cluster."""
        names = (check.name for check in self.stored.checks) if self.stored else ()
        known = (self.context.checks[name].controller for name in names if name in self.context.checks)
        return MULTIKUEUE in known or bool(self.job and self.job.managed_by == MULTIKUEUE)

    @property
    def outside(self) -> bool:
        """A controller that is not ours starts and stops it. In a snapshot none runs, so bayplan plays its part."""
        return not self.has_job and not self.context.snapshot

    @property
    def stored_plan(self) -> Sequence[SetPlan]:
        if not (stored := self.stored):
            return ()
        pod_sets = len(stored.spec.pod_sets)
        return read_plan(stored.metadata.annotations, pod_sets) or [SetPlan()] * pod_sets

    @property
    def hold(self) -> Refusal | None:
        """A hold on the job or its Workload. It keeps it out of its queue, and does not stop it once it runs."""
        own = hold_on(self.job.kind, self.job.metadata) if self.job else None
        return own or (hold_on(kinds.WORKLOAD, self.stored.metadata) if self.stored else None)

    @property
    def obstacle(self) -> Refusal | None:
        """Why it may not even wait for room."""
        stored = self.stored
        if stored and not stored.active:
            return Refusal(Code.INACTIVE, deactivated_because(stored))
        if stored and not self.has_job and on_hold(stored):
            return Refusal(Code.GATED, "its controller, which has put it on hold")
        if refusal := self.aside or self.hold:
            return refusal
        if self.refused:
            return Refusal(Code.WRITE_REFUSED, self.refused)
        if stored and stored.requeue_at > self.context.now:
            until, why = spell_time(stored.requeue_at // SECOND * SECOND), stored.evicted and stored.evicted.message
            tries = max([stored.requeues, *(check.retry_count for check in stored.checks)])
            return Refusal(Code.BACKOFF, until, count=tries, where=why or "")
        return self.built.obstacle if self.built else None

    @property
    def _in_doubt(self) -> bool:
        """Its last write may yet turn out to be stored, so what that claims cannot be given to another."""
        unheard = bool(self.stored and self._tried_on and self._tried_on[0] is kinds.WORKLOAD)
        return self.busy or (not self.refused and (unheard or self.not_before > self.context.now))

    @property
    def _abandoned(self) -> bool:
        """Once its quota may have been given up, pods that turn up late change nothing."""
        return self.orphaned or bool(self.stored and self.stored.metadata.uid == self._closing)

    @property
    def about(self) -> tuple[Kind, Meta] | None:
        return self.identity if self.job or self.stored else None

    @property
    def engine_key(self) -> str:
        return self.key

    @property
    def version(self) -> object:
        stored = self.stored
        state = stored and (stored.metadata.generation, bool(stored.admission), bool(stored.evicted), stored.finished)
        return self.job and self.job.metadata.resource_version, state

    def step_aside(self) -> None:
        engine, stored = self.context.engine, self.stored
        engine.end_move(self.key)
        self._follow_stored()
        if self.state is State.FINISHED:
            if self._in_scheduler:
                self._release(engine.forget)
        elif not (stored and stored.admission):
            if self.state is State.ASSUMED and not self._in_doubt:
                self._release(engine.release)
        elif not self.run:  # as after a restart: its quota must count, though nothing else is known of it
            meta, self._quota_only, self._in_scheduler = stored.metadata, True, True
            pod_sets = tuple(PodSet(each.name, Pod(Shape(), meta.namespace)) for each in stored.spec.pod_sets)
            stand_in = Workload(self.key, meta.key, pod_sets, f"{meta.namespace}/{stored.spec.queue_name}")
            engine.resume(stand_in, stored.admission, stored.counts, leaving=False)
        elif self.state is State.EVICTING and self.eviction and self.eviction.cause:  # or its preemptor waits for ever
            self._on(Event.REPRIEVE)
            self._follow_stored()
            engine.reprieve(self.key)

    def retry(self) -> None:
        super().retry()
        if self._quota_only:
            self._quota_only = False
            self.context.engine.release(self.key)
        if self.gang_binder:
            self.gang_binder.stale = True

    def observe(self, job: Job | None, *, queued: bool) -> None:
        if (old := self.job) and not job:
            self._deleted = _Deleted(old.kind.name, old.metadata.key, old.outcome)
        self.job, self.queued = job, queued
        if job and not self._first_version:
            self._first_version = job.metadata.resource_version

    def touch(self) -> None:
        self.context.touch(self)

    def reread(self) -> None:
        """A class or range that its pods or priority depend on has changed."""
        self._built_from = None
        self.touch()

    def record(self, reason: str, message: str, *, warning: bool = False) -> None:
        if self.job or self.stored:
            self.context.events.record(*self.identity, reason, message, self.context.now, warning=warning)

    def pod_set_of(self, pod: PodFacts) -> int:
        name = self.job.pod_set_name(pod.metadata) if self.job else pod.metadata.labels.get(labels.POD_SET)
        pod_sets = self.stored.spec.pod_sets if self.stored else ()
        index = next((index for index, each in enumerate(pod_sets) if each.name == name), None)
        return self._by_size(pod) if index is None and len(pod_sets) > 1 else index or 0

    def _by_size(self, pod: PodFacts) -> int:
        """For a pod that does not name its set: the one whose template is nearest to it, and if possible no smaller."""
        asked = Counter(dict(pod.pod.shape.requests))
        sizes = [Counter(dict(each.shape.requests)) for each in self.built.templates] if self.built else [asked]
        return min(range(len(sizes)), key=lambda index: (len(asked - sizes[index]), len(sizes[index] - asked)))

    def _rank_of(self, pod: Meta, pod_set: int) -> int | None:
        assert self.built
        given = self.built.spec.pod_sets[pod_set]
        return self.job.rank_of(pod, given) if self.job else rank_of(pod, given.count, given.topology_request)

    def pod_refusal(self, pod_set: int) -> Refusal:
        if (run := self.run) and self.gang_binder and run.phase is Phase.RUNNING:
            growing = self.elastic.refusal if self.elastic and not self.gang_binder.broken else None
            return growing or self.gang_binder.refusal(run, pod_set)
        if not (self.job or self.stored):
            return Refusal(Code.MISSING, "its job")
        return Refusal(Code.NOT_ADMITTED, self.identity[1].key)

    def sync(self) -> Lane | None:
        context, stored = self.context, self.stored
        if (vacate := self.vacate) and not self.on_nodes:
            self.vacate = None
            vacate()
        self._follow_stored()
        until = kept_until(stored, context.settings) if stored else None
        self.expired = until is not None and self.timed_out(Timer.RETENTION, until)
        if self.state in (State.DELETED, State.FINISHED):
            return self._sync_over()
        self._in_scheduler = True
        if self.refused and self.not_before <= context.now:
            self.refused = ""
        if self.has_job and not self.job and not context.snapshot:
            self._jobless_since = self._jobless_since or context.now
            self.orphaned = not self.has_pods and (
                bool(self._first_version) or self.timed_out(Timer.ORPHAN, self._jobless_since + _ORPHAN_GRACE)
            )
        built = self._build()
        self.followed = last_followed(stored, context.workload_priorities, self.followed) if stored else ""
        if stored and stored.evicted:
            sync_move(context, stored, built.workload, wanted=bool(self.job and not self.obstacle))
        if stored and stored.admission:
            self._sync_admission(stored, stored.admission, built)
            return Lane.UNDER_WAY
        run = self.run
        if self.state is State.ASSUMED and run:
            if self._in_doubt or (run.workload == built.workload and self._may_wait()):
                return Lane.UNDER_WAY
        elif self.attempt and run and self.job and self.has_pods:
            self._drain(run)
            return Lane.UNDER_WAY
        self._sync_pending(built)
        return Lane.ROUTINE

    def _sync_over(self) -> Lane | None:
        if self.state is State.DELETED and (run := self.run):
            self._drain(run)
            return None
        # Only once: by the time a late reply or alarm comes, the key may be that of a new job with its name.
        if self._in_scheduler:
            self._release(self.context.engine.forget)
        self._in_scheduler = False
        self._unbind_pods()
        self.context.outbox.withdraw(self, Lane.REASON)
        return Lane.ROUTINE if self.expired else None

    def _drain(self, run: RunView) -> None:
        """Its admission is no longer stored. The pods that it has on nodes keep their room, and no more are bound."""
        self.context.engine.resume(run.workload, run.admission, run.counts, leaving=True)
        self._unbind_pods()

    def _sync_pending(self, built: BuiltWorkload) -> None:
        engine, stored = self.context.engine, self.stored
        # Only a victim gets the first look at what it has freed. Any other job takes its turn with those who wait.
        requeued = bool(self.attempt and stored and stored.evicted and stored.evicted.reason == PREEMPTED)
        if self.state is not State.PENDING:
            self._release(engine.release)
            self.told = False
        if stored:
            self.timed_out(Timer.BACKOFF, stored.requeue_at)
        if self._may_wait():
            eq_class = engine.view.equivalence_class(self.key)
            engine.submit(built.workload, requeued=requeued)
            self.told &= engine.view.equivalence_class(self.key) == eq_class
        else:
            engine.forget(self.key)
        if not self.told or self.obstacle or engine.view.barred(self.key):
            self.context.outbox.want(self, Lane.REASON)

    def sync_gang(self) -> None:
        """Bind and repair its gang. This moves allocations, so it comes after every subject has been synced."""
        run, stored, attempt, job = self.run, self.stored, self.attempt, self.job
        if not (self.runs(Timer.GANG) and run and stored and attempt and self.built) or run.phase is not Phase.RUNNING:
            return
        context, gang_binder = self.context, attempt.gang_binder
        pods = [(pod, self.pod_set_of(pod.facts)) for pod in self.pods]
        if job and not job.outcome and (eviction := gang_binder.uncharged(run, pods, elastic=job.elastic)):
            self.evict(eviction)
            return
        if not self.built.ours:
            return
        if self.runs(Timer.OVERSTAY) and (eviction := attempt.rules.overstay(run)):
            self.evict(eviction)
            return
        quota_first = checks.quota_first(context.view.layout, run.admission)
        if context.view.boundless or (job and job.outcome) or self._abandoned or self.remote:
            return
        if attempt.unverified_plan and (self.state is State.ADMITTED or not quota_first):
            attempt.unverified_plan, gang_binder.stale = False, True
            self._resume_plan()
        if self.state is State.RESERVED:  # its allocations are kept good while its checks run
            idle = Operator([0] * len(run.counts))
            if not quota_first and (eviction := gang_binder.sync_gang(run, [], idle, quota_first=False)):
                self.evict(eviction)
            return
        if not job and not self.pods and not gang_binder.started and not self._keeps_allocations(run):
            context.engine.hold_only(self.key, [0] * len(run.counts))
            return
        if not gang_binder.started and job and job.has_ended_pods:
            gang_binder.retrying = True
        if eviction := gang_binder.sync_gang(run, pods, self._operator(run), quota_first=quota_first):
            self.evict(eviction)

    def _operator(self, run: RunView) -> Operator:
        if not (job := self.job):
            gone = self.has_job and not self.context.snapshot
            return Operator(run.sizes if gone else [0] * len(run.counts), gone=gone)
        # A status may be left over from before an eviction.
        healthy = job.healthy and any(pod.facts.node and not pod.facts.deleted for pod in self.pods)
        return Operator([each.now for each in self._expected], healthy)

    def _keeps_allocations(self, run: RunView) -> bool:
        """Nothing ties an outside integration's pods to its allocations, so those lapse rather than count twice."""
        planned = any(plan.nodes for plan in self.stored_plan)
        context = self.context
        until = run.since + context.settings.pods_timeout
        return planned and (context.snapshot or not self.timed_out(Timer.GANG, until))

    def _may_wait(self) -> bool:
        job = self.job
        if self.obstacle:
            return False
        if not job:
            return not self.has_job or self.context.snapshot
        inactive = not job.active or job.managed_by == MULTIKUEUE
        stopped = job.suspended and inactive and not self.has_pods and not self.lost
        stopped &= job.waits_with_pods or STARTED_WITH not in job.metadata.annotations
        return stopped and self.queued and not job.outcome and not job.metadata.deletion_timestamp

    def _release(self, drop: Callable[[str, Ending | None], None]) -> None:
        attempt, ending = self.attempt, None
        if self.run and (attempt or self.over):
            queued_at = attempt.queued_at if attempt else None
            ending = replace(self.ending, kind=self.kind_name, queued_at=queued_at, nodes=self.planned_nodes)
        drop(self.key, ending)
        if not (self.stored and self.stored.evicted) or self.over:
            self.context.engine.end_move(self.key)
        if self.elastic:
            self.elastic.drop()
        self._on(Event.RELEASE)
        self._unbind_pods()

    def _unbind_pods(self) -> None:
        for pod in self.pods:
            pod.unbind()

    def _build(self) -> BuiltWorkload:
        job, stored = self.job, self.stored
        if self.arrival is None:
            # A Workload that an outside integration made has nowhere to note this, so its ties go by uid.
            first = self._first_version or (job.metadata.resource_version if job else "")
            noted = stored.metadata.annotations.get(ARRIVAL, "") if stored else ""
            self.arrival = int(noted if noted.isdecimal() and len(noted) < 20 else first or 0)
        caps = caps_of(self.context, job, stored)
        expected = self._expected = job.expected(stored.spec.pod_sets, self.context.related) if job and stored else ()
        marks = job and (job.request, job.metadata.labels, job.metadata.annotations, job.per_pod_volumes)
        source = (marks, [each.most for each in expected], stored, caps, time_limits_of(self.context, job, stored))
        if not self.built or source != self._built_from or self.built.has_stale_charges(self.context):
            known = self.built.notes if self.built else ()
            self.built = WorkloadBuilder(self.context, job, stored).read(self.key, self.arrival, caps)
            self._built_from = source
            if not job and self._deleted:  # reasons and forecasts go on naming the job, and not its Workload
                self.built = self.built._replace(workload=replace(self.built.workload, name=self._deleted.name))
            for note in (note for note in self.built.notes if note not in known):
                self.context.warn(*self.identity, note)
                self.record("NotHonoured", note, warning=True)
        return self.built

    def _sync_admission(self, stored: StoredWorkload, admission: Admission, built: BuiltWorkload) -> None:
        context, engine = self.context, self.context.engine
        restored, self.lost = not self.run, None
        if not (attempt := self.attempt):
            attempt = self._begin_attempt()
            if restored:
                attempt.gang_binder.unused += {index: plan.unused for index, plan in enumerate(self.stored_plan)}
        rules, attempt.gang_binder.templates = attempt.rules, built.templates
        live = Counter(self.pod_set_of(pod.facts) for pod in self.pods if not pod.facts.deleted)
        workload = self._with_room(rules.as_promised(built.workload, stored), attempt.gang_binder.unused, live)
        if self.state in (State.RESERVED, State.ADMITTED):
            sizes = zip(self._expected, workload.pod_sets, stored.counts, strict=False)
            due = sum(min(expected.now, pod_set.on_nodes(count)) for expected, pod_set, count in sizes)
            pods = self.pods if (self.job or self.outside) and not self.remote else None
            if eviction := rules.breach(self.job, stored, pods, due, TABLE[self.state].timers):
                self.eviction = eviction
                self._on(Event.EVICT)
            elif self.state is State.RESERVED and self.hold:
                self.eviction = Eviction(HELD, "It was held while its admission checks ran")
                self._on(Event.EVICT)
        attempt.awaits_release = self.outside and self._awaits_release(stored)
        leaving = self.state in (State.EVICTING, State.EVICTED)
        if restored and self.key in engine.view.preemptors:
            engine.forget(self.key)
        engine.resume(workload, admission, stored.counts, leaving=leaving)
        unready = self.state is State.RESERVED or bool(rules.readiness and not rules.readiness.ready)
        engine.set_starting(built.workload, starting=unready and not leaving)
        if attempt.elastic or (self.job and self.job.elastic):
            willing = self.job and self.job.elastic and self.state is State.ADMITTED and built.ours
            sets = {pod: self.pod_set_of(pod.facts) for pod in self.pods}
            sync_shrinking(engine, self.key, self.job if willing else None, stored, sets, first=restored)
        self._resize(attempt, stored, admission, built, live)
        if leaving:
            self._unbind_pods()
        elif restored and not engine.view.boundless:
            digest = plan_digest(stored.metadata.annotations)
            attempt.unverified_plan = not context.snapshot and digest not in ("", stored.facts.plan)
            if not attempt.unverified_plan:
                self._resume_plan()

    def _begin_attempt(self) -> Attempt:
        binder, rules = GangBinder(self.context, self, self._rank_of), EvictionRules(self.context, self)
        self.attempt = Attempt(binder, rules, self.waiting_since)
        return self.attempt

    def _awaits_release(self, stored: StoredWorkload) -> bool:
        """Only its controller knows when it has stopped. One that never says so must not block a preemptor for ever."""
        if not (evicted := stored.evicted) or (not stored.admitted and evicted.reason.endswith("QueueStopped")):
            return False
        return not self.timed_out(Timer.STOP, since(evicted) + self.context.settings.pods_timeout)

    @staticmethod
    def _with_room(workload: Workload, unused: Counter[int], live: Counter[int]) -> Workload:
        """The pods that exist outrank the forecast, and take back room that was given up."""
        if not unused and all(each.most is None for each in workload.pod_sets):
            return workload
        pod_sets = []
        for index, each in enumerate(workload.pod_sets):
            most = each.on_nodes(each.count)
            if unused[index]:
                unused[index] = max(0, min(unused[index], most - live[index]))
            pod_sets.append(replace(each, most=max(most - unused[index], live[index])))
        return replace(workload, pod_sets=tuple(pod_sets))

    def _resume_plan(self) -> None:
        nodes = [tuple(node for node, pods in plan.nodes.items() for _ in range(pods)) for plan in self.stored_plan]
        self.context.engine.restore_plan(self.key, nodes)

    def _resize(
        self, attempt: Attempt, stored: StoredWorkload, admission: Admission, built: BuiltWorkload, live: Counter[int]
    ) -> None:
        job, wanted = self.job, None
        if job and self.state is State.ADMITTED:
            if job.elastic:
                with suppress(FieldError, MissingReference):
                    asked = job.pod_sets(self.context.related)
                    wanted = job.pods_left(asked) or [each.count for each in asked]
                if not wanted:
                    return
            elif job.kind is not kinds.JOB and not job.waits_with_pods:  # those never need more than they declare
                wanted = attempt.surplus.wanted(self.context, self, stored, live) if self.runs(Timer.SURPLUS) else None
                if wanted:
                    admission = admission.reduced(stored.counts)
        if wanted:
            sets = [self.pod_set_of(pod.facts) for pod in self.pods if pod.facts.node or pod.target]
            attempt.elastic = attempt.elastic or Elastic(
                self.context.engine, self.key, gradual=bool(job and job.grows_gradually)
            )
            bound = [sets.count(index) for index in range(len(wanted))]
            attempt.elastic.sync(built.workload, admission, wanted, bound, shrunk=has_shrunk(stored))
        elif self.elastic:
            self.elastic.drop()
