"""The nodes and the allocations on them. A pod fits a node if it passes the cluster's filters and every plugin's."""

from collections.abc import Hashable, Iterable, Iterator, Sequence
from itertools import chain
from typing import TypeAlias

from bayplan.model.cards import Card
from bayplan.model.node import Node
from bayplan.model.numa import Report
from bayplan.model.pod import Pod
from bayplan.model.refusals import Refusal
from bayplan.model.steps import Steps
from bayplan.placement.cluster import Cluster
from bayplan.placement.indexes import unfile
from bayplan.plugins.base import Plugin
from bayplan.plugins.registry import Plugins
from bayplan.scheduler.packer_feed import PackerFeed

Token: TypeAlias = Sequence[object]
"""What an allocation had of each plugin, for an exact undo."""

NO_TOKEN: Token = ()


class Allocation:
    """One pod's share of a node: taken by a real pod, or, while `uid` is None, held for one that is to come."""

    __slots__ = ("bound", "full", "id", "node", "owner", "pod", "pod_set", "started", "uid")

    def __init__(self, pod: Pod, node: str, owner: str = "", pod_set: int = 0, uid: str | None = None) -> None:
        self.pod = pod
        self.full = pod  # more than `pod` where the allocation shares its node with another stage of its gang
        self.node = node
        self.owner = owner  # a workload's key
        self.pod_set = pod_set
        self.uid = uid
        self.bound = False  # the kubelet has been told of the pod, or is being told
        self.started = False  # the kubelet has admitted it
        self.id: Hashable = uid or object()  # what plugins know it by


