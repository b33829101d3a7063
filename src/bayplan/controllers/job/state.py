"""A queued job and its Workload: where they stand, as far as the engine must know."""

from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress

from msgspec.structs import replace

from bayplan.controllers.context import Context
from bayplan.controllers.explain.reasons import Explained
from bayplan.controllers.job import checks
from bayplan.controllers.job.elastic import Elastic
from bayplan.controllers.job.eviction_rules import EvictionRules, kept_until
from bayplan.controllers.job.gang_binding import GangBinder, Operator
from bayplan.controllers.job.giving_way import give_way, has_shrunk
from bayplan.controllers.job.priorities import last_followed
from bayplan.controllers.job.surplus import Surplus
from bayplan.controllers.job.workload_builder import BuiltWorkload, WorkloadBuilder, caps_of
from bayplan.controllers.outbox import Lane
from bayplan.controllers.pod.state import TrackedPod
from bayplan.frontends.kueue import labels
from bayplan.frontends.kueue.plans import SetPlan, read_plan
from bayplan.frontends.kueue.racks.ranks import rank_of
from bayplan.frontends.kueue.seals import has_sealed_plan
from bayplan.frontends.kueue.workload_status import PREEMPTED, Eviction, deactivated_because, on_hold
from bayplan.frontends.kueue.workloads import ARRIVAL, StoredWorkload
from bayplan.jobs.base import MULTIKUEUE, Expected, Job
from bayplan.jobs.originals import STARTED_WITH
from bayplan.model.clock import SECOND, Millis
from bayplan.model.pod import Pod, Shape
from bayplan.model.refusals import Code, Refusal
from bayplan.model.workload import Admission, PodSet, Workload
from bayplan.objects import kinds
from bayplan.objects.conditions import since
from bayplan.objects.defaulting import MissingReference
from bayplan.objects.errors import FieldError
from bayplan.objects.meta import Kind, Meta
from bayplan.objects.pod_facts import PodFacts
from bayplan.objects.times import spell_time
from bayplan.scheduler.runs import Phase, Run

_ORPHAN_GRACE = 30 * SECOND  # a Workload's Job may simply not have been seen yet


