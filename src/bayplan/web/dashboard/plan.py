"""The plan: for each node, what runs until when, and what is reserved for whom from when."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from itertools import accumulate
from typing import NamedTuple, TypeAlias

from msgspec import Struct

from bayplan.controllers.explain.steps import Steps, batches
from bayplan.model.booking import Booking
from bayplan.model.clock import DAY, HOUR, MINUTE, SECOND, Millis
from bayplan.model.pod import Pod
from bayplan.model.quantity import Amount, Sums, is_gpu, units
from bayplan.model.run_times import Basis
from bayplan.objects.times import spell_time
from bayplan.scheduler.decisions import Phase
from bayplan.scheduler.view import ReservationView, RunView, View
from bayplan.web.cluster_load import ClusterLoad, NodeLoad, gpus_of_pods, total_requests
from bayplan.web.dashboard.bookings import BookingRow, booking_rows
from bayplan.web.dashboard.query import Query
from bayplan.web.viewer import Viewer

PARTS = 120  # of the window
MOST_UNGROUPED = 64  # nodes, past which a row is a domain
MOST_NAMED = 8  # of the nodes in one row

_WINDOWS = (15 * MINUTE, 30 * MINUTE, *(n * HOUR for n in (1, 2, 3, 4, 6, 8, 12, 18, 24, 36)))
_WINDOWS += tuple(n * DAY for n in (2, 3, 4, 5, 7, 10, 14, 30, 90, 366))


class Use(NamedTuple):
    """A job's hold on its nodes, from one moment to another."""

    job: str | None  # None: pods of no job, or work that the caller may not see
    state: str  # running, stopping, reserved, or hidden: running in a namespace that the caller may not see
    start: Millis | None = None
    end: Millis | None = None
    ends: str = "unknown"  # limit, estimate, never (it has neither), evicted (for a reservation), or unknown
    estimated: bool = False  # its start is

    @property
    def level(self) -> str:
        """The sum that it counts in."""
        if self.state == "running":
            return self.ends
        return "reservedByEstimate" if self.estimated else self.state


_Bars: TypeAlias = tuple[tuple[Use, Amount], ...]
"""What is on one node, each with its amount of the resource."""

_HIDDEN, _STRAY = Use(None, "hidden"), Use(None, "stopping")


class Plan(NamedTuple):
    now: Millis
    resource: str
    nodes: dict[str, _Bars]


class BarRow(Struct):
    job: str | None
    state: str
    start: str | None
    end: str | None
    ends: str
    estimated: bool
    amount: float  # on each node of its row; among `holds`, on all of its nodes
    nodes: int = 1


class PlanRow(Struct, kw_only=True):
    """A domain, or the nodes of one that have the same plan."""

    domain: tuple[str, ...]
    nodes: int
    size: float  # a domain's, or each node's
    used: float  # likewise, now
    names: list[str] = []
    bars: list[BarRow] = []
    reservations: list[str] = []
    closed: list[str] = []  # why the nodes are out of use, as `bayplan nodes` says
    levels: dict[str, list[float]] = {}  # a domain's


class PlanPage(Struct, kw_only=True):
    since: str
    until: str
    resource: str
    resources: list[str]
    nodes: int
    size: float
    used: float
    levels: dict[str, list[float]]  # at the start of equal parts of the window; left out where always zero
    holds: list[BarRow]
    reservations: list[BookingRow]
    rows: str  # nodes or domains
    total: int
    items: list[PlanRow]


def gather_plan(view: View, resource: str) -> Steps[Plan]:
    now, reserved = view.now, defaultdict[str, list[tuple[Use, Amount]]](list)
    evicted: dict[str, Millis] = {}
    for reservation in sorted(view.reservations(), key=lambda each: -each.start):
        use = _reserved(reservation)
        evicted |= {run.workload.key: reservation.start for run in reservation.placeholders}
        for name, pods in reservation.pods.items():
            reserved[name].append((use, _amount(view, name, pods, resource)))
        yield
    uses, plan = dict[str, Use](), Plan(now, resource, {})
    for names in batches(view.nodes, 100):
        for name in names:
            pods_of = defaultdict[Use, list[Pod]](list)
            for alloc in view.allocations_on(name):
                if alloc.owner not in uses:
                    run = view.runs.get(alloc.owner)
                    uses[alloc.owner] = _of_run(view, run, evicted.get(alloc.owner)) if run else _STRAY
                pods_of[uses[alloc.owner]].append(alloc.pod)
            bars = [
                *((use, _amount(view, name, pods, resource)) for use, pods in pods_of.items()),
                *reserved.get(name, ()),
            ]
            plan.nodes[name] = tuple(sorted((bar for bar in bars if bar[1]), key=_bar_order))
        yield
    return plan


