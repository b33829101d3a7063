"""The `Reservation` object: reading it, and spelling its status. In the code it is a booking."""

from enum import StrEnum
from typing import Annotated, NamedTuple

import msgspec
from msgspec import Struct, field

from bayplan.model.booking import Booking
from bayplan.model.clock import SECOND, Millis
from bayplan.objects.conditions import moment
from bayplan.objects.errors import FieldError
from bayplan.objects.meta import Condition, Encoded, Json, Meta, Object, Wire, decode_at
from bayplan.objects.strict import DurationWithDays, StrictWire, decode_strictly, duration_at
from bayplan.objects.times import spell_time
from bayplan.objects.words import listed

READY = "Ready"
MOST_BOOKINGS = 256
"""That have not ended. The oldest count."""

MOST_LISTED = 100
"""Jobs, and conflicts, in one status."""

_Time = Annotated[str, msgspec.Meta(extra_json_schema={"format": "date-time"})]
_Text = Annotated[str, msgspec.Meta(max_length=253)]


class ReservationSpec(StrictWire, frozen=True):
    start: _Time
    end: _Time
    node_selector: Annotated[dict[str, _Text], msgspec.Meta(max_length=16)] = field(default_factory=dict)
    nodes: Annotated[int, msgspec.Meta(ge=1, le=1_000_000)] | None = None
    cluster_queues: Annotated[tuple[_Text, ...], msgspec.Meta(max_length=64)] = ()
    lead: DurationWithDays = "24h"


class _Reservation(Object, frozen=True, kw_only=True):
    spec: ReservationSpec


class _Status(Wire, frozen=True):
    phase: str = ""
    nodes: tuple[str, ...] = ()
    conditions: tuple[Condition, ...] = ()


class BookingPhase(StrEnum):
    PENDING = "Pending"
    DRAINING = "Draining"  # within the lead time
    ACTIVE = "Active"
    ENDED = "Ended"
    INVALID = "Invalid"


class Trouble(StrEnum):
    """The reasons for which a Reservation is not `Ready`."""

    INVALID = "Invalid"
    UNKNOWN_QUEUE = "UnknownQueue"
    NO_NODES = "NoMatchingNodes"
    OVERLAP = "Overlap"
    TOO_FEW_NODES = "TooFewNodes"
    OTHER_SCHEDULER = "OtherScheduler"


class Conflict(NamedTuple):
    reason: Trouble
    message: str


class Request(Struct, frozen=True):
    """What a Reservation asks for."""

    booking: Booking  # with no nodes yet
    selector: dict[str, str]
    count: int | None  # None: all that match


class StoredReservation(Struct, frozen=True):
    metadata: Meta
    request: Request | None  # None if its spec cannot be read
    problem: str = ""
    status: Json = {}


class Requeue(Struct, frozen=True, rename="camel", omit_defaults=True):
    """Work that is cut short at a booking's start."""

    kind: str
    namespace: str
    name: str
    pods: int
    queue: str | None = None
    deleted: bool = False  # a pod cannot wait again: it is deleted, and only its controller can make another


def read_reservation(data: Encoded) -> StoredReservation:
    """Raises FieldError."""
    given = decode_strictly(data, _Reservation)
    spec = given.spec
    start, end = _moment(spec.start, "spec.start"), _moment(spec.end, "spec.end")
    if end <= start:
        raise FieldError("spec.end", f"must be after the start, {spell_time(start)}")
    queues = tuple(dict.fromkeys(spec.cluster_queues))
    booking = Booking(given.metadata.name, start, end, duration_at("spec.lead", spec.lead), queues)
    return StoredReservation(given.metadata, Request(booking, spec.node_selector, spec.nodes), "", _status_of(data))


def read_invalid_reservation(data: Encoded, error: FieldError) -> StoredReservation:
    """It books nothing, and its status says why. Raises FieldError."""
    return StoredReservation(decode_strictly(data, Object).metadata, None, str(error), _status_of(data))


def _moment(text: str, where: str) -> Millis:
    if not text:
        raise FieldError(where, "is required")
    return moment(text.upper(), where) // SECOND * SECOND  # RFC 3339 allows a lower-case t and z


def _status_of(data: Encoded) -> Json:
    """A status that bayplan could not have written counts as none, and is written anew."""
    try:
        decode_at(data, "status", _Status, _Status())
        return decode_at(data, "status", Json, {})
    except FieldError:
        return {}


def phase_of(booking: Booking, now: Millis) -> BookingPhase:
    if now >= booking.start:
        return BookingPhase.ENDED if now >= booking.end else BookingPhase.ACTIVE
    return BookingPhase.DRAINING if now >= booking.start - booking.lead else BookingPhase.PENDING


def purpose(queues: tuple[str, ...]) -> str:
    return f"queue{'s' * (len(queues) > 1)} {listed(queues)}" if queues else "maintenance"


def cut_short_by(booking: Booking) -> str:
    """What a job or pod is told."""
    until = spell_time(booking.end)
    return f"Reservation {booking.name} has a node that it ran on, for {purpose(booking.queues)}, until {until}"
