"""Reservation objects, as the map and the timeline show them. They name no job, so every caller sees them all."""

from collections.abc import Iterable

from msgspec import Struct

from bayplan.model.booking import Booking
from bayplan.objects.times import spell_time


class BookingRow(Struct):
    name: str
    start: str
    end: str
    queues: tuple[str, ...]  # none for maintenance
    nodes: int


def booking_rows(bookings: Iterable[Booking]) -> list[BookingRow]:
    """The soonest first."""
    return [
        BookingRow(each.name, spell_time(each.start), spell_time(each.end), each.queues, len(each.nodes))
        for each in sorted(bookings, key=lambda each: (each.start, each.name))
    ]
