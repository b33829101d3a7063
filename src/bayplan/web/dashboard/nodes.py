"""The map, from racks down to NUMA nodes, and one node with all that is on it."""

from collections import defaultdict
from http import HTTPStatus
from itertools import groupby

from msgspec import Struct

from bayplan.kube.callers import Refused
from bayplan.model.numa import Report
from bayplan.model.pod import Pod
from bayplan.model.quantity import CPU, PODS, units
from bayplan.objects.times import spell_time
from bayplan.plugins.numa.objects.reports import zone_resources
from bayplan.scheduler.cache import Cache
from bayplan.scheduler.node_cache import Allocation
from bayplan.scheduler.reservations.reservation import Reservation
from bayplan.web.dashboard.asking import Query
from bayplan.web.dashboard.floor import Floor, Spot, load_of, owner_of
from bayplan.web.pacing import Steps, batches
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
    until: str | None = None  # its time limit; for held room, the planned start


class NodeDetail(Struct):
    name: str
    domain: tuple[str, ...]
    cordoned: bool
    taints: list[str]
    resources: dict[str, Stock]
    policy: str | None
    numa: tuple[NumaNode, ...]
    occupants: list[Occupant]


def node_page(cache: Cache, floor: Floor, viewer: Viewer, query: Query) -> Steps[NodePage]:
    resources = floor.resources
    resource = query.resource or next(iter(resources), CPU)
    hosts = (yield from _hosts(cache, floor, viewer, query.job)) if query.job else floor.spots
    chosen: list[Spot] = []
    for batch in batches(floor.spots.values()):
        chosen += (spot for spot in batch if spot.node.name in hosts and _asked_for(spot, query))
        yield
    page, domains = query.page(chosen), list[Domain]()
    for path, spots in groupby(page, key=lambda spot: spot.domain):
        domains.append(domain := Domain(path, []))
        for spot in spots:
            node, stock = spot.node, _stock(spot, resource)
            numa = _numa(_report(cache, node.name)) if len(page) <= MOST_WITH_ZONES else ()
            domain.nodes.append(
                Cell(node.name, stock.size, stock.used, stock.held, bool(spot.promised), node.cordoned, numa)
            )
            yield
    return NodePage(
        len(chosen),
        resource,
        resources,
        [_reservation_row(reservation, viewer) for reservation in floor.holds],
        domains,
    )


def node_detail(cache: Cache, floor: Floor, viewer: Viewer, query: Query) -> Steps[NodeDetail]:
    if not (spot := floor.spots.get(query.name)):
        raise Refused(HTTPStatus.NOT_FOUND, "there is no node of that name")
    yield
    node, report = spot.node, _report(cache, query.name)
    crews: defaultdict[tuple[str, bool], list[Allocation]] = defaultdict(list)
    for alloc in cache.node_cache.on(node.name):
        owner = owner_of(alloc, cache)
        crews[owner if viewer.sees(owner) else "", alloc.bound].append(alloc)
    occupants = [_occupant(cache, report, name, allocs) for (name, _), allocs in sorted(crews.items())]
    for reservation in floor.holds:
        if pods := [pod for pod, name in reservation.offer.allocs() if name == node.name]:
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


def _hosts(cache: Cache, floor: Floor, viewer: Viewer, job: str) -> Steps[set[str]]:
    """Where the job runs, or has room held."""
    found: set[str] = set()
    if viewer.sees(job):
        found.update(
            node
            for reservation in floor.holds
            if reservation.workload.name == job
            for _, node in reservation.offer.allocs()
        )
        for runs in batches(cache.runs.items()):
            found.update(
                alloc.node for key, run in runs if run.workload.name == job for alloc in cache.node_cache.of(key)
            )
            yield
    return found


def _stock(spot: Spot, resource: str) -> Stock:
    amounts = spot.size.get(resource, 0), spot.used.get(resource, 0), spot.held(resource)
    return Stock(*(units(resource, amount) for amount in amounts))


def _reservation_row(reservation: Reservation, viewer: Viewer) -> ReservationRow:
    name, nodes = reservation.workload.name, {node for _, node in reservation.offer.allocs()}
    return ReservationRow(name if viewer.sees(name) else None, spell_time(reservation.start), len(nodes))


def _report(cache: Cache, node: str) -> Report | None:
    numa = cache.node_cache.plugins.numa.cache
    return numa.predicted_report(node) if node in numa else None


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


def _requests(pods: list[Pod]) -> dict[str, float]:
    return {name: units(name, amount) for name, amount in load_of(pods).items() if amount and name != PODS}


def _occupant(cache: Cache, report: Report | None, name: str, allocs: list[Allocation]) -> Occupant:
    deadline = cache.runs[allocs[0].owner].deadline if name else None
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
