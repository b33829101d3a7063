"""Whether a workload that could start now would delay a reservation."""

from collections.abc import Mapping, Sequence
from functools import partial
from itertools import islice

from bayplan.model.clock import Millis
from bayplan.model.pod import Pod, Shape
from bayplan.model.quantity import PODS, Amount, amounts
from bayplan.model.queues import FlavorResource
from bayplan.model.workload import Usage, Workload
from bayplan.placement.free_resources import needs_of
from bayplan.quota.accounts import QueueAccount
from bayplan.quota.choices import Choice
from bayplan.scheduler.cards import takes_cards
from bayplan.scheduler.fit.growth import covets
from bayplan.scheduler.fit.offers import Miss, Offer, Search, wants_of
from bayplan.scheduler.fit.planning import here, stands
from bayplan.scheduler.node_cache import Allocation
from bayplan.scheduler.reservations.future import Future
from bayplan.scheduler.reservations.interval import needs_by_node
from bayplan.scheduler.reservations.needs import repels
from bayplan.scheduler.reservations.node_timeline import copies_in
from bayplan.scheduler.reservations.profile import AvailabilityProfile
from bayplan.scheduler.reservations.quota_timeline import contested
from bayplan.scheduler.reservations.reservation import JobReservation
from bayplan.scheduler.transaction import Transaction

_MOST_SHAPES = 64


