"""Why something waits, as data. `controllers/explain/wording.py` makes the sentences."""

from enum import StrEnum
from typing import Any

from msgspec import Struct

from bayplan.model.quantity import Amount, from_thousandths

EMPTY_POOL = "EmptyPool"
OF_POD_GROUP = "PodGroup"  # the cause of a `Code.GANG` whose size a PodGroup sets


class Layer(StrEnum):
    QUEUE = "queue"
    QUOTA = "quota"
    NODES = "nodes"
    NUMA = "numa"


class Code(StrEnum):
    """Stable names that users and their programs see. Comments say what `Refusal`'s fields hold."""

    INVALID = "Invalid"  # subject: the problem
    INACTIVE = "Inactive"
    GATED = "SchedulingGated"  # subject: the gates
    JOB_HELD = "JobHeld"  # subject: the kind/name that has the annotation; where: its namespace
    OTHER_SCHEDULER = "OtherScheduler"  # subject: its name; where: ours
    MISSING = "MissingReference"  # subject: kind and name
    QUEUE_INACTIVE = "QueueInactive"  # where: kind and name; subject: why
    NAMESPACE = "NamespaceNotSelected"  # subject: the namespace; where: the queue
    MAX_TIME = "TimeLimitOverMaximum"  # needed: its time limit; available: the maximum; where: the queue
    BEHIND = "BehindInQueue"  # subject: who is ahead; where: their queue
    STARTING = "WaitingForPodsReady"  # subject: an admitted job whose pods are not ready; count: how many such
    BACKOFF = "Backoff"  # subject: until when; count: tries so far; where: why it was evicted
    WRITE_REFUSED = "WriteRefused"  # subject: the API server's answer
    SET_ASIDE = "SetAside"  # subject: the type of the exception that bayplan raised; cause: at which stage
    NOT_ADMITTED = "NotAdmitted"  # subject: the pod's job
    GANG_INCOMPLETE = "GangIncomplete"  # subject: the pod's job; needed, available: pods
    MIN_RESOURCES = "MinResources"  # subject: resource; needed; available on all nodes, at best if not preemptible
    NO_ALLOCATION = "NoSeat"  # subject: the pod's job; needed: its admitted pods; available: those with a node
    REJECTED = "ApplicationRejected"  # subject: the application; where: why
    TIMED_OUT = "ApplicationFailed"  # subject: the application; needed: how long its gang waited

    NOT_COVERED = "ResourceNotCovered"  # subject: resource; needed; where: the queue
    FLAVOR_TAINT = "FlavorTaint"  # subject: the taint
    FLAVOR_SELECTOR = "FlavorSelector"  # subject: the flavor's labels
    FLAVOR_CONFLICT = "FlavorConflict"  # subject: the label; where: the other flavor
    FLAVOR_TOPOLOGY = "FlavorTopology"  # `cause` says which of the racks' rules, and so what the rest hold
    QUOTA = "Quota"  # subject: resource; needed; available now; where: the queue
    QUOTA_LIMIT = "QuotaLimit"  # subject: resource; needed; available at best; where: the queue
    MAXIMUM = "QueueMaximum"  # subject: resource; needed; available now, or at best if not preemptible; where
    CAP = "UserLimit"  # as MAXIMUM; cause: whose limit
    APPLICATIONS = "MaxApplications"  # needed: how many run; available: how many may; where; cause: whose, if anyone's
    RESOURCE_QUOTA = "ResourceQuota"  # where: its namespace/name; `cause` is a `pod_admission.Rule`, and says the rest
    LIMIT_RANGE = "LimitRange"  # likewise
    PREEMPTING = "WaitingForVictims"  # subject: who; count
    PREEMPTION_GATED = "PreemptionGated"  # subject: the gate; count: the victims that it would have
    HELD = "RoomHeld"  # subject: for whom; available: milliseconds until then; needed: our time limit, or -1

    NO_NODES = "NoNodes"
    CORDONED = "Cordoned"  # count: nodes, as in all of this group
    TAINT = "Taint"  # subject: the taint
    NODE_SELECTOR = "NodeSelector"  # subject: what is asked for; cause: EMPTY_POOL if that is only the flavor's labels
    RESOURCES = "Resources"  # subject: resource; needed; available: the most that is free, on node `where`
    NODE_SIZE = "NodeSize"  # as RESOURCES, for nodes too small even when empty; available: the largest
    HOST_PORT = "HostPort"  # subject: the port
    POD_AFFINITY = "PodAffinity"  # subject: the topology key
    POD_ANTI_AFFINITY = "PodAntiAffinity"  # subject: the topology key
    SPREAD = "TopologySpread"  # subject: the topology key; needed: the skew allowed
    VOLUME_CLAIM = "VolumeClaim"  # `cause` says which of the volumes' rules, and so what the rest hold
    DEVICE_CLAIM = "DeviceClaim"  # likewise for devices
    VIRTUAL_GPU = "VirtualGPU"  # for HAMi's cards
    TOPOLOGY = "Topology"  # and for racks
    EXCLUSIVE = "ExclusiveTopology"  # subject: the label; needed, available: domains; count: pods in each
    GANG = "GangDoesNotFit"  # subject: pod set; needed, available: pods; count: pods of set `where` with which it would
    # subject: a Reservation; where: its queues; available: milliseconds to its start; cause: its end; needed: as HELD
    BOOKED = "NodesReserved"
    FRAGMENTED = "MovesWouldHelp"  # subject: the first of the jobs that would have to be movable; count: all of them
    NO_QUEUE = "NoQueue"  # it may not evict the queued work in its way; subject: its namespace
    NOT_GROWING = "PoolDidNotGrow"  # subject: why; available: the time until which the flavor counts as fixed
    SEARCH_LIMIT = "SearchLimit"  # subject: what was sought; needed: pods; not preemptible if it may never fit

    NUMA = "NUMA"  # subject: resource; needed; zones: free in each NUMA node of node `where`; count: nodes
    KUBELET = "KubeletWouldReject"  # subject: the kubelet's reason and message; where: a node; count: nodes
    # For these two, `cause` names the init containers without which the pod would fit.

    @property
    def layer(self) -> Layer:
        return _LAYERS[self]


