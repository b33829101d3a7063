"""What a workload's MultiKueue check calls for next. No I/O.

Copies of the Workload go to the nominated workers, and the first to admit its copy is stored as `status.clusterName`.
A job is created only on that worker, and a worker is chosen only while no reachable one has the job.
"""

from collections.abc import Iterable, Mapping

from msgspec import Struct

from bayplan.checks.multikueue import copies
from bayplan.checks.multikueue.turns import next_turn
from bayplan.checks.objects import Plan, Write, check_states, deletion, holds_quota, moved, replace_status, report
from bayplan.jobs.base import MULTIKUEUE
from bayplan.jobs.kinds import JOB_KINDS
from bayplan.model.clock import MINUTE, Millis
from bayplan.model.settings import ALL_AT_ONCE, DEFAULT_SCHEDULER, INCREMENTAL, Settings
from bayplan.objects import kinds
from bayplan.objects.bodies import at, condition, controller_of, holds, leaving
from bayplan.objects.conditions import moment
from bayplan.objects.meta import Json, Kind

ROUND: Millis = 5 * MINUTE  # of the incremental dispatcher

_KUEUES_FINALIZER = "kueue.x-k8s.io/resource-in-use"
_PAUSE_SECONDS = 60  # after a failure that would come again at once
_PRIORITY = ("priority", "priorityClassRef")


class Remote(Struct, frozen=True):
    """What a reachable worker has of one workload."""

    copy: Json | None = None
    job: Json | None = None
    scheduler: str = ""  # as its MultiKueueCluster names it
    problem: str = ""  # why it cannot take this kind of job


class Scene(Struct, frozen=True):
    """All that `decide` reads."""

    workload: Json | None
    entry: Json | None  # of its MultiKueue check
    kind: Kind | None  # of its job; None if a worker cannot run it
    job: Json | None
    clusters: tuple[str, ...]  # those of the check, in order
    remotes: Mapping[str, Remote]
    lost_since: Millis  # of the chosen worker, if that is not among the remotes
    settings: Settings
    now: Millis
    refusal: str = ""  # of the last writes


def decide(scene: Scene) -> Plan:
    workload, entry = scene.workload, scene.entry
    if workload and not entry and holds_quota(workload) and at(workload, "status", "clusterName"):
        return Plan()  # its check was taken away while it runs
    if not workload or not entry or leaving(workload) or holds(workload, "Finished"):
        return Plan(_clear(scene, scene.remotes))
    if holds_quota(workload) and entry["state"] == "Pending" and (reason := _why_not(scene, workload)):
        return Plan(report(workload, moved(entry, "Rejected", reason, scene.now)))
    if not scene.kind or not scene.job or _manager_of(scene.kind, scene.job) != MULTIKUEUE:
        return Plan(_clear(scene, scene.remotes))
    return _Dispatch(scene, workload, entry, scene.kind, scene.job).next()


def _manager_of(kind: Kind, job: Json) -> str:
    return at(job, *JOB_KINDS[kind].managed_by) or ""


def _why_not(scene: Scene, workload: Json) -> str:
    if not scene.kind:
        owner = controller_of(workload) or at(workload, "metadata", "ownerReferences", 0)
        what = f"a {owner['kind']} ({owner['apiVersion']})" if owner else "a Workload with no job"
        return f"MultiKueue cannot send {what} to a worker: it takes only kinds of job that have a managedBy field"
    if scene.job and (manager := _manager_of(scene.kind, scene.job)) != MULTIKUEUE:
        field = ".".join(JOB_KINDS[scene.kind].managed_by)
        return f"The job would run here as well as on a worker: {field} must be {MULTIKUEUE}, not {manager or 'unset'}"
    return ""


def _clear(scene: Scene, workers: Iterable[str]) -> list[Write]:
    """A job that is deleted in the foreground stays until its pods are gone, so no second run starts beside them."""
    writes = []
    for worker in workers:
        remote = scene.remotes[worker]
        if remote.job and scene.kind:
            if not leaving(remote.job):
                options = {"propagationPolicy": "Foreground"}
                writes.append(Write("delete", scene.kind, remote.job, options, worker=worker))
        elif remote.copy and _KUEUES_FINALIZER in (meta := remote.copy["metadata"]).get("finalizers", ()):
            freed = meta | {"finalizers": [each for each in meta["finalizers"] if each != _KUEUES_FINALIZER]}
            writes.append(Write("update", kinds.WORKLOAD, remote.copy | {"metadata": freed}, worker=worker))
        elif remote.copy:
            writes += deletion(kinds.WORKLOAD, remote.copy, worker)
    return writes


