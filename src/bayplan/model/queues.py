"""The queue tree as an operator declares it."""

from enum import Enum
from typing import TypeAlias

from msgspec import Struct

from bayplan.model.bounds import QueueBounds
from bayplan.model.clock import Millis
from bayplan.model.node import Taint, Toleration
from bayplan.model.quantity import Amount, Amounts
from bayplan.model.selectors import NOTHING, Labels, Selector

FlavorResource: TypeAlias = tuple[str, str]
"""A flavor and a resource: the unit in which quota is counted."""


class Growth(Struct, frozen=True):
    """What is known of whether an autoscaler will add nodes to a flavor."""

    known: bool = False  # an admin or a NodePool says so. Otherwise an autoscaler runs, and only asking it will tell
    lowest_priority: int | None = None  # of the pods that it adds nodes for
    fixed_until: Millis = 0  # not 0: it was asked in vain, so nobody asks again before this
    barred: frozenset[tuple[str, Millis]] = frozenset()  # likewise, and for longer, by the askers' `demand_key`
    why: str = ""  # why the last request for nodes failed


class Flavor(Struct, frozen=True):
    name: str
    node_labels: Labels = ()
    taints: tuple[Taint, ...] = ()
    tolerations: tuple[Toleration, ...] = ()
    autoscaled: bool | None = None  # what its annotation says, whatever autoscalers there are
    topology: str = ""
    levels: tuple[str, ...] = ()  # that topology's node labels, from the widest down; empty while it is missing
    growth: Growth | None = None  # None: its nodes are all that it will have
    toleration_seconds: tuple[tuple[Toleration, int], ...] = ()  # for its pods to carry; placement does not read it


class Quota(Struct, frozen=True):
    nominal: Amount
    borrowing_limit: Amount | None = None
    lending_limit: Amount | None = None


class ResourceGroup(Struct, frozen=True):
    """Resources that a pod set takes from one flavor, and the flavors in the order they are tried."""

    resources: tuple[str, ...]
    flavors: tuple[str, ...]


class PreemptionPolicy(Enum):
    NONE = "none"
    LOWER_PRIORITY = "lower priority"
    LOWER_OR_NEWER = "lower priority, or equal and newer"
    ANY = "any"


class Preemption(Struct, frozen=True):
    own_queue: PreemptionPolicy = PreemptionPolicy.NONE
    borrowers: PreemptionPolicy = PreemptionPolicy.NONE
    while_borrowing: bool = False  # may evict other queues' lower-priority work and still borrow itself
    while_borrowing_up_to: int | None = None  # the highest priority that it may evict so


class FlavorFungibility(Struct, frozen=True):
    stop_at_borrowing: bool = True
    stop_at_preempting: bool = False
    prefer_preempting: bool = False  # to borrowing, when the search stopped at neither


class User(Struct, frozen=True):
    """Who submitted a job or pod."""

    name: str
    groups: tuple[str, ...] = ()


class Limit(Struct, frozen=True):
    """A limit on what each of these users, and each of these groups, runs in a queue."""

    users: tuple[str, ...] = ()
    groups: tuple[str, ...] = ()
    resources: Amounts = ()
    applications: int = 0  # 0: any number


class StopPolicy(Enum):
    NONE = "none"
    HOLD = "hold"
    DRAIN = "hold and drain"


class Cohort(Struct, frozen=True):
    """An inner node of the tree. One that is named as a parent but not declared exists with no quota."""

    name: str
    parent: str | None = None
    quotas: dict[FlavorResource, Quota] = {}
    weight: float = 1.0
    bounds: QueueBounds | None = None  # in place of quotas


class TimeLimits(Struct, frozen=True):
    """A queue's limits on how long its jobs run, in seconds. 0: none."""

    default: int = 0  # for a job that has no limit
    maximum: int = 0


class Queue(Struct, frozen=True):
    """A leaf of the tree, such as a ClusterQueue, where workloads wait and are charged."""

    name: str
    parent: str | None = None
    quotas: dict[FlavorResource, Quota] = {}
    weight: float = 1.0
    groups: tuple[ResourceGroup, ...] = ()
    namespaces: Selector = NOTHING
    strict: bool = False  # a blocked head blocks everything behind it
    search: FlavorFungibility = FlavorFungibility()
    preemption: Preemption = Preemption()
    stop: StopPolicy = StopPolicy.NONE
    checks: dict[str, tuple[str, ...]] = {}  # admission checks, each with the flavors that it is for; empty: all
    lenient: bool = False  # a resource that it has no quota for is free, not refused
    by_past_usage: bool = False  # LocalQueues that have used less go first
    holding: bool = True  # quota and nodes may be reserved for its head
    bounds: QueueBounds | None = None  # in place of quotas, groups and a preemption policy
    limits: tuple[Limit, ...] = ()
    time_limits: TimeLimits = TimeLimits()


class LocalQueue(Struct, frozen=True):
    """A namespace's entry to a queue."""

    namespace: str
    name: str
    queue: str
    stop: StopPolicy = StopPolicy.NONE
    weight: float = 1.0
