"""How a run ended. It is kept for people to read, and no decision depends on it."""

from enum import StrEnum

from msgspec import Struct

from bayplan.model.clock import Millis

DELETED, TIME_LIMIT = "Deleted", "TimeLimit"
"""Reasons for which a run is stopped, beside those of evictions."""


class End(StrEnum):
    ENDED = "ended"  # by itself, and with no failure
    FAILED = "failed"
    STOPPED = "stopped"  # by an eviction, its deletion or its time limit


class Ending(Struct, frozen=True, gc=False):
    how: End
    reason: str = ""
    message: str = ""
    preemptor: str = ""  # the uid of the job that it was evicted for
    kind: str = ""  # of the object that its user made
    queued_at: Millis | None = None  # when its wait for this run began
    nodes: tuple[str, ...] = ()


def outcome_ending(reason: str, message: str, *, timed_out: bool = False) -> Ending:
    """For work that its own controller or kubelet has ended. `reason` is Succeeded, or a failure."""
    if timed_out:
        return Ending(End.STOPPED, TIME_LIMIT, message)
    return Ending(End.ENDED if reason == "Succeeded" else End.FAILED, reason, message)
