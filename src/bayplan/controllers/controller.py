"""The scheduler without its transport. A driver feeds it objects and time, and carries out its writes."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import NamedTuple, Protocol

from msgspec.structs import replace

from bayplan.controllers.autoscaling.autoscaling import Autoscaling
from bayplan.controllers.containment import set_aside, sync_contained, write_contained
from bayplan.controllers.context import Context
from bayplan.controllers.event_retries import EventRetries
from bayplan.controllers.events import Events
from bayplan.controllers.explain import wording
from bayplan.controllers.explain.reasons import Reasons
from bayplan.controllers.explain.rivals import described
from bayplan.controllers.frontends.controller import PodOwner
from bayplan.controllers.intake import Intake
from bayplan.controllers.job.steps import QueuedJob
from bayplan.controllers.outbox import Lane, Subject
from bayplan.controllers.pod.state import TrackedPod
from bayplan.controllers.queues import Queues
from bayplan.controllers.registry import Registry
from bayplan.controllers.statuses import Statuses
from bayplan.controllers.writes import Failure, Verb, Write
from bayplan.frontends.kueue.time_limits import MOVED
from bayplan.frontends.kueue.workload_status import PREEMPTED, SHRINKING, moved_for, preempted_for
from bayplan.model.clock import Millis, sooner
from bayplan.model.faults import Stage
from bayplan.model.keys import GROWTH, job_key
from bayplan.model.node import NOWHERE
from bayplan.model.workload import Admission, Cause, Workload
from bayplan.objects import kinds
from bayplan.objects.conditions import find, since
from bayplan.objects.meta import Encoded, Kind
from bayplan.objects.words import gang_digest
from bayplan.scheduler.decisions import Admit, Decision
from bayplan.scheduler.engine import Engine
from bayplan.scheduler.view import Forecast

_URGENT = (Lane.UNDER_WAY, Lane.DECIDED, Lane.ROUTINE)


class Errand(NamedTuple):
    """A write that a driver has taken. It must come back through `done`, `failed` or `faulted`."""

    write: Write
    subject: Subject | None  # None for an Event

    @property
    def target(self) -> tuple[Kind, str]:
        write = self.write
        name = write.name or write.body["metadata"].get("name", "")
        return write.kind, f"{write.namespace}/{name}" if write.namespace else name


class DirectJob(Protocol):
    """A job that has no API object. The driver submits it to the engine, and starts and stops it without any write."""

    def admit(self, admission: Admission) -> None: ...

    def evict(self, *, cut_short: bool = False) -> None: ...


class Controller:
    def __init__(self, engine: Engine, events: Events, *, snapshot: bool = False) -> None:
        self.engine = engine
        self.context = context = Context(engine, events, snapshot=snapshot)
        self.queues = Queues(context.checks, lenient=context.settings.ignore_undeclared)
        self.statuses = Statuses(context, self.queues)
        self.registry = Registry(context, self.statuses)
        self.autoscaling = Autoscaling(context, self.queues, self.registry.front_ends.values())
        self.intake = Intake(context, self.registry, self.queues, self.statuses, self.autoscaling)
        self.bookings = self.intake.bookings
        self.reasons = Reasons(context, self.registry.subject)
        self.direct: Mapping[str, DirectJob] = {}  # by engine key
        self._unsynced: dict[QueuedJob, None] = {}
        self._broken: dict[QueuedJob, int] = {}  # with the version of the cache that each last tried
        self._event_retries = EventRetries(context)
        self._chore_turn = 0
        self._write_for = partial(write_contained, context)

    # Time and facts

    def advance(self, now: Millis) -> None:
        self.context.now = self.engine.advance(now)
        self.context.ring()

    def next_alarm(self) -> Millis | None:
        return sooner(self.context.next_alarm(), self.engine.view.retry_at)

    def load(self) -> None:
        """Tell the engine what has been observed. No allocation moves, so this alone serves a read-only caller."""
        context, front_ends = self.context, self.registry.front_ends.values()
        if self.autoscaling.pools in context.dirty:  # it says which flavors may grow
            del context.dirty[self.autoscaling.pools]
            self._sync(self.autoscaling.pools)
        if self.queues.changed:
            self._try("the queues", self._set_layout)
        self._try("volumes and devices", self.registry.preparations.load)
        for front_end in front_ends:
            self._try("a front end's configuration", front_end.load)
        if self.intake.classes_changed:
            self.intake.classes_changed = False
            context.templates.forget()
            for front_end in front_ends:
                front_end.classes_changed()
            for job in self.registry.jobs.values():
                job.reread()
        if self.intake.claims_changed:
            self.intake.claims_changed = False
            for job in self.registry.jobs.values():
                built = None if job.run else job.built
                if built and (built.flavors is not None or any(pod.devices for pod in built.templates)):
                    job.reread()
        if namespaces := self.intake.changed_namespaces:
            self.intake.changed_namespaces = set()
            self.registry.relabelled(namespaces)
            for key, job in self.registry.jobs.items():
                if key.partition("/")[0] in namespaces:
                    job.told = False
                    job.touch()
        self._try("groups of pods", self.registry.assemble)
        while context.dirty:
            # Pods first: a gang's allocations are what its plan has beyond its pods.
            jobs: dict[Subject, None] = {}
            while context.dirty:
                subject, _ = context.dirty.popitem(last=False)
                if isinstance(subject, QueuedJob):
                    jobs[subject] = self._unsynced[subject] = None
                elif isinstance(subject, PodOwner):
                    jobs[subject] = None
                else:
                    self._sync(subject)
            for subject in jobs:
                self._sync(subject)
                if isinstance(subject, QueuedJob):
                    try:
                        self.intake.quota_usage.count(subject)
                    except Exception as error:
                        set_aside(context, subject, Stage.READING, error)
        if front_ends and any(each.queues_changed() for each in front_ends):
            with self.engine.faults.guard("a front end's queues", Stage.READING):
                queues = {name: queue for each in front_ends for name, queue in each.queues().items()}
                self.engine.set_layout(replace(self.engine.view.layout, bounded=queues))
                self.bookings.cluster_changed()
        while self.registry.rejections:
            pod = self.registry.rejections.pop()
            self.engine.rejected(pod.node, pod.pod.shape, pod.rejection)
        if self.bookings.due:
            self._try("Reservations", self.bookings.choose_nodes)
        if not context.snapshot:
            self.intake.run_times.review()
        if not context.started:
            context.started = True
            self._try("past usage", self.statuses.recall)
            self._try("evictions under way", self._recall_preemptors)

    def _try(self, what: str, load: Callable[[], None]) -> None:
        """For what no single object answers for. After a fault, what was last loaded stays in force."""
        try:
            load()
        except Exception as error:
            self.engine.faults.record(Stage.READING, what, error)

    def _set_layout(self) -> None:
        self.engine.set_layout(replace(self.queues.layout(), bounded=self.engine.view.layout.bounded))
        self.statuses.layout_changed()
        self.bookings.cluster_changed()
        for job in self.registry.jobs.values():
            job.touch()

    def sync(self) -> None:
        """`load`, and then bind and repair the admitted gangs, which come before any new admission."""
        self.load()
        engine, jobs, front_ends = self.engine, self.registry.jobs, self.registry.front_ends.values()
        while True:
            if self.bookings.known:
                self._try("Reservations", lambda: self.bookings.review(self.direct))
                if self.context.dirty:
                    self.load()
            for key in engine.take_stale_gangs():
                if (job := jobs.get(key)) and job.gang_binder:
                    job.gang_binder.stale = True
                    self._unsynced[job] = None
                for front_end in front_ends:
                    front_end.recheck(key)
            self._unsynced.update((job, None) for job, seen in self._broken.items() if seen != engine.view.version)
            if not (self._unsynced or any(each.sync_gangs() for each in front_ends) or self._review_autoscaling()):
                return
            unsynced, self._unsynced = self._unsynced, {}
            for job in sorted((job for job in unsynced if job.gang_binder or job in self._broken), key=_seniority):
                self._sync_gang(job)
            self.load()

    def _review_autoscaling(self) -> bool:
        try:
            return self.autoscaling.review()
        except Exception as error:
            set_aside(self.context, self.autoscaling, Stage.DECIDING, error)
            return False

    def _sync(self, subject: Subject) -> None:
        context = self.context
        subject.alarm = None
        lane = sync_contained(context, subject)
        if context.reached(subject, subject.not_before):
            for wanted in (lane, subject.missed):
                if wanted is not None:
                    context.outbox.want(subject, wanted)
            subject.missed = None
        context.arm(subject)

    def _sync_gang(self, job: QueuedJob) -> None:
        if not job.aside:
            try:
                self.autoscaling.follow(job)
                job.sync_gang()
            except Exception as error:
                set_aside(self.context, job, Stage.DECIDING, error)
        self.context.arm(job)
        self.context.outbox.want(job, Lane.UNDER_WAY)
        if job.gang_binder and job.gang_binder.broken and not (job.eviction or job.aside):
            self._broken[job] = self.engine.view.version
        else:
            self._broken.pop(job, None)

    def _recall_preemptors(self) -> None:
        """A victim names its preemptor, and a pod its nominated node. A restart needs no more to keep their room."""
        jobs, front_ends = self.registry.jobs, self.registry.front_ends.values()
        gangs = {gang_digest(gang.name): gang.key for each in front_ends for gang in each.gangs()}
        by_uid = {key.rpartition("/")[2]: key for key in (*gangs.values(), *jobs, *self.registry.pods)}
        for victim in jobs.values():
            stored = victim.stored
            evicted = stored and not stored.finished and (stored.evicted or find(stored.conditions, SHRINKING))
            if (
                stored
                and evicted
                and evicted.reason in (PREEMPTED, MOVED)
                and (key := by_uid.get(stored.facts.preemptor))
            ):
                own = jobs[key].stored if key in jobs else None
                if not (own and own.evicted and since(own.evicted) >= since(evicted)):
                    self.engine.entitle(key)
        for uid, pod in self.registry.pods.items():
            if pod.facts.nominated and not pod.facts.node:
                self.engine.entitle(uid)
            elif gangs and (key := gangs.get(pod.preemptor)):
                self.engine.entitle(key)

    # Decisions

    def decide(self, notice: Callable[[Decision], None] | None = None, rounds: int = 64) -> bool:
        """One slice of scheduling. Whether there was anything to look at."""
        self.sync()
        return self.schedule(notice, rounds)

    def schedule(self, notice: Callable[[Decision], None] | None = None, rounds: int = 64) -> bool:
        """`decide`, for a driver that knows that nothing has been observed since the last `sync`."""
        engine = self.engine
        retry_at = engine.view.retry_at
        if not engine.busy and not (retry_at is not None and retry_at <= engine.view.now):
            return False
        for decision in engine.schedule(self.context.now, rounds):
            untold = [] if isinstance(decision, Admit) else list(decision.victims)[::-1]
            try:
                self._carry_out(decision, untold)
            except Exception as error:
                self._blame(decision.workload.key, error)
                for victim, _ in untold:
                    engine.reprieve(victim.key)
            else:
                if notice:
                    notice(decision)
        for key, fault in engine.take_failed():
            self._blame(key, fault)
        self.reasons.collect()
        return True

    def _blame(self, key: str, error: Exception) -> None:
        if subject := self.registry.subject(job_key(key)):
            set_aside(self.context, subject, Stage.DECIDING, error)
        else:
            self.engine.faults.record(Stage.DECIDING, key, error)

    def _carry_out(self, decision: Decision, untold: list[tuple[Workload, Cause]]) -> None:
        """Each victim is taken off the end of `untold` once it has been told."""
        jobs, pods, workload = self.registry.jobs, self.registry.pods, decision.workload
        if isinstance(decision, Admit) and (direct := self.direct.get(workload.key)):
            direct.admit(decision.admission)
            return
        job, gang_of = jobs.get(workload.key.removesuffix(GROWTH)), self.registry.gang
        node = next(iter(decision.admission.grants[0].nodes), NOWHERE)
        if isinstance(decision, Admit):
            if job and job.elastic and workload.key != job.key:
                job.elastic.granted()
                job.touch()
            elif job:
                job.assume(decision.admission)
                self.context.outbox.want(job, Lane.DECIDED)
            elif gang := gang_of(workload.key):
                gang.admitted()
            else:
                pods[workload.key].bind(node)
            return
        if workload.key in pods and node != NOWHERE:
            pods[workload.key].nominate(node)
        self.reasons.tell(workload.key)
        while untold:
            victim, cause = untold[-1]
            who = described(self.engine.view, workload, victim)
            if direct := self.direct.get(victim.key):
                direct.evict()
            elif owner := jobs.get(victim.key.removesuffix(GROWTH)):
                if self.engine.view.shrinking(victim.key):  # it gives up only some of its pods
                    owner.touch()
                elif place := self.engine.view.new_place(victim.key):
                    owner.evict(moved_for(workload, who, place))
                else:
                    owner.evict(preempted_for(workload, cause, who))
            else:
                digest = gang_digest(workload.name) if workload.gang_kind else ""
                (gang_of(victim.key) or pods[victim.key]).evict(wording.evicted_for(workload, cause, who), digest)
            untold.pop()

    # Writes

    def next_write(self, *, routine: bool = True) -> Errand | None:
        self.sync()
        for lane in _URGENT if routine else _URGENT[:-1]:
            if errand := self._take(lane):
                return errand
        return self.next_write(routine=routine) if self.context.dirty else None

    @property
    def has_chores(self) -> bool:
        waiting = self.context.outbox.waiting
        return bool(waiting(Lane.STATUS) or waiting(Lane.REASON) or self.reasons or self.context.events)

    def next_chore(self) -> Errand | None:
        """Statuses, reasons and Events take turns. None can also mean that this call found nothing worth writing."""
        self.sync()
        for _ in range(3):
            self._chore_turn = turn = (self._chore_turn + 1) % 3
            if turn == 2:
                errand = self._next_event()
            else:
                if turn and self.reasons:
                    self.reasons.review_one()
                errand = self._take(Lane.REASON if turn else Lane.STATUS)
            if errand:
                return errand
        return None

    def _next_event(self) -> Errand | None:
        with self.engine.faults.guard("an Event"):
            if write := self.context.events.take():
                return Errand(write, None)
        return None

    def refresh(self, forecasts: dict[str, Forecast]) -> None:
        """Renew the numbers in the reasons at the front of each queue. The driver decides how often."""
        self.context.forecasts = forecasts
        self.reasons.refresh()

    def done(self, errand: Errand, reply: Encoded) -> None:
        if not (subject := errand.subject):
            return
        write = errand.write
        binding = write.subresource == "binding"
        has_object = not binding and (write.verb is not Verb.DELETE or write.kind is kinds.POD)
        try:
            subject.written(write)
        except Exception as error:
            set_aside(self.context, subject, Stage.WRITING, error)
        if self.intake.replied(*errand.target, reply if has_object else None) or binding:
            if not (isinstance(subject, TrackedPod) and subject.awaits_watch):
                self.context.touch(subject)
            subject.succeeded()
        else:  # nothing was seen to change, as when a webhook undoes a patch, so the same write would follow at once
            self._back_off(subject)

    def failed(self, errand: Errand, failure: Failure) -> None:
        if subject := errand.subject:
            self.intake.replied(*errand.target, None)
            self._back_off(subject, conflict=failure.status == 409)
            try:
                subject.failed(errand.write, failure)
            except Exception as error:
                set_aside(self.context, subject, Stage.WRITING, error)
        else:
            self._event_retries.failed(errand.write, failure)

    def faulted(self, errand: Errand, error: Exception) -> None:
        """The driver raised this while it carried the write out, so the write may or may not be stored."""
        if errand.subject:
            self.failed(errand, Failure(0, type(error).__name__))
            set_aside(self.context, errand.subject, Stage.WRITING, error)
        else:
            self.engine.faults.record(Stage.REPORTING, "an Event", error)

    def _back_off(self, subject: Subject, *, conflict: bool = False) -> None:
        subject.back_off(self.context.now, conflict=conflict)
        self.context.touch(subject)

    def _take(self, lane: Lane) -> Errand | None:
        if not (taken := self.context.outbox.take(lane, self.context.now, self._write_for)):
            return None
        subject, write = taken
        errand = Errand(write, subject)
        self.intake.writing(*errand.target)
        if lane >= Lane.STATUS:
            subject.missed = lane  # so that it is looked at again, whether this write works or not
        return errand


def _seniority(job: QueuedJob) -> tuple[int | str, ...]:
    return job.built.workload.rank if job.built else ()
