"""The queues, jobs and nodes of a snapshot, as the commands of those names show them."""

from collections.abc import Collection, Iterator, Sequence

from bayplan.controllers.controller import Controller
from bayplan.controllers.explain.answers import Explanation
from bayplan.controllers.explain.census import Order, Place, local_name, queue_of, state_of
from bayplan.controllers.explain.queue_rows import queue_rows
from bayplan.controllers.explain.row_types import JobRow, NodeRow, QueueRow, State, UnqueuedRow, listing_order
from bayplan.controllers.explain.steps import finish
from bayplan.controllers.explain.unqueued import unqueued_rows
from bayplan.controllers.frontends.controller import Listed
from bayplan.controllers.job.steps import QueuedJob
from bayplan.frontends.users import recorded_user
from bayplan.model.cards import gpus_in
from bayplan.model.clock import SECOND
from bayplan.model.quantity import as_number
from bayplan.objects.documents import printable
from bayplan.objects.errors import InputError
from bayplan.objects.strict import suggestion
from bayplan.sim.explanation import Explainer
from bayplan.web.node_rows import node_rows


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

    def node_rows(self) -> list[NodeRow]:
        return finish(node_rows(self._engine.view))

    def jobs(
        self, queue: str | None, namespace: str | None, states: Collection[State], user: str | None = None
    ) -> list[JobRow]:
        """By ClusterQueue: those that wait, in order, and then the rest. Raises InputError."""
        order = Order(self._controller, self._engine.view.layout.queues)
        finish(order.steps())
        places = {place.job: place for name in self._engine.view.layout.queues for place in order.places(name)}
        jobs = [job for job in self._controller.registry.jobs.values() if job.job or job.stored]
        jobs = [job for job in jobs if namespace in (None, job.identity[1].namespace)]
        groups = [each for front_end in self._controller.registry.front_ends.values() for each in front_end.listed()]
        if queue is not None:
            named = self._engine.view.queues_named(queue)
            jobs = [job for job in jobs if local_name(job) == queue or queue_of(job) in named]
            if not jobs and queue not in self._engine.view.layout.bounded:
                self._check_name(queue)
        jobs = [job for job in jobs if state_of(job) in states]
        if user is not None:
            metas = ((job, job.identity[1]) for job in jobs)
            jobs = [job for job, meta in metas if user == (recorded_user(meta.annotations) or meta.namespace)]
        waiting = [job for job in jobs if job.built and state_of(job) in (State.PENDING, State.HELD, State.INACTIVE)]
        answers = dict(zip(waiting, self._explain(waiting), strict=True))
        rows = [self._job_row(job, places.get(job), answers.get(job)) for job in jobs]
        groups = [
            each
            for each in groups
            if each.state in states
            and queue in (None, each.workload.local_queue)
            and namespace in (None, home := each.name.partition("/")[0])
            and user in (None, each.workload.user or home)
        ]
        return sorted((*rows, *self._group_rows(groups)), key=listing_order)

    def _group_rows(self, groups: Sequence[Listed]) -> Iterator[JobRow]:
        answers = iter(self._explain([each.waiting for each in groups if each.waiting]))
        for each in groups:
            (namespace, _, name), answer = each.name.partition("/"), next(answers) if each.waiting else None
            until = self._engine.view.now if each.state is State.PENDING else each.admitted
            yield JobRow(
                kind=each.kind,
                namespace=namespace,
                name=name,
                local_queue=each.workload.local_queue or "",
                cluster_queue=None,
                state=each.state,
                priority=each.workload.pod_priority,
                position_in_cluster_queue=None,
                position_in_local_queue=None,
                wait_seconds=None if until is None else max(0, until - each.workload.queued_at) / SECOND,
                reasons=answer.reasons if answer else (),
                start=answer.start if answer else None,
            )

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
            wait_seconds=max(0, until - job.waiting_since) / SECOND if workload and until is not None else None,
            reasons=answer.reasons if answer else (),
            start=answer.start if answer else None,
            gpus=_gpus(job),
        )


def _gpus(job: QueuedJob) -> float | None:
    if job.stored and job.stored.admission:
        return as_number(gpus_in((resource, n) for (_, resource), n in job.stored.admission.usage().items()))
    sets = job.built.workload.pod_sets if job.built and not job.over else ()
    return as_number(gpus_in((name, n * each.count) for each in sets for name, n in each.charge)) if sets else None
