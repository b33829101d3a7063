"""The pending workloads of each queue, in order, and which of them are worth another try."""

import heapq
from collections.abc import Callable, Hashable, Iterable, Iterator
from itertools import islice

from bayplan.model.faults import Blame
from bayplan.model.heap import Heap
from bayplan.model.refusals import Refusal
from bayplan.model.workload import Workload
from bayplan.quota.accounts import Account, QueueAccount
from bayplan.quota.bounded import BoundedQueueAccount, next_served
from bayplan.scheduler.cache import Cache
from bayplan.scheduler.explain.prospects import Chance, prospect
from bayplan.scheduler.explain.verdicts import Verdict
from bayplan.scheduler.fit.offers import Lack, Lacks
from bayplan.scheduler.queue.by_usage import UsageHeap
from bayplan.scheduler.queue.order import goes_by_usage, rank_in, turn_in
from bayplan.scheduler.reservations.needs import Needs

ANYTHING = ~Lack.NOTHING


class EquivalenceClass:
    """Waiting workloads so alike that where the first cannot start, none can."""

    __slots__ = (
        "__weakref__",
        "chance",
        "first",
        "followers",
        "leader",
        "likeness",
        "members",
        "needs",
        "queue",
        "refusal",
        "verdict",
        "workloads",
    )
    first: Workload  # kept by `PendingQueue.rerank`

    def __init__(self, queue: "PendingQueue", likeness: Hashable) -> None:
        self.queue = queue
        self.likeness = likeness
        self.members: Heap[str] = Heap()
        self.workloads: dict[str, Workload] = {}
        self.chance: Chance | None = None  # whether they could ever run, once that has been asked
        self.needs: Needs | None = None  # what they ask for in sums, once that has been asked
        self.refusal: Refusal | None = None  # the reservation or unready job that stopped the last try
        self.verdict: tuple[int, Verdict] | None = None  # with the version of the cache that it was made for
        self.leader: EquivalenceClass | None = None  # a class that can start whenever this one can, and goes first
        self.followers: dict[EquivalenceClass, None] = {}  # the classes whose leader this one is


