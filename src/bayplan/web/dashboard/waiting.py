"""The page of pending workloads, in order, with reasons and forecasts."""

from collections.abc import Iterable
from typing import NamedTuple

from msgspec import Struct

from bayplan.controllers.controller import Controller
from bayplan.controllers.explain.answers import Reason, Start, deciding_reasons, remedies_of
from bayplan.controllers.explain.census import Order, local_name, queue_of, state_of
from bayplan.controllers.explain.explanations import (
    MOVE_SEARCHES,
    Judge,
    WaitingWork,
    engine_key,
    podless_in,
    waits,
    workload_of,
)
from bayplan.controllers.explain.row_types import State
from bayplan.controllers.explain.steps import Steps, batches
from bayplan.controllers.frontends.controller import PodlessGang
from bayplan.controllers.job.steps import QueuedJob
from bayplan.controllers.pod.state import TrackedPod
from bayplan.jobs.hold import is_held
from bayplan.model.clock import SECOND, Millis
from bayplan.model.workload import Workload
from bayplan.objects.times import spell_time
from bayplan.scheduler.view import Forecast, View
from bayplan.web.dashboard.query import Query, requests_of
from bayplan.web.pacing import within
from bayplan.web.viewer import Viewer

MOST_NODES = 100  # that one row names
MOST_FORECAST = 2000  # from the fronts of the queues
FORECAST_SECONDS = 5.0  # of work, after which the rest go without


class Waiter(NamedTuple):
    subject: WaitingWork
    workload: Workload
    queue: str | None
    position: int | None  # None: it is not queued, as when its queue is missing

    @property
    def kind(self) -> str:
        if kind := self.workload.gang_kind:
            return kind
        return self.subject.kind_name if isinstance(self.subject, QueuedJob) else "Pod"

    @property
    def state(self) -> State:
        """Pending, or else Held or Inactive, in which it waits for a person and not for the cluster."""
        if isinstance(self.subject, QueuedJob):
            return state_of(self.subject)
        meta = self.subject.meta if isinstance(self.subject, PodlessGang) else self.subject.facts.metadata
        return State.HELD if is_held(meta) else State.PENDING

    @property
    def since(self) -> Millis:
        """When its present wait began."""
        return self.subject.waiting_since if isinstance(self.subject, QueuedJob) else self.workload.queued_at

    @property
    def local_queue(self) -> str | None:
        """The name of its LocalQueue, which is in its own namespace."""
        return local_name(self.subject) or None if isinstance(self.subject, QueuedJob) else None


class Outlook(NamedTuple):
    made: Millis
    forecasts: dict[str, Forecast]
    reached: Millis = 0
    later: frozenset[str] = frozenset()  # those that had not started by then, when the forecast ran out of time


class WaitingRow(Struct, rename="camel", kw_only=True):
    kind: str
    namespace: str
    name: str
    queue: str | None
    local_queue: str | None
    position: int | None
    state: State
    priority: int
    pods: int
    requests: dict[str, float]
    time_limit_seconds: float | None
    wait_seconds: float
    verdict: str
    reasons: list[Reason]  # those that decide come first
    deciding: int  # how many they are
    remedies: list[str]  # of those
    feasible_nodes: tuple[str, ...]  # the first MOST_NODES
    start: Start | None  # None: the forecast has not reached it
    starts_after: str | None  # how far the forecast got, if it stopped before this one started


class WaitingPage(Struct, rename="camel"):
    total: int
    inactive: int  # of those, the deactivated ones, which no queue counts as waiting
    queues: list[str]
    forecast_time: str | None
    items: list[WaitingRow]


def gather_waiters(controller: Controller) -> Steps[list[Waiter]]:
    """The first of every queue, then the second of every queue, and so on. Those with no position come last."""
    queues = list(controller.engine.view.layout.queues)
    order, found = Order(controller, queues), dict[object, Waiter]()
    yield from order.steps()
    for queue in queues:
        for place in order.places(queue):
            found[place.job] = Waiter(place.job, place.workload, queue, place.in_queue)
            yield
    for jobs in batches(controller.registry.jobs.values()):
        for job in jobs:
            if job not in found and job.built and still_waits(job):
                found[job] = Waiter(job, job.built.workload, queue_of(job), None)
        yield
    waiters = [*found.values(), *(yield from _pods(controller))]
    return sorted(waiters, key=lambda each: (each.position is None, each.position or 0, each.queue or ""))


def _pods(controller: Controller) -> Steps[list[Waiter]]:
    """Pending pods that have no queue or belong to an application. A pending gang counts once, pods or not."""
    ours, found, as_group = controller.context.ours, dict[str, Waiter](), dict[TrackedPod, Workload]()
    for front_end in list(controller.registry.front_ends.values()):
        for group in front_end.listed():
            as_group |= dict.fromkeys(group.stalled, group.workload)
            yield
    for pods in batches(controller.registry.pods.values(), 200):
        for pod in pods:
            if not still_waits(pod) or isinstance(pod.owning_gang, QueuedJob) or not ours(pod.facts.scheduler):
                continue
            workload = as_group.get(pod) or workload_of(pod)
            if workload.key not in found:
                found[workload.key] = Waiter(pod, workload, pod.task.queue or None if pod.task else None, None)
        yield
    for gang in podless_in(controller):
        found[gang.workload.key] = Waiter(gang, gang.workload, gang.workload.local_queue, None)
    for queue in controller.engine.view.in_order(found):
        for position, workload in enumerate(queue):
            found[workload.key] = found[workload.key]._replace(workload=workload, position=position)
        yield
    return list(found.values())