class Backfill:
    """Checks work against one set of reservations, all of which start before that work would end."""

    def __init__(self, profile: AvailabilityProfile, reservations: Sequence[JobReservation]) -> None:
        self._profile = profile
        self._cache = profile.cache
        self._reservations = sorted(reservations, key=lambda reservation: reservation.start)
        self._on: dict[str, tuple[JobReservation, ...]] = {}  # by node
        for each in reservations:
            shared = {node: (*self._on[node], each) for node in self._on.keys() & each.needs.keys()}
            self._on |= dict.fromkeys(each.needs, (each,)) | shared
        self._lost: dict[Shape, tuple[int, dict[str, int]]] = {}  # with the changes of nodes that each has seen
        self._spare: dict[tuple[QueueAccount, FlavorResource, Millis], Amount] = {}
        self._version = profile.version  # of `_spare`

    def short_of_quota(self, leaf: QueueAccount | None, usage: Usage, *, borrows: bool) -> JobReservation | None:
        """The first reservation that would lack quota. Another queue's use of its nominal quota is never kept back."""
        if not leaf or not (usage := contested(leaf, usage, self._reservations)):
            return None
        for each in self._reservations:
            if _shares_quota(each, leaf, borrows=borrows):
                for fr, amount in usage.items():
                    if fr in each.usage and amount > self._spare_quota(leaf, fr, each.start):
                        return each
        return None

    def short_of_room(self, pod: Pod, count: int) -> JobReservation | None:
        """If fewer such pods fit beside the reservations, the first of those that needs room which they could take."""
        lost = self._room_lost(pod.shape) if self._on and not pod.shape.ports else None
        if not lost or self._profile.room_for(pod) - sum(lost.values()) >= count:
            return None
        return next(each for each in self._reservations if not lost.keys().isdisjoint(each.needs.keys()))

    def first_delayed(self, workload: Workload, leaf: QueueAccount | None, offer: Offer) -> JobReservation | None:
        """The first reservation that could not start on time with the offer taken."""
        reservations = self._reservations
        for each in reservations if offer.grows else ():
            if covets(self._cache.node_cache, offer.wants, each.needs):
                return each
        shared = needs_by_node([pair for pair in offer.allocs() if pair[1] in self._on])
        if offer.immediate and (delayed := self._delayed_by_sums(leaf, offer.choice, shared)):
            return delayed
        whole = not offer.immediate or not all(each.solitary for each in reservations) or repels(workload)
        if whole or any(each.searched for node in shared for each in self._on[node]):
            return self._play(workload, leaf, offer, None if whole else shared)
        return None

    def moved(self, offer: Offer) -> Offer | None:
        """The offer on the best nodes that have room to spare, where each takes one pod. Sums must decide for it."""
        cluster, pod, count = self._cache.node_cache.cluster, offer.wants[0].pod, len(offer.plan[0])
        needs, lost = needs_of(pod.shape.requests), self._room_lost(pod.shape)

        def copies(node: str) -> int:
            return copies_in(cluster.free(node), needs)

        ranked = self._cache.node_cache.ranked(pod)
        nodes = tuple(islice((node for node in ranked if node not in lost or copies(node) > lost[node]), count))
        if len(nodes) < count or (count > 1 and any(copies(node) > 1 for node in nodes)):
            return None
        return offer._replace(plan=[nodes])

    def elsewhere(
        self, workload: Workload, leaf: QueueAccount | None, closed: frozenset[str] = frozenset()
    ) -> Offer | Miss:
        """Search again with the reserved part of what is free taken away."""
        with Transaction(self._cache.node_cache) as txn:

            def allows(choice: Choice) -> bool:
                if choice.short or self.short_of_quota(leaf, choice.usage, borrows=bool(choice.borrow)):
                    return False
                if not txn.mark():
                    if not self._may_fit(workload, leaf, choice):
                        return False
                    for node, idle in self._idle_reserved():  # few searches get this far, and this is their main cost
                        txn.place(Pod(Shape(requests=amounts(idle))), node)
                return True

            return Search(self._cache, workload, leaf, preempt=False, allows=allows, closed=closed).run()

    def off_reserved_cards(self, workload: Workload, leaf: QueueAccount | None, offer: Offer) -> Offer | None:
        """For an offer that takes cards, which sums do not show: a search without the nodes that have reserved ones."""
        node_cache = self._cache.node_cache
        if not any(node in self._on and takes_cards(node_cache, pod, node) for pod, node in offer.allocs()):
            return None
        closed = frozenset(
            node
            for each in self._reservations
            for node, pods in each.pods.items()
            if any(takes_cards(node_cache, pod, node) for pod in pods)
        )
        found = self.elsewhere(workload, leaf, closed)
        return found if isinstance(found, Offer) else None

    def _may_fit(self, workload: Workload, leaf: QueueAccount | None, choice: Choice) -> bool:
        wants = here(wants_of(self._cache, workload, leaf, choice, [each.minimum for each in workload.pod_sets]))
        return not any(pods and self.short_of_room(pod, pods) for pod, pods, *_ in wants)

    def _idle_reserved(self) -> list[tuple[str, dict[str, int]]]:
        """On each node, what is free now and will be needed."""
        found = []
        for node, reservations in self._on.items():
            if timeline := self._profile.node(node):
                least = timeline.least_free(reservations)
                idle = {name: free - max(0, least.get(name, 0)) for name, free in timeline.free.items() if name != PODS}
                if idle := {name: amount for name, amount in idle.items() if amount > 0}:
                    found.append((node, idle))
        return found

    def _spare_quota(self, leaf: QueueAccount, fr: FlavorResource, moment: Millis) -> Amount:
        """What the leaf could be charged at that moment, beside the reservations."""
        if self._version != self._profile.version:
            self._spare, self._version = {}, self._profile.version
        if (spare := self._spare.get(key := (leaf, fr, moment))) is None:
            available = partial(leaf.available, fr)
            spare = self._spare[key] = self._profile.quota.ask(available, leaf, (fr,), moment, self._reservations)
        return spare

    def _room_lost(self, shape: Shape) -> dict[str, int]:
        """By node, how many such pods fit now only in room that is reserved. Nodes with none are left out."""
        profile = self._profile
        seen, lost = self._lost.get(shape) or (None, {})
        if seen != profile.node_changes:
            changed = None if seen is None else profile.changed_since(seen)
            needs = needs_of(shape.requests)
            for node in self._on if changed is None else self._on.keys() & changed:
                if (timeline := profile.node(node)) and (count := timeline.room_lost(shape, needs, self._on[node])):
                    lost[node] = count
                else:
                    lost.pop(node, None)
            if len(self._lost) >= _MOST_SHAPES:
                self._lost.clear()
            self._lost[shape] = profile.node_changes, lost
        return lost

    def _delayed_by_sums(
        self, leaf: QueueAccount | None, choice: Choice, shared: Mapping[str, Mapping[str, int]]
    ) -> JobReservation | None:
        if delayed := self.short_of_quota(leaf, choice.usage, borrows=bool(choice.borrow)):
            return delayed
        crowded = set[JobReservation]()
        for node, needs in shared.items():
            least = timeline.least_free(self._on[node]) if (timeline := self._profile.node(node)) else {}
            if any(amount and amount > least.get(resource, 0) for resource, amount in needs.items()):
                crowded.update(self._on[node])
        return next(each for each in self._reservations if each in crowded) if crowded else None

    def _play(
        self, workload: Workload, leaf: QueueAccount | None, offer: Offer, only: Mapping[str, object] | None
    ) -> JobReservation | None:
        """Play the future in a transaction, with the offer taken. With `only`, just on those nodes."""
        cache, node_cache = self._cache, self._cache.node_cache
        with Transaction(node_cache) as txn:
            for run in offer.victims or ():
                txn.remove(run)
            txn.charge_workload(leaf, workload, offer.choice.usage)
            for pod, node in offer.allocs():
                if only is None or node in only:
                    txn.place(pod, node)
            future, started = Future(txn, self._profile, whole=only is None), dict[JobReservation, list[Allocation]]()
            for each in self._reservations:
                future.advance(each.start, only or ())
                for run in each.placeholders:
                    txn.remove(run)
                for ended in [earlier for earlier in started if earlier.end <= each.start]:
                    txn.charge_workload(ended.leaf, ended.workload, ended.usage, -1)
                    for alloc in started.pop(ended):
                        txn.lift(alloc)
                shares = each.leaf and leaf and _shares_quota(each, leaf, borrows=bool(offer.choice.borrow))
                if shares and each.leaf and not each.leaf.admits(each.workload, each.usage):
                    return each
                if cache.namespace_quotas.crowds_out(_ask(workload, offer), _ask(each.workload, each.offer)):
                    return each
                txn.charge_workload(each.leaf, each.workload, each.usage)
                # Pods with rules about each other need not fit one after the other, only all together.
                related = any(want.pod.shape.affinity or want.pod.shape.spread for want in each.offer.wants)
                if related and not stands(node_cache, each.offer.wants, each.offer.plan):
                    return each
                started[each] = []
                for pod, node in each.offer.allocs():
                    if only is None or node in only:
                        if not (related or node_cache.fits(pod, node)):
                            return each
                        started[each].append(txn.place(pod, node))
        return None


def _ask(workload: Workload, offer: Offer) -> tuple[Workload, list[int]]:
    return workload, [want.charged for want in offer.wants]


def _shares_quota(reservation: JobReservation, leaf: QueueAccount, *, borrows: bool) -> bool:
    return reservation.leaf is leaf or bool(borrows and reservation.leaf and reservation.leaf.root is leaf.root)
