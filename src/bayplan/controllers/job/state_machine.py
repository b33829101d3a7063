"""The states of a queued job, with the transitions, writes and timers of each. docs/job-states.md draws this table.

No state is stored. A job starts as PENDING, and its first observed event takes it to where its Workload says it is.
"""

from collections.abc import Mapping
from enum import StrEnum, auto
from typing import NamedTuple


class State(StrEnum):
    PENDING = auto()  # it waits in its queue, or an obstacle keeps it out
    ASSUMED = auto()  # the scheduler has admitted it, and that is not stored yet
    RESERVED = auto()  # it has quota, and its admission checks run
    ADMITTED = auto()
    EVICTING = auto()  # its eviction is decided, and not stored yet
    EVICTED = auto()  # it keeps its quota until its pods have gone
    RELEASING = auto()  # its admission is gone; pods that outlive it keep their room
    DELETED = auto()  # its job and Workload are gone, and its pods are still on nodes
    FINISHED = auto()


class Event(StrEnum):
    # Decided by bayplan.
    ADMIT = auto()
    EVICT = auto()
    REPRIEVE = auto()  # an eviction that could not be stored is called off
    RELEASE = auto()  # the scheduler takes back the job's quota and nodes
    # Observed in the job and its Workload.
    NO_ADMISSION = auto()
    QUOTA_RESERVED = auto()
    ADMITTED = auto()
    EVICTED = auto()
    DELETED = auto()
    FINISHED = auto()


class Step(StrEnum):
    """A kind of write. The first of a state's steps that has something to write goes next."""

    FINISH = auto()
    UPKEEP = auto()
    SUBMIT = auto()
    RESERVE = auto()
    DEACTIVATE = auto()
    STORE_PLAN = auto()
    ADMIT = auto()
    START_JOB = auto()
    NOTE_READINESS = auto()
    RESIZE = auto()
    RECLAIM = auto()
    EVICT = auto()
    STOP_JOB = auto()
    RELEASE = auto()


class Timer(StrEnum):
    ORPHAN = auto()
    BACKOFF = auto()
    RETENTION = auto()
    GANG = auto()
    PODS_READY = auto()
    TIME_LIMIT = auto()
    OVERSTAY = auto()
    SURPLUS = auto()
    STOP = auto()


class Row(NamedTuple):
    transitions: Mapping[Event, State]
    steps: tuple[Step, ...] = ()
    timers: tuple[Timer, ...] = ()


ALWAYS = (Step.FINISH, Step.UPKEEP)
_WITH_QUOTA = (*ALWAYS, Step.DEACTIVATE, Step.STORE_PLAN)
_WAITING = (Timer.ORPHAN, Timer.RETENTION)
_OVER = (Timer.RETENTION, Timer.STOP)

TABLE: Mapping[State, Row] = {
    State.PENDING: Row(
        {Event.ADMIT: State.ASSUMED, Event.RELEASE: State.PENDING}, (*ALWAYS, Step.SUBMIT), (*_WAITING, Timer.BACKOFF)
    ),
    State.ASSUMED: Row(
        {
            Event.NO_ADMISSION: State.ASSUMED,
            Event.EVICT: State.ASSUMED,  # the admission may be in flight, so the eviction is stored after it
            Event.QUOTA_RESERVED: State.RESERVED,
            Event.ADMITTED: State.ADMITTED,
            Event.RELEASE: State.PENDING,
        },
        (*ALWAYS, Step.SUBMIT, Step.RESERVE),
        _WAITING,
    ),
    State.RESERVED: Row(
        {Event.ADMITTED: State.ADMITTED, Event.EVICT: State.EVICTING, Event.NO_ADMISSION: State.RELEASING},
        (*_WITH_QUOTA, Step.ADMIT),
        (Timer.ORPHAN, Timer.GANG),
    ),
    State.ADMITTED: Row(
        {Event.EVICT: State.EVICTING, Event.NO_ADMISSION: State.RELEASING, Event.FINISHED: State.FINISHED},
        (*_WITH_QUOTA, Step.START_JOB, Step.NOTE_READINESS, Step.RESIZE, Step.RECLAIM),
        (Timer.ORPHAN, Timer.GANG, Timer.PODS_READY, Timer.TIME_LIMIT, Timer.OVERSTAY, Timer.SURPLUS),
    ),
    State.EVICTING: Row(
        {
            Event.EVICT: State.EVICTING,
            Event.QUOTA_RESERVED: State.EVICTING,
            Event.ADMITTED: State.EVICTING,
            Event.EVICTED: State.EVICTED,
            Event.REPRIEVE: State.RESERVED,
            Event.NO_ADMISSION: State.RELEASING,
        },
        (*_WITH_QUOTA, Step.EVICT),
        (Timer.ORPHAN,),
    ),
    State.EVICTED: Row(
        {Event.EVICT: State.EVICTED, Event.NO_ADMISSION: State.RELEASING},
        (*ALWAYS, Step.STOP_JOB, Step.RELEASE),
        (Timer.ORPHAN, Timer.STOP),
    ),
    State.RELEASING: Row(
        {Event.NO_ADMISSION: State.RELEASING, Event.RELEASE: State.PENDING}, (*ALWAYS, Step.SUBMIT), _WAITING
    ),
    State.DELETED: Row({Event.NO_ADMISSION: State.RELEASING, Event.RELEASE: State.DELETED}, (), _OVER),
    State.FINISHED: Row({Event.RELEASE: State.FINISHED}, (), _OVER),
}

FROM_ANY_STATE: Mapping[Event, State] = {
    Event.NO_ADMISSION: State.PENDING,
    Event.QUOTA_RESERVED: State.RESERVED,
    Event.ADMITTED: State.ADMITTED,
    Event.EVICTED: State.EVICTED,
    Event.DELETED: State.DELETED,
    Event.FINISHED: State.FINISHED,
}
"""Where a row is silent. Others write Workloads too, and a watch can skip versions, so no observation is illegal."""


class IllegalTransitionError(Exception):
    """bayplan decided something that the job's state does not allow."""
