"""What is kept of a Workload or a pod, and how each state that is seen of it adds to that.

Times come from the object wherever it has them, so seeing a state twice, or from two recorders, changes nothing.
"""

from collections.abc import Iterable
from enum import StrEnum

from msgspec import Struct
from msgspec.structs import replace

from bayplan.model.cards import gpus_in
from bayplan.model.clock import SECOND, Millis
from bayplan.model.pod import Pod
from bayplan.model.quantity import CPU, MEMORY, as_number
from bayplan.objects.meta import Json

_LARGEST = 2**62  # a database's integers have 64 bits
_LONGEST_NAME = 512
_MOST_EVICTIONS = 10_000  # of one record


class Outcome(StrEnum):
    """How a record or a run ended."""

    SUCCEEDED = "succeeded"
    FAILED = "failed"
    EVICTED = "evicted"
    RESIZED = "resized"  # it goes on at another size, in the next run or Workload
    DELETED = "deleted"
    VANISHED = "vanished"  # it was deleted while nothing recorded


class Size(Struct, frozen=True, gc=False):
    """Totals over the pods."""

    pods: int = 0
    gpus: float = 0  # to a thousandth
    millicores: int = 0
    memory: int = 0


class PodSet(Struct, frozen=True, gc=False, omit_defaults=True):
    count: int
    requests: dict[str, int]  # of each pod
    placement: Json = {}  # the nodeSelector, tolerations and node affinity, as in a pod's spec
    gpus: float | None = None  # of each pod, where it has shares of cards or claimed ones that `requests` misstate


class Description(Struct, frozen=True, gc=False, kw_only=True):
    source: str  # Workload or Pod
    job: str  # equal in all the records of one job
    owner: str  # the uid of the object that it was made for
    namespace: str
    name: str  # the job's
    user: str  # empty where no webhook recorded one
    queue: str  # the ClusterQueue, or a front end's queue
    asked_queue: str  # the LocalQueue, or the queue that a pod names
    priority: int
    time_limit: Millis | None
    submitted: Millis
    shape: tuple[PodSet, ...]


class State(Struct, frozen=True, gc=False, kw_only=True):
    """What an object's status says. A time is 0 where it says nothing."""

    started: Millis = 0  # the present or final run
    granted: Size = Size()  # at its start
    held: Size = Size()  # less the pods that have finished or been scaled away
    released: Millis = 0  # the end of its last run, while it waits again
    requeued: Millis = 0
    past: Millis = 0  # the length of all its earlier runs
    evictions: int = 0
    evicted: Millis = 0  # while that eviction stands
    reason: str = ""  # of the latest eviction
    ended: Millis = 0
    outcome: str = ""
    deleted: Millis = 0


class Sharer(Struct, frozen=True, gc=False):
    """A pod set whose GPUs may be claimed or shared."""

    pod_set: int
    pod: Pod
    granted: int  # pods, as in `State`
    held: int


class Sighting(Struct, frozen=True, gc=False):
    uid: str
    version: int  # the resource version
    description: Description
    state: State
    counts: tuple[tuple[int, int], ...] = ()  # by pod set of a Workload, the pods granted and held
    sharers: tuple[Sharer, ...] = ()
    volcano_group: str = ""  # the name of a pod's PodGroup there, which names its queue


class Run(Struct, frozen=True, gc=False):
    started: Millis
    size: Size
    ended: Millis | None = None
    outcome: str = ""
    estimated: bool = False  # its start or end fell where nothing recorded, and the object no longer shows it


class Eviction(Struct, frozen=True, gc=False):
    at: Millis
    reason: str


class Record(Struct, frozen=True, gc=False):
    uid: str
    version: int
    description: Description
    admitted: Millis = 0  # `State.started`, as last seen
    past: Millis = 0  # `State.past`, as last seen
    ended: Millis | None = None
    outcome: str = ""
    runs: tuple[Run, ...] = ()
    evictions: tuple[Eviction, ...] = ()

    @property
    def running(self) -> bool:
        return bool(self.runs) and self.runs[-1].ended is None


def storable(text: str) -> str:
    """Free text from an annotation. PostgreSQL stores no NUL, and indexes no long value."""
    return text[:_LONGEST_NAME].replace("\0", "\ufffd")


def size_of(pod_sets: Iterable[PodSet]) -> Size:
    pods = millicores = memory = 0
    gpus = 0.0
    for each in pod_sets:
        pods += each.count
        gpus += each.count * gpus_of(each)
        millicores += each.count * each.requests.get(CPU, 0)
        memory += each.count * each.requests.get(MEMORY, 0)
    return Size(min(pods, _LARGEST), min(round(gpus, 3), _LARGEST), min(millicores, _LARGEST), min(memory, _LARGEST))


