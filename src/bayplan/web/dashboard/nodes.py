"""The map, from racks down to NUMA nodes, and one node with all that is on it."""

from collections import defaultdict
from collections.abc import Iterable
from http import HTTPStatus
from itertools import groupby

from msgspec import Struct

from bayplan.controllers.explain.steps import Steps, batches
from bayplan.kube.callers import Refused
from bayplan.model.numa import Report
from bayplan.model.pod import Pod
from bayplan.model.quantity import CPU, PODS, units
from bayplan.objects.times import spell_time
from bayplan.plugins.numa.objects.reports import zone_resources
from bayplan.scheduler.view import AllocationView, ReservationView, View
from bayplan.web.dashboard.asking import Query
from bayplan.web.dashboard.floor import Floor, Spot, load_of
from bayplan.web.view import Viewer

MOST_WITH_ZONES = 128  # nodes in one answer


class Stock(Struct, omit_defaults=True):
    size: float
    used: float
    held: float = 0


class NumaNode(Struct):
    id: int
    resources: dict[str, Stock]  # those that the kubelet aligns


class Cell(Struct, omit_defaults=True, gc=False):
    name: str
    size: float
    used: float
    held: float = 0
    promised: bool = False
    cordoned: bool = False
    numa: tuple[NumaNode, ...] = ()


class Domain(Struct):
    path: tuple[str, ...]
    nodes: list[Cell]


class ReservationRow(Struct):
    job: str | None  # None: in a namespace that the caller may not see
    start: str
    nodes: int


class NodePage(Struct):
    total: int
    resource: str
    resources: list[str]
    holds: list[ReservationRow]
    domains: list[Domain]


class Occupant(Struct, omit_defaults=True):
    job: str | None
    state: str  # running, starting or held
    pods: int
    requests: dict[str, float]
    numa: tuple[int, ...] = ()
    until: str | None = None  # its time limit; for a reservation, the planned start


class NodeDetail(Struct):
    name: str
    domain: tuple[str, ...]
    cordoned: bool
    taints: list[str]
    resources: dict[str, Stock]
    policy: str | None
    numa: tuple[NumaNode, ...]
    occupants: list[Occupant]


def node_page(view: View, floor: Floor, viewer: Viewer, query: Query) -> Steps[NodePage]:
    resources = floor.resources
    resource = query.resource or next(iter(resources), CPU)
    hosts = (yield from _hosts(view, floor, viewer, query.job)) if query.job else floor.spots
    chosen: list[Spot] = []
    for batch in batches(floor.spots.values()):
        chosen += (spot for spot in batch if spot.node.name in hosts and _asked_for(spot, query))
        yield
    page, domains = query.page(chosen), list[Domain]()
    for path, spots in groupby(page, key=lambda spot: spot.domain):
        domains.append(domain := Domain(path, []))
        for spot in spots:
            node, stock = spot.node, _stock(spot, resource)
            numa = _numa(view.numa_report(node.name)) if len(page) <= MOST_WITH_ZONES else ()
            domain.nodes.append(
                Cell(node.name, stock.size, stock.used, stock.held, bool(spot.promised), node.cordoned, numa)
            )
            yield
    reservations = [_reservation_row(each, viewer) for each in floor.reservations]
    return NodePage(len(chosen), resource, resources, reservations, domains)


def node_detail(view: View, floor: Floor, viewer: Viewer, query: Query) -> Steps[NodeDetail]:
    if not (spot := floor.spots.get(query.name)):
        raise Refused(HTTPStatus.NOT_FOUND, "there is no node of that name")
    yield
    node, report = spot.node, view.numa_report(query.name)
    by_owner: defaultdict[tuple[str, bool], list[AllocationView]] = defaultdict(list)
    for alloc in view.allocations_on(node.name):
        run = view.runs.get(alloc.owner)  # a pod can outlive its admission
        owner = run.workload.name if run else ""
        by_owner[owner if viewer.sees(owner) else "", alloc.bound].append(alloc)
    occupants = [_occupant(view, report, name, allocs) for (name, _), allocs in sorted(by_owner.items())]
    for reservation in floor.reservations:
        if pods := reservation.pods.get(node.name):
            row = _reservation_row(reservation, viewer)
            occupants.append(Occupant(row.job, "held", len(pods), _requests(pods), until=row.start))
    resources = {resource: _stock(spot, resource) for resource in floor.resources if spot.size.get(resource)}
    policy = str(report.policies.topology) if report else None
    taints = list(map(str, node.taints))
    return NodeDetail(node.name, spot.domain, node.cordoned, taints, resources, policy, _numa(report), occupants)


def _asked_for(spot: Spot, query: Query) -> bool:
    path = "/".join(spot.domain)
    inside = not query.domain or f"{path}/".startswith(f"{query.domain}/")
    return inside and query.finds(f"{path}/{spot.node.name}")


def _hosts(view: View, floor: Floor, viewer: Viewer, job: str) -> Steps[set[str]]:
    """The nodes on which the job runs or has a reservation."""
    found: set[str] = set()
    if viewer.sees(job):
        found.update(node for each in floor.reservations if each.workload.name == job for node in each.pods)
        for runs in batches(view.runs.items()):
            found.update(
                each.node for key, run in runs if run.workload.name == job for each in view.allocations_of(key)
            )
            yield
    return found


def _stock(spot: Spot, resource: str) -> Stock:
    amounts = spot.size.get(resource, 0), spot.used.get(resource, 0), spot.held(resource)
    return Stock(*(units(resource, amount) for amount in amounts))


def _reservation_row(reservation: ReservationView, viewer: Viewer) -> ReservationRow:
    name = reservation.workload.name
    return ReservationRow(name if viewer.sees(name) else None, spell_time(reservation.start), len(reservation.pods))


def _numa(report: Report | None) -> tuple[NumaNode, ...]:
    if not report:
        return ()
    return tuple(
        NumaNode(
            zone.id,
            {
                resource: Stock(units(resource, one.allocatable), units(resource, one.allocatable - one.available))
                for resource, one in zone_resources(report, index).items()
            },
        )
        for index, zone in enumerate(report.machine.zones)
    )


def _requests(pods: Iterable[Pod]) -> dict[str, float]:
    return {name: units(name, amount) for name, amount in load_of(pods).items() if amount and name != PODS}


def _occupant(view: View, report: Report | None, name: str, allocs: list[AllocationView]) -> Occupant:
    deadline = view.runs[allocs[0].owner].deadline if name else None
    return Occupant(
        name or None,
        "running" if allocs[0].bound else "starting",
        len(allocs),
        _requests([alloc.pod for alloc in allocs]),
        _zones_of(report, {alloc.uid for alloc in allocs}) if report else (),
        spell_time(deadline) if deadline else None,
    )


def _zones_of(report: Report, uids: set[str | None]) -> tuple[int, ...]:
    machine, cpus, zones = report.machine, 0, 0
    for holding in (holder.holding for holder in report.holders or () if holder.uid in uids):
        cpus |= holding.cpus
        for pool, count in zip(machine.devices, holding.devices, strict=False):
            zones |= pool.zones if count else 0
    return tuple(zone.id for index, zone in enumerate(machine.zones) if zone.cpus & cpus or zones >> index & 1)
