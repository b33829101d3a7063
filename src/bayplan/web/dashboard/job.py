"""One job's page: why it waits and for whom, its nodes, and its history."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from msgspec import Struct

from bayplan.controllers.controller import Controller
from bayplan.controllers.explain.answers import Reason
from bayplan.controllers.explain.census import local_name, queue_of
from bayplan.controllers.explain.explanations import unready_checks, workload_of
from bayplan.controllers.explain.rivals import NAMING_RIVALS
from bayplan.controllers.explain.steps import Steps, batches
from bayplan.frontends.kueue.evictions import tallies
from bayplan.model.cards import WHOLE
from bayplan.model.clock import SECOND
from bayplan.model.refusals import Code
from bayplan.model.workload import Workload
from bayplan.objects.times import spell_time
from bayplan.scheduler.decisions import Phase
from bayplan.scheduler.view import AllocationView, View
from bayplan.web.cluster_load import natural_key
from bayplan.web.dashboard.job_history import Event, history_of
from bayplan.web.dashboard.job_search import Subject, find_job
from bayplan.web.dashboard.query import Query, requests_of, requests_of_pods
from bayplan.web.dashboard.spans import Span, StayRow, planned_spans, requests_in, running_span, stay_row
from bayplan.web.dashboard.waiting import Outlook, Waiter, WaitingRow, still_waits, waiting_rows
from bayplan.web.viewer import Viewer

MOST_PODS = 20  # of those that wait, which are explained


class Rival(Struct):
    name: str  # namespace/name, or words for what is not a job or is not the caller's to see
    relation: str  # ahead: it goes first; behind: its end is awaited; evicts: it will be evicted
    run: StayRow | None  # its present or planned one


class CardShare(Struct):
    name: str
    model: str
    share: float  # 1 is the whole card


class JobNode(Struct, omit_defaults=True):
    name: str
    pods: int = 0
    requests: dict[str, float] = {}
    cards: list[CardShare] = []


class JobNodes(Struct):
    state: str  # running; reserved; fits, if it would get them now; or ran
    total: int
    items: list[JobNode]
    start: str | None = None  # of a reservation
    estimated: bool = False


class JobPage(Struct, rename="camel", kw_only=True):
    kind: str
    namespace: str
    name: str
    state: str  # waiting, checks, running, stopping, or how it ended
    queue: str | None
    local_queue: str | None
    user: str | None
    priority: int | None
    pods: int
    requests: dict[str, float]
    time_limit_seconds: float | None
    evictions: int
    part_of: str | None  # for a pod, its job
    other_kinds: list[str]  # that have the same name
    forecast_time: str | None
    waiting: WaitingRow | None
    waiting_pods: list[WaitingRow]  # of a job that does not itself wait
    checks: list[Reason]
    waits_for: list[Rival]
    run: StayRow | None  # the present one, or the last of a job that has ended
    nodes: JobNodes
    history: list[Event]


def job_page(
    controller: Controller,
    spans: list[Span],
    waiters: list[Waiter],
    outlook: Outlook | None,
    viewer: Viewer,
    query: Query,
) -> Steps[JobPage]:
    subject, *namesakes = yield from find_job(controller, spans, waiters, viewer, query)
    view, job, (namespace, _, name) = controller.engine.view, subject.job, subject.name.partition("/")
    rows = yield from waiting_rows(controller, _as_waiter(subject, waiters), outlook, viewer)
    waiting = rows[0] if rows else None
    unplaced = [pod for pod in subject.pods if still_waits(pod) and viewer.sees(pod.facts.metadata.key)]
    pod_waiters = () if waiting else (Waiter(pod, workload_of(pod), None, None) for pod in unplaced[:MOST_PODS])
    waiting_pods = yield from waiting_rows(controller, pod_waiters, outlook, viewer)
    rivals = list(_rivals(view, subject, waiting, outlook, viewer)) if waiting else []
    wanted, related = {subject.name, *(rival for rival, _ in rivals)}, list[Span]()
    for batch in batches(spans, 2000):
        related += (span for span in batch if span.name in wanted)
        yield
    if outlook:
        related += planned_spans((each for each in waiters if each.workload.name in wanted), outlook, view.now)
    present = {span.name: stay_row(span, view.now, viewer) for span in reversed(related) if not span.ending}
    runs = _runs_of(controller, subject, related)
    last = runs[-1] if runs and runs[-1].key == subject.key else None
    state = "waiting" if waiting else _state(subject, last)
    shown = last if last and state != "waiting" else None
    workload = subject.workload or (last.source if last and isinstance(last.source, Workload) else None)
    pods, requests = _size(view, subject, shown)
    return JobPage(
        kind=subject.kind,
        namespace=namespace,
        name=name,
        state=state,
        queue=waiting.queue if waiting else shown.queue if shown else queue_of(job) if job else None,
        local_queue=local_name(job) or None if job else None,
        user=workload.user or None if workload else None,
        priority=workload.own_priority if workload else _priority(subject),
        pods=pods,
        requests=requests,
        time_limit_seconds=workload.time_limit / SECOND if workload and workload.time_limit else None,
        evictions=sum(each.count for each in tallies(job.stored)) if job else 0,
        part_of=owner if (owner := _owner(view, subject)) and viewer.sees(owner) else None,
        other_kinds=[each.kind for each in namesakes],
        forecast_time=spell_time(outlook.made) if outlook else None,
        waiting=waiting,
        waiting_pods=waiting_pods,
        checks=list(unready_checks(job)) if job and not job.over else [],
        waits_for=[Rival(rival, relation, present.get(rival)) for rival, relation in rivals],
        run=stay_row(shown, view.now, viewer) if shown else None,
        nodes=_nodes(view, subject, waiting, shown, query),
        history=history_of(subject, runs, spans, viewer),
    )


def _as_waiter(subject: Subject, waiters: Sequence[Waiter]) -> list[Waiter]:
    """The shared list may be a little old, so a job that has only now come is judged with no position."""
    if known := [each for each in waiters if each.workload.key == subject.key]:
        return known
    job = subject.job
    return [Waiter(job, job.built.workload, queue_of(job), None)] if job and job.built else []


def _runs_of(controller: Controller, subject: Subject, spans: Sequence[Span]) -> list[Span]:
    """Oldest first, with those of earlier jobs of its kind and name."""
    own = (span for span in spans if (span.kind, span.name) == (subject.kind, subject.name))
    runs = {(span.key, span.start): span for span in own if span.state != "planned"}
    if (run := controller.engine.view.runs.get(subject.key)) and run.phase is not Phase.PREEMPTING:
        runs[subject.key, run.since] = running_span(controller, run)
    return sorted(runs.values(), key=lambda span: (span.key == subject.key, span.start))


def _state(subject: Subject, last: Span | None) -> str:
    """Of one that does not wait as a whole."""
    if last and not last.ending:
        return last.stage or "running"
    if job := subject.job:
        return job.ending.how if job.over or (job.job and job.job.outcome) else "waiting"
    if subject.pods:
        return "running" if any(pod.node or pod.target for pod in subject.pods) else "waiting"
    return last.state if last else "waiting"


def _priority(subject: Subject) -> int | None:
    """Of one that has no workload now."""
    if (job := subject.job) and job.stored:
        return job.stored.spec.priority
    return min((pod.workload().own_priority for pod in subject.pods), default=None)


def _size(view: View, subject: Subject, run: Span | None) -> tuple[int, dict[str, float]]:
    if run:
        return sum(run.counts), requests_in(run)
    if workload := subject.workload:
        counts = [pod_set.count for pod_set in workload.pod_sets]
        return sum(counts), requests_of(workload, counts)
    return len(subject.pods), requests_of_pods(view, [pod.facts.pod for pod in subject.pods])


def _owner(view: View, subject: Subject) -> str | None:
    """The job or gang that a pod belongs to."""
    if subject.key or not (gang := next(iter(subject.pods)).owning_gang):
        return None
    workload = run.workload if (run := view.runs.get(gang.key)) else view.pending_workload(gang.key)
    return workload.name if workload and workload.name != subject.name else None


def _rivals(
    view: View, subject: Subject, row: WaitingRow, outlook: Outlook | None, viewer: Viewer
) -> Iterator[tuple[str, str]]:
    """Those that its reasons and its start name. The row has left out what the caller may not see."""
    named = dict.fromkeys(row.start.behind if row.start else (), "behind")
    named |= dict.fromkeys(row.start.evicts if row.start else (), "evicts")
    forecast = outlook.forecasts.get(subject.key) if outlook else None
    obstacle = forecast.obstacle if forecast else view.blocked_by(subject.key)
    if obstacle and obstacle.code in NAMING_RIVALS and any(each.code == obstacle.code for each in row.reasons):
        relation = "evicts" if obstacle.code is Code.PREEMPTING else "ahead"
        yield from (
            (name, relation)
            for name in obstacle.subject.split(", ")
            if name and name not in named and viewer.sees(name)
        )
    yield from named.items()


def _nodes(view: View, subject: Subject, waiting: WaitingRow | None, run: Span | None, query: Query) -> JobNodes:
    own = (view.allocation(pod.uid) for pod in subject.pods)
    allocs = view.allocations_of(subject.key) if subject.key else list(filter(None, own))
    if run and run.ending:
        names = run.ending.nodes or (subject.job.planned_nodes if subject.job else ())
        return JobNodes("ran", len(names), [JobNode(name) for name in query.page(sorted(names, key=natural_key))])
    if allocs:
        by_node = defaultdict[str, list[AllocationView]](list)
        for alloc in allocs:
            by_node[alloc.node].append(alloc)
        items = [_node(view, name, by_node[name]) for name in query.page(sorted(by_node, key=natural_key))]
        return JobNodes("reserved" if waiting else "running", len(by_node), items)
    held = next((each for each in view.reservations() if each.workload.key == subject.key), None) if waiting else None
    if held:
        names = tuple(query.page(sorted(held.pods, key=natural_key)))
        items = [JobNode(name, len(held.pods[name]), requests_of_pods(view, held.pods[name])) for name in names]
        return JobNodes("reserved", len(held.pods), items, spell_time(held.start), held.estimated)
    names = waiting.feasible_nodes if waiting else ()
    return JobNodes("fits" if waiting else "running", len(names), [JobNode(name) for name in query.page(names)])


def _node(view: View, name: str, allocs: Sequence[AllocationView]) -> JobNode:
    ids = {alloc.id for alloc in allocs}
    found = (*view.cards(name), *(device for each in view.other_devices(name) for device in each.devices))
    shares = ((card, sum(each.share for each in card.holders if each.allocation in ids)) for card in found)
    cards = [CardShare(card.name, card.model, share / WHOLE) for card, share in shares if share]
    return JobNode(name, len(allocs), requests_of_pods(view, [alloc.pod for alloc in allocs]), cards)