class _Dispatch:
    def __init__(self, scene: Scene, workload: Json, entry: Json, kind: Kind, job: Json) -> None:
        self._scene = scene
        self._workload = workload
        self._entry = entry
        self._kind = kind
        self._job = job
        self._chosen: str = at(workload, "status", "clusterName") or ""
        self._options = scene.settings.multi_kueue

    def next(self) -> Plan:
        scene, chosen = self._scene, self._chosen
        remote = scene.remotes.get(chosen)
        if copies.has_ended(self._kind, self._job):
            return Plan()  # the scheduler finishes the Workload next
        if remote and remote.job and copies.has_ended(self._kind, remote.job):
            return Plan(self._copy_status(remote.job))
        others = _clear(scene, (name for name in scene.remotes if name != chosen))
        given_up_at = scene.lost_since + self._options.worker_lost_timeout
        if chosen and not remote and scene.now < given_up_at:
            return Plan(others, given_up_at)
        if not holds_quota(self._workload) or self._entry["state"] not in ("Pending", "Ready"):
            return Plan(self._withdraw())
        if remote:
            return Plan(others + self._run_on_chosen(remote))
        if chosen:
            return Plan(self._retry(f"The worker {chosen} was lost"))
        if self._entry["state"] == "Ready":
            return Plan(self._retry("No worker has the workload"))
        return self._offer()

    def _withdraw(self) -> list[Write]:
        writes = _clear(self._scene, self._scene.remotes)
        if not self._with_job():
            writes += self._copy_idle_status()
            writes += report(self._workload, clusterName=None, nominatedClusterNames=None)
        return writes

    def _run_on_chosen(self, remote: Remote) -> list[Write]:
        chosen, ready, copy = self._chosen, self._entry["state"] == "Ready", remote.copy
        if not copy or leaving(copy) or (remote.job and leaving(remote.job)) or (ready and not remote.job):
            return self._retry(f"The job or its Workload was deleted on {chosen}")
        end = condition(copy, "Finished")
        if holds(copy, "Finished") and end.get("reason") not in ("Succeeded", "Failed"):
            return self._retry(f"The worker {chosen} gave the job up: {end.get('message')}", _PAUSE_SECONDS)
        if not holds(copy, "Finished") and not _is_admitted(copy):
            return self._retry(f"The workload was evicted on {chosen}: {condition(copy, 'Evicted').get('message', '')}")
        if _size(copy) != _size(self._workload):
            return self._retry(f"The workload no longer matches its copy on {chosen}")
        if not remote.job:
            ours = self._scene.settings.scheduler_names
            scheduler = remote.scheduler or (ours[0] if copies.runs_bayplan(copy) else DEFAULT_SCHEDULER)
            job = copies.job_copy(self._job, self._kind, self._workload, self._options.origin, ours, scheduler)
            return [Write("create", self._kind, job, worker=chosen), *self._wait(f"Creating the job on {chosen}")]
        writes = report(self._workload, self._to("Ready", f'The workload was admitted on "{chosen}"'))
        # A Job's template is fixed once it has a start time, and the scheduler has yet to change it.
        if not at(self._job, *JOB_KINDS[self._kind].suspend):
            writes += self._copy_status(remote.job)
        return writes

    def _offer(self) -> Plan:
        scene, workload = self._scene, self._workload
        if busy := self._with_job():
            return Plan(_clear(scene, busy) + self._wait(f"Waiting for an earlier run to stop on {', '.join(busy)}"))
        if writes := self._copy_idle_status():
            return Plan(writes)
        if any(each["state"] != "Ready" for each in check_states(workload) if each["name"] != self._entry["name"]):
            return Plan(_clear(scene, scene.remotes) + self._wait("Waiting for the other admission checks"))
        nominated, again_at = self._nominate()
        offers = {name: remote.copy for name, remote in scene.remotes.items() if remote.copy}
        valid = {name: copy for name, copy in offers.items() if name in nominated and self._is_candidate(copy)}
        if admitted := [name for name, copy in valid.items() if _is_admitted(copy)]:
            _, first = min((condition(valid[n], "Admitted").get("lastTransitionTime", ""), n) for n in admitted)
            return Plan(report(workload, clusterName=first, nominatedClusterNames=None))
        writes = _clear(scene, offers.keys() - valid.keys())
        for name in nominated:
            if name in valid:
                writes += self._pass_on_priority(name, valid[name])
            elif name not in offers and (remote := scene.remotes.get(name)) and not remote.problem:
                ours, origin = scene.settings.scheduler_names, self._options.origin
                copy = copies.workload_copy(workload, self._kind, origin, ours, remote.scheduler or ours[0])
                writes.append(Write("create", kinds.WORKLOAD, copy, worker=name))
        turn = next_turn(valid, scene.now)
        writes += turn.writes
        again_at = min(filter(None, (again_at, turn.again_at)), default=None)
        problems = "".join(f"; {name}: {remote.problem}" for name, remote in scene.remotes.items() if remote.problem)
        message = f"Offered to {', '.join(nominated) or 'no worker'}{problems}"
        return Plan(writes + self._wait(message, nominatedClusterNames=nominated), again_at)

    def _nominate(self) -> tuple[list[str], Millis | None]:
        scene, options = self._scene, self._options
        usable = [name for name in scene.clusters if name in scene.remotes and not scene.remotes[name].problem]
        if options.dispatcher == ALL_AT_ONCE:
            return usable, None
        if options.dispatcher != INCREMENTAL:
            return at(self._workload, "status", "nominatedClusterNames") or [], None
        began = moment(condition(self._workload, "QuotaReserved").get("lastTransitionTime"), "status.conditions")
        rounds = max(0, scene.now - began) // ROUND + 1
        count = rounds * options.step_size
        return usable[:count], began + rounds * ROUND if count < len(usable) else None

    def _is_candidate(self, copy: Json) -> bool:
        """Whether a worker's copy of the Workload can still be chosen."""
        return _size(copy) == _size(self._workload) and not leaving(copy) and not holds(copy, "Finished")

    def _pass_on_priority(self, worker: str, copy: Json) -> list[Write]:
        spec = self._workload["spec"]
        if copy["spec"].get("priority", 0) == spec.get("priority", 0):
            return []
        changed = copy["spec"] | {field: spec.get(field) for field in _PRIORITY}
        return [Write("update", kinds.WORKLOAD, copy | {"spec": changed}, worker=worker)]

    def _with_job(self) -> list[str]:
        return [name for name, remote in self._scene.remotes.items() if remote.job]

    def _copy_idle_status(self) -> list[Write]:
        return replace_status(self._kind, self._job, copies.idle_status(self._kind, self._job, self._scene.now))

    def _copy_status(self, remote_job: Json) -> list[Write]:
        return replace_status(self._kind, self._job, copies.copied_status(self._kind, self._job, remote_job))

    def _wait(self, message: str, **fields: object) -> list[Write]:
        message = "; ".join(filter(None, (message, self._scene.refusal)))
        return report(self._workload, self._to("Pending", message), **fields)

    def _retry(self, message: str, delay: int = 0) -> list[Write]:
        if self._entry["state"] == "Pending" and not delay:  # it has not started, so it keeps its quota
            return self._wait(message, clusterName=None)
        return report(self._workload, self._to("Retry", message, requeueAfterSeconds=delay), clusterName=None)

    def _to(self, state: str, message: str, **fields: object) -> Json:
        return moved(self._entry, state, message, self._scene.now, **fields)


def _is_admitted(copy: Json) -> bool:
    return holds(copy, "Admitted") and not holds(copy, "Evicted")


def _size(workload: Json) -> object:
    """The queue and pod counts, by which copies are compared: a worker's webhooks may change the templates."""
    spec = workload["spec"]
    return spec.get("queueName"), [(each["name"], each["count"]) for each in spec["podSets"]]
