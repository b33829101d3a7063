"""How many pods of one shape could start at any later moment, over all nodes."""

from bisect import bisect_left, bisect_right, insort
from collections.abc import Mapping, Sequence
from itertools import islice
from operator import itemgetter

from msgspec.structs import replace

from bayplan.model.booking import Booking
from bayplan.model.clock import Millis
from bayplan.model.pod import Pod, Shape
from bayplan.scheduler.reservations.interval import FOREVER, Interval
from bayplan.scheduler.reservations.node_timeline import ALREADY, Steps, Tails, outside
from bayplan.scheduler.reservations.profile import AvailabilityProfile

_MOMENT = itemgetter(0)
_FEW = 8


class PodSlots:
    """The sum of the nodes' own counts, which go by requests, labels and taints alone.

    A node is counted once it could matter: it has room now, it has changed, or a run on it ends by the horizon.
    The horizon moves out as far as the questions do, so a job that starts soon looks at few nodes.
    """

    def __init__(
        self, profile: AvailabilityProfile, shape: Shape, length: Millis, closing: Sequence[tuple[Millis, Booking]] = ()
    ) -> None:
        """`closing` has the bookings of others, each with the moment from which such pods may not start there."""
        self._closing = closing
        self._profile = profile
        self._shape = shape
        self._length = length  # for which each pod must be able to stay
        self._intervals: Sequence[Interval] = ()
        self._gone: Mapping[str, Sequence[str]] = {}
        self._steps: dict[str, Steps] = {}  # by node
        self._changes: list[tuple[Millis, str, int]] = []  # all those steps, in order
        self._ready = 0  # the sum of the steps at `ALREADY`
        self._horizon = ALREADY
        self._seen = -FOREVER  # of the profile's changes of nodes
        self._picked: tuple[int, Millis, tuple[str, ...]] | None = None  # until a step at or before its moment changes

    def repair(self, intervals: Sequence[Interval], gone: Mapping[str, Sequence[str]]) -> None:
        """Count beside these intervals, and without the workloads in `gone`, which gives the nodes of each."""
        profile = self._profile
        changed = profile.changed_since(self._seen)
        self._seen = profile.node_changes
        if changed is None:
            self._steps, self._changes, self._ready, self._horizon = {}, [], 0, ALREADY
            self._intervals, self._gone, self._picked = (), {}, None
            changed = profile.nodes_with_room(Pod(replace(self._shape, ports=())))
        stale = set(changed)
        if intervals != self._intervals:
            for each in set(intervals).symmetric_difference(self._intervals):
                stale.update(each.needs)
            self._intervals = intervals
        if gone != self._gone:
            for key in gone.keys() ^ self._gone.keys():
                stale.update(gone.get(key) or self._gone.get(key, ()))
            self._gone = gone
        if stale:
            self._count(stale)

    def first(self, pods: int, since: Millis) -> Millis:
        """The first moment from `since` on at which so many could start. `FOREVER` if there is none."""
        endings, batch = self._profile.endings, _FEW
        while (found := self._first_known(pods, since)) > self._horizon:
            low = bisect_right(endings, self._horizon, key=_MOMENT)
            high = bisect_right(endings, since, low, key=_MOMENT) + batch
            self._horizon = endings[high][0] if high < len(endings) else FOREVER
            allocs_of = self._profile.cache.node_cache.of
            passed = endings[low : bisect_right(endings, self._horizon, low, key=_MOMENT)]
            self._count({alloc.node for _, key in passed for alloc in allocs_of(key)}.difference(self._steps))
            batch *= 2
        return found

    def nodes_by(self, moment: Millis) -> set[str]:
        """The nodes that may have room by a moment that `first` gave."""
        return {node for _, node, _ in self._changes[: bisect_right(self._changes, moment, key=_MOMENT)]}

    def pick(self, pods: int, moment: Millis) -> tuple[str, ...]:
        """A node for each pod, at a moment that `first` gave: the room that comes free last, so that least idles."""
        if not self._picked or self._picked[:2] != (pods, moment):
            self._picked = pods, moment, self._pick(pods, moment)
        return self._picked[2]

    def _pick(self, pods: int, moment: Millis) -> tuple[str, ...]:
        changes, picked = self._changes, list[str]()
        lost: dict[str, int] = {}  # by node: the room that goes again before the moment
        for place in range(bisect_right(changes, moment, key=_MOMENT) - 1, -1, -1):
            _, node, change = changes[place]
            if lost:
                change -= lost.pop(node, 0)
            if change < 0:
                lost[node] = -change
            elif change >= pods - len(picked):
                picked += [node] * (pods - len(picked))
                break
            else:
                picked += [node] * change
        return tuple(sorted(picked))

    def _first_known(self, pods: int, since: Millis) -> Millis:
        changes, total, moment = self._changes, self._ready, since
        for later, _, change in islice(changes, bisect_right(changes, ALREADY, key=_MOMENT), None):
            if later > moment:
                if total >= pods:
                    break
                moment = later
            total += change
        return moment if total >= pods else FOREVER

    def _count(self, nodes: set[str]) -> None:
        profile, shape, length, changes, known = self._profile, self._shape, self._length, self._changes, self._steps
        added, earliest = [], FOREVER
        tails: Tails = {}
        on: dict[str, tuple[Interval, ...]] = {}
        for interval in self._intervals:
            for node in interval.needs.keys() & nodes:
                on[node] = (*on.get(node, ()), interval)
        for node in nodes:
            timeline = profile.node(node, self._gone)
            before = known.get(node, ())
            steps = timeline.slots(shape, length, on.get(node, ()), tails) if timeline else ()
            if self._closing and (windows := [(at, each.end) for at, each in self._closing if node in each.nodes]):
                steps = outside(steps, windows)
            known[node] = steps
            if steps != before:
                for moment, change in before:
                    del changes[bisect_left(changes, (moment, node))]
                    if moment < earliest:
                        earliest = moment
                    if moment == ALREADY:
                        self._ready -= change
                for moment, change in steps:
                    added.append((moment, node, change))
                    if moment < earliest:
                        earliest = moment
                    if moment == ALREADY:
                        self._ready += change
        if self._picked and earliest <= self._picked[1]:
            self._picked = None
        if len(added) > _FEW + len(changes) // _FEW:
            changes += added
            changes.sort()
        else:
            for each in added:
                insort(changes, each)
