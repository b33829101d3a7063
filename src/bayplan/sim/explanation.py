"""Why things wait, judged against a snapshot that nothing is done to."""

from collections.abc import Iterable, Iterator, Sequence

import msgspec
from msgspec import Struct

from bayplan.engine.forecast import Forecast, Forecaster
from bayplan.engine.trial import Trial
from bayplan.engine.verdicts import Verdict, judge
from bayplan.formats import kinds, wording
from bayplan.formats.conditions import find
from bayplan.formats.documents import printable
from bayplan.formats.errors import InputError
from bayplan.formats.jobs.custom import found_at
from bayplan.formats.jobs.kinds import JOB_KINDS, RELATED_KINDS
from bayplan.formats.jobs.pod_marks import PARENT_KINDS
from bayplan.formats.meta import Kind, Meta
from bayplan.formats.strict import suggestion
from bayplan.formats.times import spell_duration, spell_time
from bayplan.lifecycle.controller import Controller
from bayplan.lifecycle.job_steps import QueuedJob
from bayplan.lifecycle.pods import TrackedPod
from bayplan.model.clock import SECOND, Millis
from bayplan.model.refusals import Code, Refusal
from bayplan.model.settings import Settings
from bayplan.model.workload import Workload
from bayplan.sim.agenda import Agenda
from bayplan.sim.job_controller import JobController
from bayplan.sim.operators import Operators
from bayplan.sim.owners import named_owners, top_job
from bayplan.sim.parents import Parents, parent_of
from bayplan.sim.scenario import Scenario
from bayplan.sim.simulation import Simulation, controller_for
from bayplan.sim.store import Store, key_of

_PASSING = (Code.GATED, Code.BACKOFF, Code.WRITE_REFUSED, Code.BEHIND, Code.HELD, Code.PREEMPTING, Code.NOT_ADMITTED)


class Reason(Struct, frozen=True, rename="camel"):
    """One layer's refusal."""

    code: str
    message: str
    layer: str  # queue, quota, nodes or numa
    remedy: str | None  # what would change the answer
    lasting: bool  # it stays when other work ends


class Start(Struct, frozen=True, rename="camel"):
    """When it will start if nothing more arrives and every job uses its whole time limit."""

    when: str  # now, at, unknown or never
    message: str
    time: str | None = None
    in_seconds: float | None = None
    behind: tuple[str, ...] = ()
    evicts: tuple[str, ...] = ()


class Explanation(Struct, frozen=True, rename="camel"):
    """One pod or job, judged alone against the snapshot and without preemption. Only `start` looks further."""

    kind: str
    namespace: str
    name: str
    verdict: str  # fits, not now, never; or for one asked about by name, also running, suspended or finished
    feasible_nodes: tuple[str, ...] = ()  # a pod's: all that would take it; a job's: those that it would get
    reasons: tuple[Reason, ...] = ()
    queue: str | None = None
    start: Start | None = None


def _untouched(scenario: Scenario, settings: Settings) -> tuple[Store, Controller]:
    """Every object as it was given, with no decision made."""
    store = Store(scenario.epoch, scenario.serial)
    agenda = Agenda()
    for kind, body, _ in sorted(scenario.arrivals, key=lambda arrival: arrival.kind in JOB_KINDS):
        store.create(kind, body)
    # What waits only through its pods needs them made, if it has not been submitted yet.
    making = Store(store.now, store.next_serial() + 2**40)
    JobController(making, agenda, scenario.defaults, store.now, lambda _: False)
    Operators(making, agenda, scenario.defaults, store.now, lambda _: False)
    Parents(making, agenda, scenario.defaults)
    pods = store.objects[kinds.POD].values()
    owners = {owner for pod in pods for owner in (*named_owners(pod), parent_of(pod))}
    for kind, body, _ in scenario.arrivals:
        unstarted = not body.get("status") and (kind, key_of(body)) not in owners
        idle = kind in JOB_KINDS and found_at(body, JOB_KINDS[kind].suspend)
        if kind in RELATED_KINDS or ((kind in JOB_KINDS or kind in PARENT_KINDS) and unstarted and not idle):
            making.create(kind, body)
    agenda.run(store.now)
    for key, pod in making.objects[kinds.POD].items():
        if key not in store.objects[kinds.POD]:
            store.create(kinds.POD, pod)
    controller = controller_for(store, settings, nodeless=not scenario.has_nodes)
    controller.load()
    return store, controller


