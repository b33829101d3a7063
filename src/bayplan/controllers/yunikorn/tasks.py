"""A task: one pod of an application."""

from dataclasses import dataclass
from typing import Protocol

from msgspec.structs import replace

from bayplan.controllers import writes
from bayplan.controllers.context import Context
from bayplan.controllers.frontends.charges import charge, grant_for
from bayplan.controllers.pod.state import TrackedPod
from bayplan.controllers.writes import Write
from bayplan.controllers.yunikorn.hierarchy import QueuePolicy
from bayplan.frontends.users import recorded_user
from bayplan.frontends.yunikorn.keys import ALLOCATION, APP_QUEUE
from bayplan.frontends.yunikorn.pods import Ask, class_allows_preemption
from bayplan.model.bounds import effective_priority
from bayplan.model.quantity import Charge
from bayplan.model.refusals import Code, Refusal
from bayplan.model.workload import Application, PodSet, PodSetAssignment, Protection, Workload
from bayplan.objects.pod_facts import PodFacts

TIMED_OUT = "ResourceReservationTimeout"


class TaskOwner(Protocol):
    """An application, as its tasks and its gang see it."""

    context: Context
    id: str
    identity: Application
    asked_queue: str
    policy: QueuePolicy | None  # None until it has a queue
    refusal: Refusal | None
    hold: Refusal | None  # on a pod of its gang, while that waits
    originator: str  # its first pod's uid
    tasks: dict[str, "Task"]

    def touch(self) -> None: ...


def queued(workload: Workload, app: TaskOwner, policy: QueuePolicy) -> Workload:
    """The workload under its queue's policy. `priority` is as the root sees it, which reservations compare."""
    pod_sets = tuple(
        replace(each, pod=replace(each.pod, shape=replace(each.pod.shape, node_order=policy.node_order)))
        for each in workload.pod_sets
    )
    return replace(
        workload,
        pod_sets=pod_sets,
        local_queue=policy.queue,
        priority=effective_priority(policy.bounds, workload.pod_priority),
        application=app.identity,
        caps=policy.caps,
    )


@dataclass(slots=True, eq=False, repr=False)
class Task:
    pod: TrackedPod
    ask: Ask
    app: TaskOwner
    in_gang: bool = False  # it waits for its gang, or has one of its allocations
    alloc: int = 0  # which of them, if it has one
    failure_message: str = ""  # set when it is to be failed
    blameless: bool = False
    kind: str = "Application"
    owner_uid: str = ""

    @property
    def facts(self) -> PodFacts:
        return self.pod.facts

    @property
    def age(self) -> tuple[int, int, str]:
        """A sort key, oldest first. Within one second, the pod that declares the task groups comes first."""
        return self.facts.created, not self.ask.task_groups, self.pod.uid

    @property
    def placed(self) -> bool:
        return bool(self.pod.node or self.pod.target)

    @property
    def queue(self) -> str | None:
        return self.app.policy and self.app.policy.queue

    @property
    def application(self) -> str:
        return self.app.id

    @property
    def user(self) -> str:
        return recorded_user(self.facts.metadata.annotations)

    @property
    def hold(self) -> Refusal | None:
        return self.app.hold if self.in_gang else None

    @property
    def charge(self) -> Charge:
        return charge(self.facts.pod, self.app.context)

    @property
    def opted_out(self) -> bool:
        if self.ask.allow_preemption is not None:
            return not self.ask.allow_preemption
        found = self.app.context.defaults.priority_classes.get(self.facts.priority_class)
        return bool(found and not class_allows_preemption(found.metadata.annotations))

    @property
    def refusal(self) -> Refusal | None:
        if self.ask.placeholder:
            return Refusal(Code.INVALID, "it is a placeholder that YuniKorn left behind, and can be deleted")
        refusal = self.app.refusal
        # Pods that name no application share one for their namespace, which one gang's failure must not shut.
        spared = refusal and refusal.code is Code.TIMED_OUT and not self.failure_message and not self.ask.task_group
        return None if spared else refusal

    @property
    def annotations(self) -> dict[str, str]:
        alloc = {ALLOCATION: str(self.alloc)} if self.alloc else {}
        return alloc | ({APP_QUEUE: self.app.asked_queue} if self.ask.queue != self.app.asked_queue else {})

    def queued(self, alone: Workload) -> Workload:
        if not (policy := self.app.policy):
            return alone
        owner = self.facts.metadata.controller
        protection = Protection((self.pod.uid == self.app.originator) + 2 * self.opted_out)
        own = replace(
            alone,
            pod_sets=(PodSet("", self.facts.pod, charge=self.charge),),
            single=True,
            protection=Protection.NEVER if owner and owner.kind == "DaemonSet" else protection,
        )
        return queued(own, self.app, policy)

    def grant(self) -> PodSetAssignment:
        return grant_for([self.charge], 1)

    def next_write(self) -> Write | None:
        if not self.failure_message or self.placed:
            return None
        failed = {"phase": "Failed", "reason": TIMED_OUT, "message": self.failure_message}
        return writes.pod_status(self.facts.metadata, failed)

    def set_in_gang(self, *, in_gang: bool) -> None:
        if in_gang != self.in_gang:
            self.in_gang, self.pod.told = in_gang, False
            self.pod.touch()