class PendingQueue:
    """One queue's waiting workloads, or the lone pods."""

    def __init__(self, leaf: QueueAccount | None) -> None:
        self.leaf = leaf
        self.strict = bool(leaf and leaf.queue.strict)
        self.eq_classes: dict[Hashable, EquivalenceClass] = {}
        self.ready: Heap[EquivalenceClass] = UsageHeap(leaf) if leaf and goes_by_usage(leaf) else Heap()
        self.parked: dict[EquivalenceClass, Lacks] = {}  # Kueue's inadmissible workloads, with what each lacks
        self.wakeable: dict[EquivalenceClass, Lacks] = {}  # the same, without the classes that follow a leader
        self.lined_up = 0  # how many were left wakeable when leaders were last sought
        self.hopeful: Heap[EquivalenceClass] = Heap()  # all but those found not to be viable
        self.stalled: Lacks | None = None  # the head cannot start, and nobody may pass it
        self.blocker: Refusal | None = None  # the other queue's head that keeps this one stalled, if one does

    def head(self, cache: Cache) -> EquivalenceClass | None:
        return self.ready.least_used(cache) if isinstance(self.ready, UsageHeap) else self.ready.first()

    def first_viable(self, cache: Cache) -> EquivalenceClass | None:
        """The first class that could ever run. Under StrictFIFO only the head counts."""
        if self.strict:
            eq_class = self.head(cache)
            return eq_class if eq_class and self.viable(eq_class, cache) else None
        while (eq_class := self.hopeful.first()) and not self.viable(eq_class, cache):
            self.hopeful.discard(eq_class)
        return eq_class

    def viable(self, eq_class: EquivalenceClass, cache: Cache) -> bool:
        """Whether the class is known to fit once others have ended. Only then may it reserve anything."""
        return self.chance(eq_class, cache) is Chance.POSSIBLE

    def chance(self, eq_class: EquivalenceClass, cache: Cache) -> Chance:
        if eq_class.chance is None:
            with Blame(eq_class.first.key):
                eq_class.chance = prospect(cache, eq_class.first, self.leaf).chance
        return eq_class.chance

    def front(self, size: int, cache: Cache) -> list[Workload]:
        """The first `size` workloads. Each class is in order of rank, so only its first few are looked at."""
        turn = turn_in(self.leaf, cache)
        eq_classes = heapq.nsmallest(size, self.eq_classes.values(), key=lambda eq_class: turn(eq_class.first))
        members = (map(eq_class.workloads.__getitem__, eq_class.members.lowest()) for eq_class in eq_classes)
        return list(islice(heapq.merge(*members, key=turn), size))

    def park(self, eq_class: EquivalenceClass, lack: Lacks) -> None:
        self.ready.discard(eq_class)
        self.parked[eq_class] = self.wakeable[eq_class] = lack

    def requeue(self, eq_class: EquivalenceClass) -> None:
        """Make a parked class due a try."""
        self._unpark(eq_class)
        self.ready.put(eq_class, eq_class.members.rank(eq_class.first.key))

    def _unpark(self, eq_class: EquivalenceClass) -> None:
        del self.parked[eq_class]
        if eq_class.leader:
            del eq_class.leader.followers[eq_class]
            eq_class.leader = None
        else:
            del self.wakeable[eq_class]

    def follow(self, eq_class: EquivalenceClass, leader: EquivalenceClass) -> None:
        """Keep a parked class parked, whatever is freed, for as long as the leader's first workload waits."""
        del self.wakeable[eq_class]
        eq_class.leader, leader.followers[eq_class] = leader, None

    def rerank(self, eq_class: EquivalenceClass) -> None:
        key = eq_class.members.first()
        if (eq_class.leader or eq_class.followers) and (key is None or eq_class.workloads[key] is not eq_class.first):
            for follower in list(eq_class.followers):
                self.requeue(follower)
            if eq_class.leader:
                self._unpark(eq_class)
        if key is None:
            del self.eq_classes[eq_class.likeness]
            self.ready.discard(eq_class)
            self.hopeful.discard(eq_class)
            self.parked.pop(eq_class, None)
            self.wakeable.pop(eq_class, None)
            return
        eq_class.first, rank = eq_class.workloads[key], eq_class.members.rank(key)
        if eq_class not in self.parked:
            self.ready.put(eq_class, rank)
        if eq_class.chance in (None, Chance.POSSIBLE):
            self.hopeful.put(eq_class, rank)


def likeness_of(workload: Workload) -> Hashable:
    sets = [
        (
            pod.shape,
            pod.namespace,
            pod.volumes,
            pod.devices,
            pod.topology_constraint,
            pod.exclusive,
            pod.footprint,
            each.terms,
        )
        for each in workload.pod_sets
        for pod in (each.pod,)
    ]
    rights = workload.priority, workload.pod_priority, workload.may_preempt, workload.closed_gate, workload.caps
    length = workload.user if workload.time_limit is None else workload.time_limit  # an estimate goes by the user
    return *sets, workload.local_queue, rights, length, workload.flavors


def _running_matters(leaf: QueueAccount, workload: Workload) -> bool:
    """Whether the workload is treated differently once its application has something running."""
    return bool(workload.application) and (goes_by_usage(leaf) or any(cap.applications for cap in workload.caps))


