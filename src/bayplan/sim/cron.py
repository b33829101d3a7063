"""Plays Kubernetes' CronJob controller."""

from collections.abc import Iterator, Sequence

from bayplan.model.clock import MINUTE, Millis
from bayplan.objects import kinds
from bayplan.objects.bodies import controller_of, holds, key_of, reference_to
from bayplan.objects.merging import merged
from bayplan.objects.meta import Json, Kind
from bayplan.objects.times import spell_time
from bayplan.sim.admission import default_job
from bayplan.sim.cron_jobs import CRON_JOB, CronJob
from bayplan.sim.owners import named_owners
from bayplan.sim.store import Store, uid_for

MOST_RUNS = 10_000
"""The most Jobs that one CronJob makes in one simulation."""


def job_of(cron: CronJob, due: Millis, store: Store) -> Json:
    meta = {
        "name": f"{cron.body['metadata']['name']}-{due // MINUTE}",
        "uid": uid_for(store.next_serial()),
        "annotations": {"batch.kubernetes.io/cronjob-scheduled-timestamp": spell_time(due)},
        "ownerReferences": [reference_to(cron.body)],
    }
    return default_job(merged(cron.job, {"metadata": meta}))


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
        self._progress = {key_of(cron.body): _Progress(cron, store.epoch) for cron in crons}
        self._by_job: dict[str, _Progress] = {}
        for key, progress in self._progress.items():
            self._wake(key, progress.created)
        if crons:
            store.listen(self._observe, kinds.JOB, kinds.POD, kinds.WORKLOAD)

    def objects(self) -> Iterator[Json]:
        for each in self._progress.values():
            if each.created <= self._store.now:
                status = {"status": {"lastScheduleTime": spell_time(each.last)}} if each.runs else {}
                born = {"creationTimestamp": spell_time(each.created)} | each.cron.body["metadata"]
                yield merged(each.cron.body, {"metadata": born} | status)

    def _observe(self, kind: Kind, old: Json | None, new: Json | None) -> None:
        body = new or old or {}
        if kind is not kinds.JOB:
            for _, job in (owner for owner in named_owners(body) if owner[0] is kinds.JOB and owner[1] in self._by_job):
                self._by_job[job].active[job][kind, key_of(body)] = None
            return
        owner, job = controller_of(body), key_of(body)
        if owner.get("kind") != CRON_JOB.name or (key := key_of(body, owner.get("name", ""))) not in self._progress:
            return
        if new and not holds(new, "Complete", "Failed"):
            self._by_job[job] = self._progress[key]
            self._progress[key].active.setdefault(job, {})
        elif progress := self._by_job.pop(job, None):
            del progress.active[job]
            self._wake(key, self._store.now)

    def _wake(self, key: str, at: Millis) -> None:
        self._store.agenda.set(("sync", CRON_JOB, key), at, self._sync, key)

    def _sync(self, key: str) -> None:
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
        store = self._store
        job = job_of(progress.cron, due, store)
        progress.last, progress.runs = due, progress.runs + 1
        if key_of(job) in store.objects[kinds.JOB]:  # names go by the minute
            return
        for key, owned in list(progress.active.items()) if progress.cron.concurrency == "Replace" else ():
            for kind, name in ((kinds.JOB, key), *owned):
                if name in store.objects[kind]:
                    store.delete(kind, name)
        store.create(kinds.JOB, job)

    def _note(self, key: str, remark: str) -> None:
        if (note := f"{CRON_JOB.name} {key}: {remark}") not in self._notes:
            self._notes.append(note)
