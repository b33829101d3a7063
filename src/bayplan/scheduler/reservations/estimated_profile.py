"""The availability profile as it is if jobs with no time limit end when they are estimated to."""

from bisect import bisect_left, insort
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import TypeAlias

from bayplan.model.clock import Millis
from bayplan.model.run_times import Basis, Estimate, submitter
from bayplan.scheduler.cache import Cache
from bayplan.scheduler.reservations.profile import AvailabilityProfile
from bayplan.scheduler.runs import Run

_Group: TypeAlias = tuple[str, str]
"""A user and a queue, whose runs share an estimate."""


class EstimatedProfile(AvailabilityProfile):
    """Hears of changes from the profile of limits, and works them in only when it is needed."""

    def __init__(self, cache: Cache, basis: Basis) -> None:
        super().__init__(cache)
        self.basis = basis
        self.estimated: list[tuple[Millis, str]] = []  # the part of `endings` that is estimated
        self.doubtful: Counter[Millis] = Counter()  # the ends of runs that have outlived every recent run
        self._endings = list(cache.endings)
        self._groups: dict[_Group, tuple[Estimate | None, set[str]]] = {}
        self._members: dict[str, tuple[_Group, bool]] = {}  # by key: its group, and whether its end is doubtful
        self._learned = cache.learned
        self._stale_runs = {key for key, run in cache.runs.items() if run.estimable and key not in self.ends}
        self._stale_nodes: set[str] = set()

    @property
    def endings(self) -> Sequence[tuple[Millis, str]]:
        return self._endings

    def note(self, removed: Iterable[str], added: Iterable[str], nodes: Iterable[str]) -> None:
        for key in removed:
            known = key in self.ends or key in self._charged or key in self._members
            self._stale_runs.add(key) if known else self._stale_runs.discard(key)
        self._stale_runs.update(added)
        self._stale_nodes.update(nodes)

    def repair(self) -> None:
        """Also revises the estimates that have been outlived, or that later runs have changed."""
        cache, stale, nodes = self.cache, self._stale_runs, self._stale_nodes
        if self._learned != cache.learned:
            self._learned = cache.learned
            for group, (old, keys) in self._groups.items():
                if (new := cache.run_times.estimate(*group)) != old:
                    self._groups[group] = new, keys
                    stale |= keys
        for end, key in self.estimated:
            if end > cache.now:
                break
            stale.add(key)
        if not (stale or nodes):
            return
        for key in stale:
            before = self._take_out(key)
            if run := cache.runs.get(key):
                self._put_in(key, run)
            if self.ends.get(key) != before:
                nodes.update([alloc.node for alloc in cache.node_cache.of(key)])
        self._changed(nodes)
        self._stale_runs, self._stale_nodes = set(), set()

    def _take_out(self, key: str) -> Millis | None:
        """Returns the end that the run had."""
        if charged := self._charged.pop(key, None):
            self.quota.remove(*charged)
        if (end := self.ends.pop(key, None)) is not None:
            del self._endings[bisect_left(self._endings, (end, key))]
        if member := self._members.pop(key, None):
            group, doubtful = member
            (keys := self._groups[group][1]).remove(key)
            if not keys:
                del self._groups[group]
            if end is not None:
                del self.estimated[bisect_left(self.estimated, (end, key))]
                if doubtful:
                    self.doubtful -= Counter([end])
        return end

    def _put_in(self, key: str, run: Run) -> None:
        if (end := self._estimate(key, run) if run.estimable else run.deadline) is not None:
            self.ends[key] = end
            insort(self._endings, (end, key))
        self._charge(key, run)

    def _estimate(self, key: str, run: Run) -> Millis | None:
        group, age = (submitter(run.workload), run.admission.queue or ""), self.cache.now - run.since
        if group not in self._groups:
            self._groups[group] = self.cache.run_times.estimate(*group), set()
        estimate, keys = self._groups[group]
        keys.add(key)
        if not estimate or (length := estimate.length(self.basis, age)) is None:
            self._members[key] = group, False
            return None
        end, doubtful = run.since + length, age >= estimate.most
        self._members[key] = group, doubtful
        insort(self.estimated, (end, key))
        if doubtful:
            self.doubtful[end] += 1
        return end


class Profiles:
    """One profile for each basis. Those that rest on estimates are made when first asked for."""

    def __init__(self, cache: Cache) -> None:
        self.cache = cache
        self.limits = AvailabilityProfile(cache)
        self._estimated: dict[Basis, EstimatedProfile] = {}

    def repair(self) -> None:
        cache = self.cache
        for each in self._estimated.values():
            each.note(cache.runs_removed, cache.runs_added, cache.node_cache.changed_nodes)
        self.limits.repair()

    def estimated(self, basis: Basis) -> EstimatedProfile:
        if not (profile := self._estimated.get(basis)):
            profile = self._estimated[basis] = EstimatedProfile(self.cache, basis)
        profile.repair()
        return profile

    def by(self, basis: Basis) -> AvailabilityProfile:
        return self.estimated(basis) if basis else self.limits
