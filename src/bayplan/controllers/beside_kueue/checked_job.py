"""A job whose quota is Kueue's. bayplan finds and keeps its nodes, answers its check, and binds its pods."""

from collections import Counter
from typing import NamedTuple

from msgspec.structs import replace

from bayplan.controllers import writes
from bayplan.controllers.beside_kueue.domains import hold_in_domains, keeps_to_domains
from bayplan.controllers.explain import wording
from bayplan.controllers.explain.smaller_gangs import sort_of
from bayplan.controllers.job import checks
from bayplan.controllers.job.gang_binding import Operator
from bayplan.controllers.job.pod_groups import made_of_pods
from bayplan.controllers.job.steps import QueuedJob
from bayplan.controllers.outbox import Lane
from bayplan.controllers.writes import Failure, Verb, Write
from bayplan.frontends.kueue import labels
from bayplan.frontends.kueue.checks import CheckState
from bayplan.frontends.kueue.own_check import (
    CHECK_NAME,
    CONTROLLER,
    PENDING,
    READY,
    RETRY,
    backing_off,
    backoff_seconds,
    check_status,
    delay_is_noted,
    own_state,
    routing,
)
from bayplan.frontends.kueue.workload_status import Eviction
from bayplan.frontends.kueue.workloads import StoredWorkload
from bayplan.model.clock import SECOND, Millis
from bayplan.model.growth import growable
from bayplan.model.refusals import Code
from bayplan.objects import kinds
from bayplan.objects.bodies import maps_at
from bayplan.objects.meta import Json, decode
from bayplan.scheduler.decisions import Phase
from bayplan.scheduler.view import NoRoom, RunView

_PAUSE = 2 * SECOND  # before another `Retry`, if Kueue gave the quota again before the last backoff was stored


class Answer(NamedTuple):
    """What the check's state should become."""

    state: str
    message: str
    routed: bool = False  # READY: bayplan binds its pods
    hopeless: bool = False  # RETRY: other work ending will not help


class _Backoff(NamedTuple):
    seconds: int
    message: str


