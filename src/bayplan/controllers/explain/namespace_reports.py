"""Each namespace's QueueReport: its queues, and the position, reasons and forecast of what waits in it.

As in conditions and Events, work in other namespaces is given only by its queue and number.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from msgspec.structs import replace

from bayplan.controllers.controller import Controller
from bayplan.controllers.explain import wording
from bayplan.controllers.explain.answers import Reason
from bayplan.controllers.explain.census import Order, local_name, state_of
from bayplan.controllers.explain.explanations import (
    Judge,
    WaitingWork,
    engine_key,
    lasts,
    podless_in,
    reasons_of,
    waits,
)
from bayplan.controllers.explain.queue_rows import queue_rows
from bayplan.controllers.explain.report_types import NamespaceData, Unlisted, Waiting, Why
from bayplan.controllers.explain.rivals import forecast_for, refusal_for
from bayplan.controllers.explain.row_types import QueueRow, State
from bayplan.controllers.explain.smaller_gangs import sort_of
from bayplan.controllers.explain.steps import Steps, batches
from bayplan.controllers.frontends.controller import PodlessGang
from bayplan.controllers.job.steps import QueuedJob
from bayplan.controllers.pod.state import TrackedPod
from bayplan.frontends.users import recorded_user
from bayplan.jobs.hold import is_held
from bayplan.model.clock import SECOND
from bayplan.model.refusals import Code, Refusal
from bayplan.objects.conditions import find, moment
from bayplan.objects.times import spell_time
from bayplan.scheduler.view import Verdict

# For one namespace. Together they keep a report well under etcd's 1.5 MiB.
MOST_WAITING = 5000
MOST_ANSWERS = 100
MOST_UNLISTED = 1000
MOST_REASONS = 6
_LONGEST_TEXT = 400


class _Draft:
    def __init__(self) -> None:
        self.whys: dict[Why, int] = {}
        self.by_likeness: dict[object, int | None] = {}
        self.waiting: dict[str, Waiting] = {}
        self.unlisted: list[Unlisted] = []
        self.queues: set[str] = set()  # of its applications


class NamespaceReports:
    def __init__(self, controller: Controller) -> None:
        self._controller = controller
        self._view = controller.engine.view
        self._judge = Judge(controller.engine, {}, dated=True)
        self._drafts: defaultdict[str, _Draft] = defaultdict(_Draft)

    def steps(self) -> Steps[dict[str, NamespaceData]]:
        """By namespace, for those that have a LocalQueue, an application or anything that waits."""
        yield from self._jobs()
        yield from self._pods()
        for gang in podless_in(self._controller):
            self._add_podless(gang)
            yield
        rows = yield from queue_rows(self._controller)
        users: defaultdict[str, list[str]] = defaultdict(list)
        for namespace, draft in self._drafts.items():
            for queue in draft.queues:
                users[queue].append(namespace)
        queues = _rows_by_namespace(rows, users)
        found = {}
        for namespace in {*queues, *self._drafts}:
            draft = self._drafts[namespace]
            found[namespace] = NamespaceData(queues.get(namespace, []), list(draft.whys), draft.waiting, draft.unlisted)
        return found

    def _jobs(self) -> Steps[None]:
        queues = list(self._view.layout.queues)
        order, placed = Order(self._controller, queues), set[QueuedJob]()
        yield from order.steps()
        for queue in queues:
            for place in order.places(queue):
                placed.add(place.job)
                self._add_job(place.job, place.in_queue, place.in_local_queue)
                yield
        for jobs in batches(self._controller.registry.jobs.values(), 50):
            for job in jobs:
                if job not in placed:
                    self._add_job(job, None, None)
            yield

    def _add_job(self, job: QueuedJob, in_queue: int | None, in_local_queue: int | None) -> None:
        if not ((job.job or job.stored) and waits(job)):
            return
        kind, meta = job.identity
        draft = self._drafts[meta.namespace]
        if job.stored and len(draft.waiting) < MOST_WAITING:
            condition = find(job.stored.conditions, "QuotaReserved")
            why = self._why(job, job.obstacle, condition.message if condition else "")
            draft.waiting[job.stored.metadata.uid] = Waiting(why, in_queue, in_local_queue)
        elif not job.stored and job.obstacle and len(draft.unlisted) < MOST_UNLISTED:
            user, created = recorded_user(meta.annotations), moment(meta.creation_timestamp, "")
            waiting = Waiting(self._why(job, job.obstacle, ""))
            row = Unlisted(kind.name, meta.name, local_name(job), user, state_of(job), None, created, waiting)
            draft.unlisted.append(row)

    def _pods(self) -> Steps[None]:
        ours, applications = self._controller.context.ours, defaultdict[tuple[str, str, str], list[TrackedPod]](list)
        alone: list[TrackedPod] = []
        for pods in batches(self._controller.registry.pods.values()):
            for pod in pods:
                if pod.task:
                    applications[pod.facts.metadata.namespace, pod.task.kind, pod.task.application].append(pod)
                if (pod.task or not pod.owning_gang) and waits(pod) and ours(pod.facts.scheduler):
                    alone.append(pod)
            yield
        for pod in alone:
            meta, unscheduled = pod.facts.metadata, pod.facts.unscheduled
            if not pod.gone and len((draft := self._drafts[meta.namespace]).waiting) < MOST_WAITING:
                obstacle = pod.obstacle or (pod.task.hold if pod.task else None)
                draft.waiting[meta.uid] = Waiting(self._why(pod, obstacle, unscheduled.message if unscheduled else ""))
                yield
        for (namespace, _, name), pods in applications.items():
            self._add_application(self._drafts[namespace], name, pods)
            yield

    def _add_podless(self, gang: PodlessGang) -> None:
        meta, workload = gang.meta, gang.workload
        if len((draft := self._drafts[meta.namespace]).unlisted) < MOST_UNLISTED:
            draft.waiting[meta.uid] = waiting = Waiting(self._why(gang, gang.obstacle, ""))
            draft.queues.add(queue := workload.local_queue or "")
            user, state = recorded_user(meta.annotations), State.HELD if is_held(meta) else State.PENDING
            priority, created = workload.pod_priority, workload.queued_at
            row = Unlisted(gang.kind.name, meta.name, queue, user, state, priority, created, waiting, podless=True)
            draft.unlisted.append(row)

    @staticmethod
    def _add_application(draft: _Draft, name: str, pods: Sequence[TrackedPod]) -> None:
        first = min(pods, key=lambda pod: (pod.facts.created, pod.name_order))
        if not (task := first.task) or len(draft.unlisted) >= MOST_UNLISTED:
            return
        unplaced = [pod for pod in pods if waits(pod)]
        held = [pod for pod in unplaced if is_held(pod.facts.metadata)]
        state = State.ADMITTED if len(unplaced) < len(pods) else State.HELD if held else State.PENDING
        waiting = next(filter(None, (draft.waiting.get(pod.uid) for pod in held or unplaced)), None)
        queue, facts = task.queue or "", first.facts
        draft.queues.add(queue)
        draft.unlisted.append(
            Unlisted(task.kind, name, queue, task.user, state, facts.priority, facts.created, waiting)
        )

    def _why(self, subject: WaitingWork, obstacle: Refusal | None, stored: str) -> int | None:
        """The index of its answer. None if it is due another try, or if the report has no room for one more."""
        about = (subject.kind, subject.meta) if isinstance(subject, PodlessGang) else subject.about
        assert about
        view, key, namespace = self._view, engine_key(subject), about[1].namespace
        draft, forecast = self._drafts[namespace], None if obstacle else self._controller.context.forecasts.get(key)
        sort, code = sort_of(*about), wording.code_of(stored)
        # The head of a StrictFIFO queue is the one member of its class that is behind nobody.
        likeness = obstacle or (view.equivalence_class(key), view.blocked_by(key)), sort, code, forecast and key
        if likeness in draft.by_likeness or len(draft.whys) >= MOST_ANSWERS:
            return draft.by_likeness.get(likeness)
        verdict = Verdict((obstacle,), never=lasts(obstacle)) if obstacle else view.why_waiting(key)
        index = None
        if verdict and verdict.refusals:
            reasons = tuple(self._reason(each, namespace, sort) for each in verdict.refusals[:MOST_REASONS])
            start = None
            if forecast and not verdict.never:  # in dates, since it may be read much later
                forecast = forecast_for(namespace, forecast)
                message = wording.outlook(forecast, view.now)
                start = replace(self._judge.start(forecast), message=message, in_seconds=None, range=None)
            other = "" if any(each.code == code for each in reasons) else code
            index = draft.whys.setdefault(Why(reasons, verdict.never, start, other), len(draft.whys))
        draft.by_likeness[likeness] = index
        return index

    def _reason(self, refusal: Refusal, namespace: str, sort: str) -> Reason:
        """A time limit that would fit before a reservation shrinks by the second, so the remedy gives a date."""
        (reason,) = reasons_of([refusal_for(namespace, refusal, self._view)], sort)
        remedy, start = reason.remedy, None
        if refusal.code is Code.HELD:
            start = next(
                (each.start for each in self._view.reservations() if each.workload.name == refusal.subject), None
            )
        elif refusal.code is Code.BOOKED:
            start = next((each.start for each in self._view.bookings if each.name == refusal.subject), None)
        if remedy and start and start > self._view.now:
            remedy = f"give it a time limit with which it ends by {spell_time(start // SECOND * SECOND)}"
        return replace(reason, message=_cut(reason.message), remedy=remedy and _cut(remedy))


def _cut(text: str) -> str:
    return text if len(text) <= _LONGEST_TEXT else text[: _LONGEST_TEXT - 3] + "..."


def _rows_by_namespace(rows: Iterable[QueueRow], users: dict[str, list[str]]) -> dict[str, list[QueueRow]]:
    """Each namespace's LocalQueues and its applications' queues, under all that is above them in the tree."""
    found: defaultdict[str, dict[int, QueueRow]] = defaultdict(dict)
    lineage: list[tuple[int, QueueRow]] = []
    for number, row in enumerate(rows):
        lineage[row.depth :] = [(number, row)]
        own = () if row.kind in ("Cohort", "ClusterQueue") else users.get(row.name, ())
        for namespace in (row.namespace,) if row.namespace else own:
            found[namespace].update(lineage)
    return {namespace: list(shown.values()) for namespace, shown in found.items()}
