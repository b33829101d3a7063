"""From a journal to a report."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import partial

import msgspec

from bayplan.controllers.catalog import READERS
from bayplan.controllers.explain.answers import Reason
from bayplan.controllers.explain.explanations import lasts, reasons_of
from bayplan.controllers.explain.smaller_gangs import sort_of
from bayplan.frontends.kueue import labels
from bayplan.frontends.users import recorded_user
from bayplan.frontends.volcano import keys as volcano
from bayplan.model.bounds import ANY_FLAVOR
from bayplan.model.cards import gpus_in
from bayplan.model.clock import SECOND, Millis
from bayplan.model.faults import Stage, refusal_for
from bayplan.model.quantity import CPU, MEMORY, Amount, Sums, as_number, is_gpu
from bayplan.model.queues import Cohort, FlavorResource, Queue
from bayplan.model.refusals import Refusal
from bayplan.objects import kinds
from bayplan.objects.conditions import moment
from bayplan.plugins.shares import requests_with_shares
from bayplan.sim.histories.job import JobHistory
from bayplan.sim.journal import Journal
from bayplan.sim.meter import Meter
from bayplan.sim.report import JobReport, QueueReport, Report, Use, Waits
from bayplan.sim.simulation import Simulation

NO_QUEUE = "(no queue)"
UNKNOWN_QUEUE = "(unknown queue)"
PARTS = 240


class _Load:
    """What some jobs used over time, and how many of them waited."""

    def __init__(self, start: Millis, end: Millis, lives: Iterable[JobHistory]) -> None:
        self.waiting = Meter(start, end)
        self.by_flavor: defaultdict[FlavorResource, Meter] = defaultdict(partial(Meter, start, end))
        self.by_resource: defaultdict[str, Meter] = defaultdict(partial(Meter, start, end))
        self.lost: Sums[str] = Sums()
        for life in lives:
            self._add(life)
        for (_, resource), meter in self.by_flavor.items():
            self.by_resource[resource].include(meter)

    def include(self, other: "_Load") -> None:
        """For the total, which borrows nothing itself and so needs no flavors."""
        self.waiting.include(other.waiting)
        self.lost.add(other.lost)
        for resource, meter in other.by_resource.items():
            self.by_resource[resource].include(meter)

    def _add(self, life: JobHistory) -> None:
        for since, until in _waits_of(life):
            if since != until:
                self.waiting.add(1, since, until)
        evicted = [run for run in life.runs if run.evicted and run.end is not None]
        end: Millis | None = None
        for start, usage in reversed(life.usage):
            for key, amount in usage.items():
                self.by_flavor[key].add(amount, start, end)
            if end and evicted and any(run.start <= start and end <= (run.end or 0) for run in evicted):
                for (_, resource), amount in usage.items():
                    self.lost[resource] += amount * (end - start)
            end = start


class Reporter:
    """Makes one report."""

    def __init__(self, simulation: Simulation, journal: Journal, end: Millis) -> None:
        self._simulation = simulation
        self._journal = journal
        self._start, self._end = simulation.epoch, end
        self._view = simulation.controller.engine.view
        self._layout = self._view.layout
        self._total = _Load(self._start, end, ())

    def report(self) -> Report:
        lives, layout = dict(self._journal.lives), self._layout
        stuck = dict(self._stuck(lives))
        by_queue: dict[str, list[JobHistory]] = {name: [] for name in layout.queues}
        for life in lives.values():
            by_queue.setdefault(self._queue_of(life), []).append(life)
        bounded, busy = dict(layout.bounded), {_bounded_queue(life) for life in lives.values() if not life.local_queue}
        for front_end in self._simulation.controller.registry.front_ends.values():
            bounded |= {name: Queue(name, None, bounds=each) for name, each in front_end.shares(busy).items()}
        holders = {self._apart(name): each for name, each in bounded.items()} | layout.queues
        queues = [
            self._queue(name, by_queue[name], _nominal(filter(None, [holders.get(name)])))
            for name in sorted(
                by_queue, key=lambda name: (name in (NO_QUEUE, UNKNOWN_QUEUE), name not in layout.queues, name)
            )
        ]
        if gpu_use := self._simulation.gpu_use:
            self._total.by_resource.update(gpu_use.meters(self._start, self._end))
        return Report(
            duration=(self._end - self._start) / SECOND,
            nodes=len(self._simulation.store.objects[kinds.NODE]),
            total=self._queue("all", list(lives.values()), self._capacity(), queues),
            queues=tuple(queues),
            jobs=tuple(self._job(life, *stuck.get(uid, (False, ()))) for uid, life in lives.items()),
        )

    def _apart(self, name: str) -> str:
        """A queue of Volcano's may have a ClusterQueue's name, as `default` often does."""
        return f"{volcano.VOLCANO}/{name}" if name in self._layout.queues else name

    def _queue_of(self, life: JobHistory) -> str:
        if life.local_queue is None:
            return self._apart(_bounded_queue(life)) or NO_QUEUE
        local_queue = self._layout.local_queues.get(life.local_queue)
        return life.queue or (local_queue.queue if local_queue else UNKNOWN_QUEUE)

    def _capacity(self) -> Mapping[FlavorResource, Amount]:
        if self._simulation.nodeless:
            return _nominal([*self._layout.queues.values(), *self._layout.cohorts.values()])
        total: Sums[FlavorResource] = Sums()
        for body in self._simulation.store.objects[kinds.NODE].values():
            for resource, size in READERS[kinds.NODE](msgspec.json.encode(body)).allocatable:
                total["", resource] += size
        if gpu_use := self._simulation.gpu_use:
            for resource, cards in gpu_use.sizes().items():
                total["", resource] = cards
        return total

    def _queue(
        self,
        name: str,
        lives: Sequence[JobHistory],
        quotas: Mapping[FlavorResource, Amount],
        parts: Sequence[QueueReport] = (),
    ) -> QueueReport:
        """One queue's report or, with `parts`, the total of those reports."""
        load = self._total if parts else _Load(self._start, self._end, lives)
        if not parts:
            self._total.include(load)
        waits = sorted(life.runs[0].start - life.submitted for life in lives if life.runs and not life.was_running)
        return QueueReport(
            name=name,
            jobs=len(lives),
            started=sum(bool(life.runs) for life in lives),
            backfilled=sum(part.backfilled for part in parts) if parts else _backfilled(lives),
            evictions=sum(run.evicted for life in lives for run in life.runs),
            waits=_percentiles(waits) if waits else None,
            usage=tuple(self._usage(load, quotas, parts)),
            waiting=tuple(load.waiting.series(PARTS)),
        )

    def _usage(self, load: _Load, quotas: Mapping[FlavorResource, Amount], parts: Sequence[QueueReport]) -> list[Use]:
        meters, lost = load.by_resource, load.lost
        uses = []
        for resource in sorted((name for name, meter in meters.items() if meter.peak()), key=_prominence):
            meter, unit = meters[resource], 1000 if resource == CPU else 1
            charged = (key for key in load.by_flavor if key[1] == resource and (key[0] or key in quotas))
            borrowed = sum(load.by_flavor[key].mean(quotas.get(key, 0)) for key in charged) / unit
            borrowed += sum(use.borrowed for part in parts for use in part.usage if use.resource == resource)
            uses.append(
                Use(
                    resource=resource,
                    capacity=float(sum(size for (_, name), size in quotas.items() if name == resource) / unit),
                    mean=meter.mean() / unit,
                    peak=float(meter.peak() / unit),
                    borrowed=borrowed,
                    lost=float(lost[resource] / unit / SECOND),
                    timeline=tuple(level / unit for level in meter.series(PARTS)),
                )
            )
        return uses

    def _stuck(self, lives: dict[str, JobHistory]) -> Iterator[tuple[str, tuple[bool, tuple[Reason, ...]]]]:
        """For each waiting job: whether it can never start, and why. Queued pods with no Workload join `lives`."""
        controller = self._simulation.controller
        worded: dict[tuple[tuple[Refusal, ...], str], tuple[Reason, ...]] = {}
        for kind, meta, own_uid, workload, obstacle, workload_uid, in_gang in self._simulation.waiting():
            uid = workload_uid if workload_uid in lives else self._journal.gangs.counted_under(own_uid)
            if (owner := meta.controller) and owner.uid in lives and lives[owner.uid].kind is volcano.JOB:
                uid = owner.uid
            if uid not in lives and (queue := meta.labels.get(labels.QUEUE)) and not in_gang:
                submitted = moment(meta.creation_timestamp, "") or self._start
                life = lives[uid] = JobHistory(kind, meta.key, submitted, f"{meta.namespace}/{queue}")
                life.user = recorded_user(meta.annotations)
                life.ask_for((pod_set.count, pod_set.pod) for pod_set in workload.pod_sets)
            refusals: tuple[Refusal, ...]
            if obstacle:
                never, refusals = lasts(obstacle), (obstacle,)
            else:
                try:
                    view = controller.engine.view
                    verdict = view.why_waiting(workload.key) or view.verdict(workload)
                    never, refusals = verdict.never, verdict.refusals
                except Exception as error:
                    controller.engine.faults.record(Stage.EXPLAINING, f"{kind.name} {meta.key}", error)
                    never, refusals = False, (refusal_for(Stage.EXPLAINING, error),)
            if (case := (refusals, sort_of(kind, meta))) not in worded:
                worded[case] = reasons_of(*case)
            yield uid, (never, worded[case])

    def _gpus(self, life: JobHistory) -> Amount:
        if life.gpus is not None:
            return life.gpus
        context = self._simulation.controller.context
        return sum(
            count * gpus_in(requests_with_shares(pod, context.engine.plugins, context.settings))
            for count, pod in life.pod_sets
        )

    def _job(self, life: JobHistory, never: bool, reasons: tuple[Reason, ...]) -> JobReport:
        if life.ended is not None:
            state = "expired" if not life.runs else "stopped" if life.runs[-1].evicted else "finished"
        elif life.running:
            state = "running"
        else:
            state = "waiting" if not never else "stopped" if life.runs else "never"
        namespace, _, name = life.name.partition("/")
        recorded_wait = life.traced.recorded_wait if life.traced else None
        return JobReport(
            kind=life.kind.name,
            namespace=namespace,
            name=name,
            user=life.user or namespace,
            queue=self._queue_of(life),
            priority=life.priority,
            pods=life.pods,
            gpus=as_number(self._gpus(life)),
            cpus=life.requests.get(CPU, 0) / 1000,
            memory=life.requests.get(MEMORY, 0),
            limit=None if life.limit is None else life.limit / SECOND,
            state=state,
            submitted=(life.submitted - self._start) / SECOND,
            started=(life.runs[0].start - self._start) / SECOND if life.runs else None,
            ended=None if life.ended is None else (life.ended - self._start) / SECOND,
            wait=(life.runs[0].start - life.submitted) / SECOND if life.runs and not life.was_running else None,
            run_time=((life.runs[-1].end or self._end) - life.runs[-1].start) / SECOND if life.runs else None,
            evictions=sum(run.evicted for run in life.runs),
            reasons=reasons,
            recorded_wait=None if recorded_wait is None else recorded_wait / SECOND,
            recorded_queue=life.traced.recorded_queue if life.traced else "",
        )


