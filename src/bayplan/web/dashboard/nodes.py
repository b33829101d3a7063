"""The map, from racks down to NUMA nodes, and one node with all that is on it."""

from collections import defaultdict
from http import HTTPStatus
from itertools import groupby

from msgspec import Struct

from bayplan.controllers.explain.row_types import NodeReason, NodeRow
from bayplan.controllers.explain.steps import Steps, batches
from bayplan.kube.callers import Refused
from bayplan.model.numa import Report
from bayplan.model.quantity import CPU, is_gpu, units
from bayplan.objects.times import spell_time
from bayplan.plugins.numa.objects.reports import zone_resources
from bayplan.scheduler.view import AllocationView, ReservationView, View
from bayplan.web.cluster_load import ClusterLoad, NodeLoad
from bayplan.web.dashboard.bookings import BookingRow, booking_rows
from bayplan.web.dashboard.cards import CardRow, DriverRow, card_rows, driver_rows, owner_of
from bayplan.web.dashboard.fleet import Fleet, cause_of, unusable_gpus
from bayplan.web.dashboard.query import Query, requests_of_pods
from bayplan.web.viewer import Viewer

MOST_WITH_ZONES = 128  # nodes in one answer


class Stock(Struct, omit_defaults=True):
    size: float
    used: float
    held: float = 0
    unusable: float = 0  # free, but out of use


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
    reservation: str = ""  # the first Reservation that has the node
    unusable: float = 0
    reason: str = ""  # the code of what keeps it, or some of its GPUs, out of use
    closed: bool = False  # whether that is the whole node
    cards: tuple[CardRow, ...] = ()
    devices: tuple[DriverRow, ...] = ()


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
    reservations: list[BookingRow]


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
    reservations: list[BookingRow]
    model: str
    reasons: tuple[NodeReason, ...]
    cards: tuple[CardRow, ...]
    devices: tuple[DriverRow, ...]


def node_page(view: View, fleet: Fleet, viewer: Viewer, query: Query) -> Steps[NodePage]:
    cluster, resources = fleet.load, fleet.load.resources
    resource = query.resource or next(iter(resources), CPU)
    hosts = (yield from _hosts(view, cluster, viewer, query.job)) if query.job else cluster.nodes
    bookings = sorted(view.bookings, key=lambda each: -each.start)
    booked = {node: each.name for each in bookings for node in each.nodes}
    if query.reservation:
        hosts = {node for each in bookings if each.name == query.reservation for node in each.nodes if node in hosts}
    chosen: list[NodeLoad] = []
    for batch in batches(cluster.nodes.values()):
        among = (load for load in batch if load.node.name in hosts)
        chosen += (load for load in among if _asked_for(load, fleet.rows[load.node.name], query))
        yield
    page, domains = query.page(chosen), list[Domain]()
    for path, loads in groupby(page, key=lambda load: load.domain):
        domains.append(domain := Domain(path, []))
        for load in loads:
            cell = _cell(load, fleet.rows[load.node.name], resource)
            cell.reservation = booked.get(cell.name, "")
            if len(page) <= MOST_WITH_ZONES:
                cell.numa = _numa(view.numa_report(cell.name), load)
                cell.cards = card_rows(view, cell.name, viewer)
                cell.devices = driver_rows(view, cell.name, viewer, listed=False)
            domain.nodes.append(cell)
            yield
    reservations = [_reservation_row(each, viewer) for each in cluster.reservations]
    return NodePage(len(chosen), resource, resources, reservations, domains, booking_rows(view.bookings))


def _cell(load: NodeLoad, row: NodeRow, resource: str) -> Cell:
    stock = _stock(load, row, resource)
    cell = Cell(row.name, stock.size, stock.used, stock.held, bool(load.reserved), load.node.cordoned)
    cell.unusable = stock.unusable
    if cause := cause_of(row):
        cell.reason, cell.closed = cause.code, bool(load.closures)
    return cell


