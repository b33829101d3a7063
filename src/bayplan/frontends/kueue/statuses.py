"""The statuses of ClusterQueues, LocalQueues and Cohorts."""

from collections.abc import Iterable
from contextlib import suppress
from typing import NamedTuple

from bayplan.frontends.kueue.workloads import WithStatus
from bayplan.model.clock import Millis
from bayplan.model.quantity import CPU, Sums, exact, spell
from bayplan.model.queues import FlavorResource, Queue
from bayplan.objects.conditions import moment
from bayplan.objects.errors import FieldError
from bayplan.objects.meta import Json, Wire, decode_at
from bayplan.objects.resources import ResourceList
from bayplan.objects.times import spell_time


class Health(NamedTuple):
    """An `Active` condition."""

    active: bool
    reason: str
    message: str


class Tally:
    """What a queue's Workloads add up to."""

    def __init__(self) -> None:
        self.pending = self.reserving = self.admitted = 0
        self.reserved: Sums[FlavorResource] = Sums()
        self.used: Sums[FlavorResource] = Sums()


def tally_fields(tally: Tally, pending: int, queue: Queue | None, *, with_borrowed: bool) -> Json:
    def by_flavor(usage: Sums[FlavorResource]) -> list[Json]:
        flavors = ((name, group.resources) for group in (queue.groups if queue else ()) for name in group.flavors)
        return [{"name": name, "resources": resources(usage, name, covered)} for name, covered in flavors]

    def resources(usage: Sums[FlavorResource], flavor: str, names: Iterable[str]) -> list[Json]:
        rows = []
        for name in sorted(names):
            rows.append({"name": name, "total": spell(name, usage[flavor, name])})
            if with_borrowed and queue:
                over = usage[flavor, name] - queue.quotas[flavor, name].nominal if queue.parent else 0
                rows[-1]["borrowed"] = spell(name, max(0, over))
        return rows

    return {
        "pendingWorkloads": pending,
        "reservingWorkloads": tally.reserving,
        "admittedWorkloads": tally.admitted,
        "flavorsReservation": by_flavor(tally.reserved),
        "flavorsUsage": by_flavor(tally.used),
    }


class _Reading(Wire, frozen=True):
    consumed_resources: ResourceList = {}
    last_update: str | None = None


def past_usage_of(local_queue: WithStatus) -> tuple[dict[str, float], Millis] | None:
    """The stored average, and when it was taken."""
    with suppress(FieldError, ValueError, OverflowError):  # a missing reading is a FieldError too
        reading = decode_at(local_queue.status, "fairSharing.admissionFairSharingStatus", _Reading)
        consumed = reading.consumed_resources.items()
        return {name: float(exact(n)) * _per_unit(name) for name, n in consumed}, moment(reading.last_update, "")
    return None


def past_usage_fields(average: dict[str, float], now: Millis) -> Json:
    consumed = {name: f"{amount / _per_unit(name):.3f}".removesuffix(".000") for name, amount in average.items()}
    reading = {"consumedResources": consumed, "lastUpdate": spell_time(now)}
    return {"weightedShare": 0, "admissionFairSharingStatus": reading}


def _per_unit(resource: str) -> int:
    return 1000 if resource == CPU else 1
