"""The nodes, with their NUMA nodes, volumes and devices, and who sits on them."""

from collections.abc import Hashable, Iterable, Iterator
from itertools import chain
from typing import TypeAlias

from bayplan.model.node import Node
from bayplan.model.numa import Report
from bayplan.model.pod import Pod
from bayplan.model.refusals import Refusal
from bayplan.placement.cluster import Cluster
from bayplan.placement.indexes import unfile
from bayplan.placement.supplies import Supply
from bayplan.plugins.dra.books import Devices
from bayplan.plugins.numa.fleet import Entry, Removal
from bayplan.plugins.numa.kubelets import Kubelets
from bayplan.plugins.volumes.books import Volumes

Token: TypeAlias = tuple[Removal | None, object, object]
"""What an allocation had of the kubelet, of volumes and of devices."""

NO_TOKEN: Token = (None, None, None)


class Allocation:
    """Room on a node: taken by a real pod, or, while `uid` is None, held for one."""

    __slots__ = ("bound", "full", "node", "owner", "pod", "pod_set", "started", "ticket", "uid")

    def __init__(self, pod: Pod, node: str, owner: str = "", pod_set: int = 0, uid: str | None = None) -> None:
        self.pod = pod
        self.full = pod  # `pod` asks for less than this where the allocation shares room with another stage of its gang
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


