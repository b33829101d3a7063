"""A simulation's figures. Times are in seconds; amounts are in cores, bytes or devices."""

from msgspec import Struct

from bayplan.controllers.explain.answers import Reason
from bayplan.objects.meta import Json


class Waits(Struct, frozen=True, kw_only=True):
    """From submission to first start, by nearest rank, over the jobs that the simulation started."""

    p50: float
    p90: float
    p99: float
    longest: float


class Use(Struct, frozen=True, kw_only=True):
    resource: str
    capacity: float  # a queue's nominal quota; in the total, what the nodes have, or with no nodes all quota
    mean: float
    peak: float
    borrowed: float  # the mean above nominal quota, flavor by flavor
    lost: float  # amount x seconds, in runs that were evicted
    timeline: tuple[float, ...]  # the mean in each of equal parts of the whole time


class QueueReport(Struct, frozen=True, kw_only=True):
    name: str
    jobs: int  # a pod with no queue counts as one
    started: int
    backfilled: int  # started ahead of an earlier job of the same queue and priority that started later
    evictions: int
    waits: Waits | None
    usage: tuple[Use, ...]  # GPUs and other devices first, then CPU, then the rest
    waiting: tuple[float, ...]  # how many jobs waited, in the parts of `Use.timeline`


class JobReport(Struct, frozen=True, kw_only=True):
    kind: str
    namespace: str
    name: str
    user: str  # the one that the webhook recorded, or else the namespace
    queue: str
    priority: int
    pods: int
    gpus: float  # these three are what it asked for, over all its pods. A share of a card is a fraction
    cpus: float
    memory: int
    limit: float | None
    state: str  # running, finished, waiting, never (it cannot start), expired (it ended before it started), stopped
    submitted: float  # below 0 for what waited before time 0
    started: float | None
    ended: float | None
    wait: float | None  # until its first start; None if it never started, or already ran in the input
    run_time: float | None  # of its last run, so far
    evictions: int
    reasons: tuple[Reason, ...]  # why it waits at the end
    recorded_wait: float | None = None  # these two are what its trace says
    recorded_queue: str = ""


class WaitGroup(Struct, frozen=True, kw_only=True):
    """A trace's recorded waits beside the simulated ones, over the group's jobs that have both."""

    by: str  # all, queue, user or size
    name: str
    jobs: int
    recorded: Waits
    simulated: Waits
    recorded_mean: float
    simulated_mean: float


class Snapshot(Struct, frozen=True, kw_only=True):
    at: float
    running: int
    waiting: int
    objects: tuple[Json, ...]  # as a cluster would hold them; empty unless asked for


class Report(Struct, frozen=True, kw_only=True):
    duration: float
    nodes: int  # with none, quota alone decided
    total: QueueReport
    queues: tuple[QueueReport, ...]  # by name
    jobs: tuple[JobReport, ...]
    origin: float = 0  # time 0 on a trace's own clock
    recorded: tuple[WaitGroup, ...] = ()
    snapshots: tuple[Snapshot, ...] = ()
    notes: tuple[str, ...] = ()
    alternative: "Report | None" = None  # the same jobs with the changes to compare