class CheckedJob(QueuedJob):
    """Kueue moves it through its states. It writes only its plan and its check's state, and stops no pod."""

    _answer: Answer | None = None  # for the present reservation of quota
    _reserved_at: Millis | None = None  # when this process first saw that reservation
    _owing: _Backoff | None = None  # for the `Retry` that is being written
    _owed: _Backoff | None = None  # for its last `Retry`, until that is stored too

    def sync(self) -> Lane | None:
        engine, stored = self.context.engine, self.stored
        self._follow_stored()
        check = own_state(stored) if stored else None
        if not (stored and check and stored.admission) or self.over:
            self._answer = self._reserved_at = None
            if (run := self.run) and not self.over and self.on_nodes:
                self._drain(run)
            elif self._in_scheduler:
                self._in_scheduler = False
                self._release(engine.forget)
            return Lane.UNDER_WAY
        built, self._in_scheduler = self._build(), True
        leaving = bool(stored.evicted) or check.state == RETRY
        if (run := self.run) and run.phase is Phase.LEAVING and not leaving:  # Kueue has given it quota again
            self._release(engine.release)
            self._follow_stored()
            self._answer = self._reserved_at = None
        restored = not self.run
        attempt = self.attempt or self._begin_attempt()
        if self._reserved_at is None:
            self._reserved_at = self.context.now
        attempt.gang_binder.templates = built.templates
        live = Counter(self.pod_set_of(pod.facts) for pod in self.pods if not pod.facts.deleted)
        workload = self._with_room(replace(built.workload, movable=None), attempt.gang_binder.unused, live)
        engine.resume(workload, stored.admission, stored.counts, leaving=leaving)
        if leaving:
            self._give_up_room()
        elif check.state == READY and restored:
            self._resume_plan()
        if self._answer and self._answer.state == READY:
            self._answer = None  # it is stored, or else judged anew
        return Lane.UNDER_WAY

    def sync_gang(self) -> None:
        run, stored = self.run, self.stored
        if not (run and stored and self.gang_binder and (check := own_state(stored))):
            return
        if run.phase is not Phase.RUNNING or (self._answer and self._answer.state == RETRY):
            return
        if check.state == READY:
            self._bind(run, stored)
        else:
            answer = self._answer = self._judge(run, stored)
            if answer and answer.state != PENDING and not answer.routed:
                self._give_up_room()
            too_soon = self._owed and not self.context.reached(self, (self._reserved_at or 0) + _PAUSE)
            if answer and answer.state == RETRY and too_soon:
                self._answer = None

    def _judge(self, run: RunView, stored: StoredWorkload) -> Answer | None:
        """None while another check has yet to bring the nodes."""
        assert self.built and self._reserved_at is not None
        context, layout = self.context, self.context.view.layout
        if why := self._not_ours(stored):
            return Answer(READY, f"bayplan does not place it, since {why}")
        obstacle = self.hold or self.built.obstacle
        if obstacle and obstacle.code in (Code.JOB_HELD, Code.INVALID, Code.MISSING):
            return self._refusal(NoRoom((obstacle,)))
        provisioned = any((run.admission.queue, name) in layout.deferred for name in checks.flavors_of(run.admission))
        if provisioned and any(check.state != READY for check in stored.checks if check.name != CHECK_NAME):
            return None
        if not (no_room := self._hold(run, stored)):
            nodes = [node for each in context.view.gang(self.key).plan() for node in each]
            return Answer(READY, f"Pods planned: {len(nodes)}; nodes: {len(set(nodes))}", routed=True)
        # Kueue frees a victim's quota before its pods have gone. A `Retry` now would hand that quota back to it.
        if no_room.soon and not context.reached(self, self._reserved_at + context.settings.repair_timeout):
            return Answer(PENDING, "Waiting for pods that are terminating to leave its nodes")
        if provisioned or any(growable(checks.flavors_in(layout, grant)) for grant in run.admission.grants):
            return Answer(READY, "bayplan does not place it, since its nodes have yet to be added")
        return self._refusal(no_room)

    def _not_ours(self, stored: StoredWorkload) -> str:
        """Why its pods are left to another scheduler, if they are."""
        assert self.built
        if self.remote:
            return "it runs in another cluster"
        if labels.is_elastic(stored.metadata):
            return "Kueue replaces an elastic job's Workload as it grows"
        specs = (spec for each in stored.spec.pod_sets for spec in maps_at(decode(each.template, Json), "spec"))
        schedulers = (str(spec.get("schedulerName")) for spec in specs)
        if made_of_pods(stored.metadata) and not all(map(self.context.ours, schedulers)):
            return "its pods were created for another scheduler"
        return "" if self.built.ours else "its pods name another scheduler, and no webhook routes them"

    def _hold(self, run: RunView, stored: StoredWorkload) -> NoRoom | None:
        """Hold an allocation for every pod, or say why not."""
        engine, binder = self.context.engine, self.gang_binder
        assert binder
        whole = engine.repair(self.key, recheck=binder.stale, from_queues=False, due=None)
        binder.stale, no_room = False, None
        if stored.domains and not (whole and keeps_to_domains(engine, run, stored)):
            no_room = hold_in_domains(engine, run, stored)
            whole = not no_room and engine.repair(self.key, recheck=True, from_queues=False, due=None)
        binder.broken = not whole
        return None if whole else no_room or engine.view.why_no_room(self.key)

    def _refusal(self, no_room: NoRoom) -> Answer:
        outlook = "It can never start on these nodes." if no_room.never else ""
        return Answer(RETRY, wording.summary(no_room.refusals, outlook, sort_of(*self.identity)), False, no_room.never)

    def _bind(self, run: RunView, stored: StoredWorkload) -> None:
        binder, job = self.gang_binder, self.job
        assert binder
        if job and job.outcome:
            return
        # kube-scheduler does not know what is held, and may have taken it.
        if not binder.started and self._may_retry and (no_room := self._hold(run, stored)):
            if not no_room.soon or self.context.reached(self, run.since + self.context.settings.repair_timeout):
                self._retry(self._refusal(no_room))
            return
        binder.retrying |= bool(job and not binder.started and job.has_ended_pods)
        pods = [(pod, self.pod_set_of(pod.facts)) for pod in self.pods if stored.admitted]
        operator = self._operator(run) if stored.admitted else Operator([0] * len(run.counts))
        if eviction := binder.sync_gang(run, pods, operator, quota_first=False):
            self.evict(eviction)

    @property
    def _may_retry(self) -> bool:
        """Whether a `Retry` would lose nothing. Kueue evicts a Workload of plain pods by deleting them."""
        stored = self.stored
        if not stored or (stored.admitted and made_of_pods(stored.metadata)):
            return False
        return not any(pod.facts.node or pod.target for pod in self.pods)

    def evict(self, eviction: Eviction) -> None:
        """Gives the quota back, if none of its pods has a node. Otherwise the job runs on."""
        if self._may_retry:
            self._retry(Answer(RETRY, f"{eviction.reason}: {eviction.message}"))

    def _retry(self, answer: Answer) -> None:
        self._answer = answer
        self._give_up_room()

    def _give_up_room(self) -> None:
        assert self.run and self.gang_binder
        self._unbind_pods()
        self.context.engine.hold_only(self.key, [0] * len(self.run.counts))
        self.gang_binder.broken = False

    def next_write(self) -> Write | None:
        stored, answer, run, self._owing = self.stored, self._answer, self.run, None
        if not stored or stored.finished or not (check := own_state(stored)):
            return None
        if stored.evicted or not stored.admission:
            return self._back_off(stored, check)
        if check.state == RETRY:
            return None
        if aside := self.aside:
            answer = Answer(RETRY, wording.summary([aside])) if check.state == PENDING else None
        elif run and self.gang_binder and not self.gang_binder.broken:
            planned = answer.routed if answer else check.state == READY
            if planned and (changes := self._plan_changes(self._plan(run))):
                return writes.merge(kinds.WORKLOAD, stored.metadata, changes)
        if not answer or (answer.state == check.state and (answer.state == READY or answer.message == check.message)):
            return None
        if answer.state == RETRY and not self._may_retry:  # kube-scheduler has bound a pod since
            self._answer = None
            return None
        return self._check(stored, answer)

    def _back_off(self, stored: StoredWorkload, check: CheckState) -> Write | None:
        """Give the delay, and then return to `Pending`: Kueue gives no quota while a check says `Retry`."""
        now = self.context.now
        if self._owed and stored.evicted:
            return writes.edit_status(kinds.WORKLOAD, stored.metadata, backing_off(stored, *self._owed, now))
        if check.state == RETRY and not stored.admission and delay_is_noted(stored, check, now):
            return self._check(stored, Answer(PENDING, check.message))
        return None

    def written(self, write: Write) -> None:
        super().written(write)
        self._owed = self._owing

    def failed(self, write: Write, failure: Failure) -> None:
        if write.verb is Verb.EDIT and failure.status == 422:  # Kueue was quicker
            return
        super().failed(write, failure)

    def _check(self, stored: StoredWorkload, answer: Answer) -> Write:
        check, fields = own_state(stored), dict[str, object]()
        assert check
        if answer.state == RETRY:
            fields["requeueAfterSeconds"] = 0  # Kueue keeps the last one through its reset
            self._owing = _Backoff(backoff_seconds(check, hopeless=answer.hopeless), answer.message)
        elif answer.routed:
            fields["podSetUpdates"] = routing(stored)
        status = check_status(check, answer.state, answer.message, self.context.now, **fields)
        return writes.apply_status(kinds.WORKLOAD, stored.metadata, status, CONTROLLER)

    def next_chore(self) -> Write | None:
        return None

    def next_notice(self) -> Write | None:
        return None