class QueueManager:
    def __init__(self, cache: Cache) -> None:
        self._cache = cache
        self.by_leaf: dict[QueueAccount | None, PendingQueue] = {}
        self.eq_classes: dict[str, EquivalenceClass] = {}  # by the key of each member
        self.barred: dict[str, tuple[Workload, Refusal]] = {}  # their queue is missing, inactive or shut to them
        self.version = 0
        self.lined_up = False  # some class may be following a leader
        self._unstarted: dict[
            str, dict[str, None]
        ] = {}  # by application: the keys classed as if it had nothing running
        self._moving: dict[PendingQueue, None] = {}  # queues that may have a head to try
        self._for_heads: dict[Account | None, Lacks] = {}  # what has become plentiful, by tree; None: everywhere
        self._for_parked: dict[Account | None, Lacks] = {}

    def __iter__(self) -> Iterator[Workload]:
        yield from (eq_class.workloads[key] for key, eq_class in self.eq_classes.items())
        yield from (workload for workload, _ in self.barred.values())

    def get(self, key: str) -> Workload | None:
        if eq_class := self.eq_classes.get(key):
            return eq_class.workloads[key]
        return self.barred[key][0] if key in self.barred else None

    @property
    def restless(self) -> bool:
        return bool(self._moving or self._for_heads or self._for_parked)

    def add(self, workload: Workload, *, alone: bool = False) -> None:
        destination = self._cache.destination(workload)
        if isinstance(destination, Refusal):
            self.barred[workload.key] = (workload, destination)
            return
        queue = self.by_leaf.get(destination) or self.by_leaf.setdefault(destination, PendingQueue(destination))
        likeness = workload.key if alone else likeness_of(workload)
        if destination and not alone and _running_matters(destination, workload):
            if workload.application_key in destination.root.caps.applications:
                likeness = likeness, workload.application_key
            else:
                self._unstarted.setdefault(workload.application_key, {})[workload.key] = None
        eq_class = queue.eq_classes.get(likeness) or queue.eq_classes.setdefault(
            likeness, EquivalenceClass(queue, likeness)
        )
        eq_class.workloads[workload.key] = workload
        eq_class.members.put(workload.key, rank_in(destination, workload))
        self.eq_classes[workload.key] = eq_class
        self._touched(eq_class)

    def remove(self, key: str) -> None:
        self.barred.pop(key, None)
        if eq_class := self.eq_classes.pop(key, None):
            application = eq_class.workloads.pop(key).application_key
            eq_class.members.discard(key)
            self._touched(eq_class)
            if key in (mates := self._unstarted.get(application, {})):
                del mates[key]
                if not mates:
                    del self._unstarted[application]

    def started(self, workload: Workload) -> None:
        """Class the rest of its application anew, now that the application has something running."""
        for key in self._unstarted.pop(workload.application_key, ()):
            mate = self.eq_classes[key].workloads[key]
            self.remove(key)
            self.add(mate)

    def take_over(self, other: "QueueManager") -> None:
        """Fill this empty manager from another, class by class, for a copy of its cache. All are due a try."""
        self.barred = other.barred.copy()
        self._unstarted = {application: keys.copy() for application, keys in other._unstarted.items()}
        for old in (eq_class for queue in other.by_leaf.values() for eq_class in queue.eq_classes.values()):
            leaf = self._cache.destination(old.first)
            assert not isinstance(leaf, Refusal)
            queue = self.by_leaf.get(leaf) or self.by_leaf.setdefault(leaf, PendingQueue(leaf))
            eq_class = queue.eq_classes[old.likeness] = EquivalenceClass(queue, old.likeness)
            eq_class.members, eq_class.workloads = old.members.copy(), old.workloads.copy()
            self.eq_classes.update(dict.fromkeys(eq_class.workloads, eq_class))
            self._touched(eq_class)

    def rebuild(self) -> None:
        """After a change of queues or namespaces, which can move anyone."""
        waiting = list(self)
        self.by_leaf, self.eq_classes, self.barred, self._moving, self._unstarted = {}, {}, {}, {}, {}
        self.version += 1
        for workload in waiting:
            self.add(workload)

    def reconsider(self) -> None:
        """After a change of nodes, which can make anyone viable."""
        for queue in self.by_leaf.values():
            for eq_class in queue.eq_classes.values():
                eq_class.chance = None
                queue.rerank(eq_class)
        self.version += 1
        self.wake(ANYTHING)

    def heads(self) -> list[EquivalenceClass]:
        """The head of each queue that is worth a try, and the stalled heads that compete with those for quota."""
        if self._for_heads:
            for queue in self.by_leaf.values():
                if queue.stalled is not None and queue.stalled & self._plenty(self._for_heads, queue):
                    self._move(queue)
            self._for_heads = {}
        if not self._moving:
            return []
        self._moving = {queue: None for queue in self._moving if queue.ready}
        queues = list(self._moving)
        if roots := {queue.leaf.root for queue in queues if queue.leaf and queue.leaf.parent}:
            queues += [
                queue
                for queue in self.by_leaf.values()
                if queue.stalled is not None and queue.leaf and queue.leaf.root in roots
            ]
        return self._one_per_bounded_tree([eq_class for queue in queues if (eq_class := queue.head(self._cache))])

    def _one_per_bounded_tree(self, heads: list[EquivalenceClass]) -> list[EquivalenceClass]:
        """In a tree of bounded queues each admission can change which queue is next."""
        if not self._cache.bounded:
            return heads
        trees: dict[Account, dict[BoundedQueueAccount, Workload]] = {}
        for eq_class in heads:
            if isinstance(leaf := eq_class.queue.leaf, BoundedQueueAccount):
                trees.setdefault(leaf.root, {})[leaf] = eq_class.first
        served = {next_served(tree, self._cache.capacity) for tree in trees.values()}
        return [
            each for each in heads if not isinstance(leaf := each.queue.leaf, BoundedQueueAccount) or leaf in served
        ]

    def may_start(self, eq_class: EquivalenceClass) -> bool:
        """Whether anything that the class lacked has come since it was last tried."""
        queue = eq_class.queue
        if queue.stalled is not None:
            return bool(queue.stalled & self._plenty(self._for_heads, queue))
        return eq_class not in queue.parked or bool(queue.parked[eq_class] & self._plenty(self._for_parked, queue))

    def park_class(self, eq_class: EquivalenceClass, lack: Lacks) -> bool:
        """Park a class whose first member cannot start. Returns whether that lets another be tried."""
        queue, workload = eq_class.queue, eq_class.first
        if queue.strict:
            self.stall(queue, lack)
            return False
        if len(eq_class.workloads) > 1 and lack & Lack.NODES and self._labels_matter(workload):
            self.remove(workload.key)
            self.add(workload, alone=True)
            eq_class = self.eq_classes[workload.key]
        queue.park(eq_class, lack)
        return True

    def stall(self, queue: PendingQueue, lack: Lacks, blocker: Refusal | None = None) -> None:
        queue.stalled, queue.blocker = lack, blocker
        self._moving.pop(queue, None)

    def wake(self, plenty: Lacks, tree: Account | None = None) -> None:
        """Note what has been freed, in one quota tree or everywhere, for the workloads that lack it."""
        if self.eq_classes:
            self._for_heads[tree] = self._for_heads.get(tree, Lack.NOTHING) | plenty
            self._for_parked[tree] = self._for_parked.get(tree, Lack.NOTHING) | plenty

    def wakes_any(self) -> bool:
        """Whether `unpark` may find a class to requeue."""
        return bool(self._for_parked) and any(queue.wakeable for queue in self.by_leaf.values())

    def unpark(self, still_lacks: Callable[[EquivalenceClass], Lacks] | None = None) -> bool:
        """Requeue the parked classes that `wake` concerns. Stalled heads and requeued victims have had their try."""
        news, self._for_parked = self._for_parked, {}
        moved = False
        for queue in self.by_leaf.values() if news else ():
            if not queue.wakeable:
                continue
            plenty = self._plenty(news, queue)
            for eq_class in [eq_class for eq_class, lack in queue.wakeable.items() if lack & plenty]:
                if still_lacks and (lack := still_lacks(eq_class)):
                    queue.parked[eq_class] = queue.wakeable[eq_class] = lack
                    continue
                queue.requeue(eq_class)
                self._move(queue)
                moved = True
        return moved

    def requeue(self, eq_classes: Iterable[EquivalenceClass]) -> None:
        """Make these parked classes due a try, whatever they lacked."""
        for eq_class in list(eq_classes):
            eq_class.queue.requeue(eq_class)
            self._move(eq_class.queue)

    @staticmethod
    def _plenty(news: dict[Account | None, Lacks], queue: PendingQueue) -> Lacks:
        return news.get(None, Lack.NOTHING) | news.get(queue.leaf.root if queue.leaf else None, Lack.NOTHING)

    def _move(self, queue: PendingQueue) -> None:
        queue.stalled = queue.blocker = None
        self._moving[queue] = None

    def _touched(self, eq_class: EquivalenceClass) -> None:
        queue = eq_class.queue
        queue.rerank(eq_class)
        self.version += 1
        if queue.ready:
            self._move(queue)

    def _labels_matter(self, workload: Workload) -> bool:
        """Members of a class differ in their labels, which rules between pods can tell apart."""
        return any(
            each.pod.shape.affinity
            or each.pod.shape.anti_affinity
            or each.pod.shape.spread
            or self._cache.node_cache.cluster.repels(each.pod)
            for each in workload.pod_sets
        )