def waiting_in(controller: Controller) -> Iterator[QueuedJob | TrackedPod]:
    registry = controller.registry
    for job in registry.jobs.values():
        if job.ask and not job.over and not (job.stored and job.stored.admission) and not (job.job and job.job.outcome):
            yield job
    for pod in registry.pods.values():
        crew = pod.crew
        spoken_for = isinstance(crew, QueuedJob) and crew.job and crew.job.waits_with_pods and not crew.run
        if not (pod.facts.node or pod.facts.deleted or pod.facts.phase == "Running" or spoken_for):
            yield pod


def reasons_of(refusals: Iterable[Refusal]) -> tuple[Reason, ...]:
    return tuple(
        Reason(str(each.code), wording.sentence(each), str(each.code.layer), wording.remedy(each), lasts(each))
        for each in refusals
    )


def lasts(refusal: Refusal) -> bool:
    """Whether somebody must change something before it goes."""
    return not refusal.preemptible and refusal.code not in _PASSING


class Explainer:
    """With `at`, after simulating to that time. With `dated`, the clock is the real one, so forecasts name a date."""

    def __init__(
        self, scenario: Scenario, settings: Settings, *, at: Millis | None = None, dated: bool = False
    ) -> None:
        if at is None:
            store, controller = _untouched(scenario, settings)
        else:
            simulation = Simulation(scenario, settings)
            simulation.run(at)
            store, controller = simulation.store, simulation.controller
        self._later = [arrival for arrival in scenario.arrivals if at is not None and arrival.at > at]
        self.nodes = len(store.objects[kinds.NODE])
        self.warnings = controller.context.warnings
        self._store = store
        self._controller = controller
        self._engine = controller.engine
        self._dated = dated
        self._forecasts: dict[str, Forecast] = {}
        self._verdicts: dict[object, Verdict] = {}  # by group: jobs that ask for the same get the same answer

    def everything(self) -> list[Explanation]:
        return self._explain(list(waiting_in(self._controller)))

    def only(self, uids: set[str]) -> list[Explanation]:
        return self._explain([each for each in waiting_in(self._controller) if not uids.isdisjoint(self._uids(each))])

    def named(self, kind: Kind, namespace: str | None, name: str) -> list[Explanation]:
        """Without a namespace, in whichever have one of that name. Raises InputError."""
        found = [
            body["metadata"]
            for body in self._store.objects[kind].values()
            if body["metadata"]["name"] == name and namespace in (None, body["metadata"]["namespace"])
        ]
        if not found:
            where = f" in the namespace {namespace}" if namespace else ""
            known = [body["metadata"] for body in self._store.objects[kind].values()]
            other = next((f"; there is one in {meta['namespace']}" for meta in known if meta["name"] == name), "")
            for arrival in self._later:
                if arrival.kind is kind and arrival.body["metadata"]["name"] == name:
                    other = other or f" yet; it is submitted at {spell_duration(arrival.at)}, so give a later --at"
            hint = other or suggestion(name, (meta["name"] for meta in known))
            raise InputError(printable(f"there is no {kind.name} {name}{where}{hint}"))
        uids = {meta["uid"] for meta in found}
        waiting = [each for each in waiting_in(self._controller) if not uids.isdisjoint(self._uids(each))]
        covered = {uid for each in waiting for uid in self._uids(each)}
        return self._explain(waiting) + [
            self._settled(kind, key_of({"metadata": m})) for m in found if m["uid"] not in covered
        ]

    def _explain(self, waiting: Sequence[QueuedJob | TrackedPod]) -> list[Explanation]:
        keys = [each.key if isinstance(each, QueuedJob) else each.uid for each in waiting]
        self._forecasts = Forecaster(self._engine, keys).run() if keys else {}
        return [self._job(each) if isinstance(each, QueuedJob) else self._pod(each) for each in waiting]

    def _job(self, job: QueuedJob) -> Explanation:
        assert job.ask
        workload = job.ask.workload
        alike = self._engine.lines.groups.get(job.key) or job.key
        if alike not in self._verdicts:
            self._verdicts[alike] = judge(self._engine.world, workload)
        verdict = self._verdicts[alike]
        extra = [refusal for refusal in (job.obstacle, _recorded(job), *self._rivals(workload, verdict)) if refusal]
        if job.obstacle and job.obstacle.code in (Code.INVALID, Code.MISSING):
            verdict = Verdict()  # it could not be read whole, so what the layers say of it means little
        nodes = () if extra else tuple(sorted(set(verdict.nodes)))
        return self._item(*job.identity, job.key, verdict, extra, nodes, job.ask.spec.queue_name)

    def _pod(self, pod: TrackedPod) -> Explanation:
        engine, workload = self._engine, pod.workload()
        room, crew = engine.world.room, pod.crew
        extra = [pod.obstacle] if pod.obstacle else []
        if crew and crew.key not in engine.world.runs:
            extra.append(crew.pod_refusal(0))
        with Trial(room) as trial:
            for seat in room.of(crew.key) if crew else ():
                if not seat.uid:
                    trial.lift(seat)
            verdict = judge(engine.world, workload)
            nodes = tuple(room.feasible(pod.facts.pod))
            if nodes:
                verdict = Verdict(tuple(room.refusals(pod.facts.pod)), nodes=nodes)
        if not crew:
            extra += filter(None, self._rivals(workload, verdict))
        return self._item(kinds.POD, pod.facts.metadata, pod.uid, verdict, extra, nodes, None)

    def _rivals(self, workload: Workload, verdict: Verdict) -> Iterator[Refusal | None]:
        """Those who wait too, where they are what keeps it from starting."""
        forecast = self._forecasts.get(workload.key)
        if not verdict.never and forecast and forecast.start != self._engine.world.now:
            yield forecast.obstacle

    def _item(
        self,
        kind: Kind,
        meta: Meta,
        key: str,
        verdict: Verdict,
        extra: list[Refusal],
        nodes: tuple[str, ...],
        queue: str | None,
    ) -> Explanation:
        never = verdict.never or any(map(lasts, extra))
        blocked = bool(extra or (verdict.refusals and not verdict.nodes))
        reasons = reasons_of(dict.fromkeys((*extra, *verdict.refusals)))
        forecast = Forecast(never=True) if never else self._forecasts.get(key, Forecast())
        outcome = "never" if never else "not now" if blocked else "fits"
        return Explanation(kind.name, meta.namespace, meta.name, outcome, nodes, reasons, queue, self._start(forecast))

    def _start(self, forecast: Forecast) -> Start:
        now = self._engine.world.now
        message = wording.outlook_from_now(forecast, now, dated=self._dated)
        if forecast.start is None:
            return Start("never" if forecast.never else "unknown", message, behind=forecast.behind)
        wait = (forecast.start - now) / SECOND
        return Start(
            "at" if wait else "now", message, spell_time(forecast.start), wait, forecast.behind, forecast.evicts
        )

    def _settled(self, kind: Kind, key: str) -> Explanation:
        body = self._store.objects[kind][key]
        meta, status = body["metadata"], body.get("status", {})
        ended = {"Complete", "Failed", "Finished"} & {
            c.get("type") for c in status.get("conditions", ()) if c.get("status") == "True"
        }
        job = JOB_KINDS[kind].read(msgspec.json.encode(body)) if kind in JOB_KINDS else None
        finished = ended or (job and job.outcome) or status.get("phase") in ("Succeeded", "Failed")
        pods = (pod for pod in self._controller.registry.pods.values() if meta["uid"] in self._uids(pod))
        nodes = tuple(sorted({pod.facts.node for pod in pods if pod.facts.node}))
        idle = job and job.suspended and not self._is_admitted(meta["uid"])
        verdict = "finished" if finished else "suspended" if idle else "running"
        return Explanation(kind.name, meta["namespace"], meta["name"], verdict, nodes)

    def _is_admitted(self, uid: str) -> bool:
        return any(uid in self._uids(job) and job.run for job in self._controller.registry.jobs.values())

    def _uids(self, waiting: QueuedJob | TrackedPod) -> list[str]:
        """Of the objects by whose name one may ask about it."""
        if isinstance(waiting, QueuedJob):
            pods = waiting.pods if waiting.job and waiting.job.waits_with_pods else ()
            own = [each.metadata.uid for each in (waiting.job, waiting.stored) if each]
            return own + [uid for pod in pods for uid in self._uids(pod)]
        meta, objects = waiting.facts.metadata, self._store.objects
        body = objects[kinds.POD][meta.key]
        above = filter(None, (top_job(self._store, body), parent_of(body)))
        distant = (objects[kind][key]["metadata"]["uid"] for kind, key in above if key in objects[kind])
        return [meta.uid, *(owner.uid for owner in meta.owner_references), *distant]


def _recorded(job: QueuedJob) -> Refusal | None:
    """What only the running scheduler can know, as it has written it down."""
    condition = find(job.stored.conditions, "QuotaReserved") if job.stored else None
    if condition and (code := wording.code_of(condition.message)) in (Code.OTHER_SCHEDULER, Code.WRITE_REFUSED):
        return Refusal(Code(code), recorded=condition.message.partition(": ")[2])
    return None
