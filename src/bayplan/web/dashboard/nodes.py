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
from bayplan.plugins.numa.objects.reports import stocks
from bayplan.scheduler.cache import World
from bayplan.scheduler.node_cache import Seat
from bayplan.scheduler.reservations.reservation import Hold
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


class HoldRow(Struct):
    job: str | None  # None: in a namespace that the caller may not see
    start: str
    nodes: int


class NodePage(Struct):
    total: int
    resource: str
    resources: list[str]
    holds: list[HoldRow]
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


def node_page(world: World, floor: Floor, viewer: Viewer, query: Query) -> Steps[NodePage]:
    resources = floor.resources
    resource = query.resource or next(iter(resources), CPU)
    hosts = (yield from _hosts(world, floor, viewer, query.job)) if query.job else floor.spots
    chosen: list[Spot] = []
    for batch in batches(floor.spots.values()):
        chosen += (spot for spot in batch if spot.node.name in hosts and _asked_for(spot, query))
        yield
    page, domains = query.page(chosen), list[Domain]()
    for path, spots in groupby(page, key=lambda spot: spot.domain):
        domains.append(domain := Domain(path, []))
        for spot in spots:
            node, stock = spot.node, _stock(spot, resource)
            numa = _numa(_report(world, node.name)) if len(page) <= MOST_WITH_ZONES else ()
            domain.nodes.append(
                Cell(node.name, stock.size, stock.used, stock.held, bool(spot.promised), node.cordoned, numa)
            )
            yield
    return NodePage(len(chosen), resource, resources, [_hold_row(hold, viewer) for hold in floor.holds], domains)


def node_detail(world: World, floor: Floor, viewer: Viewer, query: Query) -> Steps[NodeDetail]:
    if not (spot := floor.spots.get(query.name)):
        raise Refused(HTTPStatus.NOT_FOUND, "there is no node of that name")
    yield
    node, report = spot.node, _report(world, query.name)
    crews: defaultdict[tuple[str, bool], list[Seat]] = defaultdict(list)
    for seat in world.room.on(node.name):
        owner = owner_of(seat, world)
        crews[owner if viewer.sees(owner) else "", seat.bound].append(seat)
    occupants = [_occupant(world, report, name, seats) for (name, _), seats in sorted(crews.items())]
    for hold in floor.holds:
        if pods := [pod for pod, name in hold.offer.seats() if name == node.name]:
            row = _hold_row(hold, viewer)
            occupants.append(Occupant(row.job, "held", len(pods), _requests(pods), until=row.start))
    resources = {resource: _stock(spot, resource) for resource in floor.resources if spot.size.get(resource)}
    policy = str(report.policies.topology) if report else None
    taints = list(map(str, node.taints))
    return NodeDetail(node.name, spot.domain, node.cordoned, taints, resources, policy, _numa(report), occupants)


def _asked_for(spot: Spot, query: Query) -> bool:
    path = "/".join(spot.domain)
    inside = not query.domain or f"{path}/".startswith(f"{query.domain}/")
    return inside and query.finds(f"{path}/{spot.node.name}")


def _hosts(world: World, floor: Floor, viewer: Viewer, job: str) -> Steps[set[str]]:
    """Where the job runs, or has room held."""
    found: set[str] = set()
    if viewer.sees(job):
        found.update(node for hold in floor.holds if hold.workload.name == job for _, node in hold.offer.seats())
        for runs in batches(world.runs.items()):
            found.update(seat.node for key, run in runs if run.workload.name == job for seat in world.room.of(key))
            yield
    return found


def _stock(spot: Spot, resource: str) -> Stock:
    amounts = spot.size.get(resource, 0), spot.used.get(resource, 0), spot.held(resource)
    return Stock(*(units(resource, amount) for amount in amounts))


def _hold_row(hold: Hold, viewer: Viewer) -> HoldRow:
    name, nodes = hold.workload.name, {node for _, node in hold.offer.seats()}
    return HoldRow(name if viewer.sees(name) else None, spell_time(hold.start), len(nodes))


def _report(world: World, node: str) -> Report | None:
    fleet = world.room.kubelets.fleet
    return fleet.predicted_report(node) if node in fleet else None


def _numa(report: Report | None) -> tuple[NumaNode, ...]:
    if not report:
        return ()
    return tuple(
        NumaNode(
            zone.id,
            {
                resource: Stock(units(resource, one.allocatable), units(resource, one.allocatable - one.available))
                for resource, one in stocks(report, index).items()
            },
        )
        for index, zone in enumerate(report.machine.zones)
    )


def _requests(pods: list[Pod]) -> dict[str, float]:
    return {name: units(name, amount) for name, amount in load_of(pods).items() if amount and name != PODS}


def _occupant(world: World, report: Report | None, name: str, seats: list[Seat]) -> Occupant:
    deadline = world.runs[seats[0].owner].deadline if name else None
    return Occupant(
        name or None,
        "running" if seats[0].bound else "starting",
        len(seats),
        _requests([seat.pod for seat in seats]),
        _zones_of(report, {seat.uid for seat in seats}) if report else (),
        spell_time(deadline) if deadline else None,
    )


def _zones_of(report: Report, uids: set[str | None]) -> tuple[int, ...]:
    machine, cpus, zones = report.machine, 0, 0
    for holding in (holder.holding for holder in report.holders or () if holder.uid in uids):
        cpus |= holding.cpus
        for pool, count in zip(machine.devices, holding.devices, strict=False):
            zones |= pool.zones if count else 0
    return tuple(zone.id for index, zone in enumerate(machine.zones) if zone.cpus & cpus or zones >> index & 1)
