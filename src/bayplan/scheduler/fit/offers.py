"""The search for an offer: flavors, pod counts, nodes and victims for one pending workload."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from itertools import islice
from typing import Final, NamedTuple, TypeAlias

from msgspec.structs import replace

from bayplan.model.clock import Millis
from bayplan.model.growth import growable
from bayplan.model.pod import Pod
from bayplan.model.steps import Budget, allowance
from bayplan.model.workload import Admission, Cause, Workload
from bayplan.quota.accounts import QueueAccount
from bayplan.quota.caps import Caps
from bayplan.quota.choices import MOST_STEPS, Choice, Chooser, Fit, Pick
from bayplan.quota.eviction import QuotaPreemptor
from bayplan.quota.flavors import flavored
from bayplan.scheduler.bookings import Access, access_at
from bayplan.scheduler.cache import Cache
from bayplan.scheduler.explain.proofs import ruled_out
from bayplan.scheduler.fit.growth import on_new_nodes
from bayplan.scheduler.fit.planning import Plan, Want, allocs_of, plan, scattered
from bayplan.scheduler.node_cache import NodeCache
from bayplan.scheduler.preemption.victims import Preemptor
from bayplan.scheduler.runs import Run

NO_QUOTA = Choice(())


Lacks: TypeAlias = int
"""Bits of `Lack`. They are plain integers, since every event combines some and an IntFlag does that in Python."""


class Lack:
    """What a workload waits for. Any change of nodes or queues is a reason to retry too."""

    NOTHING: Final = 0
    QUOTA: Final = 1
    NODES: Final = 2
    PEERS: Final = 4  # other pods, for its affinity or spread
    RESERVATION: Final = 8  # the end of a reservation, or of the wait for another job's pods to be ready


class Offer(NamedTuple):
    """How a workload can start: at once, or when `victims` and `awaited` (evicted earlier) have gone."""

    choice: Choice
    wants: list[Want]
    plan: Plan
    victims: dict[Run, Cause] | None = None
    awaited: Sequence[Run] = ()
    grows: bool = False  # it counts on nodes that an autoscaler has yet to add

    @property
    def immediate(self) -> bool:
        return self.victims is None

    def allocs(self) -> Iterator[tuple[Pod, str]]:
        return allocs_of(self.wants, self.plan)

    def admission(self, leaf: QueueAccount | None, cache: Cache) -> Admission:
        grants = [self.choice.grant(index, want.charged, self.plan[index]) for index, want in enumerate(self.wants)]
        return Admission(leaf.name if leaf else None, tuple(grants), cache.now)


class Miss(NamedTuple):
    """Why a workload cannot start."""

    lack: Lacks
    choice: Choice | None = None  # the quota that it would take once that is free


def wants_of(
    cache: Cache, workload: Workload, leaf: QueueAccount | None, choice: Choice, counts: Sequence[int]
) -> list[Want]:
    wants, elsewhere = [], cache.layout.deferred
    for index, pod_set in enumerate(workload.pod_sets):
        flavors = choice.flavors(index)
        deferred = bool(elsewhere) and any((leaf and leaf.name, flavor.name) in elsewhere for flavor in flavors)
        pod, pods = flavored(pod_set.pod, flavors) if flavors else pod_set.pod, pod_set.on_nodes(counts[index])
        wants.append(Want(pod, pods, deferred, pod_set.apart, counts[index] - pods))
    return wants


def with_access(
    cache: Cache, workload: Workload, leaf: QueueAccount | None, wants: list[Want], at: Millis | None = None
) -> list[Want]:
    """The wants, with the nodes that bookings close to a workload that starts at this moment, or else now."""
    if not cache.bookings and not any(want.pod.shape.closed_nodes for want in wants):
        return wants
    access = access_at(cache, workload, leaf.name if leaf else None, cache.now if at is None else at)
    return [want._replace(pod=access.given(want.pod)) for want in wants]


def _unqueued(cache: Cache) -> list[Choice]:
    """A lone pod needs no quota, so where quota alone decides nothing can be said for it."""
    return [] if cache.node_cache.boundless else [NO_QUOTA]


def nodes_key(wants: Sequence[Want]) -> Hashable:
    """Equal for those choices for one workload that ask the same of nodes."""
    return tuple((want.pod.shape, want.pod.topology_constraint, want.pods, want.deferred) for want in wants)


class Assignments:
    """The flavor assignments that a workload could get. Where there are too many, the nodes narrow them down."""

    def __init__(self, cache: Cache, workload: Workload, leaf: QueueAccount | None, counts: Sequence[int]) -> None:
        self._cache = cache
        self._workload = workload
        self._leaf = leaf
        self._counts = counts
        self.gave_up = False
        self.lacked_nodes = False

    def idle(self) -> Iterator[Choice]:
        """The assignments if no quota and no node were in use."""
        return self._allowed(None, Caps(), evicting=False)

    def present(self, quota_preemptor: QuotaPreemptor | None, *, evicting: bool) -> Iterator[Choice]:
        """The assignments at today's usage. Nothing is evicted for the sake of a cap."""
        return self._allowed(quota_preemptor, self._leaf.root.caps if self._leaf else Caps(), evicting=evicting)

    def _allowed(self, quota_preemptor: QuotaPreemptor | None, caps: Caps, *, evicting: bool) -> Iterator[Choice]:
        if not self._leaf:
            return iter(_unqueued(self._cache))
        chooser = Chooser(self._leaf, self._cache.flavors_for(self._workload), self._workload.pod_sets, quota_preemptor)
        choices = self._all(chooser, quota_preemptor, evicting=evicting)
        if not self._workload.caps:
            return choices
        return (choice for choice in choices if caps.allow(self._workload, choice.usage))

    def _all(self, chooser: Chooser, quota_preemptor: QuotaPreemptor | None, *, evicting: bool) -> Iterator[Choice]:
        if quota_preemptor or not chooser.too_many(self._counts):  # the queue's order matters only for a real offer
            yield from chooser.choices(self._counts)
            if not chooser.gave_up:
                return
        node_cache = self._cache.node_cache
        yield from self._narrowed(chooser, node_cache if quota_preemptor else node_cache.emptied(), Fit.FREE)
        if evicting and quota_preemptor and quota_preemptor.can_preempt:
            yield from self._narrowed(chooser, node_cache.emptied(), Fit.PREEMPT)

    def _narrowed(self, chooser: Chooser, node_cache: NodeCache, worst: Fit) -> Iterator[Choice]:
        likeness, known = _likeness(self._workload, self._counts), dict[Hashable, bool]()

        def keep(picks: Sequence[Pick]) -> bool:
            """Judges the newest pod set beside those that are sent to the same nodes."""
            if any(pick.fit < worst for pick in picks):
                return False
            choice, newest = Choice(picks), picks[-1].demand.pod_set
            flavors = {index: choice.flavors(index) for index in {pick.demand.pod_set for pick in picks}}
            if growable(flavors[newest]):
                return True
            labels = {index: [flavor.node_labels for flavor in own] for index, own in flavors.items()}
            near = {index for index in flavors if labels[index] == labels[newest] and not growable(flavors[index])}
            if (key := frozenset(Counter((likeness[index], flavors[index]) for index in near).items())) not in known:
                wants = wants_of(self._cache, self._workload, self._leaf, choice, self._counts)
                known[key] = not ruled_out(
                    node_cache, [w._replace(pods=w.pods * (n in near)) for n, w in enumerate(wants)]
                )
            self.lacked_nodes |= not known[key]
            return known[key]

        assert self._leaf
        if ruled_out(node_cache, on_any_flavor(self._cache, self._workload, self._leaf, self._counts)):
            self.lacked_nodes = True
            return
        yield from chooser.narrowed(self._counts, keep, likeness)
        self.gave_up |= chooser.gave_up