def _bounded_queue(life: JobHistory) -> str:
    return (life.pod and life.pod.task and life.pod.task.queue) or life.queue or ""


def _nominal(holders: Iterable[Queue | Cohort]) -> Sums[FlavorResource]:
    total: Sums[FlavorResource] = Sums()
    for holder in holders:
        total.add({fr: quota.nominal for fr, quota in holder.quotas.items()})
        total.add({(ANY_FLAVOR, name): size for name, size in (holder.bounds.guaranteed if holder.bounds else ())})
    return total


def _prominence(resource: str) -> tuple[bool, bool, bool, bool, str]:
    return not is_gpu(resource), "/" not in resource, resource != CPU, resource != MEMORY, resource


def _waits_of(life: JobHistory) -> Iterator[tuple[Millis, Millis | None]]:
    since: Millis | None = life.submitted
    for run in life.runs:
        if since is not None:
            yield since, run.start
        since = run.end if run.evicted else None
    if since is not None:
        yield since, life.ended


def _percentiles(waits: Sequence[Millis]) -> Waits:
    p50, p90, p99, longest = (waits[math.ceil(len(waits) * rank / 100) - 1] / SECOND for rank in (50, 90, 99, 100))
    return Waits(p50=p50, p90=p90, p99=p99, longest=longest)


def _backfilled(lives: Sequence[JobHistory]) -> int:
    latest: dict[int, Millis] = {}  # by priority: the last first start among those submitted so far
    count = 0
    for life in sorted((life for life in lives if life.runs and not life.was_running), key=lambda x: x.submitted):
        start = life.runs[0].start
        count += start < latest.get(life.priority, 0)
        latest[life.priority] = max(start, latest.get(life.priority, 0))
    return count