def node_detail(view: View, fleet: Fleet, viewer: Viewer, query: Query) -> Steps[NodeDetail]:
    cluster = fleet.load
    if not (load := cluster.nodes.get(query.name)):
        raise Refused(HTTPStatus.NOT_FOUND, "there is no node of that name")
    yield
    node, report = load.node, view.numa_report(query.name)
    by_owner: defaultdict[tuple[str, bool], list[AllocationView]] = defaultdict(list)
    for alloc in view.allocations_on(node.name):
        by_owner[owner_of(view, alloc, viewer), alloc.bound].append(alloc)
    occupants = [_occupant(view, report, name, allocs) for (name, _), allocs in sorted(by_owner.items())]
    for reservation in cluster.reservations:
        if pods := reservation.pods.get(node.name):
            hold = _reservation_row(reservation, viewer)
            occupants.append(Occupant(hold.job, "held", len(pods), requests_of_pods(view, pods), until=hold.start))
    taints, row = list(map(str, node.taints)), fleet.rows[node.name]
    resources = {resource: _stock(load, row, resource) for resource in cluster.resources if load.size.get(resource)}
    policy = str(report.policies.topology) if report else None
    booked = booking_rows(each for each in view.bookings if node.name in each.nodes)
    return NodeDetail(
        node.name,
        load.domain,
        node.cordoned,
        taints,
        resources,
        policy,
        _numa(report, load),
        occupants,
        booked,
        row.model,
        row.reasons,
        card_rows(view, node.name, viewer),
        driver_rows(view, node.name, viewer, listed=True),
    )


def _asked_for(load: NodeLoad, row: NodeRow, query: Query) -> bool:
    if query.model not in ("", row.model) or (query.reason and all(each.code != query.reason for each in row.reasons)):
        return False
    path = "/".join(load.domain)
    inside = not query.domain or f"{path}/".startswith(f"{query.domain}/")
    return inside and query.finds(f"{path}/{load.node.name}", "Node")


def _hosts(view: View, cluster: ClusterLoad, viewer: Viewer, job: str) -> Steps[set[str]]:
    """The nodes on which the job runs or has a reservation."""
    found: set[str] = set()
    if viewer.sees(job):
        found.update(node for each in cluster.reservations if each.workload.name == job for node in each.pods)
        for runs in batches(view.runs.items()):
            keys = (key for key, run in runs if run.workload.name == job)
            found.update(each.node for key in keys for each in view.allocations_of(key))
            yield
    return found


def _stock(load: NodeLoad, row: NodeRow, resource: str) -> Stock:
    amounts = load.size.get(resource, 0), load.used.get(resource, 0), load.idle_reserved(resource)
    stock = Stock(*(units(resource, amount) for amount in (*amounts, load.unusable(resource))))
    if is_gpu(resource) and not load.closures:  # single GPUs can be stranded or unhealthy
        stock.unusable = max(0, min(unusable_gpus(row), stock.size - stock.used))
    return stock


def _reservation_row(reservation: ReservationView, viewer: Viewer) -> ReservationRow:
    name = reservation.workload.name
    return ReservationRow(name if viewer.sees(name) else None, spell_time(reservation.start), len(reservation.pods))


def _numa(report: Report | None, load: NodeLoad) -> tuple[NumaNode, ...]:
    if not report:
        return ()
    found = []
    for index, zone in enumerate(report.machine.zones):
        stocks = {}
        for resource, one in zone_resources(report, index).items():
            amounts = one.allocatable, one.allocatable - one.available, 0, one.available if load.closures else 0
            stocks[resource] = Stock(*(units(resource, amount) for amount in amounts))
        found.append(NumaNode(zone.id, stocks))
    return tuple(found)


def _occupant(view: View, report: Report | None, name: str, allocs: list[AllocationView]) -> Occupant:
    deadline = view.runs[allocs[0].owner].deadline if name else None
    return Occupant(
        name or None,
        "running" if allocs[0].bound else "starting",
        len(allocs),
        requests_of_pods(view, [alloc.pod for alloc in allocs]),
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