def still_waits(subject: WaitingWork) -> bool:
    if isinstance(subject, PodlessGang):
        return waits(subject)
    if isinstance(subject, QueuedJob):
        return waits(subject) and not subject.assumed
    return waits(subject) and not (subject.gone or subject.target)


def look_ahead(controller: Controller, waiters: list[Waiter]) -> Steps[Outlook]:
    made = controller.context.now
    if not waiters:
        return Outlook(made, {})
    keys = frozenset(waiter.workload.key for waiter in waiters[:MOST_FORECAST])
    forecaster = controller.engine.view.forecaster(keys)
    yield
    if (yield from within(FORECAST_SECONDS, forecaster.steps())):
        return Outlook(made, forecaster.forecasts)
    known = controller.context.forecasts | forecaster.forecasts  # the scheduler's own cover each queue's front
    return Outlook(made, known, forecaster.reached, keys.difference(known))


def waiting_page(
    controller: Controller, waiters: list[Waiter], outlook: Outlook | None, viewer: Viewer, query: Query
) -> Steps[WaitingPage]:
    chosen, queues, inactive = list[Waiter](), set[str](), 0
    for batch in batches(waiters):
        seen = [each for each in batch if viewer.sees(each.workload.name) and still_waits(each.subject)]
        queues.update(each.queue for each in seen if each.queue)
        chosen += (asked := [each for each in seen if _asked_for(each, query)])
        inactive += sum(each.state is State.INACTIVE for each in asked if each.position is None)
        yield
    if query.order == "wait":
        chosen = yield from _longest_first(chosen)
    rows = yield from waiting_rows(controller, query.page(chosen), outlook, viewer)
    return WaitingPage(len(chosen), inactive, sorted(queues), spell_time(outlook.made) if outlook else None, rows)


def _longest_first(waiters: list[Waiter]) -> Steps[list[Waiter]]:
    keys: list[tuple[bool, Millis, int]] = []
    for batch in batches(waiters):
        keys += ((each.state is not State.PENDING, each.since, each.workload.arrival) for each in batch)
        yield
    return [waiters[index] for index in sorted(range(len(keys)), key=keys.__getitem__)]


def _asked_for(waiter: Waiter, query: Query) -> bool:
    name = waiter.workload.name
    if query.local_queue and query.local_queue != f"{name.partition('/')[0]}/{waiter.local_queue}":
        return False
    return query.queue in ("", waiter.queue) and query.is_job(name) and query.finds(name, waiter.kind)


def waiting_rows(
    controller: Controller, waiters: Iterable[Waiter], outlook: Outlook | None, viewer: Viewer
) -> Steps[list[WaitingRow]]:
    """Each is judged as `bayplan explain` judges it. Those that have started meanwhile are left out."""
    view, rows, forecasts = controller.engine.view, list[WaitingRow](), dict[str, Forecast]()
    judge = Judge(controller.engine, forecasts, dated=False, nameable=viewer.sees, move_searches=MOVE_SEARCHES)
    known = outlook or Outlook(0, {})
    for waiter in waiters:
        if still_waits(waiter.subject):
            key = engine_key(waiter.subject)
            forecasts[key] = known.forecasts.get(key) or Forecast(obstacle=view.blocked_by(key))
            rows.append(_row(waiter, judge, known, view))
            yield
    return rows


def _row(waiter: Waiter, judge: Judge, outlook: Outlook, view: View) -> WaitingRow:
    answer, workload = judge.explain(waiter.subject), waiter.workload
    counts, deciding = [pod_set.count for pod_set in workload.pod_sets], deciding_reasons(answer)
    foreseen = answer.verdict == "never" or workload.key in outlook.forecasts or not view.waits(workload.key)
    return WaitingRow(
        kind=waiter.kind,
        namespace=workload.name.partition("/")[0],
        name=workload.name.partition("/")[2],
        queue=waiter.queue,
        local_queue=waiter.local_queue,
        position=waiter.position,
        state=waiter.state,
        priority=workload.own_priority,
        pods=sum(counts),
        requests=requests_of(workload, counts),
        time_limit_seconds=None if workload.time_limit is None else workload.time_limit / SECOND,
        wait_seconds=max(0, view.now - waiter.since) / SECOND,
        verdict=answer.verdict,
        reasons=[*deciding, *(each for each in answer.reasons if each not in deciding)],
        deciding=len(deciding),
        remedies=remedies_of(deciding),
        feasible_nodes=answer.feasible_nodes[:MOST_NODES],
        start=answer.start if foreseen else None,
        starts_after=spell_time(outlook.reached) if workload.key in outlook.later and not foreseen else None,
    )
