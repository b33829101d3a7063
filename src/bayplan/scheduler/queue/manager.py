"""Who waits, in what order, and who is worth another try."""

import heapq
from collections.abc import Hashable, Iterator
from itertools import islice

from bayplan.model.refusals import Refusal
from bayplan.model.workload import Workload
from bayplan.quota.accounts import Account, Leaf
from bayplan.quota.charters import CharteredLeaf, next_served
from bayplan.scheduler.cache import World
from bayplan.scheduler.explain.prospects import Chance, prospect
from bayplan.scheduler.explain.verdicts import Verdict
from bayplan.scheduler.faults import Blame
from bayplan.scheduler.fit.offers import Lack
from bayplan.scheduler.queue.heap import Heap
from bayplan.scheduler.queue.order import goes_by_usage, rank_in, turn_in

ANYTHING = ~Lack(0)


class Group:
    """Waiting workloads so alike that where the first cannot start, none can."""

    __slots__ = ("__weakref__", "chance", "likeness", "line", "members", "refusal", "verdict", "workloads")

    def __init__(self, line: "Line", likeness: Hashable) -> None:
        self.line = line
        self.likeness = likeness
        self.members: Heap[str] = Heap()
        self.workloads: dict[str, Workload] = {}
        self.chance: Chance | None = None  # whether they could ever run, once that has been asked
        self.refusal: Refusal | None = None  # for whom room was held, if that stopped the last try
        self.verdict: tuple[int, Verdict] | None = None  # with the version of the world that it was made for

    @property
    def first(self) -> Workload:
        key = self.members.first()
        assert key is not None
        return self.workloads[key]


class Line:
    """One queue's waiting workloads, or the lone pods."""

    def __init__(self, leaf: Leaf | None) -> None:
        self.leaf = leaf
        self.strict = bool(leaf and leaf.queue.strict)
        self.groups: dict[Hashable, Group] = {}
        self.ready: Heap[Group] = Heap()
        self.parked: dict[Group, Lack] = {}
        self.hopeful: Heap[Group] = Heap()  # all but those found not to be viable
        self.stalled: Lack | None = None  # the head cannot start, and nobody may pass it
        self.blocker: Refusal | None = None  # the other queue's head that keeps this line stalled, if one does

    def head(self, world: World) -> Group | None:
        if self.ready and goes_by_usage(self.leaf):
            turn = turn_in(self.leaf, world)
            return min(self.ready, key=lambda group: turn(group.first))
        return self.ready.first()

    def first_viable(self, world: World) -> Group | None:
        """The first in line that could ever run. In a strict line only the head counts."""
        if self.strict:
            group = self.head(world)
            return group if group and self.viable(group, world) else None
        while (group := self.hopeful.first()) and not self.viable(group, world):
            self.hopeful.discard(group)
        return group

    def viable(self, group: Group, world: World) -> bool:
        """Whether it is known to fit once others have ended. Only then may it keep anything from them."""
        return self.chance(group, world) is Chance.POSSIBLE

    def chance(self, group: Group, world: World) -> Chance:
        if group.chance is None:
            with Blame(group.first.key):
                group.chance = prospect(world, group.first, self.leaf).chance
        return group.chance

    def front(self, size: int, world: World) -> list[Workload]:
        """Members of a group take their turns in the order of their ranks, so only the first few are looked at."""
        turn = turn_in(self.leaf, world)
        groups = heapq.nsmallest(size, self.groups.values(), key=lambda group: turn(group.first))
        members = (map(group.workloads.__getitem__, group.members.lowest()) for group in groups)
        return list(islice(heapq.merge(*members, key=turn), size))

    def rerank(self, group: Group) -> None:
        if not group.workloads:
            del self.groups[group.likeness]
            self.ready.discard(group)
            self.hopeful.discard(group)
            self.parked.pop(group, None)
            return
        rank = rank_in(self.leaf, group.first)
        if group not in self.parked:
            self.ready.put(group, rank)
        if group.chance in (None, Chance.POSSIBLE):
            self.hopeful.put(group, rank)


