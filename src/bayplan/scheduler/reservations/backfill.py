"""Whether a workload that could start now would delay those for whom room is held."""

from collections.abc import Container, Sequence
from functools import cached_property

from bayplan.model.pod import Pod, Shape
from bayplan.model.quantity import amounts
from bayplan.model.workload import Workload
from bayplan.placement.free_resources import needs_of
from bayplan.quota.accounts import Leaf
from bayplan.quota.choices import Choice
from bayplan.scheduler.cache import World
from bayplan.scheduler.fit.growth import covets
from bayplan.scheduler.fit.offers import Miss, Offer, Search, wants_of
from bayplan.scheduler.fit.planning import here, stands
from bayplan.scheduler.reservations.fit_bound import copies_in
from bayplan.scheduler.reservations.profile import Future
from bayplan.scheduler.reservations.reservation import Hold, is_solitary
from bayplan.scheduler.transaction import Trial


def binds(hold: Hold, leaf: Leaf | None, choice: Choice) -> bool:
    """A holder that must borrow keeps nothing, not even nodes, from a queue that is within its nominal quota."""
    return not (hold.offer.choice.borrow and _within_own_quota(hold, leaf, choice))


class Backfill:
    """For one set of holds, and only while the world stays as it is."""

    def __init__(self, world: World, holds: Sequence[Hold]) -> None:
        self._world = world
        self._holds = sorted(holds, key=lambda hold: hold.start)
        self._solitary = all(hold.solitary for hold in holds)
        self._spare: dict[Shape, int] = {}

    def first_delayed(self, workload: Workload, leaf: Leaf | None, offer: Offer) -> Hold | None:
        """Play the future: with the offer taken, does each holder still get its room on time?"""
        if not self._holds:
            return None
        room = self._world.room
        if offer.grows and (rival := next((h for h in self._holds if covets(room, offer.wants, h.pods)), None)):
            return rival
        whole = bool(offer.victims) or not (self._solitary and is_solitary(room, workload))
        offered = {node for nodes in offer.plan for node in nodes}
        shared = {node for hold in self._holds for node in hold.pods.keys() & offered}
        with Trial(room) as trial:
            for run in offer.victims or ():
                trial.remove(run)
            take(trial, workload, leaf, offer, None if whole else shared)
            future = Future(trial, whole=whole)
            for hold in self._holds:
                future.free_quota(hold.thaw)
                if not _has_quota(hold, leaf, offer.choice):
                    return hold
                if self._world.namespace_quotas.crowds_out(_ask(workload, offer), _ask(hold.workload, hold.offer)):
                    return hold
                trial.lodge(hold.leaf, hold.workload, hold.offer.choice.usage)
                future.free_nodes(hold.thaw, shared)
                # Pods with rules about each other need not fit one after the other, only all together.
                related = any(want.pod.shape.affinity or want.pod.shape.spread for want in hold.offer.wants)
                if related and not stands(room, hold.offer.wants, hold.offer.plan):
                    return hold
                for pod, node in hold.offer.seats() if whole or shared else ():
                    if whole or node in shared:
                        if not (related or room.fits(pod, node)):
                            return hold
                        trial.place(pod, node)
        return None

    def elsewhere(self, workload: Workload, leaf: Leaf | None) -> Offer | Miss:
        """Search again with the held part of what is free taken away."""
        with Trial(self._world.room) as trial:

            def allows(choice: Choice) -> bool:
                filled = bool(trial.mark())
                if choice.short or not (filled or self._may_fit(workload, leaf, choice)):
                    return False
                if not self._leaves_quota(workload, leaf, choice):
                    return False
                if not filled:  # few searches get this far, and this is most of their cost
                    for hold in self._holds:
                        for node, held in hold.free_but_held.items():
                            trial.place(Pod(Shape(requests=amounts(held))), node)
                return True

            return Search(self._world, workload, leaf, preempt=False, allows=allows).run()

    def _may_fit(self, workload: Workload, leaf: Leaf | None, choice: Choice) -> bool:
        if self._world.room.boundless:
            return True
        wants = here(wants_of(self._world, workload, leaf, choice, [each.minimum for each in workload.pod_sets]))
        return all(not pods or pod.shape.ports or self._spare_copies(pod) >= pods for pod, pods, *_ in wants)

    def _spare_copies(self, pod: Pod) -> int:
        """At most how many fit beside what is held."""
        shape, cluster = pod.shape, self._world.room.cluster
        if shape not in self._spare:
            needs = needs_of(shape.requests)
            self._spare[shape] = cluster.room_for(pod) - sum(
                lost
                for node, (free, unheld) in self._held_nodes.items()
                if (lost := copies_in(free, needs) - copies_in(unheld, needs)) and cluster.suits(shape, node)
            )
        return self._spare[shape]

    @cached_property
    def _held_nodes(self) -> dict[str, tuple[dict[str, int], dict[str, int]]]:
        """What each has free, and what of that is not held."""
        nodes: dict[str, tuple[dict[str, int], dict[str, int]]] = {}
        for hold in self._holds:
            for node, held in hold.free_but_held.items():
                if held:
                    free, unheld = nodes.get(node) or (self._world.room.cluster.free(node),) * 2
                    nodes[node] = free, {resource: left - held[resource] for resource, left in unheld.items()}
        return nodes

    def _leaves_quota(self, workload: Workload, leaf: Leaf | None, choice: Choice) -> bool:
        if not (holds := [hold for hold in self._holds if _shares_quota(hold, leaf, choice)]):
            return True
        with Trial(self._world.room) as trial:
            trial.lodge(leaf, workload, choice.usage)
            latest = max((hold.thaw for hold in self._holds), key=lambda thaw: len(thaw.runs))
            Future(trial, whole=any(hold.workload.caps for hold in holds)).free_quota(latest)
            return all(_has_quota(hold, leaf, choice) for hold in holds)


def take(trial: Trial, workload: Workload, leaf: Leaf | None, offer: Offer, only: Container[str] | None = None) -> None:
    """Its quota, and its seats on `only` those nodes if they are given."""
    trial.lodge(leaf, workload, offer.choice.usage)
    for pod, node in offer.seats():
        if only is None or node in only:
            trial.place(pod, node)


def _ask(workload: Workload, offer: Offer) -> tuple[Workload, list[int]]:
    return workload, [want.charged for want in offer.wants]


def _within_own_quota(hold: Hold, leaf: Leaf | None, choice: Choice) -> bool:
    return leaf is not None and leaf is not hold.leaf and not choice.borrow


def _shares_quota(hold: Hold, leaf: Leaf | None, choice: Choice) -> bool:
    return bool(hold.leaf and leaf and leaf.root is hold.leaf.root) and not _within_own_quota(hold, leaf, choice)


def _has_quota(hold: Hold, leaf: Leaf | None, choice: Choice) -> bool:
    return not (hold.leaf and _shares_quota(hold, leaf, choice)) or hold.leaf.admits(
        hold.workload, hold.offer.choice.usage
    )
