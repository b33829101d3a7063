"""The direct path: Jobs go straight to the engine, with no Job, Workload or pod object in the store.

It stands in for the writes by which `QueuedJob` and the job controller start, stop and requeue a Job, all of which take
no virtual time. Nodes, queues and lone pods go through the controllers as ever. `direct_inputs.py` says which inputs
it plays, and tests/sim/test_direct.py holds it to the full path's results.
"""

from collections.abc import Iterator
from typing import NamedTuple

import msgspec
from msgspec import Raw, Struct
from msgspec.structs import replace

from bayplan.controllers.catalog import READERS
from bayplan.controllers.context import Context
from bayplan.controllers.events import Events
from bayplan.controllers.job.workload_builder import WorkloadBuilder, caps_of
from bayplan.frontends.kueue.queues import DEFAULT_TIME_LIMIT, MAX_TIME_LIMIT
from bayplan.frontends.kueue.time_limits import ran_out, seconds_run_after, time_left
from bayplan.frontends.users import recorded_user
from bayplan.jobs.batch import BatchJob, read_job
from bayplan.jobs.kinds import JOB_KINDS
from bayplan.model.clock import SECOND, Millis
from bayplan.model.refusals import Code, Refusal
from bayplan.model.settings import Settings
from bayplan.model.workload import Admission, Workload
from bayplan.objects import kinds
from bayplan.objects.conditions import moment
from bayplan.objects.meta import Json, Kind, Meta, decode
from bayplan.objects.times import timing_of
from bayplan.scheduler.engine import Engine
from bayplan.sim.direct_inputs import ASKING_MARKS, plays, plays_settings
from bayplan.sim.histories.job import JobHistory
from bayplan.sim.job_controller import length_by_limits
from bayplan.sim.journal import Journal
from bayplan.sim.scenario import Arrival, Scenario
from bayplan.sim.simulation import Simulation, Waiting
from bayplan.sim.trace_job import Traced


class _Ask(NamedTuple):
    """What the controllers read from a Job. Jobs that ask for the same share one."""

    workload: Workload
    obstacle: Refusal | None
    limit_seconds: int | None  # over all of its runs
    deadline: Millis  # of each run, and the Job then ends; 0: none
    default_length: Millis | None  # of a run, where the Job gives no run time
    meta: Meta
    history: JobHistory  # with what it asks for, and no more


class _Template(Struct, gc=False):
    spec: Raw


def _likeness(job: BatchJob, *, labels_matter: bool) -> object:
    """Equal for Jobs that ask for the same. Their pods' labels count only where anti-affinity may select them."""
    meta, template = job.metadata, job.spec.template
    pod = bytes(template if labels_matter else decode(template, _Template).spec)
    marks = [each for each in (*meta.labels.items(), *meta.annotations.items()) if each[0] in ASKING_MARKS]
    return meta.namespace, pod, job.size, job.spec.active_deadline_seconds, *marks


class DirectJob:
    __slots__ = ("_owner", "_seconds_run", "_since", "ask", "length", "life", "obstacle", "uid", "workload")

    def __init__(
        self,
        owner: "DirectSimulation",
        uid: str,
        life: JobHistory,
        ask: _Ask,
        workload: Workload,
        run_for: Millis | None,
    ) -> None:
        self._owner = owner
        self.uid = uid
        self.life = life
        self.ask = ask
        self.workload = workload
        self.obstacle = ask.obstacle
        self.length = ask.default_length if run_for is None else run_for
        if ask.deadline and (self.length is None or self.length > ask.deadline):
            self.length = ask.deadline
        self._seconds_run = 0
        self._since: Millis = 0

    def admit(self, admission: Admission) -> None:
        owner, life, limit = self._owner, self.life, self.workload.total_limit
        self._since, life.queue = admission.at, admission.queue
        owner.journal.start(life, owner.controller.engine.view.runs[self.workload.key].usage)
        if limit is not None and (self.length is None or self.length > limit):
            owner.store.agenda.set(self, admission.at + limit, self._deactivate)
        elif self.length is not None:
            owner.store.agenda.set(self, admission.at + self.length, self.finish)
        owner.controller.engine.set_starting(self.workload, starting=False)

    def evict(self, *, cut_short: bool = False) -> None:
        """Its pods take no time to go, but the decisions that came with this one are carried out first."""
        store = self._owner.store
        store.agenda.set(self, store.now, self._requeue, cut_short)

    def finish(self) -> None:
        owner, key = self._owner, self.workload.key
        del owner.jobs[key]
        owner.store.agenda.cancel(self)
        owner.store.agenda.cancel(key)
        owner.controller.engine.forget(key)
        owner.journal.end(self.life)

    def _requeue(self, cut_short: bool) -> None:
        """A run that is cut short is not charged to the limit, and the job takes its turn with those who wait."""
        owner, limit = self._owner, self.ask.limit_seconds
        if not cut_short:
            self._seconds_run = seconds_run_after(owner.store.now - self._since, self._seconds_run, limit)
        self.workload = replace(self.workload, total_limit=time_left(limit, self._seconds_run))
        owner.journal.stop(self.life, evicted=True)
        owner.controller.engine.release(self.workload.key)
        owner.controller.engine.submit(self.workload, requeued=not cut_short)

    def _deactivate(self) -> None:
        self.obstacle = Refusal(Code.INACTIVE, ran_out(self.ask.limit_seconds))
        self._owner.journal.stop(self.life, evicted=False)
        self._owner.controller.engine.release(self.workload.key)