class NodeCache:
    def __init__(
        self, cluster: Cluster, kubelets: Kubelets, volumes: Volumes, devices: Devices, *, boundless: bool = False
    ) -> None:
        self.cluster = cluster
        self.kubelets = kubelets
        self.volumes = volumes
        self.devices = devices
        self._supplies: tuple[Supply, ...] = (volumes, devices)
        self._given: dict[str, Node] = {}  # as they were before their devices were counted in
        self.boundless = boundless  # no nodes are known, and gangs are judged on quota alone
        self._by_node: dict[str, dict[Allocation, None]] = {}
        self._by_owner: dict[str, dict[Allocation, None]] = {}
        self.by_uid: dict[str, Allocation] = {}

    def set_node(self, name: str, node: Node | None) -> bool:
        """Whether anything changed."""
        if self._given.get(name) == node:
            return False
        for supply in self._supplies:
            supply.set_node(name, node)
        if node:
            self._given[name] = node
            self.redress(name)
        else:
            del self._given[name]
            self.cluster.remove_node(name)
        return True

    def redress(self, name: str) -> None:
        if node := self._given.get(name):
            self.cluster.set_node(self.devices.dressed(node))

    def on(self, node: str) -> list[Allocation]:
        return list(self._by_node.get(node, ()))

    def of(self, owner: str) -> list[Allocation]:
        return list(self._by_owner.get(owner, ()))

    def add(self, alloc: Allocation) -> None:
        try:
            self.enter(alloc)
        finally:  # after a fault its requests count all the same, so it must be there to be removed
            self._file(alloc)

    def remove(self, alloc: Allocation) -> None:
        self.leave(alloc)
        self._unfile(alloc)

    def replace(self, old: Allocation, new: Allocation) -> None:
        """The same pod on the same node keeps the CPUs and devices that it has."""
        if old.node != new.node or not old.bound:
            self.remove(old)
            self.add(new)
            return
        self.cluster.remove(old.pod, old.node)
        self.cluster.add(new.pod, new.node)
        for supply in self._supplies:
            token = supply.leave(old.ticket)
            if supply.concerns(new.pod):
                supply.enter(new.ticket, new.pod, new.node, token, bound=True)
        self._unfile(old)
        self._file(new)

    def enter(self, alloc: Allocation, token: Token = NO_TOKEN) -> None:
        """Take the room without listing the allocation.

        With the token from `leave`, take the very same CPUs and devices.
        """
        pod, node = alloc.pod, alloc.node
        self.cluster.add(pod, node)
        if node in self.kubelets.reports:
            self._enrol(alloc, token[0])
        if self.volumes.concerns(pod):
            self.volumes.enter(alloc.ticket, pod, node, token[1], bound=alloc.bound)
        if self.devices.concerns(pod):
            self.devices.enter(alloc.ticket, pod, node, token[2], bound=alloc.bound)

    def leave(self, alloc: Allocation) -> Token:
        """Also undoes an `enter` that a fault cut short."""
        node, ticket = alloc.node, alloc.ticket
        self.cluster.remove(alloc.pod, node)
        removal = self.kubelets.fleet.remove(node, ticket) if node in self.kubelets.reports else None
        return removal, self.volumes.leave(ticket), self.devices.leave(ticket)

    def set_report(self, node: str, report: Report | None) -> None:
        """Only nodes with a report keep NUMA books, so that other clusters pay nothing for them."""
        present = () if node in self.kubelets.reports else self.on(node)
        self.kubelets.set_report(node, report, [alloc.entry for alloc in present])

    def claims_matter(self, pod: Pod) -> bool:
        return self.volumes.concerns(pod) or self.devices.concerns(pod)

    def plain(self, pod: Pod) -> bool:
        """Whether the cluster's own filters are all that can refuse it."""
        return not (self.kubelets.concerned(pod.shape) or self.claims_matter(pod))

    def solitary(self, pod: Pod) -> bool:
        """Whether no pod on one node has a bearing on its place on another."""
        return not (pod.closeness or pod.exclusive or self.claims_matter(pod) or self.cluster.related(pod))

    def best(self, pod: Pod) -> str | None:
        if self.plain(pod):
            return self.cluster.best(pod)
        if not self.kubelets.concerned(pod.shape):
            return next(self.ranked(pod), None)
        tiers = (self._supplied(pod, tier) for tier in self.cluster.tiers(pod))
        return next(filter(None, (self.kubelets.best(pod.shape, tier) for tier in tiers)), None)

    def one_on_each(self, pod: Pod, count: int) -> tuple[str, ...] | None:
        return self.cluster.one_on_each(pod, count) if self.plain(pod) and self.solitary(pod) else None

    def ranked(self, pod: Pod) -> Iterator[str]:
        return self._accepted(pod, chain.from_iterable(self.cluster.tiers(pod)))

    def feasible(self, pod: Pod) -> list[str]:
        return list(self._accepted(pod, self.cluster.feasible(pod)))

    def fits(self, pod: Pod, node: str) -> bool:
        return self.cluster.fits(pod, node) and (self.plain(pod) or any(self._accepted(pod, (node,))))

    def refusals(self, pod: Pod) -> list[Refusal]:
        """The later the layer that refuses a node, the nearer the miss, so those come first."""
        found = self.cluster.refusals(pod)
        if self.plain(pod):
            return found
        nodes = self.cluster.feasible(pod)
        for supply in self._supplies:
            if nodes and supply.concerns(pod):
                found = [*supply.refusals(pod, nodes), *found]
                nodes = list(supply.accepted(pod, nodes))
        return [*self.kubelets.refusals(pod.shape, nodes), *found]

    def _supplied(self, pod: Pod, nodes: Iterable[str]) -> Iterable[str]:
        for supply in self._supplies:
            if supply.concerns(pod):
                nodes = supply.accepted(pod, nodes)
        return nodes

    def _accepted(self, pod: Pod, nodes: Iterable[str]) -> Iterator[str]:
        return (node for node in self._supplied(pod, nodes) if self.kubelets.accepts(pod.shape, node))

    def emptied(self) -> "NodeCache":
        """The same nodes with nobody on them. Whoever adds to it must undo that."""
        parts = self.cluster.emptied(), self.kubelets.emptied(), self.volumes.emptied(), self.devices.emptied()
        return NodeCache(*parts, boundless=self.boundless)

    def copy(self) -> "NodeCache":
        """The allocations are shared: a copy is for what-ifs, which never change one."""
        parts = self.cluster.copy(), self.kubelets.copy(), self.volumes.copy(), self.devices.copy()
        twin = NodeCache(*parts, boundless=self.boundless)
        twin._by_node = {node: dict(allocs) for node, allocs in self._by_node.items()}
        twin._by_owner = {owner: dict(allocs) for owner, allocs in self._by_owner.items()}
        twin.by_uid = dict(self.by_uid)
        return twin

    def _enrol(self, alloc: Allocation, token: Removal | None) -> None:
        fleet = self.kubelets.fleet
        if token:
            fleet.restore(alloc.node, alloc.ticket, token)
        else:
            ticket, shape, uid, started = alloc.entry
            fleet.add(alloc.node, ticket, shape, uid, started=started)

    def _file(self, alloc: Allocation) -> None:
        self._by_node.setdefault(alloc.node, {})[alloc] = None
        self._by_owner.setdefault(alloc.owner, {})[alloc] = None
        if alloc.uid:
            self.by_uid[alloc.uid] = alloc

    def _unfile(self, alloc: Allocation) -> None:
        unfile(self._by_node, alloc.node, alloc)
        unfile(self._by_owner, alloc.owner, alloc)
        if alloc.uid:
            del self.by_uid[alloc.uid]
