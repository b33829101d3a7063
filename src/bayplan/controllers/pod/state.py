"""One pod: counted where it runs, queued if it stands alone, and bound or evicted when that is decided."""

from collections.abc import Callable, Sequence
from typing import Protocol

from msgspec.structs import replace

from bayplan.controllers import writes
from bayplan.controllers.context import Context
from bayplan.controllers.explain import wording
from bayplan.controllers.explain.reasons import Explained, refusals_of
from bayplan.controllers.outbox import Lane
from bayplan.controllers.pod.numa_bind_gate import NumaBindGate, Turn
from bayplan.controllers.pod.prebind import Preparations
from bayplan.controllers.writes import Failure, Write
from bayplan.frontends.kueue import labels
from bayplan.frontends.kueue.racks import requests as racks
from bayplan.frontends.users import recorded_user
from bayplan.jobs.batch import TRACKING
from bayplan.model.clock import SECOND
from bayplan.model.endings import DELETED, End, Ending, outcome_ending
from bayplan.model.node import NOWHERE
from bayplan.model.refusals import Code, Layer, Refusal
from bayplan.model.workload import Admission, PodSet, PodSetAssignment, Protection, Workload
from bayplan.objects import kinds
from bayplan.objects.conditions import PAST_DEADLINE
from bayplan.objects.meta import Json, Kind, Meta
from bayplan.objects.pod_facts import CHARGED, DISRUPTED, MISSING, PREEMPTED, SCHEDULED, PodFacts
from bayplan.objects.status_facts import FACTS, VERSION, StatusFacts
from bayplan.objects.times import spell_time

FOR_A_BOOKING = "reservation"
"""In place of a preemptor's digest, for a pod that is evicted at a booking's start."""

_OURS = "bayplan: "
_MIRROR = "kubernetes.io/config.mirror"  # on the stand-in for a static pod, which runs on if this is deleted
_ONE = (PodSetAssignment(1),)


class OwningGang(Protocol):
    """The queued job that a pod belongs to, or its application's gang."""

    key: str
    pods: dict["TrackedPod", None]

    def pod_set_of(self, pod: PodFacts) -> int: ...

    def pod_refusal(self, pod_set: int) -> Refusal: ...

    def touch(self) -> None: ...


class Part(Protocol):
    """A pod as a part of a front end's application or PodGroup."""

    failure_message: str  # why it is to be failed
    blameless: bool  # its eviction with its gang does not count toward its Job's `backoffLimit`

    @property
    def queue(self) -> str | None: ...

    @property
    def kind(self) -> str:
        """What its front end calls an application."""

    @property
    def application(self) -> str: ...

    @property
    def owner_uid(self) -> str:
        """Of the object that defines its group, if there is one."""

    @property
    def user(self) -> str:
        """Empty if none is recorded."""

    @property
    def refusal(self) -> Refusal | None: ...

    @property
    def hold(self) -> Refusal | None:
        """What keeps its gang out of the queue, such as a hold on another pod."""

    @property
    def annotations(self) -> dict[str, str]:
        """The annotations to send with the pod's binding."""

    def queued(self, alone: Workload) -> Workload: ...

    def grant(self) -> PodSetAssignment: ...

    def next_write(self) -> Write | None: ...