def on_any_flavor(cache: Cache, workload: Workload, leaf: QueueAccount, counts: Sequence[int]) -> list[Want]:
    """Pods that may use every node which some flavor would give them. None if a flavor's nodes may be elsewhere."""
    known = cache.flavors_for(workload)
    flavors = [known[name] for group in leaf.queue.groups for name in group.flavors if name in known]
    if any(growable([flavor]) or (leaf.name, flavor.name) in cache.layout.deferred for flavor in flavors):
        return []
    granted = tuple(dict.fromkeys(each for flavor in flavors for each in flavor.tolerations))
    return [
        want._replace(pod=replace(want.pod, shape=replace(shape, tolerations=shape.tolerations + granted)))
        for want in scattered(wants_of(cache, workload, leaf, NO_QUOTA, counts))
        for shape in (want.pod.shape,)
    ]


def _likeness(workload: Workload, counts: Sequence[int]) -> list[int]:
    """For each pod set, the first that could swap places with it. Rules between sets tell them all apart."""
    sets = workload.pod_sets
    if any(each.apart or each.pod.shape.affinity or each.pod.shape.anti_affinity for each in sets):
        return list(range(len(sets)))
    alike = [(replace(each.pod, labels={}), each.terms, count) for each, count in zip(sets, counts, strict=True)]
    return [alike.index(each) for each in alike]