def _amount(view: View, node: str, pods: Iterable[Pod], resource: str) -> Amount:
    if is_gpu(resource) and view.cards(node):
        return gpus_of_pods(view, node, pods)
    return total_requests(pods).get(resource, 0)


def _bar_order(bar: tuple[Use, Amount]) -> tuple[bool, Millis, str]:
    return bar[0].state == "reserved", bar[0].start or 0, bar[0].job or ""


def _reserved(reservation: ReservationView) -> Use:
    return _coming(reservation.workload.name, reservation.start, reservation.workload.time_limit, reservation.estimated)


def _coming(job: str, start: Millis, limit: Millis | None, estimated: bool = False) -> Use:
    return Use(job, "reserved", start, limit and start + limit, "limit" if limit else "never", estimated)


def _of_run(view: View, run: RunView, evicted: Millis | None) -> Use:
    workload = run.workload
    if run.phase is Phase.PREEMPTING:  # it starts once its victims have gone
        return _coming(workload.name, view.now, workload.time_limit)
    if run.phase is Phase.LEAVING:
        return Use(workload.name, "stopping", run.since)
    if run.deadline is not None:
        return Use(workload.name, "running", run.since, run.deadline, "limit")
    end = view.estimated_end(workload.key, Basis.TYPICAL)
    if evicted is not None and (end is None or evicted < end):
        return Use(workload.name, "running", run.since, evicted, "evicted")
    return Use(workload.name, "running", run.since, end, "never" if end is None else "estimate")


def plan_page(
    plan: Plan, cluster: ClusterLoad, bookings: Sequence[Booking], viewer: Viewer, query: Query
) -> Steps[PlanPage]:
    resource, chosen = plan.resource, list[tuple[NodeLoad, _Bars]]()
    for loads in batches(cluster.nodes.values(), 200):
        sized = (load for load in loads if load.size.get(resource) and load.node.name in plan.nodes)
        seen = ((load, _as_seen(plan.nodes[load.node.name], viewer)) for load in sized)
        chosen += (pair for pair in seen if _asked_for(*pair, query))
        yield
    whole = yield from _total(chosen, resource, bookings)
    window = _Window(plan.now, query.seconds * SECOND or _fitted(whole, plan.now), resource)
    levels = window.levels(whole)
    yield
    many = len(chosen) > MOST_UNGROUPED and chosen[0][0].domain != chosen[-1][0].domain
    by_domain = query.rows == "domains" or (query.rows == "auto" and many)
    groups = defaultdict[object, list[tuple[NodeLoad, _Bars]]](list)
    for batch in batches(chosen):
        for load, bars in batch:
            key = () if by_domain else (load.size[resource], bars, _closed(load), *_booked(load, bookings))
            groups[load.domain, key].append((load, bars))
        yield
    items = []
    for group in query.page(list(groups.values())):
        if by_domain:
            total = yield from _total(group, resource, bookings)
            items.append(_domain_row(group, total, window))
        else:
            items.append(_node_row(group, resource, bookings))
            yield
    holds = sorted(((use, n) for use, n in whole.amounts.items() if use.state == "reserved"), key=_bar_order)
    return PlanPage(
        since=spell_time(plan.now),
        until=spell_time(plan.now + window.length),
        resource=resource,
        resources=cluster.resources,
        nodes=len(chosen),
        size=units(resource, whole.size),
        used=units(resource, whole.used),
        levels=levels,
        holds=[_bar_row(use, amount, resource, whole.nodes[use]) for use, amount in holds],
        reservations=booking_rows(whole.booked),
        rows="domains" if by_domain else "nodes",
        total=len(groups),
        items=items,
    )


def _as_seen(bars: _Bars, viewer: Viewer) -> _Bars:
    """Of other namespaces' work, a caller learns what the map shows: its amount now, and when a reservation starts."""
    if viewer.namespaces is None:
        return bars
    seen = Sums[Use]()
    for use, amount in bars:
        if use.job and viewer.sees(use.job):
            seen[use] += amount
        else:
            seen[Use(None, use.state, use.start, estimated=use.estimated) if use.state == "reserved" else _HIDDEN] += (
                amount
            )
    return tuple(sorted(seen.items(), key=_bar_order))


def _asked_for(load: NodeLoad, bars: _Bars, query: Query) -> bool:
    path, jobs = "/".join(load.domain), [use.job for use, _ in bars if use.job]
    inside = not query.domain or f"{path}/".startswith(f"{query.domain}/")
    found = query.finds(f"{path}/{load.node.name}", "Node") or any(map(query.finds, jobs))
    return inside and found and query.job in ("", *jobs)