class JobState(Explained):
    """Everything here follows from the observed objects, except `assumed` and `eviction`: decisions not yet stored."""

    def __init__(self, context: Context, key: str, *, has_job: bool) -> None:
        super().__init__()
        self.context = context
        self.key = key
        self.has_job = has_job  # False: an outside integration made the Workload, and runs its pods
        self.job: Job | None = None
        self.queued = False  # the job asks for a queue, and is ours to queue
        self.stored: StoredWorkload | None = None
        self.lost: StoredWorkload | None = None  # its admission vanished while the Job ran; needed to put the Job back
        self.pods: dict[TrackedPod, None] = {}
        self.assumed: Admission | None = None
        self.eviction: Eviction | None = None
        self.refused = ""  # what the API server said to the last write
        self.built: BuiltWorkload | None = None
        self.gang_binder: GangBinder | None = None
        self._eviction_rules: EvictionRules | None = None
        self.elastic: Elastic | None = None
        self._surplus: Surplus | None = None
        self._expected: Sequence[Expected] = ()  # by the stored pod sets
        self.expired = False  # it has been kept long enough, finished or deactivated
        self.orphaned = False
        self.followed = ""  # the WorkloadPriorityClass, with its value, that its priority last followed
        self.awaits_release = False  # it is evicted, and an outside integration has yet to give its quota back
        self._closing = ""  # the uid of the Workload that a write may have marked as an orphan
        self._tried_on: tuple[Kind, str] | None = None  # what a failed write was for, and the version that it knew
        self.vacate: Callable[[], None] | None = None  # called once the pods of a deleted Workload have gone
        self.arrival: int | None = None
        self._first_version = ""  # of the Job, before its controller wrote to it
        self._made_at: Millis | None = None
        self._asked_from: object = None
        self._engaged = False  # the engine may know it
        self._unsealed = False  # after a restart, its stored plan gets only the room that sealed ones have left
        self._stand_in = False  # the engine knows only what quota it has

    @property
    def identity(self) -> tuple[Kind, Meta]:
        """The object that its user made."""
        if self.job:
            return self.job.kind, self.job.metadata
        assert self.stored
        return kinds.WORKLOAD, self.stored.metadata

    @property
    def eviction_rules(self) -> EvictionRules:
        """Made on demand: they point back here, and a job that has gone should not wait for the cycle collector."""
        self._eviction_rules = self._eviction_rules or EvictionRules(self.context, self)
        return self._eviction_rules

    @property
    def run(self) -> Run | None:
        run = self.context.engine.cache.runs.get(self.key)
        return run if run and run.phase is not Phase.CLAIMING else None

    @property
    def over(self) -> bool:
        """It will never wait or run again."""
        if self.stored:
            return self.stored.finished
        return not self.job or bool(self.job.outcome or self.job.metadata.deletion_timestamp) or not self.queued

    @property
    def has_pods(self) -> bool:
        """Pods that are stuck terminating, or on a node that is gone, are not waited for."""
        node_cache = self.context.engine.cache.node_cache
        waiting_count = not (self.job and self.job.waits_with_pods)
        return any(
            not pod.overdue and (node_cache.boundless or node in node_cache.cluster.nodes)
            if (node := pod.facts.node or pod.target)
            else waiting_count
            for pod in self.pods
        )

    @property
    def on_nodes(self) -> bool:
        node_cache = self.context.engine.cache.node_cache
        bound = (pod for pod in self.pods if pod.facts.node and not pod.overdue)
        return any(node_cache.boundless or pod.facts.node in node_cache.cluster.nodes for pod in bound)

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
    def obstacle(self) -> Refusal | None:
        """Why it may not even wait for room."""
        stored = self.stored
        if stored and not stored.active:
            return Refusal(Code.INACTIVE, deactivated_because(stored))
        if stored and not self.has_job and on_hold(stored):
            return Refusal(Code.GATED, "its controller, which has put it on hold")
        if aside := self.aside:
            return aside
        if self.refused:
            return Refusal(Code.WRITE_REFUSED, self.refused)
        if stored and stored.requeue_at > self.context.now:
            until, why = spell_time(stored.requeue_at // SECOND * SECOND), stored.evicted and stored.evicted.message
            return Refusal(Code.BACKOFF, until, count=stored.requeues, where=why or "")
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
        if self.over and not self.vacate:
            if self._engaged:
                self._leave(engine.forget)
        elif not (stored and stored.admission):
            if self.assumed and not self._in_doubt:
                self._leave(engine.release)
        elif not self.run:  # as after a restart: its quota must count, though nothing else is known of it
            meta, self._stand_in, self._engaged = stored.metadata, True, True
            pod_sets = tuple(PodSet(each.name, Pod(Shape(), meta.namespace)) for each in stored.spec.pod_sets)
            stand_in = Workload(self.key, meta.key, pod_sets, f"{meta.namespace}/{stored.spec.queue_name}")
            engine.resume(stand_in, stored.admission, stored.counts, leaving=False)
        elif self.eviction and self.eviction.cause and not stored.evicted:  # or its preemptor might wait for ever
            self.eviction = None
            engine.reprieve(self.key)

    def retry(self) -> None:
        super().retry()
        if self._stand_in:
            self._stand_in = False
            self.context.engine.release(self.key)
        if self.gang_binder:
            self.gang_binder.shaken = True

    def observe(self, job: Job | None, *, queued: bool) -> None:
        self.job, self.queued = job, queued
        if job and not self._first_version:
            self._first_version = job.metadata.resource_version

    def touch(self) -> None:
        self.context.touch(self)

    def reread(self) -> None:
        """A class or range that its pods or priority depend on has changed."""
        self._asked_from = None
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
        builder = Counter(dict(pod.pod.shape.requests))
        sizes = [Counter(dict(each.shape.requests)) for each in self.built.templates] if self.built else [builder]
        return min(range(len(sizes)), key=lambda index: (len(builder - sizes[index]), len(sizes[index] - builder)))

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
        context, engine, stored = self.context, self.context.engine, self.stored
        until = kept_until(stored, context.settings) if stored else None
        self.expired = until is not None and context.reached(self, until)
        if (vacate := self.vacate) and not self.on_nodes:
            self.vacate = None
            vacate()
        if self.over and self.vacate and (last := self.run):
            engine.resume(last.workload, last.admission, last.counts, leaving=True)
            self._unbind_pods()
            return None
        if self.over:
            # Only once: by the time a late reply or alarm comes, the key may be that of a new job with its name.
            if self._engaged:
                self._leave(engine.forget)
            self._engaged = False
            self._unbind_pods()
            context.outbox.withdraw(self, Lane.REASON)
            return Lane.ROUTINE if self.expired else None
        self._engaged = True
        if self.refused and self.not_before <= context.now:
            self.refused = ""
        if self.has_job and not self.job and not context.snapshot:
            self._made_at = self._made_at or context.now
            self.orphaned = not self.has_pods and (
                bool(self._first_version) or context.reached(self, self._made_at + _ORPHAN_GRACE)
            )
        built = self._build()
        self.followed = last_followed(stored, context.workload_priorities, self.followed) if stored else ""
        if stored and stored.admission:
            self._admitted(stored, stored.admission, built)
            return Lane.UNDER_WAY
        run = self.run
        if self.assumed and run and (self._in_doubt or (run.workload == built.workload and self._may_wait())):
            return Lane.UNDER_WAY
        if self.gang_binder and run and self.job and self.has_pods:  # its admission vanished, and its pods have yet to
            engine.resume(run.workload, run.admission, run.counts, leaving=True)
            self._unbind_pods()
            return Lane.UNDER_WAY
        # Only a victim gets the first look at what it has freed. Any other job takes its turn with those who wait.
        requeued = bool(self.gang_binder and stored and stored.evicted and stored.evicted.reason == PREEMPTED)
        if self.gang_binder or self.assumed:
            self._leave(engine.release)
            self.told = False
        if stored:
            context.reached(self, stored.requeue_at)
        if self._may_wait():
            group = engine.queues.eq_classes.get(self.key)
            engine.submit(built.workload, requeued=requeued)
            self.told &= engine.queues.eq_classes.get(self.key) is group
        else:
            engine.forget(self.key)
        if not self.told or self.obstacle or self.key in engine.queues.barred:
            context.outbox.want(self, Lane.REASON)
        return Lane.ROUTINE

    def sync_gang(self) -> None:
        """After every subject has been synced, since it moves allocations."""
        run, stored, gang_binder, job = self.run, self.stored, self.gang_binder, self.job
        if not (run and stored and gang_binder and self.built) or run.phase is not Phase.RUNNING:
            return
        pods = [(pod, self.pod_set_of(pod.facts)) for pod in self.pods]
        if job and not job.outcome and (eviction := gang_binder.uncharged(run, pods, elastic=job.elastic)):
            self.evict(eviction)
            return
        if not self.built.ours:
            return
        if eviction := self.eviction_rules.overstay(stored, run):
            self.evict(eviction)
            return
        context = self.context
        quota_first = checks.quota_first(context.engine.cache.layout, run.admission)
        if context.engine.cache.node_cache.boundless or (job and job.outcome) or self._abandoned or self.remote:
            return
        if self._unsealed and (stored.admitted or not quota_first):
            self._unsealed, gang_binder.shaken = False, True
            self._resume_plan()
        if not stored.admitted:  # its allocations are kept good while its checks run
            idle = Operator([0] * len(run.counts))
            if not quota_first and (eviction := gang_binder.sync_gang(run, [], idle, quota_first=False)):
                self.evict(eviction)
            return
        if not job and not self.pods and not gang_binder.started and not self._keeps_allocations(run):
            gang = context.engine.gang(self.key)
            if held := gang.held():
                gang.release(held)
                context.engine.allocations_changed()
            return
        if not gang_binder.started and job and job.has_ended_pods:
            gang_binder.retrying = True
        if eviction := gang_binder.sync_gang(run, pods, self._operator(run), quota_first=quota_first):
            self.evict(eviction)

    def _operator(self, run: Run) -> Operator:
        if not (job := self.job):
            gone = self.has_job and not self.context.snapshot
            return Operator(run.sizes if gone else [0] * len(run.counts), gone=gone)
        # A status may be left over from before an eviction.
        healthy = job.healthy and any(pod.facts.node and not pod.facts.deleted for pod in self.pods)
        return Operator([each.now for each in self._expected], healthy)

    def evict(self, eviction: Eviction) -> None:
        self.eviction = self.eviction or eviction
        self.touch()

    def _keeps_allocations(self, run: Run) -> bool:
        """Nothing ties an outside integration's pods to these allocations, so they lapse rather than be counted
        twice."""
        planned = any(plan.nodes for plan in self.stored_plan)
        context = self.context
        return planned and (context.snapshot or not context.reached(self, run.since + context.settings.pods_timeout))

    def _may_wait(self) -> bool:
        job = self.job
        if self.obstacle:
            return False
        if not job:
            return not self.has_job or self.context.snapshot
        stopped = (
            job.suspended and (not job.active or job.managed_by == MULTIKUEUE) and not self.has_pods and not self.lost
        )
        stopped &= job.waits_with_pods or STARTED_WITH not in job.metadata.annotations
        return stopped and self.queued and not job.outcome and not job.metadata.deletion_timestamp

    def _leave(self, drop: Callable[[str], None]) -> None:
        drop(self.key)
        if self.elastic:
            self.elastic.drop()
        self.assumed = self.eviction = self.gang_binder = self.elastic = self._surplus = None
        self._eviction_rules, self._unsealed = None, False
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
        marks = job and (job.request, job.metadata.labels, job.metadata.annotations, job.rosters)
        source = (marks, [each.most for each in expected], stored, caps)
        if not self.built or source != self._asked_from:
            known = self.built.notes if self.built else ()
            self.built = WorkloadBuilder(self.context, job, stored).read(self.key, self.arrival, caps)
            self._asked_from = source
            for note in (note for note in self.built.notes if note not in known):
                self.context.warn(*self.identity, note)
                self.record("NotHonoured", note, warning=True)
        return self.built

    def _admitted(self, stored: StoredWorkload, admission: Admission, built: BuiltWorkload) -> None:
        engine = self.context.engine
        restored = not self.run
        self.assumed, self.lost = None, None
        if not self.gang_binder:
            self.gang_binder = GangBinder(self.context, self, self._rank_of)
            self.gang_binder.unused += {index: plan.unused for index, plan in enumerate(self.stored_plan) if restored}
        self.gang_binder.templates = built.templates
        live = Counter(self.pod_set_of(pod.facts) for pod in self.pods if not pod.facts.deleted)
        workload = self._with_room(
            self.eviction_rules.as_promised(built.workload, stored), self.gang_binder.unused, live
        )
        if not stored.evicted:
            sizes = zip(self._expected, workload.pod_sets, stored.counts, strict=False)
            due = sum(min(expected.now, pod_set.on_nodes(count)) for expected, pod_set, count in sizes)
            pods = self.pods if (self.job or self.outside) and not self.remote else None
            self.eviction = self.eviction or self.eviction_rules.breach(self.job, stored, pods, due)
        self.awaits_release = self.outside and self._awaits_release(stored)
        leaving = bool(stored.evicted or self.eviction)
        if restored and self.key in engine.claims:
            engine.forget(self.key)
        engine.resume(workload, admission, stored.counts, leaving=leaving)
        unready = not stored.admitted or bool(self.eviction_rules.readiness and not self.eviction_rules.readiness.ready)
        engine.set_starting(built.workload, starting=unready and not leaving)
        if self.elastic or (self.job and self.job.elastic):
            willing = self.job if self.job and self.job.elastic and stored.admitted and built.ours else None
            sets = {pod: self.pod_set_of(pod.facts) for pod in self.pods}
            give_way(engine, self.key, None if leaving else willing, stored, sets, first=restored)
        self._resize(stored, admission, built, live, leaving=leaving)
        if leaving:
            self._unbind_pods()
        elif restored and not engine.cache.node_cache.boundless:
            self._unsealed = not (self.context.snapshot or has_sealed_plan(stored))
            if not self._unsealed:
                self._resume_plan()

    def _awaits_release(self, stored: StoredWorkload) -> bool:
        """Only its controller knows when it has stopped. One that never says so must not block a preemptor for ever."""
        if not (evicted := stored.evicted) or (not stored.admitted and evicted.reason.endswith("QueueStopped")):
            return False
        return not self.context.reached(self, since(evicted) + self.context.settings.pods_timeout)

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
        self.context.engine.gang(self.key).resume(nodes)
        self.context.engine.allocations_changed()

    def _resize(
        self, stored: StoredWorkload, admission: Admission, built: BuiltWorkload, live: Counter[int], *, leaving: bool
    ) -> None:
        job, wanted = self.job, None
        if job and stored.admitted and not leaving:
            if job.elastic:
                with suppress(FieldError, MissingReference):
                    asked = job.pod_sets(self.context.related)
                    wanted = job.pods_left(asked) or [each.count for each in asked]
                if not wanted:
                    return
            elif job.kind is not kinds.JOB and not job.waits_with_pods:  # those never need more than they declare
                self._surplus = self._surplus or Surplus()
                if wanted := self._surplus.wanted(self.context, self, stored, live):
                    admission = admission.reduced(stored.counts)
        if wanted:
            sets = [self.pod_set_of(pod.facts) for pod in self.pods if pod.facts.node or pod.target]
            self.elastic = self.elastic or Elastic(self.context.engine, self.key)
            bound = [sets.count(index) for index in range(len(wanted))]
            self.elastic.sync(built.workload, admission, wanted, bound, shrunk=has_shrunk(stored))
        elif self.elastic:
            self.elastic.drop()
