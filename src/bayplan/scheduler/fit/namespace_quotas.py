"""Whether the API server would let a workload's pods be created, going by its namespace's ResourceQuotas.

A quota is charged for the pods that exist, and for those that admitted workloads have yet to make.
"""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import TypeAlias

from msgspec.structs import replace

from bayplan.model.pod_admission import Footprint, ResourceQuota, Rule
from bayplan.model.refusals import Code, Refusal
from bayplan.model.workload import PodSet, Workload
from bayplan.scheduler.decisions import Phase
from bayplan.scheduler.runs import Run

Pods: TypeAlias = Mapping[Footprint, int]
Ask: TypeAlias = tuple[Workload, Sequence[int]]  # with the count of each pod set


def _peak(quota: ResourceQuota, pod_sets: Sequence[PodSet], counts: Sequence[int]) -> Counter[str]:
    """The most that its pods use at once. Where stages overlap in part it may be too low, but is never too high."""
    pods = [(each.pod.footprint, each.on_nodes(count)) for each, count in zip(pod_sets, counts, strict=True)]
    if not any(each.apart for each in pod_sets):
        return quota.usage(pods)
    most: Counter[str] = Counter()
    for first in range(len(pods)):
        together = {first}
        for index, each in enumerate(pod_sets):
            if each.apart.isdisjoint(together):
                together.add(index)
        most |= quota.usage(pods[index] for index in together)
    return most


def _makes_pods(workload: Workload) -> bool:
    return not (workload.is_pod or workload.gang_kind)


class NamespaceUsage:
    """Of one namespace that has a ResourceQuota."""

    def __init__(self) -> None:
        self.quotas: dict[str, ResourceQuota] = {}
        self.pods: dict[str, Footprint] = {}  # all that exist, by uid
        self.runs: dict[str, Run] = {}
        self.refused = False  # somebody may be waiting for usage to fall
        self._counts: Counter[Footprint] = Counter()
        self._made: dict[str, Pods] = {}  # by a job's key, its pods that exist
        self._unfilled: set[str] = set()  # the runs that may have pods still to make

    def set_quota(self, key: str, quota: ResourceQuota | None) -> bool:
        """Whether more than its usage has changed."""
        old = self.quotas.pop(key, None)
        if quota:
            self.quotas = dict(sorted((self.quotas | {key: quota}).items()))
        if old and quota and (old.hard, old.scopes) == (quota.hard, quota.scopes):
            return False
        self._unfilled = set(self.runs)
        return True

    def set_pod(self, uid: str, footprint: Footprint | None) -> bool:
        """Whether that is news."""
        if (old := self.pods.get(uid)) == footprint:
            return False
        if old:
            del self.pods[uid]
            self._counts -= Counter((old,))
        if footprint:
            self.pods[uid] = footprint
            self._counts[footprint] += 1
        return True

    def set_made(self, key: str, pods: Pods) -> bool:
        """Whether that is news."""
        if self._made.get(key, {}) == pods:
            return False
        if pods:
            self._made[key] = pods
        else:
            del self._made[key]
        if key in self.runs:
            self._unfilled.add(key)
        return True

    def add(self, run: Run) -> None:
        self.runs[run.workload.key] = run
        self._unfilled.add(run.workload.key)

    def remove(self, key: str) -> None:
        self.runs.pop(key, None)
        self._unfilled.discard(key)

    def shortfalls(
        self, workload: Workload, counts: Sequence[int], gone: Collection[Run] | None, rival: Ask | None = None
    ) -> Iterator[Refusal]:
        """With the pods of `gone`, and of the runs that a transaction has taken out, deleted.

        None: with no pods at all.
        """
        own = self._made.get(workload.key, {}).items()
        for quota in self.quotas.values():
            yield from _unset(quota, workload, counts)
            needs = _peak(quota, workload.pod_sets, counts)
            more = needs - quota.usage(own)
            if rival and more:
                more.update({name: n for name, n in _peak(quota, rival[0].pod_sets, rival[1]).items() if more[name]})
            left = self._left(quota, workload.key, more, gone) if gone is not None else None
            for name, needed in needs.items():
                if needed > (hard := quota.hard[name]):
                    yield Refusal(Code.RESOURCE_QUOTA, name, needed, hard, hard, quota.key, cause=Rule.HARD)
                elif left and name in left:
                    self.refused = True
                    numbers = more[name], left[name], hard
                    yield Refusal(Code.RESOURCE_QUOTA, name, *numbers, quota.key, cause=Rule.USED, preemptible=True)

    def _left(self, quota: ResourceQuota, key: str, needs: Counter[str], gone: Collection[Run]) -> dict[str, int]:
        """What is left of each resource that is short."""
        taken = self._existing(quota)
        for other in list(self._unfilled - {key}):
            if coming := self._coming(quota, self.runs[other]):
                taken += coming
            elif not any(self._coming(each, self.runs[other]) for each in self.quotas.values()):
                self._unfilled.remove(other)
        if any(needed > quota.hard[name] - taken[name] for name, needed in needs.items()):
            for other, run in self.runs.items():
                if other != key and (run.absent or run in gone):
                    taken -= self._of(quota, run) + self._coming(quota, run)
        free = {name: quota.hard[name] - taken[name] for name in needs}
        return {name: free[name] for name, needed in needs.items() if needed > free[name]}

    def _existing(self, quota: ResourceQuota) -> Counter[str]:
        """The status can be behind the pods or ahead of them, and the API server goes by the status."""
        return quota.usage(self._counts.items()) | Counter(quota.used)

    def _of(self, quota: ResourceQuota, run: Run) -> Counter[str]:
        key = run.workload.key
        return quota.usage([(self.pods[key], 1)] if key in self.pods else self._made.get(key, {}).items())

    def _coming(self, quota: ResourceQuota, run: Run) -> Counter[str]:
        if run.phase is Phase.LEAVING or not _makes_pods(run.workload):
            return Counter()
        return _peak(quota, run.workload.pod_sets, run.counts) - self._of(quota, run)


