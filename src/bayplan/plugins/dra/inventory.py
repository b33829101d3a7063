"""What the cluster publishes about devices, whoever is using them."""

from collections import Counter
from collections.abc import Hashable, Iterable, Iterator
from functools import lru_cache
from operator import itemgetter

from msgspec.structs import replace

from bayplan.model.dra import (
    CLASS_RESOURCE,
    Claim,
    ClaimSpec,
    Device,
    DeviceClass,
    Option,
    PoolId,
    Reach,
    Slice,
    TaintRule,
)
from bayplan.model.node import Node
from bayplan.model.pod import NodeTerm, Shape, only_nodes
from bayplan.model.quantity import amounts
from bayplan.placement.lru import LruCache
from bayplan.placement.table import suits
from bayplan.plugins.dra import cel
from bayplan.plugins.dra.node_devices import NodeDevices

_SHARES = 256  # what a device that can be shared counts as, where only an upper bound is needed


@lru_cache(maxsize=4096)
def _selecting(terms: tuple[NodeTerm, ...]) -> Shape:
    return Shape(node_terms=terms)


class Inventory:
    def __init__(self) -> None:
        self.nodes: dict[str, Node] = {}  # without their taints and cordons
        self.classes: dict[str, DeviceClass] = {}
        self.backed: dict[str, str] = {}  # by extended resource, the class behind it
        self.templates: dict[str, ClaimSpec] = {}  # by namespace/name
        self.claims: dict[str, Claim] = {}
        self.extended: dict[Hashable, str] = {}  # by a pod's uid, the claim behind its extended resources
        self.version = 0  # of every `NodeDevices`
        self._rules: dict[str, TaintRule] = {}
        self._slices: dict[str, Slice] = {}
        self._pools: dict[PoolId, dict[str, Slice]] = {}
        self._homes: dict[PoolId, str] = {}  # of the pools that are one node's alone
        self._pools_by_reach: dict[Reach, Counter[PoolId]] = {}
        self._wide: set[Reach] = set()  # those of the above that name no node
        self._by_node: dict[str, NodeDevices] = {}
        self._shares: LruCache[Hashable, tuple[int, Device] | None] = LruCache(1024)
        self._relabelled = 0  # how often a node was
        self._changed: set[str] = set()
        self._all_changed = False

    # Facts

    def set_node(self, name: str, node: Node | None) -> None:
        old = self.nodes.pop(name, None)
        if node:
            self.nodes[name] = replace(node, taints=(), cordoned=False) if node.taints or node.cordoned else node
        if old and node and (old.labels == node.labels or not self._wide):
            self._relabelled += old.labels != node.labels
            return  # it reaches the same devices
        self._by_node.pop(name, None)
        self.version += 1

    def set_slice(self, name: str, new: Slice | None) -> None:
        if (old := self._slices.get(name)) == new:
            return
        if old:
            self._outdate(old.pool)
            del self._slices[name], self._pools[old.pool][name]
            self._index(old, -1)
        if new:
            self._slices[name] = self._pools.setdefault(new.pool, {})[name] = new
            self._index(new, 1)
            self._outdate(new.pool)

    def set_class(self, name: str, new: DeviceClass | None) -> None:
        if self.classes.get(name) == new:
            return
        if new:
            self.classes[name] = new
        else:
            del self.classes[name]
        self.backed = {CLASS_RESOURCE + each: each for each in self.classes}
        # Of the classes that name one resource, the newest wins, and then the first by name.
        for each, found in sorted(self.classes.items(), key=lambda pair: (-pair[1].created, pair[0])):
            if found.resource:
                self.backed.setdefault(found.resource, each)
        self._outdate_all()

    def set_template(self, key: str, new: ClaimSpec | None) -> None:
        self.templates.pop(key, None)
        if new:
            self.templates[key] = new

    def set_claim(self, key: str, new: Claim | None) -> None:
        if (old := self.claims.pop(key, None)) and old.extended:
            self.extended.pop(old.owner, None)
        if new:
            self.claims[key] = new
            if new.extended and new.owner and not new.deleting:
                self.extended[new.owner] = key

    def set_rule(self, key: str, new: TaintRule | None) -> None:
        if self._rules.get(key) != new:
            if new:
                self._rules[key] = new
            else:
                del self._rules[key]
            self._outdate_all()

    def take_changes(self) -> list[str] | None:
        """The nodes whose devices have changed since the last call. None if nothing has."""
        if not (self._changed or self._all_changed):
            return None
        changed = list(self.nodes) if self._all_changed else sorted(self._changed & self.nodes.keys())
        self._changed, self._all_changed = set(), False
        return changed

    def _index(self, found: Slice, sign: int) -> None:
        pool = found.pool
        for reach in found.reaches:
            pools = self._pools_by_reach.setdefault(reach, Counter())
            pools[pool] += sign
            if not pools[pool]:
                del pools[pool]
            if not pools:
                del self._pools_by_reach[reach]
            if not reach.node:
                (self._wide.add if pools else self._wide.discard)(reach)
        self._homes.pop(pool, None)
        nodes = self._reached(pool)
        if len(nodes) == 1 and "" not in nodes:
            self._homes[pool] = nodes.pop()
        if not self._pools[pool]:
            del self._pools[pool]

    def _reached(self, pool: PoolId) -> set[str]:
        return {reach.node for each in self._pools[pool].values() if each.devices for reach in each.reaches}

    def _outdate(self, pool: PoolId) -> None:
        nodes = self._reached(pool) | {r.node for each in self._pools[pool].values() for r in each.reaches if r.node}
        if "" in nodes:
            self._outdate_all()
        for node in nodes:
            self._by_node.pop(node, None)
        self._changed |= nodes
        self.version += 1

    def _outdate_all(self) -> None:
        self._by_node.clear()
        self._all_changed = True
        self.version += 1

    # Questions

    def backs(self, shape: Shape) -> bool:
        """Whether the pod asks for an extended resource that a DeviceClass provides."""
        backed = self.backed
        return bool(backed) and any(amount and resource in backed for resource, amount in shape.requests)

    def home_of(self, pool: PoolId) -> str | None:
        """The only node that can reach the pool, if there is just one."""
        return self._homes.get(pool)

    def admits(self, terms: tuple[NodeTerm, ...] | None, node: str) -> bool:
        return terms is None or (node in self.nodes and suits(_selecting(terms), self.nodes[node]))

    def devices_on(self, node: str) -> NodeDevices:
        if not (on_node := self._by_node.get(node)):
            on_node = self._collect(node)
            if node in self.nodes:
                self._by_node[node] = on_node
        return on_node

    def devices_of(self, driver: str) -> Iterator[Device]:
        """The devices in the driver's complete pools."""
        for pool, slices in self._pools.items():
            current = list(_newest(slices).values()) if pool[0] == driver else []
            if current and len(current) == current[0].pool_slices:
                yield from (device for each in current for device in each.devices)

    def largest_share(self, option: Option, shape: Shape, *, partitions: bool = True) -> tuple[int, Device] | None:
        """The most of a card that the option could take on the nodes that the shape selects, and of which device.

        If those have no GPU that suits it, then on any node. None if no node has.
        """

        def largest(nodes: Iterable[str]) -> tuple[int, Device] | None:
            found = (
                (share, on_node.gpus[name])
                for on_node in map(self.devices_on, nodes)
                for name, share in on_node.card_shares(option, partitions=partitions).items()
            )
            return max(found, key=itemgetter(0), default=None)

        if found := largest(only_nodes(shape)):
            return found
        selecting = Shape(node_selector=shape.node_selector, node_terms=shape.node_terms)
        selected = (name for name, node in self.nodes.items() if suits(selecting, node))
        key = option, selecting, partitions, self.version, self._relabelled
        return self._shares.get(key, lambda: largest(selected) or largest(self.nodes))

    def with_extended_resources(self, node: Node) -> Node:
        """The node with the extended resources that its devices provide, where no device plugin gives them."""
        if not self.backed or not (on_node := self.devices_on(node.name)).devices:
            return node
        sizes = dict(node.allocatable)
        for resource, name in self.backed.items():
            if not sizes.get(resource) and (devices := on_node.offer(Option("", name)).devices):
                sizes[resource] = sum(_SHARES if device.shareable else 1 for device in devices)
        return replace(node, allocatable=amounts(sizes))

    def _collect(self, node: str) -> NodeDevices:
        on_node = NodeDevices(self.classes)
        wide = (reach for reach in self._wide if self.admits((reach.term,) if reach.term else None, node))
        reaches = {Reach(node), *wide}
        for pool in sorted({pool for reach in reaches for pool in self._pools_by_reach.get(reach, ())}):
            # As in kube-scheduler 1.34, a node knows a pool only by the slices that it can reach.
            slices = _newest({name: each for name, each in self._pools[pool].items() if _is_seen(each, reaches)})
            devices = [device for each in slices.values() for device in each.devices]
            if len(slices) != next(iter(slices.values())).pool_slices:
                on_node.incomplete = "/".join(pool)
            if repeated := [name for name, count in Counter(device.id[2] for device in devices).items() if count > 1]:
                on_node.invalid = f"the pool {'/'.join(pool)} lists {repeated[0]} twice"
                continue
            on_node.shared |= pool not in self._homes
            unbacked = self._count_in(on_node, pool, next(iter(slices.values())).generation)
            on_node.devices += (
                self._tainted(device)
                for device in devices
                if device.reach in reaches and device.id[2] not in unbacked and not device.takes_node_resources
            )
        on_node.devices.sort(key=lambda device: bool(device.awaits))
        return on_node

    def _count_in(self, on_node: NodeDevices, pool: PoolId, generation: int) -> set[str]:
        """Adds the pool's counters. Gives the devices that draw on one which is not published."""
        slices = {name: each for name, each in sorted(self._pools[pool].items()) if each.generation == generation}
        definers = {counter_set: name for name, each in slices.items() for counter_set in each.counters}
        for name, each in slices.items():
            for counter_set, counters in each.counters.items():
                on_node.counters.update(((name, counter_set, counter), size) for counter, size in counters.items())
        unbacked = set()
        for name, each in slices.items():
            for device in (device for device in each.devices if device.draws):
                # A set is in the device's own slice up to 1.34, and in another slice of the pool from 1.35.
                draws = tuple(
                    ((name if found in each.counters else definers.get(found, ""), found, counter), amount)
                    for found, counter, amount in device.draws
                )
                if all(counter in on_node.counters for counter, _ in draws):
                    on_node.draws[device.id] = draws
                else:
                    unbacked.add(device.id[2])
        return unbacked

    def _tainted(self, device: Device) -> Device:
        more = [rule.taint for rule in self._rules.values() if rule.taint and self._selects(rule, device)]
        return replace(device, taints=(*device.taints, *more)) if more else device

    def _selects(self, rule: TaintRule, device: Device) -> bool:
        wanted = (rule.driver, rule.pool, rule.device)
        if any(part not in ("", own) for part, own in zip(wanted, device.id, strict=True)):
            return False
        device_class = self.classes.get(rule.device_class) if rule.device_class else DeviceClass()
        return device_class is not None and cel.judge((*device_class.selectors, *rule.selectors), device) is True


def _is_seen(found: Slice, reaches: set[Reach]) -> bool:
    return not reaches.isdisjoint(found.reaches) or bool(found.counters and not found.devices)


def _newest(slices: dict[str, Slice]) -> dict[str, Slice]:
    generation = max(each.generation for each in slices.values())
    return {name: each for name, each in sorted(slices.items()) if each.generation == generation}
