"""Keeps the engine's bookings in step with the Reservations, the nodes and the clock, and clears booked nodes."""

from collections.abc import Iterator, Mapping
from typing import Protocol

import msgspec

from bayplan.controllers import writes
from bayplan.controllers.bookings.choosing import Claim, choose
from bayplan.controllers.context import Context
from bayplan.controllers.outbox import Lane, Subject
from bayplan.controllers.pod.state import FOR_A_BOOKING
from bayplan.controllers.registry import Registry
from bayplan.controllers.writes import Write
from bayplan.frontends.bookings import (
    MOST_BOOKINGS,
    MOST_LISTED,
    READY,
    BookingPhase,
    Conflict,
    Requeue,
    StoredReservation,
    Trouble,
    cut_short_by,
    phase_of,
    purpose,
)
from bayplan.frontends.kueue.time_limits import NODE_RESERVED
from bayplan.frontends.kueue.workload_status import Eviction
from bayplan.model.booking import Booking
from bayplan.model.clock import SECOND, Millis
from bayplan.model.keys import job_key
from bayplan.objects import kinds
from bayplan.objects.conditions import set_condition
from bayplan.objects.meta import Json, Kind, Meta
from bayplan.objects.words import listed, nodes
from bayplan.scheduler.view import RunView

REFRESH = 5 * SECOND
"""The least time between two looks at who is on a booking's nodes, for its status."""


class Stoppable(Protocol):
    """A job that has no API object."""

    def evict(self, *, cut_short: bool = False) -> None: ...


