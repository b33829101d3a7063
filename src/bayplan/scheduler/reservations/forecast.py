"""When waiting workloads will start: the engine run forward on a copy, with every job using its whole time limit.

Where that gives no start, or an estimate decides it, jobs with no limit are played to end early, typically and late.
"""

from collections.abc import Generator, Iterable
from enum import Enum
from heapq import heappop, heappush
from itertools import takewhile, zip_longest
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from bayplan.model.clock import SECOND, Millis
from bayplan.model.faults import Stage
from bayplan.model.refusals import Refusal
from bayplan.model.run_times import Basis
from bayplan.model.workload import Cause, Workload
from bayplan.quota.accounts import Account, QueueAccount
from bayplan.scheduler.bookings import cut_short, in_the_way
from bayplan.scheduler.decisions import Admit, Phase
from bayplan.scheduler.explain.prospects import Chance
from bayplan.scheduler.explain.waits import ahead
from bayplan.scheduler.loop import schedule
from bayplan.scheduler.queue.manager import ANYTHING
from bayplan.scheduler.runs import Run
from bayplan.scheduler.state import State

MOST_MOMENTS = 20_000
"""How many endings a forecast looks ahead."""

MOST_NAMES = 5


class Forecast(Struct, frozen=True):
    start: Millis | None = None  # None: never, or unknown
    range: tuple[Millis, Millis] | None = None  # the earliest and latest start, if it is estimated
    never: bool = False
    unsure: bool = False  # whether it could ever fit is not known, since a search gave up
    behind: tuple[str, ...] = ()  # whose end it waits for; with no start, those in the way that have no time limit
    evicts: tuple[str, ...] = ()
    moves: bool = False  # those that it evicts are moved, and start again at once
    obstacle: Refusal | None = None  # the other waiting workload that keeps it from starting now, if one does
    queues: dict[str, str] = {}  # of those in `behind` and `evicts`, by name


class _Luck(Enum):
    """When a playback has the jobs with no time limit end."""

    TYPICAL = "at their typical length"
    EARLY = "at once, as any of them may"
    LATE = "at their user's longest"


class _Ending(NamedTuple):
    name: str
    at: Millis
    nodes: set[str]
    tree: Account | None


class Forecaster:
    def __init__(self, state: State, keys: Iterable[str]) -> None:
        """The copy is taken here, so the engine may move on while `steps` runs."""
        self._state, self._began = state.copy(), state.cache.now
        self._keys = list(keys)
        self._firm: _Playback | None = None
        self.forecasts: dict[str, Forecast] = {}

    @property
    def reached(self) -> Millis:
        """How far the forecast has got. Workloads with no forecast yet start no sooner."""
        return self._firm.reached if self._firm and not self._firm.deferred else self._began

    def run(self) -> dict[str, Forecast]:
        for _ in self.steps():
            pass
        return self.forecasts

    def steps(self) -> Generator[None, None, None]:
        """Yields after each small piece of work. After a fault, the forecasts that were made by then stand."""
        state = self._state
        with state.faults.guard("a forecast"):
            estimates = state.cache.estimating or (
                state.cache.has_estimates and any(each.time_limit is None for each in state.queues)
            )
            firm = self._firm = _Playback(state.copy() if estimates else state, self._keys, defers=estimates)
            self.forecasts = firm.forecasts
            yield from firm.steps()
            if firm.deferred:
                yield from self._estimate(firm)

    def _estimate(self, firm: "_Playback") -> Generator[None, None, None]:
        """The playbacks take turns, so that the soonest starts are known even if time runs out."""
        plays, known = [], 0
        for luck in _Luck:
            plays.append(_Playback(self._state.copy(), firm.deferred, luck))
            yield
        for _ in zip_longest(*(each.steps() for each in plays)):
            if known != (known := sum(len(each.forecasts) for each in plays)):
                for key in firm.deferred.intersection(*(each.forecasts for each in plays)):
                    firm.deferred.remove(key)
                    self.forecasts[key] = _with_range([each.forecasts[key] for each in plays])
            yield


def _with_range(forecasts: list[Forecast]) -> Forecast:
    """The first is the typical one. A start that is the same however the estimates turn out needs no range."""
    typical, starts = forecasts[0], {each.start for each in forecasts}
    if typical.start is None or len(starts) == 1:
        return typical
    known = [start for start in starts if start is not None]
    return replace(typical, range=(min(known), max(known)))


