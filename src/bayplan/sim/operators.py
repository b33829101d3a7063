"""Plays the operator of every job kind with a CRD: it makes all of a job's pods at once, and ends them together."""

from collections import Counter
from collections.abc import Callable
from functools import partial
from typing import Any, TypeAlias

import msgspec

from bayplan.formats import kinds
from bayplan.formats.bodies import key_of
from bayplan.formats.defaulting import Defaults, MissingReference
from bayplan.formats.errors import FieldError
from bayplan.formats.jobs.base import Job
from bayplan.formats.jobs.kinds import JOB_KINDS, RELATED_KINDS
from bayplan.formats.kueue import labels
from bayplan.formats.kueue.workloads import PodSetSpec
from bayplan.formats.merging import merged
from bayplan.formats.meta import Json, Kind, Object, decode
from bayplan.formats.times import END_AT, RUN_FOR, parse_time, spell_time, timing_of
from bayplan.model.clock import SECOND, Millis
from bayplan.sim import operator_statuses
from bayplan.sim.admission import admit_pod
from bayplan.sim.agenda import Agenda
from bayplan.sim.kubelets import is_live, is_running
from bayplan.sim.owners import reference_to, top_job
from bayplan.sim.store import Store

_Name: TypeAlias = tuple[Kind, str]
_MOST_FAILURES = 6


class _Progress:
    def __init__(self) -> None:
        self.live: dict[str, str] = {}  # the name of each pod's set, by the pod's key
        self.succeeded: Counter[str] = Counter()  # in this run, by pod set
        self.failures = self.made = 0
        self.clocked = False  # the end of this run is on the agenda