class _ForecastUsage(NamespaceUsage):
    """In a forecast nobody reports pods, so a run's pods go when it does."""

    def __init__(self, counted: NamespaceUsage) -> None:
        super().__init__()
        self.quotas = {key: replace(quota, used=counted._existing(quota)) for key, quota in counted.quotas.items()}
        self._made = counted._made | {key: {counted.pods[key]: 1} for key in counted.runs if key in counted.pods}
        self._ended: dict[str, Pods] = {}

    def add(self, run: Run) -> None:
        super().add(run)
        if pods := self._ended.pop(key := run.workload.key, None):
            self._made[key] = pods
            self._charge(pods, 1)

    def remove(self, key: str) -> None:
        super().remove(key)
        if pods := self._made.pop(key, None):
            self._ended[key] = pods
            self._charge(pods, -1)

    def _charge(self, pods: Pods, sign: int) -> None:
        for key, quota in self.quotas.items():
            used = quota.usage(((footprint, sign * count) for footprint, count in pods.items()))
            used.update(quota.used)
            self.quotas[key] = replace(quota, used=used)


def _unset(quota: ResourceQuota, workload: Workload, counts: Sequence[int]) -> Iterator[Refusal]:
    for each, count in zip(workload.pod_sets, counts, strict=True):
        if (footprint := each.pod.footprint) and each.on_nodes(count) and quota.covers(footprint):
            yield from quota.unset_in(footprint)


class NamespaceQuotas:
    def __init__(self) -> None:
        self.namespaces: dict[str, NamespaceUsage] = {}  # only of the namespaces that have a ResourceQuota

    def set_quota(self, key: str, quota: ResourceQuota | None, runs: Iterable[Run]) -> bool:
        """Returns whether more than the quota's usage has changed."""
        namespace = key.partition("/")[0]
        if quota and namespace not in self.namespaces:
            self.namespaces[namespace] = NamespaceUsage()
            for run in runs:
                if run.workload.namespace == namespace:
                    self.add(run)
        if not (counted := self.namespaces.get(namespace)) or not (quota or key in counted.quotas):
            return False
        changed = counted.set_quota(key, quota)
        if not counted.quotas:
            del self.namespaces[namespace]
        return changed

    def add(self, run: Run) -> None:
        if self.namespaces and (counted := self.namespaces.get(run.workload.namespace)):
            counted.add(run)

    def remove(self, run: Run) -> None:
        if self.namespaces and (counted := self.namespaces.get(run.workload.namespace)):
            counted.remove(run.workload.key)

    def for_forecast(self) -> "NamespaceQuotas":
        """With no runs yet."""
        twin = NamespaceQuotas()
        twin.namespaces = {name: _ForecastUsage(counted) for name, counted in self.namespaces.items()}
        return twin

    def bound(self, workload: Workload) -> bool:
        """Whether other work's pods can stand in the way of its own."""
        return workload.namespace in self.namespaces and _makes_pods(workload)

    def refusals(self, workload: Workload, counts: Sequence[int], gone: Collection[Run] | None = ()) -> list[Refusal]:
        """Why the API server would refuse its pods once the runs in `gone` have ended; with None, whatever ends."""
        found = [
            footprint.refusal
            for each, count in zip(workload.pod_sets, counts, strict=True)
            if (footprint := each.pod.footprint) and footprint.refusal and each.on_nodes(count)
        ]
        if self.namespaces and self.bound(workload):
            found += self.namespaces[workload.namespace].shortfalls(workload, counts, gone)
        return found

    def crowds_out(self, rival: Ask, holder: Ask) -> bool:
        """Whether the holder's pods would be refused once the rival has made its own."""
        if not (self.bound(holder[0]) and self.bound(rival[0])) or rival[0].namespace != holder[0].namespace:
            return False
        return next(self.namespaces[holder[0].namespace].shortfalls(*holder, (), rival), None) is not None