def _layers() -> dict[Code, Layer]:
    starts = {
        Code.INVALID: Layer.QUEUE,
        Code.NOT_COVERED: Layer.QUOTA,
        Code.NO_NODES: Layer.NODES,
        Code.NUMA: Layer.NUMA,
    }
    layer = Layer.QUEUE
    return {code: (layer := starts.get(code, layer)) for code in Code}


_LAYERS = _layers()


ESTIMATED = "Estimated"
"""The cause of a `Code.HELD` whose reservation rests on estimates."""


class Refusal(Struct, frozen=True):
    """One reason for waiting. What each field holds depends on `code`."""

    code: Code
    subject: str = ""
    needed: int = 0
    available: int = 0
    count: int = 0
    where: str = ""
    flavor: str = ""
    cause: str = ""  # one of several under the same code
    zones: tuple[int, ...] = ()
    after: int = 0  # how many pods of the same gang had been placed when this one was refused
    recorded: str = ""  # its sentence, where it was read back from a status and the numbers are gone
    moot: bool = False  # lifting it would not help, so it has no remedy
    preemptible: bool = False  # it comes from other work, so that work ending or being evicted could lift it
    thousandths: bool = False  # `needed` and `available` are in thousandths, as quota for shares of cards is

    @property
    def amounts(self) -> tuple[Amount, Amount]:
        """`needed` and `available`, where those are amounts of the resource `subject`."""
        if self.thousandths:
            return from_thousandths(self.needed), from_thousandths(self.available)
        return self.needed, self.available


def quota_refusal(code: Code, resource: str, needed: Amount, available: Amount = 0, **more: Any) -> Refusal:
    if needed.denominator == available.denominator == 1:
        return Refusal(code, resource, int(needed), int(available), **more)
    return Refusal(code, resource, int(needed * 1000), int(available * 1000), thousandths=True, **more)
