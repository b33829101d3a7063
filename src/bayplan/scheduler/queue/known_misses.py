"""Failed searches that answer for other waiting workloads, which differ only in how much they ask for.

A miss holds for a workload that asks for more, and for one that asks for less of something that played no part in it.
So a backlog in which every job's memory differs takes about as many searches as one in which all are alike.
"""

from collections.abc import Hashable, Iterator
from math import inf
from operator import le
from typing import NamedTuple, TypeAlias
from weakref import WeakKeyDictionary, WeakValueDictionary

from msgspec.structs import replace

from bayplan.model.quantity import Amount, per_pod
from bayplan.model.queues import PreemptionPolicy
from bayplan.model.workload import Rank, Workload
from bayplan.quota.accounts import QueueAccount
from bayplan.scheduler.bookings import access_at
from bayplan.scheduler.cache import Cache
from bayplan.scheduler.explain.verdicts import Verdict, judge
from bayplan.scheduler.fit.offers import Lack, Miss
from bayplan.scheduler.queue.manager import EquivalenceClass, likeness_of

FEWEST_CLASSES = 8
"""Due a try in one queue, for a miss to be worth noting."""

MOST_MISSES = 32
"""Kept for one family."""

_LEAST = 0.0005  # between nothing and the smallest charge
_Bound: TypeAlias = Amount | float  # or infinity


class _Known(NamedTuple):
    """A miss, and the range of amounts for which it holds."""

    least: tuple[_Bound, ...]
    most: tuple[_Bound, ...]
    rank: Rank | None  # where a workload that has waited longer may have more victims
    closed: frozenset[str]  # by bookings, which go by each workload's time limit
    miss: Miss


class _Family:
    """The classes of one queue that are alike but for their amounts."""

    __slots__ = ("__weakref__", "known", "stamp")

    def __init__(self) -> None:
        self.known: list[_Known] = []
        self.stamp: object = None


class KnownMisses:
    def __init__(self, cache: Cache) -> None:
        self._cache = cache
        self._families: WeakValueDictionary[Hashable, _Family] = WeakValueDictionary()
        self._members: WeakKeyDictionary[EquivalenceClass, tuple[_Family, tuple[Amount, ...]]] = WeakKeyDictionary()
        self._latest: object = None  # the stamp of the last miss that was noted
        self._judged_at: int | None = None  # the version of the cache for the next two
        self._verdicts: dict[Hashable, Verdict] = {}
        self._ample: dict[tuple[QueueAccount, str], _Bound] = {}

    def find(self, eq_class: EquivalenceClass) -> Miss | None:
        """What a search would find the class to lack, if that is known. The miss has no choice of flavors."""
        if self._latest != self._stamp():
            return None
        family, amounts = self.family_of(eq_class)
        if family.stamp == self._latest:
            for least, most, rank, closed, miss in family.known:
                within = all(map(le, least, amounts)) and all(map(le, amounts, most))
                if within and not (rank and eq_class.first.rank < rank) and closed == self._closed(eq_class):
                    return miss
        return None

    def note(self, eq_class: EquivalenceClass, lack: int) -> None:
        """After a complete search for its first workload."""
        workload, on_nodes = eq_class.first, bool(lack & Lack.NODES)
        if len(eq_class.queue.ready) < FEWEST_CLASSES or not self.typical(workload, on_nodes=on_nodes):
            return
        family, _ = self.family_of(eq_class)
        self._latest = self._stamp()
        if family.stamp != self._latest:
            family.known, family.stamp = [], self._latest
        least, most = zip(*self._ranges(workload, eq_class.queue.leaf, on_nodes=on_nodes), strict=True)
        family.known[MOST_MISSES - 1 :] = []
        rank = workload.rank if _age_matters(eq_class.queue.leaf) else None
        family.known.insert(0, _Known(least, most, rank, self._closed(eq_class), Miss(lack)))

    def verdict(self, eq_class: EquivalenceClass) -> Verdict:
        """Why the class cannot start. Classes that differ in nothing that it could depend on are judged once."""
        cache, workload = self._cache, eq_class.first
        if len(eq_class.queue.eq_classes) < FEWEST_CLASSES or not cache.node_cache.cluster.nodes:
            return judge(cache, workload)
        if self._judged_at != cache.version:
            self._judged_at, self._verdicts, self._ample = cache.version, {}, {}
        if not (key := self._but_for_claims(eq_class) or self._but_for_ample(eq_class)):
            return judge(cache, workload)
        if key not in self._verdicts:
            self._verdicts[key] = judge(cache, workload)
        return self._verdicts[key]

    def _but_for_claims(self, eq_class: EquivalenceClass) -> Hashable:
        """A template gives each pod a claim of its own, and so a class of its own."""
        workload, (own, *others) = eq_class.first, eq_class.first.pod_sets
        node_cache = self._cache.node_cache
        asked = None if others else node_cache.plugins.devices.own_requests(own.pod)
        if not asked or node_cache.cluster.related(own.pod) or not self.typical(workload, on_nodes=False):
            return None
        bare = replace(workload, pod_sets=(replace(own, pod=replace(own.pod, devices=())),))
        return eq_class.queue, likeness_of(bare), asked

    def _but_for_ample(self, eq_class: EquivalenceClass) -> Hashable:
        """Amounts of what is ample everywhere play no part."""
        workload, leaf = eq_class.first, eq_class.queue.leaf
        if not leaf or leaf.queue.bounds or workload.caps or not self.typical(workload, on_nodes=True):
            return None
        (own,), (family, _) = workload.pod_sets, self.family_of(eq_class)
        amounts = (*own.pod.shape.requests, *own.charge)
        return family, *[None if 0 < n * own.count <= self._ample_for(leaf, name) else n for name, n in amounts]

    def _ample_for(self, leaf: QueueAccount, resource: str) -> _Bound:
        """How much of the resource the queue has without borrowing, and every node has free."""
        if (leaf, resource) not in self._ample:
            on_nodes = self._cache.node_cache.cluster.columns((), [resource])[2].min()
            self._ample[leaf, resource] = min(int(on_nodes), _unborrowed(leaf, resource))
        return self._ample[leaf, resource]

    def _closed(self, eq_class: EquivalenceClass) -> frozenset[str]:
        cache, leaf = self._cache, eq_class.queue.leaf
        if not cache.bookings:
            return frozenset()
        return access_at(cache, eq_class.first, leaf.name if leaf else None, cache.now).closed

    def _stamp(self) -> object:
        cache = self._cache
        return cache.version, cache.retry_at, len(cache.recent_evictions)

    def family_of(self, eq_class: EquivalenceClass) -> tuple[_Family, tuple[Amount, ...]]:
        """The class's family, and the amounts that tell it from the others there."""
        if member := self._members.get(eq_class):
            return member
        workload = eq_class.first
        family = self._families.setdefault((eq_class.queue, _all_but_amounts(workload)), _Family())
        amounts = (amount for each in workload.pod_sets for _, amount in (*each.pod.shape.requests, *each.charge))
        member = self._members[eq_class] = family, tuple(amounts)
        return member

    def typical(self, workload: Workload, *, on_nodes: bool) -> bool:
        """Whether nothing but its amounts can have told the workload from the rest of its family."""
        cache, pod = self._cache, workload.pod_sets[0].pod
        if not any(each.pod.shape.requests for each in workload.pod_sets) or cache.namespace_quotas.bound(workload):
            return False
        if any(cap.applications for cap in workload.caps) or any(workload.key in p for p in cache.recent_evictions):
            return False
        if not on_nodes:
            return True
        # Only for such pods is it certain that larger ones fit no better.
        simple = len(workload.pod_sets) == 1 and cache.node_cache.plain(pod) and cache.node_cache.solitary(pod)
        refused = pod.footprint and pod.footprint.refusal
        return simple and not refused and not any(flavor.growth for flavor in cache.layout.flavors.values())

    def _ranges(
        self, workload: Workload, leaf: QueueAccount | None, *, on_nodes: bool
    ) -> Iterator[tuple[_Bound, _Bound]]:
        """For each amount, the least and most with which the search would fail in the same way."""
        sets = workload.pod_sets
        for each in sets:
            yield from ((amount if on_nodes else 0, inf) for _, amount in each.pod.shape.requests)
            for resource, amount in each.charge:
                if not amount or not each.count or each.flavor_charges:
                    yield amount, amount
                elif not leaf or leaf.queue.bounds or workload.caps:
                    yield amount, inf
                else:
                    yield _charges_alike(leaf, resource, amount, each.count * len(sets), alone=len(sets) == 1)


