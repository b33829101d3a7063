"""`bayplan explain`: why jobs and pods wait, judged against a snapshot on which no decision is made."""

from collections.abc import Sequence

import msgspec
from msgspec.structs import replace

from bayplan.controllers.controller import Controller
from bayplan.controllers.explain.answers import Explanation, Reason, Start
from bayplan.controllers.explain.explanations import (
    MOVE_SEARCHES,
    Judge,
    WaitingWork,
    engine_key,
    unready_checks,
    waiting_in,
)
from bayplan.controllers.frontends.controller import PodlessGang, Stage
from bayplan.controllers.frontends.registry import FRONT_END_OF
from bayplan.controllers.job.steps import QueuedJob
from bayplan.frontends.volcano import keys as volcano
from bayplan.jobs.kinds import JOB_KINDS, RELATED_KINDS
from bayplan.jobs.names import POD_GROUP_KINDS, meant_by
from bayplan.jobs.pod_marks import PARENT_KINDS
from bayplan.model.clock import Millis
from bayplan.model.settings import Settings
from bayplan.objects import kinds
from bayplan.objects.bodies import found_at, holds, key_of
from bayplan.objects.documents import printable
from bayplan.objects.errors import InputError
from bayplan.objects.meta import Json, Kind
from bayplan.objects.pod_facts import FINISHED_PHASES
from bayplan.objects.strict import suggestion
from bayplan.objects.times import Timing, spell_duration
from bayplan.plugins.volumes.objects.catalog import CLAIM
from bayplan.sim.cron import job_of
from bayplan.sim.extension import Extension, plan_extension
from bayplan.sim.job_controller import JobController
from bayplan.sim.operators import Operators
from bayplan.sim.owners import named_owners, top_job
from bayplan.sim.parents import Parents, parent_of
from bayplan.sim.pod_admission import PodAdmission
from bayplan.sim.scenario import Arrival, Scenario
from bayplan.sim.simulation import Simulation, controller_for
from bayplan.sim.store import Store
from bayplan.sim.volcano import play_volcano
from bayplan.sim.workflow_controller import Workflows


def _untouched(scenario: Scenario, settings: Settings, notes: list[str], *, live: bool) -> tuple[Store, Controller]:
    """Every object as it was given, with no decision made. What is `live` has real controllers, which may be down."""
    store = Store(scenario.epoch, scenario.serial)
    admission = PodAdmission(store, scenario.defaults, scenario.adapted(settings), notes)
    real = {each.body["metadata"]["uid"] for each in scenario.arrivals if live and _of_volcano(each)}
    play_volcano(store, scenario.adapted(settings), scenario.defaults, notes, real - scenario.submitted)
    given = []
    for arrival in sorted(scenario.arrivals, key=lambda arrival: (arrival.kind in JOB_KINDS, arrival.new)):
        body = arrival.body
        if not arrival.new or admission.accepts(body):
            given.append((arrival.kind, store.create(arrival.kind, body)))
    given.sort(key=lambda pair: pair[0] in JOB_KINDS)
    for cron in scenario.cron_jobs:  # one Job of each, as if it were due now
        if not (cron.suspended or cron.stored):
            given.append((cron.job_kind, store.create(cron.job_kind, job_of(cron, store.now, store))))
    # What waits only through its pods needs them made, if it has not been submitted yet.
    making = Store(store.now, store.next_serial() + 2**40)
    JobController(making, scenario.defaults, lambda _: False)
    Operators(making, scenario.defaults, lambda _: False, notes)
    Parents(making, scenario.defaults)
    Workflows(making, [replace(each, timing=Timing()) for each in scenario.workflows], [])
    pods = store.objects[kinds.POD].values()
    owners = {owner for pod in pods for owner in (*named_owners(pod), parent_of(pod))}
    for kind, body in given:
        unstarted = not body.get("status") and (kind, key_of(body)) not in owners
        idle = kind in JOB_KINDS and found_at(body, JOB_KINDS[kind].suspend)
        if kind in RELATED_KINDS or ((kind in JOB_KINDS or kind in PARENT_KINDS) and unstarted and not idle):
            making.create(kind, body)
    making.agenda.run(store.now)
    for kind in (*FRONT_END_OF, CLAIM):
        for key in [key for key in making.objects[kind] if key not in store.objects[kind]]:
            store.create(kind, making.objects[kind][key])
    for key, pod in making.objects[kinds.POD].items():
        if key not in store.objects[kinds.POD]:
            store.submit_pod(pod)
    store.agenda.run(store.now)
    controller = controller_for(store, scenario.adapted(settings), nodeless=not scenario.has_nodes)
    controller.load()
    _hold_room(controller)
    for front_end in controller.registry.front_ends.values():
        if front_end.review():
            controller.load()
    return store, controller