def gpus_of(pod_set: PodSet) -> float:
    """Of each pod."""
    return as_number(gpus_in(pod_set.requests.items())) if pod_set.gpus is None else pod_set.gpus


def updated(old: Record | None, seen: Sighting, now: Millis) -> Record:
    """The record with one more state of its object, which was seen at `now`."""
    record, state = old or Record(seen.uid, 0, seen.description), seen.state
    if record.outcome == Outcome.VANISHED and seen.version >= record.version:
        record = _reopened(record)
    if record.ended is not None or seen.version <= record.version:
        return record
    record = _with_past_runs(_with_evictions(record, state), state)
    if state.started and not record.running:
        record = replace(record, runs=(*record.runs, Run(state.started, state.granted)))
    if record.running and not state.ended and state.held != record.runs[-1].size:
        record = _resized(record, state.held, now)
    description = _described(record, seen.description)
    record = replace(record, version=seen.version, description=description, admitted=state.started, past=state.past)
    return closed(record, state.ended, state.outcome, evicted=bool(state.evicted)) if state.ended else record


def deleted(record: Record, last: State, now: Millis) -> Record:
    """The record once its object's deletion has been seen."""
    if record.ended is not None:
        return record
    return closed(record, min(last.deleted or now, now), Outcome.DELETED, evicted=bool(last.evicted))


def closed(record: Record, at: Millis, outcome: str, *, evicted: bool = False) -> Record:
    if record.running:
        how = Outcome.EVICTED if evicted and outcome != Outcome.SUCCEEDED else outcome
        record = _run_ended(record, at, how, estimated=outcome == Outcome.VANISHED)
    return replace(record, ended=max(at, _latest(record)), outcome=outcome)


def _latest(record: Record) -> Millis:
    return (record.runs[-1].ended or record.runs[-1].started) if record.runs else record.description.submitted


def _run_ended(record: Record, at: Millis, outcome: str, *, estimated: bool = False) -> Record:
    *before, run = record.runs
    return replace(record, runs=(*before, Run(run.started, run.size, max(at, run.started), outcome, estimated)))


def _reopened(record: Record) -> Record:
    """It was taken for gone, but is there, or another recorder saw its end."""
    runs = tuple(Run(run.started, run.size) if run.outcome == Outcome.VANISHED else run for run in record.runs)
    return replace(record, ended=None, outcome="", runs=runs)


def _described(record: Record, new: Description) -> Description:
    """A job that has run keeps its queue, whatever is edited or deleted later."""
    old = record.description
    settled = record.runs and old.queue and not (new.source == "Workload" and new.queue and record.running)
    queue, submitted = old.queue if settled else new.queue or old.queue, min(old.submitted, new.submitted)
    return replace(new, user=old.user or new.user, queue=queue, submitted=submitted)


def _with_evictions(record: Record, state: State) -> Record:
    known = record.evictions
    # Older versions of Kueue keep no count, and have only the condition.
    uncounted = not state.evictions and state.evicted > (known[-1].at if known else 0)
    new = min(state.evictions, _MOST_EVICTIONS) - len(known) if state.evictions else int(uncounted)
    at = state.evicted or max(state.released or state.requeued or state.started, _latest(record))
    return replace(record, evictions=(*known, *[Eviction(at, state.reason)] * new)) if new > 0 else record


def _with_past_runs(record: Record, state: State) -> Record:
    """Ends a run that is over, and adds one for the time that the object ran unseen."""
    unseen = max(0, state.past - record.past)
    if record.running and (state.started != record.admitted or unseen):
        since = record.admitted
        single = sum(each.at >= since for each in record.evictions) <= 1
        if state.released and (single or not unseen):
            return _run_ended(record, state.released, Outcome.EVICTED, estimated=not single)
        if unseen:  # several runs are kept as one, since only their total is known
            return _run_ended(record, since + unseen, Outcome.EVICTED, estimated=not single)
        end = state.requeued if since <= state.requeued <= state.started else state.started
        return _run_ended(record, end or state.ended, Outcome.EVICTED, estimated=True)
    if unseen:
        end = state.released or state.requeued or state.started
        start = max(end - unseen, _latest(record))
        exact = bool(state.released) and len(record.evictions) == 1
        size = size_of(record.description.shape)
        return replace(record, runs=(*record.runs, Run(start, size, start + unseen, Outcome.EVICTED, not exact)))
    return record


def _resized(record: Record, size: Size, now: Millis) -> Record:
    """No object dates a change of size. Like the times that objects do have, it is kept in whole seconds."""
    *before, run = record.runs
    at = now // SECOND * SECOND
    if at <= run.started:
        return replace(record, runs=(*before, replace(run, size=size)))
    record = _run_ended(record, at, Outcome.RESIZED)
    return replace(record, runs=(*record.runs, Run(at, size)))
