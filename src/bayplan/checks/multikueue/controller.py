"""Watches the manager and its workers, and carries out MultiKueue's decisions."""

import asyncio

from bayplan.checks.loop import Loop
from bayplan.checks.multikueue.clusters import check_health, kubeconfig_of
from bayplan.checks.multikueue.copies import SCHEDULER_NAME, job_kind_of
from bayplan.checks.multikueue.decisions import Remote, Scene, decide
from bayplan.checks.multikueue.worker import Worker
from bayplan.checks.objects import Plan, Write, check_states, holds_quota, parameters_of, set_active
from bayplan.frontends.kueue.check_types import WorkersSpec
from bayplan.jobs.base import MULTIKUEUE
from bayplan.kube.client import Client
from bayplan.kube.errors import ApiError
from bayplan.kube.informer import Change, Informer, as_json, containing
from bayplan.model.clock import Millis
from bayplan.model.settings import Settings
from bayplan.objects import kinds
from bayplan.objects.bodies import annotation, at, controller_of, key_of
from bayplan.objects.kinds import SECRET
from bayplan.objects.meta import Json, Kind


class Dispatcher:
    def __init__(self, client: Client, settings: Settings, checks: Informer[Json], workloads: Informer[Json]) -> None:
        self._client = client
        self._settings = settings
        self._checks = checks
        self._workloads = workloads
        self._configs = Informer(client, kinds.MULTIKUEUE_CONFIG, as_json)
        self._clusters = Informer(client, kinds.MULTIKUEUE_CLUSTER, as_json)
        self._secrets = Informer(client, SECRET, containing(b'"kubeconfig"'), namespace=settings.namespace)
        self._local = {
            kinds.ADMISSION_CHECK: checks,
            kinds.WORKLOAD: workloads,
            kinds.MULTIKUEUE_CLUSTER: self._clusters,
        }
        self._required = [*self._local.values(), self._configs, self._secrets]
        self._by_check = Loop(self._decide_check, self._informer_for)
        self._by_cluster = Loop(self._decide_cluster, self._informer_for)
        self._by_workload = Loop(self._decide_workload, self._informer_for)
        self._tasks = asyncio.TaskGroup()
        self._specs: dict[str, WorkersSpec | str] | None = None  # by check; None until all is listed
        self._workers: dict[str, Worker] = {}
        self._connections: dict[str, asyncio.Task[None]] = {}
        self._lost_since: dict[str, Millis] = {}
        self._workload_keys: dict[str, str] = {}  # by the UID of the job
        self._job_uids: dict[str, str] = {}  # by the key of the Workload

    async def run(self) -> None:
        for informer in self._required:
            informer.on_ready.append(self._resync)
        for informer in (self._checks, self._configs, self._clusters, self._secrets):
            informer.on_change.append(lambda _: self._resync())
        self._workloads.on_change.append(lambda change: self._by_workload.enqueue(change.key))
        async with self._tasks:
            self._tasks.create_task(self._secrets.run())
            for part in (self._configs, self._clusters, self._by_check, self._by_cluster, self._by_workload):
                self._tasks.create_task(part.run())

    def _informer_for(self, write: Write) -> Informer[Json]:
        if not write.worker:
            return self._local[write.kind]
        if write.worker not in self._workers:
            raise ApiError(0, "NoAnswer", "the worker was removed")
        return self._workers[write.worker].informer(write.kind)

    # Checks and clusters

    def _resync(self) -> None:
        if not all(informer.ready for informer in self._required):
            return
        self._specs = {
            name: parameters_of(check, kinds.MULTIKUEUE_CONFIG, self._configs.items, WorkersSpec)
            for name, check in self._checks.items.items()
            if at(check, "spec", "controllerName") == MULTIKUEUE
        }
        self._connect()
        self._by_check.enqueue_all(self._specs)
        self._by_cluster.enqueue_all(self._workers)
        self._enqueue_workloads()

    def _connect(self) -> None:
        sources = {
            name: kubeconfig_of(cluster, self._secrets.items, self._settings.namespace, self._secrets.problem)
            for name, cluster in self._clusters.items.items()
        }
        for name in [name for name, worker in self._workers.items() if sources.get(name) != worker.source]:
            del self._workers[name]
            self._connections.pop(name).cancel()
        for name in sources.keys() - self._workers.keys():
            listeners = self._health_changed, self._by_workload.enqueue, self._enqueue_workloads
            self._workers[name] = worker = Worker(name, sources[name], self._settings, *listeners)
            self._connections[name] = self._tasks.create_task(worker.run())

    def _health_changed(self, name: str) -> None:
        if name in self._workers and self._workers[name].reachable:
            self._lost_since.pop(name, None)
        self._by_cluster.enqueue(name)
        self._enqueue_workloads()

    async def _decide_check(self, name: str, now: Millis) -> Plan:
        if not self._specs or name not in self._specs:
            return Plan()
        health = check_health(self._specs[name], self._clusters.items)
        return set_active(kinds.ADMISSION_CHECK, self._checks.items[name], *health, now)

    async def _decide_cluster(self, name: str, now: Millis) -> Plan:
        if name not in self._workers or not (health := self._workers[name].health):
            return Plan()
        return set_active(kinds.MULTIKUEUE_CLUSTER, self._clusters.items[name], *health, now)

    # Workloads

    def _enqueue_workloads(self) -> None:
        self._by_workload.enqueue_all(self._workloads.items)
        for worker in self._workers.values():
            if worker.reachable:
                self._by_workload.enqueue_all([*worker.informer(kinds.WORKLOAD).items, *worker.job_keys])

    def _jobs(self, kind: Kind) -> Informer[Json]:
        if kind not in self._local:
            self._local[kind] = informer = Informer(self._client, kind, containing(f'"{MULTIKUEUE}"'.encode()))
            informer.on_change.append(self._job_changed)
            informer.on_ready.append(self._enqueue_workloads)
            self._tasks.create_task(informer.run())
        return self._local[kind]

    def _job_changed(self, change: Change[Json]) -> None:
        if key := self._workload_keys.get(change.latest["metadata"]["uid"]):
            self._by_workload.enqueue(key)

    async def _decide_workload(self, key: str, now: Millis) -> Plan:
        if self._specs is None or self._workloads.problem:
            return Plan()
        workload = self._workloads.items.get(key)
        entry = next((each for each in check_states(workload) if each["name"] in self._specs), None)
        kind = job_kind_of(workload) if workload and entry else self._kind_on_workers(key)
        job = None
        if workload and entry and kind:
            self._job_uids[key] = uid = controller_of(workload)["uid"]
            self._workload_keys[uid] = key
            if not self._jobs(kind).ready:
                return Plan()
            job = await self._job_of(workload, entry, kind)
        elif not workload and key not in self._job_uids and not self._settings.multi_kueue.gc_interval:
            return Plan()
        remotes = self._remotes(key, kind)
        if remotes is None or workload is not self._workloads.items.get(key):
            return Plan()  # it is enqueued again
        if not workload and not any(remote.copy or remote.job for remote in remotes.values()):
            self._workload_keys.pop(self._job_uids.pop(key, ""), None)
        chosen = at(workload, "status", "clusterName")
        lost_since = self._lost_since.setdefault(chosen, now) if chosen and chosen not in remotes else now
        spec = self._specs.get(entry["name"]) if entry else None
        clusters = spec.clusters if isinstance(spec, WorkersSpec) else ()
        refusal = self._by_workload.refusal(key)
        return decide(Scene(workload, entry, kind, job, clusters, remotes, lost_since, self._settings, now, refusal))

    async def _job_of(self, workload: Json, entry: Json, kind: Kind) -> Json | None:
        owner = controller_of(workload)
        job = self._jobs(kind).items.get(key_of(workload, owner["name"]))
        if not job and holds_quota(workload) and entry["state"] in ("Pending", "Ready"):
            # The watch may lag, and it passes over jobs that are not managed by MultiKueue.
            job = await self._client.get(kind, workload["metadata"]["namespace"], owner["name"])
        return job if job and job["metadata"]["uid"] == owner["uid"] else None

    def _kind_on_workers(self, key: str) -> Kind | None:
        for worker in self._workers.values():
            if worker.reachable:
                if key in worker.job_keys:
                    return worker.job_keys[key][0]
                if (copy := worker.informer(kinds.WORKLOAD).items.get(key)) and (kind := job_kind_of(copy)):
                    return kind
        return None

    def _remotes(self, key: str, kind: Kind | None) -> dict[str, Remote] | None:
        """What each reachable worker has of this workload. None while a worker's jobs are being listed."""
        workers = {name: worker for name, worker in self._workers.items() if worker.reachable}
        jobs = {name: worker.informer(kind) for name, worker in workers.items()} if kind else {}
        if not all(informer.ready for informer in jobs.values()):
            return None
        return {
            name: Remote(
                worker.informer(kinds.WORKLOAD).items.get(key),
                worker.job(key),
                annotation(self._clusters.items[name], SCHEDULER_NAME),
                jobs[name].problem if kind else "",
            )
            for name, worker in workers.items()
        }
