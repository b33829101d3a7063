"""A member: one pod of a PodGroup."""

from collections.abc import Hashable
from dataclasses import dataclass
from typing import Protocol

from msgspec.structs import replace

from bayplan.controllers.context import Context
from bayplan.controllers.frontends.charges import charge, grant_for
from bayplan.controllers.pod.state import TrackedPod
from bayplan.controllers.podgroups.spec import GroupSpec
from bayplan.frontends.users import recorded_user
from bayplan.model.quantity import Charge
from bayplan.model.refusals import Refusal
from bayplan.model.selectors import labels_of
from bayplan.model.workload import PodSet, PodSetAssignment, Workload
from bayplan.objects.pod_facts import PodFacts


class MemberOwner(Protocol):
    """A group, as its members see it."""

    context: Context
    name: str
    spec: GroupSpec | None
    refusal: Refusal | None  # none of its pods can be bound
    wait: Refusal | None  # why its gang is not in the queue, or takes no more pods
    domain: tuple[str, str] | None  # the node label and value that its pods keep to

    @property
    def kind(self) -> str: ...

    def queued(self, workload: Workload) -> Workload: ...


@dataclass(slots=True, eq=False, repr=False)
class Member:
    """The pod is one of the gang's minimum, or waits for those, or is beyond the minimum and goes alone."""

    pod: TrackedPod
    role: str
    group: MemberOwner
    in_gang: bool = True  # False: it is a workload of its own
    pod_set: int | None = None  # the gang's pod set in which it has an allocation
    leaving: bool = False  # at the last sync it was on its way off its node, or that node was gone
    failure_message: str = ""
    blameless: bool = True

    @property
    def facts(self) -> PodFacts:
        return self.pod.facts

    @property
    def age(self) -> tuple[int, int, str]:
        return self.facts.created, *self.pod.name_order

    @property
    def placed(self) -> bool:
        return bool(self.pod.node or self.pod.target)

    @property
    def likeness(self) -> Hashable:
        """Equal for the pods that could take each other's allocations."""
        pod = self.facts.pod
        shape = pod.shape
        selectors = [term.selector for term in shape.affinity + shape.anti_affinity]
        selectors += [spread.selector for spread in shape.spread]
        selected = tuple(pod.labels.get(each.key) for selector in selectors for each in selector)
        devices = tuple(use.template or use.claim for use in pod.devices if use.name)
        return self.role, shape, selected, devices, len(pod.volumes)

    @property
    def charge(self) -> Charge:
        return charge(self.facts.pod, self.group.context) if self.queue else ()

    def set_in_gang(self, *, in_gang: bool) -> None:
        if in_gang != self.in_gang:
            self.in_gang, self.pod.told = in_gang, False
            self.pod.touch()

    # What its pod asks

    @property
    def queue(self) -> str | None:
        return self.group.spec.queue if self.group.spec else None

    @property
    def kind(self) -> str:
        return self.group.kind

    @property
    def user(self) -> str:
        return recorded_user(self.facts.metadata.annotations)

    @property
    def application(self) -> str:
        return self.group.name.partition("/")[2]

    @property
    def owner_uid(self) -> str:
        return self.group.spec.metadata.uid if self.group.spec else ""

    @property
    def refusal(self) -> Refusal | None:
        return self.group.refusal

    @property
    def hold(self) -> Refusal | None:
        return self.group.wait if self.in_gang else None

    @property
    def annotations(self) -> dict[str, str]:
        return {}

    def queued(self, alone: Workload) -> Workload:
        pod, group = self.facts.pod, self.group
        if group.domain and not self.pod.node:
            selector = labels_of(dict([*pod.shape.node_selector, group.domain]))
            pod = replace(pod, shape=replace(pod.shape, node_selector=selector))
        return group.queued(replace(alone, pod_sets=(PodSet("", pod, charge=self.charge),), single=bool(self.queue)))

    def grant(self) -> PodSetAssignment:
        return grant_for([self.charge], 1)

    def next_write(self) -> None:
        return None
