"""Devices, their classes and their claims (DRA). Every quantity here is in billionths, as Kubernetes keeps it."""

from enum import StrEnum
from typing import TypeAlias

from msgspec import Struct

from bayplan.model.node import Taint, Toleration
from bayplan.model.pod import NodeTerm

UNIT = 10**9
MOST_RESULTS = 32  # devices in one claim; this and the next are the API server's limits
MOST_CONSUMERS = 256
CLASS_RESOURCE = "deviceclass.resource.kubernetes.io/"  # before a class's name, the resource that always stands for it

PoolId: TypeAlias = tuple[str, str]
"""Driver and pool."""

DeviceId: TypeAlias = tuple[str, str, str]
"""Driver, pool and device."""

Quantities: TypeAlias = tuple[tuple[str, int], ...]


def qualified(driver: str, name: str) -> str:
    """An attribute or capacity with no domain is in its driver's."""
    return name if "/" in name else f"{driver}/{name}"


class Attribute(Struct, frozen=True, gc=False):
    type: str  # int, bool, string or version
    values: tuple[int | str, ...]
    is_list: bool = False


class Capacity(Struct, frozen=True, gc=False):
    name: str  # as the slice spells it
    value: int
    default: int | None = None
    choices: tuple[int, ...] = ()  # ascending
    least: int = 0
    most: int | None = None
    step: int = 0

    def consumed_by(self, asked: int | None) -> int | None:
        """How much a request consumes once the request policy has rounded it up. None if the policy forbids it."""
        if asked is None:
            return self.value if self.default is None else self.default
        if self.choices:
            return next((choice for choice in self.choices if choice >= asked), None)
        amount = max(asked, self.least)
        if self.step:
            amount += (self.least - amount) % self.step
        return amount if self.most is None or amount <= self.most else None


class Reach(Struct, frozen=True, gc=False, cache_hash=True):
    """The nodes that can use a device: one, those that match, or with neither all."""

    node: str = ""
    term: NodeTerm | None = None


class Device(Struct, frozen=True, gc=False):
    id: DeviceId
    reach: Reach
    attributes: dict[str, Attribute] = {}  # these two by qualified name
    capacity: dict[str, Capacity] = {}
    draws: tuple[tuple[str, str, int], ...] = ()  # counter set, counter, amount
    taints: tuple[Taint, ...] = ()
    shareable: bool = False
    binds_to_node: bool = False
    awaits: tuple[str, ...] = ()  # conditions that must hold before its pod is bound
    fails_on: tuple[str, ...] = ()
    takes_node_resources: bool = False


class Slice(Struct, frozen=True, gc=False):
    pool: PoolId
    generation: int
    pool_slices: int  # how many the pool has in this generation
    reaches: frozenset[Reach]  # its own, or else its devices'
    devices: tuple[Device, ...] = ()
    counters: dict[str, dict[str, int]] = {}  # by set


class DeviceClass(Struct, frozen=True, gc=False):
    selectors: tuple[str, ...] = ()
    configs: tuple[bytes, ...] = ()  # JSON that only the driver reads
    resource: str = ""  # the extended resource that it stands behind
    created: int = 0


class TaintRule(Struct, frozen=True, gc=False):
    taint: Taint | None  # None: it keeps nothing away
    driver: str = ""  # empty: any, as with the next three
    pool: str = ""
    device: str = ""
    device_class: str = ""
    selectors: tuple[str, ...] = ()


class Option(Struct, frozen=True, gc=False, cache_hash=True):
    """A request, or one of its alternatives."""

    name: str  # `request` or `request/alternative`
    device_class: str
    count: int | None = 1  # None: all that match
    selectors: tuple[str, ...] = ()
    admin: bool = False
    capacity: Quantities = ()
    tolerations: tuple[Toleration, ...] = ()
    spelt_tolerations: bytes = b""  # JSON, for the allocation to repeat

    def among(self, names: tuple[str, ...]) -> bool:
        """Whether a constraint or config that lists these requests applies."""
        return not names or self.name in names or self.name.partition("/")[0] in names


class Constraint(Struct, frozen=True, gc=False):
    attribute: str
    requests: tuple[str, ...] = ()
    distinct: bool = False


class ClaimSpec(Struct, frozen=True, gc=False, cache_hash=True):
    requests: tuple[tuple[Option, ...], ...] = ()  # each with its alternatives, best first
    constraints: tuple[Constraint, ...] = ()
    configs: tuple[tuple[tuple[str, ...], bytes], ...] = ()  # the requests, and JSON that only the driver reads
    problem: str = ""  # why it could not be read

    @property
    def options(self) -> list[Option]:
        return [option for request in self.requests for option in request]


class Result(Struct, frozen=True, gc=False):
    request: str
    device: DeviceId
    admin: bool = False
    share: Quantities | None = None  # None: the whole device
    awaits: tuple[str, ...] = ()
    fails_on: tuple[str, ...] = ()


class Allocation(Struct, frozen=True, gc=False):
    results: tuple[Result, ...] = ()
    terms: tuple[NodeTerm, ...] | None = None  # a node must match one; None: any node


class Claim(Struct, frozen=True, gc=False):
    spec: ClaimSpec
    allocation: Allocation | None = None
    reserved: frozenset[str] = frozenset()  # the uids of its consumers
    owner: str | None = None  # the uid of the pod that it was made for
    deleting: bool = False
    extended: bool = False  # it stands behind its owner's extended resources
    conditions: frozenset[tuple[DeviceId, str]] = frozenset()  # those that its drivers report to hold


class Cause(StrEnum):
    """The causes of `Code.DEVICE_CLAIM`. Comments say what `Refusal`'s fields hold; `where` is usually the claim."""

    SHORT = "short"  # subject: the class; needed; available: the most that are free, on node `where`; count: nodes
    SHARE = "share"  # as SHORT, in thousandths of a card; zones: the number of cards
    TOO_LARGE = "too large"  # subject: a capacity; needed; available: the most that a device could give
    ABSENT = "absent"  # as SHORT, for nodes that have too few even when all are free; available: the most
    TAINTED = "tainted"  # as ABSENT, for nodes that would have enough but for taints
    CONSTRAINT = "constraint"  # subject: the attributes; count: nodes
    NO_COMBINATION = "no combination"  # count: nodes
    INVALID_POOL = "invalid pool"  # subject: which, and why; count: nodes
    TOO_HARD = "too hard"  # needed: the steps allowed; count: nodes
    ELSEWHERE = "elsewhere"  # count: nodes
    SELECTOR = "selector"  # subject: the error
    NO_CEL = "no CEL"
    INCOMPLETE_POOL = "incomplete pool"  # subject: the pool
    ALL_DIFFER = "all differ"  # subject: the device that breaks a constraint
    TOO_MANY = "too many"  # needed
    CROWDED = "crowded"  # available: the pods that may share it
    UNUSABLE = "unusable"  # subject: why
    PENDING = "pending"  # subject: what has yet to happen
    UNMAPPED = "unmapped"  # subject: the class
    MISSING = "missing"  # subject: kind and name
    UNMEASURED = "unmeasured"  # subject: the counter or capacity; where: the class
