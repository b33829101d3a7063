"""The nodes, down to their NUMA nodes, and who sits on them."""

from collections.abc import Hashable, Iterator
from typing import Any

from bayplan.engine.kubelets import Kubelets
from bayplan.model.numa import Report
from bayplan.model.pod import Pod
from bayplan.model.refusals import Refusal
from bayplan.numa.fleet import Entry, Removal
from bayplan.placement.cluster import Cluster


class Seat:
    """Room on a node: taken by a real pod, or, while `uid` is None, held for one."""

    __slots__ = ("bound", "node", "owner", "pod", "pod_set", "started", "ticket", "uid")

    def __init__(self, pod: Pod, node: str, owner: str = "", pod_set: int = 0, uid: str | None = None) -> None:
        self.pod = pod
        self.node = node
        self.owner = owner  # a workload's key
        self.pod_set = pod_set
        self.uid = uid
        self.bound = False  # the kubelet has been told of the pod, or is being told
        self.started = False  # the kubelet has admitted it
        self.ticket: Hashable = uid or object()  # what the kubelet's books know it by

    @property
    def entry(self) -> Entry:
        return self.ticket, self.pod.shape, self.uid if self.bound else None, self.started


def _unfile(index: dict[str, dict[Seat, Any]], key: str, seat: Seat) -> None:
    del index[key][seat]
    if not index[key]:
        del index[key]


class Room:
    def __init__(self, cluster: Cluster, kubelets: Kubelets, *, boundless: bool = False) -> None:
        self.cluster = cluster
        self.kubelets = kubelets
        self.boundless = boundless  # no nodes are known, and gangs are judged on quota alone
        self._by_node: dict[str, dict[Seat, None]] = {}
        self._by_owner: dict[str, dict[Seat, None]] = {}
        self.by_uid: dict[str, Seat] = {}

    def on(self, node: str) -> list[Seat]:
        return list(self._by_node.get(node, ()))

    def of(self, owner: str) -> list[Seat]:
        return list(self._by_owner.get(owner, ()))

    def add(self, seat: Seat) -> None:
        self.enter(seat)
        self._file(seat)

    def remove(self, seat: Seat) -> None:
        self.leave(seat)
        self._unfile(seat)

    def replace(self, old: Seat, new: Seat) -> None:
        """The same pod on the same node keeps the CPUs and devices that it has."""
        if old.node != new.node or not old.bound:
            self.remove(old)
            self.add(new)
            return
        self.cluster.remove(old.pod, old.node)
        self.cluster.add(new.pod, new.node)
        self._unfile(old)
        self._file(new)

    def enter(self, seat: Seat, token: Removal | None = None) -> None:
        """Take the room without listing the seat. With the token from `leave`, take the very same CPUs and devices."""
        self.cluster.add(seat.pod, seat.node)
        if seat.node in self.kubelets.reports:
            self._enrol(seat, token)

    def leave(self, seat: Seat) -> Removal | None:
        self.cluster.remove(seat.pod, seat.node)
        return self.kubelets.fleet.remove(seat.node, seat.ticket) if seat.node in self.kubelets.reports else None

    def set_report(self, node: str, report: Report | None) -> None:
        """Only nodes with a report keep NUMA books, so that other clusters pay nothing for them."""
        present = () if node in self.kubelets.reports else self.on(node)
        self.kubelets.set_report(node, report, [seat.entry for seat in present])

    def best(self, pod: Pod) -> str | None:
        if not self.kubelets.concerned(pod.shape):
            return self.cluster.best(pod)
        return next(filter(None, (self.kubelets.best(pod.shape, tier) for tier in self.cluster.tiers(pod))), None)

    def ranked(self, pod: Pod) -> Iterator[str]:
        return (node for tier in self.cluster.tiers(pod) for node in tier if self.kubelets.accepts(pod.shape, node))

    def feasible(self, pod: Pod) -> list[str]:
        return [node for node in self.cluster.feasible(pod) if self.kubelets.accepts(pod.shape, node)]

    def fits(self, pod: Pod, node: str) -> bool:
        return self.cluster.fits(pod, node) and self.kubelets.accepts(pod.shape, node)

    def refusals(self, pod: Pod) -> list[Refusal]:
        """A node that only its kubelet would refuse is the nearest miss, so those come first."""
        if not self.kubelets.concerned(pod.shape):
            return self.cluster.refusals(pod)
        return [*self.kubelets.refusals(pod.shape, self.cluster.feasible(pod)), *self.cluster.refusals(pod)]

    def emptied(self) -> "Room":
        """The same nodes with nobody on them. Whoever adds to it must undo that."""
        return Room(self.cluster.emptied(), self.kubelets.emptied(), boundless=self.boundless)

    def copy(self) -> "Room":
        """The seats are shared: a copy is for what-ifs, which never change one."""
        twin = Room(self.cluster.copy(), self.kubelets.copy(), boundless=self.boundless)
        twin._by_node = {node: dict(seats) for node, seats in self._by_node.items()}
        twin._by_owner = {owner: dict(seats) for owner, seats in self._by_owner.items()}
        twin.by_uid = dict(self.by_uid)
        return twin

    def _enrol(self, seat: Seat, token: Removal | None) -> None:
        fleet = self.kubelets.fleet
        if token:
            fleet.restore(seat.node, seat.ticket, token)
        else:
            ticket, shape, uid, started = seat.entry
            fleet.add(seat.node, ticket, shape, uid, started=started)

    def _file(self, seat: Seat) -> None:
        self._by_node.setdefault(seat.node, {})[seat] = None
        self._by_owner.setdefault(seat.owner, {})[seat] = None
        if seat.uid:
            self.by_uid[seat.uid] = seat

    def _unfile(self, seat: Seat) -> None:
        _unfile(self._by_node, seat.node, seat)
        _unfile(self._by_owner, seat.owner, seat)
        if seat.uid:
            del self.by_uid[seat.uid]
