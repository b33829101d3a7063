"""The queues and jobs of a snapshot, as `bayplan queues` and `bayplan jobs` show them."""

from msgspec import Struct

from bayplan.controllers.controller import Controller
from bayplan.controllers.explain.census import Order, Place, State, local_name, queue_of, state_of
from bayplan.controllers.explain.explanations import Explanation, Reason, Start
from bayplan.controllers.explain.queue_rows import queue_rows
from bayplan.controllers.explain.row_types import QueueRow
from bayplan.controllers.explain.steps import finish
from bayplan.controllers.explain.unqueued import UnqueuedRow, unqueued_rows
from bayplan.controllers.job.steps import QueuedJob
from bayplan.model.clock import SECOND
from bayplan.objects.documents import printable
from bayplan.objects.errors import InputError
from bayplan.objects.strict import suggestion
from bayplan.sim.explanation import Explainer


class JobRow(Struct, frozen=True, rename="camel", kw_only=True):
    kind: str
    namespace: str
    name: str
    local_queue: str
    cluster_queue: str | None
    state: State
    priority: int | None
    position_in_cluster_queue: int | None
    position_in_local_queue: int | None
    wait_seconds: float | None  # so far, or until it got its quota
    reasons: tuple[Reason, ...]
    start: Start | None


class Survey(Explainer):
    @property
    def controller(self) -> Controller:
        return self._controller

    def queues(self, queue: str | None, namespace: str | None) -> list[QueueRow]:
        """Parents come before their children. Raises InputError."""
        if queue is not None and queue not in self._engine.view.layout.bounded:
            self._check_name(queue)
        return finish(queue_rows(self._controller, queue, namespace))

    def unqueued(self, namespace: str | None) -> list[UnqueuedRow]:
        return [row for row in finish(unqueued_rows(self._controller)) if namespace in (None, row.namespace)]

    def jobs(self, queue: str | None, namespace: str | None, *, finished: bool) -> list[JobRow]:
        """By ClusterQueue: those that wait, in order, and then the rest. Raises InputError."""
        order = Order(self._controller, self._engine.view.layout.queues)
        finish(order.steps())
        places = {place.job: place for name in self._engine.view.layout.queues for place in order.places(name)}
        jobs = [job for job in self._controller.registry.jobs.values() if job.job or job.stored]
        jobs = [job for job in jobs if namespace in (None, job.identity[1].namespace)]
        if queue is not None:
            named = self._engine.view.queues_named(queue)
            jobs = [job for job in jobs if local_name(job) == queue or queue_of(job) in named]
            if not jobs:
                self._check_name(queue)
        jobs = [job for job in jobs if finished or state_of(job) is not State.FINISHED]
        waiting = [job for job in jobs if job.built and state_of(job) in (State.PENDING, State.INACTIVE)]
        answers = dict(zip(waiting, self._explain(waiting), strict=True))
        return sorted((self._job_row(job, places.get(job), answers.get(job)) for job in jobs), key=_listing_order)

    def _check_name(self, queue: str) -> None:
        view = self._engine.view
        known = {*view.layout.queues, *view.cohorts, *(each.name for each in view.layout.local_queues.values())}
        if queue not in known:
            hint = suggestion(queue, sorted(known))
            raise InputError(printable(f"there is no LocalQueue, ClusterQueue or Cohort {queue}{hint}"))

    def _job_row(self, job: QueuedJob, place: Place | None, answer: Explanation | None) -> JobRow:
        (kind, meta), state = job.identity, state_of(job)
        workload = job.built.workload if job.built else None
        admission = job.stored.admission if job.stored else None
        until = admission.at if admission else self._engine.view.now if state is State.PENDING else None
        return JobRow(
            kind=kind.name,
            namespace=meta.namespace,
            name=meta.name,
            local_queue=local_name(job),
            cluster_queue=queue_of(job),
            state=state,
            priority=workload.priority if workload else job.stored.spec.priority if job.stored else None,
            position_in_cluster_queue=place.in_queue if place else None,
            position_in_local_queue=place.in_local_queue if place else None,
            wait_seconds=max(0, until - workload.queued_at) / SECOND if workload and until is not None else None,
            reasons=answer.reasons if answer else (),
            start=answer.start if answer else None,
        )


def _listing_order(row: JobRow) -> tuple[str | int, ...]:
    position = row.position_in_cluster_queue
    stage = list(State).index(row.state)
    return row.cluster_queue or "", stage, position is None, position or 0, row.namespace, row.name
