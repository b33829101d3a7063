"""The controller, the store and the stand-ins, on a virtual clock."""

from collections.abc import Callable, Iterator
from functools import partial
from operator import attrgetter
from typing import NamedTuple

import msgspec

from bayplan.controllers.controller import Controller, Errand
from bayplan.controllers.events import Events
from bayplan.controllers.explain.explanations import waiting_in, workload_of
from bayplan.controllers.frontends.controller import PodlessGang
from bayplan.controllers.job.steps import QueuedJob
from bayplan.model.clock import HOUR, Millis, sooner
from bayplan.model.refusals import Refusal
from bayplan.model.settings import Settings
from bayplan.model.workload import Workload
from bayplan.objects import kinds
from bayplan.objects.merging import merged
from bayplan.objects.meta import Json, Kind, Meta
from bayplan.objects.times import END_AT, LAST_TIME, SUBMIT_AT, parse_duration, spell_duration, spell_time
from bayplan.scheduler.engine import Engine
from bayplan.sim.admission import default_job
from bayplan.sim.checks import Checks
from bayplan.sim.cron import CronJobs
from bayplan.sim.devices import DeviceControllers
from bayplan.sim.gpu_use import GpuUse, has_cards
from bayplan.sim.integrations import Integrations
from bayplan.sim.job_controller import JobController
from bayplan.sim.kubelets import Kubelets
from bayplan.sim.offsite import Offsite
from bayplan.sim.operators import Operators
from bayplan.sim.parents import Parents
from bayplan.sim.pod_admission import PodAdmission
from bayplan.sim.scenario import SUBMITTED, Arrival, Scenario
from bayplan.sim.store import Store
from bayplan.sim.sweeper import Sweeper
from bayplan.sim.trace_job import Traced, TraceJob
from bayplan.sim.vetting import PRINTED_AT
from bayplan.sim.volcano import play_volcano
from bayplan.sim.volumes import VolumeControllers
from bayplan.sim.workflow_controller import Workflows

_PATIENCE = 24 * HOUR  # with nothing on the agenda, only a job that keeps backing off goes on longer


def controller_for(store: Store, settings: Settings, *, nodeless: bool, validating: bool = False) -> Controller:
    """A controller that knows what the store holds now. Offline nobody reads Events, so none is kept."""
    engine = Engine.empty(settings, boundless=nodeless, validating=validating)
    controller = Controller(engine, Events(backlog=0), snapshot=True)
    controller.advance(store.now)
    for kind, objects in store.objects.items():
        for body in objects.values():
            controller.intake.changed(kind, msgspec.json.encode(body))
    return controller


class Waiting(NamedTuple):
    """A job or pod that waits."""

    kind: Kind
    meta: Meta
    uid: str
    workload: Workload
    obstacle: Refusal | None
    workload_uid: str = ""  # of its Workload object
    in_gang: bool = False  # a pod that waits as part of a job


