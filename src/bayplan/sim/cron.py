"""Plays Kubernetes' CronJob controller, and the Spark operator's for a ScheduledSparkApplication."""

from collections.abc import Iterator, Sequence
from typing import TypeAlias

import msgspec

from bayplan.jobs.kinds import JOB_KINDS
from bayplan.model.clock import MINUTE, SECOND, Millis
from bayplan.objects import kinds
from bayplan.objects.bodies import found_at, holds, key_of, reference_to
from bayplan.objects.merging import merged
from bayplan.objects.meta import Json, Kind
from bayplan.objects.times import spell_time
from bayplan.sim.admission import default_job
from bayplan.sim.cron_jobs import CRON_JOB, CronJob
from bayplan.sim.owners import named_owners
from bayplan.sim.store import Store, uid_for

_Key: TypeAlias = tuple[str, str]  # its kind's name, and its namespace/name

MOST_RUNS = 10_000
"""The most Jobs that one CronJob makes in one simulation."""


def job_of(cron: CronJob, due: Millis, store: Store) -> Json:
    meta = {
        "name": f"{cron.body['metadata']['name']}-{due // (MINUTE if cron.kind is CRON_JOB else SECOND)}",
        "uid": uid_for(store.next_serial()),
        "ownerReferences": [reference_to(cron.body)],
    }
    job: Json = merged(cron.job, {"metadata": meta})
    marks = {"annotations": {"batch.kubernetes.io/cronjob-scheduled-timestamp": spell_time(due)}}
    return default_job(merged(job, {"metadata": marks})) if cron.kind is CRON_JOB else job


def _is_over(kind: Kind, job: Json) -> bool:
    if kind is kinds.JOB:
        return holds(job, "Complete", "Failed")
    return bool(JOB_KINDS[kind].read(msgspec.json.encode(job)).outcome)


class _Progress:
    def __init__(self, cron: CronJob, epoch: Millis) -> None:
        self.cron = cron
        self.created = epoch + cron.timing.submit_at
        self.last = self.created if cron.timing.submit_at else cron.since or epoch  # runs are due after this
        self.end = None if cron.timing.end_at is None else epoch + cron.timing.end_at
        self.runs = 0
        self.active: dict[str, dict[tuple[Kind, str], None]] = {}  # by key its unfinished Jobs, with what each owns


class CronJobs:
    def __init__(self, store: Store, crons: Sequence[CronJob], notes: list[str]) -> None:
        self.repeat = False  # the simulation has an end; without one, each new CronJob runs once
        self._store = store
        self._notes = notes
        self._progress = {(cron.kind.name, key_of(cron.body)): _Progress(cron, store.epoch) for cron in crons}
        self._by_job: dict[tuple[Kind, str], _Progress] = {}
        for key, progress in self._progress.items():
            self._wake(key, progress.created)
        if crons:
            store.listen(self._observe, *{cron.job_kind for cron in crons}, kinds.POD, kinds.WORKLOAD)

    def objects(self) -> Iterator[Json]:
        for each in self._progress.values():
            if each.created <= self._store.now:
                field = "lastScheduleTime" if each.cron.kind is CRON_JOB else "lastRun"
                status = {"status": {field: spell_time(each.last)}} if each.runs else {}
                born = {"creationTimestamp": spell_time(each.created)} | each.cron.body["metadata"]
                yield merged(each.cron.body, {"metadata": born} | status)

    def _observe(self, kind: Kind, old: Json | None, new: Json | None) -> None:
        body = new or old or {}
        if kind not in JOB_KINDS:
            for parent in filter(self._by_job.__contains__, named_owners(body)):
                self._by_job[parent].active[parent[1]][kind, key_of(body)] = None
            return
        owner, job = (
            found_at(body, ("metadata", "ownerReferences", 0)) or {},
            key_of(body),
        )  # Spark's is not a controller
        if (key := (owner.get("kind", ""), key_of(body, owner.get("name", "")))) not in self._progress:
            return
        if new and not _is_over(kind, new):
            self._by_job[kind, job] = self._progress[key]
            self._progress[key].active.setdefault(job, {})
        elif progress := self._by_job.pop((kind, job), None):
            del progress.active[job]
            self._wake(key, self._store.now)

    def _wake(self, key: _Key, at: Millis) -> None:
        self._store.agenda.set(("sync", CRON_JOB, key), at, self._sync, key)

    def _sync(self, key: _Key) -> None:
        progress, now = self._progress[key], self._store.now
        cron = progress.cron
        if cron.suspended or (progress.end is not None and now >= progress.end):
            return
        if not self.repeat and (progress.runs or cron.stored):
            self._note(key, f"without --at it makes {'one Job' if progress.runs else 'no more Jobs'}")
            return
        if due := cron.schedule.latest(progress.last, now):
            if progress.active and cron.concurrency == "Forbid":
                return  # until that Job ends
            if progress.runs == MOST_RUNS:
                self._note(key, f"its schedule is followed for the first {MOST_RUNS:,} runs only")
                return
            if cron.deadline is None or now <= due + cron.deadline:
                self._run(progress, due)
        if following := cron.schedule.after(due or progress.last):
            self._wake(key, following if self.repeat or not progress.runs else now)

    def _run(self, progress: _Progress, due: Millis) -> None:
        store, job_kind = self._store, progress.cron.job_kind
        job = job_of(progress.cron, due, store)
        progress.last, progress.runs = due, progress.runs + 1
        if key_of(job) in store.objects[job_kind]:  # a CronJob's names go by the minute
            return
        for key, owned in list(progress.active.items()) if progress.cron.concurrency == "Replace" else ():
            for kind, name in ((job_kind, key), *owned):
                if name in store.objects[kind]:
                    store.delete(kind, name)
        store.create(job_kind, job)

    def _note(self, key: _Key, remark: str) -> None:
        if (note := f"{' '.join(key)}: {remark}") not in self._notes:
            self._notes.append(note)