class Operators:
    """The pods of a job that is `offsite` run as they are made, on no node."""

    def __init__(
        self, store: Store, agenda: Agenda, defaults: Defaults, epoch: Millis, offsite: Callable[[Json], bool]
    ) -> None:
        self._store = store
        self._agenda = agenda
        self._defaults = defaults
        self._epoch = epoch
        self._offsite = offsite
        self._related: dict[_Name, Any] = {}
        self._progress: dict[_Name, _Progress] = {}
        store.listen(self._observe)

    def _observe(self, kind: Kind, old: Json | None, new: Json | None) -> None:
        if kind is kinds.POD:
            if self._progress and (job := top_job(self._store, new or old or {})) in self._progress:
                assert job
                self._count(job, old, new)
        elif new and kind in RELATED_KINDS:
            self._related[kind, key_of(new)] = RELATED_KINDS[kind](msgspec.json.encode(new))
        elif new and kind in JOB_KINDS and kind is not kinds.JOB and (not old or old["spec"] is not new["spec"]):
            job = (kind, key_of(new))
            self._progress.setdefault(job, _Progress())
            if not old and (end_at := timing_of(new["metadata"].get("annotations", {})).end_at) is not None:
                self._agenda.set(("end", *job), self._epoch + end_at, partial(self._finish, job))
            self._wake(job)

    def _count(self, job: _Name, old: Json | None, new: Json | None) -> None:
        progress, pod = self._progress[job], new or old or {}
        key, pod_set = key_of(pod), pod["metadata"].get("labels", {}).get(labels.POD_SET, "")
        if is_live(new):
            progress.live[key] = pod_set
        elif progress.live.pop(key, None) is not None or not old:
            phase = new and new["status"]["phase"]
            progress.succeeded[pod_set] += phase == "Succeeded"
            progress.failures += bool(old) and phase == "Failed"
        if (old and not is_live(new)) or (is_running(new) and not progress.clocked):
            self._wake(job)

    def _wake(self, job: _Name) -> None:
        self._agenda.set(("sync", *job), self._store.now, partial(self._sync, job))

    def _read(self, name: _Name) -> tuple[Json, Job] | None:
        """None for one that is over, or is run by a job above it."""
        body = self._store.objects[name[0]].get(name[1])
        if not body or top_job(self._store, body):
            return None
        job = JOB_KINDS[name[0]].read(msgspec.json.encode(body))
        return None if job.outcome else (body, job)

    def _sync(self, name: _Name) -> None:
        if not (found := self._read(name)):
            return
        (body, job), progress = found, self._progress[name]
        if progress.failures > _MOST_FAILURES:
            self._finish(name, "BackoffLimitExceeded")
        elif not job.suspended:
            self._run(name, body, job, progress)
        else:
            for pod in list(progress.live):
                self._store.delete(kinds.POD, pod)
            progress.clocked = False
            progress.succeeded.clear()
            self._agenda.cancel(("run", *name))
            if job.active:
                self._store.patch(*name, {"status": operator_statuses.running(job.kind, body["status"], {})})

    def _run(self, name: _Name, body: Json, job: Job, progress: _Progress) -> None:
        try:
            pod_sets = job.pod_sets(self._related)
        except (FieldError, MissingReference):
            return  # its operator would make nothing of it either
        left, has = job.pods_left(pod_sets), Counter(progress.live.values())
        # Pods that came with the input may not say which set they are of, and then they are taken to be all there is.
        for index, pod_set in enumerate(pod_sets if not has[""] else ()):
            wanted = left[index] if left else pod_set.count - progress.succeeded[pod_set.name]
            self._make_pods(body, progress, pod_set, wanted - has[pod_set.name])
        if not job.active and progress.live:
            status = operator_statuses.running(job.kind, body.get("status", {}), Counter(progress.live.values()))
            self._store.patch(*name, {"status": status})
        pods = [self._store.objects[kinds.POD][key] for key in progress.live]
        if not progress.clocked and any(map(is_running, pods)):
            progress.clocked = True
            starts = (pod["status"].get("startTime") for pod in pods if is_running(pod))
            started = min(map(parse_time, filter(None, starts)), default=self._store.now)
            length, failure = _length(job, pod_sets)
            if length is not None:
                self._agenda.set(("run", *name), started + length, partial(self._finish, name, failure))

    def _make_pods(self, job: Json, progress: _Progress, pod_set: PodSetSpec, count: int) -> None:
        if count <= 0:
            return
        meta, template = job["metadata"], decode(pod_set.template, Json)
        own = {key: value for key, value in template.get("metadata", {}).items() if key in ("labels", "annotations")}
        own = merged(own, {"labels": {labels.POD_SET: pod_set.name}, "annotations": {RUN_FOR: None, END_AT: None}})
        own |= {"namespace": meta["namespace"], "ownerReferences": [reference_to(job)]}
        pod = {"apiVersion": "v1", "kind": "Pod", "metadata": own, "spec": template["spec"]}
        model = admit_pod(pod, self._defaults)
        if self._offsite(job):
            model["status"] = {"phase": "Running", "startTime": spell_time(self._store.now)}
        while count:
            name = f"{meta['name']}-{pod_set.name}-{progress.made}"
            progress.made += 1
            if f"{meta['namespace']}/{name}" not in self._store.objects[kinds.POD]:
                self._store.create(kinds.POD, model | {"metadata": model["metadata"] | {"name": name}})
                count -= 1

    def _finish(self, name: _Name, failure: str | None = None) -> None:
        store, progress = self._store, self._progress[name]
        for step in ("run", "end"):
            self._agenda.cancel((step, *name))
        if not (found := self._read(name)):
            return
        body, job = found
        if not progress.clocked:
            failure = failure or "EndedBeforeStart"
        for pod in list(progress.live):
            if failure or job.kind is kinds.RAY_CLUSTER or not is_running(store.objects[kinds.POD][pod]):
                store.delete(kinds.POD, pod)
            else:
                store.patch(kinds.POD, pod, {"status": {"phase": "Succeeded"}})
        if job.kind is kinds.RAY_CLUSTER:
            self._delete(name, job)
        else:
            store.patch(
                *name, {"status": operator_statuses.ended(job.kind, body.get("status", {}), failure, store.now)}
            )

    def _delete(self, name: _Name, job: Job) -> None:
        """A RayCluster ends only when its user deletes it."""
        self._store.delete(*name)
        if (key := f"{job.metadata.namespace}/{job.workload_name}") in self._store.objects[kinds.WORKLOAD]:
            self._store.delete(kinds.WORKLOAD, key)


def _length(job: Job, pod_sets: tuple[PodSetSpec, ...]) -> tuple[Millis | None, str | None]:
    """How long each start lasts, and why it then fails, if it does."""
    run_for = timing_of(job.metadata.annotations).run_for
    if run_for is None:
        of_pods = (timing_of(decode(each.template, Object).metadata.annotations).run_for for each in pod_sets)
        run_for = max((length for length in of_pods if length is not None), default=None)
    if run_for is None:
        limit = job.metadata.labels.get(labels.TIME_LIMIT, "")
        return min(filter(None, (int(limit) * SECOND if limit.isdecimal() else 0, job.run_limit)), default=None), None
    return (job.run_limit, "DeadlineExceeded") if job.run_limit and job.run_limit < run_for else (run_for, None)
