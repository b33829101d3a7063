"""Workloads, their pod sets, and their admissions."""

from collections.abc import Hashable
from enum import IntEnum, StrEnum
from typing import TypeAlias

from msgspec import Struct

from bayplan.model.clock import Millis
from bayplan.model.pod import Pod
from bayplan.model.quantity import PODS, Amount, Amounts, Charge, per_pod
from bayplan.model.queues import FlavorResource
from bayplan.model.selectors import Selector

Rank: TypeAlias = tuple[int, Millis, int, str]
"""A workload's sort key in its queue. The lowest goes first."""

Usage: TypeAlias = dict[FlavorResource, Amount]

_PAST_ALL_PRIORITIES = 2**64


class PodSet(Struct, frozen=True, gc=False):
    name: str
    pod: Pod
    count: int = 1
    minimum: int = 1  # below `count` where the set may be admitted smaller
    charge: Charge = ()  # quota per pod, which follows the template even where real pods turn out larger
    most: int | None = None  # the most pods that its operator will have at once, where quota is charged for more
    apart: frozenset[int] = frozenset()  # the pod sets that never have pods while this one has, so they can share nodes
    flavor_charges: tuple[tuple[str, Charge], ...] = ()  # in place of `charge`, in flavors whose cards are smaller

    @property
    def terms(self) -> Hashable:
        """Every field that decides the pod set's admission, except its pod."""
        return self.count, self.minimum, self.charge, self.most, self.apart, self.flavor_charges

    def charge_in(self, flavor: str, resource: str) -> Amount:
        """What one pod costs of a resource in that flavor."""
        return 1 if resource == PODS else dict(dict(self.flavor_charges).get(flavor, self.charge)).get(resource, 0)

    def on_nodes(self, count: int) -> int:
        """How many of the pods that it is charged for need a node."""
        return count if self.most is None else min(count, self.most)


class Application(Struct, frozen=True, gc=False):
    """Workloads that take their turn together, and count as one where applications are counted."""

    key: str
    since: Millis


class Cap(Struct, frozen=True, gc=False, cache_hash=True):
    """A limit on a user, group or queue. Workloads whose caps have the same queue and holder share it."""

    queue: str
    holder: str  # such as "user sue"; empty for the queue itself
    amounts: Amounts = ()
    applications: int = 0  # that run at once; 0: any number


class Protection(IntEnum):
    """How far a workload is protected from preemption for a guarantee. The lowest is evicted first."""

    NONE = 0
    VITAL = 1  # its application would not survive it
    OPTED_OUT = 2
    VITAL_AND_OPTED_OUT = 3
    NEVER = 4


class Workload(Struct, frozen=True, gc=False):
    """A job of any kind, or a lone pod."""

    key: str  # unique, and for a lone pod the pod's own uid
    name: str  # namespace/name, for people
    pod_sets: tuple[PodSet, ...]
    local_queue: str | None = None  # namespace/name, or an application's bounded queue; None: placed without quota
    priority: int = 0
    pod_priority: int = 0  # what a lone pod must exceed to evict it
    queued_at: Millis = 0
    arrival: int = 0  # orders those queued within one tick of the API server's clock
    run_limit: Millis | None = None  # for each start
    total_limit: Millis | None = None  # what is left, over all starts
    may_preempt: bool = True
    closed_gate: str = ""  # until this preemption gate opens, it evicts nothing
    flavors: frozenset[str] | None = None  # the only ones that it may take
    foreign: bool = False  # placed by another scheduler
    resident: bool = False  # a DaemonSet's pod or a static one, which stays on its node through any booking
    single: bool = False  # one real pod, whose uid is the key, that is charged to a queue
    user: str = ""  # who submitted it, if that was recorded
    application: Application | None = None
    caps: tuple[Cap, ...] = ()
    protection: Protection = Protection.NONE
    untrusted: bool = False  # it has no queue, and its namespace's pod priorities do not count against queued work
    movable: bool | None = None  # whether it agrees to be restarted elsewhere; None: it could not be
    moves: int = 0  # how often it has been
    group: str = ""  # for the minimum of a PodGroup's pods: the kind of the object that defines the group

    @property
    def is_pod(self) -> bool:
        """Whether it is one real pod, which is deleted and not requeued when it is evicted."""
        return self.single or (self.local_queue is None and not self.group)

    @property
    def gang_kind(self) -> str:
        """For a front end's gang, which has no Workload object and whose pods are deleted when it is evicted."""
        return self.group or ("Application" if self.application and not self.single else "")

    @property
    def own_priority(self) -> int:
        """The priority that people are shown. In a bounded queue, `priority` has the queue's own in it."""
        return self.pod_priority if self.application else self.priority

    @property
    def namespace(self) -> str:
        return self.pod_sets[0].pod.namespace

    @property
    def application_key(self) -> str:
        return self.application.key if self.application else self.key

    @property
    def rank(self) -> Rank:
        return (self.untrusted * _PAST_ALL_PRIORITIES - self.priority, self.queued_at, self.arrival, self.key)

    @property
    def time_limit(self) -> Millis | None:
        if self.run_limit is None or self.total_limit is None:
            return self.total_limit if self.run_limit is None else self.run_limit
        return min(self.run_limit, self.total_limit)


class PodSetAssignment(Struct, frozen=True, gc=False):
    """One pod set's part of an admission."""

    count: int
    flavors: dict[str, str] = {}  # by resource
    amounts: dict[str, Amount] = {}  # by resource, for all `count` pods
    nodes: tuple[str, ...] = ()  # one per pod


class Admission(Struct, frozen=True, gc=False):
    queue: str | None
    grants: tuple[PodSetAssignment, ...]
    at: Millis = 0

    def usage(self, counts: tuple[int, ...] | None = None) -> Usage:
        """The quota held, or what is left of it once the pod sets need only `counts` pods."""
        usage: Usage = {}
        for index, grant in enumerate(self.grants):
            for resource, flavor in grant.flavors.items():
                amount = grant.amounts.get(resource, 0)
                if counts is not None and counts[index] < grant.count:
                    amount = per_pod(amount, grant.count) * counts[index]
                usage[flavor, resource] = usage.get((flavor, resource), 0) + amount
        return usage

    def reduced(self, counts: tuple[int, ...]) -> "Admission":
        """What is left of it once the pod sets need only `counts` pods."""
        grants = tuple(
            PodSetAssignment(count, each.flavors, {r: per_pod(n, each.count) * count for r, n in each.amounts.items()})
            if count < each.count
            else each
            for each, count in zip(self.grants, counts, strict=True)
        )
        return Admission(self.queue, grants, self.at)


class Cause(StrEnum):
    """The rule that allowed a preemption."""

    OWN_QUEUE = "InClusterQueue"
    RECLAIM = "InCohortReclamation"
    RECLAIM_WHILE_BORROWING = "InCohortReclaimWhileBorrowing"
    FAIR_SHARE = "InCohortFairSharing"
    POD_PRIORITY = "PodPriority"
    GUARANTEE = "QueueGuarantee"
    MOVE = "Moved"  # by its own consent, and to a place that is held for it


class DisruptionBudget(Struct, frozen=True):
    """A PodDisruptionBudget: evicting more than `allowed` of these pods is a last resort."""

    namespace: str
    selector: Selector
    allowed: int