class TrackedPod(Explained):
    __slots__ = (
        "_claims_refusal",
        "_context",
        "_gates",
        "_nominee",
        "_owning_gang_of",
        "_preemptor",
        "_preparations",
        "_refused",
        "_retry_at",
        "_sent",
        "_why_evicted",
        "cleans_up",
        "cleared",
        "detached_from",
        "facts",
        "gone",
        "hold",
        "overdue",
        "owning_gang",
        "problem",
        "target",
        "task",
        "uninvited",
        "withheld",
    )

    def __init__(
        self,
        context: Context,
        numa_bind_gate: NumaBindGate,
        preparations: Preparations,
        facts: PodFacts,
        owning_gang_of: Callable[["TrackedPod"], OwningGang | bool],
    ) -> None:
        """`owning_gang_of` gives True for a pod that stands alone, and False while its Job has yet to be seen."""
        super().__init__()
        self._context = context
        self._gates = numa_bind_gate
        self._preparations = preparations
        self._owning_gang_of = owning_gang_of
        self.facts = facts
        self.problem = ""  # why it could be read only in part
        self.gone = False
        self.withheld: Refusal | None = None  # why it cannot be queued, though it asks to be
        self.cleared = True  # it may be bound, as its job needs no more writes first
        self.cleans_up = False  # it is a small side pod of a job that has no room for it, so it stands alone
        self.owning_gang: OwningGang | None = None
        self.detached_from = ""  # the Workload whose allocation it has, if that job's controller would not stop it
        self.target = ""  # its allocation is on this node, and the binding has not been seen yet
        self.uninvited = False  # it came onto its node while we ran, and not by our binding
        self.overdue = False  # long past its grace period, so nobody waits for it to go
        self._sent = False  # the binding may have been stored
        self._refused = ""  # what the API server said to the binding
        self._retry_at = 0
        self._claims_refusal: Refusal | None = None  # what its claims lack before it can have an allocation
        self.hold: Refusal | None = None  # a queued job answers for the holds on its own pods
        self._nominee = ""
        self._why_evicted = self._preemptor = ""
        self.task: Part | None = None

    @property
    def uid(self) -> str:
        return self.facts.metadata.uid

    @property
    def node(self) -> str:
        return self.facts.node or (NOWHERE if self.task and self.facts.phase == "Running" else "")

    @property
    def name_order(self) -> tuple[int, str]:
        """So that job-9 comes before job-10."""
        return len(self.facts.metadata.name), self.facts.metadata.name

    @property
    def bindable(self) -> bool:
        facts = self.facts
        if facts.node or self.target or facts.deleted or self.obstacle or not self.cleared:
            return False
        return facts.phase in ("", "Pending") and self._context.ours(facts.scheduler)

    @property
    def obstacle(self) -> Refusal | None:
        if self.facts.gates:
            return Refusal(Code.GATED, ", ".join(self.facts.gates))
        if refusal := self.aside or self.hold:
            return refusal
        if self.problem:
            return Refusal(Code.INVALID, self.problem)
        if self._refused:
            return Refusal(Code.WRITE_REFUSED, self._refused)
        if missing := self.facts.metadata.annotations.get(MISSING):
            return Refusal(Code.MISSING, missing)
        queued = self.task.queue if self.task else self.owning_gang
        alone = not (queued or self.cleans_up or self._context.snapshot)
        alone &= not self._context.under_kueue  # where one whose check was taken off is bound by itself
        if alone and (named := self.facts.metadata.annotations.get(labels.WORKLOAD)):  # the webhook gave it no queue
            return Refusal(Code.MISSING, f"Workload {named}")
        return self.withheld or (self.task.refusal if self.task else None) or self._claims_refusal

    def workload(self) -> Workload:
        facts = self.facts
        owner, static = facts.metadata.controller, _MIRROR in facts.metadata.annotations
        alone = Workload(
            self.uid,
            facts.metadata.key,
            (PodSet("", facts.pod),),
            priority=facts.priority,
            pod_priority=facts.priority,
            queued_at=facts.created,
            run_limit=facts.time_limit,
            may_preempt=facts.may_preempt,
            user=recorded_user(facts.metadata.annotations),
            foreign=not self._context.ours(facts.scheduler),
            resident=static or bool(owner and owner.kind == kinds.DAEMON_SET.name),
            protection=Protection.NEVER if static else Protection.NONE,
            untrusted=not (self.task or self.owning_gang or self._context.settings.trusts(facts.metadata.namespace)),
        )
        return self.task.queued(alone) if self.task else alone

    def set_hold(self, hold: Refusal | None) -> None:
        self.told &= hold == self.hold
        self.hold = hold

    def explain(self) -> None:
        self._context.outbox.want(self, Lane.REASON)

    def touch(self) -> None:
        self._context.touch(self)

    @property
    def _gang_key(self) -> str:
        return self.owning_gang.key if self.owning_gang else self.uid

    # Being set aside

    @property
    def about(self) -> tuple[Kind, Meta]:
        return kinds.POD, self.facts.metadata

    @property
    def engine_key(self) -> str:
        return self.uid

    @property
    def version(self) -> object:
        facts = self.facts
        return facts.pod, facts.metadata.annotations, facts.gates, facts.node, facts.deleted, self.gone

    def step_aside(self) -> None:
        engine, uid = self._context.engine, self.uid
        if self.gone:
            engine.forget(uid)
            engine.remove_pod(uid)
        elif not self.node:
            self.unbind()
            if not self.target:  # the fault may have come between its allocation and its target
                engine.release(uid)
                engine.remove_pod(uid, ran=False)
        elif not engine.view.allocation(uid):  # what it takes of its node must count
            engine.add_pod(uid, self.facts.pod, self.node, "", started=self.facts.admitted)
        elif self._why_evicted and not (self.owning_gang or self.facts.deleted or self.facts.disrupted):
            self._why_evicted = ""  # or its preemptor might wait for ever
            engine.reprieve(uid)

    def next_notice(self) -> Write | None:
        """Say in `PodScheduled` that it is set aside. Its next reason, or its binding, clears that."""
        facts, aside = self.facts, self.aside
        if not aside or self.gone or self.node or facts.deleted or facts.gates:
            return None
        said = facts.unscheduled and wording.code_of(facts.unscheduled.message)
        if said == aside.code or not self._context.ours(facts.scheduler):
            return None
        self.worth_an_event = False
        condition = self._condition(SCHEDULED, "False", aside.code.value, wording.summary([aside]))
        return writes.pod_status(facts.metadata, {"conditions": [condition]})

    # Decisions

    def bind(self, node: str) -> None:
        self.target = node
        if node != NOWHERE:
            self._preparations.begin(self, self._gang_key)
        self._context.outbox.want(self, Lane.UNDER_WAY if self.owning_gang else Lane.DECIDED)

    def unbind(self) -> None:
        """Give the allocation back, unless the binding may already be stored."""
        if self.target and not (self._sent or self.busy):
            try:
                self._context.engine.release(self.uid)
                self._context.engine.remove_pod(self.uid, ran=False)
            finally:  # a pod with a target and no allocation could never be bound
                self._untarget()
            self._context.touch(self)

    def _untarget(self) -> None:
        if self.target:
            self._gates.leave(self, self.target)
            self._gates.wake(self.target)
            self.target = ""
            self._preparations.end(self)

    def nominate(self, node: str) -> None:
        self._nominee = node
        self._context.outbox.want(self, Lane.UNDER_WAY)

    def evict(self, why: str, preemptor: str = "") -> None:
        self.unbind()
        if self.node or self.target:
            self._why_evicted, self._preemptor = why, preemptor
            self._context.outbox.want(self, Lane.UNDER_WAY)

    # Facts

    def sync(self) -> Lane | None:
        context, engine, facts, uid = self._context, self._context.engine, self.facts, self.uid
        gang = self._owning_gang_of(self)
        self._join(None if isinstance(gang, bool) else gang)
        if self._claims_refusal or (self._preparations.concern(facts.pod) and not engine.view.boundless):
            unclaimed = self._preparations.observe(self)
            self.told &= unclaimed == self._claims_refusal
            self._claims_refusal = unclaimed
        if self.gone:
            (engine.release if self.eviction else engine.forget)(uid, self.ending if uid in engine.view.runs else None)
            engine.remove_pod(uid, ran=not facts.rejection)
            self._untarget()
            return None
        if self._refused and context.reached(self, self._retry_at):
            self._refused = ""
        if self.node:
            self._allocate()
            return Lane.UNDER_WAY if (self.eviction or self._lacks_charged_condition) and not facts.deleted else None
        if facts.deleted or self.hold:
            self.unbind()
        if self.target:
            return Lane.UNDER_WAY
        if gang is True and self.bindable:
            engine.submit(self.workload())
        else:
            engine.forget(uid)
        if (gang is True or self._claims_refusal or self.task) and not self.told:
            context.outbox.want(self, Lane.REASON)
        fails = self.task and self.task.failure_message
        return Lane.UNDER_WAY if self._nominee or self._lifts_gate or fails else None

    @property
    def ending(self) -> Ending:
        """How it ended. Ask only once it has gone."""
        facts = self.facts
        if why := self.eviction:
            ending = Ending(End.STOPPED, "Evicted", why)
        elif facts.phase == "Succeeded" or (facts.finished and not facts.deleted):
            ending = outcome_ending(facts.phase, facts.failure, timed_out=facts.failure == PAST_DEADLINE)
        else:
            ending = Ending(End.STOPPED, DELETED)
        return replace(ending, kind=kinds.POD.name, nodes=(facts.node,) if facts.node else ())

    @property
    def _lacks_charged_condition(self) -> bool:
        return self.detached_from not in ("", self.facts.charged_to)

    @property
    def _lifts_gate(self) -> bool:
        """A job that Kueue started makes pods that wait for Kueue to pick their racks."""
        facts, may_bind = self.facts, bool(self.owning_gang and self.cleared) and not self._context.under_kueue
        return racks.GATE in facts.gates and may_bind and self._context.ours(facts.scheduler)

    @property
    def eviction(self) -> str:
        """Why it is evicted, if it is."""
        mark = self.facts.disrupted if self.facts.evicted else None
        return self._why_evicted or (mark.message.removeprefix(_OURS) if mark else "")

    @property
    def preemptor(self) -> str:
        """The digest of the gang that it is evicted for, if it is."""
        return self._preemptor if self._why_evicted else self.facts.evicted.preemptor if self.facts.evicted else ""

    def _join(self, owning_gang: OwningGang | None) -> None:
        if owning_gang is not self.owning_gang:
            if self.owning_gang:
                del self.owning_gang.pods[self]
                self.owning_gang.touch()
            if owning_gang:
                owning_gang.pods[self] = None
                self._context.engine.forget(self.uid)
            self.owning_gang, self.cleared = owning_gang, True
            self.unbind()
        if owning_gang:
            owning_gang.touch()

    def _allocate(self) -> None:
        context, engine, facts, uid = self._context, self._context.engine, self.facts, self.uid
        if self.target:
            self._gates.passed(uid)
            self._untarget()
        elif context.started and not engine.view.allocation(uid):
            self.uninvited = True
        self.overdue = bool(facts.deleted) and context.reached(self, facts.deleted + context.settings.repair_timeout)
        if self.overdue:
            engine.release(uid)
            engine.add_pod(uid, facts.pod, self.node, "", started=facts.admitted)
        elif gang := self.owning_gang:
            engine.add_pod(uid, facts.pod, self.node, gang.key, gang.pod_set_of(facts), started=facts.admitted)
        else:
            if uid in engine.view.preemptors:  # bound by someone else while it waited for its victims
                engine.forget(uid)
            engine.add_pod(uid, facts.pod, self.node, uid, started=facts.admitted)
            leaving = bool(facts.deleted or self.eviction)
            queue = self.task.queue if self.task else None
            admission = Admission(queue, (self.task.grant(),) if self.task and queue else _ONE, facts.started)
            engine.resume(self.workload(), admission, (1,), leaving=leaving)

    # Writes

    def next_write(self) -> Write | None:
        facts, meta = self.facts, self.facts.metadata
        if self.gone or facts.deleted:
            return None
        if self.target and not self.node:
            return self._binding()
        if self.task and (write := self.task.next_write()):
            return write
        if self._lifts_gate:
            others = [{"name": gate} for gate in facts.gates if gate != racks.GATE]
            return writes.merge(kinds.POD, meta, {"spec": {"schedulingGates": others or None}})
        if not self.node:
            nominee, self._nominee = self._nominee, ""
            is_new = nominee not in ("", facts.nominated)
            return writes.pod_status(meta, {"nominatedNodeName": nominee}) if is_new else None
        if self._lacks_charged_condition and not self.eviction:
            charged = self._condition(CHARGED, "True", "Detached", self.detached_from)
            return writes.pod_status(meta, {"conditions": [charged]})
        if self._why_evicted and not facts.disrupted:
            target = self._condition(DISRUPTED, "True", PREEMPTED, _OURS + self._why_evicted)
            noted = self._condition(FACTS, "True", VERSION, StatusFacts(preemptor=self._preemptor).spelt())
            return writes.pod_status(meta, {"conditions": [target, noted]})
        blameless = (self.owning_gang and (not self.task or self.task.blameless)) or self.preemptor == FOR_A_BOOKING
        if self.eviction and blameless and TRACKING in meta.finalizers:
            # As the job controller does when it scales down, so that this does not count toward `backoffLimit`.
            rest = [each for each in meta.finalizers if each != TRACKING]
            return writes.merge(kinds.POD, meta, {"metadata": {"finalizers": rest or None}})
        return writes.delete(kinds.POD, meta) if self.eviction else None

    def _binding(self) -> Write | None:
        if self._sent and not self.failures:
            return None
        turn = self._preparations.turn(self, self._gang_key)
        if turn is Turn.GO and self.target != NOWHERE:
            turn = self._gates.turn(self, self.uid, self._preparations.last_turn)
        elif turn is Turn.REFUSED and self.owning_gang:  # the others must not start without it
            for mate in self.owning_gang.pods:
                mate.unbind()
        if turn is Turn.REFUSED:
            self.unbind()
        if turn is not Turn.GO:
            return None
        notes = self._preparations.annotations(self) | (self.task.annotations if self.task else {})
        return writes.bind(self.facts.metadata, self.target, notes)

    @property
    def awaits_watch(self) -> bool:
        """Its binding went through at the first try, so it and its gang need no sync until the watch shows it."""
        troubled = self.failures or self.trouble or self.missed or self.facts.deleted
        return bool(self._sent and self.target and not (self.node or troubled))

    def written(self, write: Write) -> None:
        super().written(write)
        context, meta = self._context, self.facts.metadata
        if write.subresource == "binding":
            self._sent = True
            self._gates.passed(self.uid)
            message = f"Successfully assigned {meta.key} to {write.body['target']['name']}"
            context.events.record(kinds.POD, meta, "Scheduled", message, context.now)
        for condition in write.body.get("status", {}).get("conditions", ()):
            reason = "Preempted" if condition["type"] == DISRUPTED else "FailedScheduling"
            if (self.worth_an_event and condition["type"] == SCHEDULED) or reason == "Preempted":
                context.events.record(kinds.POD, meta, reason, condition["message"], context.now, warning=True)

    def failed(self, write: Write, failure: Failure) -> None:
        super().failed(write, failure)
        if nominee := write.body.get("status", {}).get("nominatedNodeName"):
            self._nominee = nominee
        if write.subresource != "binding":
            return
        if failure.outcome_unknown or failure.status in (404, 409):
            self._sent = True  # the watch will tell
        elif failure.status != 429 and not self._sent:
            self._refused, self.told = failure.message, False
            self._retry_at, self.not_before = self.not_before, 0  # only the binding backs off, not the word about it
            self.unbind()
            self._context.outbox.want(self, Lane.REASON)

    def _condition(self, kind: str, status: str, reason: str, message: str) -> Json:
        old = self.facts.unscheduled if kind == SCHEDULED else None
        at = (old and old.last_transition_time) or spell_time(self._context.now // SECOND * SECOND)
        return {"type": kind, "status": status, "reason": reason, "message": message, "lastTransitionTime": at}

    def next_chore(self) -> Write | None:
        facts, context = self.facts, self._context
        # The API server itself marks a gated pod.
        if self.gone or facts.node or self.target or facts.deleted or facts.gates or facts.phase == "Running":
            return None
        if not context.ours(facts.scheduler) or not (refusals := self._refusals()):
            return None
        old = facts.unscheduled.message if facts.unscheduled else ""
        forecast = context.forecasts.get(self._gang_key if self.task else self.uid)
        if not (message := self.news(old, refusals, forecast, context, (kinds.POD, facts.metadata))):
            return None
        # Autoscalers add nodes for pods that are Unschedulable, which helps only if nodes are what is missing.
        short_of_nodes = refusals[0].code.layer in (Layer.NODES, Layer.NUMA) or refusals[0].code is Code.NO_ALLOCATION
        reason = "Unschedulable" if short_of_nodes else wording.code_of(message)
        fields: Json = {"conditions": [self._condition(SCHEDULED, "False", reason, message)]}
        if facts.nominated and self.uid not in context.view.preemptors:
            fields["nominatedNodeName"] = None
        return writes.pod_status(facts.metadata, fields)

    def _refusals(self) -> Sequence[Refusal]:
        if obstacle := self.obstacle or (self.task.hold if self.task else None):
            return (obstacle,)
        if self.owning_gang and self.task and self._context.view.waits(self.owning_gang.key):
            return refusals_of(self._context, self.owning_gang.key)  # a gang of task groups has no object of its own
        if self.owning_gang:
            return (self.owning_gang.pod_refusal(self.owning_gang.pod_set_of(self.facts)),)
        return refusals_of(self._context, self.uid)
