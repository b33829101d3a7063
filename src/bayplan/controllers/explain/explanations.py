"""Why a job or pod waits, and when it will start. Nothing is changed by asking."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import TypeAlias

from msgspec.structs import replace

from bayplan.controllers.controller import Controller
from bayplan.controllers.explain import wording
from bayplan.controllers.explain.answers import Explanation, Reason, Start, StartRange, check_reason
from bayplan.controllers.explain.rivals import NAMING_RIVALS
from bayplan.controllers.explain.smaller_gangs import sort_of
from bayplan.controllers.frontends.controller import PodGang, PodlessGang, Stage
from bayplan.controllers.job.checks import quota_first
from bayplan.controllers.job.steps import QueuedJob
from bayplan.controllers.pod.state import TrackedPod
from bayplan.frontends.kueue import labels
from bayplan.model import faults
from bayplan.model.clock import SECOND
from bayplan.model.refusals import Code, Layer, Refusal
from bayplan.model.workload import Workload
from bayplan.objects import kinds
from bayplan.objects.conditions import find
from bayplan.objects.meta import Kind, Meta
from bayplan.objects.times import spell_time
from bayplan.scheduler.engine import Engine
from bayplan.scheduler.view import Forecast, Verdict

MOVE_SEARCHES = 16
"""For how many kinds of job one answer to a person looks for moves that would help."""

_PASSING = (
    Code.SEARCH_LIMIT,
    Code.NOT_GROWING,
    Code.GATED,
    Code.JOB_HELD,
    Code.BACKOFF,
    Code.WRITE_REFUSED,
    Code.SET_ASIDE,
    Code.BEHIND,
    Code.HELD,
    Code.PREEMPTING,
    Code.PREEMPTION_GATED,
    Code.NOT_ADMITTED,
    Code.STARTING,
    Code.GANG_INCOMPLETE,
)
_KNOWN_ONLY_LIVE = (Code.OTHER_SCHEDULER, Code.WRITE_REFUSED, Code.SET_ASIDE)
_UNNAMED = "work in another namespace"

WaitingWork: TypeAlias = QueuedJob | TrackedPod | PodlessGang


def waits(each: WaitingWork) -> bool:
    if isinstance(each, PodlessGang):
        return bool(each.owner.podless())
    if isinstance(each, QueuedJob):
        done = each.over or (each.stored and each.stored.admission) or (each.job and each.job.outcome)
        return bool(each.built and not done)
    gang, facts = each.owning_gang, each.facts
    waits_as_job = isinstance(gang, QueuedJob) and gang.job and gang.job.waits_with_pods and not gang.run
    return not (facts.node or facts.deleted or facts.phase == "Running" or waits_as_job)


def podless_in(controller: Controller) -> list[PodlessGang]:
    return [gang for each in controller.registry.front_ends.values() for gang in each.podless_gangs()]


def waiting_in(controller: Controller) -> Iterator[WaitingWork]:
    yield from filter(waits, controller.registry.jobs.values())
    yield from podless_in(controller)
    yield from filter(waits, controller.registry.pods.values())


def unready_checks(job: QueuedJob) -> tuple[Reason, ...]:
    """The admission checks that a job with quota still waits for."""
    checks = stored.checks if (stored := job.stored) and stored.admission and not stored.admitted else ()
    return tuple(check_reason(each.name, each.state, each.message) for each in checks if each.state != "Ready")


def reasons_of(refusals: Iterable[Refusal], kind: str = "") -> tuple[Reason, ...]:
    return tuple(
        Reason(str(each.code), wording.sentence(each), str(each.code.layer), wording.remedy(each, kind), lasts(each))
        for each in refusals
    )


def lasts(refusal: Refusal) -> bool:
    """Whether the refusal stays until someone changes the job or the cluster."""
    return not refusal.preemptible and refusal.code not in _PASSING


def workload_of(pod: TrackedPod | PodlessGang) -> Workload:
    """The pod's own workload, or its application's gang while that is pending."""
    if isinstance(pod, PodlessGang):
        return pod.workload
    gang = pod.owning_gang
    return (gang.workload if isinstance(gang, PodGang) and gang.stage is Stage.WAITING else None) or pod.workload()


def engine_key(waiting: WaitingWork) -> str:
    if isinstance(waiting, PodlessGang):
        return waiting.workload.key
    return waiting.key if isinstance(waiting, QueuedJob) else workload_of(waiting).key if waiting.task else waiting.uid


class Judge:
    """Builds explanations. With `dated`, forecasts give a date. Other work is named only if it is `nameable`."""

    def __init__(
        self,
        engine: Engine,
        forecasts: Mapping[str, Forecast],
        *,
        dated: bool,
        nameable: Callable[[str], bool] = lambda _: True,
        move_searches: int = 0,
    ) -> None:
        """`move_searches`: for how many kinds of job it looks for moves that would help."""
        self._move_searches = move_searches
        self._nameable = nameable
        self._engine, self._view = engine, engine.view
        self._forecasts = forecasts
        self._dated = dated
        self._verdicts: dict[object, Verdict] = {}  # by equivalence class

    def explain(self, waiting: WaitingWork) -> Explanation:
        if isinstance(waiting, PodlessGang):
            kind, meta, refusal = waiting.kind, waiting.meta, waiting.owner.aside
        else:
            kind, meta = waiting.identity if isinstance(waiting, QueuedJob) else (kinds.POD, waiting.facts.metadata)
            refusal = waiting.aside
        if not refusal:
            try:
                if isinstance(waiting, PodlessGang):
                    return self._podless(waiting)
                return self._job(waiting) if isinstance(waiting, QueuedJob) else self._pod(waiting)
            except Exception as error:
                self._engine.faults.record(faults.Stage.EXPLAINING, f"{kind.name} {meta.key}", error)
                refusal = faults.refusal_for(faults.Stage.EXPLAINING, error)
        return self._item(kind, meta, "", Verdict(), [refusal], (), meta.labels.get(labels.QUEUE))

    def _job(self, job: QueuedJob) -> Explanation:
        assert job.built
        workload = job.built.workload
        verdict = self._judged(workload)
        extra = [refusal for refusal in (job.obstacle, _recorded(job), *self._rivals(workload, verdict)) if refusal]
        if job.obstacle and job.obstacle.code in (Code.INVALID, Code.MISSING):
            verdict = Verdict()  # it could not be read whole, so what the layers say of it means little
        nodes = () if extra else tuple(sorted(set(verdict.nodes)))
        return self._item(*job.identity, job.key, verdict, extra, nodes, job.built.spec.queue_name)

    def _podless(self, gang: PodlessGang) -> Explanation:
        workload = gang.workload
        verdict = Verdict() if gang.obstacle else self._judged(workload)
        extra = [gang.obstacle] if gang.obstacle else list(self._rivals(workload, verdict))
        nodes = () if extra else tuple(sorted(set(verdict.nodes)))
        return self._item(gang.kind, gang.meta, workload.key, verdict, extra, nodes, workload.local_queue)

    def _judged(self, workload: Workload) -> Verdict:
        alike = self._view.equivalence_class(workload.key)
        if alike not in self._verdicts:
            self._verdicts[alike] = self._with_moves(workload, self._view.verdict(workload))
        return self._verdicts[alike]

    def _with_moves(self, workload: Workload, verdict: Verdict) -> Verdict:
        """The verdict with one more reason, if the workload waits only because others are not marked movable."""
        forecast = self._forecasts.get(workload.key)
        crowded = not verdict.never and any(each.code.layer in (Layer.NODES, Layer.NUMA) for each in verdict.refusals)
        if not (crowded and self._move_searches) or (forecast and forecast.start == self._view.now):
            return verdict
        self._move_searches -= 1
        if not (names := self._view.unmarked_in_the_way(workload)):
            return verdict
        hint = Refusal(Code.FRAGMENTED, ", ".join(names[:5]), count=len(names), preemptible=True)
        return replace(verdict, refusals=(*verdict.refusals, hint))

    def _pod(self, pod: TrackedPod) -> Explanation:
        view, workload, gang = self._view, workload_of(pod), pod.owning_gang
        obstacle = pod.obstacle or (pod.task.hold if pod.task else None)
        extra = [obstacle] if obstacle else []
        if pod.task and (not gang or workload.key == gang.key):
            verdict = Verdict() if obstacle and not pod.task.queue else self._judged(workload)
            nodes = () if extra or verdict.refusals else view.feasible_nodes(view.with_access(pod.facts.pod, workload))
            extra += self._rivals(workload, verdict)
            return self._item(kinds.POD, pod.facts.metadata, workload.key, verdict, extra, nodes, pod.task.queue)
        run = view.runs.get(gang.key) if gang else None
        if gang and not (run or (pod.task and obstacle)):
            extra.append(gang.pod_refusal(0))
        elif isinstance(gang, QueuedJob) and gang.elastic and not view.gang(gang.key).held(gang.pod_set_of(pod.facts)):
            extra += filter(None, [gang.elastic.refusal])  # its job has yet to grow by it
        verdict, nodes = view.pod_verdict(workload, pod.facts.pod, gang.key if gang else None)
        if run and not nodes and quota_first(view.layout, run.admission):  # its node may yet be made
            verdict = Verdict(tuple(replace(refusal, preemptible=True) for refusal in verdict.refusals))
            allocs = len(view.allocations_of(run.workload.key))
            extra.append(Refusal(Code.NO_ALLOCATION, run.workload.name, sum(run.counts), allocs, preemptible=True))
        if not gang:
            extra += self._rivals(workload, verdict)
        return self._item(kinds.POD, pod.facts.metadata, pod.uid, verdict, extra, nodes, None)

    def _rivals(self, workload: Workload, verdict: Verdict) -> Iterator[Refusal]:
        """The other pending workload that keeps this one from starting, if any."""
        forecast = self._forecasts.get(workload.key)
        if not verdict.never and forecast and forecast.obstacle and forecast.start != self._view.now:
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
        reasons = reasons_of(dict.fromkeys(map(self._discreet, (*extra, *verdict.refusals))), sort_of(kind, meta))
        forecast = Forecast(never=True) if never else self._forecasts.get(key, Forecast())
        outcome = "never" if never else "not now" if blocked else "fits"
        return Explanation(kind.name, meta.namespace, meta.name, outcome, nodes, reasons, queue, self.start(forecast))

    def _names(self, names: Iterable[str]) -> tuple[str, ...]:
        told = [name if "/" not in name or self._nameable(name) else _UNNAMED for name in names]
        return (*(name for name in told if name != _UNNAMED), *[_UNNAMED] * (_UNNAMED in told))

    def _discreet(self, refusal: Refusal) -> Refusal:
        if refusal.code not in NAMING_RIVALS or not refusal.subject:
            return refusal
        return replace(refusal, subject=", ".join(self._names(refusal.subject.split(", "))))

    def start(self, forecast: Forecast) -> Start:
        now = self._view.now
        forecast = replace(forecast, behind=self._names(forecast.behind), evicts=self._names(forecast.evicts))
        message = wording.outlook_from_now(forecast, now, dated=self._dated)
        if forecast.start is None:
            return Start("never" if forecast.never else "unknown", message, behind=forecast.behind)
        wait = max(0, forecast.start - now) / SECOND
        if forecast.range:
            first, last = forecast.range
            span = StartRange(spell_time(first), spell_time(last), *(max(0, at - now) / SECOND for at in (first, last)))
            return Start("estimated", message, spell_time(forecast.start), wait, forecast.behind, forecast.evicts, span)
        when = "at" if wait else "now"
        return Start(when, message, spell_time(forecast.start), wait, forecast.behind, forecast.evicts)


def _recorded(job: QueuedJob) -> Refusal | None:
    """A refusal that only the running scheduler can know of, read back from the Workload's condition."""
    condition = find(job.stored.conditions, "QuotaReserved") if job.stored else None
    if condition and (code := wording.code_of(condition.message)) in _KNOWN_ONLY_LIVE:
        return Refusal(Code(code), recorded=condition.message.partition(": ")[2])
    return None