def _likeness(workload: Workload) -> Hashable:
    sets = tuple(
        (pod.shape, pod.namespace, pod.volumes, pod.devices, pod.closeness, pod.exclusive, pod.footprint, each.terms)
        for each in workload.pod_sets
        for pod in (each.pod,)
    )
    rights = workload.priority, workload.pod_priority, workload.may_preempt, workload.caps
    return sets, workload.inlet, rights, workload.time_limit, workload.flavors


def _running_matters(leaf: Leaf, workload: Workload) -> bool:
    """Whether it fares otherwise once its application has something running."""
    return bool(workload.application) and (goes_by_usage(leaf) or any(cap.applications for cap in workload.caps))


class Lines:
    def __init__(self, world: World) -> None:
        self._world = world
        self.lines: dict[Leaf | None, Line] = {}
        self.groups: dict[str, Group] = {}  # by the key of each member
        self.barred: dict[str, tuple[Workload, Refusal]] = {}  # not even in a line
        self.version = 0
        self._unstarted: dict[str, dict[str, None]] = {}  # by application: those grouped as if it had nothing running
        self._moving: dict[Line, None] = {}  # lines that may have a head to try
        self._for_heads: dict[Account | None, Lack] = {}  # what has become plentiful, by tree; None: everywhere
        self._for_parked: dict[Account | None, Lack] = {}

    def __iter__(self) -> Iterator[Workload]:
        yield from (group.workloads[key] for key, group in self.groups.items())
        yield from (workload for workload, _ in self.barred.values())

    def get(self, key: str) -> Workload | None:
        if group := self.groups.get(key):
            return group.workloads[key]
        return self.barred[key][0] if key in self.barred else None

    @property
    def restless(self) -> bool:
        return bool(self._moving or self._for_heads or self._for_parked)

    def add(self, workload: Workload, *, alone: bool = False) -> None:
        destination = self._world.destination(workload)
        if isinstance(destination, Refusal):
            self.barred[workload.key] = (workload, destination)
            return
        line = self.lines.get(destination) or self.lines.setdefault(destination, Line(destination))
        likeness = workload.key if alone else _likeness(workload)
        if destination and not alone and _running_matters(destination, workload):
            if workload.application_key in destination.root.caps.applications:
                likeness = likeness, workload.application_key
            else:
                self._unstarted.setdefault(workload.application_key, {})[workload.key] = None
        group = line.groups.get(likeness) or line.groups.setdefault(likeness, Group(line, likeness))
        group.workloads[workload.key] = workload
        group.members.put(workload.key, rank_in(destination, workload))
        self.groups[workload.key] = group
        self._touched(group)

    def remove(self, key: str) -> None:
        self.barred.pop(key, None)
        if group := self.groups.pop(key, None):
            application = group.workloads.pop(key).application_key
            group.members.discard(key)
            self._touched(group)
            if key in (mates := self._unstarted.get(application, {})):
                del mates[key]
                if not mates:
                    del self._unstarted[application]

    def started(self, workload: Workload) -> None:
        """The rest of its application is no longer like those that have nothing running."""
        for key in self._unstarted.pop(workload.application_key, ()):
            mate = self.groups[key].workloads[key]
            self.remove(key)
            self.add(mate)

    def take_over(self, other: "Lines") -> None:
        """Into empty lines, of a copy of the other's world. All are due a try. It goes by groups, not by members."""
        self.barred = other.barred.copy()
        self._unstarted = {application: keys.copy() for application, keys in other._unstarted.items()}
        for old in (group for line in other.lines.values() for group in line.groups.values()):
            leaf = self._world.destination(old.first)
            assert not isinstance(leaf, Refusal)
            line = self.lines.get(leaf) or self.lines.setdefault(leaf, Line(leaf))
            group = line.groups[old.likeness] = Group(line, old.likeness)
            group.members, group.workloads = old.members.copy(), old.workloads.copy()
            self.groups.update(dict.fromkeys(group.workloads, group))
            self._touched(group)

    def rebuild(self) -> None:
        """After a change of queues or namespaces, which can move anyone."""
        waiting = list(self)
        self.lines, self.groups, self.barred, self._moving, self._unstarted = {}, {}, {}, {}, {}
        self.version += 1
        for workload in waiting:
            self.add(workload)

    def reconsider(self) -> None:
        """After a change of nodes, which can make anyone viable."""
        for line in self.lines.values():
            for group in line.groups.values():
                group.chance = None
                line.rerank(group)
        self.version += 1
        self.wake(ANYTHING)

    def heads(self) -> list[Group]:
        """One from each line that is worth a try, and the stalled heads that compete with those for quota."""
        for line in self._woken(self._for_heads):
            if line.stalled is not None and line.stalled & self._plenty(self._for_heads, line):
                self._move(line)
        self._for_heads = {}
        self._moving = {line: None for line in self._moving if line.ready}
        lines = list(self._moving)
        if roots := {line.leaf.root for line in lines if line.leaf and line.leaf.parent}:
            lines += [
                line
                for line in self.lines.values()
                if line.stalled is not None and line.leaf and line.leaf.root in roots
            ]
        return self._one_per_chartered_tree([group for line in lines if (group := line.head(self._world))])

    def _one_per_chartered_tree(self, heads: list[Group]) -> list[Group]:
        """There each admission can change which queue is next."""
        if not self._world.chartered:
            return heads
        trees: dict[Account, dict[CharteredLeaf, Workload]] = {}
        for group in heads:
            if isinstance(leaf := group.line.leaf, CharteredLeaf):
                trees.setdefault(leaf.root, {})[leaf] = group.first
        served = {next_served(tree, self._world.capacity) for tree in trees.values()}
        return [each for each in heads if not isinstance(leaf := each.line.leaf, CharteredLeaf) or leaf in served]

    def may_start(self, group: Group) -> bool:
        """Whether anything that it lacked has come since it was last tried."""
        line = group.line
        if line.stalled is not None:
            return bool(line.stalled & self._plenty(self._for_heads, line))
        return group not in line.parked or bool(line.parked[group] & self._plenty(self._for_parked, line))

    def set_aside(self, group: Group, lack: Lack) -> bool:
        """Its first member cannot start. Whether that lets another be tried."""
        line, workload = group.line, group.first
        if line.strict:
            self.stall(line, lack)
            return False
        if len(group.workloads) > 1 and lack & Lack.ROOM and self._labels_matter(workload):
            self.remove(workload.key)
            self.add(workload, alone=True)
            group = self.groups[workload.key]
        line.ready.discard(group)
        line.parked[group] = lack
        return True

    def stall(self, line: Line, lack: Lack, blocker: Refusal | None = None) -> None:
        line.stalled, line.blocker = lack, blocker
        self._moving.pop(line, None)

    def wake(self, plenty: Lack, tree: Account | None = None) -> None:
        if self.groups:
            for news in (self._for_heads, self._for_parked):
                news[tree] = news.get(tree, Lack(0)) | plenty

    def unpark(self) -> bool:
        """A separate step, so that stalled heads and requeued victims get the first look at what has been freed."""
        news, self._for_parked = self._for_parked, {}
        moved = False
        for line in self._woken(news):
            plenty = self._plenty(news, line)
            for group in [group for group, lack in line.parked.items() if lack & plenty]:
                del line.parked[group]
                line.ready.put(group, rank_in(line.leaf, group.first))
                self._move(line)
                moved = True
        return moved

    def _woken(self, news: dict[Account | None, Lack]) -> list[Line]:
        return list(self.lines.values()) if news else []

    @staticmethod
    def _plenty(news: dict[Account | None, Lack], line: Line) -> Lack:
        return news.get(None, Lack(0)) | news.get(line.leaf.root if line.leaf else None, Lack(0))

    def _move(self, line: Line) -> None:
        line.stalled = line.blocker = None
        self._moving[line] = None

    def _touched(self, group: Group) -> None:
        line = group.line
        line.rerank(group)
        self.version += 1
        if line.ready:
            self._move(line)

    def _labels_matter(self, workload: Workload) -> bool:
        """Members of a group differ in their labels, which rules between pods can tell apart."""
        return any(
            each.pod.shape.affinity
            or each.pod.shape.anti_affinity
            or each.pod.shape.spread
            or self._world.room.cluster.repels(each.pod)
            for each in workload.pod_sets
        )
