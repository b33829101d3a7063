"""One pod's part in its application."""

from typing import Protocol

from msgspec.structs import replace

from bayplan.controllers import writes
from bayplan.controllers.context import Context
from bayplan.controllers.job.charges import charge_of
from bayplan.controllers.pod.state import TrackedPod
from bayplan.controllers.writes import Write
from bayplan.controllers.yunikorn.hierarchy import Terms
from bayplan.frontends.yunikorn.keys import ALLOCATION, APP_QUEUE
from bayplan.frontends.yunikorn.pods import Ask, class_allows_preemption
from bayplan.model.charters import ANY_FLAVOR, seen_through
from bayplan.model.pod import Pod
from bayplan.model.quantity import PODS, Amounts
from bayplan.model.refusals import Code, Refusal
from bayplan.model.workload import Application, Grant, PodSet, Reluctance, Workload
from bayplan.objects.pod_facts import PodFacts

TIMED_OUT = "ResourceReservationTimeout"


class Sponsor(Protocol):
    """An application, as its tasks and its gang see it."""

    context: Context
    id: str
    identity: Application
    asked: str  # the queue that it asked for
    terms: Terms | None  # None until it has a queue
    refusal: Refusal | None
    originator: str  # its first pod's uid
    tasks: dict[str, "Task"]

    def touch(self) -> None: ...


def queued(workload: Workload, sponsor: Sponsor, terms: Terms) -> Workload:
    """As the queue has it. Its `priority` is how the root sees it, which is what holds compare."""
    pod_sets = tuple(
        replace(each, pod=replace(each.pod, shape=replace(each.pod.shape, node_order=terms.node_order)))
        for each in workload.pod_sets
    )
    return replace(
        workload,
        pod_sets=pod_sets,
        local_queue=terms.queue,
        priority=seen_through(terms.charters, workload.pod_priority),
        application=sponsor.identity,
        caps=terms.caps,
    )


def charge(pod: Pod, context: Context) -> Amounts:
    """A pod whose claims cannot be counted cannot be placed either, and says so itself."""
    found = charge_of(pod, context)
    return pod.shape.requests if isinstance(found, Refusal) else found


def grant_for(charges: list[Amounts], count: int) -> Grant:
    total = {PODS: len(charges)}
    for each in charges:
        for resource, amount in each:
            total[resource] = total.get(resource, 0) + amount
    return Grant(count, dict.fromkeys(total, ANY_FLAVOR), total)


class Task:
    __slots__ = ("alloc", "ask", "crewed", "doom", "pod", "sponsor")

    def __init__(self, pod: TrackedPod, ask: Ask, sponsor: Sponsor) -> None:
        self.pod = pod
        self.ask = ask
        self.sponsor = sponsor
        self.crewed = False  # it waits for its gang, or has one of its allocations
        self.alloc = 0  # which of them, if it has one
        self.doom = ""  # why it is to be failed

    @property
    def facts(self) -> PodFacts:
        return self.pod.facts

    @property
    def age(self) -> tuple[int, int, str]:
        """The oldest is the lowest. Creation times are in whole seconds, in which a driver may make its executors."""
        return self.facts.created, not self.ask.task_groups, self.pod.uid

    @property
    def placed(self) -> bool:
        return bool(self.pod.node or self.pod.target)

    @property
    def queue(self) -> str | None:
        return self.sponsor.terms and self.sponsor.terms.queue

    @property
    def charge(self) -> Amounts:
        return charge(self.facts.pod, self.sponsor.context)

    @property
    def opted_out(self) -> bool:
        if self.ask.allow_preemption is not None:
            return not self.ask.allow_preemption
        found = self.sponsor.context.defaults.priority_classes.get(self.facts.priority_class)
        return bool(found and not class_allows_preemption(found.metadata.annotations))

    @property
    def refusal(self) -> Refusal | None:
        if self.ask.placeholder:
            return Refusal(Code.INVALID, "it is a placeholder that YuniKorn left behind, and can be deleted")
        refusal = self.sponsor.refusal
        # Pods that name no application share one for their namespace, which one gang's failure must not shut.
        spared = refusal and refusal.code is Code.TIMED_OUT and not self.doom and not self.ask.task_group
        return None if spared else refusal

    @property
    def annotations(self) -> dict[str, str]:
        alloc = {ALLOCATION: str(self.alloc)} if self.alloc else {}
        return alloc | ({APP_QUEUE: self.sponsor.asked} if self.ask.queue != self.sponsor.asked else {})

    def queued(self, alone: Workload) -> Workload:
        if not (terms := self.sponsor.terms):
            return alone
        owner = self.facts.metadata.controller
        reluctance = Reluctance((self.pod.uid == self.sponsor.originator) + 2 * self.opted_out)
        own = replace(
            alone,
            pod_sets=(PodSet("", self.facts.pod, charge=self.charge),),
            single=True,
            reluctance=Reluctance.NEVER if owner and owner.kind == "DaemonSet" else reluctance,
        )
        return queued(own, self.sponsor, terms)

    def grant(self) -> Grant:
        return grant_for([self.charge], 1)

    def next_write(self) -> Write | None:
        if not self.doom or self.placed:
            return None
        return writes.pod_status(self.facts.metadata, {"phase": "Failed", "reason": TIMED_OUT, "message": self.doom})

    def cast(self, *, crewed: bool) -> None:
        if crewed != self.crewed:
            self.crewed, self.pod.told = crewed, False
            self.pod.touch()
