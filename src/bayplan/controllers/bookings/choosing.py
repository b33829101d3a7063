"""Which nodes each booking has. No node is in two bookings at one time, and a booking keeps what it has."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field

from msgspec.structs import replace

from bayplan.frontends.bookings import Conflict, Request, Trouble
from bayplan.model.booking import Booking
from bayplan.model.node import Effect, Node, blocking_taint
from bayplan.model.queues import Flavor
from bayplan.objects.strict import suggestion
from bayplan.objects.words import listed, nodes
from bayplan.scheduler.view import View

_NODE_TROUBLE = ("node.kubernetes.io/", "node.cloudprovider.kubernetes.io/", "ToBeDeletedByClusterAutoscaler")


@dataclass(eq=False)
class Claim:
    """One booking's part in the choice."""

    request: Request
    had: Collection[str]
    may_swap: bool  # it may give up a node on which work would be cut short, for one with less
    nodes: set[str] = field(default_factory=set)
    matching: set[str] = field(default_factory=set)
    conflicts: list[Conflict] = field(default_factory=list)

    @property
    def booking(self) -> Booking:
        return replace(self.request.booking, nodes=frozenset(self.nodes))


def choose(view: View, claims: Sequence[Claim]) -> None:
    """Fills in each claim's nodes and conflicts. The claims come oldest first."""
    claims = [claim for claim in claims if _has_a_queue(view, claim)]
    rivals = {
        claim: [each for each in claims if each is not claim and each.request.booking.overlaps(claim.request.booking)]
        for claim in claims
    }
    for claim in claims:
        wanted = claim.request.selector.items()
        claim.matching = {name for name, node in view.nodes.items() if wanted <= node.labels.items()}
    for claim in claims:
        kept = _available(view, claim, rivals[claim]).intersection(claim.had)
        claim.nodes = kept if len(kept) <= (claim.request.count or len(kept)) else _best(view, claim, kept, ())
    for claim in claims:
        available = _available(view, claim, rivals[claim])
        if claim.request.count is None:
            claim.nodes = available
        elif claim.may_swap or len(claim.nodes) < claim.request.count:
            claim.nodes = _best(view, claim, available, rivals[claim])
    for claim in claims:
        claim.conflicts += _shortfalls(claim, rivals[claim])


def _has_a_queue(view: View, claim: Claim) -> bool:
    """False if it names queues and none exists, since nobody could use its nodes."""
    named, known = claim.request.booking.queues, {*view.layout.queues, *view.layout.bounded}
    unknown = [name for name in named if name not in known]
    for name in unknown:
        message = f"ClusterQueue {name} does not exist{suggestion(name, sorted(known))}"
        claim.conflicts.append(Conflict(Trouble.UNKNOWN_QUEUE, message))
    return not named or len(unknown) < len(named)


def _available(view: View, claim: Claim, rivals: Sequence[Claim]) -> set[str]:
    """A count for queues is of nodes that work. Maintenance keeps a node that is cordoned or down."""
    free = claim.matching.difference(*(each.nodes for each in rivals))
    if claim.request.count and claim.request.booking.queues:
        return {name for name in free if _works(view.nodes[name])}
    return free


def _works(node: Node) -> bool:
    barring = (taint for taint in node.taints if taint.effect is not Effect.PREFER_NO_SCHEDULE)
    return not node.cordoned and not any(taint.key.startswith(_NODE_TROUBLE) for taint in barring)


def _best(view: View, claim: Claim, among: Collection[str], rivals: Sequence[Claim]) -> set[str]:
    """The count of nodes that serve its queues, that no rival must have, and on which the fewest pods are cut short."""
    booking, misfit = claim.request.booking, _misfit_for(view, claim.request.booking)
    needed = set[str]().union(*(each.matching for each in rivals if each.request.count is None))

    def cost(name: str) -> tuple[object, ...]:
        new = name not in claim.nodes
        bars = new and not claim.may_swap, misfit(view.nodes[name]), new and name in needed
        return *bars, view.pods_cut_short(booking, name), new, name

    return set(sorted(among, key=cost)[: claim.request.count])


def _misfit_for(view: View, booking: Booking) -> Callable[[Node], tuple[bool, int, bool]]:
    """Lowest for a node of one of its queues' flavors, with the most of their resources and no unexpected taint."""
    layout = view.layout
    groups = [group for name in booking.queues if name in layout.queues for group in layout.queues[name].groups]
    flavors = [layout.flavors[name] for group in groups for name in group.flavors if name in layout.flavors]
    resources = {resource for group in groups for resource in group.resources}

    def barred(node: Node, flavor: Flavor) -> bool:
        return bool(blocking_taint((each for each in node.taints if each not in flavor.taints), flavor.tolerations))

    def misfit(node: Node) -> tuple[bool, int, bool]:
        own = [flavor for flavor in flavors if node.labels.items() >= set(flavor.node_labels)]
        has = sum(bool(amount) for resource, amount in node.allocatable if resource in resources)
        return not own, -has, bool(booking.queues) and all(barred(node, each) for each in own or [Flavor("")])

    return misfit


def _shortfalls(claim: Claim, rivals: Sequence[Claim]) -> list[Conflict]:
    request, found = claim.request, []
    if not claim.matching:
        selector = ",".join(f"{key}={value}" for key, value in sorted(request.selector.items()))
        return [Conflict(Trouble.NO_NODES, f"0 nodes match {selector}" if selector else "the cluster has 0 nodes")]
    if request.count is not None and len(claim.nodes) == request.count:
        return []
    for rival in rivals:
        if taken := sorted(rival.nodes & claim.matching):
            message = f"{nodes(len(taken), 'is', 'are')} in Reservation {rival.request.booking.name} at the same time"
            found.append(Conflict(Trouble.OVERLAP, f"{message}: {listed(taken)}"))
    if request.count is not None:
        message = f"it has {len(claim.nodes):,} of {request.count:,} nodes; no other match is usable and unbooked"
        found.append(Conflict(Trouble.TOO_FEW_NODES, message))
    return found