def idle_choices(
    cache: Cache, workload: Workload, leaf: QueueAccount | None, counts: Sequence[int]
) -> Iterable[Choice]:
    """The first flavor assignments that it could get if no quota were in use."""
    return islice(Assignments(cache, workload, leaf, counts).idle(), MOST_STEPS)


class Search:
    """Tries flavors in the queue's order, then preemption, then fewer pods. It leaves the cache as it was."""

    def __init__(
        self,
        cache: Cache,
        workload: Workload,
        leaf: QueueAccount | None,
        *,
        preempt: bool = True,
        entitled: bool = False,
        allows: Callable[[Choice], bool] | None = None,
        at: Millis | None = None,
        turn: int = 1,
        closed: frozenset[str] = frozenset(),
    ) -> None:
        """`turn` sets its `allowance` of steps. `closed` are nodes to keep off, in a search without preemption."""
        self._closed = closed
        self._allowance = allowance(workload, turn)
        self._cache = cache
        self._workload = workload
        self._leaf = leaf
        self._preempt = preempt
        self._entitled = entitled
        self._allows = allows
        self._start = at  # for bookings, if it is not now
        self._quota_preemptor = cache.quota_preemptor(workload, leaf) if leaf else None
        self._lacks_nodes = False
        self._refused = False  # by its namespace, where any pod that ends may help
        self._first_short: Choice | None = None
        self.gave_up = False  # on the choices of flavors, at the last size tried
        self.ran_out = False  # of steps, so its miss proves nothing

    def run(self) -> Offer | Miss:
        with Budget(self._cache.node_cache.steps, self._allowance):
            return self._run()
        self.ran_out = True
        return Miss(~Lack.NOTHING)

    def _run(self) -> Offer | Miss:
        pod_sets = self._workload.pod_sets
        if offer := self._at([pod_set.count for pod_set in pod_sets]):
            return offer
        wanted = self._first_short
        if offer := self._shrunk():
            return offer
        lack = Lack.QUOTA | Lack.NODES if self._refused else Lack.QUOTA
        if self._lacks_nodes:
            related = any(pod_set.pod.shape.affinity or pod_set.pod.shape.spread for pod_set in pod_sets)
            lack |= Lack.NODES | Lack.PEERS if related else Lack.NODES
        return Miss(lack, wanted)

    def _shrunk(self) -> Offer | None:
        """The largest size that works, with all pod sets giving up pods in proportion."""
        pod_sets = self._workload.pod_sets
        slack = sum(pod_set.count - pod_set.minimum for pod_set in pod_sets)
        if not slack:
            return None
        offers: dict[int, Offer | None] = {0: None}

        def works(cut: int) -> bool:
            if cut not in offers:
                offers[cut] = self._at([each.count - (each.count - each.minimum) * cut // slack for each in pod_sets])
            return offers[cut] is not None

        return offers.get(bisect_left(range(slack + 1), True, key=works))

    def _at(self, counts: list[int]) -> Offer | None:
        """An offer at this size. No eviction is for a ResourceQuota's sake, but one may free enough of it."""
        if not (refusals := self._cache.namespace_quotas.refusals(self._workload, counts)):
            return self._first_offer(counts)
        self._refused = True
        offer = self._first_offer(counts) if self._preempt and all(each.preemptible for each in refusals) else None
        return None if not offer or offer.immediate else offer

    def _first_offer(self, counts: list[int]) -> Offer | None:
        """The queue's own order decides, and a flavor whose nodes are short counts as one that needs preemption."""
        if self._cache.bookings and (offer := self._on_own_nodes(counts)):
            return offer
        crowded: list[Choice] = []
        eager = self._leaf is not None and self._leaf.queue.search.stop_at_preempting
        given_up = False
        full: set[Hashable] = set()
        nodeless: list[tuple[Choice, list[Want]]] = []
        for choice in self._choices(counts):
            if not choice.short:
                wants = self._wants(choice, counts)
                if not (full and nodes_key(wants) in full) and (nodes := self._plan(wants)):
                    return Offer(choice, wants, nodes)
                if offer := self._growing(choice, wants, guess=False):
                    return offer
                full.add(nodes_key(wants))
                nodeless.append((choice, wants))
                self._lacks_nodes = True
                crowded.append(choice)
                if not eager:
                    continue
            else:
                self._first_short = self._first_short or choice
                if not given_up:
                    crowded.append(choice)
            if offer := self._evicting(crowded, counts):
                return offer
            given_up |= bool(choice.short) and choice.exhaustive and not self._lacks_nodes
        # A pool that is only guessed to grow may well be fixed, so all that a fixed one allows comes first.
        guesses = (self._growing(choice, wants, guess=True) for choice, wants in nodeless)
        return self._evicting(crowded, counts) or next(filter(None, guesses), None)

    def _on_own_nodes(self, counts: list[int]) -> Offer | None:
        """An offer within nominal quota that uses nodes booked for its queue, of whichever flavor those are."""
        cache, leaf = self._cache, self._leaf
        moment = cache.now if self._start is None else self._start
        if not leaf or not (own := access_at(cache, self._workload, leaf.name, moment).own):
            return None
        for choice in islice(self._choices(counts), MOST_STEPS):
            if not (choice.short or choice.borrow):
                wants = self._wants(choice, counts)
                if (nodes := self._plan(wants)) and not all(map(own.isdisjoint, nodes)):
                    return Offer(choice, wants, nodes)
        return None

    def _plan(self, wants: list[Want]) -> Plan | None:
        if self._closed:
            shut = (Access(want.pod.shape.closed_nodes | self._closed, want.pod.shape.own_nodes) for want in wants)
            wants = [want._replace(pod=each.given(want.pod)) for want, each in zip(wants, shut, strict=True)]
        return plan(self._cache.node_cache, wants)

    def _wants(self, choice: Choice, counts: list[int]) -> list[Want]:
        cache, workload, leaf = self._cache, self._workload, self._leaf
        wants = wants_of(cache, workload, leaf, choice, counts)
        return with_access(cache, workload, leaf, wants, self._start) if cache.bookings else wants

    def _growing(self, choice: Choice, wants: list[Want], *, guess: bool) -> Offer | None:
        """An offer on nodes that an autoscaler would add. Never with preemption, since they may not come."""
        if self._workload.key in self._cache.runs:
            return None
        grown = on_new_nodes(self._workload, choice, wants, guess=guess)
        nodes = plan(self._cache.node_cache, grown) if grown else None
        return Offer(choice, grown, nodes, grows=True) if grown and nodes else None

    def _choices(self, counts: list[int]) -> Iterator[Choice]:
        ways = Assignments(self._cache, self._workload, self._leaf, counts)
        yield from filter(self._allows, ways.present(self._quota_preemptor, evicting=self._preempt))
        self._lacks_nodes |= ways.lacked_nodes
        self.gave_up = ways.gave_up

    def _evicting(self, choices: list[Choice], counts: list[int]) -> Offer | None:
        """The first of `choices` that preemption makes possible. Those that are tried are taken off the list."""
        while choices and self._preempt:
            choice = choices.pop(0)
            wants = self._wants(choice, counts)
            preemptor = Preemptor(self._cache, self._workload, self._quota_preemptor, choice.usage, wants)
            if found := preemptor.attempt(entitled=self._entitled):
                gone = {*found.victims, *self._cache.leaving.values()}
                if not self._cache.namespace_quotas.refusals(self._workload, counts, gone):
                    return Offer(choice, wants, found.plan, found.victims, found.awaited)
            self._lacks_nodes |= preemptor.lacked_nodes
        return None