class Simulation:
    """The full path: every object that a cluster would hold is made and written."""

    def __init__(
        self, scenario: Scenario, settings: Settings, *, validating: bool = False, keep_finished: bool = True
    ) -> None:
        self.epoch = scenario.epoch
        self.nodeless = not scenario.has_nodes
        self.store = store = Store(self.epoch, scenario.serial)
        settings = scenario.adapted(settings)
        self._start = partial(controller_for, store, settings, nodeless=self.nodeless, validating=validating)
        self.controller = self._start()
        store.listen(self._observe)
        self.notes: list[str] = []  # on what the stand-ins could not do
        self._admission = PodAdmission(store, scenario.defaults, settings, self.notes)
        self._cron_jobs = CronJobs(store, scenario.cron_jobs, self.notes)
        Workflows(store, scenario.workflows, self.notes)
        Kubelets(store)
        self._offsite = offsite = Offsite(store, nodeless=self.nodeless)
        Parents(store, scenario.defaults)
        JobController(store, scenario.defaults, offsite.covers)
        Operators(store, scenario.defaults, offsite.covers, self.notes)
        play_volcano(store, settings, scenario.defaults, self.notes)
        Checks(store)
        VolumeControllers(store)
        DeviceControllers(store)
        Integrations(store)
        self._sweeper = None if keep_finished else Sweeper(store)
        self.gpu_use = GpuUse() if not self.nodeless and has_cards(scenario.arrivals) else None
        arrivals: list[Arrival | Traced] = [*scenario.arrivals, *scenario.trace]
        self._arrivals = sorted(arrivals, key=attrgetter("at"))[::-1]
        self.traced: dict[str, TraceJob] = {}  # by the uid of its Job, until the journal takes it

    @property
    def elapsed(self) -> Millis:
        return self.store.now - self.epoch

    def restart(self) -> None:
        """Forget all but the objects, as a new process would."""
        self._save_run_times()
        self.controller = self._start()

    def run(self, until: Millis | None = None, progress: Callable[[], None] | None = None) -> None:
        """Runs to `until`, counted from time 0, or else until nothing more can change."""
        store, agenda = self.store, self.store.agenda
        last_due, stop = store.now, None if until is None else self.epoch + until
        self._cron_jobs.repeat = until is not None
        while True:
            if self._arrive() | agenda.run(store.now):
                last_due = store.now
            self._settle()
            if self.gpu_use:
                self.gpu_use.note(self.controller.engine, store.now)
            if self._sweeper:
                self._sweeper.sweep()
            if progress:
                progress()
            due, alarm = self._next_due(), self.controller.next_alarm()
            if until is None and due is None and alarm and alarm > last_due + _PATIENCE:
                view = self.controller.engine.view
                has_work = bool(view.runs or view.queued)
                alarm = sooner(view.retry_at, self.controller.bookings.next_turn if has_work else None)
            moments = [moment for moment in (due, alarm, stop) if moment]
            if not moments or (stop is not None and store.now >= stop):
                return
            if (soonest := min(moments)) > LAST_TIME:
                self.notes.append("the simulation stops early, since timestamps end with the year 9999")
                return
            store.now = max(store.now, soonest)
            self.controller.advance(store.now)

    def objects(self) -> Iterator[Json]:
        """All that a cluster would hold now, with statuses and reasons up to date, and this moment as time 0."""
        controller = self.controller
        fronts = controller.reasons.fronts()
        controller.refresh(controller.engine.view.forecaster(fronts).run() if fronts else {})
        for workload in controller.engine.view.pending():
            controller.reasons.tell(workload.key, refresh=True)
        self._save_run_times()
        controller.statuses.refresh()
        controller.statuses.flush()
        while controller.has_chores:
            if errand := controller.next_chore():
                self._carry_out(errand)
        for kind, objects in self.store.objects.items():
            yield from map(self._rebased, objects.values()) if kind in SUBMITTED else objects.values()
        yield from map(self._rebased, self._cron_jobs.objects())

    def waiting(self) -> Iterator[Waiting]:
        for each in waiting_in(self.controller):
            if isinstance(each, QueuedJob):
                assert each.built
                (kind, meta), stored = each.identity, each.stored.metadata.uid if each.stored else ""
                yield Waiting(kind, meta, meta.uid, each.built.workload, each.obstacle, stored)
            elif isinstance(each, PodlessGang):
                yield Waiting(each.kind, each.meta, each.meta.uid, each.workload, each.obstacle, in_gang=True)
            else:
                meta, in_gang = each.facts.metadata, bool(each.owning_gang)
                obstacle = each.obstacle or (each.task.hold if each.task else None)
                yield Waiting(kinds.POD, meta, each.uid, workload_of(each), obstacle, in_gang=in_gang)

    def _save_run_times(self) -> None:
        stored = self.controller.intake.run_times
        if write := stored.unsaved():
            self._carry_out(Errand(write, stored))

    def _arrive(self) -> bool:
        """Creates the input's objects that are due. Returns whether there were any."""
        arrivals, before = self._arrivals, len(self._arrivals)
        elapsed = self.store.now - self.epoch
        while arrivals and arrivals[-1].at <= elapsed:
            arrival = arrivals.pop()
            self._create_traced(arrival) if isinstance(arrival, Traced) else self._create(arrival)
        return len(arrivals) < before

    def _create(self, arrival: Arrival) -> None:
        body = arrival.body
        if not arrival.new or self._admission.accepts(body):
            self.store.create(arrival.kind, body)

    def _create_traced(self, traced: Traced) -> None:
        self.traced[traced.uid] = traced.job
        self.store.create(kinds.JOB, default_job(traced.manifest(self.controller.context.settings.scheduler_names[0])))

    def _next_due(self) -> Millis | None:
        return sooner(self.store.agenda.next(), self.epoch + self._arrivals[-1].at if self._arrivals else None)

    def _rebased(self, body: Json) -> Json:
        changes: Json = {SUBMIT_AT: None, PRINTED_AT: spell_time(self.store.now)}
        if end_at := body["metadata"].get("annotations", {}).get(END_AT):
            changes[END_AT] = spell_duration(max(0, parse_duration(end_at) - self.elapsed))
        rebased: Json = merged(body, {"metadata": {"annotations": changes}})
        return rebased

    def _settle(self) -> None:
        """Each decision is carried to its end before the next is made, since pods start and stop at once."""
        controller = self.controller
        while True:
            self.store.agenda.run(self.store.now)
            if errands := list(iter(controller.next_write, None)):
                for errand in errands:
                    self._carry_out(errand)
            elif not controller.decide() and not self._offsite.start_pods(controller):
                return

    def _carry_out(self, errand: Errand) -> None:
        try:
            self.controller.done(errand, msgspec.json.encode(self.store.apply(errand.write)))
        except Exception as error:
            self.controller.faulted(errand, error)

    def _observe(self, kind: Kind, old: Json | None, new: Json | None) -> None:
        intake = self.controller.intake
        (intake.changed if new else intake.deleted)(kind, msgspec.json.encode(new or old))