def _age_matters(leaf: QueueAccount | None) -> bool:
    if not leaf:
        return False
    policy = leaf.queue.preemption
    return bool(leaf.queue.bounds) or PreemptionPolicy.LOWER_OR_NEWER in (policy.own_queue, policy.borrowers)


def _charges_alike(
    leaf: QueueAccount, resource: str, amount: Amount, pods: int, *, alone: bool
) -> tuple[_Bound, _Bound]:
    """The charges for each pod that are, like `amount`, all within nominal quota, all borrowed or all short."""
    if not (frs := [fr for fr in leaf.quotas if fr[1] == resource]):
        return _LEAST, inf
    free = [per_pod(leaf.available(fr), pods) for fr in frs]
    if amount <= (ample := per_pod(_unborrowed(leaf, resource), pods)):
        return _LEAST, ample
    if amount <= min(free):
        return amount, min(free)
    return amount, inf if alone and amount > max(free) else amount


def _unborrowed(leaf: QueueAccount, resource: str) -> Amount:
    """What the queue could be charged, in any flavor, with neither it nor a cohort above it borrowing."""
    frs, path = [fr for fr in leaf.quotas if fr[1] == resource], (leaf, *leaf.ancestors())
    own = (each.pool.get(fr, 0) - each.used.get(fr, 0) for fr in frs for each in path)
    return min([*own, *map(leaf.available, frs)], default=0)


def _all_but_amounts(workload: Workload) -> Hashable:
    sets = tuple(
        (
            replace(pod.shape, requests=(), containers=(), pinnable=False),
            tuple(resource for resource, _ in pod.shape.requests),
            tuple(resource for resource, _ in each.charge),
            replace(each, charge=()).terms,
            (pod.namespace, pod.volumes, pod.devices, pod.topology_constraint, pod.exclusive),
            pod.footprint and pod.footprint.refusal,
        )
        for each in workload.pod_sets
        for pod in (each.pod,)
    )
    rights = workload.priority, workload.pod_priority, workload.may_preempt, workload.untrusted, workload.caps
    return sets, workload.local_queue, rights, workload.closed_gate, workload.flavors
