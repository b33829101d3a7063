"""Plays the operator of every job kind with a CRD: it makes the pods that are due, reports on them and ends them."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import count, islice
from typing import Any, TypeAlias

import msgspec

from bayplan.frontends.kueue import labels
from bayplan.frontends.kueue.workloads import PodSetSpec
from bayplan.jobs import made
from bayplan.jobs.custom import CustomJob, Tally
from bayplan.jobs.jobset import RunByJobSet
from bayplan.jobs.kinds import JOB_KINDS, RELATED_KINDS
from bayplan.jobs.made_groups import MadeGroup
from bayplan.jobs.timetable import timetable
from bayplan.objects import kinds
from bayplan.objects.bodies import key_of, reference_to
from bayplan.objects.defaulting import Defaults, MissingReference
from bayplan.objects.errors import FieldError
from bayplan.objects.merging import merged
from bayplan.objects.meta import Json, Kind, Object, decode
from bayplan.objects.times import END_AT, RUN_FOR, parse_time, spell_time, timing_of
from bayplan.sim.admission import admit_pod
from bayplan.sim.kubelets import is_live, is_running, lost_last_pod
from bayplan.sim.owners import top_job
from bayplan.sim.store import Store

_Name: TypeAlias = tuple[Kind, str]
_MOST_FAILURES = 6


class _Progress:
    def __init__(self) -> None:
        self.live: dict[str, str] = {}  # the name of each pod's set, by the pod's key
        self.succeeded: Counter[str] = Counter()  # in this run, by pod set
        self.failures = 0
        self.group: MadeGroup | None = None
        self.serials = count()  # for the names of its pods
        self.clocked = False  # the end of this run is on the agenda
        self.stages: list[str] = []  # the pod sets that have an end of their own on the agenda
        self.completed: set[str] = set()  # the pod sets whose end has come


class Operators:
    """The pods of a job that is `offsite` run as they are made, on no node."""

    def __init__(self, store: Store, defaults: Defaults, offsite: Callable[[Json], bool], notes: list[str]) -> None:
        self._notes = notes
        self._store = store
        self._defaults = defaults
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
                self._store.agenda.set(("end", *job), self._store.epoch + end_at, self._finish, job)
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
            if lost_last_pod(self._store, self._store.objects[job[0]][job[1]], old, new, progress.live):
                progress.clocked = False
                self._stop_clocks(job)
        if (old and not is_live(new)) or (is_running(new) and not is_running(old)):
            self._wake(job)

    def _wake(self, job: _Name) -> None:
        self._store.agenda.set(("sync", *job), self._store.now, self._sync, job)

    def _read(self, name: _Name) -> tuple[Json, CustomJob] | None:
        """The job's body and parsed form. None if it is over, or is run by a job above it."""
        body = self._store.objects[name[0]].get(name[1])
        if not body or top_job(self._store, body):
            return None
        job = JOB_KINDS[name[0]].read(msgspec.json.encode(body))
        assert isinstance(job, CustomJob)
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
            self._stop_clocks(name)
            if job.active:
                self._store.patch(*name, {"status": job.running_status(body["status"], {})})

    def _stop_clocks(self, name: _Name) -> None:
        self._store.agenda.cancel(("run", *name))
        for stage in self._progress[name].stages:
            self._store.agenda.cancel(("stage", *name, stage))

    def _run(self, name: _Name, body: Json, job: CustomJob, progress: _Progress) -> None:
        try:
            pod_sets = job.pod_sets(self._related)
            if not (job.queue or progress.group):
                self._make_group(body, job, job.pod_group(pod_sets, self._related), progress)
        except (FieldError, MissingReference):
            return  # its operator would make nothing of it either
        if isinstance(job, RunByJobSet) and (jobs := job.replicated(self._related)).succeeds_with(jobs.completed):
            progress.clocked = True
            self._finish(name)
            return
        # Pods that came with the input may not say which set they are of, and then they are taken to be all there is.
        if "" not in progress.live.values() or not job.active:
            sets = dict(self._sync_pod_sets(body, job, pod_sets, progress))
            old = body.get("status", {})
            if merged(old, status := job.running_status(old, sets)) != old:
                self._store.patch(*name, {"status": status})
                self._wake(name)  # more pods may be due
        if not progress.clocked:
            self._start_clocks(name, job, pod_sets, progress)

    def _make_group(self, body: Json, job: CustomJob, group: MadeGroup | None, progress: _Progress) -> None:
        progress.group = group
        if group and key_of(group.body) not in self._store.objects[group.kind]:
            self._store.create(group.kind, merged(group.body, {"metadata": {"ownerReferences": [reference_to(body)]}}))
            if scheduler := job.gang_scheduler:
                title = f"{job.kind.name} {job.metadata.key}"
                self._notes.append(f"{title}: its operator is taken to have gang scheduling turned on, for {scheduler}")

    def _sync_pod_sets(
        self, body: Json, job: CustomJob, pod_sets: Sequence[PodSetSpec], progress: _Progress
    ) -> Iterator[tuple[str, Tally]]:
        """Makes the missing pods of each set, and says how it stands."""
        unknown = "" in progress.live.values()
        for pod_set, expected in zip(pod_sets, job.expected(pod_sets, self._related), strict=True):
            name = pod_set.name
            due = 0 if name in progress.completed else min(expected.now, pod_set.count - progress.succeeded[name])
            pods = self._pods(progress, "" if unknown else name)
            if len(pods) < due and not unknown:
                taken = {job.rank_of(decode(msgspec.json.encode(pod), Object).metadata, pod_set) for pod in pods}
                ranks = (rank for rank in count() if rank not in taken)
                self._make_pods(body, job, progress, pod_set, islice(ranks, due - len(pods)))
                pods = self._pods(progress, name)
            tally = Tally(len(pods), len(pods) >= due and all(map(is_running, pods)))
            if isinstance(job, RunByJobSet):
                jobs = job.replicated(self._related)
                replicas, empty = jobs.jobs[name].replicas, not pod_set.count and jobs.is_due(name)
                succeeded = replicas if name in progress.completed or empty else jobs.counts[name].succeeded
                tally = tally._replace(jobs=replicas - succeeded, succeeded=succeeded)
            yield name, tally

    def _pods(self, progress: _Progress, pod_set: str) -> list[Json]:
        return [self._store.objects[kinds.POD][key] for key, name in progress.live.items() if name == pod_set]

    def _start_clocks(self, name: _Name, job: CustomJob, pod_sets: Sequence[PodSetSpec], progress: _Progress) -> None:
        pods = (self._store.objects[kinds.POD][key] for key in progress.live)
        if not (starts := [pod["status"].get("startTime") for pod in pods if is_running(pod)]):
            return
        started = min(map(parse_time, filter(None, starts)), default=self._store.now)
        jobs = job.replicated(self._related) if isinstance(job, RunByJobSet) else None
        length, failure, ends = timetable(job, pod_sets, *((jobs.after, jobs.completed) if jobs else ({}, frozenset())))
        progress.clocked, progress.stages = True, list(ends)
        for stage, end in ends.items():
            self._store.agenda.set(("stage", *name, stage), started + end, self._complete, name, stage)
        if length is not None:
            self._store.agenda.set(("run", *name), started + length, self._finish, name, failure)

    def _complete(self, name: _Name, stage: str) -> None:
        progress = self._progress[name]
        progress.completed.add(stage)
        for pod in self._pods(progress, stage):
            self._end(key_of(pod), well=True)
        self._wake(name)

    def _end(self, pod: str, *, well: bool) -> None:
        if well and is_running(self._store.objects[kinds.POD][pod]):
            self._store.patch(kinds.POD, pod, {"status": {"phase": "Succeeded"}})
        else:
            self._store.delete(kinds.POD, pod)

    def _make_pods(
        self, body: Json, job: CustomJob, progress: _Progress, pod_set: PodSetSpec, ranks: Iterator[int]
    ) -> None:
        meta, related = body["metadata"], self._related
        shared = job.completed(pod_set, decode(pod_set.template, Json), related)
        shared = merged(shared, progress.group.marks) if progress.group else shared
        own = {key: value for key, value in shared.get("metadata", {}).items() if key in ("labels", "annotations")}
        own = merged(own, {"labels": {labels.POD_SET: pod_set.name}, "annotations": {RUN_FOR: None, END_AT: None}})
        own |= {"namespace": meta["namespace"], "ownerReferences": [reference_to(body)]}
        shared = {"apiVersion": "v1", "kind": "Pod", "metadata": own, "spec": shared["spec"]}
        priority = admit_pod(shared, self._defaults)["spec"].get("priority") or 0
        exclusive, model = job.exclusive(pod_set, related, priority), None
        alike = not exclusive and b"LabelKeys" not in bytes(pod_set.template)  # admission gives them all one spec
        for rank in ranks:
            marks = {"labels": job.pod_labels(pod_set, rank, related) | job.priority_labels(pod_set, related, priority)}
            if not (model and alike):
                pod = merged(shared, {"metadata": marks})
                model = admit_pod(made.in_own_domain(pod, exclusive, rank) if exclusive else pod, self._defaults)
                model = merged(model, {"metadata": {"labels": dict.fromkeys(marks["labels"])}})
                if self._offsite(body):
                    model["status"] = {"phase": "Running", "startTime": spell_time(self._store.now)}
            names = (f"{meta['name']}-{pod_set.name}-{serial}" for serial in progress.serials)
            name = next(name for name in names if f"{meta['namespace']}/{name}" not in self._store.objects[kinds.POD])
            retry = partial(self._wake, (job.kind, key_of(body)))
            if not self._store.submit_pod(merged(model, {"metadata": marks | {"name": name}}), retry):
                return

    def _finish(self, name: _Name, failure: str | None = None) -> None:
        store, progress = self._store, self._progress[name]
        self._stop_clocks(name)
        self._store.agenda.cancel(("end", *name))
        if not (found := self._read(name)):
            return
        body, job = found
        if not progress.clocked:
            failure = failure or "EndedBeforeStart"
        for pod in list(progress.live):
            self._end(pod, well=not failure and job.ends)
        if (group := progress.group) and key_of(group.body) in store.objects[group.kind]:
            store.delete(group.kind, key_of(group.body))  # or its minResources would count for ever
        if not job.ends:
            self._delete(name, job)
        else:
            store.patch(*name, {"status": job.final_status(body.get("status", {}), failure, store.now)})

    def _delete(self, name: _Name, job: CustomJob) -> None:
        """Plays the user of a job that runs until it is deleted."""
        self._store.delete(*name)
        if (key := f"{job.metadata.namespace}/{job.workload_name}") in self._store.objects[kinds.WORKLOAD]:
            self._store.delete(kinds.WORKLOAD, key)