def _closed(load: NodeLoad) -> tuple[str, ...]:
    """A booking is drawn with its times, and so is left out here."""
    return tuple(each.message for each in load.closures if each.code != "NodesReserved")


def _booked(load: NodeLoad, bookings: Iterable[Booking]) -> list[str]:
    return [each.name for each in bookings if load.node.name in each.nodes]


class _Total(NamedTuple):
    """Over some nodes."""

    size: Amount
    used: Amount
    closed: Amount  # the size of those that are out of use
    amounts: Sums[Use]
    nodes: Counter[Use]
    booked: dict[Booking, Amount]  # the size of those of its nodes that are not out of use


def _total(nodes: Sequence[tuple[NodeLoad, _Bars]], resource: str, bookings: Iterable[Booking]) -> Steps[_Total]:
    amounts, counts, sizes, closed = Sums[Use](), Counter[Use](), dict[str, Amount](), dict[str, Amount]()
    for batch in batches(nodes):
        for load, bars in batch:
            (closed if load.closures and _closed(load) else sizes)[load.node.name] = load.size[resource]
            for use, amount in bars:
                amounts[use] += amount
                counts[use] += 1
        yield
    here = (each for each in bookings if sizes.keys() & each.nodes or closed.keys() & each.nodes)
    booked = {each: sum(sizes[name] for name in sizes.keys() & each.nodes) for each in here}
    used, out = sum(load.used.get(resource, 0) for load, _ in nodes), sum(closed.values())
    return _Total(sum(sizes.values()) + out, used, out, amounts, counts, booked)


def _fitted(total: _Total, now: Millis) -> Millis:
    """A round length that shows the ends, reservations and bookings, but for those much further off than most."""
    starts = [use.start for use in total.amounts if use.state == "reserved"]
    ends = [use.end for use in total.amounts if use.state == "running"]
    moments = (*starts, *ends, *(moment for each in total.booked for moment in (each.start, each.end)))
    distances = sorted(moment - now for moment in moments if moment and moment > now) or [3 * HOUR]
    reach = max(each for each in distances if each <= 4 * distances[len(distances) * 2 // 3])
    return next((length for length in _WINDOWS if length >= reach * 1.1), _WINDOWS[-1])


class _Window(NamedTuple):
    now: Millis
    length: Millis
    resource: str

    def levels(self, total: _Total) -> dict[str, list[float]]:
        changes = defaultdict[str, list[Amount]](lambda: [0] * (PARTS + 1))

        def add(level: str, first: int, end: Millis | None, amount: Amount) -> None:
            changes[level][first] += amount
            changes[level][PARTS if end is None else max(first, self._part(end))] -= amount

        for use, amount in total.amounts.items():
            if use.state != "reserved":  # it is there now, even if its time is up
                end = self.now if use.state == "stopping" else use.end
                add(use.level, 0, end and max(end, self.now + 1), amount)
            elif use.job:  # the end of any other is not for the caller to know
                add(use.level, self._part(use.start or 0), use.end, amount)
        for booking, size in total.booked.items():
            add("booked" if booking.queues else "maintenance", self._part(booking.start), booking.end, size)
        add("closed", 0, None, total.closed)
        sums = {level: list(accumulate(steps[:PARTS])) for level, steps in changes.items()}
        return {level: [units(self.resource, n) for n in each] for level, each in sums.items() if any(each)}

    def _part(self, moment: Millis) -> int:
        """The first part that starts at or after the moment."""
        return max(0, min(PARTS, -((self.now - moment) * PARTS // self.length)))


def _domain_row(group: Sequence[tuple[NodeLoad, _Bars]], total: _Total, window: _Window) -> PlanRow:
    size, used = units(window.resource, total.size), units(window.resource, total.used)
    return PlanRow(domain=group[0][0].domain, nodes=len(group), size=size, used=used, levels=window.levels(total))


def _node_row(group: Sequence[tuple[NodeLoad, _Bars]], resource: str, bookings: Iterable[Booking]) -> PlanRow:
    load, bars = group[0]
    return PlanRow(
        domain=load.domain,
        nodes=len(group),
        size=units(resource, load.size[resource]),
        used=units(resource, load.used.get(resource, 0)),
        names=[each.node.name for each, _ in group[:MOST_NAMED]],
        bars=[_bar_row(use, amount, resource) for use, amount in bars],
        reservations=_booked(load, bookings),
        closed=list(_closed(load)),
    )


def _bar_row(use: Use, amount: Amount, resource: str, nodes: int = 1) -> BarRow:
    start, end = (None if moment is None else spell_time(moment) for moment in (use.start, use.end))
    return BarRow(use.job, use.state, start, end, use.ends, use.estimated, units(resource, amount), nodes)
