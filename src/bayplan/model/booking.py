"""Nodes that are booked by date. Users write a booking as a `Reservation` object."""

from msgspec import Struct

from bayplan.model.clock import Millis


class Booking(Struct, frozen=True, cache_hash=True):
    name: str
    start: Millis
    end: Millis
    lead: Millis  # for this long before the start, work with no time limit is kept off
    queues: tuple[str, ...] = ()  # those that may use the nodes; none for maintenance
    nodes: frozenset[str] = frozenset()

    def is_for(self, queue: str | None, *, nested: bool) -> bool:
        """Whether the queue may use the nodes. `nested`: its name is a path, so naming a parent names it too."""
        return queue in self.queues or bool(nested and queue and any(queue.startswith(f"{q}.") for q in self.queues))

    def closes(self, limit: Millis | None) -> Millis:
        """The first moment at which other work with this time limit may no longer start on the nodes."""
        return self.start - self.lead if limit is None else min(self.start, self.start - limit + 1)

    def meets(self, moment: Millis, limit: Millis | None) -> bool:
        """Whether work with this time limit that starts at this moment counts as running into the booking."""
        return self.closes(limit) <= moment < self.end

    def overlaps(self, other: "Booking") -> bool:
        return self.start < other.end and other.start < self.end
