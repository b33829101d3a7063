"""What a Reservation would cost whom, worked out on a snapshot before it is applied."""

from typing import NamedTuple

import msgspec

from bayplan.controllers.controller import Controller
from bayplan.frontends.bookings import Conflict, Requeue
from bayplan.model.clock import Millis
from bayplan.objects import kinds
from bayplan.objects.bodies import name_of
from bayplan.objects.meta import Json
from bayplan.objects.times import spell_time


class Delay(NamedTuple):
    """A waiting workload whose forecast start is later with the Reservation."""

    name: str
    queue: str
    before: Millis
    after: Millis | None  # None: unknown


class Cost(NamedTuple):
    nodes: list[str]
    requeues: list[Requeue]
    delays: list[Delay]  # the longest first
    conflicts: list[Conflict]


def cost_of(controller: Controller, body: Json) -> Cost:
    """The controller has the Reservation afterwards. One of the same name is edited, and so keeps its nodes."""
    view, name = controller.engine.view, name_of(body)
    waiting = {each.key: each for each in view.pending()}
    before = view.forecasts(list(waiting))
    # Of Reservations that are as old, the first by name goes first. This one must be the newest.
    meta: Json = {"name": name, "uid": name, "creationTimestamp": spell_time(view.now + 1000), "resourceVersion": "0"}
    if old := controller.bookings.known.get(name):
        meta |= {"uid": old.stored.metadata.uid, "creationTimestamp": old.stored.metadata.creation_timestamp}
    controller.intake.changed(kinds.RESERVATION, msgspec.json.encode(body | {"metadata": meta}))
    controller.load()
    delays = [
        Delay(waiting[key].name, view.queue_name(waiting[key]), start, after.start)
        for key, after in view.forecasts(list(waiting)).items()
        if (start := before[key].start) is not None and (after.start is None or after.start > start)
    ]
    delays.sort(key=lambda each: (each.after is not None, each.before - (each.after or 0), each.name))
    made, bookings = controller.bookings.known[name], controller.bookings
    if not (booking := made.booking):
        return Cost([], [], delays, made.conflicts)
    return Cost(made.nodes, bookings.requeues(booking), delays, [*made.conflicts, *bookings.strangers(booking)])
