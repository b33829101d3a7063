"""Whether a workload that could start now would delay a reservation."""

from collections.abc import Container, Sequence
from functools import cached_property

from bayplan.model.pod import Pod, Shape
from bayplan.model.quantity import amounts
from bayplan.model.workload import Workload
from bayplan.placement.free_resources import needs_of
from bayplan.quota.accounts import QueueAccount
from bayplan.quota.choices import Choice
from bayplan.scheduler.cache import Cache
from bayplan.scheduler.fit.growth import covets
from bayplan.scheduler.fit.offers import Miss, Offer, Search, wants_of
from bayplan.scheduler.fit.planning import here, stands
from bayplan.scheduler.reservations.fit_bound import copies_in
from bayplan.scheduler.reservations.profile import Future
from bayplan.scheduler.reservations.reservation import Reservation, is_solitary
from bayplan.scheduler.transaction import Transaction


def binds(reservation: Reservation, leaf: QueueAccount | None, choice: Choice) -> bool:
    """Whether the reservation applies. One that must borrow never holds up a queue within its nominal quota."""
    return not (reservation.offer.choice.borrow and _within_own_quota(reservation, leaf, choice))


class Backfill:
    """Checks offers against one set of reservations. It is valid only while the cache is unchanged."""

    def __init__(self, cache: Cache, reservations: Sequence[Reservation]) -> None:
        self._cache = cache
        self._reservations = sorted(reservations, key=lambda reservation: reservation.start)
        self._solitary = all(reservation.solitary for reservation in reservations)
        self._spare: dict[Shape, int] = {}

    def first_delayed(self, workload: Workload, leaf: QueueAccount | None, offer: Offer) -> Reservation | None:
        """Play the future: with the offer taken, does each reservation still start on time?"""
        if not self._reservations:
            return None
        node_cache = self._cache.node_cache
        for reservation in self._reservations if offer.grows else ():
            if covets(node_cache, offer.wants, reservation.pods):
                return reservation
        whole = bool(offer.victims) or not (self._solitary and is_solitary(node_cache, workload))
        offered = {node for nodes in offer.plan for node in nodes}
        shared = {node for reservation in self._reservations for node in reservation.pods.keys() & offered}
        with Transaction(node_cache) as txn:
            for run in offer.victims or ():
                txn.remove(run)
            take(txn, workload, leaf, offer, None if whole else shared)
            future = Future(txn, whole=whole)
            for reservation in self._reservations:
                future.free_quota(reservation.profile)
                if not _has_quota(reservation, leaf, offer.choice):
                    return reservation
                asks = _ask(workload, offer), _ask(reservation.workload, reservation.offer)
                if self._cache.namespace_quotas.crowds_out(*asks):
                    return reservation
                txn.charge_workload(reservation.leaf, reservation.workload, reservation.offer.choice.usage)
                future.free_nodes(reservation.profile, shared)
                # Pods with rules about each other need not fit one after the other, only all together.
                related = any(want.pod.shape.affinity or want.pod.shape.spread for want in reservation.offer.wants)
                if related and not stands(node_cache, reservation.offer.wants, reservation.offer.plan):
                    return reservation
                for pod, node in reservation.offer.allocs() if whole or shared else ():
                    if whole or node in shared:
                        if not (related or node_cache.fits(pod, node)):
                            return reservation
                        txn.place(pod, node)
        return None

    def elsewhere(self, workload: Workload, leaf: QueueAccount | None) -> Offer | Miss:
        """Search again with the reserved part of what is free taken away."""
        with Transaction(self._cache.node_cache) as txn:

            def allows(choice: Choice) -> bool:
                filled = bool(txn.mark())
                if choice.short or not (filled or self._may_fit(workload, leaf, choice)):
                    return False
                if not self._leaves_quota(workload, leaf, choice):
                    return False
                if not filled:  # few searches get this far, and this is most of their cost
                    for reservation in self._reservations:
                        for node, held in reservation.idle_reserved.items():
                            txn.place(Pod(Shape(requests=amounts(held))), node)
                return True

            return Search(self._cache, workload, leaf, preempt=False, allows=allows).run()

    def _may_fit(self, workload: Workload, leaf: QueueAccount | None, choice: Choice) -> bool:
        if self._cache.node_cache.boundless:
            return True
        wants = here(wants_of(self._cache, workload, leaf, choice, [each.minimum for each in workload.pod_sets]))
        return all(not pods or pod.shape.ports or self._spare_copies(pod) >= pods for pod, pods, *_ in wants)

    def _spare_copies(self, pod: Pod) -> int:
        """At most how many fit beside what is reserved."""
        shape, cluster = pod.shape, self._cache.node_cache.cluster
        if shape not in self._spare:
            needs = needs_of(shape.requests)
            self._spare[shape] = cluster.room_for(pod) - sum(
                lost
                for node, (free, unheld) in self._reserved_nodes.items()
                if (lost := copies_in(free, needs) - copies_in(unheld, needs)) and cluster.suits(shape, node)
            )
        return self._spare[shape]

    @cached_property
    def _reserved_nodes(self) -> dict[str, tuple[dict[str, int], dict[str, int]]]:
        """By reserved node: what it has free, and how much of that is not reserved."""
        nodes: dict[str, tuple[dict[str, int], dict[str, int]]] = {}
        for reservation in self._reservations:
            for node, held in reservation.idle_reserved.items():
                if held:
                    free, unheld = nodes.get(node) or (self._cache.node_cache.cluster.free(node),) * 2
                    nodes[node] = free, {resource: left - held[resource] for resource, left in unheld.items()}
        return nodes

    def _leaves_quota(self, workload: Workload, leaf: QueueAccount | None, choice: Choice) -> bool:
        if not (reservations := [each for each in self._reservations if _shares_quota(each, leaf, choice)]):
            return True
        with Transaction(self._cache.node_cache) as txn:
            txn.charge_workload(leaf, workload, choice.usage)
            latest = max((each.profile for each in self._reservations), key=lambda profile: len(profile.runs))
            Future(txn, whole=any(reservation.workload.caps for reservation in reservations)).free_quota(latest)
            return all(_has_quota(reservation, leaf, choice) for reservation in reservations)


def take(
    txn: Transaction, workload: Workload, leaf: QueueAccount | None, offer: Offer, only: Container[str] | None = None
) -> None:
    """Take the offer's quota and its allocations. With `only`, just the allocations on those nodes."""
    txn.charge_workload(leaf, workload, offer.choice.usage)
    for pod, node in offer.allocs():
        if only is None or node in only:
            txn.place(pod, node)


def _ask(workload: Workload, offer: Offer) -> tuple[Workload, list[int]]:
    return workload, [want.charged for want in offer.wants]


def _within_own_quota(reservation: Reservation, leaf: QueueAccount | None, choice: Choice) -> bool:
    return leaf is not None and leaf is not reservation.leaf and not choice.borrow


def _shares_quota(reservation: Reservation, leaf: QueueAccount | None, choice: Choice) -> bool:
    same_tree = bool(reservation.leaf and leaf and leaf.root is reservation.leaf.root)
    return same_tree and not _within_own_quota(reservation, leaf, choice)


def _has_quota(reservation: Reservation, leaf: QueueAccount | None, choice: Choice) -> bool:
    own, usage = reservation.leaf, reservation.offer.choice.usage
    return not (own and _shares_quota(reservation, leaf, choice)) or own.admits(reservation.workload, usage)