class NodeCache:
    def __init__(self, cluster: Cluster, plugins: Plugins, *, boundless: bool = False) -> None:
        self.cluster = cluster
        self.plugins = plugins
        self.steps = Steps()
        self._plugins = plugins.all
        # Bound once, since these run for every pod of every what-if.
        self._reserve = [each.reserve for each in plugins.all]
        self._unreserve = [each.unreserve for each in plugins.all]
        self._local = [each for each in plugins.all if each.node_local]
        self._cross_node = [each for each in plugins.all if not each.node_local]
        self._given: dict[str, Node] = {}  # before the plugins' resources are added
        self.boundless = boundless  # no nodes are known, and gangs are judged on quota alone
        self._by_node: dict[str, dict[Allocation, None]] = {}
        self._by_owner: dict[str, dict[Allocation, None]] = {}
        self.by_uid: dict[str, Allocation] = {}
        self.changed_nodes: set[str] = set()  # or their allocations, since the availability profile last looked
        self.unreported_nodes: set[str] = set()  # likewise, since a report last did
        self._feed = PackerFeed(cluster, plugins.all, self._by_node)

    def set_node(self, name: str, node: Node | None) -> bool:
        """Returns whether anything changed."""
        if self._given.get(name) == node:
            return False
        for plugin in self._plugins:
            plugin.set_node(name, node)
            plugin.adopt(name, self._by_node.get(name, ()))
        if node:
            self._given[name] = node
            self.refresh_node(name)
        else:
            del self._given[name]
            self.cluster.remove_node(name)
            self._feed.set_node(name, None)
            self.changed_nodes.add(name)
            self.unreported_nodes.add(name)
        return True

    def refresh_node(self, name: str) -> None:
        """Counts in the resources that plugins now provide there."""
        if node := self._given.get(name):
            for plugin in self._plugins:
                node = plugin.extend(node)
            self.cluster.set_node(node)
            self._feed.set_node(name, node)
            self.changed_nodes.add(name)
            self.unreported_nodes.add(name)

    def on(self, node: str) -> list[Allocation]:
        return list(self._by_node.get(node, ()))

    def of(self, owner: str) -> list[Allocation]:
        return list(self._by_owner.get(owner, ()))

    def cards(self, node: str, *, holders: bool = True) -> list[Card]:
        return [card for plugin in self._plugins for card in plugin.cards(node, holders=holders)]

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
        for plugin in self._plugins:
            plugin.update(old, new)
        self._unfile(old)
        self._file(new)

    def enter(self, alloc: Allocation, token: Token = NO_TOKEN) -> None:
        """Take the resources without listing the allocation, as a transaction does.

        With the token from `leave`, take the very same CPUs and devices.
        """
        self.cluster.add(alloc.pod, alloc.node)
        if token:
            for plugin, had in zip(self._plugins, token, strict=True):
                plugin.reserve(alloc, had)
        else:
            for reserve in self._reserve:
                reserve(alloc, None)

    def leave(self, alloc: Allocation) -> Token:
        """Also undoes an `enter` that a fault cut short."""
        self.cluster.remove(alloc.pod, alloc.node)
        token = []
        for unreserve in self._unreserve:
            token.append(unreserve(alloc))
        return token

    def set_report(self, node: str, report: Report | None) -> None:
        self.plugins.numa.set_report(node, report, self._by_node.get(node, ()))

    def concerned(self, pod: Pod) -> list[Plugin]:
        return [plugin for plugin in self._plugins if plugin.concerns(pod)]

    def claims_matter(self, pod: Pod) -> bool:
        """Whether it needs something that several nodes share, such as a volume or a DRA device."""
        for plugin in self._cross_node:  # noqa: SIM110 - a hot path, and `any` takes twice as long
            if plugin.concerns(pod):
                return True
        return False

    def plain(self, pod: Pod) -> bool:
        """Whether no plugin can refuse it."""
        for plugin in self._plugins:  # noqa: SIM110 - likewise
            if plugin.concerns(pod):
                return False
        return True

    def state_of(self, pods: Sequence[Pod], node: str) -> Hashable:
        """Equal for nodes where the node-local plugins would judge these pods alike."""
        return tuple([plugin.state_of(pods, node) for plugin in self._local])

    def solitary(self, pod: Pod) -> bool:
        """Whether no pod on one node has a bearing on its place on another."""
        return not (pod.topology_constraint or pod.exclusive or self.claims_matter(pod) or self.cluster.related(pod))

    def best(self, pod: Pod) -> str | None:
        self.steps.take()
        if self.plain(pod):
            if self.cluster.card_stocks:
                self._feed.catch_up()
            return self.cluster.best(pod)
        concerned = self.concerned(pod)
        if not (scorer := next((plugin for plugin in concerned if plugin.scores), None)):
            return next(self.ranked(pod), None)
        concerned.remove(scorer)
        choices = (scorer.best(pod, _filtered(concerned, pod, tier)) for tier in self._tiers(pod))
        return next(filter(None, choices), None)

    def one_on_each(self, pod: Pod, count: int) -> tuple[str, ...] | None:
        if self.cluster.card_stocks:
            self._feed.catch_up()
        return self.cluster.one_on_each(pod, count) if self.plain(pod) and self.solitary(pod) else None

    def ranked(self, pod: Pod) -> Iterator[str]:
        return self.accepted(pod, chain.from_iterable(self._tiers(pod)))

    def _tiers(self, pod: Pod) -> Iterator[Iterator[str]]:
        return self.cluster.tiers(pod, self._feed.demands(pod) if self.cluster.card_stocks else ())

    def feasible(self, pod: Pod) -> list[str]:
        return list(self.accepted(pod, self.cluster.feasible(pod)))

    def fits(self, pod: Pod, node: str) -> bool:
        self.steps.take()
        return self.cluster.fits(pod, node) and (self.plain(pod) or any(self.accepted(pod, (node,))))

    def refusals(self, pod: Pod) -> list[Refusal]:
        """The later the layer that refuses a node, the nearer the miss, so those come first."""
        found = self.cluster.refusals(pod)
        nodes: Iterable[str] | None = None
        for plugin in self.concerned(pod):
            if not (left := self.cluster.feasible(pod) if nodes is None else list(nodes)):
                break
            found = [*plugin.refusals(pod, left), *found]
            nodes = plugin.filter(pod, left)
        return found

    def accepted(self, pod: Pod, nodes: Iterable[str]) -> Iterator[str]:
        """Those that pass every plugin's filter."""
        return _filtered(self.concerned(pod), pod, nodes)

    def emptied(self) -> "NodeCache":
        """The same nodes with no pods. The result is shared, so changes to it must be undone."""
        plugins = Plugins(each.emptied() for each in self._plugins)
        empty = NodeCache(self.cluster.emptied(), plugins, boundless=self.boundless)
        empty.steps = self.steps
        return empty

    def copy(self) -> "NodeCache":
        """The allocations are shared: a copy is for what-ifs, which never change one."""
        plugins = Plugins(each.copy() for each in self._plugins)
        twin = NodeCache(self.cluster.copy(), plugins, boundless=self.boundless)
        twin._by_node.update({node: dict(allocs) for node, allocs in self._by_node.items()})
        twin._feed.take_over(self._feed)
        twin._by_owner = {owner: dict(allocs) for owner, allocs in self._by_owner.items()}
        twin.by_uid = dict(self.by_uid)
        return twin

    def _file(self, alloc: Allocation) -> None:
        self.changed_nodes.add(alloc.node)
        self.unreported_nodes.add(alloc.node)
        self._by_node.setdefault(alloc.node, {})[alloc] = None
        self._by_owner.setdefault(alloc.owner, {})[alloc] = None
        if alloc.uid:
            self.by_uid[alloc.uid] = alloc
        if alloc.node in self._feed.counted:
            self._feed.add(alloc)

    def _unfile(self, alloc: Allocation) -> None:
        self.changed_nodes.add(alloc.node)
        self.unreported_nodes.add(alloc.node)
        unfile(self._by_node, alloc.node, alloc)
        unfile(self._by_owner, alloc.owner, alloc)
        if alloc.uid:
            del self.by_uid[alloc.uid]
        if alloc.node in self._feed.counted:
            self._feed.remove(alloc)


def _filtered(plugins: Sequence[Plugin], pod: Pod, nodes: Iterable[str]) -> Iterator[str]:
    for plugin in plugins:
        nodes = plugin.filter(pod, nodes)
    return iter(nodes)