class DirectSimulation(Simulation):
    def __init__(self, scenario: Scenario, settings: Settings, *, validating: bool = False) -> None:
        self._news = True  # the store has changed since the controllers last ran
        self._labels_matter = any(b'"podAntiAffinity"' in each.data for each in scenario.arrivals)
        super().__init__(scenario, settings, validating=validating)
        self.journal = Journal(self)
        self.jobs: dict[str, DirectJob] = {}  # that have not ended, by engine key
        self.controller.direct = self.jobs
        self._asks: dict[object, _Ask] = {}
        self._limits_users = True  # until the queues are known

    def waiting(self) -> Iterator[Waiting]:
        for job in self.jobs.values():
            if not job.life.running:
                yield Waiting(kinds.JOB, job.ask.meta, job.uid, job.workload, job.obstacle)
        yield from super().waiting()

    def _create(self, arrival: Arrival) -> None:
        if arrival.kind is not kinds.JOB:
            super()._create(arrival)
            return
        job, now = read_job(arrival.data), self.store.now
        meta, timing = job.metadata, timing_of(job.metadata.annotations)
        likeness = _likeness(job, labels_matter=self._labels_matter)
        ask = self._asks.get(likeness) or self._read(likeness, job)
        created = moment(meta.creation_timestamp, "") or now
        life = ask.history.twin(meta.key, min(now, created))
        direct = self._add(meta.uid, meta.key, life, ask, created, timing.run_for)
        if timing.end_at is not None:
            self.store.agenda.set(direct.workload.key, self.epoch + timing.end_at, direct.finish)
        if not ask.obstacle and (timing.end_at is None or timing.end_at > self.elapsed):
            self.controller.engine.submit(direct.workload)

    def _create_traced(self, traced: Traced) -> None:
        job, now = traced.job, self.store.now
        likeness = job.ask, job.user if self._limits_users else ""
        if not (ask := self._asks.get(likeness)):
            body = traced.manifest(self.controller.context.settings.scheduler_names[0])
            ask = self._read(likeness, read_job(msgspec.json.encode(body)))
        life = ask.history.twin(f"{job.namespace}/{job.name}", now)
        life.traced, life.user = job, job.user
        direct = self._add(traced.uid, f"{job.namespace}/{traced.name}", life, ask, now, job.run_for)
        if not ask.obstacle:
            self.controller.engine.submit(direct.workload)

    def _read(self, likeness: object, job: BatchJob) -> _Ask:
        context, meta = self.controller.context, job.metadata
        if self._news:
            self.controller.load()  # its queue may have come in this same moment
        if not self._asks:
            self._limits_users = any(queue.limits for queue in context.view.layout.queues.values())
        built = WorkloadBuilder(context, job, None).read("", 0, caps_of(context, job))
        history = JobHistory(kinds.JOB, "", 0, built.workload.local_queue, user=recorded_user(meta.annotations))
        history.ask_as(built)
        history.limit_to(job.spec.active_deadline_seconds)
        limit, deadline = built.limit_seconds, (job.spec.active_deadline_seconds or 0) * SECOND
        ask = _Ask(built.workload, built.obstacle, limit, deadline, length_by_limits(job), meta, history)
        for note in built.notes:
            context.warn(kinds.JOB, meta, note)
        if not built.notes:  # a note names its job
            self._asks[likeness] = ask
        return ask

    def _add(
        self, uid: str, name: str, life: JobHistory, ask: _Ask, created: Millis, run_for: Millis | None
    ) -> DirectJob:
        key = f"{ask.meta.namespace}/{uid}"
        arrival = self.store.next_serial()
        workload = replace(ask.workload, key=key, name=name, user=life.user, queued_at=created, arrival=arrival)
        self.journal.begin(uid, life)
        job = self.jobs[key] = DirectJob(self, uid, life, ask, workload, run_for)
        return job

    def _settle(self) -> None:
        """The controllers run only when an object of theirs has changed, or one of their alarms has rung."""
        controller, store = self.controller, self.store
        context = controller.context
        while not (self._news or context.dirty or context.outbox.urgent):
            if not (store.agenda.run(store.now) or controller.schedule()):
                return
        super()._settle()
        self._news = False

    def _observe(self, kind: Kind, old: Json | None, new: Json | None) -> None:
        self._news = True
        super()._observe(kind, old, new)


def plays_directly(scenario: Scenario, settings: Settings) -> bool:
    """Whether the direct path gives exactly the full path's report for this input."""
    settings = scenario.adapted(settings)
    if scenario.cron_jobs or scenario.workflows or not plays_settings(settings):
        return False
    if not all(plays(each.kind, each.data, late=each.at > 0) for each in scenario.arrivals):
        return False
    if _limits_come_late(scenario):
        return False
    context = Context(Engine.empty(settings), Events(backlog=0), snapshot=True)
    for each in scenario.arrivals:
        if each.kind is kinds.NAMESPACE:
            meta = READERS[each.kind](each.data)
            context.engine.set_namespace(meta.name, meta.labels)
    framework = JOB_KINDS[kinds.JOB].framework
    return all(context.manages(framework, name, labelled=True) for name in scenario.job_namespaces)


def _limits_come_late(scenario: Scenario) -> bool:
    """Whether a Job may be read before the queue that gives it its time limit."""
    queues = [each for each in scenario.arrivals if each.kind in (kinds.CLUSTER_QUEUE, kinds.LOCAL_QUEUE)]
    marks = DEFAULT_TIME_LIMIT.encode(), MAX_TIME_LIMIT.encode()
    return any(each.at > 0 for each in queues) and any(mark in each.data for each in queues for mark in marks)
