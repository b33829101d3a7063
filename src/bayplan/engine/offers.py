"""The one decision: flavors, pod counts, nodes and victims for a waiting workload."""

from bisect import bisect_left
from collections.abc import Callable, Iterable, Iterator, Sequence
from enum import IntFlag
from typing import NamedTuple

from bayplan.engine.planning import Plan, Want, hardest_first, plan, unrelated
from bayplan.engine.preemption import Preemptor
from bayplan.engine.runs import Run
from bayplan.engine.world import World
from bayplan.model.pod import Pod
from bayplan.model.workload import Admission, Cause, Workload
from bayplan.quota.accounts import Leaf
from bayplan.quota.caps import Caps
from bayplan.quota.choices import Choice, Chooser
from bayplan.quota.flavors import flavored

NO_QUOTA = Choice(())


class Lack(IntFlag):
    """What a workload waits for. Any change of nodes or queues is a reason to retry too."""

    QUOTA = 1
    ROOM = 2
    PEERS = 4  # other pods, for its affinity or spread
    LEAVE = 8  # to use room that is held for another


class Offer(NamedTuple):
    choice: Choice
    wants: list[Want]
    plan: Plan
    victims: dict[Run, Cause] | None = None
    awaited: Sequence[Run] = ()

    @property
    def immediate(self) -> bool:
        return self.victims is None

    def seats(self) -> Iterator[tuple[Pod, str]]:
        return ((self.wants[index].pod, node) for index in hardest_first(self.wants) for node in self.plan[index])

    def admission(self, leaf: Leaf | None, world: World) -> Admission:
        grants = (self.choice.grant(index, want.charged, self.plan[index]) for index, want in enumerate(self.wants))
        return Admission(leaf.name if leaf else None, tuple(grants), world.now)


class Miss(NamedTuple):
    lack: Lack
    choice: Choice | None = None  # the quota that it would take once that is free


def wants_of(world: World, workload: Workload, leaf: Leaf | None, choice: Choice, counts: Sequence[int]) -> list[Want]:
    wants = []
    for index, pod_set in enumerate(workload.pod_sets):
        flavors = choice.flavors(index)
        deferred = any((leaf and leaf.name, flavor.name) in world.layout.deferred for flavor in flavors)
        pod, pods = flavored(pod_set.pod, flavors) if flavors else pod_set.pod, pod_set.on_nodes(counts[index])
        wants.append(Want(pod, pods, deferred, pod_set.apart, counts[index] - pods))
    return wants


def _unqueued(world: World) -> list[Choice]:
    """A lone pod needs no quota, so where quota alone decides nothing can be said for it."""
    return [] if world.room.boundless else [NO_QUOTA]


def idle_choices(world: World, workload: Workload, leaf: Leaf | None, counts: Sequence[int]) -> Iterable[Choice]:
    """The ways in which it could be charged if no quota were in use."""
    if not leaf:
        return _unqueued(world)
    choices = Chooser(leaf, world.flavors_for(workload), workload.pod_sets, None).choices(counts)
    return (choice for choice in choices if Caps().allow(workload, choice.usage))


def could_ever_run(world: World, workload: Workload, leaf: Leaf | None) -> bool:
    """Whether its smallest size would fit if everything else ended."""
    counts = [pod_set.minimum for pod_set in workload.pod_sets]
    empty, choices = world.room.emptied(), idle_choices(world, workload, leaf, counts)
    return any(plan(empty, unrelated(wants_of(world, workload, leaf, choice, counts))) for choice in choices)


class Search:
    """Leaves the world as it was."""

    def __init__(
        self,
        world: World,
        workload: Workload,
        leaf: Leaf | None,
        *,
        preempt: bool = True,
        entitled: bool = False,
        allows: Callable[[Choice], bool] | None = None,
    ) -> None:
        self._world = world
        self._workload = workload
        self._leaf = leaf
        self._preempt = preempt
        self._entitled = entitled
        self._allows = allows
        self._contender = world.contender(workload, leaf) if leaf else None
        self._lacks_room = False
        self._first_short: Choice | None = None

    def run(self) -> Offer | Miss:
        pod_sets = self._workload.pod_sets
        if offer := self._at([pod_set.count for pod_set in pod_sets]):
            return offer
        wanted = self._first_short
        if offer := self._shrunk():
            return offer
        lack = Lack.QUOTA
        if self._lacks_room:
            related = any(pod_set.pod.shape.affinity or pod_set.pod.shape.spread for pod_set in pod_sets)
            lack |= Lack.ROOM | Lack.PEERS if related else Lack.ROOM
        return Miss(lack, wanted)

    def _shrunk(self) -> Offer | None:
        """The largest size that works, with all pod sets giving up pods in proportion."""
        pod_sets = self._workload.pod_sets
        slack = sum(pod_set.count - pod_set.minimum for pod_set in pod_sets)
        offers: dict[int, Offer | None] = {0: None}

        def works(cut: int) -> bool:
            if cut not in offers:
                offers[cut] = self._at([each.count - (each.count - each.minimum) * cut // slack for each in pod_sets])
            return offers[cut] is not None

        return offers.get(bisect_left(range(slack + 1), True, key=works))

    def _at(self, counts: list[int]) -> Offer | None:
        """The queue's own order decides, and a flavor whose nodes are short counts as one that needs preemption."""
        crowded: list[Choice] = []
        eager = self._leaf is not None and self._leaf.queue.search.stop_at_preempting
        given_up = False
        for choice in self._choices(counts):
            if not choice.short:
                wants = wants_of(self._world, self._workload, self._leaf, choice, counts)
                if nodes := plan(self._world.room, wants):
                    return Offer(choice, wants, nodes)
                self._lacks_room = True
                crowded.append(choice)
                if not eager:
                    continue
            else:
                self._first_short = self._first_short or choice
                if not given_up:
                    crowded.append(choice)
            if offer := self._evicting(crowded, counts):
                return offer
            given_up |= bool(choice.short) and choice.exhaustive and not self._lacks_room
        return self._evicting(crowded, counts)

    def _choices(self, counts: list[int]) -> Iterator[Choice]:
        if not self._leaf:
            return iter(_unqueued(self._world))
        chooser = Chooser(self._leaf, self._world.flavors_for(self._workload), self._workload.pod_sets, self._contender)
        caps = self._leaf.root.caps  # nobody is evicted for the sake of a cap
        allowed = (each for each in chooser.choices(counts) if caps.allow(self._workload, each.usage))
        return filter(self._allows, allowed)

    def _evicting(self, choices: list[Choice], counts: list[int]) -> Offer | None:
        """Uses up `choices`."""
        while choices and self._preempt:
            choice = choices.pop(0)
            wants = wants_of(self._world, self._workload, self._leaf, choice, counts)
            preemptor = Preemptor(self._world, self._workload, self._contender, choice.usage, wants)
            if found := preemptor.attempt(entitled=self._entitled):
                return Offer(choice, wants, found.plan, found.victims, found.awaited)
            self._lacks_room |= preemptor.lacked_nodes
        return None
