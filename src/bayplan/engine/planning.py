"""Finding a node for every pod of a gang, or none."""

from collections.abc import Iterator, Sequence
from itertools import islice, permutations
from typing import NamedTuple, TypeAlias

from msgspec.structs import replace

from bayplan.engine.racks import in_rack_order, racked, seat_together
from bayplan.engine.room import Room
from bayplan.engine.trial import Trial
from bayplan.model.pod import Pod
from bayplan.model.quantity import CPU, MEMORY

MOST_ANCHORS = 1024
"""Places tried for the first pod of a gang whose pods must stay together."""

MOST_ORDERS = 24
"""Orders tried for the pod sets of one gang."""


class Want(NamedTuple):
    pod: Pod
    pods: int
    deferred: bool = False  # it gets quota now and nodes later, or elsewhere
    apart: frozenset[int] = frozenset()  # the wants that never have pods while this one has
    absent: int = 0  # more pods that it is charged for, and that nobody will make

    @property
    def charged(self) -> int:
        return self.pods + self.absent


Plan: TypeAlias = list[tuple[str, ...]]
"""For each want, a node per pod."""


def plan(room: Room, wants: Sequence[Want]) -> Plan | None:
    """Leaves the room as it was."""
    if room.boundless:
        return [() for _ in wants]
    wants = here(wants)
    if len(wants) == 1 and wants[0].pods == 1 and not racked(wants[0].pod):
        node = room.best(wants[0].pod)
        return None if node is None else [(node,)]
    if any(count and not pod.shape.affinity and room.cluster.room_for(pod) < count for pod, count, *_ in wants):
        return None
    if len(wants) == 1 and (apart := room.one_on_each(wants[0].pod, wants[0].pods)):
        return [apart]
    for order in islice(permutations(hardest_first(wants)), MOST_ORDERS):
        for anchor in _anchors(room, wants, order):
            with Trial(room) as trial:
                nodes = fill(trial, wants, order, anchor)
            if all(len(found) == want.pods for found, want in zip(nodes, wants, strict=True)):
                return nodes
    return None


def here(wants: Sequence[Want]) -> list[Want]:
    """With no pods for those that need no node now."""
    return [Want(want.pod, 0) if want.deferred else want for want in wants]


def fill(trial: Trial, wants: Sequence[Want], order: Sequence[int], anchor: str | None = None) -> Plan:
    """Seat pod after pod on its best node, up to the first that has none."""
    nodes: Plan = [() for _ in wants]
    for index in order:
        pod, count, *_ = wants[index]
        if not racked(pod):
            found: list[str] = []
            while len(found) < count and (node := anchor or trial.room.best(pod)):
                trial.place(pod, node)
                found.append(node)
                anchor = None
            nodes[index] = in_rack_order(trial.room, pod, found)
        elif not nodes[index]:
            members = group_of(wants, index)
            seated = seat_together(trial, [(wants[member].pod, wants[member].pods) for member in members])
            for member, own in zip(members, seated, strict=False):
                nodes[member] = own
        if len(nodes[index]) < count:
            break
    return nodes


def group_of(wants: Sequence[Want], index: int) -> list[int]:
    """Those that must share a domain with this one, itself included. The one with the most pods comes first."""
    own = wants[index].pod.closeness
    if not own or not own.group:
        return [index]
    members = [
        n for n, (pod, count, *_) in enumerate(wants) if count and pod.closeness and pod.closeness.group == own.group
    ]
    return sorted(members, key=lambda member: -wants[member].pods)


def scattered(wants: Sequence[Want]) -> list[Want]:
    """With no rule on how close together their pods are."""
    return [want._replace(pod=replace(want.pod, closeness=None)) for want in wants]


def hardest_first(wants: Sequence[Want]) -> list[int]:
    def size(index: int) -> tuple[int, int, int]:
        requests = dict(wants[index].pod.shape.requests)
        devices = sum(amount for resource, amount in requests.items() if "/" in resource)
        return devices, requests.get(CPU, 0), requests.get(MEMORY, 0)

    return sorted((index for index, want in enumerate(wants) if want.pods), key=size, reverse=True)


def unrelated(wants: Sequence[Want]) -> list[Want]:
    """Without the rules that other pods, coming or going, could satisfy."""
    return [
        Want(replace(pod, shape=replace(pod.shape, affinity=(), spread=())), count)
        if pod.shape.affinity or pod.shape.spread
        else Want(pod, count)
        for pod, count, *_ in here(wants)
    ]


def _anchors(room: Room, wants: Sequence[Want], order: Sequence[int]) -> Iterator[str | None]:
    """Under pod affinity the first pod settles the domain for the rest, so each domain gets a try."""
    yield None
    keys = sorted({term.topology_key for want in wants for term in want.pod.shape.affinity})
    if keys and order and not racked(wants[order[0]].pod):
        domains: dict[tuple[str | None, ...], str] = {}
        for node in room.ranked(wants[order[0]].pod):
            labels = room.cluster.nodes[node].labels
            domains.setdefault(tuple(map(labels.get, keys)), node)
        yield from islice(domains.values(), 1, MOST_ANCHORS)