def _of_volcano(arrival: Arrival) -> bool:
    return arrival.kind is volcano.JOB or (arrival.kind is kinds.POD and b'"schedulerName":"volcano"' in arrival.data)


def _hold_room(controller: Controller) -> None:
    """Give front ends' running gangs the nodes that they keep for pods to come. Nobody is evicted for that."""
    front_ends = controller.registry.front_ends.values()
    placed = [(each, gang) for each in front_ends for gang in each.gangs() if gang.stage is Stage.PLACED]
    for front_end, gang in placed:  # its queue is known only now
        front_end.recheck(gang.key)
    controller.load()
    for _, gang in placed:
        if run := controller.engine.view.runs.get(gang.key):
            controller.engine.repair(gang.key, recheck=False, from_queues=False, due=[0] * len(run.counts))


class Explainer:
    """Explains a scenario, after simulating to `at` if given. With `dated` the clock is real: forecasts name a date."""

    def __init__(
        self, scenario: Scenario, settings: Settings, *, at: Millis | None = None, dated: bool = False
    ) -> None:
        if at is None:
            notes: list[str] = []
            store, controller = _untouched(scenario, settings, notes, live=dated)
        else:
            simulation = Simulation(scenario, settings)
            simulation.run(at)
            store, controller, notes = simulation.store, simulation.controller, simulation.notes
        self._later = [arrival for arrival in scenario.arrivals if at is not None and arrival.at > at]
        self.nodes = len(store.objects[kinds.NODE])
        self._notes = notes
        self._store = store
        self._controller = controller
        self._engine = controller.engine
        self._dated = dated

    @property
    def warnings(self) -> list[str]:
        return [*self._notes, *self._controller.context.warnings, *map(str, self._engine.faults.firsts)]

    def everything(self) -> list[Explanation]:
        return self._explain(list(waiting_in(self._controller)))

    def only(self, uids: set[str]) -> list[Explanation]:
        return self._explain([each for each in waiting_in(self._controller) if not uids.isdisjoint(self._uids(each))])

    def named(self, kind: Kind, namespace: str | None, name: str) -> list[Explanation]:
        """Without a namespace, in whichever have one of that name. Raises InputError."""
        kind, found = self._find(kind, namespace, name)
        if kind in POD_GROUP_KINDS:
            return [item for meta in found for item in self._of_group(kind, meta)]
        uids = {meta["uid"] for meta in found}
        waiting = [each for each in waiting_in(self._controller) if not uids.isdisjoint(self._uids(each))]
        covered = {uid for each in waiting for uid in self._uids(each)}
        return self._explain(waiting) + [
            self._settled(kind, key_of({"metadata": m})) for m in found if m["uid"] not in covered
        ]

    def _of_group(self, kind: Kind, meta: Json) -> list[Explanation]:
        """Its waiting pods, or the job that owns it. A queued job's pods are that job's, and not the group's."""
        uids = {meta["uid"], *(owner.get("uid") for owner in meta.get("ownerReferences", ()))}
        if waiting := self.only(uids):
            return waiting
        pods = [pod for pod in self._controller.registry.pods.values() if not uids.isdisjoint(self._uids(pod))]
        nodes = tuple(sorted({pod.facts.node for pod in pods if pod.facts.node}))
        return [Explanation(kind.name, meta["namespace"], meta["name"], "running" if pods else "finished", nodes)]

    def extension(self, kind: Kind, namespace: str | None, name: str, seconds: int) -> Extension:
        """What more time for a running job would mean. Ask nothing else afterwards. Raises InputError."""
        kind, found = self._find(kind, namespace, name)
        if len(found) > 1:
            raise InputError(printable(f"{len(found)} namespaces have a {kind.name} {name}: give one with -n"))
        jobs = [job for job in self._controller.registry.jobs.values() if found[0]["uid"] in self._uids(job)]
        if len(jobs) != 1:
            why = f"has {len(jobs)} Workloads: give workload/NAME" if jobs else "is not running in a ClusterQueue"
            raise InputError(printable(f"{kind.name} {name} {why}"))
        return plan_extension(self._controller, jobs[0], seconds)

    def _find(self, kind: Kind, namespace: str | None, name: str) -> tuple[Kind, list[Json]]:
        """The kind's version that has objects of this name, and their metadata. Raises InputError."""
        versions, known = meant_by(kind), list[Json]()
        for version in versions:
            metas = [body["metadata"] for body in self._store.objects.get(version, {}).values()]
            if found := [meta for meta in metas if meta["name"] == name and namespace in (None, meta["namespace"])]:
                return version, found
            known += metas
        where = f" in the namespace {namespace}" if namespace else ""
        other = next((f"; there is one in {meta['namespace']}" for meta in known if meta["name"] == name), "")
        for arrival in self._later:
            if arrival.kind in versions and arrival.body["metadata"]["name"] == name:
                other = other or f" yet; it is submitted at {spell_duration(arrival.at)}, so give a later --at"
        hint = other or suggestion(name, (meta["name"] for meta in known))
        raise InputError(printable(f"there is no {kind.name} {name}{where}{hint}"))

    def _explain(self, waiting: Sequence[WaitingWork]) -> list[Explanation]:
        keys = [engine_key(each) for each in waiting]
        judge = Judge(self._engine, self._engine.view.forecasts(keys), dated=self._dated, move_searches=MOVE_SEARCHES)
        return [judge.explain(each) for each in waiting]

    def _settled(self, kind: Kind, key: str) -> Explanation:
        body = self._store.objects[kind][key]
        meta, status = body["metadata"], body.get("status", {})
        ended = holds(body, "Complete", "Failed", "Finished")
        job = JOB_KINDS[kind].read(msgspec.json.encode(body)) if kind in JOB_KINDS else None
        ended |= kind is volcano.JOB and found_at(status, ("state", "phase")) in volcano.ENDED
        finished = ended or (job and job.outcome) or status.get("phase") in FINISHED_PHASES
        pods = (pod for pod in self._controller.registry.pods.values() if meta["uid"] in self._uids(pod))
        nodes = tuple(sorted({pod.facts.node for pod in pods if pod.facts.node}))
        if not finished and (reasons := self._unready_checks(meta["uid"])):
            start = Start("unknown", "It has quota, and starts once its checks are ready.")
            return Explanation(kind.name, meta["namespace"], meta["name"], "not now", reasons=reasons, start=start)
        idle = job and job.suspended and not self._is_admitted(meta["uid"])
        verdict = "finished" if finished else "suspended" if idle else "running"
        return Explanation(kind.name, meta["namespace"], meta["name"], verdict, nodes)

    def _unready_checks(self, uid: str) -> tuple[Reason, ...]:
        jobs = (job for job in self._controller.registry.jobs.values() if uid in self._uids(job))
        return tuple(reason for job in jobs for reason in unready_checks(job))

    def _is_admitted(self, uid: str) -> bool:
        return any(uid in self._uids(job) and job.run for job in self._controller.registry.jobs.values())

    def _uids(self, waiting: WaitingWork) -> list[str]:
        """The uids of the objects by whose name one may ask about this job or pod."""
        if isinstance(waiting, PodlessGang):
            return [waiting.meta.uid, *(owner.uid for owner in waiting.meta.owner_references)]
        if isinstance(waiting, QueuedJob):
            pods = waiting.pods if waiting.job and waiting.job.waits_with_pods else ()
            own = [each.metadata.uid for each in (waiting.job, waiting.stored) if each]
            return own + [uid for pod in pods for uid in self._uids(pod)]
        meta, objects = waiting.facts.metadata, self._store.objects
        body = objects[kinds.POD][meta.key]
        above = filter(None, (top_job(self._store, body), parent_of(body)))
        distant = (objects[kind][key]["metadata"]["uid"] for kind, key in above if key in objects[kind])
        groups = [waiting.task.owner_uid] if waiting.task else []
        return [meta.uid, *(owner.uid for owner in meta.owner_references), *distant, *groups]
