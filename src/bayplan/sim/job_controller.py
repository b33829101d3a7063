"""Plays Kubernetes' job controller, and the work that a Job's pods do."""

from collections.abc import Callable
from functools import partial

import msgspec

from bayplan.frontends.kueue import labels
from bayplan.jobs.batch import BatchJob, read_job
from bayplan.model.clock import SECOND, Millis
from bayplan.objects import kinds
from bayplan.objects.bodies import key_of, reference_to
from bayplan.objects.conditions import set_condition
from bayplan.objects.defaulting import Defaults
from bayplan.objects.meta import Json, Kind
from bayplan.objects.times import RUN_FOR, parse_time, spell_time, timing_of
from bayplan.sim.admission import admit_pod
from bayplan.sim.kubelets import is_live, is_running, lost_last_pod
from bayplan.sim.owners import top_job
from bayplan.sim.store import Store

_BACKOFF_LIMIT = 6


class _Progress:
    def __init__(self) -> None:
        self.live: dict[str, None] = {}
        self.succeeded = self.failed = 0  # not yet in the Job's status
        self.made = 0
        self.clocked = False  # the end of this run is on the agenda


class JobController:
    """The pods of a Job that is `offsite` run as they are made, on no node."""

    def __init__(self, store: Store, defaults: Defaults, offsite: Callable[[Json], bool]) -> None:
        self._store = store
        self._defaults = defaults
        self._offsite = offsite
        self._progress: dict[str, _Progress] = {}
        store.listen(self._observe, kinds.JOB, kinds.POD)

    def _observe(self, kind: Kind, old: Json | None, new: Json | None) -> None:
        if kind is kinds.JOB and new and (not old or old["spec"] is not new["spec"]):
            key = key_of(new)
            if not old and (end_at := timing_of(new["metadata"].get("annotations", {})).end_at) is not None:
                self._store.agenda.set(("end", kind, key), self._store.epoch + end_at, self._finish, key)
            self._wake(key)
        elif kind is kinds.JOB and old and not new:
            self._progress.pop(key_of(old), None)
            for step in ("sync", "run", "deadline", "end"):
                self._store.agenda.cancel((step, kind, key_of(old)))
        elif kind is kinds.POD and (pod := new or old) and (job := self._job_of(pod)):
            progress = self._progress.setdefault(job, _Progress())
            if is_live(new):
                progress.live[key_of(pod)] = None
            elif is_live(old):
                del progress.live[key_of(pod)]
                progress.succeeded += bool(new and new["status"]["phase"] == "Succeeded")
                progress.failed += bool(new and new["status"]["phase"] == "Failed")
                if lost_last_pod(self._store, self._store.objects[kinds.JOB][job], old, new, progress.live):
                    progress.clocked = False
                    self._store.agenda.cancel(("run", kinds.JOB, job))
            progress.made += not old
            if (old and not is_live(new)) or (is_running(new) and not progress.clocked):
                self._wake(job)

    def _job_of(self, pod: Json) -> str | None:
        meta = pod["metadata"]
        for owner in meta.get("ownerReferences", ()):
            key = f"{meta['namespace']}/{owner.get('name')}"
            batch = owner.get("apiVersion", "batch/").startswith("batch/")  # Volcano has a Job too
            if owner.get("kind") == "Job" and batch and key in self._store.objects[kinds.JOB]:
                return key
        return None

    def _wake(self, key: str) -> None:
        self._store.agenda.set(("sync", kinds.JOB, key), self._store.now, self._sync, key)

    def _read(self, key: str) -> tuple[Json, BatchJob, _Progress]:
        body = self._store.objects[kinds.JOB][key]
        return body, read_job(msgspec.json.encode(body)), self._progress.setdefault(key, _Progress())

    def _sync(self, key: str) -> None:
        body, job, progress = self._read(key)
        if job.outcome or top_job(self._store, body):
            return
        if progress.succeeded or progress.failed:
            counts = {
                "succeeded": job.status.succeeded + progress.succeeded,
                "failed": job.status.failed + progress.failed,
            }
            progress.succeeded = progress.failed = 0
            self._store.patch(kinds.JOB, key, {"status": counts})
            body, job, _ = self._read(key)
        if job.status.failed > body["spec"].get("backoffLimit", _BACKOFF_LIMIT):
            self._finish(key, "BackoffLimitExceeded")
        elif job.spec.suspend:
            self._suspend(key, job, progress)
        elif not progress.live and job.spec.parallelism and not (job.needed and job.makes_pods):
            self._finish(key)
        else:
            self._run(key, body, job, progress)

    def _suspend(self, key: str, job: BatchJob, progress: _Progress) -> None:
        for pod in list(progress.live):
            self._store.delete(kinds.POD, pod)
        progress.clocked = False
        for step in ("run", "deadline"):
            self._store.agenda.cancel((step, kinds.JOB, key))
        if job.status.active or job.status.start_time:
            self._store.patch(kinds.JOB, key, {"status": {"active": None, "ready": None, "startTime": None}})

    def _run(self, key: str, body: Json, job: BatchJob, progress: _Progress) -> None:
        store = self._store
        started = parse_time(job.status.start_time) if job.status.start_time else store.now
        # A dump may leave out the pods of a Job that has been running for some time.
        left_out = job.status.active and not progress.made
        if job.makes_pods and (missing := job.needed - len(progress.live)) > 0:
            self._make_pods(body, progress, missing)
        if job.status.active != len(progress.live) or not job.status.start_time:
            store.patch(kinds.JOB, key, {"status": {"active": len(progress.live), "startTime": spell_time(started)}})
        if progress.clocked:
            return
        deadline = (job.spec.active_deadline_seconds or 0) * SECOND
        pods = store.objects[kinds.POD]
        statuses = [pods[pod]["status"] for pod in progress.live if is_running(pods[pod])]
        if statuses or left_out:
            progress.clocked = True
            first = min(
                (parse_time(status["startTime"]) for status in statuses if "startTime" in status), default=started
            )
            if (length := _length(body, job)) is not None:
                end = (started if left_out or job.queue else first) + length
                self._store.agenda.set(("run", kinds.JOB, key), end, self._finish, key)
        if deadline:
            self._store.agenda.set(
                ("deadline", kinds.JOB, key), started + deadline, self._finish, key, "DeadlineExceeded"
            )

    def _make_pods(self, job: Json, progress: _Progress, count: int) -> None:
        meta, template = job["metadata"], job["spec"]["template"]
        own = {key: value for key, value in template.get("metadata", {}).items() if key in ("labels", "annotations")}
        own |= {"namespace": meta["namespace"], "ownerReferences": [reference_to(job)]}
        model = admit_pod(
            {"apiVersion": "v1", "kind": "Pod", "metadata": own, "spec": template["spec"]}, self._defaults
        )
        if self._offsite(job):
            model["status"] = {"phase": "Running", "startTime": spell_time(self._store.now)}
        serial = progress.made
        for _ in range(count):
            while f"{meta['namespace']}/{meta['name']}-{serial}" in self._store.objects[kinds.POD]:
                serial += 1
            pod = model | {"metadata": model["metadata"] | {"name": f"{meta['name']}-{serial}"}}
            if not self._store.submit_pod(pod, partial(self._wake, key_of(job))):
                return

    def _finish(self, key: str, failure: str | None = None) -> None:
        store = self._store
        body, job, progress = self._read(key)
        for step in ("run", "deadline", "end"):
            self._store.agenda.cancel((step, kinds.JOB, key))
        if job.outcome:
            return
        if not (progress.clocked or job.status.succeeded or not job.size):
            failure = failure or "EndedBeforeStart"
        status: Json = {"conditions": body.get("status", {}).get("conditions"), "active": None, "ready": None}
        outcome = "Failed" if failure else "Complete"
        set_condition(status, outcome, True, failure or "CompletionsReached", failure or "", store.now, 0)
        if not failure:
            status["succeeded"] = job.spec.parallelism if job.spec.completions is None else job.spec.completions
        for pod in list(progress.live):
            if failure or not is_running(store.objects[kinds.POD][pod]):
                store.delete(kinds.POD, pod)
            else:
                store.patch(kinds.POD, pod, {"status": {"phase": "Succeeded"}})
        store.patch(kinds.JOB, key, {"status": status})


def _length(body: Json, job: BatchJob) -> Millis | None:
    """How long it works from each start. None where its pods have run times of their own, or it never ends."""
    if (run_for := timing_of(job.metadata.annotations).run_for) is not None:
        return run_for
    if RUN_FOR in body["spec"]["template"].get("metadata", {}).get("annotations", ()):
        return None
    return length_by_limits(job)


def length_by_limits(job: BatchJob) -> Millis | None:
    """A Job that gives no run time works for as long as it may."""
    limit = job.metadata.labels.get(labels.TIME_LIMIT, "")
    seconds = (int(limit) if limit.isdecimal() else 0, job.spec.active_deadline_seconds)
    return min((each * SECOND for each in seconds if each), default=None)
