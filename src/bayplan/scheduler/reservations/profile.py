"""The availability profile: quota and nodes over time, kept between events and repaired for what each one touches."""

from bisect import bisect_left, bisect_right
from collections.abc import Collection, Hashable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from operator import itemgetter

from bayplan.model.clock import Millis
from bayplan.model.pod import Pod, Shape
from bayplan.model.run_times import Basis
from bayplan.model.workload import Usage, Workload
from bayplan.placement.free_resources import needs_of
from bayplan.placement.lru import LruCache
from bayplan.quota.accounts import QueueAccount
from bayplan.scheduler.cache import Cache
from bayplan.scheduler.reservations.interval import FOREVER, Interval
from bayplan.scheduler.reservations.needs import Needs, needs_key
from bayplan.scheduler.reservations.node_timeline import NodeTimeline
from bayplan.scheduler.reservations.quota_timeline import QuotaTimeline, contested
from bayplan.scheduler.runs import Run

_MOMENT = itemgetter(0)
_MOST_RECOUNTED = 32


@dataclass(slots=True)
class _Tally:
    """How many pods of one shape fit."""

    needs: dict[str, int]
    seen: int = -FOREVER  # of the changes of nodes
    copies: dict[str, int] | None = None  # by node
    total: int = 0


class AvailabilityProfile:
    """What the admitted workloads leave free over time. Each question names the intervals to take out of that.

    It follows the cache's runs and allocations, and so sees nothing of a transaction. Runs end at their time limits.
    """

    basis = Basis.LIMITS

    def __init__(self, cache: Cache) -> None:
        self.cache = cache
        self.layout = cache.layout  # a new one has new accounts, and needs a new profile
        self.bookings = cache.bookings  # new ones need new holders
        self.version = 0
        self.quota = QuotaTimeline()
        self.ends: dict[str, Millis] = {key: end for end, key in cache.endings}
        self._charged: dict[str, tuple[QueueAccount, Usage, Millis]] = {}
        self._nodes: dict[str, NodeTimeline] = {}  # made when first asked for
        self._needs: LruCache[Hashable, Needs] = LruCache(1024)
        self._room: dict[Shape, int] = {}
        self._tallies: LruCache[Shape, _Tally] = LruCache(64)
        self._log: list[str] = []  # the nodes of the latest changes
        self.node_changes = 0
        for key, run in cache.runs.items():
            self._charge(key, run)

    @property
    def endings(self) -> Sequence[tuple[Millis, str]]:
        """The expected ends and keys of the runs that have one, in order."""
        return self.cache.endings

    def repair(self) -> None:
        """Catch up with the cache. Only one profile may, since this takes the cache's notes of what has changed."""
        cache, node_cache, ends = self.cache, self.cache.node_cache, self.ends
        nodes = node_cache.changed_nodes
        if not (nodes or cache.runs_added or cache.runs_removed):
            return
        for key in cache.runs_removed:
            if charged := self._charged.pop(key, None):
                self.quota.remove(*charged)
            if ends.pop(key, None) is not None:
                nodes.update([alloc.node for alloc in node_cache.of(key)])
        for key, run in cache.runs_added.items():
            if (end := run.deadline) is not None:
                ends[key] = end
                nodes.update([alloc.node for alloc in node_cache.of(key)])
            self._charge(key, run)
        self._changed(nodes)
        cache.forget_changes()

    def _changed(self, nodes: Collection[str]) -> None:
        for node in nodes:
            self._nodes.pop(node, None)
        if len(self._log) > 4 * len(self.cache.node_cache.cluster.nodes) + 256:
            del self._log[: len(self._log) // 2]
        self._log += nodes
        self._room.clear()
        self.node_changes += len(nodes)
        self.version += 1

    def changed_since(self, node_changes: int) -> Sequence[str] | None:
        """The nodes that have changed since there had been so many changes. None if that is too long ago to say."""
        behind = self.node_changes - node_changes
        return self._log[len(self._log) - behind :] if behind <= len(self._log) else None

    def node(self, name: str, gone: Collection[str] = ()) -> NodeTimeline | None:
        """None if there is no such node. The pods of the workloads in `gone` are left out."""
        if not gone and (timeline := self._nodes.get(name)):
            return timeline
        node_cache, ends = self.cache.node_cache, self.ends
        if not (node := node_cache.cluster.nodes.get(name)):
            return None
        pods = [(ends.get(each.owner, FOREVER), each.pod) for each in node_cache.on(name) if each.owner not in gone]
        timeline = NodeTimeline(node, pods)
        if not gone:
            self._nodes[name] = timeline
        return timeline

    def needs(self, workload: Workload, leaf: QueueAccount | None) -> Needs:
        """Shared by the workloads that ask for the same, whatever their priorities and time limits."""
        return self._needs.get((leaf, needs_key(workload)), lambda: Needs(self.cache, workload, leaf))

    def room_for(self, pod: Pod) -> int:
        """At most how many such pods fit now. This and `nodes_with_room` must not be asked within a transaction."""
        if (room := self._room.get(pod.shape)) is None:
            room = self._room[pod.shape] = self._count_room(pod) if self.cache.node_cache.cluster.nodes else 0
        return room

    def nodes_with_room(self, pod: Pod) -> list[str]:
        return list(self._copies_by_node(pod)) if self.cache.node_cache.cluster.nodes else []

    def _count_room(self, pod: Pod) -> int:
        """A shape that is asked about again within a few changes is recounted only on the nodes that changed."""
        shape, tally = pod.shape, self._tallies.get(pod.shape, lambda: _Tally(needs_of(pod.shape.requests)))
        changed, tally.seen = self.changed_since(tally.seen), self.node_changes
        if changed is None or len(changed) > _MOST_RECOUNTED or shape.ports:
            tally.copies = None
            return self.cache.node_cache.cluster.room_for(pod)
        if tally.copies is None:
            tally.copies = self._copies_by_node(pod)
            tally.total = sum(tally.copies.values())
            return tally.total
        for name in changed:
            copies = timeline.copies(shape, tally.needs) if (timeline := self.node(name)) else 0
            tally.total += copies - tally.copies.pop(name, 0)
            if copies:
                tally.copies[name] = copies
        return tally.total

    def _copies_by_node(self, pod: Pod) -> dict[str, int]:
        """How many such pods fit now on each node that takes any."""
        names, copies, _ = self.cache.node_cache.cluster.columns([pod], ())
        rows = copies.nonzero()[0]
        return dict(zip([names[row] for row in rows.tolist()], copies[rows, 0].tolist(), strict=True))

    def next_change(self, moment: Millis, intervals: Iterable[Interval]) -> Millis:
        """The first moment after this one at which anything is given back."""
        endings = self.endings
        place = bisect_right(endings, moment, key=_MOMENT)
        ending = endings[place][0] if place < len(endings) else FOREVER
        return min(
            [
                ending,
                *[each.end for each in intervals if each.end > moment],
                *[each.end for each in self.bookings if each.end > moment],
            ]
        )

    def quota_short_at(
        self, leaf: QueueAccount, usage: Usage, start: Millis, length: Millis, intervals: Sequence[Interval]
    ) -> Millis | None:
        """A moment from `start` on, and within `length`, at which the leaf could not be charged this usage."""
        fits = partial(leaf.fits, usage)
        dips = [each.start for each in intervals if start < each.start < start + length and _share(each, leaf, usage)]
        for moment in (*sorted(dips, reverse=True), start) if dips else (start,):
            if not self.quota.ask(fits, leaf, usage, moment, intervals):
                return moment
        return None

    def quota_from(
        self, leaf: QueueAccount, usage: Usage, start: Millis, length: Millis, intervals: Sequence[Interval]
    ) -> Millis:
        """The first moment from `start` on at which the leaf could be charged this usage for `length`."""
        if not (usage := contested(leaf, usage, intervals)):
            return start
        while start < FOREVER and (short := self.quota_short_at(leaf, usage, start, length, intervals)) is not None:
            start = self._quota_eases(
                leaf, usage, short, [each for each in intervals if each.start <= short < each.end]
            )
        return start

    def borrows_at(self, leaf: QueueAccount, usage: Usage, moment: Millis) -> bool:
        """Whether the leaf would borrow for this usage then. Other queues' reservations have no bearing on that."""
        if not leaf.parent or not (over := {fr: n for fr, n in usage.items() if leaf.exceeds(fr, n)}):
            return False
        return self.quota.ask(lambda: any(map(leaf.exceeds, over, over.values())), leaf, over, moment, ())

    def _quota_eases(self, leaf: QueueAccount, usage: Usage, short: Millis, intervals: Sequence[Interval]) -> Millis:
        """When enough runs have ended, or else the first of the intervals has. Until then usage only falls."""
        endings, fits = self.endings, partial(leaf.fits, usage)
        until = min([FOREVER, *[each.end for each in intervals]])
        low, high = bisect_right(endings, short, key=_MOMENT), bisect_left(endings, until, key=_MOMENT)
        place = bisect_left(endings, True, low, high, key=lambda e: self.quota.ask(fits, leaf, usage, e[0], intervals))
        return endings[place][0] if place < high else until

    def _charge(self, key: str, run: Run) -> None:
        if run.leaf:
            charged = self._charged[key] = run.leaf, run.usage, self.ends.get(key, FOREVER)
            self.quota.add(*charged)


def _share(interval: Interval, leaf: QueueAccount, usage: Usage) -> bool:
    return bool(interval.leaf and interval.leaf.root is leaf.root and not usage.keys().isdisjoint(interval.usage))