class Reservation(Subject):
    """One object. What it has is stored in its status at once, and read from there after a restart."""

    def __init__(self, owner: "Bookings", stored: StoredReservation) -> None:
        super().__init__()
        self._owner, self._context = owner, owner.context
        self.stored = stored
        self.phase: str = stored.status.get("phase", "")
        self.nodes: list[str] = stored.status.get("nodes", [])
        self.booking: Booking | None = None  # None once it has ended, and if it is invalid
        self.conflicts: list[Conflict] = []
        self.stale = True  # its status may be out of date
        self._look_at: Millis = 0

    @property
    def about(self) -> tuple[Kind, Meta]:
        return kinds.RESERVATION, self.stored.metadata

    @property
    def _unstored(self) -> bool:
        status = self.stored.status
        return (status.get("phase"), status.get("nodes", [])) != (self.phase, self.nodes)

    def sync(self) -> Lane | None:
        if self._unstored:
            return Lane.UNDER_WAY
        due = self.stale and (self._context.snapshot or self._context.reached(self, self._look_at))
        return Lane.STATUS if due else None

    def next_write(self) -> Write | None:
        return self.next_chore() if self._unstored else None

    def next_chore(self) -> Write | None:
        if self._owner.known.get(self.stored.metadata.name) is not self or self._owner.due:
            return None
        self.stale, self._look_at = False, self._context.now + REFRESH
        status = self.status()
        if self.phase == BookingPhase.ACTIVE and status.get("requeues"):  # such as a job that was set aside till now
            self._owner.uncleared = True
            self._context.touch(self._owner)
        if status == self.stored.status:
            return None
        return writes.replace_status(kinds.RESERVATION, self.stored.metadata, status)

    def failed(self, write: Write, failure: writes.Failure) -> None:
        self.stale = True

    def status(self) -> Json:
        booking, stored = self.booking, self.stored
        requeues = self._owner.requeues(booking) if booking else []
        conflicts = [*self.conflicts, *(self._owner.strangers(booking) if booking else ())]
        status: Json = {"phase": str(self.phase), "nodeCount": len(self.nodes), "requeueCount": len(requeues)}
        lists = {
            "nodes": self.nodes,
            "requeues": msgspec.to_builtins(requeues[:MOST_LISTED]),
            "conflicts": [{"reason": str(reason), "message": message} for reason, message in conflicts[:MOST_LISTED]],
        }
        status |= {name: items for name, items in lists.items() if items}
        if conflicts:
            ready = False, str(conflicts[0].reason), conflicts[0].message
        elif booking:
            ready = True, "Reserved", f"{nodes(len(self.nodes), 'is', 'are')} reserved for {purpose(booking.queues)}"
        else:
            ready = False, "Ended", "It has ended, and can be deleted"
        status["conditions"] = stored.status.get("conditions", [])
        set_condition(status, READY, *ready, self._context.now // SECOND * SECOND, stored.metadata.generation)
        return status


class Bookings(Subject):
    """Its alarm rings whenever a booking's lead time begins, it starts, or it ends."""

    def __init__(self, context: Context, registry: Registry) -> None:
        super().__init__()
        self.context = context
        self._registry = registry
        self._view = context.view
        self.known: dict[str, Reservation] = {}
        self.due = False  # nodes must be chosen again
        self.uncleared = False  # an active booking's nodes may have other work on them
        self.next_turn: Millis | None = None  # when the next booking changes its phase
        self._seen = -1  # the version of the cache that the statuses were last marked stale for

    def put(self, name: str, stored: StoredReservation | None) -> None:
        old = self.known.get(name)
        if not stored:
            self.known.pop(name, None)
        elif old and old.stored.metadata.uid == stored.metadata.uid:
            before, old.stored = old.stored, stored
            self.context.touch(old)
            if (before.request, before.problem) == (stored.request, stored.problem):
                old.stale = True
                return
        else:
            self.known[name] = Reservation(self, stored)
        self.due = True
        self.context.touch(self)

    def cluster_changed(self) -> None:
        """Nodes or queues have."""
        if self.next_turn is not None:
            self.due = True
            self.context.touch(self)

    def sync(self) -> None:
        if self.next_turn is not None and self.context.reached(self, self.next_turn):
            self.due = True

    def choose_nodes(self) -> None:
        """Call once all that was observed is in the engine, since the choice depends on what runs where."""
        context, self.due, self.uncleared = self.context, False, True
        claims: dict[Reservation, Claim] = {}
        for each in sorted(self.known.values(), key=_seniority):
            request, before = each.stored.request, each.phase
            each.booking, each.conflicts, each.stale = None, [], True
            each.phase = phase_of(request.booking, context.now) if request else BookingPhase.INVALID
            if request and each.phase != BookingPhase.ENDED and len(claims) < MOST_BOOKINGS:
                claims[each] = Claim(request, each.nodes, may_swap=each.phase != before)
            elif each.phase != BookingPhase.ENDED:
                problem = each.stored.problem or f"it is past the limit of {MOST_BOOKINGS} that have not ended"
                each.phase, each.nodes, each.conflicts = BookingPhase.INVALID, [], [Conflict(Trouble.INVALID, problem)]
            context.touch(each)
        choose(self._view, list(claims.values()))
        for each, claim in claims.items():
            each.booking, each.nodes, each.conflicts = claim.booking, sorted(claim.nodes), claim.conflicts
            self._warn(each)
        bookings = tuple(each.booking for each in claims if each.booking)
        context.engine.set_bookings(tuple(each for each in bookings if each.nodes))
        turns = (at for each in bookings for at in (each.start - each.lead, each.start, each.end) if at > context.now)
        self.next_turn = min(turns, default=None)
        context.touch(self)

    def _warn(self, reservation: Reservation) -> None:
        """Of conflicts that its status does not have yet."""
        said = reservation.stored.status.get("conflicts")
        for reason, message in reservation.conflicts:
            if self.context.snapshot or not (said and {"reason": reason, "message": message} in said):
                self.context.warn(*reservation.about, message)

    def review(self, direct: Mapping[str, Stoppable]) -> None:
        """Evict what is left on the nodes of active bookings, and mark the statuses that may have changed."""
        if self.uncleared:
            self.uncleared = False
            for booking in self._view.bookings:
                for run in self._to_requeue(booking) if booking.start <= self.context.now else ():
                    self._evict(run.workload.key, cut_short_by(booking), direct)
        if self._seen != self._view.version:
            self._seen = self._view.version
            for each in self.known.values():
                if each.booking and not each.stale:
                    each.stale = True
                    self.context.touch(each)

    def _to_requeue(self, booking: Booking) -> Iterator[RunView]:
        """A pod that put itself on the node is left alone, as its controller would only put the next one there."""
        for run in self._view.in_the_way(booking):
            pod = self._registry.pods.get(run.workload.key)
            if not (pod and pod.uninvited and pod.facts.created >= booking.start):
                yield run

    def _evict(self, key: str, why: str, direct: Mapping[str, Stoppable]) -> None:
        registry, key = self._registry, job_key(key)
        if key in self._view.set_aside or not self.context.engine.cut_short(key):
            return
        if key in direct:
            direct[key].evict(cut_short=True)
        elif job := registry.jobs.get(key):
            job.evict(Eviction(NODE_RESERVED, why))
        else:
            (registry.gang(key) or registry.pods[key]).evict(why, FOR_A_BOOKING)

    def requeues(self, booking: Booking) -> list[Requeue]:
        found = {}
        for run in self._to_requeue(booking):
            workload, job = run.workload, self._registry.jobs.get(key := job_key(run.workload.key))
            deleted = workload.is_pod or bool(workload.gang_kind)
            kind = job.identity[0].name if job else "Pod" if workload.is_pod else workload.gang_kind or "Job"
            deleted |= bool(job and job.job and job.job.waits_with_pods)
            namespace, _, name = workload.name.partition("/")
            found[key] = Requeue(kind, namespace, name, sum(run.sizes), run.admission.queue, deleted)
        return sorted(found.values(), key=lambda each: (each.namespace, each.name))

    def strangers(self, booking: Booking) -> list[Conflict]:
        """bayplan cannot keep another scheduler's pods off a node, so it names them and evicts none."""
        view = self._view
        runs = (view.runs.get(alloc.owner) for node in booking.nodes for alloc in view.allocations_on(node))
        names = sorted(run.workload.name for run in runs if run and run.workload.foreign and not run.workload.resident)
        message = f"another scheduler has put pods on its nodes, and bayplan leaves them: {names and listed(names)}"
        return [Conflict(Trouble.OTHER_SCHEDULER, message)] if names else []


def _seniority(reservation: Reservation) -> tuple[str, str]:
    meta = reservation.stored.metadata
    return meta.creation_timestamp or "", meta.name