class _Playback:
    """One run of the scheduler on a copy, which it uses up. With no `luck`, jobs with no time limit never end."""

    def __init__(self, state: State, keys: Iterable[str], luck: _Luck | None = None, *, defers: bool = False) -> None:
        """`defers`: workloads whose start depends on estimates are put in `deferred`, and get no forecast."""
        self._state = state
        self._luck = luck
        self._defers = defers
        self._estimated: list[tuple[Millis, str, Millis]] = []  # a heap of ends, each with its run's key and start
        self.deferred: set[str] = set()
        self._cache = self._state.cache
        self._wanted = {key for key in keys if key in self._state.preemptors or self._state.queues.get(key)}
        self._endings: list[_Ending] = []
        self._queues: dict[str, str] = {}  # by the names that a forecast may give
        self._evicted: dict[str, list[str]] = {}
        self._under_way = set(state.moving)  # moves that their jobs have counted already
        self._moves_for: set[str] = set()
        self._obstacles: dict[str, Refusal | None] = {}
        self.forecasts: dict[str, Forecast] = {}

    @property
    def reached(self) -> Millis:
        return self._cache.now

    def steps(self) -> Generator[None, None, None]:
        state, cache = self._state, self._cache
        doubtful: dict[str, Chance] = {}  # no ending would help these, though they may start at once
        for key in sorted(self._wanted - state.preemptors.keys()):
            eq_class = state.queues.eq_classes.get(key)
            chance = eq_class.queue.chance(eq_class, cache) if eq_class else Chance.NEVER
            if chance is Chance.NEVER:
                self._settle(key, Forecast(never=True))
            elif chance is not Chance.POSSIBLE:
                doubtful[key] = chance
            yield
        for run in cache.runs.values() if self._luck else ():
            self._expect_end(run)
        now, firm = cache.now, set[str]()
        for moment in range(MOST_MOMENTS):
            arriving = True
            while self._wanted and (state.busy or cache.leaving or now > cache.now):
                cache.now = now
                if arriving or cache.leaving:
                    self._end_those_due()
                if arriving and cache.bookings:
                    self._follow_bookings()
                arriving = False
                self._play_round()
                yield
            if not moment:
                self._obstacles = {key: ahead(state, key) for key in self._wanted}
                for key in sorted(doubtful.keys() & self._wanted):
                    self._settle(key, Forecast(unsure=doubtful[key] is Chance.UNSURE))
                if self._defers and self._wanted:
                    firm = {each.workload.key for each in state.reservations.current() if not each.estimated}
            if self._defers and state.reservations.held_by_estimate:
                self.deferred |= self._wanted - firm
                self._wanted &= firm
            moments = [deadline for deadline, _ in cache.endings[:1]] + [end for end, _, _ in self._estimated[:1]]
            moments += [each.start if each.start > cache.now else each.end for each in cache.bookings]
            if not self._wanted or not (moments := moments + ([cache.retry_at] if cache.retry_at else [])):
                break
            now = max(cache.now + 1, min(moments))
        if self._defers:
            self.deferred |= self._wanted
            return
        for key in sorted(self._wanted):
            self._settle(key, Forecast(behind=self._unlimited(key)))
            yield

    def _expect_end(self, run: Run) -> None:
        cache, workload = self._cache, run.workload
        if not self._luck or run.phase is not Phase.RUNNING:
            return
        basis = Basis.LONGEST if self._luck is _Luck.LATE else Basis.TYPICAL
        if (end := run.estimated_end(cache.run_times, basis, cache.now)) is not None:
            heappush(self._estimated, (cache.now + 1 if self._luck is _Luck.EARLY else end, workload.key, run.since))

    def _end_those_due(self) -> None:
        cache = self._cache
        for _, key in list(takewhile(lambda ending: ending[0] <= cache.now, cache.endings)):
            if key not in self._state.preemptors:
                self._end(cache.runs[key])
        while self._estimated and self._estimated[0][0] <= cache.now:
            _, key, since = heappop(self._estimated)
            if (run := cache.runs.get(key)) and run.since == since and run.phase is Phase.RUNNING:
                self._end(run)

    def _follow_bookings(self) -> None:
        """Requeue what is left on the nodes of bookings that have started, and open those of the ones that ended."""
        state, cache = self._state, self._cache
        if ended := [each for each in cache.bookings if each.end <= cache.now]:
            cache.bookings = tuple(each for each in cache.bookings if each not in ended)
            state.capacity_freed()
            state.queues.wake(ANYTHING)
        for each in ended:
            self._queues[name := f"Reservation {each.name}"] = ""
            self._endings.append(_Ending(name, cache.now, set(each.nodes), None))
        for each in cache.bookings:
            for run in in_the_way(cache, each) if each.start <= cache.now else ():
                cut_short(cache, run)
                self._end(run, charged=False)

    def _play_round(self) -> None:
        """Run one scheduling cycle only, since on a large cluster with reservations each can take 0.1 s."""
        cache, now = self._cache, self._cache.now
        for decision in schedule(self._state, 1):
            key = decision.workload.key
            if not isinstance(decision, Admit):
                self._moves_for.update(key for _, cause in decision.victims if cause is Cause.MOVE)
                self._evicted.setdefault(key, []).extend(victim.name for victim, _ in decision.victims)
                self._queues.update((victim.name, cache.queue_name(victim)) for victim, _ in decision.victims)
                continue
            if run := cache.runs.get(key):
                self._expect_end(run)
            if key in self._wanted:
                self._settle(key, Forecast(now, behind=self._behind(cache.runs[key]), evicts=self._victims(key)))
        while self._state.failed:
            self._state.faults.record(Stage.REPORTING, "a forecast", self._state.failed.popitem()[1])

    def _end(self, run: Run, *, charged: bool = True) -> None:
        state, cache, workload = self._state, self._cache, run.workload
        allocs = cache.node_cache.of(workload.key)
        evicted = workload.key in cache.leaving
        self._queues[workload.name] = run.admission.queue or ""
        if not evicted:
            self._endings.append(
                _Ending(workload.name, cache.now, {s.node for s in allocs}, run.leaf and run.leaf.root)
            )
        (state.drop if evicted else state.forget)(workload.key)
        for alloc in allocs:
            if alloc.uid:
                state.remove_pod(alloc.uid, ran=True)
        if evicted and workload.key in state.moving:
            counted = workload.key in self._under_way
            self._under_way.discard(workload.key)
            state.submit(replace(workload, moves=workload.moves + (not counted)), requeued=True)
        elif evicted and workload.local_queue is not None and not workload.application:
            state.submit(_after_running(workload, cache.now - run.since) if charged else workload, requeued=charged)

    def _settle(self, key: str, forecast: Forecast) -> None:
        self._wanted.remove(key)
        queues = {name: self._queues[name] for name in (*forecast.behind, *forecast.evicts)}
        self.forecasts[key] = replace(
            forecast, moves=key in self._moves_for, obstacle=self._obstacles.get(key), queues=queues
        )

    def _victims(self, key: str) -> tuple[str, ...]:
        return tuple(self._evicted.get(key, ()))

    def _behind(self, run: Run) -> tuple[str, ...]:
        """The runs that this one waits for: those that ended last, then earlier ones that were on its nodes."""
        nodes = {node for grant in run.admission.grants for node in grant.nodes}
        tree = run.leaf and run.leaf.root
        latest = [ending for ending in self._endings if ending.at == run.since]
        related = [ending for ending in latest if ending.nodes & nodes or (tree and ending.tree is tree)] or latest
        earlier = [ending for ending in reversed(self._endings) if ending.at < run.since and ending.nodes & nodes]
        return tuple(ending.name for ending in (related + earlier)[:MOST_NAMES])

    def _unlimited(self, key: str) -> tuple[str, ...]:
        """The runs with no time limit that are in its way, nearest in the quota tree first."""
        cache = self._cache
        if not (eq_class := self._state.queues.eq_classes.get(key)):
            return ()
        leaf: QueueAccount | None = eq_class.queue.leaf
        cluster = cache.node_cache.cluster
        nodes = {node for pod_set in eq_class.first.pod_sets for node in cluster.suitable(pod_set.pod.shape)}

        def distance(run: Run) -> int:
            if leaf and run.leaf and run.leaf.root is leaf.root:
                return 0 if run.leaf is leaf else 1
            return 2 if any(alloc.node in nodes for alloc in cache.node_cache.of(run.workload.key)) else 3

        near = sorted(
            (distance(run), run.workload.foreign, run.workload.name, run.admission.queue or "")
            for run in cache.runs.values()
            if run.deadline is None
        )
        queues = {name: queue for far, _, name, queue in near[:MOST_NAMES] if far < 3}
        self._queues |= queues
        return tuple(queues)


def _after_running(workload: Workload, length: Millis) -> Workload:
    if workload.total_limit is None:
        return workload
    return replace(workload, total_limit=max(SECOND, workload.total_limit - length // SECOND * SECOND))
