"""The nodes, and who sits on them."""

from collections.abc import Iterator
from typing import Any

from bayplan.model.pod import Pod
from bayplan.model.refusals import Refusal
from bayplan.placement.cluster import Cluster


class Seat:
    """Room on a node: taken by a real pod, or, while `uid` is None, held for one."""

    __slots__ = ("node", "owner", "pod", "pod_set", "uid")

    def __init__(self, pod: Pod, node: str, owner: str = "", pod_set: int = 0, uid: str | None = None) -> None:
        self.pod = pod
        self.node = node
        self.owner = owner  # a workload's key
        self.pod_set = pod_set
        self.uid = uid


def _unfile(index: dict[str, dict[Seat, Any]], key: str, seat: Seat) -> None:
    del index[key][seat]
    if not index[key]:
        del index[key]


class Room:
    def __init__(self, cluster: Cluster, *, boundless: bool = False) -> None:
        self.cluster = cluster
        self.boundless = boundless  # no nodes are known, and gangs are judged on quota alone
        self._by_node: dict[str, dict[Seat, None]] = {}
        self._by_owner: dict[str, dict[Seat, None]] = {}
        self.by_uid: dict[str, Seat] = {}

    def on(self, node: str) -> list[Seat]:
        return list(self._by_node.get(node, ()))

    def of(self, owner: str) -> list[Seat]:
        return list(self._by_owner.get(owner, ()))

    def seats(self) -> Iterator[Seat]:
        for seats in self._by_node.values():
            yield from seats

    def add(self, seat: Seat) -> None:
        self.enter(seat)
        self._by_node.setdefault(seat.node, {})[seat] = None
        self._by_owner.setdefault(seat.owner, {})[seat] = None
        if seat.uid:
            self.by_uid[seat.uid] = seat

    def remove(self, seat: Seat) -> None:
        self.leave(seat)
        _unfile(self._by_node, seat.node, seat)
        _unfile(self._by_owner, seat.owner, seat)
        if seat.uid:
            del self.by_uid[seat.uid]

    def enter(self, seat: Seat) -> None:
        """Take the room without listing the seat. `enter` and `leave` are for trials."""
        self.cluster.add(seat.pod, seat.node)

    def leave(self, seat: Seat) -> None:
        self.cluster.remove(seat.pod, seat.node)

    def best(self, pod: Pod) -> str | None:
        return self.cluster.best(pod)

    def ranked(self, pod: Pod) -> Iterator[str]:
        return self.cluster.ranked(pod)

    def feasible(self, pod: Pod) -> list[str]:
        return self.cluster.feasible(pod)

    def fits(self, pod: Pod, node: str) -> bool:
        return self.cluster.fits(pod, node)

    def refusals(self, pod: Pod) -> list[Refusal]:
        return self.cluster.refusals(pod)

    def emptied(self) -> "Room":
        """The same nodes with nobody on them. Whoever adds to it must undo that."""
        return Room(self.cluster.emptied(), boundless=self.boundless)

    def copy(self) -> "Room":
        """The seats are shared, which is safe because a seat never changes."""
        twin = Room(self.cluster.copy(), boundless=self.boundless)
        twin._by_node = {node: dict(seats) for node, seats in self._by_node.items()}
        twin._by_owner = {owner: dict(seats) for owner, seats in self._by_owner.items()}
        twin.by_uid = dict(self.by_uid)
        return twin
